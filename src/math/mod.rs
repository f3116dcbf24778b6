//! The hot `float64` functions, each defined once as straight-line code for an abstract [`Machine`].
//!
//! Every [`Step`] is exactly specified by IEEE 754 or is integer arithmetic, so the interpreter,
//! scalar code and vector code of any width agree to the last bit, up to the choice among nans.
//!
//! All polynomials are minimax fits by the Remez exchange in 200-bit arithmetic. Their coefficients
//! were rounded from the lowest degree up, refitting the rest after each, and the errors quoted are
//! those of the rounded coefficients.

mod erf;
mod exp;
mod log;
mod polygamma;
mod pow;
mod scalar;
mod tanh;
mod trig;
mod words;

pub use polygamma::polygamma;
use std::cell::RefCell;

use crate::ir::Primitive;
use crate::runtime::Kind;
use scalar::Scalar;
use words::Float;

/// Lane-wise operations. Floats and ints are 64 bits wide.
///
/// Words are strictly typed as floats, ints or masks. Arithmetic takes and gives floats,
/// comparisons give masks and are false on nan, and integer steps wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Add,
    Sub,
    Mul,
    Div,
    /// `a * b + c`, rounded once.
    MulAdd,
    Neg,
    Abs,
    Less,
    Equal,
    /// Takes a mask, the float for the lanes where it holds, and the float for the others.
    Select,
    /// Reinterprets a float as an int.
    Bits,
    /// Reinterprets an int as a float.
    FromBits,
    IntAdd,
    And,
    Or,
    Xor,
    ShiftLeft(u8),
    /// Shifts in zeros.
    ShiftRight(u8),
}

impl Step {
    /// The primitive that does the same, and the kind of its operands.
    pub fn primitive(self) -> Option<(Primitive, Kind)> {
        Some(match self {
            Step::Add => (Primitive::Add, Kind::Float),
            Step::Sub => (Primitive::Sub, Kind::Float),
            Step::Mul => (Primitive::Mul, Kind::Float),
            Step::Div => (Primitive::Div, Kind::Float),
            Step::Neg => (Primitive::Neg, Kind::Float),
            Step::Abs => (Primitive::Abs, Kind::Float),
            Step::Less => (Primitive::Lt, Kind::Float),
            Step::Equal => (Primitive::Eq, Kind::Float),
            Step::Select => (Primitive::Select, Kind::Float),
            Step::IntAdd => (Primitive::Add, Kind::Int),
            Step::And => (Primitive::And, Kind::Int),
            Step::Or => (Primitive::Or, Kind::Int),
            Step::Xor => (Primitive::Xor, Kind::Int),
            Step::MulAdd | Step::Bits | Step::FromBits | Step::ShiftLeft(_) | Step::ShiftRight(_) => {
                return None;
            }
        })
    }
}

/// Something that performs steps, or emits code that will.
///
/// The formulas depend on every rounding and on the sign of zero: a machine must not reassociate,
/// fuse, split or otherwise simplify float steps.
pub trait Machine {
    type Word: Copy;

    fn float(&mut self, x: f64) -> Self::Word;

    fn int(&mut self, i: i64) -> Self::Word;

    fn step(&mut self, step: Step, operands: &[Self::Word]) -> Self::Word;

    /// `table[index]`. The index must be within the table for every input, nan included: nothing
    /// checks it.
    fn lookup(&mut self, table: &'static [f64], index: Self::Word) -> Self::Word;

    /// `usual` in the lanes where the mask `is_usual` holds, and `rare(x, y)` in the others, by a
    /// branch that is seldom taken.
    fn unless_rare(
        &mut self,
        is_usual: Self::Word,
        usual: Self::Word,
        rare: extern "C" fn(f64, f64) -> f64,
        x: Self::Word,
        y: Self::Word,
    ) -> Self::Word;
}

/// A function that can be spelled out in steps. `Pow` takes two arguments and the others take one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Formula {
    Exp,
    Log,
    Sin,
    Cos,
    Tanh,
    Erf,
    Pow,
}

impl Formula {
    /// Runs the formula's steps on `machine`. The arguments and the result are floats.
    pub fn expand<M: Machine>(self, machine: &mut M, arguments: &[M::Word]) -> M::Word {
        let machine = RefCell::new(machine);
        let argument = |position: usize| Float::new(&machine, arguments[position]);
        let x = argument(0);
        let result = match self {
            Self::Exp => exp::exp(x),
            Self::Log => log::log(x),
            Self::Sin => trig::sin(x),
            Self::Cos => trig::cos(x),
            Self::Tanh => tanh::tanh(x),
            Self::Erf => erf::erf(x),
            Self::Pow => pow::pow(x, argument(1)),
        };
        result.word()
    }

    /// The value that the formula's steps compute.
    pub fn evaluate(self, arguments: &[f64]) -> f64 {
        self.expand(&mut Scalar, arguments)
    }
}

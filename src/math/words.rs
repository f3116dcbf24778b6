//! Typed words with operators, so that formulas read like mathematics and cannot mix up types.
//!
//! Each operator is exactly one step. In particular `a * b + c` rounds twice.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Shl, Shr, Sub};

use super::{Machine, Step};

/// The width of a float's fraction field, and so the position of its exponent field.
pub const FRACTION_BITS: u8 = 52;
/// What a float's exponent field holds in excess of the exponent.
pub const EXPONENT_BIAS: f64 = 1023.0;
/// The sign bit of a float.
pub const SIGN: i64 = i64::MIN;
/// The floats around 1.5·2⁵² are the integers, so adding it rounds a number to an integer and leaves
/// that integer in the low bits, in two's complement.
pub const ROUNDER: f64 = (3u64 << 51) as f64;

/// A word of type `T`, together with the machine that it lives on.
pub struct Typed<'a, M: Machine, T> {
    machine: &'a RefCell<&'a mut M>,
    word: M::Word,
    of: PhantomData<T>,
}

pub type Float<'a, M> = Typed<'a, M, f64>;
pub type Int<'a, M> = Typed<'a, M, i64>;
pub type Mask<'a, M> = Typed<'a, M, bool>;

impl<M: Machine, T> Copy for Typed<'_, M, T> {}

impl<M: Machine, T> Clone for Typed<'_, M, T> {
    fn clone(&self) -> Self {
        *self
    }
}

/// A word or a constant of type `T`.
pub trait Operand<M: Machine, T>: Copy {
    fn on(self, machine: &mut M) -> M::Word;
}

impl<M: Machine, T> Operand<M, T> for Typed<'_, M, T> {
    fn on(self, _: &mut M) -> M::Word {
        self.word
    }
}

impl<M: Machine> Operand<M, f64> for f64 {
    fn on(self, machine: &mut M) -> M::Word {
        machine.float(self)
    }
}

impl<M: Machine> Operand<M, i64> for i64 {
    fn on(self, machine: &mut M) -> M::Word {
        machine.int(self)
    }
}

impl<'a, M: Machine, T> Typed<'a, M, T> {
    pub fn new(machine: &'a RefCell<&'a mut M>, word: M::Word) -> Self {
        Self { machine, word, of: PhantomData }
    }

    pub fn word(self) -> M::Word {
        self.word
    }

    #[inline(always)]
    fn emit<U>(self, make: impl FnOnce(&mut M) -> M::Word) -> Typed<'a, M, U> {
        Typed::new(self.machine, make(&mut self.machine.borrow_mut()))
    }

    #[inline(always)]
    fn unary<U>(self, step: Step) -> Typed<'a, M, U> {
        self.emit(|machine| machine.step(step, &[self.word]))
    }

    #[inline(always)]
    fn binary<U>(self, step: Step, other: impl Operand<M, T>) -> Typed<'a, M, U> {
        self.emit(|machine| {
            let operands = [self.word, other.on(machine)];
            machine.step(step, &operands)
        })
    }

    #[inline(always)]
    fn ternary(self, step: Step, b: impl Operand<M, f64>, c: impl Operand<M, f64>) -> Float<'a, M> {
        self.emit(|machine| {
            let operands = [self.word, b.on(machine), c.on(machine)];
            machine.step(step, &operands)
        })
    }
}

impl<'a, M: Machine> Float<'a, M> {
    /// `self * factor + addend`, rounded once.
    pub fn mul_add(self, factor: impl Operand<M, f64>, addend: impl Operand<M, f64>) -> Self {
        self.ternary(Step::MulAdd, factor, addend)
    }

    pub fn abs(self) -> Self {
        self.unary(Step::Abs)
    }

    pub fn less(self, other: impl Operand<M, f64>) -> Mask<'a, M> {
        self.binary(Step::Less, other)
    }

    pub fn equal(self, other: impl Operand<M, f64>) -> Mask<'a, M> {
        self.binary(Step::Equal, other)
    }

    pub fn bits(self) -> Int<'a, M> {
        self.unary(Step::Bits)
    }

    /// The lesser of `self` and `limit`. A nan stays a nan.
    pub fn at_most(self, limit: f64) -> Self {
        let limit = self.constant(limit);
        limit.less(self).select(limit, self)
    }

    /// `self`, negated where the sign bit of `signs` is set.
    pub fn flip_sign(self, signs: Int<'a, M>) -> Self {
        (self.bits() ^ (signs & SIGN)).as_float()
    }

    /// The integer `n` nearest to `self * factor`, and an int whose low bits are `n + offset`.
    pub fn round_product(self, factor: f64, offset: f64) -> (Self, Int<'a, M>) {
        let shifted = self.mul_add(factor, ROUNDER + offset);
        (shifted - (ROUNDER + offset), shifted.bits())
    }

    /// The polynomial with these coefficients, lowest degree first, by Horner's rule.
    #[inline(always)]
    pub fn polynomial(self, coefficients: &[f64]) -> Self {
        let (&highest, lower) = coefficients.split_last().expect("a polynomial has a coefficient");
        lower.iter().rfold(self.constant(highest), |sum, &coefficient| sum.mul_add(self, coefficient))
    }

    fn constant(self, x: f64) -> Self {
        self.emit(|machine| machine.float(x))
    }
}

impl<'a, M: Machine> Int<'a, M> {
    /// The float with these bits.
    pub fn as_float(self) -> Float<'a, M> {
        self.unary(Step::FromBits)
    }

    /// `table[self]`, unchecked.
    pub fn look_up(self, table: &'static [f64]) -> Float<'a, M> {
        self.emit(|machine| machine.lookup(table, self.word))
    }
}

impl<'a, M: Machine> Mask<'a, M> {
    pub fn select(self, then: impl Operand<M, f64>, otherwise: impl Operand<M, f64>) -> Float<'a, M> {
        self.ternary(Step::Select, then, otherwise)
    }

    /// `usual` where the mask holds, and `rare(x, y)` elsewhere.
    pub fn or_rarely(
        self,
        usual: Float<'a, M>,
        rare: extern "C" fn(f64, f64) -> f64,
        [x, y]: [Float<'a, M>; 2],
    ) -> Float<'a, M> {
        self.emit(|machine| machine.unless_rare(self.word, usual.word, rare, x.word, y.word))
    }
}

macro_rules! binary_operators {
    ($($type:ty: $operator:ident::$method:ident => $step:ident,)*) => {$(
        impl<M: Machine, Other: Operand<M, $type>> $operator<Other> for Typed<'_, M, $type> {
            type Output = Self;

            fn $method(self, other: Other) -> Self {
                self.binary(Step::$step, other)
            }
        }
    )*};
}

binary_operators! {
    f64: Add::add => Add,
    f64: Sub::sub => Sub,
    f64: Mul::mul => Mul,
    f64: Div::div => Div,
    i64: Add::add => IntAdd,
    i64: BitAnd::bitand => And,
    i64: BitOr::bitor => Or,
    i64: BitXor::bitxor => Xor,
}

impl<'a, M: Machine> Sub<Float<'a, M>> for f64 {
    type Output = Float<'a, M>;

    fn sub(self, other: Self::Output) -> Self::Output {
        other.constant(self) - other
    }
}

impl<M: Machine> Neg for Float<'_, M> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Step::Neg)
    }
}

impl<M: Machine> Shl<u8> for Int<'_, M> {
    type Output = Self;

    fn shl(self, count: u8) -> Self {
        self.unary(Step::ShiftLeft(count))
    }
}

impl<M: Machine> Shr<u8> for Int<'_, M> {
    type Output = Self;

    fn shr(self, count: u8) -> Self {
        self.unary(Step::ShiftRight(count))
    }
}

//! The partial derivatives of the operations on scalars. Both modes multiply by the same ones.

use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, LOG10_E};

use super::code::{Code, Statement, Var};
use crate::ir::{Op, Primitive};
use crate::runtime::Scalar;

/// What an operation does to a small change in one operand.
#[derive(Clone, Copy)]
pub enum Partial {
    One,
    MinusOne,
    Times(Var),
    Over(Var),
    /// Times this, and 0 wherever this is.
    Scaled(Var),
    /// 1 where the test has this value, and otherwise nothing.
    Where(Var, bool),
}

/// Whether the result changes with the operands anywhere but at jumps.
pub fn has_slope(primitive: Primitive) -> bool {
    use Primitive::*;
    !matches!(primitive, Floor | Ceil | Round | Sign | FloorDiv)
}

impl Partial {
    /// That of a scalar operation in its operand at `position`.
    pub fn of(code: &mut Code, statement: &Statement, position: usize) -> Partial {
        let (operands, result) = (&statement.operands, statement.results[0]);
        match (statement.op(), &operands[..]) {
            (Some(Op::Scale), &[a, b]) => [Partial::Times(b), Partial::Scaled(a)][position],
            (Some(Op::Apply(primitive, _)), &[x]) => unary(code, primitive, x, result),
            (Some(Op::Apply(primitive, _)), &[x, y]) => {
                binary(code, primitive, [x, y], result, position == 0)
            }
            _ => Partial::Where(operands[0], position == 1),
        }
    }

    /// The change that a change makes. One that `is_masked` makes none where it is 0, whatever the slope.
    pub fn apply(self, code: &mut Code, change: Var, is_masked: bool) -> Var {
        match self {
            Partial::One => change,
            Partial::MinusOne => code.apply(Primitive::Neg, &[change]),
            Partial::Times(slope) if code.as_constant(change) == Some(Scalar::Float(1.0)) => slope,
            Partial::Times(slope) if is_masked => code.op(Op::Scale, &[change, slope]),
            Partial::Times(slope) => code.apply(Primitive::Mul, &[change, slope]),
            Partial::Over(divisor) if is_masked && code.as_constant(divisor).is_none() => {
                let one = code.float(1.0);
                Partial::Times(code.apply(Primitive::Div, &[one, divisor])).apply(code, change, true)
            }
            Partial::Over(divisor) => code.apply(Primitive::Div, &[change, divisor]),
            Partial::Scaled(slope) => code.op(Op::Scale, &[slope, change]),
            Partial::Where(test, wanted) => {
                let nothing = code.blank(code.ty(change));
                let choices = if wanted { [test, change, nothing] } else { [test, nothing, change] };
                code.apply(Primitive::Select, &choices)
            }
        }
    }
}

/// Writes a formula in prefix notation, whose leaves are variables and float literals.
macro_rules! formula {
    ($code:ident, ($primitive:ident $($operand:tt)+)) => {{
        let operands = [$(formula!($code, $operand)),+];
        $code.apply(Primitive::$primitive, &operands)
    }};
    ($code:ident, $value:literal) => { $code.float($value) };
    ($code:ident, [$value:expr]) => { $code.float($value) };
    ($code:ident, $var:ident) => { $var };
}

/// For `z = primitive(x)`.
fn unary(code: &mut Code, primitive: Primitive, x: Var, z: Var) -> Partial {
    use Partial::{MinusOne, One, Over, Times};
    use Primitive::*;
    match primitive {
        Neg => MinusOne,
        Abs => Times(formula!(code, (Sign x))),
        Sqrt => Over(formula!(code, (Add z z))),
        Exp => Times(z),
        Expm1 => Times(formula!(code, (Exp x))),
        Log => Over(x),
        Log1p => Over(formula!(code, (Add 1.0 x))),
        Log2 => Times(formula!(code, (Div [LOG2_E] x))),
        Log10 => Times(formula!(code, (Div [LOG10_E] x))),
        Sin => Times(formula!(code, (Cos x))),
        Cos => Times(formula!(code, (Neg (Sin x)))),
        Tan => Times(formula!(code, (Add 1.0 (Mul z z)))),
        Asin => Over(formula!(code, (Sqrt (Mul (Sub 1.0 x) (Add 1.0 x))))),
        Acos => Over(formula!(code, (Neg (Sqrt (Mul (Sub 1.0 x) (Add 1.0 x)))))),
        Atan => Over(formula!(code, (Add 1.0 (Mul x x)))),
        Sinh => Times(formula!(code, (Cosh x))),
        Cosh => Times(formula!(code, (Sinh x))),
        Tanh => Times(formula!(code, (Sub 1.0 (Mul z z)))),
        Erf => Times(formula!(code, (Mul [FRAC_2_SQRT_PI] (Exp (Neg (Mul x x)))))),
        Lgamma => Times(formula!(code, (Polygamma 0.0 x))),
        // Only tracing follows a step function, and it ignores the slope.
        _ => One,
    }
}

/// For `z = primitive(x, y)`, in the first operand or else the second.
fn binary(code: &mut Code, primitive: Primitive, [x, y]: [Var; 2], z: Var, is_first: bool) -> Partial {
    use Partial::{MinusOne, One, Over, Times, Where};
    use Primitive::*;
    match (primitive, is_first) {
        (Sub, false) => MinusOne,
        (Mul, _) => Times(if is_first { y } else { x }),
        (Div, true) => Over(y),
        (Div, false) => Times(formula!(code, (Neg (Div z y)))),
        (Mod, false) => Times(formula!(code, (Neg (FloorDiv x y)))),
        (Min, _) => Where(formula!(code, (Or (Le x y) (Ne x x))), is_first),
        (Max, _) => Where(formula!(code, (Or (Le y x) (Ne x x))), is_first),
        (Pow, true) => {
            let lower = formula!(code, (Pow x (Sub y 1.0)));
            Times(code.op(Op::Scale, &[y, lower]))
        }
        (Pow, false) => {
            let logarithm = formula!(code, (Log (Select (Eq x 0.0) 1.0 x)));
            let power = formula!(code, (Select (Eq x 0.0) 0.0 z));
            Times(formula!(code, (Mul power logarithm)))
        }
        (Atan2, true) => Times(formula!(code, (Div y (Add (Mul x x) (Mul y y))))),
        (Atan2, false) => Times(formula!(code, (Neg (Div x (Add (Mul x x) (Mul y y)))))),
        (Polygamma, true) => Times(formula!(code, 0.0)),
        (Polygamma, false) => Times(formula!(code, (Polygamma (Add x 1.0) y))),
        _ => One,
    }
}

//! The operations on scalars: one table of names, types and costs, and their meaning.
//!
//! All are total. Where the language has an error, lowering adds a check, and the value here is
//! merely some fixed one.

use crate::math::Formula;
use crate::runtime::{Kind, Scalar};

/// The kinds that the operands may have, which is the same for all of them, and that of the result.
#[derive(Clone, Copy, PartialEq)]
enum Typing {
    Numbers,
    Floats,
    Ints,
    Bits,
    Ordering,
    Equality,
    IntTest,
    From(Kind, Kind),
    /// From either other kind.
    To(Kind),
    /// A bool, then two of any one kind.
    Choice,
}

/// How a primitive on floats is computed.
#[derive(Clone, Copy)]
pub enum Evaluation {
    /// By a few machine instructions.
    Direct,
    /// By a formula that code generation expands in place.
    Formula(Formula),
    /// By a call, whose second argument is ignored if the primitive has one operand.
    Library(extern "C" fn(f64, f64) -> f64),
}

struct Spec {
    name: &'static str,
    arity: usize,
    typing: Typing,
    /// Roughly in machine operations.
    cost: u16,
    evaluation: Evaluation,
}

macro_rules! primitives {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $arity:literal, $typing:expr, $cost:literal, $evaluation:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Primitive { $($(#[$doc])* $variant),* }

        impl Primitive {
            pub const ALL: &[Primitive] = &[$(Primitive::$variant),*];

            fn spec(self) -> Spec {
                use {Evaluation::Direct, Typing::*};
                match self {
                    $(Primitive::$variant => Spec { name: $name, arity: $arity, typing: $typing, cost: $cost, evaluation: $evaluation }),*
                }
            }
        }
    };
}

macro_rules! library {
    ($function:path) => {
        library!(|x, _y| $function(x))
    };
    (|$x:ident, $y:ident| $body:expr) => {{
        extern "C" fn call($x: f64, $y: f64) -> f64 {
            $body
        }
        Evaluation::Library(call)
    }};
}

const fn formula(formula: Formula) -> Evaluation {
    Evaluation::Formula(formula)
}

primitives! {
    Add = "add", 2, Numbers, 1, Direct;
    Sub = "sub", 2, Numbers, 1, Direct;
    Mul = "mul", 2, Numbers, 2, Direct;
    Div = "div", 2, Floats, 8, Direct;
    FloorDiv = "floordiv", 2, Numbers, 20, library!(|x, y| floor_divide(x, y).0);
    Mod = "mod", 2, Numbers, 20, library!(|x, y| floor_divide(x, y).1);
    Pow = "pow", 2, Numbers, 60, formula(Formula::Pow);
    Neg = "neg", 1, Numbers, 1, Direct;
    Abs = "abs", 1, Numbers, 1, Direct;
    Sign = "sign", 1, Numbers, 3, Direct;
    Min = "min", 2, Numbers, 2, Direct;
    Max = "max", 2, Numbers, 2, Direct;
    Eq = "eq", 2, Equality, 1, Direct;
    Ne = "ne", 2, Equality, 1, Direct;
    Lt = "lt", 2, Ordering, 1, Direct;
    Le = "le", 2, Ordering, 1, Direct;
    And = "and", 2, Bits, 1, Direct;
    Or = "or", 2, Bits, 1, Direct;
    Xor = "xor", 2, Bits, 1, Direct;
    Not = "not", 1, From(Kind::Bool, Kind::Bool), 1, Direct;
    Shl = "shl", 2, Ints, 1, Direct;
    Shr = "shr", 2, Ints, 1, Direct;
    /// Both choices are evaluated.
    Select = "where", 3, Choice, 2, Direct;
    ToFloat = "float", 1, To(Kind::Float), 2, Direct;
    /// Saturates, and takes `nan` to 0.
    ToInt = "int", 1, To(Kind::Int), 2, Direct;
    Sqrt = "sqrt", 1, Floats, 10, Direct;
    Floor = "floor", 1, Floats, 2, Direct;
    Ceil = "ceil", 1, Floats, 2, Direct;
    Round = "round", 1, Floats, 2, Direct;
    Exp = "exp", 1, Floats, 25, formula(Formula::Exp);
    Log = "log", 1, Floats, 30, formula(Formula::Log);
    Sin = "sin", 1, Floats, 30, formula(Formula::Sin);
    Cos = "cos", 1, Floats, 30, formula(Formula::Cos);
    Tanh = "tanh", 1, Floats, 40, formula(Formula::Tanh);
    Erf = "erf", 1, Floats, 40, formula(Formula::Erf);
    Expm1 = "expm1", 1, Floats, 60, library!(libm::expm1);
    Log1p = "log1p", 1, Floats, 60, library!(libm::log1p);
    Log2 = "log2", 1, Floats, 60, library!(libm::log2);
    Log10 = "log10", 1, Floats, 60, library!(libm::log10);
    Tan = "tan", 1, Floats, 80, library!(libm::tan);
    Asin = "asin", 1, Floats, 60, library!(libm::asin);
    Acos = "acos", 1, Floats, 60, library!(libm::acos);
    Atan = "atan", 1, Floats, 60, library!(libm::atan);
    Atan2 = "atan2", 2, Floats, 90, library!(|y, x| libm::atan2(y, x));
    Sinh = "sinh", 1, Floats, 80, library!(libm::sinh);
    Cosh = "cosh", 1, Floats, 80, library!(libm::cosh);
    /// `(n, x)`: the derivative of `lgamma` of order `n + 1`.
 Polygamma = "polygamma", 2, Floats, 200, library!(|n, x| crate::math::polygamma(n, x));
    Lgamma = "lgamma", 1, Floats, 120, library!(libm::lgamma);
    /// `(i, n)`: whether `0 <= i < n`.
    InBounds = "in_bounds", 2, IntTest, 1, Direct;
    /// `(a, b)`: whether `a ^ b` is an int.
    PowFits = "pow_fits", 2, IntTest, 30, Direct;
    /// `(a, b, step)`: the length of `a..b by step`, at most the largest int, and 0 if the step is.
    Steps = "steps", 3, Ints, 4, Direct;
    /// The same for `a..=b by step`.
    StepsThrough = "steps_through", 3, Ints, 5, Direct;
}

impl Primitive {
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    pub fn arity(self) -> usize {
        self.spec().arity
    }

    pub fn cost(self) -> u32 {
        self.spec().cost.into()
    }

    pub fn on_floats(self) -> Evaluation {
        self.spec().evaluation
    }

    /// The kind of the result, or `None` if the operands cannot be of this kind. That of a select's
    /// test does not count.
    pub fn result(self, operands: Kind) -> Option<Kind> {
        use Kind::*;
        match (self.spec().typing, operands) {
            (_, Byte) => None,
            (Typing::Numbers, Int | Float) | (Typing::Floats, Float) | (Typing::Ints, Int) => Some(operands),
            (Typing::Bits, Int | Bool) | (Typing::Choice, _) => Some(operands),
            (Typing::Ordering, Int | Float) | (Typing::Equality, _) | (Typing::IntTest, Int) => Some(Bool),
            (Typing::From(from, to), _) => (operands == from).then_some(to),
            (Typing::To(to), _) => (operands != to).then_some(to),
            _ => None,
        }
    }

    pub fn commutes(self) -> bool {
        use Primitive::*;
        matches!(self, Add | Mul | Min | Max | Eq | Ne | And | Or | Xor)
    }

    /// The value that a fold by this primitive starts from.
    pub fn identity(self, kind: Kind) -> Option<Scalar> {
        let number =
            |int, float| Some(if kind == Kind::Int { Scalar::Int(int) } else { Scalar::Float(float) });
        match (self, kind) {
            (Primitive::And | Primitive::Or, Kind::Bool) => Some(Scalar::Bool(self == Primitive::And)),
            (_, Kind::Bool | Kind::Byte) => None,
            (Primitive::Add, _) => number(0, 0.0),
            (Primitive::Mul, _) => number(1, 1.0),
            (Primitive::Min, _) => number(i64::MAX, f64::INFINITY),
            (Primitive::Max, _) => number(i64::MIN, f64::NEG_INFINITY),
            _ => None,
        }
    }

    /// Whether the language gives a value for these operands, rather than an error.
    pub fn is_defined(self, operands: &[Scalar]) -> bool {
        match (self, operands) {
            (
                Primitive::FloorDiv | Primitive::Mod | Primitive::Steps | Primitive::StepsThrough,
                [.., Scalar::Int(0)],
            ) => false,
            (Primitive::Pow, &[Scalar::Int(a), Scalar::Int(b)]) => power(a, b).is_some(),
            (Primitive::ToInt, &[Scalar::Float(x)]) => (i64::MIN as f64..-(i64::MIN as f64)).contains(&x),
            _ => true,
        }
    }

    /// Whether some operands of this kind are an error.
    pub fn is_partial(self, kind: Kind) -> bool {
        use Primitive::*;
        matches!(
            (self, kind),
            (FloorDiv | Mod | Pow | Steps | StepsThrough, Kind::Int) | (ToInt, Kind::Float)
        )
    }

    /// The meaning of the primitive, which every way of running a program must reproduce.
    pub fn evaluate(self, operands: &[Scalar]) -> Scalar {
        use Scalar::{Bool, Float, Int};
        match *operands {
            [Bool(test), a, b] => *if test { &a } else { &b },
            [Int(start), Int(stop), Int(step)] => {
                Int(steps(start, stop, step, self == Primitive::StepsThrough))
            }
            [Bool(a)] => self.on_bools(a, a),
            [Bool(a), Bool(b)] => self.on_bools(a, b),
            [Int(a)] => self.on_ints(a, a),
            [Int(a), Int(b)] => self.on_ints(a, b),
            [Float(x)] => self.on_float_values(x, x),
            [Float(x), Float(y)] => self.on_float_values(x, y),
            _ => self.mistyped(),
        }
    }

    fn on_bools(self, a: bool, b: bool) -> Scalar {
        use Primitive::*;
        Scalar::Bool(match self {
            Eq => a == b,
            Ne | Xor => a != b,
            And => a & b,
            Or => a | b,
            Not => !a,
            ToInt => return Scalar::Int(a.into()),
            ToFloat => return Scalar::Float(u8::from(a).into()),
            _ => self.mistyped(),
        })
    }

    fn on_ints(self, a: i64, b: i64) -> Scalar {
        use Primitive::*;
        let rounds_up = || a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
        Scalar::Int(match self {
            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Mul => a.wrapping_mul(b),
            FloorDiv if b == 0 => a,
            Mod if b == 0 => 0,
            FloorDiv => a.wrapping_div(b) - i64::from(rounds_up()),
            Mod => a.wrapping_rem(b) + if rounds_up() { b } else { 0 },
            Pow => power(a, b).unwrap_or(0),
            Neg => a.wrapping_neg(),
            Abs => a.wrapping_abs(),
            Sign => a.signum(),
            Min => a.min(b),
            Max => a.max(b),
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            Shl => a.wrapping_shl(b as u32),
            Shr => a.wrapping_shr(b as u32),
            ToFloat => return Scalar::Float(a as f64),
            InBounds => return Scalar::Bool(0 <= a && a < b),
            PowFits => return Scalar::Bool(power(a, b).is_some()),
            _ => return self.compare(a, b),
        })
    }

    fn on_float_values(self, x: f64, y: f64) -> Scalar {
        use Primitive::*;
        Scalar::Float(match (self.on_floats(), self) {
            (Evaluation::Formula(formula), _) => formula.evaluate(&[x, y][..self.arity()]),
            (Evaluation::Library(function), _) => function(x, y),
            (_, Add) => x + y,
            (_, Sub) => x - y,
            (_, Mul) => x * y,
            (_, Div) => x / y,
            (_, Neg) => -x,
            (_, Abs) => x.abs(),
            (_, Sign) if x.is_nan() => x,
            (_, Sign) => f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)),
            (_, Min | Max) if x.is_nan() || y.is_nan() => f64::NAN,
            (_, Min) => std::cmp::min_by(x, y, f64::total_cmp),
            (_, Max) => std::cmp::max_by(x, y, f64::total_cmp),
            (_, Sqrt) => x.sqrt(),
            (_, Floor) => x.floor(),
            (_, Ceil) => x.ceil(),
            (_, Round) => x.round_ties_even(),
            (_, ToInt) => return Scalar::Int(x as i64),
            _ => return self.compare(x, y),
        })
    }

    fn compare<T: PartialOrd>(self, a: T, b: T) -> Scalar {
        Scalar::Bool(match self {
            Primitive::Eq => a == b,
            Primitive::Ne => a != b,
            Primitive::Lt => a < b,
            Primitive::Le => a <= b,
            _ => self.mistyped(),
        })
    }

    fn mistyped(self) -> ! {
        panic!("`{}` has operands of the wrong kind", self.name())
    }
}

fn power(base: i64, exponent: i64) -> Option<i64> {
    // Past 64 only 0 and ±1 fit, and for those the exponent's parity decides.
    let exponent = if exponent > 64 { 64 + exponent % 2 } else { exponent };
    base.checked_pow(exponent.try_into().ok()?)
}

fn steps(start: i64, stop: i64, step: i64, inclusive: bool) -> i64 {
    let distance = (i128::from(stop) - i128::from(start)) * i128::from(step.signum()) + i128::from(inclusive);
    if step == 0 || distance <= 0 {
        return 0;
    }
    distance.unsigned_abs().div_ceil(step.unsigned_abs().into()).try_into().unwrap_or(i64::MAX)
}

/// The quotient rounded down and the remainder with the divisor's sign. The remainder is exact, and
/// the quotient is derived from it so that the two agree.
fn floor_divide(x: f64, y: f64) -> (f64, f64) {
    if y == 0.0 {
        return (x / y, f64::NAN);
    }
    let truncated = x % y;
    let whole = ((x - truncated) / y).round();
    let (quotient, remainder) = match truncated != 0.0 && (truncated < 0.0) != (y < 0.0) {
        true => (whole - 1.0, truncated + y),
        false => (whole, truncated),
    };
    (if quotient == 0.0 { quotient.copysign(x / y) } else { quotient }, remainder.copysign(y))
}

//! The values that a scalar can take.

use ordered_float::OrderedFloat;

use crate::ir::{Id, Node, Op, Primitive, Type};
use crate::runtime::{Kind, MAX_ELEMENTS, Scalar, Ty};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Range {
    /// From the first to the second. A bool is 0 or 1.
    Int(i64, i64),
    /// From the first to the second, and never `nan`.
    Float(OrderedFloat<f64>, OrderedFloat<f64>),
    Unknown,
}

impl Range {
    const ANY_BOOL: Range = Range::Int(0, 1);
    const ANY_INT: Range = Range::Int(i64::MIN, i64::MAX);

    pub fn of(node: &Node, ty: Type, range: impl Fn(Id) -> Range) -> Range {
        let widest = match ty {
            Type::Value(Ty::BOOL) => Range::ANY_BOOL,
            Type::Value(Ty::INT) => Range::ANY_INT,
            Type::Value(Ty::FLOAT) => Range::Unknown,
            _ => return Range::Unknown,
        };
        let narrower = match (node.op, node.args.as_slice()) {
            (Op::Const(Scalar::Float(x)), _) => Range::float(x, x),
            (Op::Const(scalar), _) => Some(Range::Int(scalar.to_bits() as i64, scalar.to_bits() as i64)),
            (Op::Index(_), _) => Some(Range::Int(0, i64::MAX - 1)),
            (Op::Extent(_), _) => Some(Range::Int(0, MAX_ELEMENTS as i64)),
            (Op::Named(..), &[value, ..]) | (Op::Then | Op::Let, &[_, value]) => Some(range(value)),
            (Op::If | Op::Apply(Primitive::Select, _), &[_, a, b]) => range(a).hull(range(b)),
            (Op::Apply(Primitive::Steps | Primitive::StepsThrough, _), &[start, stop, step]) => {
                steps(range(start), range(stop), range(step))
            }
            (Op::Apply(primitive, _), &[first, ..]) => {
                apply(primitive, range(first), range(node.args[node.args.len() - 1]))
            }
            _ => None,
        };
        narrower.unwrap_or(widest)
    }

    /// `None` where the arithmetic wraps.
    fn int(low: i128, high: i128) -> Option<Range> {
        Some(Range::Int(low.try_into().ok()?, high.try_into().ok()?))
    }

    fn float(low: f64, high: f64) -> Option<Range> {
        (low <= high).then_some(Range::Float(low.into(), high.into()))
    }

    pub fn bounds(self) -> (i128, i128) {
        if let Range::Int(low, high) = self {
            (low.into(), high.into())
        } else {
            (i64::MIN.into(), i64::MAX.into())
        }
    }

    /// The one int or bool in the range. A float is never decided, since its zeros are alike here.
    pub fn only(self, kind: Kind) -> Option<Scalar> {
        if let Range::Int(low, high) = self {
            (low == high).then(|| Scalar::from_bits(kind, low as u64))
        } else {
            None
        }
    }

    pub fn meet(self, other: Range) -> Range {
        match (self, other) {
            (Range::Int(a, b), Range::Int(c, d)) if a.max(c) <= b.min(d) => Range::Int(a.max(c), b.min(d)),
            (Range::Unknown, _) => other,
            // Forms that are equal only under fast math may round apart, so neither narrows the other.
            _ => self,
        }
    }

    fn hull(self, other: Range) -> Option<Range> {
        match (self, other) {
            (Range::Int(a, b), Range::Int(c, d)) => Some(Range::Int(a.min(c), b.max(d))),
            (Range::Float(a, b), Range::Float(c, d)) => Some(Range::Float(a.min(c), b.max(d))),
            _ => None,
        }
    }
}

fn apply(primitive: Primitive, a: Range, b: Range) -> Option<Range> {
    match (a, b) {
        (Range::Int(..), Range::Int(..)) => on_ints(primitive, a.bounds(), b.bounds()),
        (Range::Float(a, b), Range::Float(c, d)) => on_floats(primitive, (a.0, b.0), (c.0, d.0)),
        _ => None,
    }
}

fn on_ints(primitive: Primitive, (a, b): (i128, i128), (c, d): (i128, i128)) -> Option<Range> {
    use Primitive::*;
    let corners = |f: fn(i128, i128) -> i128| {
        let values = [f(a, c), f(a, d), f(b, c), f(b, d)];
        Range::int(*values.iter().min()?, *values.iter().max()?)
    };
    let all_ones = |most: i128| (most as u128 + 1).next_power_of_two() as i128 - 1;
    match primitive {
        Add => Range::int(a + c, b + d),
        Sub => Range::int(a - d, b - c),
        Neg => Range::int(-b, -a),
        Mul => corners(|x, y| x * y),
        Min => Range::int(a.min(c), b.min(d)),
        Max => Range::int(a.max(c), b.max(d)),
        Abs => Range::int(a.max(-b).max(0), b.max(-a)),
        Sign => Range::int(a.signum(), b.signum()),
        FloorDiv if c > 0 => corners(i128::div_euclid),
        Mod if c > 0 => Range::int(0, if a >= 0 { b.min(d - 1) } else { d - 1 }),
        Shr if c >= 0 && d < 64 => corners(|x, count| x >> count),
        Shl if c >= 0 && d < 64 => corners(|x, count| x << count),
        And if a >= 0 || c >= 0 => {
            Range::int(0, [(a, b), (c, d)].iter().filter(|side| side.0 >= 0).map(|side| side.1).min()?)
        }
        Or if a >= 0 && c >= 0 => Range::int(a.max(c), all_ones(b.max(d))),
        Xor if a >= 0 && c >= 0 => Range::int(0, all_ones(b.max(d))),
        ToInt => Range::int(a, b),
        ToFloat => Range::float(a as f64, b as f64),
        InBounds => decided(a >= 0 && b < c, b < 0 || a >= d),
        _ => compare(primitive, (a, b), (c, d)),
    }
}

/// Rounding is monotonic, so the corners bound the results. An infinite corner could give `nan`.
fn on_floats(primitive: Primitive, (a, b): (f64, f64), (c, d): (f64, f64)) -> Option<Range> {
    use Primitive::*;
    let is_finite = [a, b, c, d].iter().all(|x| x.is_finite());
    let products = [a * c, a * d, b * c, b * d];
    match primitive {
        Add if is_finite => Range::float(a + c, b + d),
        Sub if is_finite => Range::float(a - d, b - c),
        Mul if is_finite => {
            Range::float(products.into_iter().reduce(f64::min)?, products.into_iter().reduce(f64::max)?)
        }
        Neg => Range::float(-b, -a),
        Abs => Range::float(a.max(-b).max(0.0), b.max(-a)),
        Min => Range::float(a.min(c), b.min(d)),
        Max => Range::float(a.max(c), b.max(d)),
        Sqrt if a >= 0.0 => Range::float(a.sqrt(), b.sqrt()),
        Floor | Ceil | Round => Range::float(a.floor(), b.ceil()),
        Exp => Range::float(0.0, f64::INFINITY),
        ToInt => Some(Range::Int(a as i64, b as i64)),
        _ => compare(primitive, (a, b), (c, d)),
    }
}

fn compare<T: PartialOrd + Copy>(primitive: Primitive, (a, b): (T, T), (c, d): (T, T)) -> Option<Range> {
    let (are_apart, are_equal) = (b < c || d < a, a == d && b == c);
    match primitive {
        Primitive::Lt => decided(b < c, a >= d),
        Primitive::Le => decided(b <= c, a > d),
        Primitive::Eq => decided(are_equal, are_apart),
        Primitive::Ne => decided(are_apart, are_equal),
        _ => None,
    }
}

fn decided(always: bool, never: bool) -> Option<Range> {
    Some(Range::Int(always.into(), (!never).into()))
}

fn steps(start: Range, stop: Range, step: Range) -> Option<Range> {
    let ((a, b), (c, d), (least, most)) = (start.bounds(), stop.bounds(), step.bounds());
    let (up, down) = (if most > 0 { d - a + 1 } else { 0 }, if least < 0 { b - c + 1 } else { 0 });
    Range::int(0, up.max(down).clamp(0, i64::MAX.into()))
}

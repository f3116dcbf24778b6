//! The primitives on a group of rounds, spelled out in the operations that each width has.

use super::group::{Group, Lanes, Vectors};
use super::kernel::{Comparison, Op, Rounding, Sign};
use super::linear::Linear;
use crate::ir::{Evaluation, Primitive};
use crate::math::Machine;
use crate::runtime::{Kind, Width};

/// Adding this to a float below 2⁵¹ that is whole leaves it, as an int, in the low bits.
const SHIFTER: f64 = (3u64 << 51) as f64;
const SMALL: f64 = (1u64 << 51) as f64;

impl Group<'_> {
    /// `kind` is that of the last operand.
    pub fn apply(&mut self, primitive: Primitive, kind: Kind, operands: &[Lanes]) -> Lanes {
        if let Some(lanes) = self.on_even_ints(primitive, &operands[0], &operands[operands.len() - 1]) {
            return lanes;
        }
        let operands: Vec<Vectors> = operands.iter().map(|lanes| self.spread(lanes)).collect();
        Lanes::Each(self.on_vectors(primitive, kind, &operands))
    }

    /// Index arithmetic stays scalar.
    fn on_even_ints(&mut self, primitive: Primitive, a: &Lanes, b: &Lanes) -> Option<Lanes> {
        let (Lanes::Even { first: a, step: a_step }, Lanes::Even { first: b, step: b_step }) = (a, b) else {
            return None;
        };
        let scaled = |first: &Linear, step: i64, by: i64| (first.clone().times(by), step.wrapping_mul(by));
        let (first, step) = match (primitive, *a_step, *b_step) {
            (Primitive::Add, ..) => (a.clone().plus(1, b.clone()), a_step.wrapping_add(*b_step)),
            (Primitive::Sub, ..) => (a.clone().plus(-1, b.clone()), a_step.wrapping_sub(*b_step)),
            (Primitive::Neg, step, _) => scaled(a, step, -1),
            (Primitive::Mul, 0, 0) => (self.builder.product(a, b), 0),
            (Primitive::Mul, step, 0) => scaled(a, step, b.as_constant()?),
            (Primitive::Mul, 0, step) => scaled(b, step, a.as_constant()?),
            (Primitive::Shl, step, 0) => scaled(a, step, 1 << (b.as_constant()? & 63)),
            (Primitive::Min | Primitive::Max, 0, 0) => {
                let [a, b] = [a, b].map(|form| self.builder.scalar(form.clone()));
                let operands = if primitive == Primitive::Min { [a, b, a, b] } else { [a, b, b, a] };
                (self.builder.pure(Op::IfLess(Sign::Signed), &operands).into(), 0)
            }
            _ => return None,
        };
        Some(Lanes::Even { first, step })
    }

    pub fn on_vectors(&mut self, primitive: Primitive, kind: Kind, operands: &[Vectors]) -> Vectors {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        match (primitive, kind) {
            (Primitive::Select, _) => self.op(Op::Select, [a, operands[1], b]),
            (Primitive::And, _) => self.op(Op::And, [a, b]),
            (Primitive::Or, _) => self.op(Op::Or, [a, b]),
            (Primitive::Xor, _) | (Primitive::Ne, Kind::Bool) => self.op(Op::Xor, [a, b]),
            (_, Kind::Float) => match primitive.on_floats() {
                Evaluation::Formula(formula) => formula.expand(self, operands),
                _ => self.on_floats(primitive, a, b),
            },
            (_, Kind::Int) => self.on_ints(primitive, a, b),
            (_, Kind::Bool | Kind::Byte) => self.on_bools(primitive, a, b),
        }
    }

    /// A fold's total after one more term. A sum may take a product unrounded.
    pub fn folded(&mut self, primitive: Primitive, kind: Kind, total: Vectors, term: Vectors) -> Vectors {
        let plain = self.on_vectors(primitive, kind, &[total, term]);
        self.each(|group, k| match group.builder.definition(term[k]) {
            Some((Op::Mul, &[a, b])) if primitive == Primitive::Add && group.width > Width::Bits128 => {
                group.builder.pure(Op::MulAdd, &[a, b, total[k]])
            }
            _ => plain[k],
        })
    }

    pub fn has_avx512(&self) -> bool {
        self.width == Width::Bits512
    }

    pub fn with(&mut self, op: Op, a: Vectors, bits: i64) -> Vectors {
        let b = self.ints(bits);
        self.op(op, [a, b])
    }

    fn on_bools(&mut self, primitive: Primitive, a: Vectors, b: Vectors) -> Vectors {
        match primitive {
            Primitive::Not => self.not(a),
            Primitive::Eq => {
                let differ = self.op(Op::Xor, [a, b]);
                self.not(differ)
            }
            Primitive::ToInt => self.as_words(Kind::Bool, a),
            _ => {
                let (one, zero) = (self.float(1.0), self.float(0.0));
                self.op(Op::Select, [a, one, zero])
            }
        }
    }

    fn on_ints(&mut self, primitive: Primitive, a: Vectors, b: Vectors) -> Vectors {
        let zero = self.ints(0);
        match primitive {
            Primitive::Add => self.op(Op::IntAdd, [a, b]),
            Primitive::Sub => self.op(Op::IntSub, [a, b]),
            Primitive::Neg => self.op(Op::IntSub, [zero, a]),
            Primitive::Mul => self.multiply(a, b),
            Primitive::Eq => self.op(Op::IntEqual, [a, b]),
            Primitive::Lt => self.op(Op::IntLess(Sign::Signed), [a, b]),
            Primitive::Ne | Primitive::Le => {
                let opposite = if primitive == Primitive::Ne { Primitive::Eq } else { Primitive::Lt };
                let fails = self.on_ints(opposite, b, a);
                self.not(fails)
            }
            Primitive::Min if self.has_avx512() => self.op(Op::IntMin, [a, b]),
            Primitive::Max if self.has_avx512() => self.op(Op::IntMax, [a, b]),
            Primitive::Min | Primitive::Max => {
                let is_less = self.on_ints(Primitive::Lt, a, b);
                self.op(
                    Op::Select,
                    if primitive == Primitive::Min { [is_less, a, b] } else { [is_less, b, a] },
                )
            }
            Primitive::Abs => {
                let negated = self.op(Op::IntSub, [zero, a]);
                self.on_ints(Primitive::Max, a, negated)
            }
            Primitive::Sign => {
                let (one, minus_one) = (self.ints(1), self.ints(-1));
                let capped = self.on_ints(Primitive::Min, a, one);
                self.on_ints(Primitive::Max, capped, minus_one)
            }
            Primitive::InBounds => {
                let bound = self.on_ints(Primitive::Max, b, zero);
                self.is_below(a, bound)
            }
            Primitive::Shl | Primitive::Shr => self.shift(primitive, a, b),
            Primitive::FloorDiv | Primitive::Mod => self.divide(primitive, a, b),
            Primitive::ToFloat => self.int_to_float(a),
            _ => unreachable!("`{}` has no vector form", primitive.name()),
        }
    }

    /// Compares without signs.
    pub fn is_below(&mut self, a: Vectors, b: Vectors) -> Vectors {
        if self.has_avx512() {
            return self.op(Op::IntLess(Sign::Unsigned), [a, b]);
        }
        let flipped = [a, b].map(|operand| self.with(Op::Xor, operand, i64::MIN));
        self.op(Op::IntLess(Sign::Signed), flipped)
    }

    fn as_constant(&self, vectors: Vectors) -> Option<i64> {
        match self.builder.definition(vectors[0]) {
            Some((Op::Ramp { first, step: 0 }, _)) if self.is_uniform(vectors) => Some(first),
            _ => None,
        }
    }

    fn multiply(&mut self, a: Vectors, b: Vectors) -> Vectors {
        match self.as_constant(b).filter(|factor| factor.count_ones() == 1) {
            Some(1) => return a,
            Some(factor) => return self.with(Op::ShiftLeft, a, factor.trailing_zeros().into()),
            None if self.width != Width::Bits256 => return self.op(Op::IntMul, [a, b]),
            None => {}
        }
        let crossed = [(a, b), (b, a)].map(|(whole, other)| {
            let high = self.with(Op::ShiftRight, whole, 32);
            self.op(Op::HalfMul, [high, other])
        });
        let middle = self.op(Op::IntAdd, crossed);
        let halves = [self.with(Op::ShiftLeft, middle, 32), self.op(Op::HalfMul, [a, b])];
        self.op(Op::IntAdd, halves)
    }

    fn shift(&mut self, primitive: Primitive, a: Vectors, count: Vectors) -> Vectors {
        let count = match self.as_constant(count) {
            Some(count) => self.ints(count & 63),
            None => self.with(Op::And, count, 63),
        };
        match primitive {
            Primitive::Shl => self.op(Op::ShiftLeft, [a, count]),
            _ if self.has_avx512() => self.op(Op::SignedShiftRight, [a, count]),
            // With its sign flipped an int is 2⁶³ too large, and unsigned.
            _ => {
                let bias = self.ints(i64::MIN);
                let biased = self.op(Op::Xor, [a, bias]);
                let shifted = [biased, bias].map(|operand| self.op(Op::ShiftRight, [operand, count]));
                self.op(Op::IntSub, shifted)
            }
        }
    }

    /// The quotient of small ints, as floats, never rounds up to a whole number.
    fn divide(&mut self, primitive: Primitive, a: Vectors, b: Vectors) -> Vectors {
        let floats = [a, b].map(|operand| self.int_to_float(operand));
        let (exact, [a_is_small, b_is_small]) = (self.op(Op::Div, floats), floats.map(|x| self.is_small(x)));
        let are_small = self.op(Op::And, [a_is_small, b_is_small]);
        self.require(are_small);
        let whole = self.op(Op::Round(Rounding::Down), [exact]);
        let quotient = self.small_to_int(whole);
        if primitive == Primitive::FloorDiv {
            return quotient;
        }
        let multiple = self.multiply(quotient, b);
        self.op(Op::IntSub, [a, multiple])
    }

    /// Each half becomes a float exactly, so only their sum rounds.
    fn int_to_float(&mut self, a: Vectors) -> Vectors {
        if self.has_avx512() {
            return self.op(Op::ToFloat, [a]);
        }
        let [low_unit, high_unit, sign] = [52, 84, 63].map(|power| 2f64.powi(power));
        let (low, high) = (self.with(Op::And, a, 0xffff_ffff), self.with(Op::ShiftRight, a, 32));
        let low = self.with(Op::Or, low, low_unit.to_bits() as i64);
        let high = self.with(Op::Xor, high, (high_unit + sign).to_bits() as i64);
        let high = self.with(Op::Sub, high, (high_unit + sign + low_unit).to_bits() as i64);
        self.op(Op::Add, [high, low])
    }

    fn is_small(&mut self, x: Vectors) -> Vectors {
        let (magnitude, limit) = (self.on_floats(Primitive::Abs, x, x), self.float(SMALL));
        self.on_floats(Primitive::Lt, magnitude, limit)
    }

    fn small_to_int(&mut self, whole: Vectors) -> Vectors {
        let shifted = self.with(Op::Add, whole, SHIFTER.to_bits() as i64);
        self.with(Op::IntSub, shifted, SHIFTER.to_bits() as i64)
    }

    pub fn on_floats(&mut self, primitive: Primitive, x: Vectors, y: Vectors) -> Vectors {
        match primitive {
            Primitive::Add => self.op(Op::Add, [x, y]),
            Primitive::Sub => self.op(Op::Sub, [x, y]),
            Primitive::Mul => self.op(Op::Mul, [x, y]),
            Primitive::Div if self.is_worth_inverting(y) => self.times_reciprocal(x, y),
            Primitive::Div => self.op(Op::Div, [x, y]),
            Primitive::Neg => self.with(Op::Xor, x, i64::MIN),
            Primitive::Abs => self.with(Op::And, x, i64::MAX),
            Primitive::Sqrt => self.op(Op::Sqrt, [x]),
            Primitive::Floor => self.op(Op::Round(Rounding::Down), [x]),
            Primitive::Ceil => self.op(Op::Round(Rounding::Up), [x]),
            Primitive::Round => self.op(Op::Round(Rounding::Nearest), [x]),
            Primitive::Eq => self.op(Op::Compare(Comparison::Equal), [x, y]),
            Primitive::Ne => self.op(Op::Compare(Comparison::NotEqual), [x, y]),
            Primitive::Lt => self.op(Op::Compare(Comparison::Less), [x, y]),
            Primitive::Le => self.op(Op::Compare(Comparison::AtMost), [x, y]),
            Primitive::Min | Primitive::Max => self.extreme(primitive, x, y),
            Primitive::Sign => self.sign(x),
            Primitive::ToInt if self.has_avx512() => self.op(Op::ToInt, [x]),
            Primitive::ToInt => {
                let (is_small, whole) = (self.is_small(x), self.op(Op::Round(Rounding::TowardZero), [x]));
                self.require(is_small);
                self.small_to_int(whole)
            }
            _ => unreachable!("`{}` has no vector form", primitive.name()),
        }
    }

    /// The lesser, taken both ways round, differs only for a `nan` and for zeros of two signs. There the
    /// union of the bits is `nan` and `-0.0`.
    fn extreme(&mut self, primitive: Primitive, x: Vectors, y: Vectors) -> Vectors {
        if self.has_avx512() {
            let are_numbers = self.op(Op::Compare(Comparison::Ordered), [x, y]);
            return self
                .op(if primitive == Primitive::Min { Op::Least } else { Op::Greatest }, [x, y, are_numbers]);
        }
        if primitive == Primitive::Max {
            let [x, y] = [x, y].map(|operand| self.on_floats(Primitive::Neg, operand, operand));
            let least = self.extreme(Primitive::Min, x, y);
            return self.on_floats(Primitive::Neg, least, least);
        }
        let both_ways = [[x, y], [y, x]].map(|pair| self.op(Op::Lesser, pair));
        self.op(Op::Or, both_ways)
    }

    fn sign(&mut self, x: Vectors) -> Vectors {
        let [zero, one, minus_one] = [0.0, 1.0, -1.0].map(|value| self.float(value));
        let [is_positive, is_negative] =
            [(zero, x), (x, zero)].map(|(a, b)| self.on_floats(Primitive::Lt, a, b));
        let zero_or_nan = self.on_floats(Primitive::Abs, x, x);
        let otherwise = self.op(Op::Select, [is_negative, minus_one, zero_or_nan]);
        self.op(Op::Select, [is_positive, one, otherwise])
    }
}

//! Results that take many steps, which hold for usual arguments: the formulas of `math`, and quotients by
//! way of a reciprocal.

use super::group::{Group, Vectors};
use super::kernel::{Op, Size};
use crate::ir::Primitive;
use crate::math::{Machine, Step};
use crate::runtime::Scalar;

impl Machine for Group<'_> {
    type Word = Vectors;

    fn float(&mut self, x: f64) -> Vectors {
        self.constant(Scalar::Float(x))
    }

    fn int(&mut self, i: i64) -> Vectors {
        self.ints(i)
    }

    fn step(&mut self, step: Step, operands: &[Vectors]) -> Vectors {
        match (step, step.primitive()) {
            (_, Some((primitive, kind))) => self.on_vectors(primitive, kind, operands),
            (Step::MulAdd, _) => self.op(Op::MulAdd, [operands[0], operands[1], operands[2]]),
            (Step::ShiftLeft(count), _) => self.with(Op::ShiftLeft, operands[0], count.into()),
            (Step::ShiftRight(count), _) => self.with(Op::ShiftRight, operands[0], count.into()),
            _ => operands[0],
        }
    }

    fn lookup(&mut self, table: &'static [f64], index: Vectors) -> Vectors {
        let offsets = self.with(Op::ShiftLeft, index, 3);
        let addresses = self.with(Op::IntAdd, offsets, table.as_ptr() as i64);
        self.each(|group, k| group.builder.read(Op::Gather(Size::Word), None, &[addresses[k]]))
    }

    fn unless_rare(
        &mut self,
        is_usual: Vectors,
        usual: Vectors,
        rare: extern "C" fn(f64, f64) -> f64,
        x: Vectors,
        y: Vectors,
    ) -> Vectors {
        if x != y || self.within_count.is_some() {
            self.require(is_usual);
            return usual;
        }
        self.usually(is_usual, usual, |group| group.with_special_values(is_usual, usual, |x| rare(x, x), x))
    }
}

impl Group<'_> {
    /// `usual` if all active lanes are, and otherwise what `other` makes.
    fn usually(
        &mut self,
        is_usual: Vectors,
        usual: Vectors,
        other: impl FnOnce(&mut Self) -> Vectors,
    ) -> Vectors {
        let (test, values) = (self.all(is_usual), self.flattened(&[usual]));
        let ([often, seldom], after) = (self.builder.branch(test), self.builder.block_like(&values));
        self.builder.open_arm(often);
        self.builder.close(after, &values);
        self.builder.open_arm(seldom);
        let other = other(self);
        self.builder.close(after, &self.flattened(&[other]));
        let merged = self.builder.enter(after);
        self.regrouped(&merged)[0]
    }

    /// Real data is full of some rare arguments: `nan` for what is missing, and zeros or negative numbers
    /// under a logarithm whose result is not chosen. Those stay on vectors.
    fn with_special_values(
        &mut self,
        is_usual: Vectors,
        usual: Vectors,
        exact: impl Fn(f64) -> f64,
        x: Vectors,
    ) -> Vectors {
        let (zero, mut result) = (self.float(0.0), self.float(f64::NAN));
        let mut is_known = self.on_floats(Primitive::Ne, x, x);
        // Only the logarithm is undefined here, and it is for all negative numbers.
        if exact(-1.0).is_nan() {
            let (is_zero, at_zero) = (self.on_floats(Primitive::Eq, x, zero), self.float(exact(0.0)));
            let is_outside = self.on_floats(Primitive::Le, x, zero);
            (is_known, result) =
                (self.op(Op::Or, [is_known, is_outside]), self.op(Op::Select, [is_zero, at_zero, result]));
        }
        let is_known = self.op(Op::Or, [is_known, is_usual]);
        self.require(is_known);
        self.op(Op::Select, [is_usual, usual, result])
    }

    /// The divider works beside the other units, so it holds up only a short round.
    pub fn is_worth_inverting(&self, divisor: Vectors) -> bool {
        self.has_avx512()
            && self.lanewise.is_short()
            && self.within_count.is_none()
            && self.builder.depth(divisor[0]) == 0
            && self.is_uniform(divisor)
    }

    /// A reciprocal in two words gives a quotient within an ulp. By Markstein's theorem one step from its
    /// exact remainder then rounds as division does, provided that nothing is near the ends of the range.
    pub fn times_reciprocal(&mut self, x: Vectors, y: Vectors) -> Vectors {
        let (one, nan, minus_y) =
            (self.float(1.0), self.float(f64::NAN), self.on_floats(Primitive::Neg, y, y));
        let (is_moderate, exact) = (self.is_moderate(y), self.op(Op::Div, [one, y]));
        let high = self.op(Op::Select, [is_moderate, exact, nan]);
        let shortfall = self.op(Op::MulAdd, [minus_y, high, one]);
        let low = self.op(Op::Mul, [shortfall, high]);

        let tail = self.op(Op::Mul, [x, low]);
        let near = self.op(Op::MulAdd, [x, high, tail]);
        let remainder = self.op(Op::MulAdd, [minus_y, near, x]);
        let (rounded, is_moderate) = (self.op(Op::MulAdd, [remainder, high, near]), self.is_moderate(near));
        self.usually(is_moderate, rounded, |group| group.op(Op::Div, [x, y]))
    }

    /// Whether the magnitude is within 2⁴⁰⁰ of 1, either way.
    fn is_moderate(&mut self, x: Vectors) -> Vectors {
        let [least, most] = [-400, 400].map(|power| 2f64.powi(power).to_bits() as i64);
        let magnitude = self.on_floats(Primitive::Abs, x, x);
        let (excess, span) = (self.with(Op::IntSub, magnitude, least), self.ints(most - least));
        self.is_below(excess, span)
    }
}

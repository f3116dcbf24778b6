//! The machine that performs each step at once, on one lane: the reference for all the others.

use super::{Machine, Step};

/// Its words are all `f64`, which carries the bits of an int or a mask unchanged.
pub struct Scalar;

// Inlining turns an expansion into the plain arithmetic that it stands for.
impl Machine for Scalar {
    type Word = f64;

    #[inline]
    fn float(&mut self, x: f64) -> f64 {
        x
    }

    #[inline]
    fn int(&mut self, i: i64) -> f64 {
        f64::from_bits(i.cast_unsigned())
    }

    #[inline(always)]
    fn step(&mut self, step: Step, operands: &[f64]) -> f64 {
        let float = |position: usize| operands[position];
        let int = |position: usize| operands[position].to_bits();
        let mask = |holds: bool| f64::from_bits(holds.into());
        match step {
            Step::Add => float(0) + float(1),
            Step::Sub => float(0) - float(1),
            Step::Mul => float(0) * float(1),
            Step::Div => float(0) / float(1),
            Step::MulAdd => float(0).mul_add(float(1), float(2)),
            Step::Neg => -float(0),
            Step::Abs => float(0).abs(),
            Step::Less => mask(float(0) < float(1)),
            Step::Equal => mask(float(0) == float(1)),
            Step::Select => float(if int(0) != 0 { 1 } else { 2 }),
            Step::Bits | Step::FromBits => float(0),
            Step::IntAdd => f64::from_bits(int(0).wrapping_add(int(1))),
            Step::And => f64::from_bits(int(0) & int(1)),
            Step::Or => f64::from_bits(int(0) | int(1)),
            Step::Xor => f64::from_bits(int(0) ^ int(1)),
            Step::ShiftLeft(count) => f64::from_bits(int(0) << count),
            Step::ShiftRight(count) => f64::from_bits(int(0) >> count),
        }
    }

    #[inline]
    fn lookup(&mut self, table: &'static [f64], index: f64) -> f64 {
        table[index.to_bits() as usize]
    }

    #[inline]
    fn unless_rare(
        &mut self,
        is_usual: f64,
        usual: f64,
        rare: extern "C" fn(f64, f64) -> f64,
        x: f64,
        y: f64,
    ) -> f64 {
        if is_usual.to_bits() != 0 { usual } else { rare(x, y) }
    }
}

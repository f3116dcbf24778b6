//! The natural logarithm: ln x = k·ln 2 + 2 atanh s, where x = 2ᵏ·m and s = (m − 1)/(m + 1).

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::Machine;
use super::exp::LN_2_LOW;
use super::words::{EXPONENT_BIAS, FRACTION_BITS, Float, ROUNDER};

/// (2 − 2 atanh(s)/s)/z for z = s² ≤ 0.02944, of degree 6. The relative error in atanh s is 2^−59.5.
const SERIES: [f64; 7] = [
    -0.6666666666666734,
    -0.3999999999941654,
    -0.28571428742066585,
    -0.22222198599767196,
    -0.18183563186897905,
    -0.15314074846489642,
    -0.14795746418383926,
];

pub fn log<M: Machine>(x: Float<M>) -> Float<M> {
    let (k, m) = decompose(x);
    let f = m - 1.0;
    let minus_s = f / (-1.0 - m);
    let z = minus_s * minus_s;
    // As 2s = f − s·f, the leading term can be the exact f, which keeps the division's error small.
    let correction = minus_s.mul_add(z.mul_add(z.polynomial(&SERIES), f), k * LN_2_LOW);
    let logarithm = k.mul_add(LN_2, f + correction);
    k.abs().less(1022.0).or_rarely(logarithm, rare_log, [x, x])
}

/// The integer k and the m in [√½, √2) with x = 2ᵏ·m.
///
/// If x is not positive and normal they are meaningless, but then |k| ≥ 1022, since the sign bit
/// is read as part of the exponent.
pub fn decompose<M: Machine>(x: Float<M>) -> (Float<M>, Float<M>) {
    let least = FRAC_1_SQRT_2.to_bits().cast_signed();
    // This offset makes the exponent field step at √2 instead of 2.
    let bits = x.bits() + (1f64.to_bits().cast_signed() - least);
    let biased = (bits >> FRACTION_BITS) | ROUNDER.to_bits().cast_signed();
    let fraction = bits & ((1 << FRACTION_BITS) - 1);
    (biased.as_float() - (ROUNDER + EXPONENT_BIAS), (fraction + least).as_float())
}

extern "C" fn rare_log(x: f64, _: f64) -> f64 {
    libm::log(x)
}

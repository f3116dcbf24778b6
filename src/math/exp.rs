//! The exponential: eˣ = 2ⁿ·eʳ, where x = n·ln 2 + r and |r| ≤ ½ ln 2.

use std::f64::consts::{LN_2, LOG2_E};

use super::Machine;
use super::words::{FRACTION_BITS, Float, Int};

/// What `LN_2` lacks of ln 2.
pub const LN_2_LOW: f64 = 2.3190468138462996e-17;
/// Within this of zero, eˣ is a normal number.
pub const NORMAL_LIMIT: f64 = 708.0;
/// Below this, eˣ rounds to zero.
const ZERO_LIMIT: f64 = -745.14;

/// (eʳ − 1 − r)/r² for |r| ≤ 0.3466, of degree 9. The relative error in eʳ is 2^−57.2.
const CURVATURE: [f64; 10] = [
    0.5000000000000011,
    0.1666666666666644,
    0.04166666666652581,
    0.008333333333471726,
    0.0013888888944854603,
    0.00019841269565823777,
    2.480149179689675e-5,
    2.755752626563261e-6,
    2.7630705150352616e-7,
    2.502061078095762e-8,
];

pub fn exp<M: Machine>(x: Float<M>) -> Float<M> {
    let (n, n_bits) = x.round_product(LOG2_E, 0.0);
    let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2, x));
    let power = scale(curvature(r, r * r).mul_add(r, 1.0).mul_add(r, 1.0), n_bits);

    // A masked softmax is full of arguments that vanish, so those must not count as rare.
    let vanishes = x.less(ZERO_LIMIT);
    let is_usual = vanishes.select(0.0, x).abs().less(NORMAL_LIMIT);
    is_usual.or_rarely(vanishes.select(0.0, power), rare_exp, [x, x])
}

/// (eʳ − 1 − r)/r². Summing even and odd terms apart halves the chain of dependent steps.
pub fn curvature<'a, M: Machine>(r: Float<'a, M>, r_squared: Float<'a, M>) -> Float<'a, M> {
    let [c0, c1, c2, c3, c4, c5, c6, c7, c8, c9] = CURVATURE;
    let odd = r_squared.polynomial(&[c1, c3, c5, c7, c9]);
    let even = r_squared.polynomial(&[c2, c4, c6, c8]);
    // The leading term comes last, so that only one rounding happens at its magnitude.
    even.mul_add(r, odd).mul_add(r, c0)
}

/// x·2ⁿ, from the low bits of n, provided that x and the result are normal.
pub fn scale<'a, M: Machine>(x: Float<'a, M>, n: Int<'a, M>) -> Float<'a, M> {
    (x.bits() + (n << FRACTION_BITS)).as_float()
}

extern "C" fn rare_exp(x: f64, _: f64) -> f64 {
    libm::exp(x)
}

//! The hyperbolic tangent, as one quotient over the whole range.
//!
//! With |x| = n·½ ln 2 + r and c = r·coth r, we have e²ʳ = (c + r)/(c − r), and therefore
//! tanh |x| = (a·c + b·r)/(b·c + a·r), where a = 2ⁿ − 1 and b = 2ⁿ + 1. The series for c converges
//! much faster than the exponential's, and its division is the one that tanh needs anyway.

use std::f64::consts::{LN_2, LOG2_E};

use super::Machine;
use super::words::{EXPONENT_BIAS, FRACTION_BITS, Float};

/// From here on, tanh rounds to 1.
const SATURATION: f64 = 20.0;

/// (r·coth r − 1)/z for z = r² ≤ 0.03003, of degree 4. The error in r·coth r is 2^−60.0.
const SERIES: [f64; 5] = [
    0.33333333333333204,
    -0.022222222221610917,
    0.00211640202270035,
    -0.00021163394141751054,
    2.1187158588340755e-5,
];

pub fn tanh<'a, M: Machine>(x: Float<'a, M>) -> Float<'a, M> {
    let magnitude = x.abs().at_most(SATURATION);
    let (n, exponent) = magnitude.round_product(2.0 * LOG2_E, EXPONENT_BIAS);
    // One word of ln 2 is enough, since tanh flattens faster than the error grows with n.
    let r = n.mul_add(-LN_2 / 2.0, magnitude);
    let z = r * r;
    let c_minus_1 = z * z.polynomial(&SERIES);
    let combine = |p: Float<'a, M>, q| p.mul_add(c_minus_1, r.mul_add(q, p));

    // Deriving a from b keeps them 2 apart for as long as the result differs from 1.
    let b = (exponent << FRACTION_BITS).as_float() + 1.0;
    let a = b - 2.0;

    // The quotient alone would be off by over 2 ulp. Taking a rough guess out of its numerator
    // confines those errors to a small correction.
    let guess = magnitude.at_most(1.0);
    let minus_guess = -guess;
    let excess = combine(minus_guess.mul_add(b, a), minus_guess.mul_add(a, b));
    (guess + excess / combine(b, a)).flip_sign(x.bits())
}

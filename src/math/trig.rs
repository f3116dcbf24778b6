//! Sine and cosine: with x = n·π/2 + r and |r| ≤ π/4, each is ±sin r or ±cos r, according to n.
//!
//! Reducing by π would need only one polynomial, but loses accuracy around the peaks, where
//! results must be exactly ±1 and never beyond.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::Machine;
use super::words::Float;

/// π/2 as a sum, to 158 bits. The parts are all positive so that reduction keeps the sign of −0.
const QUARTER_TURN: [f64; 3] = [FRAC_PI_2, 6.123233995736765e-17, 1.082856673921914e-32];
/// Up to here, the error in `FRAC_2_PI` does not push r out of the polynomials' interval.
const LIMIT: f64 = 1e11;

/// (sin(r)/r − 1)/z for z = r² ≤ 0.617, of degree 5. The relative error in sin r is 2^−57.9.
const SINE: [f64; 6] = [
    -0.1666666666666663,
    0.00833333333332184,
    -0.00019841269829358558,
    2.7557313538533445e-6,
    -2.5050734392567678e-8,
    1.589543341786312e-10,
];

/// (cos r − 1)/z for z = r² ≤ 0.617, of degree 6. The relative error in cos r is 2^−63.9.
const COSINE: [f64; 7] = [
    -0.5,
    0.041666666666666595,
    -0.0013888888888873338,
    2.480158728899748e-5,
    -2.755731421529847e-7,
    2.0875705114738527e-9,
    -1.135873275113486e-11,
];

pub fn sin<M: Machine>(x: Float<M>) -> Float<M> {
    x.abs().less(LIMIT).or_rarely(shifted_sine(x, 0.0), rare_sin, [x, x])
}

pub fn cos<M: Machine>(x: Float<M>) -> Float<M> {
    x.abs().less(LIMIT).or_rarely(shifted_sine(x, 1.0), rare_cos, [x, x])
}

/// sin(x + `quarter_turns`·π/2).
fn shifted_sine<M: Machine>(x: Float<M>, quarter_turns: f64) -> Float<M> {
    let (n, quadrant) = x.round_product(FRAC_2_PI, quarter_turns);
    let r = QUARTER_TURN.iter().fold(x, |rest, part| n.mul_add(-part, rest));
    let z = r * r;
    // Adding zero turns a product of −0 into +0, without which sin(−0) would lose its sign.
    let sine = z.mul_add(z.polynomial(&SINE), 0.0).mul_add(r, r);
    let cosine = z.mul_add(z.polynomial(&COSINE), 1.0);

    // Read as floats, the four quadrants are now 0, 2, −0 and −2.
    let quadrant = quadrant << 62;
    quadrant.as_float().equal(0.0).select(sine, cosine).flip_sign(quadrant)
}

extern "C" fn rare_sin(x: f64, _: f64) -> f64 {
    libm::sin(x)
}

extern "C" fn rare_cos(x: f64, _: f64) -> f64 {
    libm::cos(x)
}

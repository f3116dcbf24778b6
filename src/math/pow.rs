//! Powers: xʸ = exp(y·ln x), carried out on unevaluated sums of two floats.
//!
//! The exponential magnifies the logarithm's relative error up to 708 times, so that needs some
//! 65 bits. The error before the last rounding is then below half an ulp for the powers that a
//! float holds exactly, which therefore come out exact.

use std::f64::consts::{LN_2, LOG2_E};

use super::Machine;
use super::exp::{LN_2_LOW, NORMAL_LIMIT, curvature, scale};
use super::log::decompose;
use super::words::Float;

const THIRD: f64 = 1.0 / 3.0;
/// What `THIRD` lacks of ⅓.
const THIRD_LOW: f64 = THIRD * f64::EPSILON / 4.0;

/// (atanh(s)/s − 1 − z/3)/z² for z = s² ≤ 0.02944, of degree 7. The relative error in atanh s is
/// 2^−73.5.
const SERIES: [f64; 8] = [
    0.1999999999999999,
    0.1428571428572192,
    0.11111111108894868,
    0.09090909421997025,
    0.07692279214175823,
    0.06668132256439092,
    0.058378901254129346,
    0.05990879521607665,
];

/// ½/(1 + s) for |s| ≤ 0.1716, of degree 4. The relative error is 2^−16.7.
const HALF_RECIPROCAL: [f64; 5] =
    [0.5, -0.4998593776914656, 0.4998593776914656, -0.5189614131800802, 0.5189614131800795];

/// The number `high + low`, where `low` is on the order of an ulp of `high`.
struct Wide<'a, M: Machine> {
    high: Float<'a, M>,
    low: Float<'a, M>,
}

pub fn pow<'a, M: Machine>(x: Float<'a, M>, y: Float<'a, M>) -> Float<'a, M> {
    let (k, m) = decompose(x);
    let exponent = product(y + y, add_octaves(k, half_log(m)));
    // One comparison bounds both k, which rules out every special x, and the exponent, which rules
    // out every special y and results that are not normal.
    let is_usual = (k.abs() + exponent.high.abs()).less(NORMAL_LIMIT);
    is_usual.or_rarely(exp(exponent), rare_pow, [x, y])
}

/// ½ ln m = atanh s, where s = (m − 1)/(m + 1), for m in [√½, √2).
fn half_log<M: Machine>(m: Float<M>) -> Wide<M> {
    let f = m - 1.0;
    let s = f / (m + 1.0);
    let Wide { high, low } = atanh(s);
    // To first order, the rounding of s takes ½(f − s·(2 + f))/(1 + s) from the result.
    let remainder = (-s).mul_add(f, s.mul_add(-2.0, f));
    Wide { high, low: remainder.mul_add(s.polynomial(&HALF_RECIPROCAL), low) }
}

/// atanh s = s + s³·w, where w = ⅓ + s²/5 + …
fn atanh<M: Machine>(s: Float<M>) -> Wide<M> {
    let z = s * s;
    let cube = product(s, Wide { high: z, low: s.mul_add(s, -z) });

    let series = z.polynomial(&SERIES);
    let w = z.mul_add(series, THIRD);
    let w_low = z.mul_add(series, THIRD - w) + THIRD_LOW;

    let high = cube.high.mul_add(w, s);
    let rounding = cube.high.mul_add(w, s - high);
    Wide { high, low: cube.high.mul_add(w_low, cube.low.mul_add(w, rounding)) }
}

/// k·½ ln 2 + x, for an integer k and |x| ≤ ¼ ln 2.
fn add_octaves<'a, M: Machine>(k: Float<'a, M>, x: Wide<'a, M>) -> Wide<'a, M> {
    let high = k.mul_add(LN_2 / 2.0, x.high);
    let rounding = k.mul_add(LN_2 / 2.0, -high) + x.high;
    Wide { high, low: k.mul_add(LN_2_LOW / 2.0, x.low) + rounding }
}

fn product<'a, M: Machine>(a: Float<'a, M>, b: Wide<'a, M>) -> Wide<'a, M> {
    let high = a * b.high;
    Wide { high, low: a.mul_add(b.low, a.mul_add(b.high, -high)) }
}

/// eˣ, with only its last rounding at the magnitude of the result.
fn exp<M: Machine>(x: Wide<M>) -> Float<M> {
    let (n, n_bits) = x.high.round_product(LOG2_E, 0.0);
    let r = n.mul_add(-LN_2, x.high);
    let r_low = n.mul_add(-LN_2_LOW, x.low);
    let r_squared = r * r;
    let head = r + 1.0;
    let tail = r_squared.mul_add(curvature(r, r_squared), (1.0 - head) + r);
    scale(head + (head + tail).mul_add(r_low, tail), n_bits)
}

extern "C" fn rare_pow(x: f64, y: f64) -> f64 {
    libm::pow(x, y)
}

//! The error function, by Taylor expansion around the nearest point r of a grid.
//!
//! With |x| = r + d, erf |x| = erf r + erf′ r·∫₀ᵈ exp(−2rt − t²) dt. Tables give the two values at r.

use std::f64::consts::FRAC_2_SQRT_PI;
use std::sync::LazyLock;

use super::Machine;
use super::words::Float;

/// A power of two, so that masking keeps even the index made from a nan in range.
const POINTS: usize = 2048;
/// The grid ends past 6, where erf rounds to 1. Near zero a table entry can be twice the result,
/// which doubles its error, so of the spacings j/2²⁴ around 6/2047 this is the one whose first
/// eight entries round best. Its multiples and their squares are exact.
const SPACING: f64 = 49491.0 / (1 << 24) as f64;
/// What `FRAC_2_SQRT_PI` lacks of 2/√π.
const FRAC_2_SQRT_PI_LOW: f64 = 1.533545961316588e-17;

static GRID: LazyLock<Grid> = LazyLock::new(Grid::new);

pub fn erf<M: Machine>(x: Float<M>) -> Float<M> {
    let magnitude = x.abs().at_most((POINTS - 1) as f64 * SPACING);
    let (n, index) = magnitude.round_product(1.0 / SPACING, 0.0);
    let index = index & (POINTS as i64 - 1);
    let r = n * SPACING;
    let (value, slope) = (index.look_up(&GRID.values), index.look_up(&GRID.slopes));
    slope.mul_add(integral(r, magnitude - r), value).flip_sign(x.bits())
}

/// ∫₀ᵈ exp(−2rt − t²) dt = d·Σ (−2u)ⁱ(−v)ʲ/(i!·j!·(i + 2j + 1)), where u = r·d and v = d².
///
/// The terms beyond d⁵ change erf by about 2^−58 of its value.
fn integral<'a, M: Machine>(r: Float<'a, M>, d: Float<'a, M>) -> Float<'a, M> {
    let (u, v) = (r * d, d * d);
    let with_v = v.mul_add(1.0 / 10.0, u.polynomial(&[-1.0 / 3.0, 1.0 / 2.0, -2.0 / 5.0]));
    let without_v = u * u.polynomial(&[-1.0, 2.0 / 3.0, -1.0 / 3.0, 2.0 / 15.0]);
    v.mul_add(with_v, without_v).mul_add(d, d)
}

/// erf and its derivative at the multiples of `SPACING`.
struct Grid {
    values: Vec<f64>,
    slopes: Vec<f64>,
}

impl Grid {
    /// Integrates the derivative by the trapezoid rule, whose error is known well enough to remove.
    fn new() -> Self {
        let mut slope = Sum { high: FRAC_2_SQRT_PI, low: FRAC_2_SQRT_PI_LOW };
        let mut total = Sum { high: -slope.high / 2.0, low: -slope.low / 2.0 };
        let point = |n: usize| {
            let r = n as f64 * SPACING;
            let here = slope;
            total = total.plus(here.high, here.low);
            let area = total.plus(-here.high / 2.0, here.high * end_correction(r) - here.low / 2.0);
            let decay = libm::expm1(-(2.0 * r + SPACING) * SPACING);
            slope = here.plus(here.high * decay, here.low * decay);
            (area.high.mul_add(SPACING, area.low * SPACING), here.high + here.low)
        };
        let (values, slopes) = (0..POINTS).map(point).unzip();
        Self { values, slopes }
    }
}

/// The first two Euler–Maclaurin terms at r, as a multiple of `SPACING`·erf′ r.
fn end_correction(r: f64) -> f64 {
    SPACING / 6.0 * r + SPACING * SPACING * SPACING / 180.0 * r * (3.0 - 2.0 * r * r)
}

/// A running sum that keeps its rounding errors in `low`.
#[derive(Clone, Copy)]
struct Sum {
    high: f64,
    low: f64,
}

impl Sum {
    fn plus(self, high: f64, low: f64) -> Self {
        let sum = self.high + high;
        let added = sum - self.high;
        let rounding = (self.high - (sum - added)) + (high - added);
        Self { high: sum, low: self.low + low + rounding }
    }
}

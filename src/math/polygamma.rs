//! The derivatives of `lgamma`.

use std::f64::consts::PI;

/// The Bernoulli numbers of even index, from 2.
const BERNOULLI: [f64; 8] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
];

const HIGHEST_ORDER: f64 = 100.0;

/// The derivative of `lgamma` of order `n + 1`; `nan` at a pole, and unless `n` is a whole number up to 100.
pub fn polygamma(n: f64, x: f64) -> f64 {
    if !(0.0..=HIGHEST_ORDER).contains(&n) || n.fract() != 0.0 || (x <= 0.0 && x == x.floor()) {
        return f64::NAN;
    }
    let (order, sign) = (n as i32, if n % 2.0 == 0.0 { 1.0 } else { -1.0 });
    if x < 0.0 {
        return sign * polygamma(n, 1.0 - x)
            - PI.powi(order + 1) * cotangent_derivative(n as usize, PI * (x - x.round()));
    }
    // The recurrence moves the argument up to where the asymptotic series is accurate.
    let shifts = (16.0 + n - x).ceil().max(0.0) as i32;
    let passed: f64 = (0..shifts).rev().map(|k| (x + f64::from(k)).powi(-order - 1)).sum();
    -sign * (libm::tgamma(n + 1.0) * passed + series(n, x + f64::from(shifts)))
}

/// The size of the value at a large `x`, but for order 0 its negation.
fn series(n: f64, x: f64) -> f64 {
    let factorial = libm::tgamma(n + 1.0);
    let leading = if n == 0.0 { -libm::log(x) } else { factorial / n * x.powi(-n as i32) };
    let (mut factor, mut sum) = (factorial * x.powi(-n as i32), 0.5 * factorial * x.powi(-n as i32 - 1));
    for (bernoulli, k) in BERNOULLI.into_iter().zip((2..).step_by(2).map(f64::from)) {
        factor *= (k + n - 1.0) * if k == 2.0 { 1.0 } else { k + n - 2.0 } / (k * (k - 1.0) * x * x);
        sum += bernoulli * factor;
    }
    leading + sum
}

/// Each derivative of the cotangent is a polynomial in it, since `cot' = -1 - cot²`.
fn cotangent_derivative(order: usize, angle: f64) -> f64 {
    let polynomial = (0..order).fold(vec![0.0, 1.0], |old: Vec<f64>, _| {
        let slope = |power: usize| old.get(power).map_or(0.0, |coefficient| power as f64 * coefficient);
        (0..=old.len()).map(|power| -slope(power + 1) - slope(power.saturating_sub(1))).collect()
    });
    let cotangent = 1.0 / libm::tan(angle);
    polynomial.iter().rev().fold(0.0, |sum, coefficient| sum * cotangent + coefficient)
}

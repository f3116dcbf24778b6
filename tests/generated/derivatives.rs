//! Checks reverse against forward mode, and both against finite differences, on programs that are smooth but
//! where they select.

use whisk::session::{Engine, Stage};

use crate::generator::{Grammar, Program, Terms};
use crate::setting;
use crate::support::Captured;

const GRAMMAR: Grammar = Grammar {
    helpers: "\
fn bump(v, i, by_) { v[i] += sin(v[i] * by_); v }
fn halves(v) = if len(v) == 1 { v[0] } else { sin(halves(v[..end // 2])) * cos(halves(v[end // 2..])) }
fn walk(v, i, z) = if i < 0 { z } else { walk(v, i - 1, sin(z + v[i])) * cos(z) }
fn spread(v, i) { if i <= 0 { return v }; v[i] = tanh(v[i] * v[i - 1]); spread(v, i - 1) }
fn root(z) { y = 1.0 + z * z; r = y; while abs(r * r - y) > 1e-13 * y { r = 0.5 * (r + y / r) }; r }
fn wave(z) = sin(z)
deriv wave(z)(dz) = cos(z) * dz
fn layer(v, z) = tanh(v * z + reverse(v))
fn spd(q) = tanh(q) @ transpose(tanh(q)) + eye(len(q))",
    parameters: "a, m, s, n",
    prologue: "k = 2; t = 0.5; b = cos(float(0..n)); c = zeros(n); w = ones(n, n); l = [0.25]; idx = (0..n) * 2 % n",
    results: (&["s", "t", "a", "b", "c", "m", "w"], "sum(l * cos(float(0..len(l)))), "),
    statements: STATEMENTS,
    targets: &[('S', &["s", "t"]), ('T', &["a", "b", "c"])],
    words: &[('U', &["a", "a", "b", "c"]), ('G', &["m", "m", "w"])],
    terms: &[('F', FLOATS), ('B', BOOLS), ('V', VECTORS), ('M', MATRICES)],
};

#[rustfmt::skip]
const FLOATS: Terms = (6, &[
    "s", "t", "0.7", "U[J]", "U[J]", "G[J, J]", "(F + F)", "(F - F)", "(F * F)", "sin(F * F)", "(F / (2.0 + cos(F)))", "sqrt(1.0 + (F) ^ 2)",
    "exp(sin(F))", "tanh(F)", "-(F)", "min(F, F + 0.1)", "max(F, 0.3)", "abs(F - 0.1)", "(if B { F } else { F })", "where(B, F, F)", "(V)[J]",
    "sum(V)", "mean(M)", "max(V + 0.01 * (0..n))", "prod(cos(V))", "dot(V, V)", "norm(V + 0.1)", "sum(F for # in R)", "sum(F for # in R if B)",
    "prod(cos(F) for # in R)", "max(F + 0.01 * # for # in 0..n)", "sum(U[U > 0.1])", "halves(V)", "walk(U, J, F)", "root(F)", "wave(F)", "l[end - 1]",
    "((2.0 + sin(F)) ^ sin(F))", "sum(if # > 0 { U[# - 1] * F } else { 0.0 } for # in 0..n)", "grad(|z| sin(z * F))(F)", "jvp(|z| z * cos(z + F), F, F).1",
]);
#[rustfmt::skip]
const BOOLS: Terms = (3, &["(J % 2 == 0)", "(J > 0)", "(s > 0.123)", "(F < F + 0.123)", "(F > 0.123)", "(B and B)", "(not B)"]);
#[rustfmt::skip]
const VECTORS: Terms = (1, &[
    "U", "(V + V)", "(V * F)", "sin(V * V)", "tanh(V)", "reverse(V)", "[F for # in 0..n]", "[F for # in 0..n]", "where(V > 0.123, V, F)", "cumsum(V)",
    "sort(V + 0.01 * (0..n))", "G[J]", "G[.., J]", "sum(M, axis = 0)", "mean(M, axis = 1)", "(M @ V)", "(V @ M)", "diag(M)", "bump(V, J, F)", "fill(F, n)",
    "(V)[idx]", "concat((V)[1..], [F])", "[sum(row * V) for row in M]", "max(V, 0.123)", "spread(V, J)", "checkpoint(layer)(V, F)", "solve(spd(M), V)",
    "grad(|z| sum(sin(z * V)))(V)", "[U[max(# - 1, 0)] * U[#] for # in 0..n]",
]);
#[rustfmt::skip]
const MATRICES: Terms = (1, &[
    "G", "(M + M)", "(M * V)", "sin(M)", "transpose(M)", "outer(V, V)", "[F for # in 0..n, # in 0..n]", "[V for # in 0..n]", "tanh(M @ M)",
    "cholesky(spd(M))", "reshape(reverse(reshape(M, n * n)), n, n)", "[sum(G[i, k] * G[k, j] for k in 0..n) for i in 0..n, j in 0..n]", "diag(V)",
]);
#[rustfmt::skip]
const STATEMENTS: &[&str] = &[
    "S = sin(F)", "S += sin(F)", "S *= cos(F)", "(s, t) = (t, s)", "T = sin(V)", "T += sin(V)", "T[J] = sin(F)", "T[J] += sin(F)", "T[J] -= sin(F)",
    "T[J] *= cos(F)", "G[J, J] = sin(F)", "G[J, J] += sin(F)", "G[J] = sin(V)", "G[.., J] += sin(V)", "G = sin(M)", "(a, b) = (b, a)",
    "(T[J], T[J]) = (T[J], T[J])", "T[1..] = sin(V)[..end - 1]", "T[1..] *= cos(T[..end - 1])", "T[V > 0.123] = sin(F)", "T[idx] += sin(V)",
    "T = bump(T, J, F)", "T = spread(T, J)", "l = concat(l, [sin(F)])", "T[1..end - 1] += 0.1 * (T[..end - 2] - T[2..]) * sin(F)",
];

/// `g` is the program on one vector, and gives one. Each probe prints numbers that must be equal.
const SETTING: &str = "\
fn flat(r) = concat(FLAT)
fn g(x) = flat(f(x[..n], reshape(x[n..end - 1], n, n), x[end - 1], n))
x = randn(n + n * n + 1, seed = 1)
(v, u) = (randn(len(x), seed = 2), randn(len(x), seed = 3))
w = randn(len(g(x)), seed = 4)
fn h(x) = dot(g(x), w)
fn slope(x) = dot(grad(h)(x), v)";

/// Only a program of up to this many bytes gets the second order or Jacobians, which multiply its code.
const LONGEST_FOR_MORE: usize = 700;

/// A program that is steeper than this magnifies the order of its sums until the engines differ.
const CHAOTIC: f64 = 1e6;

const FIRST_ORDER: &str = "print(slope(x), dot(jvp(g, x, v).1, w))";
const SECOND_ORDER: &str = "\
print(dot(jvp(grad(h), x, v).1, u), dot(grad(slope)(x), u), dot(grad(|x| jvp(h, x, v).1)(x), u))";
const JACOBIANS: &str = "\
(rows, cols, values) = sparse_jacobian(g)(x)
print(slope(x), w @ jacobian(g)(x) @ v, sum(w[rows] * values * v[cols]))";

/// The difference quotients of a function along a direction, on either side.
fn quotients(function: &str, direction: &str) -> String {
    let quotient = |step: f64| format!("({function}(x + {step:e} * {direction}) - {function}(x)) / {step:e}");
    format!("print({}, {})", quotient(1e-6), quotient(-1e-6))
}

#[test]
fn derivatives_agree_with_each_other_and_with_differences() {
    let (first, count) = (setting("WHISK_SEED", 0), setting("WHISK_PROGRAMS", 30));
    let mut checker = Checker {
        engines: [Engine::Interpreter, Engine::Unoptimized, Engine::Optimized].map(Captured::new),
        smooth: 0,
    };
    for seed in first..first + count {
        let mut program = Program::new(&GRAMMAR, seed);
        if checker.check(&program, seed).is_err() {
            program.shrink(|smaller| checker.check(smaller, seed).is_err());
            panic!("seed {seed}: {}\n{}", checker.check(&program, seed).unwrap_err(), script(&program, seed));
        }
    }
    assert!(
        checker.smooth >= count * 3 / 4,
        "only {} programs were compared with differences",
        checker.smooth
    );
}

fn script(program: &Program, seed: u64) -> String {
    let part = |(position, name): (usize, &&str)| match *name {
        "m" | "w" => format!("reshape(r.{position}, n * n)"),
        "a" | "b" | "c" => format!("r.{position}"),
        _ => format!("[r.{position}]"),
    };
    let parts: Vec<String> = program.results().iter().chain(&["l"]).enumerate().map(part).collect();
    format!(
        "{program}\nn = {}\n{}",
        [1, 2, 3, 3, 4, 5, 9][seed as usize % 7],
        SETTING.replace("FLAT", &parts.join(", "))
    )
}

struct Checker {
    engines: [Captured; 3],
    /// How many programs have no corner near the point, so that differences say something.
    smooth: u64,
}

impl Checker {
    fn check(&mut self, program: &Program, seed: u64) -> Result<(), String> {
        let setting = script(program, seed);
        self.engines.iter_mut().try_for_each(|engine| numbers(engine, &setting).map(drop))?;
        if numbers(&mut self.engines[0], FIRST_ORDER)?[0].abs() > CHAOTIC {
            return Ok(());
        }
        let slope = self.everywhere(FIRST_ORDER)?;
        self.smooth += u64::from(self.matches_differences(slope, "h", "v")?);
        let is_short = setting.len() < GRAMMAR.helpers.len() + SETTING.len() + LONGEST_FOR_MORE;
        match seed % 4 {
            0 if is_short => self
                .everywhere(SECOND_ORDER)
                .and_then(|curvature| self.matches_differences(curvature, "slope", "u"))
                .map(drop),
            1 if is_short => self.everywhere(JACOBIANS).map(drop),
            _ => {
                let shown = self.engines[2]
                    .session
                    .show("slope(x)", Stage::Opt)
                    .map_err(|error| error.to_string())?;
                let pasted = numbers(&mut self.engines[0], &format!("{shown}\nprint(slope(x))"));
                agreed(
                    &[vec![slope], pasted.map_err(|error| format!("{error}, in\n{shown}"))?].concat(),
                    1e-9,
                )
                .map(drop)
            }
        }
    }

    /// The one number that a probe prints, several times over, on every engine.
    fn everywhere(&mut self, probe: &str) -> Result<f64, String> {
        let all: Vec<Vec<f64>> =
            self.engines.iter_mut().map(|engine| numbers(engine, probe)).collect::<Result<_, _>>()?;
        agreed(&all.concat(), 1e-9).map_err(|fault| format!("{fault}, from {probe}"))
    }

    fn matches_differences(
        &mut self,
        derivative: f64,
        function: &str,
        direction: &str,
    ) -> Result<bool, String> {
        let sides = numbers(&mut self.engines[1], &quotients(function, direction))?;
        let is_smooth = agreed(&sides, 1e-3).is_ok();
        let tolerance = 1e-6 + (sides[0] - sides[1]).abs();
        let central = (sides[0] + sides[1]) / 2.0;
        if is_smooth {
            agreed(&[derivative, central], tolerance)
                .map(|_| true)
                .map_err(|fault| format!("{fault}, against differences of {function}"))
        } else {
            Ok(false)
        }
    }
}

fn numbers(engine: &mut Captured, script: &str) -> Result<Vec<f64>, String> {
    let (printed, outcome) = engine.run(script);
    outcome.map_err(|error| format!("{error}, from {script:.200}"))?;
    Ok(printed.split_whitespace().map(|number| number.parse().unwrap()).collect())
}

fn agreed(numbers: &[f64], tolerance: f64) -> Result<f64, String> {
    let is_near = |number: &f64| (number - numbers[0]).abs() <= tolerance * (10.0 + numbers[0].abs());
    if numbers.iter().all(is_near) { Ok(numbers[0]) } else { Err(format!("these differ: {numbers:?}")) }
}

//! Programs that mix loops, branches, slices, aliases and operations that may fail.
//!
//! Float sums are only taken of small whole numbers, so that their order does not matter.

use fastrand::Rng;

use crate::generator::{Grammar, Terms};

pub const GRAMMAR: Grammar = Grammar {
    helpers: HELPERS,
    parameters: "a, b, m, x, n, k",
    prologue: PROLOGUE,
    results: (RESULTS, "r.u, r.v"),
    statements: SIMPLE,
    targets: &[('P', &["p", "q"]), ('S', &["s", "t"]), ('T', &["a", "b", "c", "c"])],
    words: &[
        ('N', &["0", "1", "2", "3", "(-1)", "8", "9223372036854775807"]),
        ('U', &["a", "b", "c", "r.v"]),
        ('G', &["m", "w"]),
    ],
    terms: &[('I', INTS), ('F', FLOATS), ('B', BOOLS), ('V', VECTORS), ('X', FLOAT_VECTORS), ('M', MATRICES)],
};

const HELPERS: &str = "\
fn bump(v, i) { if len(v) > 0 { v[i % len(v)] += 1 }; v }
fn depth(v, i) = if len(v) <= 1 { i } else { v[0] + depth(v[len(v) // 2..], i + 1) }
fn first(v, bound) { for (i, e) in enumerate(v) { if e > bound { return i } }; -1 }";

const PROLOGUE: &str = "p = 0; q = k; s = 0.5; t = float(n); c = fill(0, n); y = zeros(n); w = fill(1, n, n); r = (v = a, u = 1)";
const RESULTS: &[&str] = &["p", "q", "s", "t", "a", "b", "c", "y", "m", "w"];

#[rustfmt::skip]
const INTS: Terms = (8, &[
    "p", "q", "k", "n", "r.u", "N", "J", "J",
    "(I + I)", "(I - I)", "(I * N)", "(I * I)", "(I // 3)", "(I % 4)", "(I // (I | 1))", "(I % (abs(I) % 5 + 1))", "(I >> 1)", "xor(I, I)",
    "min(I, I)", "max(I, I)", "abs(I)", "-(I)", "int(B)", "U[J]", "U[J]", "U[J]", "U[n - 1 - J]", "(V)[J]", "G[J, J]", "G[J][J]", "U[I % n]",
    "(if B { I } else { I })", "where(B, I, I)", "sum(V)", "sum(M)", "max(V)", "argmin(V)", "count(V > I)", "len(V)", "dot(V, V)",
    "sum(I for # in R)", "sum(I for # in R if B)", "sum(U[U > N])", "depth(V, I)", "first(V, I)", "(if J > 0 { U[J - 1] } else { N })",
]);
#[rustfmt::skip]
const FLOATS: Terms = (4, &[
    "s", "t", "0.25", "-0.0", "(F + F)", "(F - F)", "(F * F)", "(F / F)", "(F * 2.0)", "(F + I)", "sqrt(abs(F))", "exp(F)", "log(F)", "sin(F)",
    "min(F, F)", "max(F, F)", "-(F)", "x[J]", "y[J]", "(X)[J]", "max(X)", "sum(float(V % 5))", "(if B { F } else { F })", "floor(F)", "sign(F)",
]);
#[rustfmt::skip]
const BOOLS: Terms = (2, &[
    "(p < q)", "(J % 2 == 0)", "(I < I)", "(I <= I)", "(I == I)", "(I != N)", "(F < F)", "(B and B)", "(B or B)", "(not B)", "(B & B)", "any(V > I)",
    "(J < n - 1)", "(J > 0)",
]);
#[rustfmt::skip]
const VECTORS: Terms = (3, &[
    "U", "U", "(0..n)", "(V + V)", "(V * N)", "(V - I)", "(V % 7)", "reverse(V)", "[I for # in 0..n]", "[I for # in 0..n]", "where(V > V, V, I)",
    "cumsum(V)", "sort(V)", "G[J]", "G[.., J]", "sum(M, axis = 0)", "sum(M, axis = 1)", "(M @ V)", "diag(M)", "bump(V, I)", "fill(I, n)", "U[V % n]",
    "concat((V)[1..], (V)[..min(1, n)])", "[sum(row * V) for row in M]", "[(I, I) for # in 0..n].1", "max(V, V)",
]);
#[rustfmt::skip]
const FLOAT_VECTORS: Terms = (2, &[
    "x", "y", "(X + X)", "(X * F)", "(X / X)", "exp(X)", "log(X)", "tanh(X)", "float(V)", "[F for # in 0..n]", "reverse(X)", "where(X < X, X, F)", "min(X, X)",
    "(float(M % 3) @ float(V % 3))", "[sum(float(G[J, #] % 3) * float(G[#, J] % 3) for # in 0..n) for # in 0..n]",
]);
#[rustfmt::skip]
const MATRICES: Terms = (1, &[
    "G", "(M + M)", "(M * V)", "transpose(M)", "outer(V, V)", "[I for # in 0..n, # in 0..n]", "[V for # in 0..n]", "[row - max(row) for row in M]",
    "int([sum(float(G[i, l] % 3) * 2.0 * float(G[l, j] % 3) for l in 0..n) for i in 0..n, j in 0..n])", "int(float(M % 3) @ float(M % 3))",
]);
#[rustfmt::skip]
const SIMPLE: &[&str] = &[
    "P = I", "P += I", "P += I", "P += N", "P -= I", "P = max(P, I)", "(p, q) = (q, p)", "S = F", "S += F", "S = min(S, F)", "T = V", "T += V", "y = X",
    "T[J] = I", "T[J] = I", "T[J] += I", "T[I % n] += I", "y[J] = F", "y[J] += F", "G[J, J] = I", "G[J, J] += I", "G[J] = V", "G[.., J] += V", "G = M",
    "(a, b) = (b, a)", "(T[J], T[J]) = (I, I)", "T[1..] = (V)[..end - 1]", "T[V > I] = I", "T[0..end by 2] += I", "T = bump(T, I)", "r.u += I", "r.v = V",
    "T[J] = T[max(J - 1, 0)] + I", "print(I)",
];

pub fn arguments(seed: u64) -> String {
    let mut random = Rng::with_seed(!seed);
    let (n, k) = (random.choice([0, 1, 2, 3, 3, 5, 9, 9, 10, 17]).unwrap(), random.i32(-2..9));
    let ints = |seed: u8, extents: &str| format!("int(floor(rand({extents}, seed = {seed}) * 14.0)) - 4");
    format!(
        "{}, {}, {}, randn({n}, seed = 4), {n}, {k}",
        ints(1, &n.to_string()),
        ints(2, &n.to_string()),
        ints(3, &format!("{n}, {n}"))
    )
}

//! Well-typed programs that mix loops, branches, slices, aliases and operations that may fail.
//!
//! Float sums are only taken of small whole numbers, so that their order does not matter.

use std::fmt;

use fastrand::Rng;

const HELPERS: &str = "\
fn bump(v, i) { if len(v) > 0 { v[i % len(v)] += 1 }; v }
fn depth(v, i) = if len(v) <= 1 { i } else { v[0] + depth(v[len(v) // 2..], i + 1) }
fn first(v, bound) { for (i, e) in enumerate(v) { if e > bound { return i } }; -1 }";

const PROLOGUE: &str = "p = 0; q = k; s = 0.5; t = float(n); c = fill(0, n); y = zeros(n); w = fill(1, n, n); r = (v = a, u = 1)";
const RESULTS: [&str; 10] = ["p", "q", "s", "t", "a", "b", "c", "y", "m", "w"];

/// Templates for each kind of term. A capital letter stands for a term of its kind, and `#` for a new loop
/// variable. The first few of each kind nest nothing.
#[rustfmt::skip]
const INTS: (usize, &[&str]) = (8, &[
    "p", "q", "k", "n", "r.u", "N", "J", "J",
    "(I + I)", "(I - I)", "(I * N)", "(I * I)", "(I // 3)", "(I % 4)", "(I // (I | 1))", "(I % (abs(I) % 5 + 1))", "(I >> 1)", "xor(I, I)",
    "min(I, I)", "max(I, I)", "abs(I)", "-(I)", "int(B)", "U[J]", "U[J]", "U[J]", "U[n - 1 - J]", "(V)[J]", "G[J, J]", "G[J][J]", "U[I % n]",
    "(if B { I } else { I })", "where(B, I, I)", "sum(V)", "sum(M)", "max(V)", "argmin(V)", "count(V > I)", "len(V)", "dot(V, V)",
    "sum(I for # in R)", "sum(I for # in R if B)", "sum(U[U > N])", "depth(V, I)", "first(V, I)", "(if J > 0 { U[J - 1] } else { N })",
]);
#[rustfmt::skip]
const FLOATS: (usize, &[&str]) = (4, &[
    "s", "t", "0.25", "-0.0", "(F + F)", "(F - F)", "(F * F)", "(F / F)", "(F * 2.0)", "(F + I)", "sqrt(abs(F))", "exp(F)", "log(F)", "sin(F)",
    "min(F, F)", "max(F, F)", "-(F)", "x[J]", "y[J]", "(X)[J]", "max(X)", "sum(float(V % 5))", "(if B { F } else { F })", "floor(F)", "sign(F)",
]);
#[rustfmt::skip]
const BOOLS: (usize, &[&str]) = (2, &[
    "(p < q)", "(J % 2 == 0)", "(I < I)", "(I <= I)", "(I == I)", "(I != N)", "(F < F)", "(B and B)", "(B or B)", "(not B)", "(B & B)", "any(V > I)",
    "(J < n - 1)", "(J > 0)",
]);
#[rustfmt::skip]
const VECTORS: (usize, &[&str]) = (3, &[
    "U", "U", "(0..n)", "(V + V)", "(V * N)", "(V - I)", "(V % 7)", "reverse(V)", "[I for # in 0..n]", "[I for # in 0..n]", "where(V > V, V, I)",
    "cumsum(V)", "sort(V)", "G[J]", "G[.., J]", "sum(M, axis = 0)", "sum(M, axis = 1)", "(M @ V)", "diag(M)", "bump(V, I)", "fill(I, n)", "U[V % n]",
    "concat((V)[1..], (V)[..min(1, n)])", "[sum(row * V) for row in M]", "[(I, I) for # in 0..n].1", "max(V, V)",
]);
#[rustfmt::skip]
const FLOAT_VECTORS: (usize, &[&str]) = (2, &[
    "x", "y", "(X + X)", "(X * F)", "(X / X)", "exp(X)", "log(X)", "tanh(X)", "float(V)", "[F for # in 0..n]", "reverse(X)", "where(X < X, X, F)", "min(X, X)",
    "(float(M % 3) @ float(V % 3))", "[sum(float(G[J, #] % 3) * float(G[#, J] % 3) for # in 0..n) for # in 0..n]",
]);
#[rustfmt::skip]
const MATRICES: (usize, &[&str]) = (1, &[
    "G", "(M + M)", "(M * V)", "transpose(M)", "outer(V, V)", "[I for # in 0..n, # in 0..n]", "[V for # in 0..n]", "[row - max(row) for row in M]",
    "int([sum(float(G[i, l] % 3) * 2.0 * float(G[l, j] % 3) for l in 0..n) for i in 0..n, j in 0..n])", "int(float(M % 3) @ float(M % 3))",
]);
const RANGES: &[&str] = &[
    "0..n",
    "0..n",
    "0..n",
    "1..n",
    "0..n - 1",
    "0..J",
    "J..n",
    "n - 1..=0 by -1",
    "0..n by 2",
    "0..min(k, n)",
    "0..min(3, n)",
];
#[rustfmt::skip]
const SIMPLE: &[&str] = &[
    "P = I", "P += I", "P += I", "P += N", "P -= I", "P = max(P, I)", "(p, q) = (q, p)", "S = F", "S += F", "S = min(S, F)", "T = V", "T += V", "y = X",
    "T[J] = I", "T[J] = I", "T[J] += I", "T[I % n] += I", "y[J] = F", "y[J] += F", "G[J, J] = I", "G[J, J] += I", "G[J] = V", "G[.., J] += V", "G = M",
    "(a, b) = (b, a)", "(T[J], T[J]) = (I, I)", "T[1..] = (V)[..end - 1]", "T[V > I] = I", "T[0..end by 2] += I", "T = bump(T, I)", "r.u += I", "r.v = V",
    "T[J] = T[max(J - 1, 0)] + I", "print(I)",
];

#[derive(Clone)]
enum Statement {
    Simple(String),
    /// Its header, its blocks, and what ends each.
    Compound(String, Vec<Vec<Statement>>, String),
}

#[derive(Clone)]
pub struct Program {
    statements: Vec<Statement>,
    results: Vec<&'static str>,
}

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

impl Program {
    pub fn new(seed: u64) -> Program {
        let mut writer = Writer { random: Rng::with_seed(seed), indices: vec![], names: 0, in_loop: false };
        let results = RESULTS.into_iter().filter(|_| writer.random.u8(..3) > 0).collect();
        Program { statements: writer.block(3, 5), results }
    }

    /// Removes each statement without which the program still `fails`.
    pub fn shrink(&mut self, mut fails: impl FnMut(&Program) -> bool) {
        let mut position = 0;
        loop {
            let mut smaller = self.clone();
            if !remove(&mut smaller.statements, &mut position.clone()) {
                return;
            }
            if fails(&smaller) { *self = smaller } else { position += 1 }
        }
    }
}

/// Removes the statement that comes after `skipped` others, at any depth, and tells whether there is one.
fn remove(block: &mut Vec<Statement>, skipped: &mut usize) -> bool {
    for position in 0..block.len() {
        if *skipped == 0 {
            block.remove(position);
            return true;
        }
        *skipped -= 1;
        if let Statement::Compound(_, blocks, _) = &mut block[position]
            && blocks.iter_mut().any(|block| remove(block, skipped))
        {
            return true;
        }
    }
    false
}

struct Writer {
    random: Rng,
    /// The loop variables in scope, each of which is within `0..n`.
    indices: Vec<String>,
    names: u32,
    in_loop: bool,
}

impl Writer {
    fn block(&mut self, depth: u32, most: usize) -> Vec<Statement> {
        (0..self.random.usize(1..=most)).map(|_| self.statement(depth)).collect()
    }

    fn statement(&mut self, depth: u32) -> Statement {
        match self.random.u8(..if depth > 0 { 12 } else { 6 }) {
            0 if self.in_loop => {
                let leave = self.pick(&["if B { break }", "if B { continue }", "if B { return @ }"]);
                Statement::Simple(self.expand(leave, 1))
            }
            0..6 => {
                let (template, depth) = (self.pick(SIMPLE), self.random.u32(1..4));
                Statement::Simple(self.expand(template, depth))
            }
            6 | 7 => Statement::Compound(
                self.expand("if B", 2),
                (0..self.random.u8(1..3)).map(|_| self.block(depth - 1, 2)).collect(),
                String::new(),
            ),
            kind => self.repetition(kind == 8, depth),
        }
    }

    fn repetition(&mut self, is_while: bool, depth: u32) -> Statement {
        let (range, index) = (self.expand("R", 0), self.fresh());
        self.indices.push(index.clone());
        // A `continue` would skip the counter's step.
        let was_in_loop = std::mem::replace(&mut self.in_loop, !is_while);
        let body = vec![self.block(depth - 1, 3)];
        self.in_loop = was_in_loop;
        self.indices.pop();
        match is_while {
            true => {
                Statement::Compound(format!("{index} = 0; while {index} < n"), body, format!("{index} += 1"))
            }
            false => Statement::Compound(format!("for {index} in {range}"), body, String::new()),
        }
    }

    fn fresh(&mut self) -> String {
        self.names += 1;
        format!("i{}", self.names)
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    /// In one template `P`, `S` and `T` each stand for one variable, and every `#` of a sum for one index.
    fn expand(&mut self, template: &str, depth: u32) -> String {
        let outer = self.indices.len();
        let range = self.pick(RANGES).replace('J', &self.term('J', 0));
        let ranges = template.replace('R', &range);
        let mut text = ranges
            .replace('P', self.pick(&["p", "q"]))
            .replace('S', self.pick(&["s", "t"]))
            .replace('T', self.pick(&["a", "b", "c", "c"]));
        while let Some(position) = text.find("# in") {
            let index = self.fresh();
            text = text[..=position].replace('#', &index) + &text[position + 1..];
            self.indices.push(index);
        }
        let expanded = text.chars().map(|letter| self.term(letter, depth)).collect();
        self.indices.truncate(outer);
        expanded
    }

    fn term(&mut self, letter: char, depth: u32) -> String {
        let (plain, templates) = match letter {
            'I' => INTS,
            'F' => FLOATS,
            'B' => BOOLS,
            'V' => VECTORS,
            'X' => FLOAT_VECTORS,
            'M' => MATRICES,
            'N' => return self.pick(&["0", "1", "2", "3", "(-1)", "8", "9223372036854775807"]).into(),
            'U' => return self.pick(&["a", "b", "c", "r.v"]).into(),
            'G' => return self.pick(&["m", "w"]).into(),
            'J' if self.indices.is_empty() => return self.pick(&["0", "(n - 1)", "(n // 2)"]).into(),
            'J' => {
                return self.indices
                    [self.random.usize(..self.indices.len()).max(self.random.usize(..self.indices.len()))]
                .clone();
            }
            other => return other.into(),
        };
        let is_plain = depth == 0 || self.indices.len() >= 3 || self.random.u8(..5) == 0;
        let template = self.pick(if is_plain { &templates[..plain] } else { templates });
        self.expand(template, depth.saturating_sub(1))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let results =
            format!("({}r.u, r.v)", self.results.iter().map(|name| format!("{name}, ")).collect::<String>());
        write!(
            f,
            "{HELPERS}\nfn f(a, b, m, x, n, k) {{\n{PROLOGUE}\n{}{results}\n}}",
            lines(&self.statements).replace("return @", &format!("return {results}"))
        )
    }
}

fn lines(block: &[Statement]) -> String {
    let line = |statement: &Statement| match statement {
        Statement::Simple(text) => format!("{text}\n"),
        Statement::Compound(header, blocks, end) => {
            format!(
                "{header} {}\n",
                blocks
                    .iter()
                    .map(|block| format!("{{\n{}{end}}}", lines(block)))
                    .collect::<Vec<_>>()
                    .join(" else ")
            )
        }
    };
    block.iter().map(line).collect()
}

//! Runs each function of `tests/vectors/` at every width that the machine has, on arrays of many lengths,
//! and compares what it prints, and whether it fails, with the interpreter.
//!
//! Cases are separated by blank lines. Each is the body of `f(x, y, a, b, p, m, n)`, under a comment that
//! names it. It must get a vector loop.

mod support;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use support::Captured;
use whisk::diagnostic::Cause;
use whisk::runtime::Width;
use whisk::schedule::{Loop, Visitor, walk_loop};
use whisk::session::{Engine, Options};

/// Around the sizes of vectors and of groups, and enough to be aligned.
const LENGTHS: [usize; 13] = [0, 1, 2, 3, 4, 7, 8, 9, 17, 32, 39, 71, 301];

/// `x` and `m` hold eighths, whose sums are exact in any order. `y` and `b` hold the corner cases.
const DATA: &str = "
x = [((i * 37) % 41 - 20) / 8 for i in 0..n]
corners = [0.0, -0.0, nan, inf, -inf, 5e-324, 1e308, -745.5, 709.9, 0.5, -1.5, 2.5, 1e15, -3.0, 1e-310]
y = [if i % 50 < 15 { corners[(i + n) % 15] } else { (i % 23) * 0.37 + 0.1 } for i in 0..n]
a = [(i * 29 + 3) % n for i in 0..n]
extremes = [0, -1, 9223372036854775807, -9223372036854775807 - 1, 64, 9007199254740993, -4294967297]
b = [if i % 50 < 7 { extremes[(i + n) % 7] } else { i * i * 7919 % 2001 - 1000 } for i in 0..n]
p = [i % 3 == 0 or i % 7 == 1 for i in 0..n]
m = [((i * 5 + j * 11) % 17 - 8) / 8 for i in 0..n, j in 0..5]
";
const CALL: &str = "f(x, y, a, b, p, m, n)";

struct VectorLoops(usize);

impl Visitor for VectorLoops {
    fn any_loop(&mut self, repeat: &Loop) {
        self.0 += usize::from(repeat.on_vectors);
        walk_loop(self, repeat);
    }
}

fn agrees_at_every_width(cases: &str) {
    let at_width = |width| Captured::with(Options { width: Some(width), ..Options::default() });
    let mut reference = Captured::new(Engine::Interpreter);
    let mut compiled: Vec<(Width, Captured)> =
        Width::available().map(|width| (width, at_width(width))).collect();
    for session in compiled.iter_mut().map(|(_, session)| session).chain([&mut reference]) {
        session.run(&format!("fn data(n) {{{DATA}(x, y, a, b, p, m)\n}}")).1.unwrap();
    }
    for case in cases.split("\n\n") {
        // One statement for all lengths, so that it is compiled once.
        let script = format!(
            "fn {CALL} {{\n{case}\n}}\nfor n in {LENGTHS:?} {{ (x, y, a, b, p, m) = data(n); print({CALL}) }}"
        );
        let (expected, outcome) = reference.run(&script);
        assert_eq!(outcome.is_err(), case.starts_with("# Fails"), "{case}\n{outcome:?}");
        for (width, session) in &mut compiled {
            let (printed, ending) = session.run(&script);
            let difference = printed.lines().zip(expected.lines()).find(|(got, wanted)| got != wanted);
            assert_eq!(difference, None, "{width:?}\n{case}");
            assert_eq!(printed.len(), expected.len(), "{width:?}\n{case}\n{ending:?}");
            assert_eq!(ending.err().map(|e| e.cause), outcome.as_ref().err().map(|e| e.cause), "{case}");
        }
        compiled[0].1.run("n = 1; (x, y, a, b, p, m) = data(n)").1.unwrap();
        let (inspected, mut found) = (compiled[0].1.session.inspect(CALL).unwrap(), VectorLoops(0));
        inspected.compiled().plan.procedures.iter().for_each(|procedure| found.block(&procedure.body));
        assert!(found.0 > 0, "no loop is on vectors in\n{case}");
    }
}

#[test]
fn primitives() {
    agrees_at_every_width(include_str!("vectors/primitives.txt"));
}

#[test]
fn accesses() {
    agrees_at_every_width(include_str!("vectors/accesses.txt"));
}

#[test]
fn branches_and_nests() {
    agrees_at_every_width(include_str!("vectors/flow.txt"));
}

#[test]
fn sums_have_the_same_bits_on_any_number_of_threads() {
    let script = "x = randn(300007, seed = 1); m = reshape(x[..300000], 600, 500)
        print(sum(x * x), prod(1.0 + x * 1e-3), sum(x[..600] @ m), sum(transpose(m) @ m), sum(sum(m, axis = 0)))";
    for width in Width::available() {
        let run = |threads| {
            Captured::with(Options { threads: Some(threads), width: Some(width), ..Options::default() })
                .run(script)
        };
        let (alone, outcome) = run(1);
        outcome.unwrap();
        assert_eq!([run(2).0, run(5).0], [alone.clone(), alone]);
    }
}

#[test]
fn endless_work_can_be_interrupted() {
    let scripts = [
        "print([{ z = c; while z < 2.0 { z = z * z }; z } for c in linspace(0.0, 0.5, 64)])",
        "print([{ s = c; for k in 0..1 << 60 { s = s * 0.5 + c }; s } for c in linspace(0.0, 0.5, 64)])",
        "print(sum(sqrt(i) for i in 0..1 << 60))",
        "fn f(u, n) { for step in 0..n { u[1..end - 1] = u[2..] - u[..end - 2] }; u }\nprint(f(ones(99), 1 << 60))",
    ];
    for (width, script) in itertools::iproduct!(Width::available(), scripts) {
        let mut captured = Captured::with(Options { width: Some(width), ..Options::default() });
        let (interrupter, has_ended) = (captured.session.interrupter(), AtomicBool::new(false));
        let (_, outcome) = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !has_ended.load(Ordering::Relaxed) {
                    std::thread::sleep(Duration::from_millis(300));
                    interrupter.interrupt();
                }
            });
            let run = captured.run(script);
            has_ended.store(true, Ordering::Relaxed);
            run
        });
        assert_eq!(outcome.unwrap_err().cause, Cause::Interrupted, "{script}");
    }
}

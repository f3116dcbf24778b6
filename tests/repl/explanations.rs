//! `:why`, `:whynot` and `:prove`.

use std::path::Path;

use whisk::session::Stage;
use whisk::{Mode, Options, Session};

use super::*;

/// The rules that `:why` names for a call, in order.
fn reasons(definitions: &str, call: &str) -> Vec<String> {
    let output = repl(&format!("{definitions}\n:why {call}")).success();
    let rule = |line: &str| {
        Some(
            line.trim()
                .split_once(". ")
                .filter(|(number, _)| number.parse::<u8>().is_ok())?
                .1
                .split(' ')
                .next()?
                .into(),
        )
    };
    output.lines().filter_map(rule).collect()
}

#[test]
fn why_gives_each_step_in_whisk() {
    let output = repl("fn f(k) = k * 8 + k - k\n:why f(3)").success();
    assert_holds(
        &output,
        &["1. collect_terms", "k * 8 + k - k  => 8 * k", "8 * k  => k << 3", "from 4 to 1"],
    );
}

#[test]
fn why_names_fusion_phi_and_loop_rules() {
    let cases = [
        ("fn f(x) = sum(exp(x))", "f([1.0])", "fuse_read"),
        ("fn f(x) = (sum(x), max(x))", "f([1.0])", "share_pass"),
        ("fn f(x) = sum(x[x > 0])", "f([1.0])", "fuse_filter"),
        (
            "fn f(n) { a = 1; b = 1; for i in 0..n { a = a * 3 + i; b = b * 3 + i }; xor(a, b + 1) }",
            "f(3)",
            "congruent_values",
        ),
        (
            "fn f(x) { s = 1.0; d = 1.0; for v in x { s = s * v + 1; d = d * d + v }; s }",
            "f([1.0])",
            "dead_value",
        ),
        ("fn f(x) { s = 0; for v in x { s += v }; s }", "f([1])", "accumulator"),
        ("fn f(c, x) = if c { exp(x) } else { exp(-x) }", "f(true, 1.0)", "common_operation"),
        ("fn fac(n) = if n == 0 { 1 } else { n * fac(n - 1) }", "fac(5) + 1", "fold_call"),
        ("fn f(a) = sum(a, axis = 0)", "f(eye(2))", "interchange"),
    ];
    for (definition, call, rule) in cases {
        let rules = reasons(definition, call);
        assert!(rules.contains(&rule.into()), "{definition}: {rules:?}");
    }
}

#[test]
fn why_leaves_out_a_rule_whose_result_was_not_extracted() {
    let definitions = "rule wasteful(x: int): x * 7 => x * 3 + x * 4\nfn f(k) = k * 7 + k // 1";
    assert_holds(&repl(&format!("{definitions}\n:show f(1)\n:rules wasteful")).success(), &["# fired"]);
    assert!(!reasons(definitions, "f(1)").contains(&"wasteful".into()));
    assert_holds(&repl("fn f(x) = sin(x)\n:why f(1.0)").success(), &["no rule improves"]);
}

#[test]
fn why_credits_the_users_rule_where_a_built_in_does_the_same() {
    assert_eq!(reasons("rule own(x: float): x * 1.0 => x\nfn f(y) = sin(y * 1.0)", "f(2.0)"), ["own"]);
}

/// Watching must not change the program, and whatever changes it must be explained.
#[test]
fn why_explains_the_program_that_runs_in_every_case() {
    let mut explained = 0;
    for folder in ["derivatives", "fusion", "loops", "phi", "rules", "scalar"] {
        for entry in
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(folder).read_dir().unwrap()
        {
            let path = entry.unwrap().path();
            let text = std::fs::read_to_string(&path).unwrap_or_default();
            let calls: Vec<&str> = text
                .lines()
                .filter_map(|line| Some(line.strip_prefix("# show: ")?.rsplit_once(" => ")?.0))
                .collect();
            if calls.is_empty() || text.contains("# large") {
                continue;
            }
            let mut session = Session::new(Options::default(), std::io::sink()).unwrap();
            session.run_file(&path, Mode::Keep).unwrap();
            for call in calls {
                let why = session.why(call).unwrap();
                assert_eq!(why.program, session.show(call, Stage::Opt).unwrap(), "{path:?}: {call}");
                let has_gained =
                    why.report.cost_after < 0.9 * why.report.cost_before && !why.report.fired.is_empty();
                assert!(!has_gained || !why.reasons.is_empty(), "{path:?}: {call}");
                assert!(why.reasons.iter().all(|reason| session.rules().get(reason.rule.as_str()).is_some()));
                explained += usize::from(has_gained);
            }
        }
    }
    assert!(explained > 30, "only {explained} calls");
}

#[test]
fn whynot_names_what_stopped_a_rule() {
    let cases: [(&str, &str, &[&str]); 12] = [
        (":rules off strength\nfn f(k) = k * 8", "multiply_by_shifting f(1)", &["switched off"]),
        ("fast rule r(x: float): log(exp(x)) => x\nfn f(y) = log(exp(y))", "r f(1.0)", &["needs `fast`"]),
        ("fn f(x) { s = 0.0; for v in x { s += v }; s }", "accumulator f([1.0])", &["needs `fast`"]),
        ("fn f(k) = k + 1", "abs_of_nonnegative f(1)", &["no match"]),
        (
            "rule r(x: int): x * 0 => 0\nfn f(y) = y * 0",
            "r f(1.0)",
            &["wrong type", "`x` must be int, but `y` is float"],
        ),
        (
            "rule r(x: int, k: const int): x * k - x => x * (k - 1)\nfn f(a, b) = a * b - a",
            "r f(1, 2)",
            &["not a constant"],
        ),
        ("fn f(k) = abs(k % 10 - 3)", "abs_of_nonnegative f(1)", &["condition unproved", "is from -3 to 6"]),
        (
            "fn f(n, m) = [if m > 3 { abs(i - m) } else { 0 } for i in 0..n]",
            "abs_of_nonnegative f(1, 2)",
            &["`0 <= i - m`", "i is in 0..", "3 < m"],
        ),
        (":set node-limit 1\nfn f(k) = k + k - k", "collect_terms f(1)", &["limit hit", "node limit"]),
        (
            "rule r(x: int): x * 7 => x * 3 + x * 4\nfn f(k) = k * 7",
            "r f(1)",
            &["matched but costlier", "=> k * 3 + k * 4"],
        ),
        ("fn f(x) { e = exp(x); e / sum(e) }", "fuse_read f([1.0])", &["is stored"]),
        ("fn f(k) = k * 8", "multiply_by_shifting f(1)", &["it did apply", "k << 3"]),
    ];
    for (setup, question, phrases) in cases {
        assert_holds(&repl(&format!("{setup}\n:whynot {question}")).success(), phrases);
    }
}

#[test]
fn whynot_needs_a_rule_a_call_and_rewriting() {
    let phrases = ["written `:whynot RULE CALL`", "did you mean `fuse_read`?", "rewriting is off"];
    repl(":whynot fuse_read\n:whynot fuse_raed 1\n:set opt off\n:why 1").failure(1, &phrases);
}

fn proof(claim: &str) -> String {
    repl(&format!("fn twice(x) = x + x\n:prove {claim}")).success()
}

#[test]
fn prove_gives_a_chain_from_left_to_right() {
    let output = proof("(x: int) twice(x) * 4 == x << 3");
    let lines: Vec<&str> = output.lines().map(str::trim).collect();
    assert_eq!(lines[..2], ["proved for x: int", "(x + x) * 4"]);
    assert!(lines[2..].iter().all(|line| line.starts_with("== ") && line.contains("  by ")), "{output}");
    assert!(lines[lines.len() - 1].starts_with("== x << 3 "), "{output}");
    assert_holds(&proof("(x: int) x << 3 == x * 8"), &["reversed"]);
    assert_holds(&proof("(x) x * 1 == x"), &["proved for x: float", "proved for x: int"]);
    assert_holds(&proof("(x: int) x == x"), &["both sides compile to the same"]);
}

#[test]
fn prove_uses_the_rules_about_loops() {
    assert_holds(
        &proof("(v: int[]) sum(v * 2) == { s = 0; for x in v { s += 2 * x }; s }"),
        &["proved", "fuse_read", "accumulator"],
    );
}

#[test]
fn prove_refutes_what_holds_only_for_reals_unless_it_is_fast() {
    assert_holds(&proof("(x: float, y: float) x + y - y == x"), &["counterexample: at x = ", ":prove fast"]);
    assert_holds(&proof("fast (x: float, y: float) x + y - y == x"), &["proved"]);
    assert_holds(&proof("fast (x: float) x * 0 == 1"), &["counterexample"]);
    assert_holds(&proof("(x: int) x // x == 1"), &["at x = 0 the left side fails"]);
}

#[test]
fn prove_says_why_it_gave_up() {
    assert_holds(&proof("(x: int) x * x * x % 2 == x % 2"), &["not found", "saturated"]);
    assert_holds(
        &repl(":set node-limit 1\n:prove (x: int) x + x - x == x").success(),
        &["not found", "node limit"],
    );
}

#[test]
fn prove_refuses_what_is_no_claim() {
    let input = "k = 1\n:prove (x: int) x < 1\n:prove (x: int) x == y\n:prove (x: int) x == k\n:prove (x: real) x == x\n:prove (x: int) print(x) == ()";
    let phrases = [
        "a claim is written",
        "`y` is not defined",
        "top-level variable `k`",
        "`real` is not a type",
        "no effects",
    ];
    repl(input).failure(1, &phrases);
}

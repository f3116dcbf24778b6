//! Statements through a pipe: where they end, what they echo, and what a failure leaves.

use super::*;

#[test]
fn a_value_is_echoed_and_bound_to_ans() {
    assert_eq!(repl("x = 20\nx + 1\nans * 2").success(), "21\n42\n");
}

#[test]
fn a_large_array_is_elided() {
    assert_eq!(repl("0..1000").success(), "[0, 1, 2, …, 997, 998, 999]  # shape (1000,)\n");
}

#[test]
fn input_goes_on_after_a_bracket_or_an_operator_and_before_else() {
    let input = "fn f(a) {\n  a * 2\n}\nf([1,\n2])\n1 +\n2\nif false { 4 }\nelse { 5 }\n";
    assert_eq!(repl(input).success(), "[2, 4]\n3\n5\n");
}

#[test]
fn a_call_in_a_command_goes_on_too() {
    assert_holds(&repl("fn f(a) = a\n:show f([1,\n2])").success(), &["fn f(a: int[])"]);
}

#[test]
fn a_failed_statement_loses_nothing() {
    let input = "x = [1, 2, 3]\nfor i in 0..4 { x[i] = 0 }\nx = y\n1 + )\nx\n";
    let output = repl(input).failure(1, &["out of bounds", "`y` is not defined", "closes nothing"]);
    assert_eq!(output, "[1, 2, 3]\n");
}

#[test]
fn unfinished_input_is_an_error() {
    assert_eq!(repl("1\nsum([1,\n").failure(1, &["never closed"]), "1\n");
}

#[test]
fn load_keeps_what_a_script_defines() {
    assert_eq!(repl(":load script.wk\npick([5, 6], n)").success(), "1 0.5 none\n20\n6\n");
}

#[test]
fn help_covers_commands_built_ins_and_functions() {
    assert_holds(&repl(":help").success(), &[":load FILE", ":show CALL", ":quit", "cholesky"]);
    assert_holds(&repl(":help sum").success(), &["axis"]);
    assert_holds(&repl("fn area(r) = pi * r * r\n:help area").success(), &["fn area(r)"]);
}

#[test]
fn a_rule_can_be_switched() {
    let output = repl(":rules off fuse_read\n:rules fuse_read\n:rules on fuse_read\n:rules fuse_read");
    assert_eq!(output.success().matches("# off").count(), 1);
}

#[test]
fn a_wrong_command_says_what_to_try() {
    let phrases = ["did you mean `:load`?", "written `:show CALL`", "`:rules on NAME`", "`missing.wk`"];
    assert_eq!(repl(":lod\n:show\n:rules on\n:load missing.wk\n1").failure(1, &phrases), "1\n");
}

#[test]
fn nothing_runs_after_quit() {
    assert_eq!(repl("1\n:quit\n2").success(), "1\n");
}

#[test]
fn a_wide_matrix_is_rounded_and_aligned() {
    let output = repl("[(i - 1) * 100 + j / 3 for i in 0..3, j in 0..100]").success();
    let rows = [
        "[[-100.000,  -99.667,  -99.333, …,  -67.667,  -67.333,  -67.000],",
        " [   0.000,    0.333,    0.667, …,   32.333,   32.667,   33.000],",
        " [ 100.000,  100.333,  100.667, …,  132.333,  132.667,  133.000]]  # shape (3, 100)",
    ];
    assert_eq!(output.lines().collect::<Vec<_>>(), rows);
}

#[test]
fn a_comment_describes_the_function_below_it() {
    assert_eq!(
        repl("# Twice as much.\nfn twice(x) = 2 * x\n:help twice").success(),
        "fn twice(x)\nTwice as much.\n"
    );
}

#[test]
fn bytes_that_are_not_text_cost_only_their_statement() {
    let input = b"x = 1\nfor i in 0..2 {\n  print(\"caf\xe9\")\n  x = 5\n}\nx\n";
    assert_eq!(Folder::new().piped(&[], input).failure(1, &["not UTF-8"]), "1\n");
}

#[test]
fn a_stray_character_does_not_spill_its_block() {
    assert_eq!(
        repl("x = 1\nif false {\n  y = $\n  x = 5\n}\nx").failure(1, &["`$` cannot stand here"]),
        "1\n"
    );
}

#[test]
fn a_file_from_windows_reads_the_same() {
    assert_eq!(repl("\u{feff}:type 1\r\nfn f(x) {\r\n\tx + 1\r\n}\r\nf(1)\r\n:q\r\n").success(), "int\n2\n");
}

#[test]
fn a_command_ends_an_unfinished_statement() {
    assert_eq!(repl("[1,\n:type 2.0\n").failure(1, &["never closed"]), "float\n");
}

#[test]
fn a_new_definition_reaches_every_caller() {
    let input =
        "fn g(x) = x + 1\nfn f(v) = sum(g(v))\nh = |v| f(v)\nh(0..3)\nfn g(x) = x * 10\nf(0..3)\nh(0..3)";
    assert_eq!(repl(input).success(), "6\n30\n30\n");
}

#[test]
fn a_failed_import_changes_nothing() {
    let folder = Folder::new();
    folder.write("broken.wk", "x = 2\nfn f() = 2\nrule r(k: int): k + k => 2 * k\n1 // 0");
    let input = "x = 1\nfn f() = 1\nimport \"broken.wk\"\n(x, f())\n:help r\n:save saved.wk";
    assert!(folder.piped(&[], input).failure(1, &["broken.wk:4", "no help for `r`"]).starts_with("(1, 1)\n"));
    assert_eq!(folder.whisk(&["saved.wk"]).success(), "(1, 1)\n");
}

#[test]
fn a_refused_rule_leaves_the_old_one() {
    let output =
        repl("rule r(x: int): x + x => 2 * x\nrule r(x: int): x + x => x\n:help r").failure(1, &["unsound"]);
    assert_eq!(output, "rule r(x: int): x + x => 2 * x\n");
}

#[test]
fn the_name_of_a_command_is_taken_for_one() {
    repl("quit").failure(1, &["did you mean the command `:quit`?"]);
    repl("speed = 1\nsped").failure(1, &["did you mean `speed`?"]);
}

#[test]
fn a_pipe_gets_colour_only_on_request() {
    let show = |arguments: &[&str]| {
        Folder::new().piped(arguments, "k = 1\n:why k * 8\n:diff k * 8\n:help sum").success()
    };
    assert!(!show(&[]).contains('\x1b'));
    assert!(show(&["--color=always"]).contains('\x1b'));
}

#[test]
fn a_reader_that_leaves_ends_the_session_quietly() {
    for input in [":rules\nsave(\"late.npy\", 1)\n", "1\nsave(\"late.npy\", 1)\n"] {
        let folder = Folder::new();
        let mut child = folder.start(&[]);
        drop(child.stdout.take());
        std::io::Write::write_all(&mut child.stdin.take().unwrap(), input.as_bytes()).unwrap();
        assert_eq!(Outcome::of(child).success(), "");
        assert!(!folder.0.path().join("late.npy").exists());
    }
}

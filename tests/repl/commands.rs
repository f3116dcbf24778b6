//! The commands about the session and about code, and their wrong uses.

use std::io::{BufRead, BufReader, Write};

use super::*;

const KERNEL: &str = "fn f(x) = sum((2.0 * x + 1.0) ^ 2)\nx = [1.0, 2.0]\n";

fn after_kernel(input: &str) -> Outcome {
    repl(&format!("{KERNEL}{input}"))
}

/// The words of each line, which do not depend on the widths of columns.
fn rows(table: &str) -> Vec<String> {
    table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn each_command_refuses_a_missing_or_a_needless_argument() {
    let overview = repl(":help").success();
    let usages: Vec<&str> = overview
        .lines()
        .filter(|line| line.starts_with(':'))
        .filter_map(|line| line.split("  ").next())
        .collect();
    assert_eq!(usages.len(), 21);
    for usage in usages {
        let wrong = match usage.split_once(' ') {
            None => format!("{usage} now"),
            Some((_, form)) if form.starts_with('[') && form.ends_with(']') => continue,
            Some((name, _)) => name.into(),
        };
        assert_eq!(repl(&format!("{wrong}\n1")).failure(1, &[&format!("written `{usage}`")]), "1\n");
    }
}

#[test]
fn each_command_about_a_call_refuses_a_wrong_one_and_changes_nothing() {
    for command in
        ["show", "ir", "clif", "asm", "diff", "why", "whynot fuse_read", "egraph", "profile", "time", "type"]
    {
        let input =
            format!(":{command} g(x)\n:{command} f(x, x)\n:{command} f(x))\n:{command} fn g() = 1\nx");
        let phrases =
            ["`g` is not defined", "takes 1 argument, not 2", "closes nothing", "not one expression"];
        assert_eq!(after_kernel(&input).failure(1, &phrases), "[1.0, 2.0]\n");
    }
}

#[test]
fn a_call_is_shown_at_each_stage() {
    for (command, phrase) in
        [("show", "fn f(x: float[])"), ("ir", "map@1[add]"), ("clif", "block0"), ("asm", "ret")]
    {
        assert_holds(&after_kernel(&format!(":{command} f(x)")).success(), &[phrase]);
    }
}

#[test]
fn a_name_stands_for_its_latest_call() {
    after_kernel(":show f").failure(1, &["the type of `x` is not known"]);
    assert_holds(&after_kernel("f(x)\nf([[1]])\n:show f").success(), &["fn f(x: int[,])"]);
    assert_holds(
        &after_kernel("fn g(v) = f(v) + 1\ng(x)\nfn f(y) = max(y)\n:show f").success(),
        &["fn f(y: float[])"],
    );
    assert_holds(&after_kernel("h = |k| k * 4\nh(1)\n:show h").success(), &["k << 2"]);
    assert_holds(&after_kernel("f(x)\n:show f\n:time f").success(), &["timing f(x)"]);
    assert_holds(&after_kernel("fn g(v: float[]) = sum(v)\n:time g").success(), &["zeros and empty arrays"]);
}

#[test]
fn diff_has_both_programs_and_their_counts() {
    let output = after_kernel(":diff f(x)").success();
    assert_holds(&output, &["  fn f(x: float[]) {\n-  ", "\n+  "]);
    assert_holds(&rows(&output).join("\n"), &["\ncost ", "\nloops 4 1\n", "\nallocations 3 0\n"]);
}

#[test]
fn time_is_beside_the_time_without_rewriting() {
    let output = after_kernel(":time f(x)\n:set opt").success();
    assert_holds(
        &rows(&output).join("\n"),
        &["median least runs compile", "\noptimized ", "\nwithout rewriting ", "\nopt on"],
    );
}

#[test]
fn profile_goes_by_stage_iteration_and_rule() {
    let output = rows(&after_kernel(":profile f(x)").success()).join("\n");
    assert_holds(
        &output,
        &[
            "\nlower ",
            "\noptimize ",
            "\ngenerate code ",
            "round 1 iteration 1",
            "slowest rules time tries fired",
        ],
    );
    assert!(!after_kernel(":set opt off\n:profile f(x)").success().contains("round"));
}

#[test]
fn type_runs_nothing() {
    assert_eq!(
        after_kernel(":type { print(1); (n = len(x), m = outer(x, x)) }").success(),
        "(n = int, m = float[,])\n"
    );
}

#[test]
fn vars_lists_variables_and_functions() {
    let listing = rows(&after_kernel("name = \"a\"\n:vars").success());
    assert_eq!(listing, ["name string a", "x float[] of shape (2,) [1.0, 2.0]", "fn f(x)"]);
}

#[test]
fn reset_goes_back_to_the_command_line() {
    let folder = Folder::new();
    folder.write("own.rules", "rule own_given(x: int): x + x => 2 * x");
    let input = "x = 1\nfn f() = 2\nrule own_typed(x: int): x - x => 0\n:rules off own\n:reset\n:vars\n:rules own_g\n:help own_typed";
    let output = folder.piped(&["--rules", "own.rules"], input).failure(1, &["no help for `own_typed`"]);
    assert_eq!(
        output,
        "there are no variables or functions\n# own.rules\nrule own_given(x: int): x + x => 2 * x\n"
    );
}

#[test]
fn rules_have_their_source_and_their_counts() {
    let output = after_kernel(":rules fuse_read\n:show f(x)\n:rules fuse*ad").success();
    let listed: Vec<&str> = output.lines().filter(|line| line.starts_with("rule")).collect();
    assert_holds(&output, &["# built in: fusion"]);
    assert!(listed[0].ends_with("=> f(j)") && listed[1].ends_with("# fired 3 times"), "{output}");
    repl(":rules fuse_raed\n:rules off fusoin")
        .failure(1, &["did you mean `fuse_read`?", "did you mean `fusion`?"]);
}

#[test]
fn switches_and_options_reach_the_next_compilation() {
    let is_rewritten = |setup: &str| {
        repl(&format!("fn g(k) = k * 8\nfn f(k) = g(k)\n{setup}\n:show f(1)")).success().contains("<<")
    };
    assert!(is_rewritten("") && is_rewritten(":rules off strength\n:rules on multiply_by_shifting"));
    assert!(!is_rewritten(":rules off strength") && !is_rewritten(":set opt off"));
    let output = repl("fn f(x) = log(exp(x))\n:show f(1.0)\n:set fast-math on\n:show f").success();
    assert_eq!(output.matches("log").count(), 1, "{output}");
}

#[test]
fn set_shows_and_refuses_options() {
    let listing = rows(
        &repl(":set threads 3\n:set iteration-limit 1_000\n:set opt interpret\n:set\nsum(0..4)").success(),
    )
    .join("\n");
    assert_holds(
        &listing,
        &["fast-math off", "threads 3", "opt interpret", "iteration-limit 1000", "node-limit auto", "\n6"],
    );
    let phrases = [
        "did you mean `threads`?",
        "`threads` takes a number from 1",
        "`fast-math` takes `off` or `on`, not `2`",
    ];
    assert_holds(
        &repl(":set thread 2\n:set threads 0\n:set fast-math 2\n:set threads").failure(1, &phrases),
        &["auto"],
    );
}

#[test]
fn reload_reads_each_file_again() {
    let folder = Folder::new();
    folder.write("my model.wk", "import \"part.wk\"\nfn f() = g() + 1");
    folder.write("part.wk", "fn g() = 1");
    let mut child = folder.start(&[]);
    let (mut input, mut output) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    writeln!(input, ":load \"my model.wk\"\nf()").unwrap();
    assert_eq!(output.next().unwrap().unwrap(), "2");
    folder.write("part.wk", "fn g() = 10");
    writeln!(input, ":reload\nf()").unwrap();
    assert_eq!(output.next().unwrap().unwrap(), "11");
    drop(input);
    Outcome::of(child).success();
    repl(":reload").failure(1, &["no file has been loaded"]);
}

/// What a session printed, and what the script that it saved prints in another folder.
fn saved_and_replayed(folder: &Folder, input: &str) -> (String, String) {
    let session = folder.piped(&[], format!("{input}\n:save saved.wk")).output;
    let elsewhere = Folder::new();
    elsewhere.write("saved.wk", folder.read("saved.wk"));
    let printed = session.strip_suffix("saved; to replay it: whisk run saved.wk\n").expect(&session);
    (printed.into(), elsewhere.whisk(&["run", "saved.wk"]).success())
}

#[test]
fn a_saved_session_replays_what_succeeded() {
    let folder = Folder::new();
    folder.write("half.wk", "early = later(1)\nundefined\nfn later(x) = x + 1");
    folder.write("own.rules", "rule double(x: int): x + x => 2 * x");
    let input = ":load script.wk\n:load own.rules\n:load half.wk\n:reload\na = [1, 2]; a[5] = 0; a = [0]\n(a\n  + 1)\nsum(ans)\n\
                 if ans > 4 { 1.5 }\nelse { 2.5 }\nprint(\"{ans}\", early)\nfn pick(v, i) {\n  v[i] * 100\n}\nnth(a)\n1 // 0\nans";
    let (session, replay) = saved_and_replayed(&folder, input);
    assert!(session.ends_with("[2, 3]\n5\n1.5\n1.5 2\n200\n200\n"), "{session}");
    assert_eq!(replay, session);
}

#[test]
fn a_saved_session_hides_a_built_in_no_earlier_than_it_did() {
    let input = "fn spread(v) = mean(v) - 1\nspread([2, 4])\nfn mean(v) = 100\nspread([2, 4])\n(mean = mean([1])).mean";
    let (session, replay) = saved_and_replayed(&Folder::new(), input);
    assert_eq!([session, replay], ["2.0\n99\n100\n"; 2]);
}

#[test]
fn save_names_the_options_and_spares_a_loaded_script() {
    let output = repl(":set fast-math on\n:rules off phi\n:rules off fuse_read\n:save s.wk").success();
    assert_holds(&output, &["whisk run --fast-math --without phi --without fuse_read s.wk"]);
    let folder = Folder::new();
    let before = folder.read("script.wk");
    folder
        .piped(&[], ":load script.wk\n:save script.wk\n:save no/such.wk")
        .failure(1, &["has loaded", "cannot write `no/such.wk`"]);
    assert_eq!(folder.read("script.wk"), before);
}

#[test]
fn help_knows_commands_options_rules_and_variables() {
    let output = repl("k = 2\n:help :why\n:help node-limit\n:help fuse_read\n:help k").success();
    assert_holds(
        &output,
        &[":why CALL", "a number from 1", "# An element is computed where it is read", "of type int"],
    );
    assert_eq!(repl("?sum").success(), repl(":help sum").success());
    repl(":help cholsky").failure(1, &["did you mean `cholesky`?"]);
}

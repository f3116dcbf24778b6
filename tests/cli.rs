//! The `whisk` command, as a user meets it.

#[path = "support/command.rs"]
mod command;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use command::{Folder, Outcome, SCRIPT, assert_holds, command, whisk};

mod running {
    use super::*;

    #[test]
    fn a_script_runs_with_or_without_the_word_run() {
        assert_eq!(whisk(&["run", "script.wk"]).success(), "1 0.5 none\n20\n");
        assert_eq!(whisk(&["script.wk"]).success(), "1 0.5 none\n20\n");
    }

    #[test]
    fn a_dash_is_the_standard_input() {
        assert_eq!(Folder::new().piped(&["run", "-"], "6 * 7").success(), "42\n");
    }

    #[test]
    fn code_prints_its_value_even_if_it_starts_with_a_minus() {
        assert_eq!(whisk(&["-e", "-sum((1..=100) ^ 2)"]).success(), "-338350\n");
    }

    #[test]
    fn options_go_before_or_after_the_command() {
        for option in ["-O0", "--interpret", "--fast-math", "--threads=1", "--without=fusion"] {
            assert_eq!(whisk(&[option, "run", "script.wk"]).success(), "1 0.5 none\n20\n");
            assert_eq!(whisk(&["run", "script.wk", option]).success(), "1 0.5 none\n20\n");
        }
    }

    #[test]
    fn imports_are_relative_to_the_importing_file() {
        let folder = Folder::new();
        folder.write("lib/main.wk", "import \"twice.wk\"\ntwice(4)");
        folder.write("lib/twice.wk", "fn twice(x) = 2 * x");
        assert_eq!(folder.whisk(&["lib/main.wk"]).success(), "8\n");
    }

    #[test]
    fn overrides_take_the_type_of_the_default() {
        assert_eq!(whisk(&["script.wk", "n=1+1", "rate=2", "label=a b"]).success(), "2 2.0 a b\n30\n");
        assert_eq!(whisk(&["-e", "param a = 1; param b = 1; a * b", "a=6", "b=7"]).success(), "42\n");
    }

    #[test]
    fn a_wrong_override_stops_the_script_before_it_prints() {
        assert_eq!(whisk(&["script.wk", "rat=1"]).failure(2, &["no `param rat`", "`rate`"]), "");
        assert_eq!(whisk(&["script.wk", "n=1.5"]).failure(2, &["`n` must be int"]), "");
    }

    #[test]
    fn a_wrong_override_is_told_what_would_do() {
        whisk(&["script.wk", "size=1"]).failure(2, &["it has `n`, `rate`, `label`"]);
        whisk(&["script.wk", "n="]).failure(2, &["nothing follows", "`n=1`"]);
        whisk(&["-e", "param v = [0.5, 1.0]", "v=1,2"]).failure(2, &["`'v=[0.5, 1.0]'`"]);
        whisk(&["script.wk", "--rate=2"]).failure(2, &["`rate=VALUE`"]);
    }

    #[test]
    fn show_and_bench_take_overrides() {
        for command in ["show", "bench"] {
            whisk(&[command, "script.wk", "energy", "n=7"]).failure(1, &["index 7 is out of bounds"]);
        }
    }

    #[test]
    #[cfg(unix)]
    fn a_script_can_be_a_command() {
        let folder = Folder::new();
        folder.write("tool", format!("#!/usr/bin/env whisk\n{SCRIPT}"));
        let binaries = Path::new(env!("CARGO_BIN_EXE_whisk")).parent().unwrap();
        let line = "cp tool copy && chmod +x copy && PATH=\"$0:$PATH\" ./copy n=2";
        let ended = Command::new("sh").args(["-c", line]).arg(binaries).current_dir(&folder.0).output();
        assert_eq!(ended.unwrap().stdout, b"2 0.5 none\n30\n");
    }

    #[test]
    fn the_command_describes_itself() {
        assert_eq!(whisk(&["--version"]).success(), concat!("whisk ", env!("CARGO_PKG_VERSION"), "\n"));
        assert_holds(&whisk(&["--help"]).success(), &["Examples:", "Exit status"]);
        for command in ["run", "check", "show", "bench", "completions"] {
            assert_holds(&whisk(&[command, "--help"]).success(), &[&format!("\n  whisk {command} ")]);
        }
        for shell in ["bash", "zsh", "fish"] {
            assert_holds(&whisk(&["completions", shell]).success(), &["bench", "fast-math"]);
        }
    }

    #[test]
    fn a_wrong_command_line_has_status_2() {
        whisk(&["script.wk", "n"]).failure(2, &["name=value"]);
        whisk(&["-e", "1", "script.wk"]).failure(2, &["name=value"]);
        whisk(&["rnu", "script.wk"]).failure(2, &["did you mean `run`?"]);
        whisk(&["script.wk", "--threads", "0"]).failure(2, &["--threads"]);
        whisk(&["script.wk", "--without", "fusoin"]).failure(2, &["did you mean `fusion`?"]);
    }
}

mod errors {
    use super::*;

    #[test]
    fn a_run_time_error_keeps_the_output_and_names_the_calls() {
        let phrases = [
            "error: index 7 is out of bounds for extent 3",
            "script.wk:4:17",
            "fn pick(v, i) = v[i]",
            "in `pick`, called at script.wk:5:13",
            "in `nth`, called at script.wk:8:1",
        ];
        for engine in ["-O1", "-O0", "--interpret"] {
            assert_eq!(whisk(&["script.wk", "n=7", engine]).failure(1, &phrases), "7 0.5 none\n");
        }
    }

    #[test]
    fn a_syntax_error_stops_the_script_before_it_prints() {
        assert_eq!(whisk(&["-e", "print(1)\nx = (1,"]).failure(1, &["never closed", "<code>:2:5"]), "");
    }

    #[test]
    fn a_very_long_line_is_not_quoted_whole() {
        let outcome = whisk(&["-e", &format!("{}nothing", "1 + ".repeat(120))]);
        assert!(outcome.messages.len() < 200, "{outcome:#?}");
        outcome.failure(1, &["at <code>:1:481: nothing"]);
    }

    #[test]
    fn messages_on_a_pipe_are_coloured_only_on_request() {
        for fault in [&["-e", "1 // 0"][..], &["missing.wk"]] {
            for (choice, is_coloured) in [("auto", false), ("never", false), ("always", true)] {
                let messages = whisk(&[fault, &["--color", choice]].concat()).messages;
                assert_eq!(messages.contains('\x1b'), is_coloured, "{choice}: {messages}");
            }
        }
    }

    #[test]
    fn an_unreadable_script_is_named() {
        let folder = Folder::new();
        folder.write("latin1.wk", b"# caf\xe9");
        folder.whisk(&["missing.wk"]).failure(1, &["cannot read `missing.wk`"]);
        folder.whisk(&["latin1.wk"]).failure(1, &["cannot read `latin1.wk`", "UTF-8"]);
    }

    #[test]
    fn a_missing_or_damaged_array_is_named() {
        let (folder, whole) = (Folder::new(), include_bytes!("programs/data/single.npy"));
        folder.write("short.npy", &whole[..whole.len() - 1]);
        folder.write("headless.npy", &whole[..20]);
        folder.write("text.npy", "1, 2, 3");
        folder.write("empty.npy", "");
        let load = |name: &str| folder.whisk(&["-e", &format!("load(\"{name}.npy\")")]);
        load("missing").failure(1, &["cannot load `missing.npy`", "<code>:1:1"]);
        load("short").failure(1, &["`short.npy`", "needs 24 bytes, and it holds 23"]);
        for name in ["headless", "text", "empty"] {
            load(name).failure(1, &[name, "its header is damaged"]);
        }
    }

    #[test]
    fn a_reader_that_leaves_ends_the_run_quietly() {
        let folder = Folder::new();
        let mut child = folder.start(&["-e", "for i in 0..10 ^ 18 { print(i) }"]);
        drop(child.stdout.take());
        assert_eq!(Outcome::of(child).success(), "");
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_full_disk_is_an_error() {
        let folder = Folder::new();
        for arguments in [&["script.wk"][..], &["show", "script.wk", "energy"]] {
            let full = fs::File::options().write(true).open("/dev/full").unwrap();
            let child = command(folder.0.path(), arguments).stdout(full).spawn().unwrap();
            Outcome::of(child).failure(1, &["cannot write the output"]);
        }
    }
}

mod queries {
    use super::*;

    #[test]
    fn check_runs_nothing() {
        assert_eq!(whisk(&["check", "script.wk"]).success(), "");
        assert_eq!(Folder::new().piped(&["check", "-"], "print(1 // 0)").success(), "");
    }

    #[test]
    fn check_reports_every_file() {
        let folder = Folder::new();
        folder.write("name.wk", "fn f(x) = sqr(x)");
        folder.write("wrong.rules", "rule drop_one(x: int): x + 1 => x");
        let outcome = folder.whisk(&["check", "name.wk", "script.wk", "wrong.rules"]);
        outcome.failure(1, &["name.wk:1:11", "did you mean `sqrt`?", "wrong.rules:1", "drop_one"]);
    }

    #[test]
    fn a_shown_function_can_be_pasted_back() {
        let shown = whisk(&["show", "script.wk", "energy([1.0])"]).success();
        assert!(shown.starts_with("fn energy(a: float[])"), "{shown}");
        assert_eq!(whisk(&["-e", &format!("{shown}energy([1.0, 2.0])")]).success(), "34.0\n");
    }

    #[test]
    fn show_prints_each_stage() {
        let stages =
            [("source", "fn energy("), ("opt", "vector"), ("ir", "map@"), ("clif", "f64x2"), ("asm", "ret")];
        for (stage, phrase) in stages {
            // Wider vector loops do not go through Cranelift.
            let shown = whisk(&["show", "script.wk", "energy", "--stage", stage, "--vector-bits", "128"]);
            assert_holds(&shown.success(), &[phrase]);
        }
    }

    #[test]
    fn the_counts_follow_the_options() {
        let counts = |option| whisk(&["show", "script.wk", "energy", "--json", option]).json();
        let fused = counts("-O1");
        assert_eq!([&fused["loops"], &fused["allocations"], &fused["vectorized"]], [1, 0, 1]);
        assert!(counts("-O0")["loops"].as_u64() > Some(1));
        assert!(counts("--without=fusion")["loops"].as_u64() > Some(1));
    }

    #[test]
    fn show_needs_the_types_of_the_arguments() {
        assert_holds(&whisk(&["show", "script.wk", "pick"]).success(), &["fn pick(v: int[], i: int)"]);
        Folder::new().piped(&["show", "-", "f"], "fn f(v) = v").failure(1, &["the type of `v` is not known"]);
    }

    #[test]
    fn bench_reports_its_runs() {
        let timing = whisk(&["bench", "script.wk", "energy(ones(10))", "--json"]).json();
        assert!(["compile_ms", "min_ms", "median_ms"].iter().all(|key| timing[key].is_f64()), "{timing}");
        assert!(timing["runs"].as_u64() >= Some(3), "{timing}");
    }
}

#[cfg(unix)]
mod ctrl_c {
    use super::*;

    const FOREVER: &str = "s = 0; for i in 0..10 ^ 18 { s = (3 * s + i) % 1001 }; s";

    /// Presses Ctrl-C once the program has saved `ready.npy`. The standard input stays open meanwhile.
    fn interrupted(arguments: &[&str], input: &str) -> Outcome {
        let folder = Folder::new();
        let mut child = folder.start(arguments);
        let mut pipe = child.stdin.take().unwrap();
        pipe.write_all(input.as_bytes()).unwrap();
        while !folder.0.path().join("ready.npy").exists() {
            assert_eq!(child.try_wait().unwrap(), None, "it ended before it was ready");
            std::thread::yield_now();
        }
        let kill = Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status();
        assert!(kill.unwrap().success());
        Outcome::of(child)
    }

    #[test]
    fn a_script_stops_and_keeps_its_output() {
        let code = format!("print(1); save(\"ready.npy\", 0); {FOREVER}");
        for engine in ["-O1", "--interpret"] {
            assert_eq!(interrupted(&[engine, "-e", &code], "").failure(130, &["interrupted"]), "1\n");
        }
    }

    #[test]
    fn a_piped_repl_reads_no_further() {
        let input = format!("print(1); save(\"ready.npy\", 0); {FOREVER}\nprint(2)\n");
        assert_eq!(interrupted(&[], &input).failure(130, &["interrupted"]), "1\n");
    }
}

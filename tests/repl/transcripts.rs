//! The transcripts in the manual and in `:help`, run against the real binary.
//!
//! A line that is only `…` stands for any lines. Times, which are never the same twice, stand for any others.

use std::io::{Read, Write};

use regex_lite::Regex;

use super::*;

const PROMPT: &str = "whisk> ";
const SEPARATOR: &str = ":type \"the next input\"\n";

/// Types each input into one session, and compares what it writes to either stream.
#[track_caller]
fn check(transcript: &str) {
    let exchanges: Vec<(String, String)> = transcript.split(PROMPT).skip(1).map(input_and_answer).collect();
    let (folder, (mut reader, writer)) = (Folder::new(), std::io::pipe().unwrap());
    let mut child = command::command(folder.0.path(), &[])
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();
    let typed: String = exchanges.iter().map(|(input, _)| input.clone() + SEPARATOR).collect();
    child.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
    let mut written = String::new();
    reader.read_to_string(&mut written).unwrap();
    child.wait().unwrap();
    let answers: Vec<&str> = written.split("string\n").collect();
    assert_eq!(answers.len(), exchanges.len() + 1, "{written}");
    for ((input, expected), answer) in exchanges.iter().zip(answers) {
        let answer: String = answer.lines().map(|line| line.trim_end().to_string() + "\n").collect();
        assert!(
            pattern(expected).is_match(&answer),
            "{PROMPT}{input}should give\n{expected}but gives\n{answer}"
        );
    }
}

fn input_and_answer(exchange: &str) -> (String, String) {
    let (mut lines, mut input) = (exchange.split_inclusive('\n'), String::new());
    while input.is_empty() || whisk::syntax::is_unfinished(&input) {
        input += lines.next().expect("the input is complete");
    }
    (input, lines.collect())
}

fn pattern(expected: &str) -> Regex {
    let is_timed = Regex::new(r"\d ?(ns|µs|ms)\b|times as long").unwrap();
    let number = Regex::new(r" *[\d\\.]*\d( ?(ns|µs|ms))?").unwrap();
    let line = |line: &str| match line {
        _ if line.trim() == "…" => "(.*\n)*".into(),
        _ if is_timed.is_match(line) || line.contains("  median") => {
            number.replace_all(&regex_lite::escape(line), r" *[\d.]+ ?(ns|µs|ms|s)?").replace("  ", " *")
                + "\n"
        }
        _ => regex_lite::escape(line) + "\n",
    };
    Regex::new(&format!("^{}$", expected.lines().map(line).collect::<String>())).unwrap()
}

/// The blocks of a page that are typed at the prompt.
fn blocks(page: &str) -> impl Iterator<Item = &str> {
    page.split("```console\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
        .filter(|block| block.starts_with(PROMPT))
}

#[test]
fn the_tutorial_is_one_true_session() {
    let transcript: String = blocks(include_str!("../../docs/tutorial.md")).collect();
    assert_holds(&transcript, &[":why", "whisk> rule", "unsound"]);
    check(&transcript);
}

#[test]
fn each_transcript_in_the_manual_is_true() {
    let pages = [
        include_str!("../../docs/repl.md"),
        include_str!("../../docs/rules.md"),
        include_str!("../../docs/optimizer.md"),
    ];
    assert!(pages.into_iter().flat_map(blocks).map(check).count() > 5);
}

#[test]
fn each_built_in_has_an_example_that_is_true() {
    for name in
        whisk::lower::built_in_names().chain(["fn", "fast", "rule", "for", "while", "if", "param", "deriv"])
    {
        let help = repl(&format!(":help {name}")).success();
        let example = help.split("\n\n").nth(1).unwrap_or("").to_string();
        let has_example = example.starts_with(PROMPT) && example.contains(name);
        assert!(has_example, "`{name}` needs an example in repl/commands/examples.txt");
        check(&(example.trim_end().to_string() + "\n"));
    }
}

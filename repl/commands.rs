//! The REPL's commands. One table drives parsing and help.

use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use whisk::diagnostic::{Error, Result, nearest};
use whisk::lower::built_in_names;
use whisk::session::{Mode, Session, Stage};

use crate::say;

#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    Prompt,
    Quit,
}

struct Command {
    name: &'static str,
    /// In brackets if it may be left out.
    argument: &'static str,
    summary: &'static str,
    /// `None` ends the session.
    action: Option<fn(&mut Session, &str) -> Result<()>>,
}

#[rustfmt::skip]
const COMMANDS: &[Command] = &[
    Command { name: "help", argument: "[NAME]", summary: "these commands, or what a function, built-in or rule does", action: Some(help) },
    Command { name: "load", argument: "FILE", summary: "run a script, or load a file of rules", action: Some(load) },
    Command { name: "show", argument: "CALL", summary: "the optimized program, as Whisk", action: Some(|s, call| say(&s.show(call, Stage::Opt)?)) },
    Command { name: "ir", argument: "CALL", summary: "the optimized graph", action: Some(|s, call| say(&s.show(call, Stage::Ir)?)) },
    Command { name: "clif", argument: "CALL", summary: "Cranelift's IR", action: Some(|s, call| say(&s.show(call, Stage::Clif)?)) },
    Command { name: "asm", argument: "CALL", summary: "the machine code", action: Some(|s, call| say(&s.show(call, Stage::Asm)?)) },
    Command { name: "time", argument: "CALL", summary: "how long it takes to compile and to run", action: Some(time) },
    Command { name: "rules", argument: "[PATTERN]", summary: "list rules; `:rules off NAME` and `:rules on NAME` switch one", action: Some(rules) },
    Command { name: "quit", argument: "", summary: "leave", action: None },
];

/// Performs a line that started with `:`.
pub fn perform(session: &mut Session, line: &str) -> Result<Next> {
    let (name, argument) = first_word_and_rest(line);
    let Some(command) = Command::named(name) else {
        let error = Error::new(format!("there is no command `:{name:.40}`")).with_help("`:help` lists them");
        return Err(match nearest(name, COMMANDS.iter().map(|command| command.name)) {
            Some(other) => error.with_help(format!("did you mean `:{other}`?")),
            None => error,
        });
    };
    if argument.is_empty() != command.argument.is_empty() && !command.argument.starts_with('[') {
        return Err(Error::new(format!("this command is written `{}`", command.usage())));
    }
    command.action.map_or(Ok(Next::Quit), |action| action(session, argument).map(|()| Next::Prompt))
}

/// The code in a line that started with `:`, if its command takes any.
pub fn code_in(line: &str) -> Option<&str> {
    let (name, argument) = first_word_and_rest(line);
    Command::named(name).filter(|command| command.argument == "CALL").map(|_| argument)
}

fn first_word_and_rest(line: &str) -> (&str, &str) {
    line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim()))
}

impl Command {
    fn named(name: &str) -> Option<&'static Command> {
        let name = if name == "q" { "quit" } else { name };
        COMMANDS.iter().find(|command| command.name == name)
    }

    fn usage(&self) -> String {
        format!(":{} {}", self.name, self.argument).trim_end().into()
    }
}

fn help(session: &mut Session, topic: &str) -> Result<()> {
    let line = |command: &Command| format!("{:<16} {}", command.usage(), command.summary);
    if topic.is_empty() {
        let built_ins =
            built_in_names().sorted().collect_vec().chunks(12).map(|names| names.join(" ")).join("\n  ");
        return say(&format!(
            "{}\n\nCALL is any expression, such as f(x, 3). The built-ins:\n  {built_ins}",
            COMMANDS.iter().map(line).join("\n")
        ));
    }
    let command = || Command::named(topic.trim_start_matches(':')).map(line);
    let unknown =
        || Error::new(format!("there is no help for `{topic:.40}`")).with_suggestion(topic, built_in_names());
    say(&session.describe(topic).or_else(command).ok_or_else(unknown)?)
}

fn load(session: &mut Session, file: &str) -> Result<()> {
    session.run_file(Path::new(file.trim_matches('"')), Mode::Interactive)
}

fn time(session: &mut Session, call: &str) -> Result<()> {
    say(&crate::timing(session.bench(call, Duration::from_millis(500))?, false))
}

fn rules(session: &mut Session, argument: &str) -> Result<()> {
    let (switch, pattern) = match first_word_and_rest(argument) {
        (word @ ("on" | "off"), "") => {
            return Err(Error::new(format!("this command is written `:rules {word} NAME`")));
        }
        (word @ ("on" | "off"), name) => (Some(word == "on"), name),
        _ => (None, argument),
    };
    let is_meant = |name: &str| if switch.is_some() { name == pattern } else { name.contains(pattern) };
    let rules = session.rules();
    let meant = rules.iter().filter(|rule| is_meant(rule.name().as_str()) || rule.topic == Some(pattern));
    let lines = meant
        .map(|rule| {
            format!("{}{}", rule.text(session.sources()), if rules.is_on(rule) { "" } else { "  # off" })
        })
        .join("\n");
    if lines.is_empty() {
        let names = rules.iter().map(|rule| rule.name().as_str());
        return Err(Error::new(format!("no rule or file of rules is called `{pattern:.40}`"))
            .with_suggestion(pattern, names));
    }
    let Some(on) = switch else { return say(&lines) };
    session.switch_rule(pattern, on);
    Ok(())
}

//! The REPL's commands. One table drives parsing, help and completion.

mod costs;
mod files;
mod help;
mod reasons;
mod rules;
mod settings;
mod variables;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use whisk::diagnostic::{SourceId, nearest};
use whisk::session::Stage;
use whisk::{Error, Result, Session};

use crate::cli::Shared;
use crate::style::Paint;

pub use settings::SETTINGS;

/// What commands work on.
pub struct Workspace<'a> {
    pub session: &'a mut Session,
    pub shared: &'a Shared,
    pub has_ended: bool,
    paint: Paint,
    /// In the order in which they were first loaded.
    loaded: Vec<PathBuf>,
}

impl<'a> Workspace<'a> {
    pub fn new(session: &'a mut Session, shared: &'a Shared) -> Workspace<'a> {
        let paint = Paint::new(shared.color, io::stdout().is_terminal());
        Workspace { session, shared, has_ended: false, paint, loaded: vec![] }
    }
}

pub struct Command {
    pub name: &'static str,
    /// All in brackets if it may be left out.
    form: &'static str,
    pub argument: Argument,
    pub summary: &'static str,
    /// Returns the answer to print.
    action: fn(&mut Workspace, &str) -> Result<String>,
}

/// What follows a command's name, for completing it and for telling where it ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Argument {
    Nothing,
    Code,
    RuleAndCode,
    CodeAndFile,
    File,
    Topic,
    Rules,
    Setting,
}

#[rustfmt::skip]
pub const COMMANDS: &[Command] = {
    use Argument::*;
    const fn command(name: &'static str, form: &'static str, argument: Argument, summary: &'static str, action: fn(&mut Workspace, &str) -> Result<String>) -> Command {
        Command { name, form, argument, summary, action }
    }
    &[
        command("help", "[NAME]", Topic, "these commands, or a built-in, function, rule or option", help::help),
        command("vars", "", Nothing, "the variables and functions", variables::list),
        command("type", "EXPR", Code, "the type of an expression, which is not run", |w, expr| Ok(w.session.type_of(expr)?.to_string())),
        command("load", "FILE", File, "run a script, or load a file of rules", files::load),
        command("reload", "", Nothing, "load those files again", files::reload),
        command("save", "FILE", File, "write what has succeeded as a script", files::save),
        command("reset", "", Nothing, "forget all variables, functions and rules", variables::reset),
        command("show", "CALL", Code, "the optimized program, as Whisk", |w, call| Ok(w.paint.code(&w.session.show(call, Stage::Opt)?))),
        command("ir", "CALL", Code, "the optimized graph", |w, call| w.session.show(call, Stage::Ir)),
        command("clif", "CALL", Code, "Cranelift's IR", |w, call| w.session.show(call, Stage::Clif)),
        command("asm", "CALL", Code, "the machine code", |w, call| w.session.show(call, Stage::Asm)),
        command("diff", "CALL", Code, "the program before and after, with costs and counts", costs::diff),
        command("why", "CALL", Code, "the rules that lead to the optimized program", reasons::why),
        command("whynot", "RULE CALL", RuleAndCode, "what kept a rule from changing it", reasons::why_not),
        command("prove", "[fast] (x: int, ..) A == B", Code, "a chain of rules from A to B, or a counterexample", reasons::prove),
        command("egraph", "CALL [FILE]", CodeAndFile, "the e-graph: a summary, or .svg, .html, .dot or .json", files::egraph),
        command("rules", "[PATTERN | on NAME | off NAME]", Rules, "list rules, or switch a rule or a file of them", rules::rules),
        command("profile", "CALL", Code, "where compile time goes: by stage, iteration and rule", costs::profile),
        command("time", "CALL", Code, "how long it takes, with and without rewriting", costs::time),
        command("set", "[NAME VALUE]", Setting, "show the options, or change one", settings::set),
        command("quit", "", Nothing, "leave; so does Ctrl-D", |w, _| Ok((w.has_ended = true, String::new()).1)),
    ]
};

/// Performs a line that started with `:`, and returns the answer to print.
pub fn perform(workspace: &mut Workspace, line: &str) -> Result<String> {
    let (name, argument) =
        line.strip_prefix('?').map_or(first_word_and_rest(line), |topic| ("help", topic.trim()));
    let command = Command::named(name).ok_or_else(|| unknown_command(name))?;
    let is_optional = command.form.starts_with('[') && command.form.ends_with(']');
    if argument.is_empty() != command.form.is_empty() && !is_optional {
        return Err(misuse(command.name));
    }
    (command.action)(workspace, argument)
}

/// The part of a line that started with `:` that is Whisk, if its command takes any.
pub fn code_in(line: &str) -> Option<&str> {
    let (name, argument) = first_word_and_rest(line);
    match Command::named(name)?.argument {
        Argument::Code | Argument::RuleAndCode => Some(argument),
        Argument::CodeAndFile => Some(files::split_picture(argument).0),
        _ => None,
    }
}

pub fn is_expression(text: &str) -> bool {
    whisk::syntax::parse(SourceId::default(), text).is_ok_and(|items| items.len() == 1)
}

/// Adds the help that only the prompt needs: for a command without its colon, and an `else` that came too late.
pub fn with_help_for_prompt(error: Error, input: &str) -> Error {
    let word = input.trim_start().split(|c: char| !c.is_alphanumeric()).next().unwrap_or("");
    if word == "else" {
        return error.with_help(
            "its `if` has already run; write `} else {` on one line, or break the line with Alt-Enter",
        );
    }
    let is_about_it = error.message.starts_with(&format!("`{word}` is not defined"));
    match Command::named(word).filter(|_| word.len() > 1 && is_about_it) {
        Some(command) => error.with_help(format!("did you mean the command `{}`?", command.usage())),
        None => error,
    }
}

impl Command {
    pub fn named(name: &str) -> Option<&'static Command> {
        let name = match name {
            "q" | "exit" => "quit",
            "h" => "help",
            _ => name,
        };
        COMMANDS.iter().find(|command| command.name == name)
    }

    pub fn usage(&self) -> String {
        format!(":{} {}", self.name, self.form).trim_end().into()
    }
}

fn unknown_command(name: &str) -> Error {
    let names = || COMMANDS.iter().map(|command| command.name);
    let longer = names().find(|other| !name.is_empty() && other.starts_with(name));
    let error = Error::new(format!("there is no command `:{name:.40}`"));
    match nearest(name, names()).or(longer) {
        Some(other) => error.with_help(format!("did you mean `:{other}`?")),
        None => error.with_help("`:help` lists them"),
    }
}

fn misuse(name: &str) -> Error {
    Error::new(format!(
        "this command is written `{}`",
        Command::named(name).expect("it is in the table").usage()
    ))
}

fn first_word_and_rest(line: &str) -> (&str, &str) {
    line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim()))
}

/// Rows whose cells are padded to their columns. Those from `first_number` on are aligned to the right.
fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>, first_number: usize) -> String {
    let rows: Vec<[String; N]> = rows.into_iter().collect();
    let widths: [usize; N] =
        std::array::from_fn(|k| rows.iter().map(|row| row[k].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cell = |(k, width): (usize, usize)| match k < first_number {
            true => format!("{:<width$}  ", row[k]),
            false => format!("{:>width$}  ", row[k]),
        };
        widths.into_iter().enumerate().map(cell).collect::<String>().trim_end().to_string() + "\n"
    };
    rows.iter().map(line).collect()
}

/// `1 rule`, `2 rules`.
pub fn counted(count: usize, noun: &str) -> String {
    let ending = if noun.ends_with('s') { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { ending })
}

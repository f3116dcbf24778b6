//! The REPL's loop, on a terminal or a pipe.

use std::io::{self, IsTerminal, Write};
use std::mem::take;

use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Editor, Helper, completion, highlight, hint};
use whisk::diagnostic::{Cause, Error, Result};
use whisk::session::{Mode, Session};
use whisk::syntax::is_unfinished;

use crate::commands::{self, Next};
use crate::interrupts;
use crate::report::Reporter;

/// Returns the exit status, which tells of failures only if the input was piped.
pub fn run(session: &mut Session, reporter: &Reporter) -> Result<u8> {
    let is_piped = !io::stdin().is_terminal();
    let mut repl = Repl { session, reporter, is_piped, inputs: 0, status: 0 };
    if is_piped { repl.read_piped().map(|()| repl.status) } else { repl.converse().map(|()| 0) }
}

struct Repl<'a> {
    session: &'a mut Session,
    reporter: &'a Reporter,
    is_piped: bool,
    inputs: usize,
    /// The worst so far.
    status: u8,
}

impl Repl<'_> {
    fn converse(&mut self) -> Result<()> {
        let mut editor = Editor::<Brackets, DefaultHistory>::new().map_err(unreadable)?;
        editor.set_helper(Some(Brackets));
        crate::say(concat!(
            "Whisk ",
            env!("CARGO_PKG_VERSION"),
            ". Type :help for the commands, and :quit or Ctrl-D to leave."
        ))?;
        loop {
            match editor.readline("whisk> ") {
                Ok(input) => {
                    editor.add_history_entry(&input).map_err(unreadable)?;
                    if self.respond(&input) == Next::Quit {
                        return Ok(());
                    }
                }
                Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Eof) => return Ok(()),
                Err(why) => return Err(unreadable(why)),
            }
        }
    }

    fn read_piped(&mut self) -> Result<()> {
        let mut input = String::new();
        while let Some(line) = piped_line()? {
            let is_else = line.trim_start().starts_with("else") && words(&line).next() == Some("else");
            if is_complete(&input) && !is_else && self.respond(&take(&mut input)) == Next::Quit {
                return Ok(());
            }
            input += &line;
            if is_complete(&input) && !may_take_else(&input) && self.respond(&take(&mut input)) == Next::Quit
            {
                return Ok(());
            }
        }
        self.respond(&input);
        Ok(())
    }

    fn respond(&mut self, input: &str) -> Next {
        let outcome = match input.trim().strip_prefix(':') {
            Some(command) => commands::perform(self.session, command),
            None if input.trim().is_empty() => Ok(Next::Prompt),
            None => {
                self.inputs += 1;
                self.session
                    .run_text(&format!("<input {}>", self.inputs), input, Mode::Interactive)
                    .map(|()| Next::Prompt)
            }
        };
        let next = match &outcome {
            Ok(next) => *next,
            Err(error) => self.after(error),
        };
        self.status = self.status.max(self.reporter.conclude(self.session, outcome.map(drop)));
        next
    }

    fn after(&self, error: &Error) -> Next {
        match error.cause {
            Cause::ClosedOutput => Next::Quit,
            Cause::Interrupted if self.is_piped => Next::Quit,
            Cause::Interrupted => {
                // The terminal has echoed `^C` where the message would start.
                _ = writeln!(io::stderr());
                Next::Prompt
            }
            _ => Next::Prompt,
        }
    }
}

fn piped_line() -> Result<Option<String>> {
    let mut line = String::new();
    let length = interrupts::while_reading(|| io::stdin().read_line(&mut line)).map_err(unreadable)?;
    Ok((length > 0).then_some(line))
}

fn is_complete(input: &str) -> bool {
    let code = input.trim_start().strip_prefix(':').map_or(Some(input), commands::code_in);
    !code.is_some_and(is_unfinished)
}

/// An `else` may start the next line, so on a pipe such a statement waits for that line.
fn may_take_else(input: &str) -> bool {
    words(input).any(|word| word == "if") && input.contains('}')
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn unreadable(why: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot read the input: {why}"))
}

/// Lets the input go on while a bracket is open.
struct Brackets;

impl Validator for Brackets {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if is_complete(context.input()) {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

impl Helper for Brackets {}
impl highlight::Highlighter for Brackets {}

impl completion::Completer for Brackets {
    type Candidate = String;
}

impl hint::Hinter for Brackets {
    type Hint = String;
}

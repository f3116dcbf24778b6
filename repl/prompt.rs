//! The REPL's loop, on a terminal or a pipe.

use std::io::{self, IsTerminal};

use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Editor, Helper, completion, highlight, hint};
use whisk::diagnostic::{Error, Result};
use whisk::session::{Mode, Session};
use whisk::syntax::is_unfinished;

use crate::commands::{self, Next};
use crate::report::Reporter;

/// Returns false if the input was piped and some of it failed.
pub fn run(session: &mut Session, reporter: &Reporter) -> Result<bool> {
    let mut repl = Repl { session, reporter, inputs: 0, has_failed: false };
    if io::stdin().is_terminal() {
        repl.converse().map(|()| true)
    } else {
        repl.read_piped().map(|()| !repl.has_failed)
    }
}

struct Repl<'a> {
    session: &'a mut Session,
    reporter: &'a Reporter,
    inputs: usize,
    has_failed: bool,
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

    /// A block's `else` may start the next line, so a statement that ends in `}` waits for that line.
    fn read_piped(&mut self) -> Result<()> {
        let mut input = String::new();
        for line in io::stdin().lines() {
            let line = line.map_err(unreadable)?;
            let continues =
                line.split(|c: char| !c.is_alphanumeric() && c != '_').find(|word| !word.is_empty())
                    == Some("else");
            if is_complete(&input) && !continues && self.respond(&std::mem::take(&mut input)) == Next::Quit {
                return Ok(());
            }
            input += &line;
            input.push('\n');
            if is_complete(&input)
                && !input.contains("if")
                && self.respond(&std::mem::take(&mut input)) == Next::Quit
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
        let is_over = outcome.as_ref().map_or_else(
            |error| error.cause == whisk::diagnostic::Cause::ClosedOutput,
            |next| *next == Next::Quit,
        );
        self.has_failed |= self.reporter.conclude(self.session, outcome.map(drop)) != 0;
        if is_over { Next::Quit } else { Next::Prompt }
    }
}

fn is_complete(input: &str) -> bool {
    input.trim_start().starts_with(':') || !is_unfinished(input)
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

//! The REPL's loop, on a terminal or a pipe.

use std::io::{self, BufRead, IsTerminal, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use itertools::Itertools;
use whisk::session::internal_error;
use whisk::{Cause, Error, Mode, Result, Session};

use crate::cli::Shared;
use crate::commands::{self, Workspace};
use crate::editor::Editor;
use crate::inputs::{Assembler, Input, assemble};
use crate::report::Reporter;
use crate::{interrupts, say, spinner};

pub const PROMPT: &str = "whisk> ";

const GREETING: &str = concat!(
    "Whisk ",
    env!("CARGO_PKG_VERSION"),
    ". Type :help for the commands, and :quit or Ctrl-D to leave."
);

/// Returns the exit status, which tells of failures only if the input was piped.
pub fn run(session: &mut Session, shared: &Shared, reporter: &Reporter) -> Result<u8> {
    // A panic is reported as a bug in its place among the messages. Whoever asks for a backtrace still gets one.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let is_piped = !io::stdin().is_terminal();
    let mut repl =
        Repl { workspace: Workspace::new(session, shared), reporter, is_piped, inputs: 0, status: 0 };
    if is_piped { repl.read_piped().map(|()| repl.status) } else { repl.converse().map(|()| 0) }
}

struct Repl<'a> {
    workspace: Workspace<'a>,
    reporter: &'a Reporter,
    is_piped: bool,
    inputs: usize,
    /// The worst so far.
    status: u8,
}

impl Repl<'_> {
    fn converse(&mut self) -> Result<()> {
        let mut editor = Editor::new(self.workspace.shared.color).map_err(unreadable)?;
        say(GREETING)?;
        // A comment that is typed on its own may describe the function that comes next.
        let mut comments = String::new();
        while !self.workspace.has_ended {
            let Some(text) = editor.read(self.workspace.session).map_err(unreadable)? else { break };
            let text = std::mem::take(&mut comments) + &text;
            if text.lines().all(|line| line.trim_start().starts_with('#')) {
                comments = text + "\n";
                continue;
            }
            let (inputs, mut rest) = assemble(text.trim_start_matches('\n'));
            // Statements that were pasted together run as a script does, and a failure stops all that follows.
            let joined = inputs.into_iter().chain([rest.finish()]).coalesce(|first, second| {
                match first.command().is_none() && second.command().is_none() {
                    true => Ok(Input { text: first.text + &second.text, ..first }),
                    false => Err((first, second)),
                }
            });
            _ = joined.into_iter().all(|input| self.respond(&input));
        }
        Ok(())
    }

    fn read_piped(&mut self) -> Result<()> {
        let (mut assembler, mut line) = (Assembler::default(), vec![]);
        while !self.workspace.has_ended {
            line.clear();
            if interrupts::while_reading(|| io::stdin().lock().read_until(b'\n', &mut line))
                .map_err(unreadable)?
                == 0
            {
                self.respond(&assembler.finish());
                break;
            }
            assembler.push(&line).iter().for_each(|input| _ = self.respond(input));
        }
        Ok(())
    }

    /// Tells whether all went well.
    fn respond(&mut self, input: &Input) -> bool {
        if self.workspace.has_ended || input.text.trim().is_empty() {
            return true;
        }
        if !self.is_piped {
            // A Ctrl-C that came too late for the last input is not meant for this one.
            self.workspace.session.interrupter().clear();
        }
        let outcome = spinner::during(|| catch_unwind(AssertUnwindSafe(|| self.perform(input))));
        let outcome = outcome.unwrap_or_else(|fault| Err(internal_error(&*fault)));
        let outcome = outcome.and_then(|answer| if answer.is_empty() { Ok(()) } else { say(&answer) });
        match outcome.as_ref().map_err(|error| error.cause) {
            Err(Cause::ClosedOutput) => self.workspace.has_ended = true,
            Err(Cause::Interrupted) if self.is_piped => self.workspace.has_ended = true,
            // The terminal has echoed `^C` where the message would start.
            Err(Cause::Interrupted) => _ = write!(io::stderr(), "\r"),
            _ => {}
        }
        let has_succeeded = outcome.is_ok();
        // The command line was right, whatever is wrong with an input.
        let status =
            Some(self.reporter.conclude(self.workspace.session, outcome)).filter(|&status| status != 2);
        self.status = self.status.max(status.unwrap_or(1));
        has_succeeded
    }

    /// Returns a command's answer. Statements print their own.
    fn perform(&mut self, input: &Input) -> Result<String> {
        if input.is_garbled {
            let first = input.text.trim().lines().next().unwrap_or("");
            return Err(Error::new(format!("this input is not UTF-8, and is skipped: {first:.60}")));
        }
        if let Some(command) = input.command() {
            return commands::perform(&mut self.workspace, command);
        }
        self.inputs += 1;
        let name = format!("<input {}>", self.inputs);
        let outcome = self.workspace.session.run_text(&name, &input.text, Mode::Interactive);
        outcome.map(|()| String::new()).map_err(|error| commands::with_help_for_prompt(error, &input.text))
    }
}

fn unreadable(why: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot read the input: {why}"))
}

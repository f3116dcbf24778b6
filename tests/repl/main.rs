//! The REPL as a user meets it: through a pipe, and on a terminal.

#[path = "../support/command.rs"]
mod command;
mod commands;
mod explanations;
mod pictures;
mod statements;
#[cfg(unix)]
mod terminal;
mod transcripts;

use command::{Folder, Outcome, assert_holds, repl};

impl Folder {
    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

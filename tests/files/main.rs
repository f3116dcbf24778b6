//! `load` and `save`, on files as people and programs write them.

mod json;
mod numpy;
mod saving;
mod tables;

use std::path::PathBuf;

use tempfile::TempDir;
use whisk::{Mode, Session};

/// A session, and a scratch folder whose path is its variable `dir`.
struct Desk {
    folder: TempDir,
    session: Session,
}

impl Desk {
    fn new() -> Desk {
        let (folder, session) = (TempDir::new().unwrap(), Session::new(Default::default(), std::io::sink()));
        let mut session = session.unwrap();
        session.set("dir", folder.path().to_str().unwrap()).unwrap();
        Desk { folder, session }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// What the expression prints as, or the message of its error.
    fn value(&mut self, expression: &str) -> Result<String, String> {
        let text = self.session.get(&format!("\"{{{expression}}}\"")).map_err(|error| error.to_string())?;
        Ok(text.string().unwrap().into())
    }

    fn run(&mut self, script: &str) -> Result<(), String> {
        self.session.run_text("test.wk", script, Mode::Keep).map_err(|error| error.to_string())
    }

    /// Writes a file, loads it as `t`, and evaluates the expression.
    fn read(&mut self, name: &str, contents: impl AsRef<[u8]>, expression: &str) -> Result<String, String> {
        std::fs::write(self.path(name), contents).unwrap();
        self.run(&format!("t = load(\"{{dir}}/{name}\")"))?;
        self.value(expression)
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, String>, phrase: &str) {
    let message = outcome.expect_err(phrase);
    assert!(message.contains(phrase), "no `{phrase}` in: {message}");
}

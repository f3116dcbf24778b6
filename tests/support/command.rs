//! Running the `whisk` command in a scratch folder.

// Each suite uses a part of this.
#![allow(dead_code)]

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

pub const SCRIPT: &str = "param n = 1
param rate = 0.5
param label = \"none\"
fn pick(v, i) = v[i]
fn nth(v) = pick(v, n)
fn energy(a: float[]) = sum((2.0 * a + 1.0) ^ 2)
print(n, rate, label)
nth([10, 20, 30])
";

/// A working directory that holds `script.wk`.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        folder.write("script.wk", SCRIPT);
        folder
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn start(&self, arguments: &[&str]) -> Child {
        command(self.0.path(), arguments).spawn().unwrap()
    }

    pub fn whisk(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(self.start(arguments))
    }

    pub fn piped(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Outcome {
        let mut child = self.start(arguments);
        child.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
        Outcome::of(child)
    }
}

pub fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_whisk"));
    command.current_dir(folder).args(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn whisk(arguments: &[&str]) -> Outcome {
    Folder::new().whisk(arguments)
}

pub fn repl(input: &str) -> Outcome {
    Folder::new().piped(&[], input)
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub output: String,
    pub messages: String,
}

impl Outcome {
    pub fn of(child: Child) -> Outcome {
        let ended = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { status: ended.status.code(), output: text(ended.stdout), messages: text(ended.stderr) }
    }

    /// The output of a run that succeeded without a message.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status == Some(0) && self.messages.is_empty(), "{self:#?}");
        self.output
    }

    /// The output of a run that ended with `status`, and whose messages hold all the `phrases`.
    #[track_caller]
    pub fn failure(self, status: i32, phrases: &[&str]) -> String {
        assert_eq!(self.status, Some(status), "{self:#?}");
        assert_holds(&self.messages, phrases);
        self.output
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.success()).unwrap()
    }
}

#[track_caller]
pub fn assert_holds(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no `{phrase}` in:\n{text}"));
}

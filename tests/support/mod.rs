//! Sessions whose output can be read back.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use whisk::diagnostic::Result;
use whisk::session::{Engine, Mode, Options, Session};

#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Captured {
    pub session: Session,
    output: Output,
}

impl Captured {
    pub fn new(engine: Engine) -> Captured {
        Captured::with(Options { engine, ..Options::default() })
    }

    pub fn with(options: Options) -> Captured {
        let output = Output::default();
        Captured { session: Session::new(options, output.clone()).unwrap(), output }
    }

    /// What a script prints, and how it ends.
    pub fn run(&mut self, script: &str) -> (String, Result<()>) {
        let outcome = self.session.run_text("test", script, Mode::Keep);
        (String::from_utf8(std::mem::take(&mut self.output.0.lock().unwrap())).unwrap(), outcome)
    }
}

//! A session: the variables, functions and rules that scripts define, and the threads that run them.

mod check;
mod echo;
mod embedding;
mod lifetimes;
mod params;
mod pipeline;
mod queries;
mod script;

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::diagnostic::{Cause, Error, Result, Sources};
use crate::lower::Globals;
use crate::optimize::RuleSet;
use crate::runtime::threads::STACK_BYTES;
use crate::runtime::{Host, Interrupter, Width};

pub use embedding::{Function, Type, Value};
pub use pipeline::Compiled;
pub use queries::{Stage, Timing};
pub use script::read_source;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    #[default]
    Optimized,
    /// Compiled without rewriting.
    Unoptimized,
    /// The reference interpreter.
    Interpreter,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub engine: Engine,
    pub fast_math: bool,
    /// One for each core if `None`.
    pub threads: Option<usize>,
    /// The widest vectors to use, if not the widest that the machine has.
    pub width: Option<Width>,
}

/// What becomes of a script's values and variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Values are printed whole. Each variable is released after its last use, and a statement that
    /// fails may lose those that it assigns.
    Batch,
    /// The same, but the variables stay for later use.
    Keep,
    /// Values are echoed in short and bound to `ans`. A statement that fails changes nothing.
    Interactive,
}

pub struct Session {
    options: Options,
    host: Arc<Host>,
    pool: Arc<rayon::ThreadPool>,
    sources: Sources,
    globals: Globals,
    rules: RuleSet,
    imported: FxHashSet<PathBuf>,
    overrides: params::Overrides,
    warnings: Vec<Error>,
}

impl Session {
    /// A session whose programs print to `output`.
    pub fn new(options: Options, output: impl Write + Send + 'static) -> Result<Session> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(options.threads.unwrap_or(0))
            .stack_size(STACK_BYTES)
            .build();
        Ok(Session {
            options,
            host: Arc::new(Host::new(Box::new(output)).narrowed(options.width)),
            pool: Arc::new(pool.map_err(|why| Error::new(format!("cannot start the threads: {why}")))?),
            sources: Sources::default(),
            globals: Globals::default(),
            rules: RuleSet::default(),
            imported: FxHashSet::default(),
            overrides: Default::default(),
            warnings: vec![],
        })
    }

    /// Runs a script, or loads a file of rules if its name ends in `.rules`.
    pub fn run_file(&mut self, path: &Path, mode: Mode) -> Result<()> {
        self.enter(|session| session.file(path, mode, true))
    }

    /// Runs a script that messages call `name`. It imports from the working directory.
    pub fn run_text(&mut self, name: &str, text: &str, mode: Mode) -> Result<()> {
        self.enter(|session| {
            let items = session.parse(name, text)?;
            session.refuse_unknown_overrides(&items, Path::new(""))?;
            session.script(&items, Path::new(""), mode)
        })
    }

    /// Loads a file that holds only rules, whatever its name.
    pub fn load_rules(&mut self, path: &Path) -> Result<()> {
        self.enter(|session| session.rule_file(path))
    }

    /// Switches a rule, or a whole built-in file of rules, on or off.
    pub fn switch_rule(&mut self, name: &str, on: bool) {
        self.rules.switch(name, on);
    }

    pub fn rules(&self) -> &RuleSet {
        &self.rules
    }

    /// The texts that errors point into.
    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    pub fn take_warnings(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.warnings)
    }

    pub fn interrupter(&self) -> Interrupter {
        self.host.interrupter.clone()
    }

    /// Works inside the pool, whose stacks are deep and where handing work to another thread is cheap.
    fn enter<T: Send>(&mut self, work: impl FnOnce(&mut Session) -> Result<T> + Send) -> Result<T> {
        let outcome = self.pool.clone().install(|| catch_unwind(AssertUnwindSafe(|| work(self))));
        self.host.interrupter.clear();
        let flushed = self.host.write(|output| output.flush());
        let value = outcome.unwrap_or_else(|_| Err(Error::of(Cause::Internal, "the compiler failed")))?;
        flushed.map(|()| value)
    }
}

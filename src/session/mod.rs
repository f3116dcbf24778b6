//! A session: the variables, functions and rules that scripts define, and the threads that run them.

mod check;
mod claims;
mod echo;
mod embedding;
mod lifetimes;
mod params;
mod pipeline;
mod queries;
mod questions;
mod script;
mod state;
mod transcript;

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::diagnostic::{Cause, Error, Result, Sources};
use crate::lower::{CallLog, Globals};
use crate::optimize::{Limits, RuleSet};
use crate::runtime::threads::STACK_BYTES;
use crate::runtime::{Host, Interrupter, Width};
use crate::syntax::ast::Name;

pub use claims::{Case, Finding};
pub use embedding::{Function, Type, Value};
pub use pipeline::Compiled;
pub use queries::{Stage, Timing};
pub use questions::{Comparison, CompileProfile, Explanation, Verdict};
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
    limits: Limits,
    calls: CallLog,
    /// How often each rule has fired.
    fired: Mutex<FxHashMap<Name, usize>>,
    transcript: transcript::Transcript,
    imported: FxHashSet<PathBuf>,
    overrides: params::Overrides,
    warnings: Vec<Error>,
}

impl Session {
    /// A session whose programs print to `output`.
    pub fn new(options: Options, output: impl Write + Send + 'static) -> Result<Session> {
        Ok(Session {
            options,
            host: Arc::new(Host::new(Box::new(output)).narrowed(options.width)),
            pool: thread_pool(options.threads)?,
            sources: Sources::default(),
            globals: Globals::default(),
            rules: RuleSet::default(),
            limits: Limits::default(),
            calls: CallLog::default(),
            fired: Mutex::default(),
            transcript: Default::default(),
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
        crate::runtime::release_spares();
        let flushed = self.host.write(|output| output.flush());
        let value = outcome.unwrap_or_else(|fault| Err(internal_error(&*fault)))?;
        flushed.map(|()| value)
    }
}

/// What a panic that was caught comes to: a bug in Whisk, after which the session goes on.
pub fn internal_error(fault: &(dyn std::any::Any + Send)) -> Error {
    let message =
        fault.downcast_ref::<String>().map(String::as_str).or(fault.downcast_ref::<&str>().copied());
    Error::of(
        Cause::Internal,
        format!("the compiler failed: {:.200}", message.unwrap_or("it gave no reason")),
    )
}

fn thread_pool(threads: Option<usize>) -> Result<Arc<rayon::ThreadPool>> {
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).stack_size(STACK_BYTES).build();
    pool.map(Arc::new).map_err(|why| Error::new(format!("cannot start the threads: {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Op, Program};
    use crate::lower::lower_statement;
    use crate::optimize::optimize;

    #[test]
    fn a_panic_in_the_optimizer_is_a_bug_that_the_session_survives() {
        let mut session = Session::new(Options::default(), std::io::sink()).unwrap();
        session.run_text("test", "x = [1, 2, 3]; fn total(v) = sum(v * 2)", Mode::Interactive).unwrap();
        let outcome = session.enter(|session| {
            let call = session.parse_expression("test", "total(x)")?;
            let mut program = lower_statement(&session.globals, session.settings(), &call)?.program;
            let entry = &mut program.functions[Program::ENTRY.0 as usize];
            entry.root = entry.graph.add(Op::Call(crate::ir::FunctionId(7)), []);
            optimize(program, session.setup(), &mut Default::default())
        });
        let error = outcome.expect_err("the program calls a function that it lacks");
        assert_eq!(error.cause, Cause::Internal);
        assert!(error.message.starts_with("the compiler failed: index out of bounds"), "{error}");
        session.run_text("test", "assert(total(x) == 12)", Mode::Interactive).unwrap();
    }
}

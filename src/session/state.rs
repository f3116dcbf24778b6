//! What a session holds, and changing how it works.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, PoisonError};

use itertools::Itertools;

use super::{Options, Session, echo, thread_pool};
use crate::diagnostic::Result;
use crate::lower::{Data, TypeTree};
use crate::optimize::Limits;
use crate::syntax::ast::{Function, Name};

impl Session {
    pub fn options(&self) -> Options {
        self.options
    }

    /// Takes effect from the next statement on. Functions that were compiled for Rust keep what they had.
    pub fn set_options(&mut self, options: Options) -> Result<()> {
        if options.threads != self.options.threads {
            self.pool = thread_pool(options.threads)?;
        }
        self.options = options;
        Ok(())
    }

    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    pub fn set_limits(&mut self, limits: Limits) {
        self.limits = limits;
    }

    /// Forgets all variables, functions, rules and switches. The options and the limits stay.
    pub fn reset(&mut self) {
        (self.globals, self.rules, self.imported) = Default::default();
        (self.calls, self.fired, self.transcript) = Default::default();
    }

    /// Lets `import` run each script once more.
    pub fn forget_imports(&mut self) {
        self.imported.clear();
    }

    /// The variables that can be read, by name.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &Data)> {
        let readable = self
            .globals
            .variables
            .iter()
            .filter_map(|(name, data)| Some((name.as_str(), data.as_ref().ok()?)));
        readable.sorted_by_key(|&(name, _)| name)
    }

    /// The user's functions that no variable hides, by name, each with its first line: `fn f(x: int)`.
    pub fn functions(&self) -> impl Iterator<Item = (&'static str, String)> {
        let visible =
            self.globals.functions.iter().filter(|(name, _)| !self.globals.variables.contains_key(name));
        visible.map(|(name, function)| (name.as_str(), heading(*name, function))).sorted()
    }

    /// The type of an expression, which is not run.
    pub fn type_of(&mut self, text: &str) -> Result<TypeTree> {
        self.enter(|session| {
            let expr = session.parse_expression("<expression>", text)?;
            Ok(crate::lower::lower_statement(&session.globals, session.settings(), &expr)?.value)
        })
    }

    /// How often a rule has fired in all that this session has optimized.
    pub fn times_fired(&self, rule: Name) -> usize {
        self.fired.lock().unwrap_or_else(PoisonError::into_inner).get(&rule).copied().unwrap_or(0)
    }

    /// A value on one line, with large arrays elided.
    pub fn summary(value: &Data) -> String {
        echo::on_one_line(value)
    }

    /// Makes one statement of several: if the work fails, all that it has defined or assigned is as it was.
    pub(super) fn all_or_nothing(&mut self, work: impl FnOnce(&mut Session) -> Result<()>) -> Result<()> {
        let (before, noted) =
            ((self.globals.clone(), self.rules.clone(), self.imported.clone()), self.transcript.len());
        work(self).inspect_err(|_| {
            (self.globals, self.rules, self.imported) = before;
            self.transcript.truncate(noted);
        })
    }

    /// Works under other options, which leave the threads as they are and no trace in the counts.
    pub(super) fn with_options<T>(&mut self, options: Options, work: impl FnOnce(&mut Session) -> T) -> T {
        let usual = (std::mem::replace(&mut self.options, options), std::mem::take(&mut self.fired));
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self)));
        (self.options, self.fired) = usual;
        outcome.unwrap_or_else(|fault| resume_unwind(fault))
    }
}

pub(super) fn heading(name: Name, function: &Arc<Function>) -> String {
    let parameters = function.parameters.iter().map(|parameter| match parameter.annotation {
        Some(annotation) => format!("{}: {annotation}", parameter.name.name),
        None => parameter.name.name.to_string(),
    });
    format!("{}fn {name}({})", if function.fast { "fast " } else { "" }, parameters.format(", "))
}

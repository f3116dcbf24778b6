//! A running program's link to the world, and how it fails.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use super::Width;
use crate::diagnostic::{Cause, Error, Result};

pub struct Host {
    output: Mutex<Box<dyn Write + Send>>,
    pub interrupter: Interrupter,
    pub width: Width,
    start: Instant,
}

impl Host {
    pub fn new(output: Box<dyn Write + Send>) -> Host {
        let (interrupter, width) = (Interrupter::default(), Width::widest());
        Host { output: Mutex::new(output), interrupter, width, start: Instant::now() }
    }

    /// Keeps compiled code to vectors no wider than this.
    pub fn narrowed(self, width: Option<Width>) -> Host {
        Host { width: width.map_or(self.width, |width| width.min(self.width)), ..self }
    }

    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let mut output = self.output.lock().unwrap_or_else(PoisonError::into_inner);
        write(&mut **output).map_err(|error| Error::of_output(&error))
    }

    pub fn seconds(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
    }
}

/// Stops a running program from another thread or a signal handler.
#[derive(Clone, Debug, Default)]
pub struct Interrupter(Arc<AtomicBool>);

impl Interrupter {
    /// Asks to stop, and tells whether an earlier request is still unanswered.
    pub fn interrupt(&self) -> bool {
        self.0.swap(true, Ordering::Relaxed)
    }

    pub fn clear(&self) {
        self.0.store(false, Ordering::Relaxed);
    }

    pub fn poll(&self) -> Result<()> {
        match self.0.load(Ordering::Relaxed) {
            true => Err(Interrupter::error()),
            false => Ok(()),
        }
    }

    pub(crate) fn error() -> Error {
        Error::of(Cause::Interrupted, "interrupted")
    }

    /// The byte that compiled code polls.
    pub(crate) fn address(&self) -> *const bool {
        self.0.as_ptr()
    }
}

/// A place in the source, with the inlined calls that led to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SiteId(pub u32);

/// A run-time error on its way out, which gathers the site of each frame that it leaves.
#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    pub trace: Vec<SiteId>,
}

impl Failure {
    const LONGEST_TRACE: usize = 16;
    const TOO_DEEP: &str = "the recursion is too deep";

    /// Notes the next site outward. A recursion's repeats are noted once.
    pub fn at(mut self, site: SiteId) -> Failure {
        if self.trace.len() < Failure::LONGEST_TRACE && !self.trace.contains(&site) {
            self.trace.push(site);
        }
        self
    }

    pub fn is_too_deep(&self) -> bool {
        self.error.message == Failure::TOO_DEEP
    }

    pub fn too_deep() -> Failure {
        let error = Error::new(Failure::TOO_DEEP);
        error.with_help("check that it reaches a case that returns, or write it as a loop").into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure { error, trace: vec![] }
    }
}

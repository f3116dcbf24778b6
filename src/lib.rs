//! Whisk, an optimizing compiler for numeric programs.
//!
//! Start with a [`Session`](session::Session), which runs scripts and tells what a call compiles to:
//!
//! ```
//! use whisk::session::{Mode, Options, Session};
//!
//! let mut session = Session::new(Options::default(), std::io::stdout())?;
//! session.run_text("demo", "fn distance(x, y) = sqrt(sum((x - y) ^ 2))", Mode::Keep)?;
//! session.run_text("demo", "assert(distance([3.0, 5.0], [0.0, 1.0]) == 5.0)", Mode::Keep)?;
//!
//! // The array operations fuse into one loop that stores nothing.
//! let report = session.report("distance([1.0], [1.0])")?;
//! assert_eq!(report["loops"], 1);
//! assert_eq!(report["allocations"], 0);
//! # Ok::<(), whisk::diagnostic::Error>(())
//! ```
//!
//! A program goes from [`syntax`] through [`lower`] to the [`ir`], which [`optimize`] rewrites in an
//! e-graph. [`schedule`] makes a structured plan of that, and [`codegen`] compiles the plan with
//! Cranelift. [`interpret`] is the reference that they must all agree with.

pub mod codegen;
pub mod diagnostic;
pub mod inspect;
pub mod interpret;
pub mod ir;
pub mod lower;
pub mod math;
pub mod optimize;
pub mod runtime;
pub mod schedule;
pub mod session;
mod stack;
pub mod syntax;

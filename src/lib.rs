//! Whisk, an optimizing compiler for numeric programs.
//!
//! A [`Session`] runs scripts and holds what they define. It compiles a [`Function`] for given
//! [`Type`]s, which any thread can then call on [`Value`]s that borrow its slices:
//!
//! ```
//! use whisk::{Mode, Options, Session, Type};
//!
//! let mut session = Session::new(Options::default(), std::io::stdout())?;
//! session.run_text("demo", "fn distance(x, y) = sqrt(sum((x - y) ^ 2))", Mode::Keep)?;
//! let distance = session.function("distance", &[Type::floats(1), Type::floats(1)])?;
//!
//! let (x, y) = (vec![3.0, 5.0], vec![0.0, 1.0]);
//! assert_eq!(distance.call(&[(&x).into(), (&y).into()])?.float()?, 5.0);
//!
//! // The array operations fused into one loop that stores nothing.
//! assert_eq!(distance.report()["loops"], 1);
//! assert_eq!(distance.report()["allocations"], 0);
//! # Ok::<(), whisk::Error>(())
//! ```
//!
//! The library never prints or exits: programs write to the session's writer, and every failure is an
//! [`Error`].
//!
//! The names at the top are all that embedding needs. The modules are the compiler: a program goes from
//! [`syntax`] through [`lower`] to the [`ir`], which [`optimize`] rewrites in an e-graph. [`schedule`]
//! makes a structured plan of that, and [`codegen`] compiles the plan with Cranelift. [`interpret`] is
//! the reference that they must all agree with.

#![deny(clippy::print_stdout, clippy::print_stderr, clippy::exit)]

mod autodiff;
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

#[doc(inline)]
pub use {
    diagnostic::{Cause, Error, Result},
    runtime::{Number, View},
    session::{Engine, Function, Mode, Options, Session, Type, Value},
};

/// Makes tests of the Rust examples in the manual.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct LibraryPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/optimizer.md")]
struct OptimizerPage;

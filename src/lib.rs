//! Whisk, an optimizing compiler for numeric programs.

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

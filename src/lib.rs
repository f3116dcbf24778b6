//! Whisk, an optimizing compiler for numeric programs.

pub mod diagnostic;
pub mod interpret;
pub mod ir;
pub mod lower;
pub mod math;
pub mod runtime;
mod stack;
pub mod syntax;

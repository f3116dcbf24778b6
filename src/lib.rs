//! Whisk, an optimizing compiler for numeric programs.

pub mod diagnostic;
pub mod runtime;
mod stack;
pub mod syntax;

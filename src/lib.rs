//! Whisk, an optimizing compiler for numeric programs.

pub mod diagnostic;
pub mod runtime;
pub mod syntax;

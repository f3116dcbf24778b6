//! Whisk, an optimizing compiler for numeric programs.

pub mod codegen;
pub mod diagnostic;
pub mod interpret;
pub mod ir;
pub mod lower;
pub mod math;
pub mod runtime;
pub mod schedule;
mod stack;
pub mod syntax;

//! Text to syntax trees, for scripts and rule files alike.

pub mod ast;

//! The intermediate representation: one pure, acyclic, hash-consed graph for each function.
//!
//! A node is evaluated when its value is demanded, at most once for each round of the loops whose
//! variables it mentions. [`Op::Then`] and [`Op::Let`] add the order that the source gave. Arithmetic
//! and array access are total, and every error is an explicit [`Op::Check`].

pub mod affine;
mod chain;
mod graph;
mod instances;
mod levels;
mod op;
mod primitive;
mod print;
mod program;
mod prune;
mod verify;

pub use chain::Step;
pub use egg::Id;
pub use graph::{Graph, Info, Node, Note, Weight, access, ends};
pub use instances::{Instance, Instances};
pub use levels::{Level, Levels};
pub use op::{FunctionId, Mark, Math, Op, Order, Sink, Sinks, Slot, Type};
pub use primitive::{Evaluation, Primitive};
pub use program::{Function, Program, Site};
pub use prune::{Cycles, prune};
pub use verify::verify;

//! Looking at the compiler's work: a plan as Whisk that can be pasted back and as counts, and the
//! optimizer's history as reasons and e-graphs.

mod counts;
mod egraph;
mod expression;
mod obstacles;
mod printer;
mod reasons;
mod terms;

pub use counts::Counts;
pub use egraph::{ClassView, FrameView, NodeView, OPERAND, RoundView};
pub use obstacles::obstacle;
pub use printer::{Signature, as_whisk};
pub use reasons::{Equality, Reason, equalities, reasons};

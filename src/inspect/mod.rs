//! Looking at a plan: as Whisk that can be pasted back, and as counts.

mod counts;
mod printer;
mod terms;

pub use counts::Counts;
pub use printer::{Signature, as_whisk};

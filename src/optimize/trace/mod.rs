//! Watching the optimizer at work: which rules led to the result, what stopped the others, and where the
//! time went.
//!
//! Watching never touches the e-graph, so a watched run gives the very program that an unwatched one does.
//! That is why egg's explanations are not simply switched on, which adds nodes and so moves the limits.
//! The run keeps a [`Journal`], and [`explain`] replays that into an e-graph of its own.

mod explain;
mod frames;
mod journal;
mod obstacles;
mod profile;

use super::Stop;
use super::context::Phase;
use super::extract::Choices;
use super::terms::Terms;
use crate::ir::{Graph, Id};
use crate::runtime::Ty;
use crate::syntax::ast::Name;

pub use explain::{Link, Step};
pub use frames::{Frame, FrameClass, FrameNode, Moment};
pub(super) use journal::{Cause, Journal, Sketch, Trail};
pub use journal::{Fact, Refusal};
pub use obstacles::{NearMiss, Rejection};
pub use profile::{Lap, Profile, Work};

/// What to keep of a run beside its result. By default that is nothing.
#[derive(Default)]
pub struct Observer {
    pub history: Option<History>,
    pub profile: Option<Profile>,
}

#[derive(Default)]
pub struct History {
    /// The rule whose refusals are recorded too.
    pub suspect: Option<Name>,
    pub rounds: Vec<Round>,
}

/// One e-graph, from a function to what was extracted.
pub struct Round {
    pub function: Name,
    pub parameters: Vec<(Name, Ty)>,
    pub stop: Stop,
    pub outcome: Outcome,
    pub(super) phase: Phase,
    pub(super) journal: Journal,
    pub(super) egraph: Terms,
    /// The class of the function's results.
    pub(super) root: Id,
    pub(super) choices: Choices,
}

/// What became of a round's result.
#[derive(Default)]
pub struct Outcome {
    pub cost_before: f64,
    pub cost_after: f64,
    pub is_kept: bool,
}

impl Round {
    /// The terms that its steps, links and refusals refer to.
    pub fn terms(&self) -> &Graph {
        &self.journal.terms
    }

    /// The function's results as the round found them.
    pub fn source(&self) -> Id {
        self.journal.source
    }

    pub fn purpose(&self) -> &'static str {
        match self.phase {
            Phase::AsWritten => "as written",
            Phase::Fusing => "fusing",
            Phase::Sharing => "sharing passes",
        }
    }

    pub fn refusals(&self) -> &[Refusal] {
        &self.journal.refusals
    }

    pub fn enodes(&self) -> usize {
        self.egraph.egraph.total_number_of_nodes()
    }

    pub fn classes(&self) -> usize {
        self.egraph.egraph.number_of_classes()
    }

    pub fn iterations(&self) -> usize {
        self.journal.snapshots.len().saturating_sub(2)
    }
}

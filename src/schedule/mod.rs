//! From a graph of values to a structured program: where each node runs, which arrays are updated in
//! place, which bounds need testing, and which loops run on vectors and threads.
//!
//! No rule is trusted here. A poor extraction costs time, and a wrong one gives wrong numbers, but
//! every access is still proved in bounds or tested.

mod accumulation;
mod bounds;
mod in_place;
mod lanewise;
mod motion;
mod neighbours;
mod ownership;
mod patches;
mod place;
mod plan;
mod recursion;
mod sharing;
mod spacing;
mod stencil;
mod strategy;
mod sweep;
mod visit;

pub use lanewise::Lanewise;
pub use motion::{Motion, Motions};
pub use neighbours::{Neighbours, Recurrence, Scan};
pub use plan::*;
pub use sharing::Sharing;
pub use spacing::find_spacing;
pub use stencil::Stencil;
pub use strategy::{Work, block_work, round_work};
pub use visit::{Visitor, walk_block, walk_loop, walk_statement};

use crate::ir::{FunctionId, Program};

/// The plan takes the rows of the entry's arguments to have adjacent elements. For any others,
/// [`find_spacing`] must be run again.
pub fn schedule(program: &Program) -> Plan {
    let ids = (0..program.functions.len() as u32).map(FunctionId);
    Plan { procedures: ids.map(|id| schedule_function(id, program)).collect() }
}

fn schedule_function(id: FunctionId, program: &Program) -> Procedure {
    let mut procedure = place::place(program.function(id), &program.functions);
    sweep::sweep(&mut procedure);
    let written = in_place::written(&procedure);
    ownership::copy_endangered_views(&mut procedure, &written);
    ownership::count_references(&mut procedure);
    in_place::update_in_place(&mut procedure);
    bounds::classify(&mut procedure);
    patches::lay_out(&mut procedure);
    find_spacing(&mut procedure, |_| if id == Program::ENTRY { Spacing::Adjacent } else { Spacing::Unknown });
    procedure.remembered_by = recursion::remembered_by(&procedure, id);
    strategy::choose(&mut procedure);
    procedure
}

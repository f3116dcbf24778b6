//! From a graph of values to a structured program: where each node runs, which arrays are updated in
//! place, which bounds need testing, and which loops run on vectors and threads.
//!
//! No rule is trusted here. A poor extraction costs time, and a wrong one gives wrong numbers, but
//! every access is still proved in bounds or tested.

mod bounds;
mod in_place;
mod motion;
mod ownership;
mod place;
mod plan;
mod strategy;
mod sweep;
mod visit;

pub use motion::{Motion, Motions};
pub use plan::*;
pub use strategy::{Work, round_work};
pub use visit::{Visitor, walk_block, walk_loop, walk_statement};

use crate::ir::{Function, Program};

pub fn schedule(program: &Program) -> Plan {
    Plan {
        procedures: program.functions.iter().map(|function| schedule_function(function, program)).collect(),
    }
}

fn schedule_function(function: &Function, program: &Program) -> Procedure {
    let mut procedure = place::place(function, &program.functions);
    sweep::sweep(&mut procedure);
    let written = in_place::written(&procedure);
    ownership::copy_endangered_views(&mut procedure, &written);
    ownership::count_references(&mut procedure);
    in_place::update_in_place(&mut procedure);
    bounds::classify(&mut procedure);
    strategy::choose(&mut procedure);
    procedure
}

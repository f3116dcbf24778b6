//! Derivatives, as transformations of the IR ahead of any rule.
//!
//! Lowering marks the argument of the function to differentiate, lowers the call as usual, and hands the
//! region over. What comes back is plain IR again, so an outer derivative simply meets more code.
//!
//! The output is simple rather than fast: its cost is linear in the function's, and `rules/adjoint.rules`
//! and the other rules make it lean.

mod callees;
mod code;
mod flows;
mod forward;
mod heaps;
mod linearity;
mod marks;
mod partials;
mod reverse;

use rustc_hash::FxHashMap;

use crate::diagnostic::Result;
use crate::ir::{Graph, Id, Level, Step};
use code::import::Imported;
use code::{export, import};

pub use callees::Callees;
pub use marks::without_marks;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// From a tangent for each input to one for each result.
    Forward,
    /// From an adjoint for each result to one for each input.
    Reverse,
    /// Forward, with a set of columns in place of each tangent. The links that make up the sets come last.
    Trace,
}

/// A part of the graph that is being built.
pub struct Region<'a> {
    /// A chain that ends in the bundle of results, and then of any other values that are wanted.
    pub root: Id,
    pub results: usize,
    /// The marked arguments.
    pub inputs: Vec<Id>,
    /// In forward mode, how many directions share the run. Each seed and tangent then has a row for each.
    pub directions: Option<Id>,
    /// A node is outside the region if it is older than this one, and mentions no deeper level than that.
    pub first_node: usize,
    pub level: Level,
    /// The extents of arrays from outside, where lowering has terms for them.
    pub shapes: &'a FxHashMap<Id, Vec<Id>>,
}

/// What replaces a region.
pub struct Derivative {
    pub steps: Vec<Step>,
    /// In place of those in the region's bundle.
    pub values: Vec<Id>,
    pub derivatives: Vec<Id>,
}

/// `effects` counts the effects of the function that the graph belongs to.
pub fn differentiate(
    graph: &mut Graph,
    region: &Region,
    seeds: &[Id],
    callees: &mut Callees,
    effects: &mut u32,
) -> Result<Derivative> {
    let Imported { mut code, block } = import::region(graph, region, callees)?;
    let (values, results) = (block.yields.len(), block.yields[..region.results].to_vec());
    let models = if callees.mode == Mode::Reverse { &results } else { &block.parameters };
    let seed = |(&id, &model)| {
        let seed = code.outside(graph, id);
        code.share_shape(seed, model);
        seed
    };
    let seeds: Vec<_> = seeds.iter().zip(models).map(seed).collect();
    let block = match callees.mode {
        Mode::Reverse => reverse::region(&mut code, callees, block, &results, &seeds)?,
        Mode::Forward | Mode::Trace => {
            let directions = region.directions.map(|count| code.outside(graph, count));
            forward::region(&mut code, callees, block, &results, &seeds, directions)?
        }
    };
    let (steps, mut ids) = export::region(&code, &block, graph, region.level, effects)?;
    Ok(Derivative { steps, derivatives: ids.split_off(values), values: ids })
}

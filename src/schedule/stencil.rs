//! Time loops whose every step makes an array from the nearby rows of the last one:
//!
//! ```text
//! for step in 0..n { u[1..end - 1] = 0.5 * (u[..end - 2] + u[2..]) }
//! ```
//!
//! Nothing sees the steps in between, so a band of rows can take many of them while it is in the cache.

use itertools::Itertools;

use super::motion::Motions;
use super::neighbours::form;
use super::plan::*;
use crate::ir::Order;
use crate::runtime::Routine;

/// A step that reaches farther leaves too little to a band.
const FARTHEST: u64 = 64;

#[derive(Clone)]
pub struct Stencil {
    /// The index of the loop over the rows.
    pub sweep: Var,
    pub old: Var,
    pub new: Var,
    /// Where the new array goes in the old one, unless it replaces that.
    pub starts: Option<Vec<usize>>,
    /// How many rows away a row reads.
    pub reach: u64,
}

impl Stencil {
    pub fn of(steps: &Loop, variables: &Variables) -> Option<Stencil> {
        let ([Carried { phi: old, .. }], [next]) = (&steps.carried[..], &steps.body.values[..]) else {
            return None;
        };
        (steps.order == Order::Sequential && steps.body.exit == Exit::Continue).then_some(())?;
        // These depend on extents alone, so they are the same in every step.
        let is_steady = |statement: &&Statement| match statement {
            Statement::Assign(_, expression) => {
                matches!(expression, Expression::Apply(..) | Expression::Extent(..))
            }
            _ => matches!(statement, Statement::Check(_)),
        };
        let (
            Statement::Assign(new, Expression::Allocate { value: None, within, .. }),
            Statement::Loop(sweep),
            last,
        ) = steps.body.statements.iter().filter(|statement| !is_steady(statement)).collect_tuple()?
        else {
            return None;
        };
        let starts = match (last, within) {
            (Statement::Release(released), None) if released == old && next == new => None,
            (
                Statement::Call(Call { callee: Callee::Routine(Routine::Overwrite), results, .. }),
                Some((array, starts)),
            ) if array == old && results[0] == *next => Some(
                starts
                    .iter()
                    .map(|&start| variables.as_int(start)?.try_into().ok())
                    .collect::<Option<Vec<usize>>>()?,
            ),
            _ => return None,
        };
        let is_plain = sweep.on_threads && sweep.order == Order::Independent && sweep.folds.is_empty();
        (is_plain && !steps.body.reads().contains(&steps.index)).then_some(())?;
        let reach =
            reach(sweep, [*old, *new], starts.as_ref().map_or(0, |starts| starts[0] as i64), variables)?;
        Some(Stencil { sweep: sweep.index, old: *old, new: *new, starts, reach })
    }
}

fn reach(sweep: &Loop, [old, new]: [Var; 2], first_row: i64, variables: &Variables) -> Option<u64> {
    let (motions, mut reach) = (Motions::of(sweep, variables), None);
    for statement in sweep.body.nested() {
        let mut is_used = false;
        statement.operands(|var, how| is_used |= how != Use::Measure && [old, new].contains(&var));
        match (statement, statement.access().map(|access| (access.array, access.subscripts[0].0))) {
            (Statement::Store(..), Some((array, row))) if motions.is_outside(array) => {
                (array == new && row == sweep.index).then_some(())?
            }
            (_, Some((array, row))) if array == old => {
                let (terms, shift) = form(row, sweep.index, &motions, variables)?;
                terms.into_iter().eq([(sweep.index, 1)]).then_some(())?;
                reach = reach.max(Some(shift.abs_diff(first_row)));
            }
            _ => (!is_used).then_some(())?,
        }
    }
    reach.filter(|&reach| reach <= FARTHEST)
}

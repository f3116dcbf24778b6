//! Finds the arrays whose rows have adjacent elements, so that their last stride need not be read.

use super::in_place::{carried, closure, flows};
use super::plan::*;
use crate::runtime::Routine;

/// `given` is the spacing of each parameter.
pub fn find_spacing(procedure: &mut Procedure, given: impl Fn(usize) -> Spacing) {
    let Procedure { parameters, variables, body, .. } = procedure;
    let mut sources: Vec<(Var, Spacing)> =
        parameters.iter().enumerate().map(|(position, &var)| (var, given(position))).collect();
    let mut edges = flows(body);
    edges.extend(carried(body).map(|carried| (carried.start, carried.phi)));
    for statement in body.nested() {
        match statement {
            Statement::Assign(var, Expression::View(view)) => {
                sources.push((*var, spacing_within(view, variables)));
                edges.push((view.base, *var));
            }
            Statement::Call(Call {
                callee: Callee::Routine(Routine::Product | Routine::Reshape), ..
            }) => {}
            Statement::Call(Call {
                callee: Callee::Routine(Routine::Overwrite | Routine::Append | Routine::Tape),
                arguments,
                results,
                ..
            }) => edges.push((arguments[0], results[0])),
            Statement::Call(call) => sources.extend(call.results.iter().map(|&var| (var, Spacing::Unknown))),
            _ => {}
        }
    }
    sources.retain(|&(var, spacing)| spacing != Spacing::Adjacent && variables[var].ty.is_array());
    let doubtful = closure(sources.iter().map(|&(var, _)| var), edges);
    for var in body.statements.iter().flat_map(Statement::definitions).chain(parameters.iter().copied()) {
        variables[var].spacing = if doubtful.contains(&var) { Spacing::Unknown } else { Spacing::Adjacent };
    }
    sources.into_iter().for_each(|(var, spacing)| variables[var].spacing = spacing);
}

/// The spacing of a view of an array whose own elements are adjacent.
fn spacing_within(View { extents, subscripts, .. }: &View, variables: &Variables) -> Spacing {
    let along_row = subscripts.iter().enumerate().filter_map(|(axis, &(_, motion))| {
        motion
            .filter(|&(along, _)| along + 1 == extents.len())
            .map(|(_, step)| (axis, variables.as_int(step)))
    });
    match along_row.collect::<Vec<_>>()[..] {
        [(axis, Some(1))] if axis + 1 == subscripts.len() => Spacing::Adjacent,
        _ => Spacing::Apart,
    }
}

//! Lets an array that is made only to overwrite a box of another be laid out like that one.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::plan::*;
use crate::runtime::Routine;

pub fn lay_out(procedure: &mut Procedure) {
    if !procedure.body.nested().any(|statement| overwrite(statement).is_some()) {
        return;
    }
    let uses = procedure.body.reads().counts();
    let accesses = procedure.body.nested().filter_map(Statement::access).counts_by(|access| access.array);
    procedure.body.rewrite(&mut |block| {
        let mut positions = FxHashMap::default();
        for position in 0..block.statements.len() {
            positions.extend(block.statements[position].results().into_iter().map(|var| (var, position)));
            if let Some(&[array, patch, ref starts @ ..]) = overwrite(&block.statements[position])
                && accesses.get(&patch) == Some(&(uses[&patch] - 1))
                && let (Some(&made), starts) = (positions.get(&patch), starts.into())
                && positions.get(&array).is_none_or(|&defined| defined < made)
                && let Statement::Assign(_, Expression::Allocate { value: None, within, .. }) =
                    &mut block.statements[made]
            {
                *within = Some((array, starts));
            }
        }
    });
}

fn overwrite(statement: &Statement) -> Option<&[Var]> {
    match statement {
        Statement::Call(Call { callee: Callee::Routine(Routine::Overwrite), arguments, .. }) => {
            Some(arguments)
        }
        _ => None,
    }
}

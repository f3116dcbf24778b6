//! Removes what placing left behind: light work that moved outward, rows that were read through, and
//! arrays that turned out to be made in their place.

use super::plan::{Block, Expression, Procedure, Statement};
use crate::stack::deeper;

pub fn sweep(procedure: &mut Procedure) {
    let count = procedure.variables.count();
    drop_repeats(&mut procedure.body, &mut vec![false; count]);
    drop_unused(&mut procedure.body, &mut vec![false; count]);
}

fn drop_repeats(block: &mut Block, defined: &mut [bool]) {
    block.statements.retain_mut(|statement| {
        statement.blocks_mut().iter_mut().for_each(|block| deeper(|| drop_repeats(block, defined)));
        !matches!(statement, Statement::Assign(var, _) if std::mem::replace(&mut defined[var.index()], true))
    });
    block.statements.iter().flat_map(Statement::results).for_each(|var| defined[var.index()] = false);
}

fn drop_unused(block: &mut Block, used: &mut [bool]) {
    use Expression::{Allocate, Apply, Extent, Load, View};
    block.values.iter().for_each(|var| used[var.index()] = true);
    block.statements.reverse();
    block.statements.retain_mut(|statement| {
        if matches!(statement, Statement::Assign(var, Allocate { .. } | Apply(..) | Extent(..) | Load(_) | View(_)) if !used[var.index()]) {
            return false;
        }
        statement.blocks_mut().iter_mut().for_each(|block| deeper(|| drop_unused(block, used)));
        statement.operands(|var, _| used[var.index()] = true);
        true
    });
    block.statements.reverse();
}

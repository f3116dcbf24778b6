//! Loops that only add to the arrays that they write, as a histogram does. Their rounds may meet at an
//! element, but need no result of each other.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::plan::*;
use crate::ir::{Order, Primitive};

/// `old = a[i]; sum = old + term; a[i] = sum`, where nothing else reads `old` or `sum`.
#[derive(Clone, Copy)]
pub struct Accumulation {
    pub array: Var,
    pub old: Var,
    pub sum: Var,
    pub term: Var,
}

/// All the stores of a sequential loop, if each is an accumulation and the loop does nothing else with
/// their arrays.
pub fn accumulations(repeat: &Loop) -> Option<Vec<Accumulation>> {
    (repeat.order == Order::Sequential && repeat.carried.is_empty() && repeat.body.exit == Exit::Continue)
        .then_some(())?;
    let reads = repeat.body.reads().counts();
    let mut found: Vec<Accumulation> = vec![];
    for statements in
        repeat.body.nested().flat_map(Statement::blocks).chain([&repeat.body]).map(|block| &block.statements)
    {
        let mut definitions = FxHashMap::default();
        for statement in statements {
            match statement {
                Statement::Assign(var, expression) => _ = definitions.insert(*var, expression),
                Statement::Store(access, sum) => {
                    let one = accumulation(access, *sum, &definitions)?;
                    // An element that was loaded before this store might be this one.
                    definitions.retain(|_, expression| !matches!(expression, Expression::Load(load) if load.array == one.array));
                    found.push(one);
                }
                _ if statement.nested().any(|inner| matches!(inner, Statement::Store(..))) => {
                    definitions.clear()
                }
                _ => {}
            }
        }
    }
    let stores = found.iter().counts_by(|one| one.array);
    let is_alone = |one: &Accumulation| {
        reads[&one.old] == 1 && reads[&one.sum] == 1 && reads[&one.array] == 2 * stores[&one.array]
    };
    (!found.is_empty() && found.iter().all(is_alone)).then_some(found)
}

fn accumulation(store: &Access, sum: Var, definitions: &FxHashMap<Var, &Expression>) -> Option<Accumulation> {
    let Expression::Apply(Primitive::Add, operands) = definitions.get(&sum)? else { return None };
    let is_element = |var: Var| matches!(definitions.get(&var), Some(Expression::Load(load)) if load.array == store.array && load.indices().eq(store.indices()));
    let (old, term) = [(operands[0], operands[1]), (operands[1], operands[0])]
        .into_iter()
        .find(|&(old, _)| is_element(old))?;
    Some(Accumulation { array: store.array, old, sum, term })
}

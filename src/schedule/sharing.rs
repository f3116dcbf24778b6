//! Whether threads can share the rounds of a loop, and what that takes.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::accumulation::accumulations;
use super::motion::{Motion, Motions};
use super::plan::*;
use crate::ir::Order;
use crate::runtime::Kind;

pub enum Sharing {
    Independent,
    /// The rounds only add to these arrays of ints, so each thread can add to a copy of its own.
    Counting(Vec<Var>),
    /// Each round keeps to its own `row` of these arrays, but for reading row `pivot`, as in an elimination.
    /// So the rounds depend only on the one that owns that row, if there is one.
    AroundPivot {
        arrays: Vec<Var>,
        row: Var,
        pivot: Var,
    },
}

impl Sharing {
    pub fn of(repeat: &Loop, variables: &Variables) -> Option<Sharing> {
        (repeat.carried.is_empty() && repeat.body.exit == Exit::Continue).then_some(())?;
        match repeat.order {
            Order::Independent => Some(Sharing::Independent),
            Order::Sequential => counting(repeat, variables).or_else(|| around_pivot(repeat, variables)),
            Order::Effects => None,
        }
    }
}

fn counting(repeat: &Loop, variables: &Variables) -> Option<Sharing> {
    let arrays: Vec<Var> = accumulations(repeat)?.iter().map(|one| one.array).unique().collect();
    let motions = Motions::of(repeat, variables);
    let is_count = |&array: &Var| variables[array].ty.kind == Kind::Int && motions.is_outside(array);
    // A loop inside that writes distinct elements can go on threads itself, with no copies.
    let is_rival = |inner: &Loop| {
        inner.order == Order::Independent && inner.body.nested().any(|statement| statement.store().is_some())
    };
    let has_rival = repeat.body.nested().filter_map(Statement::as_loop).any(is_rival);
    (arrays.iter().all(is_count) && !has_rival).then_some(Sharing::Counting(arrays))
}

fn around_pivot(repeat: &Loop, variables: &Variables) -> Option<Sharing> {
    let motions = Motions::of(repeat, variables);
    let stores =
        || repeat.body.nested().filter_map(Statement::store).filter(|store| motions.is_outside(store.array));
    let row = stores().map(|store| store.subscripts[0].0).all_equal_value().ok()?;
    let arrays: Vec<Var> = stores().map(|store| store.array).unique().collect();
    let (mut pivots, mut is_only_accessed) = (FxHashSet::default(), true);
    for statement in repeat.body.nested() {
        match statement.access() {
            Some(access) => pivots.extend(
                access.indices().next().filter(|&index| index != row && arrays.contains(&access.array)),
            ),
            None => statement
                .operands(|var, how| is_only_accessed &= how == Use::Measure || !arrays.contains(&var)),
        }
    }
    let pivot = pivots.into_iter().exactly_one().ok().filter(|&pivot| motions.is_outside(pivot))?;
    let has_rows = arrays.iter().all(|&array| variables[array].ty.rank > 1);
    (is_only_accessed && has_rows && matches!(motions.get(row), Motion::Step(1 | -1)))
        .then_some(Sharing::AroundPivot { arrays, row, pivot })
}

//! Horizontal fusion: maps over one count become one map with several sinks.
//!
//! ```text
//! a = [f(x[i]) for i in 0..n]; s = sum(g(a[i]) for i in 0..n)
//! ```
//! becomes one loop that stores `f(x[i])` and adds up `g` of it. Each map moves down to the last of its
//! group, so a group ends at a write, at an effect, and at any other use of a member.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Walk;
use crate::ir::{Graph, Id, Level, Node, Op, Sink, Sinks};
use crate::optimize::cost::own_cost;
use crate::optimize::rules::Native;
use crate::optimize::terms::Terms;
use crate::optimize::trace::Sketch;
use crate::runtime::Routine;

/// More would run out of registers.
const MOST_MEMBERS: usize = 8;

/// Bounds the search for what a step depends on.
const MOST_SEARCHED: usize = 500;

/// Work that two maps share is worth copying their rows for if it costs this much.
const COSTLY: f64 = 8.0;

pub fn has_sibling_maps(graph: &Graph) -> bool {
    !graph.ids().filter_map(|id| key(&graph[id], |id| &graph[id])).map(|(level, _)| level).all_unique()
}

/// What siblings have in common. A map that only fills or rearranges has no loop to share.
fn key<'a>(map: &Node, node: impl Fn(Id) -> &'a Node) -> Option<(Level, Id)> {
    let Op::Map(level, sinks) = map.op else { return None };
    let mut element = node(map.args[1]);
    while let Op::Map(_, Sinks::COLLECT) = element.op {
        element = node(element.args[1]);
    }
    let has_loop =
        sinks.single()? != Sink::Collect || !matches!(element.op, Op::Get | Op::Const(_) | Op::Param(..));
    has_loop.then_some((level, map.args[0]))
}

impl Walk<'_, '_> {
    pub(super) fn steps_sharing_passes(&mut self, mut steps: Vec<(Op, Id)>, value: Id) {
        // An array at the end of a round is written straight to its place, which a sibling would prevent.
        let is_fold = matches!(self.node(value).op, Op::Map(_, sinks) if sinks != Sinks::COLLECT);
        steps.extend(is_fold.then_some((Op::Let, value)));
        let mut groups: Vec<Vec<Id>> = vec![];
        for (op, step) in steps {
            let own = self.key(step).filter(|_| op == Op::Let && self.recall(step).is_none());
            let is_barrier = own.is_none() && self.is_barrier(op, step);
            let joins = |walk: &Self, group: &[Id]| walk.key(group[0]) == own && group.len() < MOST_MEMBERS;
            let (ended, open): (Vec<_>, _) = groups
                .into_iter()
                .partition(|group| is_barrier || self.needs_finished(step, group, joins(self, group)));
            groups = open;
            ended.into_iter().for_each(|group| self.end_group(&group));
            if own.is_none() {
                self.step_or_postpone(op, step);
                continue;
            }
            // What a member needs is placed before the group, so a group that needs another ends that one.
            match groups.iter().position(|group| joins(self, group)) {
                Some(position) => groups[position].push(step),
                None => groups.push(vec![step]),
            }
            if groups.len() > MOST_MEMBERS {
                self.end_group(&groups.remove(0));
            }
        }
        groups.into_iter().for_each(|group| self.end_group(&group));
    }

    fn key(&self, id: Id) -> Option<(Level, Id)> {
        key(self.node(id), |id| self.node(id)).map(|(level, count)| (level, self.facts.oldest_equal(count)))
    }

    fn is_barrier(&self, op: Op, step: Id) -> bool {
        match self.node(step).op {
            Op::Check(..) => false,
            Op::Set | Op::Loop(..) | Op::If | Op::Call(_) | Op::Routine(Routine::Append | Routine::Tape) => {
                true
            }
            _ => op == Op::Then,
        }
    }

    /// Whether a step needs a member's result, other than the element of its own round if it `joins` them.
    fn needs_finished(&self, step: Id, group: &[Id], joins: bool) -> bool {
        let own_index = self.key(step).filter(|_| joins).map(|(level, _)| Op::Index(level));
        let (mut pending, mut seen) = (vec![step], FxHashSet::default());
        while let Some(id) = pending.pop() {
            let Node { op, args } = self.node(id);
            let is_own_element = *op == Op::Get
                && group.contains(&args[0])
                && Some(self.node(args[1]).op) == own_index
                && !self.rewriter.terms.ty(id).is_array();
            let hides_index = id != step
                && op
                    .binder()
                    .is_some_and(|(level, _)| own_index.and_then(Op::level).is_some_and(|own| level <= own));
            if hides_index && self.needs_finished(id, group, false)
                || group.contains(&id)
                || seen.len() > MOST_SEARCHED
            {
                return true;
            }
            if group.iter().any(|&member| member < id) && !is_own_element && !hides_index && seen.insert(id) {
                pending.extend(args);
            }
        }
        false
    }

    fn end_group(&mut self, group: &[Id]) {
        let share = |walk: &mut Self| (group.len() > 1).then(|| merge(walk.terms(), group))?;
        let sides = |_: &_, &merged: &Id| [Sketch::of(Op::Bundle, group.iter().copied()), merged.into()];
        let Some(merged) = self.attempt_with_sides(Native::SharePass, share, sides) else {
            return group.iter().for_each(|&member| _ = self.step(Op::Let, member));
        };
        let merged = self.step(Op::Let, merged);
        for (slot, &member) in group.iter().enumerate() {
            let ty = self.rewriter.terms.ty(member);
            let result = self.terms().out(merged, slot, ty);
            self.remember(member, result);
        }
    }
}

fn merge(terms: &mut Terms, maps: &[Id]) -> Option<Id> {
    let Node { op: Op::Map(level, _), args } = terms.node(maps[0]).clone() else { return None };
    let index = terms.add(Op::Index(level), []);
    let (mut sinks, mut steps, mut values, mut rows, mut elements) = (vec![], vec![], vec![], vec![], vec![]);
    for &map in maps {
        let Node { op: Op::Map(_, own), args } = terms.node(map).clone() else { return None };
        let body = terms.replace(args[1], level, &elements)?;
        let (chain, value) = terms.chain(body);
        elements.extend(
            terms
                .info(map)
                .ty
                .is_array()
                .then(|| terms.egraph.lookup(Node::new(Op::Get, [map, index])))
                .flatten()
                .map(|get| (get, value)),
        );
        sinks.extend(own.iter());
        steps.extend(chain);
        values.push(value);
        rows.extend(terms.node(args[2]).args.clone());
    }
    if let Some(inner) = share_costly_rows(terms, &values).then(|| merge(terms, &values)).flatten() {
        steps.push((Op::Let, inner));
        values
            .iter_mut()
            .enumerate()
            .for_each(|(slot, value)| *value = terms.out(inner, slot, terms.ty(*value)));
    }
    let (bundle, rows) = (terms.add(Op::Bundle, values), terms.add(Op::Bundle, rows));
    let body = terms.chained(&steps.into_iter().unique().collect_vec(), bundle);
    let merged = terms.add(Op::Map(level, Sinks::new(&sinks)), [args[0], body, rows]);
    terms.egraph[merged].data.note = crate::ir::Note { name: None, ..terms.note(maps[0]) };
    Some(merged)
}

/// Whether the rounds' values are sibling maps in their turn, and worth merging too.
fn share_costly_rows(terms: &Terms, values: &[Id]) -> bool {
    let Ok(Some((level, _))) =
        values.iter().map(|&value| key(terms.node(value), |id| terms.node(id))).all_equal_value()
    else {
        return false;
    };
    let are_folds = values.iter().all(|&value| !terms.ty(value).is_array());
    let innermost = |mut value: Id| {
        while let Op::Map(..) = terms.node(terms.chain(terms.node(value).args[1]).1).op {
            value = terms.chain(terms.node(value).args[1]).1;
        }
        terms.depending_on(&[terms.node(value).args[1]], terms.node(value).op.level().unwrap_or(level))
    };
    let shared = values.iter().flat_map(|&value| innermost(value)).duplicates();
    let is_separate = values.iter().all_unique()
        && values.iter().all(|&value| {
            terms
                .depending_on(&[terms.node(value).args[1]], level)
                .iter()
                .all(|id| terms.node(*id).args.iter().all(|arg| !values.contains(arg)))
        });
    is_separate
        && (are_folds
            || shared.map(|id| own_cost(terms.node(id), |arg| terms.info(arg))).sum::<f64>() >= COSTLY)
}

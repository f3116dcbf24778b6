//! Placing what makes an array: one allocation, which inner maps and literals write their rows into.

use smallvec::smallvec;

use super::views::{self, Shortcut};
use super::{Placer, Slots};
use crate::ir::{Id, Node, Op, Order, Sink, Sinks};
use crate::runtime::{Scalar, Ty};
use crate::schedule::plan::*;

/// A row with more replaced elements than this is made apart, which keeps the search for its readers short.
const MOST_PATCHED: usize = 64;

/// The row of an array that a value is to be stored in.
#[derive(Clone)]
struct Destination {
    array: Var,
    indices: Vars,
}

impl Destination {
    fn at(&self, index: Var) -> Destination {
        Destination { array: self.array, indices: self.indices.iter().copied().chain([index]).collect() }
    }
}

impl Placer<'_> {
    fn allocate(
        &mut self,
        id: Id,
        ty: Ty,
        extents: Vars,
        value: Option<Var>,
        statements: &mut Vec<Statement>,
    ) -> Var {
        let site = self.graph.note(id).site;
        let array = self.assign(ty, Expression::Allocate { extents, value, within: None, site }, statements);
        self.variables[array].may_bypass_cache = value.is_none();
        array
    }

    pub(super) fn map(
        &mut self,
        id: Id,
        sinks: Sinks,
        statements: &mut Vec<Statement>,
        may_move: &mut bool,
    ) -> Slots {
        let [count, body, rows] = self.graph[id].args[..] else { unreachable!("verified") };
        let (count, rows) = (self.value(count), self.slots(rows));
        let mut rows = rows.into_iter().flatten();
        let mut extents =
            |round: Ty| [count].into_iter().chain(rows.by_ref().take(round.rank())).collect::<Vars>();
        let rounds = self.graph.slot_types(body);
        match views::shortcut(&mut self.graph, id) {
            // Making it again is no slower than the copy that a write to a hoisted one would need.
            Some(Shortcut::Fill(value)) => {
                *may_move = false;
                let value = self.value(value);
                smallvec![Some(self.allocate(
                    id,
                    self.graph.ty(id),
                    extents(rounds[0]),
                    Some(value),
                    statements
                ))]
            }
            Some(Shortcut::View { base, subscripts }) => {
                let mut subscript = |(start, motion): (Id, Option<(usize, Id)>)| {
                    (self.value(start), motion.map(|(axis, step)| (axis, self.value(step))))
                };
                let subscripts = subscripts.into_iter().map(&mut subscript).collect();
                let view = View { base: self.value(base), extents: extents(rounds[0]), subscripts };
                smallvec![Some(self.assign(self.graph.ty(id), Expression::View(view), statements))]
            }
            None => {
                let destination = |(sink, round): (Sink, Ty)| {
                    let array = (sink == Sink::Collect)
                        .then(|| self.allocate(id, sink.result(round), extents(round), None, statements))?;
                    Some(Destination { array, indices: Vars::new() })
                };
                let destinations: Vec<Option<Destination>> =
                    sinks.iter().zip(rounds).map(destination).collect();
                let mut totals = self.map_into(id, &destinations, false, statements).into_iter();
                destinations
                    .iter()
                    .map(|destination| destination.as_ref().map(|d| d.array).or_else(|| totals.next()))
                    .collect()
            }
        }
    }

    /// The loop of a map, with a destination for each sink that collects. Returns the folds' results.
    fn map_into(
        &mut self,
        id: Id,
        destinations: &[Option<Destination>],
        is_copy: bool,
        statements: &mut Vec<Statement>,
    ) -> Vec<Var> {
        let Node { op: Op::Map(level, sinks), args } = self.graph[id].clone() else {
            unreachable!("it is a map")
        };
        let count = self.value(args[0]);
        let index = self.open_loop(id, level, Order::Independent, Slots::new());
        let row = self.graph.chain_end(args[1]);
        let (outer, patched) = (self.deferred.clone(), self.patched_fill(row));
        self.deferred.extend(patched.iter().flatten());
        let end = self.steps(args[1]);
        let rounds = if sinks.single().is_some() { smallvec![end] } else { self.graph[end].args.clone() };
        let (mut terms, mut folds, mut stores) = (Slots::new(), vec![], vec![]);
        for ((sink, round), destination) in sinks.iter().zip(rounds).zip(destinations) {
            if let Sink::Fold(primitive) = sink {
                terms.push(Some(self.value(round)));
                folds.push((primitive, self.variables.add(self.graph.ty(round), None)));
            } else if let Some(destination) = destination {
                self.store(round, &destination.at(index), &mut stores);
            }
        }
        self.deferred = outer;
        self.here(stores);
        let body = self.close(Exit::Continue, &terms);
        let repeat = Loop { folds, is_copy, ..self.new_loop(id, index, count, Order::Independent, body) };
        self.close_loop(repeat, statements)
    }

    /// Computes a scalar or a row straight into its place.
    fn store(&mut self, id: Id, destination: &Destination, statements: &mut Vec<Statement>) {
        let id = self.steps(id);
        if !self.graph.ty(id).is_array() {
            let element = self.value(id);
            return statements.push(Statement::Store(
                Access::new(destination.array, destination.indices.clone()),
                element,
            ));
        }
        let is_new = self.known(id).is_none();
        match self.graph[id].op {
            Op::Set if is_new && self.deferred.contains(&id) => {
                self.store_patched(id, destination, statements)
            }
            Op::Pack if is_new => self.store_elements(id, destination, statements),
            Op::Map(_, Sinks::COLLECT) if is_new => {
                _ = self.map_into(id, &[Some(destination.clone())], false, statements)
            }
            _ => {
                self.value(id);
                let copy = views::elementwise_copy(&mut self.graph, id);
                self.map_into(copy, &[Some(destination.clone())], true, statements);
            }
        }
    }

    /// The nodes of a row that is filled and then has some elements replaced, if nothing else reads them.
    fn patched_fill(&mut self, row: Id) -> Option<Vec<Id>> {
        let older = |&id: &Id| (self.graph[id].op == Op::Set).then(|| self.graph[id].args[0]);
        let chain: Vec<Id> = std::iter::successors(Some(row), older).collect();
        let (&fill, sets) =
            chain.split_last().filter(|(_, sets)| (1..=MOST_PATCHED).contains(&sets.len()))?;
        let is_reader = |id: Id| {
            let Node { op, args } = &self.graph[id];
            !matches!(op, Op::Let) && !chain.contains(&id) && args.iter().any(|arg| sets.contains(arg))
        };
        let is_private = self.graph.ids().all(|id| id >= row || !is_reader(id));
        (is_private && matches!(views::shortcut(&mut self.graph, fill), Some(Shortcut::Fill(_))))
            .then_some(chain)
    }

    fn store_patched(&mut self, set: Id, destination: &Destination, statements: &mut Vec<Statement>) {
        let Node { op: Op::Set, args } = self.graph[set].clone() else {
            self.map_into(set, &[Some(destination.clone())], true, statements);
            return;
        };
        self.store_patched(args[0], destination, statements);
        let [ref indices @ .., element] = self.values(&args[1..])[..] else { unreachable!("verified") };
        let access = Access::new(destination.array, destination.indices.iter().chain(indices).copied());
        statements.push(Statement::Store(
            Access { is_speculative: self.graph.note(set).is_speculative, ..access },
            element,
        ));
    }

    fn store_elements(&mut self, pack: Id, destination: &Destination, statements: &mut Vec<Statement>) {
        for (element, position) in self.graph[pack].args.clone().into_iter().zip(0..) {
            let position = self.constant(Scalar::Int(position));
            self.store(element, &destination.at(position), statements);
        }
    }

    pub(super) fn pack(&mut self, id: Id, statements: &mut Vec<Statement>) -> Var {
        let (count, first, ty) = (self.graph[id].args.len(), self.graph[id].args[0], self.graph.ty(id));
        let first = self.value(first);
        let mut extents: Vars = smallvec![self.constant(Scalar::Int(count as i64))];
        extents
            .extend((1..ty.rank).map(|axis| self.assign_light(Ty::INT, Expression::Extent(first, axis - 1))));
        let array = self.allocate(id, ty, extents, None, statements);
        self.store_elements(id, &Destination { array, indices: Vars::new() }, statements);
        array
    }
}

//! Placing loops, with the work that was hoisted out of them.

use smallvec::smallvec;

use super::scopes::Role;
use super::{Placer, Slots};
use crate::ir::{Id, Level, Node, Op, Order, Primitive};
use crate::runtime::{Scalar, Ty};
use crate::schedule::plan::*;
use crate::stack::deeper;

impl Placer<'_> {
    /// Opens the scopes of a loop, and gives its index.
    pub(super) fn open_loop(&mut self, id: Id, level: Level, order: Order, phis: Slots) -> Var {
        let index = self.variables.add(Ty::INT, self.graph.note(id).index);
        self.scopes.open(Role::Entry);
        let round = self.scopes.open(Role::Round(level, order));
        phis.iter().flatten().chain([&index]).for_each(|&var| self.scopes.define(var, round));
        self.rounds.insert(round, (index, phis));
        index
    }

    /// Adds a loop whose round is closed, behind an entry test if work was hoisted out of it.
    pub(super) fn close_loop(&mut self, mut repeat: Loop, statements: &mut Vec<Statement>) -> Vec<Var> {
        let (mut entry, starts) = (self.scopes.close(), repeat.carried.clone());
        let is_entered =
            entry.is_empty() || self.variables.as_int(repeat.count).is_some_and(|count| count > 0);
        repeat.carried.iter_mut().for_each(|carried| carried.start = self.take(carried.start, &mut entry));
        let (results, count, folds) =
            (repeat.results().collect::<Vec<_>>(), repeat.count, repeat.folds.clone());
        entry.push(Statement::Loop(Box::new(repeat)));
        if is_entered {
            statements.extend(entry);
            return results;
        }
        let identity = |(primitive, result): (Primitive, Var)| {
            self.constant(primitive.identity(self.variables[result].ty.kind).expect("a fold"))
        };
        let unchanged: Vec<Var> =
            starts.iter().map(|carried| carried.start).chain(folds.into_iter().map(identity)).collect();
        let arms = [(entry, results.clone()), (vec![], unchanged)].map(|(mut statements, values)| {
            let values = values.into_iter().map(|var| self.take(var, &mut statements)).collect();
            Block { statements, exit: Exit::Yield, values }
        });
        let has_round = Expression::Apply(Primitive::Lt, smallvec![self.constant(Scalar::Int(0)), count]);
        let test = self.assign(Ty::BOOL, has_round, statements);
        let results: Vec<Var> =
            results.iter().map(|&var| self.variables.add(self.variables[var].ty, None)).collect();
        statements.push(Statement::If(Box::new(If {
            test,
            arms,
            results: results.clone(),
            is_entry_test: true,
        })));
        results
    }

    pub(super) fn new_loop(&self, id: Id, index: Var, count: Var, order: Order, body: Block) -> Loop {
        let (site, is_copy) = (self.graph.note(id).site, false);
        let is_endless = order != Order::Independent && self.variables.as_int(count) == Some(i64::MAX);
        Loop {
            index,
            count,
            order,
            carried: vec![],
            folds: vec![],
            body,
            site,
            is_endless,
            is_copy,
            guards: vec![],
            on_vectors: false,
            on_threads: false,
        }
    }

    pub(super) fn sequential_loop(
        &mut self,
        id: Id,
        level: Level,
        order: Order,
        statements: &mut Vec<Statement>,
    ) -> Slots {
        let [count, starts, body] = self.graph[id].args[..] else { unreachable!("verified") };
        let is_invariant = self.round_of(id) != self.scopes.innermost_round();
        self.leaving.extend(self.graph[starts].args.iter().filter(|_| is_invariant));
        let (count, starts) = (self.value(count), self.slots(starts));
        self.leaving.clear();
        let (phis, results) = (self.like(&starts), self.like(&starts));
        self.handed_on.extend(starts.iter().flatten());
        let index = self.open_loop(id, level, order, phis.clone());
        let body = self.round_end(body);
        let slots =
            itertools::izip!(starts.iter().flatten(), phis.iter().flatten(), results.iter().flatten());
        let carried = slots.map(|(&start, &phi, &result)| Carried { start, phi, result }).collect();
        let repeat = Loop { carried, ..self.new_loop(id, index, count, order, body) };
        let mut results = self.close_loop(repeat, statements).into_iter();
        starts.iter().map(|start| start.and_then(|_| results.next())).collect()
    }

    /// Closes the open scope with the rest of a round, so that each arm jumps where it is going.
    fn round_end(&mut self, id: Id) -> Block {
        let id = self.steps(id);
        let (test, arms) = if let Node { op: Op::If, args } = self.graph[id].clone() {
            let test = self.value(args[0]);
            let arm = |arm| {
                self.scopes.open(Role::Plain);
                deeper(|| self.round_end(arm))
            };
            (test, [args[1], args[2]].map(arm))
        } else {
            let mut nexts = self.slots(id);
            let goes_on = nexts.pop().flatten().expect("verified");
            if let Some(known) = self.variables[goes_on].constant {
                return self
                    .close(if known == Scalar::Bool(true) { Exit::Continue } else { Exit::Break }, &nexts);
            }
            let arm = |exit| {
                self.scopes.open(Role::Plain);
                self.close(exit, &nexts)
            };
            (goes_on, [Exit::Continue, Exit::Break].map(arm))
        };
        self.here([Statement::If(Box::new(If { test, arms, results: vec![], is_entry_test: false }))]);
        self.close(Exit::InArms, &[])
    }
}

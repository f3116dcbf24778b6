//! The values of a forward block that its reverse block reads: each is computed again, or kept.
//!
//! A value is computed again if that is cheap and its operands can be had. What a loop carries can always be
//! had, by keeping it, unless it is an array that is updated in place. Of those, the elements that were read
//! are kept, or what was made from them.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Sweep;
use super::extents::Equals;
use crate::autodiff::code::{Action, Block, Code, Statement, Var, VarSet, Vars, remove_checks};
use crate::autodiff::heaps;
use crate::ir::{Op, Order, Sink};
use crate::runtime::Routine;

/// Keeping a scalar is cheaper than an operation of this cost.
const COSTLY: u32 = 25;

/// How ready a block is to repeat work rather than keep its result.
#[derive(Clone, Copy, PartialEq)]
pub enum Thrift {
    /// Repeats all it can, so that its rounds stay apart and need no memory.
    Map,
    /// A round or a call: repeats work element by element, and any loop that would otherwise leave a tape.
    Loop,
    /// Repeats only a few instructions, since keeping costs nothing.
    Arm,
}

pub struct Residuals {
    repeated: Vec<Statement>,
    kept: Vars,
    /// The variables that the forward block defines.
    local: VarSet,
    equals: Equals,
    /// The statements that define a variable, to be written ahead of its first use.
    restorers: FxHashMap<Var, Vec<Statement>>,
}

impl Residuals {
    /// The caller will [restore](Residuals::restore) the `given` variables, and those that are kept.
    pub fn of(sweep: &Sweep, forward: &Block, reverse: &Block, thrift: Thrift, given: &[Var]) -> Residuals {
        let results = forward.statements.iter().flat_map(|statement| &statement.results);
        let order: Vars = forward.parameters.iter().chain(results).copied().collect();
        let local: VarSet = order.iter().copied().collect();
        let equals = sweep.equals.within(sweep.code, forward, &sweep.tests);
        let Sweep { volatile, tapes, .. } = sweep;
        let mut planner = Planner {
            volatile,
            tapes,
            forward,
            thrift,
            given,
            local: &local,
            equals: &equals,
            wanted: reverse.inputs(),
        };
        let (repeated, kept) = loop {
            // An array that is kept comes back in its shape, which is then wanted too.
            let (repeated, kept) = planner.plan();
            let extents = kept.iter().flat_map(|&var| sweep.code.shape(var));
            let extents: Vars = extents.filter(|extent| !planner.wanted.contains(extent)).collect();
            if extents.is_empty() {
                break (repeated, kept);
            }
            planner.wanted.extend(extents);
        };
        let mut repeated: Vec<Statement> =
            repeated.into_iter().map(|position| forward.statements[position].clone()).collect();
        remove_checks(&mut repeated);
        equals.apply(&mut repeated);
        Residuals {
            repeated,
            kept: order.into_iter().filter(|var| kept.contains(var)).collect(),
            local,
            equals,
            restorers: FxHashMap::default(),
        }
    }

    pub fn kept(&self) -> Vars {
        self.kept.clone()
    }

    pub fn is_local(&self, var: Var) -> bool {
        self.local.contains(&self.equals.earliest(var))
    }

    pub fn restore(&mut self, code: &mut Code, var: Var, value: impl FnOnce(&mut Code) -> Var) {
        code.open();
        let value = value(code);
        code.define(var, value);
        let mut statements = code.take();
        self.equals.apply(&mut statements);
        self.restorers.insert(var, statements);
    }

    /// The reverse block, after the statements that define what it reads.
    pub fn ahead_of(mut self, reverse: Block) -> Block {
        let mut statements = vec![];
        for statement in std::mem::take(&mut self.repeated) {
            self.provide(statement.inputs(), &mut statements);
            statement.results.iter().for_each(|result| _ = self.restorers.remove(result));
            statements.push(statement);
        }
        self.provide(reverse.inputs(), &mut statements);
        statements.extend(reverse.statements);
        Block { statements, ..reverse }
    }

    fn provide(&mut self, vars: Vars, statements: &mut Vec<Statement>) {
        for var in vars {
            for statement in self.restorers.remove(&var).into_iter().flatten() {
                self.provide(statement.inputs(), statements);
                statements.push(statement);
            }
        }
    }
}

struct Planner<'a> {
    volatile: &'a VarSet,
    tapes: &'a VarSet,
    forward: &'a Block,
    thrift: Thrift,
    given: &'a [Var],
    local: &'a VarSet,
    equals: &'a Equals,
    wanted: Vars,
}

impl Planner<'_> {
    /// The positions of the statements to repeat, and the variables to keep.
    fn plan(&self) -> (Vec<usize>, VarSet) {
        let sources = self.repeatable();
        let (mut pending, mut seen, mut repeated, mut kept) =
            (self.wanted.clone(), VarSet::default(), BTreeSet::new(), VarSet::default());
        while let Some(var) = pending.pop().map(|var| self.equals.earliest(var)) {
            if !self.local.contains(&var) || self.given.contains(&var) || !seen.insert(var) {
                continue;
            }
            match sources.get(&var) {
                Some(&position) if repeated.insert(position) => {
                    pending.extend(self.forward.statements[position].inputs())
                }
                Some(_) => {}
                None => _ = kept.insert(var),
            }
        }
        (repeated.into_iter().collect(), kept)
    }

    /// The variables that may be computed again, with the positions of their statements.
    fn repeatable(&self) -> FxHashMap<Var, usize> {
        let (wanted, mut sources): (VarSet, _) =
            (self.wanted.iter().copied().collect(), FxHashMap::default());
        let mut missing = VarSet::default();
        for (position, statement) in self.forward.statements.iter().enumerate() {
            let is_at_hand = |var: &Var| !missing.contains(var) && !self.volatile.contains(var);
            let is_worth_it = match statement.op() {
                Some(Op::Extent(_)) => sources.contains_key(&statement.operands[0]),
                _ => self.is_worth_repeating(statement, &wanted),
            };
            if is_worth_it
                && !statement.has_effects()
                && !heaps::records(statement)
                && statement.inputs().iter().all(is_at_hand)
            {
                sources.extend(statement.results.iter().map(|&result| (result, position)));
            } else if !matches!(statement.op(), Some(Op::Extent(_))) {
                missing.extend(
                    statement
                        .results
                        .iter()
                        .filter(|result| !wanted.contains(result) && !self.given.contains(result)),
                );
            }
        }
        sources
    }

    fn is_worth_repeating(&self, statement: &Statement, wanted: &VarSet) -> bool {
        let is_elementwise = |statement: &Statement| match statement.op() {
            Some(Op::Routine(routine)) => !matches!(
                routine,
                Routine::Product | Routine::Solve | Routine::Cholesky | Routine::Sort | Routine::ArgSort
            ),
            Some(Op::Loop(_, order)) => order == Order::Independent,
            Some(Op::Call(_)) => false,
            _ => statement.sink().is_none_or(|sink| sink == Sink::Collect),
        };
        let leaves_tape =
            || statement.results.iter().any(|result| wanted.contains(result) && self.tapes.contains(result));
        match (self.thrift, statement.action) {
            (Thrift::Map, _) | (_, Action::Copy | Action::Hold | Action::Graft) => true,
            (_, Action::Op(Op::Apply(primitive, _))) => primitive.cost() < COSTLY,
            (Thrift::Arm, _) => statement.op().is_some_and(Op::is_light),
            (Thrift::Loop, _) => statement.nested().all(is_elementwise) || leaves_tape(),
        }
    }
}

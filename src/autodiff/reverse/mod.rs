//! Reverse mode: the code runs forward, keeping what will be needed, and then its adjoint runs backward.
//!
//! ```text
//! for i in 0..n { s = s * x[i] }
//! ```
//! becomes
//! ```text
//! for i in 0..n { tape[i] = s; s = s * x[i] }
//! for i in n - 1..=0 by -1 { dx[i] += ds * tape[i]; ds = ds * x[i] }
//! ```
//!
//! The adjoint of a read is an increment, and that of a map is a loop of increments. The adjoint code simply
//! uses the variables of the forward code; where those are out of scope, [`residuals`] gets them back.

mod calls;
mod chunks;
mod control;
mod extents;
mod frames;
mod nests;
mod residuals;
mod tapes;

use rustc_hash::FxHashMap;

use super::code::{Action, Block, Code, Statement, Var, VarSet, Vars, remove_dead};
use super::flows::{self, Activity};
use super::heaps::{self, Heaps};
use super::partials::Partial;
use super::{Callees, Mode};
use crate::diagnostic::Result;
use crate::ir::{Op, Primitive};
use crate::runtime::{Kind, Routine};
use crate::stack::deeper;

/// The block with the adjoints of its parameters as further yields.
pub fn region(
    code: &mut Code,
    callees: &mut Callees,
    block: Block,
    results: &[Var],
    seeds: &[Var],
) -> Result<Block> {
    let activity = Activity::of(code, &block, &block.parameters, results, Some(seeds), Mode::Reverse);
    let mut sweep = Sweep::new(code, callees, activity, &block, &[]);
    let (inputs, seeds) = (block.parameters.clone(), results.iter().copied().zip(seeds.iter().copied()));
    let (mut block, reverse) = sweep.block(block, seeds.collect(), &inputs)?;
    block.yields.extend(sweep.follow_with(&mut block.statements, reverse));
    Ok(block)
}

struct Sweep<'a, 'c> {
    code: &'a mut Code,
    callees: &'a mut Callees<'c>,
    activity: Activity,
    volatile: VarSet,
    /// The sum of the contributions so far. A value that has none here has had none.
    adjoints: FxHashMap<Var, Var>,
    /// The adjoints that were made whole, and are not being added to in place.
    whole: VarSet,
    tests: extents::Tests,
    /// In the block being reversed.
    equals: extents::Equals,
    /// The arrays that hold what a loop has kept.
    tapes: VarSet,
    /// Whether the block being reversed is in a round or a recursion, and so may run many times.
    is_repeated: bool,
    /// As the forward pass leaves them.
    heaps: Heaps,
}

impl<'a, 'c> Sweep<'a, 'c> {
    fn new(
        code: &'a mut Code,
        callees: &'a mut Callees<'c>,
        activity: Activity,
        block: &Block,
        shared: &[Var],
    ) -> Self {
        let (volatile, heaps) = (flows::volatile(code, block, shared), heaps::fresh(code));
        Sweep {
            tests: extents::tests(code, block),
            equals: Default::default(),
            whole: VarSet::default(),
            is_repeated: false,
            code,
            callees,
            activity,
            volatile,
            adjoints: FxHashMap::default(),
            tapes: VarSet::default(),
            heaps,
        }
    }

    /// The block as it is to run forward, and one that takes the adjoints in `seeds` to those of `wanted`.
    fn block(&mut self, block: Block, seeds: Vec<(Var, Var)>, wanted: &[Var]) -> Result<(Block, Block)> {
        self.code.open();
        seeds.into_iter().for_each(|(var, seed)| self.accumulate(var, seed));
        self.finish_block(block, wanted)
    }

    /// [`Sweep::block`], where the reverse block is open and has been seeded.
    fn finish_block(&mut self, block: Block, wanted: &[Var]) -> Result<(Block, Block)> {
        let (mut pieces, equals) = (vec![], self.equals.within(self.code, &block, &self.tests));
        let outer = std::mem::replace(&mut self.equals, equals);
        for statement in block.statements.into_iter().rev() {
            pieces.push(deeper(|| self.statement(statement))?);
        }
        let adjoints = wanted.iter().map(|&var| self.take(var)).collect();
        let statements = pieces.into_iter().rev().flatten().collect();
        let mut reverse = self.code.close(vec![], adjoints);
        std::mem::replace(&mut self.equals, outer).apply(&mut reverse.statements);
        remove_dead(&mut reverse.statements, &mut reverse.yields.iter().copied().collect());
        Ok((Block { statements, ..block }, reverse))
    }

    /// Puts the reverse pass straight after the forward one, and returns what it yields.
    fn follow_with(&mut self, forward: &mut Vec<Statement>, reverse: Block) -> Vars {
        let empty = heaps::empty(self.code);
        let (filled, read) = (heaps::thread(self.code, forward, empty), self.heaps);
        self.code.append_to(forward, |code| {
            read.vars().into_iter().zip(filled.vars()).for_each(|(read, filled)| code.define(read, filled));
            code.extend(reverse.statements);
        });
        reverse.yields
    }

    /// Hands a value's adjoint over, as zeros if nothing has been added to it.
    fn take(&mut self, var: Var) -> Var {
        let known = self.adjoints.remove(&var);
        known.unwrap_or_else(|| self.code.zeros(Kind::Float, &self.code.shape(var)))
    }

    fn assign(&mut self, var: Var, adjoint: Var) {
        self.code.name_after(adjoint, "d_", var);
        self.adjoints.insert(var, adjoint);
    }

    fn accumulate(&mut self, var: Var, term: Var) {
        self.contribute(var, |_| term);
    }

    /// Adds a term, which is computed only if the value is active.
    fn contribute(&mut self, var: Var, term: impl FnOnce(&mut Code) -> Var) {
        if !self.activity.is_active(var) {
            return;
        }
        let term = term(self.code);
        let total = match self.adjoints.get(&var).copied() {
            None => term,
            Some(old) if !self.code.is_array(var) || self.whole.contains(&old) => {
                self.code.sum(&self.code.shape(var), old, term)
            }
            Some(_) => return self.scatter(var, &[], &mut |code, at| code.get(term, at)),
        };
        self.assign(var, total);
    }

    /// [`Sweep::accumulate`] for a new array, to which more is best added by making another.
    fn accumulate_whole(&mut self, var: Var, term: Var) {
        let is_whole = self.adjoints.get(&var).is_none_or(|old| self.whole.contains(old));
        self.accumulate(var, term);
        self.whole.extend(self.adjoints.get(&var).filter(|_| is_whole));
    }

    /// Adds to the part of an array's adjoint that lies at `indices`.
    fn scatter(&mut self, array: Var, indices: &[Var], term: &mut dyn FnMut(&mut Code, &[Var]) -> Var) {
        let (old, shape) = (self.take(array), self.code.shape(array));
        let new = self.code.increment(old, indices, &shape[indices.len()..], term);
        self.assign(array, new);
    }

    /// Writes the adjoint of a statement, and returns what is to run in its place in the forward pass.
    fn statement(&mut self, statement: Statement) -> Result<Vec<Statement>> {
        if statement.action == Action::Hold
            || !statement.results.iter().any(|result| self.adjoints.contains_key(result))
        {
            return Ok(vec![statement]);
        }
        self.code.note_like(&statement);
        match statement.op() {
            Some(Op::If) => return self.branch(statement),
            Some(Op::Map(..)) if self.transposes(&statement)? => return Ok(vec![statement]),
            Some(Op::Map(..) | Op::Loop(..)) => return self.rounds(statement),
            Some(Op::Call(callee)) => return self.call(callee, statement),
            _ => {}
        }
        let adjoint = self.take(statement.results[0]);
        self.plain(&statement, adjoint);
        Ok(vec![statement])
    }

    fn plain(&mut self, statement: &Statement, adjoint: Var) {
        let operands = &statement.operands[..];
        match statement.action {
            Action::Graft => self.accumulate(operands[1], adjoint),
            Action::Copy | Action::Op(Op::Mark(_)) => self.accumulate(operands[0], adjoint),
            Action::Op(Op::Get) => {
                self.scatter(operands[0], &operands[1..], &mut |code, at| code.get(adjoint, at))
            }
            Action::Op(Op::Set) | Action::Increment(_) => self.write(statement, adjoint),
            Action::Op(Op::Pack) => {
                for (&element, position) in operands.iter().zip(0..) {
                    let position = self.code.int(position);
                    self.contribute(element, |code| code.get(adjoint, &[position]));
                }
            }
            Action::Op(Op::Routine(routine)) => {
                self.routine(routine, operands[0], operands[operands.len().min(2) - 1], adjoint)
            }
            _ => {
                let is_masked = self.activity.is_masked(statement.results[0]);
                for (position, &operand) in operands.iter().enumerate() {
                    self.contribute(operand, |code| {
                        Partial::of(code, statement, position).apply(code, adjoint, is_masked)
                    });
                }
            }
        }
    }

    /// The value gets the element's adjoint. The old array gets the rest, and that too unless it was replaced.
    fn write(&mut self, statement: &Statement, adjoint: Var) {
        let [array, ref indices @ .., value] = statement.operands[..] else {
            unreachable!("a write has a value")
        };
        let subtracts = matches!(statement.action, Action::Increment(Op::Apply(Primitive::Sub, _)));
        self.contribute(value, |code| {
            let element = code.get(adjoint, indices);
            if subtracts { code.apply(Primitive::Neg, &[element]) } else { element }
        });
        let zero = self.code.float(0.0);
        self.contribute(array, |code| {
            if statement.op().is_some() { code.set(adjoint, indices, zero) } else { adjoint }
        });
    }

    fn routine(&mut self, routine: Routine, a: Var, b: Var, adjoint: Var) {
        let (left, right, zero) = (self.code.shape(a), self.code.shape(b), self.code.int(0));
        match routine {
            Routine::Reshape => {
                self.contribute(a, |code| code.routine(routine, &[&[adjoint], &left[..]].concat()))
            }
            Routine::Append | Routine::Tape => {
                let tail = if routine == Routine::Tape { Code::unflatten } else { Code::slice };
                self.contribute(b, |code| tail(code, adjoint, left[0], &right));
                self.contribute(a, |code| code.slice(adjoint, zero, &left));
            }
            Routine::Solve => self.contribute(b, |code| {
                let transposed = code.transpose(a);
                code.routine(routine, &[transposed, adjoint])
            }),
            Routine::Product => self.product(a, b, adjoint),
            _ => unreachable!("the prelude declares its derivative"),
        }
    }

    /// A matrix beside a vector gets an outer product, which is added without being stored.
    fn product(&mut self, a: Var, b: Var, adjoint: Var) {
        for (operand, other, is_left) in [(a, b, true), (b, a, false)] {
            let in_order = |own: Var, other: Var| if is_left { [own, other] } else { [other, own] };
            if self.code.ty(other).rank == 2 {
                self.contribute(operand, |code| {
                    let transposed = code.transpose(other);
                    code.routine(Routine::Product, &in_order(adjoint, transposed))
                });
            } else if self.activity.is_active(operand) {
                let [column, row] = in_order(adjoint, other);
                self.scatter(operand, &[], &mut |code, at| {
                    let factors = [code.get(column, &at[..1]), code.get(row, &at[1..])];
                    code.apply(Primitive::Mul, &factors)
                });
            }
        }
    }
}

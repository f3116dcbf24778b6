//! The adjoints of branches, loops and maps, which carry those of the active values that they read.

use super::chunks::Chunks;
use super::residuals::{Residuals, Thrift};
use super::tapes::Recording;
use super::{Sweep, tapes};
use crate::autodiff::code::{Block, Code, Statement, Var, Vars};
use crate::diagnostic::Result;
use crate::ir::{Op, Order, Primitive, Sink};
use crate::runtime::{Routine, Scalar, Ty};

impl Sweep<'_, '_> {
    /// The active values from outside that some blocks use.
    fn read_by(&self, blocks: &[Block]) -> Vars {
        let mut read: Vars =
            blocks.iter().flat_map(Block::inputs).filter(|&var| self.activity.is_active(var)).collect();
        read.sort();
        read.dedup();
        read
    }

    /// The reverse pass takes the same arm. What it needs from there becomes a further result of the branch.
    pub(super) fn branch(&mut self, mut branch: Statement) -> Result<Vec<Statement>> {
        let read = self.read_by(&branch.blocks);
        let seeds: Vec<Option<Var>> =
            branch.results.iter().map(|result| self.adjoints.remove(result)).collect();
        let before: Vec<(Var, Var)> =
            read.iter().filter_map(|&var| Some((var, *self.adjoints.get(&var)?))).collect();
        let mut reversed = vec![];
        for arm in std::mem::take(&mut branch.blocks) {
            self.adjoints.extend(before.iter().copied());
            let seeds =
                arm.yields.iter().zip(&seeds).filter_map(|(&value, &seed)| Some((value, seed?))).collect();
            let (forward, reverse) = self.block(arm, seeds, &read)?;
            reversed.push((Residuals::of(self, &forward, &reverse, Thrift::Arm, &[]), reverse));
            branch.blocks.push(forward);
        }
        let mut added = vec![];
        for (arm, (residuals, _)) in reversed.iter_mut().enumerate() {
            for kept in residuals.kept() {
                let result = self.export(&mut branch, arm, kept, residuals);
                self.tapes.extend(self.tapes.contains(&kept).then_some(result));
                added.push(result);
            }
        }
        let arms: Vec<Block> =
            reversed.into_iter().map(|(residuals, reverse)| residuals.ahead_of(reverse)).collect();
        let adjoints = self.code.branch(branch.operands[0], arms.try_into().expect("two arms"));
        read.into_iter().zip(adjoints).for_each(|(var, adjoint)| self.assign(var, adjoint));
        Ok(self.code.measuring(branch, &added))
    }

    /// Makes a value of one arm a result. What may be a view of a volatile array is copied, to let go of that.
    fn export(&mut self, branch: &mut Statement, arm: usize, kept: Var, residuals: &mut Residuals) -> Var {
        let (ty, block) = (self.code.ty(kept), &mut branch.blocks[arm]);
        let definition = block.statements.iter().find(|statement| statement.results.contains(&kept));
        let is_copied = ty.is_array()
            && ty != Ty::TEXT
            && definition.is_some_and(|made| made.inputs().iter().any(|var| self.volatile.contains(var)));
        let (empty, zero, one) = (
            self.code.blank(if is_copied { ty.with_rank(1) } else { ty }),
            self.code.int(0),
            self.code.int(1),
        );
        let mut yields = [empty; 2];
        yields[arm] = if is_copied {
            self.code.insert_after(block, kept, |code| code.routine(Routine::Tape, &[empty, kept, one]))
        } else {
            kept
        };
        let result = self.code.add_result(branch, yields);
        residuals.restore(self.code, kept, |code| {
            if is_copied { code.unflatten(result, zero, &code.shape(kept)) } else { result }
        });
        result
    }

    /// A loop that runs the rounds' adjoints, last first unless they are independent.
    pub(super) fn rounds(&mut self, mut binder: Statement) -> Result<Vec<Statement>> {
        let (read, phis) = (self.read_by(&binder.blocks), &binder.blocks[0].parameters[1..]);
        let slots: Vec<usize> = (0..phis.len()).filter(|&slot| self.activity.is_active(phis[slot])).collect();
        let firsts: Vars = slots.iter().map(|&slot| binder.operands[1 + slot]).collect();
        let lasts = slots.iter().map(|&slot| binder.results[slot]).chain(read.iter().copied());
        let mut starts: Vars = lasts.map(|var| self.take(var)).collect();
        // In a loop, arrays of their own could cost the chunks more than the work that they share.
        let chunks = (binder.sink().is_some() && !self.is_repeated)
            .then(|| Chunks::of(self.code, &binder, &read))
            .flatten();

        let (mut residuals, mut reverse) = self.round(&mut binder, &slots, &read, &starts)?;
        let (index, step) = (binder.blocks[0].parameters[0], reverse.parameters[0]);
        let is_ordered = matches!(binder.op(), Some(Op::Loop(_, order)) if order != Order::Independent);
        let Recording { statements, rounds, frames } = tapes::record(self, binder, &mut residuals)?;
        residuals.restore(self.code, index, |code| {
            if is_ordered || frames.is_some() { from_last(code, step, rounds) } else { step }
        });
        if let Some([start, phi, next]) = frames {
            starts.push(start);
            reverse.parameters.push(phi);
            reverse.yields.push(next);
        }
        reverse.yields.push(self.code.constant(Scalar::Bool(true)));

        let reverse = residuals.ahead_of(reverse);
        let totals = match chunks.filter(|_| frames.is_none()) {
            Some(chunks) => chunks.repeat(self.code, rounds, &read, starts, reverse),
            None => self.code.repeat(Order::Sequential, rounds, starts, reverse),
        };
        read.into_iter().zip(&totals[slots.len()..]).for_each(|(var, &total)| self.assign(var, total));
        firsts.into_iter().zip(totals).for_each(|(first, total)| self.accumulate(first, total));
        Ok(statements)
    }

    /// The reverse of one round, which takes its own index, and the adjoints of the slots and of what is read.
    fn round(
        &mut self,
        binder: &mut Statement,
        slots: &[usize],
        read: &[Var],
        starts: &[Var],
    ) -> Result<(Residuals, Block)> {
        let (stored, round) = (binder.costly_element(), binder.blocks.remove(0));
        let (index, adjoints): (Var, Vars) =
            (round.parameters[0], starts.iter().map(|&start| self.code.like(start)).collect());
        let carried: Vars =
            slots.iter().map(|&slot| round.parameters[1 + slot]).chain(read.iter().copied()).collect();
        self.code.open();
        read.iter().zip(&adjoints[slots.len()..]).for_each(|(&var, &adjoint)| self.assign(var, adjoint));
        slots
            .iter()
            .zip(&adjoints)
            .for_each(|(&slot, &adjoint)| self.accumulate(round.yields[slot], adjoint));
        if let Some(sink) = binder.sink() {
            let whole = self.take(binder.results[0]);
            self.contribute(round.yields[0], |code| {
                if sink == Sink::Collect { code.get(whole, &[index]) } else { whole }
            });
        }
        let was_repeated = std::mem::replace(&mut self.is_repeated, true);
        let (forward, reverse) = self.finish_block(round, &carried)?;
        self.is_repeated = was_repeated;

        let thrift = if binder.sink().is_some() { Thrift::Map } else { Thrift::Loop };
        let mut residuals =
            Residuals::of(self, &forward, &reverse, thrift, &[&[index], stored.as_slice()].concat());
        if let Some(element) = stored {
            residuals.restore(self.code, element, |code| code.get(binder.results[0], &[index]));
        }
        binder.blocks.push(forward);
        Ok((residuals, Block { parameters: [vec![self.code.fresh(Ty::INT)], adjoints].concat(), ..reverse }))
    }
}

fn from_last(code: &mut Code, step: Var, rounds: Var) -> Var {
    let one = code.int(1);
    let last = code.apply(Primitive::Sub, &[rounds, one]);
    code.apply(Primitive::Sub, &[last, step])
}

//! The adjoints of branches, loops and maps, which carry those of the active values that they read.

use super::residuals::{Residuals, Thrift};
use super::{Sweep, tapes};
use crate::autodiff::code::{Block, Statement, Var, Vars};
use crate::diagnostic::Result;
use crate::ir::{Op, Order, Primitive, Sink};
use crate::runtime::{Scalar, Ty};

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
                let mut yields = [self.code.blank(self.code.ty(kept)); 2];
                yields[arm] = kept;
                let result = self.code.add_result(&mut branch, yields);
                residuals.restore(self.code, kept, |_| result);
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

    /// A loop that runs the rounds' adjoints, last first unless they are independent.
    pub(super) fn rounds(&mut self, mut binder: Statement) -> Result<Vec<Statement>> {
        let (read, stored) = (self.read_by(&binder.blocks), binder.costly_element());
        let round = binder.blocks.remove(0);
        let (index, phis) = (round.parameters[0], round.parameters[1..].to_vec());
        let slots: Vec<usize> = (0..phis.len()).filter(|&slot| self.activity.is_active(phis[slot])).collect();
        let carried: Vars = slots.iter().map(|&slot| phis[slot]).chain(read.iter().copied()).collect();
        let starts = slots.iter().map(|&slot| binder.results[slot]).chain(read.iter().copied());
        let starts: Vars = starts.map(|var| self.take(var)).collect();
        let adjoints: Vars = starts.iter().map(|&start| self.code.like(start)).collect();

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
        let (forward, mut reverse) = self.finish_block(round, &carried)?;

        let thrift = if binder.sink().is_some() { Thrift::Map } else { Thrift::Loop };
        let mut residuals =
            Residuals::of(self, &forward, &reverse, thrift, &[&[index], stored.as_slice()].concat());
        stored.into_iter().for_each(|element| {
            residuals.restore(self.code, element, |code| code.get(binder.results[0], &[index]))
        });
        let (firsts, is_ordered) = (
            binder.operands.clone(),
            matches!(binder.op(), Some(Op::Loop(_, order)) if order != Order::Independent),
        );
        binder.blocks.push(forward);
        let (forward, count) = tapes::record(self, binder, &mut residuals)?;
        let step = self.code.fresh(Ty::INT);
        residuals.restore(self.code, index, |code| {
            let one = code.int(1);
            let last = code.apply(Primitive::Sub, &[count, one]);
            if is_ordered { code.apply(Primitive::Sub, &[last, step]) } else { step }
        });
        reverse.parameters = [vec![step], adjoints].concat();
        reverse.yields.push(self.code.constant(Scalar::Bool(true)));

        let totals = self.code.repeat(Order::Sequential, count, starts, residuals.ahead_of(reverse));
        read.into_iter().zip(&totals[slots.len()..]).for_each(|(var, &total)| self.assign(var, total));
        slots.into_iter().zip(totals).for_each(|(slot, total)| self.accumulate(firsts[1 + slot], total));
        Ok(forward)
    }
}

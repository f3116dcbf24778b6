//! Forward mode in many directions, which share one run of the function.
//!
//! The tangents of a value are the rows of a table. The function runs as it is, and after each stretch of it
//! one loop over the directions takes the tables from the start of that stretch to its end. A costly loop
//! ends a stretch and carries tables itself, so that in each round the directions are innermost:
//!
//! ```text
//! for t in 0..n { h = tanh(w @ h); dh = [(1.0 - h * h) * (w @ row) for row in dh] }
//! ```

use rustc_hash::FxHashMap;

use super::Forward;
use crate::autodiff::code::{Block, Statement, Var, VarSet, Vars, remove_checks};
use crate::autodiff::flows;
use crate::diagnostic::Result;
use crate::ir::{Op, Order};
use crate::runtime::{Kind, Scalar, Ty};
use crate::stack::deeper;

/// A loop is cheaper to repeat for each direction than to give tables, unless it has an operation of this cost.
const COSTLY: u32 = 25;

pub struct Directions<'f, 'a, 'c> {
    forward: &'f mut Forward<'a, 'c>,
    count: Var,
    /// A value that has none here has the tangent 0 in every direction.
    tables: FxHashMap<Var, Var>,
    volatile: VarSet,
}

impl<'f, 'a, 'c> Directions<'f, 'a, 'c> {
    /// What `forward` has for the tangents of the block's parameters are their tables.
    pub fn new(forward: &'f mut Forward<'a, 'c>, count: Var, block: &Block) -> Self {
        let (tables, volatile) =
            (std::mem::take(&mut forward.tangents), flows::volatile(forward.code, block, &[]));
        let mut this = Directions { forward, count, tables: FxHashMap::default(), volatile };
        tables.into_iter().for_each(|(var, table)| this.assign(var, table));
        this
    }

    /// The block with the tables of `results` as further yields.
    pub fn block(&mut self, block: Block, results: &[Var]) -> Result<Block> {
        let mut last_uses: FxHashMap<Var, usize> = FxHashMap::default();
        for (position, statement) in block.statements.iter().enumerate() {
            last_uses.extend(statement.inputs().into_iter().map(|var| (var, position)));
        }
        last_uses.extend(results.iter().map(|&var| (var, usize::MAX)));
        self.forward.code.open();
        let (mut stretch, end) = (vec![], block.statements.len());
        for (position, statement) in block.statements.into_iter().enumerate() {
            if self.carries_tables(&statement) {
                self.stretch(std::mem::take(&mut stretch), |var| last_uses.get(&var) >= Some(&position))?;
                deeper(|| self.repeat(statement))?;
            } else {
                stretch.push(statement);
            }
        }
        self.stretch(stretch, |var| last_uses.get(&var) >= Some(&end))?;
        let tables: Vars = results.iter().map(|&result| self.table(result)).collect();
        Ok(self.forward.code.close(block.parameters, [block.yields, tables].concat()))
    }

    /// A round that updates an array in place would pay for all of its table, so such a loop is repeated instead.
    fn carries_tables(&self, statement: &Statement) -> bool {
        let is_costly = |inner: &Statement| match inner.op() {
            Some(Op::Apply(primitive, _)) => primitive.cost() >= COSTLY,
            op => matches!(op, Some(Op::Loop(..) | Op::Call(_) | Op::Routine(_))),
        };
        matches!(statement.op(), Some(Op::Loop(..)))
            && self.forward.activity.concerns(statement)
            && statement.blocks[0].parameters.iter().all(|phi| !self.volatile.contains(phi))
            && statement.nested().skip(1).any(is_costly)
    }

    fn shape(&self, var: Var) -> Vars {
        [vec![self.count], self.forward.code.shape(var)].concat()
    }

    fn table(&mut self, var: Var) -> Var {
        self.tables
            .get(&var)
            .copied()
            .unwrap_or_else(|| self.forward.code.zeros(Kind::Float, &self.shape(var)))
    }

    fn assign(&mut self, var: Var, table: Var) {
        self.forward.code.measure(table, self.shape(var).into_iter().map(Some).collect());
        self.forward.code.name_after(table, "d_", var);
        self.tables.insert(var, table);
    }

    /// Gives a value a table that a loop is about to define.
    fn declare(&mut self, var: Var) -> Var {
        let table = self.forward.code.fresh(Ty::FLOAT.with_rank(self.shape(var).len()));
        self.assign(var, table);
        table
    }

    fn repeat(&mut self, mut repeat: Statement) -> Result<()> {
        let mut round = repeat.blocks.remove(0);
        let slots = (0..repeat.results.len())
            .filter(|slot| self.forward.activity.is_active(round.parameters[1 + slot]));
        let slots: Vec<usize> = slots.collect();
        for slot in &slots {
            repeat.operands.push(self.table(repeat.operands[1 + slot]));
            round.parameters.push(self.declare(round.parameters[1 + slot]));
        }
        let (goes_on, nexts): (_, Vars) =
            (round.yields.pop(), slots.iter().map(|&slot| round.yields[slot]).collect());
        repeat.blocks.push(self.block(round, &nexts)?);
        repeat.blocks[0].yields.extend(goes_on);
        slots.into_iter().for_each(|slot| repeat.results.push(self.declare(repeat.results[slot])));
        self.forward.code.extend([repeat]);
        Ok(())
    }

    /// Writes some statements, and then the loop that makes the tables of those results that are still needed.
    fn stretch(&mut self, mut statements: Vec<Statement>, is_needed: impl Fn(Var) -> bool) -> Result<()> {
        self.forward.code.extend(statements.iter().cloned());
        remove_checks(&mut statements);
        statements.retain(|statement| self.forward.activity.concerns(statement));
        let made = statements.iter().flat_map(|statement| statement.results.iter().copied());
        let made: Vars = made
            .filter(|&var| {
                self.forward.activity.is_active(var) && is_needed(var) && !self.tables.contains_key(&var)
            })
            .collect();
        let starts: Vars = made.iter().map(|&var| self.table(var)).collect();

        self.forward.code.open();
        let (direction, code) = (self.forward.code.fresh(Ty::INT), &mut *self.forward.code);
        let phis: Vars = starts.iter().map(|&start| code.like(start)).collect();
        for var in statements.iter().flat_map(Statement::inputs) {
            let row = self.tables.get(&var).map(|&table| self.forward.code.get(table, &[direction]));
            row.into_iter().for_each(|row| self.forward.assign(var, row));
        }
        statements.into_iter().try_for_each(|statement| self.forward.again(statement))?;
        let store = |(&var, &phi): (&Var, &Var)| {
            let row = self.forward.tangent(var);
            self.forward.code.store(phi, direction, row)
        };
        let mut nexts: Vars = made.iter().zip(&phis).map(store).collect();
        nexts.push(self.forward.code.constant(Scalar::Bool(true)));
        let round = self.forward.code.close([vec![direction], phis].concat(), nexts);
        let tables = self.forward.code.repeat(Order::Independent, self.count, starts, round);
        made.into_iter().zip(tables).for_each(|(var, table)| self.assign(var, table));
        Ok(())
    }
}

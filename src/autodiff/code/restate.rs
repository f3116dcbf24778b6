//! Operations that have no derivative rule of their own, restated in terms of those that have.
//!
//! Each keeps its value, and is [grafted](Action::Graft) onto a shadow that has the right derivative.
//! Nothing needs the shadow's own value, so it is never computed.

use super::{Action, Block, Code, Statement, Var, remove_checks};
use crate::autodiff::Mode;
use crate::ir::{Math, Op, Order, Primitive, Sink};
use crate::runtime::{Kind, Routine, Ty};

/// Gives the term of the sum at some indices, for some round of it.
type Term<'a> = &'a mut dyn FnMut(&mut Code, &[Var], &[Var]) -> Var;

impl Code {
    /// Writes a map, as a loop where the order of its rounds has come to matter.
    pub(super) fn restate_map(&mut self, mut map: Statement, mode: Mode) -> Var {
        let types = self.result_types(&map);
        let calls = map.nested().any(|statement| matches!(statement.op(), Some(Op::Call(_))));
        let is_light = map.blocks[0].statements.iter().all(|statement| statement.blocks.is_empty());
        let is_float = self.is_float(map.blocks[0].yields[0]);
        let is_loop = match map.sink().expect("it is a map") {
            _ if !is_float => false,
            _ if calls || mode == Mode::Trace => true,
            Sink::Fold(Primitive::Mul) => true,
            Sink::Fold(Primitive::Min | Primitive::Max) if is_light => return self.extremum(map),
            Sink::Fold(primitive) => primitive != Primitive::Add,
            Sink::Collect => false,
        };
        if is_loop {
            map.results = vec![self.fresh(types[0])];
            self.measure(map.results[0], map.operands.iter().copied().map(Some).collect());
            map = self.as_loop(map);
        }
        self.write(map, &types)[0]
    }

    /// The least or greatest term has the derivative of the first term that equals it.
    fn extremum(&mut self, map: Statement) -> Var {
        let (count, mut round) = (map.operands[0], map.blocks[0].clone());
        let (best, index, term) = (self.write(map, &[Ty::FLOAT])[0], round.parameters[0], round.yields[0]);
        remove_checks(&mut round.statements);
        let mut search = round.clone();
        search.yields[0] = self.append_to(&mut search.statements, |code| {
            let tests = [code.apply(Primitive::Eq, &[term, best]), code.apply(Primitive::Ne, &[term, term])];
            let is_best = code.apply(Primitive::Or, &tests);
            code.apply(Primitive::Select, &[is_best, index, count])
        });
        let position = self.map(Sink::Fold(Primitive::Min), &[count], search);
        self.open();
        self.define(index, position);
        self.extend(round.statements);
        let found = self.close(vec![], vec![term]);
        let none = Block { yields: vec![self.float(0.0)], ..Block::default() };
        let is_found = self.apply(Primitive::Lt, &[position, count]);
        let shadow = self.branch(is_found, [found, none])[0];
        self.act(Action::Graft, &[best, shadow])
    }

    pub(super) fn restate_routine(
        &mut self,
        routine: Routine,
        operands: &[Var],
        result: Var,
        mode: Mode,
    ) -> Var {
        let shadow = match (routine, operands) {
            (Routine::Product | Routine::Solve, &[a, b]) if mode == Mode::Trace => {
                self.mixture(routine, a, b, result)
            }
            (Routine::Solve, &[a, b]) => self.refinement(a, b, result),
            _ => return result,
        };
        self.act(Action::Graft, &[result, shadow])
    }

    /// `a⁻¹ (b - a x)`, in which only the bracket varies.
    fn refinement(&mut self, a: Var, b: Var, x: Var) -> Var {
        let [fixed_a, fixed_x] = [a, x].map(|var| self.act(Action::Hold, &[var]));
        let product = self.routine(Routine::Product, &[a, fixed_x]);
        let residual = self.combine(Op::Apply(Primitive::Sub, Math::Derived), &self.shape(b), [b, product]);
        self.routine(Routine::Solve, &[fixed_a, residual])
    }

    /// Sums in which each element depends on all that the routine's does: a column of `b`, and a row or all of `a`.
    fn mixture(&mut self, routine: Routine, a: Var, b: Var, result: Var) -> Var {
        let (left, right) = (self.shape(a), self.shape(b));
        let kept = if routine == Routine::Product { left.len() - 1 } else { 0 };
        let rows = self.sequentially(&left[..kept], &left[kept..], &mut |code, row, at| {
            code.get(a, &[row, at].concat())
        });
        let columns = self.sequentially(&right[1..], &right[..1], &mut |code, column, at| {
            code.get(b, &[at, column].concat())
        });
        self.sequentially(&self.shape(result), &[], &mut |code, at, _| {
            let parts = [code.get(rows, &at[..kept]), code.get(columns, &at[at.len() + 1 - right.len()..])];
            code.apply(Primitive::Add, &parts)
        })
    }

    /// An array of sums, made by loops that run in order.
    fn sequentially(&mut self, shape: &[Var], summed: &[Var], term: Term) -> Var {
        let (one, zero) = (self.int(1), self.int(0));
        let totals = self.zeros(Kind::Float, &[&[one], shape].concat());
        let totals = self.update(
            totals,
            &[shape, summed].concat(),
            Order::Sequential,
            &mut vec![],
            &mut |code, totals, at| {
                let (kept, rest) = at.split_at(shape.len());
                let element = term(code, kept, rest);
                code.increment(totals, &[&[zero], kept].concat(), &[], &mut |_, _| element)
            },
        );
        self.get(totals, &[zero])
    }

    /// Makes each extent that a loop's rounds keep the one that it starts with.
    pub(super) fn settle_extents(&mut self, starts: &[Var], round: &mut Block) {
        for ((&start, &phi), &next) in starts.iter().zip(&round.parameters[1..]).zip(&round.yields) {
            let extents = itertools::izip!(self.shape(start), self.shape(phi), self.shape(next)).enumerate();
            for (axis, (first, own, _)) in
                extents.filter(|(_, (first, own, next))| next == own || next == first)
            {
                let measuring = round.statements.iter_mut().find(|statement| statement.results == [own]);
                *measuring.expect("a phi is measured") = Statement::new(Action::Copy, vec![first], vec![own]);
                self.variable_mut(phi).shape[axis] = first;
            }
        }
    }
}

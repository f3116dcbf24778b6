//! The adjoint of a nest of maps is a nest of maps again, one for each read that meets no element twice.
//!
//! ```text
//! c = [sum(a[i, k] * b[k, j] for k in 0..p) for i in 0..m, j in 0..n]
//! ```
//! gives
//! ```text
//! db = [sum(dc[i, j] * a[i, k] for i in 0..m) for k in 0..p, j in 0..n]
//! ```
//!
//! Every element-wise operation, slice, repetition, transpose and reduction is such a nest.

use itertools::{Itertools, izip};

use super::Sweep;
use crate::autodiff::code::{Block, Code, Statement, Var, Vars, remove_checks};
use crate::diagnostic::Result;
use crate::ir::{Op, Order, Primitive, Sink};

/// Each read repeats the nest's work, which is worth it only up to this many statements in all.
const MOST_REPEATED: usize = 400;

struct Nest {
    /// The index and the count of each map.
    axes: Vec<(Var, Var)>,
    /// The indices of those that collect, which come first.
    collected: Vars,
    /// The statements of all rounds, as if they stood in the innermost.
    body: Block,
    /// The element, if it is better read from the result.
    stored: Option<Var>,
}

/// An active value from outside the nest, as the body sees it.
struct Read {
    source: Var,
    element: Var,
    indices: Vars,
    /// For each index that moves, the index and the count of the map that it moves with.
    axes: Vec<(Var, Var)>,
    /// It reads each element of its array.
    is_whole: bool,
}

impl Sweep<'_, '_> {
    /// Writes the adjoint of a map if it is such a nest, and tells whether it was.
    pub(super) fn transposes(&mut self, map: &Statement) -> Result<bool> {
        let Some((nest, reads)) =
            self.nest(map).and_then(|nest| self.reads(&nest).map(|reads| (nest, reads)))
        else {
            return Ok(false);
        };
        let adjoint = self.take(map.results[0]);
        for read in reads {
            let term = self.gather(&nest, &read, [map.results[0], adjoint])?;
            if read.is_whole {
                self.accumulate_whole(read.source, term)
            } else {
                self.patch(&nest, &read, term)
            }
        }
        Ok(true)
    }

    fn nest(&self, map: &Statement) -> Option<Nest> {
        let (mut nest, mut map) =
            (Nest { axes: vec![], collected: vec![], body: Block::default(), stored: None }, map);
        loop {
            let (sink, round, count) = (map.sink()?, &map.blocks[0], map.operands[0]);
            let is_rectangular =
                nest.axes.iter().all(|&(index, _)| self.code.depth(count) < self.code.depth(index));
            nest.axes.push((round.parameters[0], count));
            nest.collected.extend((sink == Sink::Collect).then_some(round.parameters[0]));
            let (inner, scalars): (Vec<_>, Vec<_>) =
                round.statements.iter().partition(|statement| !statement.blocks.is_empty());
            let is_scalar = |statement: &&Statement| {
                statement.op().is_some_and(|op| op.is_light() || matches!(op, Op::Check(..)))
                    && statement.results.iter().all(|&result| !self.code.is_array(result))
            };
            (is_rectangular && scalars.iter().all(is_scalar)).then_some(())?;
            nest.body.statements.extend(scalars.into_iter().cloned());
            match inner[..] {
                [] if !self.code.is_array(round.yields[0]) => {
                    remove_checks(&mut nest.body.statements);
                    nest.body.yields = round.yields.clone();
                    return Some(Nest { stored: map.costly_element(), ..nest });
                }
                [only]
                    if only.results == round.yields && round.statements.last()?.results == only.results =>
                {
                    map = only
                }
                _ => return None,
            }
        }
    }

    /// `None` unless each active read has a map for each index that moves, and each volatile array is read whole.
    fn reads(&self, nest: &Nest) -> Option<Vec<Read>> {
        let scalars = nest
            .body
            .inputs()
            .into_iter()
            .filter(|&var| !self.code.is_array(var) && self.activity.is_active(var));
        let mut reads = scalars
            .map(|var| Read { source: var, element: var, indices: vec![], axes: vec![], is_whole: true })
            .collect_vec();
        let is_copy = nest
            .body
            .statements
            .iter()
            .all(|statement| statement.op() == Some(Op::Get) || !self.activity.concerns(statement));
        for get in nest.body.statements.iter().filter(|statement| statement.op() == Some(Op::Get)) {
            let (read, is_active) = (self.read(nest, get), self.activity.concerns(get));
            let is_at_hand = !self.volatile.contains(&get.operands[0])
                || (is_active && is_copy)
                || read.as_ref().is_some_and(|read| read.is_whole);
            is_at_hand.then_some(())?;
            if is_active {
                reads.push(read?);
            }
        }
        (reads.len().saturating_sub(1) * nest.body.statements.len() <= MOST_REPEATED).then_some(reads)
    }

    fn read(&self, nest: &Nest, get: &Statement) -> Option<Read> {
        let (&source, indices) = get.operands.split_first()?;
        let axes: Vec<Option<(Var, Var)>> =
            indices.iter().map(|&index| nest.follows(index)).collect::<Option<_>>()?;
        let spans = |(&index, axis, extent): (&Var, &Option<(Var, Var)>, Var)| {
            axis.is_some_and(|(own, count)| {
                own == index && self.equals.earliest(count) == self.equals.earliest(extent)
            })
        };
        let is_whole = izip!(indices, &axes, self.code.shape(source)).all(spans);
        let axes = axes.into_iter().flatten().collect_vec();
        axes.iter().all_unique().then(|| Read {
            source,
            element: get.results[0],
            indices: indices.to_vec(),
            axes,
            is_whole,
        })
    }

    /// Adds the contribution to a read to the part of the array that it has read.
    fn patch(&mut self, nest: &Nest, read: &Read, term: Var) {
        let (old, counts) = (self.take(read.source), read.axes.iter().map(|&(_, count)| count).collect_vec());
        // Where another of the maps has no rounds, nothing has checked these indices.
        let outer = self.code.speculate(read.axes.len() < nest.axes.len());
        let new = self.code.update(old, &counts, Order::Independent, &mut vec![], &mut |code, array, at| {
            read.axes.iter().zip(at).for_each(|(&(index, _), &position)| code.define(index, position));
            read.indices.iter().for_each(|&index| nest.restate_index(code, index));
            let element = code.get(term, at);
            code.increment(array, &read.indices, &[], &mut |_, _| element)
        });
        self.code.speculate(outer);
        self.assign(read.source, new);
    }

    /// The contribution to one read: a map along each of its indices, around a sum along each of the others.
    fn gather(&mut self, nest: &Nest, read: &Read, [result, adjoint]: [Var; 2]) -> Result<Var> {
        let summed = nest.axes.iter().filter(|axis| !read.axes.contains(axis));
        let (axes, kept) = (read.axes.iter().chain(summed).copied().collect_vec(), read.axes.len());
        axes.iter().for_each(|_| self.code.open());
        for statement in &nest.body.statements {
            match nest.stored.filter(|&element| statement.results == [element]) {
                Some(element) => {
                    let stored = self.code.get(result, &nest.collected);
                    self.code.define(element, stored);
                }
                None => self.code.extend([statement.clone()]),
            }
        }
        let (outer, seed) = (std::mem::take(&mut self.adjoints), self.code.get(adjoint, &nest.collected));
        self.accumulate(nest.body.yields[0], seed);
        for statement in nest.body.statements.iter().rev().filter(|statement| statement.op() != Some(Op::Get))
        {
            self.statement(statement.clone())?;
        }
        let term = self.take(read.element);
        self.adjoints = outer;
        Ok((0..axes.len()).rev().fold(term, |inner, axis| {
            let round = self.code.close(vec![axes[axis].0], vec![inner]);
            let extents = axes[axis..kept.max(axis + 1)].iter().map(|&(_, extent)| extent).collect_vec();
            self.code.map(
                if axis < kept { Sink::Collect } else { Sink::Fold(Primitive::Add) },
                &extents,
                round,
            )
        }))
    }
}

impl Nest {
    fn definition(&self, var: Var) -> Option<&Statement> {
        self.body.statements.iter().find(|statement| statement.results == [var])
    }

    /// The map that an index moves with, one step a round, if it moves. `None` if it moves in any other way.
    fn follows(&self, index: Var) -> Option<Option<(Var, Var)>> {
        let Some(definition) = self.definition(index) else {
            return Some(self.axes.iter().copied().find(|&(own, _)| own == index));
        };
        let Some(Op::Apply(Primitive::Add | Primitive::Sub, _)) = definition.op() else { return None };
        let [a, b] = [self.follows(definition.operands[0])?, self.follows(definition.operands[1])?];
        (a.is_none() || b.is_none()).then_some(a.or(b))
    }

    fn restate_index(&self, code: &mut Code, index: Var) {
        if let Some(definition) = self.definition(index) {
            definition.operands.iter().for_each(|&operand| self.restate_index(code, operand));
            code.extend([definition.clone()]);
        }
    }
}

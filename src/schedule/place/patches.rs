//! Nests that only copy a new array into a box of an old one, which become [`Routine::Overwrite`]:
//!
//! ```text
//! for i in 0..len(t), j in 0..shape(t).1 { u[1 + i, 2 + j] = t[i, j] }
//! ```

use smallvec::smallvec;

use super::{Placer, Slots, views};
use crate::ir::{Graph, Id, Level, Node, Op, Primitive, Sinks};
use crate::runtime::{Routine, Scalar};
use crate::schedule::plan::*;

struct Copy {
    patch: Id,
    starts: Vec<i64>,
}

impl Placer<'_> {
    pub(super) fn overwrite(&mut self, id: Id, statements: &mut Vec<Statement>) -> Option<Slots> {
        let Copy { patch, starts } = copy(&self.graph, id)?;
        views::shortcut(&mut self.graph, patch).is_none().then_some(())?;
        let array = self.slots(self.graph[id].args[1])[0]?;
        let (patch, result) = (self.value(patch), self.variables.add(self.variables[array].ty, None));
        let mut arguments = vec![self.take(array, statements), self.take(patch, statements)];
        arguments.extend(starts.into_iter().map(|start| self.constant(Scalar::Int(start))));
        let (callee, site) = (Callee::Routine(Routine::Overwrite), self.graph.note(id).site);
        statements.push(Statement::Call(Call {
            callee,
            arguments,
            results: vec![result],
            site,
            is_effect: false,
        }));
        Some(smallvec![Some(result)])
    }
}

fn copy(graph: &Graph, nest: Id) -> Option<Copy> {
    let (mut loops, mut step): (Vec<(Level, Id)>, _) = (vec![], nest);
    while let Node { op: Op::Loop(level, _), args } = &graph[step] {
        let [start] = graph[args[1]].args[..] else { return None };
        loops.last().is_none_or(|&(outer, _)| outer < *level && is_phi(graph, start, outer)).then_some(())?;
        loops.push((*level, args[0]));
        step = only_step(graph, args[2])?;
    }
    let (Op::Set, [array, indices @ .., element]) = (graph[step].op, &graph[step].args[..]) else {
        return None;
    };
    let (patch, reads) = graph.access(*element);
    let is_outside = graph.info(patch).free.highest() < loops[0].0;
    (is_outside
        && is_phi(graph, *array, loops.last()?.0)
        && indices.len() == loops.len()
        && reads.len() == loops.len())
    .then_some(())?;
    let (mut row, mut starts) = (patch, vec![]);
    for (&(level, count), &index, read) in itertools::izip!(&loops, indices, reads) {
        let Node { op: Op::Map(_, Sinks::COLLECT), args } = &graph[row] else { return None };
        (args[0] == count && graph[read].op == Op::Index(level)).then_some(())?;
        starts.push(start_of(graph, index, read)?);
        row = graph.chain_end(args[1]);
    }
    Some(Copy { patch, starts })
}

fn is_phi(graph: &Graph, id: Id, level: Level) -> bool {
    matches!(graph[id].op, Op::Carried(own, 0, _) if own == level)
}

/// The store or the loop that is all of a round.
fn only_step(graph: &Graph, mut body: Id) -> Option<Id> {
    while graph[body].op == Op::Let {
        body = graph[body].args[1];
    }
    let (Op::Bundle, &[next, goes_on]) = (graph[body].op, &graph[body].args[..]) else { return None };
    let step = if let Op::Out(0, _) = graph[next].op { graph[next].args[0] } else { next };
    (graph[goes_on].op == Op::Const(Scalar::Bool(true))).then_some(step)
}

/// The constant that `index` is ahead of the loop's own.
fn start_of(graph: &Graph, index: Id, own: Id) -> Option<i64> {
    match graph[index].applies() {
        Some((Primitive::Add, &[a, b])) if a == own || b == own => {
            match graph[if a == own { b } else { a }].op {
                Op::Const(Scalar::Int(start @ 0..)) => Some(start),
                _ => None,
            }
        }
        _ => (index == own).then_some(0),
    }
}

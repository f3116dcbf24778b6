//! Maps that need no loop. One that only rearranges an array's elements becomes a view of its buffer:
//!
//! ```text
//! [m[j, 2 * i + 1] for i in 0..p, j in 0..q]
//! ```
//!
//! So slices, transposes and reversals are plain maps to every other stage, and are never copied.

use crate::ir::{Graph, Id, Level, Node, Op, Primitive, Sinks};

pub enum Shortcut {
    /// Every element is this scalar.
    Fill(Id),
    /// For each axis of the base: a start and, unless it is fixed, an axis of the view and a step.
    View { base: Id, subscripts: Vec<(Id, Option<(usize, Id)>)> },
}

pub fn shortcut(graph: &mut Graph, map: Id) -> Option<Shortcut> {
    let outside = graph[map].op.level()?;
    let (mut element, mut levels) = (map, vec![]);
    while let Node { op: Op::Map(level, Sinks::COLLECT), args } = &graph[element] {
        // An inner map that ignores the outer index may have its level, and hide it.
        let hides = levels.last().is_some_and(|outer| level <= outer);
        if element != map && graph.info(args[0]).free.highest() >= outside {
            return None;
        }
        levels.push(if hides { 0 } else { *level });
        element = args[1];
    }
    if levels.is_empty() || graph.ty(element).is_array() {
        return None;
    }
    if graph[element].args.is_empty() && graph.info(element).free.is_empty() {
        return Some(Shortcut::Fill(element));
    }
    let (base, indices) = graph.access(element);
    if indices.is_empty() || levels.contains(&0) || !is_settled(graph, base, outside) {
        return None;
    }
    let subscripts: Vec<_> =
        indices.iter().map(|&index| subscript(graph, index, &levels)).collect::<Option<_>>()?;
    let moves = |axis| subscripts.iter().any(|(_, motion)| motion.is_some_and(|(moved, _)| moved == axis));
    (0..levels.len()).all(moves).then_some(Shortcut::View { base, subscripts })
}

/// Whether a node is the same in all rounds, and carries no steps that only a round may run.
fn is_settled(graph: &Graph, id: Id, outside: Level) -> bool {
    graph.info(id).free.highest() < outside && graph.chain_end(id) == id
}

fn subscript(graph: &mut Graph, index: Id, levels: &[Level]) -> Option<(Id, Option<(usize, Id)>)> {
    let mut mentioned = levels.iter().enumerate().filter(|&(_, &level)| graph.mentions(index, level));
    let Some((axis, &level)) = mentioned.next() else {
        return is_settled(graph, index, levels[0]).then_some((index, None));
    };
    if mentioned.next().is_some() {
        return None;
    }
    let (start, step) = split(graph, index, level, 8)?;
    Some((start, Some((axis, step))))
}

/// `id` as `start + step * index`.
fn split(graph: &mut Graph, id: Id, level: Level, depth: u32) -> Option<(Id, Id)> {
    if !graph.mentions(id, level) {
        return (graph.chain_end(id) == id).then(|| (id, graph.int(0)));
    }
    let node = graph[id].clone();
    if node.op == Op::Index(level) {
        return Some((graph.int(0), graph.int(1)));
    }
    let (primitive, args) = node.applies().filter(|_| depth > 0)?;
    let factors = match primitive {
        Primitive::Mul => args,
        Primitive::Shl => &args[1..],
        _ => &[],
    };
    let is_scaling = factors.iter().any(|&factor| !graph.mentions(factor, level));
    if !is_scaling && !matches!(primitive, Primitive::Add | Primitive::Sub | Primitive::Neg) {
        return None;
    }
    let parts: Vec<(Id, Id)> =
        args.iter().map(|&arg| split(graph, arg, level, depth - 1)).collect::<Option<_>>()?;
    let starts: Vec<Id> = parts.iter().map(|part| part.0).collect();
    let step =
        |(&arg, part): (&Id, &(Id, Id))| if is_scaling && !graph.mentions(arg, level) { arg } else { part.1 };
    let steps: Vec<Id> = args.iter().zip(&parts).map(step).collect();
    Some((graph.index_arithmetic(primitive, &starts), graph.index_arithmetic(primitive, &steps)))
}

/// A map that reads each row of an array in turn.
pub fn elementwise_copy(graph: &mut Graph, array: Id) -> Id {
    let level = graph.info(array).free.highest() + 1;
    let index = graph.add(Op::Index(level), []);
    let row = graph.add(Op::Get, [array, index]);
    let extents: Vec<Id> =
        (0..graph.ty(array).rank).map(|axis| graph.add(Op::Extent(axis), [array])).collect();
    let rows = graph.add(Op::Bundle, extents[1..].iter().copied());
    graph.add(Op::Map(level, Sinks::COLLECT), [extents[0], row, rows])
}

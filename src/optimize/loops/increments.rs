//! Node fusion of adjoint code: loops that only add to a patch of an array.
//!
//! ```text
//! d = zeros(n); for i in 0..n - 1 { d[i] += f(i) }; for i in 0..n - 1 { d[i + 1] += g(i) }
//! ```
//! becomes, one loop at a time,
//! ```text
//! d = [(if k < n - 1 { f(k) } else { 0.0 }) + (if 0 < k { g(k - 1) } else { 0.0 }) for k in 0..n]
//! ```
//!
//! An update is merged into the one that made its array, and only if nothing else uses that array. So a read
//! between two updates keeps its value.

use super::dependence::Dependence;
use super::{Outcome, Repeat, Surroundings};
use crate::ir::affine::Affine;
use crate::ir::{Id, Level, Math, Node, Op, Order, Primitive, Sinks, Weight};
use crate::optimize::terms::Terms;
use crate::runtime::Scalar;

/// Two ranges are merged if their ends are at most this far apart, so that few rounds have nothing to add.
const NEAR: i128 = 16;

const ADD: Op = Op::Apply(Primitive::Add, Math::Derived);

/// A nest of loops that adds a term to each element of a box, once.
struct Patch {
    array: Id,
    /// For each axis of the array: where the box starts, and the loop that runs along it unless it is one thick.
    axes: Vec<(Affine, Option<Run>)>,
    term: Id,
}

#[derive(Clone, Copy)]
struct Run {
    level: Level,
    count: Id,
}

/// Zeros and then a patch of increments are one map.
pub fn onto_zeros(repeat: &mut Repeat, terms: &mut Terms, _: &Surroundings) -> Option<()> {
    let patch = Patch::of(repeat, terms)?;
    (terms.constant_of(terms.innermost(patch.array)?) == Some(Scalar::Float(0.0))).then_some(())?;
    patch.as_map(repeat, terms, None)
}

/// A map and then increments of all its elements are one map.
pub fn onto_map(repeat: &mut Repeat, terms: &mut Terms, around: &Surroundings) -> Option<()> {
    let patch = Patch::of(repeat, terms).filter(|patch| is_fresh(terms, patch.array, around))?;
    let is_whole = |(axis, (first, run)): (usize, &(Affine, Option<Run>))| {
        let count = run.map(|run| terms.form(run.count));
        first.as_constant() == Some(0)
            && count.is_some()
            && count == terms.extent(patch.array, axis).map(|extent| terms.form(extent))
    };
    patch.axes.iter().enumerate().all(is_whole).then(|| patch.as_map(repeat, terms, Some(around)))?
}

/// The same where the increments are shifted, or stop short: each element looks for the round that adds to it.
pub fn gathered(repeat: &mut Repeat, terms: &mut Terms, around: &Surroundings) -> Option<()> {
    Patch::of(repeat, terms).filter(|patch| is_fresh(terms, patch.array, around))?.as_map(
        repeat,
        terms,
        Some(around),
    )
}

/// Two patches that nearly coincide are one.
pub fn merged(repeat: &mut Repeat, terms: &mut Terms, around: &Surroundings) -> Option<()> {
    let second = Patch::of(repeat, terms).filter(|_| (around.is_only_use)(0))?;
    let Node { op: Op::Out(..), args } = terms.node(second.array).clone() else { return None };
    let first = Patch::of(&Repeat::of(terms, args[0])?, terms)?;
    let pairs = first.axes.iter().zip(&second.axes);
    let axes: Vec<(Affine, Option<Run>)> = pairs.map(|(a, b)| hull(terms, a, b)).collect::<Option<_>>()?;
    let addends = [first.term_in(terms, &axes)?, second.term_in(terms, &axes)?];
    Patch { array: first.array, term: terms.add(ADD, addends), axes }.as_loop(repeat, terms);
    Some(())
}

/// An element of a nest of maps, computed in place of being read.
fn computed(terms: &mut Terms, array: Id, indices: &[Id]) -> Option<Id> {
    let Some((&index, rest)) = indices.split_first() else { return Some(array) };
    let (steps, map) = terms.chain(array);
    let Node { op: Op::Map(level, Sinks::COLLECT), args } = terms.node(map).clone() else { return None };
    let row = terms.substitute(args[1], &[(Op::Index(level), index)]).filter(|_| steps.is_empty())?;
    computed(terms, row, rest)
}

/// Whether an array is computed whole just for this loop. A view is not: it can be updated in place.
fn is_fresh(terms: &Terms, array: Id, around: &Surroundings) -> bool {
    (around.is_only_use)(0) && terms.innermost(array).is_some_and(|element| terms.node(element).op != Op::Get)
}

/// The length of a range, but negative where the range is empty.
fn span(terms: &Terms, count: Id) -> Affine {
    match terms.node(count).applies() {
        Some((Primitive::Max, &[span, zero] | &[zero, span])) if terms.as_int(zero) == Some(0) => {
            Some(terms.form(span))
        }
        Some((Primitive::Steps, &[start, stop, step])) if terms.as_int(step) == Some(1) => {
            terms.form(stop).plus(-1, &terms.form(start))
        }
        _ => None,
    }
    .unwrap_or_else(|| terms.form(count))
}

/// `a - b`, if that is a small constant.
fn gap(a: &Affine, b: &Affine) -> Option<i128> {
    a.plus(-1, b)?.as_constant().filter(|gap| gap.abs() <= NEAR)
}

/// The least range that holds two, under the loop of the second.
fn hull(
    terms: &mut Terms,
    a: &(Affine, Option<Run>),
    b: &(Affine, Option<Run>),
) -> Option<(Affine, Option<Run>)> {
    let shift = gap(&a.0, &b.0)?;
    let (Some(first), Some(second)) = (a.1, b.1) else {
        return (shift == 0 && a.1.is_none() && b.1.is_none()).then(|| b.clone());
    };
    let beyond = shift + gap(&span(terms, first.count), &span(terms, second.count))?;
    let (start, growth) = (b.0.clone().offset(shift.min(0)), beyond.max(0) - shift.min(0));
    let (length, zero) = (terms.sum(&span(terms, second.count).offset(growth)), terms.int(0));
    let count = if growth == 0 { second.count } else { terms.apply(Primitive::Max, [length, zero]) };
    Some((start, Some(Run { count, ..second })))
}

impl Patch {
    fn of(repeat: &Repeat, terms: &mut Terms) -> Option<Patch> {
        let (mut runs, mut steps) = (vec![], vec![]);
        let (indices, term) = nest(repeat, terms, &mut runs, &mut steps)?;
        let mut unused = runs.iter().peekable();
        let axis = |&index: &Id| {
            let own = |run: &&Run| terms.mentions(index, run.level);
            let run = unused.next_if(own).copied();
            let variable = run.map(|run| terms.egraph.lookup(Node::leaf(Op::Index(run.level))));
            let first = variable.map_or(Some(terms.form(index)), |variable| {
                terms.form(index).plus(-1, &Affine::atom(variable?))
            })?;
            first
                .terms
                .iter()
                .all(|&(atom, _)| terms.info(atom).free.highest() < repeat.level)
                .then_some((first, run))
        };
        let axes = indices.iter().map(axis).collect::<Option<_>>()?;
        let is_box = unused.peek().is_none()
            && runs.iter().all(|run| terms.info(run.count).free.highest() < repeat.level);
        is_box.then(|| Patch { array: repeat.starts[0], axes, term: terms.chained(&steps, term) })
    }

    /// The term for the element that the loops of a box around this one are at, or 0 outside this one.
    fn term_in(&self, terms: &mut Terms, outer: &[(Affine, Option<Run>)]) -> Option<Id> {
        let (mut rounds, mut tests) = (vec![], vec![]);
        for ((first, own), (start, around)) in self.axes.iter().zip(outer) {
            let (Some(own), Some(around)) = (own, around) else { continue };
            let index = terms.add(Op::Index(around.level), []);
            let round = terms.sum(&Affine::atom(index).offset(gap(start, first)?));
            rounds.push((Op::Index(own.level), round));
            if round != index || terms.form(own.count) != terms.form(around.count) {
                tests.push(terms.apply(Primitive::InBounds, [round, own.count]));
            }
        }
        let (term, zero) = (terms.substitute(self.term, &rounds)?, terms.constant(Scalar::Float(0.0)));
        let is_inside = tests.into_iter().reduce(|all, test| terms.apply(Primitive::And, [all, test]));
        Some(is_inside.map_or(term, |test| terms.add(Op::If, [test, term, zero])))
    }

    /// Replaces the loop by a map over the whole array, if the box is nearly that. It adds to the `old`
    /// elements, unless those are zeros.
    fn as_map(&self, repeat: &mut Repeat, terms: &mut Terms, old: Option<&Surroundings>) -> Option<()> {
        let whole = |(axis, (first, run)): (usize, &(Affine, Option<Run>))| {
            let extent = terms.extent(self.array, axis)?;
            gap(first, &Affine::default()).and(gap(&span(terms, extent), &span(terms, (*run)?.count)))?;
            Some((Affine::default(), Some(Run { level: repeat.level + axis as Level, count: extent })))
        };
        let axes: Vec<_> = self.axes.iter().enumerate().map(whole).collect::<Option<_>>()?;
        let runs: Vec<Run> = axes.iter().filter_map(|&(_, run)| run).collect();
        let mut element = self.term_in(terms, &axes)?;
        if let Some(around) = old {
            let indices: Vec<Id> = runs.iter().map(|run| terms.add(Op::Index(run.level), [])).collect();
            let may_move =
                (around.is_unwritten_since)(self.array) && terms.info(self.array).weight <= Weight::Heavy;
            let old = may_move
                .then(|| computed(terms, self.array, &indices))
                .flatten()
                .unwrap_or_else(|| terms.element(self.array, &indices));
            element = terms.add(ADD, [old, element]);
        }
        let extents: Vec<Id> = runs.iter().map(|run| run.count).collect();
        let map = terms.nest(repeat.original, repeat.level, &extents, element);
        repeat.add_map(terms, map);
        repeat.remove(terms, vec![(0, None, Outcome::Term(map))])
    }

    fn as_loop(&self, repeat: &mut Repeat, terms: &mut Terms) {
        let (ty, goes_on) = (terms.ty(self.array), terms.constant(Scalar::Bool(true)));
        let runs: Vec<Run> = self.axes.iter().filter_map(|&(_, run)| run).collect();
        let phis: Vec<Id> = runs.iter().map(|run| terms.add(Op::Carried(run.level, 0, ty), [])).collect();
        let index = |(first, run): &(Affine, Option<Run>)| {
            let (first, round) = (terms.sum(first), run.map(|run| terms.add(Op::Index(run.level), [])));
            round.map_or(first, |round| terms.apply(Primitive::Add, [first, round]))
        };
        let (indices, array): (Vec<Id>, Id) = (self.axes.iter().map(index).collect(), phis[phis.len() - 1]);
        let old = terms.element(array, &indices);
        let new = terms.add(ADD, [old, self.term]);
        let set = terms.add(Op::Set, [&[array], &indices[..], &[new]].concat());
        // Where both patches are empty, the box may lie outside the array.
        [old, set].into_iter().for_each(|access| terms.egraph[access].data.note.is_speculative = true);
        let mut body = terms.add(Op::Bundle, [set, goes_on]);
        for (run, &start) in runs[1..].iter().zip(&phis).rev() {
            let starts = terms.add(Op::Bundle, [start]);
            let inner = terms.add(Op::Loop(run.level, Order::Independent), [run.count, starts, body]);
            let next = terms.out(inner, 0, ty);
            let end = terms.add(Op::Bundle, [next, goes_on]);
            body = terms.chained(&[(Op::Let, inner)], end);
        }
        (repeat.count, repeat.starts, repeat.body, repeat.order) =
            (runs[0].count, vec![self.array], body, Order::Independent);
    }
}

/// The indices and the term of the one increment in a nest of loops, with the loops and the steps on the way.
fn nest(
    repeat: &Repeat,
    terms: &mut Terms,
    runs: &mut Vec<Run>,
    steps: &mut Vec<(Op, Id)>,
) -> Option<(Vec<Id>, Id)> {
    let ([end], [start]) = (&repeat.ends(terms)[..], &repeat.starts[..]) else { return None };
    (terms.info(*start).ty.is_array() && repeat.is_whole(terms) && repeat.is_only_loop()).then_some(())?;
    let (phi, Node { op, args }) = (repeat.phi(terms, 0), terms.node(end.nexts[0]).clone());
    let (chain, mut dependence) = (terms.chain(repeat.body).0, Dependence::new(repeat.level));
    chain.iter().all(|&(op, _)| op == Op::Let).then_some(())?;
    runs.push(Run { level: repeat.level, count: repeat.count });
    let work =
        dependence.free_steps(terms, chain).into_iter().filter(|&(_, step)| !terms.node(step).op.is_light());
    steps.extend(work);
    let (indices, term) = match (op, &args[..]) {
        (Op::Out(..), &[inner]) if steps.is_empty() => {
            let inner = Repeat::of(terms, inner)
                .filter(|inner| inner.starts == [phi] && inner.level > repeat.level)?;
            nest(&inner, terms, runs, steps)?
        }
        (Op::Set, &[array, ref indices @ .., sum]) if array == phi && terms.node(sum).op == ADD => {
            let old = terms.element(phi, indices);
            let (&[a, b], _) = terms.node(sum).args.split_first_chunk()?;
            (indices.to_vec(), [(a, b), (b, a)].into_iter().find(|&(own, _)| own == old)?.1)
        }
        _ => return None,
    };
    let is_free = indices.iter().chain([&term]).all(|&part| dependence.of(terms, part, None) == 0);
    is_free.then_some((indices, term))
}

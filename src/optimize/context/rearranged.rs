//! Fusion through the arrays that are not maps: filters, concatenations and reshapes.

use super::Walk;
use crate::ir::{Id, Level, Node, Op, Order, Primitive, Sink, Sinks};
use crate::optimize::rules::Native;
use crate::optimize::terms::Terms;
use crate::optimize::trace::Sketch;
use crate::runtime::{Routine, Scalar};

/// `[element for i in 0..count if test]`, as lowering writes it.
pub struct Filter {
    level: Level,
    count: Id,
    test: Id,
    element: Id,
    /// The steps of every round, and those of a round that is kept.
    steps: [Vec<(Op, Id)>; 2],
}

impl Filter {
    pub fn of(terms: &Terms, array: Id) -> Option<Filter> {
        let operands = |id: Id, is_wanted: &dyn Fn(Op) -> bool| {
            Some(terms.node(id)).filter(|node| is_wanted(node.op)).map(|node| &node.args[..])
        };
        let &[repeat] = operands(array, &|op| matches!(op, Op::Out(0, ty) if ty.rank == 1))? else {
            return None;
        };
        let Node { op: Op::Loop(level, Order::Sequential), ref args } = *terms.node(repeat) else {
            return None;
        };
        let (&[start], (mut before, end)) = (&terms.node(args[1]).args[..], terms.chain(args[2])) else {
            return None;
        };
        let &[next, goes_on] = operands(end, &|op| op == Op::Bundle)? else { return None };
        let &[test, kept, phi] = operands(next, &|op| op == Op::If)? else { return None };
        let (mut inside, longer) = terms.chain(kept);
        let &[shorter, tail] = operands(longer, &|op| op == Op::Routine(Routine::Append))? else {
            return None;
        };
        let &[element] = operands(tail, &|op| op == Op::Pack)? else { return None };
        before.retain(|&(_, step)| step != next);
        inside.retain(|&(_, step)| step != tail);
        let parts: Vec<Id> =
            before.iter().chain(&inside).map(|&(_, step)| step).chain([test, element]).collect();
        let is_filter = matches!(terms.node(start).op, Op::Blank(_))
            && terms.constant_of(goes_on) == Some(Scalar::Bool(true))
            && (shorter, terms.node(phi).op) == (phi, Op::Carried(level, 0, terms.ty(array)))
            && !terms.depending_on(&parts, level).contains(&phi);
        is_filter.then_some(Filter { level, count: args[0], test, element, steps: [before, inside] })
    }

    /// The fold of a term over the rounds that are kept.
    fn fold(&self, terms: &mut Terms, primitive: Primitive, term: Id) -> Option<Id> {
        let identity = terms.constant(primitive.identity(terms.ty(term).kind)?);
        let kept = terms.chained(&self.steps[1], term);
        let either = terms.add(Op::If, [self.test, kept, identity]);
        let body = terms.chained(&self.steps[0], either);
        Some(terms.map(self.level, Sink::Fold(primitive), self.count, body))
    }

    /// The same filter with a deeper loop, if that is needed to stay clear of `level`.
    fn beyond(mut self, terms: &mut Terms, level: Level) -> Option<Filter> {
        let (from, to) = (self.level, self.level.max(level));
        let steps = self.steps.iter_mut().flatten().map(|(_, step)| step);
        steps
            .chain([&mut self.test, &mut self.element])
            .try_for_each(|part| terms.relevel(*part, from, to).map(|moved| *part = moved))?;
        Some(Filter { level: to, ..self })
    }
}

impl Walk<'_, '_> {
    /// The filter whose length this is, if it is meant to be fused.
    fn measured_filter(&self, extent: Id) -> Option<(Id, Filter)> {
        let (terms, Node { op: Op::Extent(0), args }) = (&self.rewriter.terms, self.node(extent)) else {
            return None;
        };
        terms.egraph[args[0]].data.is_fusible.then(|| Some((args[0], Filter::of(terms, args[0])?)))?
    }

    /// The length of a filter is a count.
    pub(super) fn count_filter(&mut self, extent: Id) -> Option<Id> {
        let (_, filter) = self.measured_filter(extent)?;
        let count = self.attempt(Native::FuseFilter, extent, |walk| {
            let one = walk.terms().int(1);
            filter.fold(walk.terms(), Primitive::Add, one)
        })?;
        self.stay_here();
        Some(self.step(Op::Let, count))
    }

    /// A fold over a filter is a fold over the filter's source, of the identity where the test fails.
    pub(super) fn fuse_filter(&mut self, fold: Id) -> Option<Id> {
        let Node { op: Op::Map(level, sinks), args } = self.node(fold).clone() else { return None };
        let (Sink::Fold(primitive), (array, filter)) = (sinks.single()?, self.measured_filter(args[0])?)
        else {
            return None;
        };
        let fused = self.attempt(Native::FuseFilter, fold, |walk| {
            let terms = walk.terms();
            let filter = filter.beyond(terms, level)?;
            let (body, index) =
                (terms.relevel(args[1], level, filter.level)?, terms.add(Op::Index(filter.level), []));
            let (read, stand_in) =
                (terms.element(array, &[index]), terms.constant(Scalar::zero(terms.ty(array).kind)));
            // The position among the kept elements is not known without them.
            terms
                .replace(body, filter.level, &[(read, stand_in)])
                .filter(|&rest| !terms.mentions(rest, filter.level))?;
            let term = terms.replace(body, filter.level, &[(read, filter.element)])?;
            filter.fold(terms, primitive, term).inspect(|&fused| terms.inherit(fused, fold))
        })?;
        Some(self.visit(fused))
    }

    /// An element of a concatenation is one of either part.
    pub(super) fn fuse_concat(&mut self, array: Id, index: Id) -> Option<Id> {
        let Node { op: Op::Routine(Routine::Append), args } = self.node(array).clone() else { return None };
        let either = |walk: &mut Self| {
            let terms = walk.terms();
            let length = terms.some_extent(args[0], 0);
            let (is_in_head, beyond) =
                (terms.apply(Primitive::Lt, [index, length]), terms.apply(Primitive::Sub, [index, length]));
            let parts = [terms.element(args[0], &[index]), terms.element(args[1], &[beyond])];
            Some(terms.add(Op::If, [is_in_head, parts[0], parts[1]]))
        };
        let sides = |_: &_, &element: &Id| [Sketch::of(Op::Get, [array, index]), element.into()];
        self.attempt_with_sides(Native::FuseConcat, either, sides)
    }

    /// A map whose rounds test `i < m` is two loops, each of which knows the answer.
    pub(super) fn split_range(&mut self, map: Id) -> Option<Id> {
        let Node { op: Op::Map(level, sinks), args } = self.node(map).clone() else { return None };
        let (sink, terms) = (sinks.single()?, &self.rewriter.terms);
        // A map that is to be fused is split in its consumer, and a row is written straight to its place.
        (sink != Sink::Collect
            || (!terms.egraph[map].data.is_fusible
                && self.regions.iter().all(|region| region.round.is_none_or(|round| !round.collects))))
        .then_some(())?;
        (!terms.ty(args[1]).is_array()).then_some(())?;
        let branches =
            terms.depending_on(&args[1..2], level).into_iter().filter(|&id| terms.node(id).op == Op::If);
        let (test, border) =
            branches.map(|branch| terms.node(branch).args[0]).find_map(|test| {
                match terms.node(test).applies()? {
                    (Primitive::Lt, &[index, border])
                        if terms.node(index).op == Op::Index(level) && !terms.mentions(border, level) =>
                    {
                        Some((test, border)).filter(|_| self.is_available(border, self.regions.len()))
                    }
                    _ => None,
                }
            })?;
        let split = |walk: &mut Self| {
            let terms = walk.terms();
            let (zero, index) = (terms.int(0), terms.add(Op::Index(level), []));
            let [count, border] = [args[0], border].map(|length| terms.apply(Primitive::Max, [length, zero]));
            let border = terms.apply(Primitive::Min, [border, count]);
            let [head, tail] = [true, false]
                .map(|value| terms.constant(Scalar::Bool(value)))
                .map(|known| terms.replace(args[1], level, &[(test, known)]));
            let (shifted, rest) =
                (terms.apply(Primitive::Add, [border, index]), terms.apply(Primitive::Sub, [count, border]));
            let tail = terms.substitute(tail?, &[(Op::Index(level), shifted)])?;
            Some([(border, index, head?), (rest, shifted, tail)])
        };
        let sides = |_: &_, halves: &[(Id, Id, Id); 2]| {
            let maps =
                halves.map(|(count, _, body)| Sketch::of(Op::Map(level, sinks), [count, body, args[2]]));
            let join = if let Sink::Fold(primitive) = sink {
                Op::strict(primitive)
            } else {
                Op::Routine(Routine::Append)
            };
            [map.into(), Sketch::of(join, maps)]
        };
        let halves = self.attempt_with_sides(Native::SplitRange, split, sides)?;
        self.fuel -= 50;
        self.stay_here();
        let Sink::Fold(primitive) = sink else {
            let terms = self.terms();
            let zero = terms.constant(Scalar::zero(terms.ty(args[1]).kind));
            let blank = terms.add_like(map, Node::new(Op::Map(level, sinks), [args[0], zero, args[2]]));
            terms.egraph[blank].data.is_fusible = false;
            self.push(Op::Let, blank);
            return Some(halves.into_iter().fold(blank, |array, half| self.store_range(array, level, half)));
        };
        let totals = halves.map(|(count, _, body)| {
            let half = self.terms().map(level, sink, count, body);
            self.step(Op::Let, half)
        });
        Some(self.terms().apply(primitive, totals))
    }

    fn store_range(&mut self, array: Id, level: Level, (count, position, element): (Id, Id, Id)) -> Id {
        let terms = self.terms();
        let (ty, goes_on) = (terms.ty(array), terms.constant(Scalar::Bool(true)));
        let (phi, (steps, element)) = (terms.add(Op::Carried(level, 0, ty), []), terms.chain(element));
        let (starts, next) = (terms.add(Op::Bundle, [array]), terms.add(Op::Set, [phi, position, element]));
        let end = terms.add(Op::Bundle, [next, goes_on]);
        let body = terms.chained(&steps, end);
        let repeat = terms.add(Op::Loop(level, Order::Independent), [count, starts, body]);
        let repeat = self.step(Op::Let, repeat);
        self.terms().out(repeat, 0, ty)
    }

    /// A reshaped map over one axis is a map over the new axes.
    pub(super) fn fuse_reshape(&mut self, reshape: Id) -> Option<Id> {
        let Node { op: Op::Routine(Routine::Reshape), args } = self.node(reshape) else { return None };
        let (source, extents) = (args[0], args[1..].to_vec());
        let terms = &self.rewriter.terms;
        (terms.egraph[source].data.is_fusible && terms.ty(source).rank == 1).then_some(())?;
        // What feeds the source is fused while its index is still a plain one.
        let source = self.visit(source);
        let Node { op: Op::Map(level, Sinks::COLLECT), args } = self.node(source).clone() else {
            return None;
        };
        // An array that is only rearranged is reshaped without a copy, if it can be at all.
        (self.node(args[1]).op != Op::Get).then_some(())?;
        let nest = self.attempt(Native::FuseReshape, reshape, |walk| {
            let terms = walk.terms();
            let first = terms.binder_levels(reshape, extents.len())?;
            let position = flat_position(terms, first, &extents);
            let element = terms.substitute(args[1], &[(Op::Index(level), position)])?;
            Some(terms.nest(reshape, first, &extents, element))
        })?;
        // The sizes agree only because that has been checked.
        self.stay_here();
        Some(self.visit(nest))
    }

    /// A fold over a flattened array is a fold over each of its axes.
    pub(super) fn fuse_flattened(&mut self, fold: Id) -> Option<Id> {
        let Node { op: Op::Map(level, sinks), args } = self.node(fold).clone() else { return None };
        let (sink, terms) = (sinks.single().filter(|&sink| sink != Sink::Collect)?, &self.rewriter.terms);
        let (read, source) = terms.depending_on(&args[1..2], level).into_iter().find_map(|read| {
            let Node { op: Op::Get, args: access } = terms.node(read) else { return None };
            let Node { op: Op::Routine(Routine::Reshape), args: shape } = terms.node(access[0]) else {
                return None;
            };
            let is_whole = terms.node(access[1]).op == Op::Index(level)
                && shape[1..] == args[..1]
                && !terms.mentions(access[0], level);
            (is_whole && terms.egraph[access[0]].data.is_fusible).then_some((read, shape[0]))
        })?;
        let nest = self.attempt(Native::FuseReshape, fold, |walk| {
            let terms = walk.terms();
            let extents: Vec<Id> =
                (0..terms.ty(source).rank()).map(|axis| terms.some_extent(source, axis)).collect();
            let levels =
                level..terms.binder_levels(args[1], extents.len()).map(|_| level + extents.len() as Level)?;
            let indices: Vec<Id> = levels.clone().map(|level| terms.add(Op::Index(level), [])).collect();
            // Substitution keeps inner binders clear of the new levels, so the read goes by way of a variable.
            let variable = Op::Carried(level, 0, terms.ty(read));
            let (stand_in, element) = (terms.add(variable, []), terms.element(source, &indices));
            let (body, position) =
                (terms.replace(args[1], level, &[(read, stand_in)])?, flat_position(terms, level, &extents));
            let term = terms.substitute(body, &[(variable, element), (Op::Index(level), position)])?;
            let nest = levels
                .zip(extents)
                .rev()
                .fold(term, |term, (level, count)| terms.map(level, sink, count, term));
            terms.inherit(nest, fold);
            Some(nest)
        })?;
        self.stay_here();
        Some(self.visit(nest))
    }
}

/// How many elements come before the one at the indices of the levels from `first` on.
fn flat_position(terms: &mut Terms, first: Level, extents: &[Id]) -> Id {
    extents.iter().zip(first..).fold(terms.int(0), |before, (&extent, level)| {
        let (index, start) = (terms.add(Op::Index(level), []), terms.apply(Primitive::Mul, [before, extent]));
        terms.apply(Primitive::Add, [start, index])
    })
}

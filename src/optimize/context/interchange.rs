//! Exchanges two nested loops, so that the inner one runs along rows or so that a product shows.

use super::Walk;
use crate::ir::{Id, Level, Math, Node, Op, Order, Primitive, Sink, Sinks};
use crate::optimize::rules::Native;
use crate::optimize::terms::Terms;
use crate::runtime::Scalar;

/// Two loops with nothing between them, whose counts do not depend on each other.
struct Nest {
    outer: Node,
    inner: Node,
    levels: [Level; 2],
    body: Id,
}

impl Walk<'_, '_> {
    /// `id` is a refined binder. So is the result.
    pub(super) fn interchange(&mut self, id: Id) -> Option<Id> {
        let nest = self.nest(id)?;
        let terms = &self.rewriter.terms;
        let is_across_rows = is_across_rows(terms, &nest);
        let may_be_product = self.rewriter.has(Native::Contract) && accumulates_product(terms, &nest);
        let products = self.products;
        self.attempt(Native::Interchange, id, |walk| {
            let exchanged = match (nest.outer.op, nest.inner.op) {
                (Op::Map(_, Sinks::COLLECT), Op::Map(_, sinks)) if is_across_rows => {
                    by_rows(walk.terms(), &nest, sinks.single()?)
                }
                (Op::Map(_, outer), Op::Map(_, inner)) if is_across_rows && outer == inner => {
                    exchanged(walk.terms(), &nest)
                }
                (Op::Loop(_, Order::Independent), Op::Loop(..)) if is_across_rows => {
                    exchanged(walk.terms(), &nest)
                }
                (Op::Loop(..), Op::Loop(_, Order::Independent)) if may_be_product => {
                    exchanged(walk.terms(), &nest)
                }
                _ => None,
            }?;
            walk.terms().inherit(exchanged, id);
            walk.fuel -= 50;
            let outer = std::mem::replace(&mut walk.exchanges, false);
            let mut refined = walk.visit(exchanged);
            if !is_across_rows {
                // The sum that the inner loop has become is a new map, which has yet to be looked at.
                refined = walk.visit_again(refined);
            }
            walk.exchanges = outer;
            (is_across_rows || walk.products > products).then_some(refined)
        })
    }

    fn visit_again(&mut self, refined: Id) -> Id {
        let Some((level, body)) = self.node(refined).op.binder() else { return refined };
        self.rewriter
            .terms
            .depending_on(&[self.node(refined).args[body]], level)
            .iter()
            .chain([&refined])
            .for_each(|id| _ = self.seen.remove(id));
        self.visit(refined)
    }

    fn nest(&self, id: Id) -> Option<Nest> {
        let (terms, outer) = (&self.rewriter.terms, self.node(id).clone());
        let (level, body) = outer.op.binder().filter(|_| self.exchanges && self.fuel > 0)?;
        let (steps, end) = terms.chain(outer.args[body]);
        let inner = match (outer.op, &terms.node(end).args[..]) {
            (Op::Map(..), _) => end,
            (_, &[next, _])
                if terms.node(end).op == Op::Bundle && matches!(terms.node(next).op, Op::Out(0, _)) =>
            {
                terms.node(next).args[0]
            }
            _ => return None,
        };
        let (inner_level, inner_body) = terms.node(inner).op.binder()?;
        let (inner_id, inner) = (inner, terms.node(inner).clone());
        let nest = Nest { levels: [level, inner_level], body: inner.args[inner_body], outer, inner };
        let is_phi = |&id: &Id| matches!(terms.node(id).op, Op::Carried(of, ..) if of == level);
        let hands_array_on = body == 1 && inner_body == 1
            || inner_body == body
                && matches!(terms.node(nest.inner.args[1]).args[..], [start] if is_phi(&start) && terms.ty(start).is_array());
        let is_perfect = steps.iter().all(|&(op, step)| {
            op == Op::Let
                && (step == inner_id || self.postponed.contains_key(&step) || terms.node(step).op.is_light())
        }) && hands_array_on
            && inner_level > level
            && [&nest.outer, &nest.inner].iter().all(|node| self.runs_whole(node.op, node.args[body]))
            && !terms.mentions(nest.inner.args[0], level)
            && self.is_available(nest.inner.args[0], self.regions.len())
            && !terms.depending_on(&[nest.body], level).iter().any(is_phi);
        is_perfect.then_some(nest)
    }
}

/// The indices of each access to a scalar in the inner loop.
fn accesses(terms: &Terms, nest: &Nest) -> Vec<Vec<Id>> {
    let indices = |id: Id| match terms.node(id) {
        Node { op: Op::Get, .. } if !terms.ty(id).is_array() => Some(terms.access(id).1.to_vec()),
        Node { op: Op::Set, args } => Some(args[1..args.len() - 1].to_vec()),
        _ => None,
    };
    terms.depending_on(&[nest.body], nest.levels[1]).into_iter().filter_map(indices).collect()
}

/// Whether the inner loop jumps from row to row where the outer one would move along them.
fn is_across_rows(terms: &Terms, nest: &Nest) -> bool {
    let (accesses, [outer, inner]) = (accesses(terms, nest), nest.levels);
    let along = |level, other| {
        accesses
            .iter()
            .filter(|indices| {
                indices.len() > 1
                    && indices.split_last().is_some_and(|(&last, rows)| {
                        terms.mentions(last, level)
                            && !terms.mentions(last, other)
                            && !rows.iter().any(|&row| terms.mentions(row, level))
                    })
            })
            .count()
    };
    let has_loop =
        terms.depending_on(&[nest.body], inner).iter().any(|&id| terms.node(id).op.binder().is_some());
    !has_loop
        && along(outer, inner) > 0
        && along(inner, outer) == 0
        && terms.as_int(nest.outer.args[0]).is_none_or(|count| count >= 16)
}

/// Whether the nest is `c[.., j] += x * y` in fast code, with one element for each inner round.
fn accumulates_product(terms: &Terms, nest: &Nest) -> bool {
    let is_fast = |id: Id, primitive| terms.node(id).op == Op::Apply(primitive, Math::Fast);
    let stores: Vec<&Node> = terms
        .depending_on(&[nest.body], nest.levels[1])
        .into_iter()
        .map(|id| terms.node(id))
        .filter(|node| node.op == Op::Set)
        .collect();
    let [Node { args, .. }] = stores[..] else { return false };
    let [_, ref indices @ .., sum] = args[..] else { return false };
    is_fast(sum, Primitive::Add)
        && terms.node(sum).args.iter().any(|&term| is_fast(term, Primitive::Mul))
        && indices.iter().all(|&index| !terms.mentions(index, nest.levels[0]))
}

fn exchanged_body(terms: &mut Terms, nest: &Nest) -> Option<Id> {
    let [outer, inner] = nest.levels.map(|level| terms.add(Op::Index(level), []));
    terms.substitute(nest.body, &[(Op::Index(nest.levels[0]), inner), (Op::Index(nest.levels[1]), outer)])
}

/// Whether the rounds of written loops are still independent is found out anew.
fn exchanged(terms: &mut Terms, nest: &Nest) -> Option<Id> {
    let (body, counts) = (exchanged_body(terms, nest)?, [nest.inner.args[0], nest.outer.args[0]]);
    let Op::Map(_, sinks) = nest.outer.op else {
        return Some(written(terms, nest.levels, counts, terms.node(nest.outer.args[1]).args[0], body));
    };
    let inner = terms.map(nest.levels[1], sinks.single()?, counts[1], body);
    Some(terms.map(nest.levels[0], sinks.single()?, counts[0], inner))
}

/// Two loops that carry an array. Returns the outer one.
fn written(terms: &mut Terms, [outer, inner]: [Level; 2], counts: [Id; 2], start: Id, body: Id) -> Id {
    let (ty, goes_on) = (terms.ty(start), terms.constant(Scalar::Bool(true)));
    let phi = terms.add(Op::Carried(outer, 0, ty), []);
    let [starts, phis] = [start, phi].map(|array| terms.add(Op::Bundle, [array]));
    let inner = terms.add(Op::Loop(inner, Order::Sequential), [counts[1], phis, body]);
    let next = terms.out(inner, 0, ty);
    let end = terms.add(Op::Bundle, [next, goes_on]);
    let body = terms.chained(&[(Op::Let, inner)], end);
    terms.add(Op::Loop(outer, Order::Sequential), [counts[0], starts, body])
}

/// A fold down each column becomes a row of totals, to which each row is added in turn.
fn by_rows(terms: &mut Terms, nest: &Nest, sink: Sink) -> Option<Id> {
    let Sink::Fold(primitive) = sink else { return None };
    let (element, counts) = (terms.ty(nest.body), [nest.inner.args[0], nest.outer.args[0]]);
    let (identity, goes_on) =
        (terms.constant(primitive.identity(element.kind)?), terms.constant(Scalar::Bool(true)));
    let (start, body) =
        (terms.map(nest.levels[0], Sink::Collect, counts[1], identity), exchanged_body(terms, nest)?);
    let (totals, column) = (
        terms.add(Op::Carried(nest.levels[1], 0, element.with_rank(1)), []),
        terms.add(Op::Index(nest.levels[1]), []),
    );
    let total = terms.element(totals, &[column]);
    let total = terms.apply(primitive, [total, body]);
    let next = terms.add(Op::Set, [totals, column, total]);
    let end = terms.add(Op::Bundle, [next, goes_on]);
    let rows = written(terms, nest.levels, counts, start, end);
    let result = terms.out(rows, 0, element.with_rank(1));
    Some(terms.chained(&[(Op::Let, rows)], result))
}

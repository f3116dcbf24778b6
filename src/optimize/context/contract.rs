//! Recognises a matrix product in a sum of products.
//!
//! Inside loops over `x` and `y`, the factors of a sum over `k` fall into those that ignore `k`, those
//! that ignore `y` and those that ignore `x`:
//!
//! ```text
//! sum(s * a(x, k) * b(k, y) for k in 0..p)    becomes    s * (A @ B)[x, y]
//! ```
//!
//! The product is computed once, ahead of both loops. `A` and `B` are maps, and so views if they only
//! rearrange an array. Any loops further out are batch axes.

use super::{Round, Walk};
use crate::ir::{Id, Level, Node, Op, Primitive, Sinks};
use crate::optimize::rules::Native;
use crate::optimize::terms::Terms;
use crate::runtime::{Routine, Scalar, Ty};

const MOST_FACTORS: usize = 8;

/// With a constant count below this, loops beat the call.
const SMALLEST_COUNT: i64 = 8;

impl Walk<'_, '_> {
    pub(super) fn contract(&mut self, sum: Id) -> Option<Id> {
        let Node { op: Op::Map(level, sinks), args } = self.node(sum).clone() else { return None };
        let is_float_sum = sinks == Sinks::fold(Primitive::Add) && self.rewriter.terms.ty(sum) == Ty::FLOAT;
        let inner = Round { level, count: args[0], is_whole: true, collects: false };
        is_float_sum
            .then(|| self.attempt(Native::Contract, sum, |walk| walk.as_product(sum, inner, args[1])))?
    }

    fn as_product(&mut self, sum: Id, k: Round, body: Id) -> Option<Id> {
        let terms = &self.rewriter.terms;
        let (varying, fixed): (Vec<Id>, Vec<Id>) =
            factors(terms, body)?.into_iter().partition(|&factor| terms.mentions(factor, k.level));
        let rounds = self
            .regions
            .iter()
            .enumerate()
            .rev()
            .map_while(|(depth, region)| Some((depth, region.round.filter(|round| round.is_whole)?)));
        let mut moving =
            rounds.filter(|(_, round)| varying.iter().any(|&factor| terms.mentions(factor, round.level)));
        let (inner, outer) = (moving.next()?, moving.next());
        // With one loop around it, the sum is an element of a matrix times a vector.
        let ((depth, x), y) = outer.map_or((inner, None), |outer| (outer, Some(inner.1)));
        let follows = |factor: Id, round: Round| terms.mentions(factor, round.level);
        let (right, left): (Vec<Id>, Vec<Id>) =
            varying.iter().partition(|&&factor| y.map_or(!follows(factor, x), |y| follows(factor, y)));
        let is_read = |factor: Id| terms.node(factor).op == Op::Get;
        let fills_array = match (y, &left[..], &right[..]) {
            // The product is no larger than an array that exists anyway.
            (Some(y), ..) => {
                (x.collects && y.collects)
                    || fixed.iter().any(|&factor| is_read(factor) && follows(factor, x) && follows(factor, y))
            }
            // Only a stored matrix: making one would take as long as the product.
            (None, &[matrix], &[vector]) => {
                let is_index = |&index: &Id| matches!(terms.node(index).op, Op::Index(_));
                let indices = terms.access(matrix).1;
                x.collects
                    && x.level == 1
                    && is_read(vector)
                    && indices.len() == 2
                    && indices.iter().all(is_index)
            }
            _ => false,
        };
        let results: Vec<Round> = [x].into_iter().chain(y).collect();
        let is_suitable = fills_array
            && right.iter().all(|&factor| !follows(factor, x))
            && varying.iter().all(|&factor| self.is_formula(factor, x.level, depth, 8))
            && fixed.iter().all(|&factor| self.is_available(factor, self.regions.len()))
            && results.iter().chain([&k]).all(|round| {
                self.is_available(round.count, depth)
                    && terms.as_int(round.count).is_none_or(|count| count >= SMALLEST_COUNT)
            });
        is_suitable.then_some(())?;
        let (scale, others): (Vec<Id>, Vec<Id>) =
            fixed.iter().partition(|&&factor| self.is_available(factor, depth));

        let terms = self.terms();
        let checked = Round { count: checked_count(terms, k, &results), ..k };
        let matrices = [
            tabulated(terms, &left, &[x, checked], x.level)?,
            tabulated(terms, &right, &[&[checked], &results[1..]].concat(), x.level)?,
        ];
        let operands: Vec<Id> = matrices.into_iter().chain(product_of(terms, &scale)).collect();
        let product = terms.add(Op::Routine(Routine::Product), operands);
        terms.egraph[product].data.note.site = terms.note(sum).site;
        let element = results.iter().fold(product, |array, round| {
            let index = terms.add(Op::Index(round.level), []);
            terms.add(Op::Get, [array, index])
        });
        let scaled = scaled(terms, element, &others, k.count);
        self.at(depth - 1, |walk| {
            matrices.into_iter().chain([product]).for_each(|step| walk.push(Op::Let, step))
        });
        self.products += 1;
        self.reliance.on(depth - 1);
        self.stay_here();
        Some(scaled)
    }

    /// Whether a factor is made of loop indices and of what is there ahead of the region at `depth`.
    fn is_formula(&self, id: Id, outermost: Level, depth: usize, height: u32) -> bool {
        let Node { op, args } = self.node(id);
        match op {
            _ if self.rewriter.terms.info(id).free.highest() < outermost => self.is_available(id, depth),
            Op::Index(_) | Op::Apply(..) | Op::Get => {
                height > 0 && args.iter().all(|&arg| self.is_formula(arg, outermost, depth, height - 1))
            }
            _ => false,
        }
    }
}

fn factors(terms: &Terms, product: Id) -> Option<Vec<Id>> {
    let (mut pending, mut factors) = (vec![product], vec![]);
    while let Some(id) = pending.pop() {
        match terms.node(id).applies() {
            Some((Primitive::Mul, operands)) => pending.extend(operands.iter().rev()),
            _ => factors.push(id),
        }
        (factors.len() + pending.len() <= MOST_FACTORS).then_some(())?;
    }
    Some(factors)
}

fn product_of(terms: &mut Terms, factors: &[Id]) -> Option<Id> {
    factors.iter().copied().reduce(|a, b| terms.apply(Primitive::Mul, [a, b]))
}

/// If the result is empty nothing was read, and so the operands may be shorter than the sum.
fn checked_count(terms: &mut Terms, sum: Round, results: &[Round]) -> Id {
    let zero = terms.int(0);
    results.iter().fold(sum.count, |count, round| {
        let is_empty = terms.apply(Primitive::Le, [round.count, zero]);
        terms.apply(Primitive::Select, [is_empty, zero, count])
    })
}

/// The array of a product over some rounds, with binders from `first` on.
fn tabulated(terms: &mut Terms, factors: &[Id], axes: &[Round], first: Level) -> Option<Id> {
    let index = |(round, level): (&Round, Level)| (Op::Index(round.level), terms.add(Op::Index(level), []));
    let indices: Vec<(Op, Id)> = axes.iter().zip(first..).map(index).collect();
    let element = product_of(terms, factors).and_then(|product| terms.substitute(product, &indices))?;
    let (extents, unnoted): (Vec<Id>, Id) =
        (axes.iter().map(|round| round.count).collect(), terms.add(Op::Unit, []));
    Some(terms.nest(unnoted, first, &extents, element))
}

/// A factor may leave only a sum that has terms: that of none is 0, even beside an infinity.
fn scaled(terms: &mut Terms, sum: Id, factors: &[Id], count: Id) -> Id {
    let Some(factor) = product_of(terms, factors) else { return sum };
    let (zero, nothing, product) =
        (terms.int(0), terms.constant(Scalar::Float(0.0)), terms.apply(Primitive::Mul, [factor, sum]));
    let has_terms = terms.apply(Primitive::Lt, [zero, count]);
    terms.apply(Primitive::Select, [has_terms, product, nothing])
}

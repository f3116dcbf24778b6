//! Matrix products that are better done another way: as one chain, or as sums where they are read.

use super::Walk;
use crate::ir::{Id, Level, Node, Op, Primitive, Sink};
use crate::optimize::cost::is_tiny_product;
use crate::optimize::rules::Native;
use crate::optimize::trace::Sketch;
use crate::runtime::Routine;

/// Finding the best order takes time that is cubic in this.
const LONGEST_CHAIN: usize = 16;

impl Walk<'_, '_> {
    pub(super) fn product(&mut self, id: Id) -> Id {
        let operands = self.chain_operands(id);
        let node =
            Node::new(Op::Routine(Routine::Product), operands.iter().map(|&operand| self.visit(operand)));
        let product = self.finish(id, node);
        let terms = &self.rewriter.terms;
        let is_tiny = is_tiny_product(self.node(product), &|id| terms.info(id), &|id| terms.node(id));
        is_tiny.then(|| self.expand_product(product)).flatten().unwrap_or(product)
    }

    /// The operands, with those of each product that only this one uses. The library picks their order.
    fn chain_operands(&mut self, product: Id) -> Vec<Id> {
        let (mut operands, mut position) = (self.node(product).args.to_vec(), 0);
        while let Some(&operand) = operands.get(position) {
            let (terms, Node { op, args }) = (&self.rewriter.terms, self.node(operand).clone());
            let is_link = op == Op::Routine(Routine::Product)
                && terms.egraph[operand].data.is_fusible
                && args.iter().all(|&arg| terms.ty(arg).rank == 2)
                && operands.len() + args.len() <= LONGEST_CHAIN + 1;
            let spliced = |_: &mut Self| {
                is_link.then(|| [&operands[..position], &args, &operands[position + 1..]].concat())
            };
            let sides = |_: &_, longer: &Vec<Id>| {
                [&operands, longer].map(|chain| Sketch::of(op, chain.iter().copied()))
            };
            match self.attempt_with_sides(Native::ChainProducts, spliced, sides) {
                Some(longer) => operands = longer,
                None => position += 1,
            }
        }
        operands
    }

    /// A product of two arrays as a map of sums, which may be fused if the product was meant to be.
    pub(super) fn expand_product(&mut self, product: Id) -> Option<Id> {
        let Node { op: Op::Routine(Routine::Product), args } = self.node(product).clone() else {
            return None;
        };
        let [a, b] = args[..] else { return None };
        self.attempt(Native::ExpandProduct, product, |walk| {
            let terms = walk.terms();
            let first = terms.binder_levels(product, 3)?;
            let kept = [(a, 0), (b, 1)].map(|(operand, axis)| {
                (terms.ty(operand).rank == 2).then(|| terms.some_extent(operand, axis))
            });
            let extents: Vec<Id> = kept.into_iter().flatten().collect();
            let level = first + extents.len() as Level;
            let [row, column, inner] = [first, level - 1, level].map(|level| terms.add(Op::Index(level), []));
            let left = terms.element(a, &[row, inner][usize::from(kept[0].is_none())..]);
            let right = terms.element(b, &[inner, column][..1 + usize::from(kept[1].is_some())]);
            let (term, count) = (terms.apply(Primitive::Mul, [left, right]), terms.some_extent(b, 0));
            let sum = terms.map(level, Sink::Fold(Primitive::Add), count, term);
            let value = terms.nest(product, first, &extents, sum);
            let mut row = value;
            while row != sum {
                terms.egraph[row].data.is_fusible = terms.egraph[product].data.is_fusible;
                row = terms.node(row).args[1];
            }
            // The inner extents agree only because that has been checked.
            walk.stay_here();
            Some(value)
        })
    }
}

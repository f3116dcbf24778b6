//! Reads of arrays: fusing the map that makes the element, or taking it from the store that put it there.

use super::Walk;
use crate::ir::{Id, Node, Op};
use crate::optimize::rules::{Native, Rewrite};
use crate::runtime::Scalar;
use crate::stack::deeper;

/// A read looks back past this many stores, which keeps a long run of them linear.
const MOST_PASSED: usize = 64;

impl Walk<'_, '_> {
    pub(super) fn read(&mut self, id: Id) -> Id {
        let fused = self.fuse(id);
        if self.node(fused).op != Op::Get {
            return self.visit(fused);
        }
        let [array, index] = self.node(fused).args[..] else { unreachable!("verified") };
        let node = Node::new(Op::Get, [self.visit(array), index]);
        let get = self.finish(id, node);
        self.attempt(Native::ForwardStore, get, |walk| walk.forwarded(get))
            .or_else(|| self.attempt(Native::ZeroThenIncrement, get, |walk| walk.still_zero(get)))
            .unwrap_or(get)
    }

    /// Fuses from the outermost index inward, before the producer is visited. So a chain of maps is
    /// refined once, in its last consumer, and not once for each link.
    fn fuse(&mut self, get: Id) -> Id {
        let Node { op: Op::Get, args } = self.node(get).clone() else { return get };
        let row = deeper(|| self.fuse(args[0]));
        let (array, index) = (self.steps(row), self.visit(args[1]));
        let is_fusible = self.rewriter.terms.egraph[array].data.is_fusible;
        match is_fusible.then(|| self.computed_element(array, index)).flatten() {
            Some(element) => deeper(|| self.fuse(element)),
            None => self.terms().element(array, &[index]),
        }
    }

    fn computed_element(&mut self, array: Id, index: Id) -> Option<Id> {
        self.fuse_concat(array, index).or_else(|| {
            let map = self.expand_product(array).unwrap_or(array);
            let get = self.terms().element(map, &[index]);
            self.apply_patterns(get, Rewrite::is_fusion)
        })
    }

    /// The store has been checked, so the element is there.
    fn forwarded(&mut self, get: Id) -> Option<Id> {
        let (array, indices) = self.rewriter.terms.access(get);
        let Node { op: Op::Set, args } = self.node(array) else { return None };
        let stored = args[args.len() - 1];
        self.are_same(&args[1..args.len() - 1], &indices).then(|| self.stay_here())?;
        Some(stored)
    }

    /// An element of zeros that no store since can have reached.
    fn still_zero(&mut self, get: Id) -> Option<Id> {
        let terms = &self.rewriter.terms;
        let (mut array, indices) = terms.access(get);
        let differs =
            |(&a, &b): (&Id, &Id)| terms.as_int(a).zip(terms.as_int(b)).is_some_and(|(a, b)| a != b);
        for _ in 0..MOST_PASSED {
            let Node { op: Op::Set, args } = terms.node(array) else { break };
            array = args[1..].iter().zip(&indices).any(differs).then_some(args[0])?;
        }
        let zero =
            terms.innermost(array).filter(|&element| terms.constant_of(element) == Some(Scalar::Float(0.0)));
        zero.filter(|_| !terms.ty(get).is_array())
    }

    fn are_same(&self, a: &[Id], b: &[Id]) -> bool {
        let form = |&index: &Id| self.rewriter.terms.form(index);
        a.iter().map(form).eq(b.iter().map(form))
    }

    /// A store over one that nothing else has seen. If something had, both would need the old array.
    pub(super) fn dead_store(&mut self, original: Id, set: &Node) -> Option<Id> {
        let overwrite = |walk: &mut Self| {
            let (earlier, last) = (walk.node(set.args[0]), set.args.len() - 1);
            let is_unseen = walk.uses.get(usize::from(walk.node(original).args[0])) == Some(&1)
                && walk.node(walk.node(original).args[0]).op == Op::Set;
            let is_overwritten =
                earlier.op == Op::Set && walk.are_same(&earlier.args[1..last], &set.args[1..last]);
            let is_in_this_region = !walk.is_evaluated(set.args[0], walk.depth());
            let node = Node::new(Op::Set, [earlier.args.first()?].into_iter().chain(&set.args[1..]).copied());
            (is_unseen && is_overwritten && is_in_this_region).then(|| walk.terms().add_like(original, node))
        };
        self.attempt_with_sides(Native::DeadStore, overwrite, |_, &store| [set.into(), store.into()])
    }
}

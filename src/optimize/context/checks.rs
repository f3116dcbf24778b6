//! Checks: dropping those that are proved, and lifting the others out of their loops.
//!
//! ```text
//! for i in 0..n { require(0 <= i + k < m); .. }
//! ```
//! becomes
//! ```text
//! require(n <= 0 or 0 <= k < m); require(n <= 0 or 0 <= n - 1 + k < m); for i in 0..n { .. }
//! ```

use super::{Round, Walk};
use crate::ir::{Id, Node, Op, Primitive};
use crate::optimize::rules::Native;
use crate::optimize::trace::Sketch;
use crate::runtime::MAX_ELEMENTS;

/// With a larger step, or a count that no array has, an index could wrap between its end points.
const LARGEST_STEP: i128 = 64;

impl Walk<'_, '_> {
    pub(super) fn check(&mut self, id: Id) {
        let Node { op, args } = self.node(id).clone();
        let test = self.visit(args[0]);
        if !self.is_proven(op, test) {
            let shown = args[1..].iter().map(|&shown| self.visit(shown));
            let check = Node::new(op, [test].into_iter().chain(shown));
            self.keep(check);
        }
    }

    fn is_proven(&mut self, check: Op, test: Id) -> bool {
        let sides = |_: &_, _: &_| [Sketch::of(check, [test]), Sketch::Node(Op::Unit, vec![])];
        self.attempt_with_sides(Native::ProvenCheck, |walk| walk.is_true(test).then_some(()), sides).is_some()
    }

    fn keep(&mut self, check: Node) {
        let test = check.args[0];
        let sides = |_: &_, lifted: &Vec<Node>| [(&check).into(), Sketch::of(Op::Bundle, lifted)];
        if let Some(lifted) = self.attempt_with_sides(Native::LiftCheck, |walk| walk.lifted(&check), sides) {
            self.at(self.depth() - 1, |walk| {
                for check in lifted {
                    if !walk.is_proven(check.op, check.args[0]) {
                        walk.keep(check);
                    }
                }
                walk.stay_here();
            });
        } else {
            let check = self.terms().egraph.add(check);
            self.push(Op::Then, check);
        }
        self.facts.assume(&self.rewriter.terms, test, true, &mut self.reliance);
    }

    /// The checks ahead of the current loop that fail exactly if this one does in some round.
    fn lifted(&mut self, check: &Node) -> Option<Vec<Node>> {
        let round = self.regions[self.depth()].round.filter(|round| round.is_whole && self.fuel > 0)?;
        let varies = self.varies_evenly(check.args[0], round)?;
        let terms = self.terms();
        let (zero, one) = (terms.int(0), terms.int(1));
        let (is_empty, last) = (
            terms.apply(Primitive::Le, [round.count, zero]),
            terms.apply(Primitive::Sub, [round.count, one]),
        );
        let at_round = |index: Id| {
            let mut args = check
                .args
                .iter()
                .map(|&arg| self.terms().substitute(arg, &[(Op::Index(round.level), index)]))
                .collect::<Option<Vec<Id>>>()?;
            args.iter().all(|&arg| self.is_available(arg, self.depth())).then_some(())?;
            if !matches!(self.node(args[0]).applies(), Some((Primitive::Or, &[excuse, _])) if excuse == is_empty)
            {
                args[0] = self.terms().apply(Primitive::Or, [is_empty, args[0]]);
            }
            Some(Node::new(check.op, args))
        };
        // The last round's check often implies the first's.
        [last, zero].into_iter().take(if varies { 2 } else { 1 }).map(at_round).collect()
    }

    /// Whether a test depends on the round; `None` unless its end points decide it.
    fn varies_evenly(&self, test: Id, round: Round) -> Option<bool> {
        let terms = &self.rewriter.terms;
        let is_fixed = |id: Id| !terms.mentions(id, round.level);
        if is_fixed(test) {
            return Some(false);
        }
        match terms.node(test).applies()? {
            (Primitive::Or, &[excuse, rest]) if is_fixed(excuse) => self.varies_evenly(rest, round),
            (Primitive::InBounds, &[index, bound]) if is_fixed(bound) => {
                let is_short = terms.egraph[round.count].data.range.bounds().1 <= MAX_ELEMENTS as i128 + 1;
                let is_even = |&(atom, step): &(Id, i128)| {
                    is_fixed(atom)
                        || (terms.node(atom).op == Op::Index(round.level)
                            && step.abs() <= if is_short { LARGEST_STEP } else { 1 })
                };
                terms.form(index).terms.iter().all(is_even).then_some(true)
            }
            _ => None,
        }
    }
}

//! Branches: conditions that are already known, results that do not depend on the arm, and selects.

use super::Walk;
use crate::ir::{Id, Node, Op, Primitive, Type, Weight};
use crate::optimize::rules::Native;
use crate::optimize::trace::Sketch;
use crate::runtime::{Scalar, Ty};

/// The most that both arms together may cost if both are to run: a little less than a mispredicted jump.
const CHEAP_ARMS: u32 = 6;

impl Walk<'_, '_> {
    pub(super) fn branch(&mut self, id: Id, args: &[Id]) -> Id {
        let (was_seen, test) = (self.recall(args[0]).is_some(), self.visit(args[0]));
        // A comparison that is new here has just had its try.
        let is_worth_proving =
            was_seen || self.rewriter.terms.constant_of(test).is_some() || !self.compares_ints(test);
        let taken =
            |walk: &mut Self| Some(args[if walk.prove(|prover| prover.decide(test))? { 1 } else { 2 }]);
        if is_worth_proving && let Some(arm) = self.attempt(Native::KnownCondition, id, taken) {
            return self.visit(arm);
        }
        let [then, otherwise] = [(args[1], true), (args[2], false)].map(|(arm, value)| {
            self.region(None, arm, |walk| {
                walk.facts.assume(&walk.rewriter.terms, test, value, &mut walk.reliance)
            })
        });
        let select = self.attempt_with_sides(
            Native::SelectCheapArms,
            |walk| walk.select(test, [then, otherwise]),
            |_, &select| [Sketch::of(Op::If, [test, then, otherwise]), select.into()],
        );
        select.unwrap_or_else(|| self.finish(id, Node::new(Op::If, [test, then, otherwise])))
    }

    fn compares_ints(&self, test: Id) -> bool {
        use Primitive::{Eq, Le, Lt, Ne};
        matches!(self.node(test).applies(), Some((Lt | Le | Eq | Ne, &[a, _])) if self.rewriter.terms.ty(a) == Ty::INT)
    }

    /// A comparison or a select that the facts decide.
    pub(super) fn known_condition(&mut self, id: Id) -> Option<Id> {
        self.attempt(Native::KnownCondition, id, |walk| match walk.node(id).applies()? {
            (Primitive::Select, &[test, then, otherwise]) => {
                Some(if walk.prove(|prover| prover.recall(test))? { then } else { otherwise })
            }
            _ => {
                let value = walk.compares_ints(id).then(|| walk.prove(|prover| prover.decide(id)))??;
                Some(walk.terms().constant(Scalar::Bool(value)))
            }
        })
    }

    /// What a value from further out comes to here, where its condition may be known.
    pub(super) fn reconsider(&mut self, original: Id, refined: Id) -> Id {
        let is_only_use = self.uses.get(usize::from(original)) == Some(&1);
        let decided = self.attempt(Native::KnownCondition, refined, |walk| {
            let Node { op, args } = walk.node(refined).clone();
            if walk.rewriter.terms.info(refined).ty == Type::Value(Ty::BOOL)
                && let Some(value) = walk.prove(|prover| prover.recall(refined))
            {
                return Some(walk.terms().constant(Scalar::Bool(value)));
            }
            matches!(op, Op::If | Op::Apply(Primitive::Select, _)).then_some(())?;
            let is_light = |&arm: &Id| {
                walk.node(arm).op.is_light()
                    && walk.rewriter.terms.info(arm).ty.value().is_some_and(|ty| !ty.is_array())
            };
            let is_free = |&arm: &Id| {
                op != Op::If
                    || (!walk.reads_array(arm, 8)
                        && (is_only_use || walk.extra_cost(arm, CHEAP_ARMS).is_some()))
            };
            let usable = [1, 2].map(|k| is_light(&args[k]) && is_free(&args[k]));
            let taken = walk.prove(|prover| {
                prover.recall(args[0]).map(|value| usize::from(!value)).filter(|&arm| usable[arm])
            })?;
            Some(args[1 + taken])
        });
        decided.unwrap_or(refined)
    }

    fn select(&mut self, test: Id, arms: [Id; 2]) -> Option<Id> {
        self.rewriter.terms.info(arms[0]).ty.value().filter(|ty| !ty.is_array() && arms[0] != arms[1])?;
        let values = arms.map(|arm| self.rewriter.terms.chain(arm));
        values
            .iter()
            .flat_map(|(steps, _)| steps)
            .all(|&(op, step)| op == Op::Let && self.node(step).op.is_light())
            .then_some(())?;
        let first = self.extra_cost(values[0].1, CHEAP_ARMS)?;
        self.extra_cost(values[1].1, CHEAP_ARMS - first)?;
        let select = self.terms().apply(Primitive::Select, [test, values[0].1, values[1].1]);
        if self.rewriter.terms.info(select).weight > Weight::Light {
            self.stay_here();
        }
        Some(select)
    }

    /// What evaluating a term here would add, if that is within `budget` and needs no check.
    fn extra_cost(&self, id: Id, budget: u32) -> Option<u32> {
        let Node { op, args } = self.node(id);
        if (args.is_empty() && op.is_light()) || self.is_evaluated(id, self.regions.len()) {
            return Some(0);
        }
        let own = match op {
            Op::Apply(primitive, _) if !primitive.is_partial(self.rewriter.terms.ty(args[0]).kind) => {
                primitive.cost()
            }
            Op::Extent(_) | Op::Out(..) => 0,
            _ => return None,
        };
        args.iter()
            .try_fold(own, |spent, &arg| Some(spent + self.extra_cost(arg, budget.checked_sub(spent)?)?))
            .filter(|&cost| cost <= budget)
    }

    /// One result of an `if` with several, if every path gives the same.
    pub(super) fn same_result(&mut self, out: &Node) -> Option<Id> {
        let (Op::Out(slot, _), Op::If) = (out.op, self.node(out.args[0]).op) else { return None };
        let same = |walk: &mut Self| {
            let terms = &walk.rewriter.terms;
            let mut values = terms.ends(out.args[0]).into_iter().map(|end| {
                Some(terms.node(end))
                    .filter(|end| end.op == Op::Bundle)
                    .map(|end| end.args[usize::from(slot)])
            });
            let value = values.next()?.filter(|&first| values.all(|other| other == Some(first)))?;
            // A value that needs a check has that in the arms, which might be dropped without it.
            walk.extra_cost(value, CHEAP_ARMS)?;
            walk.stay_here();
            Some(value)
        };
        self.attempt_with_sides(Native::SameResult, same, |_, &value| [out.into(), value.into()])
    }
}

//! Giving each rule its credit: a count, and for an observer its part in the term being rebuilt.
//!
//! Causes travel as reliance does. A rebuilt term has those of its parts, and a failed attempt leaves none.

use super::Walk;
use crate::ir::{Id, Node, Op};
use crate::optimize::rules::{Match, Native};
use crate::optimize::terms::Terms;
use crate::optimize::trace::{Cause, Fact, Sketch};
use crate::syntax::ast::Name;

impl Walk<'_, '_> {
    /// Tries a rule that is matched in Rust on a term, if the rule is on.
    pub(super) fn attempt(
        &mut self,
        native: Native,
        subject: Id,
        rule: impl FnOnce(&mut Self) -> Option<Id>,
    ) -> Option<Id> {
        self.attempt_with_sides(native, rule, |_, &result| [subject.into(), result.into()])
    }

    /// The same, where what the rule takes or gives is no one class. `sides` tells an observer what it is.
    pub(super) fn attempt_with_sides<T>(
        &mut self,
        native: Native,
        rule: impl FnOnce(&mut Self) -> Option<T>,
        sides: impl FnOnce(&Terms, &T) -> [Sketch; 2],
    ) -> Option<T> {
        self.rewriter.has(native).then_some(())?;
        let (start, earlier) = (self.rewriter.observer.now(), self.causes().map_or(0, |causes| causes.len()));
        let result = rule(self);
        self.rewriter.observer.charge(native.name(), start);
        match &result {
            Some(result) => self.rewriter.credit(native.name().into(), |terms| sides(terms, result)),
            None => self.causes().into_iter().for_each(|causes| causes.truncate(earlier)),
        }
        result
    }

    /// Has two terms merged when the walk is over.
    pub(super) fn equate(&mut self, original: Id, refined: Id, cause: Cause) {
        self.unions.push((original, refined));
        if let Some(journal) = &mut self.rewriter.journal {
            journal.rebuilt(&self.rewriter.terms, [original, refined], cause);
        }
    }

    /// Notes a match whose condition cannot be proved from what is known here.
    pub(super) fn refuse(&mut self, rule: Name, matched: Id, found: &Match, condition: Id) {
        if !self.rewriter.journal.as_ref().is_some_and(|journal| journal.suspects(rule)) {
            return;
        }
        let terms = &self.rewriter.terms;
        let rounds = self.regions.iter().filter_map(|region| region.round).filter_map(|round| {
            Some(Fact::Counts(terms.egraph.lookup(Node::leaf(Op::Index(round.level)))?, round.count))
        });
        let known = rounds.chain(self.facts.assumed().map(|(test, value)| Fact::Is(test, value))).collect();
        self.rewriter.refuse(rule, matched, found, condition, known);
    }

    fn causes(&mut self) -> Option<&mut Vec<Cause>> {
        self.rewriter.journal.as_mut().map(|journal| &mut journal.causes)
    }

    pub(super) fn add_cause(&mut self, cause: Cause) {
        self.causes()
            .filter(|_| cause != Cause::DEFINITION)
            .into_iter()
            .for_each(|causes| causes.push(cause));
    }

    pub(super) fn swap_causes(&mut self, others: Vec<Cause>) -> Vec<Cause> {
        self.causes().map_or(vec![], |causes| std::mem::replace(causes, others))
    }

    pub(super) fn cause_so_far(&mut self) -> Cause {
        self.rewriter.journal.as_mut().map_or(Cause::DEFINITION, |journal| journal.cause_so_far())
    }
}

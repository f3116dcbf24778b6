//! What kept a rule out of a round's result: extraction passed it over, or it nearly matched.

use rustc_hash::FxHashSet;

use super::Round;
use super::journal::{Entry, Firing};
use crate::ir::{Graph, Id};
use crate::optimize::cost::cost;
use crate::optimize::rules::{Objection, near_matches, objections};
use crate::optimize::{Rule, RuleSet};
use crate::syntax::ast::Name;

/// A rule applied, and its result was not what led to the program.
pub struct Rejection {
    pub before: Id,
    pub after: Id,
    /// The equal term that the round's result has, if it has one.
    pub chosen: Option<Id>,
}

/// A term with the operations of a left side.
pub struct NearMiss {
    pub matched: Id,
    /// The first variable that cannot stand for its part, with that part.
    pub objection: Option<(Name, Id, Objection)>,
    pub is_constant: bool,
}

impl Round {
    pub fn rejections(&self, rule: Name, rules: &RuleSet) -> Vec<Rejection> {
        let (replay, kept) = (self.journal.replay(rules), parts(self.terms(), self.journal.extracted));
        let rejection = |entry: &Entry| match *entry {
            Entry::Firing(Firing { rule: fired, sides: [before, after] })
                if fired == rule && before != after =>
            {
                let chosen = kept.iter().copied().find(|&part| replay.find(part) == replay.find(before));
                Some(Rejection { before, after, chosen })
            }
            _ => None,
        };
        self.journal.entries.iter().filter_map(rejection).take(16).collect()
    }

    /// Of the rewrites that nearly match a class, the one with the fewest objections speaks for the rule.
    pub fn near_miss(&mut self, rule: &Rule) -> Option<NearMiss> {
        let terms = &self.egraph;
        let candidates = terms.egraph.classes().flat_map(|class| {
            rule.rewrites().iter().flat_map(move |rewrite| {
                near_matches(terms, rewrite, class.id).into_iter().map(move |found| {
                    let objections = objections(terms, rewrite, &found);
                    (class.id, found, objections)
                })
            })
        });
        let (class, found, objections) = candidates.min_by_key(|(.., objections)| objections.len())?;
        let matched = self.journal.instance(terms, class, &mut found.trail.unwrap_or_default());
        let objection = objections.into_iter().next().map(|(variable, part, objection)| {
            (rule.variable(variable), self.journal.term(terms, part), objection)
        });
        Some(NearMiss { matched, objection, is_constant: terms.constant_of(class).is_some() })
    }

    /// What a term costs on its own.
    pub fn cost(&self, term: Id) -> f64 {
        let graph = self.terms();
        let own = |id: Id| cost(&graph[id], graph.info(id), |arg| graph.info(arg), |arg| &graph[arg]);
        parts(graph, term).into_iter().map(own).sum()
    }
}

/// The nodes of a term, each once.
fn parts(graph: &Graph, term: Id) -> Vec<Id> {
    let (mut parts, mut seen, mut next) = (vec![term], FxHashSet::default(), 0);
    while let Some(&id) = parts.get(next) {
        parts.extend(graph[id].args.iter().filter(|&&arg| seen.insert(arg)));
        next += 1;
    }
    parts
}

//! Applies the rules until nothing changes, or a limit is reached.
//!
//! egg's own runner searches every class in every iteration and checks its limits only between rules.
//! This one searches the classes that changed and their near ancestors, by the operation at the top,
//! and checks its fuel at each application. Rules that shrink go first, and get more fuel.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::facts::{Facts, Prover};
use super::rules::{Head, Match, Rewrite, Rule, matches};
use super::{Rewriter, Stop};
use crate::diagnostic::Result;
use crate::ir::Id;
use crate::syntax::ast::Name;

const ITERATIONS: usize = 16;

/// How far above a change a new match can have its top.
const PATTERN_DEPTH: usize = 3;

/// In proportion to the input, so that the time is too.
struct Fuel {
    nodes: usize,
    matches: usize,
}

impl Rewriter<'_> {
    pub(super) fn saturate(&mut self) -> Result<Stop> {
        let size = self.terms.egraph.nodes().len();
        let (mut fuel, mut stop) = (Fuel { nodes: 4 * size + 500, matches: 0 }, Stop::Saturated);
        fuel.matches = 8 * fuel.nodes;
        let mut tried_calls = FxHashSet::default();
        for iteration in 0..=ITERATIONS {
            self.terms.egraph.rebuild();
            let classes = self.classes_to_search();
            if self.terms.egraph.analysis.is_contradicted || classes.is_empty() || iteration == ITERATIONS {
                stop = stop.max(if classes.is_empty() { Stop::Saturated } else { Stop::IterationLimit });
                break;
            }
            self.report.iterations += 1;
            for shrinks in [true, false] {
                for &class in &classes {
                    self.optimizer.host.interrupter.poll()?;
                    if let Some(limit) = self.limit(&fuel, shrinks) {
                        stop = stop.max(limit);
                        break;
                    }
                    self.apply_local_rules(class, shrinks, &mut tried_calls);
                    self.apply_patterns(class, shrinks, &mut fuel);
                }
            }
        }
        self.report.enodes = self.report.enodes.max(self.terms.egraph.total_size());
        Ok(if self.terms.egraph.analysis.is_contradicted { Stop::Contradiction } else { stop })
    }

    fn limit(&self, fuel: &Fuel, shrinks: bool) -> Option<Stop> {
        let nodes = self.terms.egraph.nodes().len() >= if shrinks { 2 * fuel.nodes } else { fuel.nodes };
        let matches = fuel.matches == 0 || (!shrinks && fuel.matches < 4 * fuel.nodes);
        nodes.then_some(Stop::NodeLimit).or(matches.then_some(Stop::MatchLimit))
    }

    /// In order of age, so that an operand has been simplified by the time its user is searched.
    fn classes_to_search(&mut self) -> Vec<Id> {
        let egraph = &mut self.terms.egraph;
        let mut is_listed = vec![false; egraph.nodes().len()];
        let mut frontier = std::mem::take(&mut egraph.analysis.changed);
        for _ in 0..=PATTERN_DEPTH {
            let fresh = frontier
                .into_iter()
                .map(|id| egraph.find(id))
                .filter(|&id| !std::mem::replace(&mut is_listed[usize::from(id)], true));
            frontier = fresh.flat_map(|id| egraph[id].parents()).collect();
        }
        is_listed.into_iter().positions(|is| is).map(Id::from).collect()
    }

    fn apply_patterns(&mut self, class: Id, shrinks: bool, fuel: &mut Fuel) {
        let members = &self.terms.egraph[class];
        if members.data.constant.is_some() {
            return;
        }
        let mut heads: SmallVec<[Head; 4]> = smallvec::smallvec![Head::Any];
        members
            .nodes
            .iter()
            .map(|node| Head::of(node.op))
            .for_each(|head| heads.extend((!heads.contains(&head)).then_some(head)));
        let rules = self.optimizer.rules;
        for (rule, rewrite) in heads
            .into_iter()
            .flat_map(|head| rules.with_head(head, self.may_be_fast))
            .collect::<SmallVec<[_; 16]>>()
        {
            if rewrite.shrinks != shrinks || rewrite.is_fusion() {
                continue;
            }
            for found in matches(&self.terms, rewrite, rule.is_fast(), class) {
                if self.limit(fuel, shrinks).is_some() {
                    return;
                }
                fuel.matches -= 1;
                self.apply(rule, rewrite, &found, class);
            }
        }
    }

    fn apply(&mut self, rule: &Rule, rewrite: &Rewrite, found: &Match, class: Id) -> Option<()> {
        let tests = self.builder(rewrite, found, class).obligations()?;
        let nothing_known = Facts::default();
        tests
            .into_iter()
            .all(|test| Prover::new(&self.terms, &nothing_known).has_value(test, true))
            .then_some(())?;
        let built = self.builder(rewrite, found, class).right()?;
        // Constants that are equal as real numbers may have been rounded apart.
        let are_both_constant = [class, built].iter().all(|&id| self.terms.constant_of(id).is_some());
        (!(rule.is_fast() && are_both_constant)).then(|| self.equate(rule.name(), class, built))
    }

    pub(super) fn equate(&mut self, rule: Name, class: Id, other: Id) {
        if self.terms.egraph.union_trusted(class, other, rule) {
            self.report.count(rule);
        }
    }
}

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
use super::trace::{Fact, Refusal, Trail, Work};
use super::{Limits, Rewriter, Stop};
use crate::diagnostic::Result;
use crate::ir::Id;
use crate::syntax::ast::Name;

/// How far above a change a new match can have its top.
const PATTERN_DEPTH: usize = 3;

/// In proportion to the input, so that the time is too.
struct Fuel {
    nodes: usize,
    matches: usize,
    /// The matches that only rules that shrink may use.
    reserve: usize,
}

impl Fuel {
    fn new(limits: Limits, size: usize) -> Fuel {
        let nodes = limits.nodes.unwrap_or(4 * size + 500);
        let matches = limits.matches.unwrap_or(4 * nodes);
        Fuel { nodes, matches: 2 * matches, reserve: matches }
    }
}

impl Rewriter<'_> {
    pub(super) fn saturate(&mut self) -> Result<Stop> {
        let limits = self.optimizer.limits;
        let (mut fuel, mut stop) = (Fuel::new(limits, self.terms.egraph.nodes().len()), Stop::Saturated);
        let mut tried_calls = FxHashSet::default();
        for iteration in 0..=limits.iterations {
            self.terms.egraph.rebuild();
            self.observe(iteration);
            let classes = self.classes_to_search();
            if self.terms.egraph.analysis.is_contradicted
                || classes.is_empty()
                || iteration == limits.iterations
            {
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

    fn observe(&mut self, iterations: usize) {
        let work = if iterations == 0 { Work::Context } else { Work::Iteration(iterations) };
        self.observer.end_lap(work, self.terms.egraph.total_size());
        if let Some(journal) = &mut self.journal {
            journal.snapshot(&self.terms);
        }
    }

    fn limit(&self, fuel: &Fuel, shrinks: bool) -> Option<Stop> {
        let nodes = self.terms.egraph.nodes().len() >= if shrinks { 2 * fuel.nodes } else { fuel.nodes };
        let matches = fuel.matches == 0 || (!shrinks && fuel.matches < fuel.reserve);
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
            let start = self.observer.now();
            for found in matches(&self.terms, rewrite, rule.is_fast(), class, self.journal.is_some()) {
                if self.limit(fuel, shrinks).is_some() {
                    return;
                }
                fuel.matches -= 1;
                self.apply(rule, rewrite, found, class);
            }
            self.observer.charge(rule.name(), start);
        }
    }

    fn apply(&mut self, rule: &Rule, rewrite: &Rewrite, found: Match, class: Id) -> Option<()> {
        let tests = self.builder(rewrite, &found, class).obligations()?;
        let nothing_known = Facts::default();
        let is_proved = |&test: &Id| Prover::new(&self.terms, &nothing_known).has_value(test, true);
        if let Some(test) = tests.into_iter().find(|test| !is_proved(test)) {
            self.refuse(rule.name(), class, &found, test, vec![]);
            return None;
        }
        let mut builder = self.builder(rewrite, &found, class);
        let (built, right) = (builder.right()?, builder.trail());
        // Constants that are equal as real numbers may have been rounded apart.
        if rule.is_fast() && [class, built].iter().all(|&id| self.terms.constant_of(id).is_some()) {
            return None;
        }
        let is_new =
            self.merge(Some(rule.name()), [(class, found.trail.unwrap_or_default()), (built, right)]);
        // A user wants to know that a rule applies, even where another has got there first.
        let is_first = rule.topic.is_none() && !self.report.fired.contains_key(&rule.name());
        (is_new || is_first).then(|| self.report.count(rule.name()))
    }

    /// Merges two classes that a rule finds equal, or that are so by definition. Tells whether that is news.
    pub(super) fn merge(&mut self, rule: Option<Name>, sides: [(Id, Trail); 2]) -> bool {
        let (class, other) = (sides[0].0, sides[1].0);
        if let Some(journal) = &mut self.journal {
            journal.merging(&self.terms, rule, sides);
        }
        self.terms.egraph.union(class, other)
    }

    /// Notes a match that was not used, if the observer asks about its rule.
    pub(super) fn refuse(
        &mut self,
        rule: Name,
        matched: Id,
        found: &Match,
        condition: Id,
        known_here: Vec<Fact>,
    ) {
        let Some(journal) = self.journal.as_mut().filter(|journal| journal.suspects(rule)) else { return };
        let variables = found.bound.iter().flatten().map(|&(class, _)| class);
        let ranges = variables
            .filter(|&class| self.terms.constant_of(class).is_none())
            .map(|class| Fact::Within(class, self.terms.egraph[class].data.range));
        let refusal = Refusal { matched, condition, known: ranges.chain(known_here).collect() };
        journal.refused(&self.terms, refusal, found.trail.clone().unwrap_or_default());
    }
}

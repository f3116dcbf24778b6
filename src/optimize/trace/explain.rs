//! From a journal to a chain of rules, by way of egg's explanations.
//!
//! The journal's unions are replayed into an e-graph that keeps explanations, and egg finds a short path
//! between two terms. So a rule that applied only to scratch terms, or whose result extraction passed over,
//! is not on it.

use std::rc::Rc;

use egg::{TreeExplanation, TreeTerm};
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Round;
use super::journal::{Cause, Entry, Firing, Journal};
use crate::ir::{Id, Node, Note};
use crate::optimize::RuleSet;
use crate::optimize::rules::Native;
use crate::stack::deeper;
use crate::syntax::ast::Name;

/// egg takes more than linear time to shorten an explanation.
const MOST_UNIONS_TO_SHORTEN: usize = 2000;

/// Beyond this many links, a part that stands in several places changes in all at once.
const MOST_REPEATED: usize = 100;

/// A rule, and the part of the program that it changed.
#[derive(Clone, Copy)]
pub struct Step {
    pub rule: Name,
    pub before: Id,
    /// `None` if it was dropped.
    pub after: Option<Id>,
    /// The rule was used from right to left.
    pub is_reversed: bool,
}

/// A whole term, and the rules that lead to the next one.
pub struct Link {
    pub rules: Vec<Name>,
    pub sides: [Id; 2],
    pub is_reversed: bool,
}

pub(super) type Replay = egg::EGraph<Node, ()>;

impl Round {
    /// The rules that lead from the round's source to what it gave.
    pub fn steps(&mut self, rules: &RuleSet) -> Vec<Step> {
        if !self.outcome.is_kept {
            return vec![];
        }
        let ends = [self.journal.source, self.journal.extracted];
        let hops = Path::between(&mut self.journal, ends, rules, false).unwrap_or_default();
        // Extraction may take a rebuilt loop and leave a part of it as it was: a hop there and a hop back.
        let mut uses = IndexMap::<Cause, (Firing, i32), FxBuildHasher>::default();
        for Hop { cause, is_reversed, .. } in &hops {
            for (cause, firing) in self.journal.firings(*cause) {
                uses.entry(cause).or_insert((firing, 0)).1 += if *is_reversed { -1 } else { 1 };
            }
        }
        let is_hop = |cause: Cause| hops.iter().any(|hop| hop.cause == cause);
        let used = uses.into_iter().filter(|&(cause, (_, net))| net > 0 || (net < 0 && is_hop(cause)));
        let step = |(_, (Firing { rule, sides }, net)): (Cause, (Firing, i32))| {
            let is_reversed = net < 0;
            let (before, after) = (sides[usize::from(is_reversed)], sides[usize::from(!is_reversed)]);
            Step { rule, before, after: Some(after), is_reversed }
        };
        let rule = Native::DeadValue.name().into();
        let dropped = |&before: &Id| Step { rule, before, after: None, is_reversed: false };
        used.map(step).chain(self.journal.dead.iter().map(dropped)).collect()
    }

    /// The whole terms on the way from the round's source to what it gave.
    pub fn links(&mut self, rules: &RuleSet) -> Vec<Link> {
        let ends = [self.journal.source, self.journal.extracted];
        self.outcome.is_kept.then(|| self.links_between(ends, rules)).flatten().unwrap_or_default()
    }

    /// `None` if the round has not found the two terms equal.
    pub(in crate::optimize) fn links_between(&mut self, ends: [Id; 2], rules: &RuleSet) -> Option<Vec<Link>> {
        let hops = Path::between(&mut self.journal, ends, rules, true)?;
        let link = |Hop { cause, is_reversed, wholes }| {
            let firings = self.journal.firings(cause);
            let rules = firings.iter().map(|(_, firing)| firing.rule).unique().collect_vec();
            Some(Link { sides: wholes.filter(|_| !rules.is_empty())?, rules, is_reversed })
        };
        Some(hops.into_iter().filter_map(link).collect())
    }
}

impl Journal {
    /// An e-graph in which each term has its own id, and each union its position as its reason.
    pub(super) fn replay(&self, rules: &RuleSet) -> Replay {
        let mut replay = Replay::default().with_explanations_enabled();
        if self.unions.len() > MOST_UNIONS_TO_SHORTEN {
            replay = replay.without_explanation_length_optimization();
        }
        self.terms.ids().for_each(|id| _ = replay.add_uncanonical(self.terms[id].clone()));
        // Where a user's rule and a built-in one do the same, the user's has the credit.
        let is_own = |cause: Cause| match &self.entries[cause.0] {
            Entry::Firing(firing) => rules.is_own(firing.rule),
            Entry::Group(_) => false,
        };
        for (position, union) in
            self.unions.iter().enumerate().sorted_by_key(|(_, union)| !is_own(union.cause))
        {
            if union.sides[0] != union.sides[1] {
                replay.union_trusted(union.sides[0], union.sides[1], position.to_string());
            }
        }
        replay.rebuild();
        replay
    }
}

/// One union on a path.
struct Hop {
    cause: Cause,
    is_reversed: bool,
    /// The whole term before and after it, if those were asked for.
    wholes: Option<[Id; 2]>,
}

/// Follows an explanation, which is a tree that shares its parts.
struct Path<'a> {
    journal: &'a mut Journal,
    hops: Vec<Hop>,
    /// The nodes above the part that is being followed, each with the position of the way down.
    above: Vec<(Node, usize)>,
    keeps_wholes: bool,
    followed: FxHashMap<*const TreeTerm<Node>, Id>,
}

impl Path<'_> {
    fn between(
        journal: &mut Journal,
        ends: [Id; 2],
        rules: &RuleSet,
        keeps_wholes: bool,
    ) -> Option<Vec<Hop>> {
        let mut replay = journal.replay(rules);
        (replay.find(ends[0]) == replay.find(ends[1])).then_some(())?;
        let explanation = replay.explain_id_equivalence(ends[0], ends[1]);
        let mut path =
            Path { journal, hops: vec![], above: vec![], keeps_wholes, followed: FxHashMap::default() };
        path.follow(&explanation.explanation_trees, ends[0]);
        Some(path.hops)
    }

    /// Returns the term at the end.
    fn follow(&mut self, explanation: &TreeExplanation<Node>, start: Id) -> Id {
        explanation[1..].iter().fold(start, |term, next| {
            let repeats = self.keeps_wholes && self.hops.len() < MOST_REPEATED;
            if let Some(&end) = self.followed.get(&Rc::as_ptr(next)).filter(|_| !repeats) {
                return end;
            }
            let end = match next.forward_rule.or(next.backward_rule) {
                Some(reason) => self.hop(reason, term),
                None => deeper(|| self.operands(next, term)),
            };
            self.followed.insert(Rc::as_ptr(next), end);
            end
        })
    }

    fn hop(&mut self, reason: Name, from: Id) -> Id {
        let union = &self.journal.unions[reason.as_str().parse::<usize>().expect("a reason is a position")];
        let is_reversed = union.sides[0] != from;
        let (cause, to) = (union.cause, union.sides[usize::from(!is_reversed)]);
        let wholes = self.keeps_wholes.then(|| [from, to].map(|part| self.whole(part)));
        self.hops.push(Hop { cause, is_reversed, wholes });
        to
    }

    fn operands(&mut self, congruence: &TreeTerm<Node>, term: Id) -> Id {
        let mut node = self.journal.terms[term].clone();
        for (position, explanation) in congruence.child_proofs.iter().enumerate() {
            if explanation.len() > 1 {
                self.above.push((node.clone(), position));
                node.args[position] = self.follow(explanation, node.args[position]);
                self.above.pop();
            }
        }
        self.journal.add(node, Note::default())
    }

    fn whole(&mut self, part: Id) -> Id {
        self.above.iter().rev().fold(part, |part, (node, position)| {
            let mut node = node.clone();
            node.args[*position] = part;
            self.journal.add(node, Note::default())
        })
    }
}

//! The optimizer's steps and proofs, over expressions in Whisk.

use itertools::Itertools;

use super::expression::Expressions;
use crate::ir::Op;
use crate::optimize::trace::{Round, Step};
use crate::optimize::{Leg, RuleSet};
use crate::syntax::ast::Name;

/// One use of a rule on the way from a program to its optimized form.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reason {
    pub function: Name,
    pub rule: Name,
    pub before: String,
    /// `None` if it was dropped.
    pub after: Option<String>,
    /// The rule was used from right to left.
    pub is_reversed: bool,
}

/// In order. Steps that read alike are given once.
pub fn reasons(rounds: &mut [Round], rules: &RuleSet) -> Vec<Reason> {
    let of_round = |round: &mut Round| {
        let steps = round.steps(rules);
        let (function, mut expressions) = (round.function, expressions(round));
        let reason = |Step { rule, before, after, is_reversed }| {
            let after = after.filter(|&after| round.terms()[after].op != Op::Unit);
            let [shown, result] = expressions.show_change([before, after.unwrap_or(before)]);
            Reason { function, rule, before: shown, after: after.map(|_| result), is_reversed }
        };
        steps.into_iter().map(reason).collect_vec()
    };
    rounds.iter_mut().flat_map(of_round).unique().collect()
}

/// A line of a proof: an expression, and the rules that make it equal to the line above.
#[derive(Clone, Debug)]
pub struct Equality {
    pub expression: String,
    pub rules: Vec<Name>,
    pub is_reversed: bool,
}

/// The first line has no rules. There are no lines if both sides compile to the same.
pub fn equalities(legs: &[Leg]) -> Vec<Equality> {
    let mut lines = vec![];
    for Leg { round, links } in legs {
        let expressions = expressions(round);
        for link in links {
            let [from, to] = link.sides.map(|side| expressions.show_value(side));
            if lines.is_empty() {
                lines.push(Equality { expression: from.clone(), rules: vec![], is_reversed: false });
            }
            let line = Equality { expression: to, rules: link.rules.clone(), is_reversed: link.is_reversed };
            // A step that only moves or drops checks shows no change.
            lines.extend((line.expression != from || from.contains('…')).then_some(line));
        }
    }
    lines
}

pub(super) fn expressions(round: &Round) -> Expressions<'_> {
    Expressions::new(round.terms(), &round.parameters)
}

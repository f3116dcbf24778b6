//! Why a rule has no part in a program, in words.
//!
//! The questions go from the rule that got furthest to the one that never started: was its result passed
//! over, was its condition not proved, did a term nearly match.

use itertools::Itertools;

use super::expression::Expressions;
use super::reasons::expressions;
use crate::optimize::trace::{Fact, NearMiss, Refusal, Rejection, Round};
use crate::optimize::{Objection, Range, Rule, RuleSet, Stop};
use crate::runtime::Ty;

/// So many places are named.
const MOST_PLACES: usize = 3;

/// What stopped a rule that found a place to start, in rounds that suspected it.
pub fn obstacle(rounds: &mut [Round], rule: &Rule, rules: &RuleSet) -> Option<String> {
    let passed_over = |round: &Round| {
        round.rejections(rule.name(), rules).iter().map(|rejection| rejected(round, rejection)).collect_vec()
    };
    // A condition that fails in general may be proved inside a loop, where more is known.
    let unproved = |round: &Round| {
        let best_informed =
            round.refusals().iter().sorted_by_key(|refusal| std::cmp::Reverse(refusal.known.len()));
        best_informed
            .unique_by(|refusal| refusal.condition)
            .map(|refusal| unproved(round, refusal))
            .collect_vec()
    };
    let some = |places: Vec<String>| {
        Some(
            places
                .into_iter()
                .unique_by(|place| place.lines().next().map(String::from))
                .take(MOST_PLACES)
                .join("\n"),
        )
        .filter(|text| !text.is_empty())
    };
    some(rounds.iter().flat_map(passed_over).collect())
        .or_else(|| rounds.iter().find_map(|round| some(unproved(round))))
        .or_else(|| {
            rounds
                .iter_mut()
                .find_map(|round| round.near_miss(rule).and_then(|miss| missed(round, rule, &miss)))
        })
}

fn rejected(round: &Round, &Rejection { before, after, chosen }: &Rejection) -> String {
    let mut expressions = expressions(round);
    let [from, to] = expressions.show_change([before, after]);
    let (rival, offered) = (chosen.unwrap_or(before), round.cost(after));
    let (kept, price) = (expressions.show(rival), round.cost(rival));
    let verdict = match () {
        _ if chosen == Some(after) && after != before => {
            "matched, but the program has that form without it".into()
        }
        _ if offered > price => {
            format!("matched but costlier: its result costs {offered:.0}, and `{kept}` costs {price:.0}")
        }
        _ if offered == price => {
            format!("matched but no cheaper: its result costs {offered:.0}, as `{kept}` does")
        }
        _ if chosen.is_none() => "matched, but in a part that other rules then replaced or removed".into(),
        _ => format!("matched but costlier in this program, which shares work with `{kept}`"),
    };
    format!("{verdict}\n     {from}\n  => {to}")
}

fn unproved(round: &Round, Refusal { matched, condition, known }: &Refusal) -> String {
    let expressions = expressions(round);
    let facts = known.iter().filter_map(|fact| stated(round, &expressions, fact)).unique().join("\n    ");
    format!(
        "condition unproved: `{}`, where it matched `{}`\n  what is known there:\n    {}",
        expressions.show(*condition),
        expressions.show(*matched),
        if facts.is_empty() { "nothing" } else { &facts }
    )
}

fn stated(round: &Round, expressions: &Expressions, fact: &Fact) -> Option<String> {
    Some(match *fact {
        Fact::Is(test, true) => expressions.show(test),
        Fact::Is(test, false) => format!("not ({})", expressions.show(test)),
        Fact::Counts(index, count) => {
            format!("{} is in 0..{}", expressions.show(index), expressions.show(count))
        }
        Fact::Within(term, range) => {
            let (ty, term) =
                (round.terms().info(term).ty.value().filter(|ty| !ty.is_array())?, expressions.show(term));
            match range {
                Range::Int(low, high) if ty == Ty::INT && (low, high) != (i64::MIN, i64::MAX) => {
                    bounded(&term, low, high)
                }
                Range::Float(low, high) => format!("{term} is from {:?} to {:?}", low.0, high.0),
                _ => format!("{term} may be any {ty}"),
            }
        }
    })
}

/// A bound that only says that the value fits in memory is left out.
fn bounded(term: &str, low: i64, high: i64) -> String {
    const HUGE: u64 = 1 << 40;
    match (low.unsigned_abs() < HUGE, high.unsigned_abs() < HUGE) {
        (true, false) => format!("{term} >= {low}"),
        (false, true) => format!("{term} <= {high}"),
        _ => format!("{term} is from {low} to {high}"),
    }
}

fn missed(
    round: &Round,
    rule: &Rule,
    NearMiss { matched, objection, is_constant }: &NearMiss,
) -> Option<String> {
    let expressions = expressions(round);
    let place = expressions.show(*matched);
    let Some((variable, part, objection)) = *objection else {
        return match () {
            _ if *is_constant => Some(format!("`{place}` was folded to a constant first")),
            _ if rule.rewrites().iter().any(|rewrite| rewrite.is_fusion()) => Some(format!(
                "matched but costlier: the array in `{place}` is stored\n  it is also needed whole, or fusing it \
                 would repeat work, force a copy or move an error past an effect"
            )),
            _ if round.stop > Stop::Saturated => {
                Some(format!("limit hit: the {} came before it got to `{place}`", round.stop))
            }
            _ => None,
        };
    };
    let (found, part) = (round.terms().info(part).ty, expressions.show(part));
    Some(match objection {
        Objection::Type(ty) => {
            format!("wrong type: in `{place}`, the rule's `{variable}` must be {ty}, but `{part}` is {found}")
        }
        Objection::NotConstant => {
            format!(
                "not a constant: in `{place}`, the rule's `{variable}` is `const`, but `{part}` is known only at run time"
            )
        }
        Objection::Effect => format!("no match: in `{place}`, `{part}` has an effect"),
        Objection::MayFail => {
            format!("no match: in `{place}`, `{part}` may fail, and the right side would always evaluate it")
        }
    })
}

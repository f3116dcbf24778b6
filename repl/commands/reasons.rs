//! `:why`, `:whynot` and `:prove`.

use std::collections::HashMap;

use itertools::Itertools;
use whisk::Result;
use whisk::inspect::{Equality, Reason};
use whisk::optimize::{Report, Stop};
use whisk::session::{Case, Explanation, Finding, Verdict};

use super::{Workspace, counted, first_word_and_rest, misuse};
use crate::style::{self, Paint};

/// In a chain of more steps only so many uses of each rule are shown, as always of the rules about checks.
const LONGEST_WHOLE_CHAIN: usize = 16;
const USES_SHOWN: usize = 2;

/// Both sides of a step go on one line if they are no wider together.
const WIDEST_PAIR: usize = 56;

pub fn why(workspace: &mut Workspace, call: &str) -> Result<String> {
    let (Explanation { reasons, program, report }, paint) = (workspace.session.why(call)?, workspace.paint);
    if reasons.is_empty() {
        return Ok(format!("no rule improves on what was written; {}", outcome(&report)));
    }
    Ok(format!("{}{}, which gives\n{}", chain(&reasons, paint), outcome(&report), paint.code(&program)))
}

fn outcome(Report { cost_before, cost_after, stop, .. }: &Report) -> String {
    let limit =
        if *stop > Stop::Saturated { format!(" (saturation ended at the {stop})") } else { "".into() };
    match cost_before.round() == cost_after.round() {
        true => format!("the cost stays at {cost_after:.0}{limit}"),
        false => format!("the cost goes from {cost_before:.0} to {cost_after:.0}{limit}"),
    }
}

fn chain(reasons: &[Reason], paint: Paint) -> String {
    let mut uses = HashMap::<_, usize>::new();
    let (shown, hidden): (Vec<&Reason>, Vec<&Reason>) = reasons.iter().partition(|reason| {
        let count = uses.entry(reason.rule).or_default();
        *count += 1;
        *count <= USES_SHOWN
            || (reasons.len() <= LONGEST_WHOLE_CHAIN && !reason.before.starts_with("require("))
    });
    let has_one_function = reasons.iter().map(|reason| reason.function).all_equal();
    let title = |reason: &Reason| {
        let place = if has_one_function { "".into() } else { format!(" in {}", reason.function) };
        format!("{}{}{place}", reason.rule, if reason.is_reversed { ", reversed" } else { "" })
    };
    let width = shown.iter().map(|reason| title(reason).chars().count()).max().unwrap_or(0);
    let step = |(position, reason): (usize, &&Reason)| {
        let after = reason.after.as_deref().unwrap_or("dropped");
        let is_short = reason.before.len() + after.len() <= WIDEST_PAIR;
        let gap = if is_short { "  ".into() } else { format!("\n{:1$}", "", width + 3) };
        let title = paint.text(style::RULE, format!("{:width$}", title(reason)));
        format!("{:>2}. {title}  {}{gap}=> {}\n", position + 1, paint.code(&reason.before), paint.code(after))
    };
    let others = hidden.iter().map(|reason| reason.rule).unique().map(|rule| {
        format!(
            "    and {} of {}\n",
            counted(hidden.iter().filter(|reason| reason.rule == rule).count(), "more use"),
            paint.text(style::RULE, rule)
        )
    });
    shown.iter().enumerate().map(step).chain(others).collect()
}

pub fn why_not(workspace: &mut Workspace, argument: &str) -> Result<String> {
    let (rule, call) = first_word_and_rest(argument);
    if call.is_empty() {
        return Err(misuse("whynot"));
    }
    let name = workspace.paint.text(style::RULE, rule);
    Ok(match workspace.session.why_not(rule, call)? {
        Verdict::Applied(reasons) => format!("{name}: it did apply\n{}", chain(&reasons, workspace.paint)),
        Verdict::Stopped(obstacle) => format!("{name}: {obstacle}"),
    })
}

pub fn prove(workspace: &mut Workspace, claim: &str) -> Result<String> {
    let (cases, paint) = (workspace.session.prove(claim)?, workspace.paint);
    let answer = |Case { types, finding }: &Case| {
        let scope = if types.is_empty() { "".into() } else { format!(" for {types}") };
        match finding {
            Finding::Proved(lines) if lines.is_empty() => {
                format!("{}{scope}: both sides compile to the same", paint.text(style::GOOD, "proved"))
            }
            Finding::Proved(lines) => {
                format!("{}{scope}\n{}", paint.text(style::GOOD, "proved"), proof(lines, paint))
            }
            Finding::Refuted { counterexample, holds_for_reals } => {
                let advice = if *holds_for_reals {
                    "\nit may hold for real numbers; try `:prove fast ..`"
                } else {
                    ""
                };
                format!("{}: {counterexample}{advice}", paint.text(style::BAD, "counterexample"))
            }
            Finding::NotFound(Stop::Saturated) => {
                format!("not found{scope}: no test refutes it, but the rules saturated without a chain")
            }
            Finding::NotFound(limit) => {
                format!(
                    "not found{scope}: no test refutes it, and the search ended at the {limit}, which `:set` can raise"
                )
            }
        }
    };
    Ok(cases.iter().map(answer).join("\n"))
}

fn proof(lines: &[Equality], paint: Paint) -> String {
    let length = |line: &Equality| line.expression.chars().count();
    let width = lines.iter().map(length).filter(|&length| length <= WIDEST_PAIR).max().unwrap_or(0);
    let show = |line: &Equality| {
        let expression = paint.code(&line.expression);
        if line.rules.is_empty() {
            return format!("     {expression}");
        }
        let rules = paint.text(style::RULE, line.rules.iter().join(", "));
        let (padding, direction) =
            (width.saturating_sub(length(line)), if line.is_reversed { ", reversed" } else { "" });
        format!("  == {expression}{:padding$}  by {rules}{direction}", "")
    };
    lines.iter().map(show).join("\n")
}

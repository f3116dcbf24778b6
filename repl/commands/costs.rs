//! `:diff`, `:time` and `:profile`: what rewriting gains, and what it takes.

use std::time::Duration;

use itertools::Itertools;
use similar::{ChangeTag, TextDiff};
use whisk::Result;
use whisk::inspect::Counts;
use whisk::optimize::trace::{Lap, Work};
use whisk::session::{Comparison, CompileProfile, Timing};

use super::{Workspace, table};
use crate::style::{self, Paint};

/// For each of the two programs that `:time` compares.
const BUDGET: Duration = Duration::from_millis(400);

const RULES_SHOWN: usize = 10;

pub fn diff(workspace: &mut Workspace, call: &str) -> Result<String> {
    let Comparison { programs, counts, report } = workspace.session.compare(call)?;
    let [before, after] = counts.each_ref().map(figures);
    let names = before.iter().chain(&after).map(|(name, _)| *name).unique();
    let row = |name: &str| {
        let figure = |figures: &[(&str, usize)]| {
            figures.iter().find(|figure| figure.0 == name).map_or(0, |figure| figure.1)
        };
        [name.into(), figure(&before).to_string(), figure(&after).to_string()]
    };
    let heading = ["", "before", "after"].map(String::from);
    let cost = ["cost".into(), format!("{:.0}", report.cost_before), format!("{:.0}", report.cost_after)];
    let rows = [heading, cost].into_iter().chain(names.map(row));
    Ok(format!("{}\n{}", changed_lines(&programs, workspace.paint), table(rows, 1)))
}

fn changed_lines([before, after]: &[String; 2], paint: Paint) -> String {
    let line = |change: similar::Change<&str>| {
        let text = change.value().trim_end();
        match change.tag() {
            ChangeTag::Delete => paint.text(style::BAD, format!("- {text}")) + "\n",
            ChangeTag::Insert => paint.text(style::GOOD, format!("+ {text}")) + "\n",
            ChangeTag::Equal => format!("  {text}\n"),
        }
    };
    TextDiff::from_lines(before, after).iter_all_changes().map(line).collect()
}

/// Those that are not 0, and then the operations.
fn figures(counts: &Counts) -> Vec<(&'static str, usize)> {
    let structure = [
        ("loops", counts.loops),
        ("parallel loops", counts.parallel),
        ("vector loops", counts.vectorized),
        ("allocations", counts.allocations),
        ("branches", counts.branches),
        ("carried values", counts.carried),
        ("checks in loops", counts.checks),
        ("library calls", counts.library.len()),
    ];
    structure.into_iter().chain(counts.ops.clone()).filter(|&(_, count)| count > 0).collect()
}

pub fn time(workspace: &mut Workspace, call: &str) -> Result<String> {
    let session = &mut *workspace.session;
    let latest = session.latest_call(call);
    let is_bare = latest.is_none()
        && session.functions().any(|(name, heading)| name == call && !heading.ends_with("()"));
    let [own, plain] = session.bench_with_baseline(latest.as_deref().unwrap_or(call), BUDGET)?;
    let row = |title: &str, Timing { compile, least, median, runs }| {
        [
            title.into(),
            format!("{median:.2?}"),
            format!("{least:.2?}"),
            runs.to_string(),
            format!("{compile:.2?}"),
        ]
    };
    let title = if session.options().engine == whisk::Engine::Optimized { "optimized" } else { "as set" };
    let heading = ["", "median", "least", "runs", "compile"].map(String::from);
    let ratio = plain.median.as_secs_f64() / own.median.as_secs_f64().max(1e-9);
    let subject = match latest {
        Some(latest) => format!("timing {latest}\n"),
        None if is_bare => "timing it on zeros and empty arrays; write a call to give it others\n".into(),
        None => String::new(),
    };
    let rows = table([heading, row(title, own), row("without rewriting", plain)], 1);
    Ok(format!("{subject}{rows}it takes {ratio:.2} times as long without rewriting"))
}

pub fn profile(workspace: &mut Workspace, call: &str) -> Result<String> {
    let CompileProfile { stages, optimizer, report } = workspace.session.profile(call)?;
    let total: Duration = stages.iter().map(|(_, time)| *time).sum();
    let time = |time: Duration| format!("{:.3} ms", time.as_secs_f64() * 1e3);
    let share = |part: Duration| format!("{:.0}%", 100.0 * part.div_duration_f64(total));
    let by_stage = stages
        .into_iter()
        .chain([("total", total)])
        .map(|(stage, part)| [stage.into(), time(part), share(part)]);
    let laps =
        optimizer.rounds.iter().zip(1..).flat_map(|(laps, round)| laps.iter().map(move |lap| (round, lap)));
    let by_lap = laps.map(|(round, lap): (usize, &Lap)| {
        [format!("round {round}"), work_name(lap.work), time(lap.time), lap.enodes.to_string()]
    });
    let slowest =
        optimizer.rules.iter().sorted_by_key(|(_, (_, time))| std::cmp::Reverse(*time)).take(RULES_SHOWN);
    let by_rule = slowest.map(|(rule, &(tries, part))| {
        [rule.to_string(), time(part), tries.to_string(), report.fired.get(rule).unwrap_or(&0).to_string()]
    });
    let mut tables =
        vec![table([["stage", "time", "share"].map(String::from)].into_iter().chain(by_stage), 1)];
    if !optimizer.rounds.is_empty() {
        tables.push(table(
            [["round", "work", "time", "e-nodes"].map(String::from)].into_iter().chain(by_lap),
            2,
        ));
        tables.push(table(
            [["slowest rules", "time", "tries", "fired"].map(String::from)].into_iter().chain(by_rule),
            1,
        ));
    }
    Ok(tables.join("\n"))
}

fn work_name(work: Work) -> String {
    match work {
        Work::Context => "loops and branches".into(),
        Work::Iteration(number) => format!("iteration {number}"),
        Work::Extraction => "extraction".into(),
    }
}

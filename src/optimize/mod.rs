//! The optimizer: rules, saturated in an e-graph, and extraction of the cheapest program.
//!
//! One invariant keeps plain egg sound: every union holds for every value of the free variables. What
//! holds only inside a loop or an arm is used by [`context`], which rewrites that loop or branch whole.
//!
//! A function goes through a few rounds, each with a fresh e-graph. Every limit is a count, so the
//! result never depends on the machine's speed.

mod context;
mod cost;
mod egraph;
mod extract;
mod facts;
mod local;
mod loops;
mod range;
mod rules;
mod saturate;
mod terms;

use std::fmt;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::diagnostic::Result;
use crate::ir::{Cycles, Function, FunctionId, Graph, Id, Math, Note, Op, Program, prune};
use crate::runtime::Host;
use crate::syntax::ast::Name;
use context::Phase;
use cost::graph_cost;
use rules::{Active, Native, Rewrite};
use terms::Terms;

pub use rules::{Rule, RuleSet};

/// Rounds in which rules may find more to do, in a function of up to so many nodes and in a larger one.
const ROUNDS: usize = 6;
const LARGE: usize = 5000;
const ROUNDS_IF_LARGE: usize = 2;

/// How optimizing a program went.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// How often each rule added something.
    pub fired: IndexMap<Name, usize, FxBuildHasher>,
    pub cost_before: f64,
    pub cost_after: f64,
    /// In the largest e-graph.
    pub enodes: usize,
    pub iterations: usize,
    pub stop: Stop,
}

/// Why saturation ended, from the best reason to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    #[default]
    NotRun,
    Saturated,
    IterationLimit,
    MatchLimit,
    NodeLimit,
    /// Two different constants were found equal, so a rule is wrong. That round was discarded.
    Contradiction,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Stop::NotRun => "not run",
            Stop::Saturated => "saturated",
            Stop::IterationLimit => "iteration limit",
            Stop::MatchLimit => "match limit",
            Stop::NodeLimit => "node limit",
            Stop::Contradiction => "contradiction",
        })
    }
}

impl Report {
    pub fn unoptimized(program: Program) -> (Program, Report) {
        let cost = program_cost(&program);
        (program, Report { cost_before: cost, cost_after: cost, ..Report::default() })
    }
}

/// The cheapest program that the rules find, which is never costlier than the one given.
pub fn optimize(mut program: Program, rules: &RuleSet, host: &Host) -> Result<(Program, Report)> {
    let mut report = Report { cost_before: program_cost(&program), ..Report::default() };
    let first_callees = add_callees(&mut program, rules.active());
    let mut reached = vec![Program::ENTRY];
    for position in 0.. {
        let Some(&id) = reached.get(position) else { break };
        let optimizer = Optimizer {
            rules: rules.active(),
            first_callees: &first_callees,
            functions: &program.functions,
            host,
        };
        let best = optimizer.function(program.function(id), &mut report)?;
        best.callees().for_each(|callee| reached.extend((!reached.contains(&callee)).then_some(callee)));
        program.functions[id.0 as usize] = best;
    }
    program.retain(&reached);
    report.cost_after = program_cost(&program);
    Ok((program, report))
}

fn program_cost(program: &Program) -> f64 {
    program.functions.iter().map(|function| graph_cost(&function.graph)).sum()
}

/// What stays the same over the rounds.
struct Optimizer<'a> {
    rules: &'a Active,
    first_callees: &'a FxHashMap<*const Rewrite, u32>,
    functions: &'a [Function],
    host: &'a Host,
}

/// One round's e-graph.
struct Rewriter<'a> {
    optimizer: &'a Optimizer<'a>,
    terms: Terms,
    report: &'a mut Report,
    may_be_fast: bool,
}

impl Optimizer<'_> {
    fn function(&self, function: &Function, report: &mut Report) -> Result<Function> {
        let mut best = function.clone();
        // Users' rules see the program as it was written, before fusion has taken it apart.
        if !self.rules.own.is_empty() {
            self.round(&mut best, Phase::AsWritten, report)?;
        }
        for _ in 0..if best.graph.len() > LARGE { ROUNDS_IF_LARGE } else { ROUNDS } {
            if !self.round(&mut best, Phase::Fusing, report)? {
                break;
            }
        }
        if self.rules.has(Native::SharePass) && context::has_sibling_maps(&best.graph) {
            self.round(&mut best, Phase::Sharing, report)?;
        }
        Ok(best)
    }

    /// Replaces a function by a better one if it finds one, and tells whether another round might too.
    fn round(&self, best: &mut Function, phase: Phase, report: &mut Report) -> Result<bool> {
        let is_fast =
            |id: Id| matches!(best.graph[id].op, Op::Apply(_, Math::Fast) | Op::Named(.., Math::Fast));
        let mut rewriter = Rewriter {
            optimizer: self,
            terms: Terms::of(&best.graph),
            report,
            may_be_fast: best.graph.ids().any(is_fast),
        };
        let unions = context::refine(&mut rewriter, best, phase);
        let written = rewriter.terms.egraph.nodes().len();
        unions.into_iter().for_each(|(old, new)| _ = rewriter.terms.egraph.union(old, new));
        let stop = rewriter.saturate()?;
        let extracted = (stop != Stop::Contradiction)
            .then(|| extract::extract(&rewriter.terms.egraph, best.root, written))
            .flatten();
        report.stop = report.stop.max(stop);
        let Some((graph, root)) = extracted else { return Ok(false) };
        let (graph, root) = self.without_dead_values(&graph, root, best.results.len(), report);
        let (old, new) = (graph_cost(&best.graph), graph_cost(&graph));
        let has_structure = graph.ids().any(|id| !graph[id].op.is_light());
        if new <= old || phase == Phase::AsWritten {
            (best.graph, best.root) = (graph, root);
        }
        Ok(new < old && (has_structure || stop != Stop::Saturated))
    }

    /// A loop's slot is dead only if all the loop's users leave it alone, which no one class can tell.
    fn without_dead_values(
        &self,
        graph: &Graph,
        root: Id,
        results: usize,
        report: &mut Report,
    ) -> (Graph, Id) {
        if !self.rules.has(Native::DeadValue) {
            return prune(graph, root, results, Cycles::Keep);
        }
        let (pruned, root) = prune(graph, root, results, Cycles::Drop);
        let phis = |graph: &Graph| graph.ids().filter(|&id| matches!(graph[id].op, Op::Carried(..))).count();
        (phis(&pruned)..phis(graph)).for_each(|_| report.count(Native::DeadValue.name().into()));
        (pruned, root)
    }
}

impl Report {
    fn count(&mut self, rule: Name) {
        *self.fired.entry(rule).or_default() += 1;
    }
}

impl Rewriter<'_> {
    fn has(&self, native: Native) -> bool {
        self.optimizer.rules.has(native)
    }

    /// Tries a rule that is matched in Rust, if it is on, and counts it if it applies.
    fn attempt<T>(&mut self, native: Native, rule: impl FnOnce(&mut Terms) -> Option<T>) -> Option<T> {
        let result = self.has(native).then(|| rule(&mut self.terms))??;
        self.report.count(native.name().into());
        Some(result)
    }

    fn builder<'b>(
        &'b mut self,
        rewrite: &'b Rewrite,
        found: &'b rules::Match,
        class: Id,
    ) -> rules::Builder<'b> {
        let first_callee =
            self.optimizer.first_callees.get(&std::ptr::from_ref(rewrite)).copied().unwrap_or(0);
        rules::Builder::new(&mut self.terms, rewrite, found, class, first_callee)
    }
}

/// Adds the functions that users' rules may introduce calls of, and tells where each rewrite's are.
fn add_callees(program: &mut Program, rules: &Active) -> FxHashMap<*const Rewrite, u32> {
    let rewrites =
        rules.own.iter().flat_map(|rule| rule.rewrites()).filter(|rewrite| !rewrite.callees.is_empty());
    let add = |rewrite: &Rewrite| {
        let first = program.functions.len() as u32;
        // Their sites are the rule's, which this program has no table of.
        let moved = |callee: &Function| {
            callee.relinked(|id| FunctionId(first + id.0 - 1), |note| Note { site: None, ..note })
        };
        program.functions.extend(rewrite.callees.iter().map(moved));
        (std::ptr::from_ref(rewrite), first)
    };
    rewrites.map(add).collect()
}

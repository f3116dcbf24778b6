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
mod prove;
mod range;
mod rules;
mod saturate;
mod terms;
pub mod trace;

use std::fmt;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::diagnostic::Result;
use crate::ir::{Cycles, Function, FunctionId, Graph, Id, Math, Note, Op, Program, prune};
use crate::runtime::Host;
use crate::syntax::ast::Name;
use context::Phase;
use cost::graph_cost;
use extract::Choices;
use rules::{Active, Native, Rewrite};
use terms::Terms;
use trace::{Journal, Observer, Outcome, Round, Sketch, Work};

pub use prove::{Leg, prove};
pub use range::Range;
pub use rules::{Objection, Rule, RuleSet, claim_typings, counterexample};

/// A function with more nodes gets a third of the rounds.
const LARGE: usize = 5000;

/// How far the optimizer may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Of saturating and extracting, for as long as the rules find more to do.
    pub rounds: usize,
    /// In each round.
    pub iterations: usize,
    /// In a round's e-graph; in proportion to the function if `None`. Rules that shrink get twice as many.
    pub nodes: Option<usize>,
    /// In a round; in proportion to the nodes if `None`. Rules that shrink get twice as many.
    pub matches: Option<usize>,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { rounds: 6, iterations: 16, nodes: None, matches: None }
    }
}

/// What the optimizer works with.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub rules: &'a RuleSet,
    pub limits: Limits,
    pub host: &'a Host,
}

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
pub fn optimize(mut program: Program, setup: Setup, observer: &mut Observer) -> Result<(Program, Report)> {
    let mut report = Report { cost_before: program_cost(&program), ..Report::default() };
    let first_callees = add_callees(&mut program, setup.rules.active());
    let mut reached = vec![Program::ENTRY];
    for position in 0.. {
        let Some(&id) = reached.get(position) else { break };
        let optimizer = Optimizer::new(setup, &first_callees, &program.functions);
        let best = optimizer.function(program.function(id), &mut report, observer)?;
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
    limits: Limits,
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
    observer: &'a mut Observer,
    /// Kept only if the observer wants a history.
    journal: Option<Journal>,
}

impl<'a> Optimizer<'a> {
    fn new(
        Setup { rules, limits, host }: Setup<'a>,
        first_callees: &'a FxHashMap<*const Rewrite, u32>,
        functions: &'a [Function],
    ) -> Optimizer<'a> {
        Optimizer { rules: rules.active(), limits, first_callees, functions, host }
    }

    fn function(
        &self,
        function: &Function,
        report: &mut Report,
        observer: &mut Observer,
    ) -> Result<Function> {
        let mut best = function.clone();
        // Users' rules see the program as it was written, before fusion has taken it apart.
        if !self.rules.own.is_empty() {
            self.round(&mut best, Phase::AsWritten, report, observer)?;
        }
        for _ in 0..self.limits.rounds.div_ceil(if best.graph.len() > LARGE { 3 } else { 1 }) {
            if !self.round(&mut best, Phase::Fusing, report, observer)? {
                break;
            }
        }
        if self.rules.has(Native::SharePass) && context::has_sibling_maps(&best.graph) {
            self.round(&mut best, Phase::Sharing, report, observer)?;
        }
        Ok(best)
    }

    /// Replaces a function by a better one if it finds one, and tells whether another round might too.
    fn round(
        &self,
        best: &mut Function,
        phase: Phase,
        report: &mut Report,
        observer: &mut Observer,
    ) -> Result<bool> {
        let mut rewriter = Rewriter::new(self, best, report, observer);
        self.host.interrupter.poll()?;
        let unions = context::refine(&mut rewriter, best, phase);
        let written = rewriter.terms.egraph.nodes().len();
        unions.into_iter().for_each(|(old, new)| _ = rewriter.terms.egraph.union(old, new));
        let stop = rewriter.saturate()?;
        rewriter.report.stop = rewriter.report.stop.max(stop);
        let extracted = match stop {
            Stop::Contradiction => None,
            _ => extract::extract(&rewriter.terms.egraph, best.root, written, &self.host.interrupter)?,
        };
        let Some(extracted) = extracted else {
            rewriter.file(best, phase, stop, Outcome::default(), Choices::default());
            return Ok(false);
        };
        let (graph, root) =
            self.without_dead_values(&extracted.graph, extracted.root, best.results.len(), rewriter.report);
        let (old, new) = (graph_cost(&best.graph), graph_cost(&graph));
        let has_structure = graph.ids().any(|id| !graph[id].op.is_light());
        let is_kept = new <= old || phase == Phase::AsWritten;
        let choices = rewriter.journal.as_mut().map_or(Choices::default(), |journal| {
            journal.conclude(&extracted.graph, extracted.root, &graph);
            extracted.choices()
        });
        rewriter.file(best, phase, stop, Outcome { cost_before: old, cost_after: new, is_kept }, choices);
        if is_kept {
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

impl<'a> Rewriter<'a> {
    fn new(
        optimizer: &'a Optimizer<'a>,
        function: &Function,
        report: &'a mut Report,
        observer: &'a mut Observer,
    ) -> Rewriter<'a> {
        observer.start_round();
        let (graph, terms) = (&function.graph, Terms::of(&function.graph));
        let is_fast = |id: Id| matches!(graph[id].op, Op::Apply(_, Math::Fast) | Op::Named(.., Math::Fast));
        let journal =
            observer.history.as_ref().map(|history| Journal::new(&terms, function, history.suspect));
        let may_be_fast = graph.ids().any(is_fast);
        Rewriter { optimizer, terms, report, may_be_fast, observer, journal }
    }

    /// Ends the round, and hands it to the observer.
    fn file(self, source: &Function, phase: Phase, stop: Stop, outcome: Outcome, choices: Choices) {
        self.observer.end_lap(Work::Extraction, self.terms.egraph.total_size());
        if let Some((history, journal)) = self.observer.history.as_mut().zip(self.journal) {
            let (function, parameters, root) = (source.name, source.parameters.clone(), source.root);
            let egraph = self.terms;
            history.rounds.push(Round {
                function,
                parameters,
                stop,
                outcome,
                phase,
                journal,
                egraph,
                root,
                choices,
            });
        }
    }

    fn has(&self, native: Native) -> bool {
        self.optimizer.rules.has(native)
    }

    /// Counts a rule that has applied to the term being rebuilt. `sides` are what it took and gave.
    fn credit(&mut self, rule: Name, sides: impl FnOnce(&Terms) -> [Sketch; 2]) {
        self.report.count(rule);
        if let Some(journal) = &mut self.journal {
            journal.applied_in_context(&self.terms, rule, sides(&self.terms));
        }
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

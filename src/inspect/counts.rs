//! The counts of `whisk show --json`.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashSet;
use serde_json::json;

use crate::ir::Primitive;
use crate::optimize::Report;
use crate::runtime::Routine;
use crate::schedule::*;

#[derive(Debug, Default)]
pub struct Counts {
    pub loops: usize,
    pub depth: usize,
    pub parallel: usize,
    pub vectorized: usize,
    pub branches: usize,
    pub carried: usize,
    pub allocations: usize,
    pub checks: usize,
    pub library: Vec<&'static str>,
    pub ops: BTreeMap<&'static str, usize>,
    pub ops_in_loops: BTreeMap<&'static str, usize>,
}

impl Counts {
    pub fn of(plan: &Plan) -> Counts {
        let mut counts = Counts::default();
        for procedure in &plan.procedures {
            let (variables, wanted) = (&procedure.variables, wanted_values(&procedure.body));
            Counter {
                counts: &mut counts,
                variables,
                wanted,
                depth: 0,
                in_innermost: false,
                at_while_test: false,
            }
            .block(&procedure.body);
        }
        counts
    }

    pub fn to_json(&self, report: &Report, compile: Duration) -> serde_json::Value {
        let rules: BTreeMap<&str, usize> =
            report.fired.iter().map(|(name, &count)| (name.as_str(), count)).collect();
        json!({
            "loops": self.loops, "depth": self.depth, "parallel": self.parallel, "vectorized": self.vectorized,
            "branches": self.branches, "carried": self.carried, "allocations": self.allocations, "checks": self.checks,
            "library": self.library, "ops": self.ops, "ops_in_loops": self.ops_in_loops, "rules": rules,
            "cost_before": report.cost_before, "cost_after": report.cost_after, "enodes": report.enodes,
            "iterations": report.iterations, "stop": report.stop.to_string(), "compile_ms": compile.as_secs_f64() * 1e3,
        })
    }
}

/// The scalars that something other than an address, a count or a check depends on.
fn wanted_values(body: &Block) -> FxHashSet<Var> {
    let mut wanted: FxHashSet<Var> = body.values.iter().copied().collect();
    let statements: Vec<&Statement> = body.nested().collect();
    wanted.extend(statements.iter().flat_map(|statement| statement.blocks()).flat_map(|block| &block.values));
    for statement in statements.into_iter().rev() {
        match statement {
            Statement::Assign(var, Expression::Apply(_, operands)) if wanted.contains(var) => {
                wanted.extend(operands)
            }
            Statement::Assign(_, Expression::Allocate { value, .. }) => wanted.extend(value),
            Statement::Assign(_, Expression::Push { element: value, .. }) | Statement::Store(_, value) => {
                _ = wanted.insert(*value)
            }
            Statement::If(branch) if !branch.is_entry_test => _ = wanted.insert(branch.test),
            Statement::Loop(repeat) => wanted.extend(repeat.carried.iter().map(|carried| carried.start)),
            Statement::Call(call) => wanted.extend(&call.arguments),
            _ => {}
        }
    }
    wanted
}

struct Counter<'a> {
    counts: &'a mut Counts,
    variables: &'a Variables,
    wanted: FxHashSet<Var>,
    depth: usize,
    in_innermost: bool,
    /// The next branch that ends a round is a `while` loop's own test.
    at_while_test: bool,
}

impl Counter<'_> {
    fn operation(&mut self, name: &'static str) {
        *self.counts.ops.entry(name).or_default() += 1;
        if self.depth > 0 {
            *self.counts.ops_in_loops.entry(name).or_default() += 1;
        }
    }

    fn access(&mut self, name: &'static str, access: &Access) {
        self.operation(name);
        self.counts.checks += access
            .subscripts
            .iter()
            .filter(|(_, safety)| self.in_innermost && *safety == Safety::Tested)
            .count();
    }
}

impl Visitor for Counter<'_> {
    fn assignment(&mut self, var: Var, expression: &Expression) {
        match expression {
            Expression::Apply(primitive, _) if self.wanted.contains(&var) => {
                self.counts.branches += usize::from(*primitive == Primitive::Select);
                self.operation(primitive.name());
            }
            Expression::Load(access) => self.access("load", access),
            Expression::Allocate { .. } | Expression::Writable(..) | Expression::Push { .. } => {
                self.counts.allocations += 1
            }
            _ => {}
        }
    }

    fn store(&mut self, access: &Access, _: Var) {
        self.access("store", access);
    }

    fn check(&mut self, check: &Check) {
        self.counts.checks += usize::from(self.in_innermost && check.safety == Some(Safety::Tested));
    }

    fn branch(&mut self, branch: &If) {
        let is_loop_test = branch.arms[1].exit == Exit::Break && std::mem::take(&mut self.at_while_test);
        self.counts.branches += usize::from(!is_loop_test && !branch.is_entry_test);
        branch.arms.iter().for_each(|arm| self.block(arm));
    }

    fn any_loop(&mut self, repeat: &Loop) {
        if repeat.is_copy {
            return;
        }
        self.depth += 1;
        self.counts.loops += 1;
        self.counts.depth = self.counts.depth.max(self.depth);
        self.counts.parallel += usize::from(repeat.on_threads);
        self.counts.vectorized += usize::from(repeat.on_vectors);
        let read: FxHashSet<Var> = repeat.body.reads().collect();
        self.counts.carried += repeat.carried.iter().filter(|carried| read.contains(&carried.phi)).count();
        repeat.folds.iter().for_each(|(primitive, _)| self.operation(primitive.name()));
        let at_while_test = std::mem::replace(&mut self.at_while_test, repeat.is_endless);
        self.in_innermost = repeat.is_innermost();
        walk_loop(self, repeat);
        (self.depth, self.in_innermost, self.at_while_test) = (self.depth - 1, false, at_while_test);
    }

    fn call(&mut self, _: &Call) {
        self.operation("call");
    }

    fn library_call(&mut self, call: &Call) {
        let Callee::Routine(routine) = call.callee else { return };
        let rank = call.results.first().map_or(0, |&result| self.variables[result].ty.rank);
        self.counts.allocations += usize::from(
            rank > 0 && !matches!(routine, Routine::Overwrite | Routine::Reshape | Routine::Format(_)),
        );
        self.operation(routine.name());
        self.counts.library.extend(match routine {
            Routine::Product => Some(if rank == 2 { "gemm" } else { "gemv" }),
            Routine::Solve | Routine::Cholesky => Some(routine.name()),
            _ => None,
        });
    }
}

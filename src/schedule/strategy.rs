//! Chooses the loops that get a vector version and a threaded one, and estimates their work.

use super::lanewise::Lanewise;
use super::plan::*;
use super::sharing::Sharing;
use super::stencil::Stencil;
use crate::runtime::threads::WORTH_SHARING;
use crate::stack::deeper;

/// How many times faster a round is taken to be on vectors.
const VECTOR_GAIN: f64 = 4.0;

pub fn choose(procedure: &mut Procedure) {
    let Procedure { body, variables, remembered_by, .. } = procedure;
    body.rewrite(&mut |block| {
        for statement in &mut block.statements {
            if let Statement::Loop(repeat) = statement {
                repeat.on_vectors = Lanewise::of(repeat, variables).is_some_and(|lanewise| lanewise.pays());
            }
        }
    });
    // What one thread remembers, another would have to compute again.
    if remembered_by.is_none() {
        choose_threads(body, variables);
    }
    // A stencil reads its new rows again at once, so they must not bypass the caches.
    for steps in body.nested().filter_map(Statement::as_loop) {
        if let Some(stencil) = Stencil::of(steps, variables) {
            variables[stencil.new].may_bypass_cache = false;
        }
    }
}

/// Only the outermost loop that can is put on threads.
fn choose_threads(block: &mut Block, variables: &Variables) {
    for statement in &mut block.statements {
        if let Statement::Loop(repeat) = statement
            && Sharing::of(repeat, variables).is_some()
            && may_be_large(repeat, variables)
        {
            repeat.on_threads = true;
            continue;
        }
        statement.blocks_mut().iter_mut().for_each(|block| deeper(|| choose_threads(block, variables)));
    }
}

fn may_be_large(repeat: &Loop, variables: &Variables) -> bool {
    let known = |work: &Work| {
        work.evaluate(&|count| variables.as_int(count).map_or(f64::INFINITY, |count| count as f64))
    };
    variables
        .as_int(repeat.count)
        .is_none_or(|count| count > 1 && count as f64 * known(&round_work(repeat)) >= WORTH_SHARING as f64)
}

/// An estimate in machine operations: a fixed part, and the work of each inner loop's rounds.
#[derive(Debug, Default)]
pub struct Work {
    pub fixed: f64,
    pub loops: Vec<(Var, Work)>,
}

impl Work {
    /// How many rounds a loop is taken to have if its count is not known in time.
    pub const USUAL_ROUNDS: f64 = 32.0;
    const ALLOCATION: f64 = 200.0;
    const CALL: f64 = 2000.0;

    fn evaluate(&self, count: &impl Fn(Var) -> f64) -> f64 {
        self.fixed
            + self.loops.iter().map(|(rounds, work)| count(*rounds) * work.evaluate(count)).sum::<f64>()
    }
}

pub fn round_work(repeat: &Loop) -> Work {
    let mut work = block_work(&repeat.body);
    work.fixed =
        (work.fixed + 1.0 + repeat.folds.len() as f64) / if repeat.on_vectors { VECTOR_GAIN } else { 1.0 };
    work
}

pub fn block_work(block: &Block) -> Work {
    let mut work = Work::default();
    for statement in &block.statements {
        work.fixed += match statement {
            Statement::Assign(_, Expression::Apply(primitive, _)) => primitive.cost().into(),
            Statement::Assign(_, Expression::Allocate { .. }) => Work::ALLOCATION,
            Statement::Call(_) => Work::CALL,
            _ => 1.0,
        };
        match statement {
            Statement::Loop(repeat) if repeat.is_endless => {
                work.fixed += Work::USUAL_ROUNDS * round_work(repeat).evaluate(&|_| Work::USUAL_ROUNDS);
            }
            Statement::Loop(repeat) => work.loops.push((repeat.count, round_work(repeat))),
            _ => statement.blocks().iter().map(|arm| deeper(|| block_work(arm))).for_each(|arm| {
                work.fixed += arm.fixed;
                work.loops.extend(arm.loops);
            }),
        }
    }
    work
}

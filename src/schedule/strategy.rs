//! Chooses the loops that get a vector version and a threaded one, and estimates their work.

use rustc_hash::FxHashSet;

use super::motion::Motions;
use super::plan::*;
use crate::ir::{Evaluation, Order, Primitive};
use crate::runtime::threads::WORTH_SHARING;
use crate::runtime::{Kind, Ty};
use crate::stack::deeper;

/// A vector loop runs both arms of a branch, so each may cost at most this.
const COSTLIEST_ARM: f64 = 100.0;

pub fn choose(procedure: &mut Procedure) {
    choose_in(&mut procedure.body, &procedure.variables, true);
}

/// Only the outermost loop that can is put on threads.
fn choose_in(block: &mut Block, variables: &Variables, may_thread: bool) {
    for statement in &mut block.statements {
        let mut may_thread = may_thread;
        if let Statement::Loop(repeat) = statement
            && repeat.order == Order::Independent
            && repeat.carried.is_empty()
        {
            repeat.on_vectors = suits_vectors(repeat, variables);
            repeat.on_threads = may_thread && may_be_large(repeat, variables);
            may_thread &= !repeat.on_threads;
        }
        statement
            .blocks_mut()
            .iter_mut()
            .for_each(|block| deeper(|| choose_in(block, variables, may_thread)));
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

fn suits_vectors(repeat: &Loop, variables: &Variables) -> bool {
    let (motions, mut stored) = (Motions::of(repeat, variables), FxHashSet::default());
    let is_wide =
        |access: &Access| motions.is_contiguous(access) && variables[access.array].ty.kind.size() == 8;
    let (mut wide, mut lane_by_lane) = (repeat.folds.len() as u32, 0);
    for statement in repeat.body.nested() {
        let access = match statement {
            Statement::Assign(var, Expression::Apply(primitive, operands))
                if has_vector_form(*primitive, operands, &motions, variables) =>
            {
                wide += if motions.arithmetic(*var).is_some() { 0 } else { primitive.cost() };
                continue;
            }
            // Stores wait for the end of the round, so that it can still be redone by scalar code.
            Statement::Assign(_, Expression::Load(access)) if !stored.contains(&access.array) => access,
            Statement::Store(access, _) => {
                stored.insert(access.array);
                access
            }
            Statement::If(branch) if branch.arms.iter().all(|arm| suits_masks(arm, &is_wide, variables)) => {
                continue;
            }
            Statement::Check(_) => continue,
            _ => return false,
        };
        *if is_wide(access) { &mut wide } else { &mut lane_by_lane } += 1;
    }
    repeat.body.exit == Exit::Continue
        && wide > lane_by_lane
        && variables.as_int(repeat.count).is_none_or(|count| count >= 8)
}

fn suits_masks(arm: &Block, is_wide: &impl Fn(&Access) -> bool, variables: &Variables) -> bool {
    let blends = arm
        .statements
        .iter()
        .all(|statement| !matches!(statement, Statement::Store(access, _) if !is_wide(access)));
    let has_scalars = arm.values.iter().all(|&var| !variables[var].ty.is_array());
    blends && has_scalars && arm.exit == Exit::Yield && block_work(arm).fixed <= COSTLIEST_ARM
}

fn has_vector_form(primitive: Primitive, operands: &[Var], motions: &Motions, variables: &Variables) -> bool {
    use Primitive::*;
    match (primitive, variables[operands[0]].ty.kind) {
        (Shl | Shr, _) => motions.is_outside(operands[1]),
        (FloorDiv | Mod | Pow | PowFits | Steps | StepsThrough, Kind::Int) => false,
        _ => {
            variables[operands[0]].ty != Ty::FLOAT || !matches!(primitive.on_floats(), Evaluation::Library(_))
        }
    }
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
    work.fixed = (work.fixed + 1.0 + repeat.folds.len() as f64) / if repeat.on_vectors { 2.0 } else { 1.0 };
    work
}

fn block_work(block: &Block) -> Work {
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

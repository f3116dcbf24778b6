//! The adjoints of the calls that are not inlined.
//!
//! A recursive function is split in two. Its forward half ends by putting a frame on the
//! [heaps](crate::autodiff::heaps) and returns where that is, and its reverse half starts from that frame.
//! A checkpoint runs forward as it is, and one further function runs it again and then in reverse.

use super::frames::Frame;
use super::residuals::{Residuals, Thrift};
use super::{Sweep, tapes};
use crate::autodiff::code::import::{self, Imported};
use crate::autodiff::code::{Action, Block, Code, Statement, Var, Vars, nested, remove_checks};
use crate::autodiff::flows::{self, Activity, Flows};
use crate::autodiff::heaps;
use crate::autodiff::{Callees, Mode};
use crate::diagnostic::Result;
use crate::ir::{FunctionId, Op};
use crate::runtime::Ty;

impl Sweep<'_, '_> {
    /// The reverse function takes, after what it needs of the forward pass, the adjoints of the float results
    /// and those of the arrays that it adds to. It gives the adjoints of all active arguments.
    pub(super) fn call(&mut self, callee: FunctionId, mut call: Statement) -> Result<Vec<Statement>> {
        let activity: Vec<bool> =
            call.operands.iter().map(|&operand| self.activity.is_active(operand)).collect();
        let active: Vec<(Var, bool)> = {
            let Imported { code, block } = import::function(self.callees.function(callee), self.callees)?;
            let arguments = call.operands.iter().copied().zip(only_read(&code, &block));
            arguments.filter(|&(argument, _)| self.activity.is_active(argument)).collect()
        };
        let seeds: Vars =
            self.code.floats(&call.results).into_iter().map(|result| self.take(result)).collect();
        let totals: Vars =
            active.iter().filter(|(_, adds)| *adds).map(|&(argument, _)| self.take(argument)).collect();
        let (reverse, context) = match self.callees.rerun(callee) {
            Some(quiet) => {
                let derive =
                    |callees: &mut Callees, id, imported, active| rerun(callees, id, quiet, imported, active);
                (self.callees.version(quiet, activity, 1, derive)?, call.operands.clone())
            }
            None => {
                let derive = |callees: &mut Callees, id, imported, active| {
                    halves(callees, id, callee, imported, active)
                };
                let (forward, frame) =
                    (self.callees.version(callee, activity, 2, derive)?, self.code.fresh(Ty::INT));
                call.action = Action::Recording(forward);
                call.results.push(frame);
                (FunctionId(forward.0 + 1), [&self.heaps.vars()[..], &[frame]].concat())
            }
        };
        let adjoints: Vars = active.iter().map(|&(argument, _)| self.code.like(argument)).collect();
        let operands = [context, seeds, totals].concat();
        self.code.extend([Statement {
            note: call.note,
            ..Statement::new(Action::Op(Op::Call(reverse)), operands, adjoints.clone())
        }]);
        active
            .into_iter()
            .zip(adjoints)
            .for_each(|((argument, _), adjoint)| self.accumulate(argument, adjoint));
        Ok(vec![call])
    }

    /// A function's forward block, and its reverse one, whose parameters are the seeds and the totals.
    fn function(&mut self, block: Block, active: &[Var]) -> Result<(Block, Block)> {
        let adding = block
            .parameters
            .iter()
            .zip(only_read(self.code, &block))
            .filter(|(var, adds)| *adds && active.contains(var));
        let adding: Vec<(Var, Var)> = adding.map(|(&var, _)| (var, self.code.like(var))).collect();
        let seeds: Vec<(Var, Var)> =
            self.code.floats(&block.yields).into_iter().map(|var| (var, self.code.like(var))).collect();
        let parameters = seeds.iter().chain(&adding).map(|&(_, adjoint)| adjoint).collect();
        seeds.iter().for_each(|&(var, seed)| self.code.name_after(seed, "d_", var));
        adding.into_iter().for_each(|(var, total)| self.assign(var, total));
        let (forward, reverse) = self.block(block, seeds, active)?;
        Ok((forward, Block { parameters, ..reverse }))
    }
}

/// For each parameter, whether it is an array that the function neither writes nor returns. The adjoint of
/// such an array is passed in and added to, so that a call costs only the elements that it reads.
fn only_read(code: &Code, block: &Block) -> Vec<bool> {
    let written =
        nested(&block.statements).filter(|statement| flows::writes(statement)).map(|write| write.operands[0]);
    let mut flows = Flows::of_buffers(code, &block.statements, false);
    flows.0.retain(|&(from, to)| code.ty(from) == code.ty(to));
    let consumed = flows.before(written.chain(block.yields.iter().copied()));
    block.parameters.iter().map(|var| code.is_array(*var) && !consumed.contains(var)).collect()
}

fn activity(code: &Code, block: &Block, active: &[Var]) -> Activity {
    Activity::of(code, block, active, &code.floats(&block.yields), None, Mode::Reverse)
}

fn rerun(
    callees: &mut Callees,
    id: FunctionId,
    callee: FunctionId,
    imported: Imported,
    active: Vars,
) -> Result<()> {
    let Imported { mut code, mut block } = imported;
    remove_checks(&mut block.statements);
    let activity = activity(&code, &block, &active);
    let mut sweep = Sweep::new(&mut code, callees, activity, &block, &[]);
    let (mut whole, reverse) = sweep.function(block, &active)?;
    whole.parameters.extend(&reverse.parameters);
    whole.yields = sweep.follow_with(&mut whole.statements, reverse);
    callees.supply(id, callee, "again", &code, &whole)
}

fn halves(
    callees: &mut Callees,
    first: FunctionId,
    callee: FunctionId,
    imported: Imported,
    active: Vars,
) -> Result<()> {
    let Imported { mut code, block } = imported;
    let activity = activity(&code, &block, &active);
    let mut sweep = Sweep::new(&mut code, callees, activity, &block, &block.parameters);
    sweep.is_repeated = true;
    let (mut forward, mut reverse) = sweep.function(block, &active)?;
    let (mut residuals, filled) = (Residuals::of(&sweep, &forward, &reverse, Thrift::Loop, &[]), sweep.heaps);
    let (kept, position) = (tapes::keepable(&code, &residuals)?, code.fresh(Ty::INT));

    let frame = Frame { code: &mut code, block: &mut forward, residuals: &mut residuals, heaps: filled }
        .write(kept, position);
    forward.yields.push(frame);
    let given = heaps::parameters(&mut code, &mut forward);
    forward.yields.extend(heaps::thread(&mut code, &mut forward.statements, given).vars());
    reverse.parameters.splice(0..0, filled.vars().into_iter().chain([position]));
    callees.supply(first, callee, "forward", &code, &forward)?;
    callees.supply(FunctionId(first.0 + 1), callee, "reverse", &code, &residuals.ahead_of(reverse))
}

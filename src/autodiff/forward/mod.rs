//! Forward mode: each active value gets a tangent, which is computed beside it.
//!
//! ```text
//! for i in 0..n { s = s * x }    becomes    for i in 0..n { (s, ds) = (s * x, ds * x + dx * s) }
//! ```
//!
//! Tracing is the same walk with a set of columns for a tangent, which slopes leave alone and sums unite.

mod directions;

use rustc_hash::FxHashMap;

use super::code::import::Imported;
use super::code::{Action, Block, Code, Statement, Var, Vars, remove_checks};
use super::flows::{Activity, rearranges};
use super::partials::Partial;
use super::{Callees, Mode, heaps};
use crate::diagnostic::Result;
use crate::ir::{FunctionId, Op, Primitive};
use crate::runtime::{Kind, Routine, Ty};
use crate::stack::deeper;

/// The block with the tangents of `results` as further yields. With a number of `directions`, each seed and
/// each tangent has a row for each.
pub fn region(
    code: &mut Code,
    callees: &mut Callees,
    block: Block,
    results: &[Var],
    seeds: &[Var],
    directions: Option<Var>,
) -> Result<Block> {
    let activity = Activity::of(code, &block, &block.parameters, results, Some(seeds), callees.mode);
    let tangents = block.parameters.iter().copied().zip(seeds.iter().copied()).collect();
    let is_trace = callees.mode == Mode::Trace;
    let mut forward = Forward { code, callees, activity, tangents };
    let mut block = match directions {
        Some(count) => directions::Directions::new(&mut forward, count, &block).block(block, results)?,
        None => forward.block(block, results)?,
    };
    if is_trace {
        let empty = heaps::empty(code);
        block.yields.push(heaps::thread(code, &mut block.statements, empty).ints);
    }
    Ok(block)
}

struct Forward<'a, 'c> {
    code: &'a mut Code,
    callees: &'a mut Callees<'c>,
    activity: Activity,
    /// A value that has none here has the tangent 0.
    tangents: FxHashMap<Var, Var>,
}

impl Forward<'_, '_> {
    fn kind(&self) -> Kind {
        if self.callees.mode == Mode::Trace { Kind::Int } else { Kind::Float }
    }

    fn tangent(&mut self, var: Var) -> Var {
        let known = self.tangents.get(&var).copied();
        known.unwrap_or_else(|| self.code.zeros(self.kind(), &self.code.shape(var)))
    }

    /// Gives a value a tangent that a loop, a branch or a function is about to define.
    fn declare(&mut self, var: Var) -> Var {
        let tangent = self.code.fresh(Ty { kind: self.kind(), ..self.code.ty(var) });
        self.assign(var, tangent);
        tangent
    }

    fn assign(&mut self, var: Var, tangent: Var) {
        self.code.share_shape(tangent, var);
        self.code.name_after(tangent, "d_", var);
        self.tangents.insert(var, tangent);
    }

    fn block(&mut self, block: Block, results: &[Var]) -> Result<Block> {
        self.code.open();
        block.statements.into_iter().try_for_each(|statement| deeper(|| self.statement(statement)))?;
        let tangents: Vars = results.iter().map(|&result| self.tangent(result)).collect();
        Ok(self.code.close(block.parameters, [block.yields, tangents].concat()))
    }

    fn statement(&mut self, statement: Statement) -> Result<()> {
        let is_active = self.activity.concerns(&statement);
        match statement.op().filter(|_| is_active) {
            Some(Op::If | Op::Loop(..)) => return self.join(statement),
            Some(Op::Call(callee)) => return self.call(callee, statement),
            _ => self.code.extend([statement.clone()]),
        }
        if is_active { self.follow(statement) } else { Ok(()) }
    }

    /// The tangent of an active statement that has run already. A branch, a loop or a call runs again with it.
    fn again(&mut self, statement: Statement) -> Result<()> {
        let is_joint = matches!(statement.op(), Some(Op::If | Op::Loop(..) | Op::Call(_)));
        deeper(|| if is_joint { self.statement(statement) } else { self.follow(statement) })
    }

    /// The tangent of a statement that has been written.
    fn follow(&mut self, statement: Statement) -> Result<()> {
        let (operands, result) = (&statement.operands, statement.results[0]);
        self.code.note_like(&statement);
        let tangent = match statement.action {
            Action::Hold => return Ok(()),
            Action::Graft => self.tangent(operands[1]),
            Action::Copy | Action::Op(Op::Mark(_)) => self.tangent(operands[0]),
            Action::Op(Op::Apply(..) | Op::Scale) => self.scalar(&statement),
            Action::Op(Op::Map(..)) => self.map(statement)?,
            Action::Op(Op::Routine(Routine::Product)) => self.product(operands[0], operands[1]),
            Action::Op(Op::Routine(Routine::Solve)) => {
                let change = self.tangent(operands[1]);
                self.code.routine(Routine::Solve, &[operands[0], change])
            }
            Action::Increment(_) if self.kind() == Kind::Int => self.traced_increment(operands),
            Action::Op(Op::Routine(routine)) if !rearranges(routine) => {
                unreachable!("the prelude declares its derivative")
            }
            linear => {
                let operands: Vars = operands
                    .iter()
                    .map(|&var| if self.code.is_float(var) { self.tangent(var) } else { var })
                    .collect();
                self.code.act(linear, &operands)
            }
        };
        self.assign(result, tangent);
        Ok(())
    }

    fn scalar(&mut self, statement: &Statement) -> Var {
        let (is_trace, is_masked) = (self.kind() == Kind::Int, self.activity.is_masked(statement.results[0]));
        let mut total = None;
        for (position, operand) in statement.operands.iter().enumerate() {
            let Some(&change) = self.tangents.get(operand) else { continue };
            let term = match Partial::of(self.code, statement, position) {
                partial if is_trace && !matches!(partial, Partial::Where(..)) => change,
                partial => partial.apply(self.code, change, is_masked),
            };
            total = Some(total.map_or(term, |total| match is_trace {
                true => self.code.act(Action::Link, &[total, term]),
                false => self.code.apply(Primitive::Add, &[total, term]),
            }));
        }
        total.unwrap_or_else(|| self.code.zeros(self.kind(), &[]))
    }

    fn traced_increment(&mut self, operands: &[Var]) -> Var {
        let [array, ref indices @ .., term] = *operands else { unreachable!("an increment has a term") };
        let (array, term) = (self.tangent(array), self.tangent(term));
        let old = self.code.get(array, indices);
        let both = self.code.act(Action::Link, &[old, term]);
        self.code.set(array, indices, both)
    }

    fn product(&mut self, a: Var, b: Var) -> Var {
        let terms = [self.tangents.get(&a).map(|&da| [da, b]), self.tangents.get(&b).map(|&db| [a, db])];
        let terms: Vars =
            terms.into_iter().flatten().map(|pair| self.code.routine(Routine::Product, &pair)).collect();
        terms
            .into_iter()
            .reduce(|first, second| self.code.sum(&self.code.shape(first), first, second))
            .expect("an operand is active")
    }

    /// A second map, which repeats what it needs of the first but for a costly element, which it reads.
    fn map(&mut self, mut map: Statement) -> Result<Var> {
        let stored = map.costly_element();
        let Block { parameters, mut statements, yields } = map.blocks.remove(0);
        remove_checks(&mut statements);
        self.code.open();
        for statement in statements {
            if stored.is_some_and(|element| statement.results == [element]) {
                let element = self.code.get(map.results[0], &parameters);
                self.code.define(yields[0], element);
                deeper(|| self.follow(statement))?;
            } else {
                deeper(|| self.statement(statement))?;
            }
        }
        let tangent = self.tangent(yields[0]);
        let round = self.code.close(parameters, vec![tangent]);
        Ok(self.code.map(map.sink().expect("it is a map"), &map.operands, round))
    }

    /// A branch or a loop, with a further slot for each that is active.
    fn join(&mut self, mut statement: Statement) -> Result<()> {
        let is_loop = statement.blocks.len() == 1;
        let slots = if is_loop { &statement.blocks[0].parameters[1..] } else { &statement.results };
        let active: Vec<usize> =
            (0..slots.len()).filter(|&slot| self.activity.is_active(slots[slot])).collect();
        for mut block in std::mem::take(&mut statement.blocks) {
            for slot in active.iter().filter(|_| is_loop) {
                statement.operands.push(self.tangent(statement.operands[1 + slot]));
                block.parameters.push(self.declare(block.parameters[1 + slot]));
            }
            let (goes_on, nexts): (_, Vars) =
                (block.yields.pop_if(|_| is_loop), active.iter().map(|&slot| block.yields[slot]).collect());
            statement.blocks.push(self.block(block, &nexts)?);
            statement.blocks[0].yields.extend(goes_on);
        }
        active.into_iter().for_each(|slot| statement.results.push(self.declare(statement.results[slot])));
        self.code.extend([statement]);
        Ok(())
    }

    /// A call of a version that also takes the active arguments' tangents, and gives those of its floats.
    fn call(&mut self, callee: FunctionId, mut call: Statement) -> Result<()> {
        let activity = call.operands.iter().map(|operand| self.tangents.contains_key(operand)).collect();
        let version = self.callees.version(callee, activity, 1, |callees, id, imported, active| {
            function(callees, id, callee, imported, &active)
        })?;
        call.action =
            if self.kind() == Kind::Int { Action::Recording(version) } else { Action::Op(Op::Call(version)) };
        call.operands.extend(
            call.operands.iter().filter_map(|operand| self.tangents.get(operand).copied()).collect::<Vars>(),
        );
        self.code
            .floats(&call.results)
            .into_iter()
            .for_each(|result| call.results.push(self.declare(result)));
        self.code.extend([call]);
        Ok(())
    }
}

fn function(
    callees: &mut Callees,
    id: FunctionId,
    callee: FunctionId,
    imported: Imported,
    active: &[Var],
) -> Result<()> {
    let Imported { mut code, mut block } = imported;
    let (results, mode) = (code.floats(&block.yields), callees.mode);
    let activity = Activity::of(&code, &block, active, &results, None, mode);
    let mut forward = Forward { code: &mut code, callees, activity, tangents: FxHashMap::default() };
    block.parameters.extend(active.iter().map(|&parameter| forward.declare(parameter)));
    let mut block = forward.block(block, &results)?;
    if mode == Mode::Trace {
        let given = heaps::parameters(&mut code, &mut block);
        block.yields.extend(heaps::thread(&mut code, &mut block.statements, given).vars());
    }
    callees.supply(id, callee, if mode == Mode::Trace { "traced" } else { "tangent" }, &code, &block)
}

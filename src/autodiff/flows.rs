//! What flows where: which values have derivatives, which derivatives may be masked, and which arrays
//! are updated in place.

use rustc_hash::FxHashMap;

use super::Mode;
use super::code::{Action, Block, Code, Statement, Var, VarSet, Vars, nested};
use super::partials::has_slope;
use crate::ir::{Mark, Op, Order, Primitive, Sink};
use crate::runtime::{Routine, Scalar};

/// Pairs of variables, of which the second is computed from the first.
#[derive(Default)]
pub struct Flows(pub Vec<(Var, Var)>);

impl Flows {
    /// The flows that derivatives take. `has_steps` adds those through functions whose slope is always 0.
    pub fn of_floats(code: &Code, statements: &[Statement], has_steps: bool) -> Flows {
        let mut flows = Flows::default();
        for statement in nested(statements) {
            let operands = &statement.operands[..];
            let sources = match statement.action {
                Action::Hold | Action::Op(Op::Mark(Mark::Constant)) => &[],
                Action::Op(Op::Apply(primitive, _)) if !has_steps && !has_slope(primitive) => &[],
                Action::Graft => &operands[1..],
                Action::Op(Op::Mark(_)) => &operands[..1],
                Action::Op(Op::Map(..)) => &statement.blocks[0].yields,
                _ if statement.blocks.is_empty() => operands,
                _ => &[],
            };
            flows.0.extend(itertools::iproduct!(sources.iter().copied(), statement.results.iter().copied()));
            flows.add_joins(statement);
        }
        flows.0.retain(|&(from, to)| code.is_float(from) && code.is_float(to));
        flows
    }

    /// The flows in which the second array may take over the buffer of the first.
    pub fn of_buffers(code: &Code, statements: &[Statement], through_calls: bool) -> Flows {
        let mut flows = Flows::default();
        for statement in nested(statements) {
            let sources = match statement.action {
                Action::Op(Op::Call(_)) if through_calls => &statement.operands[..],
                Action::Op(Op::Get | Op::Mark(_)) | Action::Copy | Action::Hold | Action::Graft => {
                    &statement.operands[..1]
                }
                _ if writes(statement) => &statement.operands[..1],
                _ => &[],
            };
            let pairs = itertools::iproduct!(sources.iter().copied(), statement.results.iter().copied());
            flows.0.extend(pairs.filter(|&(from, to)| sources.len() == 1 || code.ty(from) == code.ty(to)));
            flows.add_joins(statement);
        }
        flows.0.retain(|&(from, to)| code.is_array(from) && code.is_array(to));
        flows
    }

    fn add_joins(&mut self, Statement { action, operands, results, blocks, .. }: &Statement) {
        let mut join = |from: &[Var], to: &[Var]| self.0.extend(from.iter().copied().zip(to.iter().copied()));
        match action {
            Action::Op(Op::If) => blocks.iter().for_each(|arm| join(&arm.yields, results)),
            Action::Op(Op::Loop(..)) => {
                let phis = &blocks[0].parameters[1..];
                join(&operands[1..], phis);
                join(&blocks[0].yields, phis);
                join(phis, results);
            }
            _ => {}
        }
    }

    /// The variables that these lead to, themselves included.
    pub fn after(&self, start: impl IntoIterator<Item = Var>) -> VarSet {
        closure(start, self.0.iter().copied())
    }

    /// The variables that lead to these, themselves included.
    pub fn before(&self, end: impl IntoIterator<Item = Var>) -> VarSet {
        closure(end, self.0.iter().map(|&(from, to)| (to, from)))
    }
}

fn closure(start: impl IntoIterator<Item = Var>, edges: impl Iterator<Item = (Var, Var)>) -> VarSet {
    let mut next = FxHashMap::<Var, Vars>::default();
    edges.for_each(|(from, to)| next.entry(from).or_default().push(to));
    let (mut pending, mut reached) = (Vec::from_iter(start), VarSet::default());
    while let Some(var) = pending.pop() {
        if reached.insert(var) {
            pending.extend(next.remove(&var).unwrap_or_default());
        }
    }
    reached
}

/// Whether a statement changes its first operand, in place if it can.
pub fn writes(statement: &Statement) -> bool {
    matches!(statement.action, Action::Increment(_)) || statement.op().is_some_and(Op::writes_first)
}

pub struct Activity {
    /// The values that depend on an input and that a result depends on.
    active: VarSet,
    /// The values whose derivative may be 0 only because an element was not selected. Multiplying it by
    /// `inf` or `nan` must still give 0.
    masked: VarSet,
}

impl Activity {
    /// Unless `seeds` are given and are constants other than 0, they count as masked.
    pub fn of(
        code: &Code,
        block: &Block,
        inputs: &[Var],
        results: &[Var],
        seeds: Option<&[Var]>,
        mode: Mode,
    ) -> Activity {
        let flows = Flows::of_floats(code, &block.statements, mode == Mode::Trace);
        let active = &flows.after(inputs.iter().copied()) & &flows.before(results.iter().copied());
        let is_dense = |&seed: &Var| code.as_constant(seed).is_some_and(|seed| seed != Scalar::Float(0.0));
        let seeded = if mode == Mode::Reverse { results } else { inputs };
        let sparse =
            seeded.iter().copied().filter(|_| !seeds.is_some_and(|seeds| seeds.iter().all(is_dense)));
        let indexing = indexing(code, &block.statements);
        let selections = nested(&block.statements).filter(|statement| selects(statement, &indexing));
        let mut masked = match mode {
            Mode::Reverse => flows.before(selections.flat_map(Statement::inputs).chain(sparse)),
            _ => flows.after(selections.flat_map(selected).chain(sparse)),
        };
        nested(&block.statements).filter_map(summed_product).for_each(|product| _ = masked.remove(&product));
        Activity { active, masked }
    }

    pub fn is_active(&self, var: Var) -> bool {
        self.active.contains(&var)
    }

    pub fn is_masked(&self, var: Var) -> bool {
        self.masked.contains(&var)
    }

    pub fn concerns(&self, statement: &Statement) -> bool {
        statement.results.iter().any(|&result| self.is_active(result))
    }
}

/// The ints that are sums and products with a loop's index in them.
fn indexing(code: &Code, statements: &[Statement]) -> VarSet {
    let mut moving = VarSet::default();
    for statement in nested(statements) {
        moving.extend(statement.blocks.iter().filter_map(|block| block.parameters.first()));
        if let Some(Op::Apply(Primitive::Add | Primitive::Sub | Primitive::Mul, _)) = statement.op()
            && !code.is_float(statement.results[0])
            && statement.operands.iter().any(|operand| moving.contains(operand))
        {
            moving.insert(statement.results[0]);
        }
    }
    moving
}

/// Whether a statement may leave out some of what it is given.
fn selects(statement: &Statement, indexing: &VarSet) -> bool {
    match statement.op() {
        Some(Op::Apply(Primitive::Select | Primitive::Min | Primitive::Max, _) | Op::Scale) => true,
        Some(Op::If | Op::Set | Op::Loop(_, Order::Sequential | Order::Effects) | Op::Call(_)) => true,
        Some(Op::Get) => statement.operands[1..].iter().any(|index| !indexing.contains(index)),
        _ => false,
    }
}

/// What a selection gives. A plain read is none for tangents, since it makes up no 0.
fn selected(statement: &Statement) -> Vars {
    let phis = statement.blocks.iter().flat_map(|block| &block.parameters);
    statement.results.iter().chain(phis).copied().filter(|_| statement.op() != Some(Op::Get)).collect()
}

/// The term of `sum(a[..] * b[..])`, which is part of a matrix product, and masked no more than one is.
fn summed_product(statement: &Statement) -> Option<Var> {
    let Op::Map(_, sinks) = statement.op()? else { return None };
    let Block { statements, yields, .. } = &statement.blocks[0];
    let floats =
        statements.iter().filter(|statement| !matches!(statement.op(), Some(Op::Get | Op::Check(..))));
    let is_product = |product: &Statement| {
        matches!(product.op(), Some(Op::Apply(Primitive::Mul, _))) && product.results == *yields
    };
    let is_indexing =
        |statement: &Statement| matches!(statement.op(), Some(Op::Apply(Primitive::InBounds, _)));
    (sinks.single() == Some(Sink::Fold(Primitive::Add))
        && floats.into_iter().all(|s| is_product(s) || is_indexing(s)))
    .then_some(yields[0])
}

/// The versions of the arrays that loops update in place, or that are among `shared` and so outlive a call.
/// A round or a call may touch only a few of their elements, so keeping one whole could cost any multiple
/// of its work.
pub fn volatile(code: &Code, block: &Block, shared: &[Var]) -> VarSet {
    let shared = shared.iter().copied().filter(|&var| code.is_array(var));
    let mut volatile = Flows::of_buffers(code, &block.statements, true).after(shared);
    for repeat in nested(&block.statements).filter(|statement| matches!(statement.op(), Some(Op::Loop(..)))) {
        let round = &repeat.blocks[0];
        let slots = round.parameters[1..].iter().copied().zip(round.yields.iter().copied());
        let slots: Vec<_> = slots.filter(|(phi, _)| code.is_array(*phi) && !volatile.contains(phi)).collect();
        if slots.is_empty() {
            continue;
        }
        let mut flows = Flows::of_buffers(code, &round.statements, true);
        flows.0.extend(slots.iter().map(|&(phi, next)| (next, phi)));
        let cycling = slots.iter().filter(|&&(phi, next)| flows.after([phi]).contains(&next));
        volatile.extend(flows.after(cycling.map(|&(phi, _)| phi).collect::<Vars>()));
    }
    volatile
}

/// Whether a routine's result has the elements of its float operands, in some arrangement.
pub fn rearranges(routine: Routine) -> bool {
    matches!(routine, Routine::Append | Routine::Tape | Routine::Reshape)
}

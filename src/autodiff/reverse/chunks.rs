//! Keeps the adjoint of a costly map parallel, though its rounds add to the same arrays.
//!
//! The rounds are cut into chunks, each of which adds to zeros of its own, and those are summed at the end. How
//! many there are depends on sizes alone, so the bits do not depend on the threads.

use crate::autodiff::code::{Action, Block, Code, Statement, Var, Vars, nested};
use crate::ir::{Op, Order, Primitive};
use crate::runtime::{Kind, Scalar, Ty};

const MOST_CHUNKS: i64 = 16;

/// A chunk is worth having for this many operations, and this many more for each element of its own.
const LEAST_WORK: i64 = 20_000;
const WORK_PER_ELEMENT: i64 = 100;

/// The rounds that an inner loop is taken to have if its count varies.
const USUAL_ROUNDS: i64 = 8;

pub struct Chunks {
    /// For each value that the map reads, whether more than one round may read the same part of it.
    shared: Vec<bool>,
    count: Var,
}

impl Chunks {
    /// `None` if the rounds are cheap, or share no array, so that they are independent as they are.
    pub fn of(code: &mut Code, map: &Statement, read: &[Var]) -> Option<Chunks> {
        let round = &map.blocks[0];
        let is_own_row = |statement: &Statement| {
            statement.op() == Some(Op::Get) && statement.operands[1] == round.parameters[0]
        };
        let is_shared = |var: &Var| {
            let uses = |statement: &Statement| {
                statement.operands.contains(var)
                    || statement.blocks.iter().any(|block| block.yields.contains(var))
            };
            round.yields.contains(var)
                || nested(&round.statements).any(|statement| uses(statement) && !is_own_row(statement))
        };
        let shared: Vec<bool> = read.iter().map(is_shared).collect();
        let arrays: Vars = read
            .iter()
            .zip(&shared)
            .filter(|(var, shared)| **shared && code.is_array(**var))
            .map(|(&var, _)| var)
            .collect();
        let is_costly = nested(&round.statements)
            .any(|statement| matches!(statement.op(), Some(Op::Map(..) | Op::Loop(..) | Op::Routine(_))));
        (is_costly && !arrays.is_empty()).then_some(())?;

        let (mut price, each) = (code.int(LEAST_WORK), code.int(WORK_PER_ELEMENT));
        for array in arrays {
            let own = code.product(&[&[each], &code.shape(array)[..]].concat());
            price = code.apply(Primitive::Add, &[price, own]);
        }
        let work = work(code, map, code.depth(round.parameters[0]));
        let [one, most, affordable] =
            [code.int(1), code.int(MOST_CHUNKS), code.apply(Primitive::FloorDiv, &[work, price])];
        let count = code.apply(Primitive::Min, &[affordable, most]);
        Some(Chunks { shared, count: code.apply(Primitive::Max, &[count, one]) })
    }

    /// Runs a loop of `rounds`, whose slots are the adjoints of `read`, and returns its results.
    pub fn repeat(self, code: &mut Code, rounds: Var, read: &[Var], starts: Vars, mut round: Block) -> Vars {
        let shapes: Vec<Vars> = read.iter().map(|&var| code.shape(var)).collect();
        let slots = || self.shared.iter().copied().zip(&shapes).zip(starts.iter().copied());
        let table = |((is_shared, shape), start): ((bool, &Vars), Var)| {
            if is_shared { code.zeros(Kind::Float, &[&[self.count], &shape[..]].concat()) } else { start }
        };
        let tables: Vars = slots().map(table).collect();

        code.open();
        let (chunk, phis): (Var, Vars) =
            (code.fresh(Ty::INT), tables.iter().map(|&table| code.like(table)).collect());
        let (first, length) = range(code, rounds, chunk, self.count);
        let step = std::mem::replace(&mut round.parameters[0], code.fresh(Ty::INT));
        round.statements.insert(
            0,
            Statement::new(
                Action::Op(Op::strict(Primitive::Add)),
                vec![first, round.parameters[0]],
                vec![step],
            ),
        );
        let own = slots()
            .zip(&phis)
            .map(
                |(((is_shared, shape), _), &phi)| {
                    if is_shared { code.zeros(Kind::Float, shape) } else { phi }
                },
            )
            .collect();
        let totals = code.repeat(Order::Sequential, length, own, round);
        let next =
            |((&is_shared, &phi), total)| if is_shared { code.store(phi, chunk, total) } else { total };
        let mut nexts: Vars = self.shared.iter().zip(&phis).zip(totals).map(next).collect();
        nexts.push(code.constant(Scalar::Bool(true)));
        let chunk_round = code.close([vec![chunk], phis].concat(), nexts);
        let tables = code.repeat(Order::Independent, self.count, tables, chunk_round);

        let total = |(((is_shared, shape), start), table): (((bool, &Vars), Var), Var)| {
            if is_shared { add_rows(code, start, shape, table, self.count) } else { table }
        };
        slots().zip(tables).map(total).collect()
    }
}

/// An estimate of a statement's operations, from the counts that are defined less than `depth` deep.
fn work(code: &mut Code, statement: &Statement, depth: usize) -> Var {
    let inner = statement.blocks.iter().flat_map(|block| &block.statements);
    let (costly, plain): (Vec<_>, Vec<_>) =
        inner.partition(|inner| !inner.blocks.is_empty() || matches!(inner.op(), Some(Op::Routine(_))));
    let (own, usual) = (code.int(plain.len() as i64 + 1), code.int(USUAL_ROUNDS));
    let once = costly.into_iter().fold(own, |sum, inner| {
        let work = work(code, inner, depth);
        code.apply(Primitive::Add, &[sum, work])
    });
    let counts = match statement.op() {
        Some(Op::Map(..) | Op::Loop(..)) => statement.operands[..1].to_vec(),
        _ => statement
            .operands
            .iter()
            .map(|&operand| code.shape(operand))
            .max_by_key(Vec::len)
            .unwrap_or_default(),
    };
    let is_known =
        |count: &Var| code.depth(*count) < depth && code.as_constant(*count) != Some(Scalar::Int(i64::MAX));
    let factors: Vars =
        counts.iter().map(|count| if is_known(count) { *count } else { usual }).chain([once]).collect();
    code.product(&factors)
}

/// The first round of a chunk, and how many it has.
fn range(code: &mut Code, rounds: Var, chunk: Var, chunks: Var) -> (Var, Var) {
    let one = code.int(1);
    let [first, end] = [chunk, code.apply(Primitive::Add, &[chunk, one])].map(|chunk| {
        let scaled = code.apply(Primitive::Mul, &[chunk, rounds]);
        code.apply(Primitive::FloorDiv, &[scaled, chunks])
    });
    (first, code.apply(Primitive::Sub, &[end, first]))
}

/// A scalar or an array, with each row of a table added to it.
fn add_rows(code: &mut Code, start: Var, shape: &[Var], table: Var, rows: Var) -> Var {
    code.open();
    let (row, phi) = (code.fresh(Ty::INT), code.like(start));
    let term = code.get(table, &[row]);
    let next = if shape.is_empty() {
        code.sum(shape, phi, term)
    } else {
        code.increment(phi, &[], shape, &mut |code, at| code.get(term, at))
    };
    let goes_on = code.constant(Scalar::Bool(true));
    let round = code.close(vec![row, phi], vec![next, goes_on]);
    code.repeat(Order::Sequential, rows, vec![start], round)[0]
}

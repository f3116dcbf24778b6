//! Two growing vectors, of floats and of ints, for what recursion and tracing record.
//!
//! Whatever records gets back a position, which is an ordinary int. So code is first written as if the
//! heaps were global, and [`thread`] then passes them through the calls, branches and loops that need them.

use super::code::{Action, Block, Code, Statement, Var};
use crate::ir::{Op, Primitive};
use crate::runtime::{Routine, Ty};
use crate::stack::deeper;

#[derive(Clone, Copy)]
pub struct Heaps {
    pub floats: Var,
    pub ints: Var,
}

impl Heaps {
    fn each(mut make: impl FnMut(Ty) -> Var) -> Heaps {
        Heaps { floats: make(Ty::FLOAT.with_rank(1)), ints: make(Ty::INT.with_rank(1)) }
    }

    pub fn vars(self) -> [Var; 2] {
        [self.floats, self.ints]
    }
}

pub fn empty(code: &mut Code) -> Heaps {
    Heaps::each(|ty| code.blank(ty))
}

/// Heaps that something is about to define. Their extents are read where they are needed.
pub fn fresh(code: &mut Code) -> Heaps {
    Heaps::each(|ty| {
        let model = code.blank(ty);
        code.like(model)
    })
}

/// Adds the heaps to what a function or a round takes.
pub fn parameters(code: &mut Code, block: &mut Block) -> Heaps {
    let heaps = fresh(code);
    block.parameters.extend(heaps.vars());
    heaps
}

pub fn records(statement: &Statement) -> bool {
    statement
        .nested()
        .any(|statement| matches!(statement.action, Action::Link | Action::Put | Action::Recording(_)))
}

/// Returns the heaps as they are after the statements.
pub fn thread(code: &mut Code, statements: &mut Vec<Statement>, mut heaps: Heaps) -> Heaps {
    code.open();
    for statement in std::mem::take(statements) {
        match statement.action {
            Action::Link => heaps.ints = link(code, &statement, heaps.ints),
            Action::Put if code.is_float(statement.operands[0]) => {
                heaps.floats = put(code, &statement, heaps.floats)
            }
            Action::Put => heaps.ints = put(code, &statement, heaps.ints),
            _ if records(&statement) => heaps = deeper(|| through(code, statement, heaps)),
            _ => code.extend([statement]),
        }
    }
    *statements = code.take();
    heaps
}

fn through(code: &mut Code, statement: Statement, heaps: Heaps) -> Heaps {
    let (mut statement, after) = (code.as_loop(statement), fresh(code));
    if let Action::Recording(callee) = statement.action {
        statement.action = Action::Op(Op::Call(callee));
    }
    let is_branch = statement.op() == Some(Op::If);
    for block in &mut statement.blocks {
        let before = if is_branch { heaps } else { parameters(code, block) };
        let end = block.yields.len() - usize::from(!is_branch);
        block.yields.splice(end..end, thread(code, &mut block.statements, before).vars());
    }
    statement.operands.extend(heaps.vars().into_iter().filter(|_| !is_branch));
    statement.results.extend(after.vars());
    code.extend([statement]);
    after
}

fn put(code: &mut Code, Statement { operands, results, .. }: &Statement, heap: Var) -> Var {
    let (position, one) = (code.op(Op::Extent(0), &[heap]), code.int(1));
    code.define(results[0], position);
    if code.is_array(operands[0]) {
        code.routine(Routine::Tape, &[heap, operands[0], one])
    } else {
        code.push(heap, operands[0])
    }
}

/// A set is 0 if it is empty, `-1 - k` for the one column `k`, and otherwise the position just past the two
/// sets that it unites.
fn link(code: &mut Code, Statement { operands, results, .. }: &Statement, links: Var) -> Var {
    let (a, b, empty) = (operands[0], operands[1], code.int(0));
    let tests = [[a, empty], [b, empty], [a, b]].map(|pair| code.apply(Primitive::Eq, &pair));
    let is_plain =
        tests.into_iter().reduce(|any, test| code.apply(Primitive::Or, &[any, test])).expect("three");
    code.open();
    let either = code.apply(Primitive::Or, &[a, b]);
    let plain = code.close(vec![], vec![either, links]);
    code.open();
    let longer = [a, b].into_iter().fold(links, |links, set| code.push(links, set));
    let position = code.op(Op::Extent(0), &[longer]);
    let linked = code.close(vec![], vec![position, longer]);
    let outcome = code.branch(is_plain, [plain, linked]);
    code.define(results[0], outcome[0]);
    outcome[1]
}

//! Extents that checks have found equal.
//!
//! A reverse block runs after all the checks of its forward block, and has none of its own. So it uses one
//! variable for such extents, which is the only way to let the optimizer know.

use rustc_hash::FxHashMap;

use crate::autodiff::code::{Action, Block, Code, Statement, Var, nested};
use crate::ir::{Op, Primitive};
use crate::runtime::Ty;
use crate::stack::deeper;

/// The operands of each test of two ints for equality.
pub type Tests = FxHashMap<Var, [Var; 2]>;

pub fn tests(code: &Code, block: &Block) -> Tests {
    let is_test = |test: &&Statement| {
        matches!(test.op(), Some(Op::Apply(Primitive::Eq, _))) && code.ty(test.operands[0]) == Ty::INT
    };
    nested(&block.statements)
        .filter(is_test)
        .map(|test| (test.results[0], [test.operands[0], test.operands[1]]))
        .collect()
}

/// For an int, an equal one that is defined no later.
#[derive(Clone, Default)]
pub struct Equals(FxHashMap<Var, Var>);

impl Equals {
    /// These, and what the copies and checks of a block add.
    pub fn within(&self, code: &Code, block: &Block, tests: &Tests) -> Equals {
        let mut equals = self.clone();
        let copies = block
            .statements
            .iter()
            .filter(|copy| copy.action == Action::Copy && code.ty(copy.results[0]) == Ty::INT);
        equals.0.extend(copies.map(|copy| (copy.results[0], copy.operands[0])));
        let checks =
            block.statements.iter().filter(|statement| matches!(statement.op(), Some(Op::Check(..))));
        for pair in checks.filter_map(|check| tests.get(&check.operands[0])) {
            let mut pair = pair.map(|var| equals.earliest(var));
            pair.sort_by_key(|&var| (code.as_constant(var).is_none(), code.depth(var), var));
            equals.0.extend(
                (pair[0] != pair[1] && code.as_constant(pair[1]).is_none()).then_some((pair[1], pair[0])),
            );
        }
        equals
    }

    pub fn earliest(&self, var: Var) -> Var {
        self.0.get(&var).map_or(var, |&equal| self.earliest(equal))
    }

    pub fn apply(&self, statements: &mut [Statement]) {
        for statement in statements.iter_mut().filter(|_| !self.0.is_empty()) {
            statement.operands.iter_mut().for_each(|var| *var = self.earliest(*var));
            statement.blocks.iter_mut().for_each(|block| deeper(|| self.apply(&mut block.statements)));
        }
    }
}

//! Walking a plan. `examples/loop_depth.rs` is a whole analysis written this way.

use super::plan::*;
use crate::ir::Order;
use crate::stack::deeper;

/// A method for each kind of statement and exit. The defaults do nothing but visit what lies inside,
/// so an analysis overrides only the kinds that it cares about, and calls the matching `walk_`
/// function to go deeper.
#[allow(unused_variables)]
pub trait Visitor {
    /// A procedure's body, an arm or a round: its statements, then its exit.
    fn block(&mut self, block: &Block) {
        walk_block(self, block);
    }

    /// Statements that run one after the other.
    fn sequence(&mut self, statements: &[Statement]) {
        statements.iter().for_each(|statement| walk_statement(self, statement));
    }

    /// A variable gets its one value.
    fn assignment(&mut self, var: Var, expression: &Expression) {}

    /// An element of an array is written in place.
    fn store(&mut self, access: &Access, value: Var) {}

    /// A test that stops the program with a message if it fails.
    fn check(&mut self, check: &Check) {}

    /// A reference to an array is given up.
    fn release(&mut self, array: Var) {}

    /// An `if`. By default this visits both arms.
    fn branch(&mut self, branch: &If) {
        branch.arms.iter().for_each(|arm| self.block(arm));
    }

    /// Any loop. By default this goes on to the method for its kind.
    fn any_loop(&mut self, repeat: &Loop) {
        walk_loop(self, repeat);
    }

    /// A loop with a count, whose rounds run in order.
    fn for_loop(&mut self, repeat: &Loop) {
        self.block(&repeat.body);
    }

    /// A loop that only its body ends.
    fn while_loop(&mut self, repeat: &Loop) {
        self.block(&repeat.body);
    }

    /// Independent rounds that store.
    fn map(&mut self, repeat: &Loop) {
        self.block(&repeat.body);
    }

    /// Independent rounds with at least one fold, which may store as well.
    fn reduce(&mut self, repeat: &Loop) {
        self.block(&repeat.body);
    }

    /// The end of a loop, with its results.
    fn break_with(&mut self, results: &[Var]) {}

    /// The end of a round, with the values for the next and then one for each fold.
    fn continue_with(&mut self, nexts: &[Var]) {}

    /// The end of an arm that has a value, or of the procedure.
    fn return_with(&mut self, results: &[Var]) {}

    /// A call of another procedure.
    fn call(&mut self, call: &Call) {}

    /// A call of a routine of the runtime, such as a matrix product.
    fn library_call(&mut self, call: &Call) {}
}

/// Visits a block's statements, then its exit.
pub fn walk_block<V: Visitor + ?Sized>(visitor: &mut V, block: &Block) {
    deeper(|| visitor.sequence(&block.statements));
    match block.exit {
        Exit::Yield => visitor.return_with(&block.values),
        Exit::Continue => visitor.continue_with(&block.values),
        Exit::Break => visitor.break_with(&block.values),
        Exit::InArms => {}
    }
}

/// Calls the visitor's method for this kind of statement.
pub fn walk_statement<V: Visitor + ?Sized>(visitor: &mut V, statement: &Statement) {
    match statement {
        Statement::Assign(var, expression) => visitor.assignment(*var, expression),
        Statement::Store(access, value) => visitor.store(access, *value),
        Statement::Check(check) => visitor.check(check),
        Statement::Release(array) => visitor.release(*array),
        Statement::If(branch) => visitor.branch(branch),
        Statement::Loop(repeat) => visitor.any_loop(repeat),
        Statement::Call(call @ Call { callee: Callee::Procedure(_), .. }) => visitor.call(call),
        Statement::Call(call) => visitor.library_call(call),
    }
}

/// Calls the visitor's method for this kind of loop.
pub fn walk_loop<V: Visitor + ?Sized>(visitor: &mut V, repeat: &Loop) {
    match repeat.order {
        _ if repeat.is_endless => visitor.while_loop(repeat),
        Order::Independent if repeat.folds.is_empty() => visitor.map(repeat),
        Order::Independent => visitor.reduce(repeat),
        _ => visitor.for_loop(repeat),
    }
}

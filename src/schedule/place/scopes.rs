//! The blocks that are open while statements are placed, and how far out a statement may move.
//!
//! Light work leaves every loop that it does not depend on, and rises to the common ancestor of its
//! uses. Heavy work never leaves an arm, and leaves a loop only to stand behind the loop's entry test.

use crate::ir::{Level, Order};
use crate::schedule::plan::{Callee, Expression, Statement, Var, Variables};
use crate::stack::deeper;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ScopeId(u32);

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The procedure's body, or an arm.
    Plain,
    /// Runs once, if the loop that follows has a round.
    Entry,
    Round(Level, Order),
}

struct Scope {
    id: ScopeId,
    role: Role,
    /// With their serial numbers, which order them: a statement is numbered when it is complete.
    statements: Vec<(u32, Statement)>,
}

/// Where a variable is defined, and by what if that can be moved.
#[derive(Clone, Default)]
struct Home {
    scope: ScopeId,
    light: Option<(u32, Expression)>,
}

#[derive(Default)]
pub struct Scopes {
    open: Vec<Scope>,
    /// The parent and depth of every scope so far.
    tree: Vec<(ScopeId, usize)>,
    /// The depths of the open rounds.
    rounds: Vec<usize>,
    homes: Vec<Home>,
    serial: u32,
}

impl Scopes {
    pub fn open(&mut self, role: Role) -> ScopeId {
        let id = ScopeId(self.tree.len() as u32);
        self.tree.push((self.open.last().map_or(id, |scope| scope.id), self.open.len()));
        self.rounds.extend(matches!(role, Role::Round(..)).then_some(self.open.len()));
        self.open.push(Scope { id, role, statements: vec![] });
        id
    }

    pub fn close(&mut self) -> Vec<Statement> {
        let mut scope = self.open.pop().expect("a scope is open");
        self.rounds.pop_if(|depth| *depth == self.open.len());
        scope.statements.sort_by_key(|&(serial, _)| serial);
        scope.statements.into_iter().map(|(_, statement)| statement).collect()
    }

    pub fn current(&self) -> ScopeId {
        self.open[self.open.len() - 1].id
    }

    fn depth(&self, scope: ScopeId) -> usize {
        self.tree[scope.0 as usize].1
    }

    pub fn is_open(&self, scope: ScopeId) -> bool {
        self.open.get(self.depth(scope)).is_some_and(|open| open.id == scope)
    }

    /// The innermost open round of a level, or the procedure for level 0.
    pub fn round_of(&self, level: Level) -> ScopeId {
        let binds = |scope: &&Scope| matches!(scope.role, Role::Round(bound, _) if bound == level);
        self.rounds
            .iter()
            .rev()
            .map(|&depth| &self.open[depth])
            .find(binds)
            .map_or(ScopeId(0), |scope| scope.id)
    }

    pub fn innermost_round(&self) -> ScopeId {
        self.rounds.last().map_or(ScopeId(0), |&depth| self.open[depth].id)
    }

    fn home(&self, var: Var) -> ScopeId {
        self.homes.get(var.index()).map_or(ScopeId(0), |home| home.scope)
    }

    pub fn define(&mut self, var: Var, scope: ScopeId) {
        self.homes.resize_with(self.homes.len().max(var.index() + 1), Home::default);
        self.homes[var.index()].scope = scope;
    }

    pub fn append(&mut self, scope: ScopeId, statements: impl IntoIterator<Item = Statement>) {
        for statement in statements {
            statement.results().into_iter().for_each(|var| self.define(var, scope));
            self.serial += 1;
            let depth = self.depth(scope);
            self.open[depth].statements.push((self.serial, statement));
        }
    }

    /// Places work that is harmless wherever it runs.
    pub fn place_light(&mut self, var: Var, expression: Expression, variables: &mut Variables) {
        let statement = Statement::Assign(var, expression.clone());
        let floor = self.floor(std::slice::from_ref(&statement), ScopeId(0));
        let outermost = self.rounds.iter().find(|&&round| round > floor);
        let scope = outermost.map_or(self.current(), |round| self.open[(round - 2).max(floor)].id);
        variables[var].speculated = scope != self.current();
        self.append(scope, [statement]);
        self.homes[var.index()].light = (!variables[var].ty.is_array()).then_some((self.serial, expression));
    }

    /// Places statements that belong together and must stay within `bound`, and tells where.
    pub fn place_heavy(&mut self, statements: Vec<Statement>, bound: ScopeId) -> ScopeId {
        let mut scope = self.current();
        if self.rounds.last() == Some(&(self.open.len() - 1)) && bound != scope {
            let floor = self.floor(&statements, bound);
            let is_total = statements.iter().flat_map(Statement::nested).all(is_total);
            for depth in (floor + 1..self.open.len()).rev() {
                match self.open[depth].role {
                    Role::Round(_, order) if is_total || order != Order::Effects => {
                        scope = self.open[depth - 1].id
                    }
                    Role::Entry if is_total => {}
                    _ => break,
                }
            }
        }
        self.append(scope, statements);
        scope
    }

    /// The depth of the innermost open scope that defines something the statements use.
    fn floor(&self, statements: &[Statement], bound: ScopeId) -> usize {
        let mut floor = self.depth(bound);
        let mut note = |var: Var, _| {
            if self.is_open(self.home(var)) {
                floor = floor.max(self.depth(self.home(var)));
            }
        };
        statements.iter().for_each(|statement| statement.uses(&mut note));
        floor
    }

    /// Makes a variable usable here if it can: light work in a closed arm moves ahead of that arm's `if`.
    /// The statement that it leaves behind is swept away later.
    pub fn reach(&mut self, var: Var, variables: &mut Variables) -> bool {
        let mut scope = self.home(var);
        while !self.is_open(scope) {
            scope = self.tree[scope.0 as usize].0;
        }
        self.lift(var, scope, variables)
    }

    fn lift(&mut self, var: Var, target: ScopeId, variables: &mut Variables) -> bool {
        if self.is_open(self.home(var)) {
            return true;
        }
        let Some((serial, expression)) = self.homes[var.index()].light.clone() else { return false };
        let (statement, mut is_ready) = (Statement::Assign(var, expression), true);
        statement
            .operands(|operand, _| is_ready = is_ready && deeper(|| self.lift(operand, target, variables)));
        if !is_ready {
            self.homes[var.index()].light = None;
            return false;
        }
        let depth = self.depth(target);
        self.open[depth].statements.push((serial, statement));
        self.homes[var.index()].scope = target;
        variables[var].speculated = true;
        true
    }
}

/// Whether a statement itself always ends, without failing.
fn is_total(statement: &Statement) -> bool {
    match statement {
        Statement::Check(_) => false,
        Statement::Loop(repeat) => !repeat.is_endless,
        Statement::Call(call) => matches!(call.callee, Callee::Routine(routine) if !routine.may_fail()),
        _ => true,
    }
}

//! Checks that the tangent which a `deriv` declares is linear in its directions.
//!
//! Both modes use a declared tangent by differentiating it where the directions are 0, which gives it back
//! only if it is linear.

use super::code::{Action, Block, Code, Statement, Var, VarSet, Vars, nested};
use super::flows::{Flows, rearranges};
use crate::diagnostic::{Error, Result, Span};
use crate::ir::{Mark, Math, Op, Primitive};
use crate::runtime::{Routine, Scalar, SiteId};

/// The variables at which declared tangents start and end.
#[derive(Default)]
pub struct Declared {
    directions: Vars,
    results: VarSet,
}

impl Declared {
    pub fn note(&mut self, mark: Mark, depth: u8, var: Var) {
        self.directions.extend((mark == Mark::Direction(depth)).then_some(var));
        self.results.extend((mark == Mark::Declared(depth)).then_some(var));
    }

    pub fn check(&self, code: &Code, block: &Block, sites: &dyn Fn(SiteId) -> Span) -> Result<()> {
        if self.results.is_empty() {
            return Ok(());
        }
        let is_end =
            |statement: &&Statement| statement.results.iter().any(|result| self.results.contains(result));
        let mut flows = Flows::of_floats(code, &block.statements, true);
        flows.0.retain(|(_, to)| !self.results.contains(to) && !self.directions.contains(to));
        let checker = Checker {
            code,
            linear: flows.after(self.directions.iter().copied()),
            used: flows.before(nested(&block.statements).filter(is_end).map(|end| end.operands[1])),
            zeros: zeros(code, &block.statements),
        };
        let mut rest = nested(&block.statements).peekable();
        while let Some(statement) = rest.peek() {
            let fault = if is_end(statement) {
                checker.sums(&statement.operands[1..])
            } else {
                checker.fault(statement)
            };
            if let Some(fault) = fault {
                let error =
                    Error::new(format!("a `deriv` must be linear in its tangents, but this one {fault}"));
                return Err(rest
                    .find(is_end)
                    .and_then(|end| end.note.site)
                    .map(sites)
                    .into_iter()
                    .fold(error, Error::or_at));
            }
            rest.next();
        }
        Ok(())
    }
}

/// The arrays that are filled with zeros.
fn zeros(code: &Code, statements: &[Statement]) -> VarSet {
    let maps: Vec<&Statement> = nested(statements).filter(|statement| statement.sink().is_some()).collect();
    maps.into_iter().rev().fold(VarSet::default(), |mut zeros, map| {
        let element = map.blocks[0].yields[0];
        if zeros.contains(&element) || code.as_constant(element) == Some(Scalar::Float(0.0)) {
            zeros.insert(map.results[0]);
        }
        zeros
    })
}

struct Checker<'a> {
    code: &'a Code,
    /// What depends on a direction.
    linear: VarSet,
    /// What a declared tangent depends on.
    used: VarSet,
    zeros: VarSet,
}

type Fault = Option<&'static str>;

impl Checker<'_> {
    fn fault(&self, Statement { action, operands, results, blocks, .. }: &Statement) -> Fault {
        use Primitive::*;
        let is_linear = |k: usize| self.linear.contains(&operands[k]);
        let takes_one = (0..operands.len()).any(is_linear);
        let is_used = |var: &Var| self.used.contains(var) && self.linear.contains(var);
        let joined = |slot: usize| blocks.iter().map(|block| block.yields[slot]).collect::<Vars>();
        match *action {
            Action::Op(Op::Apply(..)) if takes_one && !self.code.is_float(results[0]) => Some("tests one"),
            Action::Op(Op::Routine(Routine::Solve)) if is_linear(0) => Some("solves by one"),
            _ if !results.iter().any(is_used) => None,
            // The residual by which `solve` is restated vanishes as a whole.
            Action::Op(Op::Apply(Sub, Math::Derived)) => None,
            Action::Op(Op::If) => {
                (0..results.len()).filter(|&k| is_used(&results[k])).find_map(|k| self.sums(&joined(k)))
            }
            Action::Op(Op::Loop(..)) => (0..results.len())
                .filter(|&k| is_used(&blocks[0].parameters[1 + k]))
                .find_map(|k| self.sums(&[operands[1 + k], blocks[0].yields[k]])),
            Action::Op(Op::Apply(Mul, _) | Op::Scale | Op::Routine(Routine::Product)) => {
                (is_linear(0) && is_linear(1)).then_some("multiplies two of them")
            }
            Action::Op(Op::Apply(Div, _)) => is_linear(1).then_some("divides by one"),
            Action::Op(Op::Apply(Add | Sub | Neg | Select, _) | Op::Get | Op::Set | Op::Pack)
            | Action::Increment(_) => self.sums(operands),
            Action::Op(Op::Routine(routine)) if rearranges(routine) => self.sums(operands),
            Action::Op(Op::Routine(Routine::Solve)) => None,
            Action::Op(Op::Call(_)) => {
                Some("passes one to a recursive function, where that cannot be checked")
            }
            Action::Op(Op::Apply(..) | Op::Routine(_)) => {
                Some("applies a function to one that is not linear")
            }
            _ => None,
        }
    }

    /// Floats that are added or stand side by side must all vanish with the directions.
    fn sums(&self, vars: &[Var]) -> Fault {
        let vanishes = |var: Var| {
            let is_blank = self
                .code
                .shape(var)
                .first()
                .is_some_and(|&length| self.code.as_constant(length) == Some(Scalar::Int(0)));
            let is_zero = matches!(self.code.as_constant(var), Some(Scalar::Float(x)) if x == 0.0);
            self.linear.contains(&var) || self.zeros.contains(&var) || is_zero || is_blank
        };
        (!self.code.floats(vars).into_iter().all(vanishes)).then_some("has a term without any")
    }
}

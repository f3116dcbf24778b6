//! `plot`, whose arguments become floats and whose drawing is an effect.

use super::calls::wrong_count;
use super::emit::Val;
use super::flow::Flow;
use super::{Lowerer, Tree};
use crate::diagnostic::Error;
use crate::ir::{Id, Op};
use crate::runtime::{Kind, Routine, Ty};
use crate::syntax::ast::{Call, Expr};

impl Lowerer<'_> {
    pub(super) fn plot(&mut self, call: &Call) -> Flow<Val> {
        let mut operands = match &call.arguments[..] {
            [y] => vec![self.coordinates(y, "y", 2)?],
            [x, y] => vec![self.coordinates(x, "x", 1)?, self.coordinates(y, "y", 2)?],
            others => return Err(wrong_count("`plot`", "1 or 2", others.len()).into()),
        };
        for (label, path) in &call.named {
            if label.name.as_str() != "file" {
                let error = Error::at(label.span, format!("`plot` takes no argument named `{}`", label.name));
                return Err(error.with_help("its only one is `file = \"name.svg\"`").into());
            }
            let path = self.expr(path)?;
            operands.push(self.expect(&path, Ty::TEXT, "a path")?);
        }
        self.effect(Op::Routine(Routine::Plot), operands);
        Ok(Tree::UNIT)
    }

    fn coordinates(&mut self, argument: &Expr, name: &str, highest_rank: usize) -> Flow<Id> {
        let value = self.expr(argument)?;
        let Some(array) = self.operand(&value).filter(|array| (1..=highest_rank).contains(&array.rank()))
        else {
            let wanted = if highest_rank == 1 { "a vector" } else { "a vector or a matrix" };
            let message = format!("`plot` needs {wanted} for `{name}`, but it is {}", self.type_of(&value));
            return Err(Error::at(argument.span, message).into());
        };
        Ok(self.convert_operand(&array, Kind::Float)?.id)
    }
}

//! Assignment. Writing a field or an element makes a new value of the whole variable.

use super::emit::Val;
use super::flow::Flow;
use super::index::Selection;
use super::operators::Operation;
use super::{Lowerer, Tree};
use crate::stack::deeper;
use crate::syntax::ast::{BinaryOp, Expr, ExprKind};

type Bind<'a, 'b> = &'a mut dyn FnMut(&mut Lowerer<'b>, &Expr, Val) -> Flow<()>;

impl<'b> Lowerer<'b> {
    pub(super) fn assign(&mut self, target: &Expr, op: Option<BinaryOp>, value: &Expr) -> Flow<()> {
        let value = self.expr(value)?;
        self.destructure(target, value, &mut |this, target, value| {
            this.store(target, op.map(Operation::of), value)
        })
    }

    /// Matches a value against nested tuples, and hands each part to `bind` with its target.
    pub(super) fn destructure(&mut self, pattern: &Expr, value: Val, bind: Bind<'_, 'b>) -> Flow<()> {
        match (&pattern.kind, value) {
            (ExprKind::Tuple(targets), Tree::Tuple(parts)) if targets.len() == parts.len() => {
                targets.iter().zip(parts).try_for_each(|(target, part)| self.destructure(target, part, bind))
            }
            (ExprKind::Tuple(targets), value) => self.at(pattern.span, |this| {
                this.refuse(format!(
                    "this pattern takes a tuple of {}, but the value is {}",
                    targets.len(),
                    this.type_of(&value)
                ))
            }),
            (_, value) => bind(self, pattern, value),
        }
    }

    fn store(&mut self, target: &Expr, op: Option<Operation>, value: Val) -> Flow<()> {
        match (&target.kind, op) {
            (ExprKind::Name(name), None) => self.write_name(*name, value),
            (ExprKind::Index(..), _) => self.store_elements(target, op, &value),
            (_, None) => self.update(target, &mut |_, _| Ok(value.clone())),
            (_, Some(op)) => {
                self.update(target, &mut |this, old| this.elementwise(op, &[old, value.clone()]))
            }
        }
    }

    /// A chain of index brackets is one selection, so that `m[i][j] = x` writes one element of `m`.
    fn store_elements(&mut self, target: &Expr, op: Option<Operation>, value: &Val) -> Flow<()> {
        let (mut array, mut brackets) = (target, vec![]);
        while let ExprKind::Index(base, indices) = &array.kind {
            brackets.push((array.span, indices));
            array = base;
        }
        self.update(array, &mut |this, old| {
            let mut selection = Selection::whole(this.expect_array(&old, "what is indexed")?);
            for (span, indices) in brackets.iter().rev() {
                this.at(*span, |this| this.narrow(&mut selection, indices))?;
            }
            Ok(this.write(&selection, op, value)?.into())
        })
    }

    /// Replaces what a variable or a field holds.
    fn update(&mut self, target: &Expr, change: &mut dyn FnMut(&mut Self, Val) -> Flow<Val>) -> Flow<()> {
        match &target.kind {
            ExprKind::Name(name) => {
                let old = self.expr(target)?;
                let new = change(self, old)?;
                self.write_name(*name, new)
            }
            ExprKind::Field(owner, field) => deeper(|| {
                self.update(owner, &mut |this, owner| {
                    let (position, mut parts) =
                        (this.field_position(&owner, *field)?, owner.parts().to_vec());
                    parts[position] = change(this, parts[position].clone())?;
                    this.bounded(owner.with_parts(parts))
                })
            }),
            _ => self.refuse("an array's elements have no fields"),
        }
    }
}

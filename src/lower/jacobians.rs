//! Whole Jacobians, as one map over directions around a derivative.
//!
//! Whatever does not depend on the direction is outside that map, as any invariant is: in reverse mode the
//! whole forward pass with its tapes. The function's effects run once, ahead of it.

use super::derivatives::Subject;
use super::emit::{Operand, Val};
use super::flow::Flow;
use super::{Callable, Lowerer, Tree};
use crate::autodiff::Mode;
use crate::ir::{Id, Primitive, Sinks, Step};
use crate::runtime::{MAX_RANK, Scalar};

/// Gives the derivative in the direction of a unit array.
type Column<'a, L> = &'a mut dyn FnMut(&mut L, Id) -> Flow<Val>;

impl Lowerer<'_> {
    /// By reverse mode if the result has fewer elements than the argument, which may be known only at run time.
    pub(super) fn jacobian(&mut self, subject: Subject) -> Flow<Val> {
        let (x, y) = self.argument_and_value(subject)?;
        let sizes = [self.product(&y.shape), self.product(&x.shape)];
        let is_wide = if y.rank() == 0 || x.rank() == 0 {
            self.boolean(x.rank() > 0)
        } else {
            self.derive(Primitive::Lt, &sizes)
        };
        let mut by_rows = |this: &mut Self| this.by_rows(subject, &y);
        let mut by_columns = |this: &mut Self| this.by_columns(subject, &x, &y);
        let matrix = match self.body.graph.as_constant(is_wide) {
            Some(Scalar::Bool(true)) => by_rows(self),
            Some(_) => by_columns(self),
            None => self.choose(is_wide, &mut by_rows, &mut by_columns),
        };
        Ok(matrix?.map(|matrix| Operand::new(matrix.id, &[&y.shape[..], &x.shape[..]].concat())))
    }

    pub(super) fn hessian(&mut self, subject: Subject) -> Flow<Val> {
        self.single(subject.point, subject.form, "argument")?;
        let subject = Subject { function: &self.transformed("jacobian", subject.function)?, ..subject };
        let (x, y) = self.argument_and_value(subject)?;
        self.by_columns(subject, &x, &y)
    }

    pub(super) fn sparse_jacobian(&mut self, subject: Subject) -> Flow<Val> {
        let x = self.vector(subject.point, "argument")?;
        let minus_one = self.int(-1);
        let columns =
            self.tabulate(&x.shape, &mut |this, at| Ok(this.derive(Primitive::Sub, &[minus_one, at[0]])))?;
        let (y, traced) = self.derivative(Mode::Trace, subject, &mut |this, y| {
            this.vector(y, "result").map(|_| vec![columns.id])
        })?;
        let sets = Operand::new(traced[0], &self.vector(&y, "result")?.shape);
        let quiet = Tree::Function(
            Callable::BuiltIn("_quietly".into()),
            [std::slice::from_ref(subject.function), subject.rest].concat(),
        );
        let links = self.opaque(traced[1]);
        self.call_prelude("_sparse_jacobian".into(), vec![quiet, x.into(), sets.into(), links.into()])
    }

    fn single(&mut self, value: &Val, form: &str, role: &str) -> Flow<Operand> {
        let complaint = |this: &Self| {
            format!("`{form}` needs a float or an array for the {role}, not {}", this.type_of(value))
        };
        self.operand(value).map_or_else(|| self.refuse(complaint(self)), Ok)
    }

    fn vector(&mut self, value: &Val, role: &str) -> Flow<Operand> {
        let complaint = |this: &Self| {
            format!("`sparse_jacobian` needs a vector for the {role}, not {}", this.type_of(value))
        };
        self.operand(value)
            .filter(|operand| operand.rank() == 1)
            .map_or_else(|| self.refuse(complaint(self)), Ok)
    }

    /// Runs the function, for its effects and the shape of its value.
    fn argument_and_value(
        &mut self,
        Subject { form, function, point, rest }: Subject,
    ) -> Flow<(Operand, Operand)> {
        let x = self.single(point, form, "argument")?;
        let value = self.call_value(function, [std::slice::from_ref(point), rest].concat())?;
        self.expect_floats(&value, form)?;
        let y = self.single(&value, form, "result")?;
        if x.rank() + y.rank() > MAX_RANK {
            return self.refuse(format!(
                "an array has at most {MAX_RANK} axes, and this one would have {}",
                x.rank() + y.rank()
            ));
        }
        Ok((x, y))
    }

    fn by_rows(&mut self, subject: Subject, y: &Operand) -> Flow<Val> {
        let mut row = |this: &mut Self, seed| Ok(this.reverse(subject, &mut |_, _| Ok(vec![seed]))?.1);
        Ok(self.quietly(|this| this.directions(&y.shape, &mut vec![], &mut row))?.into())
    }

    fn by_columns(&mut self, subject: Subject, x: &Operand, y: &Operand) -> Flow<Val> {
        let mut column = |this: &mut Self, seed| {
            Ok(this.forward(subject, &[seed])?.1.map(|tangent| Operand::new(tangent.id, &y.shape)))
        };
        let columns = self.quietly(|this| this.directions(&x.shape, &mut vec![], &mut column))?;
        let turned = self.tabulate(&[&y.shape[..], &x.shape[..]].concat(), &mut |this, at| {
            let (row, column) = at.split_at(y.rank());
            Ok(this.element(&columns, &[column, row].concat()).id)
        });
        Ok(turned?.into())
    }

    /// A map for each axis of `shape`, around the derivative for the unit array that is 1 at their indices.
    fn directions(&mut self, shape: &[Id], position: &mut Vec<Id>, column: Column<Self>) -> Flow<Operand> {
        let Some(&count) = shape.get(position.len()) else {
            let unit = self.unit(shape, position)?;
            return Ok(column(self, unit)?.leaves().next().expect("it is one array").clone());
        };
        let mut round = self.round(|this, index| {
            position.push(index);
            this.directions(shape, position, column)
        })?;
        let is_shared = |step: &mut Step| {
            let (Step::Work(id) | Step::Required(id) | Step::Read(id)) = *step;
            !self.body.graph.mentions(id, round.level)
        };
        self.body.chain.extend(round.chain.extract_if(.., is_shared));
        Ok(self.map(count, &round, Sinks::COLLECT, &round.value))
    }

    fn unit(&mut self, shape: &[Id], position: &[Id]) -> Flow<Id> {
        let unit = self.tabulate(shape, &mut |this, at| {
            let tests: Vec<Id> =
                at.iter().zip(position).map(|(&a, &b)| this.derive(Primitive::Eq, &[a, b])).collect();
            let is_there = tests.into_iter().reduce(|all, test| this.derive(Primitive::And, &[all, test]));
            let is_there = is_there.unwrap_or_else(|| this.boolean(true));
            Ok(this.derive(Primitive::ToFloat, &[is_there]))
        });
        Ok(unit?.id)
    }
}

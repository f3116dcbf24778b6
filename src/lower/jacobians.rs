//! Whole Jacobians, whose directions share one run of the function.
//!
//! In reverse mode they are a map around the reverse pass, outside which stands the forward pass with its
//! tapes. Forward mode takes them all at once. The function's effects run once, ahead of either.

use super::derivatives::Subject;
use super::emit::{Operand, Val};
use super::flow::Flow;
use super::{Callable, Lowerer, Tree};
use crate::autodiff::Mode;
use crate::ir::{Id, Primitive, Sinks, Step};
use crate::runtime::{MAX_RANK, Scalar};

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
        Subject { form, function, point, rest, .. }: Subject,
    ) -> Flow<(Operand, Operand)> {
        let x = self.single(point, form, "argument")?;
        let value = self.call_value(function, [std::slice::from_ref(point), rest].concat())?;
        self.expect_floats(&value, form)?;
        let y = self.single(&value, form, "result")?;
        if x.rank().max(1) + y.rank().max(1) > MAX_RANK {
            return self.refuse(format!(
                "an array has at most {MAX_RANK} axes, and this one would have {}",
                x.rank().max(1) + y.rank().max(1)
            ));
        }
        Ok((x, y))
    }

    fn by_rows(&mut self, subject: Subject, y: &Operand) -> Flow<Val> {
        Ok(self.quietly(|this| this.rows(subject, &y.shape, &mut vec![]))?.into())
    }

    /// A map for each axis of the result, around the gradient of the element at their indices.
    fn rows(&mut self, subject: Subject, shape: &[Id], position: &mut Vec<Id>) -> Flow<Operand> {
        let Some(&count) = shape.get(position.len()) else {
            let own = self.flat_position(shape, position);
            let seed = self.tabulate(shape, &mut |this, at| Ok(this.indicator(own, shape, at)))?;
            let (_, row) = self.reverse(subject, &mut |_, _| Ok(vec![seed.id]))?;
            return self.single(&row, subject.form, "argument");
        };
        let mut round = self.round(|this, index| {
            position.push(index);
            this.rows(subject, shape, position)
        })?;
        let is_shared = |step: &mut Step| {
            let (Step::Work(id) | Step::Required(id) | Step::Read(id)) = *step;
            !self.body.graph.mentions(id, round.level)
        };
        self.body.chain.extend(round.chain.extract_if(.., is_shared));
        Ok(self.map(count, &round, Sinks::COLLECT, &round.value))
    }

    fn by_columns(&mut self, subject: Subject, x: &Operand, y: &Operand) -> Flow<Val> {
        let shape = [&[self.product(&x.shape)], &x.shape[..]].concat();
        let seeds = self.tabulate(&shape, &mut |this, at| Ok(this.indicator(at[0], &x.shape, &at[1..])))?;
        let columns = self.quietly(|this| this.tangents(subject, &seeds))?;
        let turned = self.tabulate(&[&y.shape[..], &x.shape[..]].concat(), &mut |this, at| {
            let (row, column) = at.split_at(y.rank());
            let column = this.flat_position(&x.shape, column);
            Ok(this.element(&columns, &[&[column], row].concat()).id)
        });
        Ok(turned?.into())
    }

    /// `_jvps(f, x, seeds)`, for the prelude.
    pub(super) fn many_jvps(&mut self, arguments: &[Val]) -> Flow<Val> {
        let subject = Subject {
            form: "jvp",
            function: &arguments[0],
            point: &arguments[1],
            rest: &[],
            directions: None,
        };
        let seeds = self.array_argument(&arguments[2])?;
        Ok(self.tangents(subject, &seeds)?.into())
    }

    /// The tangent in the direction of each row of `seeds`.
    fn tangents(&mut self, subject: Subject, seeds: &Operand) -> Flow<Operand> {
        let subject = Subject { directions: Some(seeds.shape[0]), ..subject };
        let (y, tables) = self.derivative(Mode::Forward, subject, &mut |_, _| Ok(vec![seeds.id]))?;
        Ok(Operand::new(
            tables[0],
            &[&seeds.shape[..1], &self.single(&y, subject.form, "result")?.shape].concat(),
        ))
    }

    /// 1.0 where some indices are at this position, counted in row-major order, and otherwise 0.0.
    fn indicator(&mut self, position: Id, shape: &[Id], indices: &[Id]) -> Id {
        let own = self.flat_position(shape, indices);
        let is_there = self.derive(Primitive::Eq, &[own, position]);
        self.derive(Primitive::ToFloat, &[is_there])
    }

    fn flat_position(&mut self, shape: &[Id], indices: &[Id]) -> Id {
        let first = self.int(0);
        shape.iter().zip(indices).fold(first, |row, (&extent, &index)| {
            let start = self.derive(Primitive::Mul, &[row, extent]);
            self.derive(Primitive::Add, &[start, index])
        })
    }
}

//! The built-ins that make and rearrange arrays of any rank.

use super::builtins::Named;
use super::emit::{Operand, Shape, Val};
use super::expr::shape_holes;
use super::flow::Flow;
use super::reductions::{Finish, Reduction};
use super::{Lowerer, Tree};
use crate::diagnostic::Error;
use crate::ir::{Id, Op, Primitive};
use crate::runtime::{MAX_RANK, Routine, Scalar, Template, Ty};

impl Lowerer<'_> {
    pub(super) fn library(&mut self, routine: Routine, arguments: &[Val]) -> Flow<Val> {
        let operands: Vec<&Operand> = arguments.iter().flat_map(Tree::leaves).collect();
        let (first, last) = (&operands[0].shape, &operands[operands.len() - 1].shape);
        let shape = if routine == Routine::Product {
            [&first[..first.len() - 1], &last[1..]].concat()
        } else {
            last.to_vec()
        };
        Ok(Operand::new(self.routine(routine, operands.iter().map(|operand| operand.id)), &shape).into())
    }

    /// A routine that derivatives use, as `show` prints it.
    pub(super) fn intrinsic(&mut self, routine: Routine, arguments: &[Val]) -> Flow<Val> {
        let operands: Vec<Operand> = arguments.iter().filter_map(|argument| self.operand(argument)).collect();
        let types: Vec<Ty> = operands.iter().map(|operand| self.ty(operand.id)).collect();
        let ints = |rank| Ty::INT.with_rank(rank);
        let operands = match (routine, &types[..]) {
            (Routine::Tape, &[tape, array, Ty::INT])
                if array.is_array() && matches!(arguments[0], Tree::Empty) && tape.rank == 1 =>
            {
                vec![self.blank(array.with_rank(1)).id, operands[1].id, operands[2].id]
            }
            (Routine::Tape, &[tape, array, Ty::INT]) if array.is_array() && tape == array.with_rank(1) => {
                operands.iter().map(|operand| operand.id).collect()
            }
            (Routine::Entries | Routine::Colours, &[first, second])
                if first == ints(1 + usize::from(routine == Routine::Colours)) && second == ints(1) =>
            {
                operands.iter().map(|operand| operand.id).collect()
            }
            _ => {
                return self.refuse(format!(
                    "`{}` does not apply to {}",
                    routine.name(),
                    self.type_of(&Tree::Tuple(arguments.to_vec()))
                ));
            }
        };
        let result = self.routine(routine, operands);
        Ok(self.opaque(result).into())
    }

    pub(super) fn first_best(&mut self, name: &'static str, array: &Val, named: Named) -> Flow<Val> {
        let mut array = self.array_argument(array)?;
        let axis = self.axis_of(&array, &named)?;
        let count = axis.map_or_else(|| self.product(&array.shape), |axis| array.shape[axis]);
        self.check_has_element(
            Reduction { name, primitive: Primitive::Min, finish: Finish::NeedsElement },
            count,
        );
        if axis.is_none() && array.rank() > 1 {
            array = Operand::new(self.routine(Routine::Reshape, [array.id, count]), &[count]);
        }
        let positions = self.along(&array, axis, &mut |this, element| {
            let line = this.tabulate(&[count], &mut |this, index| Ok(element(this, index)))?;
            let position = this.call_prelude(format!("_{name}").into(), vec![line.into()])?;
            this.expect(&position, Ty::INT, "a position")
        })?;
        Ok(positions.into())
    }

    /// Extents that are given one by one or as a shape.
    fn extents(&mut self, given: &[Val]) -> Flow<Shape> {
        let (given, zero) = (if let [Tree::Tuple(shape)] = given { shape } else { given }, self.int(0));
        let extent = |value| {
            let extent = self.expect(value, Ty::INT, "an extent")?;
            if !matches!(self.body.graph[extent].op, Op::Extent(_)) {
                let test = self.derive(Primitive::Le, &[zero, extent]);
                self.check(test, Template::new("an extent cannot be negative, but this is {}"), &[extent]);
            }
            Ok(extent)
        };
        given.iter().map(extent).collect()
    }

    pub(super) fn fill_float(&mut self, x: f64, extents: &[Val]) -> Flow<Val> {
        let value = self.float(x).into();
        self.filled(&value, extents)
    }

    pub(super) fn filled(&mut self, value: &Val, extents: &[Val]) -> Flow<Val> {
        let Some(value) = self.operand(value) else {
            return self.refuse(format!("an array holds bools, ints or floats, not {}", self.type_of(value)));
        };
        let shape = [self.extents(extents)?.as_slice(), &value.shape].concat();
        Ok(self.tabulate(&shape, &mut |this, indices| Ok(this.repeated(&value, indices)))?.into())
    }

    pub(super) fn random(
        &mut self,
        distribution: &str,
        stream: i64,
        extents: &[Val],
        named: Named,
    ) -> Flow<Val> {
        let shape = self.extents(extents)?;
        let Some(seed) = named.seed else {
            return Err(Error::new("random numbers need a seed")
                .with_help("write `seed = 1`, or `seed = (run, step)`")
                .into());
        };
        let mut key = self.int(stream).into();
        for part in if let Tree::Tuple(parts) = &seed { parts } else { std::slice::from_ref(&seed) } {
            self.expect(part, Ty::INT, "a seed, or each part of one,")?;
            key = self.call_prelude("_absorb".into(), vec![key, part.clone()])?;
        }
        let numbers = self.tabulate(&shape, &mut |this, indices| {
            let zero = this.int(0);
            let position = indices
                .iter()
                .zip(&shape)
                .fold(zero, |before, (&index, &extent)| this.stepped(index, extent, before));
            let number = this.call_prelude(distribution.into(), vec![key.clone(), position.into()])?;
            this.expect(&number, Ty::FLOAT, "a random number")
        })?;
        Ok(numbers.into())
    }

    pub(super) fn shape(&mut self, array: &Val) -> Flow<Val> {
        Ok(Tree::Tuple(self.array_argument(array)?.shape.iter().map(|&extent| extent.into()).collect()))
    }

    pub(super) fn size(&mut self, array: &Val) -> Flow<Val> {
        let shape = self.array_argument(array)?.shape;
        Ok(self.product(&shape).into())
    }

    pub(super) fn reshape(&mut self, array: &Val, extents: &[Val]) -> Flow<Val> {
        let (array, shape) = (self.array_argument(array)?, self.extents(extents)?);
        if !(1..=MAX_RANK).contains(&shape.len()) {
            return self.refuse(format!("an array has 1 to {} axes, not {}", MAX_RANK, shape.len()));
        }
        self.same_size(&array.shape, &shape);
        Ok(Operand::new(self.routine(Routine::Reshape, [array.id].into_iter().chain(shape.clone())), &shape)
            .into())
    }

    /// The product of the new extents might wrap round to the right size, which that of floats cannot.
    fn same_size(&mut self, old: &[Id], new: &[Id]) {
        let mut product =
            |ids: &[Id]| ids[1..].iter().fold(ids[0], |a, &b| self.derive(Primitive::Mul, &[a, b]));
        let sizes = [product(old), product(new)];
        let floats: Vec<Id> = new.iter().map(|&extent| self.derive(Primitive::ToFloat, &[extent])).collect();
        let estimate = floats[1..].iter().fold(floats[0], |a, &b| self.derive(Primitive::Mul, &[a, b]));
        let limit = self.graph().add(Op::Const(Scalar::Float(2f64.powi(62))), []);
        let tests = [self.derive(Primitive::Eq, &sizes), self.derive(Primitive::Lt, &[estimate, limit])];
        let (test, message) = (
            self.derive(Primitive::And, &tests),
            format!("{{}} elements cannot take the shape {}", shape_holes(new)),
        );
        self.check(test, Template::new(&message), &[&sizes[..1], new].concat());
    }

    pub(super) fn transpose(&mut self, array: &Val) -> Flow<Val> {
        let array = self.array_argument(array)?;
        let reversed = |ids: &[Id]| ids.iter().rev().copied().collect::<Shape>();
        Ok(self
            .tabulate(&reversed(&array.shape), &mut |this, indices| {
                Ok(this.element(&array, &reversed(indices)).id)
            })?
            .into())
    }

    pub(super) fn concat(&mut self, arrays: &[Val]) -> Flow<Val> {
        let mut ty = Tree::Empty;
        for array in arrays {
            self.expect_array(array, "each argument of `concat`")?;
            let other = self.type_of(array);
            ty = ty.join(&other).ok_or_else(|| Error::new(format!("cannot concatenate {ty} and {other}")))?;
        }
        let converted: Vec<Val> = arrays.iter().map(|array| self.convert(array, &ty)).collect::<Flow<_>>()?;
        let joined = converted.iter().flat_map(Tree::leaves).cloned().reduce(|head, tail| {
            let id = self.routine(Routine::Append, [head.id, tail.id]);
            let mut joined = self.opaque(id);
            joined.shape[0] = self.derive(Primitive::Add, &[head.shape[0], tail.shape[0]]);
            if head.shape[1..] == tail.shape[1..] {
                joined.shape[1..].copy_from_slice(&head.shape[1..]);
            }
            joined
        });
        Ok(joined.map_or(Tree::Empty, Val::from))
    }
}

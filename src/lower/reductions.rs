//! `sum` and its kin, over an array, one of its axes, or a generator.

use super::emit::{Operand, Round, Shape, Val};
use super::flow::Flow;
use super::operators::Operation;
use super::{Lowerer, Tree};
use crate::diagnostic::Error;
use crate::ir::{Id, Note, Order, Primitive, Sinks};
use crate::runtime::{Kind, Template, Ty};
use crate::syntax::ast::{BinaryOp, Comprehension};

#[derive(Clone, Copy, PartialEq)]
pub struct Reduction {
    pub name: &'static str,
    pub primitive: Primitive,
    pub finish: Finish,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Finish {
    Plain,
    /// No elements are an error.
    NeedsElement,
    /// Adds floats, and divides by their number.
    Mean,
    /// Adds bools.
    Count,
}

/// A reduction over part of a generator, with its number of elements if that matters.
struct Partial {
    value: Operand,
    count: Option<Id>,
}

impl Partial {
    fn into_value(self) -> Val {
        Tree::Tuple([self.value.into()].into_iter().chain(self.count.map(Val::from)).collect())
    }

    fn from_value(value: &Val) -> Partial {
        let mut leaves = value.leaves();
        Partial { value: leaves.next().expect("a value").clone(), count: leaves.next().map(|count| count.id) }
    }
}

/// Gives the element at some indices.
type Reader<'a, L> = dyn Fn(&mut L, &[Id]) -> Id + 'a;

impl Lowerer<'_> {
    pub(super) fn reduce_array(
        &mut self,
        reduction: Reduction,
        array: &Operand,
        axis: Option<usize>,
    ) -> Flow<Val> {
        let reduced: Shape =
            axis.map_or(array.shape.clone(), |axis| [array.shape[axis]].into_iter().collect());
        let count = self.product(&reduced);
        self.check_has_element(reduction, count);
        let result = self.along(array, axis, &mut |this, element| {
            let total = this.fold(reduction.primitive, &reduced, &mut |this, indices| {
                let element = element(this, indices);
                this.term(reduction, element)
            })?;
            Ok(this.finish_reduction(reduction, total, count))
        })?;
        Ok(result.into())
    }

    /// Applies `reduce` to each line of an array along an axis, or once to the whole array. It is
    /// handed the means to read an element of the line.
    pub(super) fn along(
        &mut self,
        array: &Operand,
        axis: Option<usize>,
        reduce: &mut dyn FnMut(&mut Self, &Reader<Self>) -> Flow<Id>,
    ) -> Flow<Operand> {
        let kept: Shape = array
            .shape
            .iter()
            .enumerate()
            .filter(|(k, _)| axis.is_some_and(|axis| axis != *k))
            .map(|(_, &e)| e)
            .collect();
        self.tabulate(&kept, &mut |this, outer| {
            let (before, after) = outer.split_at(axis.unwrap_or(0));
            reduce(this, &|this, inner| this.element(array, &[before, inner, after].concat()).id)
        })
    }

    pub(super) fn product(&mut self, extents: &[Id]) -> Id {
        let one = self.int(1);
        extents.iter().fold(one, |size, &extent| self.derive(Primitive::Mul, &[size, extent]))
    }

    pub(super) fn check_has_element(&mut self, reduction: Reduction, count: Id) {
        if reduction.finish == Finish::NeedsElement {
            let zero = self.int(0);
            let test = self.derive(Primitive::Lt, &[zero, count]);
            self.check(
                test,
                Template::new(&format!("`{}` has no result for no elements", reduction.name)),
                &[],
            );
        }
    }

    /// An element as it enters the fold.
    fn term(&mut self, reduction: Reduction, element: Id) -> Flow<Id> {
        let kind = self.ty(element).kind;
        match (reduction.finish, kind) {
            (Finish::Count, Kind::Bool) => Ok(self.derive(Primitive::ToInt, &[element])),
            (Finish::Mean, Kind::Int) => Ok(self.derive(Primitive::ToFloat, &[element])),
            (finish, _) if finish != Finish::Count && reduction.primitive.identity(kind).is_some() => {
                Ok(element)
            }
            _ => {
                let error = Error::new(format!(
                    "`{}` does not apply to elements of type {}",
                    reduction.name,
                    Ty::scalar(kind)
                ));
                Err(if kind == Kind::Bool {
                    error.with_help("`count`, `any` and `all` take bools")
                } else {
                    error
                }
                .into())
            }
        }
    }

    fn finish_reduction(&mut self, reduction: Reduction, total: Id, count: Id) -> Id {
        if reduction.finish != Finish::Mean {
            return total;
        }
        let count = self.derive(Primitive::ToFloat, &[count]);
        self.apply(Primitive::Div, &[total, count])
    }

    pub(super) fn reduce_generator(&mut self, reduction: Reduction, generator: &Comprehension) -> Flow<Val> {
        let Partial { value, count } = Partial::from_value(&self.reduce_clauses(reduction, generator, 0)?);
        let Some(count) = count else { return Ok(value.into()) };
        if value.rank() > 0 {
            self.check_has_element(Reduction { finish: Finish::NeedsElement, ..reduction }, count);
            return Ok(value.into());
        }
        self.check_has_element(reduction, count);
        Ok(self.finish_reduction(reduction, value.id, count).into())
    }

    /// The [`Partial`] of the generators from `position` on.
    fn reduce_clauses(
        &mut self,
        reduction: Reduction,
        generator: &Comprehension,
        position: usize,
    ) -> Flow<Val> {
        let Some(clause) = generator.clauses.get(position) else {
            return self.filtered_term(reduction, generator);
        };
        let source = self.source(&clause.source)?;
        let round = self.round(|this, index| {
            this.generated(generator, clause, &source, index, |this| {
                this.reduce_clauses(reduction, generator, position + 1)
            })
        })?;
        let Partial { value, count } = Partial::from_value(&round.value);
        if value.rank() > 0 || self.has_effects_since(round.mark) {
            return self.accumulate(reduction.primitive, source.count, round).map(Partial::into_value);
        }
        let value = self.map(source.count, &round, Sinks::fold(reduction.primitive), &value);
        self.graph()
            .annotate(value.id, Note { index: source.index_name(&clause.pattern), ..Note::default() });
        let count = count.map(|count| match self.body.graph.as_int(count) {
            Some(1) => source.count,
            _ => self.map(source.count, &round, Sinks::fold(Primitive::Add), &Operand::scalar(count)).id,
        });
        Ok(Partial { value, count }.into_value())
    }

    /// One element, or nothing where the filter does not hold.
    fn filtered_term(&mut self, reduction: Reduction, generator: &Comprehension) -> Flow<Val> {
        let Some(filter) = &generator.filter else {
            return self.generated_term(reduction, generator).map(Partial::into_value);
        };
        let (test, found) = (self.condition(filter)?, std::cell::Cell::new((Ty::INT, false)));
        let mut present = |this: &mut Self| {
            let term = this.generated_term(reduction, generator)?;
            found.set((this.ty(term.value.id), term.count.is_some()));
            Ok(term.into_value())
        };
        self.choose(test, &mut present, &mut |this| {
            let (ty, is_counted) = found.get();
            Ok(Partial {
                value: this.nothing(reduction.primitive, ty),
                count: is_counted.then(|| this.int(0)),
            }
            .into_value())
        })
    }

    fn generated_term(&mut self, reduction: Reduction, generator: &Comprehension) -> Flow<Partial> {
        let element = self.expr(&generator.element)?;
        let value = match self.operand(&element) {
            Some(scalar) if scalar.rank() == 0 => Operand::scalar(self.term(reduction, scalar.id)?),
            Some(array) if reduction.name == "sum" && self.ty(array.id).kind.is_number() => array,
            _ => {
                return self.refuse(format!(
                    "`{}` does not apply to elements of type {}",
                    reduction.name,
                    self.type_of(&element)
                ));
            }
        };
        let is_counted = value.rank() > 0 || matches!(reduction.finish, Finish::NeedsElement | Finish::Mean);
        Ok(Partial { value, count: is_counted.then(|| self.int(1)) })
    }

    /// The reduction of no elements.
    fn nothing(&mut self, primitive: Primitive, ty: Ty) -> Operand {
        match primitive.identity(ty.kind).filter(|_| !ty.is_array()) {
            Some(identity) => Operand::scalar(self.graph().constant(identity)),
            None => self.blank(ty),
        }
    }

    /// A loop in place of a map, for rounds that have effects or give arrays.
    fn accumulate(&mut self, primitive: Primitive, rounds: Id, round: Round<Val>) -> Flow<Partial> {
        let Partial { value, count } = Partial::from_value(&round.value);
        let (ty, zero) = (self.ty(value.id), self.int(0));
        let mut step = self.round(|this, _| {
            let (total, seen) = (this.phi(0, ty), this.phi(1, Ty::INT));
            let next = match count.filter(|_| ty.is_array()) {
                Some(count) => this.add_arrays((total, seen), (&value, count))?,
                None => this.graph().apply(primitive, [total, value.id]),
            };
            Ok([next, this.derive(Primitive::Add, &[seen, count.unwrap_or(zero)])])
        })?;
        (step.mark, step.chain) = (round.mark, [round.chain, step.chain].concat());
        let starts = [self.nothing(primitive, ty).id, zero];
        let results = self.carry(rounds, &step, Order::Sequential, &starts, &step.value);
        let mut total = self.opaque(results[0]);
        if value.shape.iter().all(|&extent| self.is_portable(extent, step.mark))
            && count.is_some_and(|c| self.body.graph.as_int(c) == Some(1))
        {
            // Where the total is used it has an element, and so that element's shape.
            total.shape = value.shape;
        }
        Ok(Partial { value: total, count: count.map(|_| results[1]) })
    }

    /// The sum of two partial sums, either of which may be of no arrays and so have no shape.
    fn add_arrays(&mut self, (total, seen): (Id, Id), (term, count): (&Operand, Id)) -> Flow<Id> {
        let (total, zero) = (self.opaque(total), self.int(0));
        let (is_absent, is_first) =
            (self.derive(Primitive::Eq, &[count, zero]), self.derive(Primitive::Eq, &[seen, zero]));
        let mut add = |this: &mut Self| {
            Ok(this.over_elements(Operation::of(BinaryOp::Add), &[total.clone(), term.clone()])?.into())
        };
        let mut with_term =
            |this: &mut Self| this.choose(is_first, &mut |_| Ok(term.clone().into()), &mut add);
        let next = self.choose(is_absent, &mut |_| Ok(total.clone().into()), &mut with_term)?;
        Ok(Partial::from_value(&next).value.id)
    }
}

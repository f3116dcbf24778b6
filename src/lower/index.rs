//! Indexing. A slice or gather is a map that reads the array, and assigning to one is a loop of writes.

use super::emit::{Operand, Shape, Val};
use super::expr::Progression;
use super::flow::Flow;
use super::operators::Operation;
use super::{Lowerer, Tree};
use crate::diagnostic::Error;
use crate::ir::{Id, Op, Order, Primitive, Step};
use crate::runtime::{Kind, Template, Ty};
use crate::syntax::ast::{Expr, ExprKind, Range};

/// Some elements of an array, described axis by axis.
pub struct Selection {
    array: Operand,
    axes: Vec<Axis>,
}

#[derive(Clone)]
struct Axis {
    /// The extent of what is left of the axis, or else the one position that was picked in it.
    rest: Rest,
    /// From a position in the rest back to one in the array, last first.
    lookups: Vec<Lookup>,
}

#[derive(Clone, Copy)]
enum Rest {
    Extent(Id),
    Picked(Id),
}

#[derive(Clone)]
enum Lookup {
    Stepped {
        start: Id,
        step: Id,
    },
    /// Through an array of positions, each of which must be below the bound.
    Gathered {
        positions: Operand,
        bound: Id,
    },
}

impl Selection {
    pub fn whole(array: Operand) -> Selection {
        Selection {
            axes: array
                .shape
                .iter()
                .map(|&extent| Axis { rest: Rest::Extent(extent), lookups: vec![] })
                .collect(),
            array,
        }
    }

    /// The axes that are left, with their extents.
    fn open(&self) -> impl Iterator<Item = (usize, Id)> {
        self.axes.iter().enumerate().filter_map(|(k, axis)| {
            if let Rest::Extent(extent) = axis.rest { Some((k, extent)) } else { None }
        })
    }

    fn shape(&self) -> Shape {
        self.open().map(|(_, extent)| extent).collect()
    }

    fn gathers(&self) -> bool {
        self.axes
            .iter()
            .flat_map(|axis| &axis.lookups)
            .any(|lookup| matches!(lookup, Lookup::Gathered { .. }))
    }
}

/// Gives an array with the element at some indices changed.
type Update<'a, L> = dyn FnMut(&mut L, Id, &[Id]) -> Flow<Id> + 'a;

impl Lowerer<'_> {
    pub(super) fn index(&mut self, array: &Expr, indices: &[Expr]) -> Flow<Val> {
        let array = self.expr(array)?;
        let mut selection = Selection::whole(self.expect_array(&array, "what is indexed")?);
        self.narrow(&mut selection, indices)?;
        Ok(self.read(&selection)?.into())
    }

    pub(super) fn end(&mut self) -> Flow<Val> {
        let extent = self.visible_frames().iter().rev().find_map(|frame| frame.ends.last());
        extent.map_or_else(
            || self.refuse("`end` has a meaning only inside index brackets"),
            |&extent| Ok(extent.into()),
        )
    }

    /// Applies one pair of index brackets to the axes that are left.
    pub(super) fn narrow(&mut self, selection: &mut Selection, indices: &[Expr]) -> Flow<()> {
        let open: Vec<(usize, Id)> = selection.open().collect();
        if indices.len() > open.len() {
            let ty = self.ty(selection.array.id).with_rank(open.len());
            return self.refuse(format!("{ty} takes at most {} indices, not {}", open.len(), indices.len()));
        }
        let (mut gathers, mut slices) = (0, 0);
        for (index, (position, extent)) in indices.iter().zip(open) {
            self.frame().ends.push(extent);
            let narrowed = self.narrow_axis(index, extent);
            self.frame().ends.pop();
            let (axis, (rest, lookup)) = (&mut selection.axes[position], narrowed?);
            gathers += usize::from(matches!(lookup, Some(Lookup::Gathered { .. })));
            slices += usize::from(lookup.is_some());
            axis.rest = rest;
            axis.lookups.extend(lookup);
        }
        if gathers > 0 && slices > 1 {
            let error = Error::new("an index array may be combined only with ints and bare `..`");
            return Err(error.with_help("index in two steps: `m[rows][.., 0..2]`").into());
        }
        Ok(())
    }

    fn narrow_axis(&mut self, index: &Expr, extent: Id) -> Flow<(Rest, Option<Lookup>)> {
        let value = match &index.kind {
            ExprKind::Range(range)
                if range.start.is_none() && range.stop.is_none() && range.step.is_none() =>
            {
                return Ok((Rest::Extent(extent), None));
            }
            ExprKind::Range(range) => {
                let Progression { start, step, count } = self.slice(range, extent)?;
                return Ok((Rest::Extent(count), Some(Lookup::Stepped { start, step })));
            }
            _ => self.expr(index)?,
        };
        let positions = match (&value, self.type_of(&value)) {
            (Tree::Empty, _) => self.blank(Ty::INT.with_rank(1)),
            (Tree::Leaf(positions), Tree::Leaf(Ty { kind: Kind::Int, rank: 1 })) => positions.clone(),
            (Tree::Leaf(mask), Tree::Leaf(Ty { kind: Kind::Bool, rank: 1 })) => {
                self.same_shape("a mask must be as long as its axis, but these are", &mask.shape, &[extent]);
                let positions = self.call_prelude("_where_true".into(), vec![value.clone()])?;
                self.expect_array(&positions, "a list of positions")?
            }
            _ => {
                let position = self.at(index.span, |this| this.expect(&value, Ty::INT, "an index"))?;
                self.check_index(position, extent);
                return Ok((Rest::Picked(position), None));
            }
        };
        Ok((Rest::Extent(positions.shape[0]), Some(Lookup::Gathered { positions, bound: extent })))
    }

    fn check_index(&mut self, position: Id, extent: Id) {
        let test = self.derive(Primitive::InBounds, &[position, extent]);
        self.check(test, out_of_bounds(), &[position, extent]);
    }

    fn slice(&mut self, range: &Range, extent: Id) -> Flow<Progression> {
        let (zero, one) = (self.int(0), self.int(1));
        let start = range
            .start
            .as_ref()
            .map_or(Ok(zero), |start| self.expr_of(start, Ty::INT, "the start of a slice"))?;
        let stop = range
            .stop
            .as_ref()
            .map_or(Ok(extent), |stop| self.expr_of(stop, Ty::INT, "the end of a slice"))?;
        let slice = self.progression(start, stop, range)?;
        if range.start.is_none() || range.stop.is_none() {
            let ascends = self.derive(Primitive::Lt, &[zero, slice.step]);
            self.check(
                ascends,
                Template::new("a slice with the step {} needs both its ends written"),
                &[slice.step],
            );
        }
        let steps = self.derive(Primitive::Sub, &[slice.count, one]);
        let last = match (slice.step == one, range.inclusive) {
            (true, true) => stop,
            (true, false) => self.derive(Primitive::Sub, &[stop, one]),
            (false, _) => self.stepped(start, slice.step, steps),
        };
        let is_empty = self.derive(Primitive::Le, &[slice.count, zero]);
        for position in [start, last] {
            let inside = self.derive(Primitive::InBounds, &[position, extent]);
            let test = self.derive(Primitive::Or, &[is_empty, inside]);
            self.check(test, out_of_bounds(), &[position, extent]);
        }
        Ok(slice)
    }

    /// The position in the array of the selected element at `indices`.
    fn positions(&mut self, axes: &[Axis], indices: &[Id]) -> Vec<Id> {
        let mut indices = indices.iter();
        let position = |axis: &Axis| {
            let innermost = if let Rest::Picked(position) = axis.rest {
                position
            } else {
                *indices.next().expect("one for each open axis")
            };
            axis.lookups.iter().rev().fold(innermost, |position, lookup| match lookup {
                Lookup::Stepped { start, step } => self.stepped(*start, *step, position),
                Lookup::Gathered { positions, bound } => {
                    let position = self.element(positions, &[position]).id;
                    self.check_index(position, *bound);
                    position
                }
            })
        };
        axes.iter().map(position).collect()
    }

    fn read(&mut self, selection: &Selection) -> Flow<Operand> {
        let Selection { array, axes } = selection;
        let picked = axes.iter().take_while(|axis| matches!(axis.rest, Rest::Picked(_))).count();
        if axes[picked..].iter().all(|axis| matches!(axis.rest, Rest::Extent(_)) && axis.lookups.is_empty()) {
            let positions = self.positions(&axes[..picked], &[]);
            let row = self.element(array, &positions);
            self.body.chain.push(Step::Read(row.id));
            return Ok(row);
        }
        self.tabulate(&selection.shape(), &mut |this, indices| {
            let positions = this.positions(axes, indices);
            Ok(this.element(array, &positions).id)
        })
    }

    /// The array after `selection op= value`.
    pub(super) fn write(
        &mut self,
        selection: &Selection,
        op: Option<Operation>,
        value: &Val,
    ) -> Flow<Operand> {
        let (shape, target) = (selection.shape(), self.ty(selection.array.id));
        let value =
            if let Tree::Empty = value { Some(self.blank(target.with_rank(1))) } else { self.operand(value) }
                .ok_or_else(|| Error::new(format!("cannot store {} into {target}", self.type_of(value))))?;
        if value.rank() > shape.len() {
            return self.refuse(format!(
                "cannot store {} where there is {}",
                self.ty(value.id),
                target.with_rank(shape.len())
            ));
        }
        self.same_shape(
            "the target and the value must end in the same extents, but their shapes are",
            &shape,
            &value.shape,
        );
        let order = if selection.gathers() { Order::Sequential } else { Order::Independent };
        let id =
            self.write_nest(selection.array.id, &shape, order, &mut vec![], &mut |this, array, indices| {
                let (positions, mut element) =
                    (this.positions(&selection.axes, indices), this.repeated(&value, indices));
                if let Some(op) = op {
                    let old = this.element(&Operand::new(array, &selection.array.shape), &positions).id;
                    element = this.scalar_operation(op, &[old, element])?;
                }
                let element = this.storable(element, target)?;
                Ok(this.work(this.mark(), Op::Set, [array].into_iter().chain(positions).chain([element])))
            })?;
        Ok(Operand::new(id, &selection.array.shape))
    }

    fn storable(&mut self, element: Id, target: Ty) -> Flow<Id> {
        let error = Error::new(format!("cannot store {} into {target}", self.ty(element)));
        match (self.ty(element).kind, target.kind) {
            (from, to) if from == to => Ok(element),
            (Kind::Int, Kind::Float) => Ok(self.derive(Primitive::ToFloat, &[element])),
            (Kind::Float, Kind::Int) => {
                Err(error.with_help("convert the value with `int(x)`, or the array with `float(a)`").into())
            }
            _ => Err(error.into()),
        }
    }

    /// A nest of loops that carry an array, which `update` changes at each index.
    fn write_nest(
        &mut self,
        array: Id,
        shape: &[Id],
        order: Order,
        indices: &mut Vec<Id>,
        update: &mut Update<Self>,
    ) -> Flow<Id> {
        let Some(&count) = shape.get(indices.len()) else { return update(self, array, indices) };
        let ty = self.ty(array);
        let round = self.round(|this, index| {
            indices.push(index);
            let phi = this.phi(0, ty);
            this.write_nest(phi, shape, order, indices, update)
        })?;
        Ok(self.carry(count, &round, order, &[array], &[round.value])[0])
    }
}

fn out_of_bounds() -> Template {
    Template::new("index {} is out of bounds for extent {}")
}

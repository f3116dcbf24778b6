//! Checks that a program is well typed and well scoped. Later stages rely on both.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::{Function, Graph, Id, Instance, Instances, Node, Op, Primitive, Program, Sink, Type};
use crate::runtime::{Kind, MAX_RANK, Ty};

/// Says what is wrong, and at which node.
pub fn verify(program: &Program) -> Result<(), String> {
    program.functions.iter().try_for_each(|function| {
        let mut verifier = Verifier { program, function, graph: &function.graph, slots: vec![] };
        verifier.run().map_err(|(id, fault)| {
            format!("in `{}`, %{id} ({}): {fault}", function.name, function.graph[id].op)
        })
    })
}

type Fault = (Id, &'static str);

/// The type of each slot of a bundle.
type Slots = Rc<[Type]>;

struct Verifier<'a> {
    program: &'a Program,
    function: &'a Function,
    graph: &'a Graph,
    slots: Vec<Slots>,
}

impl Verifier<'_> {
    fn run(&mut self) -> Result<(), Fault> {
        for id in self.graph.ids() {
            let slots = self.slots_of(&self.graph[id]).ok_or((id, "its operands do not fit it"))?;
            self.slots.push(slots);
            let Some((level, _)) = self.graph[id].op.binder() else { continue };
            if self.graph.info(id).free.highest() >= level {
                return Err((id, "a level at least as deep as its own is free in it"));
            }
        }
        let root = self.function.root;
        if !self.graph.info(root).free.is_empty() {
            return Err((root, "a loop variable is out of scope"));
        }
        if !self.slots(root).iter().copied().eq(self.function.results.iter().map(|&ty| Type::Value(ty))) {
            return Err((root, "it differs from the function's results"));
        }
        self.check_carried()
    }

    fn slots(&self, id: Id) -> &Slots {
        &self.slots[usize::from(id)]
    }

    fn value(&self, id: Id) -> Option<Ty> {
        self.graph.info(id).ty.value()
    }

    fn are_ints(&self, ids: &[Id]) -> bool {
        ids.iter().all(|&id| self.value(id) == Some(Ty::INT))
    }

    /// `None` if the node is ill typed; no slots if it is no bundle.
    fn slots_of(&self, Node { op, args }: &Node) -> Option<Slots> {
        let type_of = |id: Id| self.graph.info(id).ty;
        let values = || {
            args.iter()
                .filter(|&&arg| !matches!(self.graph[arg].op, Op::Moment(_)))
                .map(|&arg| self.value(arg))
        };
        let fits = match (*op, args.as_slice()) {
            (Op::Const(_) | Op::Blank(_) | Op::Unit | Op::Index(_) | Op::Carried(..), []) => true,
            (Op::Param(position, ty), []) => self.function.parameters.get(position as usize)?.1 == ty,
            (Op::Apply(primitive, _), _) => self.fits_primitive(primitive, args)?,
            (Op::Extent(axis), &[array]) => axis < self.value(array)?.rank,
            (Op::Get, &[array, index]) => self.value(array)?.is_array() && self.are_ints(&[index]),
            (Op::Set, &[array, ref indices @ .., element]) => {
                self.are_ints(indices) && self.value(array)? == self.value(element)?.with_rank(indices.len())
            }
            (Op::Pack, &[first, ..]) => {
                self.value(first)?.rank() < MAX_RANK && values().all(|ty| ty == self.value(first))
            }
            (Op::Out(slot, ty), &[bundle]) => *self.slots(bundle).get(usize::from(slot))? == Type::Value(ty),
            (Op::Check(..), &[test, ..]) => {
                self.value(test)? == Ty::BOOL && values().all(|ty| ty.is_some_and(|ty| !ty.is_array()))
            }
            (Op::Moment(_), indices) => self.are_ints(indices),
            (Op::Routine(_) | Op::Named(..), _) => values().all(|ty| ty.is_some()),
            (Op::Bundle, _) => {
                return args.iter().map(|&arg| Some(type_of(arg)).filter(|ty| *ty != Type::Bundle)).collect();
            }
            (Op::Then | Op::Let, &[_, value]) => return Some(self.slots(value).clone()),
            (Op::If, &[test, then, otherwise]) => {
                let agree = type_of(then) == type_of(otherwise) && self.slots(then) == self.slots(otherwise);
                return (agree && self.value(test)? == Ty::BOOL).then(|| self.slots(then).clone());
            }
            (Op::Loop(..), &[count, starts, body]) => {
                let (goes_on, nexts) = self.slots(body).split_last()?;
                let agree = *goes_on == Type::Value(Ty::BOOL) && nexts == &**self.slots(starts);
                return (agree && self.are_ints(&[count]) && self.graph[starts].op == Op::Bundle)
                    .then(|| nexts.into());
            }
            (Op::Map(_, sinks), &[count, body, rows]) if self.are_ints(&[count]) => {
                let rounds =
                    if sinks.single().is_some() { [type_of(body)].into() } else { self.slots(body).clone() };
                let results = self.map_results(&sinks.iter().collect::<Vec<_>>(), &rounds, rows)?;
                return Some(if sinks.single().is_some() { Slots::default() } else { results });
            }
            (Op::Call(callee), _) => {
                let callee = self.program.functions.get(callee.0 as usize)?;
                let agree = values().eq(callee.parameters.iter().map(|&(_, ty)| Some(ty)));
                return agree.then(|| callee.results.iter().map(|&ty| Type::Value(ty)).collect());
            }
            _ => false,
        };
        fits.then(Slots::default)
    }

    fn fits_primitive(&self, primitive: Primitive, args: &[Id]) -> Option<bool> {
        let last = self.value(*args.last()?)?;
        let expected =
            |position| if primitive == Primitive::Select && position == 0 { Ty::BOOL } else { last };
        let alike =
            args.iter().enumerate().all(|(position, &arg)| self.value(arg) == Some(expected(position)));
        Some(
            alike
                && args.len() == primitive.arity()
                && !last.is_array()
                && primitive.result(last.kind).is_some(),
        )
    }

    fn map_results(&self, sinks: &[Sink], rounds: &[Type], rows: Id) -> Option<Slots> {
        let rounds: Vec<Ty> = rounds.iter().map(|round| round.value()).collect::<Option<_>>()?;
        let fits = |(&sink, round): (&Sink, &Ty)| match sink {
            Sink::Collect => round.rank() < MAX_RANK && round.kind != Kind::Byte,
            Sink::Fold(_) => !round.is_array() && sink.identity(round.kind).is_some(),
        };
        let Node { op, args: extents } = &self.graph[rows];
        let has_extents = *op == Op::Bundle
            && self.are_ints(extents)
            && extents.len() == rounds.iter().map(|r| r.rank()).sum::<usize>();
        let results = sinks.iter().zip(&rounds).map(|(sink, &round)| Type::Value(sink.result(round)));
        (has_extents && sinks.len() == rounds.len() && sinks.iter().zip(&rounds).all(fits))
            .then(|| results.collect())
    }

    /// A phi is shared by unrelated loops, so it is checked against each loop that it is used in.
    fn check_carried(&self) -> Result<(), Fault> {
        let (mut instances, mut seen) = (Instances::default(), FxHashSet::default());
        let mut pending = vec![(self.function.root, Instance::FUNCTION)];
        while let Some((id, user)) = pending.pop() {
            let (node, here) = (&self.graph[id], instances.home(self.graph, id, user));
            if !seen.insert((id, here)) {
                continue;
            }
            if let Op::Carried(_, slot, ty) = node.op {
                let binder = instances.binder(here);
                let is_loop = matches!(self.graph[binder].op, Op::Loop(..));
                if !is_loop || self.slots(binder).get(usize::from(slot)) != Some(&Type::Value(ty)) {
                    return Err((id, "its loop has no such slot"));
                }
            }
            for (position, &arg) in node.args.iter().enumerate() {
                let is_body = node.op.binder().is_some_and(|(_, body)| body == position);
                pending.push((arg, if is_body { instances.enter(self.graph, id, here) } else { here }));
            }
        }
        Ok(())
    }
}

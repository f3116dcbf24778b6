//! Arrays that loops write: one element that is carried in their place, arrays that are filled whole, and
//! rounds that keep to their own elements.

use rustc_hash::{FxHashMap, FxHashSet};

use super::dependence::Dependence;
use super::reductions::is_worth_a_pass;
use super::{Outcome, Repeat, Surroundings};
use crate::ir::{Id, Level, Node, Op, Order, Sinks, Slot, Type};
use crate::optimize::terms::Terms;
use crate::runtime::Ty;
use crate::stack::deeper;

/// With a larger step, two rounds could wrap to one element.
const LARGEST_STEP: i128 = 1 << 20;

/// `for k in 0..n { c[i] += x[k] }` carries `c[i]`, and stores it once.
pub fn carry_element(repeat: &mut Repeat, terms: &mut Terms, around: &Surroundings) -> Option<()> {
    let [end] = &repeat.ends(terms)[..] else { return None };
    let (slot, set) =
        repeat.slots(terms).into_iter().map(|(slot, _)| (slot, end.nexts[slot])).find(|&(slot, next)| {
            let Node { op, args } = terms.node(next);
            *op == Op::Set
                && terms.node(args[0]).op == repeat.phi_op(terms, slot)
                && args[1..args.len() - 1].iter().all(|&index| repeat.is_outside(terms, index, around))
        })?;
    let [phi, ref indices @ .., value] = terms.node(set).args[..] else { return None };
    let (array, indices) = (repeat.starts[slot], indices.to_vec());
    let (old, start) = (terms.element(phi, &indices), terms.element(array, &indices));
    terms.egraph[start].data.note.is_speculative = true;
    repeat.steps.push((Op::Let, start));
    repeat.starts[slot] = start;
    let element = repeat.phi(terms, slot);
    let value = terms.replace(value, repeat.level, &[(old, element)])?;
    repeat.rewrite_ends(terms, |_, nexts| nexts[slot] = value)?;
    let (steps, last) = terms.chain(repeat.body);
    let body = terms.chained(&steps.into_iter().filter(|&(_, step)| step != set).collect::<Vec<_>>(), last);
    repeat.body = terms.replace(body, repeat.level, &[(old, element)])?;
    repeat.results[slot] = Outcome::Stored { array, indices };
    let is_shared =
        repeat.results.iter().any(|result| matches!(result, Outcome::Slot(other) if *other == slot));
    (!is_shared && !terms.depending_on(&[repeat.body], repeat.level).contains(&phi)).then_some(())
}

/// `y = zeros(n); for i in 0..n { y[i] = f(i) }` is `y = [f(i) for i in 0..n]`.
pub fn filled(repeat: &mut Repeat, terms: &mut Terms, around: &Surroundings) -> Option<()> {
    let [end] = &repeat.ends(terms)[..] else { return None };
    let (mut dependence, mut maps) = (Dependence::new(repeat.level), vec![]);
    for (slot, _) in repeat.slots(terms).into_iter().filter(|_| repeat.is_whole(terms)).collect::<Vec<_>>() {
        let (start, phi) = (repeat.starts[slot], repeat.phi(terms, slot));
        // Any other start would be updated in place, where a map needs new memory.
        let is_fresh = terms.node(start).op.binder().is_some()
            && terms.info(start).ty.is_array()
            && ((around.is_only_use)(slot) || is_fill(terms, start));
        if !is_fresh || !dependence.is_unread(terms, repeat, slot) {
            continue;
        }
        let mut nest = Nest { terms, start, indices: vec![], dependence: &mut dependence };
        let Some(map) = nest.axis(repeat.level, repeat.count, repeat.body, end.nexts[slot], phi) else {
            continue;
        };
        if dependence.of(terms, terms.node(map).args[1], None) == 0
            && is_worth_a_pass(repeat, terms, &mut dependence, slot, terms.node(map).args[1])
        {
            terms.name_after(map, start);
            repeat.add_map(terms, map);
            maps.push((slot, None, Outcome::Term(map)));
        }
    }
    repeat.remove(terms, maps)
}

fn is_fill(terms: &Terms, mut array: Id) -> bool {
    while let Node { op: Op::Map(_, Sinks::COLLECT), args } = terms.node(array) {
        array = args[1];
    }
    terms.constant_of(array).is_some()
}

/// A nest of loops, one for each axis of `start`, that stores each element once.
struct Nest<'a> {
    terms: &'a mut Terms,
    start: Id,
    indices: Vec<Id>,
    dependence: &'a mut Dependence,
}

impl Nest<'_> {
    fn axis(&mut self, level: Level, count: Id, body: Id, next: Id, phi: Id) -> Option<Id> {
        let (axis, rank) = (self.indices.len(), self.terms.ty(self.start).rank());
        let extents: Vec<Id> =
            (axis..rank).map(|axis| self.terms.extent(self.start, axis)).collect::<Option<_>>()?;
        (self.terms.form(extents[0]) == self.terms.form(count)).then_some(())?;
        self.indices.push(self.terms.add(Op::Index(level), []));
        let Node { op, args } = self.terms.node(next).clone();
        let (steps, _) = self.terms.chain(body);
        let row = match op {
            Op::Set if args[0] == phi && args[1..args.len() - 1] == self.indices[..] => args[args.len() - 1],
            Op::Out(slot, _) if axis + 1 < rank => {
                let inner = Repeat::of(self.terms, args[0])
                    .filter(|inner| inner.is_whole(self.terms) && inner.slots(self.terms).len() == 1)?;
                let ([end], true) = (&inner.ends(self.terms)[..], inner.starts[usize::from(slot)] == phi)
                else {
                    return None;
                };
                let inner_phi = inner.phi(self.terms, slot.into());
                self.axis(inner.level, inner.count, inner.body, end.nexts[usize::from(slot)], inner_phi)?
            }
            _ => return None,
        };
        // Before it is stored, an element still has its value from the start.
        let [old, first] = [phi, self.start].map(|array| {
            self.indices.iter().fold(array, |row, &index| self.terms.add(Op::Get, [row, index]))
        });
        let kept: Vec<(Op, Id)> =
            steps.into_iter().filter(|&(_, step)| step != next && Some(&step) != args.first()).collect();
        let body = self.terms.chained(&kept, row);
        let body = self.terms.replace(body, level, &[(old, first)][..usize::from(op == Op::Set)])?;
        let (steps, row) = self.terms.chain(body);
        let mut own = Dependence::new(level);
        let dependence = if axis == 0 { &mut *self.dependence } else { &mut own };
        (dependence.of(self.terms, row, None) == 0).then_some(())?;
        let steps = dependence.free_steps(self.terms, steps);
        let (body, rows) =
            (self.terms.chained(&steps, row), self.terms.add(Op::Bundle, extents[1..].iter().copied()));
        Some(self.terms.add(Op::Map(level, Sinks::COLLECT), [count, body, rows]))
    }
}

/// The rounds are independent if, for each array, all accesses have one index on some axis, and that index
/// differs from round to round.
pub fn independent(repeat: &mut Repeat, terms: &mut Terms, _: &Surroundings) -> Option<()> {
    let slots = repeat.slots(terms);
    (repeat.order == Order::Sequential
        && repeat.is_whole(terms)
        && !slots.is_empty()
        && slots.iter().all(|(_, ty)| ty.is_array()))
    .then_some(())?;
    let mut accesses = vec![];
    let arrays = slots.iter().map(|&(slot, _)| (repeat.phi_op(terms, slot), slot)).collect();
    Versions::new(terms, repeat.level, arrays, &mut accesses)
        .round(repeat.body, &slots.iter().map(|&(slot, _)| (slot, Some(slot))).collect::<Vec<_>>())?;
    let differs = |index: Id| {
        let form = terms.form(index);
        let moving: Vec<_> =
            form.terms.iter().filter(|&&(atom, _)| terms.info(atom).free.highest() >= repeat.level).collect();
        matches!(moving[..], [&(atom, step)] if terms.node(atom).op == Op::Index(repeat.level) && step.abs() <= LARGEST_STEP)
    };
    let is_private = |&(slot, ty): &(usize, Ty)| {
        (0..ty.rank()).any(|axis| {
            let mut indices = accesses
                .iter()
                .filter(|(array, _)| *array == slot)
                .map(|(_, indices)| indices.get(axis).copied());
            let first = indices.next().flatten().filter(|&first| differs(first));
            first.is_some_and(|first| {
                indices.all(|other| other.is_some_and(|other| terms.form(other) == terms.form(first)))
            })
        })
    };
    slots.iter().all(is_private).then(|| repeat.order = Order::Independent)
}

/// Follows the carried arrays through a round, and lists each access with its slot. Gives up, with `None`,
/// if one is used in any other way.
struct Versions<'a> {
    terms: &'a Terms,
    level: Level,
    /// The slot that each phi, of this loop or one inside it, is a version of.
    phis: FxHashMap<Op, usize>,
    origins: FxHashMap<(Id, Option<Slot>), Option<usize>>,
    scanned: FxHashSet<Id>,
    accesses: &'a mut Vec<(usize, Vec<Id>)>,
}

impl<'a> Versions<'a> {
    fn new(
        terms: &'a Terms,
        level: Level,
        phis: FxHashMap<Op, usize>,
        accesses: &'a mut Vec<(usize, Vec<Id>)>,
    ) -> Versions<'a> {
        Versions {
            terms,
            level,
            phis,
            origins: FxHashMap::default(),
            scanned: FxHashSet::default(),
            accesses,
        }
    }

    /// A loop's body, in which each slot must hand on a version of the array that it started with.
    fn round(&mut self, body: Id, origins: &[(usize, Option<usize>)]) -> Option<()> {
        origins.iter().try_for_each(|&(slot, origin)| {
            (self.origin(body, Some(slot as Slot))? == origin).then_some(())
        })?;
        self.scan(body)
    }

    /// The slot whose array a term, or one slot of it, is a version of.
    fn origin(&mut self, id: Id, slot: Option<Slot>) -> Option<Option<usize>> {
        let info = self.terms.info(id);
        if info.free.highest() < self.level
            || !(info.ty.is_array() || (info.ty == Type::Bundle && slot.is_some()))
        {
            return Some(None);
        }
        if let Some(&known) = self.origins.get(&(id, slot)) {
            return Some(known);
        }
        let Node { op, args } = self.terms.node(id);
        let origin = deeper(|| match *op {
            Op::Carried(..) => Some(self.phis.get(op).copied()),
            Op::Set => self.origin(args[0], None),
            Op::Out(slot, _) => self.origin(args[0], Some(slot)),
            Op::Bundle => self.origin(args[usize::from(slot?)], None),
            Op::Then | Op::Let | Op::Loop(..) => self.origin(args[1], slot),
            Op::If => self.origin(args[1], slot).filter(|&then| Some(then) == self.origin(args[2], slot)),
            _ => Some(None),
        })?;
        self.origins.insert((id, slot), origin);
        Some(origin)
    }

    fn scan(&mut self, id: Id) -> Option<()> {
        if self.terms.info(id).free.highest() < self.level || !self.scanned.insert(id) {
            return Some(());
        }
        let Node { op, args } = self.terms.node(id);
        self.origin(id, None)?;
        match *op {
            Op::Get | Op::Set => {
                let (array, indices) = if *op == Op::Get {
                    self.terms.access(id)
                } else {
                    (args[0], args[1..args.len() - 1].into())
                };
                let origin = self.origin(array, None)?;
                self.accesses.extend(origin.map(|slot| (slot, indices.to_vec())));
                return [array]
                    .iter()
                    .chain(&indices)
                    .chain(&args[1..])
                    .try_for_each(|&part| deeper(|| self.scan(part)));
            }
            Op::Loop(level, _) | Op::Map(level, _) => return self.inner(id, level),
            Op::Extent(_) | Op::Then | Op::Let | Op::If | Op::Bundle | Op::Out(..) => {}
            _ => args.iter().try_for_each(|&arg| self.origin(arg, None)?.is_none().then_some(()))?,
        }
        args.iter().try_for_each(|&arg| deeper(|| self.scan(arg)))
    }

    fn inner(&mut self, binder: Id, level: Level) -> Option<()> {
        let (Node { op, args }, mut phis, mut origins) = (self.terms.node(binder), self.phis.clone(), vec![]);
        let (_, body) = op.binder()?;
        (0..args.len())
            .filter(|&position| position != body)
            .try_for_each(|position| self.scan(args[position]))?;
        phis.retain(|phi, _| phi.level() < Some(level));
        let starts = if let Op::Loop(..) = op { &self.terms.node(args[1]).args[..] } else { &[] };
        for (slot, &start) in
            starts.iter().enumerate().filter(|(_, start)| self.terms.info(**start).ty.is_array())
        {
            let origin = self.origin(start, None)?;
            phis.extend(
                origin.map(|origin| (Op::Carried(level, slot as Slot, self.terms.ty(start)), origin)),
            );
            origins.push((slot, origin));
        }
        let mut inside = Versions::new(self.terms, self.level, phis, self.accesses);
        inside.origin(args[body], None)?.is_none().then(|| inside.round(args[body], &origins))?
    }
}

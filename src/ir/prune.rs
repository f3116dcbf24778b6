//! Garbage collection: keeps the nodes and slots that the result, the checks and the effects demand.
//!
//! A slot that nobody reads is filled with [`Op::Unit`], so that no phi is renumbered. This also
//! keeps a dead variable from holding on to an array, which would make a later write copy it.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Graph, Id, Instance, Instances, Level, Node, Op, Sinks, Slot, Type};
use crate::stack::deeper;

/// What becomes of a scalar that its loop reads only to compute its next value.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Cycles {
    #[default]
    Keep,
    Drop,
}

/// A copy of the graph that holds only what `root` needs, and the root's id there. An `if` with one
/// result that is needed gives it directly, which is the form that rules match.
pub fn prune(graph: &Graph, root: Id, results: usize, cycles: Cycles) -> (Graph, Id) {
    let demand = Demand::of(graph, root, results, cycles);
    let mut copier = Copier {
        old: graph,
        demand,
        new: Graph::default(),
        copies: FxHashMap::default(),
        only_slots: FxHashMap::default(),
    };
    let root = copier.copy(root, None, Instance::FUNCTION);
    (copier.new, root)
}

/// The nodes, and the slots of bundles, whose values are needed.
#[derive(Default)]
struct Demand {
    seen: FxHashSet<(Id, Option<Slot>, Instance)>,
    pending: Vec<(Id, Option<Slot>, Instance)>,
    instances: Instances,
    cycles: Cycles,
}

impl Demand {
    fn of(graph: &Graph, root: Id, results: usize, cycles: Cycles) -> Demand {
        let mut demand = Demand { cycles, ..Demand::default() };
        demand.want(graph, root, None, Instance::FUNCTION);
        (0..results).for_each(|slot| demand.want(graph, root, Some(slot as Slot), Instance::FUNCTION));
        while let Some((id, slot, instance)) = demand.pending.pop() {
            match slot {
                None => demand.follow_node(graph, id, instance),
                Some(slot) => demand.follow_slot(graph, id, slot, instance),
            }
        }
        demand
    }

    /// Whether a node, or one slot of it, is needed where it is used in `user`.
    fn needs(&self, graph: &Graph, id: Id, slot: Option<Slot>, user: Instance) -> bool {
        self.seen.contains(&(id, slot, self.instances.home(graph, id, user)))
    }

    fn want(&mut self, graph: &Graph, id: Id, slot: Option<Slot>, user: Instance) {
        let item = (id, slot, self.instances.home(graph, id, user));
        if self.seen.insert(item) {
            self.pending.push(item);
        }
    }

    fn follow_node(&mut self, graph: &Graph, id: Id, here: Instance) {
        let args = &graph[id].args;
        match graph[id].op {
            Op::Bundle => {}
            Op::Let => self.want(graph, args[1], None, here),
            Op::Out(slot, _) => {
                [None, Some(slot)].into_iter().for_each(|slot| self.want(graph, args[0], slot, here))
            }
            Op::Carried(level, slot, _) => {
                let inside = self.instances.at_level(level, here);
                self.want(graph, self.instances.binder(inside), Some(slot), self.instances.parent(inside));
            }
            Op::Loop(..) => {
                let inside = self.instances.enter(graph, id, here);
                self.want(graph, args[0], None, here);
                self.want(graph, args[2], None, inside);
                if self.cycles == Cycles::Keep {
                    feeding_themselves(graph, id).for_each(|slot| self.want(graph, id, Some(slot), here));
                }
                self.want(graph, args[2], Some(graph[args[1]].args.len() as Slot), inside);
            }
            Op::Map(..) => {
                let inside = self.instances.enter(graph, id, here);
                [args[0]]
                    .iter()
                    .chain(&graph[args[2]].args)
                    .for_each(|&arg| self.want(graph, arg, None, here));
                self.want(graph, args[1], None, inside);
            }
            _ => args.iter().for_each(|&arg| self.want(graph, arg, None, here)),
        }
    }

    fn follow_slot(&mut self, graph: &Graph, id: Id, slot: Slot, here: Instance) {
        let args = &graph[id].args;
        match graph[id].op {
            Op::Bundle => self.want(graph, args[usize::from(slot)], None, here),
            Op::If | Op::Then | Op::Let => {
                args[1..].iter().for_each(|&arm| self.want(graph, arm, Some(slot), here))
            }
            Op::Loop(..) => {
                let inside = self.instances.enter(graph, id, here);
                self.want(graph, args[1], Some(slot), here);
                self.want(graph, args[2], Some(slot), inside);
            }
            Op::Map(..) => {
                let inside = self.instances.enter(graph, id, here);
                self.want(graph, args[1], Some(slot), inside);
            }
            _ => {}
        }
    }
}

/// The scalar slots of a loop whose next value is computed, in a few steps, from their phi.
fn feeding_themselves(graph: &Graph, repeat: Id) -> impl Iterator<Item = Slot> {
    fn reaches(graph: &Graph, id: Id, phi: (Option<Level>, usize), steps: u32) -> bool {
        match graph[id].op {
            Op::Carried(level, slot, _) => (Some(level), slot.into()) == phi,
            Op::Apply(..) => {
                steps > 0 && graph[id].args.iter().any(|&arg| reaches(graph, arg, phi, steps - 1))
            }
            _ => false,
        }
    }
    let (level, end) = (graph[repeat].op.level(), &graph[graph.chain_end(graph[repeat].args[2])]);
    let nexts = if end.op == Op::Bundle { &end.args[..end.args.len() - 1] } else { &[] };
    nexts
        .iter()
        .enumerate()
        .filter(move |&(slot, &next)| reaches(graph, next, (level, slot), 6))
        .map(|(slot, _)| slot as Slot)
}

/// The node whose demand decides which slots of a bundle stay; without one, all do.
type Owner = Option<(Id, Instance)>;

struct Copier<'a> {
    old: &'a Graph,
    demand: Demand,
    new: Graph,
    copies: FxHashMap<(Id, Owner, Instance), Id>,
    only_slots: FxHashMap<(Id, Instance), Option<Slot>>,
}

impl Copier<'_> {
    fn copy(&mut self, id: Id, owner: Owner, user: Instance) -> Id {
        let owner = owner.filter(|_| self.old.info(id).ty == Type::Bundle);
        let here = self.demand.instances.home(self.old, id, user);
        if let Some(&copy) = self.copies.get(&(id, owner, here)) {
            return copy;
        }
        let copy = deeper(|| self.rebuild(id, owner, here));
        self.copies.insert((id, owner, here), copy);
        copy
    }

    fn rebuild(&mut self, id: Id, owner: Owner, here: Instance) -> Id {
        let Node { op, args } = &self.old[id];
        if *op == Op::Let && !self.is_worth_anchoring(args[0], here) {
            return self.copy(args[1], owner, here);
        }
        if let Some(copy) = self.with_needed_sinks(id, owner, here) {
            return copy;
        }
        if *op == Op::Bundle
            && let Some(slot) = owner.and_then(|owner| self.only_slot(owner))
        {
            return self.operand(args[usize::from(slot)], here);
        }
        if let Op::Out(..) = op
            && self.only_slot(self.owning(args[0], here)).is_some()
        {
            let value = self.operand(args[0], here);
            self.new.annotate(value, self.old.note(id));
            return value;
        }
        let inside =
            if op.binder().is_some() { self.demand.instances.enter(self.old, id, here) } else { here };
        let args = args.iter().enumerate().map(|(position, &arg)| match (op, position) {
            (Op::Bundle, slot) if !self.stays(owner, slot as Slot) => self.new.add(Op::Unit, []),
            (Op::If | Op::Then | Op::Let, 1..) => self.copy(arg, owner, here),
            (Op::Loop(..), 1..) => {
                self.copy(arg, Some((id, here)), if position == 2 { inside } else { here })
            }
            (Op::Map(..), 1) => self.operand(arg, inside),
            (Op::Map(..), 2) => self.copy(arg, None, here),
            _ => self.operand(arg, here),
        });
        let node = Node::new(*op, args);
        if *op == Op::Let && node.args[0] == node.args[1] {
            return node.args[0];
        }
        self.new.add_noted(node, self.old.note(id))
    }

    /// A map with several sinks loses those that nobody reads, which have no phis. This copies such a map, the bundle in its body, and each pick from it.
    fn with_needed_sinks(&mut self, id: Id, owner: Owner, here: Instance) -> Option<Id> {
        let (old, Node { op, args }) = (self.old, &self.old[id]);
        let (map, home) = match op {
            Op::Out(..) => self.owning(args[0], here),
            Op::Bundle => owner?,
            _ => (id, here),
        };
        let Op::Map(level, sinks) = old[map].op else { return None };
        let is_needed = |&slot: &usize| self.demand.needs(old, map, Some(slot as Slot), home);
        let kept: Vec<usize> =
            sinks.single().is_none().then(|| (0..sinks.iter().count()).filter(is_needed).collect())?;
        let node = match (*op, &kept[..]) {
            (Op::Bundle, &[only]) => return Some(self.operand(args[only], here)),
            (Op::Out(..), [_]) => return Some(self.operand(map, here)),
            (Op::Bundle, _) => Node::new(*op, kept.iter().map(|&slot| self.operand(args[slot], here))),
            (Op::Out(slot, ty), _) => Node::new(
                Op::Out(kept.binary_search(&slot.into()).ok()? as Slot, ty),
                [self.operand(map, here)],
            ),
            _ => {
                let (inside, types) = (self.demand.instances.enter(old, id, here), old.slot_types(args[1]));
                let slots =
                    types.iter().enumerate().flat_map(|(slot, ty)| std::iter::repeat_n(slot, ty.rank()));
                let rows = old[args[2]].args.iter().zip(slots).filter(|(_, slot)| kept.contains(slot));
                let rows: Vec<Id> = rows.map(|(&extent, _)| self.operand(extent, here)).collect();
                let sinks = Sinks::new(
                    &sinks
                        .iter()
                        .enumerate()
                        .filter(|(slot, _)| kept.contains(slot))
                        .map(|(_, sink)| sink)
                        .collect_vec(),
                );
                Node::new(
                    Op::Map(level, sinks),
                    [
                        self.operand(args[0], here),
                        self.copy(args[1], Some((id, here)), inside),
                        self.new.add(Op::Bundle, rows),
                    ],
                )
            }
        };
        Some(self.new.add_noted(node, old.note(id)))
    }

    fn owning(&self, id: Id, user: Instance) -> (Id, Instance) {
        (id, self.demand.instances.home(self.old, id, user))
    }

    fn operand(&mut self, id: Id, user: Instance) -> Id {
        self.copy(id, Some(self.owning(id, user)), user)
    }

    /// The one slot that is needed of an `if` whose arms are written out.
    fn only_slot(&mut self, owner: (Id, Instance)) -> Option<Slot> {
        let (old, demand) = (self.old, &self.demand);
        *self.only_slots.entry(owner).or_insert_with(|| {
            let ends = (old[owner.0].op == Op::If)
                .then(|| old.ends(owner.0))
                .filter(|ends| ends.iter().all(|&end| old[end].op == Op::Bundle))?;
            (0..old[ends[0]].args.len() as Slot)
                .filter(|&slot| demand.needs(old, owner.0, Some(slot), owner.1))
                .exactly_one()
                .ok()
        })
    }

    fn is_worth_anchoring(&self, step: Id, here: Instance) -> bool {
        !self.old[step].args.is_empty() && self.demand.needs(self.old, step, None, here)
    }

    fn stays(&self, owner: Owner, slot: Slot) -> bool {
        let Some((owner, instance)) = owner else { return true };
        let Node { op, args } = &self.old[owner];
        let goes_on = matches!(op, Op::Loop(..)) && usize::from(slot) == self.old[args[1]].args.len();
        goes_on || self.demand.needs(self.old, owner, Some(slot), instance)
    }
}

//! Which arrays are worth computing where they are read.
//!
//! Extraction chooses class by class, and cannot see that a producer has two consumers, or that its
//! consumer sits in a deeper loop. So this follows the function as it would run, and allows fusion only
//! if it repeats no costly work, makes no write copy an array, and moves no error past an effect.

use rustc_hash::{FxHashMap, FxHashSet};

use super::rearranged::Filter;
use crate::ir::{Function, Graph, Id, Instance, Instances, Node, Op, Order, Primitive, Sinks};
use crate::optimize::cost::{LOAD, own_cost};
use crate::optimize::terms::Terms;
use crate::runtime::{Routine, Ty};
use crate::stack::deeper;

/// An element this cheap is computed again by each consumer: a load and an operation or two.
const CHEAP: f64 = 2.0 * LOAD;

/// Storing an element and loading it again costs about as much as this.
const STORING: f64 = 12.0;

/// This many reads outside any loop cost less than making the whole array.
const FEW: usize = 4;

pub fn fusible(function: &Function, terms: &Terms) -> Vec<Id> {
    let mut survey = Survey { graph: &function.graph, terms, state: State::default() };
    survey.value(function.root, Instance::FUNCTION);
    survey.decide()
}

type Place = (Id, Instance);

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Map,
    Filter,
    Concat,
    Product,
    Reshape,
}

#[derive(Default)]
struct Producer {
    kind: Kind,
    /// Its own node first, and then those that go with it, such as the maps that make its rows.
    nodes: Vec<Id>,
    /// Its loops.
    spine: Vec<Instance>,
    /// The arrays that it takes whole.
    operands: Vec<Place>,
    time: u32,
    /// How many arms and loops were open around it.
    arms: u32,
    loops: usize,
    reads: Vec<Read>,
    is_needed_whole: bool,
}

struct Read {
    time: u32,
    /// The loop in whose rounds the element is computed.
    home: Instance,
    is_conditional: bool,
    /// A loop around it, and not around the producer, cannot run on threads, and no loop around both can.
    is_sequential: bool,
    /// How many more loops it is in than the producer.
    loops: usize,
    /// It is no element: the producer would become part of the operation that takes it whole.
    is_absorbed: bool,
    /// Each round of the loops around it reads another element, in the producer's order.
    is_once_each: bool,
}

/// What one round of a loop does.
#[derive(Clone, Default)]
struct Round {
    cost: f64,
    may_fail: bool,
    /// It has a loop, a call or an allocation of its own.
    is_heavy: bool,
    arrays: Vec<Id>,
    /// From the producers that are fused into it.
    deadline: Option<u32>,
}

#[derive(Default)]
struct State {
    instances: Instances,
    seen: FxHashSet<Place>,
    /// In the order in which they are complete.
    producers: indexmap::IndexMap<Place, Producer, rustc_hash::FxBuildHasher>,
    rounds: FxHashMap<Instance, Round>,
    /// When each array is handed to something that may write it.
    writes: FxHashMap<Id, Vec<u32>>,
    effects: Vec<u32>,
    /// The loops around the place being looked at.
    open: Vec<Instance>,
    arms: u32,
    time: u32,
}

struct Survey<'a> {
    graph: &'a Graph,
    terms: &'a Terms,
    state: State,
}

impl Survey<'_> {
    fn place(&self, id: Id, user: Instance) -> Place {
        (id, self.state.instances.home(self.graph, id, user))
    }

    /// A use of a node's whole value.
    fn value(&mut self, id: Id, user: Instance) {
        self.evaluate(id, user);
        if let Some(producer) = self.state.producers.get_mut(&self.place(id, user)) {
            producer.is_needed_whole = true;
        }
    }

    fn evaluate(&mut self, id: Id, user: Instance) {
        let end = self.steps(id, user);
        let place = self.place(end, user);
        if end != id {
            self.value(end, user);
        } else if self.graph[id].op == Op::Get {
            self.read(place);
        } else if self.state.seen.insert(place) {
            deeper(|| self.compute(place));
        }
    }

    fn steps(&mut self, mut id: Id, user: Instance) -> Id {
        while let Node { op: Op::Then | Op::Let, args } = &self.graph[id] {
            let is_row = self.graph[args[0]].op == Op::Get && self.graph.ty(args[0]).is_array();
            if !is_row {
                self.evaluate(args[0], user);
            }
            id = args[1];
        }
        id
    }

    fn compute(&mut self, (id, here): Place) {
        let Node { op, args } = &self.graph[id];
        match *op {
            Op::Map(_, Sinks::COLLECT) => {
                let mut producer = self.producer(Kind::Map, vec![]);
                self.rows(id, here, &mut producer);
                self.state.producers.insert((id, here), Producer { time: self.state.time, ..producer });
            }
            Op::Map(..) | Op::Loop(..) => {
                let (_, body) = op.binder().expect("it is a binder");
                (0..args.len())
                    .filter(|&position| position != body)
                    .for_each(|position| self.value(args[position], here));
                self.state
                    .effects
                    .extend(matches!(op, Op::Loop(_, Order::Effects)).then_some(self.state.time));
                self.in_loop(id, here, |survey, inside| survey.value(args[body], inside));
                self.note_filter(id, here);
            }
            Op::Routine(Routine::Append) => {
                return self.whole_arrays(id, here, Kind::Concat, &[Kind::Map, Kind::Concat]);
            }
            Op::Routine(Routine::Product) => {
                return self.whole_arrays(id, here, Kind::Product, &[Kind::Product]);
            }
            Op::Routine(Routine::Reshape) => return self.whole_arrays(id, here, Kind::Reshape, &[Kind::Map]),
            Op::Extent(0) => self.absorb(args[0], here, &[Kind::Filter]),
            Op::If => {
                self.value(args[0], here);
                self.state.arms += 1;
                args[1..].iter().for_each(|&arm| self.value(arm, here));
                self.state.arms -= 1;
            }
            _ => args.iter().for_each(|&arg| self.value(arg, here)),
        }
        self.account(id, here);
    }

    fn producer(&self, kind: Kind, nodes: Vec<Id>) -> Producer {
        let State { arms, time, ref open, .. } = self.state;
        Producer { kind, nodes, arms, time, loops: open.len(), ..Producer::default() }
    }

    /// A producer that takes whole arrays, and can take in those of the `absorbed` kinds.
    fn whole_arrays(&mut self, id: Id, here: Instance, kind: Kind, absorbed: &[Kind]) {
        let args = &self.graph[id].args;
        args.iter().for_each(|&arg| self.absorb(arg, here, absorbed));
        self.account(id, here);
        let operands = args.iter().map(|&arg| self.place(arg, here)).collect();
        let producer = Producer { operands, time: self.state.time + 1, ..self.producer(kind, vec![id]) };
        self.state.producers.insert((id, here), producer);
    }

    fn note_filter(&mut self, repeat: Id, here: Instance) {
        let Node { op: Op::Loop(..), args } = &self.graph[repeat] else { return };
        let ty = self.graph[args[1]].args.first().and_then(|&start| self.graph.info(start).ty.value());
        let array = ty.and_then(|ty| self.terms.egraph.lookup(Node::new(Op::Out(0, ty), [repeat])));
        if let Some(array) = array.filter(|&array| Filter::of(self.terms, array).is_some()) {
            let spine = vec![self.state.instances.enter(self.graph, repeat, here)];
            let producer = Producer { spine, ..self.producer(Kind::Filter, vec![array, repeat]) };
            self.state.producers.insert((array, here), producer);
        }
    }

    /// A use of a whole array by an operation that can take in producers of these kinds.
    fn absorb(&mut self, id: Id, user: Instance, kinds: &[Kind]) {
        self.evaluate(id, user);
        let (place, state) = (self.place(id, user), &mut self.state);
        let Some(producer) = state.producers.get_mut(&place) else { return };
        if kinds.contains(&producer.kind) && producer.loops == state.open.len() {
            let is_conditional = state.arms > producer.arms;
            producer.reads.push(Read {
                time: state.time,
                home: user,
                is_conditional,
                is_sequential: false,
                loops: 0,
                is_absorbed: true,
                is_once_each: true,
            });
        } else {
            producer.is_needed_whole = true;
        }
    }

    fn in_loop(&mut self, binder: Id, here: Instance, body: impl FnOnce(&mut Self, Instance)) {
        let inside = self.state.instances.enter(self.graph, binder, here);
        self.state.open.push(inside);
        body(self, inside);
        self.state.open.pop();
    }

    fn rows(&mut self, map: Id, here: Instance, producer: &mut Producer) {
        let [count, body, extents] = self.graph[map].args[..] else { unreachable!("verified") };
        [count, extents].into_iter().for_each(|arg| self.value(arg, here));
        self.in_loop(map, here, |survey, inside| {
            producer.nodes.push(map);
            producer.spine.push(inside);
            let row = survey.steps(body, inside);
            let is_own = matches!(survey.graph[row].op, Op::Map(_, Sinks::COLLECT))
                && !survey.state.producers.contains_key(&survey.place(row, inside));
            if is_own { survey.rows(row, inside, producer) } else { survey.value(row, inside) }
        });
    }

    /// Adds a node to the round that it is written in, and notes what it writes.
    fn account(&mut self, id: Id, here: Instance) {
        let (graph, state) = (self.graph, &mut self.state);
        let Node { op, args } = &graph[id];
        state.time += 1;
        let handed_on = match op {
            _ if op.writes_first() => &args[..1],
            Op::Bundle | Op::Call(_) => &args[..],
            Op::If => &args[1..],
            _ => &[],
        };
        let handed_on =
            handed_on.iter().map(|&arg| graph.chain_end(arg)).filter(|&arg| graph.info(arg).ty.is_array());
        handed_on.for_each(|array| state.writes.entry(array).or_default().push(state.time));
        state.effects.extend(matches!(op, Op::Moment(_)).then_some(state.time));
        let may_fail = matches!(op, Op::Check(..) | Op::Call(_) | Op::Loop(..) | Op::Routine(_));
        let is_heavy = !op.is_light() && !matches!(op, Op::If | Op::Check(..));
        for around in state.open.iter().filter(|_| may_fail || is_heavy) {
            let round = state.rounds.entry(*around).or_default();
            (round.may_fail, round.is_heavy) = (round.may_fail || may_fail, round.is_heavy || is_heavy);
        }
        let is_addressing = matches!(
            graph[id].applies(),
            Some((Primitive::Add | Primitive::Sub | Primitive::Mul | Primitive::Shl, _))
        ) && graph.ty(id) == Ty::INT;
        state.rounds.entry(here).or_default().cost += match op {
            _ if is_addressing => 0.25,
            Op::Get => LOAD,
            _ => own_cost(&graph[id], |arg| graph.info(arg)),
        };
    }

    /// An element that is used again in the same loop is the same read; in another loop it is another.
    fn read(&mut self, (get, home): Place) {
        if !self.state.seen.insert((get, home)) {
            return;
        }
        let (array, indices) = self.graph.access(get);
        deeper(|| self.evaluate(array, home));
        indices.iter().for_each(|&index| deeper(|| self.value(index, home)));
        self.account(get, home);
        let (place, state) = (self.place(array, home), &mut self.state);
        state.open.iter().for_each(|&around| state.rounds.entry(around).or_default().arrays.push(array));
        let Some(producer) = state.producers.get_mut(&place) else { return };
        // An element that ignores the innermost loops is hoisted out of them.
        let around = &state.open[producer.loops.min(state.open.len())..];
        let around =
            &around[..around.iter().rposition(|&instance| instance == home).map_or(0, |last| last + 1)];
        let (graph, mut subscripts) = (self.graph, indices.iter());
        let mut binders = around.iter().map(|&instance| &graph[state.instances.binder(instance)]);
        let is_once_each =
            binders.all(|binder| subscripts.any(|&index| follows(graph, index, index_of(binder), 4)));
        let is_ordered = |&instance: &Instance| matches!(graph[state.instances.binder(instance)].op, Op::Loop(_, order) if order != Order::Independent);
        let has_threads_outside = !state.open.iter().take(producer.loops).all(is_ordered);
        let is_sequential = !has_threads_outside && around.iter().any(is_ordered);
        let is_conditional = state.arms > producer.arms;
        producer.reads.push(Read {
            time: state.time,
            home,
            is_conditional,
            is_sequential,
            loops: around.len(),
            is_absorbed: false,
            is_once_each,
        });
    }

    fn decide(mut self) -> Vec<Id> {
        let (mut fused, mut stored) = (vec![], FxHashSet::default());
        let mut absorbed: FxHashMap<Place, Round> = FxHashMap::default();
        for (place, producer) in std::mem::take(&mut self.state.producers) {
            let element = self.element(&producer, &absorbed);
            let is_in_time = producer
                .reads
                .iter()
                .all(|read| element.deadline.is_none_or(|deadline| read.time < deadline));
            let maps = producer.nodes.iter().copied();
            if !is_in_time || !self.is_worthwhile(&producer, &element) {
                stored.extend(maps);
                continue;
            }
            fused.extend(maps);
            absorbed.insert(place, element.clone());
            for read in &producer.reads {
                self.state.rounds.entry(read.home).or_default().cost += element.cost - LOAD;
                for around in self.state.instances.outward(read.home) {
                    let round = self.state.rounds.entry(around).or_default();
                    (round.may_fail, round.is_heavy) =
                        (round.may_fail || element.may_fail, round.is_heavy || element.is_heavy);
                    round.deadline = round.deadline.into_iter().chain(element.deadline).min();
                }
            }
        }
        fused.retain(|map| !stored.contains(map));
        fused
    }

    /// What computing one element takes, and by when it must have been computed.
    fn element(&self, producer: &Producer, absorbed: &FxHashMap<Place, Round>) -> Round {
        let arrays = producer.operands.iter().map(|&(array, _)| array).collect();
        let own = Round { arrays, is_heavy: producer.kind == Kind::Product, ..Round::default() };
        let rounds = || {
            let loops = producer.spine.iter().filter_map(|inside| self.state.rounds.get(inside));
            loops.chain(producer.operands.iter().filter_map(|operand| absorbed.get(operand))).chain([&own])
        };
        let first_after =
            |times: &Vec<u32>| times.get(times.partition_point(|&time| time < producer.time)).copied();
        let may_fail = rounds().any(|round| round.may_fail);
        let writes = rounds()
            .flat_map(|round| &round.arrays)
            .filter_map(|array| first_after(self.state.writes.get(array)?));
        let deadline = writes
            .chain(first_after(&self.state.effects).filter(|_| may_fail))
            .chain(rounds().filter_map(|round| round.deadline))
            .min();
        let arrays = rounds().flat_map(|round| &round.arrays).take(1).copied().collect();
        Round {
            cost: rounds().map(|round| round.cost).sum(),
            may_fail,
            is_heavy: rounds().any(|round| round.is_heavy),
            arrays,
            deadline,
        }
    }

    fn is_worthwhile(&self, producer: &Producer, element: &Round) -> bool {
        let (reads, rank) = (&producer.reads, self.graph.ty(producer.nodes[0]).rank());
        let is_folded = |read: &Read| {
            read.loops == 1
                && matches!(self.graph[self.state.instances.binder(read.home)].op, Op::Map(_, sinks) if sinks != Sinks::COLLECT)
        };
        let mut elements = reads.iter().filter(|read| !read.is_absorbed);
        match (producer.kind, &reads[..]) {
            (Kind::Map, _) => self.is_map_worthwhile(producer, element),
            _ if producer.is_needed_whole || !reads.iter().all(|read| read.is_once_each) => false,
            (Kind::Filter, _) => elements.next().is_none_or(is_folded) && elements.next().is_none(),
            (Kind::Concat, [read]) => rank == 1 && read.loops <= 1,
            (Kind::Reshape, [read]) => rank == 1 && is_folded(read),
            (Kind::Product, [read]) => read.loops < rank,
            _ => false,
        }
    }

    fn is_map_worthwhile(&self, producer: &Producer, element: &Round) -> bool {
        let (reads, is_light) = (&producer.reads, !element.is_heavy);
        let last = producer.nodes[producer.nodes.len() - 1];
        let only_reads = |map: Id| self.graph[self.graph[map].args[1]].op == Op::Get;
        if is_light && only_reads(last) && element.cost < LOAD + 1.5 {
            return true;
        }
        // A slice of an array that exists costs nothing, however often it is taken.
        let is_sliced = |read: &Read| {
            read.home != Instance::FUNCTION && {
                let reader = self.state.instances.binder(read.home);
                matches!(self.graph[reader].op, Op::Map(_, Sinks::COLLECT)) && only_reads(reader)
            }
        };
        let is_free = is_light && element.arrays.is_empty() && element.cost <= CHEAP;
        let is_once =
            |read: &Read| read.is_once_each && (is_light || !(read.is_conditional || read.is_sequential));
        match reads.len() {
            _ if is_free => reads.iter().all(|read| read.is_once_each || !is_sliced(read)),
            _ if producer.is_needed_whole => false,
            1 => is_once(&reads[0]),
            count => {
                is_light
                    && reads.iter().all(is_once)
                    && (element.cost <= CHEAP
                        || (count - 1) as f64 * element.cost <= STORING
                        || (count <= FEW && reads.iter().all(|read| read.loops == 0)))
            }
        }
    }
}

fn index_of(binder: &Node) -> Op {
    Op::Index(binder.op.level().expect("a binder has a level"))
}

/// Whether an index moves evenly with a loop's, so that no two rounds have the same.
fn follows(graph: &Graph, index: Id, variable: Op, depth: u32) -> bool {
    let level = variable.level().expect("it is a loop's index");
    match graph[index].applies() {
        Some((Primitive::Add | Primitive::Sub | Primitive::Mul | Primitive::Shl | Primitive::Neg, args))
            if depth > 0 =>
        {
            let mut moving = args.iter().filter(|&&arg| graph.mentions(arg, level));
            moving.next().is_some_and(|&arg| follows(graph, arg, variable, depth - 1))
                && moving.next().is_none()
        }
        _ => graph[index].op == variable,
    }
}

//! Which maps are worth computing where they are read.
//!
//! Extraction chooses class by class, and cannot see that a producer has two consumers, or that its
//! consumer sits in a deeper loop. So this follows the function as it would run, and allows fusion only
//! if it repeats no costly work, makes no write copy an array, and moves no error past an effect.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Function, Graph, Id, Instance, Instances, Node, Op, Order, Primitive, Sinks};
use crate::optimize::cost::{LOAD, own_cost};
use crate::runtime::{Routine, Ty};
use crate::stack::deeper;

/// An element this cheap is computed again by each consumer: a load and an operation or two.
const CHEAP: f64 = 2.0 * LOAD;

/// This many reads outside any loop cost less than making the whole array.
const FEW: usize = 4;

pub fn fusible(function: &Function) -> Vec<Id> {
    let mut survey = Survey { graph: &function.graph, state: State::default() };
    survey.value(function.root, Instance::FUNCTION);
    survey.decide()
}

type Place = (Id, Instance);

#[derive(Default)]
struct Producer {
    /// The map, and the maps inside it that make its rows.
    spine: Vec<(Id, Instance)>,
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
    /// It is in no more loops than the producer.
    is_single: bool,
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
                let mut producer =
                    Producer { arms: self.state.arms, loops: self.state.open.len(), ..Producer::default() };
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
            }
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
            producer.spine.push((map, inside));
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
            Op::Set | Op::Routine(Routine::Append) => &args[..1],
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
        state.rounds.entry(here).or_default().cost +=
            if is_addressing { 0.25 } else { own_cost(&graph[id], |arg| graph.info(arg)) };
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
        let mut subscripts = indices.iter();
        let is_once_each = around.iter().all(|&instance| {
            let level =
                self.graph[state.instances.binder(instance)].op.level().expect("a binder has a level");
            subscripts.any(|&index| follows(self.graph, index, Op::Index(level), 4))
        });
        let is_conditional = state.arms > producer.arms;
        producer.reads.push(Read {
            time: state.time,
            home,
            is_conditional,
            is_single: around.is_empty(),
            is_once_each,
        });
    }

    fn decide(mut self) -> Vec<Id> {
        let (mut fused, mut stored) = (vec![], FxHashSet::default());
        for producer in std::mem::take(&mut self.state.producers).into_values() {
            let element = self.element(&producer);
            let is_in_time = producer
                .reads
                .iter()
                .all(|read| element.deadline.is_none_or(|deadline| read.time < deadline));
            let maps = producer.spine.iter().map(|&(map, _)| map);
            if !is_in_time || !self.is_worthwhile(&producer, &element) {
                stored.extend(maps);
                continue;
            }
            fused.extend(maps);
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
    fn element(&self, producer: &Producer) -> Round {
        let rounds = || producer.spine.iter().filter_map(|(_, inside)| self.state.rounds.get(inside));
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
        let (reads, is_light) = (&producer.reads, !element.is_heavy);
        let (last, _) = producer.spine[producer.spine.len() - 1];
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
        let is_once = |read: &Read| read.is_once_each && (is_light || !read.is_conditional);
        match reads.len() {
            _ if is_free => reads.iter().all(|read| read.is_once_each || !is_sliced(read)),
            _ if producer.is_needed_whole => false,
            1 => is_once(&reads[0]),
            count => {
                is_light
                    && reads.iter().all(is_once)
                    && (element.cost <= CHEAP || (count <= FEW && reads.iter().all(|read| read.is_single)))
            }
        }
    }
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

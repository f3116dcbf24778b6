//! The kernel that runs a range of a loop's rounds.
//!
//! ```text
//! top: if i == stop { goto finish }
//!      if a whole group is left, and its stores are aligned { whole groups; goto top }
//!      one vector, under a mask, up to `stop` or to alignment; goto top
//! ```
//!
//! It leaves the round that it has reached in the first word of the row, and the folds' totals after that.

use itertools::izip;

use super::Input;
use super::builder::Builder;
use super::group::{Active, Group, Lanes, MOST_VECTORS, Vectors};
use super::kernel::{Address, BlockId, Kernel, Op, Sign, Test, Value};
use super::linear::Linear;
use crate::ir::Primitive;
use crate::runtime::{Kind, Width};
use crate::schedule::{Exit, Lanewise, Loop, Statement, Var, Variables, block_work};

/// Fewer rounds are not worth a masked vector to align them.
const WORTH_ALIGNING: i64 = 256;

pub struct Translation {
    pub kernel: Kernel,
    pub inputs: Vec<Input>,
    pub assumed_adjacent: Vec<Var>,
}

/// Short rounds need more vectors in flight, and long ones would run out of registers.
pub fn vectors_at_once(repeat: &Loop, width: Width) -> usize {
    let inner = || repeat.body.nested().filter_map(Statement::as_loop);
    let work: f64 = inner().chain([repeat]).map(|each| block_work(&each.body).fixed).sum();
    let carried: usize = inner().chain([repeat]).map(|each| each.results().count()).sum();
    // The more lanes, the longer all of them wait for the slowest.
    let diverges = inner().any(|inner| inner.body.exit != Exit::Continue);
    let (short, few) = if width == Width::Bits512 { (48.0, 4) } else { (12.0, 2) };
    match work {
        _ if work <= short && carried <= few && !diverges => MOST_VECTORS,
        ..400.0 => 2,
        _ => 1,
    }
}

pub fn translate<'a>(
    repeat: &'a Loop,
    lanewise: &'a Lanewise<'a>,
    variables: &'a Variables,
    width: Width,
) -> Translation {
    let mut group = Group {
        builder: Builder::new(),
        width,
        variables,
        lanewise,
        inputs: vec![],
        fetched: Default::default(),
        assumed_adjacent: vec![],
        vectors: 1,
        values: Default::default(),
        active: Active::default(),
        within_count: None,
        way_out: (0, vec![]),
        guarded: Default::default(),
        prefetched: Default::default(),
        waiting_stores: vec![],
    };
    group.all_rounds(repeat);
    Translation {
        kernel: group.builder.finish(),
        inputs: group.inputs,
        assumed_adjacent: group.assumed_adjacent,
    }
}

impl<'a> Group<'a> {
    fn all_rounds(&mut self, repeat: &'a Loop) {
        let [start, stop] = [Input::Start, Input::Stop].map(|input| self.input(input, Op::Fetch));
        let identities = self.identities(repeat);
        let first = [vec![start], self.flattened(&identities)].concat();
        let finish = self.builder.block_like(&first);
        let (top, state) = self.builder.open_loop(&first);
        self.builder.unless(Test::Less(state[0], stop), finish, &state);

        let (left, at_once) =
            (self.builder.scalar(Linear::from(stop).plus(-1, state[0])), vectors_at_once(repeat, self.width));
        let available = self.until_aligned(repeat, state[0], left);
        let fewer = self.builder.int((at_once * self.width.lanes()) as i64 - 1);
        let [whole, partial] = self.builder.branch(Test::Less(fewer, available));
        self.builder.open_arm(whole);
        let next = self.whole_groups(repeat, at_once, &state, stop, finish);
        self.builder.close(top, &next);
        self.builder.enter(partial);
        self.way_out = (finish, state.clone());
        let next = self.partial_vector(repeat, &state, available);
        self.builder.close(top, &next);

        let state = self.builder.enter(finish);
        self.report(repeat, &state);
    }

    /// The rounds before the first contiguous store is aligned, if that is worth waiting for, or else `left`.
    fn until_aligned(&mut self, repeat: &Loop, index: Value, left: Value) -> Value {
        let motions = &self.lanewise.motions;
        let stores =
            repeat.body.statements.iter().filter(|statement| matches!(statement, Statement::Store(..)));
        let mut contiguous =
            stores.filter_map(Statement::access).filter(|access| motions.is_contiguous(access));
        let Some(access) = contiguous.find(|_| self.lanewise.is_innermost) else { return left };
        let round = Lanes::Even { first: index.into(), step: 1 };
        let indices: Vec<Lanes> =
            access.indices().map(|var| self.in_round(var, repeat, motions, round.clone())).collect();
        let Lanes::Even { first, step: 8 } = self.addresses(access.array, &indices) else { return left };
        let builder = &mut self.builder;
        let (distance, zero, enough) =
            (builder.scalar(first.times(-1)), builder.int(0), builder.int(WORTH_ALIGNING));
        let ahead = builder.pure(Op::Words(self.width.lanes() as i32 - 1), &[distance]);
        let ahead = builder.pure(Op::IfLess(Sign::Signed), &[zero, ahead, ahead, left]);
        builder.pure(Op::IfLess(Sign::Signed), &[left, enough, left, ahead])
    }

    /// A state is the index and one vector for each fold. This returns the one that it reaches.
    fn whole_groups(
        &mut self,
        repeat: &'a Loop,
        at_once: usize,
        state: &[Value],
        stop: Value,
        finish: BlockId,
    ) -> Vec<Value> {
        self.vectors = at_once;
        let mut totals = self.identities(repeat);
        totals.iter_mut().zip(&state[1..]).for_each(|(total, &so_far)| total[0] = so_far);
        let first = [&state[..1], &self.flattened(&totals)].concat();
        let (given_up, after) = (self.builder.block_like(&first), self.builder.block_like(&first));
        let (head, before) = self.builder.open_loop(&first);
        self.way_out = (given_up, before.clone());
        let totals = self.round(repeat, &before);
        let index = self.builder.scalar(Linear::from(before[0]).plus(1, self.rounds()));
        let limit = self.builder.scalar(Linear::from(stop).plus(-1, self.rounds() - 1));
        let next = [vec![index], self.flattened(&totals)].concat();
        self.builder.repeat_if(Test::Less(index, limit), head, &next);
        self.builder.close(after, &next);

        self.vectors = 1;
        if let Some(reached) = self.builder.open_if_reached(given_up) {
            let reached = self.merged(repeat, &reached, at_once);
            self.builder.close(finish, &reached);
        }
        let reached = self.builder.enter(after);
        self.merged(repeat, &reached, at_once)
    }

    fn merged(&mut self, repeat: &Loop, state: &[Value], at_once: usize) -> Vec<Value> {
        let total = |(&(primitive, result), partial): (&(Primitive, Var), &[Value])| {
            let vectors = partial.iter().map(|&value| [value; MOST_VECTORS]);
            vectors
                .reduce(|a, b| self.on_vectors(primitive, self.kind(result), &[a, b]))
                .expect("there is one")[0]
        };
        [state[0]].into_iter().chain(repeat.folds.iter().zip(state[1..].chunks(at_once)).map(total)).collect()
    }

    fn partial_vector(&mut self, repeat: &'a Loop, state: &[Value], available: Value) -> Vec<Value> {
        let ends = [Lanes::Even { first: 0.into(), step: 1 }, Lanes::uniform(available)];
        let is_round = self.apply(Primitive::Lt, Kind::Int, &ends);
        self.within_count = Some(self.spread(&is_round));
        let (totals, most) = (self.round(repeat, state), self.builder.int(self.rounds()));
        let done = self.builder.pure(Op::IfLess(Sign::Signed), &[available, most, available, most]);
        [vec![self.builder.pure(Op::Sum, &[state[0], done])], self.flattened(&totals)].concat()
    }

    /// One group from a state. Returns the new totals.
    fn round(&mut self, repeat: &'a Loop, state: &[Value]) -> Vec<Vectors> {
        self.values.clear();
        self.values.insert(repeat.index, Lanes::Even { first: state[0].into(), step: 1 });
        self.active = Active { mask: self.within_count, may_be_empty: false };
        (0..self.lanewise.packed.len()).for_each(|position| self.pack(position));
        self.statements(&repeat.body.statements);
        for (access, value, active) in std::mem::take(&mut self.waiting_stores) {
            self.active = active;
            self.commit(access, value);
        }
        let totals = self.regrouped(&state[1..]);
        let next = |(&(primitive, result), &term, total): (&(Primitive, Var), &Var, Vectors)| {
            let term = self.vectors_of(term);
            let next = self.folded(primitive, self.kind(result), total, term);
            self.within_count.map_or(next, |mask| self.op(Op::Select, [mask, next, total]))
        };
        izip!(&repeat.folds, &repeat.body.values, totals).map(next).collect()
    }

    fn report(&mut self, repeat: &Loop, state: &[Value]) {
        let mut words = vec![state[0]];
        for (&(primitive, result), &partial) in repeat.folds.iter().zip(&state[1..]) {
            let mut total = self.as_words(self.kind(result), [partial; MOST_VECTORS]);
            let kind = if self.kind(result) == Kind::Float { Kind::Float } else { Kind::Int };
            for bit in 0..self.width.lanes().ilog2() {
                let neighbours = self.permuted(total, |lane| lane ^ (1 << bit));
                total = self.on_vectors(primitive, kind, &[total, neighbours]);
            }
            words.push(self.builder.pure(Op::FirstLane, &total[..1]));
        }
        let row = self.builder.pure(Op::Row, &[]);
        for (position, word) in words.into_iter().enumerate() {
            self.builder.write(Op::Put, Some(Address::at(row, 8 * position)), &[word]);
        }
    }
}

//! Loops on one thread.
//!
//! A loop may have a fast version, on vectors if it can, for the stretch of rounds in which its guards hold.
//! Every other round runs alone, in a version that tests everything:
//!
//! ```text
//! choose: if i == stop { goto done }; poll
//!         if i is in the stretch { fast rounds, at most a few thousand; goto choose }
//!         one careful round; goto choose
//! ```
//!
//! That one mechanism serves borders, rare arguments, errors and Ctrl-C.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, Value};

use super::function::{Emitter, arguments};
use super::vector::VectorVersion;
use crate::ir::Primitive;
use crate::runtime::Kind;
use crate::schedule::*;

/// Fast rounds between two polls for Ctrl-C.
const STRIP: i64 = 1 << 14;

/// A scalar round with no more work is mostly its jump, so this many are written out in a row.
const TINY_ROUND: f64 = 12.0;
const UNROLLED: i64 = 4;

/// Fewer rounds are not worth a call of the vector version.
const FEWEST_FOR_VECTORS: i64 = 4;

/// The blocks that end a round. Both take the words of the loop's results so far.
#[derive(Clone)]
pub struct Targets {
    next: ir::Block,
    done: ir::Block,
    /// Each fold's operation, kind and total before this round.
    totals: Vec<(Primitive, Kind, Value)>,
}

impl Emitter<'_, '_> {
    pub fn serial_loop(&mut self, repeat: &Loop) {
        let (start, stop) = (self.int(0), self.value(repeat.count));
        let results = self.rounds(repeat, start, stop);
        self.define_all(&repeat.results().collect::<Vars>(), &results);
    }

    /// Runs the rounds from `start` up to `stop`, and returns the words of the loop's results.
    pub fn rounds(&mut self, repeat: &Loop, start: Value, stop: Value) -> Vec<Value> {
        let (vectors, done) =
            (self.vector_version(repeat), self.block_for(self.types_of(&repeat.results().collect::<Vars>())));
        let stretch = (vectors.is_some() || self.has_fast_version(repeat)).then(|| {
            self.stretch(repeat, vectors.as_ref().map_or(&[], |vectors| &vectors.conditions), start, stop)
        });
        let mut first = [
            vec![start],
            self.words_of(&repeat.carried.iter().map(|carried| carried.start).collect::<Vars>()),
        ]
        .concat();
        first.extend(repeat.folds.iter().map(|&fold| self.identity(fold)));
        // Vectors move the start of the stretch past each group that they give up.
        let own = first.len();
        first.extend(stretch.filter(|_| vectors.is_some()).map(|(low, _)| low));
        let choose = self.block_like(&first);
        self.jump(choose, &first);

        let words = self.enter(choose);
        let (state, moving_low) = words.split_at(own);
        let has_round = self.builder.ins().icmp(IntCC::SignedLessThan, state[0], stop);
        self.unless(has_round, done, &state[1..]);
        let outer = self.state.clone();
        self.define_all(&repeat.carried.iter().map(|carried| carried.phi).collect::<Vars>(), &state[1..]);
        self.poll(repeat.site);
        self.state = outer;
        let careful = self.builder.create_block();
        match (stretch, &vectors) {
            (Some((_, high)), Some(vectors)) => {
                self.on_vectors(repeat, vectors, (moving_low[0], high), state, [choose, careful])
            }
            (Some(stretch), None) => self.on_scalars(repeat, stretch, state, [choose, careful, done]),
            (None, _) => self.jump(careful, &[]),
        }
        if stretch.is_none() || vectors.is_some() || !repeat.guards.is_empty() {
            self.enter(careful);
            let next = self.round(repeat, state, done, false);
            self.jump(choose, &[&next, moving_low].concat());
        }
        self.enter(done)
    }

    fn block_like(&mut self, words: &[Value]) -> ir::Block {
        self.block_for(words.iter().map(|&word| self.builder.func.dfg.value_type(word)).collect::<Vec<_>>())
    }

    /// A loop that calls out of compiled code, or holds another, gains nothing from fewer tests.
    fn has_fast_version(&self, repeat: &Loop) -> bool {
        let is_slow = |statement: &Statement| {
            matches!(
                statement,
                Statement::Loop(_) | Statement::Call(_) | Statement::Assign(_, Expression::Allocate { .. })
            )
        };
        !repeat.body.nested().any(is_slow)
    }

    pub fn identity(&mut self, (primitive, result): (Primitive, Var)) -> Value {
        let identity = primitive.identity(self.variables[result].ty.kind).expect("a fold has one");
        self.scalars().constant(identity)
    }

    /// The first round in which all guards hold, and the first after that in which one does not.
    fn stretch(&mut self, repeat: &Loop, conditions: &[Value], start: Value, stop: Value) -> (Value, Value) {
        let (mut low, mut high, zero, one) = (start, stop, self.int(0), self.int(1));
        let (motions, mut conditions) = (Motions::of(repeat, self.variables), conditions.to_vec());
        for &(index, bound) in &repeat.guards {
            let (origin, bound) = (self.in_round(index, repeat, &motions, zero), self.bound(bound));
            // Where these wrap, the end comes out negative and the stretch is empty.
            let (from, to) = match motions.get(index) {
                Motion::Step(1) => (self.builder.ins().ineg(origin), self.builder.ins().isub(bound, origin)),
                Motion::Step(-1) => {
                    let to = self.builder.ins().iadd(origin, one);
                    (self.builder.ins().isub(to, bound), to)
                }
                Motion::Step(0) => {
                    conditions.push(self.builder.ins().icmp(IntCC::UnsignedLessThan, origin, bound));
                    continue;
                }
                _ => {
                    let second = self.in_round(index, repeat, &motions, one);
                    let (step, last) =
                        (self.builder.ins().isub(second, origin), self.builder.ins().isub(stop, one));
                    conditions.push(self.spans_within(origin, step, last, bound));
                    continue;
                }
            };
            (low, high) = (self.builder.ins().smax(low, from), self.builder.ins().smin(high, to));
        }
        (low, conditions.into_iter().fold(high, |high, holds| self.builder.ins().select(holds, high, zero)))
    }

    /// A regular variable's value in one round of a loop that has not been entered.
    pub fn in_round(&mut self, var: Var, repeat: &Loop, motions: &Motions, round: Value) -> Value {
        self.borrow_all(&[repeat.index], &[round]);
        for (step, primitive, operands) in motions.steps_to(var) {
            let operands = self.words_of(operands);
            let value = self.scalars().apply(primitive, Kind::Int, &operands);
            self.borrow_all(&[step], &[value]);
        }
        self.value(var)
    }

    /// Goes on in `careful` unless the stretch has this round and `more` after it.
    fn unless_in_stretch(
        &mut self,
        index: Value,
        more: i64,
        (low, high): (Value, Value),
        careful: ir::Block,
    ) {
        let has_begun = self.builder.ins().icmp(IntCC::SignedLessThanOrEqual, low, index);
        self.unless(has_begun, careful, &[]);
        let last = self.builder.ins().iadd_imm_s(index, more);
        let is_within = self.builder.ins().icmp(IntCC::SignedLessThan, last, high);
        self.unless(is_within, careful, &[]);
    }

    fn end_of_strip(&mut self, index: Value, high: Value) -> Value {
        let (left, strip) = (self.builder.ins().isub(high, index), self.int(STRIP));
        let rounds = self.builder.ins().smin(left, strip);
        self.builder.ins().iadd(index, rounds)
    }

    fn on_vectors(
        &mut self,
        repeat: &Loop,
        vectors: &VectorVersion,
        (low, high): (Value, Value),
        state: &[Value],
        [choose, careful]: [ir::Block; 2],
    ) {
        self.unless_in_stretch(state[0], FEWEST_FOR_VECTORS - 1, (low, high), careful);
        let stop = self.end_of_strip(state[0], high);
        let reached = self.vector_rounds(repeat, vectors, state, stop);
        let has_given_up = self.builder.ins().icmp(IntCC::SignedLessThan, reached[0], stop);
        let past_group = self.builder.ins().iadd_imm_s(reached[0], vectors.group);
        let low = self.builder.ins().select(has_given_up, past_group, low);
        self.jump(choose, &[reached, vec![low]].concat());
    }

    fn on_scalars(
        &mut self,
        repeat: &Loop,
        stretch: (Value, Value),
        state: &[Value],
        [choose, careful, done]: [ir::Block; 3],
    ) {
        if !repeat.guards.is_empty() {
            self.unless_in_stretch(state[0], 0, stretch, careful);
        }
        let (stop, recurrences) =
            (self.end_of_strip(state[0], stretch.1), self.recurrences(repeat, state[0]));
        let mut words: Vec<Value> =
            state.iter().copied().chain(recurrences.iter().map(|&(_, value)| value)).collect();
        let recurrences: Vec<Recurrence> = recurrences.into_iter().map(|(one, _)| one).collect();
        let is_tiny = repeat.body.exit == Exit::Continue && block_work(&repeat.body).fixed <= TINY_ROUND;
        for at_once in [UNROLLED, 1].into_iter().skip(usize::from(!is_tiny)) {
            let (fast, after) = (self.block_like(&words), self.block_like(&words));
            let limit = self.builder.ins().iadd_imm_s(stop, 1 - at_once);
            self.go_on_below(limit, &words, [fast, after]);
            words = self.enter(fast);
            for _ in 0..at_once {
                words = self.fast_round(repeat, &recurrences, &words, done);
            }
            self.go_on_below(limit, &words, [fast, after]);
            words = self.enter(after);
        }
        self.jump(choose, &words[..state.len()]);
    }

    fn go_on_below(&mut self, limit: Value, words: &[Value], [fast, after]: [ir::Block; 2]) {
        let goes_on = self.builder.ins().icmp(IntCC::SignedLessThan, words[0], limit);
        self.builder.ins().brif(goes_on, fast, &arguments(words), after, &arguments(words));
    }

    /// The words are a state, and then the value of each recurrence.
    fn fast_round(
        &mut self,
        repeat: &Loop,
        recurrences: &[Recurrence],
        words: &[Value],
        done: ir::Block,
    ) -> Vec<Value> {
        let (state, values) = words.split_at(words.len() - recurrences.len());
        self.state.forwarded =
            recurrences.iter().zip(values).map(|(one, &value)| (one.loaded, value)).collect();
        let mut next = self.round(repeat, state, done, true);
        self.state.forwarded.clear();
        next.extend(recurrences.iter().map(|one| self.value(one.stored)));
        next
    }

    /// The loads of what the round before stored, with their values in a round within the stretch.
    fn recurrences<'r>(&mut self, repeat: &'r Loop, round: Value) -> Vec<(Recurrence<'r>, Value)> {
        let (found, motions) =
            (Neighbours::of(repeat, self.variables).unwrap_or_default(), Motions::of(repeat, self.variables));
        let load = |one: Recurrence<'r>| {
            let indices: Vec<Value> =
                one.load.indices().map(|index| self.in_round(index, repeat, &motions, round)).collect();
            (one, self.load(one.load, &indices))
        };
        found.recurrences.into_iter().map(load).collect()
    }

    /// One scalar round from a state, which is the index and the results so far. Returns the next state.
    fn round(&mut self, repeat: &Loop, state: &[Value], done: ir::Block, is_guarded: bool) -> Vec<Value> {
        let (outer, next) =
            (self.state.clone(), self.block_for(self.types_of(&repeat.results().collect::<Vars>())));
        let phis: Vars =
            [repeat.index].into_iter().chain(repeat.carried.iter().map(|carried| carried.phi)).collect();
        self.define_all(&phis, state);
        let totals = repeat.folds.iter().zip(&state[state.len() - repeat.folds.len()..]);
        let totals = totals
            .map(|(&(primitive, result), &total)| (primitive, self.variables[result].ty.kind, total))
            .collect();
        (self.state.targets, self.state.is_guarded) = (Some(Targets { next, done, totals }), is_guarded);
        self.state.stepping = self.stepping(repeat, state[0]);
        self.statements(&repeat.body);
        self.end_round(&repeat.body);
        let (stepping, results) = (std::mem::replace(&mut self.state, outer).stepping, self.enter(next));
        let index = stepping.map_or(state[0], |taken| self.builder.ins().iadd(state[0], taken.steps));
        [vec![self.builder.ins().iadd_imm_s(index, 1)], results].concat()
    }

    /// Takes a block's `continue` or `break`.
    pub fn end_round(&mut self, block: &Block) {
        let Targets { next, done, totals } = self.state.targets.clone().expect("it is in a loop");
        if block.exit == Exit::InArms {
            return;
        }
        let mut words = self.words_of(&block.values);
        for (term, (primitive, kind, total)) in words.iter_mut().rev().zip(totals.into_iter().rev()) {
            *term = self.scalars().apply(primitive, kind, &[total, *term]);
        }
        self.jump(if block.exit == Exit::Continue { next } else { done }, &words);
    }
}

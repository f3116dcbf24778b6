//! Loops on one thread.
//!
//! An innermost loop has a fast version, on vectors if it can, for the stretch of rounds in which its
//! guards hold. Every other round runs alone, in a version that tests everything:
//!
//! ```text
//! choose: if i == stop { goto done }; poll
//!         if i is in the stretch { fast rounds, at most a few thousand; goto choose }
//!         one careful round; goto choose
//! ```
//!
//! That one mechanism serves borders, vector tails, rare arguments, errors and Ctrl-C.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, Value, types};
use rustc_hash::FxHashMap;

use super::function::{Emitter, arguments};
use super::vector;
use crate::ir::Primitive;
use crate::runtime::Kind;
use crate::schedule::*;

/// Fast rounds between two polls for Ctrl-C.
const STRIP: i64 = 1 << 14;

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
        let types = self.types_of(&repeat.results().collect::<Vars>());
        let (choose, done) =
            (self.block_for([types::I64].into_iter().chain(types.clone())), self.block_for(types));
        let motions = Motions::of(repeat, self.variables);
        let stretch = self.has_fast_version(repeat).then(|| self.stretch(repeat, &motions, start, stop));
        let mut first = [
            vec![start],
            self.words_of(&repeat.carried.iter().map(|carried| carried.start).collect::<Vars>()),
        ]
        .concat();
        first.extend(repeat.folds.iter().map(|&fold| self.identity(fold)));
        self.jump(choose, &first);

        let state = self.enter(choose);
        let has_round = self.builder.ins().icmp(IntCC::SignedLessThan, state[0], stop);
        self.unless(has_round, done, &state[1..]);
        let outer = self.state.clone();
        self.define_all(&repeat.carried.iter().map(|carried| carried.phi).collect::<Vars>(), &state[1..]);
        self.poll(repeat.site);
        self.state = outer;
        let careful = self.builder.create_block();
        match stretch {
            Some(stretch) => self.fast_version(repeat, &motions, stretch, &state, [choose, careful, done]),
            None => self.jump(careful, &[]),
        }
        if stretch.is_none() || repeat.on_vectors || !repeat.guards.is_empty() {
            self.enter(careful);
            let next = self.round(repeat, &state, done, false);
            self.jump(choose, &next);
        }
        self.enter(done)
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
    fn stretch(&mut self, repeat: &Loop, motions: &Motions, start: Value, stop: Value) -> (Value, Value) {
        let (mut low, mut high, zero, one) = (start, stop, self.int(0), self.int(1));
        let mut conditions = if repeat.on_vectors { self.unit_strides(repeat, motions) } else { vec![] };
        let mut at_zero = FxHashMap::from_iter([(repeat.index, zero)]);
        for &(index, bound) in &repeat.guards {
            let (origin, bound) = (self.regular(index, motions, &mut at_zero), self.bound(bound));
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
                    let second =
                        self.regular(index, motions, &mut FxHashMap::from_iter([(repeat.index, one)]));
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

    /// A regular variable's value in the round for which `known` has the index.
    pub fn regular(&mut self, var: Var, motions: &Motions, known: &mut FxHashMap<Var, Value>) -> Value {
        if let Some(&value) = known.get(&var) {
            return value;
        }
        let Some((primitive, operands)) = motions.arithmetic(var) else { return self.value(var) };
        let operands: Vec<Value> = operands
            .iter()
            .map(|&operand| crate::stack::deeper(|| self.regular(operand, motions, known)))
            .collect();
        let value = self.scalars().apply(primitive, Kind::Int, &operands);
        known.insert(var, value);
        value
    }

    fn fast_version(
        &mut self,
        repeat: &Loop,
        motions: &Motions,
        (low, high): (Value, Value),
        state: &[Value],
        [choose, careful, done]: [ir::Block; 3],
    ) {
        let at_once = if repeat.on_vectors { vector::rounds_at_once(repeat) } else { 1 };
        let (index, strip) = (state[0], self.int(STRIP));
        if repeat.on_vectors || !repeat.guards.is_empty() {
            let has_begun = self.builder.ins().icmp(IntCC::SignedLessThanOrEqual, low, index);
            self.unless(has_begun, careful, &[]);
            let last = self.builder.ins().iadd_imm_s(index, at_once as i64 - 1);
            let is_within = self.builder.ins().icmp(IntCC::SignedLessThan, last, high);
            self.unless(is_within, careful, &[]);
        }
        let left = self.builder.ins().isub(high, index);
        let rounds = self.builder.ins().smin(left, strip);
        let rounds = self.builder.ins().band_imm_s(rounds, -(at_once as i64));
        let stop = self.builder.ins().iadd(index, rounds);
        if repeat.on_vectors {
            return self.vector_rounds(repeat, motions, state, stop, [choose, careful]);
        }
        let fast = self
            .block_for(state.iter().map(|&word| self.builder.func.dfg.value_type(word)).collect::<Vec<_>>());
        self.jump(fast, state);
        let state = self.enter(fast);
        let next = self.round(repeat, &state, done, true);
        let goes_on = self.builder.ins().icmp(IntCC::SignedLessThan, next[0], stop);
        self.builder.ins().brif(goes_on, fast, &arguments(&next), choose, &arguments(&next));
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
        self.statements(&repeat.body);
        self.end_round(&repeat.body);
        self.state = outer;
        let results = self.enter(next);
        [vec![self.builder.ins().iadd_imm_s(state[0], 1)], results].concat()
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

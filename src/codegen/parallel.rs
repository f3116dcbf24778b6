//! Loops on threads.
//!
//! The loop becomes a function of its own that runs any range of rounds, and reads the variables from
//! outside it out of a row of words. When there is little work it is simply called once.

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{InstBuilder, Type, Value, types};
use cranelift_module::{FuncId, Module};
use rustc_hash::FxHashSet;

use super::blocks::{Rounds, SplitLoop, Totals, Written};
use super::function::{self, Emitter, native_signature};
use super::{services, vector};
use crate::diagnostic::Result;
use crate::ir::Primitive;
use crate::runtime::threads::WORTH_SHARING;
use crate::runtime::{Failure, Kind};
use crate::schedule::*;

impl Emitter<'_, '_> {
    pub fn parallel_loop(&mut self, statement: &Statement, repeat: &Loop) {
        let inside: FxHashSet<Var> = statement.definitions().collect();
        let mut outside = vec![];
        statement.uses(|var, _| {
            outside.extend((!inside.contains(&var) && self.variables[var].constant.is_none()).then_some(var))
        });
        outside.sort();
        outside.dedup();
        let rounds = match self.split_off(repeat, &outside) {
            Ok(rounds) => self.unit.module.declare_func_in_func(rounds, self.builder.func),
            Err(error) => {
                self.outcome = Err(error);
                return self.serial_loop(repeat);
            }
        };
        let results: Vars = repeat.results().collect();
        let (words, types, count) =
            (self.words_of(&outside), self.types_of(&results), self.value(repeat.count));
        let work = self.estimate(repeat.count, &round_work(repeat), &inside);
        let heading = [self.builder.ins().func_addr(types::I64, rounds), count, work];
        self.take_later_steps(repeat, heading, &outside);
        let (shared, after) = (self.builder.create_block(), self.block_for(types.clone()));
        let threshold = self.builder.ins().f64const(WORTH_SHARING as f64);
        let is_small = self.builder.ins().fcmp(FloatCC::LessThan, work, threshold);
        self.unless(is_small, shared, &[]);

        let (row, start) = (self.row(words.len().max(types.len())), self.int(0));
        self.store_words(row, &words);
        let call = self.builder.ins().call(rounds, &[self.thread, row, start, count, row]);
        self.pass_on(self.builder.inst_results(call)[0]);
        let totals = self.load_words(row, types.iter().copied());
        self.jump(after, &totals);

        self.enter(shared);
        let totals = self.share(repeat, heading, &outside);
        self.jump(after, &totals);
        let totals = self.enter(after);
        self.define_all(&results, &totals);
    }

    /// Has the loop's blocks run on threads, and returns the totals of its folds.
    fn share(&mut self, repeat: &Loop, heading: [Value; 3], outside: &[Var]) -> Vec<Value> {
        let sharing = Sharing::of(repeat, self.variables).expect("the loop is on threads");
        let (arrays, pivot) = match sharing {
            Sharing::Independent => (&[][..], [self.int(0); 2]),
            Sharing::Counting(ref arrays) => (&arrays[..], [self.int(0); 2]),
            Sharing::AroundPivot { ref arrays, row, pivot } => {
                (&arrays[..], [self.round_with(repeat, row, pivot), self.value(pivot)])
            }
        };
        let written: Vec<Written> = arrays.iter().map(|&array| self.locate(array, outside)).collect();
        let folds: Vec<(Primitive, Kind)> =
            repeat.folds.iter().map(|&(primitive, var)| (primitive, self.variables[var].ty.kind)).collect();
        let types = self.types_of(&repeat.results().collect::<Vars>());
        self.with_split_loop(repeat, heading, &pivot, outside, &types, move |split, pivot| match sharing {
            Sharing::Independent => split.independent(&folds),
            Sharing::Counting(_) => split.counting(&written).map(|()| Totals::default()),
            Sharing::AroundPivot { .. } => {
                split.around_pivot(&written, pivot[0], pivot[1] as i64).map(|()| Totals::default())
            }
        })
    }

    pub fn locate(&self, array: Var, outside: &[Var]) -> Written {
        let before = outside.iter().take_while(|&&var| var != array);
        (self.variables[array].ty, before.map(|&var| services::words_of(self.variables[var].ty)).sum())
    }

    /// Hands Rust a loop that was split off, and some `extra` words. The heading is the loop's function, its
    /// count and its work.
    pub fn with_split_loop(
        &mut self,
        repeat: &Loop,
        heading: [Value; 3],
        extra: &[Value],
        outside: &[Var],
        results: &[Type],
        action: impl Fn(&SplitLoop, &[u64]) -> Result<Totals, Failure> + Send + Sync + 'static,
    ) -> Vec<Value> {
        let group =
            if repeat.on_vectors { vector::rounds_in_group(repeat, self.unit.host.width) as u64 } else { 1 };
        let (operands, extras, wanted) =
            ([&heading, extra, &self.words_of(outside)].concat(), extra.len(), results.len());
        self.ask(&operands, results, None, move |thread, words| {
            // SAFETY: the first word is the address of the function that was split off.
            let function = unsafe { std::mem::transmute::<*const u8, Rounds>(words[0] as *const u8) };
            let (count, work, (extra, outside)) =
                (words[1], f64::from_bits(words[2]) as u64, words[3..].split_at(extras));
            let totals =
                action(&SplitLoop { host: thread.host, function, outside, count, work, group }, extra)?;
            words[..wanted].copy_from_slice(&totals[..wanted]);
            Ok(())
        })
    }

    /// The round in which a variable that moves by one has the value of another.
    fn round_with(&mut self, repeat: &Loop, moving: Var, target: Var) -> Value {
        let (motions, zero, target) = (Motions::of(repeat, self.variables), self.int(0), self.value(target));
        let origin = self.in_round(moving, repeat, &motions, zero);
        let (from, to) =
            if motions.get(moving) == Motion::Step(1) { (origin, target) } else { (target, origin) };
        self.builder.ins().isub(to, from)
    }

    fn split_off(&mut self, repeat: &Loop, outside: &[Var]) -> Result<FuncId> {
        let signature = native_signature(&self.unit.module, &[types::I64; 5], &[types::I8]);
        let id = self.unit.module.declare_anonymous_function(&signature).map_err(super::internal)?;
        function::define(
            self.unit,
            self.procedure,
            id,
            &format!("rounds of a loop in {}", self.procedure.name),
            |emitter, given| {
                let words = emitter.load_words(given[0], emitter.types_of(outside).into_iter());
                emitter.borrow_all(outside, &words);
                let totals = emitter.rounds(repeat, given[1], given[2]);
                emitter.store_words(given[3], &totals);
                emitter.succeed(vec![]);
            },
        )?;
        Ok(id)
    }

    /// The work of a loop, as a float. Counts that are defined `inside` are not known yet.
    fn estimate(&mut self, count: Var, round: &Work, inside: &FxHashSet<Var>) -> Value {
        let fixed = self.builder.ins().f64const(round.fixed);
        let each = round.loops.iter().fold(fixed, |sum, (count, inner)| {
            let inner = self.estimate(*count, inner, inside);
            self.builder.ins().fadd(sum, inner)
        });
        let rounds = if inside.contains(&count) {
            self.builder.ins().f64const(Work::USUAL_ROUNDS)
        } else {
            let count = self.bound(Bound::Value(count));
            self.builder.ins().fcvt_from_sint(types::F64, count)
        };
        self.builder.ins().fmul(rounds, each)
    }
}

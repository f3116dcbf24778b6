//! Loops on threads.
//!
//! The loop becomes a function of its own that runs any range of rounds, and reads the variables from
//! outside it out of a row of words. When there is little work it is simply called once.

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use cranelift_module::{FuncId, Module};
use rustc_hash::FxHashSet;

use super::function::{self, Emitter, native_signature};
use super::services::Thread;
use crate::diagnostic::Result;
use crate::ir::Primitive;
use crate::runtime::threads::{Blocks, WORTH_SHARING};
use crate::runtime::{Failure, Host, Kind, Scalar};
use crate::schedule::*;

/// Takes the thread, the outer variables, a range of rounds, and where to write the totals of the folds.
type Rounds = unsafe extern "C" fn(*mut Thread, *const u64, u64, u64, *mut u64) -> u8;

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
        let folds: Vec<(Primitive, Kind)> =
            repeat.folds.iter().map(|&(primitive, var)| (primitive, self.variables[var].ty.kind)).collect();
        let operands = [vec![self.builder.ins().func_addr(types::I64, rounds), count, work], words].concat();
        let totals = self.ask(&operands, &types, None, move |thread, words| {
            // SAFETY: the first word is the address of the function that was split off.
            let rounds = unsafe { std::mem::transmute::<*const u8, Rounds>(words[0] as *const u8) };
            let totals = share(
                thread.host,
                rounds,
                Blocks::new(words[1], f64::from_bits(words[2]) as u64),
                &words[3..],
                &folds,
            )?;
            words.iter_mut().zip(totals).for_each(|(word, total)| *word = total.to_bits());
            Ok(())
        });
        self.jump(after, &totals);
        let totals = self.enter(after);
        self.define_all(&results, &totals);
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

/// Runs the blocks on the pool, and combines their totals in order.
fn share(
    host: &Host,
    rounds: Rounds,
    blocks: Blocks,
    outside: &[u64],
    folds: &[(Primitive, Kind)],
) -> Result<Vec<Scalar>, Failure> {
    crate::runtime::threads::finish_streaming();
    let mut partial = vec![[0; crate::ir::Sinks::MOST]; blocks.count()];
    blocks.run(&mut partial, |range, totals| {
        // SAFETY: the words are those that `rounds` reads, and it writes one for each fold. Its rounds
        // are independent, and its caller keeps the arrays alive.
        Thread::run(host, |thread| unsafe {
            rounds(thread, outside.as_ptr(), range.start, range.end, totals.as_mut_ptr())
        })
    })?;
    let total = |(k, &(primitive, kind)): (usize, &(Primitive, Kind))| {
        let parts = partial.iter().map(|totals| Scalar::from_bits(kind, totals[k]));
        parts.fold(primitive.identity(kind).expect("a fold has one"), |total, part| {
            primitive.evaluate(&[total, part])
        })
    };
    Ok(folds.iter().enumerate().map(total).collect())
}

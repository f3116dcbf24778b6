//! Many steps of a [`Stencil`] in one pass over its rows.
//!
//! The steps go back and forth between the old array and the new one's buffer. First each band of rows takes
//! several steps alone, giving up some rows at either side with each. Then the wedges between the bands are
//! filled:
//!
//! ```text
//! step 2   aaaa wwwwwwww bb wwwwwwww cccc
//! step 1   aaaaaa wwww bbbbbb wwww cccccc
//! step 0   aaaaaaaa  bbbbbbbbbb  cccccccc
//! ```

use std::ops::Range;

use cranelift_codegen::ir::{InstBuilder, Value, types};

use super::blocks::{SplitLoop, Written};
use super::function::Emitter;
use crate::runtime::threads::{self, Blocks, WORTH_SHARING};
use crate::runtime::{Array, Failure};
use crate::schedule::{Loop, Stencil, Var};

/// The rows of a band, in both arrays, should fit in a core's own cache.
const BAND_BYTES: usize = 640 << 10;
const MOST_STEPS_AT_ONCE: u64 = 128;

/// A time loop in which one step is being emitted.
#[derive(Clone)]
pub struct Stepping {
    pub stencil: Stencil,
    /// How many steps follow this one, and then how many of them were taken ahead of it.
    pub steps: Value,
}

impl Emitter<'_, '_> {
    pub fn stepping(&mut self, repeat: &Loop, index: Value) -> Option<Stepping> {
        let (stencil, count) = (Stencil::of(repeat, self.variables)?, self.value(repeat.count));
        let left = self.builder.ins().isub(count, index);
        Some(Stepping { stencil, steps: self.builder.ins().iadd_imm_s(left, -1) })
    }

    /// Ahead of a stencil's sweep, takes the old array through as many of the later steps as it can.
    pub fn take_later_steps(&mut self, sweep: &Loop, heading: [Value; 3], outside: &[Var]) {
        let Some(Stepping { stencil, steps }) =
            self.state.stepping.take_if(|stepping| stepping.stencil.sweep == sweep.index)
        else {
            return;
        };
        let (arrays, own) =
            ([stencil.old, stencil.new].map(|array| self.locate(array, outside)), stencil.clone());
        let taken =
            self.with_split_loop(sweep, heading, &[steps], outside, &[types::I64], move |split, steps| {
                Ok([split.take_steps(&own, arrays, steps[0] & !1)?; _])
            });
        self.state.stepping = Some(Stepping { stencil, steps: taken[0] });
    }
}

impl SplitLoop<'_> {
    /// Takes an even number of steps, or none if the arrays do not allow it, and tells how many.
    fn take_steps(&self, stencil: &Stencil, [old, new]: [Written; 2], steps: u64) -> Result<u64, Failure> {
        let (array, patch) = (self.array(old), self.array(new));
        let Some([whole, inside]) =
            (steps > 0).then(|| array.trading_places(&patch, stencil.starts.as_deref())).flatten()
        else {
            return Ok(0);
        };
        let mut backward = self.outside.to_vec();
        for (array, (ty, start)) in [(&whole, old), (&inside, new)] {
            array.lend_words(&mut backward[start..start + Array::word_count(ty.rank())]);
        }
        let reach = stencil.reach.max(1);
        let cached = (BAND_BYTES / (2 * array.bytes().len() / array.extents()[0])) as u64;
        let seats = if self.work.saturating_mul(steps.min(8)) < 2 * WORTH_SHARING {
            1
        } else {
            threads::seats() as u64
        };
        let bands = self
            .count
            .div_ceil(cached.max(16 * reach))
            .next_multiple_of(seats)
            .min(self.count / (4 * reach))
            .max(1);
        // With few bands there are fewer wedges than threads, so those are kept small.
        let deepest = self.count / bands / reach / if bands > 2 * seats { 2 } else { 4 };
        let at_once = deepest.clamp(2, MOST_STEPS_AT_ONCE) & !1;
        let edge = |band: u64| (u128::from(self.count) * u128::from(band) / u128::from(bands)) as u64;
        for done in (0..steps).step_by(at_once as usize) {
            self.host.interrupter.poll()?;
            let pass = |parts: u64, rows: &(dyn Fn(u64, u64) -> Range<u64> + Sync)| {
                Blocks::one_each(parts, seats > 1).run(|_, parts, _| {
                    let steps = itertools::iproduct!(parts, 0..at_once.min(steps - done));
                    steps.into_iter().try_for_each(|(part, step)| {
                        self.run([self.outside, &backward][step as usize % 2], rows(part, step * reach))
                            .map(drop)
                    })
                })
            };
            pass(bands, &|band, lost| {
                edge(band) + if band > 0 { lost } else { 0 }
                    ..edge(band + 1) - if band + 1 < bands { lost } else { 0 }
            })?;
            pass(bands - 1, &|band, lost| edge(band + 1) - lost..edge(band + 1) + lost)?;
        }
        Ok(steps)
    }
}

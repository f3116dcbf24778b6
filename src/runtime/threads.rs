//! Cutting a loop into blocks for threads.
//!
//! The blocks depend on the loop alone, never on the number of threads, so a reduction that combines
//! them in order gives the same bits however many threads there are.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

/// Room for 100,000 calls of a function with a large frame. Only what is used takes memory.
pub const STACK_BYTES: usize = 256 << 20;

/// A loop with less work runs in one block. The unit is roughly one machine operation.
pub const WORTH_SHARING: u64 = 150_000;

const SMALLEST_BLOCK: u64 = WORTH_SHARING / 4;
const LARGEST_BLOCK: u64 = 1 << 24;
const USUAL_BLOCKS: u64 = 64;
const MOST_BLOCKS: u64 = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    rounds: u64,
    length: u64,
}

impl Blocks {
    pub fn new(rounds: u64, work: u64) -> Blocks {
        let wanted =
            (work / SMALLEST_BLOCK).clamp(1, USUAL_BLOCKS).max(work / LARGEST_BLOCK).min(MOST_BLOCKS);
        let length = rounds.div_ceil(wanted).max(1);
        // Whole vectors and cache lines, where that leaves the blocks about as many.
        Blocks { rounds, length: if length > 256 { length.next_multiple_of(64) } else { length } }
    }

    pub fn count(self) -> usize {
        self.rounds.div_ceil(self.length) as usize
    }

    /// Runs each block with its own item of `state`. Of several failures the earliest is reported.
    pub fn run<S: Send, E: Send>(
        self,
        state: &mut [S],
        block: impl Fn(Range<u64>, &mut S) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let failed = AtomicUsize::new(usize::MAX);
        let outcomes = state.par_iter_mut().enumerate().with_max_len(1).map(|(k, state)| {
            if failed.load(Ordering::Relaxed) < k {
                return Ok(());
            }
            let start = k as u64 * self.length;
            block(start..self.rounds.min(start + self.length), state)
                .inspect_err(|_| _ = failed.fetch_min(k, Ordering::Relaxed))
        });
        outcomes.reduce(|| Ok(()), Result::and)
    }
}

/// Stores that bypass the caches are in no order with others. This lets other threads see them.
pub fn finish_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    }
}

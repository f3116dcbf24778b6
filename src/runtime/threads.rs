//! Cutting a loop into blocks for threads.
//!
//! The blocks depend on the loop alone, never on the number of threads, so a reduction that combines
//! them in order gives the same bits however many threads there are.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;

use super::team;
pub use super::team::seats;

/// Room for 100,000 calls of a function with a large frame. Only what is used takes memory.
pub const STACK_BYTES: usize = 256 << 20;

/// A loop with less work runs in one block. The unit is roughly one machine operation.
pub const WORTH_SHARING: u64 = 24_000;

const SMALLEST_BLOCK: u64 = WORTH_SHARING / 2;
const LARGEST_BLOCK: u64 = 1 << 24;
const USUAL_BLOCKS: u64 = 64;
const MOST_BLOCKS: u64 = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    rounds: u64,
    length: u64,
    /// It is over so soon that an early error need not be looked for first.
    is_brief: bool,
}

impl Blocks {
    /// The loop runs best on multiples of `group` rounds, which is a power of two.
    pub fn new(rounds: u64, work: u64, group: u64) -> Blocks {
        let usual = 1 << (work / SMALLEST_BLOCK).clamp(1, USUAL_BLOCKS).ilog2();
        let length = rounds.div_ceil((work / LARGEST_BLOCK).clamp(usual, MOST_BLOCKS)).max(1);
        // Whole groups and cache lines, where that leaves several blocks.
        let unit = if length > 256 { 64 } else { group.min((rounds / 4 + 1).next_power_of_two()) };
        Blocks { rounds, length: length.next_multiple_of(unit), is_brief: work < LARGEST_BLOCK }
    }

    /// For a loop that only moves this many bytes.
    pub fn for_bytes(rounds: usize, bytes: usize) -> Blocks {
        Blocks::new(rounds as u64, bytes as u64 / 8, 1)
    }

    /// A block for each round if they are to be shared, and otherwise one for all.
    pub fn one_each(rounds: u64, is_shared: bool) -> Blocks {
        Blocks { rounds, length: if is_shared { 1 } else { rounds.max(1) }, is_brief: true }
    }

    pub fn count(self) -> usize {
        self.rounds.div_ceil(self.length) as usize
    }

    /// Gives `block` each one's number and rounds, and the seat of its thread. Of several failures the
    /// earliest is reported.
    pub fn run<E: Send>(
        self,
        block: impl Fn(usize, Range<u64>, usize) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let (earliest, failure) = (AtomicUsize::new(usize::MAX), Mutex::new(None));
        team::share(self.count(), self.is_brief, &|number, seat| {
            let start = number as u64 * self.length;
            if number < earliest.load(Ordering::Relaxed)
                && let Err(error) = block(number, start..self.rounds.min(start + self.length), seat)
            {
                let mut failure = failure.lock().unwrap_or_else(PoisonError::into_inner);
                if number < earliest.fetch_min(number, Ordering::Relaxed) {
                    *failure = Some(error);
                }
            }
        });
        failure.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), Err)
    }

    pub fn for_each(self, block: impl Fn(Range<usize>) + Sync) {
        let Ok(()) = self.run::<std::convert::Infallible>(|_, rounds, _| {
            block(rounds.start as usize..rounds.end as usize);
            Ok(())
        });
    }
}

/// Works on each part of a slice, which comes with its position, and does little more than move it.
pub fn in_parts<T: Send>(elements: &mut [T], each: impl Fn(usize, &mut [T]) + Sync) {
    if (size_of_val(elements) as u64) < 8 * WORTH_SHARING {
        return each(0, elements);
    }
    let length = Blocks::for_bytes(elements.len(), size_of_val(elements)).length as usize;
    for_each(elements.chunks_mut(length).enumerate(), |(number, part)| each(number * length, part));
}

/// Hands each item to some thread.
pub fn for_each<T: Send>(items: impl IntoIterator<Item = T>, each: impl Fn(T) + Sync) {
    let items: SmallVec<[Mutex<Option<T>>; USUAL_BLOCKS as usize]> =
        items.into_iter().map(Some).map(Mutex::new).collect();
    team::share(items.len(), true, &|number, _| {
        each(
            items[number].lock().unwrap_or_else(PoisonError::into_inner).take().expect("each task runs once"),
        )
    });
}

/// Stores that bypass the caches are in no order with others. This lets other threads see them.
pub fn finish_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    }
}

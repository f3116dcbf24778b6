//! Running a loop that was split off, block by block, on threads.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use super::services::Thread;
use crate::ir::{Primitive, Sinks};
use crate::runtime::threads::{self, Blocks};
use crate::runtime::{Array, Failure, Host, Kind, Scalar, Ty};

/// Takes the thread, the outer variables, a range of rounds, and where to write the totals of the folds.
pub type Rounds = unsafe extern "C" fn(*mut Thread, *const u64, u64, u64, *mut u64) -> u8;

/// An array that the loop writes: its type, and where its words start among the outer variables.
pub type Written = (Ty, usize);

pub type Totals = [u64; Sinks::MOST];

/// A private copy must be cleared and added up, which takes about this much work for each element.
const WORK_OF_A_COPY: u64 = 8;

/// The function must be one that reads these words, whose arrays its caller keeps alive.
pub struct SplitLoop<'a> {
    pub host: &'a Host,
    pub function: Rounds,
    pub outside: &'a [u64],
    pub count: u64,
    pub work: u64,
    pub group: u64,
}

impl SplitLoop<'_> {
    pub fn run(&self, outside: &[u64], rounds: Range<u64>) -> Result<Totals, Failure> {
        let mut totals = Totals::default();
        // SAFETY: the words are those that the function reads, and it writes one for each fold.
        let code = |thread: *mut Thread| unsafe {
            (self.function)(thread, outside.as_ptr(), rounds.start, rounds.end, totals.as_mut_ptr())
        };
        Thread::run(self.host, code).map(|()| totals)
    }

    fn blocks(&self) -> Blocks {
        Blocks::new(self.count, self.work, self.group)
    }

    /// Combines the totals of the blocks in order.
    pub fn independent(&self, folds: &[(Primitive, Kind)]) -> Result<Totals, Failure> {
        let blocks = self.blocks();
        let partial: SmallVec<[AtomicU64; 128]> =
            (0..blocks.count() * folds.len()).map(|_| AtomicU64::new(0)).collect();
        blocks.run(|number, rounds, _| {
            let (totals, own) =
                (self.run(self.outside, rounds)?, &partial[number * folds.len()..][..folds.len()]);
            own.iter().zip(totals).for_each(|(slot, total)| slot.store(total, Ordering::Relaxed));
            Ok::<_, Failure>(())
        })?;
        let mut totals = Totals::default();
        for (k, &(primitive, kind)) in folds.iter().enumerate() {
            let parts = partial
                .iter()
                .skip(k)
                .step_by(folds.len())
                .map(|part| Scalar::from_bits(kind, part.load(Ordering::Relaxed)));
            let identity = primitive.identity(kind).expect("a fold has one");
            totals[k] = parts.fold(identity, |total, part| primitive.evaluate(&[total, part])).to_bits();
        }
        Ok(totals)
    }

    pub fn array(&self, (ty, start): Written) -> ManuallyDrop<Array> {
        // SAFETY: the words are those of a live array, whose reference is not dropped.
        ManuallyDrop::new(unsafe { Array::from_words(ty, &self.outside[start..]) })
    }

    /// The first thread adds to the arrays themselves, and each other one to zeros of its own.
    pub fn counting(&self, arrays: &[Written]) -> Result<(), Failure> {
        let elements: usize = arrays.iter().map(|&array| self.array(array).size()).sum();
        if (elements * threads::seats()) as u64 > self.work / WORK_OF_A_COPY {
            return self.run(self.outside, 0..self.count).map(drop);
        }
        let copies: Vec<OnceLock<_>> = (0..threads::seats()).map(|_| OnceLock::new()).collect();
        self.blocks().run(|_, rounds, seat| {
            let own = (seat > 0)
                .then(|| copies[seat].get_or_init(|| self.with_zeros(arrays)).as_ref().map_err(Clone::clone));
            self.run(own.transpose()?.map_or(self.outside, |(words, _)| words), rounds).map(drop)
        })?;
        for (_, copies) in copies.into_iter().filter_map(OnceLock::into_inner).flatten() {
            for (&array, copy) in arrays.iter().zip(copies) {
                let (mut array, counts) = (self.array(array), copy.elements::<i64>().expect("it is new"));
                // SAFETY: an array that a loop writes is row-major and not shared.
                let totals = unsafe { array.in_place::<i64>() };
                totals.iter_mut().zip(counts).for_each(|(total, &count)| *total = total.wrapping_add(count));
            }
        }
        Ok(())
    }

    /// The outer variables with zeros in place of these arrays, and those zeros.
    fn with_zeros(&self, arrays: &[Written]) -> crate::diagnostic::Result<(Vec<u64>, Vec<Array>)> {
        let (mut words, mut copies) = (self.outside.to_vec(), vec![]);
        for &(ty, start) in arrays {
            let zeros = Array::zeros(ty.kind, self.array((ty, start)).extents())?;
            zeros.lend_words(&mut words[start..start + Array::word_count(ty.rank())]);
            copies.push(zeros);
        }
        Ok((words, copies))
    }

    /// Round `owner` writes the row that all read. It is tried first: if it changes nothing, no round need
    /// wait for it. Otherwise it is undone, and runs between the rounds before it and those after it.
    pub fn around_pivot(&self, arrays: &[Written], owner: u64, pivot: i64) -> Result<(), Failure> {
        let within = |range: Range<u64>| {
            self.blocks().run(|_, rounds, _| {
                let (start, end) = (rounds.start.max(range.start), rounds.end.min(range.end));
                let parts = [start..end.min(owner), start.max(owner.saturating_add(1))..end];
                parts
                    .into_iter()
                    .filter(|part| !part.is_empty())
                    .try_for_each(|part| self.run(self.outside, part).map(drop))
            })
        };
        if owner >= self.count {
            return within(0..self.count);
        }
        let mut rows: SmallVec<[Array; 2]> =
            arrays.iter().filter_map(|&array| self.array(array).row(&[pivot])).collect();
        let before: SmallVec<[Array; 2]> = rows.iter().map(Array::copy).collect::<Result<_, _>>()?;
        if self.run(self.outside, owner..owner + 1).is_ok()
            && rows.iter().zip(&before).all(|(row, old)| row.bytes() == old.bytes())
        {
            drop(rows);
            return within(0..self.count);
        }
        // SAFETY: the rows are of arrays that the loop writes, and no round is running.
        rows.drain(..)
            .zip(&before)
            .for_each(|(mut row, old)| unsafe { row.in_place::<u8>() }.copy_from_slice(old.bytes()));
        within(0..owner)?;
        self.run(self.outside, owner..owner + 1)?;
        within(owner..self.count)
    }
}

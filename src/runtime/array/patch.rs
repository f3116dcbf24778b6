//! Overwriting a box within an array, as `u[1..end - 1] = f(u)` does.
//!
//! The new elements must all be computed before any is stored. If they are most of the array, they are
//! computed at their final place in a second buffer, and only the frame around them is copied. A time step
//! then alternates between two buffers.

use super::{Array, MAX_RANK, row_major};
use crate::diagnostic::Result;
use crate::runtime::threads::Blocks;

/// The work of computing one element, so that the frame is shared among threads as its inside was.
const WORK_OF_AN_ELEMENT: u64 = 3;

impl Array {
    /// An array that the caller fills and then passes to [`Array::overwritten`].
    pub(crate) fn unfilled_patch(&self, starts: &[usize], extents: &[usize]) -> Result<Array> {
        let is_most = || 4 * extents.iter().product::<usize>() > 3 * self.size();
        if !(self.holds(starts, extents) && self.is_row_major() && is_most()) {
            return Array::unfilled(self.kind, extents, 1);
        }
        Ok(Array::unfilled(self.kind, &self.extents, 1)?.into_box(starts, extents))
    }

    /// Nothing changes unless the whole patch is within bounds.
    pub fn overwritten(mut self, patch: Array, starts: &[usize]) -> Result<Array> {
        if patch.size() == 0 || patch.kind != self.kind || !self.holds(starts, &patch.extents) {
            return Ok(self);
        }
        if self.is_row_major() && patch.lies_within(&self, starts) {
            let (extents, data) = (patch.extents.clone(), patch.data.wrapping_sub(self.offset(starts)));
            let whole = Array { data, extents: self.extents.clone(), ..patch };
            self.copy_frame(&whole, starts, &extents);
            return Ok(whole);
        }
        self.make_writable()?;
        let (patch, first) = (patch.row_major()?, self.offset(starts));
        let length = patch.extents[patch.extents.len() - 1] * self.kind.size();
        Blocks::for_bytes(patch.bytes().len() / length, patch.bytes().len()).for_each(|runs| {
            for run in runs {
                let (target, source) =
                    (self.first_byte().cast_mut(), &patch.bytes()[run * length..][..length]);
                // SAFETY: the run lies within the array, whose buffer is not shared, and no two runs overlap.
                unsafe {
                    target
                        .add(first + self.run_offset(run, &patch.extents))
                        .copy_from_nonoverlapping(source.as_ptr(), length)
                }
            }
        });
        Ok(self)
    }

    /// Readies this array and a patch for a step the other way: returns the whole that the patch lies in,
    /// with this array's frame, and the patch's box of this array. Both only borrow. Without `starts` the
    /// patch must be a whole array like this one.
    pub(crate) fn trading_places(&self, patch: &Array, starts: Option<&[usize]>) -> Option<[Array; 2]> {
        let starts =
            starts.or((patch.extents == self.extents).then(|| &[0; MAX_RANK][..self.extents.len()]))?;
        let is_ready = self.is_writable() && patch.size() > 0 && self.holds(starts, &patch.extents);
        (is_ready && patch.lies_within(self, starts)).then(|| {
            // SAFETY: both buffers have room for these extents, and the caller holds them.
            let [own, whole] = [self.data, patch.data.wrapping_sub(self.offset(starts))]
                .map(|data| unsafe { Array::borrowed(self.kind, &self.extents, data) });
            self.copy_frame(&whole, starts, &patch.extents);
            [whole, own.into_box(starts, &patch.extents)]
        })
    }

    fn holds(&self, starts: &[usize], extents: &[usize]) -> bool {
        let fits =
            |(&start, &extent, &whole): (&usize, &usize, &usize)| start <= whole && extent <= whole - start;
        starts.len() == self.extents.len()
            && extents.len() == starts.len()
            && itertools::izip!(starts, extents, &self.extents).all(fits)
    }

    /// In bytes, in a row-major array.
    fn offset(&self, index: &[usize]) -> usize {
        index.iter().zip(&self.strides).map(|(&i, &stride)| i * stride as usize).sum::<usize>()
            * self.kind.size()
    }

    /// From the first element of a box to that of one of its rows, which are counted through all its axes.
    fn run_offset(&self, mut run: usize, extents: &[usize]) -> usize {
        let mut elements = 0;
        for axis in (1..extents.len() - 1).rev() {
            elements += run % extents[axis] * self.strides[axis] as usize;
            run /= extents[axis];
        }
        (elements + run * self.strides[0] as usize) * self.kind.size()
    }

    fn into_box(self, starts: &[usize], extents: &[usize]) -> Array {
        Array { data: self.data.wrapping_add(self.offset(starts)), extents: extents.into(), ..self }
    }

    /// Whether this is that box of an array like `model`, in a buffer that it has to itself.
    fn lies_within(&self, model: &Array, starts: &[usize]) -> bool {
        self.strides == row_major(&model.extents)
            && self.buffer.as_ref().is_some_and(|buffer| {
                let has_room = buffer.capacity() >= model.size() * model.kind.size();
                has_room
                    && buffer.is_unique()
                    && buffer.data().wrapping_add(model.offset(starts)) == self.data
            })
    }

    /// Copies what lies between the rows of a box to an array of the same shape, which is not shared.
    fn copy_frame(&self, target: &Array, starts: &[usize], extents: &[usize]) {
        let (bytes, first, row) = (self.bytes(), self.offset(starts), extents[extents.len() - 1]);
        let runs = extents.iter().product::<usize>() / row;
        let start_of =
            |run: usize| if run < runs { first + self.run_offset(run, extents) } else { bytes.len() };
        let copy = |gap: std::ops::Range<usize>| {
            // SAFETY: the target has as many bytes, and no two gaps overlap.
            unsafe {
                target
                    .first_byte()
                    .cast_mut()
                    .add(gap.start)
                    .copy_from_nonoverlapping(bytes[gap.clone()].as_ptr(), gap.len())
            }
        };
        copy(0..first);
        Blocks::new(runs as u64, (runs * row) as u64 * WORK_OF_AN_ELEMENT, 1).for_each(|runs| {
            runs.for_each(|run| copy(start_of(run) + row * self.kind.size()..start_of(run + 1)))
        });
    }
}

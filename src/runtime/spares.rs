//! Released buffers that are kept for the next array, so that a loop's temporaries are made only once and
//! their pages are not faulted in again.
//!
//! Each thread keeps a few small ones. Large ones are kept for the whole process, but never so many that
//! they add more than [`SLACK`] to the most memory that its arrays have needed at once.

use std::cell::RefCell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Buffer;

const LARGE: usize = 128 << 10;
const SLACK: usize = 16 << 20;
const MOST_SMALL: usize = 16;
const MOST_LARGE: usize = 64;

thread_local! {
    static SMALL: RefCell<Small> = const { RefCell::new(Small(Vec::new())) };
}

static SHARED: Mutex<Large> = Mutex::new(Large { buffers: Vec::new(), kept: 0, in_use: 0, most_in_use: 0 });

/// The oldest is first, in both.
struct Small(Vec<Buffer>);

struct Large {
    buffers: Vec<Buffer>,
    /// In bytes.
    kept: usize,
    in_use: usize,
    most_in_use: usize,
}

fn large() -> MutexGuard<'static, Large> {
    SHARED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A spare with about this capacity, or else a new buffer.
pub fn take(capacity: usize) -> Option<Buffer> {
    if capacity >= LARGE {
        return large().take(capacity);
    }
    let spare = SMALL.try_with(|small| small.borrow_mut().take(capacity)).ok().flatten();
    spare.or_else(|| Buffer::allocate(capacity))
}

/// Takes the last reference to a buffer.
pub fn keep(buffer: Buffer) {
    if buffer.capacity() >= LARGE {
        return large().keep(buffer);
    }
    let mut surplus = Some(buffer);
    _ = SMALL.try_with(|small| surplus = surplus.take().and_then(|buffer| small.borrow_mut().keep(buffer)));
    surplus.into_iter().for_each(Buffer::free);
}

/// Gives the large spares back to the system, ahead of a pause or of work whose memory is not in arrays.
pub fn release_spares() {
    let mut large = large();
    large.shrink_to(SLACK);
    large.most_in_use = large.in_use;
}

impl Small {
    fn take(&mut self, capacity: usize) -> Option<Buffer> {
        let position = self.0.iter().rposition(|buffer| buffer.capacity() == capacity)?;
        Some(self.0.remove(position))
    }

    /// Returns the one for which there is no more room.
    fn keep(&mut self, buffer: Buffer) -> Option<Buffer> {
        self.0.push(buffer);
        (self.0.len() > MOST_SMALL).then(|| self.0.remove(0))
    }
}

impl Drop for Small {
    fn drop(&mut self) {
        self.0.drain(..).for_each(Buffer::free);
    }
}

impl Large {
    fn take(&mut self, capacity: usize) -> Option<Buffer> {
        let fits = |buffer: &Buffer| {
            (capacity..=capacity + (capacity / 8).min(SLACK / 4)).contains(&buffer.capacity())
        };
        let buffer = match self.buffers.iter().rposition(fits) {
            Some(position) => self.remove(position),
            None => {
                self.shrink_to(self.most_in_use.saturating_sub(self.in_use.saturating_add(capacity)) + SLACK);
                Buffer::allocate(capacity)?
            }
        };
        self.in_use += buffer.capacity();
        self.most_in_use = self.most_in_use.max(self.in_use);
        Some(buffer)
    }

    fn keep(&mut self, buffer: Buffer) {
        self.in_use -= buffer.capacity();
        self.kept += buffer.capacity();
        self.buffers.push(buffer);
        if self.buffers.len() > MOST_LARGE {
            self.remove(0).free();
        }
    }

    fn remove(&mut self, position: usize) -> Buffer {
        self.kept -= self.buffers[position].capacity();
        self.buffers.remove(position)
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.kept > bytes {
            self.remove(0).free();
        }
    }
}

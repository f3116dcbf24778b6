//! Reference-counted storage for arrays, shared by Rust and compiled code.

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering, fence};

/// Elements start at a multiple of this, a cache line.
const ALIGNMENT: usize = 64;

/// Sits directly before the elements. Compiled code reads `count` and `capacity`.
#[repr(C, align(64))]
struct Header {
    count: AtomicUsize,
    capacity: usize,
    allocation: *mut u8,
}

/// One counted reference to a block of bytes.
#[derive(Debug)]
#[repr(transparent)]
pub struct Buffer(NonNull<Header>);

// SAFETY: the count is atomic, and the bytes are written only through the sole reference.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// From the address of a buffer to that of its first byte.
    pub const DATA_OFFSET: usize = size_of::<Header>();
    pub const COUNT_OFFSET: usize = std::mem::offset_of!(Header, count);
    pub const CAPACITY_OFFSET: usize = std::mem::offset_of!(Header, capacity);

    /// At least `bytes` of storage whose contents are arbitrary, or `None` if memory is short.
    pub fn new(bytes: usize) -> Option<Buffer> {
        let capacity = bytes.checked_next_multiple_of(ALIGNMENT)?;
        let spare = SPARES.try_with(|spares| spares.borrow_mut().take(capacity)).ok().flatten();
        spare.or_else(|| Buffer::allocate(capacity))
    }

    /// Aligns by hand: the system's aligned allocation is slower, and fragments the heap.
    fn allocate(capacity: usize) -> Option<Buffer> {
        // SAFETY: the layout is not empty, and it leaves room to align the header and elements.
        unsafe {
            let allocation = NonNull::new(alloc::alloc(layout(capacity)?))?;
            let header = allocation.add(allocation.align_offset(ALIGNMENT)).cast();
            header.write(Header { count: AtomicUsize::new(1), capacity, allocation: allocation.as_ptr() });
            Some(Buffer(header))
        }
    }

    fn header(&self) -> &Header {
        // SAFETY: the header lives while any reference is counted.
        unsafe { self.0.as_ref() }
    }

    pub fn data(&self) -> *mut u8 {
        self.0.as_ptr().cast::<u8>().wrapping_add(Buffer::DATA_OFFSET)
    }

    pub fn capacity(&self) -> usize {
        self.header().capacity
    }

    pub fn is_unique(&self) -> bool {
        self.header().count.load(Ordering::Acquire) == 1
    }

    fn free(self) {
        let Header { capacity, allocation, .. } = *self.header();
        std::mem::forget(self);
        // SAFETY: that was the last reference, and `allocate` made the block with this layout.
        unsafe { alloc::dealloc(allocation, layout(capacity).expect("it was allocated")) }
    }
}

fn layout(capacity: usize) -> Option<Layout> {
    Layout::from_size_align(capacity.checked_add(Buffer::DATA_OFFSET + ALIGNMENT)?, align_of::<u64>()).ok()
}

impl Clone for Buffer {
    fn clone(&self) -> Buffer {
        self.header().count.fetch_add(1, Ordering::Relaxed);
        Buffer(self.0)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let count = &self.header().count;
        if !self.is_unique() && count.fetch_sub(1, Ordering::Release) != 1 {
            return;
        }
        fence(Ordering::Acquire);
        count.store(1, Ordering::Relaxed);
        if SPARES.try_with(|spares| spares.borrow_mut().keep(Buffer(self.0))).is_err() {
            Buffer(self.0).free();
        }
    }
}

thread_local! {
    static SPARES: RefCell<Spares> = const { RefCell::new(Spares { buffers: Vec::new(), bytes: 0 }) };
}

/// The buffers that this thread released last, so that a loop's temporaries are made only once.
struct Spares {
    buffers: Vec<Buffer>,
    bytes: usize,
}

impl Spares {
    const MOST: usize = 16;
    const MOST_BYTES: usize = 24 << 20;

    fn take(&mut self, capacity: usize) -> Option<Buffer> {
        let position = self.buffers.iter().rposition(|buffer| buffer.capacity() == capacity)?;
        self.bytes -= capacity;
        Some(self.buffers.remove(position))
    }

    fn keep(&mut self, buffer: Buffer) {
        if buffer.capacity() > Spares::MOST_BYTES {
            return buffer.free();
        }
        self.bytes += buffer.capacity();
        self.buffers.push(buffer);
        while self.buffers.len() > Spares::MOST || self.bytes > Spares::MOST_BYTES {
            let oldest = self.buffers.remove(0);
            self.bytes -= oldest.capacity();
            oldest.free();
        }
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        self.buffers.drain(..).for_each(Buffer::free);
    }
}

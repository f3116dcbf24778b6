//! Reference-counted storage for arrays, shared by Rust and compiled code.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering, fence};

use super::spares;

/// Elements start at a multiple of this, a cache line.
const ALIGNMENT: usize = 64;
const PAGE: usize = 4096;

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
        spares::take(bytes.checked_next_multiple_of(ALIGNMENT)?)
    }

    /// Aligns by hand: the system's aligned allocation is slower, and fragments the heap.
    pub(super) fn allocate(capacity: usize) -> Option<Buffer> {
        // SAFETY: the layout is not empty, and it leaves room to align the header and elements.
        unsafe {
            let allocation = NonNull::new(alloc::alloc(layout(capacity)?))?;
            ask_for_huge_pages(allocation.as_ptr(), capacity);
            let skipped = colour().wrapping_sub(allocation.addr().get()) % leeway(capacity);
            let header = allocation.add(skipped).cast();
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

    pub(super) fn free(self) {
        let Header { capacity, allocation, .. } = *self.header();
        std::mem::forget(self);
        // SAFETY: that was the last reference, and `allocate` made the block with this layout.
        unsafe { alloc::dealloc(allocation, layout(capacity).expect("it was allocated")) }
    }
}

/// The system starts all large blocks at one offset in a page. But a load waits for any recent store with
/// its offset, so a loop from one such array into another would stall. These offsets are spread evenly.
fn colour() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(25 * ALIGNMENT, Ordering::Relaxed)
}

/// How far into its block a buffer may start.
fn leeway(capacity: usize) -> usize {
    if capacity >= 16 * PAGE { PAGE } else { ALIGNMENT }
}

fn layout(capacity: usize) -> Option<Layout> {
    Layout::from_size_align(capacity.checked_add(Buffer::DATA_OFFSET + leeway(capacity))?, align_of::<u64>())
        .ok()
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
        spares::keep(Buffer(self.0));
    }
}

/// They take hundreds of times fewer faults, and spare the processor's table of pages.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    if bytes >= 2 * HUGE_PAGE {
        let skipped = start.align_offset(HUGE_PAGE);
        let length = (bytes - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the advice changes no contents, and it may be refused.
        unsafe { libc::madvise(start.wrapping_add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages(_: *mut u8, _: usize) {}

//! Recursion over inputs of any depth.

/// Runs one level of a recursion, on a new stack segment if this one is nearly used up.
#[inline]
pub fn deeper<R>(step: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(256 << 10, 8 << 20, step)
}

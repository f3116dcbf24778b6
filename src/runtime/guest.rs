//! Running compiled code on a thread that belongs to the embedding program.
//!
//! rayon shares work in the pool of the current thread, and such a thread has none of ours. So it names its
//! session's pool for the length of a call, and whatever is large enough to share goes there.

use std::cell::Cell;
use std::ptr;

use rayon::ThreadPool;

thread_local! {
    static POOL: Cell<*const ThreadPool> = const { Cell::new(ptr::null()) };
}

/// Makes the call as a guest of this pool.
#[inline]
pub fn of<T>(pool: &ThreadPool, call: impl FnOnce() -> T) -> T {
    struct Restore(*const ThreadPool);
    impl Drop for Restore {
        fn drop(&mut self) {
            POOL.set(self.0);
        }
    }
    let _restore = Restore(POOL.replace(pool));
    call()
}

pub fn thread_count() -> usize {
    with_pool(|pool| pool.map_or_else(rayon::current_num_threads, ThreadPool::current_num_threads))
}

pub fn spawn(job: impl FnOnce() + Send + 'static) {
    with_pool(|pool| match pool {
        Some(pool) => pool.spawn(job),
        None => rayon::spawn(job),
    })
}

/// Runs one of rayon's sorts, which stay on their thread if there are few elements.
pub fn sort<T: Send>(elements: usize, sort: impl FnOnce() -> T + Send) -> T {
    const MOST_UNSHARED: usize = 2000;
    with_pool(|pool| match pool {
        Some(pool) if elements > MOST_UNSHARED => pool.install(sort),
        _ => sort(),
    })
}

fn with_pool<T>(work: impl FnOnce(Option<&ThreadPool>) -> T) -> T {
    // SAFETY: the pointer is set only while `of` borrows the pool.
    work(unsafe { POOL.get().as_ref() })
}

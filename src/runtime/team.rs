//! Sharing numbered tasks among threads, within a microsecond.
//!
//! Waking a thread of the pool takes longer than many loops do. So a helper, once it has been called, waits
//! a little for the next job before it returns to the pool. Each thread starts on the same share of every
//! job, whose data its cache may still hold, and then takes tasks from the far end of the others' shares.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use super::guest;

/// How long a helper waits for another job.
const PATIENCE: Duration = Duration::from_micros(300);

/// A longer wait lets other threads run, in case there are more of them than cores.
const BUSY_WAIT: Duration = Duration::from_micros(20);

/// Takes the number of a task, and the seat of the thread that runs it.
pub type Task<'a> = dyn Fn(usize, usize) + Sync + 'a;

thread_local! {
    static TEAM: RefCell<Option<Arc<Team>>> = const { RefCell::new(None) };
    static IS_WORKING: Cell<bool> = const { Cell::new(false) };
    static WENT_BACKWARD: Cell<bool> = const { Cell::new(true) };
}

/// Its leader, the thread that it belongs to, has seat 0.
struct Team {
    /// Null between jobs. It lives until it has been withdrawn and has no visitors.
    job: Alone<(AtomicPtr<Job<'static>>, AtomicUsize)>,
    visitors: Alone<AtomicUsize>,
    /// The tasks that each seat has left: the first in the low half, and the end in the high half.
    shares: Vec<Alone<AtomicU64>>,
    is_taken: Vec<AtomicBool>,
}

/// On cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Alone<T>(T);

struct Job<'a> {
    task: &'a Task<'a>,
    goes_backward: bool,
    has_panicked: AtomicBool,
}

/// How many threads [`share`] may use here. Within a task it uses only that task's.
pub fn seats() -> usize {
    if IS_WORKING.get() { 1 } else { guest::thread_count() }
}

/// Runs each task once. With `may_turn`, every other job goes through the shares backward, and so starts
/// with what the last one left in the cache.
pub fn share(tasks: usize, may_turn: bool, task: &Task) {
    if tasks < 2 || seats() == 1 {
        return (0..tasks).for_each(|number| task(number, 0));
    }
    let goes_backward = may_turn && !WENT_BACKWARD.get();
    WENT_BACKWARD.set(goes_backward);
    let job = Job { task, goes_backward, has_panicked: AtomicBool::new(false) };
    // A guest may call into sessions with different numbers of threads.
    let kept = TEAM.take().filter(|team| team.shares.len() == seats());
    let team = kept.unwrap_or_else(|| Arc::new(Team::new(seats())));
    team.lead(tasks, &job);
    TEAM.set(Some(team));
    assert!(!job.has_panicked.into_inner(), "a task has panicked");
}

impl Team {
    fn new(seats: usize) -> Team {
        Team {
            job: Alone::default(),
            visitors: Alone::default(),
            shares: (0..seats).map(|_| Alone::default()).collect(),
            is_taken: (0..seats).map(|_| AtomicBool::new(false)).collect(),
        }
    }

    fn lead(self: &Arc<Team>, tasks: usize, job: &Job) {
        let (seats, (posted, serial)) = (self.shares.len().min(tasks), &self.job.0);
        for (seat, Alone(share)) in self.shares[..seats].iter().enumerate() {
            let [first, end] = [seat, seat + 1].map(|seat| (tasks * seat / seats) as u64);
            share.store(end << 32 | first, Relaxed);
        }
        super::threads::finish_streaming();
        posted.store(std::ptr::from_ref(job).cast_mut().cast(), SeqCst);
        serial.fetch_add(1, SeqCst);
        for seat in (1..seats).filter(|&seat| !self.is_taken[seat].load(Relaxed)) {
            self.is_taken[seat].store(true, Relaxed);
            let team = self.clone();
            guest::spawn(move || team.help(seat));
        }
        self.work(job, 0);
        posted.store(std::ptr::null_mut(), SeqCst);
        while !wait_until(|| self.visitors.0.load(SeqCst) == 0) {
            std::thread::sleep(BUSY_WAIT);
        }
    }

    fn help(self: Arc<Team>, seat: usize) {
        // If no other thread was free, the pool hands this to the leader once that has nothing else to do.
        let is_leader = TEAM.with_borrow(|own| own.as_ref().is_some_and(|own| Arc::ptr_eq(own, &self)));
        let ((posted, serial), mut seen) = (&self.job.0, 0);
        while !is_leader && !IS_WORKING.get() && wait_until(|| serial.load(Relaxed) != seen) {
            seen = serial.load(Relaxed);
            self.visitors.0.fetch_add(1, SeqCst);
            // SAFETY: the leader keeps a job alive while it is posted, and then until its visitors have left.
            if let Some(job) = unsafe { posted.load(SeqCst).as_ref() } {
                self.work(job, seat);
            }
            self.visitors.0.fetch_sub(1, SeqCst);
        }
        self.is_taken[seat].store(false, Relaxed);
    }

    fn work(&self, job: &Job, seat: usize) {
        IS_WORKING.set(true);
        let all = AssertUnwindSafe(|| {
            for owner in (seat..self.shares.len()).chain(0..seat) {
                while let Some(number) = self.claim(owner, (owner == seat) == job.goes_backward) {
                    (job.task)(number, seat);
                }
            }
        });
        if catch_unwind(all).is_err() {
            job.has_panicked.store(true, Relaxed);
            self.shares.iter().for_each(|Alone(share)| share.store(0, Relaxed));
        }
        IS_WORKING.set(false);
    }

    fn claim(&self, owner: usize, from_the_end: bool) -> Option<usize> {
        let halves = |share: u64| (share & 0xffff_ffff, share >> 32);
        let take = |share: u64| {
            let (first, end) = halves(share);
            (first < end).then(|| if from_the_end { share - (1 << 32) } else { share + 1 })
        };
        let (first, end) = halves(self.shares[owner].0.try_update(Relaxed, Relaxed, take).ok()?);
        Some(if from_the_end { end - 1 } else { first } as usize)
    }
}

/// Tells whether the condition came to hold in time.
fn wait_until(holds: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..32 {
            if holds() {
                return true;
            }
            std::hint::spin_loop();
        }
        match start.get_or_insert_with(Instant::now).elapsed() {
            waited if waited > PATIENCE => return false,
            waited if waited > BUSY_WAIT => std::thread::yield_now(),
            _ => {}
        }
    }
}

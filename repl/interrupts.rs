//! What Ctrl-C does.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use whisk::runtime::Interrupter;

/// The exit status after Ctrl-C.
pub const STATUS: u8 = 130;

/// Two quick presses are one impatient request, and must not cost the session.
const GRACE: Duration = Duration::from_secs(2);

static IS_READING: AtomicBool = AtomicBool::new(false);

/// Ctrl-C asks the program to stop. If it has not within two seconds, another ends the process.
pub fn watch(interrupter: Interrupter) {
    let mut asked = Instant::now();
    // Without a handler Ctrl-C ends the process, which is no reason to refuse to run.
    _ = ctrlc::set_handler(move || {
        if !interrupter.interrupt() {
            asked = Instant::now();
        }
        if asked.elapsed() > GRACE || IS_READING.load(Ordering::SeqCst) {
            std::process::exit(STATUS.into());
        }
    });
}

/// Waits for input. Nothing polls meanwhile and no output is pending, so Ctrl-C ends the process at once.
pub fn while_reading<T>(read: impl FnOnce() -> T) -> T {
    IS_READING.store(true, Ordering::SeqCst);
    let input = read();
    IS_READING.store(false, Ordering::SeqCst);
    input
}

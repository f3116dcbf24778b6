//! A spinner with the elapsed time, for work that has printed nothing for a second.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);
const FACES: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const ERASE_LINE: &str = "\r\x1b[K";

/// The terminal's last line, which the spinner and the program's output take in turns.
struct Line {
    has_spinner: bool,
    has_new_output: bool,
    is_unfinished: bool,
}

static LINE: Mutex<Line> =
    Mutex::new(Line { has_spinner: false, has_new_output: false, is_unfinished: false });

fn line() -> MutexGuard<'static, Line> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Line {
    fn erase_spinner(&mut self) {
        if std::mem::take(&mut self.has_spinner) {
            _ = io::stderr().write_all(ERASE_LINE.as_bytes());
        }
    }
}

/// Does some work, with a spinner if messages go to a terminal.
pub fn during<T>(work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() || crate::style::is_dumb_terminal() {
        return work();
    }
    let (running, ended) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || spin(|| ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout)));
        let _running = running;
        work()
    })
}

fn spin(is_still_running: impl Fn() -> bool) {
    let start = Instant::now();
    let mut last_output = start;
    for face in FACES.into_iter().cycle().take_while(|_| is_still_running()) {
        let mut line = line();
        if std::mem::take(&mut line.has_new_output) || line.is_unfinished {
            last_output = Instant::now();
        } else if last_output.elapsed() >= PATIENCE {
            line.has_spinner = true;
            let text =
                format!("{ERASE_LINE}{face} {:.1} s  (Ctrl-C to stop) ", start.elapsed().as_secs_f64());
            _ = io::stderr().write_all(text.as_bytes());
        }
    }
    line().erase_spinner();
}

/// The standard output, where that is a terminal that the spinner may be on.
pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut line = line();
        line.erase_spinner();
        (line.has_new_output, line.is_unfinished) = (true, !bytes.ends_with(b"\n"));
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

//! The `whisk` command.

mod cli;
mod commands;
mod prompt;
mod report;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use cli::{Cli, Command, Shared};
use report::Reporter;
use whisk::diagnostic::{Cause, Error, Result};
use whisk::session::{Mode, Session, Timing, read_source};

const INTERRUPTED: u8 = 130;

fn main() -> ExitCode {
    let (command, shared) = Cli::read();
    let reporter = Reporter::new(shared.color);
    if let Command::Check { files } = &command {
        let statuses = files
            .iter()
            .map(|file| with_session(&shared, &reporter, true, |session| session.check_file(file)));
        return statuses.max().unwrap_or(0).into();
    }
    let (is_silent, mut has_failed) =
        (matches!(command, Command::Show { .. } | Command::Bench { .. }), false);
    let status = with_session(&shared, &reporter, is_silent, |session| {
        watch_for_interrupts(session);
        match &command {
            Command::Repl => prompt::run(session, &reporter).map(|succeeded| has_failed = !succeeded),
            other => perform(session, other, &shared),
        }
    });
    status.max(has_failed.into()).into()
}

/// Works in a session with the options of the command line, and returns the exit status.
fn with_session(
    shared: &Shared,
    reporter: &Reporter,
    is_silent: bool,
    work: impl FnOnce(&mut Session) -> Result<()>,
) -> u8 {
    let output: Box<dyn Write + Send> = match is_silent {
        true => Box::new(io::sink()),
        false if io::stdout().is_terminal() => Box::new(io::stdout()),
        false => Box::new(BufWriter::new(io::stdout())),
    };
    let mut session = match Session::new(shared.options(), output) {
        Ok(session) => session,
        Err(error) => return reporter.fail(&error, &Default::default()),
    };
    let outcome = shared.configure(&mut session).and_then(|()| work(&mut session));
    reporter.conclude(&mut session, outcome)
}

fn perform(session: &mut Session, command: &Command, shared: &Shared) -> Result<()> {
    match command {
        Command::Run { file, params } => {
            params.iter().for_each(|(name, value)| session.override_param(name, value));
            run_script(session, file, Mode::Batch)?;
        }
        Command::Eval(code) => session.run_text("<code>", code, Mode::Batch)?,
        Command::Show { file, call, stage, json } => {
            run_script(session, file, Mode::Keep)?;
            say(&if *json { session.report(call)?.to_string() } else { session.show(call, *stage)? })?;
        }
        Command::Bench { file, call, json } => {
            run_script(session, file, Mode::Keep)?;
            say(&timing(session.bench(call, Duration::from_secs(1))?, *json))?;
        }
        Command::Repl | Command::Check { .. } => unreachable!("these have sessions of their own"),
    }
    shared.refuse_unknown_rules(session)
}

fn run_script(session: &mut Session, file: &Path, mode: Mode) -> Result<()> {
    if file != Path::new("-") {
        return session.run_file(file, mode);
    }
    let text = read_source(io::stdin())
        .map_err(|why| Error::new(format!("cannot read the standard input: {why}")))?;
    session.run_text("<stdin>", &text, mode)
}

fn timing(Timing { compile, least, median, runs }: Timing, as_json: bool) -> String {
    let milliseconds = |time: Duration| time.as_secs_f64() * 1e3;
    match as_json {
        true => serde_json::json!({ "compile_ms": milliseconds(compile), "min_ms": milliseconds(least), "median_ms": milliseconds(median), "runs": runs }).to_string(),
        false => format!("compiled in {compile:.2?}; least {least:.2?} and median {median:.2?} of {runs} runs"),
    }
}

/// Writes a result, without the panic of `println!` when nobody reads it.
fn say(text: &str) -> Result<()> {
    writeln!(io::stdout(), "{}", text.trim_end())
        .map_err(|why| Error::of(Cause::ClosedOutput, why.to_string()))
}

/// The first Ctrl-C asks the program to stop. A second one, before it has, ends the process.
fn watch_for_interrupts(session: &Session) {
    let interrupter = session.interrupter();
    // Without a handler Ctrl-C ends the process, which is no reason to refuse to run.
    _ = ctrlc::set_handler(move || {
        if interrupter.interrupt() {
            std::process::exit(INTERRUPTED.into());
        }
    });
}

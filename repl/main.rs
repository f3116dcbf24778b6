//! The `whisk` command.

mod cli;
mod commands;
mod editor;
mod inputs;
mod interrupts;
mod pictures;
mod prompt;
mod report;
mod spinner;
mod style;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use cli::{Cli, Command, Shared};
use report::Reporter;
use whisk::session::{Timing, read_source};
use whisk::{Error, Mode, Result, Session};

fn main() -> ExitCode {
    let (command, shared) = Cli::read();
    let reporter = Reporter::new(shared.color);
    let status = match &command {
        Command::Check { files } => {
            let check = |file: &PathBuf| with_session(&shared, &reporter, true, |s| check_script(s, file));
            files.iter().map(check).max().unwrap_or(0)
        }
        Command::Repl => {
            let mut status = 0;
            let outcome = with_session(&shared, &reporter, false, |session| {
                interrupts::watch(session.interrupter());
                prompt::run(session, &shared, &reporter).map(|worst| status = worst)
            });
            outcome.max(status)
        }
        _ => {
            let is_silent = matches!(command, Command::Show { .. } | Command::Bench { .. });
            with_session(&shared, &reporter, is_silent, |session| {
                interrupts::watch(session.interrupter());
                perform(session, &command, &shared)
            })
        }
    };
    status.into()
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
        false if io::stdout().is_terminal() => Box::new(spinner::Stdout),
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
            params.apply(session);
            run_script(session, file, Mode::Batch)?;
        }
        Command::Eval { code, params } => {
            params.apply(session);
            session.run_text("<code>", code, Mode::Batch)?;
        }
        Command::Show { file, call, params, stage, json } => {
            params.apply(session);
            run_script(session, file, Mode::Keep)?;
            say(&if *json { session.report(call)?.to_string() } else { session.show(call, *stage)? })?;
        }
        Command::Bench { file, call, params, json } => {
            params.apply(session);
            run_script(session, file, Mode::Keep)?;
            say(&timing(session.bench(call, Duration::from_secs(1))?, *json))?;
        }
        Command::Completions { shell } => say(&Cli::completions(*shell))?,
        Command::Repl | Command::Check { .. } => unreachable!("these have sessions of their own"),
    }
    shared.refuse_unknown_rules(session)
}

fn run_script(session: &mut Session, file: &Path, mode: Mode) -> Result<()> {
    match file == Path::new("-") {
        true => session.run_text("<stdin>", &standard_input()?, mode),
        false => session.run_file(file, mode),
    }
}

fn check_script(session: &mut Session, file: &Path) -> Result<()> {
    match file == Path::new("-") {
        true => session.check_text("<stdin>", &standard_input()?),
        false => session.check_file(file),
    }
}

fn standard_input() -> Result<String> {
    interrupts::while_reading(|| read_source(io::stdin()))
        .map_err(|why| Error::new(format!("cannot read the standard input: {why}")))
}

fn timing(Timing { compile, least, median, runs }: Timing, as_json: bool) -> String {
    if !as_json {
        return format!(
            "compiled in {compile:.2?}; least {least:.2?} and median {median:.2?} of {runs} runs"
        );
    }
    let milliseconds = |time: Duration| time.as_nanos() as f64 / 1e6;
    let object = serde_json::json!({
        "compile_ms": milliseconds(compile),
        "min_ms": milliseconds(least),
        "median_ms": milliseconds(median),
        "runs": runs,
    });
    object.to_string()
}

/// Writes a result, without the panic of `println!` when nobody reads it.
fn say(text: &str) -> Result<()> {
    writeln!(io::stdout(), "{}", text.trim_end()).map_err(|why| Error::of_output(&why))
}

//! The command line.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{Args, ColorChoice, CommandFactory, Parser, Subcommand};
use whisk::diagnostic::{Cause, Error, Result, nearest};
use whisk::runtime::Width;
use whisk::session::{Engine, Options, Session, Stage};

const USAGE: &str = "whisk [OPTIONS] [FILE [NAME=VALUE]...]
       whisk [OPTIONS] -e CODE [NAME=VALUE]...
       whisk [OPTIONS] COMMAND";

const EXAMPLES: &str = "Examples:
  whisk                           start the REPL
  whisk sim.wk n=500              run a script, overriding its `param n`
  whisk -e 'sum((1..=100) ^ 2)'   print the value of an expression
  whisk show sim.wk 'step(u)'     print the program that a call compiles to
  whisk bench sim.wk 'step(u)'    time a call";

/// An optimizing compiler and REPL for numeric programs
#[derive(Parser)]
#[command(name = "whisk", version, override_usage = USAGE, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// A script to run, as `whisk run` does
    file: Option<PathBuf>,
    /// Values for the script's `param`s
    #[arg(value_name = "NAME=VALUE")]
    params: Vec<String>,
    /// Run CODE as a script, which prints its value
    #[arg(short = 'e', value_name = "CODE", allow_hyphen_values = true)]
    code: Option<String>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a script; `-` is the standard input
    Run {
        file: PathBuf,
        /// Values for the script's `param`s
        #[arg(value_name = "NAME=VALUE", value_parser = name_and_value)]
        params: Vec<(String, String)>,
    },
    /// Parse scripts, resolve their names and test their rules, without running them
    Check {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Run a script silently, then show what a call compiles to
    Show {
        file: PathBuf,
        /// Such as 'f(x, 3)'
        #[arg(allow_hyphen_values = true)]
        call: String,
        #[arg(long, value_enum, default_value_t)]
        stage: Stage,
        /// Print counts of loops, operations and rules instead
        #[arg(long)]
        json: bool,
    },
    /// Run a script silently, then time a call
    Bench {
        file: PathBuf,
        /// Such as 'f(x, 3)'
        #[arg(allow_hyphen_values = true)]
        call: String,
        #[arg(long)]
        json: bool,
    },
    #[command(skip)]
    Repl,
    #[command(skip)]
    Eval { code: String, params: Vec<(String, String)> },
}

/// The options that every command takes.
#[derive(Args)]
pub struct Shared {
    /// -O0 compiles without rewriting
    #[arg(short = 'O', global = true, value_name = "LEVEL", default_value_t = 1, hide_default_value = true, value_parser = clap::value_parser!(u8).range(..=1))]
    level: u8,
    /// Use the reference interpreter: no rewriting and no compiled code
    #[arg(long, global = true)]
    interpret: bool,
    /// Treat floats as real numbers everywhere
    #[arg(long, global = true)]
    fast_math: bool,
    /// How many threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroU16>,
    /// The widest vectors to use: 128, 256 or 512 [default: the widest that the machine has]
    #[arg(long, global = true, value_name = "BITS")]
    vector_bits: Option<Width>,
    /// Load a file of rules
    #[arg(long, global = true, value_name = "FILE")]
    rules: Vec<PathBuf>,
    /// Switch off a rule, or a built-in file of rules by its stem
    #[arg(long, global = true, value_name = "NAME")]
    without: Vec<String>,
    /// When to colour messages
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    pub color: ColorChoice,
}

impl Cli {
    /// Exits with status 2 if the command line is wrong.
    pub fn read() -> (Command, Shared) {
        let Cli { command, file, params, code, shared } = Cli::parse();
        let command = match (command, file, code) {
            (Some(command), None, None) => command,
            (Some(_), ..) => refuse("give a command, a script or `-e`, but only one"),
            (None, None, None) => Command::Repl,
            (None, Some(file), None) => {
                refuse_mistyped_command(&file);
                Command::Run { file, params: overrides(params) }
            }
            // Beside `-e` there is no script, so what stands in its place is the first override.
            (None, first, Some(code)) => {
                let first = first.map(|word| word.to_string_lossy().into_owned());
                Command::Eval { code, params: overrides(first.into_iter().chain(params)) }
            }
        };
        (command, shared)
    }
}

fn refuse(message: &str) -> ! {
    Cli::command().error(ErrorKind::InvalidValue, message).exit()
}

/// A word that names no file and is near the name of a command was meant as that command.
fn refuse_mistyped_command(file: &Path) {
    let (cli, word) = (Cli::command(), file.to_string_lossy());
    let names = cli.get_subcommands().map(clap::Command::get_name);
    if let Some(name) = nearest(&word, names).filter(|_| !file.exists()) {
        refuse(&format!("there is no command or script `{word}`; did you mean `{name}`?"));
    }
}

fn overrides(words: impl IntoIterator<Item = String>) -> Vec<(String, String)> {
    let parse = |word: String| {
        name_and_value(&word).unwrap_or_else(|why| refuse(&format!("`{word}` is no override: {why}")))
    };
    words.into_iter().map(parse).collect()
}

impl Shared {
    pub fn options(&self) -> Options {
        let engine = match (self.interpret, self.level) {
            (true, _) => Engine::Interpreter,
            (false, 0) => Engine::Unoptimized,
            (false, _) => Engine::Optimized,
        };
        Options {
            engine,
            fast_math: self.fast_math,
            threads: self.threads.map(|threads| threads.get().into()),
            width: self.vector_bits,
        }
    }

    pub fn configure(&self, session: &mut Session) -> Result<()> {
        self.without.iter().for_each(|name| session.switch_rule(name, false));
        self.rules.iter().try_for_each(|path| session.load_rules(path))
    }

    /// A script may define the rule that is switched off, so a wrong name shows only at the end.
    pub fn refuse_unknown_rules(&self, session: &Session) -> Result<()> {
        let known =
            || session.rules().iter().flat_map(|rule| [rule.name().as_str()].into_iter().chain(rule.topic));
        self.without.iter().find(|name| !known().any(|known| known == *name)).map_or(Ok(()), |name| {
            Err(Error::of(Cause::Usage, format!("`--without {name}` names no rule and no file of rules"))
                .with_suggestion(name, known()))
        })
    }
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| whisk::syntax::is_name(name))
        .ok_or("write it as `name=value`")?;
    Ok((name.into(), value.into()))
}

//! The command line.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ContextValue, ErrorKind};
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
  whisk bench sim.wk 'step(u)'    time a call
  generate | whisk -              run the script on the standard input

Exit status: 0; 1 for an error in the program or its files; 2 for a wrong command line; 130 after Ctrl-C";

const RUN_EXAMPLES: &str = "Examples:
  whisk run sim.wk n=500 out=runs/a.csv 'start=[0.0, 1.0]'
  whisk run sim.wk --rules domain.rules --threads 1";

const CHECK_EXAMPLES: &str = "Example:
  whisk check sim.wk domain.rules";

const SHOW_EXAMPLES: &str = "Examples:
  whisk show sim.wk 'step(u)'
  whisk show sim.wk 'step(u)' --stage asm";

const BENCH_EXAMPLES: &str = "Examples:
  whisk bench sim.wk 'step(u)' n=100000
  whisk bench sim.wk 'step(u)' --without fusion --json";

const COMPLETIONS_EXAMPLES: &str = "Examples:
  whisk completions bash > ~/.local/share/bash-completion/completions/whisk
  whisk completions fish > ~/.config/fish/completions/whisk.fish";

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
    #[command(after_help = RUN_EXAMPLES)]
    Run {
        /// The script
        file: PathBuf,
        #[command(flatten)]
        params: Params,
    },
    /// Parse scripts, resolve their names and test their rules, without running them
    #[command(after_help = CHECK_EXAMPLES)]
    Check {
        /// Scripts and `.rules` files
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Run a script silently, then show what a call compiles to
    #[command(after_help = SHOW_EXAMPLES)]
    Show {
        /// The script
        file: PathBuf,
        /// Such as 'f(x, 3)'
        #[arg(allow_hyphen_values = true)]
        call: String,
        #[command(flatten)]
        params: Params,
        /// The form to show
        #[arg(long, value_enum, default_value_t)]
        stage: Stage,
        /// Print counts of loops, operations and rules instead
        #[arg(long)]
        json: bool,
    },
    /// Run a script silently, then time a call
    #[command(after_help = BENCH_EXAMPLES)]
    Bench {
        /// The script
        file: PathBuf,
        /// Such as 'f(x, 3)'
        #[arg(allow_hyphen_values = true)]
        call: String,
        #[command(flatten)]
        params: Params,
        /// Print the times as one object
        #[arg(long)]
        json: bool,
    },
    /// Print a script that lets a shell complete this command
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
    #[command(skip)]
    Repl,
    #[command(skip)]
    Eval { code: String, params: Params },
}

#[derive(Args)]
pub struct Params {
    /// Values for the script's `param`s
    #[arg(value_name = "NAME=VALUE", value_parser = name_and_value)]
    overrides: Vec<(String, String)>,
}

impl Params {
    pub fn apply(&self, session: &mut Session) {
        self.overrides.iter().for_each(|(name, value)| session.override_param(name, value));
    }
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
        let Cli { command, file, params, code, shared } =
            Cli::try_parse().unwrap_or_else(|error| with_param_tip(error).exit());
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

    pub fn completions(shell: clap_complete::Shell) -> String {
        let mut script = vec![];
        clap_complete::generate(shell, &mut Cli::command(), "whisk", &mut script);
        String::from_utf8_lossy(&script).into()
    }
}

/// Other programs take a parameter as `--n=500`.
fn with_param_tip(mut error: clap::Error) -> clap::Error {
    if let (ErrorKind::UnknownArgument, Some(ContextValue::String(word))) =
        (error.kind(), error.get(ContextKind::InvalidArg))
        && let Some(name) = word.strip_prefix("--").filter(|name| whisk::syntax::is_name(name))
    {
        let tip = format!("a script's `param` takes no dashes: `{name}=VALUE`");
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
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

fn overrides(words: impl IntoIterator<Item = String>) -> Params {
    let parse = |word: String| {
        name_and_value(&word).unwrap_or_else(|why| refuse(&format!("`{word}` is no override: {why}")))
    };
    Params { overrides: words.into_iter().map(parse).collect() }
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

    pub fn rule_files(&self) -> &[PathBuf] {
        &self.rules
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

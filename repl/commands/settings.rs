//! `:set`, and the table of options.

use itertools::Itertools;
use whisk::optimize::Limits;
use whisk::{Engine, Error, Options, Result};

use super::{Workspace, first_word_and_rest, table};

/// With these the optimizer still ends within seconds, and in little memory.
const MOST_PASSES: usize = 1000;
const MOST_NODES: usize = 1_000_000;
const MOST_THREADS: usize = 1024;

pub struct Setting {
    pub name: &'static str,
    pub summary: &'static str,
    /// The values that are not numbers.
    pub words: &'static [&'static str],
    /// The largest number that it takes, if it takes any.
    most: Option<usize>,
    get: fn(&Configuration) -> Choice,
    set: fn(&mut Configuration, Choice),
}

struct Configuration {
    options: Options,
    limits: Limits,
}

/// A number, or the position of a word.
#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Number(usize),
    Word(usize),
}

impl Choice {
    fn of(number: Option<usize>) -> Choice {
        number.map_or(Choice::Word(0), Choice::Number)
    }

    fn number(self) -> Option<usize> {
        if let Choice::Number(number) = self { Some(number) } else { None }
    }
}

const ENGINES: [Engine; 3] = [Engine::Unoptimized, Engine::Optimized, Engine::Interpreter];

pub const SETTINGS: &[Setting] = &[
    Setting {
        name: "fast-math",
        summary: "treat floats as real numbers everywhere",
        words: &["off", "on"],
        most: None,
        get: |now| Choice::Word(now.options.fast_math.into()),
        set: |now, choice| now.options.fast_math = choice == Choice::Word(1),
    },
    Setting {
        name: "opt",
        summary: "rewrite, compile as written, or interpret",
        words: &["off", "on", "interpret"],
        most: None,
        get: |now| Choice::Word(ENGINES.iter().position(|&engine| engine == now.options.engine).unwrap_or(1)),
        set: |now, (Choice::Word(position) | Choice::Number(position))| {
            now.options.engine = ENGINES[position]
        },
    },
    Setting {
        name: "threads",
        summary: "how many threads to use; auto is one for each core",
        words: &["auto"],
        most: Some(MOST_THREADS),
        get: |now| Choice::of(now.options.threads),
        set: |now, choice| now.options.threads = choice.number(),
    },
    Setting {
        name: "round-limit",
        summary: "rounds of saturating and extracting",
        words: &["auto"],
        most: Some(MOST_PASSES),
        get: |now| Choice::Number(now.limits.rounds),
        set: |now, choice| now.limits.rounds = choice.number().unwrap_or(Limits::default().rounds),
    },
    Setting {
        name: "iteration-limit",
        summary: "iterations in a round",
        words: &["auto"],
        most: Some(MOST_PASSES),
        get: |now| Choice::Number(now.limits.iterations),
        set: |now, choice| now.limits.iterations = choice.number().unwrap_or(Limits::default().iterations),
    },
    Setting {
        name: "node-limit",
        summary: "e-nodes in a round; auto is 4N + 500 for a function of N",
        words: &["auto"],
        most: Some(MOST_NODES),
        get: |now| Choice::of(now.limits.nodes),
        set: |now, choice| now.limits.nodes = choice.number(),
    },
    Setting {
        name: "match-limit",
        summary: "matches in a round; auto is 4 for each e-node allowed",
        words: &["auto"],
        most: Some(4 * MOST_NODES),
        get: |now| Choice::of(now.limits.matches),
        set: |now, choice| now.limits.matches = choice.number(),
    },
];

pub fn set(workspace: &mut Workspace, argument: &str) -> Result<String> {
    let session = &mut *workspace.session;
    let mut now = Configuration { options: session.options(), limits: session.limits() };
    let row =
        |setting: &Setting| [setting.name.into(), setting.show((setting.get)(&now)), setting.summary.into()];
    let (name, value) = first_word_and_rest(argument);
    if name.is_empty() {
        return Ok(table(SETTINGS.iter().map(row), 3));
    }
    let setting = Setting::named(name).ok_or_else(|| {
        let error = Error::new(format!("there is no option `{name:.40}`")).with_help("`:set` lists them");
        error.with_suggestion(name, SETTINGS.iter().map(|setting| setting.name))
    })?;
    if value.is_empty() {
        return Ok(table([row(setting)], 3));
    }
    let refusal = || Error::new(format!("`{}` takes {}, not `{value:.40}`", setting.name, setting.values()));
    (setting.set)(&mut now, setting.read(value).ok_or_else(refusal)?);
    session.set_options(now.options)?;
    session.set_limits(now.limits);
    Ok(String::new())
}

impl Setting {
    pub fn named(name: &str) -> Option<&'static Setting> {
        SETTINGS.iter().find(|setting| setting.name == name.replace('_', "-"))
    }

    /// What it takes, in words.
    pub fn values(&self) -> String {
        let numbers = self.most.map(|most| format!("a number from 1 to {most}"));
        numbers.into_iter().chain(self.words.iter().map(|word| format!("`{word}`"))).join(" or ")
    }

    fn read(&self, text: &str) -> Option<Choice> {
        let word = match text.to_lowercase().as_str() {
            "true" | "yes" | "1" if self.most.is_none() => "on".into(),
            "false" | "no" | "0" if self.most.is_none() => "off".into(),
            other => other.replace('_', ""),
        };
        let number = || word.parse().ok().filter(|number| (1..=self.most.unwrap_or(0)).contains(number));
        self.words
            .iter()
            .position(|known| *known == word)
            .map(Choice::Word)
            .or_else(|| number().map(Choice::Number))
    }

    fn show(&self, choice: Choice) -> String {
        match choice {
            Choice::Number(number) => number.to_string(),
            Choice::Word(position) => self.words[position].into(),
        }
    }
}

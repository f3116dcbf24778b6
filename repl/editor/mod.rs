//! Reading from a terminal, on rustyline: several lines at once, colour, completion, hints and history.

mod complete;
mod keys;
mod vocabulary;

use std::borrow::Cow;
use std::cell::Cell;
use std::path::PathBuf;

use clap::ColorChoice;
use etcetera::BaseStrategy;
use rustyline::completion::{Completer, Pair};
use rustyline::config::{Behavior, ColorMode, CompletionType, Config};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hint, Hinter};
use rustyline::history::DefaultHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Event, EventHandler, Helper};
use whisk::Session;

use crate::commands;
use crate::inputs::assemble;
use crate::prompt::PROMPT;
use crate::style::{self, Paint};
use vocabulary::Vocabulary;

const HISTORY_LENGTH: usize = 2000;

pub struct Editor {
    editor: rustyline::Editor<Assistant, DefaultHistory>,
    history: Option<PathBuf>,
    prompt: String,
}

impl Editor {
    pub fn new(color: ColorChoice) -> rustyline::Result<Editor> {
        let paint = Paint::new(color, true);
        let config = Config::builder()
            .max_history_size(HISTORY_LENGTH)?
            .completion_type(CompletionType::List)
            .completion_show_all_if_ambiguous(true)
            .color_mode(if paint.is_on { ColorMode::Forced } else { ColorMode::Disabled })
            // The prompt stays on the terminal even where results are sent elsewhere.
            .behavior(Behavior::PreferTerm)
            .tab_stop(4);
        let mut editor = rustyline::Editor::with_config(config.build())?;
        editor.set_helper(Some(Assistant {
            vocabulary: Vocabulary::default(),
            paint,
            marks_brackets: Cell::new(true),
        }));
        editor.bind_sequence(Event::Any, EventHandler::Conditional(Box::new(keys::Layout)));
        // History is a convenience: a home that is missing or cannot be written is no reason to refuse to work.
        let history = history_file();
        history.iter().for_each(|path| _ = editor.load_history(path));
        Ok(Editor { editor, history, prompt: paint.text(style::PROMPT, PROMPT) })
    }

    /// The next complete input, or `None` after Ctrl-D. Ctrl-C drops what has been typed.
    pub fn read(&mut self, session: &Session) -> rustyline::Result<Option<String>> {
        self.editor.helper_mut().expect("it has one").vocabulary = Vocabulary::of(session);
        let text = match self.editor.readline(&(PROMPT, &self.prompt)) {
            Err(ReadlineError::Eof) => return Ok(None),
            Err(ReadlineError::Interrupted) => return Ok(Some(String::new())),
            Err(ReadlineError::Io(why)) if why.kind() == std::io::ErrorKind::InvalidData => {
                crate::say("that was not UTF-8, and is dropped").map_err(std::io::Error::other)?;
                return Ok(Some(String::new()));
            }
            other => other?,
        };
        if self.editor.add_history_entry(text.trim_end())? {
            self.history.iter().for_each(|path| _ = self.editor.append_history(path));
        }
        Ok(Some(text))
    }
}

/// `whisk/history` in the platform's folder for state, or else in that for data.
fn history_file() -> Option<PathBuf> {
    let platform = etcetera::base_strategy::choose_native_strategy().ok()?;
    let folder = platform.state_dir().unwrap_or_else(|| platform.data_dir()).join("whisk");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}

struct Assistant {
    vocabulary: Vocabulary,
    paint: Paint,
    /// False while the line is drawn for the last time.
    marks_brackets: Cell<bool>,
}

impl Helper for Assistant {}

impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let needs_more = assemble(context.input()).1.needs_more();
        Ok(if needs_more { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl Completer for Assistant {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        complete::complete(&self.vocabulary, &line[..cursor])
    }
}

/// Says what may follow. It is only to be read, so no key inserts it.
struct Signature(String);

impl Hint for Signature {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Assistant {
    type Hint = Signature;

    fn hint(&self, line: &str, cursor: usize, _: &Context) -> Option<Signature> {
        let signature = complete::signature(&self.vocabulary, &line[..cursor])?;
        Some(Signature(format!("   # {signature}")))
    }
}

impl Highlighter for Assistant {
    fn highlight<'l>(&self, line: &'l str, cursor: usize) -> Cow<'l, str> {
        let code = |text: &str| {
            let cursor = cursor.checked_sub(line.len() - text.len()).filter(|_| self.marks_brackets.get());
            self.paint.typed(text, cursor)
        };
        let Some(command) = line.strip_prefix(':') else { return code(line).into() };
        let (name, rest) = line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()));
        let rest = if commands::code_in(command).is_some() { code(rest) } else { rest.into() };
        (self.paint.text(style::STRONG, name) + &rest).into()
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        self.paint.text(style::FAINT, hint).into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        self.marks_brackets.set(kind != CmdKind::ForcedRefresh);
        true
    }
}

//! What has succeeded at the prompt, as a script that replays it.
//!
//! Statements are kept one by one, those of loaded files too, so the script has the part of an input that ran
//! before a failure, and needs no other script beside it. A script differs from the prompt in two ways that
//! are made up for here: it has no `ans`, and its functions are known above their definitions.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Session;
use crate::diagnostic::Span;
use crate::lower::built_in_names;
use crate::syntax::ast::{Function, Item, Name};
use crate::syntax::{PieceKind, pieces};

#[derive(Default)]
pub struct Transcript {
    entries: Vec<Entry>,
    /// The item that is running has bound `ans`.
    has_answered: bool,
}

struct Entry {
    span: Span,
    description: String,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Function(Name),
    /// Its value was echoed, and bound to `ans`.
    Answer,
    Other,
}

impl Transcript {
    /// Notes an item that has run. An import has noted its own.
    pub fn note(&mut self, item: &Item) {
        let is_answer = std::mem::take(&mut self.has_answered);
        let (span, description, kind) = match item {
            Item::Import { .. } => return,
            Item::Function(function) => return self.entries.push(Entry::of(function)),
            Item::Rule(rule) => (rule.span, rule.description.clone(), Kind::Other),
            _ => (item.span(), String::new(), if is_answer { Kind::Answer } else { Kind::Other }),
        };
        self.entries.push(Entry { span, description, kind });
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn truncate(&mut self, length: usize) {
        self.entries.truncate(length);
    }

    pub fn note_answer(&mut self) {
        self.has_answered = true;
    }
}

impl Entry {
    fn of(function: &Arc<Function>) -> Entry {
        let kind = function.name.map_or(Kind::Other, |ident| Kind::Function(ident.name));
        Entry { span: function.span, description: function.description.clone(), kind }
    }
}

impl Session {
    /// A script that does again what has succeeded in [`Mode::Interactive`](super::Mode), and prints the same values.
    pub fn transcript(&self) -> String {
        // A script that failed halfway has declared its functions, and its first half may have called them.
        let noted: FxHashSet<Span> = self.transcript.entries.iter().map(|entry| entry.span).collect();
        let declared = self.globals.functions.values().filter(|function| !noted.contains(&function.span));
        let declared = declared.map(Entry::of).sorted_by_key(|entry| entry.span).collect_vec();
        let entries = self.transcript.entries.iter().chain(&declared).collect_vec();
        let mut texts = entries
            .iter()
            .map(|entry| self.sources.get(entry.span.source).text[entry.span.range()].to_string())
            .collect_vec();
        keep_built_ins_visible(&entries, &mut texts);
        bind_answers(&entries, &mut texts);
        let item = |(entry, text): (&&Entry, String)| {
            let comments = entry.description.lines().map(|line| format!("# {line}\n"));
            comments.chain([text + "\n"]).collect::<String>()
        };
        entries.iter().zip(texts).map(item).collect()
    }
}

/// Where a text has a name that is no field.
fn mentions(text: &str, name: &str) -> Vec<std::ops::Range<usize>> {
    let names = text
        .contains(name)
        .then(|| pieces(text))
        .into_iter()
        .flatten()
        .filter(|piece| piece.kind == PieceKind::Name);
    names.map(|piece| piece.range).filter(|range| text[range.clone()] == *name).collect()
}

/// Assigns `ans` wherever something may read it before the next value is echoed.
fn bind_answers(entries: &[&Entry], texts: &mut [String]) {
    let reads = texts.iter().map(|text| !mentions(text, "ans").is_empty()).collect_vec();
    let is_read_by_function =
        entries.iter().zip(&reads).any(|(entry, &reads)| reads && matches!(entry.kind, Kind::Function(_)));
    let mut is_needed = false;
    for ((entry, text), reads) in entries.iter().zip(texts).zip(reads).rev() {
        if entry.kind == Kind::Answer && (std::mem::take(&mut is_needed) || is_read_by_function) {
            *text = format!("ans = {text}; ans");
        }
        is_needed |= reads;
    }
}

/// A function that hides a built-in only from its definition on gets a name of its own. The functions that
/// used the built-in until then are defined again, since they now call the new one.
fn keep_built_ins_visible(entries: &[&Entry], texts: &mut [String]) {
    for name in built_in_names() {
        let Some(first) = entries.iter().position(|entry| entry.kind == Kind::Function(name.into())) else {
            continue;
        };
        let is_loaded_with_it = |position: usize| entries[position].span.source == entries[first].span.source;
        let start =
            (0..first).rev().take_while(|&position| is_loaded_with_it(position)).last().unwrap_or(first);
        if texts[..start].iter().all(|text| mentions(text, name).is_empty()) {
            continue;
        }
        let mut names = (1..).map(|length| format!("{name}{}", "_".repeat(length)));
        let fresh = names.find(|fresh| texts.iter().all(|text| !text.contains(fresh))).expect("unbounded");
        let renamed = |text: &str| {
            let mut renamed = text.to_string();
            mentions(text, name).into_iter().rev().for_each(|range| renamed.replace_range(range, &fresh));
            renamed
        };
        let function_name = |&position: &usize| {
            if let Kind::Function(name) = entries[position].kind { Some(name) } else { None }
        };
        let current =
            (0..start).rev().filter(|position| function_name(position).is_some()).unique_by(function_name);
        let callers: String = current
            .filter(|&position| !mentions(&texts[position], name).is_empty())
            .map(|position| renamed(&texts[position]) + "\n")
            .collect();
        texts[start..].iter_mut().for_each(|text| *text = renamed(text));
        texts[start - 1] = format!("{}\n{callers}", texts[start - 1]).trim_end().into();
    }
}

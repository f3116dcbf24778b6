//! Source texts, places in them, and errors as data. Rendering belongs to the terminal front.

use std::{fmt, io};

/// One source text of a session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceId(pub u32);

impl SourceId {
    /// Text that is built into the binary. Messages never point into it.
    pub const BUILT_IN: SourceId = SourceId(u32::MAX);
}

/// A range of bytes in a source text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub source: SourceId,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// The span from the start of `self` to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { end: last.end, ..self }
    }

    pub fn is_built_in(self) -> bool {
        self.source == SourceId::BUILT_IN
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A text, and the name by which messages call it.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

/// Every text that a session has read.
#[derive(Debug, Default)]
pub struct Sources(Vec<Source>);

impl Sources {
    pub fn add(&mut self, name: String, text: String) -> SourceId {
        self.0.push(Source { name, text });
        SourceId(self.0.len() as u32 - 1)
    }

    pub fn get(&self, id: SourceId) -> &Source {
        &self.0[id.0 as usize]
    }

    /// Where a span starts.
    pub fn place(&self, span: Span) -> Place<'_> {
        if span.is_built_in() {
            return Place { name: "<built-in>", line: 1, column: 1 };
        }
        let Source { name, text } = self.get(span.source);
        let before = &text[..span.start as usize];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Place { name, line: before.matches('\n').count() + 1, column }
    }
}

/// A line and a column, counted from 1. It prints as `name:line:column`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place<'a> {
    pub name: &'a str,
    pub line: usize,
    pub column: usize,
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.name, self.line, self.column)
    }
}

/// A remark about a second place in the source.
#[derive(Clone, Debug)]
pub struct Label {
    pub span: Span,
    pub text: String,
}

/// A call that was under way when an error happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub function: String,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A fault in the program or its files.
    Program,
    /// A wrong option or `param` override.
    Usage,
    /// The user asked to stop.
    Interrupted,
    /// Nobody reads the output any more.
    ClosedOutput,
    /// A bug in Whisk.
    Internal,
}

/// What went wrong, where, and what to try.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub cause: Cause,
    pub message: String,
    pub span: Option<Span>,
    pub labels: Vec<Label>,
    pub help: Option<String>,
    /// The calls that led there, innermost first.
    pub callers: Vec<Caller>,
}

/// A boxed [`Diagnostic`], so that results stay small.
#[derive(Clone, Debug)]
pub struct Error(Box<Diagnostic>);

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(message: impl Into<String>) -> Error {
        Error::of(Cause::Program, message)
    }

    pub fn of(cause: Cause, message: impl Into<String>) -> Error {
        let message = message.into();
        Error(Box::new(Diagnostic {
            cause,
            message,
            span: None,
            labels: vec![],
            help: None,
            callers: vec![],
        }))
    }

    /// A failure to write results, which is no fault if their reader has merely left.
    pub fn of_output(why: &io::Error) -> Error {
        let is_closed = why.kind() == io::ErrorKind::BrokenPipe;
        let cause = if is_closed { Cause::ClosedOutput } else { Cause::Program };
        Error::of(cause, format!("cannot write the output: {why}"))
    }

    pub fn at(span: Span, message: impl Into<String>) -> Error {
        Error::new(message).or_at(span)
    }

    /// Points at `span`, unless the error already has a place.
    pub fn or_at(mut self, span: Span) -> Error {
        self.span.get_or_insert(span);
        self
    }

    pub fn with_label(mut self, span: Span, text: impl Into<String>) -> Error {
        self.labels.push(Label { span, text: text.into() });
        self
    }

    pub fn with_help(mut self, help: impl Into<String>) -> Error {
        self.help = Some(help.into());
        self
    }

    /// Suggests the candidate that is nearest to a mistyped `name`, if one is near.
    pub fn with_suggestion<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Error {
        match nearest(name, candidates) {
            Some(other) => self.with_help(format!("did you mean `{other}`?")),
            None => self,
        }
    }
}

/// The candidate that a mistyped `name` is nearest to, if one is near.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let near = candidates.into_iter().map(|other| (strsim::damerau_levenshtein(name, other), other));
    near.filter(|(distance, _)| *distance <= name.chars().count() / 3).min().map(|(_, other)| other)
}

impl std::ops::Deref for Error {
    type Target = Diagnostic;

    fn deref(&self) -> &Diagnostic {
        &self.0
    }
}

impl std::ops::DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Diagnostic {
        &mut self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

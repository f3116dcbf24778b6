//! Text to syntax trees, for scripts and rule files alike.

pub mod ast;
mod expressions;
mod items;
mod layout;
mod lexer;
pub mod names;
mod pieces;
mod token;

use chumsky::error::{RichPattern, RichReason};
use chumsky::prelude::*;
use itertools::Itertools;

use crate::diagnostic::{Error, Result, SourceId, Span};
use ast::Item;
use token::Token;

pub use pieces::{Piece, PieceKind, keywords, pieces};
pub use token::is_name;

/// The longest source text, in bytes.
pub const MAX_SOURCE: usize = 64 << 20;

/// Parses a whole script or rule file.
pub fn parse(source: SourceId, text: &str) -> Result<Vec<Item>> {
    let tokens = layout::tokenize(source, text).map_err(|stop| stop.error)?;
    let end = tokens.last().map_or(Span { source, start: 0, end: 0 }, |(_, span)| *span);
    let input = tokens.as_slice().split_token_span(end);
    let parsed = items::items(text).parse(input).into_result();
    parsed.map_err(|errors| syntax_error(&errors[0]))
}

/// Whether more lines could complete this text: a bracket is open, or it ends in an operator.
pub fn is_unfinished(text: &str) -> bool {
    match layout::tokenize(SourceId::default(), text) {
        Ok(tokens) => tokens.last().is_some_and(|(token, _)| token.needs_more()),
        Err(stop) => stop.bracket_is_open,
    }
}

fn syntax_error(error: &Rich<Token, Span>) -> Error {
    let RichReason::ExpectedFound { expected, found } = error.reason() else {
        return Error::at(*error.span(), error.reason().to_string());
    };
    let found = found.as_deref();
    let wanted: Vec<String> = expected.iter().filter_map(describe).sorted().dedup().collect();
    let met = found.map_or("the end of the text".into(), Token::to_string);
    let message = match wanted.as_slice() {
        [] => format!("{met} is not expected here"),
        [only] => format!("expected {only}, but found {met}"),
        [others @ .., last] => format!("expected {} or {last}, but found {met}", others.join(", ")),
    };
    let error = Error::at(*error.span(), message);
    match found {
        Some(Token::Word("fn" | "fast" | "import" | "param" | "rule" | "deriv")) => {
            error.with_help(format!("{met} is a reserved word, which starts a statement at top level only"))
        }
        Some(Token::Word(_)) => error.with_help(format!("{met} is a reserved word")),
        Some(Token::Mark("=")) => error.with_help("to compare two values write `==`"),
        _ => error,
    }
}

/// Leaves out what could merely prolong a finished expression, which is never the likely mistake.
fn describe(pattern: &RichPattern<Token>) -> Option<String> {
    match pattern {
        RichPattern::Label(label) if label != expressions::CONTINUATION => Some(label.to_string()),
        RichPattern::Token(token) => Some(token.to_string()),
        _ => None,
    }
}

impl chumsky::span::Span for Span {
    type Context = SourceId;
    type Offset = u32;

    fn new(source: SourceId, range: std::ops::Range<u32>) -> Span {
        Span { source, start: range.start, end: range.end.max(range.start) }
    }

    fn context(&self) -> SourceId {
        self.source
    }

    fn start(&self) -> u32 {
        self.start
    }

    fn end(&self) -> u32 {
        self.end
    }
}

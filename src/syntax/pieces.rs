//! A text as an editor sees it: the kind of each piece, however unfinished the whole is.

use std::ops::Range;

use super::layout::tokenize;
use super::token::{RESERVED, Token};
use crate::diagnostic::SourceId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub range: Range<usize>,
    pub kind: PieceKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PieceKind {
    Name,
    /// After a dot, or before the `=` of a record or a named argument.
    Field,
    Keyword,
    Number,
    Text,
    Opener,
    Closer,
    Mark,
    Comment,
    /// Where the lexer gave up. Nothing follows it.
    Fault,
}

pub fn keywords() -> impl Iterator<Item = &'static str> {
    RESERVED.into_iter()
}

/// In order. What lies between them is blank.
pub fn pieces(text: &str) -> Vec<Piece> {
    let (tokens, fault) = match tokenize(SourceId::default(), text) {
        Ok(tokens) => (tokens, None),
        Err(stop) => (stop.tokens, stop.error.span.map(|span| span.range())),
    };
    let (mut pieces, mut end, mut open) = (vec![], 0, vec![]);
    for (position, (token, span)) in tokens.iter().enumerate() {
        let beside = |offset: isize| tokens.get(position.wrapping_add_signed(offset)).map(|(token, _)| token);
        let is_label = beside(1) == Some(&Token::Mark("=")) && open.last() == Some(&Token::Mark("("));
        let kind = match token {
            Token::Newline => continue,
            Token::Name(_) if is_label || beside(-1) == Some(&Token::Mark(".")) => PieceKind::Field,
            Token::Name(_) => PieceKind::Name,
            Token::Word(_) => PieceKind::Keyword,
            Token::Int(_) | Token::Float(_) => PieceKind::Number,
            Token::Quote | Token::Characters(_) => PieceKind::Text,
            Token::Mark("(" | "[" | "{") | Token::HoleStart => {
                (open.push(token.clone()), PieceKind::Opener).1
            }
            Token::Mark(")" | "]" | "}") | Token::HoleEnd(_) => (open.pop(), PieceKind::Closer).1,
            Token::Mark(_) => PieceKind::Mark,
        };
        pieces.extend(comments(text, end..span.range().start).chain([Piece { range: span.range(), kind }]));
        end = span.range().end;
    }
    // A bracket that is never closed is the fault of a token that has been read.
    let fault = fault.filter(|fault| fault.start >= end);
    pieces.extend(comments(text, end..fault.as_ref().map_or(text.len(), |fault| fault.start)));
    pieces.extend(fault.map(|range| Piece { range, kind: PieceKind::Fault }));
    pieces
}

/// The comments in a stretch between tokens.
fn comments(text: &str, mut gap: Range<usize>) -> impl Iterator<Item = Piece> {
    std::iter::from_fn(move || {
        let start = gap.start + text[gap.clone()].find('#')?;
        gap.start = text[start..gap.end].find('\n').map_or(gap.end, |length| start + length);
        Some(Piece { range: start..gap.start, kind: PieceKind::Comment })
    })
}

//! Colour: whether to use it, and what it means.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use clap::ColorChoice;
use whisk::syntax::{Piece, PieceKind, pieces};

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const RULE: Style = AnsiColor::Yellow.on_default();
pub const PROMPT: Style = GOOD.bold();
const MATCHING: Style = AnsiColor::Blue.on_default().bold().underline();

/// Applies styles, or leaves text as it is.
#[derive(Clone, Copy)]
pub struct Paint {
    pub is_on: bool,
}

impl Paint {
    pub fn new(choice: ColorChoice, is_terminal: bool) -> Paint {
        let is_declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let is_wanted = is_terminal && !is_declined && !is_dumb_terminal();
        Paint { is_on: choice == ColorChoice::Always || (choice == ColorChoice::Auto && is_wanted) }
    }

    pub fn text(self, style: Style, text: impl Display) -> String {
        if self.is_on { format!("{style}{text}{style:#}") } else { text.to_string() }
    }

    /// Whisk that the compiler wrote, and that may have elisions in it.
    pub fn code(self, text: &str) -> String {
        if !self.is_on {
            return text.into();
        }
        // A name of the same length stands in for the mark that the lexer would stop at.
        let pieces = pieces(&text.replace('…', "___"));
        self.pieces(text, pieces.iter().filter(|piece| piece.kind != PieceKind::Fault), None)
    }

    /// Whisk that is being typed, with the partner of the bracket at the cursor marked.
    pub fn typed(self, text: &str, cursor: Option<usize>) -> String {
        let pieces = pieces(text);
        self.pieces(text, pieces.iter(), cursor.and_then(|cursor| bracket_pair(&pieces, cursor)))
    }

    fn pieces<'a>(
        self,
        text: &str,
        pieces: impl Iterator<Item = &'a Piece>,
        pair: Option<[usize; 2]>,
    ) -> String {
        let (mut painted, mut end) = (String::new(), 0);
        for Piece { range, kind } in pieces {
            let is_paired = pair.is_some_and(|pair| pair.contains(&range.start));
            if let Some(style) = is_paired.then_some(MATCHING).or(style_of(*kind)) {
                painted += &text[end..range.start];
                painted += &self.text(style, &text[range.clone()]);
                end = range.end;
            }
        }
        painted + &text[end..]
    }
}

/// One that cannot move its cursor.
pub fn is_dumb_terminal() -> bool {
    std::env::var_os("TERM").is_some_and(|name| name == "dumb")
}

fn style_of(kind: PieceKind) -> Option<Style> {
    match kind {
        PieceKind::Keyword => Some(AnsiColor::Magenta.on_default()),
        PieceKind::Number => Some(AnsiColor::Cyan.on_default()),
        PieceKind::Text => Some(GOOD),
        PieceKind::Comment => Some(FAINT),
        PieceKind::Fault => Some(BAD.underline()),
        _ => None,
    }
}

/// Where the bracket under or before the cursor starts, and where its partner does.
fn bracket_pair(pieces: &[Piece], cursor: usize) -> Option<[usize; 2]> {
    let (mut open, mut pairs) = (vec![], vec![]);
    for piece in pieces {
        match piece.kind {
            PieceKind::Opener => open.push(piece),
            PieceKind::Closer => pairs.extend(open.pop().map(|opener| [opener, piece])),
            _ => {}
        }
    }
    let with =
        |is_at: &dyn Fn(&Piece) -> bool| pairs.iter().find(|pair| pair.iter().any(|&piece| is_at(piece)));
    let pair = with(&|piece| piece.range.start == cursor).or(with(&|piece| piece.range.end == cursor))?;
    Some(pair.map(|piece| piece.range.start))
}

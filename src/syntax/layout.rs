//! Turns text into tokens while following its nesting: matches brackets and strings, drops the
//! newlines that end no statement, and refuses text that is too deep before anything recurses on it.

use chumsky::prelude::*;

use super::MAX_SOURCE;
use super::lexer::{self, Extra};
use super::token::Token;
use crate::diagnostic::{Error, Result, SourceId, Span};

const MAX_DEPTH: usize = 256;

/// A chain of operators is a tree as tall as the chain is long.
const MAX_CHAIN: usize = 20_000;

pub struct Stop {
    pub error: Error,
    /// The only fault is that the text ends inside a bracket.
    pub bracket_is_open: bool,
    /// Those that were read before it.
    pub tokens: Vec<(Token, Span)>,
}

pub fn tokenize(source: SourceId, text: &str) -> Result<Vec<(Token, Span)>, Stop> {
    let stop = |error, tokens| Stop { error, bracket_is_open: false, tokens };
    if text.len() > MAX_SOURCE {
        let error = Error::new(format!("a source text may have at most {} MiB", MAX_SOURCE >> 20));
        return Err(stop(error, vec![]));
    }
    let (Layout { tokens, mut open, .. }, fault) = scan(source, text).lazy().parse(text).unwrap();
    match (fault, open.pop().and_then(|frame| frame.opener)) {
        (Some(error), _) => Err(stop(error, tokens)),
        (None, None) => Ok(tokens),
        (None, Some((opener, span))) => Err(Stop {
            bracket_is_open: matches!(opener, Token::Mark(_)),
            error: unclosed(&opener, span),
            tokens,
        }),
    }
}

fn scan<'a>(
    source: SourceId,
    text: &'a str,
) -> impl Parser<'a, &'a str, (Layout<'a>, Option<Error>), Extra<'a>> {
    let (blank, code, string_piece) = (lexer::blank(), lexer::code(), lexer::string_piece());
    let (hole_end, field_dot, field_number) =
        (lexer::hole_end().or_not(), lexer::field_dot().or_not(), lexer::field_number().or_not());
    custom(move |input| {
        let mut layout = Layout { text, tokens: vec![], open: vec![Frame::default()] };
        loop {
            let in_string = layout.opener() == Some(&Token::Quote);
            if !in_string {
                input.parse(&blank)?;
            }
            let start = input.cursor();
            let special = match (input.peek(), layout.tokens.last()) {
                (None, _) => return Ok((layout, None)),
                _ if in_string => Some(input.parse(&string_piece)?),
                (Some(':' | '}'), _) if layout.opener() == Some(&Token::HoleStart) => {
                    input.parse(&hole_end)?
                }
                (Some('.'), Some((last, _))) if last.ends_operand() => input.parse(&field_dot)?,
                (_, Some((Token::Mark("."), _))) => input.parse(&field_number)?,
                _ => None,
            };
            let lexed = special.map_or_else(|| input.parse(&code), Ok)?;
            let range: SimpleSpan = input.span_since(&start);
            let span = Span { source, start: range.start as u32, end: range.end as u32 };
            if let Err(error) =
                lexed.map_err(|why| Error::at(span, why)).and_then(|token| layout.push(token, span))
            {
                return Ok((layout, Some(error)));
            }
        }
    })
}

struct Layout<'a> {
    text: &'a str,
    tokens: Vec<(Token, Span)>,
    /// The whole text, then each bracket or string that is open.
    open: Vec<Frame>,
}

#[derive(Default)]
struct Frame {
    opener: Option<(Token, Span)>,
    /// Where the latest statement that began a line starts.
    statement: Option<u32>,
    /// The nesting around this frame.
    base: Nesting,
    nesting: Nesting,
    /// Prefix operators and powers that still wait for their operand.
    prefixes: usize,
    in_lambda_parameters: bool,
}

#[derive(Clone, Copy, Default)]
struct Nesting {
    depth: usize,
    chain: usize,
}

impl Layout<'_> {
    fn frame(&mut self) -> &mut Frame {
        self.open.last_mut().expect("the outermost frame is never closed")
    }

    fn opener(&self) -> Option<&Token> {
        self.open.last()?.opener.as_ref().map(|(token, _)| token)
    }

    fn last(&self) -> Option<&Token> {
        self.tokens.last().map(|(token, _)| token)
    }

    fn push(&mut self, token: Token, span: Span) -> Result<()> {
        match token {
            Token::Newline => return self.newline(span),
            // A file may give a field any name, such as `end`.
            Token::Word(word) if self.last() == Some(&Token::Mark(".")) => {
                return self.push(Token::Name(word.into()), span);
            }
            Token::Word("else") if self.last() == Some(&Token::Newline) => _ = self.tokens.pop(),
            _ if matches!(self.last(), None | Some(Token::Newline | Token::Mark("{"))) => {
                self.statement(&token, span)?
            }
            Token::Mark(",") if self.frame().in_lambda_parameters => {}
            Token::Mark("," | ";") => self.frame().restart(),
            _ => {}
        }
        self.nest(&token, span)?;
        self.tokens.push((token, span));
        Ok(())
    }

    fn newline(&mut self, span: Span) -> Result<()> {
        let mut openers = self.open.iter().rev().filter_map(|frame| frame.opener.as_ref());
        if let Some((opener, start)) = openers.find(|(opener, _)| !matches!(opener, Token::Mark(_))) {
            return Err(unclosed(opener, *start));
        }
        let ends_statement = self.last().is_some_and(|last| !last.needs_more() && *last != Token::Newline);
        if ends_statement && !matches!(self.opener(), Some(Token::Mark("(" | "["))) {
            self.tokens.push((Token::Newline, span));
        }
        Ok(())
    }

    fn statement(&mut self, first: &Token, span: Span) -> Result<()> {
        let previous = self.frame().statement.replace(span.start);
        self.frame().restart();
        if *first == Token::Mark("-")
            && previous.is_some_and(|start| self.column(span.start) > self.column(start))
        {
            return Err(Error::at(
                span,
                "this line looks like a continuation, but `-` starts a new statement here",
            )
            .with_help("end the line above with the `-`, or put the whole expression in parentheses"));
        }
        Ok(())
    }

    fn column(&self, offset: u32) -> usize {
        let line = self.text[..offset as usize].chars().rev().take_while(|c| !matches!(c, '\n' | '\u{feff}'));
        line.map(|c| if c == '\t' { 4 } else { 1 }).sum()
    }

    fn nest(&mut self, token: &Token, span: Span) -> Result<()> {
        let after_operand = self.last().is_some_and(Token::ends_operand);
        match token {
            Token::Quote if self.opener() == Some(token) => return self.close(token, span),
            Token::Mark(")" | "]" | "}") | Token::HoleEnd(_) => return self.close(token, span),
            Token::Mark("(" | "[" | "{") | Token::Quote | Token::HoleStart => self.open(token, span),
            Token::Mark(_) | Token::Word(_) => self.frame().operator(token, after_operand),
            _ => return Ok(()),
        }
        let frame = self.frame();
        if frame.nesting.depth + frame.prefixes > MAX_DEPTH {
            return Err(Error::at(span, format!("this is nested more than {MAX_DEPTH} deep")));
        }
        if frame.nesting.chain > MAX_CHAIN {
            return Err(Error::at(span, format!("this expression chains more than {MAX_CHAIN} operators")));
        }
        Ok(())
    }

    fn open(&mut self, token: &Token, span: Span) {
        let outer = self.frame();
        outer.nesting.chain += 1;
        let base = Nesting { depth: outer.nesting.depth + outer.prefixes + 1, ..outer.nesting };
        self.open.push(Frame {
            opener: Some((token.clone(), span)),
            base,
            nesting: base,
            ..Frame::default()
        });
    }

    fn close(&mut self, token: &Token, span: Span) -> Result<()> {
        use Token::*;
        let Some((opener, start)) = self.frame().opener.take() else {
            return Err(Error::at(span, format!("this {token} closes nothing")));
        };
        match (&opener, token) {
            (Mark("("), Mark(")")) | (Mark("["), Mark("]")) | (Mark("{"), Mark("}")) => {}
            (Quote, Quote) | (HoleStart, HoleEnd(_)) => {}
            _ => {
                return Err(Error::at(span, format!("this {token} does not match {opener}"))
                    .with_label(start, "opened here"));
            }
        }
        self.open.pop();
        Ok(())
    }
}

impl Frame {
    fn restart(&mut self) {
        (self.nesting, self.prefixes) = (self.base, 0);
    }

    fn operator(&mut self, token: &Token, after_operand: bool) {
        self.nesting.chain += 1;
        match token {
            Token::Mark("|") if self.in_lambda_parameters => self.in_lambda_parameters = false,
            Token::Mark("|") if !after_operand => {
                self.in_lambda_parameters = true;
                self.nesting.depth += 1;
            }
            Token::Word("return") => self.nesting.depth += 1,
            Token::Mark("^") | Token::Word("not" | "if" | "while" | "for") => self.prefixes += 1,
            Token::Mark("-") if !after_operand => self.prefixes += 1,
            Token::Mark(".") | Token::Word("true" | "false" | "end") => {}
            _ => self.prefixes = 0,
        }
    }
}

fn unclosed(opener: &Token, span: Span) -> Error {
    match opener {
        Token::Quote => Error::at(span, "this string is never closed"),
        Token::HoleStart => {
            Error::at(span, "this `{` is never closed").with_help("a brace in a string is written `{{`")
        }
        _ => Error::at(span, format!("this {opener} is never closed")),
    }
}

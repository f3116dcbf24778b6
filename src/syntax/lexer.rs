//! Recognizers for single tokens. [`layout`](super::layout) decides which of them applies where.

use chumsky::prelude::*;

use super::ast::Format;
use super::token::{MARKS, RESERVED, Token, starts_name};

pub type Extra<'a> = extra::Err<Rich<'a, char>>;

/// A token, or the reason why a well-delimited one is unacceptable.
pub type Lexed = Result<Token, String>;

/// Spaces and a comment. A byte-order mark and a carriage return are spaces, and `#!` is a comment.
pub fn blank<'a>() -> impl Parser<'a, &'a str, (), Extra<'a>> {
    let space = any().filter(|c: &char| *c != '\n' && (c.is_whitespace() || *c == '\u{feff}'));
    space.repeated().then_ignore(just('#').then(none_of('\n').repeated()).or_not())
}

/// Any token outside a string.
pub fn code<'a>() -> impl Parser<'a, &'a str, Lexed, Extra<'a>> {
    let word = any().filter(|c| starts_name(*c)).then(name_characters()).to_slice().map(|text: &str| {
        Ok(RESERVED
            .iter()
            .find(|word| **word == text)
            .map_or_else(|| Token::Name(text.into()), |word| Token::Word(word)))
    });
    choice((
        word,
        number(),
        just('\n').to(Ok(Token::Newline)),
        just('"').to(Ok(Token::Quote)),
        mark(),
        stray(),
    ))
}

/// The `.` of `t.0`, which would otherwise start a float.
pub fn field_dot<'a>() -> impl Parser<'a, &'a str, Lexed, Extra<'a>> {
    just('.').then(text::digits(10).rewind()).to(Ok(Token::Mark(".")))
}

/// The `0` of `t.0.1`, which would otherwise start a float.
pub fn field_number<'a>() -> impl Parser<'a, &'a str, Lexed, Extra<'a>> {
    text::digits(10).to_slice().map(|digits| int(digits, 10))
}

/// The next piece of a string.
pub fn string_piece<'a>() -> impl Parser<'a, &'a str, Lexed, Extra<'a>> {
    let escape = just('\\').ignore_then(choice((just('n').to('\n'), just('t').to('\t'), one_of("\"\\"))));
    let character = choice((none_of("\"\\{}\n"), escape, just("{{").to('{'), just("}}").to('}')));
    choice((
        character.repeated().at_least(1).collect().map(|text| Ok(Token::Characters(text))),
        just('"').to(Ok(Token::Quote)),
        just('{').to(Ok(Token::HoleStart)),
        just('\n').to(Ok(Token::Newline)),
        just('}').to(Err("a brace in a string is written twice: `}}`".into())),
        just('\\').to(Err(r#"a string has only the escapes \n, \t, \" and \\"#.into())),
    ))
}

/// `}` or `:10.3e}`.
pub fn hole_end<'a>() -> impl Parser<'a, &'a str, Lexed, Extra<'a>> {
    let count = text::digits(10).at_most(3).to_slice().from_str::<u16>().unwrapped();
    let format =
        group((just(':'), count.or_not(), just('.').ignore_then(count).or_not(), just('e').or_not())).map(
            |(_, width, decimals, e)| Format { width: width.unwrap_or(0), decimals, scientific: e.is_some() },
        );
    let malformed = "a format is a width, decimals or both, each below 1000: `{x:8}`, `{x:.3}`, `{x:10.3e}`";
    let end =
        format.or_not().then_ignore(just('}')).map(|format| Ok(Token::HoleEnd(format.unwrap_or_default())));
    end.or(just(':').to(Err(malformed.into())))
}

fn name_characters<'a>() -> impl Parser<'a, &'a str, (), Extra<'a>> + Copy {
    any().filter(|c| unicode_ident::is_xid_continue(*c)).repeated()
}

/// Takes in any letters that follow, so that `2x` is one malformed number.
fn number<'a>() -> impl Parser<'a, &'a str, Lexed, Extra<'a>> {
    let digit = any().filter(char::is_ascii_digit);
    let digits = digit.then(digit.or(just('_')).repeated());
    let point = just('.').then(just('.').not());
    let mantissa =
        digits.then(point.then(digits.or_not()).or_not()).ignored().or(point.then(digits).ignored());
    let exponent = one_of("eE").then(one_of("+-").or_not()).then(digits);
    mantissa.then(exponent.or_not()).then(name_characters()).to_slice().map(number_value)
}

fn number_value(written: &str) -> Lexed {
    let text = written.replace('_', "");
    if let Some(digits) =
        text.strip_prefix("0x").filter(|d| !d.is_empty() && d.chars().all(|c| c.is_ascii_hexdigit()))
    {
        return int(digits, 16);
    }
    if text.chars().all(|c| c.is_ascii_digit()) {
        return int(&text, 10);
    }
    match text.parse::<f64>() {
        Ok(x) if x.is_finite() => Ok(Token::Float(x)),
        Ok(_) => Err("this number is too large for a float".into()),
        Err(_) => Err(format!("`{written:.40}` is not a number; a product needs its `*`")),
    }
}

fn int(digits: &str, radix: u32) -> Lexed {
    let too_large = |_| format!("this number is out of range: the largest int is {}", i64::MAX);
    i64::from_str_radix(digits, radix).map(Token::Int).map_err(too_large)
}

fn mark<'a>() -> impl Parser<'a, &'a str, Lexed, Extra<'a>> {
    custom(|input| {
        let here = input.cursor();
        let rest: &str = input.slice_from(&here..);
        let Some(mark) = MARKS.iter().find(|mark| rest.starts_with(**mark)) else {
            return Err(Rich::custom(input.span_since(&here), "no mark"));
        };
        mark.chars().for_each(|_| input.skip());
        Ok(Ok(Token::Mark(mark)))
    })
}

fn stray<'a>() -> impl Parser<'a, &'a str, Lexed, Extra<'a>> {
    any().map(|c: char| match c {
        '!' => Err("`!` is not an operator; write `not`".into()),
        '\'' | '“' | '”' => Err(format!("a string is written between `\"` marks, not `{c}`")),
        _ => Err(format!("the character `{}` cannot stand here", c.escape_debug())),
    })
}

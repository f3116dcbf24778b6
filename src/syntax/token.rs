//! The words and marks of the language.

use std::fmt;

use super::ast::{Format, Name};

pub const RESERVED: [&str; 21] = [
    "fn", "fast", "if", "else", "for", "in", "by", "while", "break", "continue", "return", "and", "or",
    "not", "true", "false", "end", "import", "param", "rule", "deriv",
];

/// Each stands before any that is a prefix of it.
pub const MARKS: [&str; 39] = [
    "(", ")", "[", "]", "{", "}", ",", ";", ":", "<=>", "..=", "//=", "..", "//", "==", "!=", "<=", ">=",
    "<<", ">>", "=>", "+=", "-=", "*=", "/=", "%=", "=", "<", ">", "+", "-", "*", "/", "%", "@", "^", "|",
    "&", ".",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Name(Name),
    Word(&'static str),
    Mark(&'static str),
    Int(i64),
    Float(f64),
    Newline,
    /// The `"` at either end of a string.
    Quote,
    /// Characters of a string, with escapes resolved.
    Characters(String),
    /// The `{` of an interpolation.
    HoleStart,
    /// The format and `}` of an interpolation.
    HoleEnd(Format),
}

impl Token {
    /// Whether an operator after this token has it as the left operand.
    pub fn ends_operand(&self) -> bool {
        use Token::*;
        matches!(
            self,
            Name(_) | Int(_) | Float(_) | Quote | Mark(")" | "]" | "}") | Word("true" | "false" | "end")
        )
    }

    /// Whether a statement cannot end here, so that a newline is ignored.
    pub fn needs_more(&self) -> bool {
        match self {
            Token::Mark(mark) => !matches!(*mark, ")" | "]" | "}" | ";"),
            Token::Word(word) => matches!(*word, "and" | "or" | "by"),
            _ => false,
        }
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Token::Name(name) => write!(f, "`{name:.60}`", name = name.as_str()),
            Token::Word(text) | Token::Mark(text) => write!(f, "`{text}`"),
            Token::Int(_) | Token::Float(_) => f.write_str("a number"),
            Token::Newline => f.write_str("the end of the line"),
            Token::Quote | Token::Characters(_) => f.write_str("a string"),
            Token::HoleStart => f.write_str("`{`"),
            Token::HoleEnd(_) => f.write_str("`}`"),
        }
    }
}

pub fn starts_name(c: char) -> bool {
    c == '_' || unicode_ident::is_xid_start(c)
}

/// Whether `text` can name a variable.
pub fn is_name(text: &str) -> bool {
    text.starts_with(starts_name)
        && text.chars().all(unicode_ident::is_xid_continue)
        && !RESERVED.contains(&text)
}

//! Text with holes for values: strings, printed lines and the messages of checks.

use std::fmt::{self, Write};

use egg::Symbol;

use super::{Array, Kind, Scalar, Value};
use crate::syntax::ast::Format;

/// Interned, in a spelling like that of a string: `{}`, `{10.3e}` and `{q}` are holes, the last for
/// a value that is quoted if it is a string, and `{{` is a brace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Template(Symbol);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hole {
    pub format: Format,
    pub quoted: bool,
}

#[derive(Debug)]
enum Piece {
    Literal(&'static str),
    Hole(Hole),
}

#[derive(Default)]
pub struct TemplateBuilder(String);

impl TemplateBuilder {
    pub fn literal(&mut self, text: &str) {
        self.0.push_str(&text.replace('{', "{{"));
    }

    pub fn hole(&mut self, hole: Hole) {
        self.0.push_str(&format!("{{{}{}}}", if hole.quoted { "q" } else { "" }, hole.format));
    }

    pub fn finish(self) -> Template {
        Template::new(&self.0)
    }
}

impl Template {
    pub fn new(spelling: &str) -> Template {
        Template(spelling.into())
    }

    fn pieces(self) -> impl Iterator<Item = Piece> {
        let mut rest = self.0.as_str();
        std::iter::from_fn(move || {
            let (piece, after) = match rest.strip_prefix('{') {
                None if rest.is_empty() => return None,
                None => {
                    let (literal, after) = rest.split_at(rest.find('{').unwrap_or(rest.len()));
                    (Piece::Literal(literal), after)
                }
                Some(after) if after.starts_with('{') => (Piece::Literal("{"), &after[1..]),
                Some(after) => {
                    after.split_once('}').map(|(hole, after)| (Piece::Hole(read_hole(hole)), after))?
                }
            };
            rest = after;
            Some(piece)
        })
    }

    pub fn render(self, literal: impl Fn(&str) -> String, mut hole: impl FnMut(Hole) -> String) -> String {
        let text = |piece| match piece {
            Piece::Literal(text) => literal(text),
            Piece::Hole(found) => hole(found),
        };
        self.pieces().map(text).collect()
    }

    /// The text, with one value in each hole.
    pub fn filled(self, values: &[Value]) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let mut values = values.iter();
            self.pieces().try_for_each(|piece| match piece {
                Piece::Literal(text) => f.write_str(text),
                Piece::Hole(hole) => write_value(f, values.next().expect("a value for each hole"), hole),
            })
        })
    }
}

fn read_hole(spelling: &str) -> Hole {
    let digits = spelling.trim_matches(['q', 'e']);
    let (width, decimals) = digits.split_once('.').unwrap_or((digits, ""));
    let (width, decimals) = (width.parse().unwrap_or(0), decimals.parse().ok());
    Hole {
        format: Format { width, decimals, scientific: spelling.ends_with('e') },
        quoted: spelling.starts_with('q'),
    }
}

/// Writes a value whole on one line, the way it is typed.
pub fn write_value(out: &mut impl Write, value: &Value, hole: Hole) -> fmt::Result {
    match value {
        Value::Scalar(scalar) => write_scalar(out, *scalar, hole.format),
        Value::Array(text) if text.kind() == Kind::Byte && hole.quoted => {
            write!(out, "\"{}\"", escaped(&text.as_text()))
        }
        Value::Array(text) if text.kind() == Kind::Byte => {
            write!(out, "{:1$}", text.as_text(), hole.format.width.into())
        }
        Value::Array(array) => write_rows(out, array, &mut vec![], hole.format),
    }
}

/// The way `text` is typed between quotes.
pub fn escaped(text: &str) -> String {
    let escapes = [("\\", "\\\\"), ("\"", "\\\""), ("\n", "\\n"), ("\t", "\\t"), ("{", "{{"), ("}", "}}")];
    escapes.iter().fold(text.into(), |text: String, (plain, escape)| text.replace(plain, escape))
}

fn write_rows(out: &mut impl Write, array: &Array, index: &mut Vec<i64>, format: Format) -> fmt::Result {
    let Some(&extent) = array.extents().get(index.len()) else {
        return write_scalar(out, array.get(index).expect("within the extents"), format);
    };
    out.write_char('[')?;
    for i in 0..extent {
        out.write_str(if i > 0 { ", " } else { "" })?;
        index.push(i as i64);
        write_rows(out, array, index, format)?;
        index.pop();
    }
    out.write_char(']')
}

fn write_scalar(out: &mut impl Write, scalar: Scalar, format: Format) -> fmt::Result {
    let width = format.width.into();
    match (scalar, format.decimals.map(usize::from), format.scientific) {
        (_, None, false) if width == 0 => write!(out, "{scalar}"),
        (Scalar::Int(i), Some(decimals @ 1..), false) => {
            write!(out, "{:>width$}", format!("{i}.{:0<decimals$}", ""))
        }
        (Scalar::Int(i), _, true) => write_scalar(out, Scalar::Float(i as f64), format),
        (Scalar::Float(x), Some(decimals), false) if x.is_finite() => write!(out, "{x:width$.decimals$}"),
        (Scalar::Float(x), Some(decimals), true) if x.is_finite() => write!(out, "{x:width$.decimals$e}"),
        (Scalar::Float(x), None, true) if x.is_finite() => write!(out, "{x:width$e}"),
        _ => write!(out, "{:>width$}", scalar.to_string()),
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.0.as_str())
    }
}

//! JSON: an object is a record, nested lists are an array, and a list of objects is a record of arrays.
//!
//! serde_json cuts the text into raw pieces. So a number is converted here, exactly, and each piece knows
//! its line.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Error, Read, Write};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Contents, decoded, names, quoted, refuse};
use crate::runtime::{Array, Kind, MAX_RANK, Scalar, Value};

const DEEPEST: usize = 64;

/// Valid JSON, which parsers read as infinity.
const INFINITY: &str = "1e999";

pub fn read(file: File) -> io::Result<Contents> {
    let mut text = String::new();
    decoded(file).read_to_string(&mut text)?;
    let text = standard(&text);
    let root: &RawValue = serde_json::from_str(&text)?;
    match (Document { text: &text }).contents(vec![root.get()], vec![], 0)? {
        Contents::Unusable(why) => refuse(why),
        contents => Ok(contents),
    }
}

/// Respells the `NaN` and `Infinity` that Python writes, outside strings.
fn standard(text: &str) -> Cow<'_, str> {
    if !text.contains("NaN") && !text.contains("Infinity") {
        return text.into();
    }
    let (mut respelled, mut is_string) = (String::with_capacity(text.len()), false);
    for piece in text.split_inclusive('"') {
        match is_string {
            true => respelled.push_str(piece),
            false => respelled.push_str(&piece.replace("NaN", "null").replace("Infinity", INFINITY)),
        }
        let backslashes = piece.bytes().rev().skip(1).take_while(|&byte| byte == b'\\').count();
        is_string ^= backslashes % 2 == 0;
    }
    respelled.into()
}

struct Document<'a> {
    text: &'a str,
}

impl<'a> Document<'a> {
    /// The value of the pieces that stand at one place in each element of nested lists with these extents.
    fn contents(&self, pieces: Vec<&'a str>, extents: Vec<usize>, depth: usize) -> io::Result<Contents> {
        let first = pieces.iter().copied().find(|&piece| piece != "null").unwrap_or("null");
        if depth > DEEPEST {
            return self.refuse(first, &format!("is nested more than {DEEPEST} deep"));
        }
        match first.as_bytes()[0] {
            b'[' => self.lists(pieces, extents, depth),
            b'{' => self.objects(&pieces, &extents, depth),
            b'"' if extents.is_empty() => {
                let text = Array::text(&serde_json::from_str::<String>(first)?).map_err(Error::other)?;
                Ok(Contents::Value(text.into()))
            }
            _ => match pieces.iter().find(|piece| piece.starts_with('"')) {
                Some(text) => Ok(Contents::Unusable(self.about(text, "is text in a list"))),
                None => self.numbers(&pieces, &extents).map(Contents::Value),
            },
        }
    }

    fn lists(&self, lists: Vec<&'a str>, mut extents: Vec<usize>, depth: usize) -> io::Result<Contents> {
        if extents.len() == MAX_RANK {
            return self.refuse(lists[0], &format!("would give an array more than {MAX_RANK} axes"));
        }
        let (mut elements, mut length) = (vec![], None);
        for list in lists {
            let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(list) else {
                return self.refuse(list, "stands among lists");
            };
            let wanted = *length.get_or_insert(items.len());
            if items.len() != wanted {
                return self
                    .refuse(list, &format!("has length {}, but the list before has {wanted}", items.len()));
            }
            elements.extend(items.into_iter().map(RawValue::get));
        }
        extents.extend(length);
        self.contents(elements, extents, depth + 1)
    }

    fn objects(&self, objects: &[&'a str], extents: &[usize], depth: usize) -> io::Result<Contents> {
        let members = |object| match serde_json::from_str(object) {
            Ok(Members(members)) => Ok(members),
            Err(_) => self.refuse(object, "stands among objects"),
        };
        let (keys, firsts): (Vec<String>, Vec<&str>) = members(objects[0])?.into_iter().unzip();
        let names = names::distinct(&keys, names::of_key)
            .or_else(|clash| refuse(format!("in the object on line {}, {clash}", self.line(objects[0]))))?;
        let mut columns: indexmap::IndexMap<String, Vec<&str>> =
            keys.into_iter().zip(firsts.into_iter().map(|first| vec![first])).collect();
        for (count, object) in (2..).zip(&objects[1..]) {
            let known =
                |(key, piece): (String, _)| columns.get_mut(&key).map(|column| column.push(piece)).is_some();
            if !members(object)?.into_iter().all(known)
                || columns.values().any(|column| column.len() != count)
            {
                return self.refuse(object, "has other keys than the object before");
            }
        }
        let field = |(name, pieces)| Ok((name, self.contents(pieces, extents.to_vec(), depth + 1)?));
        names
            .into_iter()
            .zip(columns.into_values())
            .map(field)
            .collect::<io::Result<_>>()
            .map(Contents::Record)
    }

    /// Ints become floats only beside a float, as they do in an array literal. `null` is `nan`.
    fn numbers(&self, pieces: &[&str], extents: &[usize]) -> io::Result<Value> {
        let is_int = |piece: &&str| piece.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit());
        let array = match pieces.first() {
            Some(&"true" | &"false") => self.array(Kind::Bool, pieces, "stands among bools", |piece| {
                piece.parse::<bool>().ok().map(u8::from)
            }),
            Some(_) if pieces.iter().all(is_int) => {
                self.array(Kind::Int, pieces, "is too large for an int", |piece| piece.parse::<i64>().ok())
            }
            _ => self.array(Kind::Float, pieces, "stands among numbers", |piece| {
                if piece == "null" { Some(f64::NAN) } else { piece.parse().ok() }
            }),
        }?;
        Ok(match extents {
            [] => array.get(&[0]).expect("one element").into(),
            _ => array.reshaped(extents).map_err(Error::other)?.expect("the lists are rectangular").into(),
        })
    }

    fn array<T: crate::runtime::Element>(
        &self,
        kind: Kind,
        pieces: &[&str],
        fault: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> io::Result<Array> {
        let mut array = Array::unfilled(kind, &[pieces.len()], 1).map_err(Error::other)?;
        for (element, piece) in array.elements_mut().map_err(Error::other)?.iter_mut().zip(pieces) {
            *element = parse(piece).map_or_else(|| self.refuse(piece, fault), Ok)?;
        }
        Ok(array)
    }

    fn line(&self, piece: &str) -> usize {
        let before = &self.text.as_bytes()[..piece.as_ptr().addr() - self.text.as_ptr().addr()];
        memchr::memchr_iter(b'\n', before).count() + 1
    }

    fn about(&self, piece: &str, fault: &str) -> String {
        format!("{} on line {} {fault}", quoted(piece), self.line(piece))
    }

    fn refuse<T>(&self, piece: &str, fault: &str) -> io::Result<T> {
        refuse(self.about(piece, fault))
    }
}

/// An object's members in order, with any repeated keys, which a map would drop.
#[derive(Default)]
struct Members<'a>(Vec<(String, &'a str)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Members<'a>, D::Error> {
        deserializer.deserialize_map(Members::default())
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Members<'a>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Members<'a>, A::Error> {
        while let Some((key, piece)) = map.next_entry::<String, &RawValue>()? {
            self.0.push((key, piece.get()));
        }
        Ok(self)
    }
}

pub fn write(mut out: impl Write, contents: &Contents) -> io::Result<()> {
    write_contents(&mut out, contents, 0)?;
    writeln!(out)
}

/// Gives each field a line, and keeps each array on one.
fn write_contents(out: &mut impl Write, contents: &Contents, indent: usize) -> io::Result<()> {
    match contents {
        Contents::Value(Value::Scalar(scalar)) => write_scalar(out, *scalar),
        Contents::Value(Value::Array(text)) if text.kind() == Kind::Byte => {
            Ok(serde_json::to_writer(out, &text.as_text())?)
        }
        Contents::Value(Value::Array(array)) => write_array(out, array),
        Contents::Unusable(why) => refuse(why),
        Contents::Record(fields) => {
            write!(out, "{{")?;
            for (position, (name, field)) in fields.iter().enumerate() {
                write!(out, "{}\n{:indent$}  \"{name}\": ", if position > 0 { "," } else { "" }, "")?;
                write_contents(out, field, indent + 2)?;
            }
            write!(out, "\n{:indent$}}}", "")
        }
    }
}

fn write_array(out: &mut impl Write, array: &Array) -> io::Result<()> {
    out.write_all(b"[")?;
    for i in 0..array.extents()[0] as i64 {
        out.write_all(if i > 0 { b", " } else { b"" })?;
        match array.extents() {
            [_] => write_scalar(out, array.get(&[i]).expect("within the extent")),
            _ => write_array(out, &array.row(&[i]).expect("within the extent")),
        }?;
    }
    out.write_all(b"]")
}

fn write_scalar(out: &mut impl Write, scalar: Scalar) -> io::Result<()> {
    match scalar {
        Scalar::Float(x) if x.is_infinite() => write!(out, "{}{INFINITY}", if x < 0.0 { "-" } else { "" }),
        Scalar::Float(x) => Ok(serde_json::to_writer(out, &x)?),
        _ => write!(out, "{scalar}"),
    }
}

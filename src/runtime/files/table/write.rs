//! Saving a table: a record of vectors under a header, or a matrix without one.

use std::io::{self, Error, Write};

use super::cells::Cell;
use super::{Contents, names, refuse};
use crate::runtime::{Array, Kind, Scalar, Value};

/// No cell needs quotes, since each is a number or a name.
pub fn write(mut out: impl Write, contents: &Contents, separator: u8) -> io::Result<()> {
    match contents {
        Contents::Record(fields) => {
            let columns = columns(fields)?;
            let names: Vec<&str> = fields.iter().map(|(name, _)| name.as_str()).collect();
            check_header(&names)?;
            writeln!(out, "{}", names.join(&char::from(separator).to_string()))?;
            let rows = columns.first().map_or(0, Array::size);
            write_rows(out, [rows, columns.len()], separator, |i, j| columns[j as usize].get(&[i]))
        }
        Contents::Value(Value::Array(matrix)) if matrix.extents().len() == 2 => {
            let extents = [matrix.extents()[0], matrix.extents()[1]];
            write_rows(out, extents, separator, |i, j| matrix.get(&[i, j]))
        }
        _ => {
            let column = column("this", contents)?;
            write_rows(out, [column.size(), 1], separator, |i, _| column.get(&[i]))
        }
    }
}

fn columns(fields: &[(String, Contents)]) -> io::Result<Vec<Array>> {
    let columns: Vec<Array> =
        fields.iter().map(|(name, field)| column(&format!("`{name}`"), field)).collect::<io::Result<_>>()?;
    match columns.iter().position(|column| column.size() != columns[0].size()) {
        Some(other) => refuse(format!(
            "the columns differ in length: `{}` has {} and `{}` has {}",
            fields[0].0,
            columns[0].size(),
            fields[other].0,
            columns[other].size()
        )),
        None => Ok(columns),
    }
}

/// A scalar is a column of one row.
fn column(title: &str, contents: &Contents) -> io::Result<Array> {
    let found = match contents {
        Contents::Value(Value::Scalar(scalar)) => return Array::filled(*scalar, &[1]).map_err(Error::other),
        Contents::Value(Value::Array(array)) if array.extents().len() == 1 && array.kind() != Kind::Byte => {
            return Ok(array.clone());
        }
        Contents::Value(value) => value.ty().to_string(),
        _ => "a record".into(),
    };
    refuse(format!(
        "a table is a matrix or a record of vectors, but {title} is {found}; use `.npz` or `.json`"
    ))
}

/// Refuses a header that `load` could not read back.
fn check_header(names: &[&str]) -> io::Result<()> {
    names::distinct(names, names::of_heading)?;
    match names.iter().find(|name| Cell::of(name.as_bytes()).is_number()) {
        Some(name) => refuse(format!("the name `{name}` would be read back as a number")),
        None => Ok(()),
    }
}

fn write_rows(
    mut out: impl Write,
    [rows, columns]: [usize; 2],
    separator: u8,
    cell: impl Fn(i64, i64) -> Option<Scalar>,
) -> io::Result<()> {
    for (i, j) in itertools::iproduct!(0..rows as i64, 0..columns as i64) {
        match cell(i, j).expect("within the extents") {
            Scalar::Bool(b) => write!(out, "{}", u8::from(b)),
            scalar => write!(out, "{scalar}"),
        }?;
        out.write_all(&[if j + 1 < columns as i64 { separator } else { b'\n' }])?;
    }
    Ok(())
}

//! Tables in `.csv` and `.tsv` files, as spreadsheets and instruments save them.
//!
//! [`text`] cuts the file into blocks of rows. The first block shows the [`layout`]: the separator, the
//! header and where the data starts. Then threads turn the blocks' [`cells`] into numbers, and each of the
//! [`columns`] is judged once all are read.

mod cells;
mod columns;
mod layout;
mod row;
mod text;
mod write;

use std::fs::File;
use std::io::{self, Error};

use rayon::prelude::*;

use super::{Contents, decoded, names, refuse};
use crate::diagnostic::Result;
use crate::runtime::{Array, Kind};
use columns::Table;
use layout::Layout;
use text::Blocks;

pub use write::write;

const BATCH: usize = 8;

/// Reads a file of `length` bytes. `usual` is the separator that its extension stands for.
pub fn read(file: File, length: u64, usual: u8) -> io::Result<Contents> {
    let mut blocks = Blocks::new(decoded(file));
    let first = blocks.next().unwrap_or_else(|| refuse("it is empty"))?;
    let layout = Layout::of(&first, usual)?;
    let table = read_rest(Table::of(&first, &layout)?, blocks, &layout, length)?;
    match &layout.headings {
        Some((line, headings)) => record(table, *line, headings, layout.separator),
        None => matrix(table, layout.separator),
    }
}

/// While one batch of blocks is parsed, the one before is stored and the one after is read.
fn read_rest(
    mut table: Table,
    mut blocks: Blocks<impl io::Read + Send>,
    layout: &Layout,
    length: u64,
) -> io::Result<Table> {
    let (mut batch, mut parts) = (vec![], Vec::<io::Result<Table>>::new());
    loop {
        let store_and_read = || {
            parts.into_iter().try_for_each(|part| table.append(part?, length))?;
            blocks.by_ref().take(BATCH).collect::<io::Result<_>>()
        };
        let parse = || batch.par_iter().with_max_len(1).map(|block| Table::of(block, layout)).collect();
        let (next, parsed) = rayon::join(store_and_read, parse);
        (batch, parts) = (next?, parsed);
        if batch.is_empty() && parts.is_empty() {
            return Ok(table);
        }
    }
}

/// A column with neither a heading nor a cell is only a spare separator.
fn record(table: Table, line: u64, headings: &[String], separator: u8) -> io::Result<Contents> {
    let names = names::distinct(headings, names::of_heading)
        .or_else(|why| refuse(format!("on line {line}, {why}")))?;
    let field = |(k, (name, fault)): (usize, (String, Option<String>))| {
        let column =
            fault.map_or_else(|| Contents::Value(table.vectors[k].clone().into()), Contents::Unusable);
        (!headings[k].is_empty() || !table.is_blank(k)).then_some((name, column))
    };
    Ok(Contents::Record(
        names.into_iter().zip(table.faults(separator)).enumerate().filter_map(field).collect(),
    ))
}

fn matrix(mut table: Table, separator: u8) -> io::Result<Contents> {
    let faults = table.faults(separator);
    if let Some(fault) = faults.iter().flatten().next() {
        return refuse(format!(
            "{fault}; a table whose first row holds a number has no header, and is one matrix"
        ));
    }
    let kept = (0..faults.len()).rfind(|&k| !table.is_blank(k)).map_or(0, |last| last + 1);
    let matrix = first_columns(table.vectors.remove(0), faults.len(), kept).map_err(Error::other)?;
    Ok(Contents::Value(matrix.into()))
}

fn first_columns(cells: Array, width: usize, kept: usize) -> Result<Array> {
    let extents = [cells.size() / width, kept];
    if kept == width {
        return Ok(cells.reshaped(&extents)?.expect("the rows are whole"));
    }
    let mut matrix = Array::unfilled(Kind::Float, &extents, 1)?;
    let rows = cells.elements::<f64>().expect("row-major").chunks(width);
    matrix
        .elements_mut()?
        .iter_mut()
        .zip(rows.flat_map(|row| &row[..kept]))
        .for_each(|(to, from)| *to = *from);
    Ok(matrix)
}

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
use crate::runtime::{Array, Kind};
use columns::Table;
use layout::Layout;
use text::Blocks;

pub use write::write;

const BATCH: usize = 8;

/// `usual` is the separator that the extension stands for.
pub fn read(file: File, usual: u8) -> io::Result<Contents> {
    let mut blocks = Blocks::new(decoded(file));
    let mut batch = Vec::from_iter(blocks.next().transpose()?);
    let layout = Layout::of(batch.first().ok_or_else(|| Error::other("it is empty"))?, usual)?;
    let mut table = Table::new(layout.width);
    let mut parts: Vec<io::Result<Table>> = vec![];
    // While one batch is parsed, the one before is stored and the one after is read.
    while !batch.is_empty() || !parts.is_empty() {
        let store_and_read = || {
            parts.into_iter().try_for_each(|part| table.append(part?))?;
            blocks.by_ref().take(BATCH).collect::<io::Result<_>>()
        };
        let parse = || batch.par_iter().with_max_len(1).map(|block| Table::of(block, &layout)).collect();
        let (next, parsed) = rayon::join(store_and_read, parse);
        (batch, parts) = (next?, parsed);
    }
    match &layout.headings {
        Some((line, headings)) => record(table, *line, headings, layout.separator),
        None => matrix(table, layout.separator),
    }
}

/// A column with neither a heading nor a cell is only a spare separator.
fn record(table: Table, line: u64, headings: &[String], separator: u8) -> io::Result<Contents> {
    let names = names::distinct(headings, names::of_heading)
        .or_else(|why| refuse(format!("on line {line}, {why}")))?;
    let (faults, rows, width) = (table.faults(separator), table.rows(), headings.len());
    let is_kept: Vec<bool> = (0..width).map(|k| !headings[k].is_empty() || !table.is_blank(k)).collect();
    let column = |_| Array::unfilled(Kind::Float, &[rows], 1).map_err(Error::other);
    let mut columns = (0..width).map(column).collect::<io::Result<Vec<Array>>>()?;
    let mut targets: Vec<&mut [f64]> =
        columns.iter_mut().map(Array::elements_mut).collect::<Result<_, _>>().map_err(Error::other)?;
    table.drain(|row, cells| targets.iter_mut().zip(cells).for_each(|(target, cell)| target[row] = *cell));
    let field = |(fault, column): (Option<String>, Array)| {
        fault.map_or(Contents::Value(column.into()), Contents::Unusable)
    };
    let fields = names.into_iter().zip(faults.into_iter().zip(columns).map(field));
    Ok(Contents::Record(
        fields.zip(is_kept).filter_map(|(field, is_kept)| is_kept.then_some(field)).collect(),
    ))
}

fn matrix(table: Table, separator: u8) -> io::Result<Contents> {
    let faults = table.faults(separator);
    if let Some(fault) = faults.iter().flatten().next() {
        return refuse(format!(
            "{fault}; a table whose first row holds a number has no header, and is one matrix"
        ));
    }
    let width = (0..faults.len()).rfind(|&k| !table.is_blank(k)).map_or(0, |last| last + 1);
    let mut matrix = Array::unfilled(Kind::Float, &[table.rows(), width], 1).map_err(Error::other)?;
    let target = matrix.elements_mut().map_err(Error::other)?;
    table.drain(|row, cells| target[row * width..][..width].copy_from_slice(&cells[..width]));
    Ok(Contents::Value(matrix.into()))
}

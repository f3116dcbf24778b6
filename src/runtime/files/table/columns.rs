//! The numbers of a table, and what is known about each column: whether it holds text, and whether
//! `1,234` in it is near one or over a thousand.

use std::io;

use csv::ByteRecord;

use super::super::quoted;
use super::cells::{Cell, Decimal, Mark};
use super::layout::Layout;
use super::row::is_comment;
use super::text::Block;
use crate::diagnostic::Result;
use crate::runtime::{Array, Kind};

/// Each cell that is no number is `nan`.
pub struct Table {
    /// One for each column under a header, and otherwise one for all, row by row.
    pub vectors: Vec<Array>,
    columns: Vec<Column>,
    text_length: usize,
}

/// A block as it is read, row by row.
struct Rows {
    numbers: Vec<f64>,
    columns: Vec<Column>,
}

/// The arrays are indexed by [`Mark`].
#[derive(Clone, Default)]
struct Column {
    is_filled: bool,
    first_text: Option<Witness>,
    is_surely_decimal: [bool; 2],
    first_doubtful: [Option<Witness>; 2],
}

/// A cell for a message, and its line.
type Witness = Box<(String, u64)>;

impl Table {
    pub fn of(block: &Block, layout: &Layout) -> io::Result<Table> {
        let Rows { numbers, columns } =
            Rows::of_bare_numbers(block, layout).map_or_else(|| Rows::of_any_cells(block, layout), Ok)?;
        let count = if layout.headings.is_some() { layout.width } else { 1 };
        let vector = |first| {
            let mut vector = Array::unfilled(Kind::Float, &[numbers.len() / count], 1)?;
            let rows = vector.elements_mut()?.iter_mut().zip(numbers.chunks_exact(count));
            rows.for_each(|(element, row)| *element = row[first]);
            Ok(vector)
        };
        let vectors = (0..count).map(vector).collect::<Result<_>>().map_err(io::Error::other)?;
        Ok(Table { vectors, columns, text_length: block.text.len() })
    }

    /// Makes room at once for a whole file of such parts and half as much again, so that the table seldom
    /// moves. Room that stays unused is never touched, and takes no memory.
    pub fn append(&mut self, later: Table, file_length: u64) -> io::Result<()> {
        let expected = file_length as usize / later.text_length * 3 / 2;
        self.text_length += later.text_length;
        let joined =
            self.vectors.drain(..).zip(&later.vectors).map(|(head, tail)| head.taped(tail, expected));
        self.vectors = joined.collect::<Result<_>>().map_err(io::Error::other)?;
        self.columns.iter_mut().zip(later.columns).for_each(|(column, later)| column.merge(later));
        Ok(())
    }

    pub fn is_blank(&self, column: usize) -> bool {
        !self.columns[column].is_filled
    }

    /// For each column, why it cannot be read as numbers.
    pub fn faults(&self, separator: u8) -> Vec<Option<String>> {
        let numeric = || self.columns.iter().filter(|column| column.first_text.is_none());
        let in_file = [0, 1].map(|mark| numeric().any(|column| column.is_surely_decimal[mark]));
        let by_custom = [separator != b';', separator == b';'];
        let decimal = if in_file == [false; 2] { by_custom } else { in_file };
        self.columns.iter().map(|column| column.fault(decimal)).collect()
    }
}

impl Rows {
    fn new(block: &Block, width: usize) -> Rows {
        Rows { numbers: Vec::with_capacity(block.text.len() / 2), columns: vec![Column::default(); width] }
    }

    fn of_any_cells(block: &Block, layout: &Layout) -> io::Result<Rows> {
        let mut rows = Rows::new(block, layout.width);
        block.rows(layout.separator, |line, row| {
            // pandas writes a missing value in a lone column as `""`, to tell it from an empty line.
            let is_lone_gap = layout.width == 1 && row.len() == 1 && row[0].is_empty();
            let is_skipped = line < layout.first_line
                || is_comment(&row[0], layout.separator)
                || (row.iter().all(is_empty) && !is_lone_gap);
            if !is_skipped {
                layout.check_width(line, row.len())?;
                rows.push(line, row);
            }
            Ok(true)
        })?;
        Ok(rows)
    }

    /// The short cut for a block that holds nothing else. A number shows where it ends, so no cell is
    /// looked at twice.
    fn of_bare_numbers(block: &Block, layout: &Layout) -> Option<Rows> {
        let (mut rows, mut rest, mut line) =
            (Rows::new(block, layout.width), &block.text[..], block.first_line);
        while !rest.is_empty() {
            for (position, column) in rows.columns.iter_mut().enumerate() {
                while let [b' ', after @ ..] = rest {
                    rest = after;
                }
                let (number, length) = fast_float2::parse_partial(rest).ok()?;
                let end = if position + 1 < layout.width { layout.separator } else { b'\n' };
                let (cell, after) = rest.split_at(length);
                rest = after.strip_prefix(&[end])?;
                column.note_bare_number(cell, line);
                rows.numbers.push(number);
            }
            line += 1;
        }
        (block.first_line >= layout.first_line).then_some(rows)
    }

    fn push(&mut self, line: u64, row: &ByteRecord) {
        self.numbers.extend(self.columns.iter_mut().zip(row).map(|(column, cell)| column.read(cell, line)));
    }
}

#[cold]
fn witness(cell: &[u8], line: u64) -> Witness {
    Box::new((quoted(String::from_utf8_lossy(cell).trim()), line))
}

fn is_empty(cell: &[u8]) -> bool {
    !cell.last().is_some_and(u8::is_ascii_alphanumeric) && Cell::of(cell) == Cell::Empty
}

impl Column {
    #[inline]
    fn read(&mut self, bytes: &[u8], line: u64) -> f64 {
        if self.first_text.is_some() {
            return f64::NAN;
        }
        let cell = Cell::of(bytes);
        self.is_filled |= cell != Cell::Empty;
        match cell {
            Cell::Number(_, Some(decimal)) => self.note(decimal, bytes, line),
            Cell::Text => self.first_text = Some(witness(bytes, line)),
            _ => {}
        }
        if let Cell::Number(number, _) = cell { number } else { f64::NAN }
    }

    #[inline]
    fn note_bare_number(&mut self, bytes: &[u8], line: u64) {
        self.is_filled = true;
        let has_three_decimals = matches!(bytes, [.., b'.', _, _, _]);
        let can_tell_more = has_three_decimals || !self.is_surely_decimal[Mark::Point as usize];
        if can_tell_more && let Some(decimal) = Decimal::of(bytes, Mark::Point) {
            self.note(decimal, bytes, line);
        }
    }

    #[inline]
    fn note(&mut self, Decimal { mark, could_group_thousands }: Decimal, bytes: &[u8], line: u64) {
        match could_group_thousands {
            true => _ = self.first_doubtful[mark as usize].get_or_insert_with(|| witness(bytes, line)),
            false => self.is_surely_decimal[mark as usize] = true,
        }
    }

    fn merge(&mut self, later: Column) {
        self.is_filled |= later.is_filled;
        self.first_text = self.first_text.take().or(later.first_text);
        for (mark, doubtful) in later.first_doubtful.into_iter().enumerate() {
            self.is_surely_decimal[mark] |= later.is_surely_decimal[mark];
            self.first_doubtful[mark] = self.first_doubtful[mark].take().or(doubtful);
        }
    }

    /// A doubtful mark is decimal if the column's other cells show that it alone is, or else the file's.
    fn fault(&self, in_file: [bool; 2]) -> Option<String> {
        if let Some((cell, line)) = self.first_text.as_deref() {
            return Some(format!("{cell} on line {line} is no number"));
        }
        let is_decimal = if self.is_surely_decimal == [false; 2] { in_file } else { self.is_surely_decimal };
        let unsettled = [Mark::Point, Mark::Comma]
            .into_iter()
            .filter(|&mark| !is_decimal[mark as usize] || is_decimal[mark.other() as usize]);
        let (cell, line) =
            unsettled.filter_map(|mark| self.first_doubtful[mark as usize].as_deref()).next()?;
        Some(format!(
            "{cell} on line {line} could have three decimals or be over a thousand; \
             save it without a thousands mark, or with another number of decimals"
        ))
    }
}

//! The numbers of a table, and what is known about each column: whether it holds text, and whether
//! `1,234` in it is near one or over a thousand.

use std::io;

use csv::ByteRecord;

use super::super::{quoted, refuse};
use super::cells::{Cell, Decimal, Mark};
use super::layout::Layout;
use super::row::is_comment;
use super::text::Block;

pub struct Table {
    /// Row by row, with `nan` for each cell that is no number.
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
    pub fn new(width: usize) -> Table {
        Table { numbers: vec![], columns: vec![Column::default(); width] }
    }

    pub fn of(block: &Block, layout: &Layout) -> io::Result<Table> {
        if let Some(table) = Table::of_bare_numbers(block, layout) {
            return Ok(table);
        }
        let mut table = Table::new(layout.width);
        block.rows(layout.separator, |line, row| {
            // pandas writes a missing value in a lone column as `""`, to tell it from an empty line.
            let is_lone_gap = layout.width == 1 && row.len() == 1 && row[0].is_empty();
            let is_skipped = line < layout.first_line
                || is_comment(&row[0], layout.separator)
                || (row.iter().all(is_empty) && !is_lone_gap);
            if !is_skipped {
                layout.check_width(line, row.len())?;
                table.push(line, row);
            }
            Ok(true)
        })?;
        Ok(table)
    }

    /// The short cut for a block that holds nothing else. A number shows where it ends, so no cell is
    /// looked at twice.
    fn of_bare_numbers(block: &Block, layout: &Layout) -> Option<Table> {
        let (mut table, mut rest, mut line) = (Table::new(layout.width), &block.text[..], block.first_line);
        while !rest.is_empty() {
            for (position, column) in table.columns.iter_mut().enumerate() {
                while let [b' ', after @ ..] = rest {
                    rest = after;
                }
                let (number, length) = fast_float2::parse_partial(rest).ok()?;
                let end = if position + 1 < layout.width { layout.separator } else { b'\n' };
                let (cell, after) = rest.split_at(length);
                rest = after.strip_prefix(&[end])?;
                column.note_bare_number(cell, line);
                table.numbers.push(number);
            }
            line += 1;
        }
        (block.first_line >= layout.first_line).then_some(table)
    }

    fn push(&mut self, line: u64, row: &ByteRecord) {
        self.numbers.extend(self.columns.iter_mut().zip(row).map(|(column, cell)| column.read(cell, line)));
    }

    pub fn append(&mut self, later: Table) -> io::Result<()> {
        if self.numbers.try_reserve(later.numbers.len()).is_err() {
            return refuse("it is too large for memory");
        }
        self.numbers.extend(later.numbers);
        self.columns.iter_mut().zip(later.columns).for_each(|(column, later)| column.merge(later));
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.numbers.len() / self.columns.len()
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

    /// Hands over the rows with their positions. It goes from the last, and gives back the memory of those
    /// that are done, so that the table is never held twice.
    pub fn drain(mut self, mut take: impl FnMut(usize, &[f64])) {
        let width = self.columns.len();
        while self.rows() > 0 {
            let kept = self.rows().saturating_sub((1usize << 17).div_ceil(width));
            let rows = self.numbers[kept * width..].chunks(width);
            (kept..).zip(rows).for_each(|(position, row)| take(position, row));
            self.numbers.truncate(kept * width);
            self.numbers.shrink_to_fit();
        }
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

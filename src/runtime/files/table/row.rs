//! One of a table's first rows, and what it looks like: data, a header, a title or a comment.

use csv::ByteRecord;

use super::cells::Cell;

pub struct Row {
    pub line: u64,
    pub cells: Vec<Cell>,
    /// Without padding.
    pub texts: Vec<String>,
    pub is_comment: bool,
    /// A space follows some separator, as in a sentence.
    is_spaced: bool,
}

impl Row {
    pub fn new(line: u64, record: &ByteRecord, separator: u8) -> Row {
        let is_comment = is_comment(&record[0], separator);
        let cells = || record.iter().skip(usize::from(is_comment && separator == b' '));
        Row {
            line,
            cells: cells().map(Cell::of).collect(),
            texts: cells().map(|cell| String::from_utf8_lossy(cell).trim().into()).collect(),
            is_comment,
            is_spaced: record.iter().skip(1).any(|cell| cell.starts_with(b" ")),
        }
    }

    pub fn count(&self, kind: Cell) -> usize {
        self.cells.iter().filter(|&&cell| cell == kind).count()
    }

    /// The number of cells, without empty ones at the end.
    pub fn filled_width(&self) -> usize {
        self.cells.iter().rposition(|&cell| cell != Cell::Empty).map_or(0, |last| last + 1)
    }

    fn holds_number(&self) -> bool {
        self.cells.iter().any(|cell| cell.is_number())
    }

    pub fn is_data(&self) -> bool {
        !self.is_comment && (self.holds_number() || self.count(Cell::Text) == 0)
    }

    pub fn is_directly_above(&self, below: &Row) -> bool {
        !self.is_comment && self.line + 1 == below.line
    }

    /// A spreadsheet pads a title with empty cells to the table's width.
    pub fn could_head(&self, data: &Row) -> bool {
        let is_title = self.filled_width() == 1 && data.filled_width() > 1;
        let is_as_wide = self.filled_width() <= data.cells.len() && data.filled_width() <= self.cells.len();
        is_as_wide && !is_title && !self.holds_number()
    }

    /// Whether this row looks as much like a header as the one below, which may then be a row of units.
    pub fn rivals(&self, header: &Row) -> bool {
        let is_sentence = self.is_spaced && (!header.is_spaced || self.cells.len() == 2);
        let is_alike =
            self.cells.len() == header.cells.len() && self.count(Cell::Text) == header.count(Cell::Text);
        let is_title = is_sentence || self.filled_width() == 1 || self.texts[0].ends_with(':');
        self.is_directly_above(header) && is_alike && !is_title
    }
}

/// Whether a row that starts with this cell is a comment. `#N/A` and `#12` are cells.
pub fn is_comment(first: &[u8], separator: u8) -> bool {
    first.starts_with(b"# ") || (first == b"#" && separator == b' ')
}

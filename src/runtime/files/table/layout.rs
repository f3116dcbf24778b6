//! How a table is laid out, from its first rows: the separator, the header, and where the data starts.
//!
//! Those rows fall into sections, each of rows that hold no number and then of rows that do:
//!
//! ```text
//! Probe 4 export      words ─┐ a preamble
//! Rate,100            data  ─┘
//! Time,Depth,Flow     words ─┐ the table, whose header is among its words
//! 0.5,10,3            data  ─┘
//! ```
//!
//! A section is passed over only if it plainly cannot be the table. Where there is doubt the rows count
//! as data, so that a wrong one is reported rather than dropped.

use std::io;

use super::cells::Cell;
use super::refuse;
use super::row::Row;
use super::text::Block;

/// The sample has at most so many rows, and of a wide table only enough to pass a preamble.
const SAMPLED_ROWS: usize = 500;
const SAMPLED_CELLS: usize = 50_000;

pub struct Layout {
    pub separator: u8,
    /// The header's line, and a heading for each column.
    pub headings: Option<(u64, Vec<String>)>,
    pub width: usize,
    /// No data stands above this line.
    pub first_line: u64,
    /// The line that shows the width.
    model_line: u64,
}

impl Layout {
    /// Takes the separator that Excel's `sep=` line gives. Otherwise it takes the one under which there is
    /// a header, then the one that finds the most digits in numbers, then the `usual` one.
    pub fn of(block: &Block, usual: u8) -> io::Result<Layout> {
        if let [b's', b'e', b'p', b'=', separator, b'\n', ..] = block.text[..] {
            let sample = Sample::of(block, separator);
            return Sample { rows: sample.rows.into_iter().skip(1).collect(), ..sample }.layout();
        }
        let others =
            b",|;\t".iter().filter(|&&other| other != usual && memchr::memchr(other, &block.text).is_some());
        let samples = others.chain([&usual]).map(|&separator| Sample::of(block, separator));
        let best = samples.max_by_key(|sample| sample.merit(usual)).expect("the usual one is there");
        if best.digits(1) == 0 {
            // `numpy.savetxt` separates by spaces unless it is told otherwise.
            let spaced = Sample::of(block, b' ');
            if spaced.rows.last().is_some_and(|row| row.count(Cell::Text) == 0) {
                return spaced.layout();
            }
        }
        best.refuse_if_one_column()?;
        best.layout()
    }

    pub fn check_width(&self, line: u64, cells: usize) -> io::Result<()> {
        if cells == self.width { Ok(()) } else { wrong_width(line, cells, self.model_line, self.width) }
    }
}

fn wrong_width<T>(line: u64, cells: usize, model_line: u64, width: usize) -> io::Result<T> {
    let plural = if cells == 1 { "" } else { "s" };
    refuse(format!("line {line} has {cells} cell{plural}, but line {model_line} has {width}"))
}

struct Sample {
    separator: u8,
    /// Those that are not empty.
    rows: Vec<Row>,
}

impl Sample {
    fn of(block: &Block, separator: u8) -> Sample {
        let (mut rows, mut cells) = (vec![], 0);
        // An open quote only ends the sample. It is reported if this separator is chosen.
        let outcome = block.rows(separator, |line, record| {
            rows.extend(Some(Row::new(line, record, separator)).filter(|row| row.filled_width() > 0));
            cells += record.len();
            Ok(rows.len() < SAMPLED_ROWS && (cells < SAMPLED_CELLS || !rows.last().is_some_and(Row::is_data)))
        });
        drop(outcome);
        Sample { separator, rows }
    }

    fn merit(&self, usual: u8) -> (bool, usize) {
        let digits = self.digits(if self.separator == usual { 1 } else { 2 });
        let is_credible =
            |layout: Layout| digits > 0 || self.rows.iter().all(|row| row.line < layout.first_line);
        let headed = self.layout().ok().filter(|layout| layout.headings.is_some() && layout.width > 1);
        (headed.is_some_and(is_credible), digits)
    }

    /// The length of all numbers in the rows that are at least so wide.
    fn digits(&self, least_width: usize) -> usize {
        let rows = self.rows.iter().filter(|row| row.cells.len() >= least_width && !row.is_comment);
        let cells = rows.flat_map(|row| row.cells.iter().zip(&row.texts));
        cells.filter(|(cell, _)| cell.is_number()).map(|(_, text)| text.len()).sum()
    }

    /// `Depth` above `1,5` is a column with decimal commas as well as a title above two columns.
    fn refuse_if_one_column(&self) -> io::Result<()> {
        let Section { words: [.., heading], data } = Section::first(&self.rows) else { return Ok(()) };
        let is_one_number =
            |row: &Row| row.cells.len() <= 2 && Cell::of(row.texts.join(",").as_bytes()) != Cell::Text;
        match data.iter().find(|row| row.cells.len() == 2) {
            Some(split)
                if self.separator == b','
                    && heading.cells.len() == 1
                    && heading.is_directly_above(&data[0])
                    && data.iter().all(is_one_number) =>
            {
                refuse(format!(
                    "line {} could be two cells, or one with a decimal comma under the header on line {}; \
                     say which with a first line `sep=,` or `sep=;`",
                    split.line, heading.line
                ))
            }
            _ => Ok(()),
        }
    }

    fn layout(&self) -> io::Result<Layout> {
        let table = self.table();
        match (table.header(), table.data) {
            (Some(position), _) => table.under_header(position, self.separator),
            (None, []) => refuse("it holds no table"),
            (None, _) => table.without_header(self.separator),
        }
    }

    /// The last section to which all before it are a preamble.
    fn table(&self) -> Section<'_> {
        let (mut table, mut preamble, mut rest) =
            (Section::first(&self.rows), Preamble::default(), &self.rows[..]);
        loop {
            let section = Section::first(rest);
            if section.data.is_empty() {
                return table;
            }
            if preamble.can_precede(section) {
                table = section;
            }
            if section.data.iter().any(|row| row.count(Cell::Text) == 0) {
                return table;
            }
            preamble.add(section);
            rest = &rest[section.words.len() + section.data.len()..];
        }
    }
}

/// What is known of the sections so far, all of whose rows hold some text, as `Rate,100` does.
#[derive(Default)]
struct Preamble {
    has_header: bool,
    width: usize,
    starts_with_number: bool,
}

impl Preamble {
    fn add(&mut self, section: Section) {
        self.has_header |= section.header().is_some();
        self.width = section.data.iter().map(Row::filled_width).fold(self.width, usize::max);
        self.width =
            self.width.max(section.header().map_or(0, |position| section.words[position].filled_width()));
        self.starts_with_number |= section.data.iter().any(|row| row.cells[0].is_number());
    }

    /// If the preamble could be a table itself, the section must be a wider one, or have numbers where a
    /// list of keys and values has its keys.
    fn can_precede(&self, section: Section) -> bool {
        let Some(header) = section.header().map(|position| &section.words[position]) else { return false };
        let is_past_keys =
            self.width <= 2 && !self.starts_with_number && section.data[0].cells[0].is_number();
        !self.has_header || header.filled_width() > self.width || is_past_keys
    }
}

#[derive(Clone, Copy)]
struct Section<'a> {
    words: &'a [Row],
    data: &'a [Row],
}

impl<'a> Section<'a> {
    fn first(rows: &'a [Row]) -> Section<'a> {
        let (words, rest) = rows.split_at(rows.iter().take_while(|row| !row.is_data()).count());
        Section { words, data: &rest[..rest.iter().take_while(|row| row.is_data()).count()] }
    }

    /// Of the rows that could head the data, the last with the most words. A title has fewer, and so has a
    /// row of data whose numbers are all missing.
    fn header(self) -> Option<usize> {
        let merit = |row: &Row| (!row.is_comment, row.count(Cell::Text));
        let candidates = self.words.iter().enumerate();
        let best = match self.data.first() {
            Some(data) => {
                candidates.filter(|(_, row)| row.could_head(data)).max_by_key(|(_, row)| merit(row))
            }
            None => candidates.rev().max_by_key(|(_, row)| merit(row)),
        };
        best.map(|(position, _)| position)
    }

    fn under_header(self, position: usize, separator: u8) -> io::Result<Layout> {
        let header = &self.words[position];
        if let [.., above] = &self.words[..position]
            && above.rivals(header)
        {
            return refuse(format!(
                "line {} and line {} could each be the header; put `# ` before the one that is not",
                above.line, header.line
            ));
        }
        // Some programs end each row with a separator, but not the header.
        let model = self.data.first().filter(|row| row.cells.len() != header.cells.len()).unwrap_or(header);
        let (width, mut headings) = (model.cells.len(), header.texts.clone());
        headings.resize(width, String::new());
        let headings = Some((header.line, headings));
        Ok(Layout { separator, headings, width, first_line: header.line + 1, model_line: model.line })
    }

    fn without_header(self, separator: u8) -> io::Result<Layout> {
        let widest = self.data.iter().map(Row::filled_width).max();
        let is_title = |row: &&Row| row.cells[0] == Cell::Text && Some(row.filled_width()) < widest;
        let first = self.data.iter().find(|row| !is_title(row)).expect("the widest row is no title");
        match self.words.last() {
            Some(above) if above.count(Cell::Text) > 1 && above.is_directly_above(&self.data[0]) => {
                wrong_width(self.data[0].line, self.data[0].cells.len(), above.line, above.cells.len())
            }
            _ => {
                let (width, line) = (first.cells.len(), first.line);
                Ok(Layout { separator, headings: None, width, first_line: line, model_line: line })
            }
        }
    }
}

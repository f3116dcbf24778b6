//! A file as blocks of whole rows, which can be split into cells independently.

use std::borrow::Cow;
use std::io::{self, Read};

use csv::{ByteRecord, ReaderBuilder, Terminator};
use memchr::{memchr, memchr_iter, memmem, memrchr_iter};

use super::refuse;

const BLOCK: usize = 128 << 10;

/// The first block has this many lines, if they are no longer than its limit, to show the layout.
const FIRST_LINES: usize = 64;

/// A quote that stays open for longer is taken for a stray one, such as the sign for inches.
const LONGEST_QUOTE: usize = 8 * BLOCK;

/// Whole lines, each of which ends in `\n` alone.
pub struct Block {
    pub text: Vec<u8>,
    pub first_line: u64,
}

pub struct Blocks<R> {
    source: R,
    pending: Vec<u8>,
    line: u64,
    after_return: bool,
}

impl<R: Read> Blocks<R> {
    pub fn new(source: R) -> Blocks<R> {
        Blocks { source, pending: vec![], line: 1, after_return: false }
    }

    /// Reads until a block can be cut off, and returns its length.
    fn fill(&mut self) -> io::Result<usize> {
        loop {
            let start = self.pending.len();
            // Doubling keeps the searches linear in a very long line.
            let wanted = BLOCK.max(start);
            self.pending.try_reserve(wanted)?;
            let count = self.source.by_ref().take(wanted as u64).read_to_end(&mut self.pending)?;
            self.unify_line_ends(start);
            if count < wanted {
                self.pending.extend(self.pending.last().filter(|&&last| last != b'\n').map(|_| b'\n'));
                return Ok(self.pending.len());
            }
            if let Some(length) = self.cut() {
                return Ok(length);
            }
        }
    }

    fn unify_line_ends(&mut self, start: usize) {
        if !self.after_return && memchr(b'\r', &self.pending[start..]).is_none() {
            return;
        }
        let fresh = self.pending.split_off(start);
        let mut from = 0;
        for to in memchr_iter(b'\r', &fresh).chain([fresh.len()]) {
            let piece = &fresh[from..to];
            self.pending
                .extend_from_slice(piece.strip_prefix(b"\n").filter(|_| self.after_return).unwrap_or(piece));
            self.after_return = to < fresh.len() || (self.after_return && piece.is_empty());
            self.pending.extend((to < fresh.len()).then_some(b'\n'));
            from = to + 1;
        }
    }

    /// The end of the last line that ends outside quotes.
    fn cut(&self) -> Option<usize> {
        let text = &self.pending;
        let wanted = if text.len() < 64 * BLOCK { FIRST_LINES } else { 2 };
        if self.line == 1 && count(b'\n', text) < wanted {
            return None;
        }
        let (mut quotes, mut counted) = (count(b'"', text), text.len());
        let mut ends = memrchr_iter(b'\n', text).map(|end| end + 1);
        let last = ends.clone().next().filter(|_| text.len() > LONGEST_QUOTE);
        let is_outside = |&end: &usize| {
            quotes -= count(b'"', &text[end..std::mem::replace(&mut counted, end)]);
            quotes % 2 == 0
        };
        ends.find(is_outside).filter(|&end| self.line > 1 || end > text.len() / 2).or(last)
    }
}

impl<R: Read> Iterator for Blocks<R> {
    type Item = io::Result<Block>;

    fn next(&mut self) -> Option<io::Result<Block>> {
        let block = self.fill().map(|length| {
            let rest = self.pending.split_off(length);
            let block = Block { text: std::mem::replace(&mut self.pending, rest), first_line: self.line };
            self.line += count(b'\n', &block.text) as u64;
            (length > 0).then_some(block)
        });
        block.transpose()
    }
}

fn count(byte: u8, text: &[u8]) -> usize {
    memchr_iter(byte, text).count()
}

impl Block {
    /// Visits each row that is not an empty line, with the line that it starts on, while `visit` says to go on.
    pub fn rows(
        &self,
        separator: u8,
        mut visit: impl FnMut(u64, &ByteRecord) -> io::Result<bool>,
    ) -> io::Result<()> {
        let text = unpadded(&self.text, separator);
        let mut builder = ReaderBuilder::new();
        builder.delimiter(separator).terminator(Terminator::Any(b'\n')).has_headers(false).flexible(true);
        // Only a row with an open quote runs on into the extra line end.
        let (mut reader, mut row) = (builder.from_reader(text.chain(&b"\n"[..])), ByteRecord::new());
        while reader.read_byte_record(&mut row)? {
            let before = row.position().expect("the reader sets it");
            let skipped = text[before.byte() as usize..].iter().take_while(|&&byte| byte == b'\n').count();
            let line = self.first_line + before.line() - 1 + skipped as u64;
            if reader.position().byte() > text.len() as u64 {
                return refuse(format!("a quote on line {line} is never closed"));
            }
            if !visit(line, &row)? {
                break;
            }
        }
        Ok(())
    }
}

/// Removes the padding that would change how a line splits: spaces before an opening quote, and all but
/// one of the spaces between cells if those are the separator.
fn unpadded(text: &[u8], separator: u8) -> Cow<'_, [u8]> {
    let mut tidy = Vec::new();
    if separator == b' ' {
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            let cells: Vec<&[u8]> =
                line.split(u8::is_ascii_whitespace).filter(|cell| !cell.is_empty()).collect();
            tidy.extend(cells.join(&b' ').into_iter().chain([b'\n']));
        }
        return tidy.into();
    }
    let mut from = 0;
    for space in memmem::find_iter(text, b" \"") {
        let start = text[..space].iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
        if start == 0 || [separator, b'\n'].contains(&text[start - 1]) {
            tidy.extend_from_slice(&text[from..start]);
            from = space + 1;
        }
    }
    if from == 0 { text.into() } else { [&tidy, &text[from..]].concat().into() }
}

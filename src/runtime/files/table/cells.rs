//! What one cell holds.

use smallvec::SmallVec;

/// The ways in which spreadsheets, R and pandas write that there is no value.
const MISSING: [&str; 7] = ["NA", "N/A", "na", "n/a", "#N/A", "null", "NULL"];

const TYPESET_MINUS: char = '\u{2212}';

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Empty,
    Missing,
    Number(f64, Option<Decimal>),
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Point,
    Comma,
}

/// The mark that was read as a number's decimal one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decimal {
    pub mark: Mark,
    /// As in `1,234`. Then only other cells can tell.
    pub could_group_thousands: bool,
}

impl Cell {
    #[inline]
    pub fn of(bytes: &[u8]) -> Cell {
        let bytes = bytes.trim_ascii();
        match fast_float2::parse(bytes) {
            Ok(number) => Cell::Number(number, Decimal::of(bytes, Mark::Point)),
            Err(_) => with_decimal_comma(bytes).unwrap_or_else(|| {
                str::from_utf8(bytes).map_or(Cell::Text, |text| Cell::unusual(text.trim()))
            }),
        }
    }

    fn unusual(text: &str) -> Cell {
        match text {
            "" => Cell::Empty,
            _ if MISSING.contains(&text) => Cell::Missing,
            _ if text.starts_with(TYPESET_MINUS) => Cell::of(text.replace(TYPESET_MINUS, "-").as_bytes()),
            _ => local_number(text).unwrap_or(Cell::Text),
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Cell::Number(..))
    }
}

impl Mark {
    pub fn other(self) -> Mark {
        if self == Mark::Point { Mark::Comma } else { Mark::Point }
    }

    fn byte(self) -> u8 {
        if self == Mark::Point { b'.' } else { b',' }
    }
}

impl Decimal {
    #[inline]
    pub fn of(number: &[u8], mark: Mark) -> Option<Decimal> {
        let position = number.iter().position(|&byte| byte == mark.byte())?;
        let (whole, fraction) = (&number[..position], &number[position + 1..]);
        Some(Decimal { mark, could_group_thousands: is_group(fraction) && is_leading_group(whole) })
    }
}

/// The common case of [`local_number`], which is worth a short cut.
fn with_decimal_comma(bytes: &[u8]) -> Option<Cell> {
    let mut plain = SmallVec::<[u8; 32]>::from_slice(bytes);
    *plain.iter_mut().find(|byte| **byte == b',')? = b'.';
    Some(Cell::Number(fast_float2::parse(&plain).ok()?, Decimal::of(bytes, Mark::Comma)))
}

/// A number with either decimal mark, and perhaps with its thousands in groups: `1.234,5`, `1,234,567`.
fn local_number(text: &str) -> Option<Cell> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-,.".contains(c)) {
        return None;
    }
    let last =
        text.bytes().rev().find_map(|byte| [Mark::Point, Mark::Comma].into_iter().find(|m| m.byte() == byte));
    // A mark that stands twice groups thousands, which makes the other the decimal one.
    let mark =
        last.map(|mark| if text.matches(char::from(mark.byte())).count() > 1 { mark.other() } else { mark });
    let (whole, fraction) =
        text.split_at(mark.and_then(|m| text.find(char::from(m.byte()))).unwrap_or(text.len()));
    let mut groups = whole.split(['.', ',', '\'', '\u{a0}', '\u{202f}', '\u{2009}']).map(str::as_bytes);
    let mut plain: SmallVec<[u8; 32]> = groups.next()?.into();
    let is_grouped = plain.len() < whole.len();
    if is_grouped && !(is_leading_group(&plain) && groups.clone().all(is_group)) {
        return None;
    }
    groups.for_each(|group| plain.extend_from_slice(group));
    if let Some(digits) = fraction.get(1..) {
        plain.push(b'.');
        plain.extend_from_slice(digits.as_bytes());
    }
    let certain = |mark| Some(Decimal { mark, could_group_thousands: false });
    let decimal =
        mark.and_then(|mark| if is_grouped { certain(mark) } else { Decimal::of(text.as_bytes(), mark) });
    Some(Cell::Number(fast_float2::parse(&plain).ok()?, decimal))
}

fn is_group(digits: &[u8]) -> bool {
    digits.len() == 3 && digits.iter().all(u8::is_ascii_digit)
}

fn is_leading_group(signed: &[u8]) -> bool {
    let digits = signed.strip_prefix(b"-").or(signed.strip_prefix(b"+")).unwrap_or(signed);
    matches!(digits, [b'1'..=b'9', rest @ ..] if rest.len() < 3 && rest.iter().all(u8::is_ascii_digit))
}

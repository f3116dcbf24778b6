//! Values as the REPL shows them: large arrays are elided, and matrices are aligned.

use std::fmt;

use itertools::Itertools;

use crate::lower::{Data, Tree};
use crate::runtime::template::{Hole, write_value};
use crate::runtime::{Array, Kind, Scalar, Value};

/// An array with more elements is elided, and shows this many at each end of an axis.
const LARGEST_WHOLE: usize = 200;
const EDGE: usize = 3;

/// A matrix that takes more columns on one line gets a line for each row.
const WIDEST_LINE: usize = 72;

/// The floats of an array that is elided, or whose rows would be wider, get so many digits.
const WIDEST_ROW: usize = 100;
const DIGITS: usize = 6;

pub fn in_short(value: &Data) -> String {
    match value {
        Tree::Leaf(Value::Array(array)) if array.kind() != Kind::Byte => alone(array),
        _ => on_one_line(value),
    }
}

pub fn on_one_line(value: &Data) -> String {
    value.render(Hole::default(), |leaf, hole| match leaf {
        Value::Array(array) if array.kind() != Kind::Byte && is_elided(array) => {
            rows(array, &mut vec![], false, &mut |scalar| Notation::Short.spell(scalar))
        }
        _ => fmt::from_fn(|f| write_value(f, leaf, hole)).to_string(),
    })
}

fn alone(array: &Array) -> String {
    let shape = format!("  # shape {}", Array::shape_text(array.extents()));
    let line = on_one_line(&Tree::Leaf(array.clone().into()));
    match (array.extents().len() > 1, is_elided(array)) {
        (false, true) => line + &shape,
        (true, true) => aligned(array, Notation::rounded(array)) + &shape,
        (true, false) if line.len() > WIDEST_LINE => Some(aligned(array, Notation::Exact))
            .filter(|exact| exact.lines().all(|row| row.len() <= WIDEST_ROW))
            .unwrap_or_else(|| aligned(array, Notation::rounded(array)) + &shape),
        _ => line,
    }
}

fn is_elided(array: &Array) -> bool {
    array.extents().iter().fold(1, |size: usize, &extent| size.saturating_mul(extent.max(1))) > LARGEST_WHOLE
}

/// One way to write all the floats of an array.
#[derive(Clone, Copy)]
enum Notation {
    Exact,
    /// Rounded, with no more digits than that leaves.
    Short,
    Decimals(usize),
    Scientific,
}

impl Notation {
    /// The one in which they line up, with about [`DIGITS`] digits of the largest and some of the smallest.
    fn rounded(array: &Array) -> Notation {
        let size = |scalar: &Scalar| if let Scalar::Float(x) = scalar { Some(x.abs()) } else { None };
        let cells = cells(array);
        let sizes = cells.iter().filter_map(size).filter(|size| size.is_finite() && *size > 0.0);
        let (smallest, largest) = sizes.minmax().into_option().unwrap_or((1.0, 1.0));
        let whole_digits = largest.log10().floor() as i32 + 1;
        match () {
            _ if cells.iter().all(|cell| size(cell).is_none() || cell.to_string().len() <= DIGITS + 2) => {
                Notation::Exact
            }
            _ if !(-2..DIGITS as i32).contains(&whole_digits) || smallest < largest * 1e-4 => {
                Notation::Scientific
            }
            _ => Notation::Decimals((DIGITS as i32 - whole_digits) as usize),
        }
    }

    fn spell(self, scalar: Scalar) -> String {
        match (scalar, self) {
            (Scalar::Float(x), Notation::Decimals(decimals)) if x.is_finite() => format!("{x:.decimals$}"),
            (Scalar::Float(x), Notation::Scientific) if x.is_finite() => format!("{x:.0$e}", DIGITS - 1),
            (Scalar::Float(x), Notation::Short) => {
                Scalar::Float(Notation::Scientific.spell(scalar).parse().unwrap_or(x)).to_string()
            }
            _ => scalar.to_string(),
        }
    }
}

/// The elements that are shown.
fn cells(array: &Array) -> Vec<Scalar> {
    let mut cells = vec![];
    rows(array, &mut vec![], false, &mut |scalar| (cells.push(scalar), String::new()).1);
    cells
}

/// A line for each row.
fn aligned(array: &Array, notation: Notation) -> String {
    let width = cells(array).into_iter().map(|scalar| notation.spell(scalar).len()).max().unwrap_or(0);
    rows(array, &mut vec![], true, &mut |scalar| format!("{:>width$}", notation.spell(scalar)))
}

fn rows(
    array: &Array,
    index: &mut Vec<i64>,
    may_break: bool,
    cell: &mut impl FnMut(Scalar) -> String,
) -> String {
    let Some(&extent) = array.extents().get(index.len()) else {
        return cell(array.get(index).expect("within the extents"));
    };
    // An array of many axes would still fill screens, so those beyond the last three show only their ends.
    let edge = if array.extents().len() - index.len() > 3 { 1 } else { EDGE };
    let positions: Vec<Option<usize>> = match is_elided(array) && extent > 2 * edge + 1 {
        true => (0..edge).map(Some).chain([None]).chain((extent - edge..extent).map(Some)).collect(),
        false => (0..extent).map(Some).collect(),
    };
    let is_last = index.len() + 1 == array.extents().len();
    let separator =
        if is_last || !may_break { ", ".into() } else { format!(",\n{:1$}", "", index.len() + 1) };
    let row = |position: Option<usize>| {
        let Some(position) = position else { return "…".into() };
        index.push(position as i64);
        let text = rows(array, index, may_break, cell);
        index.pop();
        text
    };
    format!("[{}]", positions.into_iter().map(row).join(&separator))
}

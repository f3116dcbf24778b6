//! Values as the REPL shows them: large arrays are elided, and matrices are aligned.

use itertools::Itertools;

use crate::lower::{Data, Tree};
use crate::runtime::template::{Hole, write_value};
use crate::runtime::{Array, Kind, Value};

/// An array with more elements is elided, and shows this many at each end of an axis.
const LARGEST_WHOLE: usize = 200;
const EDGE: usize = 3;

/// An array that takes more columns on one line gets a line for each row.
const WIDEST_LINE: usize = 72;

pub fn in_short(value: &Data) -> String {
    let may_break = matches!(value, Tree::Leaf(_));
    value.render(Hole::default(), |leaf, hole| {
        let mut text = String::new();
        if !matches!(leaf, Value::Array(array) if array.kind() != Kind::Byte && is_elided(array)) {
            _ = write_value(&mut text, leaf, hole);
        }
        match leaf {
            Value::Array(array) if is_elided(array) && array.kind() != Kind::Byte => {
                format!(
                    "{}{}",
                    laid_out(array, may_break),
                    if may_break {
                        format!("  # shape {}", Array::shape_text(array.extents()))
                    } else {
                        "".into()
                    }
                )
            }
            Value::Array(array) if may_break && array.extents().len() > 1 && text.len() > WIDEST_LINE => {
                laid_out(array, true)
            }
            _ => text,
        }
    })
}

fn is_elided(array: &Array) -> bool {
    array.extents().iter().map(|&extent| extent.max(1)).product::<usize>() > LARGEST_WHOLE
}

fn laid_out(array: &Array, may_break: bool) -> String {
    let mut width = 0;
    if may_break && array.extents().len() > 1 {
        rows(array, &mut vec![], false, &mut |cell| {
            width = width.max(cell.len());
            cell
        });
    }
    rows(array, &mut vec![], may_break, &mut |cell| format!("{cell:>width$}"))
}

fn rows(
    array: &Array,
    index: &mut Vec<i64>,
    may_break: bool,
    cell: &mut impl FnMut(String) -> String,
) -> String {
    let Some(&extent) = array.extents().get(index.len()) else {
        return cell(array.get(index).expect("within the extents").to_string());
    };
    let positions: Vec<Option<usize>> = match is_elided(array) && extent > 2 * EDGE + 1 {
        true => (0..EDGE).map(Some).chain([None]).chain((extent - EDGE..extent).map(Some)).collect(),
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

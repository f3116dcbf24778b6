//! A chart in Braille characters, each of which has two by four dots.

use drawille::Canvas;
use itertools::Itertools;

use super::{Chart, Point};
use crate::diagnostic::Result;
use crate::runtime::Interrupter;

/// In characters. With the labels it fits 80 columns.
const COLUMNS: u32 = 64;
const ROWS: u32 = 15;

/// So many lines get their number where they end.
const MOST_NUMBERED: usize = 10;

pub fn draw(chart: &Chart, interrupter: &Interrupter) -> Result<String> {
    let [across, up] = chart.axes;
    let dot = |&[x, y]: &Point| (across.step(x, 2 * COLUMNS), 4 * ROWS - 1 - up.step(y, 4 * ROWS));
    let (mut canvas, mut ends) = (Canvas::new(2 * COLUMNS - 1, 4 * ROWS - 1), vec![]);
    for line in &chart.lines {
        interrupter.poll()?;
        let stretches = chart.stretches(line, 2 * COLUMNS);
        for stretch in &stretches {
            let dots = stretch.first().into_iter().chain(stretch).map(dot);
            dots.tuple_windows().for_each(|(from, to)| canvas.line(from.0, from.1, to.0, to.1));
        }
        ends.push(stretches.last().and_then(|stretch| stretch.last()).map(|end| dot(end).1 as usize / 4));
    }
    let label = |row: u32| match row {
        0 => up.label(up.high),
        _ if row == ROWS / 2 => up.label(up.low.midpoint(up.high)),
        _ if row == ROWS - 1 => up.label(up.low),
        _ => String::new(),
    };
    let margin = (0..ROWS).map(|row| label(row).len()).max().unwrap_or(0);
    let row = |(row, dots): (u32, String)| {
        let is_numbered = (2..=MOST_NUMBERED).contains(&ends.len());
        let numbers = ends.iter().positions(|&end| is_numbered && end == Some(row as usize)).join(" ");
        let (label, width) = (label(row), COLUMNS as usize);
        let tick = if label.is_empty() { '│' } else { '┤' };
        format!("{label:>margin$} {tick}{dots:width$} {numbers}").trim_end().to_string() + "\n"
    };
    let (first, last) = (across.label(across.low), across.label(across.high));
    let rest = COLUMNS as usize - first.len();
    let axis =
        format!("{:margin$} └{}\n{:margin$}  {first}{last:>rest$}\n", "", "─".repeat(COLUMNS as usize), "");
    Ok((0..ROWS).zip(canvas.rows()).map(row).chain([axis]).collect())
}

//! `plot`: a line chart, as text for a terminal or as an SVG file.

mod svg;
mod text;

use std::io::Write;
use std::path::Path;

use itertools::Itertools;

use super::{Array, Host, Ty, Value, files};
use crate::diagnostic::{Error, Result};

type Point = [f64; 2];

/// The operands are float arrays, `[x,] y`, and then a path if there is to be a file.
pub fn plot(host: &Host, operands: &[Value]) -> Result<()> {
    let (arrays, file) = operands.split_at(operands.partition_point(|operand| operand.ty() != Ty::TEXT));
    let arrays: Vec<_> = arrays.iter().map(|array| array.array().row_major()).try_collect()?;
    let chart = Chart::new((arrays.len() > 1).then(|| &*arrays[0]), &arrays[arrays.len() - 1])?;
    let Some(file) = file.first().map(|path| path.array().as_text()) else {
        let drawing = text::draw(&chart, &host.interrupter)?;
        return host.write(|output| output.write_all(drawing.as_bytes()));
    };
    let (path, refusal) = (Path::new(&*file), |why| Error::new(format!("cannot plot to `{file}`: {why}")));
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg")) {
        return Err(refusal("the name must end in `.svg`".into()));
    }
    let drawing = svg::draw(&chart, &host.interrupter)?;
    files::replace(path, |file| file.write_all(drawing.as_bytes())).map_err(|why| refusal(why.to_string()))
}

struct Chart<'a> {
    /// The positions if `None`.
    x: Option<&'a [f64]>,
    lines: Vec<&'a [f64]>,
    axes: [Axis; 2],
}

#[derive(Clone, Copy)]
struct Axis {
    low: f64,
    high: f64,
}

impl<'a> Chart<'a> {
    fn new(x: Option<&'a Array>, y: &'a Array) -> Result<Chart<'a>> {
        let (elements, length) = (
            |array: &'a Array| array.elements::<f64>().expect("row-major"),
            y.extents()[y.extents().len() - 1],
        );
        if let Some(x) = x.filter(|x| x.size() != length) {
            let (count, shape) = (x.size(), Array::shape_text(y.extents()));
            return Err(Error::new(format!(
                "`plot` needs a `y` for each `x`, but `x` has {count} elements and `y` has the shape {shape}"
            )));
        }
        let (x, lines) = (x.map(elements), elements(y).chunks(length.max(1)).collect_vec());
        let axis = |k: usize| {
            Axis::around(lines.iter().flat_map(|line| points(x, line).flatten()).map(|point| point[k]))
        };
        Ok(Chart { axes: [axis(0)?, axis(1)?], x, lines })
    }

    /// The unbroken stretches of a line, with only the points that show at so many columns: of a run within
    /// one column the first, the lowest, the highest and the last. So no spike is lost.
    fn stretches(&self, line: &[f64], columns: u32) -> Vec<Vec<Point>> {
        let column = |point: &Option<Point>| point.map(|[x, _]| self.axes[0].step(x, columns));
        let mut stretches = vec![vec![]];
        for (_, run) in &points(self.x, line).chunk_by(column) {
            let mut run = run.flatten();
            let Some(first) = run.next() else {
                stretches.push(vec![]);
                continue;
            };
            let widen = |[first, low, high, _]: [Point; 4], next: Point| {
                [
                    first,
                    if next[1] < low[1] { next } else { low },
                    if next[1] > high[1] { next } else { high },
                    next,
                ]
            };
            stretches
                .last_mut()
                .expect("there is one")
                .extend(run.fold([first; 4], widen).into_iter().dedup());
        }
        stretches.retain(|stretch| !stretch.is_empty());
        stretches
    }
}

/// A point that is not finite is a gap.
fn points(x: Option<&[f64]>, line: &[f64]) -> impl Iterator<Item = Option<Point>> {
    let point = move |(k, &y): (usize, &f64)| [x.map_or(k as f64, |x| x[k]), y];
    line.iter()
        .enumerate()
        .map(point)
        .map(|point| point.iter().all(|value| value.is_finite()).then_some(point))
}

impl Axis {
    /// Beyond these, differences overflow or vanish.
    const LARGEST: f64 = 1e300;
    const FINEST: f64 = 1e-13;

    fn around(values: impl Iterator<Item = f64>) -> Result<Axis> {
        let (low, high) =
            values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), x| (low.min(x), high.max(x)));
        let size = low.abs().max(high.abs());
        match () {
            _ if low > high => Err(Error::new("there is nothing to plot: no point is finite")),
            _ if size > Axis::LARGEST => {
                Err(Error::new(format!("`plot` takes values up to {:e}, not {size:e}", Axis::LARGEST)))
            }
            _ if size < 1.0 / Axis::LARGEST => Ok(Axis { low: -1.0, high: 1.0 }),
            _ if high - low < size * Axis::FINEST => {
                Ok(Axis { low: low - size / 2.0, high: high + size / 2.0 })
            }
            _ => Ok(Axis { low, high }),
        }
    }

    /// The nearest of so many even steps from end to end.
    fn step(self, value: f64, steps: u32) -> u32 {
        ((value - self.low) / (self.high - self.low) * f64::from(steps - 1) + 0.5) as u32
    }

    /// A value to about a thousandth of the axis.
    fn label(self, value: f64) -> String {
        let decimals = value.abs().log10().floor() - (self.high - self.low).log10().floor() + 3.0;
        let rounded: f64 = format!("{value:.0$e}", decimals as usize).parse().expect("a float was written");
        match rounded.abs() {
            _ if decimals < 0.0 => "0".into(),
            1e-4..1e7 => rounded.to_string(),
            _ => format!("{rounded:e}"),
        }
    }
}

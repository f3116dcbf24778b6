//! A chart as SVG, through plotters.

use plotters::prelude::*;

use super::{Axis, Chart};
use crate::diagnostic::{Cause, Error, Result};
use crate::runtime::Interrupter;

/// In pixels.
const SIZE: (u32, u32) = (800, 500);
const FONT: (&str, u32) = ("sans-serif", 16);

/// Okabe and Ito's colours, which stay apart for the colour-blind. More lines than these get no legend.
const COLORS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

pub fn draw(chart: &Chart, interrupter: &Interrupter) -> Result<String> {
    let mut text = String::new();
    let lines = chart.lines.iter().map(|line| interrupter.poll().map(|()| chart.stretches(line, SIZE.0)));
    paint(chart, lines.collect::<Result<_>>()?, &mut text)
        .map_err(|why| Error::of(Cause::Internal, format!("drawing the chart failed: {why}")))?;
    Ok(text)
}

fn paint(
    chart: &Chart,
    lines: Vec<Vec<Vec<super::Point>>>,
    text: &mut String,
) -> Result<(), Box<dyn std::error::Error>> {
    let ([across, up], page) = (chart.axes, SVGBackend::with_string(text, SIZE).into_drawing_area());
    let headroom = (up.high - up.low) / 30.0;
    page.fill(&WHITE)?;
    let has_legend = (2..=COLORS.len()).contains(&lines.len());
    let mut frame = ChartBuilder::on(&page)
        .margin(16)
        .margin_top(if has_legend { 40 } else { 16 })
        .margin_right(16 + label_width(across) / 2)
        .x_label_area_size(30)
        .y_label_area_size(16 + label_width(up).max(label_width(across) / 2))
        .build_cartesian_2d(across.low..across.high, up.low - headroom..up.high + headroom)?;
    frame
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .label_style(FONT)
        .x_labels((SIZE.0 / (label_width(across) + 48)) as usize)
        .x_label_formatter(&|&x| across.label(x))
        .y_label_formatter(&|&y| up.label(y))
        .draw()?;
    for (row, stretches) in lines.iter().enumerate() {
        let color = COLORS[row % COLORS.len()];
        for stretch in stretches {
            let points: Vec<(f64, f64)> = stretch.iter().map(|&point| point.into()).collect();
            match points[..] {
                [only] => frame.plotting_area().draw(&Circle::new(only, 3, color.filled()))?,
                _ => frame.plotting_area().draw(&PathElement::new(points, color.stroke_width(2)))?,
            }
        }
        if has_legend {
            let left = 80 + 90 * row as i32;
            page.draw(&PathElement::new([(left, 20), (left + 24, 20)], color.stroke_width(3)))?;
            page.draw_text(&format!("y[{row}]"), &FONT.into_font().into(), (left + 30, 13))?;
        }
    }
    Ok(page.present()?)
}

/// Enough for any of an axis's labels.
fn label_width(axis: Axis) -> u32 {
    let label = |k: u8| axis.label(axis.low + f64::from(k) * (axis.high - axis.low) / 7.0);
    8 * (0..=7).map(|k| label(k).len() as u32).max().unwrap_or(0)
}

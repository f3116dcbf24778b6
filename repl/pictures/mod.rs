//! E-graphs as pictures, and as files for other tools.

mod exports;
mod layout;
mod selection;
mod svg;

use std::path::Path;

use itertools::Itertools;
use whisk::Result;
use whisk::inspect::{ClassView, FrameView, OPERAND, RoundView};
use whisk::runtime::Interrupter;

use crate::commands::counted;
use crate::style::{self, Paint};
use selection::Selection;

const PAGE: &str = include_str!("page.html");

/// A page for more frames has only the first and the last of each round.
const MOST_FRAMES: usize = 40;

const CLASSES_IN_SUMMARY: usize = 12;
const NODES_IN_SUMMARY: usize = 6;

#[derive(Clone, Copy)]
pub enum Format {
    Svg,
    Html,
    Dot,
    Json,
}

impl Format {
    pub fn of(path: &Path) -> Option<Format> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "svg" => Some(Format::Svg),
            "html" | "htm" => Some(Format::Html),
            "dot" | "gv" => Some(Format::Dot),
            "json" => Some(Format::Json),
            _ => None,
        }
    }
}

pub struct Picture {
    pub text: String,
    /// What it shows, and what it leaves out.
    pub caption: String,
}

pub fn draw(call: &str, rounds: &[RoundView], format: Format, interrupter: &Interrupter) -> Result<Picture> {
    let position = largest(rounds);
    let (frame, round) = (rounds[position].last(), round_title(rounds, position));
    let selection = Selection::of(frame);
    let caption = format!("{round}, {}", selection.caption());
    Ok(match format {
        Format::Svg => Picture { text: svg::document(&selection, call, &caption), caption },
        Format::Dot => Picture { text: exports::dot(&selection, &format!("{call}: {caption}")), caption },
        Format::Json => Picture { text: exports::json(frame), caption: format!("{round}, {}", size(frame)) },
        Format::Html => page(call, rounds, interrupter)?,
    })
}

/// The rounds, and then the classes of the largest e-graph that offered a choice.
pub fn summary(rounds: &[RoundView], paint: Paint) -> String {
    let line = |(position, round): (usize, &RoundView)| {
        let (iterations, [before, after]) = (counted(round.iterations, "iteration"), round.costs);
        let (title, size, stop) = (round_title(rounds, position), size(round.last()), round.stop);
        format!("{title}: cost {before:.0} to {after:.0}\n  {size}; {stop} after {iterations}\n")
    };
    let position = largest(rounds);
    let classes = &rounds[position].last().classes;
    let choices = classes.iter().enumerate().filter(|(_, class)| class.nodes.len() > 1).collect_vec();
    let listing = choices
        .iter()
        .take(CLASSES_IN_SUMMARY)
        .map(|(number, class)| format!("  c{number}: {}\n", members(class, paint)));
    let heading = match choices.len() {
        0 => "no class has more than one e-node\n".into(),
        count if count > CLASSES_IN_SUMMARY => {
            format!(
                "{CLASSES_IN_SUMMARY} of the {count} classes with a choice in round {}; * is extracted\n",
                position + 1
            )
        }
        _ => format!("the classes with a choice in round {}; * is extracted\n", position + 1),
    };
    rounds.iter().enumerate().map(line).chain([heading]).chain(listing).collect()
}

fn members(class: &ClassView, paint: Paint) -> String {
    let first = class.nodes.iter().sorted_by_key(|node| !node.is_extracted).take(NODES_IN_SUMMARY);
    let labels = first.map(|node| {
        let label = node
            .drawn
            .iter()
            .fold(node.label.clone(), |label, class| label.replacen(OPERAND, &format!("c{class}"), 1));
        if node.is_extracted { paint.text(style::GOOD, format!("*{label}")) } else { label }
    });
    let others = class.nodes.len().checked_sub(NODES_IN_SUMMARY).filter(|&count| count > 0);
    labels.chain(others.map(|count| format!("{count} more"))).join("  |  ")
}

fn page(call: &str, rounds: &[RoundView], interrupter: &Interrupter) -> Result<Picture> {
    let all: usize = rounds.iter().map(|round| round.frames.len()).sum();
    let (mut sections, mut is_cut) = (vec![], false);
    for (position, round) in rounds.iter().enumerate() {
        let is_shown = |&(k, _): &(usize, _)| all <= MOST_FRAMES || k == 0 || k + 1 == round.frames.len();
        for (_, frame) in round.frames.iter().enumerate().filter(is_shown) {
            interrupter.poll()?;
            let selection = Selection::of(frame);
            is_cut |= selection.is_cut();
            let title =
                format!("{}, {}: {}", round_title(rounds, position), frame.title, selection.caption());
            let (title, rules) = (svg::escaped(&title), svg::escaped(&frame.rules.iter().join(", ")));
            let drawing = svg::drawing(&selection);
            sections.push(format!(
                "<section data-title=\"{title}\" data-rules=\"{rules}\">{drawing}</section>\n"
            ));
        }
    }
    let steps = match sections.len() < all {
        true => format!("cut down to {} of {all} steps", sections.len()),
        false => counted(all, "step"),
    };
    let caption = format!(
        "{steps} in {}{}",
        counted(rounds.len(), "round"),
        if is_cut { ", with large e-graphs cut down" } else { "" }
    );
    // One pass over the template, so that nothing that is filled in is taken for a hole.
    let holes = [svg::escaped(call), svg::STYLE.into(), svg::escaped(call), sections.concat()];
    Ok(Picture { text: PAGE.split("{{}}").map(String::from).interleave(holes).collect(), caption })
}

/// The first of the rounds with the most e-nodes. A round that ends at once leaves little to see.
fn largest(rounds: &[RoundView]) -> usize {
    rounds.iter().position_min_by_key(|round| std::cmp::Reverse(round.last().nodes().count())).unwrap_or(0)
}

fn round_title(rounds: &[RoundView], position: usize) -> String {
    let RoundView { function, purpose, .. } = &rounds[position];
    format!("round {} of {} ({function}, {purpose})", position + 1, rounds.len())
}

fn size(frame: &FrameView) -> String {
    format!("{} in {}", counted(frame.nodes().count(), "e-node"), counted(frame.classes.len(), "class"))
}

//! An e-graph as SVG: a dashed box for each class, its e-nodes inside, and an arrow from each operand's dot.

use itertools::Itertools;
use whisk::inspect::{ClassView, NodeView, OPERAND};

use super::layout::{Layout, Point, arrange};
use super::selection::{Selection, heading, members};

pub const STYLE: &str =
    "svg text { font: 13px 'DejaVu Sans Mono', Menlo, Consolas, monospace; fill: #1f2328; white-space: pre }
svg .class > rect { fill: #f6f8fa; stroke: #8c959f; stroke-dasharray: 4 3 }
svg .class > text, svg .note { font-size: 11px; fill: #57606a }
svg .node rect { fill: #fff; stroke: #8c959f }
svg .extracted rect { fill: #c8f2d2; stroke: #1a7f37; stroke-width: 2 }
svg .edge { fill: none; stroke: #a8b1bb }
svg .edge.extracted { stroke: #1a7f37; stroke-width: 1.8 }
svg .edge.cut { stroke-dasharray: 2 3 }";

const LEGEND: &str = "green: extracted   dashed box: a class of equal e-nodes   •: an operand";

/// In pixels. A label is stretched to these letters, so that the dots are in place in any font.
const LETTER: f64 = 7.8;
const SMALL_LETTER: f64 = 6.7;
const NODE_HEIGHT: f64 = 26.0;
const PADDING: f64 = 8.0;
const HEADING: f64 = 20.0;
const MARGIN: f64 = 40.0;

const LONGEST_LABEL: usize = 44;

/// A file of its own, with a title.
pub fn document(selection: &Selection, title: &str, caption: &str) -> String {
    const TOP: f64 = 64.0;
    let (content, size) = content(selection);
    let title = format!("{title:.100}");
    let widest = [&title, caption, LEGEND].map(|line| line.chars().count()).into_iter().max().unwrap_or(0);
    let (width, height) = (size.x.max(widest as f64 * LETTER + 32.0), size.y + TOP);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" viewBox=\"0 0 {width:.0} {height:.0}\">\n\
         <style>{STYLE}</style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n\
         <text x=\"16\" y=\"24\" style=\"font-weight: bold\">{}</text>\n<text x=\"16\" y=\"42\" class=\"note\">{}</text>\n\
         <text x=\"16\" y=\"58\" class=\"note\">{LEGEND}</text>\n<g transform=\"translate(0 {TOP})\">\n{content}</g>\n</svg>\n",
        escaped(&title),
        escaped(caption)
    )
}

/// For a page, which has the style.
pub fn drawing(selection: &Selection) -> String {
    let (content, size) = content(selection);
    format!("<svg width=\"{:.0}\" height=\"{:.0}\">\n{content}</svg>", size.x, size.y)
}

/// Text for XML, which has no way at all to say most control characters.
pub fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '&' | '<' | '>' | '"' | '\'' => format!("&#{};", c as u32),
        _ if c.is_control() => " ".into(),
        _ => c.into(),
    };
    text.chars().map(escape).collect()
}

/// A class with its place.
struct Placed<'a> {
    class: &'a ClassView,
    corner: Point,
    size: Point,
}

fn content(selection: &Selection) -> (String, Point) {
    let sizes = selection.classes().map(class_size).collect_vec();
    let edges = selection.classes().enumerate().flat_map(|(from, class)| {
        members(class).flat_map(|node| selection.targets(node).flatten()).map(move |to| (from, to))
    });
    let layout = arrange(&sizes, &edges.collect());
    let placed = |(class, (&corner, &size))| Placed { class, corner, size };
    let classes = selection.classes().zip(layout.corners.iter().zip(&sizes)).map(placed).collect_vec();
    let corners = classes.iter().flat_map(|class| [class.corner, class.corner.add(class.size)]);
    let points = corners.chain(layout.routes.values().flatten().copied()).collect_vec();
    let extreme = |pick: fn(f64, f64) -> f64| {
        points.iter().fold(points[0], |a, b| Point::new(pick(a.x, b.x), pick(a.y, b.y)))
    };
    let origin = extreme(f64::min).sub(Point::splat(MARGIN));
    let arrows = (0..classes.len()).flat_map(|from| arrows(selection, &classes, &layout, from));
    let parts: String = classes.iter().map(Placed::draw).chain(arrows).collect();
    let content = format!("<g transform=\"translate({:.1} {:.1})\">\n{parts}</g>\n", -origin.x, -origin.y);
    (content, extreme(f64::max).sub(origin).add(Point::splat(MARGIN)))
}

fn label(node: &NodeView) -> String {
    match node.label.chars().nth(LONGEST_LABEL) {
        Some(_) => format!("{:.LONGEST_LABEL$}…", node.label),
        None => node.label.clone(),
    }
}

fn node_width(node: &NodeView) -> f64 {
    label(node).chars().count() as f64 * LETTER + 2.0 * PADDING
}

fn class_size(class: &ClassView) -> Point {
    let row: f64 = members(class).map(|node| node_width(node) + PADDING).sum();
    let heading = heading(class).chars().count() as f64 * SMALL_LETTER + PADDING;
    Point::new(row.max(heading) + PADDING, HEADING + NODE_HEIGHT + PADDING)
}

impl<'a> Placed<'a> {
    /// Each with its top left corner.
    fn nodes(&self) -> impl Iterator<Item = (&'a NodeView, Point)> {
        members(self.class).scan(self.corner.add(Point::new(PADDING, HEADING)), |corner, node| {
            Some((node, std::mem::replace(corner, corner.add(Point::new(node_width(node) + PADDING, 0.0)))))
        })
    }

    fn draw(&self) -> String {
        let node = |(node, corner): (&NodeView, Point)| {
            let (width, marks) =
                (node_width(node), [(node.is_extracted, " extracted"), (node.is_new, " new")]);
            format!(
                "<g class=\"node{}\"><title>{}, cost {:.1}</title>{}<text x=\"{:.1}\" y=\"{:.1}\" textLength=\"{:.1}\">{}</text></g>",
                marks.into_iter().filter_map(|(is, mark)| is.then_some(mark)).join(""),
                escaped(&node.op),
                node.cost,
                rectangle(corner, Point::new(width, NODE_HEIGHT), 5),
                corner.x + PADDING,
                corner.y + 17.5,
                width - 2.0 * PADDING,
                escaped(&label(node))
            )
        };
        format!(
            "<g class=\"class\">{}<text x=\"{:.1}\" y=\"{:.1}\">{}</text>{}</g>\n",
            rectangle(self.corner, self.size, 9),
            self.corner.x + PADDING,
            self.corner.y + 14.0,
            escaped(&heading(self.class)),
            self.nodes().map(node).join("")
        )
    }

    /// The point of the top edge that is nearest to where an arrow comes from.
    fn entrance(&self, from: Point) -> Point {
        let middle = self.corner.x + self.size.x / 2.0;
        Point::new(middle + (from.x - middle).clamp(-self.size.x / 4.0, self.size.x / 4.0), self.corner.y)
    }
}

fn rectangle(Point { x, y }: Point, size: Point, radius: u8) -> String {
    format!(
        "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{:.1}\" height=\"{:.1}\" rx=\"{radius}\"/>",
        size.x, size.y
    )
}

fn arrows(selection: &Selection, classes: &[Placed], layout: &Layout, from: usize) -> Vec<String> {
    let of_node = |(node, corner): (&NodeView, Point)| {
        let label = label(node);
        // A label that is cut short has lost its last dots.
        let dots =
            label.chars().positions(|c| OPERAND.starts_with(c)).chain(std::iter::repeat(LONGEST_LABEL));
        let arrow = |(target, dot): (Option<usize>, usize)| {
            let start = corner.add(Point::new(PADDING + (dot as f64 + 0.5) * LETTER, NODE_HEIGHT));
            let path = match target.map(|to| (&classes[to], layout.routes.get(&(from, to)))) {
                Some((target, Some(on_the_way))) => way_down(start, on_the_way, target),
                Some((target, None)) => way_back(start, &classes[from], target),
                None => "v 26".into(),
            };
            let marks = [(node.is_extracted, " extracted"), (target.is_none(), " cut")];
            let marks = marks.into_iter().filter_map(|(is, mark)| is.then_some(mark)).join("");
            format!("<path class=\"edge{marks}\" d=\"M {} {path}\"/>\n", spelled(start))
        };
        selection.targets(node).zip(dots).map(arrow).collect_vec()
    };
    classes[from].nodes().flat_map(of_node).collect()
}

/// An edge that closes a cycle goes round both boxes, and comes in from the right.
fn way_back(start: Point, source: &Placed, target: &Placed) -> String {
    let end = target.corner.add(Point::new(target.size.x, target.size.y / 2.0));
    let (right, below) = (end.x.max(source.corner.x + source.size.x) + 18.0, start.y + 20.0);
    format!(
        "V {:.1} q 0 6 6 6 H {:.1} q 6 0 6 -6 V {:.1} q 0 -6 -6 -6 H {:.1} m 6 -4 l -6 4 l 6 4",
        below - 6.0,
        right - 6.0,
        end.y + 6.0,
        end.x
    )
}

/// Curves down through the points on the way.
fn way_down(start: Point, on_the_way: &[Point], target: &Placed) -> String {
    let end = target.entrance(*on_the_way.last().unwrap_or(&start));
    let curve = |(a, b): (Point, Point)| {
        let middle = (a.y + b.y) / 2.0;
        format!("C {:.1} {middle:.1} {:.1} {middle:.1} {}", a.x, b.x, spelled(b))
    };
    let points = [start].into_iter().chain(on_the_way.iter().copied()).chain([end]);
    points.tuple_windows().map(curve).join(" ") + " m -4 -6 l 4 6 l 4 -6"
}

fn spelled(Point { x, y }: Point) -> String {
    format!("{x:.1} {y:.1}")
}

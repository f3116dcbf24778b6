//! Places boxes in layers, with layout-rs, and finds a way for each edge between them.

use std::collections::{BTreeSet, HashMap};

use layout::backends::svg::SVGWriter;
use layout::core::base::Orientation;
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;

pub use layout::core::geometry::Point;

pub struct Layout {
    /// The top left corner of each box.
    pub corners: Vec<Point>,
    /// For each edge that leads down, the points that it passes on the way. One that closes a cycle has no entry.
    pub routes: HashMap<(usize, usize), Vec<Point>>,
}

/// All boxes can be reached from the first.
pub fn arrange(sizes: &[Point], edges: &BTreeSet<(usize, usize)>) -> Layout {
    let mut graph = VisualGraph::new(Orientation::TopToBottom);
    let element = |&size: &Point| {
        Element::create(ShapeKind::new_box(""), StyleAttr::simple(), Orientation::LeftToRight, size)
    };
    let boxes: Vec<_> = sizes.iter().map(|size| graph.add_node(element(size))).collect();
    let mut downward = vec![];
    acyclic_edges(0, edges, &mut vec![None; sizes.len()], &mut downward);
    downward.into_iter().for_each(|(from, to)| graph.add_edge(Arrow::simple(""), boxes[from], boxes[to]));
    // The library lays out only on its way to drawing, and cannot draw one box inside another.
    graph.do_it(false, false, false, &mut SVGWriter::new());
    let mut routes = HashMap::new();
    for (from, &start) in boxes.iter().enumerate() {
        for &(mut next) in graph.succ(start) {
            let mut points = vec![];
            while graph.is_connector(next) {
                points.push(graph.pos(next).center());
                next = graph.succ(next)[0];
            }
            routes.insert((from, next.get_index()), points);
        }
    }
    Layout { corners: boxes.iter().map(|&handle| graph.pos(handle).bbox(false).0).collect(), routes }
}

/// Searches in depth, and leaves out the edges back to a box that is still open.
fn acyclic_edges(
    from: usize,
    edges: &BTreeSet<(usize, usize)>,
    is_open: &mut [Option<bool>],
    kept: &mut Vec<(usize, usize)>,
) {
    is_open[from] = Some(true);
    for &(_, to) in edges.range((from, 0)..(from + 1, 0)) {
        kept.extend((is_open[to] != Some(true)).then_some((from, to)));
        if is_open[to].is_none() {
            acyclic_edges(to, edges, is_open, kept);
        }
    }
    is_open[from] = Some(false);
}

//! The part of an e-graph that is small enough to draw and to read.

use indexmap::IndexSet;
use itertools::Itertools;
use whisk::inspect::{ClassView, FrameView, NodeView};

const MOST_CLASSES: usize = 60;
const MOST_MEMBERS: usize = 8;
const MOST_EDGES: usize = 160;

pub struct Selection<'a> {
    frame: &'a FrameView,
    /// The positions in the frame of the classes that are drawn. The first is that of the results.
    chosen: IndexSet<usize>,
}

impl<'a> Selection<'a> {
    /// What was extracted comes first, from the results down, and then the alternatives to it.
    pub fn of(frame: &'a FrameView) -> Selection<'a> {
        let (mut chosen, mut edges) = (IndexSet::from([0]), 0);
        for takes_alternatives in [false, true] {
            let mut next = 0;
            while let Some(&class) = chosen.get_index(next) {
                let followed =
                    members(&frame.classes[class]).filter(|node| node.is_extracted || takes_alternatives);
                for &operand in followed.flat_map(|node| &node.drawn) {
                    if chosen.len() < MOST_CLASSES && edges < MOST_EDGES && chosen.insert(operand) {
                        edges += members(&frame.classes[operand]).map(|node| node.drawn.len()).sum::<usize>();
                    }
                }
                next += 1;
            }
        }
        Selection { frame, chosen }
    }

    pub fn classes(&self) -> impl Iterator<Item = &'a ClassView> {
        self.chosen.iter().map(|&class| &self.frame.classes[class])
    }

    /// For each operand that a node's label leaves open, its position among the classes, unless it is cut off.
    pub fn targets(&self, node: &NodeView) -> impl Iterator<Item = Option<usize>> {
        node.drawn.iter().map(|class| self.chosen.get_index_of(class))
    }

    pub fn is_cut(&self) -> bool {
        let is_whole = |node: &NodeView| self.targets(node).all(|target| target.is_some());
        self.classes().any(|class| class.nodes.len() > MOST_MEMBERS || !class.nodes.iter().all(is_whole))
    }

    pub fn caption(&self) -> String {
        let drawn: usize = self.classes().map(|class| members(class).count()).sum();
        let cut =
            if self.is_cut() { format!(", cut down to the {drawn} nearest the result") } else { "".into() };
        super::size(self.frame) + &cut
    }
}

/// The members of a class that are drawn, with the extracted one among them.
pub fn members(class: &ClassView) -> impl Iterator<Item = &NodeView> {
    let kept =
        class.nodes.iter().enumerate().sorted_by_key(|(_, node)| !node.is_extracted).take(MOST_MEMBERS);
    kept.sorted_by_key(|&(position, _)| position).map(|(_, node)| node)
}

/// The variable and the type of a class, and how many of its members are left out.
pub fn heading(class: &ClassView) -> String {
    let name = class.name.map_or(String::new(), |name| format!("{:.24}: ", name.as_str()));
    let others = class.nodes.len().saturating_sub(MOST_MEMBERS);
    format!(
        "{name}{}{}",
        class.ty,
        if others > 0 { format!(" (and {others} more e-nodes)") } else { "".into() }
    )
}

//! A round's e-graph as it was after each iteration.

use egg::Language;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Round;
use super::journal::{Entry, Snapshot};
use crate::ir::{Id, Info, Node, Type};
use crate::optimize::cost::cost;
use crate::syntax::ast::Name;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Start,
    /// After the rules that rebuild loops and branches whole.
    Context,
    /// After so many iterations.
    Iteration(usize),
}

pub struct Frame {
    pub moment: Moment,
    /// The rules that have applied since the frame before.
    pub rules: Vec<Name>,
    /// Those that the results can reach, nearest first. The first is that of the results.
    pub classes: Vec<FrameClass>,
}

pub struct FrameClass {
    pub ty: Type,
    /// The user's variable that held it.
    pub name: Option<Name>,
    pub nodes: Vec<FrameNode>,
}

pub struct FrameNode {
    /// Its operands are positions among the frame's classes.
    pub node: Node,
    pub cost: f64,
    /// It is part of what was extracted at the end of the round.
    pub is_extracted: bool,
    pub is_new: bool,
}

impl Round {
    /// The last one is the e-graph that extraction saw. An iteration that changed nothing has none.
    pub fn frames(&self) -> Vec<Frame> {
        let snapshots = &self.journal.snapshots;
        let changes =
            (0..snapshots.len()).filter(|&k| k == 0 || snapshots[k].classes != snapshots[k - 1].classes);
        let frame = |position: usize| {
            let (now, before) = (&snapshots[position], &snapshots[position.saturating_sub(1)]);
            let moment = [Moment::Start, Moment::Context].get(position).copied();
            let rule =
                |entry: &Entry| if let Entry::Firing(firing) = entry { Some(firing.rule) } else { None };
            Frame {
                moment: moment.unwrap_or_else(|| Moment::Iteration(position - 1)),
                rules: self.journal.entries[before.entries..now.entries]
                    .iter()
                    .filter_map(rule)
                    .unique()
                    .collect(),
                classes: self.reachable(now, before.classes.len()),
            }
        };
        changes.map(frame).collect()
    }

    /// The first `old` nodes were there in the frame before.
    fn reachable(&self, snapshot: &Snapshot, old: usize) -> Vec<FrameClass> {
        let class_of = |id: Id| snapshot.classes[usize::from(id)];
        let mut members = FxHashMap::<Id, IndexMap<Node, Id, FxBuildHasher>>::default();
        for id in (0..snapshot.classes.len()).map(Id::from) {
            let node = self.egraph.node(id).clone().map_children(class_of);
            members.entry(class_of(id)).or_default().entry(node).or_insert(id);
        }
        let mut order = IndexSet::<Id, FxBuildHasher>::from_iter([class_of(self.root)]);
        let mut classes = vec![];
        while let Some(&class) = order.get_index(classes.len()) {
            let member = |(node, &id): (&Node, &Id)| FrameNode {
                node: node.clone().map_children(|arg| order.insert_full(arg).0.into()),
                cost: self.node_cost(node),
                is_extracted: self.is_extracted(id),
                is_new: usize::from(id) >= old,
            };
            let nodes = members[&class].iter().map(member).collect();
            classes.push(FrameClass {
                ty: self.egraph.info(class).ty,
                name: self.egraph.note(class).name,
                nodes,
            });
        }
        classes
    }

    fn is_extracted(&self, id: Id) -> bool {
        let find = |id: Id| self.egraph.egraph.find(id);
        self.choices.get(&find(id)) == Some(&self.egraph.node(id).clone().map_children(find))
    }

    fn node_cost(&self, node: &Node) -> f64 {
        let info = |id: Id| self.egraph.info(id);
        cost(node, Info::of(node, info), info, |id| self.egraph.node(id))
    }
}

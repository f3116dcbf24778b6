//! Chooses one node for each class, counting shared work once.
//!
//! A first pass, from the leaves up, lets each use of a class bear a share of its cost. Then each choice
//! is revisited with reference counts, which give the exact change in the whole program's cost. Both
//! passes are linear. Logic synthesis knows them as area flow and exact area.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use egg::Language;
use ordered_float::OrderedFloat;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cost::cost;
use super::egraph::EGraph;
use crate::diagnostic::Result;
use crate::ir::{Graph, Id, Info, Node, Op, Weight};
use crate::runtime::Interrupter;
use crate::stack::deeper;

/// Of equal forms the one that was written wins.
const NOVELTY: f64 = 1.0 / 1024.0;

/// For each class that was extracted, its node.
pub type Choices = FxHashMap<Id, Node>;

pub struct Extracted {
    pub graph: Graph,
    pub root: Id,
    candidates: Vec<Candidate>,
    classes: Vec<Class>,
}

impl Extracted {
    pub fn choices(&self) -> Choices {
        let used = self.classes.iter().filter(|class| class.references > 0);
        let chosen = used.filter_map(|class| Some(&self.candidates[class.choice?]));
        chosen.map(|candidate| (candidate.class.into(), candidate.node.clone())).collect()
    }
}

/// `written` is how many nodes there were before saturation. `None` if the root has no finite term.
pub fn extract(egraph: &EGraph, root: Id, written: usize, stop: &Interrupter) -> Result<Option<Extracted>> {
    let mut extractor = Extractor::new(egraph, written);
    stop.poll()?;
    let (order, root) = (extractor.choose_by_flow(), usize::from(egraph.find(root)));
    if extractor.classes[root].choice.is_none() {
        return Ok(None);
    }
    extractor.count(root, 1);
    for &class in (0..2).flat_map(|_| order.iter().rev()) {
        stop.poll()?;
        extractor.improve(class);
    }
    let (mut graph, mut built) = (Graph::default(), vec![None; extractor.classes.len()]);
    let root = extractor.build(root, &mut graph, &mut built);
    Ok(Some(Extracted { graph, root, candidates: extractor.candidates, classes: extractor.classes }))
}

struct Candidate {
    node: Node,
    class: usize,
    cost: f64,
    /// The operands that have no choice yet.
    waiting: usize,
}

/// The operands that a node pays for, which a step that is kept only if others need it is not.
fn needs(node: &Node) -> impl Iterator<Item = usize> {
    node.args.iter().skip((node.op == Op::Let).into()).map(|&arg| arg.into())
}

#[derive(Clone, Default)]
struct Class {
    /// Those whose operands were all chosen before this class was, so that no choice makes a cycle.
    ready: Vec<usize>,
    unready: usize,
    users: Vec<usize>,
    /// How many nodes used it before saturation.
    fanout: u32,
    choice: Option<usize>,
    flow: f64,
    /// The greatest flow in its term. Unlike the flow, that never falls on the way up.
    peak: f64,
    references: i32,
}

struct Extractor<'a> {
    egraph: &'a EGraph,
    candidates: Vec<Candidate>,
    /// By canonical id.
    classes: Vec<Class>,
    /// How much more revisiting may be done.
    fuel: isize,
}

impl<'a> Extractor<'a> {
    fn new(egraph: &'a EGraph, written: usize) -> Extractor<'a> {
        let canonical = |node: &Node| node.clone().map_children(|arg| egraph.find(arg));
        let written: FxHashSet<Node> = egraph.nodes()[..written].iter().map(canonical).collect();
        let (mut candidates, mut classes) = (vec![], vec![Class::default(); egraph.nodes().len()]);
        written.iter().flat_map(needs).for_each(|class| classes[class].fanout += 1);
        let info = |id: Id| egraph[id].data.info;
        for class in egraph.classes() {
            // A member such as `i * 0` may mention a loop that is not there, or fail where the class cannot.
            let members = class
                .nodes
                .iter()
                .filter(|node| !matches!(node.op, Op::Named(..)))
                .map(|node| (node, Info::of(node, info)));
            let members: smallvec::SmallVec<[_; 4]> =
                members.filter(|(_, own)| own.free == class.data.info.free).collect();
            // A map and the loops that it was exchanged for are equally safe.
            let risk = |own: &Info| if own.weight == Weight::Looping { Weight::Heavy } else { own.weight };
            let lightest = members.iter().map(|(_, own)| risk(own)).min();
            for (node, own) in members.into_iter().filter(|(_, own)| Some(risk(own)) == lightest) {
                node.args.iter().for_each(|&arg| classes[usize::from(arg)].users.push(candidates.len()));
                classes[usize::from(class.id)].unready += 1;
                let cost = cost(node, own, info, |id| egraph.id_to_node(id))
                    * if written.contains(node) { 1.0 } else { 1.0 + NOVELTY };
                candidates.push(Candidate {
                    node: node.clone(),
                    class: class.id.into(),
                    cost,
                    waiting: node.args.len(),
                });
            }
        }
        Extractor { egraph, fuel: 100 * candidates.len() as isize, candidates, classes }
    }

    fn flow(&self, candidate: usize) -> f64 {
        let share = |class: usize| self.classes[class].flow / f64::from(self.classes[class].fanout.max(1));
        (self.candidates[candidate].cost + needs(&self.candidates[candidate].node).map(share).sum::<f64>())
            .min(f64::MAX / 1e9)
    }

    fn peak(&self, candidate: usize) -> f64 {
        let operands =
            self.candidates[candidate].node.args.iter().map(|&arg| self.classes[usize::from(arg)].peak);
        operands.fold(self.flow(candidate), f64::max)
    }

    /// A class waits until all its candidates are ready. Where a cycle prevents that, the class with the
    /// cheapest ready candidate goes first. Returns the classes in the order chosen.
    fn choose_by_flow(&mut self) -> Vec<usize> {
        let mut arrived: Vec<usize> =
            (0..self.candidates.len()).filter(|&c| self.candidates[c].waiting == 0).collect();
        let (mut complete, mut partial, mut order) = (vec![], BinaryHeap::new(), vec![]);
        loop {
            for candidate in arrived.drain(..) {
                let (peak, id) = (self.peak(candidate), self.candidates[candidate].class);
                let class = &mut self.classes[id];
                if class.choice.is_none() {
                    class.ready.push(candidate);
                    class.unready -= 1;
                    if class.unready == 0 {
                        complete.push(id)
                    } else {
                        partial.push(Reverse((OrderedFloat(peak), id)))
                    }
                }
            }
            let mut next =
                std::iter::from_fn(|| complete.pop().or_else(|| partial.pop().map(|Reverse((_, id))| id)));
            let Some(id) = next.find(|&id| self.classes[id].choice.is_none()) else { return order };
            let flows = self.classes[id]
                .ready
                .iter()
                .map(|&candidate| (OrderedFloat(self.flow(candidate)), candidate));
            let (flow, choice) = flows.min().expect("one is ready");
            (self.classes[id].flow, self.classes[id].choice) = (flow.0, Some(choice));
            self.classes[id].peak = self.peak(choice);
            order.push(id);
            for user in std::mem::take(&mut self.classes[id].users) {
                self.candidates[user].waiting -= 1;
                arrived.extend((self.candidates[user].waiting == 0).then_some(user));
            }
        }
    }

    /// Adds or removes one reference to a class, and returns the cost of what came into or fell out of use.
    fn count(&mut self, class: usize, change: i32) -> f64 {
        let (mut pending, mut total) = (smallvec::SmallVec::<[usize; 16]>::from_slice(&[class]), 0.0);
        while let Some(id) = pending.pop() {
            let class = &mut self.classes[id];
            (class.references, self.fuel) = (class.references + change, self.fuel - 1);
            if class.references == change.max(0) {
                let chosen = &self.candidates[class.choice.expect("an operand of a choice has one")];
                total += chosen.cost;
                pending.extend(needs(&chosen.node));
            }
        }
        total
    }

    /// Switches a class to a candidate, and returns how much costlier that makes the program.
    fn switch(&mut self, class: usize, to: usize) -> f64 {
        let from = self.classes[class].choice.replace(to).expect("it has a choice");
        let mut total = |candidate: usize, change: i32| {
            let operands: smallvec::SmallVec<[usize; 4]> = needs(&self.candidates[candidate].node).collect();
            self.candidates[candidate].cost
                + operands.into_iter().map(|operand| self.count(operand, change)).sum::<f64>()
        };
        total(to, 1) - total(from, -1)
    }

    fn improve(&mut self, class: usize) {
        for position in 0..self.classes[class].ready.len() {
            let Class { ref ready, choice: Some(current), references: 1.., .. } = self.classes[class] else {
                return;
            };
            let other = ready[position];
            if other != current && self.fuel > 0 && self.switch(class, other) >= 0.0 {
                self.switch(class, current);
            }
        }
    }

    fn build(&self, class: usize, graph: &mut Graph, built: &mut [Option<Id>]) -> Id {
        if let Some(id) = built[class] {
            return id;
        }
        let node = &self.candidates[self.classes[class].choice.expect("an operand of a choice has one")].node;
        let id = if node.op == Op::Let && self.classes[usize::from(node.args[0])].references == 0 {
            deeper(|| self.build(node.args[1].into(), graph, built))
        } else {
            let node = node.clone().map_children(|arg| deeper(|| self.build(arg.into(), graph, built)));
            graph.add_noted(node, self.egraph[Id::from(class)].data.note)
        };
        built[class] = Some(id);
        id
    }
}

//! E-graphs with labels in Whisk, for whoever draws them.

use itertools::Itertools;

use super::reasons::expressions;
use crate::ir::{Node, Op};
use crate::optimize::Stop;
use crate::optimize::trace::{Frame, FrameClass, FrameNode, Moment, Round};
use crate::syntax::ast::Name;

/// Stands in a label for an operand that is a class of its own.
pub const OPERAND: &str = "•";

pub struct RoundView {
    pub function: Name,
    pub purpose: &'static str,
    pub stop: Stop,
    pub iterations: usize,
    pub costs: [f64; 2],
    /// The last is the one that the program was extracted from.
    pub frames: Vec<FrameView>,
}

pub struct FrameView {
    pub title: String,
    /// The rules that have applied since the frame before.
    pub rules: Vec<Name>,
    /// Those that the results can reach, nearest first.
    pub classes: Vec<ClassView>,
}

pub struct ClassView {
    pub ty: String,
    /// The user's variable that held it.
    pub name: Option<Name>,
    pub nodes: Vec<NodeView>,
}

pub struct NodeView {
    /// As the IR spells it.
    pub op: String,
    /// By position among the classes.
    pub operands: Vec<usize>,
    /// In Whisk, with the operands that are plain constants, variables and extents written in.
    pub label: String,
    /// The other operands, one for each [`OPERAND`] in the label.
    pub drawn: Vec<usize>,
    pub cost: f64,
    pub is_extracted: bool,
    pub is_new: bool,
}

impl RoundView {
    pub fn of(round: &Round) -> RoundView {
        RoundView {
            function: round.function,
            purpose: round.purpose(),
            stop: round.stop,
            iterations: round.iterations(),
            costs: [round.outcome.cost_before, round.outcome.cost_after],
            frames: round.frames().iter().map(|frame| FrameView::of(round, frame)).collect(),
        }
    }

    pub fn last(&self) -> &FrameView {
        self.frames.last().expect("a round has its start")
    }
}

impl FrameView {
    fn of(round: &Round, Frame { moment, rules, classes }: &Frame) -> FrameView {
        let expressions = expressions(round);
        let only = |class: usize| classes[class].nodes.iter().exactly_one().ok().map(|only| &only.node);
        let leaf = |class: usize| {
            only(class).filter(|node| node.args.is_empty()).map(|node| expressions.operation(node.op, &[]).0)
        };
        let plain = |class: usize| match only(class)? {
            Node { op: op @ Op::Extent(_), args } => {
                Some(expressions.operation(*op, &[leaf(args[0].into())?]).0)
            }
            _ => leaf(class),
        };
        let leaves: Vec<Option<String>> = (0..classes.len()).map(plain).collect();
        let node = |&FrameNode { ref node, cost, is_extracted, is_new }: &FrameNode| {
            let operands: Vec<usize> = node.args.iter().map(|&arg| arg.into()).collect();
            let texts: Vec<String> =
                operands.iter().map(|&class| leaves[class].clone().unwrap_or(OPERAND.into())).collect();
            let (label, shown) = expressions.operation(node.op, &texts);
            let op = if matches!(node.op, Op::Param(..)) { label.clone() } else { node.op.to_string() };
            let drawn = shown
                .into_iter()
                .map(|position| operands[position])
                .filter(|&class| leaves[class].is_none())
                .collect();
            NodeView { op, operands, label, drawn, cost, is_extracted, is_new }
        };
        let class = |class: &FrameClass| ClassView {
            ty: class.ty.to_string(),
            name: class.name,
            nodes: class.nodes.iter().map(node).collect(),
        };
        let title = match moment {
            Moment::Start => "at the start".into(),
            Moment::Context => "after the rules on loops and branches".into(),
            Moment::Iteration(count) => format!("after iteration {count}"),
        };
        FrameView { title, rules: rules.clone(), classes: classes.iter().map(class).collect() }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &NodeView> {
        self.classes.iter().flat_map(|class| &class.nodes)
    }
}

//! An e-graph for other tools: Graphviz's DOT, and the JSON of egraph-serialize.

use std::collections::HashMap;
use std::fmt::Write;

use egraph_serialize::{ClassData, Cost, EGraph, Node};
use whisk::inspect::FrameView;

use super::selection::{Selection, heading, members};

/// A cluster for each class. Graphviz has no edge to a cluster, so one goes to its first node and is clipped.
pub fn dot(selection: &Selection, title: &str) -> String {
    let mut text =
        format!("digraph egraph {{\n  compound=true; ranksep=1.1; labelloc=t; label={}\n", quoted(title));
    text += "  node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=monospace]\n";
    let mut edges = String::new();
    for (from, class) in selection.classes().enumerate() {
        _ = writeln!(
            text,
            "  subgraph cluster_{from} {{\n    style=\"rounded,dashed\"; label={}",
            quoted(&heading(class))
        );
        for (member, node) in members(class).enumerate() {
            let mark = if node.is_extracted { ", fillcolor=palegreen, penwidth=2" } else { "" };
            _ = writeln!(text, "    n{from}_{member} [label={}{mark}]", quoted(&node.label));
            for (operand, to) in selection.targets(node).enumerate().filter_map(|(k, to)| Some((k + 1, to?)))
            {
                let clip = if to == from { "".into() } else { format!("lhead=cluster_{to}, ") };
                let color = if node.is_extracted { "darkgreen" } else { "gray" };
                _ = writeln!(
                    edges,
                    "  n{from}_{member} -> n{to}_0 [{clip}taillabel={operand}, color={color}]"
                );
            }
        }
        text += "  }\n";
    }
    text + &edges + "}\n"
}

fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n")
    )
}

/// The whole frame. A class's data names its extracted node, if it has one.
pub fn json(frame: &FrameView) -> String {
    let mut egraph = EGraph::default();
    for (number, class) in frame.classes.iter().enumerate() {
        let mut extra = HashMap::new();
        for (member, node) in class.nodes.iter().enumerate() {
            let (id, children) =
                (format!("{number}.{member}"), node.operands.iter().map(|class| format!("{class}.0").into()));
            extra.extend(node.is_extracted.then(|| ("extracted".to_string(), id.clone())));
            let (cost, eclass) = (Cost::new(node.cost).unwrap_or_default(), number.to_string().into());
            egraph.add_node(
                id,
                Node { op: node.op.clone(), children: children.collect(), eclass, cost, subsumed: false },
            );
        }
        egraph.class_data.insert(number.to_string().into(), ClassData { typ: Some(class.ty.clone()), extra });
    }
    egraph.root_eclasses.push("0".into());
    serde_json::to_string_pretty(&egraph).expect("its keys are strings") + "\n"
}

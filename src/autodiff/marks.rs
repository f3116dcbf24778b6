//! Removes what only derivatives tell apart, once the outermost has been taken.

use crate::ir::{Cycles, Function, Graph, Id, Node, Op, Primitive, prune};
use crate::runtime::Scalar;

/// The function with each [`Op::Mark`] replaced by its value, and each [`Op::Scale`] written out.
pub fn without_marks(function: Function) -> Function {
    let old = &function.graph;
    if !old.ids().any(|id| matches!(old[id].op, Op::Mark(_) | Op::Scale)) {
        return function;
    }
    let (mut graph, mut copies) = (Graph::default(), Vec::<Id>::new());
    for id in old.ids() {
        let node = Node::new(old[id].op, old[id].args.iter().map(|&arg| copies[usize::from(arg)]));
        copies.push(match node.op {
            Op::Mark(_) => node.args[0],
            Op::Scale => scale(&mut graph, node.args[0], node.args[1]),
            _ => graph.add_noted(node, old.note(id)),
        });
    }
    let (graph, root) =
        prune(&graph, copies[usize::from(function.root)], function.results.len(), Cycles::Keep);
    Function { graph, root, ..function }
}

fn scale(graph: &mut Graph, a: Id, b: Id) -> Id {
    let [known_a, known_b] =
        [a, b].map(|id| if let Some(Scalar::Float(x)) = graph.as_constant(id) { Some(x) } else { None });
    let (zero, product) = (graph.constant(Scalar::Float(0.0)), graph.apply(Primitive::Mul, [a, b]));
    if known_a.is_some_and(|a| a != 0.0) || known_b.is_some_and(f64::is_finite) {
        return product;
    }
    let is_zero = graph.apply(Primitive::Eq, [a, zero]);
    graph.apply(Primitive::Select, [is_zero, zero, product])
}

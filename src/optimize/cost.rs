//! The cost model: roughly the machine operations of one call, if every loop has a few rounds.

use crate::ir::{Graph, Id, Info, Node, Op, Order, Sink};
use crate::runtime::Routine;

/// The rounds that a loop is taken to have.
const ROUNDS: f64 = 16.0;

const ALLOCATION: f64 = 40.0;
const LOOP_SETUP: f64 = 10.0;
pub const LOAD: f64 = 2.0;

/// Nodes that only give structure cost a little, so that they are not added for nothing.
const STRUCTURE: f64 = 1.0 / 64.0;

/// Each node counts once, however many use it.
pub fn graph_cost(graph: &Graph) -> f64 {
    graph
        .ids()
        .map(|id| {
            cost(
                &graph[id],
                graph.info(id),
                |arg| graph.info(arg),
                |arg| graph[arg].args.iter().filter(|&&slot| graph[slot].op != Op::Unit).count(),
            )
        })
        .sum()
}

/// A node's own cost, times the rounds of the loops that it depends on.
pub fn cost(node: &Node, own: Info, info: impl Fn(Id) -> Info, live_slots: impl Fn(Id) -> usize) -> f64 {
    // A carried value makes each round wait for the last, which rules out vectors and threads.
    let waiting = if let Op::Loop(_, Order::Sequential | Order::Effects) = node.op {
        4.0 * ROUNDS * live_slots(node.args[1]) as f64
    } else {
        0.0
    };
    (own_cost(node, info) + waiting) * ROUNDS.powi(own.free.iter().count().min(16) as i32)
}

/// The cost of evaluating a node once, without its operands.
pub fn own_cost(node: &Node, info: impl Fn(Id) -> Info) -> f64 {
    match node.op {
        _ if node.args.is_empty() && node.op.is_light() => 0.0,
        Op::Apply(primitive, _) => primitive.cost().into(),
        Op::Get if info(node.args[0]).ty.value().is_some_and(|array| array.rank == 1) => LOAD,
        Op::Check(..) => 2.0,
        Op::If | Op::Set => 3.0,
        Op::Pack => ALLOCATION + node.args.len() as f64,
        Op::Map(_, sinks) => {
            let sink = |sink| if sink == Sink::Collect { ALLOCATION + LOAD * ROUNDS } else { ROUNDS };
            LOOP_SETUP + ROUNDS + sinks.iter().map(sink).sum::<f64>()
        }
        Op::Loop(..) => LOOP_SETUP + 2.0 * ROUNDS,
        Op::Routine(Routine::Product) => ALLOCATION + 2.0 * ROUNDS * ROUNDS,
        Op::Call(_) | Op::Routine(_) => ALLOCATION + 20.0 * ROUNDS,
        // A call that is kept visible is taken to be costly, so that a rule that removes it counts as shrinking.
        Op::Named(..) => 1000.0,
        _ => STRUCTURE,
    }
}

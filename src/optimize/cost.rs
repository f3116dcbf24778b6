//! The cost model: roughly the machine operations of one call, if every loop has a few rounds.

use crate::ir::{Graph, Id, Info, Node, Op, Order, Primitive, Sink, Sinks, access};
use crate::runtime::{Routine, Scalar};

/// The rounds that a loop is taken to have.
const ROUNDS: f64 = 16.0;

const ALLOCATION: f64 = 40.0;
const LOOP_SETUP: f64 = 10.0;
pub const LOAD: f64 = 2.0;

/// What an access costs more if the inner loop moves from row to row.
const ACROSS_ROWS: f64 = 16.0;

/// Nodes that only give structure cost a little, so that they are not added for nothing.
const STRUCTURE: f64 = 1.0 / 64.0;

/// Each node counts once, however many use it.
pub fn graph_cost(graph: &Graph) -> f64 {
    graph.ids().map(|id| cost(&graph[id], graph.info(id), |arg| graph.info(arg), |arg| &graph[arg])).sum()
}

/// A node's own cost, times the rounds of the loops that it depends on.
pub fn cost<'a>(node: &Node, own: Info, info: impl Fn(Id) -> Info, operand: impl Fn(Id) -> &'a Node) -> f64 {
    let once = match node.op {
        // A carried value makes each round wait for the last, which rules out vectors and threads.
        Op::Loop(_, Order::Sequential | Order::Effects) => {
            let carried = operand(node.args[1]).args.iter().filter(|&&slot| info(slot).ty.value().is_some());
            4.0 * ROUNDS * carried.count() as f64 + own_cost(node, &info)
        }
        // Vectors would run both arms, and read each element under a mask.
        Op::If if matches!(operand(node.args[0]).applies(), Some((Primitive::Lt, &[index, _])) if matches!(operand(index).op, Op::Index(_))) => {
            ROUNDS
        }
        Op::Map(_, Sinks::COLLECT) if is_view(node, &operand) => LOOP_SETUP,
        // The loops that it would be written as are taken to have more rounds than they do.
        Op::Routine(Routine::Product) if is_tiny_product(node, &info, &operand) => {
            ROUNDS * own_cost(node, info)
        }
        _ => own_cost(node, info),
    };
    once * ROUNDS.powi(own.free.iter().count().min(16) as i32)
}

/// Whether all extents are constants so small that loops beat the call.
pub fn is_tiny_product<'a>(
    product: &Node,
    info: &impl Fn(Id) -> Info,
    operand: &impl Fn(Id) -> &'a Node,
) -> bool {
    const TINY: usize = 4;
    let is_short =
        |&count: &Id| matches!(operand(count).op, Op::Const(Scalar::Int(count)) if count <= TINY as i64);
    let is_short_list = |list: &Node| list.op == Op::Pack && list.args.len() <= TINY;
    product.args.iter().map(|&array| operand(array)).all(|array| match (array.op, &array.args[..]) {
        (Op::Map(..), [count, _, rows]) => is_short(count) && operand(*rows).args.iter().all(is_short),
        (_, [first, ..]) => {
            is_short_list(array) && (!info(*first).ty.is_array() || is_short_list(operand(*first)))
        }
        _ => false,
    })
}

/// Whether a map only takes a corner of an array, or turns it.
fn is_view<'a>(map: &Node, operand: &impl Fn(Id) -> &'a Node) -> bool {
    match operand(map.args[1]) {
        rows @ Node { op: Op::Map(_, Sinks::COLLECT), .. } => is_view(rows, operand),
        Node { op: Op::Get, .. } => {
            access(map.args[1], operand).1.iter().all(|&index| matches!(operand(index).op, Op::Index(_)))
        }
        _ => false,
    }
}

/// The cost of evaluating a node once, without its operands.
pub fn own_cost(node: &Node, info: impl Fn(Id) -> Info) -> f64 {
    let rank = |id: Id| info(id).ty.value().map_or(0, |ty| ty.rank);
    let stride = |rows: &[Id], column: Id| {
        let innermost = |id: Id| info(id).free.highest();
        if innermost(column) > 0 && rows.iter().any(|&row| innermost(row) > innermost(column)) {
            ACROSS_ROWS
        } else {
            0.0
        }
    };
    match node.op {
        _ if node.args.is_empty() && node.op.is_light() => 0.0,
        Op::Apply(primitive, _) => primitive.cost().into(),
        Op::Get if rank(node.args[0]) == 1 => LOAD + stride(&node.args[..1], node.args[1]),
        Op::Check(..) => 2.0,
        Op::If => 3.0,
        Op::Set => 3.0 + stride(&node.args[1..node.args.len() - 2], node.args[node.args.len() - 2]),
        Op::Pack => ALLOCATION + node.args.len() as f64,
        Op::Map(_, sinks) => {
            let sink = |sink| if sink == Sink::Collect { ALLOCATION + LOAD * ROUNDS } else { ROUNDS };
            LOOP_SETUP + ROUNDS + sinks.iter().map(sink).sum::<f64>()
        }
        Op::Loop(..) => LOOP_SETUP + 2.0 * ROUNDS,
        Op::Routine(Routine::Product) => {
            let ranks = || node.args.iter().map(|&arg| rank(arg)).filter(|&rank| rank > 0);
            ALLOCATION
                + 2.0
                    * (ranks().count() - 1) as f64
                    * ROUNDS.powi(if ranks().any(|rank| rank == 1) { 2 } else { 3 })
        }
        // The source has as many elements as the result, though its one loop is taken to have fewer.
        Op::Routine(Routine::Reshape) => ALLOCATION * ROUNDS.powi(node.args.len() as i32 - 1),
        Op::Call(_) | Op::Routine(_) => ALLOCATION + 20.0 * ROUNDS,
        // A call that is kept visible is taken to be costly, so that a rule that removes it counts as shrinking.
        Op::Named(..) => 1000.0,
        _ => STRUCTURE,
    }
}

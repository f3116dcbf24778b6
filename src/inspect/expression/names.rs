//! Names for the variables that loops bind.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Graph, Level, Node, Op};
use crate::runtime::Ty;
use crate::syntax::ast::Name;

/// Loops of one level share their index and their phis, so each gets one name: a user's if that is free.
pub fn variable_names(graph: &Graph, parameters: &[(Name, Ty)]) -> FxHashMap<Op, String> {
    let mut wishes: Vec<(Op, Option<Name>)> = vec![];
    for id in graph.ids() {
        let (Node { op, args }, note) = (&graph[id], graph.note(id));
        wishes.extend(op.level().map(|level: Level| (Op::Index(level), note.index)));
        match *op {
            Op::Carried(..) => wishes.push((*op, note.name)),
            Op::Out(slot, ty) if matches!(graph[args[0]].op, Op::Loop(..)) => wishes
                .extend(graph[args[0]].op.level().map(|level| (Op::Carried(level, slot, ty), note.name))),
            Op::Loop(level, _) => {
                wishes.extend(graph[args[1]].args.iter().zip(0..).filter_map(|(&start, slot)| {
                    Some((Op::Carried(level, slot, graph.info(start).ty.value()?), None))
                }))
            }
            _ => {}
        }
    }
    wishes.sort_by_key(|&(op, wish)| (wish.is_none(), op));
    let mut taken: FxHashSet<String> = parameters.iter().map(|(name, _)| name.to_string()).collect();
    let name = |(op, wish): (Op, Option<Name>)| {
        let usual: &[&str] = if let Op::Index(_) = op { &["i", "j", "k", "l"] } else { &["t"] };
        let stem = wish.map_or(usual[0], |name| name.as_str());
        let first_choices = wish.map_or(usual.to_vec(), |_| vec![stem]).into_iter().map(String::from);
        let mut choices = first_choices.chain((2..).map(|number| format!("{stem}{number}")));
        (op, choices.find(|name| taken.insert(name.clone())).expect("unbounded"))
    };
    wishes.into_iter().unique_by(|&(op, _)| op).map(name).collect()
}

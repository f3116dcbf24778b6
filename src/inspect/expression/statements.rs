//! The terms that need statements to be said: written loops, and stores.

use itertools::Itertools;

use super::{ELISION, Expressions};
use crate::inspect::terms::Term;
use crate::ir::{Id, Node, Op, Primitive, Slot};
use crate::runtime::Scalar;

impl Expressions<'_> {
    /// The loop that a node is a result of.
    pub(super) fn loop_of(&self, id: Id) -> Option<Id> {
        let Node { op: Op::Out(..), args } = &self.graph[id] else { return None };
        matches!(self.graph[args[0]].op, Op::Loop(..)).then_some(args[0])
    }

    /// A block that runs a loop, and ends in some values that may be its results, or else in all those.
    pub(super) fn repeat(&self, id: Id, values: Option<&[Id]>, depth: usize) -> Term {
        let Node { op, args } = &self.graph[id];
        let phi = |(slot, &start): (usize, &Id)| {
            Some((slot, Op::Carried(op.level()?, slot as Slot, self.graph.info(start).ty.value()?), start))
        };
        let phis = self.graph[args[1]].args.iter().enumerate().filter_map(phi).collect_vec();
        let starts = phis.iter().map(|&(_, phi, start)| {
            [self.plain(phi, &[]), self.term(start, depth)].map(|term| term.to_string())
        });
        let starts: String = starts
            .filter(|[phi, start]| phi != start)
            .map(|[phi, start]| format!("{phi} = {start}; "))
            .collect();
        let head = match self.graph.as_int(args[0]) {
            Some(i64::MAX) => "while true".into(),
            _ => self.generator(*op, &self.term(args[0], depth)),
        };
        let value = |&value: &Id| match (self.graph[value].op, *op) {
            (Op::Unit, _) => None,
            (Op::Out(slot, ty), Op::Loop(level, _)) if self.loop_of(value) == Some(id) => {
                Some(self.plain(Op::Carried(level, slot, ty), &[]))
            }
            _ => Some(self.term(value, depth)),
        };
        let values = match values {
            Some(values) => values.iter().filter_map(value).collect_vec(),
            None => phis.iter().map(|&(_, phi, _)| self.plain(phi, &[])).collect(),
        };
        let result = self.plain(Op::Bundle, &values);
        Term::atom(format!("{{ {starts}{head} {{ {} }}; {result} }}", self.round(args[2], &phis, depth)))
    }

    /// The statements of a loop's body.
    fn round(&self, id: Id, phis: &[(usize, Op, Id)], depth: usize) -> String {
        let id = self.without_checks(id);
        let (Node { op, args }, below) = (&self.graph[id], depth.saturating_sub(1));
        match op {
            _ if depth == 0 || self.fuel.get() == 0 => (self.is_cut.set(true), ELISION.into()).1,
            Op::Then => format!("{}; {}", self.term(args[0], below), self.round(args[1], phis, below)),
            Op::If => {
                let [then, otherwise] = [1, 2].map(|arm| self.round(args[arm], phis, below));
                let otherwise =
                    if otherwise.is_empty() { otherwise } else { format!(" else {{ {otherwise} }}") };
                format!("if {} {{ {then} }}{otherwise}", self.term(args[0], below))
            }
            Op::Bundle => {
                let leave = match self.graph.as_constant(args[args.len() - 1]) {
                    Some(goes_on) => (goes_on == Scalar::Bool(false)).then(|| "break".into()),
                    None => Some(format!(
                        "if {} {{ break }}",
                        Term::apply(Primitive::Not, &[self.term(args[args.len() - 1], below)])
                    )),
                };
                self.updates(args, phis, below).into_iter().chain(leave).join("; ")
            }
            _ => self.term(id, depth).to_string(),
        }
    }

    /// All phis take their next values at once.
    fn updates(&self, nexts: &[Id], phis: &[(usize, Op, Id)], depth: usize) -> Vec<String> {
        let changed =
            phis.iter().filter(|&&(slot, phi, _)| ![phi, Op::Unit].contains(&self.graph[nexts[slot]].op));
        match changed.map(|&(slot, phi, _)| (self.plain(phi, &[]), nexts[slot])).collect_vec().as_slice() {
            [] => vec![],
            [(array, next)] if self.graph[*next].op == Op::Set => {
                self.stores(*next, Some(array.to_string()), depth).1
            }
            changed => {
                let (names, values): (Vec<Term>, Vec<Term>) =
                    changed.iter().map(|(name, next)| (name.clone(), self.term(*next, depth))).unzip();
                vec![format!("{} = {}", self.plain(Op::Bundle, &names), self.plain(Op::Bundle, &values))]
            }
        }
    }

    /// A variable, and the statements after which it holds an array that some stores give.
    pub(super) fn stores(&self, mut id: Id, variable: Option<String>, depth: usize) -> (String, Vec<String>) {
        let mut stores = vec![];
        while let Node { op: Op::Set, args } = &self.graph[id]
            && stores.len() <= depth
        {
            stores.push(&args[1..]);
            id = self.without_checks(args[0]);
        }
        let (start, own_name) = (self.term(id, depth).to_string(), self.graph.note(id).name);
        let is_variable = self.graph[id].args.is_empty();
        let fallback =
            if is_variable { start.clone() } else { own_name.map_or("t".into(), |name| name.to_string()) };
        let array = variable.unwrap_or(fallback);
        let store = |operands: &[Id]| {
            let terms = operands.iter().map(|&operand| self.term(operand, depth)).collect_vec();
            format!("{array}[{}] = {}", terms[..terms.len() - 1].iter().join(", "), terms[terms.len() - 1])
        };
        let first = (array != start).then(|| format!("{array} = {start}"));
        let statements = first.into_iter().chain(stores.into_iter().rev().map(store)).collect();
        (array, statements)
    }
}

//! A part of a graph as one line of Whisk, for explanations.
//!
//! A graph shares its parts and a line cannot, so a term is shown only as deep as fits. What lies below is
//! the name of the variable that held it, or `…`. Checks are left out unless they are the subject.

mod names;
mod statements;

use std::cell::{Cell, RefCell};

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::terms::{Binding, Term};
use crate::ir::{Graph, Id, Node, Op, Order, Primitive, Sink};
use crate::runtime::template::escaped;
use crate::runtime::{Routine, Scalar, Ty};
use crate::syntax::ast::Name;

/// In bytes.
const WIDEST: usize = 160;

/// What both sides of a rewrite have in common may fill a line up to here, or else add so much to it.
const COMFORTABLE: usize = 72;
const LEEWAY: usize = 48;

/// The sizes, in nodes, up to which shared parts are written out: the first that fits.
const SHARED_SIZES: [usize; 4] = [64, 16, 8, 4];

const DEEPEST: usize = 40;

/// How many nodes may be looked at for one line, which cannot show more.
const MOST_NODES: usize = 2000;

const ELISION: &str = "…";

/// Several sinks share one loop, which the language has no word for.
const ONE_PASS: &str = "one_pass";

pub struct Expressions<'a> {
    graph: &'a Graph,
    parameters: &'a [(Name, Ty)],
    /// Of indices and phis.
    names: FxHashMap<Op, String>,
    /// The parts that both sides of a rewrite have, the most nodes that one may show, and those that had more.
    shared: FxHashSet<Id>,
    largest_shared: usize,
    lettered: RefCell<IndexSet<Id>>,
    fuel: Cell<usize>,
    /// Something was left out for want of depth, since this was last taken.
    is_cut: Cell<bool>,
}

impl<'a> Expressions<'a> {
    pub fn new(graph: &'a Graph, parameters: &'a [(Name, Ty)]) -> Expressions<'a> {
        let names = names::variable_names(graph, parameters);
        Expressions {
            graph,
            parameters,
            names,
            shared: FxHashSet::default(),
            largest_shared: 0,
            lettered: RefCell::default(),
            fuel: Cell::new(0),
            is_cut: Cell::new(false),
        }
    }

    pub fn show(&self, id: Id) -> String {
        let line = |depth| {
            self.fuel.set(MOST_NODES);
            match (self.graph[id].op, &self.graph[id].args[..]) {
                (Op::Then, &[step, rest]) => {
                    format!("{{ {}; {} }}", self.term(step, depth), self.term(rest, depth))
                }
                (Op::Loop(_, Order::Independent), _) => format!("{}  # in any order", self.term(id, depth)),
                _ => self.term(id, depth).to_string(),
            }
        };
        let fitting = (2..DEEPEST)
            .map(line)
            .take_while(|text| text.len() <= WIDEST)
            .take_while_inclusive(|_| self.is_cut.take())
            .last();
        fitting.unwrap_or_else(|| format!("{:.WIDEST$}", line(1)))
    }

    /// The same without a leading check.
    pub fn show_value(&self, id: Id) -> String {
        self.show(self.without_checks(id))
    }

    /// Both sides of a rewrite. Where they would be long, the larger parts that they share become letters.
    pub fn show_change(&mut self, sides: [Id; 2]) -> [String; 2] {
        let [before, after] = sides.map(|side| self.parts(side));
        self.shared = before.intersection(&after).copied().filter(|id| !sides.contains(id)).collect();
        let mut with_parts_up_to = |size: usize| {
            (self.largest_shared, self.lettered) = (size, RefCell::default());
            sides.map(|side| self.show(side))
        };
        let briefest = with_parts_up_to(SHARED_SIZES[SHARED_SIZES.len() - 1]);
        let fits = |shown: &[String; 2]| {
            (0..2).all(|k| {
                shown[k].len() <= COMFORTABLE.max(briefest[k].len() + LEEWAY) && !shown[k].contains(ELISION)
            })
        };
        let fullest = SHARED_SIZES.into_iter().map(with_parts_up_to).find(fits);
        self.shared.clear();
        fullest.unwrap_or(briefest)
    }

    /// An operation on its own, with a text for each operand. Also gives the positions of the operands that
    /// it shows, in the order in which they stand.
    pub fn operation(&self, op: Op, operands: &[String]) -> (String, Vec<usize>) {
        let terms: Vec<Term> = operands.iter().map(Term::atom).collect();
        let all = (0..terms.len()).collect();
        match op {
            Op::Map(_, sinks) => {
                let rounds = format!("{} {}", terms[1], self.generator(op, &terms[0]));
                (
                    sinks
                        .single()
                        .map_or(Term::call(ONE_PASS, [&rounds]), |sink| gathered(sink, &rounds))
                        .to_string(),
                    vec![1, 0],
                )
            }
            Op::Loop(..) => {
                (format!("{} from {} {{ {} }}", self.generator(op, &terms[0]), terms[1], terms[2]), all)
            }
            Op::If => (format!("if {} {{ {} }} else {{ {} }}", terms[0], terms[1], terms[2]), all),
            Op::Check(..) => (Term::call("require", &terms[..1]).to_string(), vec![0]),
            Op::Named(name, ..) => {
                (Term::call(called(name), &terms[1..]).to_string(), (1..terms.len()).collect())
            }
            Op::Bundle => (Term::call("", terms).to_string(), all),
            _ => (self.plain(op, &terms).to_string(), all),
        }
    }

    fn parts(&self, id: Id) -> FxHashSet<Id> {
        let (mut pending, mut seen) = (std::collections::VecDeque::from([id]), FxHashSet::default());
        while let Some(id) = pending.pop_front().filter(|_| seen.len() < MOST_NODES) {
            pending.extend(seen.insert(id).then(|| &self.graph[id].args).into_iter().flatten());
        }
        seen
    }

    /// Counts as in a tree.
    fn has_more_nodes(&self, id: Id, most: usize) -> bool {
        let mut pending = vec![id];
        std::iter::from_fn(|| pending.pop().inspect(|&id| pending.extend(&self.graph[id].args)))
            .nth(most)
            .is_some()
    }

    /// The variable that held a term. Inside a loop one holds value after value, so its name would mislead.
    fn variable(&self, id: Id) -> Option<String> {
        self.graph.note(id).name.filter(|_| self.graph.info(id).free.is_empty()).map(|name| name.to_string())
    }

    fn letter(&self, id: Id) -> String {
        let is_free = |letter: &String| self.parameters.iter().all(|(name, _)| name.as_str() != letter);
        let position = self.lettered.borrow_mut().insert_full(id).0;
        ('A'..='Z').map(String::from).filter(is_free).nth(position).unwrap_or(ELISION.into())
    }

    fn without_checks(&self, mut id: Id) -> Id {
        while let Node { op: Op::Then, args } = &self.graph[id]
            && matches!(self.graph[args[0]].op, Op::Check(..))
        {
            id = args[1];
        }
        id
    }

    fn term(&self, id: Id, depth: usize) -> Term {
        let id = self.without_checks(id);
        let Node { op, args } = &self.graph[id];
        self.fuel.set(self.fuel.get().saturating_sub(1));
        let is_small = args.iter().all(|&arg| self.graph[arg].args.is_empty()) && args.len() <= 2;
        if self.shared.contains(&id) && self.has_more_nodes(id, self.largest_shared) {
            return Term::atom(self.variable(id).unwrap_or_else(|| self.letter(id)));
        }
        if !is_small && (depth == 0 || self.fuel.get() == 0) {
            self.is_cut.set(true);
            return Term::atom(self.variable(id).unwrap_or(ELISION.into()));
        }
        let below = |&arg: &Id| self.term(arg, depth.saturating_sub(1));
        match *op {
            Op::Map(..) => self.map(id, &below),
            Op::Loop(..) => self.repeat(id, None, depth.saturating_sub(1)),
            Op::Out(..) if self.loop_of(id).is_some() => {
                self.repeat(args[0], Some(&[id]), depth.saturating_sub(1))
            }
            Op::Bundle if let Some(repeat) = args.iter().find_map(|&arg| self.loop_of(arg)) => {
                self.repeat(repeat, Some(args), depth.saturating_sub(1))
            }
            Op::Get => {
                let (array, indices) = self.graph.access(id);
                self.plain(*op, &[array].iter().chain(&indices).map(below).collect_vec())
            }
            Op::Set => {
                let (array, statements) = self.stores(id, None, depth.saturating_sub(1));
                Term::atom(format!("{{ {}; {array} }}", statements.join("; ")))
            }
            Op::If => self.branch(args, &below),
            Op::Then => Term::atom(format!("{{ {}; {} }}", below(&args[0]), below(&args[1]))),
            Op::Check(..) => Term::call("require", [below(&args[0])]),
            Op::Named(name, ..) => Term::call(called(name), args[1..].iter().map(below)),
            _ => {
                let is_shown = |arg: &&Id| !matches!(self.graph[**arg].op, Op::Moment(_) | Op::Unit);
                self.plain(*op, &args.iter().filter(is_shown).map(below).collect_vec())
            }
        }
    }

    /// An operation that binds nothing and evaluates all its operands.
    fn plain(&self, op: Op, operands: &[Term]) -> Term {
        match (op, operands) {
            (Op::Const(scalar), _) => Term::constant(scalar),
            (Op::Blank(_), _) => Term::atom("[]"),
            (Op::Param(position, _), _) => Term::atom(self.parameters[position as usize].0.as_str()),
            (Op::Index(_) | Op::Carried(..), _) => {
                Term::atom(self.names.get(&op).cloned().unwrap_or(op.to_string()))
            }
            (Op::Apply(primitive, _), _) => Term::apply(primitive, operands),
            (Op::Extent(0), _) => Term::call("len", operands),
            (Op::Extent(axis), [array]) => Term::atom(format!("shape({array}).{axis}")),
            (Op::Get, [array, indices @ ..]) => {
                Term::atom(format!("{}[{}]", array.at(Binding::Atom), indices.iter().join(", ")))
            }
            (Op::Pack, _) => Term::atom(format!("[{}]", operands.iter().join(", "))),
            (Op::Bundle, [only]) => only.clone(),
            (Op::Bundle | Op::Unit, _) => Term::call("", operands),
            (Op::Out(slot, _), [bundle]) => Term::atom(format!("{}.{slot}", bundle.at(Binding::Atom))),
            (Op::Routine(Routine::Product), [first, others @ ..]) => others
                .iter()
                .fold(first.clone(), |left, right| Term::infix(&left, " @ ", right, Binding::Product)),
            (Op::Routine(routine @ (Routine::Print(text) | Routine::Format(text))), _) => {
                let mut values = operands.iter();
                let text = format!(
                    "\"{}\"",
                    text.render(escaped, |_| format!("{{{}}}", values.next().iter().join("")))
                );
                if matches!(routine, Routine::Print(_)) {
                    Term::call("print", [text])
                } else {
                    Term::atom(text)
                }
            }
            (Op::Routine(routine), _) => Term::call(routine.name(), operands),
            (Op::Call(callee), _) => Term::call(&format!("function_{}", callee.0), operands),
            _ => Term::call(&op.to_string(), operands),
        }
    }

    fn branch(&self, args: &[Id], below: &dyn Fn(&Id) -> Term) -> Term {
        let [test, then, otherwise] = [0, 1, 2].map(|position| below(&args[position]));
        match [args[1], args[2]].map(|arm| self.graph.as_constant(arm)) {
            [_, Some(Scalar::Bool(false))] => Term::infix(&test, " and ", &then, Binding::And),
            [Some(Scalar::Bool(true)), _] => Term::infix(&test, " or ", &otherwise, Binding::Or),
            _ => Term::loose(format!("if {test} {{ {then} }} else {{ {otherwise} }}")),
        }
    }

    fn index(&self, binder: Op) -> Term {
        self.plain(Op::Index(binder.level().expect("it is a binder")), &[])
    }

    fn generator(&self, binder: Op, count: &Term) -> String {
        format!("for {} in 0..{}", self.index(binder), count.at(Binding::BitOr))
    }

    fn map(&self, id: Id, below: &dyn Fn(&Id) -> Term) -> Term {
        let Node { op: op @ Op::Map(_, sinks), args } = &self.graph[id] else { unreachable!("it is a map") };
        let generator = self.generator(*op, &below(&args[0]));
        let one = |(sink, element): (Sink, &Id)| gathered(sink, &format!("{} {generator}", below(element)));
        match sinks.single() {
            Some(sink) => one((sink, &args[1])),
            None => Term::call(
                ONE_PASS,
                sinks.iter().zip(&self.graph[self.graph.chain_end(args[1])].args).map(one),
            ),
        }
    }
}

/// A comprehension or a reduction around `element for i in 0..n`.
fn gathered(sink: Sink, rounds: &str) -> Term {
    let name = match sink {
        Sink::Collect => return Term::atom(format!("[{rounds}]")),
        Sink::Fold(Primitive::Add) => "sum",
        Sink::Fold(Primitive::Mul) => "prod",
        Sink::Fold(Primitive::And) => "all",
        Sink::Fold(Primitive::Or) => "any",
        Sink::Fold(primitive) => primitive.name(),
    };
    Term::call(name, [rounds])
}

/// Lowering brackets the name of a built-in, to keep it apart from a user's function.
fn called(function: Name) -> &'static str {
    function.as_str().trim_matches(['<', '>'])
}

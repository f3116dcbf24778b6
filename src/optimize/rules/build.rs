//! Builds a rule's right side and conditions for a match.

use rustc_hash::FxHashMap;

use super::matcher::Match;
use super::pattern::{Rewrite, variable_at};
use crate::ir::{FunctionId, Graph, Id, Level, Levels, Math, Node, Note, Op, Primitive};
use crate::optimize::terms::Terms;
use crate::optimize::trace::Trail;
use crate::runtime::Ty;
use crate::stack::deeper;

pub struct Builder<'a> {
    terms: &'a mut Terms,
    rewrite: &'a Rewrite,
    found: &'a Match,
    /// The matched class, whose site new nodes take.
    root: Id,
    /// What is added to the pattern's levels, to keep its binders clear of everything matched.
    base: Level,
    /// What is added to the numbers of the functions that the right side calls.
    first_callee: u32,
    /// What has been built, if the match has a trail too.
    trail: Trail,
}

impl<'a> Builder<'a> {
    pub fn new(
        terms: &'a mut Terms,
        rewrite: &'a Rewrite,
        found: &'a Match,
        root: Id,
        first_callee: u32,
    ) -> Builder<'a> {
        let outer = |(class, parameters): &(Id, super::matcher::Binders)| {
            let free = parameters.iter().fold(terms.info(*class).free, |free, &level| free.without(level));
            free.highest().max(parameters.iter().min().map_or(0, |level| level - 1))
        };
        let base = found.bound.iter().flatten().map(outer).max().unwrap_or(0);
        Builder { terms, rewrite, found, root, base, first_callee, trail: vec![] }
    }

    /// The bools that must be proved true before the rule applies.
    pub fn obligations(&mut self) -> Option<Vec<Id>> {
        let (left, mut tests) = (&self.rewrite.left.graph, vec![]);
        for &(pattern, class) in &self.found.extents {
            let extent = self.build(left, pattern, &mut FxHashMap::default())?;
            tests.extend(
                (self.terms.egraph.find(extent) != self.terms.egraph.find(class))
                    .then(|| self.terms.apply(Primitive::Eq, [extent, class])),
            );
        }
        let written = self.rewrite.condition.iter().map(|condition| (&condition.graph, condition.root));
        for (graph, test) in written.chain(self.rewrite.checks.iter().map(|&test| (left, test))) {
            tests.push(self.build(graph, test, &mut FxHashMap::default())?);
        }
        Some(tests)
    }

    pub fn right(&mut self) -> Option<Id> {
        let built =
            self.build(&self.rewrite.right.graph, self.rewrite.right.root, &mut FxHashMap::default())?;
        (self.terms.info(built).ty == self.terms.info(self.root).ty).then_some(built)
    }

    pub fn trail(mut self) -> Trail {
        self.trail.reverse();
        self.trail
    }

    fn build(&mut self, graph: &Graph, id: Id, done: &mut FxHashMap<Id, Id>) -> Option<Id> {
        if let Some(&built) = done.get(&id) {
            return Some(built);
        }
        let built = deeper(|| self.node(graph, id, done))?;
        done.insert(id, built);
        Some(built)
    }

    fn node(&mut self, graph: &Graph, id: Id, done: &mut FxHashMap<Id, Id>) -> Option<Id> {
        let Node { op, args } = &graph[id];
        let operands = match op {
            Op::Named(..) => return self.build(graph, args[0], done),
            Op::Then if matches!(graph[args[0]].op, Op::Check(..)) => {
                return self.build(graph, args[1], done);
            }
            Op::Unknown(_) => &args[1..],
            _ => &args[..],
        };
        let args: smallvec::SmallVec<[Id; 4]> =
            operands.iter().map(|&arg| self.build(graph, arg, done)).collect::<Option<_>>()?;
        if let Some(variable) = variable_at(graph, id) {
            return self.variable(variable, &args);
        }
        if let Op::Extent(axis) = *op
            && let Some(extent) = self.terms.extent(args[0], axis.into())
        {
            return Some(extent);
        }
        let op = match *op {
            Op::Apply(primitive, _) if self.terms.ty(args[args.len() - 1]) == Ty::FLOAT => {
                Op::Apply(primitive, self.found.math.unwrap_or(Math::Strict))
            }
            Op::Call(FunctionId(callee)) => Op::Call(FunctionId(self.first_callee + callee - 1)),
            op => op.level().map_or(Some(op), |level| {
                Some(op.with_level(level.checked_add(self.base).filter(|&l| l <= Levels::DEEPEST)?))
            })?,
        };
        let node = Node { op, args };
        Some(self.terms.reduced(&node).unwrap_or_else(|| {
            let traced = self.found.trail.is_some().then(|| node.clone());
            let (site, built) = (self.terms.note(self.root).site, self.terms.egraph.add(node));
            self.trail.extend(traced.map(|node| (built, node)));
            let note = &mut self.terms.egraph[built].data.note;
            *note = note.or(Note { site, ..Note::default() });
            built
        }))
    }

    /// A variable's class, with its loop variables replaced by the arguments that it is given.
    fn variable(&mut self, variable: usize, arguments: &[Id]) -> Option<Id> {
        let (class, parameters) = self.found.bound[variable].as_ref()?;
        let values: Vec<(Op, Id)> =
            parameters.iter().map(|&level| Op::Index(level)).zip(arguments.iter().copied()).collect();
        self.terms.substitute(*class, &values)
    }
}

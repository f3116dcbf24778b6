//! Finds the ways in which a class matches a left side.
//!
//! egg's own patterns have no binders, types or operands that commute, so this backtracks by itself.

use smallvec::SmallVec;

use super::pattern::{Constraint, Rewrite, variable_at};
use crate::ir::{Id, Level, Math, Node, Op, Type, Weight};
use crate::lower::Variable;
use crate::optimize::terms::Terms;
use crate::optimize::trace::Trail;
use crate::runtime::{Kind, Scalar, Ty};

/// A class can be large and match in very many ways, so the search for one rule is cut off.
const MOST_STEPS: u32 = 2000;
const MOST_MATCHES: usize = 16;
const MOST_MEMBERS: usize = 64;

#[derive(Clone, Default)]
pub struct Match {
    /// For each variable, its class and the levels of the loop variables that it is a function of.
    pub bound: SmallVec<[Option<(Id, Binders)>; 4]>,
    /// The classes that stand where the pattern has an extent of a variable, which they must equal.
    pub extents: SmallVec<[(Id, Id); 1]>,
    /// Of the matched operations on floats, which must agree.
    pub math: Option<Math>,
    /// The first map that was matched.
    pub map: Option<Id>,
    /// The nodes that were matched, if they were asked for.
    pub trail: Option<Trail>,
}

/// Why a variable cannot stand for a class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Objection {
    /// The variable has this type.
    Type(Ty),
    Effect,
    /// The right side would evaluate it where the left side might not.
    MayFail,
    NotConstant,
}

/// For each level of the pattern, from 1, the level that it has matched.
pub type Binders = SmallVec<[Level; 4]>;

pub fn matches(terms: &Terms, rewrite: &Rewrite, is_fast: bool, class: Id, keeps_trail: bool) -> Vec<Match> {
    Search::new(terms, rewrite, is_fast, keeps_trail).start(class)
}

/// The matches that there would be without [`objections`], and if ints and floats were alike.
pub fn near_matches(terms: &Terms, rewrite: &Rewrite, class: Id) -> Vec<Match> {
    Search { is_lenient: true, ..Search::new(terms, rewrite, false, true) }.start(class)
}

/// The variables that cannot stand for their classes, by position.
pub fn objections(terms: &Terms, rewrite: &Rewrite, found: &Match) -> Vec<(usize, Id, Objection)> {
    let objection = |(position, &constraint): (usize, &Constraint)| {
        let &(class, _) = found.bound[position].as_ref()?;
        Some((position, class, objection(terms, constraint, class)?))
    };
    rewrite.variables.iter().enumerate().filter_map(objection).collect()
}

fn objection(terms: &Terms, constraint: Constraint, class: Id) -> Option<Objection> {
    let wanted = match constraint.ty {
        Variable::Value(ty) => ty,
        Variable::Function(kind) => Ty::scalar(kind),
    };
    let info = terms.info(class);
    let has_type = match info.ty {
        Type::Value(ty) if ty != Ty::TEXT => ty == wanted || (constraint.is_opaque && ty.kind == wanted.kind),
        _ => constraint.is_opaque && wanted.kind == Kind::Int,
    };
    let is_total = || info.weight <= Weight::Heavy && terms.needs_no_check(class, 6);
    match () {
        _ if !has_type => Some(Objection::Type(wanted)),
        _ if info.weight == Weight::Effect => Some(Objection::Effect),
        _ if constraint.must_be_total && !is_total() => Some(Objection::MayFail),
        _ if constraint.is_constant && terms.constant_of(class).is_none() => Some(Objection::NotConstant),
        _ => None,
    }
}

struct Search<'a> {
    terms: &'a Terms,
    rewrite: &'a Rewrite,
    is_fast: bool,
    /// Only the operations must agree.
    is_lenient: bool,
    goals: Vec<(Id, Id, Binders)>,
    partial: Match,
    found: Vec<Match>,
    steps: u32,
}

impl<'a> Search<'a> {
    fn new(terms: &'a Terms, rewrite: &'a Rewrite, is_fast: bool, keeps_trail: bool) -> Search<'a> {
        let bound = smallvec::smallvec![None; rewrite.variables.len()];
        let partial = Match { bound, trail: keeps_trail.then(Vec::new), ..Match::default() };
        Search { terms, rewrite, is_fast, is_lenient: false, goals: vec![], partial, found: vec![], steps: 0 }
    }

    fn start(mut self, class: Id) -> Vec<Match> {
        self.goals.push((self.rewrite.left.root, class, Binders::new()));
        self.next_goal();
        self.found
    }

    /// Leaves the goals and the partial match as it found them.
    fn next_goal(&mut self) {
        self.steps += 1;
        if self.steps > MOST_STEPS || self.found.len() == MOST_MATCHES {
            return;
        }
        let Some((pattern, class, binders)) = self.goals.pop() else {
            return self.found.extend(
                (!self.is_fast || self.partial.math == Some(Math::Fast)).then(|| self.partial.clone()),
            );
        };
        let (graph, egraph) = (&self.rewrite.left.graph, &self.terms.egraph);
        match (variable_at(graph, pattern), graph[pattern].op) {
            (Some(variable), _) => self.variable(variable, pattern, egraph.find(class), &binders),
            (_, Op::Const(scalar)) if self.is_constant(class, scalar) => self.next_goal(),
            (_, Op::Const(_)) => {}
            (_, Op::Extent(_))
                if variable_at(graph, graph[pattern].args[0]).is_some()
                    && pattern != self.rewrite.left.root =>
            {
                self.extent(pattern, class, &binders)
            }
            _ if self.terms.constant_of(class).is_some() && !self.is_lenient => {}
            _ => egraph[class]
                .nodes
                .iter()
                .take(MOST_MEMBERS)
                .for_each(|node| self.node(pattern, class, node, &binders)),
        }
        self.goals.push((pattern, class, binders));
    }

    fn variable(&mut self, variable: usize, pattern: Id, class: Id, binders: &Binders) {
        let level_of =
            |&arg: &Id| binders[usize::from(self.rewrite.left.graph[arg].op.level().expect("an index")) - 1];
        let parameters: Binders =
            self.rewrite.left.graph[pattern].args.iter().skip(1).map(level_of).collect();
        if binders.iter().any(|&level| self.terms.mentions(class, level) && !parameters.contains(&level)) {
            return;
        }
        match &self.partial.bound[variable] {
            Some((bound, levels)) if *bound == class && *levels == parameters => self.next_goal(),
            None if self.is_lenient
                || objection(self.terms, self.rewrite.variables[variable], class).is_none() =>
            {
                self.partial.bound[variable] = Some((class, parameters));
                self.next_goal();
                self.partial.bound[variable] = None;
            }
            _ => {}
        }
    }

    fn is_constant(&self, class: Id, wanted: Scalar) -> bool {
        match (self.terms.constant_of(class), wanted) {
            (Some(Scalar::Int(i)), Scalar::Float(x)) | (Some(Scalar::Float(x)), Scalar::Int(i)) => {
                self.is_lenient && i as f64 == x
            }
            (found, _) => found == Some(wanted),
        }
    }

    /// Lowering tracks extents apart from their arrays, so the class may be any term for this one.
    fn extent(&mut self, pattern: Id, class: Id, binders: &Binders) {
        if self.terms.info(class).ty == Type::Value(Ty::INT)
            && !binders.iter().any(|&level| self.terms.mentions(class, level))
        {
            self.partial.extents.push((pattern, class));
            self.next_goal();
            self.partial.extents.pop();
        }
    }

    fn node(&mut self, pattern: Id, class: Id, node: &Node, binders: &Binders) {
        let (wanted, before) = (&self.rewrite.left.graph[pattern], (self.partial.math, self.partial.map));
        let matched_level = |op: Op| {
            op.level()
                .and_then(|level| binders.get(usize::from(level) - 1))
                .map_or(op, |&level| op.with_level(level))
        };
        let (mut operands, mut inner): (&[Id], _) = (&node.args, binders.clone());
        self.partial.trail.iter_mut().for_each(|trail| trail.push((class, node.clone())));
        let fits = match (wanted.op, node.op) {
            // Where a value was computed does not change what it is.
            (_, Op::Let) if pattern != self.rewrite.left.root => {
                self.descend(vec![(pattern, node.args[1], inner.clone())]);
                false
            }
            _ if wanted.args.len() != node.args.len() => false,
            (Op::Apply(ours, _), Op::Apply(theirs, math)) => {
                ours == theirs
                    && (self.terms.ty(node.args[node.args.len() - 1]) != Ty::FLOAT
                        || self.partial.math.get_or_insert(math).covers(math))
            }
            (Op::Named(name, slot, _), Op::Named(theirs, their_slot, math)) => {
                operands = &operands[1..];
                (name, slot) == (theirs, their_slot)
                    && (!self.is_fast || *self.partial.math.get_or_insert(math) == math)
            }
            (Op::Map(ours, _) | Op::Loop(ours, _), Op::Map(level, _) | Op::Loop(level, _)) => {
                inner.resize(usize::from(ours) - 1, 0);
                self.partial.map.get_or_insert(class);
                wanted.op.with_level(level) == node.op
                    && inner.iter().all(|&outer| outer < level)
                    && (inner.push(level), true).1
            }
            (ours, theirs) => matched_level(ours) == theirs,
        };
        if fits {
            let body = wanted.op.binder().map(|(_, body)| body);
            let goals = |operands: &mut dyn Iterator<Item = &Id>| {
                let scope = |position| if body == Some(position) { inner.clone() } else { binders.clone() };
                self.rewrite
                    .left
                    .operands(pattern)
                    .zip(operands)
                    .enumerate()
                    .map(|(k, (pattern, &class))| (pattern, class, scope(k)))
                    .collect::<Vec<_>>()
            };
            let commutes =
                node.applies().is_some_and(|(primitive, args)| primitive.commutes() && args[0] != args[1]);
            let orders =
                [Some(goals(&mut operands.iter())), commutes.then(|| goals(&mut operands.iter().rev()))];
            orders.into_iter().flatten().for_each(|goals| self.descend(goals));
        }
        (self.partial.math, self.partial.map) = before;
        self.partial.trail.iter_mut().for_each(|trail| _ = trail.pop());
    }

    fn descend(&mut self, goals: Vec<(Id, Id, Binders)>) {
        let outer = self.goals.len();
        self.goals.extend(goals.into_iter().rev());
        self.next_goal();
        self.goals.truncate(outer);
    }
}

//! Compiles a rule's sides, once for each list of types that its variables can have.

use std::mem::{Discriminant, discriminant};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::diagnostic::{Error, Result};
use crate::ir::{Function, Graph, Id, Node, Op, Primitive, Program, Sinks};
use crate::lower::{
    Globals, Lowered, Purpose, Tree, Variable, annotated_type, lower_side, written_primitive,
};
use crate::optimize::cost::own_cost;
use crate::runtime::{Kind, Ty};
use crate::syntax::ast::{Annotation, Equation, Expr, Name, Parameter};
use crate::syntax::names::Names;

/// Beyond this many, the untyped variables are tried only with one type for all.
const MOST_TYPINGS: usize = 2000;

/// A pattern is matched as a tree, so a small graph could take long.
const LARGEST_PATTERN: u64 = 1000;

pub type Typing = Vec<(Name, Variable)>;

/// What a left side has at its top.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Head {
    Primitive(Primitive),
    Other(Discriminant<Op>),
    /// A variable, which may match any class.
    Any,
}

impl Head {
    pub fn of(op: Op) -> Head {
        if let Op::Apply(primitive, _) = op {
            Head::Primitive(primitive)
        } else {
            Head::Other(discriminant(&op))
        }
    }

    pub(super) fn of_syntax(side: &Expr) -> Option<Head> {
        written_primitive(side).map(Head::Primitive)
    }
}

/// A lowered side, whose parameters are the rule's variables.
pub struct Pattern {
    pub graph: Graph,
    pub root: Id,
}

/// What a class must be like for a variable to match it.
#[derive(Clone, Copy)]
pub struct Constraint {
    pub ty: Variable,
    pub is_constant: bool,
    /// The rule only passes it on, so that it may have any rank, or be a bundle.
    pub is_opaque: bool,
    /// The right side evaluates it where the left might not, so it must be unable to fail.
    pub must_be_total: bool,
}

/// One direction of a rule, at one list of types.
pub struct Rewrite {
    pub head: Head,
    pub left: Pattern,
    pub right: Pattern,
    pub variables: Vec<Constraint>,
    pub condition: Option<Pattern>,
    /// The tests of the left side's own checks. Where one fails the sides need not agree, so they are
    /// conditions too.
    pub checks: Vec<Id>,
    /// The functions that the right side calls, numbered from 1.
    pub callees: Vec<Function>,
    /// Applying it again and again comes to an end.
    pub shrinks: bool,
    /// It computes a `fn` variable somewhere other than in a loop of its own.
    copies_work: bool,
}

impl Rewrite {
    /// Whether it computes an element where that is read, which may repeat work and so needs a wider view.
    pub fn is_fusion(&self) -> bool {
        self.copies_work && self.head == Head::of(Op::Get)
    }

    pub fn is_conditional(&self) -> bool {
        self.condition.is_some() || !self.checks.is_empty()
    }

    pub(super) fn functions(&self) -> impl Iterator<Item = Name> {
        self.left
            .nodes()
            .filter_map(|id| if let Op::Named(name, ..) = self.left.graph[id].op { Some(name) } else { None })
    }
}

/// Fails unless some list of types suits the rule.
pub fn compile(equation: &Equation, functions: &Globals) -> Result<(Vec<Rewrite>, Vec<Typing>)> {
    let Equation { variables, left, right, both_ways, condition } = equation;
    let directions = [(left, right)].into_iter().chain(both_ways.then_some((right, left))).collect_vec();
    directions.iter().try_for_each(|(left, right)| {
        refuse_unbound(variables, left, [*right].into_iter().chain(condition))
    })?;
    let (mut rewrites, mut suited, mut first_error) = (vec![], vec![], None);
    // A rule on scalars applies inside array operations by itself, so arrays are tried only if it needs them.
    for ranks in [0, 2] {
        for typing in typings(variables, ranks)? {
            let compiled =
                directions.iter().map(|(left, right)| direction(equation, &typing, left, right, functions));
            match compiled.collect::<Result<Vec<Rewrite>>>() {
                Ok(compiled) if compiled.iter().any(|rewrite| only_converts(rewrite, variables)) => {}
                Ok(compiled) => {
                    rewrites.extend(compiled);
                    suited.push(typing);
                }
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        if !suited.is_empty() {
            return Ok((rewrites, suited));
        }
    }
    Err(first_error.unwrap_or_else(|| Error::at(left.span, "no types suit this rule's variables")))
}

/// The lists of types at which a claim about these variables makes sense. As for a rule, arrays are tried
/// only if it needs them.
pub fn claim_typings(variables: &[Parameter], claim: &Expr, globals: &Globals) -> Result<Vec<Typing>> {
    let (functions, mut first_error) = (super::without_variables(globals), None);
    for ranks in [0, 2] {
        let mut suited = typings(variables, ranks)?;
        suited.retain(|typing| {
            let lowered = lower_side(&functions, typing, claim, Purpose::Test);
            lowered.map_err(|error| _ = first_error.get_or_insert(error)).is_ok()
        });
        if !suited.is_empty() {
            return Ok(suited);
        }
    }
    Err(first_error.expect("a typing has been tried"))
}

fn refuse_unbound<'a>(
    variables: &[Parameter],
    left: &Expr,
    others: impl Iterator<Item = &'a Expr>,
) -> Result<()> {
    let bound: Vec<Name> = Names::of(left).read.iter().map(|ident| ident.name).collect();
    let is_unbound =
        |name: Name| !bound.contains(&name) && variables.iter().any(|variable| variable.name.name == name);
    let unbound = others.flat_map(|side| Names::of(side).read).find(|ident| is_unbound(ident.name));
    unbound.map_or(Ok(()), |ident| {
        Err(Error::at(ident.span, format!("{} is not bound by the left side", ident.name)))
    })
}

fn is_untyped(variable: &Parameter) -> bool {
    variable.annotation.is_none_or(|annotation| matches!(annotation.name.as_str(), "any" | "fn"))
}

fn typings(variables: &[Parameter], highest_rank: usize) -> Result<Vec<Typing>> {
    const KINDS: [Kind; 3] = [Kind::Float, Kind::Int, Kind::Bool];
    let candidates = |variable: &Parameter| -> Result<Vec<(Name, Variable)>> {
        let types = match variable.annotation {
            Some(annotation) if annotation.name.as_str() == "fn" => KINDS.map(Variable::Function).into(),
            Some(annotation) if !is_untyped(variable) => vec![declared_type(annotation)?],
            _ => (0..=highest_rank)
                .cartesian_product(KINDS)
                .map(|(rank, kind)| Variable::Value(Ty::scalar(kind).with_rank(rank)))
                .collect(),
        };
        Ok(types.into_iter().map(|ty| (variable.name.name, ty)).collect())
    };
    let choices: Vec<Vec<(Name, Variable)>> = variables.iter().map(candidates).try_collect()?;
    if choices.iter().fold(1, |count: usize, choice| count.saturating_mul(choice.len())) > MOST_TYPINGS {
        return Ok((0..KINDS.len() * (highest_rank + 1))
            .map(|k| choices.iter().map(|choice| choice[k % choice.len()]).collect())
            .collect());
    }
    Ok(choices.into_iter().multi_cartesian_product().collect())
}

/// `fn int` is a function that gives only ints.
fn declared_type(annotation: Annotation) -> Result<Variable> {
    let Some(result) = annotation.name.as_str().strip_prefix("fn ") else {
        return annotated_type(&annotation).map(Variable::Value);
    };
    match annotated_type(&Annotation { name: result.into(), ..annotation })? {
        ty if ty.is_array() => Err(Error::at(annotation.span, "a `fn` variable gives only scalars")),
        ty => Ok(Variable::Function(ty.kind)),
    }
}

/// Whether an untyped variable is an int only to be converted, so that the typing in which it is a float
/// matches the same programs.
fn only_converts(rewrite: &Rewrite, variables: &[Parameter]) -> bool {
    let Pattern { graph, root } = &rewrite.left;
    let is_converted = |position: usize| {
        let mut users = rewrite
            .left
            .nodes()
            .filter(|&id| graph[id].args.iter().any(|&arg| variable_at(graph, arg) == Some(position)))
            .peekable();
        users.peek().is_some()
            && users.all(|id| graph[id].op == Op::strict(Primitive::ToFloat) && id != *root)
    };
    let is_int = |position: usize| {
        matches!(rewrite.variables[position].ty, Variable::Value(Ty::INT) | Variable::Function(Kind::Int))
    };
    (0..variables.len())
        .any(|position| is_untyped(&variables[position]) && is_int(position) && is_converted(position))
}

fn direction(
    equation: &Equation,
    typing: &Typing,
    left: &Expr,
    right: &Expr,
    functions: &Globals,
) -> Result<Rewrite> {
    let (matched, built) = (
        lower_side(functions, typing, left, Purpose::Match)?,
        lower_side(functions, typing, right, Purpose::Build)?,
    );
    if !matches!(matched.value, Tree::Leaf(ty) if ty != Ty::TEXT) {
        return Err(Error::at(
            left.span,
            format!("a rule is about a scalar or an array, and this is {}", matched.value),
        ));
    }
    if matched.value != built.value {
        return Err(Error::at(
            right.span,
            format!("the left side is {}, but the right side is {}", matched.value, built.value),
        ));
    }
    let condition = equation.condition.as_ref().map(|condition| {
        match lower_side(functions, typing, condition, Purpose::Build)? {
            lowered if lowered.program.functions.len() > 1 => {
                Err(Error::at(condition.span, "the compiler cannot prove a recursive call"))
            }
            lowered if lowered.value == Tree::Leaf(Ty::BOOL) => Ok(Pattern::of(&lowered)),
            lowered => Err(Error::at(
                condition.span,
                format!("a condition must be bool, but it is {}", lowered.value),
            )),
        }
    });
    let (checks, sides) = (own_checks(&matched.program), [Pattern::of(&matched), Pattern::of(&built)]);
    let constraint = |(position, variable): (usize, &Parameter)| Constraint {
        ty: typing[position].1,
        is_constant: variable.annotation.is_some_and(|annotation| annotation.constant),
        is_opaque: is_untyped(variable)
            && sides[0].only_passes_on(position, true)
            && sides[1].only_passes_on(position, false),
        must_be_total: checks.is_empty()
            && !sides[0].evaluates(position)
            && sides[1].evaluates(position)
            && variable_at(&sides[1].graph, sides[1].root) != Some(position),
    };
    let variables: Vec<Constraint> = equation.variables.iter().enumerate().map(constraint).collect();
    let [left_pattern, right_pattern] = sides;
    left_pattern.refuse_unmatchable(&right_pattern, typing).map_err(|error| error.or_at(left.span))?;
    let (graph, is_variable) =
        (&right_pattern.graph, variable_at(&left_pattern.graph, left_pattern.root).is_some());
    let is_elsewhere = |id: Id| {
        matches!(graph[id].op, Op::Unknown(_))
            && graph[id].args[1..].iter().any(|&arg| !matches!(graph[arg].op, Op::Index(_)))
    };
    let copies_work = right_pattern.nodes().any(is_elsewhere);
    Ok(Rewrite {
        head: if is_variable { Head::Any } else { Head::of(left_pattern.graph[left_pattern.root].op) },
        shrinks: right_pattern.cost(&variables) < left_pattern.cost(&variables),
        copies_work,
        callees: built.program.functions[1..].to_vec(),
        condition: condition.transpose()?,
        left: left_pattern,
        right: right_pattern,
        variables,
        checks,
    })
}

/// The tests that a side makes itself, outside its loops and the functions that it calls.
fn own_checks(program: &Program) -> Vec<Id> {
    let Function { graph, root, .. } = program.function(Program::ENTRY);
    let chain = std::iter::successors(Some(*root), |&id| {
        matches!(graph[id].op, Op::Then | Op::Let).then(|| graph[id].args[1])
    });
    let steps = chain.filter(|&id| graph[id].op == Op::Then).map(|id| &graph[graph[id].args[0]]);
    steps.filter(|step| matches!(step.op, Op::Check(_, site) if program.sites[site.0 as usize].inlined_at.is_none())).map(|check| check.args[0]).collect()
}

/// The position of the variable that a node is, or is a call of.
pub fn variable_at(graph: &Graph, id: Id) -> Option<usize> {
    match graph[id].op {
        Op::Param(position, _) => Some(position as usize),
        Op::Unknown(_) => variable_at(graph, graph[id].args[0]),
        _ => None,
    }
}

impl Pattern {
    fn of(lowered: &Lowered) -> Pattern {
        let Function { graph, root, .. } = lowered.program.function(Program::ENTRY);
        Pattern { root: graph.chain_end(graph[graph.chain_end(*root)].args[0]), graph: graph.clone() }
    }

    /// The operands that matching descends into: not a chain's steps, a map's row extents or a call's body.
    pub fn operands(&self, id: Id) -> impl DoubleEndedIterator<Item = Id> {
        let Node { op, args } = &self.graph[id];
        let matched = match op {
            Op::Map(..) => &args[..2],
            Op::Named(..) | Op::Unknown(_) => &args[1..],
            _ => &args[..],
        };
        matched.iter().map(|&arg| self.graph.chain_end(arg))
    }

    fn reached(&self, follows: impl Fn(Op, usize) -> bool) -> impl Iterator<Item = Id> {
        let (mut pending, mut seen) = (vec![self.root], FxHashSet::default());
        std::iter::from_fn(move || {
            let id = std::iter::from_fn(|| pending.pop()).find(|&id| seen.insert(id))?;
            pending.extend(
                self.operands(id)
                    .enumerate()
                    .filter(|&(position, _)| follows(self.graph[id].op, position))
                    .map(|(_, arg)| arg),
            );
            Some(id)
        })
    }

    fn nodes(&self) -> impl Iterator<Item = Id> {
        self.reached(|_, _| true)
    }

    /// Whether a variable is evaluated whenever the side is.
    fn evaluates(&self, variable: usize) -> bool {
        let is_strict = |op: Op, position| {
            position == 0
                || !matches!(op, Op::If | Op::Map(..) | Op::Loop(..))
                || (matches!(op, Op::Loop(..)) && position == 1)
        };
        self.reached(is_strict).any(|id| variable_at(&self.graph, id) == Some(variable))
    }

    /// Whether nothing looks into a variable's value. A left side may also store it and read it back.
    fn only_passes_on(&self, variable: usize, may_store: bool) -> bool {
        let (graph, mut carriers) = (&self.graph, FxHashSet::default());
        self.nodes().sorted().all(|id| {
            let carried: Vec<usize> = self.operands(id).positions(|arg| carriers.contains(&arg)).collect();
            let is_any = |arm: Id| carriers.contains(&arm) || variable_at(graph, arm).is_some();
            let passes = match (graph[id].op, &carried[..]) {
                (_, []) if variable_at(graph, id) != Some(variable) => return true,
                (_, []) => true,
                (Op::If, [1 | 2, ..]) => self.operands(id).skip(1).all(is_any),
                (Op::Map(_, Sinks::COLLECT), [1]) | (Op::Get, [0]) => may_store,
                _ => false,
            };
            passes && carriers.insert(id)
        })
    }

    /// What the side costs beyond its variables. Work on constants alone is done while compiling.
    fn cost(&self, variables: &[Constraint]) -> f64 {
        let mut constants = FxHashSet::default();
        let cost = |id: Id| {
            let is_constant = match self.graph[id].op {
                Op::Param(position, _) => variables[position as usize].is_constant,
                Op::Const(_) | Op::Apply(..) => self.operands(id).all(|arg| constants.contains(&arg)),
                _ => false,
            };
            constants.extend(is_constant.then_some(id));
            if is_constant { 0.0 } else { own_cost(&self.graph[id], |arg| self.graph.info(arg)) }
        };
        self.nodes().sorted().map(cost).sum()
    }

    fn refuse_unmatchable(&self, right: &Pattern, typing: &Typing) -> Result<()> {
        let (graph, mut sizes) = (&self.graph, vec![0u64; self.graph.len()]);
        for id in self.nodes().sorted() {
            sizes[usize::from(id)] =
                self.operands(id).fold(1, |size, arg| size.saturating_add(sizes[usize::from(arg)]));
            let is_index = |&arg: &Id| matches!(graph[arg].op, Op::Index(_));
            if matches!(graph[id].op, Op::Unknown(_))
                && !(graph[id].args[1..].iter().all(is_index) && graph[id].args.iter().all_unique())
            {
                return Err(Error::new(
                    "on the left, a `fn` variable takes only loop variables that count from 0, each once",
                ));
            }
        }
        if sizes[usize::from(self.root)] > LARGEST_PATTERN {
            return Err(Error::new(format!("a left side may have at most {LARGEST_PATTERN} operations")));
        }
        let uses = |side: &Pattern| {
            side.nodes()
                .filter_map(|id| Some((variable_at(&side.graph, id)?, side.graph[id].args.len())))
                .collect::<FxHashSet<_>>()
        };
        let (bound, used) = (uses(self), uses(right));
        match used.difference(&bound).min() {
            Some(&(position, _)) => Err(Error::new(format!(
                "{} is not bound by the left side, as the right side uses it",
                typing[position].0
            ))),
            None => Ok(()),
        }
    }
}

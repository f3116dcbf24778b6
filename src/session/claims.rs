//! Claims that two expressions are equal: `[fast] (x: int, ..) A == B`.

use std::sync::Arc;

use itertools::Itertools;

use super::Session;
use super::queries::example;
use crate::diagnostic::{Error, Result, SourceId};
use crate::inspect::{Equality, equalities};
use crate::lower::{Callable, Data, Globals, Purpose, Tree, Variable, lower_call, lower_side};
use crate::optimize::{Stop, claim_typings, counterexample, prove};
use crate::runtime::Kind;
use crate::syntax::ast::{BinaryOp, Call, Expr, ExprKind, Function, Ident, Item, Name};

pub enum Finding {
    /// A chain of rules from the left side to the right.
    Proved(Vec<Equality>),
    /// Values at which the sides differ, and whether they agree as real numbers, as far as testing tells.
    Refuted { counterexample: String, holds_for_reals: bool },
    /// Neither, with the reason why the search ended.
    NotFound(Stop),
}

/// What was found at one list of types for a claim's variables.
pub struct Case {
    /// Such as `x: int, y: float`.
    pub types: String,
    pub finding: Finding,
}

type Typing = [(Name, Variable)];

/// More untyped variables than can have so many lists of types must be given some.
const MOST_CASES: usize = 32;

impl Session {
    /// Looks for a counterexample to a claim, and then for a chain of rules. A variable with no type takes
    /// each that suits, and the first counterexample is then the only case.
    pub fn prove(&mut self, claim: &str) -> Result<Vec<Case>> {
        self.enter(|session| {
            let source = session.sources.add("<claim>".into(), claim.into());
            let function = parse_claim(source, claim)?;
            let typings =
                claim_typings(&function.parameters, &function.body, &session.globals).map_err(|error| {
                    match function.parameters.is_empty() {
                        true => error
                            .with_help("a claim's variables come first, as in `(x: int, y: float) A == B`"),
                        false => error,
                    }
                })?;
            if typings.len() > MOST_CASES {
                return Err(Error::at(function.span, "these variables could have too many lists of types")
                    .with_help("give them types, as in `(x: int, y: float)`"));
            }
            let mut cases = vec![];
            for typing in typings {
                let case = session.decide(parse_claim(source, claim)?, &typing)?;
                if matches!(case.finding, Finding::Refuted { .. }) {
                    return Ok(vec![case]);
                }
                cases.push(case);
            }
            Ok(cases)
        })
    }

    fn decide(&self, claim: Function, typing: &Typing) -> Result<Case> {
        let (span, fast) = (claim.span, claim.fast || self.options.fast_math);
        let ExprKind::Binary(BinaryOp::Eq, left, right) = claim.body.kind else {
            unreachable!("it was parsed so")
        };
        let (arguments, sides) = (arguments(typing)?, self.of_one_type([*left, *right], typing)?);
        let types =
            arguments.iter().map(|(name, data)| format!("{name}: {}", data.map(|leaf| leaf.ty()))).join(", ");
        let refute =
            |fast| counterexample(sides.each_ref(), &typing.to_vec(), fast, &self.globals, &self.host);
        if let Some(counterexample) = refute(fast)? {
            let holds_for_reals = !fast && types.contains("float") && refute(true)?.is_none();
            return Ok(Case { types, finding: Finding::Refuted { counterexample, holds_for_reals } });
        }
        // No user's function can have this name.
        let name = Name::from("the claim");
        let body = Expr { kind: ExprKind::Tuple(sides.into()), span };
        let mut globals = Globals { variables: Default::default(), ..self.globals.clone() };
        globals
            .functions
            .insert(name, Arc::new(Function { name: Some(Ident { name, span }), fast, body, ..claim }));
        let settings = crate::lower::Settings {
            watched: self.rules.watched(),
            keep_errors: false,
            calls: None,
            ..self.settings()
        };
        let lowered =
            lower_call(&globals, settings, &Tree::Function(Callable::Named(name), vec![]), &arguments, span)?;
        let finding = prove(lowered.program, self.setup())?
            .map_or_else(Finding::NotFound, |legs| Finding::Proved(equalities(&legs)));
        Ok(Case { types, finding })
    }

    /// Converts an int that meets a float, as `==` does.
    fn of_one_type(&self, sides: [Expr; 2], typing: &Typing) -> Result<[Expr; 2]> {
        let type_of = |side: &Expr| match lower_side(&self.globals, typing, side, Purpose::Test)?.value {
            Tree::Leaf(ty) if ty.kind != Kind::Byte => Ok(ty),
            other => {
                Err(Error::at(side.span, format!("a claim is about scalars or arrays, and this is {other}")))
            }
        };
        let types = [type_of(&sides[0])?, type_of(&sides[1])?];
        if types[0].rank != types[1].rank {
            let message = format!("the left side is {}, but the right side is {}", types[0], types[1]);
            return Err(Error::at(sides[1].span, message));
        }
        let mut converts = types.iter().map(|ty| ty.kind == Kind::Int && types[0] != types[1]);
        Ok(sides.map(|side| if converts.next() == Some(true) { as_float(side) } else { side }))
    }
}

fn as_float(side: Expr) -> Expr {
    let (span, callee) = (side.span, Expr { kind: ExprKind::Name("float".into()), span: side.span });
    Expr { kind: ExprKind::Call(Box::new(Call { callee, arguments: vec![side], named: vec![] })), span }
}

fn arguments(typing: &Typing) -> Result<Vec<(Name, Data)>> {
    let argument = |&(name, variable): &(Name, Variable)| match variable {
        Variable::Value(ty) => Ok((name, Tree::Leaf(example(ty)?))),
        Variable::Function(_) => {
            Err(Error::new(format!("`{name}` is a `fn` variable, which only a rule can have")))
        }
    };
    typing.iter().map(argument).collect()
}

/// A claim reads as a lambda once its parentheses are bars, and every place in it stays where it was.
fn parse_claim(source: SourceId, text: &str) -> Result<Function> {
    let after_fast = text.strip_prefix("fast").filter(|rest| rest.starts_with([' ', '(']));
    let rest = after_fast.unwrap_or(text).trim_start();
    let padding = " ".repeat(text.len() - rest.len());
    let is_variable = |word: &str| crate::syntax::is_name(word.split(':').next().unwrap_or(word).trim());
    let variables = rest.strip_prefix('(').and_then(|rest| rest.split_once(')'));
    let spelling = match variables
        .filter(|(list, _)| list.trim().is_empty() || list.split(',').next().is_some_and(is_variable))
    {
        Some((list, equation)) => format!("{padding}|{list}|{equation}"),
        None => format!("{padding}{rest}"),
    };
    let usage = || Error::new("a claim is written `[fast] (x: int, ..) A == B`");
    let Ok([Item::Statement(expr)]) = <[Item; 1]>::try_from(crate::syntax::parse(source, &spelling)?) else {
        return Err(usage());
    };
    let (span, fast) = (expr.span, after_fast.is_some());
    let function = match expr.kind {
        ExprKind::Lambda(function) => Function { fast, ..Arc::into_inner(function).expect("just parsed") },
        _ => Function { name: None, fast, parameters: vec![], body: expr, description: String::new(), span },
    };
    match function.body.kind {
        ExprKind::Binary(BinaryOp::Eq, ..) => Ok(function),
        _ => Err(usage().or_at(function.body.span)),
    }
}

//! Branches and the ways out of them.
//!
//! When one arm of an `if` leaves by `break`, `continue` or `return`, lowering goes on inside the other:
//!
//! ```text
//! if c { return a }; rest    becomes    if c { a } else { rest }
//! ```
//!
//! So code is first a tree of [`Paths`], and becomes nodes once the construct that they leave is known.

use super::emit::{Chain, Mark, Val};
use super::scope::{Binding, Env, FrameKind};
use super::{Lowerer, Tree};
use crate::diagnostic::{Cause, Error, Span};
use crate::ir::{Id, Primitive};
use crate::stack::deeper;
use crate::syntax::ast::{Expr, ExprKind, Name};

pub type Flow<T> = Result<T, Stop>;

/// Why lowering does not go on to the next expression.
pub enum Stop {
    Error(Error),
    Left(Box<End>),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Error(error)
    }
}

impl Stop {
    /// For code that nothing can leave.
    pub fn into_error(self) -> Error {
        if let Stop::Error(error) = self {
            error
        } else {
            Error::of(Cause::Internal, "control left a whole program")
        }
    }

    pub fn map_error(self, change: impl FnOnce(Error) -> Error) -> Stop {
        if let Stop::Error(error) = self { Stop::Error(change(error)) } else { self }
    }

    pub fn by(way: Way, env: Env) -> Stop {
        Stop::Left(Box::new(End::Exit(Exit { way, env })))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Normal,
    Continue,
    Break,
    Return,
    /// Through a recursive call whose type is not known yet.
    Unknown,
}

pub struct Exit {
    pub way: Way,
    /// The value of the path is in here too, under [`result`].
    pub env: Env,
}

/// No variable has this name, since it is reserved.
pub fn result() -> Name {
    "return".into()
}

pub struct Paths {
    pub chain: Chain,
    pub end: End,
}

pub enum End {
    Exit(Exit),
    Branch(Id, Box<[Paths; 2]>),
}

impl End {
    pub fn branch(test: Id, then: Paths, otherwise: Paths) -> End {
        End::Branch(test, Box::new([then, otherwise]))
    }
}

impl Paths {
    pub fn exit(way: Way, env: Env) -> Paths {
        Paths::from(End::Exit(Exit { way, env }))
    }

    pub fn exits(&mut self) -> Vec<&mut Exit> {
        let (mut pending, mut exits) = (vec![self], vec![]);
        while let Some(paths) = pending.pop() {
            match &mut paths.end {
                End::Exit(exit) => exits.push(exit),
                End::Branch(_, arms) => pending.extend(arms.iter_mut().rev()),
            }
        }
        exits
    }

    fn count(&mut self, way: Way) -> usize {
        self.exits().iter().filter(|exit| exit.way == way).count()
    }
}

impl From<End> for Paths {
    fn from(end: End) -> Paths {
        Paths { chain: vec![], end }
    }
}

/// A branch in one of whose arms lowering has gone on.
pub struct Fork {
    before: Chain,
    test: Id,
    in_then: bool,
    other: Paths,
}

/// What becomes of an expression's value.
#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    Needed,
    /// It is thrown away, which is a mistake unless it is `()`.
    Statement,
    /// It is that of an arm of an `if` whose own value is not used.
    Dropped,
    /// It is printed, but the arms of an `if` need not agree.
    IfArmsAgree,
}

type Arm<'a, 'b> = &'a mut dyn FnMut(&mut Lowerer<'b>) -> Flow<Val>;

impl<'b> Lowerer<'b> {
    /// Lowers code as a region of its own, and leaves the variables as they were.
    pub(super) fn paths(
        &mut self,
        span: Span,
        code: impl FnOnce(&mut Self) -> Flow<Val>,
    ) -> Result<Paths, Error> {
        let (chain, forks) = (std::mem::take(&mut self.body.chain), std::mem::take(&mut self.body.forks));
        let entry = self.frame().env.clone();
        let outcome = code(self);
        let mut env = std::mem::replace(&mut self.frame().env, entry);
        let chain = std::mem::replace(&mut self.body.chain, chain);
        let forks = std::mem::replace(&mut self.body.forks, forks);
        let end = match outcome {
            Ok(value) => {
                env.insert(result(), Binding::new(Ok(value), Some(span)));
                End::Exit(Exit { way: Way::Normal, env })
            }
            Err(Stop::Left(end)) => *end,
            Err(Stop::Error(error)) => return Err(error),
        };
        Ok(forks.into_iter().rev().fold(
            Paths { chain, end },
            |taken, Fork { before, test, in_then, other }| {
                let end =
                    if in_then { End::branch(test, taken, other) } else { End::branch(test, other, taken) };
                Paths { chain: before, end }
            },
        ))
    }

    /// Goes on after `paths`, with the value of those that end normally. The error is why they have none.
    pub(super) fn resume(&mut self, mut paths: Paths, mark: Mark) -> Flow<Result<Val, Error>> {
        if paths.count(Way::Normal) > 1 {
            self.body.chain.append(&mut paths.chain);
            paths = self.meet(paths, mark)?;
        }
        loop {
            self.body.chain.append(&mut paths.chain);
            let goes_on = paths.count(Way::Normal) > 0;
            match paths.end {
                End::Exit(Exit { way: Way::Normal, mut env }) => {
                    let value =
                        env.shift_remove(&result()).map_or(Ok(Tree::UNIT), |binding| binding.value.clone());
                    self.frame().env = env;
                    return Ok(value);
                }
                End::Branch(test, arms) if goes_on => {
                    let [mut then, otherwise] = *arms;
                    let in_then = then.count(Way::Normal) > 0;
                    let (taken, other) = if in_then { (then, otherwise) } else { (otherwise, then) };
                    self.body.forks.push(Fork {
                        before: std::mem::take(&mut self.body.chain),
                        test,
                        in_then,
                        other,
                    });
                    paths = taken;
                }
                end => return Err(Stop::Left(Box::new(end))),
            }
        }
    }

    /// `if test { then } else { otherwise }`, with the place of each arm's value.
    pub(super) fn branch(&mut self, test: Id, arms: [(Span, Arm<'_, 'b>); 2]) -> Flow<Result<Val, Error>> {
        let mark = self.mark();
        self.body.branches += 1;
        let [then, otherwise] = arms;
        let arms =
            self.paths(then.0, then.1).and_then(|then| Ok((then, self.paths(otherwise.0, otherwise.1)?)));
        self.body.branches -= 1;
        let (then, otherwise) = arms?;
        self.resume(End::branch(test, then, otherwise).into(), mark)
    }

    /// A branch between two values of the compiler's own making.
    pub(super) fn choose(&mut self, test: Id, then: Arm<'_, 'b>, otherwise: Arm<'_, 'b>) -> Flow<Val> {
        Ok(self.branch(test, [(self.span, then), (self.span, otherwise)])??)
    }

    pub(super) fn conditional(
        &mut self,
        test: &Expr,
        then: &Expr,
        otherwise: Option<&Expr>,
        usage: Usage,
    ) -> Flow<Val> {
        let test = self.condition(test)?;
        let arm_usage = if usage == Usage::Statement || otherwise.is_none() { Usage::Dropped } else { usage };
        let arm = |this: &mut Self, arm: Option<&Expr>| {
            arm.map_or(Ok(Tree::UNIT), |arm| this.expr_for(arm, arm_usage))
        };
        let spans = (value_span(then), otherwise.map_or(self.span, value_span));
        let value = self.branch(
            test,
            [(spans.0, &mut |this| arm(this, Some(then))), (spans.1, &mut |this| arm(this, otherwise))],
        )?;
        Ok(if usage == Usage::Needed { value? } else { value.unwrap_or(Tree::UNIT) })
    }

    /// Lowers the body of a function or an element, where `return` and the end of the code meet.
    pub(super) fn returning(&mut self, span: Span, code: impl FnOnce(&mut Self) -> Flow<Val>) -> Flow<Val> {
        let mark = self.mark();
        let mut paths = self.paths(span, code)?;
        for exit in paths.exits().into_iter().filter(|exit| exit.way != Way::Unknown) {
            exit.way = Way::Normal;
            exit.env.retain(|name, _| *name == result());
        }
        if paths.count(Way::Normal) == 0 {
            return Err(Stop::by(Way::Unknown, Env::default()));
        }
        self.body.chain.append(&mut paths.chain);
        if let End::Branch(..) = paths.end {
            paths = deeper(|| self.meet(paths, mark))?;
        }
        Ok(self.resume(paths, mark)??)
    }

    pub(super) fn leave_loop(&mut self, way: Way) -> Flow<Val> {
        if self.frame().open_loops == 0 {
            return self.refuse(format!(
                "`{}` stands outside a loop",
                if way == Way::Break { "break" } else { "continue" }
            ));
        }
        Err(Stop::by(way, self.frame().env.clone()))
    }

    pub(super) fn leave_function(&mut self, value: Option<&Expr>) -> Flow<Val> {
        match self.frame().kind {
            FrameKind::TopLevel => return self.refuse("`return` stands outside a function"),
            FrameKind::Element => {
                return self.refuse("`return` cannot leave a comprehension; write a `for` loop");
            }
            FrameKind::Call(..) | FrameKind::Prelude => {}
        }
        let value = value.map_or(Ok(Tree::UNIT), |value| self.expr(value))?;
        Err(Stop::by(Way::Return, Env::from_iter([(result(), Binding::new(Ok(value), Some(self.span)))])))
    }

    /// Paths that go each of several ways, by the number that `tag` holds.
    pub(super) fn dispatch(&mut self, tag: Option<Id>, exits: Vec<(Way, Paths)>) -> Paths {
        let mut exits = exits.into_iter().rev();
        let (_, last) = exits.next().unwrap_or((Way::Unknown, Paths::exit(Way::Unknown, Env::default())));
        exits.fold(last, |rest, (way, paths)| {
            let number = self.int(way as i64);
            let test = self.derive(Primitive::Eq, &[tag.expect("several ways have a tag"), number]);
            End::branch(test, paths, rest).into()
        })
    }
}

/// The expression that gives a block its value.
pub fn value_span(expr: &Expr) -> Span {
    match &expr.kind {
        ExprKind::Block(statements) => statements.last().map_or(expr.span, |last| last.span),
        _ => expr.span,
    }
}

//! The sides of a rule, which are lowered like any other code so that they match what that becomes.

use super::emit::{Mark, Operand, Val};
use super::flow::{Flow, Stop};
use super::operators::{Action, Operation};
use super::scope::{Binding, Frame, FrameKind};
use super::{Callable, Globals, Lowered, Lowerer, Settings, Tree};
use crate::diagnostic::{Error, Result};
use crate::ir::{Id, Op, Primitive, Slot};
use crate::runtime::{Kind, Ty};
use crate::syntax::ast::{BinaryOp, Expr, ExprKind, Function, Name, UnaryOp};
use crate::syntax::names::Names;

/// The type of a pattern variable. Each is one parameter of the lowered side, a function as an int seed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variable {
    Value(Ty),
    Function(Kind),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To be run, with all its checks.
    Test,
    /// To be looked for.
    Match,
    /// To be added to a program, which has checks of its own.
    Build,
}

/// A call that a rule may be about.
pub struct Watched {
    name: Name,
    arguments: Vec<Id>,
    mark: Mark,
}

/// `functions` has the user's functions, and an error for each top-level variable.
pub fn lower_side(
    functions: &Globals,
    variables: &[(Name, Variable)],
    side: &Expr,
    purpose: Purpose,
) -> Result<Lowered> {
    let settings = Settings { keep_errors: purpose == Purpose::Test, ..Settings::default() };
    let mut lowerer = Lowerer::new(functions, settings, side.span);
    (lowerer.is_pattern, lowerer.unchecked) = (purpose == Purpose::Match, purpose == Purpose::Build);
    let mut frame = Frame::new(FrameKind::Element, None, None, false);
    for &(name, variable) in variables {
        let value = match variable {
            Variable::Value(ty) => lowerer.parameters(name.as_str(), &Tree::Leaf(ty)),
            Variable::Function(kind) => Tree::Function(
                Callable::Unknown(kind),
                vec![lowerer.parameters(name.as_str(), &Tree::Leaf(Ty::INT))],
            ),
        };
        frame.env.insert(name, Binding::new(Ok(value), None));
    }
    lowerer.import_globals(Names::of(side).read.iter().map(|ident| ident.name).collect());
    let value = lowerer
        .in_frame(frame, |this| this.returning(side.span, |this| this.expr(side)))
        .map_err(Stop::into_error)?;
    if lowerer.body.effects > 0 {
        return Err(Error::at(
            side.span,
            "a rule's sides have no effects, such as `print`, `assert` or `clock`",
        ));
    }
    Ok(lowerer.finish("rule".into(), &value, &[]))
}

/// The primitive that a side on scalars has at its top, if that shows without lowering it.
pub fn written_primitive(side: &Expr) -> Option<Primitive> {
    let action = match &side.kind {
        ExprKind::Unary(op, _) => {
            return Some(if *op == UnaryOp::Neg { Primitive::Neg } else { Primitive::Not });
        }
        ExprKind::Binary(BinaryOp::And | BinaryOp::Or | BinaryOp::MatMul, ..) => return None,
        ExprKind::Binary(BinaryOp::Pow, _, exponent) if matches!(exponent.kind, ExprKind::Int(_)) => {
            return None;
        }
        ExprKind::Binary(op, ..) => Operation::of(*op).action,
        ExprKind::Call(call) => {
            let ExprKind::Name(name) = call.callee.kind else { return None };
            return Primitive::ALL.iter().copied().find(|primitive| {
                primitive.name() == name.as_str() && primitive.arity() == call.arguments.len()
            });
        }
        _ => return None,
    };
    if let Action::Apply(primitive) | Action::Swapped(primitive) = action { Some(primitive) } else { None }
}

impl Lowerer<'_> {
    pub(super) fn call_unknown(&mut self, kind: Kind, callee: &Val, arguments: &[Val]) -> Flow<Val> {
        if !arguments
            .iter()
            .all(|argument| matches!(argument, Tree::Leaf(operand) if !self.ty(operand.id).is_array()))
        {
            return self.refuse("a `fn` variable takes only scalars");
        }
        let operands = [callee].into_iter().chain(arguments).flat_map(Tree::leaves).map(|operand| operand.id);
        Ok(self.graph().add(Op::Unknown(kind), operands).into())
    }

    pub(super) fn watch(&self, function: &Function, arguments: &[Val]) -> Option<Watched> {
        // A built-in is kept apart from a user's function of its name.
        let name = function.name?.name;
        let name = if function.span.is_built_in() { format!("<{name}>").into() } else { name };
        let is_first_order =
            arguments.iter().flat_map(Tree::subtrees).all(|tree| !matches!(tree, Tree::Function(..)));
        let is_watched = (self.is_pattern || self.settings.watched.contains(&name)) && is_first_order;
        let arguments = is_watched
            .then(|| arguments.iter().flat_map(Tree::leaves).map(|operand| operand.id).collect())?;
        Some(Watched { name, arguments, mark: self.mark() })
    }

    /// The value of a call, marked as that if it is watched and had no effects.
    pub(super) fn named(&mut self, call: Option<Watched>, value: Val) -> Val {
        let Some(Watched { name, arguments, .. }) = call.filter(|call| !self.has_effects_since(call.mark))
        else {
            return value;
        };
        let mut slots = 0 as Slot..;
        value.map(|operand| {
            let op = Op::Named(name, slots.next().expect("unbounded"), self.math());
            Operand::new(
                self.graph().add(op, [operand.id].into_iter().chain(arguments.iter().copied())),
                &operand.shape,
            )
        })
    }
}

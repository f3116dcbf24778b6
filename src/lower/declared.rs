//! Calls that a derivative treats in a way of their own: those with a `deriv`, and checkpoints.

use std::sync::Arc;

use super::derivatives::{Context, leaf_pairs};
use super::emit::{Operand, Val};
use super::flow::Flow;
use super::prelude::PRELUDE;
use super::scope::FrameKind;
use super::{Callable, Globals, Lowerer, Tree};
use crate::diagnostic::{Error, Result};
use crate::ir::{Id, Mark, Note};
use crate::runtime::Kind;
use crate::syntax::ast::{Function, Name};

impl Globals {
    /// Takes note of a `deriv`, which holds until its function is defined again.
    pub fn declare_derivative(&mut self, deriv: &Arc<Function>) -> Result<()> {
        let name = deriv.name.expect("a `deriv` is named");
        let Some(function) = self.functions.get(&name.name) else {
            return Err(Error::at(
                name.span,
                format!("a `deriv` is for a function that you define, and `{}` is none", name.name),
            ));
        };
        let count = function.parameters.len();
        if deriv.parameters.len() != 2 * count {
            let message = format!(
                "`{}` has {count} parameter{}, so its `deriv` needs as many, and a tangent for each",
                name.name,
                if count == 1 { "" } else { "s" }
            );
            return Err(Error::at(name.span, message).with_label(function.span, "defined here"));
        }
        self.derivatives.insert(name.name, deriv.clone());
        Ok(())
    }
}

impl Lowerer<'_> {
    /// Whether a `deriv` would matter to a call on these arguments.
    pub(super) fn may_be_active(&self, arguments: &[Val]) -> bool {
        self.context.depth > 0
            && arguments.iter().flat_map(Tree::leaves).any(|operand| self.is_float(operand))
    }

    fn is_float(&self, operand: &Operand) -> bool {
        self.ty(operand.id).kind == Kind::Float
    }

    /// The value of a call, marked with the declared tangent for the innermost derivative. Both are lowered
    /// as the next derivative out sees them, so that it meets the `deriv` in its turn.
    pub(super) fn call_declared(
        &mut self,
        callee: &Val,
        deriv: &Arc<Function>,
        arguments: Vec<Val>,
    ) -> Flow<Val> {
        let (depth, site) = (self.context.depth, self.site());
        let outer = Context { depth: depth - 1, ..self.context };
        let value = self.in_context(outer, |this| this.call_value(callee, arguments.clone()))?;
        let mut held: Vec<Val> = arguments
            .iter()
            .map(|value| value.map(|operand| self.marked(Mark::Held(depth), operand, None)))
            .collect();
        for argument in &arguments {
            held.push(argument.try_map(&mut |operand| self.direction(operand))?);
        }
        let held = self.conform(deriv, held)?;
        let kind = match callee {
            Tree::Function(named @ Callable::Named(_), _) => {
                FrameKind::Call(named.clone(), held.iter().map(|value| self.type_of(value)).collect())
            }
            _ => FrameKind::Prelude,
        };
        let tangent = self.in_context(Context { is_quiet: true, ..outer }, |this| {
            this.inline(deriv, callee, held, kind, Some(site))
        })?;
        let span = if deriv.span.is_built_in() { self.span } else { deriv.body.span };
        self.at(span, |this| this.with_tangent(&value, &tangent))
    }

    /// Zeros, with the derivative of the argument.
    fn direction(&mut self, argument: &Operand) -> Flow<Operand> {
        if !self.ty(argument.id).kind.is_number() {
            return Ok(argument.clone());
        }
        let zeros = self.tabulate(&argument.shape, &mut |this, _| Ok(this.float(0.0)))?;
        Ok(if self.is_float(argument) {
            self.marked(Mark::Direction(self.context.depth), &zeros, Some(argument.id))
        } else {
            zeros
        })
    }

    fn with_tangent(&mut self, value: &Val, tangent: &Val) -> Flow<Val> {
        let fits = |this: &Self, (value, tangent): &(&Operand, &Operand)| {
            !this.is_float(value) || this.ty(tangent.id).kind.is_number()
        };
        let Some(pairs) =
            leaf_pairs(value, tangent).filter(|pairs| pairs.iter().all(|pair| fits(self, pair)))
        else {
            return self.refuse(format!(
                "a `deriv` gives what its function does, {}, but this gives {}",
                self.type_of(value),
                self.type_of(tangent)
            ));
        };
        let mut tangents = pairs.into_iter().map(|(_, tangent)| tangent);
        value.try_map(&mut |operand| {
            let tangent = tangents.next().expect("one for each leaf");
            if !self.is_float(operand) {
                return Ok(operand.clone());
            }
            self.same_shape(
                "a `deriv` must be shaped like its function's result, but their shapes are",
                &tangent.shape,
                &operand.shape,
            );
            let shadow: Id = self.convert_operand(tangent, Kind::Float)?.id;
            let (marked, site) =
                (self.marked(Mark::Declared(self.context.depth), operand, Some(shadow)), self.site());
            self.graph().annotate(marked.id, Note { site: Some(site), ..Note::default() });
            Ok(marked)
        })
    }

    /// Inside a derivative the function is really called, which is what keeps the second run apart from the first.
    pub(super) fn checkpoint(&mut self, function: &Val, arguments: Vec<Val>) -> Flow<Val> {
        if self.context.depth == 0 {
            return self.call_value(function, arguments);
        }
        let (wrapper, arguments) =
            (&PRELUDE[&Name::from("_checkpoint")][0], [function.clone(), Tree::Tuple(arguments)]);
        let kind = FrameKind::Call(
            Callable::BuiltIn("checkpoint".into()),
            arguments.iter().map(|value| self.type_of(value)).collect(),
        );
        let position = self.specialization(wrapper, &Tree::UNIT, &arguments, kind.clone())?;
        let quiet =
            self.quietly(|this| this.specialization(wrapper, &Tree::UNIT, &arguments, kind.clone()))?;
        [position, quiet].into_iter().for_each(|checkpoint| self.set_rerun(checkpoint, quiet));
        self.call_specialized(wrapper, &Tree::UNIT, &arguments, kind)
    }
}

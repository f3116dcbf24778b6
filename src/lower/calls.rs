//! Calls, which are inlined unless they are recursive or would repeat a large body.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::emit::Val;
use super::flow::{Flow, value_span};
use super::scope::{Binding, Frame, FrameKind};
use super::tree::Lambda;
use super::{Callable, LoggedCall, Lowerer, Tree, TypeTree};
use crate::diagnostic::{Caller, Error, Span};
use crate::runtime::{Kind, SiteId, Ty};
use crate::syntax::ast::{Annotation, Call, Function};

/// A function that took more steps than this to lower is inlined at its first call only.
const LARGEST_REPEATED: u64 = 600;

/// A recursive function is inlined into itself to this many levels, while that has taken few steps.
const UNROLLED_LEVELS: usize = 3;
pub const UNROLLED_STEPS: u64 = 100;

const DEEPEST_INLINING: usize = 300;

#[derive(Default)]
pub struct Inlining {
    /// How many expressions have been lowered.
    pub steps: u64,
    /// Where each function was first inlined, and how many steps that took.
    first: FxHashMap<*const Function, (SiteId, u64)>,
    depth: usize,
}

impl Lowerer<'_> {
    pub(super) fn lambda(&mut self, function: &Arc<Function>) -> Flow<Val> {
        let names = self.names_of(function);
        let (mut captured, mut values) = (vec![], vec![]);
        for ident in &names.read {
            match self.variable(ident.name).map(|binding| binding.value.clone()) {
                Some(Ok(value)) => {
                    captured.push(ident.name);
                    values.push(value);
                }
                Some(Err(error)) if !names.assigns(ident.name) => return Err(error.or_at(ident.span).into()),
                _ => {}
            }
        }
        let lambda = Lambda { function: function.clone(), captured, fast: self.frame().fast };
        self.bounded(Tree::Function(Callable::Lambda(Arc::new(lambda)), values))
    }

    pub(super) fn call(&mut self, call: &Call) -> Flow<Val> {
        let callee = self.expr(&call.callee)?;
        if let Tree::Function(Callable::BuiltIn(name), ref captured) = callee
            && captured.is_empty()
        {
            return self.call_built_in_as_written(name, call);
        }
        if let Some((name, _)) = call.named.first() {
            return Err(Error::at(name.span, "only built-ins take named arguments").into());
        }
        let arguments = self.exprs(&call.arguments)?;
        self.call_value(&callee, arguments)
    }

    pub(super) fn call_value(&mut self, callee: &Val, arguments: Vec<Val>) -> Flow<Val> {
        let Tree::Function(callable, _) = callee else {
            return self
                .refuse(format!("only a function can be called, and this is {}", self.type_of(callee)));
        };
        let function = match callable {
            Callable::BuiltIn(form) if !callee.parts().is_empty() => {
                return self.call_transformed(form.as_str(), callee.parts(), arguments);
            }
            Callable::BuiltIn(name) => return self.call_built_in(*name, arguments, Default::default()),
            Callable::Unknown(kind) => return self.call_unknown(*kind, callee, &arguments),
            Callable::Lambda(lambda) => lambda.function.clone(),
            Callable::Named(name) => self.globals.functions[name].clone(),
        };
        let arguments = self.conform(&function, arguments)?;
        if let Some(deriv) = function.name.and_then(|ident| self.globals.derivatives.get(&ident.name))
            && self.may_be_active(&arguments)
        {
            return self.call_declared(callee, deriv, arguments);
        }
        let watched = self.watch(&function, &arguments);
        let logged = self.settings.calls.filter(|_| !function.span.is_built_in()).map(|log| {
            let arguments = arguments.iter().map(|value| self.type_of(value)).collect();
            (log, LoggedCall { arguments, span: self.span })
        });
        let value = self.inline_or_call(&function, callable, callee, arguments)?;
        logged.into_iter().for_each(|(log, call)| log.note(&function, call));
        Ok(self.named(watched, value))
    }

    fn inline_or_call(
        &mut self,
        function: &Arc<Function>,
        callable: &Callable,
        callee: &Val,
        arguments: Vec<Val>,
    ) -> Flow<Val> {
        let types: Vec<TypeTree> =
            arguments.iter().chain(callee.parts()).map(|value| self.type_of(value)).collect();
        let kind = FrameKind::Call(callable.clone(), types);
        let site = self.site();
        let is_large = self
            .inlining
            .first
            .get(&Arc::as_ptr(function))
            .is_some_and(|&(first, size)| first != site && size > LARGEST_REPEATED);
        let open = self.body.frames.iter().filter(|frame| frame.kind == kind).count();
        // A derivative would keep, in each frame, all that the inlined levels keep.
        let unrolls = self.context.depth == 0
            && (1..UNROLLED_LEVELS).contains(&open)
            && self.inlining.steps < self.body.unrolls_until;
        if is_large || (!unrolls && (open > 0 || self.is_being_specialized(&kind))) {
            return self.call_specialized(function, callee, &arguments, kind);
        }
        let before = self.inlining.steps;
        let value = self.inline(function, callee, arguments, kind, Some(site));
        self.inlining.first.entry(Arc::as_ptr(function)).or_insert((site, self.inlining.steps - before));
        value
    }

    /// Checks the number of arguments and their annotations, converting ints to annotated floats.
    pub(super) fn conform(&mut self, function: &Function, arguments: Vec<Val>) -> Flow<Vec<Val>> {
        let title = function.name.map_or("this lambda".into(), |name| format!("`{}`", name.name));
        let defined = |error: Error, span: Span| {
            if span.is_built_in() { error } else { error.with_label(span, "defined here") }
        };
        if arguments.len() != function.parameters.len() {
            let error = wrong_count(&title, &function.parameters.len().to_string(), arguments.len());
            return Err(defined(error, function.name.map_or(function.span, |name| name.span)).into());
        }
        let conform = |(parameter, value): (&crate::syntax::ast::Parameter, Val)| {
            let Some(annotation) = &parameter.annotation else { return Ok(value) };
            let found = self.type_of(&value);
            let Some(ty) = accepted(annotation, &found)? else {
                let message =
                    format!("{title} needs {annotation} for `{}`, but it is {found}", parameter.name.name);
                return Err(defined(Error::new(message), annotation.span).into());
            };
            self.convert(&value, &ty)
        };
        function.parameters.iter().zip(arguments).map(conform).collect()
    }

    /// Lowers a function's body in place, for conforming arguments.
    pub(super) fn inline(
        &mut self,
        function: &Arc<Function>,
        callee: &Val,
        arguments: Vec<Val>,
        kind: FrameKind,
        site: Option<SiteId>,
    ) -> Flow<Val> {
        if self.inlining.depth == DEEPEST_INLINING {
            let error = Error::new(format!(
                "calls nest more than {DEEPEST_INLINING} deep without repeating a function and its types"
            ));
            return Err(error
                .with_help("a recursive function must come back to the types that it was called with")
                .into());
        }
        let fast = match callee {
            Tree::Function(Callable::Lambda(lambda), _) => lambda.fast,
            _ => function.fast || (kind == FrameKind::Prelude && self.frame().fast),
        };
        let mut frame = Frame::new(kind, function.name.map(|ident| ident.name), site, fast);
        for ident in self.names_of(function).assigned.iter().filter(|_| function.name.is_some()) {
            let error = Error::new(format!("`{}` is read before it is assigned", ident.name));
            let error =
                error.with_label(ident.span, "this assignment makes it a variable of the function's own");
            frame.env.insert(ident.name, Binding::new(Err(error), None));
        }
        if let Tree::Function(Callable::Lambda(lambda), values) = callee {
            frame.env.extend(
                lambda
                    .captured
                    .iter()
                    .zip(values)
                    .map(|(&name, value)| (name, Binding::new(Ok(value.clone()), None))),
            );
        }
        for (parameter, value) in function.parameters.iter().zip(arguments) {
            frame.env.insert(parameter.name.name, Binding::new(Ok(value), Some(parameter.name.span)));
        }
        self.inlining.depth += 1;
        let value = self.in_frame(frame, |this| {
            this.at(function.body.span, |this| {
                this.returning(value_span(&function.body), |this| this.expr(&function.body))
            })
        });
        self.inlining.depth -= 1;
        value.map_err(|stop| stop.map_error(|error| called_from(error, function, self.span)))
    }
}

/// Notes the call in an error from inside it. One from the prelude is pointed at the call instead.
fn called_from(mut error: Error, function: &Function, call: Span) -> Error {
    const MOST_CALLERS: usize = 8;
    let caller = Caller {
        function: function.name.map_or("a lambda".into(), |name| format!("`{}`", name.name)),
        span: call,
    };
    if error.span.is_none_or(Span::is_built_in) {
        error.span = Some(call);
    } else if !call.is_built_in() && error.callers.len() < MOST_CALLERS && !error.callers.contains(&caller) {
        error.callers.push(caller);
    }
    error
}

pub fn wrong_count(title: &str, wanted: &str, given: usize) -> Error {
    Error::new(format!(
        "{title} takes {wanted} argument{}, not {given}",
        if wanted == "1" { "" } else { "s" }
    ))
}

/// The type that an annotation stands for.
pub fn annotated_type(annotation: &Annotation) -> Result<Ty, Error> {
    let kind = match annotation.name.as_str() {
        "bool" => Kind::Bool,
        "int" => Kind::Int,
        "float" => Kind::Float,
        "string" if annotation.rank == 0 => return Ok(Ty::TEXT),
        _ => {
            let error = Error::at(annotation.span, format!("`{annotation}` is not a type"));
            return Err(error.with_help(
                "write `bool`, `int`, `float` or `string`, or an array such as `float[]` or `int[,]`",
            ));
        }
    };
    Ok(Ty { kind, rank: annotation.rank })
}

/// The type that an argument takes under an annotation, if it is accepted. The prelude may also write
/// `number` and `any` for the kind, and `array` for any array.
pub fn accepted(annotation: &Annotation, found: &TypeTree) -> Result<Option<TypeTree>, Error> {
    let leaf = match found {
        Tree::Leaf(ty) => *ty,
        _ => Ty::FLOAT.with_rank(1),
    };
    let wanted = match annotation.name.as_str() {
        "array" if annotation.span.is_built_in() && leaf.is_array() && leaf != Ty::TEXT => leaf,
        "any" if annotation.span.is_built_in() && leaf != Ty::TEXT => leaf.with_rank(annotation.rank.into()),
        "number" if annotation.span.is_built_in() && leaf.kind.is_number() => {
            leaf.with_rank(annotation.rank.into())
        }
        "array" | "any" | "number" if annotation.span.is_built_in() => return Ok(None),
        _ if annotation.constant => {
            return Err(Error::at(annotation.span, "only a rule's variable can be `const`"));
        }
        _ => annotated_type(annotation)?,
    };
    let wanted = Tree::Leaf(wanted);
    Ok(wanted.join(found).filter(|joined| *joined == wanted))
}

//! Functions that are really called: one copy for each list of types, with the top-level variables
//! that it reads as further parameters.
//!
//! A recursive call first counts as a path that never returns, so that the base cases give the result
//! a type. The body is then lowered again until that type stops widening.

use std::sync::Arc;

use super::calls::UNROLLED_STEPS;
use super::derivatives::Context;
use super::emit::{Body, Val};
use super::flow::{Flow, Stop, Way};
use super::scope::{Binding, Env, Frame, FrameKind};
use super::{Lowerer, Tree, TypeTree};
use crate::diagnostic::{Error, Result};
use crate::ir::{self, FunctionId, Id, Op};
use crate::runtime::Ty;
use crate::syntax::ast::{Function, Name};

#[derive(Default)]
pub struct Specialization {
    /// `None` for a function that differentiation has derived.
    key: Option<Key>,
    /// What its calls assume, which is final once it has a function.
    assumed: Option<Signature>,
    is_recursive: bool,
    pub function: Option<ir::Function>,
    /// For a checkpoint, the version that the reverse pass runs again.
    pub rerun: Option<FunctionId>,
}

#[derive(Clone, PartialEq)]
struct Key {
    call: FrameKind,
    context: Context,
    /// `None` for one that cannot be read.
    globals: Vec<(Name, Option<TypeTree>)>,
}

#[derive(Clone, PartialEq)]
struct Signature {
    result: TypeTree,
    has_effects: bool,
}

struct Request<'a> {
    function: &'a Arc<Function>,
    callee: &'a Val,
    arguments: &'a [Val],
    globals: &'a Env,
}

impl Lowerer<'_> {
    pub(super) fn is_being_specialized(&self, call: &FrameKind) -> bool {
        self.specializations
            .iter()
            .any(|known| known.function.is_none() && known.key.as_ref().is_some_and(|key| key.call == *call))
    }

    pub(super) fn add_derived(&mut self, function: ir::Function) {
        self.specializations.push(Specialization { function: Some(function), ..Specialization::default() });
    }

    pub(super) fn set_rerun(&mut self, checkpoint: usize, quiet: usize) {
        self.specializations[checkpoint].rerun = Some(id_of(quiet));
    }

    /// The position of the copy for a call, which is made if there is none yet.
    pub(super) fn specialization(
        &mut self,
        function: &Arc<Function>,
        callee: &Val,
        arguments: &[Val],
        call: FrameKind,
    ) -> Result<usize> {
        let globals = self.globals_read(arguments.iter().chain([callee]));
        let types = globals
            .iter()
            .map(|(&name, binding)| (name, binding.value.as_ref().ok().map(|value| self.type_of(value))));
        let key = Key { call, context: self.context, globals: types.collect() };
        let Some(position) = self.specializations.iter().position(|known| known.key.as_ref() == Some(&key))
        else {
            return self.specialize(key, &Request { function, callee, arguments, globals: &globals });
        };
        self.specializations[position].is_recursive = true;
        Ok(position)
    }

    pub(super) fn call_specialized(
        &mut self,
        function: &Arc<Function>,
        callee: &Val,
        arguments: &[Val],
        call: FrameKind,
    ) -> Flow<Val> {
        let position = self.specialization(function, callee, arguments, call)?;
        let globals = self.globals_read(arguments.iter().chain([callee]));
        let Some(Signature { result, has_effects }) = self.specializations[position].assumed.clone() else {
            return Err(Stop::by(Way::Unknown, Env::default()));
        };
        let passed = arguments
            .iter()
            .chain([callee])
            .chain(globals.values().filter_map(|binding| binding.value.as_ref().ok()));
        let operands: Vec<Id> = passed.flat_map(Tree::leaves).map(|operand| operand.id).collect();
        let (op, mark) = (Op::Call(id_of(position)), self.mark());
        self.body.failures += 1;
        let call = if has_effects { self.effect(op, operands) } else { self.work(mark, op, operands) };
        let mut slots = 0..;
        Ok(result.map(|&ty| {
            let id = self.out(call, slots.next().expect("unbounded"), ty);
            self.opaque(id)
        }))
    }

    /// The top-level variables that calling the functions among these values may read.
    fn globals_read<'v>(&mut self, values: impl Iterator<Item = &'v Val>) -> Env {
        let (top, named) = (
            self.body.frames[0].env.clone(),
            values.flat_map(|value| self.functions_named_in(value)).collect(),
        );
        let held = |this: &mut Self, name| {
            Some(top.get(&name)?.value.as_ref().map_or(vec![], |value| this.functions_named_in(value)))
        };
        self.variables_reached(named, held).into_iter().map(|name| (name, top[&name].clone())).collect()
    }

    fn specialize(&mut self, key: Key, request: &Request) -> Result<usize> {
        let position = self.specializations.len();
        self.specializations.push(Specialization { key: Some(key), ..Specialization::default() });
        let waits = |outer: &Specialization| outer.is_recursive && outer.assumed.is_none();
        if self.settle(position, request)? || self.specializations[..position].iter().any(waits) {
            return Ok(position);
        }
        // No path returns without recursing, as in `1 + sum(f(k) for k in 0..n)`: start from a least type.
        let mut errors = vec![];
        for result in [Tree::Leaf(Ty::INT), Tree::UNIT, Tree::Leaf(Ty::BOOL), Tree::Empty] {
            self.specializations[position].assumed = Some(Signature { result, has_effects: false });
            match self.settle(position, request) {
                Ok(_) => return Ok(position),
                Err(error) => errors.push(error),
            }
        }
        Err(errors.remove(0))
    }

    /// Lowers the body until its signature is the one that was assumed; false if no path returns.
    fn settle(&mut self, position: usize, request: &Request) -> Result<bool> {
        loop {
            self.specializations.truncate(position + 1);
            let assumed = self.specializations[position].assumed.clone();
            let Some((signature, function)) = self.lower_apart(position, request)? else { return Ok(false) };
            let specialization = &mut self.specializations[position];
            specialization.assumed = Some(signature);
            if specialization.assumed == assumed || !specialization.is_recursive {
                specialization.function = Some(function);
                return Ok(true);
            }
        }
    }

    fn lower_apart(
        &mut self,
        position: usize,
        request: &Request,
    ) -> Result<Option<(Signature, ir::Function)>> {
        let Request { function, callee, arguments, globals } = *request;
        let Specialization { key, assumed, .. } = &self.specializations[position];
        let (key, assumed) = (key.clone().expect("it is being lowered"), assumed.clone());
        let types: Vec<TypeTree> =
            arguments.iter().chain([callee]).map(|value| self.type_of(value)).collect();
        let caller = std::mem::replace(&mut self.body, Body::new(Frame::top_level()));
        self.body.unrolls_until = self.inlining.steps + UNROLLED_STEPS;
        let names = function.parameters.iter().map(|parameter| parameter.name.name.as_str()).chain(["f"]);
        let mut parameters: Vec<Val> =
            names.zip(&types).map(|(name, ty)| self.parameters(name, ty)).collect();
        let callee = parameters.pop().expect("the callee comes last");
        for (name, ty) in &key.globals {
            let binding = ty.as_ref().map_or_else(
                || globals[name].clone(),
                |ty| Binding::new(Ok(self.parameters(name.as_str(), ty)), None),
            );
            self.body.frames[0].env.insert(*name, binding);
        }
        let kind = if function.span.is_built_in() { FrameKind::Prelude } else { key.call };
        let value = self.inline(function, &callee, parameters, kind, None);
        let lowered = value.and_then(|value| self.finish_specialization(function, &value, assumed));
        self.body = caller;
        match lowered {
            Ok(lowered) => Ok(Some(lowered)),
            Err(Stop::Left(_)) => Ok(None),
            Err(Stop::Error(error)) => Err(error),
        }
    }

    fn finish_specialization(
        &mut self,
        function: &Function,
        value: &Val,
        assumed: Option<Signature>,
    ) -> Flow<(Signature, ir::Function)> {
        let mut signature = Signature { result: self.type_of(value), has_effects: self.body.effects > 0 };
        if let Some(Signature { result, has_effects }) = assumed {
            let clash = || {
                Error::at(
                    function.span,
                    format!("this function returns both {result} and {}", signature.result),
                )
            };
            signature = Signature {
                result: result.join(&signature.result).ok_or_else(clash)?,
                has_effects: has_effects || signature.has_effects,
            };
        }
        let results: Vec<Id> =
            self.convert(value, &signature.result)?.leaves().map(|operand| operand.id).collect();
        Ok((
            signature,
            self.finish_function(function.name.map_or("lambda".into(), |ident| ident.name), &results),
        ))
    }
}

/// The entry comes ahead of them all.
fn id_of(position: usize) -> FunctionId {
    FunctionId(position as u32 + 1)
}

//! What names mean: the variables of each inlined call, and the top-level ones that functions read.

use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::emit::Val;
use super::flow::Flow;
use super::{Callable, Lowerer, Tree, TypeTree, builtins};
use crate::diagnostic::{Error, Result, Span};
use crate::ir::{Id, Note};
use crate::runtime::SiteId;
use crate::syntax::ast::{Function, Name};
use crate::syntax::names::Names;

/// A variable's value, or why it cannot be read. That is an error only if it is read.
pub struct Binding {
    pub value: Result<Val>,
    pub assigned_at: Option<Span>,
}

impl Binding {
    pub fn new(value: Result<Val>, assigned_at: Option<Span>) -> Rc<Binding> {
        Rc::new(Binding { value, assigned_at })
    }

    pub fn unassigned(name: Name) -> Rc<Binding> {
        let error = Error::new(format!("`{name}` is not assigned on every path that leads here"));
        Binding::new(Err(error.with_help("give it a value before the branch or loop")), None)
    }
}

/// A variable is unchanged between two environments if they share its binding.
pub type Env = IndexMap<Name, Rc<Binding>, FxBuildHasher>;

#[derive(Clone, PartialEq)]
pub enum FrameKind {
    TopLevel,
    /// A call of a user's function or a lambda with arguments of these types.
    Call(Callable, Vec<TypeTree>),
    Prelude,
    /// The element of a comprehension, which sees the frame around it and keeps its assignments.
    Element,
}

pub struct Frame {
    pub kind: FrameKind,
    pub env: Env,
    pub loop_variables: Vec<(Name, Val)>,
    /// What `end` means in each open index bracket.
    pub ends: Vec<Id>,
    pub open_loops: usize,
    pub fast: bool,
    pub function: Option<Name>,
    pub inlined_at: Option<SiteId>,
}

impl Frame {
    pub fn new(kind: FrameKind, function: Option<Name>, inlined_at: Option<SiteId>, fast: bool) -> Frame {
        Frame {
            kind,
            env: Env::default(),
            loop_variables: vec![],
            ends: vec![],
            open_loops: 0,
            fast,
            function,
            inlined_at,
        }
    }

    pub fn top_level() -> Frame {
        Frame::new(FrameKind::TopLevel, None, None, false)
    }

    fn loop_variable(&self, name: Name) -> Option<&Val> {
        self.loop_variables.iter().rev().find(|(bound, _)| *bound == name).map(|(_, value)| value)
    }
}

impl Lowerer<'_> {
    pub(super) fn frame(&mut self) -> &mut Frame {
        self.body.frames.last_mut().expect("the top-level frame stays")
    }

    /// The current frame and those that it sees, innermost first.
    pub(super) fn visible_frames(&self) -> &[Frame] {
        let frames = &self.body.frames;
        &frames[frames.iter().rposition(|frame| frame.kind != FrameKind::Element).unwrap_or(0)..]
    }

    pub(super) fn in_frame<T>(&mut self, frame: Frame, body: impl FnOnce(&mut Self) -> T) -> T {
        self.body.frames.push(frame);
        let result = body(self);
        self.body.frames.pop();
        result
    }

    pub(super) fn variable(&self, name: Name) -> Option<Rc<Binding>> {
        let frames = self.visible_frames();
        let local = frames.iter().rev().find_map(|frame| match frame.loop_variable(name) {
            Some(value) => Some(Binding::new(Ok(value.clone()), None)),
            None => frame.env.get(&name).cloned(),
        });
        let reads_globals = matches!(frames[0].kind, FrameKind::Call(Callable::Named(_), _));
        local.or_else(|| self.body.frames[0].env.get(&name).filter(|_| reads_globals).cloned())
    }

    /// Whether a name means what it is built in to mean.
    pub(super) fn is_built_in(&self, name: Name) -> bool {
        let in_prelude = self.visible_frames()[0].kind == FrameKind::Prelude;
        self.variable(name).is_none() && (in_prelude || !self.globals.functions.contains_key(&name))
    }

    pub(super) fn read_name(&mut self, name: Name) -> Flow<Val> {
        if let Some(binding) = self.variable(name) {
            return binding.value.clone().map_err(|error| error.or_at(self.span).into());
        }
        if !self.is_built_in(name) {
            return Ok(Tree::Function(Callable::Named(name), vec![]));
        }
        let in_prelude = self.visible_frames()[0].kind == FrameKind::Prelude;
        self.built_in(name, in_prelude).ok_or_else(|| self.unknown_name(name).into())
    }

    fn unknown_name(&self, name: Name) -> Error {
        let frames = self.visible_frames().iter();
        let locals = frames
            .flat_map(|frame| frame.env.keys().chain(frame.loop_variables.iter().map(|(name, _)| name)));
        let known = locals.chain(self.globals.variables.keys()).chain(self.globals.functions.keys());
        builtins::unknown_name(name, known.map(|name| name.as_str())).or_at(self.span)
    }

    pub(super) fn write_name(&mut self, name: Name, value: Val) -> Flow<()> {
        if name.as_str() == "_" {
            return Ok(());
        }
        if self.visible_frames().iter().any(|frame| frame.loop_variable(name).is_some()) {
            return self.refuse(format!("`{name}` is a loop variable, and cannot be assigned"));
        }
        self.name_nodes(name, &value);
        let binding = Binding::new(Ok(value), Some(self.span));
        self.frame().env.insert(name, binding);
        Ok(())
    }

    /// Remembers a user's name for a value, so that the extracted program can use it.
    pub(super) fn name_nodes(&mut self, name: Name, value: &Val) {
        if self.span.is_built_in() {
            return;
        }
        if let Tree::Leaf(operand) = value {
            return self.graph().annotate(operand.id, Note { name: Some(name), ..Note::default() });
        }
        for (operand, path) in value.leaves().zip(value.paths(name.as_str())) {
            self.graph()
                .annotate(operand.id, Note { name: Some(path.replace('.', "_").into()), ..Note::default() });
        }
    }

    pub(super) fn names_of(&mut self, function: &Arc<Function>) -> Rc<Names> {
        self.names
            .entry(Arc::as_ptr(function))
            .or_insert_with(|| Rc::new(Names::of_function(function)))
            .clone()
    }

    /// The user's functions that calling something in this value may call directly.
    pub(super) fn functions_named_in<L>(&mut self, value: &Tree<L>) -> Vec<Name> {
        let mut named = vec![];
        for tree in value.subtrees() {
            match tree {
                Tree::Function(Callable::Named(name), _) => named.push(*name),
                Tree::Function(Callable::Lambda(lambda), _) => {
                    let read = self.names_of(&lambda.function);
                    named.extend(
                        read.read
                            .iter()
                            .map(|ident| ident.name)
                            .filter(|name| !lambda.captured.contains(name)),
                    );
                }
                _ => {}
            }
        }
        named
    }

    /// The top-level variables that `pending` leads to, through the functions that it names.
    /// For a variable, `held` gives the functions named in its value.
    pub(super) fn variables_reached(
        &mut self,
        mut pending: Vec<Name>,
        held: impl Fn(&mut Self, Name) -> Option<Vec<Name>>,
    ) -> Vec<Name> {
        let (mut seen, mut reached, globals) = (FxHashSet::default(), vec![], self.globals);
        pending.reverse();
        while let Some(name) = pending.pop() {
            if !seen.insert(name) {
                continue;
            }
            if let Some(named) = held(self, name) {
                reached.push(name);
                pending.extend(named);
            }
            for function in globals.functions.get(&name).into_iter().chain(globals.derivatives.get(&name)) {
                pending.extend(self.names_of(function).read.iter().map(|ident| ident.name));
            }
        }
        reached
    }
}

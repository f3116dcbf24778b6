//! Syntax to IR, inferring types on the way.
//!
//! Lowering runs the program abstractly: a variable holds a [`Tree`] of nodes, so tuples, records and
//! closures dissolve, calls are inlined, and the types of a function follow from its arguments'. Where
//! paths meet the types join, and a loop or recursion is lowered again until they stop changing.

mod arrays;
mod assign;
mod builtins;
mod call_log;
mod calls;
mod comprehension;
mod declared;
mod derivatives;
mod effects;
mod emit;
mod expr;
mod flow;
mod index;
mod jacobians;
mod loops;
mod meet;
mod operators;
mod plot;
mod prelude;
mod reductions;
mod scope;
mod sides;
mod specialize;
mod tree;

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::autodiff::without_marks;
use crate::diagnostic::{Error, Result, Span};
use crate::ir::{Cycles, Function, Graph, Id, Op, Program, Site, prune};
use crate::runtime::{SiteId, Value};
use crate::syntax::ast::{self, Expr, Name};
use crate::syntax::names::Names;
use emit::{Body, Val};
use flow::{Flow, Usage};
use scope::{Binding, Frame};

pub use builtins::{built_in_names, describe_built_in, unknown_name};
pub use call_log::{CallLog, LoggedCall};
pub use calls::annotated_type;
pub use sides::{Purpose, Variable, lower_side, written_primitive};
pub use tree::{Callable, Data, Tree, TypeTree};

/// What top-level code has defined so far. A variable hides a function of its name.
#[derive(Clone, Default)]
pub struct Globals {
    /// The error is why a variable cannot be read, such as a path that left it unassigned.
    pub variables: FxHashMap<Name, Result<Data>>,
    pub functions: FxHashMap<Name, Arc<ast::Function>>,
    /// The `deriv` of each function that has one.
    pub derivatives: FxHashMap<Name, Arc<ast::Function>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings<'a> {
    pub fast_math: bool,
    /// Whether a value that can fail is computed even if nothing needs it.
    pub keep_errors: bool,
    /// The functions that rules are about, whose calls stay visible though they are inlined.
    pub watched: &'a [Name],
    /// Where to note the calls of the user's functions.
    pub calls: Option<&'a CallLog>,
}

/// A program whose entry takes the leaves of the inputs, and returns those of the value and then
/// those of each assigned variable.
pub struct Lowered {
    pub program: Program,
    pub inputs: Vec<Input>,
    pub value: TypeTree,
    pub assigned: Vec<(Name, Result<TypeTree>)>,
}

pub enum Input {
    Variable(Name),
    /// An argument, or the contents of a file.
    Given(Data),
}

impl Input {
    pub fn values<'a>(&'a self, globals: &'a Globals) -> impl Iterator<Item = &'a Value> {
        let data = match self {
            Input::Variable(name) => {
                globals.variables[name].as_ref().expect("only usable variables are inputs")
            }
            Input::Given(data) => data,
        };
        data.leaves()
    }
}

/// Lowers one top-level statement.
pub fn lower_statement(globals: &Globals, settings: Settings, statement: &Expr) -> Result<Lowered> {
    let mut lowerer = Lowerer::new(globals, settings, statement.span);
    let names = Names::of(statement);
    lowerer.import_globals(names.read.iter().chain(&names.assigned).map(|ident| ident.name).collect());
    let value = lowerer.expr_for(statement, Usage::IfArmsAgree).map_err(flow::Stop::into_error)?;
    let assigned: Vec<Name> = names.assigned.iter().map(|ident| ident.name).collect();
    Ok(lowerer.finish("main".into(), &value, &assigned))
}

/// Lowers a call for its arguments' types, naming them after the parameters that take them.
pub fn lower_call(
    globals: &Globals,
    settings: Settings,
    callee: &Data,
    arguments: &[(Name, Data)],
    span: Span,
) -> Result<Lowered> {
    let mut lowerer = Lowerer::new(globals, settings, span);
    let given = arguments.iter().map(|(name, data)| lowerer.given(name.as_str(), data.clone())).collect();
    let function = lowerer.given("f", callee.clone());
    let all = arguments.iter().map(|(_, data)| data).chain([callee]);
    let named = all.flat_map(|data| lowerer.functions_named_in(data)).collect();
    lowerer.import_globals(named);
    let value = lowerer.call_value(&function, given).map_err(|stop| stop.into_error().or_at(span))?;
    let name = if let Tree::Function(Callable::Named(name), _) = callee { *name } else { "main".into() };
    Ok(lowerer.finish(name, &value, &[]))
}

/// Lowers the conversion of a value to a type that its own joins into.
pub fn lower_conversion(globals: &Globals, value: Data, to: &TypeTree) -> Result<Lowered> {
    let mut lowerer = Lowerer::new(globals, Settings::default(), Span::default());
    let value = lowerer.given("value", value);
    let converted = lowerer.convert(&value, to).map_err(flow::Stop::into_error)?;
    Ok(lowerer.finish("main".into(), &converted, &[]))
}

struct Lowerer<'a> {
    globals: &'a Globals,
    settings: Settings<'a>,
    /// The function being built.
    body: Body,
    /// The expression being lowered.
    span: Span,
    inputs: Vec<Input>,
    sites: indexmap::IndexSet<Site, rustc_hash::FxBuildHasher>,
    specializations: Vec<specialize::Specialization>,
    inlining: calls::Inlining,
    loop_heads: loops::Heads,
    names: FxHashMap<*const ast::Function, Rc<Names>>,
    context: derivatives::Context,
    /// Inside `unchecked(..)`.
    unchecked: bool,
    has_saved: bool,
    /// In the left side of a rule, where `0..n` has the count `n` and every call is watched.
    is_pattern: bool,
}

impl<'a> Lowerer<'a> {
    fn new(globals: &'a Globals, settings: Settings<'a>, span: Span) -> Lowerer<'a> {
        Lowerer {
            globals,
            settings,
            body: Body::new(Frame::top_level()),
            span,
            inputs: vec![],
            sites: Default::default(),
            specializations: vec![],
            inlining: Default::default(),
            loop_heads: Default::default(),
            names: Default::default(),
            context: Default::default(),
            unchecked: false,
            has_saved: false,
            is_pattern: false,
        }
    }

    /// Makes a parameter of each top-level variable that these names can lead to.
    fn import_globals(&mut self, names: Vec<Name>) {
        let globals = self.globals;
        let held = |this: &mut Self, name| {
            let data = globals.variables.get(&name)?;
            Some(data.as_ref().map_or(vec![], |data| this.functions_named_in(data)))
        };
        for name in self.variables_reached(names, held) {
            let value = globals.variables[&name].as_ref().map_err(Error::clone).map(|data| {
                self.inputs.push(Input::Variable(name));
                self.parameters(name.as_str(), &data.map(Value::ty))
            });
            self.body.frames[0].env.insert(name, Binding::new(value, None));
        }
    }

    fn given(&mut self, name: &str, data: Data) -> Val {
        let value = self.parameters(name, &data.map(Value::ty));
        self.inputs.push(Input::Given(data));
        value
    }

    fn finish(mut self, name: Name, value: &Val, assigned: &[Name]) -> Lowered {
        let env = std::mem::take(&mut self.body.frames[0].env);
        let assigned: Vec<(Name, &Result<Val>)> =
            assigned.iter().filter_map(|name| Some((*name, &env.get(name)?.value))).collect();
        let outputs = [value].into_iter().chain(assigned.iter().filter_map(|(_, value)| value.as_ref().ok()));
        let results: Vec<Id> = outputs.flat_map(Tree::leaves).map(|operand| operand.id).collect();
        let value = self.type_of(value);
        let typed = |&(name, value): &(Name, &Result<Val>)| {
            (name, value.as_ref().map(|v| self.type_of(v)).map_err(Error::clone))
        };
        let assigned = assigned.iter().map(typed).collect();
        let entry = self.finish_function(name, &results);
        let called =
            self.specializations.into_iter().map(|s| s.function.expect("every specialization is finished"));
        let mut program = Program {
            functions: [entry].into_iter().chain(called).map(without_marks).collect(),
            sites: self.sites.into_iter().collect(),
        };
        program.drop_uncalled();
        Lowered { program, inputs: self.inputs, value, assigned }
    }

    fn finish_function(&mut self, name: Name, results: &[Id]) -> Function {
        let bundle = self.graph().add(Op::Bundle, results.iter().copied());
        let chain = std::mem::take(&mut self.body.chain);
        let root = self.graph().seal(&chain, bundle, false);
        let (graph, root) = prune(&self.body.graph, root, results.len(), Cycles::Keep);
        let results = results.iter().map(|&id| self.body.graph.ty(id)).collect();
        Function { name, parameters: std::mem::take(&mut self.body.parameters), results, graph, root }
    }

    fn graph(&mut self) -> &mut Graph {
        &mut self.body.graph
    }

    fn site(&mut self) -> SiteId {
        let (span, frame) = (self.span, self.frame());
        let site = Site { span, function: frame.function, inlined_at: frame.inlined_at };
        SiteId(self.sites.insert_full(site).0 as u32)
    }

    /// A compile error at the expression being lowered.
    fn refuse<T>(&self, message: impl Into<String>) -> Flow<T> {
        Err(Error::at(self.span, message).into())
    }
}

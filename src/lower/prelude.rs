//! The built-ins that are written in Whisk, in `src/prelude/`.
//!
//! A name may be defined several times there, and a call takes the first definition whose annotations
//! accept its arguments. Names that start with `_` are hidden from users.

use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use itertools::Itertools;

use super::calls::accepted;
use super::emit::Val;
use super::flow::Flow;
use super::scope::FrameKind;
use super::{Callable, Lowerer, Tree, TypeTree};
use crate::diagnostic::SourceId;
use crate::syntax::ast::{Function, Item, Name};

const SOURCE: &str = concat!(
    include_str!("../prelude/arrays.wk"),
    include_str!("../prelude/derivatives.wk"),
    include_str!("../prelude/linalg.wk"),
    include_str!("../prelude/random.wk"),
);

static ITEMS: LazyLock<Vec<Item>> =
    LazyLock::new(|| crate::syntax::parse(SourceId::BUILT_IN, SOURCE).expect("the prelude parses"));

pub static PRELUDE: LazyLock<IndexMap<Name, Vec<Arc<Function>>>> = LazyLock::new(|| {
    let mut definitions = IndexMap::<_, Vec<_>>::new();
    for item in ITEMS.iter() {
        let Item::Function(function) = item else { continue };
        definitions.entry(function.name.expect("it is named").name).or_default().push(function.clone());
    }
    definitions
});

fn declared_derivative(name: Name) -> Option<&'static Arc<Function>> {
    ITEMS.iter().find_map(|item| match item {
        Item::Deriv(deriv) if deriv.name.is_some_and(|ident| ident.name == name) => Some(deriv),
        _ => None,
    })
}

impl Lowerer<'_> {
    pub(super) fn call_prelude(&mut self, name: Name, arguments: Vec<Val>) -> Flow<Val> {
        let types: Vec<TypeTree> = arguments.iter().map(|value| self.type_of(value)).collect();
        let definitions = &PRELUDE[&name];
        let Some(function) = definitions.iter().find(|function| accepts(function, &types)) else {
            let title = if name.as_str() == "_matmul" { "@" } else { name.as_str().trim_start_matches('_') };
            let forms =
                definitions.iter().map(|function| format!("({})", signature(function))).unique().join(" or ");
            return self.refuse(format!("`{title}` takes {forms}, not ({})", types.iter().join(", ")));
        };
        let (arguments, site) = (self.conform(function, arguments)?, self.site());
        if let Some(deriv) = self.may_be_active(&arguments).then(|| declared_derivative(name)).flatten() {
            return self.call_declared(&Tree::Function(Callable::BuiltIn(name), vec![]), deriv, arguments);
        }
        let watched = self.watch(function, &arguments);
        let value = self.inline(function, &Tree::UNIT, arguments, FrameKind::Prelude, Some(site))?;
        Ok(self.named(watched, value))
    }
}

fn accepts(function: &Function, types: &[TypeTree]) -> bool {
    let annotations = function.parameters.iter().map(|parameter| parameter.annotation.as_ref());
    function.parameters.len() == types.len()
        && annotations
            .zip(types)
            .all(|(annotation, ty)| annotation.is_none_or(|a| matches!(accepted(a, ty), Ok(Some(_)))))
}

fn signature(function: &Function) -> String {
    function
        .parameters
        .iter()
        .map(|p| p.annotation.map_or(p.name.name.to_string(), |a| a.to_string()))
        .join(", ")
}

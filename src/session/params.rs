//! `param` overrides, such as `n=500` on the command line.

use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Mode, Session, echo};
use crate::diagnostic::{Cause, Error, Result};
use crate::lower::{Data, Tree, TypeTree, lower_conversion};
use crate::runtime::{Array, Ty, Value};
use crate::syntax::ast::{Ident, Item, Name};

pub type Overrides = IndexMap<Name, Override>;

pub struct Override {
    text: String,
    /// Once a script has declared the `param`, later ones need not.
    is_declared: bool,
}

impl Session {
    /// Gives a `param` this value in place of its default. The text is the string itself if the default
    /// is a string, and otherwise an expression of the default's type.
    pub fn override_param(&mut self, name: &str, text: &str) {
        self.overrides.insert(name.into(), Override { text: text.into(), is_declared: false });
    }

    /// Refuses an override that neither a script nor those that it imports declare, before any of them runs.
    pub(super) fn refuse_unknown_overrides(&mut self, items: &[Item], folder: &Path) -> Result<()> {
        if self.overrides.values().all(|given| given.is_declared) {
            return Ok(());
        }
        let mut declared = vec![];
        self.with_imports(items, folder, &mut vec![], &mut |_, item, _| {
            declared.extend(if let Item::Param { name, .. } = item {
                Some(name.name.as_str())
            } else {
                None
            });
            Ok(())
        })?;
        for (name, given) in &mut self.overrides {
            given.is_declared |= declared.contains(&name.as_str());
        }
        let unknown = self.overrides.iter().find(|(_, given)| !given.is_declared);
        unknown.map_or(Ok(()), |(name, _)| Err(unknown_param(name.as_str(), declared)))
    }

    pub(super) fn parameter(&mut self, Ident { name, span }: Ident, default: Data) -> Result<Data> {
        let Some(text) = self.overrides.get(&name).map(|given| given.text.clone()) else {
            return Ok(default);
        };
        let wanted = default.map(Value::ty);
        if wanted == Tree::Leaf(Ty::TEXT) {
            return Ok(Tree::Leaf(Array::text(&text)?.into()));
        }
        let refusal = |why: String| {
            let error = Error::of(Cause::Usage, format!("`{name}` must be {wanted}, but {why}"));
            error
                .or_at(span)
                .with_help(format!("the default would be written {}", as_argument(name, &default)))
        };
        if text.trim().is_empty() {
            return Err(refusal("nothing follows its `=`".into()));
        }
        let given = self
            .parse_expression(name.as_str(), &text)
            .and_then(|expr| self.evaluate(&expr, Mode::Interactive, &[]));
        let given = given.map_err(|error| refusal(format!("`{text:.60}` is no value: {error}")))?;
        let found = given.map(Value::ty);
        match wanted.join(&found) {
            Some(joined) if joined == wanted || matches!(wanted, Tree::Empty) => self.widen(given, &joined),
            _ => Err(refusal(format!("`{text:.60}` is {found}"))),
        }
    }

    fn widen(&mut self, value: Data, to: &TypeTree) -> Result<Data> {
        let lowered = lower_conversion(&self.globals, value, to)?;
        let arguments =
            lowered.inputs.iter().flat_map(|input| input.values(&self.globals)).cloned().collect();
        let mut results = self.call(&self.prepare(lowered.program, true)?, arguments)?.into_iter();
        Ok(to.map(|_| results.next().expect("a result for each leaf")))
    }
}

fn unknown_param(name: &str, declared: Vec<&str>) -> Error {
    let others = match declared.is_empty() {
        true => format!("declare it in the script: `param {name} = DEFAULT`"),
        false => format!("it has {}", declared.iter().unique().map(|name| format!("`{name}`")).join(", ")),
    };
    let error = Error::of(Cause::Usage, format!("the script has no `param {name}`"));
    error.with_help(others).with_suggestion(name, declared)
}

/// An override as it is typed in a shell.
fn as_argument(name: Name, value: &Data) -> String {
    let text = echo::in_short(value).split_whitespace().join(" ");
    if text.contains(['[', '(']) { format!("`'{name}={text}'`") } else { format!("`{name}={text}`") }
}

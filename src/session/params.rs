//! `param` overrides, such as `n=500` on the command line.

use std::path::Path;

use indexmap::IndexMap;

use super::{Mode, Session};
use crate::diagnostic::{Cause, Error, Result};
use crate::lower::{Data, Tree, TypeTree, lower_conversion};
use crate::runtime::{Array, Ty, Value};
use crate::syntax::ast::{Ident, Item, Name};

pub type Overrides = IndexMap<Name, String>;

impl Session {
    /// Gives a `param` this value in place of its default. The text is the string itself if the default
    /// is a string, and otherwise an expression of the default's type.
    pub fn override_param(&mut self, name: &str, text: &str) {
        self.overrides.insert(name.into(), text.into());
    }

    /// Refuses an override that neither a script nor those that it imports declare, before any of them runs.
    pub(super) fn refuse_unknown_overrides(&mut self, items: &[Item], folder: &Path) -> Result<()> {
        if self.overrides.is_empty() {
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
        self.overrides.keys().find(|name| !declared.contains(&name.as_str())).map_or(Ok(()), |name| {
            Err(Error::of(Cause::Usage, format!("the script has no `param {name}`"))
                .with_suggestion(name.as_str(), declared))
        })
    }

    pub(super) fn parameter(&mut self, Ident { name, span }: Ident, default: Data) -> Result<Data> {
        let Some(text) = self.overrides.get(&name).cloned() else { return Ok(default) };
        let wanted = default.map(Value::ty);
        if wanted == Tree::Leaf(Ty::TEXT) {
            return Ok(Tree::Leaf(Array::text(&text)?.into()));
        }
        let refusal = |why: String| {
            Error::of(Cause::Usage, format!("`{name}` must be {wanted}, but {why}")).or_at(span)
        };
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

//! `whisk check`: resolves a script's names and tests its rules, without running it.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::Session;
use super::script::is_rule_file;
use crate::diagnostic::Result;
use crate::lower::{annotated_type, built_in_names, unknown_name};
use crate::stack::deeper;
use crate::syntax::ast::{Ident, Item, Name};
use crate::syntax::names::Names;

type Visit<'a> = &'a mut dyn FnMut(&mut Session, &Item, &Path) -> Result<()>;

impl Session {
    /// Checks a script and those that it imports, or a file of rules if its name ends in `.rules`.
    pub fn check_file(&mut self, path: &Path) -> Result<()> {
        self.enter(|session| {
            if is_rule_file(path) {
                return session.rule_file(path);
            }
            let items = session.parse_file(path)?;
            session.check(&items, path)
        })
    }

    /// Checks a script that messages call `name`. It imports from the working directory.
    pub fn check_text(&mut self, name: &str, text: &str) -> Result<()> {
        self.enter(|session| {
            let items = session.parse(name, text)?;
            session.check(&items, Path::new(""))
        })
    }

    fn check(&mut self, items: &[Item], path: &Path) -> Result<()> {
        let (mut variables, mut read_by_functions) = (FxHashSet::default(), vec![]);
        let mut visit = |session: &mut Session, item: &Item, folder: &Path| match item {
            Item::Function(function) => {
                function
                    .parameters
                    .iter()
                    .filter_map(|p| p.annotation.as_ref())
                    .try_for_each(|a| annotated_type(a).map(drop))?;
                read_by_functions.extend(Names::of_function(function).read);
                session.define(function)
            }
            Item::Deriv(deriv) => {
                read_by_functions.extend(Names::of_function(deriv).read);
                session.globals.declare_derivative(deriv)
            }
            Item::Statement(expr) | Item::Param { value: expr, .. } => {
                let names = Names::of(expr);
                variables.extend(names.assigned.iter().map(|ident| ident.name));
                let unassigned = names.read.iter().filter(|ident| !names.assigns(ident.name));
                unassigned.into_iter().try_for_each(|ident| session.resolve(ident, &variables))?;
                variables.extend(if let Item::Param { name, .. } = item { Some(name.name) } else { None });
                Ok(())
            }
            Item::Import { path, .. } if !is_rule_file(path.as_ref()) => Ok(()),
            other => session.item(other, folder, super::Mode::Keep, &[]),
        };
        self.with_imports(
            items,
            path.parent().unwrap_or(path),
            &mut Vec::from_iter(path.canonicalize()),
            &mut visit,
        )?;
        read_by_functions.iter().try_for_each(|ident| self.resolve(ident, &variables))
    }

    fn resolve(&self, ident: &Ident, variables: &FxHashSet<Name>) -> Result<()> {
        let Ident { name, span } = *ident;
        if variables.contains(&name)
            || self.globals.functions.contains_key(&name)
            || built_in_names().any(|known| known == name.as_str())
        {
            return Ok(());
        }
        Err(unknown_name(
            name,
            variables.iter().chain(self.globals.functions.keys()).map(|name| name.as_str()),
        )
        .or_at(span))
    }

    /// Visits a script's items in the order in which they would run, with those of the scripts that it
    /// imports and that are not `seen` yet.
    pub(super) fn with_imports(
        &mut self,
        items: &[Item],
        folder: &Path,
        seen: &mut Vec<PathBuf>,
        visit: Visit,
    ) -> Result<()> {
        self.declare_ahead(items);
        for item in items {
            visit(self, item, folder)?;
            let Item::Import { path, span } = item else { continue };
            let path = folder.join(path);
            let identity = path.canonicalize().unwrap_or_else(|_| path.clone());
            if !is_rule_file(&path) && !seen.contains(&identity) {
                seen.push(identity);
                let items = self.parse_file(&path).map_err(|error| error.or_at(*span))?;
                deeper(|| self.with_imports(&items, path.parent().unwrap_or(&path), seen, visit))?;
            }
        }
        Ok(())
    }
}

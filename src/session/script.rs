//! Running a script: each top-level statement is lowered, compiled and run in turn.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::lifetimes::Lifetimes;
use super::pipeline::is_trivial;
use super::{Mode, Session, echo};
use crate::diagnostic::{Error, Result, Span};
use crate::lower::{Data, Input, Lowered, TypeTree, lower_statement};
use crate::runtime::Value;
use crate::syntax::ast::{Expr, Function, Item, Name};
use crate::syntax::{self, MAX_SOURCE};

impl Session {
    pub(super) fn parse(&mut self, name: &str, text: &str) -> Result<Vec<Item>> {
        syntax::parse(self.sources.add(name.into(), text.into()), text)
    }

    pub(super) fn parse_file(&mut self, path: &Path) -> Result<Vec<Item>> {
        let text = File::open(path).and_then(read_source);
        let text = text.map_err(|why| Error::new(format!("cannot read `{}`: {why}", path.display())))?;
        self.parse(&path.display().to_string(), &text)
    }

    pub(super) fn file(&mut self, path: &Path, mode: Mode, is_main: bool) -> Result<()> {
        if is_rule_file(path) {
            return self.rule_file(path);
        }
        let items = self.parse_file(path)?;
        let folder = path.parent().unwrap_or(path);
        if is_main {
            self.refuse_unknown_overrides(&items, folder)?;
        }
        self.imported.extend(path.canonicalize());
        self.script(&items, folder, mode)
    }

    pub(super) fn rule_file(&mut self, path: &Path) -> Result<()> {
        let rule = |item| match item {
            Item::Rule(rule) => Ok(rule),
            other => Err(Error::at(other.span(), "a file of rules holds only rules")),
        };
        let rules: Vec<_> = self.parse_file(path)?.into_iter().map(rule).collect::<Result<_>>()?;
        self.rules.define(&rules, &self.globals, &self.host)?;
        rules.into_iter().for_each(|rule| self.transcript.note(&Item::Rule(rule)));
        Ok(())
    }

    pub(super) fn script(&mut self, items: &[Item], folder: &Path, mode: Mode) -> Result<()> {
        self.declare_ahead(items);
        let lifetimes = (mode == Mode::Batch).then(|| Lifetimes::of(items, &self.globals));
        for (position, item) in items.iter().enumerate() {
            let dying = lifetimes.as_ref().map_or(&[][..], |lifetimes| lifetimes.ending_at(position));
            self.host.interrupter.poll()?;
            self.item(item, folder, mode, dying)?;
            if mode == Mode::Interactive {
                self.transcript.note(item);
            }
            dying.iter().for_each(|&name| self.release(name));
        }
        Ok(())
    }

    /// A script may call a function above its first definition.
    pub(super) fn declare_ahead(&mut self, items: &[Item]) {
        for item in items {
            if let Item::Function(function) = item {
                self.globals.functions.entry(name_of(function)).or_insert_with(|| function.clone());
            }
        }
    }

    pub(super) fn item(&mut self, item: &Item, folder: &Path, mode: Mode, dying: &[Name]) -> Result<()> {
        match item {
            Item::Function(function) => self.define(function),
            Item::Rule(rule) => self.rules.define(std::slice::from_ref(rule), &self.globals, &self.host),
            Item::Deriv(deriv) => self.globals.declare_derivative(deriv),
            Item::Import { path, span } if mode == Mode::Interactive => {
                self.all_or_nothing(|session| session.import(&folder.join(path), *span, mode))
            }
            Item::Import { path, span } => self.import(&folder.join(path), *span, mode),
            Item::Param { name, value } => {
                let default = self.evaluate(value, mode, &[])?;
                let value = self.parameter(*name, default)?;
                self.globals.variables.insert(name.name, Ok(value));
                Ok(())
            }
            Item::Statement(statement) => {
                self.evaluate(statement, mode, dying).and_then(|value| self.show_value(value, mode))
            }
        }
    }

    pub(super) fn define(&mut self, function: &Arc<Function>) -> Result<()> {
        self.globals.variables.remove(&name_of(function));
        let old = self.globals.functions.insert(name_of(function), function.clone());
        if !old.is_some_and(|old| Arc::ptr_eq(&old, function)) {
            self.globals.derivatives.remove(&name_of(function));
            self.warnings.extend(self.rules.recheck(name_of(function), &self.globals, &self.host));
        }
        Ok(())
    }

    fn import(&mut self, path: &Path, span: Span, mode: Mode) -> Result<()> {
        if !is_rule_file(path) && path.canonicalize().is_ok_and(|path| self.imported.contains(&path)) {
            return Ok(());
        }
        let outcome = crate::stack::deeper(|| {
            self.file(path, if mode == Mode::Batch { Mode::Keep } else { mode }, false)
        });
        outcome.map_err(|error| {
            path.canonicalize().iter().for_each(|path| _ = self.imported.remove(path));
            error.or_at(span)
        })
    }

    /// Runs a statement, which may take over the arrays of variables that are `dying`, and gives its value.
    pub(super) fn evaluate(&mut self, statement: &Expr, mode: Mode, dying: &[Name]) -> Result<Data> {
        let Lowered { program, inputs, value, assigned } =
            lower_statement(&self.globals, self.settings(), statement)?;
        let is_trivial = is_trivial(&program);
        let runnable = self.prepare(program, is_trivial).map_err(|error| error.or_at(statement.span))?;
        let arguments = inputs.iter().flat_map(|input| input.values(&self.globals)).cloned().collect();
        for input in inputs.into_iter().filter(|_| mode != Mode::Interactive) {
            if let Input::Variable(name) = input
                && (dying.contains(&name) || assigned.iter().any(|(other, _)| *other == name))
            {
                self.release(name);
            }
        }
        let mut results =
            self.call(&runnable, arguments).map_err(|error| error.or_at(statement.span))?.into_iter();
        let mut next = |ty: &TypeTree| ty.map(|_| results.next().expect("a result for each leaf"));
        let value = next(&value);
        self.globals.variables.extend(assigned.into_iter().map(|(name, ty)| (name, ty.map(|ty| next(&ty)))));
        Ok(value)
    }

    /// Lets go of a variable's arrays, so that they can be freed or written in place.
    fn release(&mut self, name: Name) {
        let holds_array = |data: &Data| data.leaves().any(|leaf| matches!(leaf, Value::Array(_)));
        if let Some(variable) =
            self.globals.variables.get_mut(&name).filter(|v| v.as_ref().is_ok_and(holds_array))
        {
            *variable = Err(Error::new(format!("`{name}` has been released")));
        }
    }

    fn show_value(&mut self, value: Data, mode: Mode) -> Result<()> {
        match mode {
            _ if value.is_unit() => Ok(()),
            Mode::Batch | Mode::Keep => self.host.write(|output| writeln!(output, "{value}")),
            Mode::Interactive => {
                self.host.write(|output| writeln!(output, "{}", echo::in_short(&value)))?;
                self.globals.variables.insert("ans".into(), Ok(value));
                self.transcript.note_answer();
                Ok(())
            }
        }
    }
}

/// Reads no more than it takes to see that a text is too long.
pub fn read_source(reader: impl Read) -> std::io::Result<String> {
    std::io::read_to_string(reader.take(MAX_SOURCE as u64 + 1))
}

pub(super) fn is_rule_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("rules"))
}

fn name_of(function: &Function) -> Name {
    function.name.expect("a top-level function has a name").name
}

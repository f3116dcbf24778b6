//! The built-ins that print, fail or touch files.

use std::path::Path;

use super::calls::wrong_count;
use super::emit::Val;
use super::flow::Flow;
use super::scope::FrameKind;
use super::{Data, Lowerer, Tree};
use crate::diagnostic::Error;
use crate::interpret::Interpreter;
use crate::ir::{Function, Id, Op, Program, Site, Step, Weight};
use crate::runtime::files::Contents;
use crate::runtime::template::{Hole, TemplateBuilder};
use crate::runtime::{Host, Routine, Template, Ty, files};
use crate::syntax::ast::{Call, ExprKind};

impl Lowerer<'_> {
    pub(super) fn print(&mut self, values: &[Val]) -> Val {
        let mut line = TemplateBuilder::default();
        for (position, value) in values.iter().enumerate() {
            line.literal(if position > 0 { " " } else { "" });
            value.spell(&mut line, Hole::default());
        }
        let shown = values.iter().flat_map(Tree::shown_leaves).map(|operand| operand.id);
        self.effect(Op::Routine(Routine::Print(line.finish())), shown);
        Tree::UNIT
    }

    pub(super) fn assert(&mut self, arguments: &[Val]) -> Flow<Val> {
        let test = self.expect(&arguments[0], Ty::BOOL, "a condition")?;
        let text = arguments.get(1).map(|text| self.expect(text, Ty::TEXT, "the message")).transpose()?;
        let message = Template::new(if text.is_some() { "assertion failed: {}" } else { "assertion failed" });
        self.choose(test, &mut |_| Ok(Tree::UNIT), &mut |this| {
            this.effect(Op::Routine(Routine::Fail(message)), text);
            Ok(Tree::UNIT)
        })
    }

    pub(super) fn require(&mut self, call: &Call) -> Flow<Val> {
        if let [test, message] = &call.arguments[..]
            && let ExprKind::Text(parts) = &message.kind
        {
            let (test, (message, shown)) = (self.condition(test)?, self.interpolate(parts)?);
            if shown.iter().all(|&id| !self.ty(id).is_array()) {
                self.check(test, message, &shown);
                return Ok(Tree::UNIT);
            }
        }
        self.refuse("`require` takes a condition and a literal string, which may show scalars")
    }

    pub(super) fn unchecked(&mut self, call: &Call) -> Flow<Val> {
        let [value] = &call.arguments[..] else {
            return Err(wrong_count("`unchecked`", "1", call.arguments.len()).into());
        };
        let outer = std::mem::replace(&mut self.unchecked, true);
        let value = self.expr(value);
        self.unchecked = outer;
        value
    }

    pub(super) fn save(&mut self, path: &Val, value: &Val) -> Flow<Val> {
        let path = self.expect(path, Ty::TEXT, "a path")?;
        let (value, mut form) = (self.savable(value)?, TemplateBuilder::default());
        value.spell(&mut form, Hole::default());
        self.has_saved = true;
        let leaves = value.leaves().map(|operand| operand.id);
        self.effect(Op::Routine(Routine::Save(form.finish())), [path].into_iter().chain(leaves));
        Ok(Tree::UNIT)
    }

    /// The value as records and leaves, which are all that a file gives back.
    fn savable(&mut self, value: &Val) -> Flow<Val> {
        match value {
            Tree::Leaf(_) => Ok(value.clone()),
            Tree::Empty => Ok(self.blank(Ty::FLOAT.with_rank(1)).into()),
            Tree::Record(_, parts) => {
                Ok(value.with_parts(parts.iter().map(|part| self.savable(part)).collect::<Flow<_>>()?))
            }
            Tree::Unusable(why) => self.refuse(&**why),
            Tree::Tuple(_) | Tree::Function(..) => {
                let error = Error::at(self.span, format!("{} cannot be saved", self.type_of(value)));
                Err(error.with_help("a file holds an array, or a record such as `(x = a, y = b)`").into())
            }
        }
    }

    /// Reads the file now, since its contents give the type.
    pub(super) fn load(&mut self, path: &Val) -> Flow<Val> {
        let path = self.expect(path, Ty::TEXT, "a path")?;
        let body = &self.body;
        if body.frames.last().is_some_and(|frame| frame.kind != FrameKind::TopLevel)
            || body.level > 0
            || body.branches > 0
        {
            let error = Error::new("`load` stands only in top-level code, outside loops and branches");
            return Err(error
                .with_help("a file's type is known only once it is read; load it first and pass it on")
                .into());
        }
        if self.has_saved || body.graph.info(path).weight == Weight::Effect {
            return self
                .refuse("`load` comes before the effects of its statement; give it a statement of its own");
        }
        let path = self.evaluate_now(path)?;
        let value = self.given("loaded", loaded(files::load(Path::new(&path))?, "", &path));
        self.bounded(value)
    }

    fn evaluate_now(&mut self, text: Id) -> Flow<String> {
        let entry = self.finish_copy(text);
        let called = self.specializations.iter().filter_map(|known| known.function.clone());
        let functions: Vec<_> = [entry].into_iter().chain(called).collect();
        let arguments = self.inputs.iter().flat_map(|input| input.values(self.globals)).cloned().collect();
        let host = Host::new(Box::new(std::io::sink()));
        let results = Interpreter::new(&functions, &host).call(Program::ENTRY, arguments);
        let sites: Vec<Site> = self.sites.iter().copied().collect();
        Ok(results.map_err(|failure| Site::locate(&sites, failure))?[0].array().as_text().into_owned())
    }

    /// The function so far, returning one value after the checks that are no effects.
    fn finish_copy(&mut self, value: Id) -> Function {
        let is_check = |step: &&Step| matches!(step, Step::Required(id) if self.body.graph.info(*id).weight < Weight::Effect);
        let checks: Vec<_> = self.body.chain.iter().filter(is_check).copied().collect();
        let bundle = self.graph().add(Op::Bundle, [value]);
        let root = self.graph().seal(&checks, bundle, false);
        Function {
            name: "load".into(),
            parameters: vec![],
            results: vec![],
            graph: self.body.graph.clone(),
            root,
        }
    }
}

/// The value of a file's contents, or of the field `name` in them.
fn loaded(contents: Contents, name: &str, path: &str) -> Data {
    match contents {
        Contents::Value(value) => Tree::Leaf(value),
        Contents::Unusable(why) => Tree::Unusable(format!("cannot use `{name}` of `{path}`: {why}").into()),
        Contents::Record(fields) => {
            let names = fields.iter().map(|(name, _)| name.into()).collect();
            Tree::Record(names, fields.into_iter().map(|(name, field)| loaded(field, &name, path)).collect())
        }
    }
}

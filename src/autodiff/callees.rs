//! The functions that differentiated code calls, and those that are derived from them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Mode;
use super::code::import::{self, Imported};
use super::code::{Block, Code, Var, export};
use crate::diagnostic::{Result, Span};
use crate::ir::{Function, FunctionId};
use crate::runtime::SiteId;

/// What one derivative knows of the program around it.
pub struct Callees<'a> {
    pub mode: Mode,
    /// How many derivatives are open, this one included.
    pub depth: u8,
    pub sites: &'a dyn Fn(SiteId) -> Span,
    /// By id, unless it is still being lowered; with a checkpoint goes the version that has no effects.
    written: Vec<(Option<&'a Function>, Option<FunctionId>)>,
    /// They take the ids that follow. `None` while it is being derived.
    derived: Vec<Option<Function>>,
    /// The first function that is derived from a callee, by which of its parameters are active.
    versions: FxHashMap<(FunctionId, Vec<bool>), FunctionId>,
}

impl<'a> Callees<'a> {
    pub fn new(
        mode: Mode,
        depth: u8,
        written: Vec<(Option<&'a Function>, Option<FunctionId>)>,
        sites: &'a dyn Fn(SiteId) -> Span,
    ) -> Callees<'a> {
        Callees { mode, depth, sites, written, derived: vec![], versions: FxHashMap::default() }
    }

    pub fn into_derived(self) -> Vec<Function> {
        self.derived.into_iter().map(|function| function.expect("it was supplied")).collect()
    }

    pub(super) fn written(&self, id: FunctionId) -> Option<&'a Function> {
        self.written[id.0 as usize].0
    }

    /// For a checkpoint, the function that the reverse pass runs again.
    pub(super) fn rerun(&self, id: FunctionId) -> Option<FunctionId> {
        self.written[id.0 as usize].1
    }

    pub(super) fn is_recursive(&self, id: FunctionId) -> bool {
        let (mut pending, mut reached) = (vec![id], FxHashSet::default());
        while let Some(caller) = pending.pop() {
            pending.extend(
                self.written(caller)
                    .into_iter()
                    .flat_map(Function::callees)
                    .filter(|&callee| reached.insert(callee)),
            );
        }
        reached.contains(&id)
    }

    /// The first of `count` consecutive functions for a callee, which `derive` supplies when they are first
    /// asked for. It gets their first id, the callee's code, and the parameters that are active.
    pub(super) fn version(
        &mut self,
        callee: FunctionId,
        activity: Vec<bool>,
        count: usize,
        derive: impl FnOnce(&mut Self, FunctionId, Imported, Vec<Var>) -> Result<()>,
    ) -> Result<FunctionId> {
        let key = (callee, activity);
        if let Some(&known) = self.versions.get(&key) {
            return Ok(known);
        }
        let imported = import::function(self.function(callee), self)?;
        let active = imported.block.parameters.iter().zip(&key.1).filter(|(_, is_active)| **is_active);
        let (active, first) = (
            active.map(|(&var, _)| var).collect(),
            FunctionId((self.written.len() + self.derived.len()) as u32),
        );
        self.derived.extend(std::iter::repeat_n(None, count));
        self.versions.insert(key, first);
        derive(self, first, imported, active).map(|()| first)
    }

    pub(super) fn function(&self, id: FunctionId) -> &'a Function {
        self.written(id).expect("it was imported")
    }

    /// Completes a derived function, which is named after its callee and its `role`.
    pub(super) fn supply(
        &mut self,
        id: FunctionId,
        callee: FunctionId,
        role: &str,
        code: &Code,
        block: &Block,
    ) -> Result<()> {
        let name = format!("{}_{role}", self.function(callee).name).into();
        self.derived[id.0 as usize - self.written.len()] = Some(export::function(code, block, name)?);
        Ok(())
    }
}

//! When a script is done with each of its top-level variables.

use rustc_hash::FxHashMap;

use crate::lower::Globals;
use crate::syntax::ast::{Item, Name};
use crate::syntax::names::Names;

/// For each statement, the variables that no later one mentions.
pub struct Lifetimes(Vec<Vec<Name>>);

impl Lifetimes {
    /// What a function or an imported script might read lives to the end.
    pub fn of(items: &[Item], globals: &Globals) -> Lifetimes {
        let mut last_mention = FxHashMap::default();
        for (position, item) in items.iter().enumerate() {
            match item {
                Item::Statement(expr) | Item::Param { value: expr, .. } => {
                    let names = Names::of(expr);
                    last_mention
                        .extend(names.read.iter().chain(&names.assigned).map(|ident| (ident.name, position)));
                }
                Item::Import { path, .. } if !super::script::is_rule_file(path.as_ref()) => {
                    return Lifetimes(vec![]);
                }
                _ => {}
            }
        }
        let defined = items.iter().filter_map(|item| {
            if let Item::Function(function) | Item::Deriv(function) = item { Some(function) } else { None }
        });
        for function in defined.chain(globals.functions.values()).chain(globals.derivatives.values()) {
            Names::of_function(function).read.iter().for_each(|ident| _ = last_mention.remove(&ident.name));
        }
        let mut ending = vec![vec![]; items.len()];
        last_mention.into_iter().for_each(|(name, position)| ending[position].push(name));
        Lifetimes(ending)
    }

    pub fn ending_at(&self, position: usize) -> &[Name] {
        self.0.get(position).map_or(&[], Vec::as_slice)
    }
}

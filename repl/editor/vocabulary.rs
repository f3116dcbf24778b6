//! What the editor knows of a session while a line is typed.

use std::collections::BTreeMap;

use itertools::Itertools;
use whisk::Session;
use whisk::lower::{Tree, built_in_names, describe_built_in};
use whisk::syntax::keywords;

#[derive(Default)]
pub struct Vocabulary {
    /// Only their structure is kept, so that no array lives longer for this.
    variables: BTreeMap<&'static str, Tree<()>>,
    /// With their first lines.
    functions: BTreeMap<&'static str, String>,
    pub rules: Vec<&'static str>,
    /// The stems of the built-in files of rules.
    pub topics: Vec<&'static str>,
}

impl Vocabulary {
    pub fn of(session: &Session) -> Vocabulary {
        Vocabulary {
            variables: session.variables().map(|(name, value)| (name, value.map(|_| ()))).collect(),
            functions: session.functions().collect(),
            rules: session.rules().iter().map(|rule| rule.name().as_str()).collect(),
            topics: session.rules().iter().filter_map(|rule| rule.topic).unique().collect(),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.variables.keys().chain(self.functions.keys()).copied().chain(built_in_names()).chain(keywords())
    }

    /// The fields of what a path such as `model.layer` leads to.
    pub fn fields(&self, path: &str) -> Option<Vec<String>> {
        let mut steps = path.split('.');
        let root = self.variables.get(steps.next()?)?;
        match steps.try_fold(root, |tree, field| tree.parts().get(tree.position(field.into())?))? {
            Tree::Record(names, _) => Some(names.iter().map(ToString::to_string).collect()),
            Tree::Tuple(parts) => Some((0..parts.len()).map(|position| position.to_string()).collect()),
            _ => None,
        }
    }

    /// How a function is called. A built-in's forms are those that its description shows.
    pub fn signature(&self, name: &str) -> Option<String> {
        if self.variables.contains_key(name) {
            return None;
        }
        self.functions.get(name).cloned().or_else(|| {
            let (description, start) = (describe_built_in(name)?, format!("{name}("));
            let quoted = description.split('`').skip(1).step_by(2);
            Some(quoted.filter(|form| form.contains(&start)).take(3).join("  "))
                .filter(|forms| !forms.is_empty())
        })
    }
}

//! What a file holds, whatever its format.

use crate::runtime::{Template, Value};

#[derive(Debug)]
pub enum Contents {
    Value(Value),
    Record(Vec<(String, Contents)>),
    /// A field that is no value of the language, such as a column of text. It says why, once it is used.
    Unusable(String),
}

impl Contents {
    /// Puts together a record that reached compiled code as its leaves. `form` is the way it is typed,
    /// with a hole for each: `(w = {}, inner = (b = {}))`.
    pub fn assemble(form: Template, leaves: &[Value]) -> Contents {
        let form = form.render(str::to_string, |_| HOLE.into());
        Contents::take(&mut form.as_str(), &mut leaves.iter())
    }

    fn take(form: &mut &str, leaves: &mut std::slice::Iter<Value>) -> Contents {
        if let Some(rest) = form.strip_prefix(HOLE) {
            *form = rest;
            return Contents::Value(leaves.next().expect("a leaf for each hole").clone());
        }
        let mut fields = vec![];
        while let Some((name, rest)) = form.split_once(" = ").filter(|(name, _)| !name.contains(')')) {
            *form = rest;
            fields.push((name.trim_start_matches(['(', ',', ' ']).into(), Contents::take(form, leaves)));
        }
        *form = form.split_once(')').expect("a record is closed").1;
        Contents::Record(fields)
    }
}

const HOLE: &str = "?";

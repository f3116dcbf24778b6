//! `:vars` and `:reset`.

use whisk::lower::{Data, Tree};
use whisk::runtime::{Array, Ty, Value};
use whisk::{Result, Session};

use super::{Workspace, table};

const WIDEST_CELL: usize = 60;

pub fn list(workspace: &mut Workspace, _: &str) -> Result<String> {
    let session = &workspace.session;
    let row = |(name, value): (&str, &Data)| {
        [name.into(), shortened(typed(value)), shortened(Session::summary(value))]
    };
    let functions = session.functions().map(|(_, heading)| workspace.paint.code(&heading) + "\n");
    let listing = table(session.variables().map(row), 3) + &functions.collect::<String>();
    Ok(if listing.is_empty() { "there are no variables or functions".into() } else { listing })
}

pub fn reset(workspace: &mut Workspace, _: &str) -> Result<String> {
    workspace.session.reset();
    workspace.loaded.clear();
    workspace.shared.configure(workspace.session).map(|()| String::new())
}

/// The type, and an array's shape.
fn typed(value: &Data) -> String {
    match value {
        Tree::Leaf(Value::Array(array)) if array.ty() != Ty::TEXT => {
            format!("{} of shape {}", array.ty(), Array::shape_text(array.extents()))
        }
        Tree::Leaf(Value::Array(_)) => Ty::TEXT.to_string(),
        _ => value.map(Value::ty).to_string(),
    }
}

fn shortened(text: String) -> String {
    let first = text.lines().next().unwrap_or("");
    match first.chars().nth(WIDEST_CELL).is_some() || first.len() < text.len() {
        true => format!("{first:.WIDEST_CELL$}…"),
        false => text,
    }
}

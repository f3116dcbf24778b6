//! The names of fields, from the headings and keys in a file.

use std::io;

use rustc_hash::FxHashMap;
use unicode_normalization::UnicodeNormalization;

use super::{quoted, refuse};

/// A column's name: `Time (s)` is `time_s`. One without a letter or digit is named by its position.
pub fn of_heading(heading: &str, position: usize) -> String {
    let name = words(&heading.to_lowercase());
    if name.is_empty() { format!("column_{}", position + 1) } else { name }
}

/// A key stays as it is if it is a name already.
pub fn of_key(key: &str, position: usize) -> String {
    let key: String = key.nfc().collect();
    let is_name = key.starts_with(starts_name) && key.chars().all(unicode_ident::is_xid_continue);
    let name = if is_name { key } else { words(&key) };
    if name.is_empty() { format!("field_{}", position + 1) } else { name }
}

/// Names each of the `texts`, and refuses two that get one name.
pub fn distinct(texts: &[impl AsRef<str>], name: fn(&str, usize) -> String) -> io::Result<Vec<String>> {
    let names: Vec<String> = texts.iter().enumerate().map(|(k, text)| name(text.as_ref(), k)).collect();
    let mut seen = FxHashMap::default();
    for (name, text) in names.iter().zip(texts) {
        if let Some(other) = seen.insert(name, text) {
            let [first, second, name] = [other.as_ref(), text.as_ref(), name].map(quoted);
            return refuse(format!("{first} and {second} would both be named {name}"));
        }
    }
    Ok(names)
}

/// The runs of letters and digits, joined by `_`. Accents are composed, as keyboards type them.
fn words(text: &str) -> String {
    let text: String = text.nfc().collect();
    let runs = text.split(|c| c == '_' || !unicode_ident::is_xid_continue(c));
    let name = runs.filter(|run| !run.is_empty()).collect::<Vec<_>>().join("_");
    // `t.2020` can be typed, and `t.2nd` cannot.
    let is_number = name.parse::<i64>().is_ok_and(|number| number.to_string() == name);
    if name.is_empty() || is_number || name.starts_with(starts_name) { name } else { format!("_{name}") }
}

fn starts_name(c: char) -> bool {
    c == '_' || unicode_ident::is_xid_start(c)
}

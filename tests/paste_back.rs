//! What `show` prints is a program that gives the same results, for each function in `tests/programs/`.

mod support;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex_lite::Regex;
use support::Captured;
use whisk::session::{Engine, Stage};

#[test]
fn every_shown_function_can_be_pasted_back() {
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let folders = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs"));
    let scripts =
        folders.flat_map(|folder| entries(&folder)).filter(|path| path.extension() == Some("wk".as_ref()));
    // These are slow to interpret, touch files, or do not get to their end.
    let is_unsuitable = Regex::new(r"# large|# error|\b(import|load|save|clock)\b").unwrap();
    let (mut pasted, mut faults) = (0, vec![]);
    for path in scripts {
        let source = fs::read_to_string(&path).unwrap();
        for call in calls(&source).into_iter().filter(|_| !is_unsuitable.is_match(&source)) {
            match paste_back(&source, call) {
                Ok(was_shown) => pasted += usize::from(was_shown),
                Err(fault) => faults.push(format!("{}: {call}: {fault}", path.display())),
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert!(pasted >= 200, "only {pasted} calls were pasted back");
}

/// The calls of a script's own functions in its top-level lines and its claims.
fn calls(source: &str) -> BTreeSet<&str> {
    let start = Regex::new(r"\b(\w+)\(").unwrap();
    let lines = source.lines().filter(|line| line.starts_with("print(") || line.starts_with("# show:"));
    let found = lines.flat_map(|line| start.captures_iter(line).map(move |found| (line, found)));
    found
        .filter(|(_, found)| source.contains(&format!("fn {}", &found[0])))
        .filter_map(|(line, found)| {
            let (rest, mut depth) = (&line[found.get(0)?.start()..], 0);
            let end = rest.find(|c| {
                depth += i32::from(c == '(') - i32::from(c == ')');
                c == ')' && depth == 0
            })?;
            Some(&rest[..=end])
        })
        .collect()
}

/// `false` if the call does not stand alone, as one that mentions a comprehension's variable, or if it
/// gives a function, for which nothing is compiled.
fn paste_back(source: &str, call: &str) -> Result<bool, String> {
    let mut session = Captured::new(Engine::Optimized);
    session.run(source).1.map_err(|error| error.to_string())?;
    let (wanted, outcome) = session.run(&format!("print({call})"));
    if outcome.is_err() || wanted.contains("<lambda>") {
        return Ok(false);
    }
    let shown = session.session.show(call, Stage::Opt).map_err(|error| error.to_string())?;
    match session.run(&format!("{shown}\nprint({call})")) {
        (got, Ok(())) if got == wanted => Ok(true),
        other => Err(format!("expected {wanted:?}, got {other:?} from\n{shown}")),
    }
}

//! `:rules`.

use itertools::Itertools;
use whisk::optimize::Rule;
use whisk::{Error, Result, Session};

use super::{Workspace, counted, first_word_and_rest};

pub fn rules(workspace: &mut Workspace, argument: &str) -> Result<String> {
    match first_word_and_rest(argument) {
        (word @ ("on" | "off"), "") => {
            Err(Error::new(format!("this command is written `:rules {word} NAME`")))
        }
        (word @ ("on" | "off"), name) => switch(workspace.session, name, word == "on"),
        _ => Ok(workspace.paint.code(&list(workspace.session, argument)?)),
    }
}

fn switch(session: &mut Session, name: &str, on: bool) -> Result<String> {
    let is_meant = |rule: &Rule| rule.name().as_str() == name || is_from(session, rule, name);
    let meant = session
        .rules()
        .iter()
        .filter(|rule| is_meant(rule))
        .map(|rule| (rule.name(), rule.topic))
        .collect_vec();
    if meant.is_empty() {
        return Err(unknown(session, name));
    }
    for (rule, topic) in meant {
        session.switch_rule(topic.filter(|topic| *topic == name).unwrap_or(rule.as_str()), on);
    }
    Ok(String::new())
}

/// The rules of a file, or those whose names hold the pattern. A `*` in that stands for anything.
fn list(session: &Session, pattern: &str) -> Result<String> {
    let fits =
        |name: &str| pattern.split('*').try_fold(name, |rest, part| Some(rest.split_once(part)?.1)).is_some();
    let meant =
        session.rules().iter().filter(|rule| fits(rule.name().as_str()) || is_from(session, rule, pattern));
    let by_source = meant.chunk_by(|rule| source(session, rule));
    let section = |(source, rules): (String, _)| {
        let lines = Iterator::map(rules, |rule: &std::sync::Arc<Rule>| line(session, rule));
        format!("# {source}\n{}", lines.collect::<String>())
    };
    Some(by_source.into_iter().map(section).join("\n"))
        .filter(|text| !text.is_empty())
        .ok_or_else(|| unknown(session, pattern))
}

fn line(session: &Session, rule: &Rule) -> String {
    let fired = Some(session.times_fired(rule.name())).filter(|&count| count > 0);
    let state = (!session.rules().is_on(rule)).then(|| "off".to_string());
    let remarks =
        state.into_iter().chain(fired.map(|count| format!("fired {}", counted(count, "time")))).join("; ");
    format!("{}{}{remarks}\n", rule.text(session.sources()), if remarks.is_empty() { "" } else { "  # " })
}

fn source(session: &Session, rule: &Rule) -> String {
    match rule.topic {
        Some(topic) => format!("built in: {topic}"),
        None => Some(session.sources().get(rule.span().source).name.clone())
            .filter(|name| !name.starts_with('<'))
            .unwrap_or("typed at the prompt".into()),
    }
}

/// Whether `file` is the stem or the name of the file that a rule comes from.
fn is_from(session: &Session, rule: &Rule, file: &str) -> bool {
    if let Some(topic) = rule.topic {
        return topic == file;
    }
    let path = std::path::Path::new(&session.sources().get(rule.span().source).name);
    path.ends_with(file) || path.file_stem().is_some_and(|stem| stem == file)
}

fn unknown(session: &Session, name: &str) -> Error {
    let names = session.rules().iter().flat_map(|rule| rule.topic.into_iter().chain([rule.name().as_str()]));
    Error::new(format!("no rule or file of rules is called `{name:.40}`")).with_suggestion(name, names)
}

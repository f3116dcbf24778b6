//! `:help`.

use itertools::Itertools;
use whisk::lower::built_in_names;
use whisk::{Error, Result, Session};

use super::settings::{SETTINGS, Setting};
use super::{COMMANDS, Command, Workspace, table};
use crate::prompt::PROMPT;
use crate::style::{self, Paint};

/// For each built-in and some keywords, a paragraph: the name, any words of its own, and a transcript.
const EXAMPLES: &str = include_str!("examples.txt");

const WIDTH: usize = 96;

pub fn help(workspace: &mut Workspace, topic: &str) -> Result<String> {
    let (session, paint) = (&*workspace.session, workspace.paint);
    if topic.is_empty() {
        return Ok(overview());
    }
    let command = Command::named(topic.trim_start_matches(':'))
        .map(|command| format!("{}\n  {}", paint.text(style::STRONG, command.usage()), command.summary));
    let setting = Setting::named(topic).map(|setting| {
        format!(":set {} VALUE\n  {}\n  VALUE is {}", setting.name, setting.summary, setting.values())
    });
    let meanings =
        [in_the_language(session, topic, paint), setting, command].into_iter().flatten().join("\n\n");
    Some(meanings).filter(|meanings| !meanings.is_empty()).ok_or_else(|| unknown(session, topic))
}

fn overview() -> String {
    let commands = table(COMMANDS.iter().map(|command| [command.usage(), command.summary.into()]), 2);
    let names = built_in_names().sorted().dedup().map(String::from);
    let lines = names.coalesce(|line, name| match line.len() + name.len() < WIDTH {
        true => Ok(format!("{line} {name}")),
        false => Err((line, name)),
    });
    format!(
        "{commands}\nCALL is any expression, such as f(x, 3), or the name of a function that has been called.\n\
         Tab completes. Input goes on while a bracket is open. `ans` is the last value.\n\n\
         `:help NAME` has an example for each built-in:\n  {}",
        lines.format("\n  ")
    )
}

/// A user's name hides a built-in, as it does in code.
fn in_the_language(session: &Session, name: &str, paint: Paint) -> Option<String> {
    if let Some((_, value)) = session.variables().find(|(variable, _)| *variable == name) {
        return Some(format!("`{name}` is a variable of type {}", value.map(|leaf| leaf.ty())));
    }
    let is_own = session.functions().any(|(function, _)| function == name);
    let entry = entries().find(|(known, _)| *known == name && !is_own).map_or("", |(_, entry)| entry);
    let line = |line: &str| match line.strip_prefix(PROMPT) {
        Some(code) => format!("{}{}", paint.text(style::FAINT, PROMPT), paint.code(code)),
        None => line.into(),
    };
    let (words, example) = entry.split_at(entry.find(PROMPT).unwrap_or(entry.len()));
    let text = [words.trim().into(), session.describe(name).unwrap_or_default()]
        .into_iter()
        .filter(|text| !text.is_empty())
        .join("\n");
    Some(format!("{text}\n\n{}", example.lines().map(line).join("\n")).trim().to_string())
        .filter(|text| !text.is_empty())
}

fn entries() -> impl Iterator<Item = (&'static str, &'static str)> {
    EXAMPLES.split("\n\n").filter_map(|paragraph| paragraph.split_once('\n'))
}

fn unknown(session: &Session, topic: &str) -> Error {
    let names = built_in_names()
        .chain(entries().map(|(name, _)| name))
        .chain(session.functions().map(|(name, _)| name))
        .chain(session.rules().iter().map(|rule| rule.name().as_str()))
        .chain(COMMANDS.iter().map(|command| command.name))
        .chain(SETTINGS.iter().map(|setting| setting.name));
    Error::new(format!("there is no help for `{topic:.40}`"))
        .with_suggestion(topic.trim_start_matches(':'), names)
}

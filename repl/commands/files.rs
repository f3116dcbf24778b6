//! The commands that read or write files: `:load`, `:reload`, `:save` and `:egraph`.

use std::io::Write;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use whisk::runtime::files::replace;
use whisk::syntax::is_unfinished;
use whisk::{Error, Mode, Result};

use super::{Workspace, is_expression, misuse};
use crate::pictures::{self, Format};

const HEADING: &str = "# A session of the Whisk REPL.";

pub fn load(workspace: &mut Workspace, file: &str) -> Result<String> {
    let path = path(file);
    // A script that fails is the very one that will be mended and reloaded.
    if path.is_file() && !workspace.loaded.iter().any(|loaded| is_same_file(loaded, &path)) {
        workspace.loaded.push(path.clone());
    }
    workspace.session.run_file(&path, Mode::Interactive).map(|()| String::new())
}

pub fn reload(workspace: &mut Workspace, _: &str) -> Result<String> {
    if workspace.loaded.is_empty() && workspace.shared.rule_files().is_empty() {
        return Err(Error::new("no file has been loaded").with_help("`:load FILE` loads one"));
    }
    workspace.session.forget_imports();
    workspace.shared.rule_files().iter().try_for_each(|path| workspace.session.load_rules(path))?;
    workspace.loaded.iter().try_for_each(|path| workspace.session.run_file(path, Mode::Interactive))?;
    Ok(String::new())
}

pub fn save(workspace: &mut Workspace, file: &str) -> Result<String> {
    let (path, session) = (path(file), &workspace.session);
    let is_handwritten = || std::fs::read_to_string(&path).is_ok_and(|text| !text.starts_with(HEADING));
    if workspace.loaded.iter().any(|loaded| is_same_file(loaded, &path)) && is_handwritten() {
        let error = Error::new(format!("`{}` is a file that this session has loaded", path.display()));
        return Err(error.with_help("save under another name, so that it is kept as you wrote it"));
    }
    // A script cannot set options, so the command that replays it does.
    let switched_off = session.rules().switched_off().map(|name| format!("--without {name}"));
    let options =
        session.options().fast_math.then(|| "--fast-math".to_string()).into_iter().chain(switched_off);
    let command =
        ["whisk run".into()].into_iter().chain(options).chain([path.display().to_string()]).join(" ");
    write(&path, &format!("{HEADING} To replay it: {command}\n\n{}", session.transcript()))?;
    Ok(format!("saved; to replay it: {command}"))
}

pub fn egraph(workspace: &mut Workspace, argument: &str) -> Result<String> {
    let (call, picture) = split_picture(argument);
    let has_other_file =
        |(call, file): (&str, &str)| is_expression(call) && file.contains('.') && !is_expression(argument);
    if picture.is_none() && argument.rsplit_once(char::is_whitespace).is_some_and(has_other_file) {
        return Err(Error::new(
            "the format goes by the extension, which must be `.svg`, `.html`, `.dot` or `.json`",
        ));
    }
    if Format::of(&path(argument)).is_some() && picture.is_none() && !argument.contains(char::is_whitespace) {
        return Err(misuse("egraph"));
    }
    let rounds = workspace.session.egraphs(call)?;
    let Some((path, format)) = picture else { return Ok(pictures::summary(&rounds, workspace.paint)) };
    let picture = pictures::draw(call, &rounds, format, &workspace.session.interrupter())?;
    write(&path, &picture.text)?;
    Ok(format!("wrote {}: {}", path.display(), picture.caption))
}

/// The call, and the file that follows it if there is one.
pub fn split_picture(argument: &str) -> (&str, Option<(PathBuf, Format)>) {
    let is_unescaped_blank =
        |&(position, c): &(usize, char)| c.is_whitespace() && !argument[..position].ends_with('\\');
    let start = match argument.strip_suffix('"') {
        Some(quoted) => quoted.rfind('"'),
        None => argument.char_indices().rfind(is_unescaped_blank).map(|(position, _)| position),
    };
    let (call, file) = argument.split_at(start.unwrap_or(argument.len()));
    match Format::of(&path(file.trim())).filter(|_| !call.is_empty() && !is_unfinished(call)) {
        Some(format) => (call.trim_end(), Some((path(file.trim()), format))),
        None => (argument, None),
    }
}

/// A path as a shell would take it: in quotes or with its spaces escaped, and with `~` for the home folder.
fn path(written: &str) -> PathBuf {
    let quoted = ['"', '\'']
        .into_iter()
        .find_map(|quote| written.strip_prefix(quote).map(|rest| rest.trim_end_matches(quote)));
    let escape = cfg!(unix).then_some('\\');
    let plain = quoted.map_or_else(|| rustyline::completion::unescape(written, escape), Into::into);
    let in_home = plain.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| plain.as_ref().into())
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

fn write(path: &Path, text: &str) -> Result<()> {
    replace(path, |file| file.write_all(text.as_bytes()))
        .map_err(|why| Error::new(format!("cannot write `{}`: {why}", path.display())))
}

//! What may follow the text before the cursor: completions, and the signature of the call that is open.

use itertools::Itertools;
use rustyline::completion::{FilenameCompleter, Pair};
use whisk::syntax::{Piece, PieceKind, pieces};

use super::vocabulary::Vocabulary;
use crate::commands::{self, Argument, COMMANDS, Command, SETTINGS};

/// Where the word that is completed starts, and the candidates for it.
type Completions = rustyline::Result<(usize, Vec<Pair>)>;

pub fn complete(vocabulary: &Vocabulary, before: &str) -> Completions {
    let Some(line) = before.trim_start().strip_prefix(':') else { return code(vocabulary, before) };
    let Some((name, argument)) = line.split_once(char::is_whitespace) else {
        return among(before, line, COMMANDS.iter().map(|command| command.name));
    };
    let (earlier, word) =
        argument.trim_start().rsplit_once(char::is_whitespace).unwrap_or(("", argument.trim_start()));
    let rules = || vocabulary.rules.iter().copied();
    let switches = || rules().chain(vocabulary.topics.iter().copied());
    match (Command::named(name).map_or(Argument::Nothing, |command| command.argument), earlier.trim()) {
        (Argument::File, _) => paths(before),
        (Argument::Topic, "") => {
            let others = COMMANDS
                .iter()
                .map(|command| command.name)
                .chain(SETTINGS.iter().map(|setting| setting.name));
            among(before, word.trim_start_matches(':'), vocabulary.names().chain(rules()).chain(others))
        }
        (Argument::Rules, "") => among(before, word, switches().chain(["on", "off"])),
        (Argument::Rules, "on" | "off") => among(before, word, switches()),
        (Argument::RuleAndCode, "") => among(before, word, rules()),
        (Argument::Setting, "") => among(before, word, SETTINGS.iter().map(|setting| setting.name)),
        (Argument::Setting, name) => {
            let named = SETTINGS.iter().filter(|setting| setting.name == name);
            among(before, word, named.flat_map(|setting| setting.words.iter().copied()))
        }
        (Argument::CodeAndFile, call) if commands::is_expression(call) => paths(before),
        (Argument::Code | Argument::RuleAndCode | Argument::CodeAndFile, _) => code(vocabulary, before),
        _ => Ok((0, vec![])),
    }
}

fn code(vocabulary: &Vocabulary, before: &str) -> Completions {
    if is_in_string(before) {
        return paths(before);
    }
    let is_in_path = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.');
    let path = &before[before.trim_end_matches(is_in_path).len()..];
    match path.rsplit("..").next().and_then(|path| path.rsplit_once('.')) {
        Some((record, word)) => among(before, word, vocabulary.fields(record).unwrap_or_default()),
        None => {
            // The parameters and variables of a function that is still being typed are in no session yet.
            let typed = pieces(before)
                .into_iter()
                .filter(|piece| piece.kind == PieceKind::Name && piece.range.end < before.len());
            let word = path.rsplit('.').next().unwrap_or(path);
            let mut names: Vec<&str> = vocabulary.names().collect();
            names.extend(typed.map(|piece| &before[piece.range]).skip(before.starts_with(':').into()));
            among(before, word, names)
        }
    }
}

fn is_in_string(before: &str) -> bool {
    let pieces = pieces(before);
    let quotes =
        pieces.iter().filter(|piece| piece.kind == PieceKind::Text && &before[piece.range.clone()] == "\"");
    quotes.count() % 2 == 1 && pieces.last().is_some_and(|piece| piece.kind == PieceKind::Text)
}

fn paths(before: &str) -> Completions {
    FilenameCompleter::new().complete_path(before, before.len())
}

/// The candidates that start with `word`, which is the end of `before`.
fn among(before: &str, word: &str, candidates: impl IntoIterator<Item = impl ToString>) -> Completions {
    let fitting = candidates
        .into_iter()
        .map(|candidate| candidate.to_string())
        .filter(|candidate| candidate.starts_with(word));
    let pairs =
        fitting.sorted().dedup().map(|candidate| Pair { display: candidate.clone(), replacement: candidate });
    Ok((before.len() - word.len(), pairs.collect()))
}

/// How the innermost open call is written, or else a command that has no argument yet.
pub fn signature(vocabulary: &Vocabulary, before: &str) -> Option<String> {
    if let Some(command) = before.strip_prefix(':').and_then(|line| Command::named(line.strip_suffix(' ')?)) {
        return Some(format!("{}: {}", command.usage(), command.summary));
    }
    let (pieces, mut open) = (pieces(before), vec![]);
    let text = |piece: &Piece| &before[piece.range.clone()];
    for (position, piece) in pieces.iter().enumerate() {
        match piece.kind {
            PieceKind::Opener => open.push(position),
            PieceKind::Closer => _ = open.pop(),
            _ => {}
        }
    }
    let callee = |position: usize| match &pieces[..=position] {
        [.., keyword, _, _] if matches!(text(keyword), "fn" | "rule") => None,
        [.., name, opener] if name.kind == PieceKind::Name && text(opener) == "(" => {
            vocabulary.signature(text(name))
        }
        _ => None,
    };
    open.into_iter().rev().take_while(|&position| text(&pieces[position]) != "{").find_map(callee)
}

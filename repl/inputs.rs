//! Cutting lines into inputs: a command, or statements that are complete.

use std::mem::take;

use whisk::syntax::{PieceKind, is_unfinished, pieces};

use crate::commands;

#[derive(Default)]
pub struct Input {
    pub text: String,
    /// Some of it was not UTF-8.
    pub is_garbled: bool,
}

impl Input {
    /// The part after the colon, if it is a command. `?NAME` needs none.
    pub fn command(&self) -> Option<&str> {
        let text = self.text.trim_start_matches('\u{feff}').trim();
        text.strip_prefix(':').or(text.starts_with('?').then_some(text))
    }
}

/// Takes time in proportion to the lines, however long an input gets.
#[derive(Default)]
pub struct Assembler {
    input: Input,
    /// A short text that needs what the input does: its open brackets, or an operator without its operand.
    unfinished: String,
    has_code: bool,
    has_if: bool,
}

impl Assembler {
    /// Takes a line with its end, and gives the inputs that it shows to be complete.
    pub fn push(&mut self, line: &[u8]) -> Vec<Input> {
        let text = String::from_utf8_lossy(line);
        let is_garbled = matches!(text, std::borrow::Cow::Owned(_));
        // The input will be refused whole, so its brackets should still be followed.
        let text = if is_garbled { text.replace('\u{fffd}', "_") } else { text.into() };
        let first = pieces(&text).first().map(|piece| &text[piece.range.clone()]);
        let starts_anew =
            first == Some(":") || (self.has_code && !self.needs_more() && first != Some("else"));
        let earlier = starts_anew.then(|| self.finish());
        self.input.text += &text;
        self.input.is_garbled |= is_garbled;
        let is_complete = match text.trim_start().strip_prefix(':').filter(|_| starts_anew) {
            Some(command) => self.follow(commands::code_in(command).unwrap_or("")) | !self.has_code,
            None => self.follow(&text) || (text.trim().is_empty() && !self.has_code),
        };
        earlier.into_iter().chain(is_complete.then(|| self.finish())).collect()
    }

    /// What is left, complete or not.
    pub fn finish(&mut self) -> Input {
        take(self).input
    }

    pub fn needs_more(&self) -> bool {
        !self.unfinished.is_empty()
    }

    /// How many brackets are open.
    pub fn depth(&self) -> usize {
        self.unfinished.matches(['(', '[', '{']).count()
    }

    /// Whether the input ends with this line. A comment waits for the function that it may describe, and an
    /// `if` for the `else` that may start the next line.
    fn follow(&mut self, line: &str) -> bool {
        let text = format!("{}\n{line}", self.unfinished);
        let (mut open, mut last) = (String::new(), "");
        for piece in pieces(&text).into_iter().filter(|piece| piece.kind != PieceKind::Comment) {
            last = &text[piece.range];
            match piece.kind {
                PieceKind::Opener => open += last,
                PieceKind::Closer => _ = open.pop(),
                PieceKind::Keyword => self.has_if |= last == "if",
                _ => {}
            }
        }
        self.has_code |= !last.is_empty();
        // A stray character must not end a block, or the rest of that would run as statements of its own.
        let is_in_block = self.unfinished.contains('{') && !line.contains('}');
        match is_unfinished(&text) {
            true => self.unfinished = if open.is_empty() { "_ +".into() } else { open },
            false if is_in_block => {}
            false => self.unfinished.clear(),
        }
        let may_take_else = self.has_if && last == "}" && self.input.command().is_none();
        self.has_code && !self.needs_more() && !may_take_else
    }
}

/// The inputs in a text from the editor, and what is left over.
pub fn assemble(text: &str) -> (Vec<Input>, Assembler) {
    let mut assembler = Assembler::default();
    let inputs = without_prompts(text)
        .split_inclusive('\n')
        .flat_map(|line| assembler.push(line.as_bytes()))
        .collect();
    (inputs, assembler)
}

/// Of a pasted transcript only what was typed: the lines after a prompt, and those that they need.
fn without_prompts(text: &str) -> String {
    if !text.trim_start().starts_with(crate::prompt::PROMPT) {
        return text.into();
    }
    let mut assembler = Assembler::default();
    let typed = |line: &str| {
        let typed = line
            .trim_start()
            .strip_prefix(crate::prompt::PROMPT)
            .or(assembler.needs_more().then_some(line))?;
        assembler.push(typed.as_bytes());
        Some(typed.to_string())
    };
    text.split_inclusive('\n').filter_map(typed).collect()
}

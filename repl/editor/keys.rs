//! The keys that lay out a block.
//!
//! A line is indented when its first character is typed, since only then is it known whether that closes a
//! bracket. So a line that brings its own indentation, as from a terminal that does not mark pastes, keeps it.

use rustyline::{
    Cmd, ConditionalEventHandler, Event, EventContext, KeyCode, KeyEvent, Modifiers, RepeatCount,
};

use crate::inputs::assemble;

const INDENT: &str = "    ";

pub struct Layout;

impl ConditionalEventHandler for Layout {
    /// `None` lets the key do what it usually does.
    fn handle(&self, event: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        let before = &context.line()[..context.pos()];
        let line = before.rsplit_once('\n').map(|(_, line)| line);
        match *event.get(0)? {
            KeyEvent(KeyCode::Enter, Modifiers::ALT) => Some(Cmd::Newline),
            KeyEvent(KeyCode::Tab, Modifiers::NONE) if line?.trim().is_empty() => {
                Some(Cmd::Insert(1, INDENT.into()))
            }
            KeyEvent(KeyCode::Char(first), Modifiers::NONE) if first != ' ' && line?.is_empty() => {
                let depth =
                    assemble(before).1.depth().saturating_sub(matches!(first, ')' | ']' | '}').into());
                Some(Cmd::Insert(1, format!("{}{first}", INDENT.repeat(depth))))
            }
            _ => None,
        }
    }
}

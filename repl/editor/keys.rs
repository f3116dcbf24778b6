//! The keys that indent.

use rustyline::history::DefaultHistory;
use rustyline::{
    Cmd, ConditionalEventHandler, Editor, Event, EventContext, EventHandler, Helper, KeyCode, KeyEvent,
    Modifiers, Movement, RepeatCount,
};

use crate::inputs::assemble;

const INDENT: &str = "    ";

pub fn bind(editor: &mut Editor<impl Helper, DefaultHistory>) {
    let keys = [
        (KeyEvent(KeyCode::Enter, Modifiers::NONE), Key(enter)),
        (KeyEvent(KeyCode::Enter, Modifiers::ALT), Key(|before, _| Some(new_line(before)))),
        (KeyEvent(KeyCode::Tab, Modifiers::NONE), Key(tab)),
        (KeyEvent::from('}'), Key(closing_brace)),
    ];
    keys.into_iter().for_each(|(key, handler)| {
        _ = editor.bind_sequence(key, EventHandler::Conditional(Box::new(handler)))
    });
}

/// Gets the text before the cursor and the whole text. `None` lets the key do what it usually does.
struct Key(fn(&str, &str) -> Option<Cmd>);

impl ConditionalEventHandler for Key {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        self.0(&context.line()[..context.pos()], context.line())
    }
}

fn enter(before: &str, whole: &str) -> Option<Cmd> {
    assemble(whole).1.needs_more().then(|| new_line(before))
}

fn new_line(before: &str) -> Cmd {
    Cmd::Insert(1, format!("\n{}", INDENT.repeat(assemble(before).1.depth())))
}

fn tab(before: &str, _: &str) -> Option<Cmd> {
    indentation(before).map(|_| Cmd::Insert(1, INDENT.into()))
}

fn closing_brace(before: &str, _: &str) -> Option<Cmd> {
    let steps_back = Movement::BackwardChar(INDENT.len() as RepeatCount);
    indentation(before)?.ends_with(INDENT).then(|| Cmd::Replace(steps_back, Some("}".into())))
}

/// The last line, if it is blank and not the first.
fn indentation(before: &str) -> Option<&str> {
    before.rsplit_once('\n').map(|(_, last)| last).filter(|last| last.trim().is_empty())
}

//! Errors and warnings on the terminal, through ariadne.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};

use ariadne::{Color, Config, Fmt, IndexType, Label, Report, ReportKind};
use clap::ColorChoice;
use whisk::diagnostic::{Cause, Error, Result, Sources, Span};
use whisk::session::Session;

/// A longer line is quoted only around the place at fault.
const LONGEST_LINE: usize = 400;

pub struct Reporter {
    color: bool,
}

impl Reporter {
    pub fn new(choice: ColorChoice) -> Reporter {
        Reporter { color: crate::style::Paint::new(choice, io::stderr().is_terminal()).is_on }
    }

    /// Reports a session's warnings and an outcome, and returns the exit status for it.
    pub fn conclude(&self, session: &mut Session, outcome: Result<()>) -> u8 {
        for warning in session.take_warnings() {
            self.write("warning:", Color::Yellow, &warning, session.sources());
        }
        outcome.map_or_else(|error| self.fail(&error, session.sources()), |()| 0)
    }

    pub fn fail(&self, error: &Error, sources: &Sources) -> u8 {
        match error.cause {
            Cause::ClosedOutput => return 0,
            Cause::Internal => self.error(
                &error.clone().with_help("this is a bug in Whisk; please report it with the program"),
                sources,
            ),
            _ => self.error(error, sources),
        }
        match error.cause {
            Cause::Usage => 2,
            Cause::Interrupted => crate::interrupts::STATUS,
            _ => 1,
        }
    }

    fn error(&self, error: &Error, sources: &Sources) {
        self.write("error:", Color::Red, error, sources);
    }

    fn write(&self, heading: &str, color: Color, error: &Error, sources: &Sources) {
        let mut text = format!("{} {}\n", heading.fg(self.color.then_some(color)), error.message);
        if let Some(span) = error.span.filter(|span| !span.is_built_in()) {
            let brief = || format!("  at {}: {}\n", sources.place(span), excerpt(span, sources));
            text += &self.quotation(error, span, sources).unwrap_or_else(brief);
        }
        for caller in &error.callers {
            _ = writeln!(
                text,
                "  in {}, called at {}: {}",
                caller.function,
                sources.place(caller.span),
                excerpt(caller.span, sources)
            );
        }
        error.help.iter().for_each(|help| _ = writeln!(text, "help: {help}"));
        // There is nowhere left to report a failure to write to the standard error.
        _ = io::stderr().write_all(text.as_bytes());
    }

    /// The lines at fault, without ariadne's heading, which it colours even when told not to.
    fn quotation(&self, error: &Error, span: Span, sources: &Sources) -> Option<String> {
        if !is_quotable(span, sources) {
            return None;
        }
        let located = |span: Span| (sources.get(span.source).name.clone(), first_line(span, sources).range());
        let others = || error.labels.iter().filter(|label| is_quotable(label.span, sources));
        let is_labelled = others().any(|label| label.span == span);
        let report = Report::build(ReportKind::Error, located(span))
            .with_config(Config::default().with_color(self.color).with_index_type(IndexType::Byte))
            .with_labels(
                (!is_labelled).then(|| Label::new(located(span)).with_color(Color::Red).with_message("here")),
            )
            .with_labels(others().map(|label| {
                Label::new(located(label.span)).with_color(Color::Blue).with_message(&label.text)
            }));
        let quoted = others().map(|label| label.span).chain([span]).map(|span| sources.get(span.source));
        let texts = ariadne::sources(quoted.map(|source| (source.name.clone(), source.text.as_str())));
        let mut text = vec![];
        report.finish().write(texts, &mut text).ok()?;
        Some(String::from_utf8_lossy(&text).split_once('\n')?.1.into())
    }
}

/// The part of a span that lies on its first line, which is at least one character if there is one.
fn first_line(span: Span, sources: &Sources) -> Span {
    let text = &sources.get(span.source).text[span.range()];
    Span { end: span.start + text.find(['\r', '\n']).unwrap_or(text.len()) as u32, ..span }
}

fn is_quotable(span: Span, sources: &Sources) -> bool {
    !span.is_built_in() && {
        let (before, after) = sources.get(span.source).text.split_at(span.start as usize);
        before.rsplit('\n').next().unwrap_or("").len() + after.lines().next().unwrap_or("").len()
            <= LONGEST_LINE
    }
}

fn excerpt(span: Span, sources: &Sources) -> String {
    let text = &sources.get(span.source).text[first_line(span, sources).range()];
    format!("{text:.60}{}", if text.chars().nth(60).is_some() { "…" } else { "" })
}

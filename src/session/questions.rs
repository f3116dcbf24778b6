//! Questions about the optimizer's work on a call: why it gave this program, and what that took.
//!
//! Each compiles the call again with an observer, which changes nothing in the result.

use std::time::{Duration, Instant};

use super::queries::Subject;
use super::{Compiled, Engine, Options, Session};
use crate::codegen::Executable;
use crate::diagnostic::{Error, Result};
use crate::inspect::{Counts, Reason, RoundView, as_whisk, obstacle, reasons};
use crate::optimize::trace::{History, Observer, Profile, Round};
use crate::optimize::{Report, Stop};
use crate::schedule::schedule;
use crate::syntax::ast::Name;

/// A program before rewriting and after it.
pub struct Comparison {
    pub programs: [String; 2],
    pub counts: [Counts; 2],
    pub report: Report,
}

pub struct Explanation {
    pub reasons: Vec<Reason>,
    /// What they lead to, as Whisk.
    pub program: String,
    pub report: Report,
}

pub enum Verdict {
    /// The rule is among the reasons for the program after all.
    Applied(Vec<Reason>),
    /// What stopped it, in words.
    Stopped(String),
}

pub struct CompileProfile {
    pub stages: [(&'static str, Duration); 4],
    pub optimizer: Profile,
    pub report: Report,
}

impl Session {
    /// The program for `call` as it is written, and as it runs.
    pub fn compare(&mut self, call: &str) -> Result<Comparison> {
        self.enter(|session| {
            let subject = session.subject(call)?;
            let lowered = session.lower(&subject)?;
            let (signature, source) = (subject.signature(&lowered), schedule(&lowered.program));
            let Compiled { plan, report, .. } = session.compile(lowered.program)?;
            let plans = [&source, &plan];
            Ok(Comparison {
                programs: plans.map(|plan| as_whisk(plan, &signature)),
                counts: plans.map(Counts::of),
                report,
            })
        })
    }

    /// The rules that lead from `call` as it is written to the program that runs.
    pub fn why(&mut self, call: &str) -> Result<Explanation> {
        self.enter(|session| {
            let subject = session.optimized_subject(call)?;
            let (program, report, mut rounds) = session.history(&subject, None)?;
            Ok(Explanation { reasons: reasons(&mut rounds, &session.rules), program, report })
        })
    }

    /// What kept a rule from changing `call`.
    pub fn why_not(&mut self, rule: &str, call: &str) -> Result<Verdict> {
        self.enter(|session| {
            let unknown = || {
                let names = session.rules.iter().map(|rule| rule.name().as_str());
                Error::new(format!("there is no rule `{rule:.40}`")).with_suggestion(rule, names)
            };
            let rule = session.rules.get(rule).ok_or_else(unknown)?.clone();
            let (name, subject) = (rule.name(), session.optimized_subject(call)?);
            if !session.rules.is_on(&rule) {
                return Ok(Verdict::Stopped(format!(
                    "it is switched off; `:rules on {name}` switches it on"
                )));
            }
            let (_, report, mut rounds) = session.history(&subject, Some(name))?;
            let uses = session.uses(name, &mut rounds);
            if !uses.is_empty() {
                return Ok(Verdict::Applied(uses));
            }
            let needs_fast = session.needs_fast(name, &subject, &report)?;
            let obstacle = needs_fast.or_else(|| obstacle(&mut rounds, &rule, &session.rules));
            Ok(Verdict::Stopped(obstacle.unwrap_or_else(|| {
                let sought = rule.documentation(&session.sources).replace('\n', "\n  ");
                match report.stop {
                    Stop::Saturated => {
                        format!("no match: no part of the program has the form that it needs\n  {sought}")
                    }
                    limit => format!(
                        "limit hit: it had found no match when saturation ended ({limit})\n  {sought}"
                    ),
                }
            })))
        })
    }

    /// The e-graph of each round, after each iteration.
    pub fn egraphs(&mut self, call: &str) -> Result<Vec<RoundView>> {
        self.enter(|session| {
            let subject = session.optimized_subject(call)?;
            Ok(session.history(&subject, None)?.2.iter().map(RoundView::of).collect())
        })
    }

    /// Where the time to compile `call` goes, once the built-in rules that it needs have been loaded.
    pub fn profile(&mut self, call: &str) -> Result<CompileProfile> {
        self.enter(|session| {
            let subject = session.subject(call)?;
            session.with_options(session.options, |session| session.profiled(&subject))?;
            session.profiled(&subject)
        })
    }

    fn profiled(&self, subject: &Subject) -> Result<CompileProfile> {
        let mut start = Instant::now();
        let mut lap = |stage| (stage, std::mem::replace(&mut start, Instant::now()).elapsed());
        let mut observer = Observer { profile: Some(Profile::default()), history: None };
        let (lowered, lowering) = (self.lower(subject)?, lap("lower"));
        let ((program, report), optimizing) =
            (self.optimized(lowered.program, &mut observer)?, lap("optimize"));
        let (plan, scheduling) = (schedule(&program), lap("schedule"));
        let (_code, generating) = (Executable::new(&plan, &self.host, None)?, lap("generate code"));
        let optimizer = observer.profile.unwrap_or_default();
        Ok(CompileProfile { stages: [lowering, optimizing, scheduling, generating], optimizer, report })
    }

    fn optimized_subject(&mut self, call: &str) -> Result<Subject> {
        match self.options.engine {
            Engine::Optimized => self.subject(call),
            _ => {
                Err(Error::new("rewriting is off, so no rule applies")
                    .with_help("`:set opt on` switches it on"))
            }
        }
    }

    fn history(&self, subject: &Subject, suspect: Option<Name>) -> Result<(String, Report, Vec<Round>)> {
        let mut observer = Observer { history: Some(History { suspect, rounds: vec![] }), profile: None };
        let lowered = self.lower(subject)?;
        let signature = subject.signature(&lowered);
        let (program, report) = self.optimized(lowered.program, &mut observer)?;
        Ok((as_whisk(&schedule(&program), &signature), report, observer.history.unwrap_or_default().rounds))
    }

    fn uses(&self, rule: Name, rounds: &mut [Round]) -> Vec<Reason> {
        reasons(rounds, &self.rules).into_iter().filter(|reason| reason.rule == rule).collect()
    }

    /// Any rule may wait for fast math, not only a `fast rule`, so this simply tries.
    fn needs_fast(&mut self, rule: Name, subject: &Subject, strict: &Report) -> Result<Option<String>> {
        if self.options.fast_math || strict.fired.contains_key(&rule) {
            return Ok(None);
        }
        let options = Options { fast_math: true, ..self.options };
        let (_, fast, _) = self.with_options(options, |session| session.history(subject, None))?;
        let advice = "needs `fast`: it applies only where floats may be treated as real numbers\n  \
                      write `fast fn`, or try `:set fast-math on`";
        Ok(fast.fired.contains_key(&rule).then(|| advice.into()))
    }
}

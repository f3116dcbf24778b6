//! The compiler's plan, from a lowered program to its results.

use std::sync::PoisonError;

use super::{Engine, Session};
use crate::codegen::Executable;
use crate::diagnostic::{Cause, Error, Result};
use crate::interpret::Interpreter;
use crate::ir::{Op, Program, Site, verify};
use crate::lower::Settings;
use crate::optimize::trace::Observer;
use crate::optimize::{Report, Setup, optimize};
use crate::runtime::{Routine, Value};
use crate::schedule::{Plan, schedule};

/// A program as it is handed to code generation.
pub struct Compiled {
    pub program: Program,
    pub report: Report,
    pub plan: Plan,
}

/// A program that is ready to be called.
pub(super) struct Runnable {
    program: Program,
    /// `None` if it is interpreted.
    code: Option<Executable>,
}

impl Session {
    pub(super) fn compile(&self, lowered: Program) -> Result<Compiled> {
        let (program, report) = self.optimized(lowered, &mut Observer::default())?;
        let plan = schedule(&program);
        Ok(Compiled { program, report, plan })
    }

    pub(super) fn optimized(&self, lowered: Program, observer: &mut Observer) -> Result<(Program, Report)> {
        let program = verified("lowering", lowered)?;
        let (program, report) = match self.options.engine {
            Engine::Optimized => optimize(program, self.setup(), observer)?,
            Engine::Unoptimized | Engine::Interpreter => Report::unoptimized(program),
        };
        let mut fired = self.fired.lock().unwrap_or_else(PoisonError::into_inner);
        report.fired.iter().for_each(|(&rule, count)| *fired.entry(rule).or_default() += count);
        Ok((verified("optimization", program)?, report))
    }

    pub(super) fn setup(&self) -> Setup<'_> {
        Setup { rules: &self.rules, limits: self.limits, host: &self.host }
    }

    pub(super) fn prepare(&self, lowered: Program, interprets: bool) -> Result<Runnable> {
        if interprets || self.options.engine == Engine::Interpreter {
            return Ok(Runnable { program: verified("lowering", lowered)?, code: None });
        }
        let Compiled { program, plan, .. } = self.compile(lowered)?;
        Ok(Runnable { code: Some(Executable::new(&plan, &self.host, None)?), program })
    }

    pub(super) fn call(
        &self,
        Runnable { program, code }: &Runnable,
        arguments: Vec<Value>,
    ) -> Result<Vec<Value>> {
        let results = match code {
            Some(code) => code.call(arguments),
            None => Interpreter::new(&program.functions, &self.host).call(Program::ENTRY, arguments),
        };
        let results = results.map_err(|failure| Site::locate(&program.sites, failure))?;
        // A routine that cannot be stopped has run to its end, but an interrupted statement must change nothing.
        self.host.interrupter.poll().map(|()| results)
    }

    pub(super) fn settings(&self) -> Settings<'_> {
        let optimizes = self.options.engine == Engine::Optimized;
        Settings {
            fast_math: self.options.fast_math,
            keep_errors: !optimizes,
            watched: if optimizes { self.rules.watched() } else { &[] },
            calls: Some(&self.calls),
        }
    }
}

/// Whether interpreting is quicker than compiling: there is no loop or call, and nothing that the
/// interpreter would copy where compiled code would not.
pub(super) fn is_trivial(program: &Program) -> bool {
    let entry = program.function(Program::ENTRY);
    let is_row = |id| entry.graph[id].op == Op::Get && entry.graph.ty(id).is_array();
    entry.graph.ids().all(|id| match entry.graph[id].op {
        Op::Map(..) | Op::Loop(..) | Op::Call(_) | Op::Routine(Routine::Append) => false,
        Op::Bundle => !entry.graph[id].args.iter().copied().any(is_row),
        _ => true,
    })
}

fn verified(stage: &str, program: Program) -> Result<Program> {
    verify(&program)
        .map_err(|fault| Error::of(Cause::Internal, format!("{stage} made a malformed program: {fault}")))?;
    Ok(program)
}

//! Questions about a call: what it compiles to, and how long it takes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Compiled, Engine, Mode, Options, Session};
use crate::codegen::{Executable, Listing};
use crate::diagnostic::{Error, Result, Span};
use crate::inspect::{Signature, as_whisk};
use crate::lower::{
    Callable, Data, Lowered, Tree, annotated_type, describe_built_in, lower_call, lower_statement,
};
use crate::runtime::{Array, Scalar, Ty, Value};
use crate::schedule::schedule;
use crate::syntax::ast::{Expr, ExprKind, Function, Item, Name, Parameter};

/// A form in which to show a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Stage {
    /// The extracted program, as Whisk
    #[default]
    Opt,
    /// The program before rewriting, as Whisk
    Source,
    /// The extracted graph
    Ir,
    /// Cranelift's IR
    Clif,
    /// Machine code
    Asm,
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// From the parsed function to callable code.
    pub compile: Duration,
    pub least: Duration,
    pub median: Duration,
    pub runs: usize,
}

/// A call whose arguments have been evaluated, or any other expression.
pub(super) enum Subject {
    Call { callee: Data, arguments: Vec<(Name, Data)>, span: Span },
    Expression(Expr),
}

impl Session {
    /// Shows the function in `call`, such as `f(x, 3)`, compiled for the types of those arguments.
    pub fn show(&mut self, call: &str, stage: Stage) -> Result<String> {
        self.enter(|session| {
            let subject = session.subject(call)?;
            let lowered = session.lower(&subject)?;
            let signature = subject.signature(&lowered);
            if stage == Stage::Source {
                return Ok(as_whisk(&schedule(&lowered.program), &signature));
            }
            let Compiled { program, plan, .. } = session.compile(lowered.program)?;
            let listing = |listing| {
                Ok(std::mem::take(&mut Executable::new(&plan, &session.host, Some(listing))?.listing))
            };
            match stage {
                Stage::Opt | Stage::Source => Ok(as_whisk(&plan, &signature)),
                Stage::Ir => Ok(program.to_string()),
                Stage::Clif => listing(Listing::Clif),
                Stage::Asm => listing(Listing::Assembly),
            }
        })
    }

    /// Compiles the function in `call` for the types of those arguments, as `whisk show --json` does.
    pub fn inspect(&mut self, call: &str) -> Result<super::Function> {
        self.enter(|session| session.subject(call).and_then(|subject| session.function_of(&subject)))
    }

    /// The counts that `whisk show --json` prints.
    pub fn report(&mut self, call: &str) -> Result<serde_json::Value> {
        Ok(self.inspect(call)?.report())
    }

    /// Times `call` for about as long as `budget`, and at least three times.
    pub fn bench(&mut self, call: &str, budget: Duration) -> Result<Timing> {
        let call = self.latest_call(call).unwrap_or(call.into());
        self.enter(|session| session.subject(&call).and_then(|subject| session.timed(&subject, budget)))
    }

    /// The same, and then with the same arguments but without rewriting.
    pub fn bench_with_baseline(&mut self, call: &str, budget: Duration) -> Result<[Timing; 2]> {
        self.enter(|session| {
            let (subject, plain) =
                (session.subject(call)?, Options { engine: Engine::Unoptimized, ..session.options });
            Ok([
                session.timed(&subject, budget)?,
                session.with_options(plain, |session| session.timed(&subject, budget))?,
            ])
        })
    }

    /// For the name of a function: its latest call as that was written, if it can be made again from here.
    pub fn latest_call(&mut self, name: &str) -> Option<String> {
        let held =
            self.globals.variables.get(&Name::from(name)).map(|data| self.definition(data.as_ref().ok()?));
        let function = held.unwrap_or_else(|| self.globals.functions.get(&Name::from(name)).cloned())?;
        let call = self.calls.latest(&function).filter(|call| !call.span.is_built_in())?;
        let text = self.sources.get(call.span.source).text[call.span.range()].to_string();
        let is_callable = text.strip_prefix(name)?.starts_with('(') && self.type_of(&text).is_ok();
        (is_callable && self.calls.latest(&function)?.arguments == call.arguments).then_some(text)
    }

    fn timed(&self, subject: &Subject, budget: Duration) -> Result<Timing> {
        const MOST_RUNS: usize = 100_000;
        let start = Instant::now();
        let Lowered { program, inputs, .. } = self.lower(subject)?;
        let runnable = self.prepare(program, false)?;
        let (compile, mut times) = (start.elapsed(), vec![]);
        while times.len() < 3 || (start.elapsed() < compile + budget && times.len() < MOST_RUNS) {
            self.host.interrupter.poll()?;
            let arguments = inputs.iter().flat_map(|input| input.values(&self.globals)).cloned().collect();
            let start = Instant::now();
            self.call(&runnable, arguments)?;
            times.push(start.elapsed());
        }
        times.sort();
        Ok(Timing { compile, least: times[0], median: times[times.len() / 2], runs: times.len() })
    }

    /// The documentation of a function, a built-in or a rule.
    pub fn describe(&self, name: &str) -> Option<String> {
        let function = self.globals.functions.get_key_value(&Name::from(name)).map(|(&name, function)| {
            format!("{}\n{}", super::state::heading(name, function), function.description)
                .trim_end()
                .to_string()
        });
        function
            .or_else(|| describe_built_in(name))
            .or_else(|| self.rules.get(name).map(|rule| rule.documentation(&self.sources)))
    }

    pub(super) fn parse_expression(&mut self, name: &str, text: &str) -> Result<Expr> {
        match <[Item; 1]>::try_from(self.parse(name, text)?) {
            Ok([Item::Statement(expr)]) => Ok(expr),
            _ => Err(Error::new(format!("`{text:.60}` is not one expression"))),
        }
    }

    pub(super) fn subject(&mut self, text: &str) -> Result<Subject> {
        let expr = self.parse_expression("<call>", text)?;
        let (callee, given) = match &expr.kind {
            ExprKind::Call(call)
                if call.named.is_empty() && matches!(call.callee.kind, ExprKind::Name(_)) =>
            {
                (&call.callee, Some(&call.arguments))
            }
            ExprKind::Name(_) => (&expr, None),
            _ => return Ok(Subject::Expression(expr)),
        };
        let callee = self.evaluate(callee, Mode::Interactive, &[])?;
        let Some(function) = self.definition(&callee) else { return Ok(Subject::Expression(expr)) };
        let values: Vec<Data> = match given {
            Some(given) => given
                .iter()
                .map(|argument| self.evaluate(argument, Mode::Interactive, &[]))
                .collect::<Result<_>>()?,
            None => self.examples(&function).map_err(|error| error.or_at(expr.span))?,
        };
        let names = function
            .parameters
            .iter()
            .map(|parameter| parameter.name.name)
            .chain(std::iter::repeat("_".into()));
        // A name is no new call: the one that it stands for stays the latest.
        let span =
            self.calls.latest(&function).filter(|_| given.is_none()).map_or(expr.span, |call| call.span);
        Ok(Subject::Call { callee, arguments: names.zip(values).collect(), span })
    }

    /// The user's function that a value is.
    pub(super) fn definition(&self, callee: &Data) -> Option<Arc<Function>> {
        match callee {
            Tree::Function(Callable::Named(name), _) => Some(self.globals.functions[name].clone()),
            Tree::Function(Callable::Lambda(lambda), _) => Some(lambda.function.clone()),
            _ => None,
        }
    }

    /// Arguments of the types that a function is annotated with, or else was last called with.
    fn examples(&self, function: &Function) -> Result<Vec<Data>> {
        let called = self.calls.latest(function);
        let argument = |(position, parameter): (usize, &Parameter)| match (&parameter.annotation, &called) {
            (Some(annotation), _) => example(annotated_type(annotation)?).map(Tree::Leaf),
            (None, Some(call)) => call.arguments[position].try_map(&mut |&ty| example(ty)),
            (None, None) => Err(Error::new(format!("the type of `{}` is not known", parameter.name.name))
                .with_help("write a call with arguments")),
        };
        function.parameters.iter().enumerate().map(argument).collect()
    }

    pub(super) fn lower(&self, subject: &Subject) -> Result<Lowered> {
        match subject {
            Subject::Call { callee, arguments, span } => {
                lower_call(&self.globals, self.settings(), callee, arguments, *span)
            }
            Subject::Expression(expr) => lower_statement(&self.globals, self.settings(), expr),
        }
    }
}

impl Subject {
    pub(super) fn signature(&self, lowered: &Lowered) -> Signature {
        let parameters = match self {
            Subject::Call { arguments, .. } => {
                arguments.iter().map(|(name, data)| (*name, data.map(Value::ty))).collect()
            }
            Subject::Expression(_) => vec![],
        };
        Signature { parameters, result: lowered.value.clone() }
    }
}

/// A zero, or an empty array.
pub(super) fn example(ty: Ty) -> Result<Value> {
    Ok(if ty.is_array() {
        Array::zeros(ty.kind, &vec![0; ty.rank()])?.into()
    } else {
        Scalar::zero(ty.kind).into()
    })
}

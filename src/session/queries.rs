//! Questions about a call: what it compiles to, and how long it takes.

use std::time::{Duration, Instant};

use super::{Compiled, Mode, Session};
use crate::codegen::{Executable, Listing};
use crate::diagnostic::{Error, Result, Span};
use crate::inspect::{Counts, Signature, as_whisk};
use crate::lower::{
    Callable, Data, Lowered, Tree, annotated_type, describe_built_in, lower_call, lower_statement,
};
use crate::runtime::{Array, Scalar, Value};
use crate::schedule::schedule;
use crate::syntax::ast::{Expr, ExprKind, Function, Item, Name};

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
enum Subject {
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

    /// The program that code generation gets for `call`, and how long compiling it takes in all.
    pub fn inspect(&mut self, call: &str) -> Result<(Compiled, Duration)> {
        self.enter(|session| {
            let (subject, start) = (session.subject(call)?, Instant::now());
            let compiled = session.compile(session.lower(&subject)?.program)?;
            Executable::new(&compiled.plan, &session.host, None)?;
            Ok((compiled, start.elapsed()))
        })
    }

    /// The counts that `whisk show --json` prints.
    pub fn report(&mut self, call: &str) -> Result<serde_json::Value> {
        let (compiled, time) = self.inspect(call)?;
        Ok(Counts::of(&compiled.plan).to_json(&compiled.report, time))
    }

    /// Times `call` for about as long as `budget`, and at least three times.
    pub fn bench(&mut self, call: &str, budget: Duration) -> Result<Timing> {
        const MOST_RUNS: usize = 100_000;
        self.enter(|session| {
            let (subject, start) = (session.subject(call)?, Instant::now());
            let Lowered { program, inputs, .. } = session.lower(&subject)?;
            let runnable = session.prepare(program, false)?;
            let (compile, mut times) = (start.elapsed(), vec![]);
            while times.len() < 3 || (start.elapsed() < compile + budget && times.len() < MOST_RUNS) {
                let arguments =
                    inputs.iter().flat_map(|input| input.values(&session.globals)).cloned().collect();
                let start = Instant::now();
                session.call(&runnable, arguments)?;
                times.push(start.elapsed());
            }
            times.sort();
            Ok(Timing { compile, least: times[0], median: times[times.len() / 2], runs: times.len() })
        })
    }

    /// The documentation of a function, a built-in or a rule.
    pub fn describe(&self, name: &str) -> Option<String> {
        let function = self.globals.functions.get(&Name::from(name)).map(|function| {
            let text = &self.sources.get(function.span.source).text
                [function.span.start as usize..function.body.span.start as usize];
            format!("{}\n{}", text.trim_end_matches([' ', '=', '\n']), function.description)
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

    fn subject(&mut self, text: &str) -> Result<Subject> {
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
        let function = match &callee {
            Tree::Function(Callable::Named(name), _) => self.globals.functions[name].clone(),
            Tree::Function(Callable::Lambda(lambda), _) => lambda.function.clone(),
            _ => return Ok(Subject::Expression(expr)),
        };
        let values: Vec<Data> = match given {
            Some(given) => given
                .iter()
                .map(|argument| self.evaluate(argument, Mode::Interactive, &[]))
                .collect::<Result<_>>()?,
            None => examples(&function).map_err(|error| error.or_at(expr.span))?,
        };
        let names = function
            .parameters
            .iter()
            .map(|parameter| parameter.name.name)
            .chain(std::iter::repeat("_".into()));
        Ok(Subject::Call { callee, arguments: names.zip(values).collect(), span: expr.span })
    }

    fn lower(&self, subject: &Subject) -> Result<Lowered> {
        match subject {
            Subject::Call { callee, arguments, span } => {
                lower_call(&self.globals, self.settings(), callee, arguments, *span)
            }
            Subject::Expression(expr) => lower_statement(&self.globals, self.settings(), expr),
        }
    }
}

impl Subject {
    fn signature(&self, lowered: &Lowered) -> Signature {
        let parameters = match self {
            Subject::Call { arguments, .. } => {
                arguments.iter().map(|(name, data)| (*name, data.map(Value::ty))).collect()
            }
            Subject::Expression(_) => vec![],
        };
        Signature { parameters, result: lowered.value.clone() }
    }
}

/// Arguments of the types that a function is annotated with.
fn examples(function: &Function) -> Result<Vec<Data>> {
    let example = |parameter: &crate::syntax::ast::Parameter| {
        let missing = || {
            Error::new(format!("the type of `{}` is not known", parameter.name.name))
                .with_help("write a call with arguments")
        };
        let ty = annotated_type(parameter.annotation.as_ref().ok_or_else(missing)?)?;
        Ok(Tree::Leaf(if ty.is_array() {
            Array::zeros(ty.kind, &vec![0; ty.rank()])?.into()
        } else {
            Scalar::zero(ty.kind).into()
        }))
    };
    function.parameters.iter().map(example).collect()
}

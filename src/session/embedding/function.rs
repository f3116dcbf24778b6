//! A function that is compiled once and called from Rust.

use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::value::Loans;
use super::{Type, Value, misuse};
use crate::codegen::Executable;
use crate::diagnostic::{Error, Result};
use crate::inspect::{Counts, Signature, as_whisk};
use crate::interpret::Interpreter;
use crate::ir::{Program, Site, Weight};
use crate::lower::Lowered;
use crate::runtime::{self, Failure, Host, Loan, guest};
use crate::session::queries::Subject;
use crate::session::{Compiled, Engine, Mode, Session};
use crate::syntax::ast::Name;

/// A function that [`Session::function`] has compiled for one list of types.
///
/// It is `Send` and `Sync`, and may outlive its session. It keeps the values that the top-level
/// variables had when it was compiled, and later definitions do not change it.
pub struct Function {
    signature: Signature,
    /// The leaves of what the function captured and of the variables that it reads.
    captured: Vec<runtime::Value>,
    compiled: Compiled,
    /// `None` if it is interpreted.
    code: Option<Executable>,
    compile_time: Duration,
    has_effects: bool,
    host: Arc<Host>,
    pool: Arc<rayon::ThreadPool>,
}

impl Session {
    /// Compiles a function for arguments of these types. `function` is its name, or any other expression
    /// whose value is a function.
    ///
    /// ```
    /// use whisk::{Session, Type};
    ///
    /// let mut session = Session::new(Default::default(), std::io::sink())?;
    /// let scale = session.function("|x, k| k * x", &[Type::floats(1), Type::FLOAT])?;
    /// assert_eq!(scale.call(&[(&[1.0, 2.0]).into(), 3.0.into()])?.floats()?, [3.0, 6.0]);
    /// # Ok::<(), whisk::Error>(())
    /// ```
    pub fn function(&mut self, function: &str, parameters: &[Type]) -> Result<Function> {
        self.enter(|session| {
            let expression = session.parse_expression("<function>", function)?;
            let callee = session.evaluate(&expression, Mode::Interactive, &[])?;
            let written = session.definition(&callee);
            let argument = |(position, ty): (usize, &Type)| {
                let parameter = written.as_ref().and_then(|function| function.parameters.get(position));
                let name = parameter.map_or_else(|| format!("x{}", position + 1).into(), |p| p.name.name);
                Ok((name, ty.example()?))
            };
            let arguments = parameters.iter().enumerate().map(argument).collect::<Result<_>>()?;
            session.function_of(&Subject::Call { callee, arguments, span: expression.span })
        })
    }

    pub(in crate::session) fn function_of(&self, subject: &Subject) -> Result<Function> {
        let (start, lowered) = (Instant::now(), self.lower(subject)?);
        let (signature, Lowered { program, inputs, .. }) = (subject.signature(&lowered), lowered);
        let leaves = inputs.iter().flat_map(|input| input.values(&self.globals));
        let given = signature.parameters.iter().flat_map(|(_, ty)| ty.leaves()).count();
        let compiled = self.compile(program)?;
        let code = (self.options.engine != Engine::Interpreter)
            .then(|| Executable::new(&compiled.plan, &self.host, None))
            .transpose()?;
        let functions = &compiled.program.functions;
        Ok(Function {
            signature,
            captured: leaves.skip(given).cloned().collect(),
            has_effects: functions.iter().any(|f| f.graph.info(f.root).weight == Weight::Effect),
            compiled,
            code,
            compile_time: start.elapsed(),
            host: self.host.clone(),
            pool: self.pool.clone(),
        })
    }
}

impl Function {
    /// Runs the function on arguments of the types that it was compiled for.
    ///
    /// A borrowed slice is read where it lies. It is copied only if the function writes to that
    /// parameter or returns a part of it, so the caller's memory never changes.
    pub fn call(&self, arguments: &[Value]) -> Result<Value<'static>> {
        let results = self.run_on_enough_stack(arguments);
        let flushed = if self.has_effects { self.host.write(|output| output.flush()) } else { Ok(()) };
        let results = results.map_err(|failure| Site::locate(&self.compiled.program.sites, failure))?;
        flushed?;
        Value::from_leaves(&self.signature.result, &mut results.into_iter())
    }

    pub fn result_type(&self) -> Type {
        Type(self.signature.result.clone())
    }

    /// The extracted program as Whisk, which `whisk show` prints.
    pub fn program(&self) -> String {
        as_whisk(&self.compiled.plan, &self.signature)
    }

    /// The counts of loops, operations and rules that `whisk show --json` prints.
    pub fn report(&self) -> serde_json::Value {
        Counts::of(&self.compiled.plan).to_json(&self.compiled.report, self.compile_time)
    }

    /// The graph and the plan, for an analysis of one's own.
    pub fn compiled(&self) -> &Compiled {
        &self.compiled
    }

    /// Handing a call to the session's threads takes microseconds, so it runs on the caller's. But only
    /// theirs have the stack for deep recursion. A call that runs out starts again there; one whose
    /// effects that would repeat starts there at once.
    fn run_on_enough_stack(&self, arguments: &[Value]) -> Result<Vec<runtime::Value>, Failure> {
        let may_recurse = self.compiled.program.functions.len() > 1;
        if self.code.is_some() && !(may_recurse && self.has_effects) {
            match guest::of(&self.pool, || self.run(arguments)) {
                Err(failure) if may_recurse && failure.is_too_deep() => {}
                outcome => return outcome,
            }
        }
        self.pool.install(|| self.run(arguments))
    }

    fn run(&self, arguments: &[Value]) -> Result<Vec<runtime::Value>, Failure> {
        let (parameters, mut leaves) = (&self.signature.parameters, Loans::new());
        let lend = |(argument, (_, ty)): (_, &(Name, _))| Value::lend(argument, ty, &mut leaves);
        if arguments.len() != parameters.len() || !arguments.iter().zip(parameters).all(lend) {
            return Err(self.mismatch(arguments).into());
        }
        self.captured.iter().for_each(|value| leaves.push(Loan::of(value)));
        match &self.code {
            Some(code) => code.call_on_loans(&leaves),
            None => Interpreter::new(&self.compiled.program.functions, &self.host)
                .call(Program::ENTRY, leaves.into_iter().map(Loan::to_value).collect()),
        }
    }

    #[cold]
    fn mismatch(&self, arguments: &[Value]) -> Error {
        let wanted = self.signature.parameters.iter().map(|(name, ty)| format!("{name}: {ty}")).join(", ");
        let found = arguments.iter().map(Value::ty).join(", ");
        misuse(format!("`{}` was compiled for ({wanted}), but it is given ({found})", self.name()))
    }

    fn name(&self) -> Name {
        self.compiled.program.function(Program::ENTRY).name
    }
}

impl std::fmt::Debug for Function {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("Function").field(&self.name()).finish_non_exhaustive()
    }
}

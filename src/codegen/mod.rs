//! Machine code for a plan, through Cranelift.
//!
//! Compiled code never traps and is never unwound: each function returns a status, and on failure
//! releases what it holds. Whatever is not arithmetic or memory access it leaves to a
//! [service](services).

mod arithmetic;
mod arrays;
mod blocks;
mod function;
mod loops;
mod memo;
mod parallel;
mod services;
mod stencil;
mod vector;

use std::mem::ManuallyDrop;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, ir};
use cranelift_jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, default_libcall_names};
use smallvec::{SmallVec, smallvec};

use crate::diagnostic::{Cause, Error, Result};
use crate::runtime::{Failure, Host, Loan, Ty, Value};
use crate::schedule::{Plan, Spacing, find_spacing};
use services::{Service, Thread};

/// A form of the generated code to keep as text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    Clif,
    Assembly,
}

/// The code of one program, which is freed when this is dropped.
pub struct Executable {
    plan: Plan,
    parameters: Vec<Ty>,
    results: Vec<Ty>,
    host: Arc<Host>,
    usual: Code,
    /// For arguments whose rows are strided, by the spacing of each. These are compiled when first needed.
    others: Mutex<Vec<(Vec<Spacing>, Code)>>,
    pub listing: String,
}

impl Executable {
    pub fn new(plan: &Plan, host: &Arc<Host>, listing: Option<Listing>) -> Result<Executable> {
        let (usual, listing) = Code::new(plan, host, listing)?;
        let entry = &plan.procedures[0];
        Ok(Executable {
            plan: plan.clone(),
            parameters: entry.parameters.iter().map(|&var| entry.variables[var].ty).collect(),
            results: entry.results.clone(),
            host: host.clone(),
            usual,
            others: Mutex::default(),
            listing,
        })
    }

    /// Runs the entry. An argument whose buffer is not shared may be updated in place.
    pub fn call(&self, arguments: Vec<Value>) -> Result<Vec<Value>, Failure> {
        let mut words = self.words_for(arguments.iter().map(Value::ty));
        services::write_values(arguments, &mut words);
        self.enter(&mut words)
    }

    /// Runs the entry on arguments that stay the caller's. A result may borrow what they do.
    pub(crate) fn call_on_loans(&self, arguments: &[Loan]) -> Result<Vec<Value>, Failure> {
        let mut words = self.words_for(arguments.iter().map(|argument| argument.ty()));
        let mut rest = &mut words[..];
        for (argument, &ty) in arguments.iter().zip(&self.parameters) {
            argument.write(rest.split_off_mut(..services::words_of(ty)).expect("there is room"));
        }
        self.enter(&mut words)
    }

    #[inline(always)]
    fn words_for(&self, arguments: impl Iterator<Item = Ty>) -> SmallVec<[u64; 32]> {
        assert!(arguments.eq(self.parameters.iter().copied()), "the arguments have other types");
        smallvec![0; services::word_count(&self.parameters).max(services::word_count(&self.results))]
    }

    fn enter(&self, words: &mut [u64]) -> Result<Vec<Value>, Failure> {
        let is_usual = self.spacings(words).all(|spacing| spacing == Spacing::Adjacent);
        let entry = if is_usual { self.usual.entry } else { self.entry_for(self.spacings(words).collect())? };
        // SAFETY: the words hold arguments of the entry's types and spacing, and have room for its results.
        Thread::run(&self.host, |thread| unsafe { entry(thread, words.as_mut_ptr()) })?;
        // SAFETY: on success the entry has written its results, each with a reference of its own.
        Ok(unsafe { services::read_values(&self.results, words, |_| true) })
    }

    /// An array's last word is its last stride.
    fn spacings(&self, words: &[u64]) -> impl Iterator<Item = Spacing> {
        self.parameters.iter().scan(0, |end, &ty| {
            *end += services::words_of(ty);
            Some(if ty.is_array() && words[*end - 1] != 1 { Spacing::Apart } else { Spacing::Adjacent })
        })
    }

    #[cold]
    fn entry_for(&self, spacings: Vec<Spacing>) -> Result<Entry> {
        let mut others = self.others.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, code)) = others.iter().find(|(known, _)| *known == spacings) {
            return Ok(code.entry);
        }
        let mut plan = self.plan.clone();
        find_spacing(&mut plan.procedures[0], |position| spacings[position]);
        let (code, _) = Code::new(&plan, &self.host, None)?;
        Ok(others.push_mut((spacings, code)).1.entry)
    }
}

type Entry = unsafe extern "C" fn(*mut Thread, *mut u64) -> u8;

struct Code {
    module: ManuallyDrop<JITModule>,
    entry: Entry,
    /// The code holds their addresses.
    _services: Vec<Arc<Service>>,
}

// SAFETY: the module is touched only to be freed, and a call keeps all its state on its own thread.
unsafe impl Sync for Code {}

impl Code {
    fn new(plan: &Plan, host: &Host, listing: Option<Listing>) -> Result<(Code, String)> {
        let mut unit = Unit::new(plan, host, listing)?;
        for (position, procedure) in plan.procedures.iter().enumerate() {
            function::define_procedure(&mut unit, procedure, position)?;
        }
        unit.module.finalize_definitions().map_err(internal)?;
        let entry = unit.module.get_finalized_function(unit.procedures[0]);
        // SAFETY: the entry was defined with this signature, in the platform's calling convention.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(entry) };
        Ok((Code { module: ManuallyDrop::new(unit.module), entry, _services: unit.services }, unit.text))
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: calls borrow its owner, so none is running, and the module is not used again.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() }
    }
}

/// A module under construction.
struct Unit<'a> {
    plan: &'a Plan,
    host: &'a Host,
    module: JITModule,
    procedures: Vec<FuncId>,
    services: Vec<Arc<Service>>,
    context: Context,
    listing: Option<Listing>,
    text: String,
}

impl<'a> Unit<'a> {
    fn new(plan: &'a Plan, host: &'a Host, listing: Option<Listing>) -> Result<Unit<'a>> {
        // One reservation keeps all functions within reach of each other's calls.
        let variables: usize = plan.procedures.iter().map(|procedure| procedure.variables.count()).sum();
        let arena =
            ArenaMemoryProvider::new_with_size(((variables + 64) << 14).min(1 << 29)).map_err(internal)?;
        let mut builder = JITBuilder::with_isa(ISA.clone()?, default_libcall_names());
        builder.memory_provider(Box::new(arena));
        let mut module = JITModule::new(builder);
        let declare = |(position, procedure)| {
            module
                .declare_anonymous_function(&function::signature(&module, procedure, position))
                .map_err(internal)
        };
        let procedures = plan.procedures.iter().enumerate().map(declare).collect::<Result<_>>()?;
        Ok(Unit {
            plan,
            host,
            module,
            procedures,
            services: vec![],
            context: Context::new(),
            listing,
            text: String::new(),
        })
    }

    fn define(&mut self, id: FuncId, title: &str, function: ir::Function) -> Result<()> {
        self.context.clear();
        self.context.func = function;
        self.context.set_disasm(self.listing == Some(Listing::Assembly));
        self.module.define_function(id, &mut self.context).map_err(|error| internal(format!("{error:?}")))?;
        let assembly = self.context.compiled_code().and_then(|code| code.vcode.clone());
        if self.listing.is_some() {
            self.list(id, title, &assembly.unwrap_or_else(|| self.context.func.to_string()));
        }
        Ok(())
    }

    fn list(&mut self, id: FuncId, title: &str, code: &str) {
        self.text += &format!("; {title} (u0:{})\n{code}\n", id.as_u32());
    }
}

static ISA: LazyLock<Result<OwnedTargetIsa>> = LazyLock::new(|| {
    let mut flags = settings::builder();
    let verify = if cfg!(debug_assertions) { "true" } else { "false" };
    let choices = [
        ("opt_level", "speed"),
        ("enable_verifier", verify),
        ("enable_multi_ret_implicit_sret", "true"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("preserve_frame_pointers", "true"),
        ("unwind_info", "false"),
    ];
    choices.iter().try_for_each(|(name, value)| flags.set(name, value)).map_err(internal)?;
    let unsupported = |why| {
        Error::new(format!("cannot generate code for this machine ({why})")).with_help("use `--interpret`")
    };
    cranelift_native::builder().map_err(unsupported)?.finish(settings::Flags::new(flags)).map_err(internal)
});

/// The calling convention of `extern "C"`.
fn native_convention() -> CallConv {
    ISA.as_ref().expect("code is being generated").default_call_conv()
}

fn internal(why: impl std::fmt::Display) -> Error {
    Error::of(Cause::Internal, format!("code generation failed: {why}"))
}

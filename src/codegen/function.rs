//! One Cranelift function: its statements, its calls, and its ways of failing.

use std::mem::offset_of;
use std::sync::Arc;

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{
    self, AbiParam, BlockArg, InstBuilder, MemFlagsData, Signature, StackSlotData, StackSlotKind, Type,
    Value, types,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{FuncId, Module};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::Unit;
use super::arithmetic::{Arithmetic, machine_type};
use super::loops::Targets;
use super::services::{self, Action, Service, Thread};
use super::stencil::Stepping;
use crate::diagnostic::{Error, Result};
use crate::ir::FunctionId;
use crate::runtime::{Failure, Routine, SiteId, Ty};
use crate::schedule::*;
use crate::stack::deeper;

/// The registers of a variable: one for a scalar, and for an array those of its words.
pub type Words = SmallVec<[Value; 4]>;

/// Elements and words are always aligned, and always there.
pub const TRUSTED: MemFlagsData = MemFlagsData::trusted();

pub fn word_types(ty: Ty) -> impl Iterator<Item = Type> {
    std::iter::repeat_n(
        if ty.is_array() { types::I64 } else { machine_type(ty.kind) },
        services::words_of(ty),
    )
}

/// The entry takes a row of words, which it overwrites with its results. Other procedures pass words in
/// registers, and then an epoch if their calls are shared. All take the thread first, and return a status first.
pub fn signature(module: &impl Module, procedure: &Procedure, position: usize) -> Signature {
    if position == 0 {
        return native_signature(module, &[types::I64; 2], &[types::I8]);
    }
    let parameters = procedure.parameters.iter().flat_map(|&var| word_types(procedure.variables[var].ty));
    let parameters = parameters.chain(procedure.remembered_by.as_ref().map(|_| types::I64));
    let results = procedure.results.iter().copied().flat_map(word_types);
    Signature {
        params: [types::I64].into_iter().chain(parameters).map(AbiParam::new).collect(),
        returns: [types::I8].into_iter().chain(results).map(AbiParam::new).collect(),
        call_conv: CallConv::Tail,
    }
}

pub fn native_signature(module: &impl Module, parameters: &[Type], results: &[Type]) -> Signature {
    let list = |types: &[Type]| types.iter().copied().map(AbiParam::new).collect();
    Signature { params: list(parameters), returns: list(results), ..module.make_signature() }
}

pub fn define_procedure(unit: &mut Unit, procedure: &Procedure, position: usize) -> Result<()> {
    let id = unit.procedures[position];
    define(unit, procedure, id, procedure.name.as_str(), |emitter, given| {
        let types = procedure.parameters.iter().flat_map(|&var| word_types(procedure.variables[var].ty));
        let words = if position == 0 { emitter.load_words(given[0], types) } else { given.to_vec() };
        emitter.define_all(&procedure.parameters, &words);
        let entry = procedure.remembered_by.as_ref().map(|key| {
            emitter.epoch = Some((FunctionId(position as u32), given[given.len() - 1]));
            emitter.recall(given[given.len() - 1], key)
        });
        emitter.statements(&procedure.body);
        let mut results = emitter.words_of(&procedure.body.values);
        entry.into_iter().for_each(|entry| emitter.remember(entry, &results));
        if position == 0 {
            emitter.store_words(given[0], &std::mem::take(&mut results));
        }
        emitter.succeed(results);
    })
}

/// Builds and compiles a function. `body` gets its parameters after the thread.
pub fn define(
    unit: &mut Unit,
    procedure: &Procedure,
    id: FuncId,
    title: &str,
    body: impl FnOnce(&mut Emitter, &[Value]),
) -> Result<()> {
    let signature = unit.module.declarations().get_function_decl(id).signature.clone();
    let mut function = ir::Function::with_name_signature(ir::UserFuncName::user(0, id.as_u32()), signature);
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut function, &mut context);
    let start = builder.create_block();
    builder.append_block_params_for_function_params(start);
    builder.switch_to_block(start);
    let given = builder.block_params(start).to_vec();
    let row = builder.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 3));
    let (variables, state) = (&procedure.variables, State::default());
    let mut emitter = Emitter {
        unit,
        procedure,
        variables,
        builder,
        thread: given[0],
        epoch: None,
        row,
        state,
        values: Default::default(),
        exits: vec![],
        outcome: Ok(()),
    };
    body(&mut emitter, &given[1..]);
    emitter.finish()?;
    unit.define(id, title, function)
}

pub struct Emitter<'a, 'u> {
    pub unit: &'a mut Unit<'u>,
    pub procedure: &'a Procedure,
    pub variables: &'a Variables,
    pub builder: FunctionBuilder<'a>,
    pub thread: Value,
    /// This procedure and its epoch, if its calls are shared.
    epoch: Option<(FunctionId, Value)>,
    /// The row of words for services, which grows to fit the largest.
    row: ir::StackSlot,
    pub values: FxHashMap<Var, Words>,
    pub state: State,
    exits: Vec<FailingExit>,
    /// Of compiling the functions that were split off this one.
    pub outcome: Result<()>,
}

/// What holds at the point being emitted.
#[derive(Clone, Default)]
pub struct State {
    /// The arrays whose references this function would have to release if it failed here.
    pub held: Vec<Var>,
    /// Where `continue` and `break` go.
    pub targets: Option<Targets>,
    /// The innermost loop's guards are known to hold.
    pub is_guarded: bool,
    /// The loads whose values the last round has left in registers.
    pub forwarded: Vec<(Var, Value)>,
    pub stepping: Option<Stepping>,
    may_recurse: bool,
}

/// A cold block that is emitted last: it reports, releases buffers, and returns failure.
struct FailingExit {
    block: ir::Block,
    report: Option<(Arc<Service>, Vec<Value>)>,
    buffers: Vec<Value>,
}

pub fn arguments(values: &[Value]) -> Vec<BlockArg> {
    values.iter().map(|&value| value.into()).collect()
}

impl<'a> Emitter<'a, '_> {
    pub fn scalars(&mut self) -> Arithmetic<'_, 'a> {
        Arithmetic { builder: &mut self.builder }
    }

    pub fn int(&mut self, value: i64) -> Value {
        self.builder.ins().iconst(types::I64, value)
    }

    pub fn value(&mut self, var: Var) -> Value {
        match self.variables[var].constant {
            Some(constant) => self.scalars().constant(constant),
            None => self.values[&var][0],
        }
    }

    pub fn words_of(&mut self, vars: &[Var]) -> Vec<Value> {
        vars.iter()
            .flat_map(|&var| {
                if self.variables[var].ty.is_array() {
                    self.values[&var].clone()
                } else {
                    smallvec![self.value(var)]
                }
            })
            .collect()
    }

    /// Gives variables their words, and the references of those that are arrays.
    pub fn define_all(&mut self, vars: &[Var], words: &[Value]) {
        self.borrow_all(vars, words);
        self.state.held.extend(vars.iter().filter(|&&var| self.variables[var].ty.is_array()));
    }

    pub fn borrow_all(&mut self, vars: &[Var], mut words: &[Value]) {
        for &var in vars {
            let own =
                words.split_off(..services::words_of(self.variables[var].ty)).expect("there are enough");
            self.values.insert(var, own.into());
        }
    }

    pub fn give_up(&mut self, vars: &[Var]) {
        self.state.held.retain(|held| !vars.contains(held));
    }

    pub fn block_for(&mut self, types: impl IntoIterator<Item = Type>) -> ir::Block {
        let block = self.builder.create_block();
        types.into_iter().for_each(|ty| _ = self.builder.append_block_param(block, ty));
        block
    }

    pub fn types_of(&self, vars: &[Var]) -> Vec<Type> {
        vars.iter().flat_map(|&var| word_types(self.variables[var].ty)).collect()
    }

    /// Goes on in a block, and returns its parameters.
    pub fn enter(&mut self, block: ir::Block) -> Vec<Value> {
        self.builder.switch_to_block(block);
        self.builder.block_params(block).to_vec()
    }

    pub fn jump(&mut self, block: ir::Block, values: &[Value]) {
        self.builder.ins().jump(block, &arguments(values));
    }

    /// Goes on here if `test` holds, and otherwise in `other`.
    pub fn unless(&mut self, test: Value, other: ir::Block, values: &[Value]) {
        let next = self.builder.create_block();
        self.fork(test, next, other, values);
        self.enter(next);
    }

    /// Cranelift places instructions in a branch's second target first, and stops hoisting out of a loop
    /// once it has been to a block outside it. So the way that `stays` in the loop must be second.
    fn fork(&mut self, test: Value, stays: ir::Block, leaves: ir::Block, values: &[Value]) {
        let graph = &self.builder.func.dfg;
        let fails = match graph.value_def(test).inst().map(|inst| graph.insts[inst]) {
            // Cranelift turns a negated comparison of ints round by itself, but not one of floats.
            // The unordered conditions that this takes have been tried on x86 only.
            Some(ir::InstructionData::FloatCompare { cond, args: [x, y], .. })
                if cfg!(target_arch = "x86_64") =>
            {
                self.builder.ins().fcmp(cond.complement(), x, y)
            }
            _ => self.builder.ins().icmp_imm_s(IntCC::Equal, test, 0),
        };
        self.builder.ins().brif(fails, leaves, &arguments(values), stays, &[]);
    }

    pub fn statements(&mut self, block: &Block) {
        for statement in &block.statements {
            statement.operands(|var, how| self.state.held.retain(|&held| how != Use::Consume || held != var));
            match statement {
                Statement::Assign(var, expression) => self.assign(*var, expression),
                Statement::Store(access, value) => self.store(access, *value),
                Statement::Check(check) => self.check(check),
                Statement::Release(array) => {
                    self.count(services::release as *const (), self.values[array][0])
                }
                Statement::If(branch) => deeper(|| self.branch(branch)),
                Statement::Loop(repeat) if repeat.on_threads => self.parallel_loop(statement, repeat),
                Statement::Loop(repeat) => self.serial_loop(repeat),
                Statement::Call(call @ Call { callee: Callee::Procedure(callee), .. }) => {
                    self.call(*callee, call)
                }
                Statement::Call(call @ Call { callee: Callee::Routine(routine), .. }) => {
                    self.routine(*routine, call)
                }
            }
        }
    }

    fn branch(&mut self, branch: &If) {
        let (test, arms) = (self.value(branch.test), [(); 2].map(|()| self.builder.create_block()));
        let (after, before) = (self.block_for(self.types_of(&branch.results)), self.state.clone());
        match branch.arms[1].exit {
            Exit::Break => self.fork(test, arms[0], arms[1], &[]),
            _ => _ = self.builder.ins().brif(test, arms[0], &[], arms[1], &[]),
        }
        for (arm, block) in branch.arms.iter().zip(arms) {
            self.state = before.clone();
            self.enter(block);
            self.statements(arm);
            if arm.exit == Exit::Yield {
                let words = self.words_of(&arm.values);
                self.jump(after, &words);
            } else {
                self.end_round(arm);
            }
            self.give_up(&arm.values);
        }
        self.state.may_recurse = before.may_recurse;
        if branch.arms[0].exit == Exit::Yield {
            let words = self.enter(after);
            self.define_all(&branch.results, &words);
        }
    }

    fn check(&mut self, check: &Check) {
        if check.safety.is_some_and(|safety| !self.needs_test(safety)) {
            return;
        }
        let (test, shown, message) = (self.value(check.test), self.words_of(&check.shown), check.message);
        let types: Vec<Ty> = check.shown.iter().map(|&var| self.variables[var].ty).collect();
        self.require(test, &shown, Some(check.site), move |_, words| {
            // SAFETY: the words are those of the scalars that the check shows.
            Err(Error::new(
                message.filled(&unsafe { services::read_values(&types, words, |_| false) }).to_string(),
            )
            .into())
        });
    }

    pub fn needs_test(&self, safety: Safety) -> bool {
        safety == Safety::Tested || (safety == Safety::Guarded && !self.state.is_guarded)
    }

    /// Fails, as `report` says from the words `shown`, unless the test holds.
    fn require(
        &mut self,
        test: Value,
        shown: &[Value],
        site: Option<SiteId>,
        report: impl Fn(&mut Thread, &mut [u64]) -> Result<(), Failure> + Send + Sync + 'static,
    ) {
        let service = self.service(shown.len(), site, Box::new(report));
        let exit = self.failing_exit(Some((service, shown.to_vec())));
        self.unless(test, exit, &[]);
    }

    /// Fails too if a callee has.
    fn propagate(&mut self, status: Value, report: Option<Arc<Service>>) {
        let (exit, next) =
            (self.failing_exit(report.map(|service| (service, vec![]))), self.builder.create_block());
        self.builder.ins().brif(status, exit, &[], next, &[]);
        self.enter(next);
    }

    fn failing_exit(&mut self, report: Option<(Arc<Service>, Vec<Value>)>) -> ir::Block {
        let (block, buffers) = (
            self.builder.create_block(),
            self.state.held.iter().map(|array| self.values[array][0]).collect(),
        );
        self.builder.set_cold_block(block);
        self.exits.push(FailingExit { block, report, buffers });
        block
    }

    /// Fails if the user has asked to stop.
    pub fn poll(&mut self, site: Option<SiteId>) {
        let flag = self.int(self.unit.host.interrupter.address() as i64);
        // A plain load would be moved out of the loop.
        let raised = self.builder.ins().atomic_load(types::I8, TRUSTED, flag);
        let report = self.service(0, site, Box::new(|_, _| Err(crate::runtime::Interrupter::error().into())));
        self.propagate(raised, Some(report));
    }

    fn call(&mut self, callee: FunctionId, call: &Call) {
        if !std::mem::replace(&mut self.state.may_recurse, true) {
            // The callee has not taken over its arguments yet.
            let held = self.state.held.clone();
            self.state.held.extend(call.arguments.iter().filter(|&&var| self.variables[var].ty.is_array()));
            let limit = self.builder.ins().load(
                types::I64,
                TRUSTED,
                self.thread,
                offset_of!(Thread, stack_limit) as i32,
            );
            let pointer = self.builder.ins().get_stack_pointer(types::I64);
            let has_room = self.builder.ins().icmp(IntCC::UnsignedGreaterThan, pointer, limit);
            self.require(has_room, &[], call.site, |_, _| Err(Failure::too_deep()));
            self.poll(call.site);
            self.state.held = held;
        }
        let is_shared = self.unit.plan.procedures[callee.0 as usize].remembered_by.is_some();
        let own = self.epoch.filter(|&(own, _)| own == callee).map(|(_, epoch)| epoch);
        let epoch = own.or_else(|| is_shared.then(|| self.new_epoch()));
        let callee =
            self.unit.module.declare_func_in_func(self.unit.procedures[callee.0 as usize], self.builder.func);
        let words = [vec![self.thread], self.words_of(&call.arguments), Vec::from_iter(epoch)].concat();
        let instruction = self.builder.ins().call(callee, &words);
        let results = self.builder.inst_results(instruction).to_vec();
        let trace =
            self.service(0, call.site, Box::new(|thread, _| thread.failure.take().map_or(Ok(()), Err)));
        self.propagate(results[0], Some(trace));
        self.define_all(&call.results, &results[1..]);
    }

    fn routine(&mut self, routine: Routine, call: &Call) {
        if routine == Routine::Tape {
            return self.tape(call);
        }
        let types: Vec<Ty> = call.arguments.iter().map(|&var| self.variables[var].ty).collect();
        let operands = self.words_of(&call.arguments);
        let results = self.ask(&operands, &self.types_of(&call.results), call.site, move |thread, words| {
            // SAFETY: the words are those of the arguments, and the plan gives up what the routine consumes.
            let operands = unsafe {
                services::read_values(&types, words, |position| Callee::Routine(routine).consumes(position))
            };
            services::write_values(routine.run(thread.host, operands)?, words);
            Ok(())
        });
        self.define_all(&call.results, &results);
    }

    fn service(&mut self, words: usize, site: Option<SiteId>, action: Box<Action>) -> Arc<Service> {
        let slot = &mut self.builder.func.sized_stack_slots[self.row];
        slot.size = slot.size.max(8 * words as u32);
        self.unit.services.push(Arc::new(Service { words, site, action }));
        self.unit.services[self.unit.services.len() - 1].clone()
    }

    /// Has Rust turn operands into results, and fails if that does.
    pub fn ask(
        &mut self,
        operands: &[Value],
        results: &[Type],
        site: Option<SiteId>,
        action: impl Fn(&mut Thread, &mut [u64]) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Vec<Value> {
        let service = self.service(operands.len().max(results.len()), site, Box::new(action));
        let status = self.serve(&service, operands);
        self.propagate(status, None);
        let row = self.row(0);
        self.load_words(row, results.iter().copied())
    }

    /// Fails too if a function that was split off this one has.
    pub fn pass_on(&mut self, status: Value) {
        self.propagate(status, None);
    }

    fn serve(&mut self, service: &Arc<Service>, operands: &[Value]) -> Value {
        let (row, service) = (self.row(operands.len()), self.int(Arc::as_ptr(service) as i64));
        self.store_words(row, operands);
        call_native(
            &mut self.builder,
            services::serve as *const (),
            &[self.thread, service, row],
            Some(types::I8),
        )[0]
    }

    /// The address of the row of words, with room for this many.
    pub fn row(&mut self, words: usize) -> Value {
        let slot = &mut self.builder.func.sized_stack_slots[self.row];
        slot.size = slot.size.max(8 * words as u32);
        self.builder.ins().stack_addr(types::I64, self.row, 0)
    }

    /// Calls `retain` or `release` on a buffer.
    pub fn count(&mut self, change: *const (), buffer: Value) {
        call_native(&mut self.builder, change, &[buffer], None);
    }

    pub fn store_words(&mut self, row: Value, words: &[Value]) {
        for (&word, offset) in words.iter().zip((0..).step_by(8)) {
            let is_narrow = self.builder.func.dfg.value_type(word) == types::I8;
            let word = if is_narrow { self.builder.ins().uextend(types::I64, word) } else { word };
            self.builder.ins().store(TRUSTED, word, row, offset);
        }
    }

    pub fn load_words(&mut self, row: Value, types: impl Iterator<Item = Type>) -> Vec<Value> {
        let load = |(ty, offset): (Type, i32)| {
            let word =
                self.builder.ins().load(if ty == types::I8 { types::I64 } else { ty }, TRUSTED, row, offset);
            if ty == types::I8 { self.builder.ins().ireduce(ty, word) } else { word }
        };
        types.zip((0..).step_by(8)).map(load).collect()
    }

    pub fn succeed(&mut self, results: Vec<Value>) {
        let status = self.builder.ins().iconst(types::I8, 0);
        self.builder.ins().return_(&[vec![status], results].concat());
    }

    fn finish(mut self) -> Result<()> {
        let mut releases = FxHashMap::default();
        for FailingExit { block, report, buffers } in std::mem::take(&mut self.exits) {
            self.enter(block);
            report.iter().for_each(|(service, shown)| _ = self.serve(service, shown));
            self.release_and_fail(&buffers, &mut releases);
        }
        self.builder.seal_all_blocks();
        self.builder.finalize(self.unit.module.target_config());
        self.outcome
    }

    /// Exits that hold the same oldest buffers share the code that releases those.
    fn release_and_fail(&mut self, mut buffers: &[Value], releases: &mut FxHashMap<Vec<Value>, ir::Block>) {
        loop {
            if let Some(&shared) = releases.get(buffers) {
                return self.jump(shared, &[]);
            }
            let block = self.builder.create_block();
            self.builder.set_cold_block(block);
            releases.insert(buffers.to_vec(), block);
            self.jump(block, &[]);
            self.enter(block);
            let Some(&newest) = buffers.split_off_last() else { break };
            self.count(services::release as *const (), newest);
        }
        let returns: Vec<Type> =
            self.builder.func.signature.returns.iter().map(|result| result.value_type).collect();
        let anything = |ty: Type| {
            if ty.is_float() { self.builder.ins().f64const(0.0) } else { self.builder.ins().iconst(ty, 1) }
        };
        let results: Vec<Value> = returns.into_iter().map(anything).collect();
        self.builder.ins().return_(&results);
    }
}

/// Calls an `extern "C"` function by its address.
pub fn call_native(
    builder: &mut FunctionBuilder,
    function: *const (),
    operands: &[Value],
    result: Option<Type>,
) -> Vec<Value> {
    let signature = Signature {
        params: operands.iter().map(|&operand| AbiParam::new(builder.func.dfg.value_type(operand))).collect(),
        returns: result.into_iter().map(AbiParam::new).collect(),
        call_conv: super::native_convention(),
    };
    let (signature, address) =
        (builder.import_signature(signature), builder.ins().iconst(types::I64, function as i64));
    let call = builder.ins().call_indirect(signature, address, operands);
    builder.inst_results(call).to_vec()
}

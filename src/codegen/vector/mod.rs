//! The vector version of a loop.
//!
//! ```text
//! loop -rounds, flow, memory, primitives-> kernel -x86-------> AVX2 or AVX-512
//!                                                 -portable--> 128 bits, through Cranelift
//! ```
//!
//! Either way the kernel is a function of its own, which the scalar code calls for a range of rounds. It
//! stops early at a group in which a lane fails a check or has a rare argument, and scalar code runs that.

mod builder;
mod flow;
mod formulas;
mod group;
mod kernel;
mod linear;
mod memory;
mod portable;
mod primitives;
mod rounds;
mod scan;
mod x86;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, Signature, Value, types};
use cranelift_codegen::isa::CallConv;
use cranelift_module::{FuncId, Module};

use super::function::{Emitter, call_native, native_signature};
use super::services::{self, SCRATCH_BYTES};
use super::{Unit, internal};
use crate::diagnostic::Result;
use crate::runtime::Width;
use crate::schedule::{Lanewise, Loop, Var, Vars};
use rounds::{Translation, translate, vectors_at_once};

/// A new array that is larger would only push itself out of the caches.
const CACHED_BYTES: i64 = 32 << 20;

/// A word of the row that a kernel is given.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Input {
    Start,
    Stop,
    Value(Var),
    Data(Var),
    Extent(Var, usize),
    Stride(Var, usize),
    /// 1 or 0.
    FitsInCache(Var),
    Thread,
    /// Room for packed loads.
    Scratch,
    /// The address of the flag that Ctrl-C raises.
    Interruption,
}

pub struct VectorVersion {
    function: ir::FuncRef,
    inputs: Vec<Input>,
    /// It may be called only if all of these hold.
    pub conditions: Vec<Value>,
    /// The rounds of one group.
    pub group: i64,
}

pub fn rounds_in_group(repeat: &Loop, width: Width) -> usize {
    vectors_at_once(repeat, width) * width.lanes()
}

impl Emitter<'_, '_> {
    pub fn vector_version(&mut self, repeat: &Loop) -> Option<VectorVersion> {
        let lanewise = repeat.on_vectors.then(|| Lanewise::of(repeat, self.variables))??;
        let width = self.unit.host.width;
        let Translation { kernel, inputs, assumed_adjacent } =
            translate(repeat, &lanewise, self.variables, width);
        let title = format!("vector loop in {}", self.procedure.name);
        let id = self.unit.define_kernel(kernel, &title).map_err(|error| self.outcome = Err(error)).ok()?;
        let (group, mut conditions) = (rounds_in_group(repeat, width), vec![]);
        for array in assumed_adjacent {
            let stride = self.stride(array, self.variables[array].ty.rank() - 1);
            conditions.push(self.builder.ins().icmp_imm_s(IntCC::Equal, stride, 1));
        }
        for packed in &lanewise.packed {
            let (count, room) =
                (self.value(packed.count), SCRATCH_BYTES / (8 * group * lanewise.packed.len()));
            conditions.push(self.builder.ins().icmp_imm_s(IntCC::SignedLessThanOrEqual, count, room as i64));
        }
        let function = self.unit.module.declare_func_in_func(id, self.builder.func);
        Some(VectorVersion { function, inputs, conditions, group: group as i64 })
    }

    /// Runs rounds from a state, which is the index and the folds' totals, towards `stop`. Returns the state
    /// that they reach.
    pub fn vector_rounds(
        &mut self,
        repeat: &Loop,
        version: &VectorVersion,
        state: &[Value],
        stop: Value,
    ) -> Vec<Value> {
        let words: Vec<Value> =
            version.inputs.iter().map(|&input| self.word_for(input, state[0], stop)).collect();
        let row = self.row(words.len().max(state.len()));
        self.store_words(row, &words);
        self.builder.ins().call(version.function, &[row]);
        let types = self.types_of(&[repeat.index].into_iter().chain(repeat.results()).collect::<Vars>());
        let mut reached = self.load_words(row, types.into_iter());
        for ((&(primitive, result), &before), total) in
            repeat.folds.iter().zip(&state[1..]).zip(&mut reached[1..])
        {
            let kind = self.variables[result].ty.kind;
            *total = self.scalars().apply(primitive, kind, &[before, *total]);
        }
        reached
    }

    fn word_for(&mut self, input: Input, start: Value, stop: Value) -> Value {
        match input {
            Input::Start => start,
            Input::Stop => stop,
            Input::Value(var) => self.value(var),
            Input::Data(array) => self.data(array),
            Input::Extent(array, axis) => self.extent(array, axis),
            Input::Stride(array, axis) => self.stride(array, axis),
            Input::FitsInCache(array) => {
                let (rows, stride) = (self.extent(array, 0), self.stride(array, 0));
                let size = self.builder.ins().imul(rows, stride);
                self.builder.ins().icmp_imm_s(IntCC::SignedLessThanOrEqual, size, CACHED_BYTES / 8)
            }
            Input::Thread => self.thread,
            Input::Scratch => {
                call_native(&mut self.builder, services::scratch as *const (), &[], Some(types::I64))[0]
            }
            Input::Interruption => self.int(self.unit.host.interrupter.address() as i64),
        }
    }
}

impl Unit<'_> {
    fn define_kernel(&mut self, mut kernel: kernel::Kernel, title: &str) -> Result<FuncId> {
        let (reads, width, native) =
            (kernel.sweep(), self.host.width, native_signature(&self.module, &[types::I64], &[]));
        let signature = if width == Width::Bits128 {
            native
        } else {
            Signature { call_conv: CallConv::SystemV, ..native }
        };
        let id = self.module.declare_anonymous_function(&signature).map_err(internal)?;
        if width == Width::Bits128 {
            let mut function =
                ir::Function::with_name_signature(ir::UserFuncName::user(0, id.as_u32()), signature);
            portable::write(&kernel, &mut function, self.module.target_config());
            self.define(id, title, function)?;
        } else {
            let code = x86::assemble(&kernel, &reads, width)?;
            self.module
                .define_function_bytes(id, x86::ALIGNMENT as u64, &code.bytes, &[])
                .map_err(internal)?;
            if self.listing.is_some() {
                self.list(id, title, &code.listing());
            }
        }
        Ok(id)
    }
}

//! A kernel as x86-64 code for AVX2 or AVX-512, which Cranelift cannot generate.
//!
//! Instructions are [selected](select) on virtual registers, which regalloc2 [allocates](allocate), and
//! are then [encoded](encode) by iced-x86. The code starts with a jump over its constants, and follows the
//! System V convention on every platform.

mod allocate;
mod encode;
mod lanes;
mod opcodes;
mod select;

use std::ops::Range;

use iced_x86::{Code, Decoder, DecoderOptions, Register};
use smallvec::SmallVec;

use super::kernel::{Address, Class, Kernel, MOST_LANES, Value};
use crate::diagnostic::Result;
use crate::runtime::Width;

/// Of the code, of its constants and of its frame.
pub const ALIGNMENT: usize = 64;

pub struct Assembled {
    pub bytes: Vec<u8>,
    /// Where the constants end.
    entry: usize,
}

pub fn assemble(kernel: &Kernel, reads: &[u32], width: Width) -> Result<Assembled> {
    let function = select::select(kernel, reads, width);
    encode::encode(&function, &allocate::allocate(&function)?)
}

impl Assembled {
    pub fn listing(&self) -> String {
        let decoder =
            Decoder::with_ip(64, &self.bytes[self.entry..], self.entry as u64, DecoderOptions::NONE);
        decoder
            .into_iter()
            .map(|instruction| format!("  {:4X}h  {instruction}\n", instruction.ip()))
            .collect()
    }
}

/// Machine instructions on virtual registers.
struct Function {
    width: Width,
    /// In the order of the code.
    blocks: Vec<Block>,
    instructions: Vec<Instruction>,
    classes: Vec<Class>,
    constants: Vec<[i64; MOST_LANES]>,
}

#[derive(Default)]
struct Block {
    parameters: Vec<Value>,
    /// The last is a jump, a conditional one to the first successor, or a return. It has no operands.
    instructions: Range<usize>,
    successors: Vec<usize>,
    arguments: Vec<Value>,
    is_cold: bool,
}

struct Instruction {
    code: Code,
    operands: SmallVec<[Operand; 4]>,
    /// An AVX-512 mask, and whether it clears the other lanes.
    mask: Option<(Operand, bool)>,
}

#[derive(Clone, Copy)]
enum Operand {
    Read(Value, Part),
    Write(Value, Part),
    /// A register that holds the first value before, and the second after.
    Update(Value, Value),
    /// One that is never allocated, or the first argument.
    Fixed(Register),
    Immediate(iced_x86::OpKind, i64),
    Memory(Address),
    /// An offset from the stack pointer.
    Frame(usize),
    Constant(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Whole,
    /// The low 256 bits.
    Half,
    /// The 128 bits of a vector, or the byte of a scalar.
    Low,
}

/// The frame starts with room for two vectors whose lanes are taken one by one. Spilled values follow.
const STAGING: [usize; 2] = [0, ALIGNMENT];
const SPILLS: usize = 2 * ALIGNMENT;

/// A scatter destroys its mask, so this one is kept for that.
const SPARE_MASK: Register = Register::K7;

//! Turns a function whose registers are allocated into bytes.

use iced_x86::Code::{self, *};
use iced_x86::{Encoder, IcedError, Instruction as Machine, MemoryOperand, OpKind, Register};
use regalloc2::{Allocation, Edit, InstOrEdit, PReg};

use super::allocate::{Allocated, CALLEE_SAVED, MASKS, SCALARS};
use super::{ALIGNMENT, Assembled, Function, Instruction, Operand, Part, SPILLS};
use crate::codegen::internal;
use crate::diagnostic::Result;
use crate::runtime::Width;

type Encoded = std::result::Result<(), IcedError>;

const PAGE: usize = 4096;
const BREAKPOINT: u8 = 0xcc;

struct Writer<'a> {
    function: &'a Function,
    allocated: &'a Allocated,
    encoder: Encoder,
    length: usize,
    saved: Vec<Register>,
    /// Where each jump ends, and the block that it goes to.
    jumps: Vec<(usize, usize)>,
}

pub fn encode(function: &Function, allocated: &Allocated) -> Result<Assembled> {
    let moved = allocated.output.edits.iter().map(|&(_, Edit::Move { to, .. })| to);
    let used: Vec<PReg> =
        allocated.output.allocs.iter().copied().chain(moved).filter_map(Allocation::as_reg).collect();
    let saved = CALLEE_SAVED.into_iter().filter(|&number| used.contains(&PReg::new(number, SCALARS)));
    let saved = saved.map(|number| Register::RAX + number as u32).collect();
    Writer { function, allocated, encoder: Encoder::new(64), length: 0, saved, jumps: vec![] }
        .all()
        .map_err(internal)
}

fn memory(base: Register, offset: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ(base, offset as i64)
}

impl Writer<'_> {
    fn emit(&mut self, instruction: Machine) -> Encoded {
        self.length += self.encoder.encode(&instruction, self.length as u64)?;
        Ok(())
    }

    fn all(mut self) -> std::result::Result<Assembled, IcedError> {
        let entry = self.constants()?;
        self.prologue()?;
        let (blocks, mut starts) = (&self.function.blocks, vec![0; self.function.blocks.len()]);
        let written: Vec<usize> =
            (0..blocks.len()).filter(|&block| self.destination(block) == block).collect();
        for (position, &block) in written.iter().enumerate() {
            starts[block] = self.length;
            self.block(block, written.get(position + 1).copied())?;
        }
        let mut bytes = self.encoder.take_buffer();
        for (end, target) in self.jumps {
            bytes[end - 4..end].copy_from_slice(&(starts[target] as i32 - end as i32).to_le_bytes());
        }
        Ok(Assembled { bytes, entry })
    }

    fn constant_address(&self, position: usize) -> usize {
        ALIGNMENT + position * self.function.width.bytes()
    }

    /// Writes the constants behind a jump over them, and tells where they end.
    fn constants(&mut self) -> std::result::Result<usize, IcedError> {
        let entry = self.constant_address(self.function.constants.len()).next_multiple_of(ALIGNMENT);
        self.emit(Machine::with_branch(Jmp_rel32_64, entry as u64)?)?;
        let mut bytes = self.encoder.take_buffer();
        bytes.resize(self.constant_address(0), BREAKPOINT);
        for lanes in &self.function.constants {
            bytes.extend(lanes[..self.function.width.lanes()].iter().flat_map(|lane| lane.to_le_bytes()));
        }
        bytes.resize(entry, BREAKPOINT);
        self.encoder.set_buffer(bytes);
        self.length = entry;
        Ok(entry)
    }

    fn prologue(&mut self) -> Encoded {
        for register in self.saved.clone().into_iter().chain([Register::RBP]) {
            self.emit(Machine::with1(Push_r64, register)?)?;
        }
        self.emit(Machine::with2(Mov_r64_rm64, Register::RBP, Register::RSP)?)?;
        self.emit(Machine::with2(And_rm64_imm8, Register::RSP, -(ALIGNMENT as i32))?)?;
        let mut left = (SPILLS + 8 * self.allocated.output.num_spillslots).next_multiple_of(ALIGNMENT);
        // Each page of a large frame is touched, so that the frame cannot reach across the stack's guard.
        while left > PAGE / 2 {
            self.emit(Machine::with2(Sub_rm64_imm32, Register::RSP, PAGE as i32 / 2)?)?;
            self.emit(Machine::with2(Mov_rm64_r64, memory(Register::RSP, 0), Register::RAX)?)?;
            left -= PAGE / 2;
        }
        self.emit(Machine::with2(Sub_rm64_imm32, Register::RSP, left as i32)?)
    }

    fn epilogue(&mut self) -> Encoded {
        self.emit(Machine::with(VEX_Vzeroupper))?;
        self.emit(Machine::with(Leaveq))?;
        for register in self.saved.clone().into_iter().rev() {
            self.emit(Machine::with1(Pop_r64, register)?)?;
        }
        self.emit(Machine::with(Retnq))
    }

    fn contents(&self, block: usize) -> regalloc2::OutputIter<'_> {
        self.allocated.output.block_insts_and_edits(&self.allocated.description, regalloc2::Block::new(block))
    }

    /// The first block from this one on that does more than jump. Every loop has such a block.
    fn destination(&self, block: usize) -> usize {
        match self.function.blocks[block].successors[..] {
            [next] if self.contents(block).nth(1).is_none() => self.destination(next),
            _ => block,
        }
    }

    fn block(&mut self, position: usize, following: Option<usize>) -> Encoded {
        let Allocated { description, output } = self.allocated;
        let (block, instructions) = (&self.function.blocks[position], &self.function.instructions);
        for item in output.block_insts_and_edits(description, regalloc2::Block::new(position)) {
            match item {
                InstOrEdit::Edit(&Edit::Move { from, to }) => self.copy(from, to)?,
                InstOrEdit::Inst(id) if id.index() + 1 < block.instructions.end => {
                    self.instruction(&instructions[id.index()], output.inst_allocs(id))?
                }
                InstOrEdit::Inst(_) => {}
            }
        }
        let code = instructions[block.instructions.end - 1].code;
        match block.successors.iter().map(|&next| self.destination(next)).collect::<Vec<_>>()[..] {
            [then, otherwise] if Some(then) == following => {
                self.jump(code.negate_condition_code(), otherwise)
            }
            [ref conditional @ .., last] => {
                conditional.iter().try_for_each(|&then| self.jump(code, then))?;
                if Some(last) == following { Ok(()) } else { self.jump(Jmp_rel32_64, last) }
            }
            [] => self.epilogue(),
        }
    }

    fn jump(&mut self, code: Code, target: usize) -> Encoded {
        self.emit(Machine::with_branch(code, 0)?)?;
        self.jumps.push((self.length, target));
        Ok(())
    }

    fn register(&self, allocation: Allocation, part: Part) -> Register {
        let register = allocation.as_reg().expect("every operand is a register");
        let number = register.hw_enc() as u32;
        match (register.class(), part) {
            (SCALARS, Part::Whole) => Register::RAX + number,
            // `ah` and its kin stand between `bl` and `spl`.
            (SCALARS, Part::Low) => Register::AL + if number < 4 { number } else { number + 4 },
            (MASKS, _) => Register::K0 + number,
            (_, Part::Low) => Register::XMM0 + number,
            (_, Part::Whole) if self.function.width == Width::Bits512 => Register::ZMM0 + number,
            _ => Register::YMM0 + number,
        }
    }

    fn copy(&mut self, from: Allocation, to: Allocation) -> Encoded {
        let (load, store) = match from.as_reg().or(to.as_reg()).expect("one is a register").class() {
            SCALARS => (Mov_r64_rm64, Mov_rm64_r64),
            MASKS => (VEX_Kmovb_kr_km8, VEX_Kmovb_m8_kr),
            _ if self.function.width == Width::Bits512 => {
                (EVEX_Vmovupd_zmm_k1z_zmmm512, EVEX_Vmovupd_zmmm512_k1z_zmm)
            }
            _ => (VEX_Vmovupd_ymm_ymmm256, VEX_Vmovupd_ymmm256_ymm),
        };
        let slot = |allocation: Allocation| {
            allocation.as_stack().map(|slot| memory(Register::RSP, SPILLS + 8 * slot.index()))
        };
        let register = |allocation| self.register(allocation, Part::Whole);
        self.emit(match (slot(from), slot(to)) {
            (Some(slot), _) => Machine::with2(load, register(to), slot)?,
            (_, Some(slot)) => Machine::with2(store, slot, register(from))?,
            _ => Machine::with2(load, register(to), register(from))?,
        })
    }

    fn instruction(&mut self, instruction: &Instruction, allocations: &[Allocation]) -> Encoded {
        let (mut machine, mut allocations) = (Machine::default(), allocations.iter().copied());
        let mut next = |part| self.register(allocations.next().expect("each has one"), part);
        machine.set_code(instruction.code);
        for (&operand, position) in instruction.operands.iter().zip(0..) {
            let register = match operand {
                Operand::Read(_, part) | Operand::Write(_, part) => next(part),
                Operand::Update(..) => [next(Part::Whole), next(Part::Whole)][0],
                Operand::Fixed(register) => register,
                Operand::Immediate(kind, value) => {
                    machine.set_op_kind(position, kind);
                    machine.set_immediate_i64(position, value);
                    continue;
                }
                Operand::Frame(_) | Operand::Constant(_) | Operand::Memory(_) => {
                    machine.set_op_kind(position, OpKind::Memory);
                    self.locate(&mut machine, operand, || next(Part::Whole));
                    continue;
                }
            };
            machine.set_op_register(position, register);
        }
        if let Some((mask, clears)) = instruction.mask {
            machine.set_op_mask(if let Operand::Fixed(register) = mask {
                register
            } else {
                next(Part::Whole)
            });
            machine.set_zeroing_masking(clears);
        }
        self.emit(machine)
    }

    fn locate(&self, machine: &mut Machine, operand: Operand, mut next: impl FnMut() -> Register) {
        let (base, offset) = match operand {
            Operand::Frame(offset) => (Register::RSP, offset as i64),
            Operand::Constant(position) => (Register::RIP, self.constant_address(position) as i64),
            Operand::Memory(address) => {
                if let Some((_, scale)) = address.index {
                    machine.set_memory_index(next());
                    machine.set_memory_index_scale(scale.into());
                }
                (next(), address.offset.into())
            }
            _ => unreachable!("it is in memory"),
        };
        machine.set_memory_base(base);
        machine.set_memory_displacement64(offset as u64);
        // The encoder widens a displacement of one byte if it must.
        machine.set_memory_displ_size(if base == Register::RIP { 8 } else { (offset != 0).into() });
    }
}

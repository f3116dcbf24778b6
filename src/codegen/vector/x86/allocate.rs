//! Describes a function to regalloc2.

use regalloc2::{Block, Inst, InstRange, MachineEnv, Output, PReg, PRegSet, RegClass, VReg};

use super::{Function, Instruction, Operand};
use crate::codegen::internal;
use crate::codegen::vector::kernel::{Class, Value};
use crate::diagnostic::Result;
use crate::runtime::Width;

pub const SCALARS: RegClass = RegClass::Int;
pub const VECTORS: RegClass = RegClass::Float;
pub const MASKS: RegClass = RegClass::Vector;

/// By their numbers in the instruction set: `rbx`, and `r12` to `r15`.
pub const CALLEE_SAVED: [usize; 5] = [3, 12, 13, 14, 15];
const CALLER_SAVED: [usize; 9] = [0, 1, 2, 6, 7, 8, 9, 10, 11];

pub struct Allocated {
    pub description: Description,
    pub output: Output,
}

pub struct Description {
    width: Width,
    values: usize,
    blocks: Vec<DescribedBlock>,
    operands: Vec<Vec<regalloc2::Operand>>,
    /// For the last instruction of a block, how many blocks follow it.
    successors: Vec<Option<usize>>,
}

#[derive(Default)]
struct DescribedBlock {
    instructions: std::ops::Range<usize>,
    parameters: Vec<VReg>,
    arguments: Vec<VReg>,
    successors: Vec<Block>,
    predecessors: Vec<Block>,
    is_cold: bool,
}

pub fn allocate(function: &Function) -> Result<Allocated> {
    let description = describe(function);
    let options = regalloc2::RegallocOptions { validate_ssa: cfg!(debug_assertions), ..Default::default() };
    let output = regalloc2::run(&description, &registers(function.width), &options).map_err(internal)?;
    Ok(Allocated { description, output })
}

fn registers(width: Width) -> MachineEnv {
    fn set(class: RegClass, numbers: impl IntoIterator<Item = usize>) -> PRegSet {
        numbers.into_iter().fold(PRegSet::empty(), |set, number| set.with(PReg::new(number, class)))
    }
    let vectors = if width == Width::Bits512 { 0..32 } else { 0..16 };
    MachineEnv {
        preferred_regs_by_class: [set(SCALARS, CALLER_SAVED), set(VECTORS, vectors), set(MASKS, 1..7)],
        non_preferred_regs_by_class: [set(SCALARS, CALLEE_SAVED), PRegSet::empty(), PRegSet::empty()],
        scratch_by_class: [None; 3],
        fixed_stack_slots: vec![],
    }
}

fn virtual_register(function: &Function, value: Value) -> VReg {
    let class = match function.classes[value.0] {
        Class::Scalar => SCALARS,
        Class::Mask if function.width == Width::Bits512 => MASKS,
        Class::Mask | Class::Vector => VECTORS,
    };
    VReg::new(value.0, class)
}

/// In the order in which encoding takes their registers.
fn operands(function: &Function, instruction: &Instruction) -> Vec<regalloc2::Operand> {
    let (register, mut all) = (|value| virtual_register(function, value), vec![]);
    let read = |value| regalloc2::Operand::reg_use(register(value));
    for &operand in instruction.operands.iter().chain(instruction.mask.as_ref().map(|(mask, _)| mask)) {
        match operand {
            Operand::Read(value, _) => all.push(read(value)),
            Operand::Write(value, _) => all.push(regalloc2::Operand::reg_def(register(value))),
            Operand::Update(from, to) => {
                all.extend([read(from), regalloc2::Operand::reg_reuse_def(register(to), all.len())])
            }
            Operand::Memory(address) => all.extend(address.values().map(read)),
            Operand::Fixed(_) | Operand::Immediate(..) | Operand::Frame(_) | Operand::Constant(_) => {}
        }
    }
    all
}

fn describe(function: &Function) -> Description {
    let registers =
        |values: &[Value]| values.iter().map(|&value| virtual_register(function, value)).collect();
    let mut blocks: Vec<DescribedBlock> = function.blocks.iter().map(|_| DescribedBlock::default()).collect();
    let mut successors = vec![None; function.instructions.len()];
    for (position, block) in function.blocks.iter().enumerate() {
        block.successors.iter().for_each(|&next| blocks[next].predecessors.push(Block::new(position)));
        successors[block.instructions.end - 1] = Some(block.successors.len());
        blocks[position] = DescribedBlock {
            instructions: block.instructions.clone(),
            parameters: registers(&block.parameters),
            arguments: registers(&block.arguments),
            successors: block.successors.iter().copied().map(Block::new).collect(),
            predecessors: std::mem::take(&mut blocks[position].predecessors),
            is_cold: block.is_cold,
        };
    }
    let operands = function.instructions.iter().map(|instruction| operands(function, instruction)).collect();
    Description { width: function.width, values: function.classes.len(), blocks, operands, successors }
}

impl regalloc2::Function for Description {
    fn num_insts(&self) -> usize {
        self.operands.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn num_vregs(&self) -> usize {
        self.values
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let range = &self.blocks[block.index()].instructions;
        InstRange::new(Inst::new(range.start), Inst::new(range.end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].successors
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].predecessors
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.blocks[block.index()].parameters
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        &self.blocks[block.index()].arguments
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].is_cold
    }

    fn is_ret(&self, instruction: Inst) -> bool {
        self.successors[instruction.index()] == Some(0)
    }

    fn is_branch(&self, instruction: Inst) -> bool {
        self.successors[instruction.index()] > Some(0)
    }

    fn inst_operands(&self, instruction: Inst) -> &[regalloc2::Operand] {
        &self.operands[instruction.index()]
    }

    fn inst_clobbers(&self, _: Inst) -> PRegSet {
        PRegSet::empty()
    }

    /// In words.
    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == VECTORS { self.width.lanes() } else { 1 }
    }
}

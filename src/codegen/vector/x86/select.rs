//! Chooses the machine instructions for a kernel.
//!
//! A constant is loaded just before it is used, so that it holds no register across the loop.

use iced_x86::Code::{self, *};
use iced_x86::{OpKind, Register};
use rustc_hash::FxHashMap;

use super::Operand::{self, *};
use super::Part::{Low, Whole};
use super::opcodes::{avx2, avx512, immediate};
use super::{Block, Function, Instruction};
use crate::codegen::vector::kernel::{
    self, Address, Class, Exit, Kernel, MOST_LANES, Op, Sign, Size, Test, Value,
};
use crate::runtime::Width;

/// A constant that was loaded at most this many instructions ago is not loaded again.
const RECENT: usize = 12;

pub struct Selector<'a> {
    function: Function,
    reads: &'a [u32],
    constants: FxHashMap<Value, Op>,
    /// The register that each constant was last loaded to in this block, and when.
    loaded: FxHashMap<Value, (Value, usize)>,
}

pub fn select(kernel: &Kernel, reads: &[u32], width: Width) -> Function {
    let function = Function {
        width,
        blocks: vec![],
        instructions: vec![],
        classes: kernel.classes.clone(),
        constants: vec![],
    };
    let mut selector =
        Selector { function, reads, constants: Default::default(), loaded: Default::default() };
    let mut positions = vec![0; kernel.blocks.len()];
    kernel.layout.iter().enumerate().for_each(|(position, &id)| positions[id] = position);
    kernel.layout.iter().for_each(|&id| selector.block(&kernel.blocks[id], &positions));
    selector.function
}

pub fn byte(value: u8) -> Operand {
    Immediate(OpKind::Immediate8, value.into())
}

pub fn small(value: i32) -> Operand {
    Immediate(OpKind::Immediate32to64, value.into())
}

impl Selector<'_> {
    pub fn is_wide(&self) -> bool {
        self.function.width == Width::Bits512
    }

    pub fn lanes(&self) -> usize {
        self.function.width.lanes()
    }

    pub fn by_width(&self, narrow: Code, wide: Code) -> Code {
        if self.is_wide() { wide } else { narrow }
    }

    pub fn emit(&mut self, code: Code, operands: &[Operand]) {
        self.function.instructions.push(Instruction { code, operands: operands.into(), mask: None });
    }

    pub fn emit_masked(&mut self, code: Code, operands: &[Operand], mask: Option<Operand>, clears: bool) {
        let mask = mask.map(|mask| (mask, clears));
        self.function.instructions.push(Instruction { code, operands: operands.into(), mask });
    }

    pub fn fresh(&mut self, class: Class) -> Value {
        self.function.classes.push(class);
        Value(self.function.classes.len() - 1)
    }

    /// A scalar, or the lanes of a vector, as an immediate.
    pub fn as_small(&self, value: Value) -> Option<i32> {
        match *self.constants.get(&value)? {
            Op::Int(constant) | Op::Ramp { first: constant, step: 0 } => constant.try_into().ok(),
            _ => None,
        }
    }

    fn pooled(&mut self, lanes: [i64; MOST_LANES]) -> Operand {
        let constants = &mut self.function.constants;
        let position = constants.iter().position(|&known| known == lanes).unwrap_or(constants.len());
        constants.extend((position == constants.len()).then_some(lanes));
        Constant(position)
    }

    /// None of these instructions changes the flags.
    pub fn load_constant(&mut self, op: Op) -> Value {
        let load = self.by_width(VEX_Vmovupd_ymm_ymmm256, EVEX_Vmovupd_zmm_k1z_zmmm512);
        let (class, code, source) = match op {
            Op::Int(value) => (Class::Scalar, Mov_r64_imm64, Immediate(OpKind::Immediate64, value)),
            Op::Ramp { first, step } => (
                Class::Vector,
                load,
                self.pooled(std::array::from_fn(|lane| first.wrapping_add(step.wrapping_mul(lane as i64)))),
            ),
            Op::Truth(holds) => (
                Class::Mask,
                self.by_width(load, VEX_Kmovb_kr_km8),
                self.pooled([-i64::from(holds); MOST_LANES]),
            ),
            _ => unreachable!("it is a constant"),
        };
        let value = self.fresh(class);
        self.emit(code, &[Write(value, Whole), source]);
        value
    }

    pub fn in_register(&mut self, value: Value) -> Value {
        let (now, Some(&op)) = (self.function.instructions.len(), self.constants.get(&value)) else {
            return value;
        };
        let recent =
            self.loaded.get(&value).filter(|&&(_, then)| now - then <= RECENT).map(|&(loaded, _)| loaded);
        let loaded = recent.unwrap_or_else(|| self.load_constant(op));
        self.loaded.insert(value, (loaded, now));
        loaded
    }

    pub fn read(&mut self, value: Value) -> Operand {
        Read(self.in_register(value), Whole)
    }

    fn memory(&mut self, Address { base, index, offset }: Address) -> Operand {
        let index = index.map(|(index, scale)| (self.in_register(index), scale));
        Memory(Address { base: self.in_register(base), index, offset })
    }

    fn block(&mut self, block: &kernel::Block, positions: &[usize]) {
        let start = self.function.instructions.len();
        self.loaded.clear();
        // The argument's register is free for allocation from the second instruction on.
        let (row, rest): (Vec<_>, Vec<_>) =
            block.instructions.iter().partition(|instruction| instruction.op == Op::Row);
        row.into_iter().chain(rest).for_each(|instruction| self.instruction(instruction));
        let (code, successors, arguments) = match block.exit {
            Exit::Jump(target, ref values) => {
                (Jmp_rel32_64, vec![target], values.iter().map(|&value| self.in_register(value)).collect())
            }
            Exit::Branch(test, arms) => (self.test(test), arms.into(), vec![]),
            Exit::Return => (Retnq, vec![], vec![]),
        };
        self.emit(code, &[]);
        self.function.blocks.push(Block {
            parameters: block.parameters.clone(),
            instructions: start..self.function.instructions.len(),
            successors: successors.into_iter().map(|id| positions[id]).collect(),
            arguments,
            is_cold: block.is_cold,
        });
    }

    fn compare(&mut self, a: Value, b: Value) {
        let (code, b) =
            self.as_small(b).map_or_else(|| (Cmp_r64_rm64, self.read(b)), |b| (Cmp_rm64_imm32, small(b)));
        let a = self.read(a);
        self.emit(code, &[a, b]);
    }

    /// Sets the flags, and returns the jump that is taken if the test holds.
    fn test(&mut self, test: Test) -> Code {
        match test {
            Test::Less(a, b) if self.as_small(a).is_some() => {
                self.compare(b, a);
                Jg_rel32_64
            }
            Test::Less(a, b) => {
                self.compare(a, b);
                Jl_rel32_64
            }
            Test::IsClear(address) => {
                let flag = self.memory(Address::at(address, 0));
                self.emit(Cmp_rm8_imm8, &[flag, byte(0)]);
                Je_rel32_64
            }
            Test::Any(mask) | Test::All(mask) => {
                let mask = self.read(mask);
                let other = if self.is_wide() { mask } else { self.pooled([-1; MOST_LANES]) };
                self.emit(self.by_width(VEX_Vtestpd_ymm_ymmm256, VEX_Kortestb_kr_kr), &[mask, other]);
                if let Test::Any(_) = test { Jne_rel32_64 } else { Jb_rel32_64 }
            }
        }
    }

    fn instruction(&mut self, instruction: &kernel::Instruction) {
        let kernel::Instruction { op, ref operands, address, result } = *instruction;
        match (op, address, result) {
            (Op::Int(_) | Op::Ramp { .. } | Op::Truth(_), _, Some(result)) => {
                _ = self.constants.insert(result, op)
            }
            (Op::Prefetch, Some(address), _) => {
                let memory = self.memory(address);
                self.emit(Prefetcht0_m8, &[memory]);
            }
            (_, Some(address), Some(result)) => self.load(op, address, operands.first().copied(), result),
            (_, Some(address), None) => self.store(op, address, operands[0], operands.get(1).copied()),
            (Op::Gather(size), _, Some(result)) => self.gather(size, operands[0], result),
            (_, None, None) => self.scatter(op, operands[0], operands[1]),
            (_, None, Some(result)) if self.function.classes[result.0] == Class::Scalar => {
                self.scalar(op, operands, result)
            }
            (_, None, Some(result)) => self.vector(op, operands, result),
        }
    }

    fn update(&mut self, code: Code, from: Value, to: Value, others: &[Operand]) {
        let updated = Update(self.in_register(from), to);
        self.emit(code, &[&[updated], others].concat());
    }

    fn scalar(&mut self, op: Op, v: &[Value], result: Value) {
        let (written, constant) = (Write(result, Whole), v.get(1).and_then(|&value| self.as_small(value)));
        match (op, constant) {
            (Op::Row, _) => self.emit(Mov_r64_rm64, &[written, Fixed(Register::RDI)]),
            (Op::Sum, _) => {
                let index = constant.is_none().then_some((v[1], 1));
                let sum = self.memory(Address { base: v[0], index, offset: constant.unwrap_or(0) });
                self.emit(Lea_r64_m, &[written, sum]);
            }
            (Op::Product, Some(factor)) => {
                let a = self.read(v[0]);
                self.emit(Imul_r64_rm64_imm32, &[written, a, small(factor)]);
            }
            (Op::Product | Op::Difference, _) => {
                let b = self.read(v[1]);
                self.update(if op == Op::Product { Imul_r64_rm64 } else { Sub_r64_rm64 }, v[0], result, &[b]);
            }
            (Op::Bits(bits), _) => self.update(And_rm64_imm32, v[0], result, &[small(bits)]),
            (Op::Words(bits), _) => {
                let words = self.fresh(Class::Scalar);
                self.update(Shr_rm64_imm8, v[0], words, &[byte(3)]);
                self.update(And_rm64_imm32, words, result, &[small(bits)]);
            }
            (Op::IfLess(sign), _) => {
                self.compare(v[0], v[1]);
                let then = self.read(v[2]);
                self.update(
                    if sign == Sign::Signed { Cmovl_r64_rm64 } else { Cmovb_r64_rm64 },
                    v[3],
                    result,
                    &[then],
                );
            }
            _ => {
                let vector = Read(self.in_register(v[0]), Low);
                self.emit(self.by_width(VEX_Vmovq_rm64_xmm, EVEX_Vmovq_rm64_xmm), &[written, vector]);
            }
        }
    }

    fn vector(&mut self, op: Op, v: &[Value], result: Value) {
        if op == Op::MulAdd {
            return self.multiply_add([v[0], v[1], v[2]], result);
        }
        let (written, r): (_, Vec<Operand>) =
            (Write(result, Whole), v.iter().map(|&value| self.read(value)).collect());
        match (op, self.is_wide()) {
            (Op::Splat, true) => self.emit(EVEX_Vpbroadcastq_zmm_k1z_r64, &[written, r[0]]),
            (Op::Splat, false) => {
                let first = self.fresh(Class::Vector);
                self.emit(VEX_Vmovq_xmm_rm64, &[Write(first, Low), r[0]]);
                self.emit(VEX_Vpbroadcastq_ymm_xmmm64, &[written, Read(first, Low)]);
            }
            (Op::Permute(order), true) => {
                let (indices, constant) = (self.fresh(Class::Vector), self.pooled(order.map(i64::from)));
                self.emit(EVEX_Vmovupd_zmm_k1z_zmmm512, &[Write(indices, Whole), constant]);
                self.emit(EVEX_Vpermq_zmm_k1z_zmm_zmmm512b64, &[written, Read(indices, Whole), r[0]]);
            }
            (Op::Permute(order), false) => {
                let order = (0..4).map(|lane| order[lane] << (2 * lane)).sum();
                self.emit(VEX_Vpermpd_ymm_ymmm256_imm8, &[written, r[0], byte(order)]);
            }
            (Op::Least | Op::Greatest, _) => {
                let nan = self.load_constant(Op::Ramp { first: f64::NAN.to_bits() as i64, step: 0 });
                let operands =
                    [Update(nan, result), r[0], r[1], byte(if op == Op::Least { 0b0100 } else { 0b0101 })];
                self.emit_masked(EVEX_Vrangepd_zmm_k1z_zmm_zmmm512b64_imm8_sae, &operands, Some(r[2]), false);
            }
            (Op::Select, true) => self.emit_masked(
                EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64,
                &[written, r[2], r[1]],
                Some(r[0]),
                false,
            ),
            (Op::Select, false) => self.emit(VEX_Vblendvpd_ymm_ymm_ymmm256_ymm, &[written, r[2], r[1], r[0]]),
            (Op::IntLess(_), false) => self.emit(VEX_Vpcmpgtq_ymm_ymm_ymmm256, &[written, r[1], r[0]]),
            _ => {
                let is_mask = self.function.classes[result.0] == Class::Mask;
                let code = if self.is_wide() { avx512(op, is_mask) } else { avx2(op) };
                self.emit(code, &[&[written], &r[..], immediate(op).map(byte).as_slice()].concat());
            }
        }
    }

    /// The result replaces an operand, so it takes one that is not needed again.
    fn multiply_add(&mut self, [a, b, c]: [Value; 3], result: Value) {
        let is_spent = |value: Value| self.reads[value.0] == 1 && !self.constants.contains_key(&value);
        let onto_factor =
            self.by_width(VEX_Vfmadd213pd_ymm_ymm_ymmm256, EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er);
        let onto_addend =
            self.by_width(VEX_Vfmadd231pd_ymm_ymm_ymmm256, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er);
        let (code, replaced, others) = match [a, b, c].map(is_spent) {
            [true, _, false] => (onto_factor, a, [b, c]),
            [_, true, false] => (onto_factor, b, [a, c]),
            _ => (onto_addend, c, [a, b]),
        };
        let others = others.map(|value| self.read(value));
        self.update(code, replaced, result, &others);
    }

    fn load(&mut self, op: Op, address: Address, mask: Option<Value>, result: Value) {
        let (written, memory, mask) =
            (Write(result, Whole), self.memory(address), mask.map(|mask| self.read(mask)));
        let code = match (op, mask) {
            (Op::Load(_), Some(mask)) if !self.is_wide() => {
                return self.emit(VEX_Vmaskmovpd_ymm_ymm_m256, &[written, mask, memory]);
            }
            (Op::Load(Size::Word), _) => self.by_width(VEX_Vmovupd_ymm_ymmm256, EVEX_Vmovupd_zmm_k1z_zmmm512),
            (Op::Load(Size::Byte), _) => EVEX_Vpmovzxbq_zmm_k1z_xmmm64,
            (Op::FetchSplat, _) => self.by_width(VEX_Vbroadcastsd_ymm_m64, EVEX_Vbroadcastsd_zmm_k1z_xmmm64),
            _ => Mov_r64_rm64,
        };
        self.emit_masked(code, &[written, memory], mask, true);
    }

    fn store(&mut self, op: Op, address: Address, value: Value, mask: Option<Value>) {
        let (memory, value, mask) =
            (self.memory(address), self.read(value), mask.map(|mask| self.read(mask)));
        let code = match (op, mask) {
            (Op::Store(_), Some(mask)) if !self.is_wide() => {
                return self.emit(VEX_Vmaskmovpd_m256_ymm_ymm, &[memory, mask, value]);
            }
            (Op::Store(Size::Word), _) => {
                self.by_width(VEX_Vmovupd_ymmm256_ymm, EVEX_Vmovupd_zmmm512_k1z_zmm)
            }
            (Op::Store(Size::Byte), _) => EVEX_Vpmovqb_xmmm64_k1z_zmm,
            (Op::Stream, _) => self.by_width(VEX_Vmovntpd_m256_ymm, EVEX_Vmovntpd_m512_zmm),
            _ => Mov_rm64_r64,
        };
        self.emit_masked(code, &[memory, value], mask, false);
    }
}

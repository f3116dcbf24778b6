//! A kernel as a Cranelift function, whose vectors have 128 bits on every machine.
//!
//! Every vector is held as ints. A mask has lanes of all zeros or all ones.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, ConstantData, InstBuilder, MemFlagsData, Type, types};
use cranelift_codegen::isa::TargetFrontendConfig;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

use super::kernel::*;
use crate::codegen::function::{TRUSTED, arguments};

const LANES: u8 = 2;
const INTS: Type = types::I64X2;
const FLOATS: Type = types::F64X2;

/// A vector of elements is aligned only as one element is.
const UNALIGNED: MemFlagsData = MemFlagsData::new().with_notrap();

struct Writer<'a> {
    builder: FunctionBuilder<'a>,
    blocks: Vec<ir::Block>,
    values: Vec<Option<ir::Value>>,
    /// The constants that are the same in every lane.
    constants: Vec<Option<i64>>,
}

pub fn write(kernel: &Kernel, function: &mut ir::Function, target: TargetFrontendConfig) {
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(function, &mut context);
    let blocks: Vec<ir::Block> = kernel.blocks.iter().map(|_| builder.create_block()).collect();
    builder.append_block_params_for_function_params(blocks[0]);
    let count = kernel.classes.len();
    let mut writer = Writer { builder, blocks, values: vec![None; count], constants: vec![None; count] };
    for &id in &kernel.layout {
        for parameter in &kernel.blocks[id].parameters {
            let ty = if kernel.classes[parameter.0] == Class::Scalar { types::I64 } else { INTS };
            writer.values[parameter.0] = Some(writer.builder.append_block_param(writer.blocks[id], ty));
        }
    }
    kernel.layout.iter().for_each(|&id| writer.block(id, &kernel.blocks[id]));
    writer.builder.seal_all_blocks();
    writer.builder.finalize(target);
}

fn less(sign: Sign) -> IntCC {
    if sign == Sign::Signed { IntCC::SignedLessThan } else { IntCC::UnsignedLessThan }
}

impl Writer<'_> {
    fn value(&self, value: Value) -> ir::Value {
        self.values[value.0].expect("a definition comes before its uses")
    }

    fn values(&self, values: &[Value]) -> Vec<ir::Value> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    fn block(&mut self, id: BlockId, block: &Block) {
        self.builder.switch_to_block(self.blocks[id]);
        if block.is_cold {
            self.builder.set_cold_block(self.blocks[id]);
        }
        for instruction in &block.instructions {
            match instruction.result {
                Some(result) => self.values[result.0] = Some(self.evaluate(instruction, result)),
                None => self.perform(instruction),
            }
        }
        match block.exit {
            Exit::Jump(target, ref values) => {
                let values = arguments(&self.values(values));
                self.builder.ins().jump(self.blocks[target], &values)
            }
            Exit::Branch(test, [then, otherwise]) => {
                let holds = self.test(test);
                self.builder.ins().brif(holds, self.blocks[then], &[], self.blocks[otherwise], &[])
            }
            Exit::Return => self.builder.ins().return_(&[]),
        };
    }

    fn test(&mut self, test: Test) -> ir::Value {
        let (Test::Less(a, _) | Test::Any(a) | Test::All(a) | Test::IsClear(a)) = test;
        let a = self.value(a);
        match test {
            Test::Less(_, b) => {
                let b = self.value(b);
                self.builder.ins().icmp(IntCC::SignedLessThan, a, b)
            }
            Test::Any(_) => self.builder.ins().vany_true(a),
            Test::All(_) => self.builder.ins().vall_true(a),
            Test::IsClear(_) => {
                let byte = self.builder.ins().atomic_load(types::I8, TRUSTED, a);
                self.builder.ins().icmp_imm_s(IntCC::Equal, byte, 0)
            }
        }
    }

    fn address(&mut self, instruction: &Instruction) -> (ir::Value, i32) {
        let Address { base, index, offset } = instruction.address.expect("it has one");
        let (base, Some((index, scale))) = (self.value(base), index) else {
            return (self.value(base), offset);
        };
        let index = self.value(index);
        let distance = self.builder.ins().ishl_imm_u(index, i64::from(scale.ilog2()));
        (self.builder.ins().iadd(base, distance), offset)
    }

    fn cast(&mut self, ty: Type, value: ir::Value) -> ir::Value {
        self.builder.ins().bitcast(ty, MemFlagsData::new(), value)
    }

    fn lane(&mut self, vector: ir::Value, lane: u8) -> ir::Value {
        self.builder.ins().extractlane(vector, lane)
    }

    fn assembled(&mut self, mut lane: impl FnMut(&mut Self, u8) -> ir::Value) -> ir::Value {
        let (first, second) = (lane(self, 0), lane(self, 1));
        let both = self.builder.ins().splat(INTS, first);
        self.builder.ins().insertlane(both, second, 1)
    }

    fn ramp(&mut self, first: i64, step: i64) -> ir::Value {
        let data = ConstantData::from([first, first.wrapping_add(step)].map(i64::to_le_bytes).as_flattened());
        let constant = self.builder.func.dfg.constants.insert(data);
        self.builder.ins().vconst(INTS, constant)
    }

    fn evaluate(&mut self, instruction: &Instruction, result: Value) -> ir::Value {
        let v = self.values(&instruction.operands);
        match instruction.op {
            Op::Row => self.builder.block_params(self.blocks[0])[0],
            Op::Ramp { first, step } => {
                self.constants[result.0] = (step == 0).then_some(first);
                self.ramp(first, step)
            }
            Op::Truth(holds) => self.ramp(-i64::from(holds), 0),
            Op::IfLess(sign) => {
                let holds = self.builder.ins().icmp(less(sign), v[0], v[1]);
                self.builder.ins().select(holds, v[2], v[3])
            }
            Op::Words(bits) => {
                let words = self.builder.ins().ushr_imm_u(v[0], 3);
                self.builder.ins().band_imm_s(words, i64::from(bits))
            }
            Op::Permute(order) => self.assembled(|this, lane| this.lane(v[0], order[usize::from(lane)])),
            Op::ShiftLeft | Op::ShiftRight => self.shift(instruction.op, v[0], instruction.operands[1]),
            Op::Fetch | Op::FetchSplat | Op::Load(_) => {
                let (base, offset) = self.address(instruction);
                let ty = if let Op::Load(_) = instruction.op { INTS } else { types::I64 };
                let loaded = self.builder.ins().load(ty, UNALIGNED, base, offset);
                if instruction.op == Op::FetchSplat { self.builder.ins().splat(INTS, loaded) } else { loaded }
            }
            Op::Gather(size) => self.assembled(|this, lane| {
                let address = this.lane(v[0], lane);
                match size {
                    Size::Byte => this.builder.ins().uload8(types::I64, TRUSTED, address, 0),
                    Size::Word => this.builder.ins().load(types::I64, TRUSTED, address, 0),
                }
            }),
            op => self.on_ints(op, &v).unwrap_or_else(|| self.on_floats(op, &v)),
        }
    }

    /// Cranelift shifts all lanes by one count.
    fn shift(&mut self, op: Op, vector: ir::Value, counts: Value) -> ir::Value {
        let shift = |this: &mut Self, value, count| match op {
            Op::ShiftLeft => this.builder.ins().ishl(value, count),
            _ => this.builder.ins().ushr(value, count),
        };
        if let Some(count) = self.constants[counts.0] {
            let count = self.builder.ins().iconst(types::I64, count);
            return shift(self, vector, count);
        }
        self.assembled(|this, lane| {
            let (value, count) = (this.lane(vector, lane), this.lane(this.value(counts), lane));
            shift(this, value, count)
        })
    }

    fn on_ints(&mut self, op: Op, v: &[ir::Value]) -> Option<ir::Value> {
        let ins = self.builder.ins();
        Some(match op {
            Op::Int(value) => ins.iconst(types::I64, value),
            Op::Sum | Op::IntAdd => ins.iadd(v[0], v[1]),
            Op::Difference | Op::IntSub => ins.isub(v[0], v[1]),
            Op::Product | Op::IntMul => ins.imul(v[0], v[1]),
            Op::Bits(bits) => ins.band_imm_s(v[0], i64::from(bits)),
            Op::FirstLane => ins.extractlane(v[0], 0),
            Op::Splat => ins.splat(INTS, v[0]),
            Op::Select => ins.bitselect(v[0], v[1], v[2]),
            Op::And => ins.band(v[0], v[1]),
            Op::Or => ins.bor(v[0], v[1]),
            Op::Xor => ins.bxor(v[0], v[1]),
            Op::AndNot => ins.band_not(v[1], v[0]),
            Op::IntEqual => ins.icmp(IntCC::Equal, v[0], v[1]),
            Op::IntLess(sign) => ins.icmp(less(sign), v[0], v[1]),
            _ => return None,
        })
    }

    fn on_floats(&mut self, op: Op, operands: &[ir::Value]) -> ir::Value {
        let v: Vec<ir::Value> = operands.iter().map(|&operand| self.cast(FLOATS, operand)).collect();
        let ins = self.builder.ins();
        let floats = match op {
            Op::Add => ins.fadd(v[0], v[1]),
            Op::Sub => ins.fsub(v[0], v[1]),
            Op::Mul => ins.fmul(v[0], v[1]),
            Op::Div => ins.fdiv(v[0], v[1]),
            Op::MulAdd => ins.fma(v[0], v[1], v[2]),
            Op::Sqrt => ins.sqrt(v[0]),
            Op::Round(Rounding::Nearest) => ins.nearest(v[0]),
            Op::Round(Rounding::Down) => ins.floor(v[0]),
            Op::Round(Rounding::Up) => ins.ceil(v[0]),
            Op::Round(Rounding::TowardZero) => ins.trunc(v[0]),
            Op::Compare(Comparison::Equal) => return ins.fcmp(FloatCC::Equal, v[0], v[1]),
            Op::Compare(Comparison::NotEqual) => return ins.fcmp(FloatCC::NotEqual, v[0], v[1]),
            Op::Compare(Comparison::Less) => return ins.fcmp(FloatCC::LessThan, v[0], v[1]),
            Op::Compare(Comparison::AtMost) => return ins.fcmp(FloatCC::LessThanOrEqual, v[0], v[1]),
            Op::Lesser => {
                let is_less = ins.fcmp(FloatCC::LessThan, v[0], v[1]);
                let mask = self.cast(FLOATS, is_less);
                self.builder.ins().bitselect(mask, v[0], v[1])
            }
            _ => unreachable!("{op:?} is made only for wider vectors"),
        };
        self.cast(INTS, floats)
    }

    fn perform(&mut self, instruction: &Instruction) {
        let v = self.values(&instruction.operands);
        if instruction.address.is_some() {
            let (base, offset) = self.address(instruction);
            self.builder.ins().store(UNALIGNED, v[0], base, offset);
            return;
        }
        for lane in 0..LANES {
            let (address, mut word) = (self.lane(v[0], lane), self.lane(v[1], lane));
            match instruction.op {
                Op::Scatter(Size::Byte) => word = self.builder.ins().ireduce(types::I8, word),
                Op::Accumulate { is_float: true } => {
                    let (old, term) = (
                        self.builder.ins().load(types::F64, TRUSTED, address, 0),
                        self.cast(types::F64, word),
                    );
                    word = self.builder.ins().fadd(old, term);
                }
                Op::Accumulate { is_float: false } => {
                    let old = self.builder.ins().load(types::I64, TRUSTED, address, 0);
                    word = self.builder.ins().iadd(old, word);
                }
                _ => {}
            }
            self.builder.ins().store(TRUSTED, word, address, 0);
        }
    }
}

//! The primitives on scalars, as Cranelift instructions. A bool is a byte that is 0 or 1.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, InstructionData, MemFlagsData, Type, Value, types};
use cranelift_frontend::FunctionBuilder;

use super::function::{TRUSTED, call_native};
use crate::ir::{Evaluation, Primitive};
use crate::math::{Machine, Step};
use crate::runtime::{Kind, Scalar};

pub fn machine_type(kind: Kind) -> Type {
    match kind {
        Kind::Bool | Kind::Byte => types::I8,
        Kind::Int => types::I64,
        Kind::Float => types::F64,
    }
}

pub struct Arithmetic<'a, 'f> {
    pub builder: &'a mut FunctionBuilder<'f>,
}

impl Arithmetic<'_, '_> {
    pub fn constant(&mut self, scalar: Scalar) -> Value {
        match scalar {
            Scalar::Float(x) => self.builder.ins().f64const(x),
            _ => self.builder.ins().iconst(machine_type(scalar.kind()), scalar.to_bits() as i64),
        }
    }

    /// The magnitude, but at least 1. Cranelift would not fold that of a constant, and so would really divide.
    fn divisor(&mut self, signed: Value) -> Value {
        let graph = &self.builder.func.dfg;
        if let Some(InstructionData::UnaryImm { imm, .. }) =
            graph.value_def(signed).inst().map(|inst| graph.insts[inst])
        {
            return self.int(imm.bits().unsigned_abs().max(1) as i64);
        }
        let (magnitude, one) = (self.builder.ins().iabs(signed), self.int(1));
        self.builder.ins().umax(magnitude, one)
    }

    fn select(&mut self, test: Value, then: Value, otherwise: Value) -> Value {
        self.builder.ins().select(test, then, otherwise)
    }

    /// Applies a primitive to operands of `kind`.
    pub fn apply(&mut self, primitive: Primitive, kind: Kind, operands: &[Value]) -> Value {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        match (primitive, kind) {
            (Primitive::Select, _) => self.select(a, operands[1], b),
            (Primitive::And, _) => self.builder.ins().band(a, b),
            (Primitive::Or, _) => self.builder.ins().bor(a, b),
            (Primitive::Xor, _) | (Primitive::Ne, Kind::Bool) => self.builder.ins().bxor(a, b),
            (Primitive::Steps | Primitive::StepsThrough, _) => self.steps(primitive, operands),
            (_, Kind::Float) => self.on_floats(primitive, operands),
            (_, Kind::Int) => self.on_ints(primitive, a, b),
            (_, Kind::Bool | Kind::Byte) => self.on_bools(primitive, a, b),
        }
    }

    fn on_bools(&mut self, primitive: Primitive, a: Value, b: Value) -> Value {
        match primitive {
            Primitive::Eq => self.builder.ins().icmp(IntCC::Equal, a, b),
            Primitive::Not => self.builder.ins().bxor_imm_s(a, 1),
            Primitive::ToInt => self.builder.ins().uextend(types::I64, a),
            _ => {
                let int = self.on_bools(Primitive::ToInt, a, b);
                self.on_ints(Primitive::ToFloat, int, int)
            }
        }
    }

    fn on_ints(&mut self, primitive: Primitive, a: Value, b: Value) -> Value {
        let ins = self.builder.ins();
        match primitive {
            Primitive::Add => ins.iadd(a, b),
            Primitive::Sub => ins.isub(a, b),
            Primitive::Mul => ins.imul(a, b),
            Primitive::Neg => ins.ineg(a),
            Primitive::Abs => ins.iabs(a),
            Primitive::Min => ins.smin(a, b),
            Primitive::Max => ins.smax(a, b),
            Primitive::Shl => ins.ishl(a, b),
            Primitive::Shr => ins.sshr(a, b),
            Primitive::Eq => ins.icmp(IntCC::Equal, a, b),
            Primitive::Ne => ins.icmp(IntCC::NotEqual, a, b),
            Primitive::Lt => ins.icmp(IntCC::SignedLessThan, a, b),
            Primitive::Le => ins.icmp(IntCC::SignedLessThanOrEqual, a, b),
            Primitive::ToFloat => ins.fcvt_from_sint(types::F64, a),
            Primitive::FloorDiv | Primitive::Mod => self.divide(primitive, a, b),
            Primitive::Sign => {
                let (one, minus_one) = (self.int(1), self.int(-1));
                let capped = self.builder.ins().smin(a, one);
                self.builder.ins().smax(capped, minus_one)
            }
            Primitive::InBounds => {
                let zero = self.int(0);
                let bound = self.builder.ins().smax(b, zero);
                self.builder.ins().icmp(IntCC::UnsignedLessThan, a, bound)
            }
            _ => self.by_definition(primitive, &[a, b]),
        }
    }

    /// Divides magnitudes, unsigned, since the machine's signed division traps on the smallest int.
    /// Rounding down comes from the identity `a // d == ~(~a // d)` for negative `a` and positive `d`.
    fn divide(&mut self, primitive: Primitive, a: Value, b: Value) -> Value {
        let (zero, divisor) = (self.int(0), self.divisor(b));
        let (b_is_negative, negated) = (self.on_ints(Primitive::Lt, b, zero), self.builder.ins().ineg(a));
        let dividend = self.builder.ins().select(b_is_negative, negated, a);
        let (a_is_positive, a_is_negative) =
            (self.on_ints(Primitive::Lt, zero, a), self.on_ints(Primitive::Lt, a, zero));
        let is_negative = self.builder.ins().select(b_is_negative, a_is_positive, a_is_negative);
        let flip = self.builder.ins().bmask(types::I64, is_negative);
        let flipped = self.builder.ins().bxor(dividend, flip);
        let quotient = self.builder.ins().udiv(flipped, divisor);
        let quotient = self.builder.ins().bxor(quotient, flip);
        if primitive == Primitive::FloorDiv {
            return quotient;
        }
        let multiple = self.builder.ins().imul(quotient, divisor);
        let remainder = self.builder.ins().isub(dividend, multiple);
        let negated = self.builder.ins().ineg(remainder);
        self.builder.ins().select(b_is_negative, negated, remainder)
    }

    fn steps(&mut self, primitive: Primitive, operands: &[Value]) -> Value {
        let [start, stop, step] = operands[..] else { unreachable!("verified") };
        let (zero, one, most) = (self.int(0), self.int(1), self.int(i64::MAX));
        let descends = self.on_ints(Primitive::Lt, step, zero);
        let (low, high) = (self.select(descends, stop, start), self.select(descends, start, stop));
        let is_inclusive = primitive == Primitive::StepsThrough;
        let has_any = self.on_ints(if is_inclusive { Primitive::Le } else { Primitive::Lt }, low, high);
        let (distance, divisor) = (self.builder.ins().isub(high, low), self.divisor(step));
        let to_last = if is_inclusive { distance } else { self.builder.ins().isub(distance, one) };
        let (further, cap) = (self.builder.ins().udiv(to_last, divisor), self.builder.ins().isub(most, one));
        let further = self.builder.ins().umin(further, cap);
        let count = self.builder.ins().iadd(further, one);
        let count = self.select(step, count, zero);
        self.select(has_any, count, zero)
    }

    /// Calls the primitive's own definition, for those on two ints that are seldom hot.
    fn by_definition(&mut self, primitive: Primitive, operands: &[Value; 2]) -> Value {
        extern "C" fn evaluate(position: usize, a: i64, b: i64) -> u64 {
            Primitive::ALL[position].evaluate(&[Scalar::Int(a), Scalar::Int(b)]).to_bits()
        }
        let position = self.int(primitive as i64);
        let result = call_native(
            self.builder,
            evaluate as *const (),
            &[position, operands[0], operands[1]],
            Some(types::I64),
        )[0];
        if primitive.result(Kind::Int) == Some(Kind::Bool) {
            self.builder.ins().ireduce(types::I8, result)
        } else {
            result
        }
    }

    fn on_floats(&mut self, primitive: Primitive, operands: &[Value]) -> Value {
        let (x, y) = (operands[0], operands[operands.len() - 1]);
        match primitive.on_floats() {
            Evaluation::Formula(formula) => return formula.expand(self, operands),
            Evaluation::Library(function) => {
                return call_native(self.builder, function as *const (), &[x, y], Some(types::F64))[0];
            }
            Evaluation::Direct => {}
        }
        let ins = self.builder.ins();
        match primitive {
            Primitive::Add => ins.fadd(x, y),
            Primitive::Sub => ins.fsub(x, y),
            Primitive::Mul => ins.fmul(x, y),
            Primitive::Div => ins.fdiv(x, y),
            Primitive::Neg => ins.fneg(x),
            Primitive::Abs => ins.fabs(x),
            Primitive::Sqrt => ins.sqrt(x),
            Primitive::Floor => ins.floor(x),
            Primitive::Ceil => ins.ceil(x),
            Primitive::Round => ins.nearest(x),
            Primitive::Eq => ins.fcmp(FloatCC::Equal, x, y),
            Primitive::Ne => ins.fcmp(FloatCC::NotEqual, x, y),
            Primitive::Lt => ins.fcmp(FloatCC::LessThan, x, y),
            Primitive::Le => ins.fcmp(FloatCC::LessThanOrEqual, x, y),
            Primitive::ToInt => ins.fcvt_to_sint_sat(types::I64, x),
            Primitive::Min => self.minimum(x, y),
            Primitive::Max => {
                let (x, y) = (self.builder.ins().fneg(x), self.builder.ins().fneg(y));
                let least = self.minimum(x, y);
                self.builder.ins().fneg(least)
            }
            Primitive::Sign => self.sign(x),
            _ => unreachable!("`{}` does not take floats", primitive.name()),
        }
    }

    /// `if x < y { x } else { y }` is one instruction. Taken both ways round it differs only for a `nan`
    /// and for zeros of two signs, and there the union of the bits is `nan` and `-0.0`.
    fn minimum(&mut self, x: Value, y: Value) -> Value {
        let [one_way, other_way] = [(x, y), (y, x)].map(|(x, y)| {
            let is_less = self.builder.ins().fcmp(FloatCC::LessThan, x, y);
            self.select(is_less, x, y)
        });
        self.builder.ins().bor(one_way, other_way)
    }

    fn sign(&mut self, x: Value) -> Value {
        let (zero, one, minus_one) = (self.float(0.0), self.float(1.0), self.float(-1.0));
        let [is_positive, is_negative] =
            [[zero, x], [x, zero]].map(|pair| self.on_floats(Primitive::Lt, &pair));
        let zero_or_nan = self.builder.ins().fabs(x);
        let otherwise = self.select(is_negative, minus_one, zero_or_nan);
        self.select(is_positive, one, otherwise)
    }
}

impl Machine for Arithmetic<'_, '_> {
    type Word = Value;

    fn float(&mut self, x: f64) -> Value {
        self.constant(Scalar::Float(x))
    }

    fn int(&mut self, i: i64) -> Value {
        self.constant(Scalar::Int(i))
    }

    fn step(&mut self, step: Step, operands: &[Value]) -> Value {
        if let Some((primitive, kind)) = step.primitive() {
            return self.apply(primitive, kind, operands);
        }
        let ins = self.builder.ins();
        match step {
            Step::ShiftLeft(count) => ins.ishl_imm_u(operands[0], i64::from(count)),
            Step::ShiftRight(count) => ins.ushr_imm_u(operands[0], i64::from(count)),
            Step::Bits => ins.bitcast(types::I64, MemFlagsData::new(), operands[0]),
            Step::FromBits => ins.bitcast(types::F64, MemFlagsData::new(), operands[0]),
            _ => ins.fma(operands[0], operands[1], operands[2]),
        }
    }

    fn lookup(&mut self, table: &'static [f64], index: Value) -> Value {
        let offset = self.builder.ins().ishl_imm_u(index, 3);
        let address = self.builder.ins().iadd_imm_s(offset, table.as_ptr() as i64);
        self.builder.ins().load(types::F64, TRUSTED.with_readonly().with_can_move(), address, 0)
    }

    fn unless_rare(
        &mut self,
        is_usual: Value,
        usual: Value,
        rare: extern "C" fn(f64, f64) -> f64,
        x: Value,
        y: Value,
    ) -> Value {
        let (cold, after) = (self.builder.create_block(), self.builder.create_block());
        let result = self.builder.append_block_param(after, types::F64);
        self.builder.set_cold_block(cold);
        self.builder.ins().brif(is_usual, after, &[usual.into()], cold, &[]);
        self.builder.switch_to_block(cold);
        let value = call_native(self.builder, rare as *const (), &[x, y], Some(types::F64))[0];
        self.builder.ins().jump(after, &[value.into()]);
        self.builder.switch_to_block(after);
        result
    }
}

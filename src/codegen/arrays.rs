//! Arrays in compiled code, where each is a handful of registers: buffer, data, extents and strides.

use std::mem::{ManuallyDrop, offset_of};

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use smallvec::smallvec;

use super::arithmetic::machine_type;
use super::function::{Emitter, TRUSTED, Words};
use super::services::{self, Thread};
use crate::runtime::{Array, Buffer, Extents, MAX_RANK, Routine, Scalar, SiteId, Ty};
use crate::schedule::*;

const BUFFER: usize = 0;
const DATA: usize = 1;
const EXTENTS: usize = 2;

impl Emitter<'_, '_> {
    pub fn assign(&mut self, var: Var, expression: &Expression) {
        let ty = self.variables[var].ty;
        let words = match expression {
            Expression::Apply(primitive, operands) => {
                let (kind, operands) =
                    (self.variables[operands[operands.len() - 1]].ty.kind, self.words_of(operands));
                vec![self.scalars().apply(*primitive, kind, &operands)]
            }
            Expression::Extent(array, axis) => vec![self.extent(*array, usize::from(*axis))],
            Expression::Load(_)
                if let Some(&(_, value)) = self.state.forwarded.iter().find(|known| known.0 == var) =>
            {
                vec![value]
            }
            Expression::Load(access) => {
                let indices = self.words_of(&access.indices().collect::<Vars>());
                vec![self.load(access, &indices)]
            }
            Expression::View(view) => {
                let words = self.view(view);
                return self.borrow_all(&[var], &words);
            }
            Expression::Blank => vec![self.int(0); services::words_of(ty)],
            Expression::Allocate { extents, within: Some((array, starts)), site, .. } => {
                self.allocate_patch(extents, *array, starts, *site)
            }
            Expression::Allocate { extents, value, site, .. } => self.allocate(var, extents, *value, *site),
            Expression::Share(array) => {
                self.count(services::retain as *const (), self.values[array][BUFFER]);
                self.values[array].to_vec()
            }
            Expression::Move { array, .. } => self.values[array].to_vec(),
            Expression::Writable(array, site) => self.writable(*array, *site),
            Expression::Push { array, element, site } => self.push(*array, *element, *site),
        };
        self.define_all(&[var], &words);
    }

    pub fn data(&self, array: Var) -> Value {
        self.values[&array][DATA]
    }

    pub fn extent(&self, array: Var, axis: usize) -> Value {
        self.values[&array][EXTENTS + axis]
    }

    /// In elements.
    pub fn stride(&mut self, array: Var, axis: usize) -> Value {
        let Variable { ty, spacing, .. } = self.variables[array];
        if spacing == Spacing::Adjacent && axis + 1 == ty.rank() {
            self.int(1)
        } else {
            self.values[&array][EXTENTS + ty.rank() + axis]
        }
    }

    pub fn bound(&mut self, bound: Bound) -> Value {
        match bound {
            Bound::Extent(array, axis) => self.extent(array, axis.into()),
            Bound::Value(var) => self.length(var),
        }
    }

    /// A count, where one below zero is zero.
    fn length(&mut self, count: Var) -> Value {
        let (count, zero) = (self.value(count), self.int(0));
        self.builder.ins().smax(count, zero)
    }

    /// The address of an element, or with `is_contiguous` of one in a row whose stride is known to be 1.
    pub fn address(&mut self, array: Var, indices: &[Value], is_contiguous: bool) -> Value {
        let size = self.variables[array].ty.kind.size() as i64;
        indices.iter().enumerate().fold(self.values[&array][DATA], |address, (axis, &index)| {
            let stride = if is_contiguous && axis + 1 == indices.len() {
                self.int(1)
            } else {
                self.stride(array, axis)
            };
            let bytes = self.builder.ins().imul_imm_s(stride, size);
            let offset = self.builder.ins().imul(index, bytes);
            self.builder.ins().iadd(address, offset)
        })
    }

    /// The address of an element if it is in bounds, and otherwise of a word of the thread's.
    fn safe_address(&mut self, access: &Access, indices: &[Value], fallback: usize) -> Value {
        let mut address = self.address(access.array, indices, false);
        for (axis, (&(_, safety), &index)) in access.subscripts.iter().zip(indices).enumerate() {
            if self.needs_test(safety) {
                let (extent, elsewhere) = (
                    self.extent(access.array, axis),
                    self.builder.ins().iadd_imm_s(self.thread, fallback as i64),
                );
                let is_inside = self.builder.ins().icmp(IntCC::UnsignedLessThan, index, extent);
                address = self.builder.ins().select(is_inside, address, elsewhere);
            }
        }
        address
    }

    pub fn load(&mut self, access: &Access, indices: &[Value]) -> Value {
        let address = self.safe_address(access, indices, offset_of!(Thread, zero));
        self.builder.ins().load(machine_type(self.variables[access.array].ty.kind), TRUSTED, address, 0)
    }

    pub fn store(&mut self, access: &Access, value: Var) {
        let (indices, value) = (self.words_of(&access.indices().collect::<Vars>()), self.value(value));
        let address = self.safe_address(access, &indices, offset_of!(Thread, discard));
        self.builder.ins().store(TRUSTED, value, address, 0);
    }

    /// Whether `start + step * k` is within `bound` for every `k` up to `last`, which is not negative.
    pub fn spans_within(&mut self, start: Value, step: Value, last: Value, bound: Value) -> Value {
        let (distance, overflows) = self.builder.ins().smul_overflow(step, last);
        let end = self.builder.ins().iadd(start, distance);
        let farthest = self.builder.ins().umax(start, end);
        let is_inside = self.builder.ins().icmp(IntCC::UnsignedLessThan, farthest, bound);
        self.builder.ins().band_not(is_inside, overflows)
    }

    fn view(&mut self, View { base, extents, subscripts }: &View) -> Vec<Value> {
        let (zero, extents) =
            (self.int(0), extents.iter().map(|&extent| self.length(extent)).collect::<Words>());
        let starts = self.words_of(&subscripts.iter().map(|&(start, _)| start).collect::<Vars>());
        let (mut strides, mut is_inside): (Words, _) =
            (smallvec![zero; extents.len()], self.scalars().constant(Scalar::Bool(true)));
        for (axis, (&start, (_, motion))) in starts.iter().zip(subscripts).enumerate() {
            let (mut step, mut last) = (zero, zero);
            if let Some((along, by)) = *motion {
                (step, last) = (self.value(by), self.builder.ins().iadd_imm_s(extents[along], -1));
                let stride = self.stride(*base, axis);
                let stride = self.builder.ins().imul(stride, step);
                strides[along] = self.builder.ins().iadd(strides[along], stride);
            }
            let fits = self.spans_within(start, step, last, self.extent(*base, axis));
            is_inside = self.builder.ins().band(is_inside, fits);
        }
        let shortest =
            extents.iter().copied().reduce(|a, b| self.builder.ins().umin(a, b)).expect("a view has an axis");
        let is_empty = self.builder.ins().icmp_imm_s(IntCC::Equal, shortest, 0);
        let is_valid = self.builder.ins().bor(is_inside, is_empty);
        let mut words = vec![self.values[base][BUFFER], self.address(*base, &starts, false)];
        words.extend(extents.iter().map(|&extent| self.builder.ins().select(is_valid, extent, zero)));
        words.into_iter().chain(strides).collect()
    }

    fn row_major_strides(&mut self, extents: &[Value]) -> Vec<Value> {
        let mut strides = vec![self.int(1)];
        for &extent in extents[1..].iter().rev() {
            strides.insert(0, self.builder.ins().imul(strides[0], extent));
        }
        strides
    }

    /// The words of a row-major array.
    fn dense(&mut self, buffer_and_data: &[Value], extents: &[Value]) -> Vec<Value> {
        [buffer_and_data, extents, &self.row_major_strides(extents)].concat()
    }

    fn allocate(
        &mut self,
        var: Var,
        extents: &[Var],
        value: Option<Var>,
        site: Option<SiteId>,
    ) -> Vec<Value> {
        let (ty, extents) =
            (self.variables[var].ty, extents.iter().map(|&extent| self.length(extent)).collect::<Vec<_>>());
        let operands = [extents.clone(), self.words_of(value.as_slice())].concat();
        let is_filled = value.is_some();
        let words = self.ask(&operands, &[types::I64; EXTENTS], site, move |_, words| {
            let extents: [usize; MAX_RANK] =
                std::array::from_fn(|axis| words.get(axis).map_or(0, |&word| word as usize));
            let value = is_filled.then(|| Scalar::from_bits(ty.kind, words[ty.rank()]));
            words[..EXTENTS].copy_from_slice(&Array::storage(ty.kind, &extents[..ty.rank()], value)?);
            Ok(())
        });
        self.dense(&words[..EXTENTS], &extents)
    }

    fn allocate_patch(
        &mut self,
        extents: &[Var],
        array: Var,
        starts: &[Var],
        site: Option<SiteId>,
    ) -> Vec<Value> {
        let (ty, mut operands) = (self.variables[array].ty, self.values[&array].to_vec());
        let starts: Extents =
            starts.iter().filter_map(|&start| Some(self.variables.as_int(start)? as usize)).collect();
        operands.extend(extents.iter().map(|&extent| self.length(extent)));
        self.ask(&operands, &self.types_of(&[array]), site, move |_, words| {
            // SAFETY: the words are those of an array, of which only the shape is used.
            let array = ManuallyDrop::new(unsafe { Array::from_words(ty, words) });
            let extents: Extents =
                words[services::words_of(ty)..].iter().map(|&extent| extent as usize).collect();
            array.unfilled_patch(&starts, &extents)?.into_words(words);
            Ok(())
        })
    }

    /// Goes on here if the array has a buffer that is row-major and not shared, and otherwise in `slow`.
    fn unless_writable(&mut self, array: Var, slow: cranelift_codegen::ir::Block) {
        let (words, rank) = (self.values[&array].clone(), self.variables[array].ty.rank());
        self.builder.set_cold_block(slow);
        self.unless(words[BUFFER], slow, &[]);
        let address = self.builder.ins().iadd_imm_s(words[BUFFER], Buffer::COUNT_OFFSET as i64);
        let count = self.builder.ins().atomic_load(types::I64, TRUSTED, address);
        let mut is_writable = self.builder.ins().icmp_imm_s(IntCC::Equal, count, 1);
        for (axis, wanted) in self.row_major_strides(&words[EXTENTS..EXTENTS + rank]).into_iter().enumerate()
        {
            let stride = self.stride(array, axis);
            let agrees = self.builder.ins().icmp(IntCC::Equal, stride, wanted);
            is_writable = self.builder.ins().band(is_writable, agrees);
        }
        self.unless(is_writable, slow, &[]);
    }

    fn writable(&mut self, array: Var, site: Option<SiteId>) -> Vec<Value> {
        let (words, ty) = (self.values[&array].clone(), self.variables[array].ty);
        let (slow, after) = (self.builder.create_block(), self.block_for([types::I64; EXTENTS]));
        self.unless_writable(array, slow);
        self.jump(after, &words[..EXTENTS]);
        self.enter(slow);
        let copy = self.ask(&words, &[types::I64; EXTENTS], site, move |_, words| {
            // SAFETY: the words are those of an array whose reference the plan gives up.
            let mut array = unsafe { Array::from_words(ty, words) };
            array.make_writable()?;
            array.into_words(words);
            Ok(())
        });
        self.jump(after, &copy);
        let buffer_and_data = self.enter(after);
        self.dense(&buffer_and_data, &words[EXTENTS..EXTENTS + ty.rank()])
    }

    /// Each round of a differentiated loop may do this several times, so the operands are not made into values.
    pub fn tape(&mut self, call: &Call) {
        let [tape, tail] = [0, 1].map(|position| self.variables[call.arguments[position]].ty);
        let operands = self.words_of(&call.arguments);
        let longer = self.ask(&operands, &self.types_of(&call.results), call.site, move |_, words| {
            let rest = &words[services::words_of(tape)..];
            let rounds = (rest[services::words_of(tail)] as i64).max(1) as usize;
            // SAFETY: the words are those of a vector whose reference the plan gives up, and of an array that it lends.
            let (tape, tail) =
                unsafe { (Array::from_words(tape, words), ManuallyDrop::new(Array::from_words(tail, rest))) };
            tape.taped(&tail, rounds)?.into_words(words);
            Ok(())
        });
        self.define_all(&call.results, &longer);
    }

    fn push(&mut self, array: Var, element: Var, site: Option<SiteId>) -> Vec<Value> {
        let (words, ty, value) = (self.values[&array].clone(), self.variables[array].ty, self.value(element));
        let (slow, after) = (self.builder.create_block(), self.block_for([types::I64; EXTENTS]));
        self.unless_writable(array, slow);
        let end = self.address(array, &[words[EXTENTS]], true);
        let capacity =
            self.builder.ins().load(types::I64, TRUSTED, words[BUFFER], Buffer::CAPACITY_OFFSET as i32);
        let start = self.builder.ins().iadd_imm_s(words[BUFFER], Buffer::DATA_OFFSET as i64);
        let used = self.builder.ins().isub(end, start);
        let has_room = self.builder.ins().icmp(IntCC::UnsignedLessThan, used, capacity);
        self.unless(has_room, slow, &[]);
        self.builder.ins().store(TRUSTED, value, end, 0);
        self.jump(after, &words[..EXTENTS]);
        self.enter(slow);
        let grown =
            self.ask(&[&words[..], &[value]].concat(), &[types::I64; EXTENTS], site, move |thread, words| {
                // SAFETY: the words are those of a vector whose reference the plan gives up, and a scalar.
                let mut operands =
                    unsafe { services::read_values(&[ty, Ty::scalar(ty.kind)], words, |_| true) };
                operands[1] = Array::filled(operands[1].scalar(), &[1])?.into();
                services::write_values(Routine::Append.run(thread.host, operands)?, words);
                Ok(())
            });
        self.jump(after, &grown);
        let (buffer_and_data, length) = (self.enter(after), self.builder.ins().iadd_imm_s(words[EXTENTS], 1));
        self.dense(&buffer_and_data, &[length])
    }
}

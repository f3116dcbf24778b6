//! The vector version of a loop, at Cranelift's 128 bits.
//!
//! Several vectors are worked on side by side, to hide latency. A branch runs both arms under masks.
//! Stores wait for the end of the group of rounds, so that when a lane fails a check or has a rare
//! argument, the whole group can be left to scalar code.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, Value, types};
use rustc_hash::FxHashMap;

use super::arithmetic::{Arithmetic, LANES, Width};
use super::function::{Emitter, arguments};
use crate::ir::Primitive;
use crate::runtime::Kind;
use crate::schedule::*;

/// A vector of elements is aligned only as one element is.
const UNALIGNED: MemFlagsData = MemFlagsData::new().with_notrap();

/// Short rounds need more vectors in flight, and long ones would run out of registers.
pub fn rounds_at_once(repeat: &Loop) -> usize {
    LANES * if round_work(repeat).fixed <= 6.0 && repeat.folds.len() <= 2 { 4 } else { 2 }
}

/// One vector of rounds.
struct Lanes<'a, 'e, 'u> {
    emitter: &'a mut Emitter<'e, 'u>,
    motions: &'a Motions<'a>,
    index: Var,
    /// The regular ints in the group's first round, and how many rounds after it each lane is.
    first: &'a mut FxHashMap<Var, Value>,
    offset: usize,
    vectors: FxHashMap<Var, Value>,
    /// Masks of the lanes that may be committed.
    sound: Vec<Value>,
    stores: Vec<(&'a Access, Value, Option<Value>)>,
}

impl Emitter<'_, '_> {
    /// The conditions under which the loop's contiguous accesses are to adjacent addresses.
    pub fn unit_strides(&mut self, repeat: &Loop, motions: &Motions) -> Vec<Value> {
        let mut arrays: Vec<Var> = repeat
            .body
            .nested()
            .filter_map(Statement::access)
            .filter(|a| motions.is_contiguous(a))
            .map(|a| a.array)
            .collect();
        arrays.sort();
        arrays.dedup();
        arrays.retain(|&array| !self.variables[array].row_major);
        let is_unit = |array: Var| {
            let stride = self.stride(array, self.variables[array].ty.rank() - 1);
            self.builder.ins().icmp_imm_s(IntCC::Equal, stride, 1)
        };
        arrays.into_iter().map(is_unit).collect()
    }

    /// Runs whole groups of rounds from `state` up to `stop`, or to a group that scalar code must run.
    pub fn vector_rounds(
        &mut self,
        repeat: &Loop,
        motions: &Motions,
        state: &[Value],
        stop: Value,
        [choose, careful]: [ir::Block; 2],
    ) {
        let (at_once, outer) = (rounds_at_once(repeat), self.state.clone());
        let folds: Vec<(Primitive, Kind)> = repeat
            .folds
            .iter()
            .map(|&(primitive, result)| (primitive, self.variables[result].ty.kind))
            .collect();
        let identity = |&(primitive, kind): &(Primitive, Kind)| {
            self.vectors().constant(primitive.identity(kind).expect("a fold has one"))
        };
        let identities = folds.iter().map(identity).collect::<Vec<_>>().repeat(at_once / LANES);
        let types: Vec<_> = [types::I64]
            .into_iter()
            .chain(identities.iter().map(|&v| self.builder.func.dfg.value_type(v)))
            .collect();
        let (group, after) = (self.block_for(types.clone()), self.block_for(types));
        self.jump(group, &[&state[..1], &identities].concat());

        let before = self.enter(group);
        self.state.is_guarded = true;
        let totals = self.group(repeat, motions, &before, &folds, after);
        self.state = outer;
        let next = [vec![self.builder.ins().iadd_imm_s(before[0], at_once as i64)], totals].concat();
        let goes_on = self.builder.ins().icmp(IntCC::SignedLessThan, next[0], stop);
        self.builder.ins().brif(goes_on, group, &arguments(&next), after, &arguments(&next));

        let reached = self.enter(after);
        let has_advanced = self.builder.ins().icmp(IntCC::NotEqual, reached[0], state[0]);
        self.unless(has_advanced, careful, &[]);
        let total = |(k, &fold): (usize, &(Primitive, Kind))| {
            self.combine(fold, state[1 + k], reached[1 + k..].iter().step_by(folds.len()))
        };
        let totals: Vec<Value> = folds.iter().enumerate().map(total).collect();
        self.jump(choose, &[&reached[..1], &totals].concat());
    }

    /// One group from `before`, which is its first index and the partial totals. Returns the new totals.
    fn group(
        &mut self,
        repeat: &Loop,
        motions: &Motions,
        before: &[Value],
        folds: &[(Primitive, Kind)],
        give_up: ir::Block,
    ) -> Vec<Value> {
        let mut first = FxHashMap::from_iter([(repeat.index, before[0])]);
        let (mut totals, mut sound, mut commits) = (before[1..].to_vec(), vec![], vec![]);
        let offsets = (0..rounds_at_once(repeat)).step_by(LANES);
        for (offset, vector) in offsets.zip(0..) {
            let mut lanes = Lanes::new(self, motions, repeat.index, &mut first, offset);
            lanes.block(&repeat.body, None);
            for ((&term, &(primitive, kind)), total) in
                repeat.body.values.iter().zip(folds).zip(&mut totals[vector * folds.len()..])
            {
                let term = lanes.vector(term);
                *total = lanes.emitter.vectors().apply(primitive, kind, &[*total, term]);
            }
            sound.append(&mut lanes.sound);
            commits.push((
                offset,
                lanes
                    .stores
                    .iter()
                    .map(|&(access, value, mask)| (access.clone(), value, mask))
                    .collect::<Vec<_>>(),
                lanes.vectors,
            ));
        }
        if let Some(mask) = sound.into_iter().reduce(|a, b| self.builder.ins().band(a, b)) {
            let is_sound = self.builder.ins().vall_true(mask);
            self.unless(is_sound, give_up, before);
        }
        for (offset, stores, vectors) in commits {
            let mut lanes = Lanes { vectors, ..Lanes::new(self, motions, repeat.index, &mut first, offset) };
            stores.iter().for_each(|(access, value, mask)| lanes.store(access, *value, *mask));
        }
        totals
    }

    fn combine<'v>(
        &mut self,
        (primitive, kind): (Primitive, Kind),
        total: Value,
        vectors: impl Iterator<Item = &'v Value>,
    ) -> Value {
        let vector = vectors
            .copied()
            .reduce(|a, b| self.vectors().apply(primitive, kind, &[a, b]))
            .expect("there is one");
        let lanes: [Value; LANES] = std::array::from_fn(|lane| self.vectors().lane(kind, vector, lane));
        lanes
            .into_iter()
            .chain([total])
            .reduce(|a, b| self.scalars().apply(primitive, kind, &[a, b]))
            .expect("there is one")
    }
}

impl<'f> Emitter<'f, '_> {
    fn vectors(&mut self) -> Arithmetic<'_, 'f> {
        Arithmetic::new(&mut self.builder, Width::Vector)
    }
}

impl<'a, 'e, 'u> Lanes<'a, 'e, 'u> {
    fn new(
        emitter: &'a mut Emitter<'e, 'u>,
        motions: &'a Motions,
        index: Var,
        first: &'a mut FxHashMap<Var, Value>,
        offset: usize,
    ) -> Self {
        Lanes {
            emitter,
            motions,
            index,
            first,
            offset,
            vectors: FxHashMap::default(),
            sound: vec![],
            stores: vec![],
        }
    }

    fn kind(&self, var: Var) -> Kind {
        self.emitter.variables[var].ty.kind
    }

    /// `active` is the mask of the lanes that take this arm.
    fn block(&mut self, block: &'a Block, active: Option<Value>) {
        for statement in &block.statements {
            match statement {
                Statement::Assign(var, _) if self.motions.get(*var) != Motion::Irregular => {}
                Statement::Assign(var, Expression::Apply(primitive, operands)) => {
                    self.apply(*var, *primitive, operands, active)
                }
                Statement::Assign(var, Expression::Load(access)) => {
                    let loaded = self.load(access);
                    self.vectors.insert(*var, loaded);
                }
                Statement::Store(access, value) => {
                    let value = self.vector(*value);
                    self.stores.push((access, value, active));
                }
                Statement::Check(check) if check.safety.is_some_and(|safety| safety != Safety::Tested) => {}
                Statement::Check(check) => {
                    let test = self.vector(check.test);
                    self.require(test, active);
                }
                Statement::If(branch) => self.branch(branch, active),
                _ => unreachable!("the schedule put only these on vectors"),
            }
        }
    }

    fn require(&mut self, mask: Value, active: Option<Value>) {
        self.sound.push(active.map_or(mask, |active| self.emitter.builder.ins().bor_not(mask, active)));
    }

    fn apply(&mut self, var: Var, primitive: Primitive, operands: &[Var], active: Option<Value>) {
        let is_shift = matches!(primitive, Primitive::Shl | Primitive::Shr);
        let operand = |(k, &var): (usize, &Var)| {
            if is_shift && k == 1 { self.emitter.value(var) } else { self.vector(var) }
        };
        let values: Vec<Value> = operands.iter().enumerate().map(operand).collect();
        let (kind, mut arithmetic) = (self.kind(operands[operands.len() - 1]), self.emitter.vectors());
        self.vectors.insert(var, arithmetic.apply(primitive, kind, &values));
        arithmetic.usual.into_iter().for_each(|usual| self.require(usual, active));
    }

    fn branch(&mut self, branch: &'a If, active: Option<Value>) {
        let test = self.vector(branch.test);
        let masks = [test, self.emitter.builder.ins().bnot(test)];
        for (arm, mask) in branch.arms.iter().zip(masks) {
            let mask = active.map_or(mask, |active| self.emitter.builder.ins().band(mask, active));
            self.block(arm, Some(mask));
        }
        for (slot, &result) in branch.results.iter().enumerate() {
            let [then, otherwise] = branch.arms.each_ref().map(|arm| self.vector(arm.values[slot]));
            self.vectors.insert(result, self.emitter.vectors().select(test, then, otherwise));
        }
    }

    fn vector(&mut self, var: Var) -> Value {
        let kind = self.kind(var);
        match (self.motions.get(var), self.emitter.variables[var].constant) {
            (Motion::Irregular, _) => self.vectors[&var],
            (_, Some(constant)) => self.emitter.vectors().constant(constant),
            (Motion::Step(step), _) => {
                let first = self.emitter.regular(var, self.motions, self.first);
                let same = self.emitter.vectors().splat(kind, first);
                let offsets =
                    std::array::from_fn(|lane| step.wrapping_mul((self.offset + lane) as i64) as u64);
                if step == 0 {
                    return same;
                }
                let offsets = self.emitter.vectors().lanes(kind, offsets);
                self.emitter.builder.ins().iadd(same, offsets)
            }
            (Motion::Linear, _) => {
                let lanes = std::array::from_fn(|lane| self.scalar(var, lane));
                self.emitter.vectors().gather(kind, lanes)
            }
        }
    }

    /// An int in one lane.
    fn scalar(&mut self, var: Var, lane: usize) -> Value {
        if self.motions.get(var) == Motion::Irregular {
            return self.emitter.vectors().lane(Kind::Int, self.vectors[&var], lane);
        }
        let index =
            self.emitter.builder.ins().iadd_imm_s(self.first[&self.index], (self.offset + lane) as i64);
        self.emitter.regular(var, self.motions, &mut FxHashMap::from_iter([(self.index, index)]))
    }

    fn indices(&mut self, access: &Access, lane: usize) -> Vec<Value> {
        access.indices().map(|index| self.scalar(index, lane)).collect()
    }

    /// The address of the group's first element and the offset of this vector, if its elements are adjacent.
    fn adjacent(&mut self, access: &Access) -> Option<(Value, i32)> {
        (self.motions.is_contiguous(access) && self.kind(access.array) != Kind::Bool).then(|| {
            let indices: Vec<Value> =
                access.indices().map(|index| self.emitter.regular(index, self.motions, self.first)).collect();
            (self.emitter.address(access.array, &indices, true), 8 * self.offset as i32)
        })
    }

    fn load(&mut self, access: &Access) -> Value {
        let kind = self.kind(access.array);
        if let Some((address, offset)) = self.adjacent(access) {
            let ty = self.emitter.vectors().ty(kind);
            return self.emitter.builder.ins().load(ty, UNALIGNED, address, offset);
        }
        let elements = std::array::from_fn(|lane| {
            let indices = self.indices(access, lane);
            self.emitter.load(access, &indices)
        });
        self.emitter.vectors().gather(kind, elements)
    }

    /// Under a mask the other lanes get their old values back, which no other round touches.
    fn store(&mut self, access: &Access, mut value: Value, mask: Option<Value>) {
        if let Some(mask) = mask {
            let old = self.load(access);
            value = self.emitter.vectors().select(mask, value, old);
        }
        if let Some((address, offset)) = self.adjacent(access) {
            self.emitter.builder.ins().store(UNALIGNED, value, address, offset);
            return;
        }
        for lane in 0..LANES {
            let (kind, indices) = (self.kind(access.array), self.indices(access, lane));
            let element = self.emitter.vectors().lane(kind, value, lane);
            self.emitter.store_at(access, &indices, element);
        }
    }
}

//! The loads and stores of a group. No lane that is idle or out of bounds touches an array.

use std::mem::offset_of;

use super::Input;
use super::group::{Group, Lanes, MOST_VECTORS, Vectors};
use super::kernel::{Address, Op, Sign, Size, Test};
use super::linear::Linear;
use crate::codegen::services::Thread;
use crate::ir::Primitive;
use crate::runtime::{Kind, Width};
use crate::schedule::{Access, Safety, Spacing, Var};

const CACHE_LINE: usize = 64;
const PREFETCH_BYTES: i64 = 4096;

/// Where the elements of an access lie, and the lanes that may touch theirs.
struct Place {
    size: Size,
    addresses: Lanes,
    mask: Option<Vectors>,
}

impl Group<'_> {
    pub fn is_covered(&self, index: Var, safety: Safety) -> bool {
        match safety {
            Safety::Proven => true,
            Safety::Guarded => self.lanewise.is_innermost || self.guarded.contains(&index),
            Safety::Tested => false,
        }
    }

    /// In bytes. A row that is walked is taken to be contiguous, unless it is known not to be.
    fn stride(&mut self, array: Var, axis: usize, is_walked: bool) -> Lanes {
        let (ty, spacing) = (self.variables[array].ty, self.variables[array].spacing);
        let is_assumed = axis + 1 == ty.rank() && spacing == Spacing::Unknown && is_walked;
        if is_assumed && !self.assumed_adjacent.contains(&array) {
            self.assumed_adjacent.push(array);
        }
        let is_unit = is_assumed || (axis + 1 == ty.rank() && spacing == Spacing::Adjacent);
        let elements = if is_unit { 1.into() } else { self.scalar_input(Input::Stride(array, axis)) };
        Lanes::uniform(elements.times(ty.kind.size() as i64))
    }

    /// The even part is summed first, since it is scalar.
    pub fn addresses(&mut self, array: Var, indices: &[Lanes]) -> Lanes {
        let (mut even, mut uneven) = (Lanes::uniform(self.scalar_input(Input::Data(array))), vec![]);
        for (axis, index) in indices.iter().enumerate() {
            let motion = self.even(index);
            let stride = self.stride(array, axis, matches!(motion, Some((_, 1 | -1))));
            let (first, rest) = match motion {
                Some((first, step)) => (first, Lanes::Even { first: 0.into(), step }),
                None => (0.into(), index.clone()),
            };
            for part in [Lanes::uniform(first), rest] {
                match self.apply(Primitive::Mul, Kind::Int, &[part, stride.clone()]) {
                    offsets @ Lanes::Each(_) => uneven.push(offsets),
                    offset => even = self.apply(Primitive::Add, Kind::Int, &[even, offset]),
                }
            }
        }
        uneven.into_iter().fold(even, |sum, offsets| self.apply(Primitive::Add, Kind::Int, &[sum, offsets]))
    }

    fn place(&mut self, access: &Access, mut mask: Option<Vectors>) -> Place {
        let indices: Vec<Lanes> = access.indices().map(|index| self.lanes(index)).collect();
        for (axis, &(index, safety)) in access.subscripts.iter().enumerate() {
            if !self.is_covered(index, safety) {
                let extent = Lanes::uniform(self.scalar_input(Input::Extent(access.array, axis)));
                let [index, extent] = [&indices[axis], &extent].map(|lanes| self.spread(lanes));
                let is_inside = self.is_below(index, extent);
                mask = Some(self.both(mask, is_inside));
            }
        }
        let size = if self.kind(access.array).size() == 1 { Size::Byte } else { Size::Word };
        Place { size, addresses: self.addresses(access.array, &indices), mask }
    }

    /// The address of each vector, if one instruction can move it, and whether its lanes are reversed.
    fn whole_vectors(&mut self, place: &Place) -> Option<(Vec<Address>, bool)> {
        let Lanes::Even { ref first, step } = place.addresses else { return None };
        let is_possible = match (place.size, step) {
            (Size::Word, 8) => place.mask.is_none() || self.width > Width::Bits128,
            (Size::Word, -8) => place.mask.is_none(),
            (Size::Byte, 1) => self.width == Width::Bits512,
            _ => false,
        };
        let lanes = self.width.lanes() as i64;
        let lowest = |k: i64| first.clone().plus(step, k * lanes + if step < 0 { lanes - 1 } else { 0 });
        is_possible
            .then(|| ((0..self.vectors as i64).map(|k| self.builder.address(lowest(k))).collect(), step < 0))
    }

    fn reversed_if(&mut self, is_reversed: bool, vectors: Vectors) -> Vectors {
        let last = self.width.lanes() - 1;
        if is_reversed { self.permuted(vectors, |lane| last - lane) } else { vectors }
    }

    fn word_of_thread(&mut self, offset: usize) -> Linear {
        self.scalar_input(Input::Thread).plus(1, offset as i64)
    }

    /// Each lane's address, which is a word of the thread's for those outside the mask.
    fn lane_by_lane(&mut self, place: &Place, elsewhere: usize) -> Vectors {
        let (addresses, elsewhere) = (self.spread(&place.addresses), self.word_of_thread(elsewhere));
        let elsewhere = self.spread(&Lanes::uniform(elsewhere));
        place.mask.map_or(addresses, |mask| self.op(Op::Select, [mask, addresses, elsewhere]))
    }

    pub fn load(&mut self, access: &Access) -> Lanes {
        if let Some(shared) = self.uniform_load(access) {
            return shared;
        }
        // The loop's guards hold in every round, whichever arm it takes.
        let is_harmless = self.lanewise.is_innermost && self.lanewise.motions.is_contiguous(access);
        let place = self.place(access, if is_harmless { self.within_count } else { self.active.mask });
        let words = if let Some((addresses, is_reversed)) = self.whole_vectors(&place) {
            self.prefetch(access.array, &place);
            let loaded = self.each(|group, k| {
                let mask = place.mask.map(|mask| mask[k]);
                group.builder.read(Op::Load(place.size), Some(addresses[k]), mask.as_slice())
            });
            self.reversed_if(is_reversed, loaded)
        } else {
            let addresses = self.lane_by_lane(&place, offset_of!(Thread, zero));
            self.each(|group, k| group.builder.read(Op::Gather(place.size), None, &[addresses[k]]))
        };
        Lanes::Each(self.read_as(self.kind(access.array), words))
    }

    /// While a long round computes, the processor does not look far enough ahead to keep memory busy.
    fn prefetch(&mut self, array: Var, place: &Place) {
        let Lanes::Even { ref first, step: 8 } = place.addresses else { return };
        let is_useful =
            self.width > Width::Bits128 && self.within_count.is_none() && self.lanewise.mostly_computes;
        if is_useful && self.prefetched.insert(array) {
            for offset in (0..8 * self.rounds()).step_by(CACHE_LINE) {
                let address = self.builder.address(first.clone().plus(1, PREFETCH_BYTES + offset));
                self.builder.write(Op::Prefetch, Some(address), &[]);
            }
        }
    }

    /// An element that all lanes share. With no lane active, no check has said anything about its index.
    fn uniform_load(&mut self, access: &Access) -> Option<Lanes> {
        let kind = Some(self.kind(access.array)).filter(|kind| kind.size() == 8)?;
        let shared = |index: Var| {
            let lanes = self.lanes(index);
            self.even(&lanes).and_then(|(first, step)| (step == 0).then_some(first))
        };
        let indices: Vec<Linear> = access.indices().map(shared).collect::<Option<_>>()?;
        let addresses =
            self.addresses(access.array, &Vec::from_iter(indices.iter().cloned().map(Lanes::uniform)));
        let (mut address, _) = self.even(&addresses)?;
        for (axis, (&(var, safety), index)) in access.subscripts.iter().zip(indices).enumerate() {
            if !self.is_covered(var, safety) || self.active.may_be_empty {
                let extent = self.scalar_input(Input::Extent(access.array, axis));
                let operands = [index, extent, address, self.word_of_thread(offset_of!(Thread, zero))];
                let operands = operands.map(|form| self.builder.scalar(form));
                address = self.builder.pure(Op::IfLess(Sign::Unsigned), &operands).into();
            }
        }
        let address = Some(self.builder.address(address));
        Some(match kind {
            Kind::Int => Lanes::uniform(self.builder.read(Op::Fetch, address, &[])),
            _ => Lanes::Each([self.builder.read(Op::FetchSplat, address, &[]); MOST_VECTORS]),
        })
    }

    /// What the group's first round loads, in every lane. The access must need no test.
    pub fn first_element(&mut self, access: &Access) -> Vectors {
        let first = |index: Var| match self.lanes(index) {
            Lanes::Even { first, .. } => Lanes::uniform(first),
            Lanes::Each(vectors) => Lanes::uniform(self.builder.pure(Op::FirstLane, &vectors[..1])),
        };
        let indices: Vec<Lanes> = access.indices().map(first).collect();
        let address = self.addresses(access.array, &indices);
        let address = self.even(&address).map(|(address, _)| self.builder.address(address));
        [self.builder.read(Op::FetchSplat, address, &[]); MOST_VECTORS]
    }

    pub fn store(&mut self, access: &Access, vectors: Vectors) {
        let (place, words) =
            (self.place(access, self.active.mask), self.as_words(self.kind(access.array), vectors));
        let Some((addresses, is_reversed)) = self.whole_vectors(&place) else {
            return self.scatter(Op::Scatter(place.size), &place, words);
        };
        let words = self.reversed_if(is_reversed, words);
        let write = |group: &mut Self, op: Op| {
            for (k, &address) in addresses.iter().enumerate() {
                let operands = Vec::from_iter([words[k]].into_iter().chain(place.mask.map(|mask| mask[k])));
                group.builder.write(op, Some(address), &operands);
            }
        };
        let Some(is_cached) = self.stays_in_cache(access.array, &place) else {
            return write(self, Op::Store(place.size));
        };
        let (arms, after) = (self.builder.branch(is_cached), self.builder.block_like(&[]));
        for (arm, op) in arms.into_iter().zip([Op::Store(place.size), Op::Stream]) {
            self.builder.open_arm(arm);
            write(self, op);
            self.builder.close(after, &[]);
        }
        self.builder.enter(after);
    }

    /// A new array that is too large for the caches is written past them, which saves reading it first.
    fn stays_in_cache(&mut self, array: Var, place: &Place) -> Option<Test> {
        let may_stream = self.variables[array].may_bypass_cache
            && self.lanewise.is_innermost
            && self.width > Width::Bits128;
        let Lanes::Even { ref first, step: 8 } = place.addresses else { return None };
        (may_stream && place.mask.is_none() && place.size == Size::Word).then(|| {
            // Elements are aligned as words, so adding the 1 of a small array makes any address misaligned.
            let marked = first.clone().plus(1, self.scalar_input(Input::FitsInCache(array)));
            let (marked, zero) = (self.builder.scalar(marked), self.builder.int(0));
            Test::Less(zero, self.builder.pure(Op::Bits(self.width.bytes() as i32 - 1), &[marked]))
        })
    }

    /// Adds to elements that several lanes may share.
    pub fn accumulate(&mut self, access: &Access, term: Var) {
        let (place, terms) = (self.place(access, self.active.mask), self.vectors_of(term));
        self.scatter(Op::Accumulate { is_float: self.kind(term) == Kind::Float }, &place, terms);
    }

    fn scatter(&mut self, op: Op, place: &Place, words: Vectors) {
        let addresses = self.lane_by_lane(place, offset_of!(Thread, discard));
        (0..self.vectors).for_each(|k| self.builder.write(op, None, &[addresses[k], words[k]]));
    }

    /// Where a packed load keeps its vectors for one round of its loop.
    fn packed_addresses(&mut self, position: usize) -> Vec<Address> {
        let (bytes, packed) = (self.width.bytes() as i64, &self.lanewise.packed);
        let round = self.lanes(packed[position].index);
        let (round, _) = self.even(&round).expect("it is an inner loop's index");
        let row = round.times(packed.len() as i64).plus(1, position as i64);
        let first = self.scalar_input(Input::Scratch).plus(bytes * self.vectors as i64, row);
        (0..self.vectors as i64).map(|k| self.builder.address(first.clone().plus(bytes, k))).collect()
    }

    /// Gathers, once, the elements that an inner loop would gather again each time that it runs.
    pub fn pack(&mut self, position: usize) {
        let packed = &self.lanewise.packed[position];
        let (count, zero) = (self.lanes(packed.count), self.builder.int(0));
        let (count, _) = self.even(&count).expect("it is defined outside the loop");
        let (count, after) = (self.builder.scalar(count), self.builder.block_like(&[]));
        let (head, round) = self.builder.open_loop(&[zero]);
        self.values.insert(packed.index, Lanes::uniform(round[0]));
        let loaded = self.load(&Access::new(packed.access.array, packed.access.indices()));
        let loaded = self.spread(&loaded);
        for (k, address) in self.packed_addresses(position).into_iter().enumerate() {
            self.builder.write(Op::Store(Size::Word), Some(address), &[loaded[k]]);
        }
        let next = self.builder.scalar(Linear::from(round[0]).plus(1, 1));
        self.builder.repeat_if(Test::Less(next, count), head, &[next]);
        self.builder.close(after, &[]);
        self.builder.enter(after);
    }

    pub fn unpack(&mut self, position: usize) -> Lanes {
        let addresses = self.packed_addresses(position);
        Lanes::Each(self.each(|group, k| group.builder.read(Op::Load(Size::Word), Some(addresses[k]), &[])))
    }
}

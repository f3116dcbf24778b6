//! A group of rounds while it is being translated: its values, and which of its lanes are active.
//!
//! A group is several vectors wide, to hide latency. Each operation is made for all of them in turn.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Input;
use super::builder::Builder;
use super::kernel::*;
use super::linear::Linear;
use crate::runtime::{Kind, Scalar, Width};
use crate::schedule::{Access, Bound, Lanewise, Var, Variables};

pub const MOST_VECTORS: usize = 4;

/// One value for each vector of the group. Those beyond its width repeat the first.
pub type Vectors = [Value; MOST_VECTORS];

/// A variable's value in each round of the group.
#[derive(Clone)]
pub enum Lanes {
    /// An int that grows by a constant from each round to the next.
    Even {
        first: Linear,
        step: i64,
    },
    Each(Vectors),
}

impl Lanes {
    pub fn uniform(value: impl Into<Linear>) -> Lanes {
        Lanes::Even { first: value.into(), step: 0 }
    }
}

/// The lanes that run the statement being translated.
#[derive(Clone, Copy, Default)]
pub struct Active {
    /// `None` for all.
    pub mask: Option<Vectors>,
    pub may_be_empty: bool,
}

pub struct Group<'a> {
    pub builder: Builder,
    pub width: Width,
    pub variables: &'a Variables,
    pub lanewise: &'a Lanewise<'a>,
    /// What the row of words must hold.
    pub inputs: Vec<Input>,
    pub fetched: FxHashMap<(Input, Op), Value>,
    /// The arrays whose rows are taken to have adjacent elements.
    pub assumed_adjacent: Vec<Var>,

    pub vectors: usize,
    pub values: FxHashMap<Var, Lanes>,
    pub active: Active,
    /// The lanes that are rounds of the loop at all.
    pub within_count: Option<Vectors>,
    /// Where to go, and with what, to leave the group to scalar code.
    pub way_out: (BlockId, Vec<Value>),
    /// The indices for which the guards of an inner loop have been found to hold.
    pub guarded: FxHashSet<Var>,
    pub prefetched: FxHashSet<Var>,
    pub waiting_stores: Vec<(&'a Access, Var, Active)>,
}

impl Group<'_> {
    pub fn kind(&self, var: Var) -> Kind {
        self.variables[var].ty.kind
    }

    pub fn rounds(&self) -> i64 {
        (self.vectors * self.width.lanes()) as i64
    }

    pub fn each(&mut self, mut make: impl FnMut(&mut Self, usize) -> Value) -> Vectors {
        let mut vectors = [make(self, 0); MOST_VECTORS];
        (1..self.vectors).for_each(|k| vectors[k] = make(self, k));
        vectors
    }

    pub fn op<const N: usize>(&mut self, op: Op, operands: [Vectors; N]) -> Vectors {
        self.each(|group, k| group.builder.pure(op, &operands.map(|vectors| vectors[k])))
    }

    pub fn ints(&mut self, value: i64) -> Vectors {
        self.op(Op::Ramp { first: value, step: 0 }, [])
    }

    pub fn constant(&mut self, scalar: Scalar) -> Vectors {
        match scalar {
            Scalar::Bool(holds) => self.op(Op::Truth(holds), []),
            _ => self.ints(scalar.to_bits() as i64),
        }
    }

    /// A word of the row, as a scalar or in every lane.
    pub fn input(&mut self, input: Input, fetch: Op) -> Value {
        *self.fetched.entry((input, fetch)).or_insert_with(|| {
            let position = self.inputs.iter().position(|&known| known == input).unwrap_or(self.inputs.len());
            self.inputs.extend((position == self.inputs.len()).then_some(input));
            self.builder.input(fetch, position)
        })
    }

    pub fn scalar_input(&mut self, input: Input) -> Linear {
        self.input(input, Op::Fetch).into()
    }

    pub fn lanes(&mut self, var: Var) -> Lanes {
        if let Some(lanes) = self.values.get(&var) {
            return lanes.clone();
        }
        match (self.variables[var].constant, self.kind(var)) {
            (Some(Scalar::Int(constant)), _) => Lanes::uniform(constant),
            (Some(constant), _) => Lanes::Each(self.constant(constant)),
            (None, Kind::Int) => Lanes::uniform(self.scalar_input(Input::Value(var))),
            (None, kind) => {
                let words = [self.input(Input::Value(var), Op::FetchSplat); MOST_VECTORS];
                Lanes::Each(self.read_as(kind, words))
            }
        }
    }

    pub fn bound(&mut self, bound: Bound) -> Lanes {
        match bound {
            Bound::Extent(array, axis) => {
                Lanes::uniform(self.scalar_input(Input::Extent(array, axis.into())))
            }
            Bound::Value(var) => {
                let limit = self.lanes(var);
                self.apply(crate::ir::Primitive::Max, Kind::Int, &[limit, Lanes::uniform(0)])
            }
        }
    }

    pub fn spread(&mut self, lanes: &Lanes) -> Vectors {
        let (first, step) = match lanes {
            Lanes::Each(vectors) => return *vectors,
            Lanes::Even { first, step } => (first, *step),
        };
        let apart = step.wrapping_mul(self.width.lanes() as i64);
        let ramp =
            |k: usize| Op::Ramp { first: first.constant.wrapping_add(apart.wrapping_mul(k as i64)), step };
        let offsets = self.each(|group, k| group.builder.pure(ramp(k), &[]));
        if first.as_constant().is_some() {
            return offsets;
        }
        let scalar = self.builder.scalar(first.without_constant());
        let same = self.op(Op::Splat, [[scalar; MOST_VECTORS]]);
        if (first.constant, step) == (0, 0) { same } else { self.op(Op::IntAdd, [same, offsets]) }
    }

    pub fn vectors_of(&mut self, var: Var) -> Vectors {
        let lanes = self.lanes(var);
        self.spread(&lanes)
    }

    pub fn is_uniform(&self, vectors: Vectors) -> bool {
        vectors.iter().all(|&value| value == vectors[0]) && self.builder.is_uniform(vectors[0])
    }

    /// An int's first value and its step, if that is constant.
    pub fn even(&mut self, lanes: &Lanes) -> Option<(Linear, i64)> {
        match *lanes {
            Lanes::Even { ref first, step } => Some((first.clone(), step)),
            Lanes::Each(vectors) => {
                self.is_uniform(vectors).then(|| (self.builder.pure(Op::FirstLane, &vectors[..1]).into(), 0))
            }
        }
    }

    /// In memory a bool is 0 or 1.
    pub fn read_as(&mut self, kind: Kind, words: Vectors) -> Vectors {
        let zero = self.ints(0);
        if kind == Kind::Bool { self.op(Op::IntLess(Sign::Signed), [zero, words]) } else { words }
    }

    pub fn as_words(&mut self, kind: Kind, vectors: Vectors) -> Vectors {
        let (one, zero) = (self.ints(1), self.ints(0));
        if kind == Kind::Bool { self.op(Op::Select, [vectors, one, zero]) } else { vectors }
    }

    /// Within each vector, each lane gets the one that `source` names.
    pub fn permuted(&mut self, vectors: Vectors, source: impl Fn(usize) -> usize) -> Vectors {
        let lanes = self.width.lanes();
        self.op(Op::Permute(std::array::from_fn(|lane| source(lane % lanes) as u8)), [vectors])
    }

    pub fn not(&mut self, mask: Vectors) -> Vectors {
        let all = self.op(Op::Truth(true), []);
        self.op(Op::AndNot, [mask, all])
    }

    pub fn both(&mut self, mask: Option<Vectors>, other: Vectors) -> Vectors {
        mask.map_or(other, |mask| self.op(Op::And, [mask, other]))
    }

    /// Combines the group's vectors into one.
    fn joined(&mut self, op: Op, vectors: Vectors) -> Value {
        vectors[1..self.vectors].iter().fold(vectors[0], |all, &next| self.builder.pure(op, &[all, next]))
    }

    pub fn any(&mut self, mask: Vectors) -> Test {
        Test::Any(self.joined(Op::Or, mask))
    }

    /// Whether something holds in every active lane.
    pub fn all(&mut self, mut holds: Vectors) -> Test {
        if let Some(active) = self.active.mask {
            let idle = self.not(active);
            holds = self.op(Op::Or, [holds, idle]);
        }
        Test::All(self.joined(Op::And, holds))
    }

    /// Leaves the group to scalar code unless this holds in every active lane.
    pub fn require(&mut self, holds: Vectors) {
        let test = self.all(holds);
        self.builder.unless(test, self.way_out.0, &self.way_out.1);
    }

    /// As the arguments of a jump.
    pub fn flattened(&self, all: &[Vectors]) -> Vec<Value> {
        all.iter().flat_map(|vectors| &vectors[..self.vectors]).copied().collect()
    }

    pub fn regrouped(&mut self, values: &[Value]) -> Vec<Vectors> {
        values.chunks(self.vectors).map(|own| self.each(|_, k| own[k])).collect()
    }
}

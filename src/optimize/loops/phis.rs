//! Phis that never change, and phis that always equal each other.
//!
//! The last two rules are optimistic: they assume the best of every slot, and take back assumptions until
//! the rest hold. Nothing is added to the e-graph under an assumption.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Outcome, Repeat, Surroundings};
use crate::ir::{Id, Level, Node, Op, Slot};
use crate::optimize::terms::Terms;
use crate::runtime::Scalar;
use crate::stack::deeper;

/// Each attempt takes back at least one assumption and reads the whole body, so they are limited.
const MOST_ATTEMPTS: usize = 8;

pub fn empty(repeat: &mut Repeat, terms: &mut Terms, _: &Surroundings) -> Option<()> {
    terms.as_int(repeat.count).filter(|&count| count <= 0)?;
    let slots = repeat.slots(terms).into_iter().map(|(slot, _)| slot).collect_vec();
    keep_starts(repeat, terms, &slots)
}

pub fn invariant(repeat: &mut Repeat, terms: &mut Terms, _: &Surroundings) -> Option<()> {
    let ends = repeat.ends(terms);
    let is_kept = |slot: usize| {
        ends.iter().all(|end| {
            end.nexts[slot] == repeat.starts[slot]
                || terms.node(end.nexts[slot]).op == repeat.phi_op(terms, slot)
        })
    };
    let slots =
        repeat.slots(terms).into_iter().map(|(slot, _)| slot).filter(|&slot| is_kept(slot)).collect_vec();
    keep_starts(repeat, terms, &slots)
}

fn keep_starts(repeat: &mut Repeat, terms: &mut Terms, slots: &[usize]) -> Option<()> {
    repeat.remove(
        terms,
        slots
            .iter()
            .map(|&slot| (slot, Some(repeat.starts[slot]), Outcome::Term(repeat.starts[slot])))
            .collect(),
    )
}

pub fn constant(repeat: &mut Repeat, terms: &mut Terms, _: &Surroundings) -> Option<()> {
    let starts =
        repeat.starts.iter().enumerate().filter_map(|(slot, &start)| Some((slot, terms.constant_of(start)?)));
    let mut assumed: Vec<(usize, Scalar)> = starts.collect();
    for _ in 0..MOST_ATTEMPTS {
        let mut numbering = Numbering::new(
            terms,
            repeat.level,
            assumed.iter().map(|&(slot, start)| (slot, Number::Constant(start))),
        );
        let before = assumed.len();
        assumed.retain(|&(slot, start)| {
            numbering.of(repeat.body, Some(slot as Slot)) == Number::Constant(start)
        });
        if assumed.len() == before {
            return keep_starts(repeat, terms, &assumed.iter().map(|&(slot, _)| slot).collect_vec());
        }
    }
    None
}

pub fn congruent(repeat: &mut Repeat, terms: &mut Terms, _: &Surroundings) -> Option<()> {
    // Arrays are left apart, since each is written in place.
    let scalars =
        repeat.slots(terms).into_iter().filter(|(_, ty)| !ty.is_array()).map(|(slot, _)| slot).collect_vec();
    let mut leaders = leaders(&scalars, |slot| repeat.starts[slot]);
    for _ in 0..MOST_ATTEMPTS {
        leaders.iter().find(|(slot, leader)| slot != leader)?;
        let mut numbering = Numbering::new(
            terms,
            repeat.level,
            leaders.iter().map(|&(slot, leader)| (slot, Number::Phi(leader))),
        );
        let group: FxHashMap<usize, usize> = leaders.iter().copied().collect();
        let split =
            self::leaders(&scalars, |slot| (group[&slot], numbering.of(repeat.body, Some(slot as Slot))));
        if std::mem::replace(&mut leaders, split) == leaders {
            let followers = leaders.into_iter().filter(|(slot, leader)| slot != leader);
            let merged = followers
                .map(|(slot, leader)| (slot, Some(repeat.phi(terms, leader)), Outcome::Slot(leader)))
                .collect();
            return repeat.remove(terms, merged);
        }
    }
    None
}

/// Each slot, with the first that has its key.
fn leaders<K: Eq + std::hash::Hash>(slots: &[usize], mut key: impl FnMut(usize) -> K) -> Vec<(usize, usize)> {
    let mut first = FxHashMap::default();
    slots.iter().map(|&slot| (slot, *first.entry(key(slot)).or_insert(slot))).collect()
}

/// Terms with one number have one value, under the assumptions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Number {
    Constant(Scalar),
    Phi(usize),
    Class(Id),
    Computed(usize),
}

/// Value numbering with constant folding, in one round of a loop.
struct Numbering<'a> {
    terms: &'a Terms,
    level: Level,
    phis: FxHashMap<usize, Number>,
    known: FxHashMap<(Id, Option<Slot>), Number>,
    computed: FxHashMap<Computation, usize>,
}

type Computation = (Op, Option<Slot>, SmallVec<[Number; 3]>);

impl<'a> Numbering<'a> {
    fn new(terms: &'a Terms, level: Level, phis: impl Iterator<Item = (usize, Number)>) -> Numbering<'a> {
        Numbering {
            terms,
            level,
            phis: phis.collect(),
            known: FxHashMap::default(),
            computed: FxHashMap::default(),
        }
    }

    /// The number of a term, or of one slot of it.
    fn of(&mut self, id: Id, slot: Option<Slot>) -> Number {
        if slot.is_none() && !self.terms.mentions(id, self.level) {
            return self.terms.constant_of(id).map_or(Number::Class(id), Number::Constant);
        }
        self.known.get(&(id, slot)).copied().unwrap_or_else(|| {
            let number = deeper(|| self.compute(id, slot));
            self.known.insert((id, slot), number);
            number
        })
    }

    fn compute(&mut self, id: Id, slot: Option<Slot>) -> Number {
        let Node { op, args } = self.terms.node(id);
        let (slot, operands): (_, SmallVec<[Number; 3]>) = match (*op, slot) {
            (Op::Carried(level, slot, _), _) if level == self.level => {
                return self.phis.get(&slot.into()).copied().unwrap_or(Number::Class(id));
            }
            (Op::Bundle, Some(slot)) => return self.of(args[usize::from(slot)], None),
            (Op::Out(slot, _), _) => return self.of(args[0], Some(slot)),
            (Op::Then | Op::Let, _) => return self.of(args[1], slot),
            (Op::If | Op::Apply(crate::ir::Primitive::Select, _), _) => match self.of(args[0], None) {
                Number::Constant(test) => {
                    return self.of(args[if test == Scalar::Bool(true) { 1 } else { 2 }], slot);
                }
                test => match [1, 2].map(|arm| self.of(args[arm], slot)) {
                    [then, otherwise] if then == otherwise => return then,
                    [then, otherwise] => (None, [test, then, otherwise].into()),
                },
            },
            _ => (slot, args.iter().map(|&arg| self.of(arg, None)).collect()),
        };
        let constants: Option<Vec<Scalar>> = operands
            .iter()
            .map(|number| if let Number::Constant(scalar) = number { Some(*scalar) } else { None })
            .collect();
        if let (Op::Apply(primitive, _), Some(constants)) = (op, constants) {
            return Number::Constant(primitive.evaluate(&constants));
        }
        let fresh = self.computed.len();
        Number::Computed(*self.computed.entry((*op, slot, operands)).or_insert(fresh))
    }
}

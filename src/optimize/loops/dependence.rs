//! Which of a loop's phis each part of its round really needs.

use rustc_hash::FxHashMap;

use super::Repeat;
use crate::ir::{Id, Level, Node, Op, Slot};
use crate::optimize::terms::Terms;
use crate::stack::deeper;

/// A set of slots. Those from 63 up count as one.
pub type Phis = u64;

pub fn bit(slot: usize) -> Phis {
    1 << slot.min(63)
}

pub struct Dependence {
    level: Level,
    known: FxHashMap<(Id, Option<Slot>), Phis>,
}

impl Dependence {
    pub fn new(level: Level) -> Dependence {
        Dependence { level, known: FxHashMap::default() }
    }

    /// The phis that a term needs. For a bundle: that its checks and branches do, and with a slot that too.
    pub fn of(&mut self, terms: &Terms, id: Id, slot: Option<Slot>) -> Phis {
        if !terms.mentions(id, self.level) {
            return 0;
        }
        self.known.get(&(id, slot)).copied().unwrap_or_else(|| {
            let phis = deeper(|| self.compute(terms, id, slot));
            self.known.insert((id, slot), phis);
            phis
        })
    }

    fn compute(&mut self, terms: &Terms, id: Id, slot: Option<Slot>) -> Phis {
        let Node { op, args } = terms.node(id);
        match *op {
            Op::Carried(_, slot, _) => bit(slot.into()),
            Op::Bundle => slot.map_or(0, |slot| self.of(terms, args[usize::from(slot)], None)),
            Op::Out(slot, _) => self.of(terms, args[0], Some(slot)),
            Op::Let => self.of(terms, args[1], slot),
            Op::Then | Op::If => args[1..]
                .iter()
                .fold(self.of(terms, args[0], None), |phis, &rest| phis | self.of(terms, rest, slot)),
            // An inner loop's slots feed each other, so it is taken whole.
            Op::Loop(..) | Op::Map(..) => {
                let phi = |inner: Id| {
                    if let Op::Carried(_, slot, _) = terms.node(inner).op { bit(slot.into()) } else { 0 }
                };
                terms.depending_on(args, self.level).into_iter().fold(0, |phis, inner| phis | phi(inner))
            }
            _ => args.iter().fold(0, |phis, &arg| phis | self.of(terms, arg, None)),
        }
    }

    /// Whether the loop could do without a slot: no other slot, branch or check reads its phi.
    pub fn is_unread(&mut self, terms: &Terms, repeat: &Repeat, slot: usize) -> bool {
        let others = repeat
            .slots(terms)
            .into_iter()
            .filter(|&(other, _)| other != slot)
            .map(|(other, _)| Some(other as Slot));
        slot < 63 && others.chain([None]).all(|other| self.of(terms, repeat.body, other) & bit(slot) == 0)
    }

    /// The steps of a round that a map can take over: those that need no phi.
    pub fn free_steps(&mut self, terms: &Terms, steps: Vec<(Op, Id)>) -> Vec<(Op, Id)> {
        steps
            .into_iter()
            .filter(|&(_, step)| self.of(terms, step, None) == 0 && terms.node(step).op != Op::Set)
            .collect()
    }
}

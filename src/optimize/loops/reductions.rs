//! Accumulators, which become folds:
//!
//! ```text
//! for x in a { if x > 0 { s += x } }    becomes    s += sum(if x > 0 { x } else { 0 } for x in a)
//! ```

use super::dependence::Dependence;
use super::{Outcome, Repeat, Surroundings};
use crate::ir::{Id, Math, Node, Op, Primitive, Sink, Slot};
use crate::optimize::terms::Terms;
use crate::runtime::{Kind, Ty};
use crate::stack::deeper;

/// An accumulator may be updated in both arms of many branches in a row, and each path is followed.
const MOST_STEPS: u32 = 400;

pub fn accumulators(repeat: &mut Repeat, terms: &mut Terms, _: &Surroundings) -> Option<()> {
    repeat.is_whole(terms).then_some(())?;
    let (mut dependence, mut folds) = (Dependence::new(repeat.level), vec![]);
    for (slot, ty) in repeat.slots(terms).into_iter().filter(|(_, ty)| !ty.is_array()) {
        if !dependence.is_unread(terms, repeat, slot) {
            continue;
        }
        let (phi, body) = (repeat.phi(terms, slot), repeat.body);
        let fold =
            [Primitive::Add, Primitive::Mul, Primitive::Min, Primitive::Max, Primitive::And, Primitive::Or]
                .into_iter()
                .find_map(|primitive| {
                    let identity = terms.constant(primitive.identity(ty.kind)?);
                    let mut splitter = Splitter {
                        terms,
                        dependence: &mut dependence,
                        phi,
                        ty,
                        primitive,
                        identity,
                        math: None,
                        steps: 0,
                    };
                    let term = splitter.term(body, Some(slot as Slot))?;
                    Some((Op::Apply(primitive, splitter.math?), primitive, term))
                });
        let Some((op, primitive, term)) =
            fold.filter(|&(_, _, term)| is_worth_a_pass(repeat, terms, &mut dependence, slot, term))
        else {
            continue;
        };
        let total = terms.map(repeat.level, Sink::Fold(primitive), repeat.count, term);
        repeat.add_map(terms, total);
        folds.push((slot, None, Outcome::Term(terms.add(op, [repeat.starts[slot], total]))));
    }
    repeat.remove(terms, folds)
}

/// Whether the term of a slot that leaves the loop shares no costly work with what stays. Other arrays may well
/// leave too and share a pass with it, but not if they are adjoints, or if the work is a loop.
pub fn is_worth_a_pass(
    repeat: &Repeat,
    terms: &Terms,
    dependence: &mut Dependence,
    own: usize,
    term: Id,
) -> bool {
    let is_costly = |&id: &Id| {
        terms.node(id).applies().map_or(
            terms.node(id).op.binder().is_some() || matches!(terms.node(id).op, Op::Call(_)),
            |(primitive, _)| primitive.cost() > 10,
        )
    };
    let costly: Vec<Id> =
        terms.depending_on(&[terms.chain(term).1], repeat.level).into_iter().filter(is_costly).collect();
    let keeps_arrays = costly.iter().any(|&id| matches!(terms.node(id).op, Op::Loop(..) | Op::Call(_)))
        || terms
            .depending_on(&[repeat.body], repeat.level)
            .iter()
            .any(|&id| matches!(terms.node(id).op, Op::Apply(_, Math::Derived)));
    let is_recurrence = |&(slot, ty): &(usize, Ty)| {
        !costly.is_empty()
            && ((keeps_arrays && slot != own && ty.is_array()) || !dependence.is_unread(terms, repeat, slot))
    };
    let recurrences: Vec<usize> =
        repeat.slots(terms).into_iter().filter(is_recurrence).map(|(slot, _)| slot).collect();
    let nexts: Vec<Id> =
        repeat.ends(terms).iter().flat_map(|end| recurrences.iter().map(|&slot| end.nexts[slot])).collect();
    terms.depending_on(&nexts, repeat.level).iter().all(|id| !costly.contains(id))
}

/// Writes a slot's next value as `phi op term`.
struct Splitter<'a> {
    terms: &'a mut Terms,
    dependence: &'a mut Dependence,
    phi: Id,
    ty: Ty,
    primitive: Primitive,
    identity: Id,
    /// Of the updates, once one is found.
    math: Option<Math>,
    steps: u32,
}

impl Splitter<'_> {
    fn is_free(&mut self, id: Id) -> bool {
        self.dependence.of(self.terms, id, None) == 0
    }

    fn term(&mut self, id: Id, slot: Option<Slot>) -> Option<Id> {
        self.steps += 1;
        if id == self.phi || self.steps > MOST_STEPS {
            return Some(self.identity).filter(|_| id == self.phi);
        }
        let Node { op, args } = self.terms.node(id).clone();
        deeper(|| match op {
            Op::Bundle => self.term(args[usize::from(slot?)], None),
            Op::Out(slot, _) => self.term(args[0], Some(slot)),
            Op::Then | Op::Let => {
                let (steps, value) = self.terms.chain(id);
                let (steps, term) = (self.dependence.free_steps(self.terms, steps), self.term(value, slot)?);
                Some(self.terms.chained(&steps, term))
            }
            Op::If | Op::Apply(Primitive::Select, _) if self.is_free(args[0]) => {
                let arms = [self.term(args[1], slot)?, self.term(args[2], slot)?];
                Some(self.terms.add(op, [args[0], arms[0], arms[1]]))
            }
            Op::Apply(primitive, math) if args.len() == 2 => self.update(primitive, math, [args[0], args[1]]),
            _ => None,
        })
    }

    /// Sums and products of floats keep their order unless they are fast. Their least and greatest have none.
    fn update(&mut self, primitive: Primitive, math: Math, [a, b]: [Id; 2]) -> Option<Id> {
        let is_exact = self.ty.kind != Kind::Float || matches!(primitive, Primitive::Min | Primitive::Max);
        let subtracts = (self.primitive, primitive) == (Primitive::Add, Primitive::Sub);
        ((is_exact || math != Math::Strict) && (primitive == self.primitive || subtracts)).then_some(())?;
        let (total, other) =
            if self.is_free(b) { (a, b) } else { (!subtracts && self.is_free(a)).then_some((b, a))? };
        self.math = Some(math);
        let so_far = self.term(total, None)?;
        Some(match (so_far == self.identity, subtracts) {
            (true, false) => other,
            (true, true) => self.terms.add(Op::Apply(Primitive::Neg, math), [other]),
            (false, _) => self.terms.add(Op::Apply(primitive, math), [so_far, other]),
        })
    }
}

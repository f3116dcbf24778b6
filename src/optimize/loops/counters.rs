//! Ints that go up or down by the same step in every round.

use itertools::Itertools;

use super::{Outcome, Repeat, Surroundings};
use crate::ir::affine::Affine;
use crate::ir::{Id, Node, Op, Primitive};
use crate::optimize::terms::Terms;
use crate::runtime::{Scalar, Ty};

/// What a slot gains in each round that the loop goes on from.
fn step(repeat: &Repeat, terms: &mut Terms, slot: usize) -> Option<Affine> {
    let phi = Affine::atom(repeat.phi(terms, slot));
    let continuing = repeat.ends(terms).into_iter().filter(|end| end.goes_on != Some(false));
    continuing.map(|end| terms.form(end.nexts[slot]).plus(-1, &phi)).all_equal_value().ok()?
}

pub fn follow_index(repeat: &mut Repeat, terms: &mut Terms, around: &Surroundings) -> Option<()> {
    repeat.ends(terms).iter().all(|end| end.goes_on == Some(true)).then_some(())?;
    let mut counters = vec![];
    for (slot, _) in repeat.slots(terms).into_iter().filter(|&(_, ty)| ty == Ty::INT) {
        let is_fixed = |terms: &Terms, step: &Affine| {
            step.terms.iter().all(|&(atom, _)| repeat.is_outside(terms, atom, around))
        };
        let Some(step) = step(repeat, terms, slot).filter(|step| is_fixed(terms, step)) else { continue };
        let (step, index, zero) = (terms.sum(&step), terms.add(Op::Index(repeat.level), []), terms.int(0));
        let rounds = terms.apply(Primitive::Max, [repeat.count, zero]);
        let [value, last] = [index, rounds].map(|rounds| {
            let gain = terms.apply(Primitive::Mul, [step, rounds]);
            let value = terms.apply(Primitive::Add, [repeat.starts[slot], gain]);
            terms.sum(&terms.form(value))
        });
        counters.push((slot, Some(value), Outcome::Term(last)));
    }
    repeat.remove(terms, counters)
}

/// `while i < n { ..; i += 1 }` runs `len(i..n)` rounds.
pub fn counted_while(repeat: &mut Repeat, terms: &mut Terms, around: &Surroundings) -> Option<()> {
    terms.as_int(repeat.count).filter(|&count| count == i64::MAX)?;
    let Node { op: Op::If, args } = terms.node(repeat.body).clone() else { return None };
    let (primitive @ (Primitive::Lt | Primitive::Le), &[low, high]) = terms.node(args[0]).applies()? else {
        return None;
    };
    let ascends = terms.mentions(low, repeat.level);
    let (counter, bound) = if ascends { (low, high) } else { (high, low) };
    let Op::Carried(level, slot, Ty::INT) = terms.node(counter).op else { return None };
    (level == repeat.level && repeat.is_outside(terms, bound, around)).then_some(())?;

    let leaving = Some(terms.node(args[2]).clone()).filter(|end| end.op == Op::Bundle)?.args;
    (terms.constant_of(leaving[leaving.len() - 1]) == Some(Scalar::Bool(false))).then_some(())?;
    repeat.body = args[1];
    let step =
        step(repeat, terms, slot.into())?.as_constant().filter(|&step| step != 0 && (step > 0) == ascends)?;
    // The counter must pass the bound without wrapping.
    let (least, most) = terms.egraph[bound].data.range.bounds();
    let overshoot = step - if primitive == Primitive::Lt { step.signum() } else { 0 };
    i64::try_from(if ascends { most } else { least } + overshoot).ok()?;

    repeat
        .slots(terms)
        .into_iter()
        .try_for_each(|(slot, _)| leave_with(repeat, terms, slot, leaving[slot]))?;
    let (steps, step) = (
        if primitive == Primitive::Lt { Primitive::Steps } else { Primitive::StepsThrough },
        terms.int(step.try_into().ok()?),
    );
    repeat.count = terms.apply(steps, [repeat.starts[usize::from(slot)], bound, step]);
    Some(())
}

/// Makes a slot end with `last` when the rounds run out. That is so if `last` is its phi. It can be made so
/// if the slot only tells which way the loop was left.
fn leave_with(repeat: &mut Repeat, terms: &mut Terms, slot: usize, last: Id) -> Option<()> {
    let phi = repeat.phi(terms, slot);
    if last == phi {
        return Some(());
    }
    terms.constant_of(last).filter(|_| !terms.depending_on(&[repeat.body], repeat.level).contains(&phi))?;
    repeat.ends(terms).iter().all(|end| end.goes_on.is_some()).then_some(())?;
    repeat.starts[slot] = last;
    repeat.rewrite_ends(terms, |terms, nexts| {
        if terms.constant_of(nexts[nexts.len() - 1]) == Some(Scalar::Bool(true)) {
            nexts[slot] = last;
        }
    })
}

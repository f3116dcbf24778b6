//! The rules about a loop's phis. They look at all its slots at once, which no pattern can.
//!
//! Each takes a loop and gives an equal one with fewer slots or a freer order. A slot that is taken out is
//! filled with [`Op::Unit`], and its result comes from elsewhere.

mod arrays;
mod counters;
mod dependence;
mod increments;
mod phis;
mod reductions;

use super::Rewriter;
use super::rules::Native;
use super::terms::Terms;
use super::trace::Sketch;
use crate::ir::{Id, Level, Node, Op, Order, Slot};
use crate::runtime::{Scalar, Ty};

/// What the rules may ask about the place of a loop.
pub struct Surroundings<'a> {
    pub is_evaluated: &'a dyn Fn(Id) -> bool,
    /// Whether nothing else uses the start of a slot.
    pub is_only_use: &'a dyn Fn(usize) -> bool,
    /// Whether a node is a step of this region, after which no array has been written.
    pub is_unwritten_since: &'a dyn Fn(Id) -> bool,
    /// Whether loops may become maps, which other rules would then not match as they were written.
    pub restructures: bool,
}

type LoopRule = fn(&mut Repeat, &mut Terms, &Surroundings) -> Option<()>;

/// In the order in which they help each other, with whether each restructures.
const RULES: [(Native, LoopRule, bool); 14] = [
    (Native::EmptyLoop, phis::empty, false),
    (Native::InvariantValue, phis::invariant, false),
    (Native::ConstantValue, phis::constant, false),
    (Native::CongruentValues, phis::congruent, false),
    (Native::CountedWhile, counters::counted_while, true),
    (Native::CounterFollowsIndex, counters::follow_index, true),
    (Native::CarryElement, arrays::carry_element, true),
    (Native::Accumulator, reductions::accumulators, true),
    (Native::ZeroThenIncrement, increments::onto_zeros, true),
    (Native::SetThenIncrement, increments::onto_map, true),
    (Native::GatherIncrements, increments::gathered, true),
    (Native::IncrementThenIncrement, increments::merged, true),
    (Native::FilledArray, arrays::filled, true),
    (Native::IndependentRounds, arrays::independent, true),
];

/// A term equal to the loop: the loop itself if no rule applies, or else a chain that ends in a bundle.
pub fn simplify(rewriter: &mut Rewriter, id: Id, around: &Surroundings) -> Id {
    let Some(mut repeat) = Repeat::of(&rewriter.terms, id) else { return id };
    let mut has_changed = false;
    for (native, rule, _) in
        RULES.into_iter().filter(|&(_, _, restructures)| around.restructures || !restructures)
    {
        let (mut changed, start) = (repeat.clone(), rewriter.observer.now());
        let applies = rewriter.has(native) && rule(&mut changed, &mut rewriter.terms, around).is_some();
        rewriter.observer.charge(native.name(), start);
        if applies {
            rewriter.credit(native.name().into(), |terms| [repeat.sketch(terms), changed.sketch(terms)]);
            (repeat, has_changed) = (changed, true);
        }
    }
    if !has_changed {
        return id;
    }
    let terms = &mut rewriter.terms;
    let built = repeat.build(terms);
    let (steps, value) = terms.chain(built);
    let parts = steps.iter().map(|&(_, step)| step).chain([value]);
    let operands: Vec<Id> = parts.flat_map(|part| terms.node(part).args.clone()).collect();
    operands.into_iter().for_each(|operand| speculate(terms, operand, around, 8));
    built
}

/// Marks what has left the loop: it is evaluated even with no rounds, when its checks are excused.
fn speculate(terms: &mut Terms, id: Id, around: &Surroundings, depth: u32) {
    let Node { op, args } = terms.node(id).clone();
    if op.is_light() && depth > 0 && !(around.is_evaluated)(id) {
        terms.egraph[id].data.note.is_speculative |= !terms.needs_no_check(id, 8);
        args.into_iter().for_each(|arg| speculate(terms, arg, around, depth - 1));
    }
}

/// A loop whose paths all end in bundles that are written out.
#[derive(Clone)]
struct Repeat {
    original: Id,
    level: Level,
    order: Order,
    count: Id,
    starts: Vec<Id>,
    body: Id,
    results: Vec<Outcome>,
    /// What the results need, in the order in which it runs.
    steps: Vec<(Op, Id)>,
}

/// Where the result of a slot comes from.
#[derive(Clone)]
enum Outcome {
    Slot(usize),
    Term(Id),
    /// The slot now carries one element, which is stored here at the end.
    Stored {
        array: Id,
        indices: Vec<Id>,
    },
}

/// The end of one path through a round.
struct End {
    nexts: Vec<Id>,
    /// `None` if that is decided at run time.
    goes_on: Option<bool>,
}

impl Repeat {
    fn of(terms: &Terms, id: Id) -> Option<Repeat> {
        let Node { op: Op::Loop(level, order), ref args } = *terms.node(id) else { return None };
        let starts = terms.node(args[1]).args.to_vec();
        let is_written_out = terms.ends(args[2]).into_iter().all(|end| terms.node(end).op == Op::Bundle);
        let results = (0..starts.len()).map(Outcome::Slot).collect();
        is_written_out.then_some(Repeat {
            original: id,
            level,
            order,
            count: args[0],
            starts,
            body: args[2],
            results,
            steps: vec![],
        })
    }

    /// The slots that are still carried, with their types.
    fn slots(&self, terms: &Terms) -> Vec<(usize, Ty)> {
        self.starts
            .iter()
            .enumerate()
            .filter_map(|(slot, &start)| Some((slot, terms.info(start).ty.value()?)))
            .collect()
    }

    fn phi_op(&self, terms: &Terms, slot: usize) -> Op {
        Op::Carried(self.level, slot as Slot, terms.ty(self.starts[slot]))
    }

    fn phi(&self, terms: &mut Terms, slot: usize) -> Id {
        terms.add(self.phi_op(terms, slot), [])
    }

    fn ends(&self, terms: &Terms) -> Vec<End> {
        let end = |end: Id| {
            let (&goes_on, nexts) = terms.node(end).args.split_last().expect("verified");
            End {
                nexts: nexts.to_vec(),
                goes_on: terms.constant_of(goes_on).map(|known| known == Scalar::Bool(true)),
            }
        };
        terms.ends(self.body).into_iter().map(end).collect()
    }

    /// Whether every round runs, and has no effects.
    fn is_whole(&self, terms: &Terms) -> bool {
        self.order != Order::Effects && self.ends(terms).iter().all(|end| end.goes_on == Some(true))
    }

    /// Whether a term can be evaluated ahead of the loop.
    fn is_outside(&self, terms: &Terms, id: Id, around: &Surroundings) -> bool {
        !terms.mentions(id, self.level) && terms.is_harmless(id, &around.is_evaluated, 6)
    }

    fn rewrite_ends(&mut self, terms: &mut Terms, change: impl Fn(&mut Terms, &mut [Id])) -> Option<()> {
        self.body = terms.map_ends(self.body, &mut |terms, end| {
            let mut slots = terms.node(end).args.clone();
            change(terms, &mut slots);
            Some(terms.add(Op::Bundle, slots))
        })?;
        Some(())
    }

    /// Takes slots out, each with what stands for its phi if that is still read, and with its result.
    /// `None` if there are none.
    fn remove(&mut self, terms: &mut Terms, removed: Vec<(usize, Option<Id>, Outcome)>) -> Option<()> {
        let (unit, slots) =
            (terms.add(Op::Unit, []), removed.iter().map(|&(slot, ..)| slot).collect::<Vec<_>>());
        let values: Vec<(Op, Id)> =
            removed.iter().filter_map(|&(slot, value, _)| Some((self.phi_op(terms, slot), value?))).collect();
        slots.first()?;
        self.rewrite_ends(terms, |_, nexts| slots.iter().for_each(|&slot| nexts[slot] = unit))?;
        self.body = terms.substitute(self.body, &values)?;
        for (slot, _, outcome) in removed {
            self.starts[slot] = unit;
            self.settle(terms, slot, &outcome);
        }
        Some(())
    }

    /// Gives the results that came from a slot their new source.
    fn settle(&mut self, terms: &mut Terms, slot: usize, outcome: &Outcome) {
        for (position, result) in self.results.iter_mut().enumerate() {
            match (&*result, outcome) {
                (&Outcome::Slot(from), _) if from == slot => *result = outcome.clone(),
                (Outcome::Stored { array, indices }, &Outcome::Term(element)) if position == slot => {
                    *result = Outcome::Term(stored(
                        terms,
                        self.original,
                        *array,
                        indices,
                        element,
                        &mut self.steps,
                    ));
                }
                _ => {}
            }
        }
    }

    fn build(mut self, terms: &mut Terms) -> Id {
        let starts = terms.add(Op::Bundle, self.starts.clone());
        let repeat = terms.add_like(
            self.original,
            Node::new(Op::Loop(self.level, self.order), [self.count, starts, self.body]),
        );
        if self.is_only_loop() {
            return repeat;
        }
        self.steps.push((if self.order == Order::Effects { Op::Then } else { Op::Let }, repeat));
        let last = |terms: &mut Terms, slot: usize| {
            terms
                .info(self.starts[slot])
                .ty
                .value()
                .map_or(self.starts[slot], |ty| terms.out(repeat, slot, ty))
        };
        let result = |(position, result): (usize, &Outcome)| match result {
            Outcome::Slot(slot) => last(terms, *slot),
            Outcome::Term(term) => *term,
            Outcome::Stored { array, indices } => {
                let element = last(terms, position);
                stored(terms, self.original, *array, indices, element, &mut self.steps)
            }
        };
        let results: Vec<Id> = self.results.iter().enumerate().map(result).collect();
        let bundle = terms.add(Op::Bundle, results);
        terms.chained(&self.steps, bundle)
    }

    /// What [`Repeat::build`] would give, for an observer, who must add nothing to the e-graph.
    fn sketch(&self, terms: &Terms) -> Sketch {
        let repeat = || {
            let starts = Sketch::of(Op::Bundle, self.starts.iter().copied());
            Sketch::Node(Op::Loop(self.level, self.order), vec![self.count.into(), starts, self.body.into()])
        };
        if self.is_only_loop() {
            return repeat();
        }
        let last = |slot: usize| match terms.info(self.starts[slot]).ty.value() {
            Some(ty) => Sketch::of(Op::Out(slot as Slot, ty), [repeat()]),
            None => self.starts[slot].into(),
        };
        let result = |(position, result): (usize, &Outcome)| match result {
            Outcome::Slot(slot) => last(*slot),
            Outcome::Term(term) => (*term).into(),
            Outcome::Stored { array, indices } => {
                let place = [array].into_iter().chain(indices).map(|&id| id.into());
                Sketch::of(Op::Set, place.chain([last(position)]))
            }
        };
        Sketch::of(Op::Bundle, self.results.iter().enumerate().map(result))
    }

    /// Whether each result is still its own slot's last value.
    fn is_only_loop(&self) -> bool {
        let mut results = self.results.iter().enumerate();
        results.all(|(position, result)| matches!(result, Outcome::Slot(slot) if *slot == position))
    }

    /// Adds a map that takes over some of the loop's work, under the loop's site and index name.
    fn add_map(&mut self, terms: &mut Terms, map: Id) {
        let note = terms.note(map).or(crate::ir::Note { name: None, ..terms.note(self.original) });
        terms.egraph[map].data.note = note;
        self.steps.push((Op::Let, map));
    }
}

fn stored(
    terms: &mut Terms,
    model: Id,
    array: Id,
    indices: &[Id],
    element: Id,
    steps: &mut Vec<(Op, Id)>,
) -> Id {
    let set = terms.add_like(model, Node::new(Op::Set, [&[array], indices, &[element]].concat()));
    terms.egraph[set].data.note.is_speculative = true;
    steps.push((Op::Let, set));
    set
}

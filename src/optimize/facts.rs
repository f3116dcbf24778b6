//! What is known at a place in the program, and a small prover over it.
//!
//! None of this may enter the e-graph as a union, since it holds only there. It is used to rewrite the
//! enclosing loop or branch whole.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::terms::Terms;
use crate::ir::affine::Affine;
use crate::ir::{Id, Node, Op, Primitive};
use crate::runtime::{Kind, Scalar, Ty};

/// A region of the program: how deep it is, and a number that no other has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub depth: usize,
    pub serial: u32,
}

/// The depths of the outermost and the innermost region whose facts were used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reliance(pub Option<(usize, usize)>);

impl Reliance {
    pub fn add(&mut self, other: Reliance) {
        self.0 = self.0.into_iter().chain(other.0).reduce(|(a, b), (c, d)| (a.min(c), b.max(d)));
    }

    pub fn on(&mut self, depth: usize) {
        self.add(Reliance(Some((depth, depth))));
    }

    /// What is left once the region at `depth` is rewritten whole.
    pub fn outside(self, depth: usize) -> Reliance {
        Reliance(
            self.0
                .filter(|&(outermost, _)| outermost < depth)
                .map(|(outermost, innermost)| (outermost, innermost.min(depth - 1))),
        )
    }
}

/// `form >= 0`, provided that each of `premises` is.
#[derive(Clone)]
struct Inequality {
    form: Affine,
    premises: SmallVec<[Affine; 1]>,
    place: Place,
}

#[derive(Default)]
pub struct Facts {
    /// The serial number of each open region. Only their facts count.
    pub open: Vec<u32>,
    truths: FxHashMap<Id, Vec<(bool, Place)>>,
    by_atom: FxHashMap<Id, Vec<Inequality>>,
    /// For an int, an older one that it is known to equal.
    equals: FxHashMap<Id, (Id, Place)>,
    /// For each region, the keys under which it has facts.
    keys: FxHashMap<u32, Vec<Id>>,
}

impl Facts {
    pub fn is_open(&self, place: Place) -> bool {
        self.open.get(place.depth) == Some(&place.serial)
    }

    pub fn here(&self) -> Place {
        Place { depth: self.open.len() - 1, serial: self.open[self.open.len() - 1] }
    }

    pub fn close(&mut self) {
        let place = self.here();
        for key in self.keys.remove(&place.serial).unwrap_or_default() {
            self.truths.entry(key).or_default().retain(|truth| truth.1 != place);
            self.by_atom.entry(key).or_default().retain(|fact| fact.place != place);
        }
        self.open.pop();
    }

    /// Learns that a bool has this value from here on.
    pub fn assume(&mut self, terms: &Terms, test: Id, value: bool, reliance: &mut Reliance) {
        let (mut prover, mut truths, mut learned) = (Prover::new(terms, self), vec![], vec![]);
        prover.implications(test, value, &SmallVec::new(), &mut truths, &mut learned);
        reliance.add(prover.reliance);
        let place = self.here();
        for (test, value) in truths {
            if let (Some((Primitive::Eq, &[a, b])), true) = (terms.node(test).applies(), value) {
                let (a, b) = (self.oldest_equal(a), self.oldest_equal(b));
                self.equals
                    .extend((a != b && terms.ty(a) == Ty::INT).then_some((a.max(b), (a.min(b), place))));
            }
            self.truths.entry(test).or_default().push((value, place));
            self.keys.entry(place.serial).or_default().push(test);
        }
        learned.into_iter().for_each(|(form, premises)| self.learn(form, premises));
    }

    /// The bools whose values are known here, oldest first.
    pub fn assumed(&self) -> impl Iterator<Item = (Id, bool)> {
        let keys = self.open.iter().filter_map(|serial| self.keys.get(serial)).flatten();
        keys.filter_map(|&key| {
            Some((key, self.truths.get(&key)?.iter().find(|truth| self.is_open(truth.1))?.0))
        })
    }

    pub fn oldest_equal(&self, mut id: Id) -> Id {
        while let Some(&(older, _)) = self.equals.get(&id).filter(|(_, place)| self.is_open(*place)) {
            id = older;
        }
        id
    }

    /// Learns that an index is below its count.
    pub fn assume_round(&mut self, terms: &Terms, index: Id, count: Id, reliance: &mut Reliance) {
        let (mut prover, index) = (Prover::new(terms, self), Affine::atom(index));
        let mut bounds = vec![prover.exact(count).plus(-1, &index).map(|room| room.offset(-1))];
        let (span, step) = prover.positive_length(count);
        bounds.push(span.plus(-step, &index).map(|room| room.offset(-1)));
        bounds.dedup();
        reliance.add(prover.reliance);
        bounds.into_iter().flatten().for_each(|form| self.learn(form, SmallVec::new()));
    }

    fn learn(&mut self, form: Affine, premises: SmallVec<[Affine; 1]>) {
        let fact = Inequality { form, premises, place: self.here() };
        for &(atom, _) in &fact.form.terms {
            self.by_atom.entry(atom).or_default().push(fact.clone());
            self.keys.entry(fact.place.serial).or_default().push(atom);
        }
    }
}

/// Proves by eliminating one unknown at a time, within a fixed number of steps. Unknown means no.
pub struct Prover<'a> {
    terms: &'a Terms,
    facts: &'a Facts,
    pub reliance: Reliance,
    /// What is nonnegative in the case being considered.
    supposed: Vec<Affine>,
    steps: u32,
}

type Premises = SmallVec<[Affine; 1]>;

impl<'a> Prover<'a> {
    const STEPS: u32 = 200;
    const DEEPEST: usize = 6;
    /// Only the latest facts about an unknown are tried.
    const FACTS_TRIED: usize = 10;

    pub fn new(terms: &'a Terms, facts: &'a Facts) -> Prover<'a> {
        Prover { terms, facts, reliance: Reliance::default(), supposed: vec![], steps: Prover::STEPS }
    }

    /// The value of a bool, if it can be proved.
    pub fn decide(&mut self, test: Id) -> Option<bool> {
        [true, false].into_iter().find(|&value| {
            self.steps = Prover::STEPS;
            self.has_value(test, value)
        })
    }

    /// The value of a bool that was itself assumed.
    pub fn recall(&mut self, test: Id) -> Option<bool> {
        let &(value, place) =
            self.facts.truths.get(&test)?.iter().find(|truth| self.facts.is_open(truth.1))?;
        self.reliance.on(place.depth);
        Some(value)
    }

    pub fn has_value(&mut self, test: Id, value: bool) -> bool {
        if let Some(known) = self.terms.egraph[test].data.range.only(Kind::Bool) {
            return known == Scalar::Bool(value);
        }
        if let Some(known) = self.recall(test) {
            return known == value;
        }
        let before = self.reliance;
        let is_proved = self.spend()
            && match self.connective(test) {
                Some((Primitive::Not, a, _)) => self.has_value(a, !value),
                Some((connective, a, b)) if (connective == Primitive::And) == value => {
                    self.has_value(a, value) && self.has_value(b, value)
                }
                Some((_, a, b)) => self.otherwise_has_value(a, b, value) || self.has_value(a, value),
                None => self.compares(test, value),
            };
        self.reliance = if is_proved { self.reliance } else { before };
        is_proved
    }

    fn spend(&mut self) -> bool {
        self.steps = self.steps.saturating_sub(1);
        self.steps > 0
    }

    /// Whether `b` has a value wherever `a` has the other.
    fn otherwise_has_value(&mut self, a: Id, b: Id, value: bool) -> bool {
        let outer = self.supposed.len();
        let supposed = self.inequalities(a, !value);
        self.supposed.extend(supposed.into_iter().flatten());
        let is_proved = self.has_value(b, value);
        self.supposed.truncate(outer);
        is_proved
    }

    /// `not`, `and` or `or`, also where a branch stands for one.
    fn connective(&self, test: Id) -> Option<(Primitive, Id, Id)> {
        let is = |id: Id, value| self.terms.constant_of(id) == Some(Scalar::Bool(value));
        let Node { op, args } = self.terms.node(test);
        match (*op, args.as_slice()) {
            (Op::Apply(primitive @ (Primitive::Not | Primitive::And | Primitive::Or), _), &[a, ..]) => {
                Some((primitive, a, args[args.len() - 1]))
            }
            (Op::If | Op::Apply(Primitive::Select, _), &[a, b, never]) if is(never, false) => {
                Some((Primitive::And, a, self.terms.chain(b).1))
            }
            (Op::If | Op::Apply(Primitive::Select, _), &[a, always, b]) if is(always, true) => {
                Some((Primitive::Or, a, self.terms.chain(b).1))
            }
            _ => None,
        }
    }

    fn compares(&mut self, test: Id, value: bool) -> bool {
        let Some((primitive, &[a, b])) =
            self.terms.node(test).applies().filter(|(_, args)| self.terms.ty(args[0]) == Ty::INT)
        else {
            return false;
        };
        if let Some(goals) = self.inequalities(test, value) {
            // Whatever lies within a bound did not wrap on its way there.
            let raw = (primitive == Primitive::InBounds)
                .then(|| within(self.terms.form(a), self.exact(b)))
                .flatten();
            let mut ways = raw.clone().into_iter().chain((raw.as_ref() != Some(&goals)).then_some(goals));
            return ways.any(|goals| goals.iter().all(|goal| self.is_nonnegative(goal, &[])));
        }
        let is_different = matches!((primitive, value), (Primitive::Ne, true) | (Primitive::Eq, false));
        let difference = self.exact(a).plus(-1, &self.exact(b)).filter(|_| is_different);
        difference.is_some_and(|d| {
            [1, -1]
                .into_iter()
                .any(|sign| d.times(sign).is_some_and(|d| self.is_nonnegative(&d.offset(-1), &[])))
        })
    }

    /// The forms that are all nonnegative exactly when a comparison of ints has this value.
    fn inequalities(&mut self, test: Id, value: bool) -> Option<Vec<Affine>> {
        let (primitive, &[a, b]) =
            self.terms.node(test).applies().filter(|(_, args)| self.terms.ty(args[0]) == Ty::INT)?
        else {
            return None;
        };
        let is_positive = (primitive, value, self.terms.as_int(b)) == (Primitive::Le, false, Some(0));
        let (a, b) = (if is_positive { self.positive_length(a).0 } else { self.exact(a) }, self.exact(b));
        let (above, below) = (a.plus(-1, &b)?, b.plus(-1, &a)?);
        match (primitive, value) {
            (Primitive::Lt, true) => Some(vec![below.offset(-1)]),
            (Primitive::Le, true) => Some(vec![below]),
            (Primitive::Lt, false) => Some(vec![above]),
            (Primitive::Le, false) => Some(vec![above.offset(-1)]),
            (Primitive::Eq, true) | (Primitive::Ne, false) => Some(vec![above, below]),
            (Primitive::InBounds, true) => within(a, b),
            _ => None,
        }
    }

    fn implications(
        &mut self,
        test: Id,
        value: bool,
        premises: &Premises,
        truths: &mut Vec<(Id, bool)>,
        learned: &mut Vec<(Affine, Premises)>,
    ) {
        truths.extend(premises.is_empty().then_some((test, value)));
        match self.connective(test).filter(|_| self.spend()) {
            Some((Primitive::Not, a, _)) => self.implications(a, !value, premises, truths, learned),
            Some((connective, a, b)) if (connective == Primitive::And) == value => {
                [a, b].into_iter().for_each(|part| self.implications(part, value, premises, truths, learned));
            }
            Some((_, a, b)) => {
                if let Some(otherwise) = self.inequalities(a, !value) {
                    self.implications(
                        b,
                        value,
                        &premises.iter().cloned().chain(otherwise).collect(),
                        truths,
                        learned,
                    );
                }
            }
            None => learned.extend(
                self.inequalities(test, value).into_iter().flatten().map(|form| (form, premises.clone())),
            ),
        }
    }

    /// A form that equals the int itself, and not only modulo 2⁶⁴.
    pub fn exact(&mut self, id: Id) -> Affine {
        let form = self.terms.form(id);
        let rooms = [
            Some(form.clone().offset(-i128::from(i64::MIN))),
            form.times(-1).map(|negated| negated.offset(i64::MAX.into())),
        ];
        if rooms.iter().all(|room| room.as_ref().is_some_and(|room| self.is_nonnegative(room, &[]))) {
            form
        } else {
            Affine::atom(id)
        }
    }

    /// A distance and a step, such that `k < length` for a `k >= 0` exactly if `step * k < distance`.
    fn positive_length(&mut self, length: Id) -> (Affine, i128) {
        match self.terms.node(length).applies() {
            Some((Primitive::Max, &[distance, zero])) if self.terms.as_int(zero) == Some(0) => {
                (self.exact(distance), 1)
            }
            _ => self.span(length).unwrap_or_else(|| (self.exact(length), 1)),
        }
    }

    /// For the length of a range with a constant step: the distance that it may cover, and the step's size.
    fn span(&mut self, length: Id) -> Option<(Affine, i128)> {
        let (primitive @ (Primitive::Steps | Primitive::StepsThrough), &[start, stop, step]) =
            self.terms.node(length).applies()?
        else {
            return None;
        };
        let step = i128::from(self.terms.as_int(step).filter(|&step| step != 0)?);
        let distance = self.exact(stop).plus(-1, &self.exact(start))?.times(step.signum())?;
        Some((distance.offset((primitive == Primitive::StepsThrough).into()), step.abs()))
    }

    fn is_nonnegative(&mut self, goal: &Affine, eliminated: &[Id]) -> bool {
        let (low, high) = self.bounds(goal);
        if low >= 0 || high < 0 || eliminated.len() == Prover::DEEPEST || !self.spend() {
            return low >= 0;
        }
        // An inner index is bounded in terms of outer things, and not the other way round.
        let mut atoms: SmallVec<[(Id, i128); 4]> =
            goal.terms.iter().copied().filter(|(atom, _)| !eliminated.contains(atom)).collect();
        atoms.sort_by_key(|&(atom, _)| std::cmp::Reverse((self.terms.info(atom).free.highest(), atom)));
        atoms.into_iter().any(|(atom, factor)| {
            let eliminated = [eliminated, &[atom]].concat();
            self.by_facts(goal, atom, factor, &eliminated)
                || self.by_definition(goal, atom, factor, &eliminated).unwrap_or(false)
        })
    }

    fn bounds(&self, form: &Affine) -> (i128, i128) {
        form.terms.iter().fold((form.constant, form.constant), |(low, high), &(atom, factor)| {
            let (least, most) = self.terms.egraph[atom].data.range.bounds();
            let (a, b) = (factor.saturating_mul(least), factor.saturating_mul(most));
            (low.saturating_add(a.min(b)), high.saturating_add(a.max(b)))
        })
    }

    fn by_facts(&mut self, goal: &Affine, atom: Id, factor: i128, eliminated: &[Id]) -> bool {
        let helps = |given: &Affine| given.factor(atom).signum() == factor.signum();
        let supposed: SmallVec<[Affine; 2]> =
            self.supposed.iter().filter(|given| helps(given)).cloned().collect();
        if supposed.iter().any(|given| self.eliminates(goal, given, atom, eliminated)) {
            return true;
        }
        let all = self.facts;
        let facts = all.by_atom.get(&atom).into_iter().flatten().rev().take(4 * Prover::FACTS_TRIED);
        let useful = facts.filter(|fact| all.is_open(fact.place) && helps(&fact.form));
        useful.take(Prover::FACTS_TRIED).any(|fact| {
            let is_proved = self.eliminates(goal, &fact.form, atom, eliminated)
                && fact
                    .premises
                    .iter()
                    .all(|premise| self.supposed.contains(premise) || self.is_nonnegative(premise, &[atom]));
            is_proved.then(|| self.reliance.on(fact.place.depth)).is_some()
        })
    }

    /// Whether the goal follows from `given >= 0`, in which the atom has the same sign.
    fn eliminates(&mut self, goal: &Affine, given: &Affine, atom: Id, eliminated: &[Id]) -> bool {
        let (ours, theirs) = (goal.factor(atom).abs(), given.factor(atom).abs());
        // The goal is an int, so being above -1 is enough.
        let rest = goal.times(theirs).and_then(|scaled| scaled.offset(theirs - 1).plus(-ours, given));
        rest.is_some_and(|rest| self.is_nonnegative(&rest, eliminated))
    }

    fn by_definition(&mut self, goal: &Affine, atom: Id, factor: i128, eliminated: &[Id]) -> Option<bool> {
        let (primitive, args) = self.terms.node(atom).applies()?;
        let this = Affine::atom(atom);
        let (choices, is_greatest) = match (primitive, args) {
            (Primitive::Max | Primitive::Min, &[a, b]) => {
                ([self.exact(a), self.exact(b)], primitive == Primitive::Max)
            }
            (Primitive::Steps | Primitive::StepsThrough, _) => {
                let (span, _) = self
                    .span(atom)
                    .filter(|(span, step)| *step == 1 && self.bounds(span).1 <= i64::MAX.into())?;
                ([span, Affine::default()], true)
            }
            (Primitive::Mod, &[_, divisor]) => {
                let most = self.exact(divisor).offset(-1);
                let given = if factor > 0 { this } else { most.plus(-1, &this)? };
                return Some(
                    self.is_nonnegative(&most, &[]) && self.eliminates(goal, &given, atom, eliminated),
                );
            }
            (Primitive::FloorDiv | Primitive::Shr, &[dividend, by]) => {
                let by = self
                    .terms
                    .as_int(by)
                    .filter(|&by| by > 0 && (primitive == Primitive::FloorDiv || by < 63))?;
                let divisor = if primitive == Primitive::Shr { 1 << by } else { i128::from(by) };
                let remainder = self.exact(dividend).plus(-divisor, &this)?;
                let given = if factor > 0 { remainder.times(-1)?.offset(divisor - 1) } else { remainder };
                return Some(self.eliminates(goal, &given, atom, eliminated));
            }
            _ => return None,
        };
        let holds_at = |prover: &mut Self, choice: &Affine| {
            let replaced = choice.plus(-1, &this).and_then(|change| goal.plus(factor, &change));
            replaced.is_some_and(|replaced| prover.is_nonnegative(&replaced, eliminated))
        };
        if is_greatest == (factor > 0) {
            return Some(choices.iter().any(|choice| holds_at(self, choice)));
        }
        // It is one of the two, but not the second if it is known to differ from that.
        let gap = this.plus(-1, &choices[1])?.times(if is_greatest { 1 } else { -1 })?.offset(-1);
        Some(
            holds_at(self, &choices[0])
                && (holds_at(self, &choices[1])
                    || (eliminated.len() < 4 && self.by_facts(&gap, atom, gap.factor(atom), &[atom]))),
        )
    }
}

fn within(index: Affine, bound: Affine) -> Option<Vec<Affine>> {
    Some(vec![bound.plus(-1, &index)?.offset(-1), index])
}

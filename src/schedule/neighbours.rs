//! What the rounds of an innermost sequential loop read of each other's stores.
//!
//! A load of another row, or of an element that only a later round stores, needs no earlier round. A load of
//! what the last round stored is a recurrence, whose value can stay in a register. If ints pass through it
//! only by sums and by `min` or `max`, it is a scan, which vectors can do.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashSet;
use smallvec::smallvec;

use super::motion::{Motion, Motions};
use super::plan::*;
use crate::ir::{Order, Primitive};
use crate::runtime::Ty;

/// With a larger step, two rounds could wrap to one element.
const LARGEST_STEP: u64 = 1 << 20;
const MOST_LINKS: usize = 16;

#[derive(Default)]
pub struct Neighbours<'a> {
    pub recurrences: Vec<Recurrence<'a>>,
    /// Some other load may see the store of an earlier round.
    pub has_others: bool,
}

/// `loaded` is what `stored` was in the round before.
#[derive(Clone, Copy)]
pub struct Recurrence<'a> {
    pub loaded: Var,
    pub load: &'a Access,
    pub stored: Var,
}

pub struct Scan<'a> {
    pub recurrence: Recurrence<'a>,
    /// The steps from the loaded value to the stored one. A branch is given as a select.
    pub links: Vec<(Var, Primitive, Vars)>,
    /// `Min` or `Max`.
    pub extreme: Primitive,
}

enum Relation {
    NoEarlierRound,
    LastRound,
    Unknown,
}

impl<'a> Neighbours<'a> {
    /// `None` unless each array has one store, whose element moves evenly.
    pub fn of(repeat: &'a Loop, variables: &Variables) -> Option<Neighbours<'a>> {
        (repeat.order == Order::Sequential && repeat.body.exit == Exit::Continue && repeat.is_innermost())
            .then_some(())?;
        let (motions, body, mut this) = (Motions::of(repeat, variables), &repeat.body, Neighbours::default());
        body.nested().filter_map(Statement::store).map(|store| store.array).all_unique().then_some(())?;
        for (position, statement) in body.nested().enumerate() {
            let Statement::Store(store, stored) = statement else { continue };
            let moves = |index| matches!(motions.get(index), Motion::Step(step) if step != 0 && step.unsigned_abs() <= LARGEST_STEP);
            (motions.is_outside(store.array) && store.indices().any(moves)).then_some(())?;
            let is_sure = body.statements.iter().any(|own| std::ptr::eq(own, statement));
            for (place, (loaded, load)) in
                body.nested().enumerate().filter_map(|(place, other)| Some((place, other.load()?)))
            {
                let is_safe = load.subscripts.iter().all(|&(_, safety)| safety != Safety::Tested);
                match (load.array == store.array)
                    .then(|| relation(load, store, repeat.index, &motions, variables))
                {
                    None => {}
                    Some(Relation::NoEarlierRound) if place < position => {}
                    Some(Relation::LastRound) if is_sure && is_safe => {
                        this.recurrences.push(Recurrence { loaded, load, stored: *stored })
                    }
                    Some(_) => this.has_others = true,
                }
            }
        }
        Some(this)
    }

    pub fn scan(&self, repeat: &Loop, variables: &Variables) -> Option<Scan<'a>> {
        let [recurrence] = self.recurrences[..] else { return None };
        let is_alone = repeat.body.nested().filter_map(Statement::store).count() == 1;
        (is_alone && variables[recurrence.loaded].ty == Ty::INT).then_some(())?;
        let (mut chained, mut links) = (FxHashSet::from_iter([recurrence.loaded]), vec![]);
        link(&repeat.body, &mut chained, &mut links)?;
        let extremes = links
            .iter()
            .map(|link| link.1)
            .filter(|primitive| matches!(primitive, Primitive::Min | Primitive::Max));
        let extreme = extremes.unique().at_most_one().ok()?.unwrap_or(Primitive::Min);
        (chained.contains(&recurrence.stored) && links.len() <= MOST_LINKS).then_some(Scan {
            recurrence,
            links,
            extreme,
        })
    }
}

/// Follows the chained values through a block. `None` if one is used in any other way.
fn link(block: &Block, chained: &mut FxHashSet<Var>, links: &mut Vec<(Var, Primitive, Vars)>) -> Option<()> {
    for statement in &block.statements {
        statement.blocks().iter().try_for_each(|arm| crate::stack::deeper(|| link(arm, chained, links)))?;
        let (mut steps, mut others): (Vec<(Var, Primitive, Vars)>, Vars) = (vec![], smallvec![]);
        match statement {
            Statement::Assign(var, Expression::Apply(primitive, operands)) => {
                steps.push((*var, *primitive, operands.clone()))
            }
            Statement::If(branch) => {
                let [then, otherwise] = &branch.arms;
                let select = |(&result, &a, &b)| (result, Primitive::Select, smallvec![branch.test, a, b]);
                steps.extend(itertools::izip!(&branch.results, &then.values, &otherwise.values).map(select));
            }
            Statement::Store(access, _) => others.extend(access.indices()),
            _ => statement.operands(|var, _| others.push(var)),
        }
        others.iter().all(|var| !chained.contains(var)).then_some(())?;
        for (var, primitive, operands) in steps {
            use Primitive::{Add, Max, Min, Select, Sub};
            match (primitive, &operands.iter().map(|operand| chained.contains(operand)).collect_vec()[..]) {
                (_, uses) if !uses.contains(&true) => continue,
                (Add, [true, false] | [false, true]) | (Sub, [true, false]) | (Min | Max | Select, _) => {}
                _ => return None,
            }
            chained.insert(var);
            links.push((var, primitive, operands));
        }
    }
    Some(())
}

fn relation(load: &Access, store: &Access, index: Var, motions: &Motions, variables: &Variables) -> Relation {
    let mut is_last_round = true;
    for (loaded, stored) in load.indices().zip(store.indices()) {
        let forms = [loaded, stored].map(|var| form(var, index, motions, variables));
        let [Some((terms, ahead)), Some((others, origin))] = forms else {
            is_last_round = false;
            continue;
        };
        let (step, distance) =
            (i128::from(terms.get(&index).copied().unwrap_or(0)), i128::from(ahead.wrapping_sub(origin)));
        let is_comparable =
            terms == others && step.abs() <= LARGEST_STEP.into() && distance.abs() <= LARGEST_STEP.into();
        let is_apart = if step == 0 { distance != 0 } else { distance % step != 0 || distance / step >= 0 };
        if is_comparable && is_apart {
            return Relation::NoEarlierRound;
        }
        is_last_round &= is_comparable && distance == -step;
    }
    if is_last_round { Relation::LastRound } else { Relation::Unknown }
}

/// Multiples of the index and of variables from outside the loop, and a constant.
type Form = (BTreeMap<Var, i64>, i64);

pub fn form(var: Var, index: Var, motions: &Motions, variables: &Variables) -> Option<Form> {
    let mut known: BTreeMap<Var, Form> = BTreeMap::new();
    let of = |var: Var, known: &BTreeMap<Var, Form>| match (
        variables.as_int(var),
        variables[var].shifted.unwrap_or((var, 0)),
    ) {
        (Some(constant), _) => Some((BTreeMap::new(), constant)),
        (_, (base, shift)) if var == index || motions.is_outside(var) => Some(([(base, 1)].into(), shift)),
        _ => known.get(&var).cloned(),
    };
    for (step, primitive, operands) in motions.steps_to(var) {
        let (a, b) = (of(operands[0], &known)?, of(operands[operands.len() - 1], &known)?);
        let (mut sum, factor, scaled): (Form, i64, Form) = match primitive {
            Primitive::Add => (a, 1, b),
            Primitive::Sub => (a, -1, b),
            Primitive::Neg => (Form::default(), -1, a),
            Primitive::Mul if a.0.is_empty() => (Form::default(), a.1, b),
            Primitive::Mul if b.0.is_empty() => (Form::default(), b.1, a),
            Primitive::Shl if b.0.is_empty() => (Form::default(), 1 << (b.1 & 63), a),
            _ => return None,
        };
        for (term, multiple) in scaled.0 {
            let own = sum.0.entry(term).or_default();
            *own = own.wrapping_add(multiple.wrapping_mul(factor));
        }
        known.insert(step, (sum.0, sum.1.wrapping_add(scaled.1.wrapping_mul(factor))));
    }
    of(var, &known)
}

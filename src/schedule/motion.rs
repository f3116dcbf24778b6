//! How each int of a loop changes from one round to the next.

use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::*;
use crate::ir::Primitive;
use crate::runtime::Ty;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    /// By this constant, which is 0 for whatever is defined outside the loop.
    Step(i64),
    /// By one amount, which is known when the loop starts.
    Linear,
    Irregular,
}

/// The motion of the variables that a loop defines, and the arithmetic behind the regular ones.
pub struct Motions<'a> {
    motions: FxHashMap<Var, Motion>,
    arithmetic: FxHashMap<Var, (Primitive, &'a [Var])>,
}

impl<'a> Motions<'a> {
    pub fn of(repeat: &'a Loop, variables: &Variables) -> Motions<'a> {
        Motions::find(repeat, variables, false)
    }

    /// For rounds that run side by side. There an inner loop's index is the same in all, and so is whatever
    /// comes from such values alone.
    pub fn across_lanes(repeat: &'a Loop, variables: &Variables) -> Motions<'a> {
        Motions::find(repeat, variables, !repeat.is_innermost())
    }

    fn find(repeat: &'a Loop, variables: &Variables, in_step: bool) -> Motions<'a> {
        let mut this = Motions {
            motions: repeat.variables().map(|var| (var, Motion::Irregular)).collect(),
            arithmetic: FxHashMap::default(),
        };
        this.motions.insert(repeat.index, Motion::Step(1));
        for statement in repeat.body.nested() {
            let inner = statement.as_loop().into_iter().flat_map(Loop::variables);
            this.motions.extend(inner.chain(statement.results()).map(|var| (var, Motion::Irregular)));
            if let Statement::Assign(var, Expression::Apply(primitive, operands)) = statement
                && variables[*var].ty == Ty::INT
                && let Some(motion) = this.combine(*primitive, operands, variables)
            {
                this.motions.insert(*var, motion);
                this.arithmetic.insert(*var, (*primitive, operands));
            }
            if in_step {
                this.note_shared(statement);
            }
        }
        this
    }

    fn note_shared(&mut self, statement: &Statement) {
        let mut is_shared = true;
        statement.operands(|var, _| is_shared &= self.get(var) == Motion::Step(0));
        match statement {
            Statement::Assign(var, _) if is_shared => _ = self.motions.insert(*var, Motion::Step(0)),
            Statement::Loop(inner) => _ = self.motions.insert(inner.index, Motion::Step(0)),
            _ => {}
        }
    }

    fn combine(&self, primitive: Primitive, operands: &[Var], variables: &Variables) -> Option<Motion> {
        use Motion::{Irregular, Linear, Step};
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let scaled =
            |step: i64, factor: Option<i64>| factor.map_or(Linear, |factor| Step(step.wrapping_mul(factor)));
        Some(match (primitive, self.get(first), self.get(last)) {
            (_, Irregular, _) | (_, _, Irregular) => return None,
            (Primitive::Add, Step(a), Step(b)) => Step(a.wrapping_add(b)),
            (Primitive::Sub, Step(a), Step(b)) => Step(a.wrapping_sub(b)),
            (Primitive::Neg, Step(a), _) => Step(a.wrapping_neg()),
            (Primitive::Mul, Step(a), Step(0)) => scaled(a, variables.as_int(last)),
            (Primitive::Mul, Step(0), Step(b)) => scaled(b, variables.as_int(first)),
            (Primitive::Shl, Step(a), Step(0)) => {
                scaled(a, variables.as_int(last).map(|count| 1 << (count & 63)))
            }
            (Primitive::Add | Primitive::Sub | Primitive::Neg, ..) => Linear,
            (Primitive::Mul | Primitive::Shl, _, Step(0)) | (Primitive::Mul, Step(0), _) => Linear,
            _ => return None,
        })
    }

    pub fn get(&self, var: Var) -> Motion {
        self.motions.get(&var).copied().unwrap_or(Motion::Step(0))
    }

    pub fn is_outside(&self, var: Var) -> bool {
        !self.motions.contains_key(&var)
    }

    /// The arithmetic that leads from the index to a regular variable, in order.
    pub fn steps_to(&self, var: Var) -> Vec<(Var, Primitive, &'a [Var])> {
        let (mut steps, mut seen, mut pending) = (vec![], FxHashSet::default(), vec![(var, false)]);
        while let Some((var, is_ready)) = pending.pop() {
            let Some(&(primitive, operands)) = self.arithmetic.get(&var) else { continue };
            if is_ready {
                steps.push((var, primitive, operands));
            } else if seen.insert(var) {
                pending.push((var, true));
                pending.extend(operands.iter().map(|&operand| (operand, false)));
            }
        }
        steps
    }

    /// Whether consecutive rounds access consecutive elements of a row.
    pub fn is_contiguous(&self, access: &Access) -> bool {
        let steps = (1..=access.subscripts.len()).rev().map(|from_end| Motion::Step((from_end == 1).into()));
        let is_safe = access.subscripts.iter().all(|&(_, safety)| safety != Safety::Tested);
        is_safe && access.indices().map(|index| self.get(index)).eq(steps)
    }
}

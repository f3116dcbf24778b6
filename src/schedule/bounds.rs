//! Decides how each access is kept in bounds: by what is already known, by a guard ahead of the
//! innermost loop, or by a comparison each time.

use rustc_hash::{FxHashMap, FxHashSet};

use super::motion::{Motion, Motions};
use super::plan::*;
use crate::ir::Primitive;
use crate::stack::deeper;

pub fn classify(procedure: &mut Procedure) {
    let mut classifier = Classifier {
        variables: &procedure.variables,
        same: FxHashMap::default(),
        tests: FxHashMap::default(),
        within: FxHashSet::default(),
        innermost: None,
    };
    classifier.block(&mut procedure.body, None);
}

struct Classifier<'a> {
    variables: &'a Variables,
    /// An older name for a bound.
    same: FxHashMap<Bound, Bound>,
    /// The index and bound of each bounds test.
    tests: FxHashMap<Var, (Var, Var)>,
    /// The indices that are known, at this point, to be within a bound.
    within: FxHashSet<(Var, Bound)>,
    innermost: Option<Innermost>,
}

struct Innermost {
    /// The variables that the loop defines, and whether each moves regularly.
    defined: FxHashMap<Var, bool>,
    guards: Vec<(Var, Bound)>,
}

impl Classifier<'_> {
    fn oldest(&self, bound: Bound) -> Bound {
        self.same.get(&bound).copied().unwrap_or(bound)
    }

    fn block(&mut self, block: &mut Block, given: Option<(Var, Bound)>) {
        let mut learned: Vec<(Var, Bound)> =
            given.into_iter().filter(|&fact| self.within.insert(fact)).collect();
        for statement in &mut block.statements {
            match statement {
                Statement::Assign(_, Expression::Load(access)) | Statement::Store(access, _) => {
                    self.access(access)
                }
                Statement::Assign(var, expression) => self.note(*var, expression),
                Statement::Check(check) => {
                    learned.extend(self.check(check).filter(|&fact| self.within.insert(fact)))
                }
                Statement::If(branch) => {
                    branch.arms.iter_mut().for_each(|arm| deeper(|| self.block(arm, None)))
                }
                Statement::Loop(repeat) => self.repeat(repeat),
                Statement::Release(_) | Statement::Call(_) => {}
            }
        }
        learned.iter().for_each(|fact| _ = self.within.remove(fact));
    }

    fn note(&mut self, var: Var, expression: &Expression) {
        let axes = 0..self.variables[var].ty.rank;
        let pairs: Vec<(Bound, Bound)> = match expression {
            Expression::Extent(array, axis) => vec![(Bound::Value(var), Bound::Extent(*array, *axis))],
            Expression::Allocate { extents, .. } => {
                axes.zip(extents).map(|(axis, &e)| (Bound::Extent(var, axis), Bound::Value(e))).collect()
            }
            Expression::Share(array) | Expression::Move { array, .. } | Expression::Writable(array, _) => {
                axes.map(|axis| (Bound::Extent(var, axis), Bound::Extent(*array, axis))).collect()
            }
            Expression::Apply(Primitive::InBounds, operands) => {
                self.tests.insert(var, (operands[0], operands[1]));
                vec![]
            }
            _ => vec![],
        };
        for (new, old) in pairs {
            self.same.insert(new, self.oldest(old));
        }
    }

    fn repeat(&mut self, repeat: &mut Loop) {
        if repeat.is_innermost() {
            let motions = Motions::of(repeat, self.variables);
            let defined = repeat.body.nested().flat_map(Statement::results).chain(repeat.variables());
            let defined = defined.map(|var| (var, motions.get(var) != Motion::Irregular)).collect();
            self.innermost = Some(Innermost { defined, guards: vec![] });
        }
        self.block(&mut repeat.body, Some((repeat.index, self.oldest(Bound::Value(repeat.count)))));
        repeat.guards = self.innermost.take().map_or(vec![], |innermost| innermost.guards);
    }

    fn access(&mut self, access: &mut Access) {
        for (axis, (index, safety)) in access.subscripts.iter_mut().enumerate() {
            *safety = self.safety(*index, Bound::Extent(access.array, axis as u8));
        }
    }

    /// Returns what is known once the check has passed.
    fn check(&mut self, check: &mut Check) -> Option<(Var, Bound)> {
        let (index, bound) = *self.tests.get(&check.test)?;
        check.safety = Some(self.safety(index, Bound::Value(bound)));
        Some((index, self.oldest(Bound::Value(bound))))
    }

    fn safety(&mut self, index: Var, bound: Bound) -> Safety {
        let oldest = self.oldest(bound);
        let limit = if let Bound::Value(limit) = oldest { self.variables.as_int(limit) } else { None };
        let is_small =
            self.variables.as_int(index).zip(limit).is_some_and(|(index, limit)| (0..limit).contains(&index));
        if is_small || self.within.contains(&(index, oldest)) {
            return Safety::Proven;
        }
        let Some(Innermost { defined, guards }) = &mut self.innermost else { return Safety::Tested };
        let (Bound::Extent(holder, _) | Bound::Value(holder)) = bound;
        if defined.contains_key(&holder) || defined.get(&index) == Some(&false) {
            return Safety::Tested;
        }
        if !guards.contains(&(index, bound)) {
            guards.push((index, bound));
        }
        Safety::Guarded
    }
}

//! Reference counting: an array's last use moves its reference or is followed by a release.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::*;
use crate::stack::deeper;

/// For each view, the array whose reference keeps it alive.
#[derive(Default)]
pub struct Owners(FxHashMap<Var, Var>);

impl Owners {
    pub fn of(body: &Block) -> Owners {
        let mut owners = Owners::default();
        for statement in body.nested() {
            if let Statement::Assign(view, Expression::View(View { base, .. })) = statement {
                owners.0.insert(*view, owners.get(*base));
            }
        }
        owners
    }

    pub fn get(&self, array: Var) -> Var {
        self.0.get(&array).copied().unwrap_or(array)
    }
}

/// Copies each view that is still read after its base is written, which is cheaper than the copy of the
/// whole base that the write would otherwise need.
pub fn copy_endangered_views(procedure: &mut Procedure, written: &FxHashSet<Var>) {
    let owners = Owners::of(&procedure.body);
    if owners.0.is_empty() {
        return;
    }
    let (mut views, mut stale, mut endangered) =
        (FxHashMap::<Var, Vec<Var>>::default(), FxHashSet::default(), FxHashSet::default());
    for statement in procedure.body.nested() {
        statement.operands(|var, how| {
            endangered.extend((how != Use::Measure && stale.contains(&var)).then_some(var))
        });
        match statement {
            Statement::Assign(view, Expression::View(_)) => {
                views.entry(owners.get(*view)).or_default().push(*view)
            }
            Statement::Assign(taken, Expression::Share(array)) if written.contains(taken) => {
                stale.extend(views.remove(array).into_iter().flatten());
            }
            _ => {}
        }
    }
    let variables = &mut procedure.variables;
    procedure.body.rewrite(&mut |block| {
        for statement in std::mem::take(&mut block.statements) {
            match statement {
                Statement::Assign(copy, view @ Expression::View(_)) if endangered.contains(&copy) => {
                    let [borrowed, shared] = [(); 2].map(|()| variables.add(variables[copy].ty, None));
                    variables[borrowed].speculated = variables[copy].speculated;
                    let steps = [
                        (borrowed, view),
                        (shared, Expression::Share(borrowed)),
                        (copy, Expression::Writable(shared, None)),
                    ];
                    block
                        .statements
                        .extend(steps.map(|(var, expression)| Statement::Assign(var, expression)));
                }
                other => block.statements.push(other),
            }
        }
    });
}

pub fn count_references(procedure: &mut Procedure) {
    let counter = Counter { owners: Owners::of(&procedure.body), variables: &procedure.variables };
    let mut live = Live::new();
    counter.block(&mut procedure.body, &mut live);
    counter.release_first(&mut procedure.body, procedure.parameters.iter().copied(), &live);
}

/// The owning variables that are used later.
type Live = BTreeSet<Var>;

struct Counter<'a> {
    owners: Owners,
    variables: &'a Variables,
}

impl Counter<'_> {
    fn owns(&self, var: Var) -> bool {
        self.variables[var].ty.is_array() && self.owners.get(var) == var
    }

    /// Works backward, so that `live` goes from what is used after the block to what is used in it too.
    fn block(&self, block: &mut Block, live: &mut Live) {
        live.extend(block.values.iter().copied().filter(|&var| self.owns(var)));
        for mut statement in std::mem::take(&mut block.statements).into_iter().rev() {
            let mut released: Vec<Var> =
                statement.results().into_iter().filter(|&var| self.owns(var) && !live.remove(&var)).collect();
            deeper(|| self.statement(&mut statement, live, &mut released));
            block.statements.extend(released.into_iter().map(Statement::Release));
            block.statements.push(statement);
        }
        block.statements.reverse();
    }

    fn statement(&self, statement: &mut Statement, live: &mut Live, released: &mut Vec<Var>) {
        match statement {
            &mut Statement::Assign(var, Expression::Share(array))
                if !live.contains(&self.owners.get(array)) =>
            {
                *statement =
                    Statement::Assign(var, Expression::Move { array, owner: self.owners.get(array) });
            }
            Statement::If(branch) => self.arms(&mut branch.arms, live),
            Statement::Loop(_) => self.rounds(statement, live, released),
            _ => {}
        }
        statement.operands(|var, how| {
            let owner = self.owners.get(var);
            if how != Use::Measure && self.owns(owner) && live.insert(owner) && how == Use::Read {
                released.push(owner);
            }
        });
    }

    /// What only one arm uses last, the other releases.
    fn arms(&self, arms: &mut [Block; 2], live: &mut Live) {
        let mut needs = [live.clone(), std::mem::take(live)];
        arms.iter_mut().zip(&mut needs).for_each(|(arm, needs)| self.block(arm, needs));
        *live = &needs[0] | &needs[1];
        arms.iter_mut()
            .zip(&needs)
            .for_each(|(arm, needs)| self.release_first(arm, live.iter().copied(), needs));
    }

    /// An array from outside a loop is borrowed by every round, and released after the last.
    fn rounds(&self, statement: &mut Statement, live: &mut Live, released: &mut Vec<Var>) {
        let inside: FxHashSet<Var> = statement.definitions().collect();
        let mut borrowed = Live::new();
        statement.uses(|var, how| borrowed.extend((how == Use::Read).then(|| self.owners.get(var))));
        released.extend(
            borrowed.into_iter().filter(|&var| self.owns(var) && !inside.contains(&var) && live.insert(var)),
        );
        let Statement::Loop(repeat) = statement else { unreachable!("it is a loop") };
        let mut needs = live.clone();
        self.block(&mut repeat.body, &mut needs);
        self.release_first(&mut repeat.body, repeat.carried.iter().map(|carried| carried.phi), &needs);
    }

    fn release_first(&self, block: &mut Block, held: impl Iterator<Item = Var>, needs: &Live) {
        block
            .statements
            .splice(0..0, held.filter(|var| self.owns(*var) && !needs.contains(var)).map(Statement::Release));
    }
}

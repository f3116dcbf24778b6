//! Proves that arrays are not shared, so that writing them needs no test and no new variable.
//!
//! ```text
//! for i in 0..n carrying a { b = writable(a); b[i] = x; continue b }
//! ```
//! becomes
//! ```text
//! a = writable(a); for i in 0..n { a[i] = x }
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use super::ownership::Owners;
use super::plan::*;
use crate::runtime::Routine;
use crate::stack::deeper;

/// Pairs of array variables, of which the second takes the first's value.
pub fn flows(body: &Block) -> Vec<(Var, Var)> {
    let mut flows = vec![];
    for statement in body.nested() {
        match statement {
            Statement::Assign(var, Expression::Share(array) | Expression::Move { array, .. }) => {
                flows.push((*array, *var))
            }
            Statement::If(branch) => {
                flows.extend(
                    branch
                        .arms
                        .iter()
                        .flat_map(|arm| arm.values.iter().copied().zip(branch.results.iter().copied())),
                );
            }
            Statement::Loop(repeat) => {
                let phis = || repeat.carried.iter().map(|carried| carried.phi);
                flows.extend(
                    repeat.body.round_ends().iter().flat_map(|end| end.values.iter().copied().zip(phis())),
                );
                flows.extend(repeat.carried.iter().map(|carried| (carried.phi, carried.result)));
            }
            _ => {}
        }
    }
    flows
}

pub fn carried(body: &Block) -> impl Iterator<Item = &Carried> {
    body.nested()
        .flat_map(|statement| if let Statement::Loop(repeat) = statement { &repeat.carried[..] } else { &[] })
}

/// Everything that the edges lead to from `start`, which is included.
pub fn closure(
    start: impl IntoIterator<Item = Var>,
    edges: impl IntoIterator<Item = (Var, Var)>,
) -> FxHashSet<Var> {
    let mut next = FxHashMap::<Var, Vec<Var>>::default();
    edges.into_iter().for_each(|(from, to)| next.entry(from).or_default().push(to));
    let (mut pending, mut reached) = (Vec::from_iter(start), FxHashSet::default());
    while let Some(var) = pending.pop() {
        if reached.insert(var) {
            pending.extend(next.remove(&var).unwrap_or_default());
        }
    }
    reached
}

/// The variables whose array goes on to be written.
pub fn written(procedure: &Procedure) -> FxHashSet<Var> {
    let writes = procedure.body.nested().filter_map(|statement| match statement {
        Statement::Assign(_, Expression::Writable(array, _) | Expression::Push { array, .. }) => Some(*array),
        Statement::Call(Call {
            callee: Callee::Routine(Routine::Append | Routine::Overwrite | Routine::Tape),
            arguments,
            ..
        }) => Some(arguments[0]),
        _ => None,
    });
    let starts = carried(&procedure.body).map(|carried| (carried.start, carried.phi));
    closure(writes, flows(&procedure.body).into_iter().chain(starts).map(|(from, to)| (to, from)))
}

pub fn update_in_place(procedure: &mut Procedure) {
    let shared = perhaps_shared(procedure);
    let Procedure { body, variables, .. } = procedure;
    let mut aliases = Aliases::default();
    body.rewrite(&mut |block| {
        for mut statement in std::mem::take(&mut block.statements) {
            if let Statement::Loop(repeat) = &mut statement {
                let is_forced = |carried: &&mut Carried| {
                    shared.contains(&carried.start) && !shared.contains(&carried.phi)
                };
                for carried in repeat.carried.iter_mut().filter(is_forced) {
                    let start = variables.add(variables[carried.start].ty, variables[carried.start].name);
                    block
                        .statements
                        .push(Statement::Assign(start, Expression::Writable(carried.start, repeat.site)));
                    carried.start = start;
                }
            }
            block.statements.push(statement);
        }
    });
    aliases.merge(body, &shared, variables);
    body.rewrite(&mut |block| {
        block
            .statements
            .iter_mut()
            .for_each(|statement| statement.operands_mut(|var, _| *var = aliases.resolve(*var)));
        block.values.iter_mut().for_each(|var| *var = aliases.resolve(*var));
    });
}

/// The arrays that might not be the only, row-major user of their buffer. A loop that writes an array
/// makes it writable once, at its start, if no round shares it again.
fn perhaps_shared(procedure: &Procedure) -> FxHashSet<Var> {
    let (owners, mut unknown) = (Owners::of(&procedure.body), procedure.parameters.clone());
    for statement in procedure.body.nested() {
        match statement {
            Statement::Assign(var, Expression::Share(array)) => unknown.extend([*var, owners.get(*array)]),
            Statement::Assign(var, Expression::View(_) | Expression::Push { .. }) => unknown.push(*var),
            Statement::Call(call) => unknown.extend(&call.results),
            _ => {}
        }
    }
    unknown.retain(|&var| procedure.variables[var].ty.is_array());
    let stored_to = stored_to_inside(&procedure.body);
    let starts = carried(&procedure.body)
        .filter(|carried| !stored_to.contains(&carried.phi))
        .map(|c| (c.start, c.phi));
    closure(unknown, flows(&procedure.body).into_iter().chain(starts))
}

/// The variables that go on to be written without first leaving a loop that does not write them.
fn stored_to_inside(body: &Block) -> FxHashSet<Var> {
    let results: FxHashSet<Var> = carried(body).map(|carried| carried.result).collect();
    let writes = body.nested().filter_map(|statement| match statement {
        Statement::Assign(_, Expression::Writable(array, _)) => Some(*array),
        _ => None,
    });
    let inward = flows(body).into_iter().filter(|(_, to)| !results.contains(to));
    let around =
        carried(body).flat_map(|carried| [(carried.start, carried.phi), (carried.start, carried.result)]);
    closure(writes, inward.chain(around).map(|(from, to)| (to, from)))
}

/// Variables that turned out to be another one.
#[derive(Default)]
struct Aliases(FxHashMap<Var, Var>);

impl Aliases {
    fn resolve(&self, mut var: Var) -> Var {
        while let Some(&other) = self.0.get(&var) {
            var = other;
        }
        var
    }

    fn insert(&mut self, var: Var, other: Var, variables: &mut Variables) {
        let other = self.resolve(other);
        variables[other].name = variables[other].name.or(variables[var].name);
        self.0.insert(var, other);
    }

    fn merge(&mut self, block: &mut Block, shared: &FxHashSet<Var>, variables: &mut Variables) {
        block.statements.retain_mut(|statement| {
            statement
                .blocks_mut()
                .iter_mut()
                .for_each(|block| deeper(|| self.merge(block, shared, variables)));
            match statement {
                Statement::Assign(var, Expression::Move { array, owner }) if array == owner => {
                    self.insert(*var, *array, variables)
                }
                Statement::Assign(var, Expression::Writable(array, _)) if !shared.contains(array) => {
                    self.insert(*var, *array, variables)
                }
                Statement::If(branch) => self.merge_arms(branch, variables),
                Statement::Loop(repeat) => self.merge_rounds(repeat, variables),
                _ => {}
            }
            !matches!(statement, Statement::Assign(var, _) if self.0.contains_key(var))
        });
    }

    fn merge_arms(&mut self, branch: &mut If, variables: &mut Variables) {
        for slot in (0..branch.results.len()).rev() {
            let [then, otherwise] = branch.arms.each_ref().map(|arm| self.resolve(arm.values[slot]));
            if then == otherwise && variables[then].ty.is_array() {
                self.insert(branch.results.remove(slot), then, variables);
                branch.arms.iter_mut().for_each(|arm| _ = arm.values.remove(slot));
            }
        }
    }

    fn merge_rounds(&mut self, repeat: &mut Loop, variables: &mut Variables) {
        for slot in (0..repeat.carried.len()).rev() {
            let Carried { start, phi, result } = repeat.carried[slot];
            if variables[phi].ty.is_array()
                && repeat.body.round_ends().iter().all(|end| self.resolve(end.values[slot]) == phi)
            {
                [phi, result].into_iter().for_each(|var| self.insert(var, start, variables));
                repeat.carried.remove(slot);
                remove_slot(&mut repeat.body, slot);
            }
        }
    }
}

fn remove_slot(block: &mut Block, slot: usize) {
    match block.statements.last_mut().filter(|_| block.exit == Exit::InArms) {
        Some(branch) => branch.blocks_mut().iter_mut().for_each(|arm| deeper(|| remove_slot(arm, slot))),
        None => _ = block.values.remove(slot),
    }
}

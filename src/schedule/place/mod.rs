//! Turns a graph into statements, by following its dependences from the result.
//!
//! A node becomes a statement after those of its operands, and after the steps that the source had ahead
//! of it. Those include each read of an array that a later step writes, so the write can be in place.
//! [`Scopes`] decides in which block the statement lands.

mod arrays;
mod loops;
mod patches;
mod scopes;
mod views;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::plan::*;
use crate::ir::{Function, Graph, Id, Node, Op, Primitive, Type};
use crate::runtime::{Routine, Scalar, SiteId, Template, Ty};
use crate::stack::deeper;
use scopes::{Role, ScopeId, Scopes};

/// A node's value, or one for each slot of a bundle; `None` where there is none.
type Slots = SmallVec<[Option<Var>; 2]>;

pub fn place(function: &Function, functions: &[Function]) -> Procedure {
    let mut placer = Placer { graph: function.graph.clone(), functions, ..Placer::default() };
    placer.scopes.open(Role::Plain);
    placer.parameters =
        function.parameters.iter().map(|&(name, ty)| placer.variables.add(ty, Some(name))).collect();
    let results = placer.slots(function.root);
    let body = placer.close(Exit::Yield, &results);
    let Placer { parameters, variables, .. } = placer;
    Procedure {
        name: function.name,
        parameters,
        results: function.results.clone(),
        variables,
        body,
        remembered_by: None,
    }
}

#[derive(Default)]
struct Placer<'a> {
    functions: &'a [Function],
    graph: Graph,
    variables: Variables,
    parameters: Vec<Var>,
    scopes: Scopes,
    /// By node and the round that it belongs to: its values, and the scope that has them.
    placed: FxHashMap<(Id, ScopeId), (Slots, Option<ScopeId>)>,
    /// The index and the phis of each round.
    rounds: FxHashMap<ScopeId, (Var, Slots)>,
    constants: FxHashMap<Scalar, Var>,
    /// Where each test has been checked.
    checked: FxHashMap<Var, ScopeId>,
    /// Arrays that have been handed to something that may write them.
    handed_on: FxHashSet<Var>,
    /// The starts of a loop that may leave the round around it, which must then be able to as well.
    leaving: FxHashSet<Id>,
    /// Steps that are done in the row that they make, and not where their chain has them.
    deferred: FxHashSet<Id>,
    is_speculating: bool,
}

impl Placer<'_> {
    fn value(&mut self, id: Id) -> Var {
        self.slots(id)[0].expect("the node has a value")
    }

    fn values(&mut self, ids: &[Id]) -> Vars {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    fn slots(&mut self, id: Id) -> Slots {
        let id = self.steps(id);
        self.known(id).unwrap_or_else(|| {
            let (slots, scope) = deeper(|| self.emit(id));
            if let [Some(var)] = slots[..] {
                self.variables[var].name = self.variables[var].name.or(self.graph.note(id).name);
            }
            self.placed.insert((id, self.round_of(id)), (slots.clone(), scope));
            slots
        })
    }

    /// Places the steps ahead of a value, and returns that value's node.
    fn steps(&mut self, mut id: Id) -> Id {
        while let Node { op: op @ (Op::Then | Op::Let), args } = &self.graph[id] {
            let (step, rest) = (args[0], args[1]);
            if *op == Op::Then || (self.single_element(step).is_none() && !self.deferred.contains(&step)) {
                self.slots(step);
            }
            id = rest;
        }
        id
    }

    /// The scalar of `[x]`, which is seldom needed as an array.
    fn single_element(&self, id: Id) -> Option<Id> {
        let Node { op: Op::Pack, args } = &self.graph[id] else { return None };
        (args.len() == 1 && self.graph.ty(id).rank == 1).then_some(args[0])
    }

    fn round_of(&self, id: Id) -> ScopeId {
        self.scopes.round_of(self.graph.info(id).free.highest())
    }

    fn known(&mut self, id: Id) -> Option<Slots> {
        let (slots, scope) = self.placed.get(&(id, self.round_of(id)))?;
        let is_usable = match scope {
            Some(scope) => self.scopes.is_open(*scope),
            None => slots.iter().flatten().all(|&var| self.scopes.reach(var, &mut self.variables)),
        };
        is_usable.then(|| slots.clone())
    }

    /// A node's values and, if it is heavy, the scope in which it was placed.
    fn emit(&mut self, id: Id) -> (Slots, Option<ScopeId>) {
        let Node { op, args } = self.graph[id].clone();
        let light = match op {
            Op::Const(scalar) => Some(self.constant(scalar)),
            Op::Param(position, _) => Some(self.parameters[position as usize]),
            Op::Index(level) => Some(self.rounds[&self.scopes.round_of(level)].0),
            Op::Carried(level, slot, _) => self.rounds[&self.scopes.round_of(level)].1[usize::from(slot)],
            Op::Out(slot, _) => self.slots(args[0])[usize::from(slot)],
            Op::Bundle => return (args.iter().map(|&arg| self.slots(arg)[0]).collect(), None),
            Op::Unit | Op::Moment(_) => None,
            Op::Apply(primitive, _) => {
                Some(self.light(id, |this| Expression::Apply(primitive, this.values(&args))))
            }
            Op::Extent(axis) => Some(self.light(id, |this| Expression::Extent(this.value(args[0]), axis))),
            Op::Get => Some(self.light(id, |this| this.get(id))),
            _ => {
                let (slots, scope) = self.emit_heavy(id, op, &args);
                return (slots, Some(scope));
            }
        };
        (smallvec![light], None)
    }

    fn emit_heavy(&mut self, id: Id, op: Op, args: &[Id]) -> (Slots, ScopeId) {
        let mut statements = vec![];
        let mut may_move = true;
        let slots = match op {
            Op::Blank(ty) => {
                may_move = false;
                smallvec![Some(self.assign(ty, Expression::Blank, &mut statements))]
            }
            Op::Set => smallvec![Some(self.set(id, args, &mut statements))],
            Op::Pack => smallvec![Some(self.pack(id, &mut statements))],
            Op::Map(_, sinks) => self.map(id, sinks, &mut statements, &mut may_move),
            Op::Loop(level, order) => self
                .overwrite(id, &mut statements)
                .unwrap_or_else(|| self.sequential_loop(id, level, order, &mut statements)),
            Op::If => self.branch(id, args, &mut statements),
            Op::Check(message, site) => return (smallvec![None], self.check(id, message, site, args)),
            Op::Call(function) => self.call(id, Callee::Procedure(function), args, &mut statements),
            Op::Routine(routine) => self.routine(id, routine, args, &mut statements),
            _ => unreachable!("light nodes and chains are placed elsewhere"),
        };
        let bound =
            if may_move || self.leaving.remove(&id) { self.round_of(id) } else { self.scopes.current() };
        (slots, self.scopes.place_heavy(statements, bound))
    }

    fn constant(&mut self, scalar: Scalar) -> Var {
        *self.constants.entry(scalar).or_insert_with(|| {
            let var = self.variables.add(Ty::scalar(scalar.kind()), None);
            self.variables[var].constant = Some(scalar);
            var
        })
    }

    fn light(&mut self, id: Id, expression: impl FnOnce(&mut Self) -> Expression) -> Var {
        let expression = expression(self);
        let var = self.assign_light(self.graph.ty(id), expression);
        self.variables[var].speculated |= self.graph.note(id).is_speculative;
        var
    }

    fn assign_light(&mut self, ty: Ty, expression: Expression) -> Var {
        let var = self.variables.add(ty, None);
        self.variables[var].shifted = self.shifted(&expression);
        self.scopes.place_light(var, expression, &mut self.variables);
        self.variables[var].speculated |= self.is_speculating;
        var
    }

    fn shifted(&self, expression: &Expression) -> Option<(Var, i64)> {
        let Expression::Apply(primitive @ (Primitive::Add | Primitive::Sub), operands) = expression else {
            return None;
        };
        let (var, shift) = match (primitive, [0, 1].map(|k| self.variables.as_int(operands[k]))) {
            (Primitive::Add, [Some(shift), _]) => (operands[1], shift),
            (Primitive::Add, [_, shift]) => (operands[0], shift?),
            (_, [_, shift]) => (operands[0], shift?.wrapping_neg()),
        };
        let (base, earlier) = self.variables[var].shifted.unwrap_or((var, 0));
        Some((base, earlier.wrapping_add(shift)))
    }

    fn assign(&mut self, ty: Ty, expression: Expression, statements: &mut Vec<Statement>) -> Var {
        let var = self.variables.add(ty, None);
        statements.push(Statement::Assign(var, expression));
        var
    }

    /// A reference of its own for something that consumes one. Counting references later turns it into
    /// a move if the variable is not used again.
    fn take(&mut self, var: Var, statements: &mut Vec<Statement>) -> Var {
        let Variable { ty, name, .. } = self.variables[var];
        if !ty.is_array() {
            return var;
        }
        self.handed_on.insert(var);
        let taken = self.assign(ty, Expression::Share(var), statements);
        self.variables[taken].name = name;
        taken
    }

    fn close(&mut self, exit: Exit, slots: &[Option<Var>]) -> Block {
        let mut statements = self.scopes.close();
        let values = slots.iter().flatten().map(|&var| self.take(var, &mut statements)).collect();
        Block { statements, exit, values }
    }

    /// The array and indices of a chain of `get`s. A row that was taken before its array was handed on is
    /// read through that row, so that only the row need be kept.
    fn access(&mut self, id: Id) -> (Var, Vars) {
        let (base, indices) = self.graph.access(id);
        let (array, mut row) = (self.value(base), id);
        let rows = if self.handed_on.contains(&array) { indices.len() } else { 0 };
        for taken in (1..rows).rev() {
            row = self.graph[row].args[0];
            if let Some(slots) = self.known(row) {
                return (slots[0].expect("a row"), self.values(&indices[taken..]));
            }
        }
        (array, self.values(&indices))
    }

    fn get(&mut self, id: Id) -> Expression {
        let ((base, indices), rank) = (self.access(id), self.graph.ty(id).rank());
        if rank == 0 {
            return Expression::Load(Access {
                is_speculative: self.graph.note(id).is_speculative,
                ..Access::new(base, indices)
            });
        }
        let (zero, one) = (self.constant(Scalar::Int(0)), self.constant(Scalar::Int(1)));
        let extent =
            |axis| self.assign_light(Ty::INT, Expression::Extent(base, (indices.len() + axis) as u8));
        let extents = (0..rank).map(extent).collect();
        let subscripts =
            indices.iter().map(|&index| (index, None)).chain((0..rank).map(|axis| (zero, Some((axis, one)))));
        Expression::View(View { base, extents, subscripts: subscripts.collect() })
    }

    fn set(&mut self, id: Id, args: &[Id], statements: &mut Vec<Statement>) -> Var {
        let [array, ref indices @ .., element] = self.values(args)[..] else { unreachable!("verified") };
        let writable = Expression::Writable(self.take(array, statements), self.graph.note(id).site);
        let array = self.assign(self.graph.ty(id), writable, statements);
        let access = Access {
            is_speculative: self.graph.note(id).is_speculative,
            ..Access::new(array, indices.iter().copied())
        };
        statements.push(Statement::Store(access, element));
        array
    }

    fn check(&mut self, id: Id, message: Template, site: SiteId, args: &[Id]) -> ScopeId {
        // Two jumps are quicker than one on both tests.
        if let Some((Primitive::And, &[first, second])) = self.graph[args[0]].applies() {
            let mut half =
                |test: Id| deeper(|| self.check(id, message, site, &[&[test], &args[1..]].concat()));
            let scopes = [half(first), half(second)];
            return if scopes[0] == scopes[1] { scopes[0] } else { self.scopes.current() };
        }
        // A check that has an excuse, such as an empty loop, computes its values even where that holds.
        let has_excuse = matches!(self.graph[args[0]].applies(), Some((Primitive::Or, _)));
        let outer = std::mem::replace(&mut self.is_speculating, has_excuse);
        let [test, ref shown @ ..] = self.values(args)[..] else { unreachable!("verified") };
        self.is_speculating = outer;
        let is_known = self.variables[test].constant == Some(Scalar::Bool(true));
        if is_known || self.checked.get(&test).is_some_and(|&scope| self.scopes.is_open(scope)) {
            return self.scopes.current();
        }
        let check = Check { test, message, shown: shown.into(), site, safety: None };
        let scope = self.scopes.place_heavy(vec![Statement::Check(check)], self.round_of(id));
        self.checked.insert(test, scope);
        scope
    }

    fn routine(&mut self, id: Id, routine: Routine, args: &[Id], statements: &mut Vec<Statement>) -> Slots {
        let Some(element) = (routine == Routine::Append).then(|| self.single_element(args[1])).flatten()
        else {
            return self.call(id, Callee::Routine(routine), args, statements);
        };
        let (array, element) = (self.value(args[0]), self.value(element));
        let push =
            Expression::Push { array: self.take(array, statements), element, site: self.graph.note(id).site };
        smallvec![Some(self.assign(self.graph.ty(id), push, statements))]
    }

    fn call(&mut self, id: Id, callee: Callee, args: &[Id], statements: &mut Vec<Statement>) -> Slots {
        let given: Vec<Var> = args.iter().filter_map(|&arg| self.slots(arg)[0]).collect();
        let pass = |(position, &var): (usize, &Var)| {
            if callee.consumes(position) { self.take(var, statements) } else { var }
        };
        let arguments = given.iter().enumerate().map(pass).collect();
        let types = match callee {
            Callee::Procedure(function) => self.functions[function.0 as usize].results.clone(),
            Callee::Routine(_) => self.graph.info(id).ty.value().into_iter().collect(),
        };
        let results: Vec<Var> = types.into_iter().map(|ty| self.variables.add(ty, None)).collect();
        let slots = self.as_slots(id, results.iter().copied().map(Some).collect());
        let (site, is_effect) = (self.graph.note(id).site, given.len() < args.len());
        statements.push(Statement::Call(Call { callee, arguments, results, site, is_effect }));
        slots
    }

    /// A node without a value still has one slot, which is empty.
    fn as_slots(&self, id: Id, slots: Slots) -> Slots {
        if self.graph.info(id).ty == Type::Unit { smallvec![None] } else { slots }
    }

    fn like(&mut self, slots: &[Option<Var>]) -> Slots {
        slots.iter().map(|slot| slot.map(|var| self.variables.add(self.variables[var].ty, None))).collect()
    }

    fn branch(&mut self, id: Id, args: &[Id], statements: &mut Vec<Statement>) -> Slots {
        let (test, mut results) = (self.value(args[0]), Slots::new());
        let arms = [args[1], args[2]].map(|arm| {
            self.scopes.open(Role::Plain);
            results = self.slots(arm);
            self.close(Exit::Yield, &results)
        });
        let results = self.like(&results);
        let branch =
            If { test, arms, results: results.iter().flatten().copied().collect(), is_entry_test: false };
        statements.push(Statement::If(Box::new(branch)));
        self.as_slots(id, results)
    }

    fn here(&mut self, statements: impl IntoIterator<Item = Statement>) {
        self.scopes.append(self.scopes.current(), statements);
    }
}

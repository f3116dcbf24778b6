//! Where paths meet: joins the types of the variables that differ, and gives each a slot in a bundle.

use std::rc::Rc;

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::emit::{Mark, Operand, Val};
use super::flow::{End, Exit, Flow, Paths, Way, result};
use super::scope::{Binding, Env};
use super::{Lowerer, Tree, TypeTree};
use crate::diagnostic::{Error, Result};
use crate::ir::{Id, Op, Slot};
use crate::runtime::Ty;
use crate::stack::deeper;
use crate::syntax::ast::Name;

/// A variable at one type, whose leaves fill consecutive slots.
pub struct Group {
    pub name: Name,
    pub ty: TypeTree,
    first_slot: usize,
    /// The ways whose exits fill the slots; the others leave blanks.
    ways: Vec<Way>,
}

/// What the bundle holds that paths deliver to their meeting point.
#[derive(Default)]
pub struct Layout {
    pub groups: Vec<Group>,
    slots: usize,
    outcomes: Vec<(Way, Vec<Change>)>,
}

/// A variable that a way changes, with its group or why it has none.
type Change = (Name, Result<usize, Rc<Binding>>);

impl Layout {
    /// The group for a variable at a type. Ways that agree on the type share it, so that an array
    /// that one of them writes is handed on by the others rather than kept alive.
    pub fn group(&mut self, name: Name, ty: TypeTree, way: Way) -> usize {
        let position =
            self.groups.iter().position(|group| group.name == name && group.ty == ty).unwrap_or_else(|| {
                let first_slot = self.slots;
                self.slots += ty.leaves().count();
                self.groups.push(Group { name, ty, first_slot, ways: vec![] });
                self.groups.len() - 1
            });
        self.groups[position].ways.push(way);
        position
    }

    pub fn add_outcome(&mut self, way: Way, changed: Vec<(Name, Result<usize, Rc<Binding>>)>) {
        self.outcomes.push((way, changed));
    }

    /// With several ways, one more slot tells which was taken.
    fn is_tagged(&self) -> bool {
        self.outcomes.len() > 1
    }

    pub fn slot_of(&self, group: usize) -> usize {
        self.groups[group].first_slot
    }
}

impl Lowerer<'_> {
    /// Turns a tree of branches into one `if`, and returns paths with one exit for each way.
    pub(super) fn meet(&mut self, mut paths: Paths, mark: Mark) -> Flow<Paths> {
        let mut layout = Layout::default();
        let ways = [Way::Return, Way::Break, Way::Continue, Way::Normal];
        let entry = self.frame().env.clone();
        self.lay_out(&mut layout, &entry, &paths.exits(), &ways)?;
        let node = self.deliver(&mut paths, &layout, false)?;
        self.anchor(mark, node);
        let exits = self.receive(node, &layout, &entry, &paths.exits(), mark);
        let tag = self.tag(node, &layout);
        Ok(self.dispatch(tag, exits.into_iter().map(|exit| (exit.way, End::Exit(exit).into())).collect()))
    }

    /// Adds an outcome for each of `ways` that some exit takes.
    pub(super) fn lay_out(
        &mut self,
        layout: &mut Layout,
        entry: &Env,
        exits: &[&mut Exit],
        ways: &[Way],
    ) -> Flow<()> {
        let is_changed = |(name, binding): &(&Name, &Rc<Binding>)| {
            !entry.get(*name).is_some_and(|old| Rc::ptr_eq(old, binding))
        };
        let all = exits.iter().flat_map(|exit| exit.env.iter().filter(is_changed).map(|(name, _)| *name));
        let changed: IndexSet<Name, FxBuildHasher> = all.collect();
        for &way in ways.iter().filter(|&&way| exits.iter().any(|exit| exit.way == way)) {
            let matters = |name: &&Name| {
                if **name == result() { matches!(way, Way::Return | Way::Normal) } else { way != Way::Return }
            };
            let outcome = changed.iter().filter(matters).map(|&name| {
                let bindings = exits.iter().filter(|exit| exit.way == way).map(|exit| exit.env.get(&name));
                (name, self.join(name, bindings).map(|ty| layout.group(name, ty, way)))
            });
            let outcome = outcome.collect();
            layout.add_outcome(way, outcome);
        }
        if layout.slots >= usize::from(Slot::MAX) - 1 {
            return self.refuse(format!("a branch or loop may change at most {} values", Slot::MAX - 2));
        }
        Ok(())
    }

    /// The type that a variable takes from these bindings, or the binding that makes it unusable.
    pub(super) fn join<'a>(
        &self,
        name: Name,
        bindings: impl Iterator<Item = Option<&'a Rc<Binding>>>,
    ) -> Result<TypeTree, Rc<Binding>> {
        let mut joined: Option<(TypeTree, &Binding)> = None;
        for binding in bindings {
            let binding = binding.ok_or_else(|| Binding::unassigned(name))?;
            let ty = self.type_of(binding.value.as_ref().map_err(|_| binding.clone())?);
            joined = Some(match joined {
                None => (ty, binding),
                Some((so_far, first)) => {
                    let clash =
                        || Binding::new(Err(mismatch(name, [(&so_far, first), (&ty, binding)])), None);
                    (so_far.join(&ty).ok_or_else(clash)?, first)
                }
            });
        }
        Ok(joined.expect("a way has an exit").0)
    }

    /// The branches as nodes, with each exit's bundle. In a loop that ends in whether to go on.
    pub(super) fn deliver(&mut self, paths: &mut Paths, layout: &Layout, in_loop: bool) -> Flow<Id> {
        let outer = std::mem::replace(&mut self.body.chain, std::mem::take(&mut paths.chain));
        let (value, writes) = match &mut paths.end {
            End::Exit(exit) => {
                let mut slots = self.fill(exit, layout)?;
                slots.extend(in_loop.then(|| self.boolean(exit.way == Way::Continue)));
                (self.graph().add(Op::Bundle, slots), false)
            }
            End::Branch(test, arms) => {
                let mut arm = |k: usize| deeper(|| self.deliver(&mut arms[k], layout, in_loop));
                let (then, otherwise) = (arm(0)?, arm(1)?);
                let writes = layout.groups.iter().any(|group| group.ty.leaves().any(|ty| ty.is_array()));
                // A rule may be about this very branch.
                let vanishes = then == otherwise && !self.is_pattern;
                (if vanishes { then } else { self.graph().add(Op::If, [*test, then, otherwise]) }, writes)
            }
        };
        let chain = std::mem::replace(&mut self.body.chain, outer);
        Ok(self.graph().seal(&chain, value, writes))
    }

    /// An exit's slots. Its variables are converted in place, so that their extents can be compared.
    pub(super) fn fill(&mut self, exit: &mut Exit, layout: &Layout) -> Flow<Vec<Id>> {
        let mut slots = vec![];
        for Group { name, ty, ways, .. } in &layout.groups {
            let value = match exit.env.get_mut(name).filter(|_| ways.contains(&exit.way)) {
                Some(binding) => {
                    let value = self.convert(binding.value.as_ref().expect("it was joined"), ty)?;
                    *binding = Binding::new(Ok(value.clone()), binding.assigned_at);
                    value
                }
                None => ty.map(|&ty| self.blank(ty)),
            };
            slots.extend(value.leaves().map(|operand| operand.id));
        }
        slots.extend(layout.is_tagged().then(|| self.int(exit.way as i64)));
        Ok(slots)
    }

    pub(super) fn tag(&mut self, bundle: Id, layout: &Layout) -> Option<Id> {
        layout.is_tagged().then(|| self.out(bundle, layout.slots, Ty::INT))
    }

    /// For each way, the variables as they come out of `bundle`.
    pub(super) fn receive(
        &mut self,
        bundle: Id,
        layout: &Layout,
        entry: &Env,
        exits: &[&mut Exit],
        mark: Mark,
    ) -> Vec<Exit> {
        let mut received = vec![];
        for (way, changed) in &layout.outcomes {
            let mut env = if *way == Way::Return { Env::default() } else { entry.clone() };
            for (name, group) in changed {
                let sources =
                    exits.iter().filter(|exit| exit.way == *way).filter_map(|exit| exit.env.get(name));
                let binding = match group {
                    Ok(group) => {
                        self.receive_group(bundle, &layout.groups[*group], &sources.collect_vec(), mark)
                    }
                    Err(unusable) => unusable.clone(),
                };
                env.insert(*name, binding);
            }
            received.push(Exit { way: *way, env });
        }
        received
    }

    /// An extent on which all sources agree stays visible, so that checks against it can be proved.
    fn receive_group(
        &mut self,
        bundle: Id,
        group: &Group,
        sources: &[&Rc<Binding>],
        mark: Mark,
    ) -> Rc<Binding> {
        let values = sources.iter().map(|binding| binding.value.as_ref().expect("it was joined"));
        let mut leaves: Vec<_> = values.map(Tree::leaves).collect();
        let mut slots = group.first_slot..;
        let value: Val = group.ty.map(|&ty| {
            let id = self.out(bundle, slots.next().expect("unbounded"), ty);
            let given: Vec<&Operand> = leaves.iter_mut().filter_map(Iterator::next).collect();
            let mut operand = self.opaque(id);
            for (axis, extent) in operand.shape.iter_mut().enumerate() {
                let agreed = given.iter().map(|source| source.shape[axis]).all_equal_value().ok();
                *extent = agreed.filter(|&agreed| self.is_portable(agreed, mark)).unwrap_or(*extent);
            }
            operand
        });
        if group.name != result() {
            self.name_nodes(group.name, &value);
        }
        Binding::new(Ok(value), sources.iter().find_map(|binding| binding.assigned_at))
    }
}

fn mismatch(name: Name, sides: [(&TypeTree, &Binding); 2]) -> Error {
    let subject = if name == result() { "the value".into() } else { format!("`{name}`") };
    let mut error =
        Error::new(format!("{subject} is {} on one path and {} on another", sides[0].0, sides[1].0));
    for (ty, binding) in sides {
        if let Some(span) = binding.assigned_at.filter(|span| !span.is_built_in()) {
            error = error.with_label(span, format!("here it is {ty}"));
        }
    }
    if sides.iter().all(|(ty, _)| matches!(ty, Tree::Function(..))) {
        return error.with_help(
            "which function a name holds must be known at compile time; call each in its own arm",
        );
    }
    error
}

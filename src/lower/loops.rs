//! `for` and `while`.
//!
//! The body is lowered on the guess that each variable keeps the type and extents that it enters
//! with, and again with a wider guess for as long as the end of the body contradicts it.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::emit::{Mark, Operand, Val};
use super::flow::{End, Exit, Flow, Paths, Stop, Usage, Way};
use super::meet::Layout;
use super::scope::{Binding, Env};
use super::{Lowerer, Tree, TypeTree};
use crate::diagnostic::Span;
use crate::ir::{Id, Level, Note, Op, Order, Slot};
use crate::runtime::SiteId;
use crate::syntax::ast::{Clause, Expr, ExprKind, Name};
use crate::syntax::names::{Names, pattern_names};

/// The guess for one variable at the head of a loop.
#[derive(Clone)]
struct Head {
    name: Name,
    /// Or why it cannot be read there.
    ty: Result<TypeTree, Rc<Binding>>,
    /// The leaves and axes whose extent changes from round to round.
    varying: Vec<(usize, usize)>,
}

/// The guesses that held for each loop, by the types that it was entered with. Starting from them
/// keeps a nest from being lowered a number of times that is exponential in its depth.
#[derive(Default)]
pub struct Heads(FxHashMap<(Span, Option<SiteId>), (EntryTypes, Vec<Head>)>);

type EntryTypes = Vec<Option<TypeTree>>;

struct Looping<'a> {
    /// `None` for a `while`, which only its body ends.
    count: Option<Id>,
    assigned: &'a [Name],
    span: Span,
    index_name: Option<Name>,
    /// Whether this is an inner loop of a comma nest, all of which `break` leaves.
    passes_break_on: bool,
}

impl Lowerer<'_> {
    pub(super) fn while_loop(&mut self, whole: &Expr, test: &Expr, body: &Expr) -> Flow<Val> {
        let assigned = assigned_in(whole);
        let looping = Looping {
            count: None,
            assigned: &assigned,
            span: whole.span,
            index_name: None,
            passes_break_on: false,
        };
        self.repeat(&looping, &mut |this, _| {
            if !matches!(test.kind, ExprKind::Bool(true)) {
                let test = this.condition(test)?;
                this.choose(test, &mut |_| Ok(Tree::UNIT), &mut |this| this.leave_loop(Way::Break))?;
            }
            this.expr_for(body, Usage::Statement)
        })
    }

    pub(super) fn for_loop(&mut self, whole: &Expr, clauses: &[Clause], body: &Expr) -> Flow<Val> {
        self.for_clauses(clauses, body, &assigned_in(whole), false)
    }

    fn for_clauses(
        &mut self,
        clauses: &[Clause],
        body: &Expr,
        assigned: &[Name],
        passes_break_on: bool,
    ) -> Flow<Val> {
        let Some((clause, inner)) = clauses.split_first() else {
            return self.expr_for(body, Usage::Statement);
        };
        let source = self.source(&clause.source)?;
        let index_name = source.index_name(&clause.pattern);
        let looping = Looping {
            count: Some(source.count),
            assigned,
            span: clause.source.span,
            index_name,
            passes_break_on,
        };
        self.repeat(&looping, &mut |this, index| {
            this.with_loop_variables(&clause.pattern, &source, index, |this| {
                this.for_clauses(inner, body, assigned, true)
            })
        })
    }

    fn repeat(&mut self, looping: &Looping, body: &mut dyn FnMut(&mut Self, Id) -> Flow<Val>) -> Flow<Val> {
        let (entry, mark, steps) = (self.frame().env.clone(), self.mark(), self.body.chain.len());
        let type_in = |name| Some(self.type_of(entry.get(name)?.value.as_ref().ok()?));
        let entry_types: Vec<Option<TypeTree>> = looping.assigned.iter().map(type_in).collect();
        let key = (looping.span, self.frame().inlined_at);
        let mut heads = match self.loop_heads.0.get(&key) {
            Some((types, heads)) if *types == entry_types => heads.clone(),
            _ => looping
                .assigned
                .iter()
                .map(|&name| Head {
                    name,
                    ty: self.join(name, [entry.get(&name)].into_iter()),
                    varying: vec![],
                })
                .collect(),
        };
        loop {
            let (mut layout, mut start) =
                (head_layout(&heads, looping), Exit { way: Way::Continue, env: entry.clone() });
            self.fill(&mut start, &layout)?;
            let mut round = self.round(|this, index| {
                let head = this.head_env(&heads, &layout, &start.env, mark.level + 1);
                this.frame().env = head.clone();
                this.frame().open_loops += 1;
                let paths = this.paths(looping.span, |this| body(this, index));
                this.frame().open_loops -= 1;
                Ok((head, paths?))
            })?;
            let (head, paths) = &mut round.value;
            paths
                .exits()
                .into_iter()
                .filter(|exit| exit.way == Way::Normal)
                .for_each(|exit| exit.way = Way::Continue);
            if !self.widen(&mut heads, head, paths) {
                self.loop_heads.0.insert(key, (entry_types, heads));
                self.lay_out(&mut layout, &entry, &paths.exits(), &[Way::Break, Way::Return])?;
                return self.close_loop(looping, mark, &layout, start, round.value);
            }
            self.frame().env = entry.clone();
            self.body.chain.truncate(steps);
            self.graph().truncate(mark.nodes);
        }
    }

    /// The variables at the head of the loop, where each that is assigned is a phi.
    fn head_env(&mut self, heads: &[Head], layout: &Layout, start: &Env, level: Level) -> Env {
        let (mut env, mut groups) = (start.clone(), 0..);
        for Head { name, ty, varying } in heads {
            if let Err(unusable) = ty {
                env.insert(*name, unusable.clone());
                continue;
            }
            let (first_slot, mut leaves) = (layout.slot_of(groups.next().expect("unbounded")), 0..);
            let phis = start[name].value.as_ref().expect("it has a type").map(|start| {
                let leaf = leaves.next().expect("unbounded");
                let op = Op::Carried(level, (first_slot + leaf) as Slot, self.ty(start.id));
                let mut phi = Operand::new(self.graph().add(op, []), &start.shape);
                for &(_, axis) in varying.iter().filter(|(varies, _)| *varies == leaf) {
                    phi.shape[axis] = self.graph().add(Op::Extent(axis as u8), [phi.id]);
                }
                phi
            });
            env.insert(*name, Binding::new(Ok(phis), start[name].assigned_at));
        }
        env
    }

    /// Widens the guesses to admit what the rounds end with, and tells whether any had to change.
    fn widen(&mut self, heads: &mut [Head], head: &Env, paths: &mut Paths) -> bool {
        let nexts: Vec<&Env> = paths
            .exits()
            .into_iter()
            .filter(|exit| exit.way == Way::Continue)
            .map(|exit| &exit.env)
            .collect();
        let mut changed = false;
        for Head { name, ty, varying } in heads {
            let Ok(guess) = ty else { continue };
            let joined = self.join(*name, [head].iter().chain(&nexts).map(|env| env.get(name)));
            if joined.as_ref().ok() != Some(guess) {
                (*ty, *varying, changed) = (joined, vec![], true);
                continue;
            }
            let value = |env: &Env| env[&*name].value.clone().expect("it was joined");
            let known = varying.len();
            nexts.iter().for_each(|next| note_varying(&value(head), Some(&value(next)), &mut 0, varying));
            changed |= varying.len() > known;
        }
        changed
    }

    fn close_loop(
        &mut self,
        looping: &Looping,
        mark: Mark,
        layout: &Layout,
        mut start: Exit,
        (head, mut paths): (Env, Paths),
    ) -> Flow<Val> {
        let starts = self.fill(&mut start, layout)?;
        let starts = self.graph().add(Op::Bundle, starts);
        let round = self.round(|this, _| this.deliver(&mut paths, layout, true))?;
        let count = looping.count.unwrap_or_else(|| self.int(i64::MAX));
        // A loop with no way out is there to keep running, whatever becomes of its values.
        let is_endless =
            looping.count.is_none() && paths.exits().iter().all(|exit| exit.way == Way::Continue);
        self.body.effects += u32::from(is_endless);
        let order = if self.has_effects_since(mark) { Order::Effects } else { Order::Sequential };
        // A loop that may never end is kept wherever one that may fail is.
        self.body.failures += u32::from(looping.count.is_none());
        let node = self.work(mark, Op::Loop(round.level, order), [count, starts, round.value]);
        self.graph().annotate(node, Note { index: looping.index_name, ..Note::default() });

        let mut at_head = Exit { way: Way::Continue, env: head };
        let mut sources = paths.exits();
        sources.retain(|exit| exit.way != Way::Continue);
        sources.push(&mut at_head);
        let exits = self.receive(node, layout, &start.env, &sources, mark);
        let tag = self.tag(node, layout);
        self.leave(looping, start.env, tag, exits)
    }

    /// Goes on after the loop, which ran out, or was left by `break` or `return`.
    fn leave(&mut self, looping: &Looping, entry: Env, tag: Option<Id>, mut exits: Vec<Exit>) -> Flow<Val> {
        let onward = |way| match way {
            Way::Break if looping.passes_break_on => Way::Break,
            Way::Return => Way::Return,
            _ => Way::Normal,
        };
        exits.reverse();
        let (normal, leaving): (Vec<Exit>, Vec<Exit>) =
            exits.into_iter().partition(|exit| onward(exit.way) == Way::Normal);
        if normal.is_empty() && leaving.is_empty() {
            // `while true` without a way out: what follows never runs, but is still checked.
            self.frame().env = entry;
            return Ok(Tree::UNIT);
        }
        let mut leaving: Vec<(Way, Paths)> =
            leaving.into_iter().map(|exit| (exit.way, End::Exit(exit).into())).collect();
        if normal.is_empty() {
            return Err(Stop::Left(Box::new(self.dispatch(tag, leaving).end)));
        }
        leaving.push((Way::Normal, Paths::exit(Way::Normal, entry)));
        let normal = normal.into_iter().map(|exit| (exit.way, Paths::exit(Way::Normal, exit.env))).collect();
        for exits in [leaving, normal] {
            let (paths, mark) = (self.dispatch(tag, exits), self.mark());
            self.resume(paths, mark)??;
        }
        Ok(Tree::UNIT)
    }

    pub(super) fn with_loop_variables<T>(
        &mut self,
        pattern: &Expr,
        source: &super::comprehension::Source,
        index: Id,
        body: impl FnOnce(&mut Self) -> Flow<T>,
    ) -> Flow<T> {
        let item = self.item(source, index);
        let outer = self.frame().loop_variables.len();
        let bound = self.destructure(pattern, item, &mut |this, target, value| {
            let name = pattern_names(target)[0].name;
            if name.as_str() != "_" {
                this.name_nodes(name, &value);
                this.frame().loop_variables.push((name, value));
            }
            Ok(())
        });
        let result = bound.and_then(|()| body(self));
        self.frame().loop_variables.truncate(outer);
        result
    }
}

fn assigned_in(expr: &Expr) -> Vec<Name> {
    Names::of(expr).assigned.iter().map(|ident| ident.name).collect()
}

/// The slots of the carried variables, which only a loop with a count hands on by running out.
fn head_layout(heads: &[Head], looping: &Looping) -> Layout {
    let mut layout = Layout::default();
    let groups = heads
        .iter()
        .map(|head| (head.name, head.ty.clone().map(|ty| layout.group(head.name, ty, Way::Continue))));
    let groups = groups.collect();
    if looping.count.is_some() {
        layout.add_outcome(Way::Continue, groups);
    }
    layout
}

/// Adds the extents of `head` that `next` does not keep. `leaf` counts the leaves passed.
fn note_varying(head: &Val, next: Option<&Val>, leaf: &mut usize, varying: &mut Vec<(usize, usize)>) {
    let Tree::Leaf(operand) = head else {
        let nexts = next.and_then(|next| head.align(next)).unwrap_or_default();
        return head
            .parts()
            .iter()
            .enumerate()
            .for_each(|(k, part)| note_varying(part, nexts.get(k).copied(), leaf, varying));
    };
    for (axis, extent) in operand.shape.iter().enumerate() {
        let is_kept = matches!(next, Some(Tree::Leaf(next)) if next.shape[axis] == *extent);
        if !is_kept && !varying.contains(&(*leaf, axis)) {
            varying.push((*leaf, axis));
        }
    }
    *leaf += 1;
}

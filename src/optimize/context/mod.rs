//! Applies the rules that need to know where they are.
//!
//! This walks a function in the order in which it runs, knowing each enclosing loop's bounds, each
//! enclosing branch's condition and each check that has passed. A rewrite that relies on such a fact is
//! no equality of its own, so the term is rebuilt up to the loop or branch that the fact comes from. Only
//! that is merged with its original, and extraction chooses between the two.

mod branches;
mod checks;
mod contract;
mod credit;
mod interchange;
mod passes;
mod products;
mod reads;
mod rearranged;
mod sharing;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::facts::{Facts, Place, Prover, Reliance};
use super::rules::{Head, Match, Rewrite, Rule, matches};
use super::terms::Terms;
use super::trace::Cause;
use super::{Rewriter, loops};
use crate::ir::{Function, Id, Level, Levels, Node, Op, Order, Sink, Type};
use crate::runtime::{Routine, Scalar};
use crate::stack::deeper;

pub use passes::has_sibling_maps;

/// How many steps back a loop looks for the map that it starts from.
const RECENT: usize = 16;

/// Fusion takes terms apart that other rules would have matched, so it waits its turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    AsWritten,
    /// Producers are fused into their consumers, and written loops become maps.
    Fusing,
    /// Sibling maps become one.
    Sharing,
}

/// Returns pairs of equal classes. Nothing is merged before it ends, so each class has one node.
pub fn refine(rewriter: &mut Rewriter, function: &Function, phase: Phase) -> Vec<(Id, Id)> {
    if phase == Phase::Fusing {
        sharing::fusible(function, &rewriter.terms)
            .into_iter()
            .for_each(|map| rewriter.terms.egraph[map].data.is_fusible = true);
    }
    let mut uses = vec![0; function.graph.len()];
    for node in function.graph.ids().map(|id| &function.graph[id]) {
        node.args.iter().skip((node.op == Op::Let).into()).for_each(|&arg| uses[usize::from(arg)] += 1);
    }
    let mut walk = Walk {
        rewriter,
        phase,
        regions: vec![],
        facts: Facts::default(),
        reliance: Reliance::default(),
        seen: FxHashMap::default(),
        evaluated: FxHashMap::default(),
        postponed: FxHashMap::default(),
        unions: vec![],
        fuel: 20 * uses.len() as isize + 2000,
        uses,
        is_closed: vec![],
        products: 0,
        exchanges: phase == Phase::Fusing,
    };
    let root = walk.region(None, function.root, |_| {});
    let cause = walk.cause_so_far();
    walk.equate(function.root, root, cause);
    walk.unions
}

/// A function's body, an arm or a round.
struct Region {
    round: Option<Round>,
    chain: Vec<(Op, Id)>,
}

#[derive(Clone, Copy)]
struct Round {
    level: Level,
    count: Id,
    /// All its rounds run, and have no effects.
    is_whole: bool,
    /// Its rounds fill an array.
    collects: bool,
}

#[derive(Clone, Copy)]
struct Seen {
    refined: Id,
    reliance: Reliance,
    /// The outermost region in which that holds.
    place: Place,
    cause: Cause,
}

struct Walk<'a, 'r> {
    rewriter: &'a mut Rewriter<'r>,
    phase: Phase,
    regions: Vec<Region>,
    facts: Facts,
    /// Of the term being rebuilt.
    reliance: Reliance,
    seen: FxHashMap<Id, SmallVec<[Seen; 1]>>,
    /// Where each refined node is known to have been evaluated.
    evaluated: FxHashMap<Id, Place>,
    /// Where each map that is meant to be fused was computed, in case it is needed after all.
    postponed: FxHashMap<Id, Place>,
    /// How many nodes use each node of the original function.
    uses: Vec<u32>,
    unions: Vec<(Id, Id)>,
    /// Facts can make one node differ from arm to arm. Without fuel the walk only rebuilds.
    fuel: isize,
    /// By serial number. A region that [`Walk::at`] hides for the moment is not open, but not closed either.
    is_closed: Vec<bool>,
    /// Whether loops may change places, which those that just have may not.
    exchanges: bool,
    /// How many sums have become matrix products.
    products: u32,
}

impl Walk<'_, '_> {
    fn terms(&mut self) -> &mut Terms {
        &mut self.rewriter.terms
    }

    fn node(&self, id: Id) -> &Node {
        self.rewriter.terms.node(id)
    }

    fn depth(&self) -> usize {
        self.regions.len() - 1
    }

    /// Marks the term being rebuilt as right only in the current region.
    fn stay_here(&mut self) {
        self.reliance.on(self.depth());
    }

    fn prove<T>(&mut self, question: impl FnOnce(&mut Prover) -> Option<T>) -> Option<T> {
        let mut prover = Prover::new(&self.rewriter.terms, &self.facts);
        let answer = (self.fuel > 0).then(|| question(&mut prover))??;
        self.reliance.add(prover.reliance);
        Some(answer)
    }

    fn is_true(&mut self, test: Id) -> bool {
        self.prove(|prover| prover.has_value(test, true).then_some(())).is_some()
    }

    /// Whether a refined node has been evaluated in a region that is open, and less deep than `depth`.
    fn is_evaluated(&self, id: Id, depth: usize) -> bool {
        self.evaluated.get(&id).is_some_and(|&place| place.depth < depth && self.facts.is_open(place))
    }

    /// Whether a refined term can be evaluated just outside the region at `depth`.
    fn is_available(&self, id: Id, depth: usize) -> bool {
        let outermost = self.regions[depth..]
            .iter()
            .find_map(|region| region.round)
            .map_or(Level::MAX, |round| round.level);
        let terms = &self.rewriter.terms;
        terms.info(id).free.highest() < outermost
            && terms.is_harmless(id, &|id| self.is_evaluated(id, depth), 6)
    }

    fn note_evaluated(&mut self, id: Id) {
        if !self.is_evaluated(id, self.regions.len()) {
            self.evaluated.insert(id, self.facts.here());
        }
    }

    /// Rebuilds a term as a region of its own, with what `learn` adds to the facts.
    fn region(&mut self, round: Option<Round>, root: Id, learn: impl FnOnce(&mut Self)) -> Id {
        self.facts.open.push(self.is_closed.len() as u32);
        self.is_closed.push(false);
        self.regions.push(Region { round, chain: vec![] });
        let outer = std::mem::take(&mut self.reliance);
        learn(self);
        let value = self.visit(root);
        self.reliance = self.reliance.outside(self.depth());
        self.reliance.add(outer);
        self.is_closed[self.facts.here().serial as usize] = true;
        self.facts.close();
        let Region { chain, .. } = self.regions.pop().expect("just pushed");
        let chain = self.without_idle_reads(chain, value);
        self.terms().chained(&chain, value)
    }

    /// A read needs its place in the chain only ahead of a write.
    fn without_idle_reads(&self, mut chain: Vec<(Op, Id)>, value: Id) -> Vec<(Op, Id)> {
        let last_write = if self.may_write(value) {
            chain.len()
        } else {
            chain.iter().rposition(|&(_, step)| self.may_write(step)).unwrap_or(0)
        };
        let mut positions = 0..;
        chain.retain(|&(_, step)| positions.next() < Some(last_write) || !self.node(step).op.is_light());
        chain
    }

    fn may_write(&self, id: Id) -> bool {
        let (op, ty) = (self.node(id).op, self.rewriter.terms.info(id).ty);
        let carries_array = || {
            self.node(self.node(id).args[1])
                .args
                .iter()
                .any(|&start| self.rewriter.terms.info(start).ty.is_array())
        };
        op.writes_first()
            || matches!(op, Op::Call(_))
            || (matches!(op, Op::Loop(..)) && carries_array())
            || (op == Op::If && (ty.is_array() || ty == Type::Bundle))
    }

    /// Works in an enclosing region, as if those inside it were not open yet.
    fn at<T>(&mut self, depth: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let (regions, open) = (self.regions.split_off(depth + 1), self.facts.open.split_off(depth + 1));
        let result = work(self);
        self.regions.extend(regions);
        self.facts.open.extend(open);
        result
    }

    /// The refined form of a term that is needed in the current region.
    fn visit(&mut self, id: Id) -> Id {
        if self.node(id).args.is_empty() && self.node(id).op.is_light() {
            return id;
        }
        let refined = match self.recall(id) {
            Some(seen) => {
                self.reliance.add(seen.reliance);
                self.add_cause(seen.cause);
                self.reconsider(id, seen.refined)
            }
            None => match self.postponed.remove(&id).filter(|&place| self.facts.is_open(place)) {
                Some(place) => self.at(place.depth, |walk| walk.step(Op::Let, id)),
                None => self.first_visit(id),
            },
        };
        self.note_evaluated(refined);
        refined
    }

    fn recall(&self, id: Id) -> Option<Seen> {
        self.seen.get(&id)?.iter().rev().find(|seen| self.facts.is_open(seen.place)).copied()
    }

    fn first_visit(&mut self, id: Id) -> Id {
        self.fuel -= 1;
        let outer = std::mem::take(&mut self.reliance);
        let outer_causes = self.swap_causes(vec![]);
        let refined = deeper(|| self.rebuild(id));
        let cause = self.remember(id, refined);
        self.reliance.add(outer);
        self.swap_causes(outer_causes);
        self.add_cause(cause);
        refined
    }

    /// Records a refinement, as an equality too if it relies on nothing.
    fn remember(&mut self, id: Id, refined: Id) -> Cause {
        let level = self.rewriter.terms.info(id).free.highest();
        let round = (level > 0).then(|| {
            self.regions.iter().rposition(|region| region.round.is_some_and(|round| round.level == level))
        });
        let depth = round
            .flatten()
            .into_iter()
            .chain(self.reliance.0.map(|(_, innermost)| innermost))
            .max()
            .unwrap_or(0);
        let (place, cause) = (Place { depth, serial: self.facts.open[depth] }, self.cause_so_far());
        let seen = Seen { refined, reliance: self.reliance, place, cause };
        for key in [id].into_iter().chain((refined != id).then_some(refined)) {
            let entries = self.seen.entry(key).or_default();
            entries.retain(|old| !self.is_closed[old.place.serial as usize]);
            entries.push(seen);
        }
        if refined != id && self.reliance.0.is_none() {
            self.equate(id, refined, cause);
        }
        self.terms().name_after(refined, id);
        cause
    }

    fn rebuild(&mut self, id: Id) -> Id {
        let Node { op, args } = self.node(id).clone();
        match op {
            Op::Then | Op::Let => {
                let value = self.steps(id);
                self.visit(value)
            }
            Op::Get => self.read(id),
            Op::If => self.branch(id, &args),
            Op::Map(..) | Op::Loop(..) => {
                self.fuse_filter(id).or_else(|| self.fuse_flattened(id)).unwrap_or_else(|| self.binder(id))
            }
            Op::Routine(Routine::Product) => self.product(id),
            _ => self.fuse_reshape(id).or_else(|| self.count_filter(id)).unwrap_or_else(|| {
                let node = Node::new(op, args.iter().map(|&arg| self.visit(arg)));
                self.finish(id, node)
            }),
        }
    }

    /// Adds a node whose operands are refined, and applies the rules that the facts allow.
    fn finish(&mut self, id: Id, node: Node) -> Id {
        let simpler = match node.op {
            Op::Out(..) => self.terms().reduced(&node).or_else(|| self.same_result(&node)),
            Op::Set => self.dead_store(id, &node),
            _ => None,
        };
        let built = simpler.unwrap_or_else(|| self.terms().add_like(id, node));
        self.known_condition(built).or_else(|| self.apply_conditional(built)).unwrap_or(built)
    }

    /// Applies a rule that shrinks a term, and whose condition holds here.
    fn apply_conditional(&mut self, id: Id) -> Option<Id> {
        let applied = self.apply_patterns(id, |rewrite| {
            rewrite.is_conditional() && rewrite.shrinks && !rewrite.is_fusion()
        })?;
        self.fuel -= 1;
        Some(self.visit(applied))
    }

    /// The unrefined right side of the first such rule that applies.
    fn apply_patterns(&mut self, id: Id, is_wanted: impl Fn(&Rewrite) -> bool) -> Option<Id> {
        let rules =
            self.rewriter.optimizer.rules.with_head(Head::of(self.node(id).op), self.rewriter.may_be_fast);
        for (rule, rewrite) in
            rules.filter(|(_, rewrite)| is_wanted(rewrite)).take(if self.fuel > 0 { usize::MAX } else { 0 })
        {
            let start = self.rewriter.observer.now();
            let applied = matches(&self.rewriter.terms, rewrite, rule.is_fast(), id, false)
                .into_iter()
                .find_map(|found| {
                    let before = self.reliance;
                    let built = self.apply_match(id, rule, rewrite, found).filter(|&built| built != id);
                    self.reliance =
                        if built.is_some() || rewrite.is_fusion() { self.reliance } else { before };
                    built
                });
            self.rewriter.observer.charge(rule.name(), start);
            if let Some(built) = applied {
                self.rewriter.credit(rule.name(), |_| [id.into(), built.into()]);
                return Some(built);
            }
        }
        None
    }

    fn apply_match(&mut self, id: Id, rule: &Rule, rewrite: &Rewrite, mut found: Match) -> Option<Id> {
        if rewrite.is_fusion() {
            found.map.filter(|&map| self.rewriter.terms.egraph[map].data.is_fusible)?;
            // The producer has not been visited, and the facts are about refined terms.
            for (class, _) in found.bound.iter_mut().flatten().filter(|(_, levels)| levels.is_empty()) {
                *class = self.visit(*class);
            }
        }
        let tests = self.rewriter.builder(rewrite, &found, id).obligations()?;
        if let Some(test) = tests.into_iter().find(|&test| !self.is_true(test)) {
            self.refuse(rule.name(), id, &found, test);
            return None;
        }
        self.rewriter.builder(rewrite, &found, id).right()
    }

    /// Moves a chain's steps into the current region, and returns the unrefined value at its end.
    fn steps(&mut self, id: Id) -> Id {
        let (steps, value) = self.rewriter.terms.chain(id);
        if !steps.is_empty() {
            self.stay_here();
        }
        if self.phase == Phase::Sharing {
            self.steps_sharing_passes(steps, value);
        } else {
            steps.into_iter().for_each(|(op, step)| self.step_or_postpone(op, step));
        }
        value
    }

    fn step_or_postpone(&mut self, op: Op, step: Id) {
        let terms = &self.rewriter.terms;
        let is_meant_to_fuse = op == Op::Let
            && (terms.info(step).ty.is_array() || terms.info(step).ty == Type::Bundle)
            && terms.egraph[terms.access(step).0].data.is_fusible;
        if matches!(self.node(step).op, Op::Check(..)) {
            self.check(step);
        } else if !is_meant_to_fuse {
            self.step(op, step);
        } else if !self.postponed.get(&step).is_some_and(|&place| self.facts.is_open(place)) {
            self.postponed.insert(step, self.facts.here());
            // Extraction may yet prefer a reader as it was written, which must not compute the map in its own loop.
            // The step costs nothing if no one needs it.
            self.regions.last_mut().expect("a region is open").chain.push((op, step));
        }
    }

    fn step(&mut self, op: Op, step: Id) -> Id {
        let refined = self.visit(step);
        let parts = if self.node(refined).op == Op::Bundle {
            self.node(refined).args.clone()
        } else {
            smallvec::smallvec![refined]
        };
        for part in parts {
            if !self.node(part).op.is_light() {
                self.push(op, part);
            } else if self.reads_array(part, 4) {
                self.push(Op::Let, part);
            }
        }
        refined
    }

    fn reads_array(&self, id: Id, depth: u32) -> bool {
        let Node { op, args } = self.node(id);
        *op == Op::Get
            || (depth > 0
                && matches!(op, Op::Apply(..))
                && args.iter().any(|&arg| self.reads_array(arg, depth - 1)))
    }

    fn push(&mut self, op: Op, step: Id) {
        self.note_evaluated(step);
        self.regions.last_mut().expect("a region is open").chain.push((op, step));
    }

    fn binder(&mut self, id: Id) -> Id {
        let Node { op, mut args } = self.node(id).clone();
        let (level, body) = op.binder().expect("it is a binder");
        // A binder that was moved here must not hide an open one.
        let level = match self
            .regions
            .iter()
            .rev()
            .find_map(|region| region.round)
            .filter(|open| open.level >= level)
        {
            Some(open) => {
                let deeper = Some(open.level + 1).filter(|&deeper| deeper <= Levels::DEEPEST);
                let Some(moved) = deeper.and_then(|deeper| self.terms().relevel(args[body], level, deeper))
                else {
                    return id;
                };
                args[body] = moved;
                open.level + 1
            }
            None => level,
        };
        (0..args.len())
            .filter(|&position| position != body)
            .for_each(|position| args[position] = self.visit(args[position]));
        let (count, index) = (args[0], self.terms().add(Op::Index(level), []));
        let round = Round {
            level,
            count,
            is_whole: self.runs_whole(op, args[body]),
            collects: match op {
                Op::Map(_, sinks) => sinks.single() == Some(Sink::Collect),
                _ => self.carries_matrix(args[1]),
            },
        };
        args[body] = self.region(Some(round), args[body], |walk| {
            walk.facts.assume_round(&walk.rewriter.terms, index, count, &mut walk.reliance)
        });
        let built = self.terms().add_like(id, Node { op: op.with_level(level), args });
        let simplified = match op {
            Op::Loop(..) => self.simplify_loop(id, built),
            _ if self.phase != Phase::Fusing || self.fuel <= 0 => {
                self.apply_conditional(built).unwrap_or(built)
            }
            _ => self
                .contract(built)
                .or_else(|| self.apply_conditional(built))
                .or_else(|| self.split_range(built))
                .unwrap_or(built),
        };
        self.interchange(simplified).unwrap_or(simplified)
    }

    fn carries_matrix(&self, starts: Id) -> bool {
        self.node(starts)
            .args
            .iter()
            .any(|&start| self.rewriter.terms.info(start).ty.value().is_some_and(|ty| ty.rank > 1))
    }

    fn runs_whole(&self, op: Op, body: Id) -> bool {
        let terms = &self.rewriter.terms;
        let goes_on = |end: Id| {
            terms.node(end).op == Op::Bundle
                && terms.constant_of(terms.node(end).args[terms.node(end).args.len() - 1])
                    == Some(Scalar::Bool(true))
        };
        if let Op::Loop(_, order) = op {
            order != Order::Effects && terms.ends(body).into_iter().all(goes_on)
        } else {
            true
        }
    }

    fn simplify_loop(&mut self, original: Id, built: Id) -> Id {
        let (evaluated, facts) = (&self.evaluated, &self.facts);
        let is_evaluated = |id: Id| evaluated.get(&id).is_some_and(|&place| facts.is_open(place));
        let starts = self.node(self.node(original).args[1]).args.clone();
        let is_only_use = |slot: usize| self.uses.get(usize::from(starts[slot])) == Some(&1);
        let recent = self.regions[self.depth()].chain.iter().rev().map(|&(_, step)| step);
        let recent: Vec<Id> = recent.take(RECENT).take_while(|&step| !self.may_write(step)).collect();
        let around = loops::Surroundings {
            is_unwritten_since: &|step| recent.contains(&step),
            is_evaluated: &is_evaluated,
            is_only_use: &is_only_use,
            restructures: self.phase == Phase::Fusing,
        };
        let simplified = loops::simplify(self.rewriter, built, &around);
        let (steps, value) = self.rewriter.terms.chain(simplified);
        if self.node(value).op == Op::Bundle {
            self.stay_here();
        }
        steps.into_iter().for_each(|(op, step)| self.push(op, step));
        value
    }
}

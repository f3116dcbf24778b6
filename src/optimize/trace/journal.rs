//! The record of one round: each rule that applied, with the two terms that it found equal.
//!
//! The e-graph knows only classes. So the journal keeps terms of its own, and for each class the smallest
//! one that it has seen there. A side of a rule is the nodes that were matched or built, over those.

use egg::Language;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Function, Graph, Id, Node, Note, Op};
use crate::optimize::range::Range;
use crate::optimize::terms::Terms;
use crate::stack::deeper;
use crate::syntax::ast::Name;

/// How far down a rule about a whole class is taken to have looked.
const PREMISE_DEPTH: usize = 4;

/// The nodes that a match or a right side has in some classes, from the top down.
pub type Trail = Vec<(Id, Node)>;

/// A term that need not be in the e-graph.
pub enum Sketch {
    Class(Id),
    Node(Op, Vec<Sketch>),
}

impl Sketch {
    pub fn of(op: Op, operands: impl IntoIterator<Item = impl Into<Sketch>>) -> Sketch {
        Sketch::Node(op, operands.into_iter().map(Into::into).collect())
    }
}

impl From<Id> for Sketch {
    fn from(class: Id) -> Sketch {
        Sketch::Class(class)
    }
}

impl From<&Node> for Sketch {
    fn from(node: &Node) -> Sketch {
        Sketch::of(node.op, node.args.iter().copied())
    }
}

/// Why two terms are equal: the position of an [`Entry`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cause(pub(super) usize);

impl Cause {
    /// No rule: the operations mean the same.
    pub const DEFINITION: Cause = Cause(0);
}

pub(super) enum Entry {
    Firing(Firing),
    /// All that went into rebuilding a term with the facts that hold inside it.
    Group(Vec<Cause>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Firing {
    pub rule: Name,
    pub sides: [Id; 2],
}

pub(super) struct Union {
    pub sides: [Id; 2],
    pub cause: Cause,
}

/// A match whose condition could not be proved.
pub struct Refusal {
    pub matched: Id,
    pub condition: Id,
    pub known: Vec<Fact>,
}

pub enum Fact {
    Within(Id, Range),
    Is(Id, bool),
    /// An index, and the count of its loop.
    Counts(Id, Id),
}

/// The e-graph at one time. Nodes are only ever added, so the class of each says it all.
pub(super) struct Snapshot {
    pub classes: Vec<Id>,
    pub entries: usize,
}

pub struct Journal {
    pub(super) terms: Graph,
    pub(super) source: Id,
    /// What the round gave; its source until it has ended.
    pub(super) extracted: Id,
    pub(super) entries: Vec<Entry>,
    pub(super) unions: Vec<Union>,
    pub(super) refusals: Vec<Refusal>,
    pub(super) snapshots: Vec<Snapshot>,
    pub(super) dead: Vec<Id>,
    /// What has gone into the term that is being rebuilt.
    pub causes: Vec<Cause>,
    suspect: Option<Name>,
    /// By the ids of the e-graph.
    smallest: Vec<Id>,
    /// For the terms that the e-graph was given, their ids there.
    origins: FxHashMap<Id, Id>,
    /// Of each term, as a tree.
    sizes: Vec<u32>,
    applied: FxHashSet<Firing>,
}

impl Journal {
    pub fn new(egraph: &Terms, function: &Function, suspect: Option<Name>) -> Journal {
        let mut journal = Journal {
            terms: Graph::default(),
            source: function.root,
            extracted: function.root,
            entries: vec![Entry::Group(vec![])],
            unions: vec![],
            refusals: vec![],
            snapshots: vec![],
            dead: vec![],
            causes: vec![],
            suspect,
            smallest: vec![],
            origins: FxHashMap::default(),
            sizes: vec![],
            applied: FxHashSet::default(),
        };
        journal.source = journal.term(egraph, function.root);
        journal.extracted = journal.source;
        journal.snapshot(egraph);
        journal
    }

    pub fn snapshot(&mut self, egraph: &Terms) {
        let classes = (0..egraph.egraph.nodes().len()).map(|id| egraph.egraph.find(id.into())).collect();
        self.snapshots.push(Snapshot { classes, entries: self.entries.len() });
    }

    /// Notes that a rule has applied to the term being rebuilt, though it may hold only there.
    pub fn applied_in_context(&mut self, egraph: &Terms, rule: Name, sides: [Sketch; 2]) {
        let sides = sides.map(|side| self.sketched(egraph, &side));
        let cause = self.enter(Entry::Firing(Firing { rule, sides }));
        self.causes.push(cause);
    }

    /// One cause for all that has gone into the term being rebuilt.
    pub fn cause_so_far(&mut self) -> Cause {
        match self.causes[..] {
            [] => Cause::DEFINITION,
            [only] => only,
            _ => self.enter(Entry::Group(self.causes.clone())),
        }
    }

    /// Notes that a term was rebuilt as another. All these come before the first union.
    pub fn rebuilt(&mut self, egraph: &Terms, classes: [Id; 2], cause: Cause) {
        let sides = classes.map(|class| self.term(egraph, class));
        self.unions.push(Union { sides, cause });
    }

    /// Notes that two classes are about to be merged, by a rule or by definition. They may be one already:
    /// the rule that was second might still give the shorter explanation.
    pub fn merging(&mut self, egraph: &Terms, rule: Option<Name>, sides: [(Id, Trail); 2]) {
        let classes = sides.each_ref().map(|(class, _)| egraph.egraph.find(*class));
        let is_about_class = sides[0].1.is_empty() && rule.is_some();
        let mut sides = sides.map(|(class, mut trail)| self.instance(egraph, class, &mut trail));
        if is_about_class {
            sides[0] = self.with_known_constants(egraph, sides[0], PREMISE_DEPTH);
        }
        let cause = match rule.map(|rule| Firing { rule, sides }) {
            Some(firing) if self.applied.insert(firing) => Some(self.enter(Entry::Firing(firing))),
            Some(_) => None,
            None => Some(Cause::DEFINITION),
        };
        self.unions.extend(cause.map(|cause| Union { sides, cause }));
        let known = classes.map(|class| self.smallest[usize::from(class)]).into_iter().chain(sides);
        let smallest = known.min_by_key(|&term| self.sizes[usize::from(term)]).expect("there are four");
        classes.into_iter().for_each(|class| self.smallest[usize::from(class)] = smallest);
    }

    pub fn suspects(&self, rule: Name) -> bool {
        const MOST_REFUSALS: usize = 64;
        self.suspect == Some(rule) && self.refusals.len() < MOST_REFUSALS
    }

    /// The ids in the refusal are still those of the e-graph.
    pub fn refused(&mut self, egraph: &Terms, refusal: Refusal, mut trail: Trail) {
        let matched = self.instance(egraph, refusal.matched, &mut trail);
        let mut term = |class: Id| self.term(egraph, class);
        let condition = term(refusal.condition);
        let translated = |fact| match fact {
            Fact::Within(class, range) => Fact::Within(term(class), range),
            Fact::Is(test, value) => Fact::Is(term(test), value),
            Fact::Counts(index, count) => Fact::Counts(term(index), term(count)),
        };
        let known = refusal.known.into_iter().map(translated).collect();
        self.refusals.push(Refusal { matched, condition, known });
    }

    /// Notes the function that was extracted, and the phis that were then found dead.
    pub fn conclude(&mut self, graph: &Graph, root: Id, pruned: &Graph) {
        let mut copies: Vec<Id> = vec![];
        for id in graph.ids() {
            let node = graph[id].clone().map_children(|arg| copies[usize::from(arg)]);
            copies.push(self.add(node, graph.note(id)));
        }
        let live: FxHashSet<Op> = pruned.ids().map(|id| pruned[id].op).collect();
        let is_dead = |&id: &Id| matches!(graph[id].op, Op::Carried(..)) && !live.contains(&graph[id].op);
        self.dead = graph.ids().filter(is_dead).map(|id| copies[usize::from(id)]).collect();
        self.extracted = copies[usize::from(root)];
    }

    /// The term for a class.
    pub(super) fn term(&mut self, egraph: &Terms, class: Id) -> Id {
        self.catch_up(egraph);
        match egraph.constant_of(class) {
            Some(constant) => self.add(Node::leaf(Op::Const(constant)), Note::default()),
            None => self.smallest[usize::from(egraph.egraph.find(class))],
        }
    }

    /// Gives a term to each class that has been added since the last time.
    fn catch_up(&mut self, egraph: &Terms) {
        for id in (self.smallest.len()..egraph.egraph.nodes().len()).map(Id::from) {
            let term = |arg: Id| {
                let current = self.smallest.get(usize::from(egraph.egraph.find(arg)));
                *current.unwrap_or(&self.smallest[usize::from(arg)])
            };
            let term = self.add(egraph.node(id).clone().map_children(term), egraph.note(id));
            self.smallest.push(term);
            self.origins.insert(term, id);
        }
    }

    /// The term for a class that has the nodes of a trail at its top.
    pub(super) fn instance(&mut self, egraph: &Terms, class: Id, trail: &mut Trail) -> Id {
        self.along(egraph, class, trail, &mut FxHashMap::default())
    }

    fn along(&mut self, egraph: &Terms, class: Id, trail: &mut Trail, done: &mut FxHashMap<Id, Id>) -> Id {
        let class = egraph.egraph.find(class);
        let Some(position) = trail.iter().position(|(other, _)| egraph.egraph.find(*other) == class) else {
            return done.get(&class).copied().unwrap_or_else(|| self.term(egraph, class));
        };
        self.catch_up(egraph);
        let node =
            trail.remove(position).1.map_children(|arg| deeper(|| self.along(egraph, arg, trail, done)));
        let term = self.add(node, egraph.note(class));
        done.insert(class, term);
        term
    }

    /// A term whose parts are the constants that they are known to be by now. A rule that goes by a class's
    /// range or sum relies on those, so the rules that found them belong in its explanation.
    fn with_known_constants(&mut self, egraph: &Terms, term: Id, depth: usize) -> Id {
        let node = self.terms[term].clone().map_children(|part| match self.origins.get(&part) {
            Some(&class) if egraph.constant_of(class).is_some() => self.term(egraph, class),
            _ if depth > 0 => self.with_known_constants(egraph, part, depth - 1),
            _ => part,
        });
        self.add(node, self.terms.note(term))
    }

    fn sketched(&mut self, egraph: &Terms, sketch: &Sketch) -> Id {
        match sketch {
            Sketch::Class(class) => self.term(egraph, *class),
            Sketch::Node(op, operands) => {
                let node = Node::new(*op, operands.iter().map(|operand| self.sketched(egraph, operand)));
                self.add(node, Note::default())
            }
        }
    }

    /// Where a value was computed explains nothing, so a `Let` is only its value here.
    pub(super) fn add(&mut self, node: Node, note: Note) -> Id {
        if node.op == Op::Let {
            return node.args[1];
        }
        // A call reads better than the body that it stands for.
        let shown = node.args.iter().skip(matches!(node.op, Op::Named(..)).into());
        let size = shown.fold(1, |size: u32, &arg| size.saturating_add(self.sizes[usize::from(arg)]));
        let term = self.terms.add_noted(node, note);
        self.sizes.resize(self.terms.len(), size);
        term
    }

    fn enter(&mut self, entry: Entry) -> Cause {
        self.entries.push(entry);
        Cause(self.entries.len() - 1)
    }

    /// The firings behind a cause, each once and in the order in which they happened.
    pub(super) fn firings(&self, cause: Cause) -> Vec<(Cause, Firing)> {
        let (mut pending, mut seen, mut found) = (vec![cause], FxHashSet::default(), vec![]);
        while let Some(cause) = pending.pop() {
            match &self.entries[cause.0] {
                _ if !seen.insert(cause) => {}
                Entry::Firing(firing) => found.push((cause, *firing)),
                Entry::Group(parts) => pending.extend(parts),
            }
        }
        found.retain(|(_, firing)| firing.sides[0] != firing.sides[1]);
        found.sort_by_key(|&(cause, _)| cause);
        found
    }
}

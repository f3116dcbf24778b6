//! Reading and building terms in the e-graph.
//!
//! An id stands for the node that it was first added as, whose operands are older. So following
//! [`Terms::node`] gives one finite term for each class, whatever has been merged.

use rustc_hash::FxHashMap;

use super::egraph::{self, EGraph};
use crate::ir::affine::Affine;
use crate::ir::{
    Graph, Id, Info, Level, Levels, Node, Note, Op, Primitive, Sink, Sinks, Slot, Type, Weight, ends,
};
use crate::runtime::{Routine, Scalar, Ty};
use crate::stack::deeper;

pub struct Terms {
    pub egraph: EGraph,
}

impl Terms {
    /// An e-graph in which each node of a graph has the same id.
    pub fn of(graph: &Graph) -> Terms {
        let mut egraph = EGraph::default();
        for id in graph.ids() {
            assert_eq!(egraph.add(graph[id].clone()), id, "a graph holds each node once");
            egraph[id].data.note = graph.note(id);
        }
        Terms { egraph }
    }

    pub fn node(&self, id: Id) -> &Node {
        self.egraph.id_to_node(id)
    }

    pub fn info(&self, id: Id) -> Info {
        self.egraph[id].data.info
    }

    pub fn note(&self, id: Id) -> Note {
        self.egraph[id].data.note
    }

    /// The type of a class that has one value.
    pub fn ty(&self, id: Id) -> Ty {
        self.info(id).ty.value().expect("the class has one value")
    }

    pub fn mentions(&self, id: Id, level: Level) -> bool {
        self.info(id).free.contains(level)
    }

    pub fn constant_of(&self, id: Id) -> Option<Scalar> {
        self.egraph[id].data.constant
    }

    pub fn as_int(&self, id: Id) -> Option<i64> {
        self.constant_of(id)?.as_int()
    }

    pub fn form(&self, id: Id) -> Affine {
        egraph::form(&self.egraph, id)
    }

    pub fn ends(&self, id: Id) -> Vec<Id> {
        ends(id, |id| self.node(id))
    }

    /// The steps of a chain, and the value at its end.
    pub fn chain(&self, mut id: Id) -> (Vec<(Op, Id)>, Id) {
        let mut steps = vec![];
        while let Node { op: op @ (Op::Then | Op::Let), args } = self.node(id) {
            steps.push((*op, args[0]));
            id = args[1];
        }
        (steps, id)
    }

    pub fn chained(&mut self, steps: &[(Op, Id)], value: Id) -> Id {
        steps
            .iter()
            .rev()
            .fold(value, |rest, &(op, step)| if step == rest { rest } else { self.add(op, [step, rest]) })
    }

    /// Splits `a[i][j]` into `a` and `[i, j]`.
    pub fn access(&self, id: Id) -> (Id, smallvec::SmallVec<[Id; 4]>) {
        crate::ir::access(id, |id| self.node(id))
    }

    pub fn add(&mut self, op: Op, args: impl IntoIterator<Item = Id>) -> Id {
        self.egraph.add(Node::new(op, args))
    }

    /// Adds a node that stands in for `model`, and takes over what is noted about that.
    pub fn add_like(&mut self, model: Id, node: Node) -> Id {
        let id = self.egraph.add(node);
        self.inherit(id, model);
        id
    }

    pub fn inherit(&mut self, id: Id, model: Id) {
        let (note, is_fusible) = (self.note(model), self.egraph[model].data.is_fusible);
        let is_new = usize::from(id) + 1 == self.egraph.nodes().len();
        let class = &mut self.egraph[id].data;
        (class.note, class.is_fusible) = (class.note.or(note), class.is_fusible || (is_new && is_fusible));
    }

    /// Lets a class that replaces another go by that one's name, if it has none.
    pub fn name_after(&mut self, id: Id, model: Id) {
        let name = self.note(model).name;
        self.egraph[id].data.note = self.note(id).or(Note { name, ..Note::default() });
    }

    pub fn constant(&mut self, scalar: Scalar) -> Id {
        self.add(Op::Const(scalar), [])
    }

    pub fn int(&mut self, value: i64) -> Id {
        self.constant(Scalar::Int(value))
    }

    pub fn apply(&mut self, primitive: Primitive, args: impl IntoIterator<Item = Id>) -> Id {
        let node = Node::new(Op::strict(primitive), args);
        self.reduced(&node).unwrap_or_else(|| self.egraph.add(node))
    }

    /// The constant that an operation on constants gives, unless the language has an error there.
    pub fn folded(&self, node: &Node) -> Option<Scalar> {
        let (primitive, args) = node.applies()?;
        let operands: smallvec::SmallVec<[Scalar; 3]> =
            args.iter().map(|&arg| self.constant_of(arg)).collect::<Option<_>>()?;
        primitive.is_defined(&operands).then(|| primitive.evaluate(&operands))
    }

    /// What a node comes to at once, because its operands are constants or written out.
    pub fn reduced(&mut self, node: &Node) -> Option<Id> {
        match node.op {
            Op::Out(slot, _) => Some(self.node(node.args[0]))
                .filter(|bundle| bundle.op == Op::Bundle)
                .map(|bundle| bundle.args[usize::from(slot)]),
            _ => self.folded(node).map(|scalar| self.constant(scalar)),
        }
    }

    pub fn out(&mut self, bundle: Id, slot: usize, ty: Ty) -> Id {
        let node = Node::new(Op::Out(slot as Slot, ty), [bundle]);
        self.reduced(&node).unwrap_or_else(|| self.egraph.add(node))
    }

    /// A map with one sink and a scalar body.
    pub fn map(&mut self, level: Level, sink: Sink, count: Id, body: Id) -> Id {
        let rows = self.add(Op::Bundle, []);
        self.add(Op::Map(level, Sinks::new(&[sink])), [count, body, rows])
    }

    /// Maps from level `first` on, one for each extent, with what is noted about `model`.
    pub fn nest(&mut self, model: Id, first: Level, extents: &[Id], element: Id) -> Id {
        (0..extents.len()).rev().fold(element, |row, axis| {
            let rows = self.add(Op::Bundle, extents[axis + 1..].iter().copied());
            self.add_like(
                model,
                Node::new(Op::Map(first + axis as Level, Sinks::COLLECT), [extents[axis], row, rows]),
            )
        })
    }

    /// The element of a nest of maps.
    pub fn innermost(&self, array: Id) -> Option<Id> {
        let Node { op: Op::Map(_, Sinks::COLLECT), args } = self.node(array) else { return None };
        let row = self.chain(args[1]).1;
        if self.ty(row).is_array() { self.innermost(row) } else { Some(row) }
    }

    /// `array[indices]`
    pub fn element(&mut self, array: Id, indices: &[Id]) -> Id {
        indices.iter().fold(array, |row, &index| self.add(Op::Get, [row, index]))
    }

    /// The first of so many levels that are free for new binders around parts of a term.
    pub fn binder_levels(&self, term: Id, count: usize) -> Option<Level> {
        Some(self.info(term).free.highest() + 1)
            .filter(|&first| usize::from(first) + count <= usize::from(Levels::DEEPEST))
    }

    pub fn some_extent(&mut self, array: Id, axis: usize) -> Id {
        self.extent(array, axis).unwrap_or_else(|| self.add(Op::Extent(axis as u8), [array]))
    }

    /// A term for a sum. The parts that depend on fewer loops come first, so that they can be hoisted.
    pub fn sum(&mut self, form: &Affine) -> Id {
        let mut terms: Vec<(Id, i64)> =
            form.terms.iter().map(|&(atom, factor)| (atom, factor as i64)).collect();
        terms.retain(|&(_, factor)| factor != 0);
        terms.sort_by_key(|&(atom, factor)| (self.info(atom).free.highest(), factor < 0, atom));
        let outermost = terms.first().map(|&(atom, _)| self.info(atom).free.highest());
        let group =
            terms.iter().take_while(|&&(atom, _)| Some(self.info(atom).free.highest()) == outermost).count();
        if form.constant as i64 != 0 {
            let position = if terms.first().is_some_and(|&(_, factor)| factor < 0) { 0 } else { group };
            terms.insert(position, (self.int(1), form.constant as i64));
        }
        let sum = terms.into_iter().fold(None, |sum, (atom, factor)| {
            let subtracts = factor < 0
                && factor != i64::MIN
                && (sum.is_some() || factor == -1 && self.as_int(atom).is_none());
            let size = self.int(if subtracts { -factor } else { factor });
            let term =
                if self.as_int(size) == Some(1) { atom } else { self.apply(Primitive::Mul, [size, atom]) };
            Some(match sum {
                None if subtracts => self.apply(Primitive::Neg, [term]),
                None => term,
                Some(sum) => self.apply(if subtracts { Primitive::Sub } else { Primitive::Add }, [sum, term]),
            })
        });
        sum.unwrap_or_else(|| self.int(0))
    }

    /// An array's extent as the term that it was made with, if that can be seen.
    pub fn extent(&self, array: Id, axis: usize) -> Option<Id> {
        let Node { op, args } = self.node(array);
        let made = match (*op, axis) {
            (Op::Map(..), 0) => Some(args[0]),
            (Op::Map(..), _) => self.node(args[2]).args.get(axis - 1).copied(),
            (Op::Get, _) => self.extent(args[0], axis + 1),
            (Op::Pack, 0) => self.egraph.lookup(Node::int(args.len() as i64)),
            (Op::Pack, _) => self.extent(args[0], axis - 1),
            (Op::Then | Op::Let, _) => self.extent(args[1], axis),
            (
                Op::Set | Op::Named(..) | Op::Routine(Routine::Sort | Routine::ArgSort | Routine::Cholesky),
                _,
            ) => deeper(|| self.extent(args[0], axis)),
            (Op::Routine(Routine::Product), _) => {
                let mut arrays = args.iter().copied().filter(|&arg| self.ty(arg).is_array());
                if axis == 0 && self.ty(args[0]).rank == 2 {
                    self.extent(args[0], 0)
                } else {
                    self.extent(arrays.next_back()?, 1)
                }
            }
            (Op::Routine(Routine::Reshape), _) => Some(args[1 + axis]),
            _ => None,
        };
        made.or_else(|| self.egraph.lookup(Node::new(Op::Extent(axis as u8), [array])))
    }

    /// A term with other values for some loop variables. Inner binders that could capture the values get
    /// deeper levels; `None` if there are not enough.
    pub fn substitute(&mut self, term: Id, values: &[(Op, Id)]) -> Option<Id> {
        let values: FxHashMap<Op, Id> =
            values.iter().copied().filter(|&(variable, value)| self.node(value).op != variable).collect();
        let levels = values
            .keys()
            .filter_map(|variable| variable.level())
            .map(Levels::of)
            .fold(Levels::NONE, |all, one| all | one);
        let top = values.values().map(|&value| self.info(value).free.highest()).max().unwrap_or(0);
        Substitution { levels, values, renamed: vec![], top, done: FxHashMap::default() }.apply(self, term)
    }

    /// A term with some of the nodes that mention a level replaced, by others that mention no deeper one.
    pub fn replace(&mut self, term: Id, level: Level, pairs: &[(Id, Id)]) -> Option<Id> {
        let done = pairs.iter().copied().collect();
        Substitution {
            levels: Levels::of(level),
            values: FxHashMap::default(),
            renamed: vec![],
            top: 0,
            done,
        }
        .apply(self, term)
    }

    /// A binder's body, for the same binder at another level.
    pub fn relevel(&mut self, body: Id, from: Level, to: Level) -> Option<Id> {
        let (levels, renamed) = (Levels::of(from), vec![(from, to)]);
        Substitution { levels, values: FxHashMap::default(), renamed, top: to, done: FxHashMap::default() }
            .apply(self, body)
    }

    /// The nodes of a term that mention a level, each once. Inner binders are entered.
    pub fn depending_on(&self, roots: &[Id], level: Level) -> Vec<Id> {
        let (mut pending, mut seen, mut found) = (roots.to_vec(), rustc_hash::FxHashSet::default(), vec![]);
        while let Some(id) = pending.pop() {
            if self.mentions(id, level) && seen.insert(id) {
                found.push(id);
                pending.extend(&self.node(id).args);
            }
        }
        found
    }

    /// Whether a term can be evaluated anywhere, for the price of a few instructions beyond what
    /// `is_evaluated` says has been.
    pub fn is_harmless(&self, id: Id, is_evaluated: &impl Fn(Id) -> bool, depth: u32) -> bool {
        let Node { op, args } = self.node(id);
        self.info(id).weight == Weight::Light
            || is_evaluated(id)
            || (op.is_light()
                && depth > 0
                && args.iter().all(|&arg| self.is_harmless(arg, is_evaluated, depth - 1)))
    }

    /// Whether a small term has no read or division, which would be right only behind its check.
    pub fn needs_no_check(&self, id: Id, depth: u32) -> bool {
        let Node { op, args } = self.node(id);
        let is_checked = match op {
            Op::Apply(primitive, _) => {
                primitive.is_partial(self.ty(args[0]).kind) && self.as_int(args[args.len() - 1]).is_none()
            }
            op => matches!(op, Op::Get | Op::Set),
        };
        !is_checked && args.iter().all(|&arg| depth > 0 && self.needs_no_check(arg, depth - 1))
    }

    /// One slot of a tree of chains and `if`s that ends in bundles, or whatever else `end` makes of each.
    pub fn map_ends(&mut self, id: Id, end: &mut impl FnMut(&mut Terms, Id) -> Option<Id>) -> Option<Id> {
        let (steps, last) = self.chain(id);
        let value = match self.node(last).clone() {
            Node { op: Op::If, args } if self.info(last).ty == Type::Bundle => {
                let (then, otherwise) =
                    (deeper(|| self.map_ends(args[1], end))?, deeper(|| self.map_ends(args[2], end))?);
                self.add(Op::If, [args[0], then, otherwise])
            }
            _ => end(self, last)?,
        };
        Some(self.chained(&steps, value))
    }
}

struct Substitution {
    /// The levels whose variables change.
    levels: Levels,
    values: FxHashMap<Op, Id>,
    renamed: Vec<(Level, Level)>,
    /// The deepest level that a rebuilt binder must stay clear of.
    top: Level,
    done: FxHashMap<Id, Id>,
}

impl Substitution {
    fn apply(&mut self, terms: &mut Terms, id: Id) -> Option<Id> {
        if (terms.info(id).free & self.levels).is_empty() {
            return Some(id);
        }
        if let Some(&done) = self.done.get(&id) {
            return Some(done);
        }
        let new = deeper(|| self.rebuild(terms, id))?;
        self.done.insert(id, new);
        Some(new)
    }

    fn rebuild(&mut self, terms: &mut Terms, id: Id) -> Option<Id> {
        let Node { mut op, mut args } = terms.node(id).clone();
        if args.is_empty() {
            let renamed = self.renamed.iter().rev().find(|(from, _)| Some(*from) == op.level());
            return Some(
                self.values
                    .get(&op)
                    .copied()
                    .unwrap_or_else(|| terms.add(renamed.map_or(op, |&(_, to)| op.with_level(to)), [])),
            );
        }
        let clash = op.binder().filter(|&(level, _)| level <= self.top);
        for (position, arg) in args.iter_mut().enumerate() {
            *arg = match clash {
                Some((level, body)) if position == body => {
                    let mut inner = self.deeper_than(level)?;
                    op = op.with_level(inner.top);
                    inner.apply(terms, *arg)?
                }
                _ => self.apply(terms, *arg)?,
            };
        }
        let node = Node { op, args };
        Some(terms.reduced(&node).unwrap_or_else(|| terms.add_like(id, node)))
    }

    fn deeper_than(&self, level: Level) -> Option<Substitution> {
        let top = Some(self.top + 1).filter(|&top| top <= Levels::DEEPEST)?;
        let renamed = [&self.renamed[..], &[(level, top)]].concat();
        Some(Substitution {
            levels: self.levels | Levels::of(level),
            values: self.values.clone(),
            renamed,
            top,
            done: FxHashMap::default(),
        })
    }
}

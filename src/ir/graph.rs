//! The hash-consed graph, and what is known of each node from its operands alone.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Id, Level, Levels, Op, Primitive, Type};
use crate::runtime::{Scalar, SiteId, Ty};
use crate::syntax::ast::Name;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node {
    pub op: Op,
    pub args: SmallVec<[Id; 4]>,
}

impl Node {
    pub fn new(op: Op, args: impl IntoIterator<Item = Id>) -> Node {
        Node { op, args: args.into_iter().collect() }
    }

    pub fn leaf(op: Op) -> Node {
        Node::new(op, [])
    }

    pub fn int(value: i64) -> Node {
        Node::leaf(Op::Const(Scalar::Int(value)))
    }

    /// The primitive that this applies, strict or fast, and its operands.
    pub fn applies(&self) -> Option<(Primitive, &[Id])> {
        if let Op::Apply(primitive, _) = self.op { Some((primitive, &self.args)) } else { None }
    }
}

/// The worst that evaluating a node can do, with all that it depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    Light,
    /// Takes time or memory.
    Heavy,
    /// It has a written loop, which may never end.
    Looping,
    /// Fails.
    Partial,
    Effect,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Info {
    pub ty: Type,
    pub free: Levels,
    pub weight: Weight,
}

impl Info {
    /// Trusts that the node is well typed; [`verify`](super::verify) checks that.
    pub fn of(node: &Node, info: impl Fn(Id) -> Info) -> Info {
        let own = match node.op {
            Op::Index(level) | Op::Carried(level, ..) => Levels::of(level),
            _ => Levels::NONE,
        };
        let (mut free, mut weight) = (own, own_weight(node.op));
        for (position, &arg) in node.args.iter().enumerate() {
            let arg = info(arg);
            let bound = node.op.binder().filter(|(_, body)| *body == position);
            free = free | bound.map_or(arg.free, |(level, _)| arg.free.without(level));
            weight = weight.max(arg.weight);
        }
        Info { ty: result_type(node, |id| info(id).ty), free, weight }
    }
}

fn own_weight(op: Op) -> Weight {
    match op {
        Op::Moment(_) => Weight::Effect,
        Op::Check(..) | Op::Call(_) => Weight::Partial,
        Op::Loop(..) => Weight::Looping,
        Op::Routine(routine) if routine.may_fail() => Weight::Partial,
        Op::Map(..) | Op::Set | Op::Pack | Op::Routine(_) => Weight::Heavy,
        _ => Weight::Light,
    }
}

fn result_type(node: &Node, type_of: impl Fn(Id) -> Type) -> Type {
    let operand = |k: usize| type_of(node.args[k]).value().expect("the operand is a value");
    Type::Value(match node.op {
        Op::Const(scalar) => Ty::scalar(scalar.kind()),
        Op::Blank(ty) | Op::Param(_, ty) | Op::Carried(_, _, ty) | Op::Out(_, ty) => ty,
        Op::Index(_) | Op::Extent(_) => Ty::INT,
        Op::Apply(primitive, _) => {
            let kind = operand(node.args.len() - 1).kind;
            Ty::scalar(primitive.result(kind).unwrap_or(kind))
        }
        Op::Get => operand(0).with_rank(operand(0).rank() - 1),
        Op::Set | Op::Named(..) | Op::Mark(_) | Op::Scale => operand(0),
        Op::Unknown(kind) => Ty::scalar(kind),
        Op::Pack => operand(0).with_rank(operand(0).rank() + 1),
        Op::Map(_, sinks) => match sinks.single() {
            Some(sink) => sink.result(operand(1)),
            None => return Type::Bundle,
        },
        Op::Routine(routine) => {
            let operands: Vec<Ty> = node.args.iter().filter_map(|&arg| type_of(arg).value()).collect();
            return routine.result(&operands).map_or(Type::Unit, Type::Value);
        }
        Op::If | Op::Then | Op::Let => return type_of(node.args[1]),
        Op::Loop(..) | Op::Bundle | Op::Call(_) => return Type::Bundle,
        Op::Unit | Op::Check(..) | Op::Moment(_) => return Type::Unit,
    })
}

/// [`Graph::ends`], for any store of nodes.
pub fn ends<'a>(id: Id, node: impl Fn(Id) -> &'a Node) -> Vec<Id> {
    let (mut pending, mut ends) = (vec![id], vec![]);
    while let Some(id) = pending.pop() {
        match node(id) {
            Node { op: Op::Then | Op::Let | Op::If, args } => pending.extend(args[1..].iter().rev()),
            _ => ends.push(id),
        }
    }
    ends
}

/// [`Graph::access`], for any store of nodes.
pub fn access<'a>(mut id: Id, node: impl Fn(Id) -> &'a Node) -> (Id, SmallVec<[Id; 4]>) {
    let mut indices = SmallVec::new();
    while let Node { op: Op::Get, args } = node(id) {
        indices.insert(0, args[1]);
        id = args[0];
    }
    (id, indices)
}

/// What messages and printing know of a node. It is no part of the node's identity.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Note {
    pub site: Option<SiteId>,
    /// The variable that held it.
    pub name: Option<Name>,
    /// A binder's loop variable.
    pub index: Option<Name>,
    /// An access that a rule has put where no check covers it.
    pub is_speculative: bool,
}

impl Note {
    /// This note, with its gaps filled from `other`.
    pub fn or(self, other: Note) -> Note {
        Note {
            site: self.site.or(other.site),
            name: self.name.or(other.name),
            index: self.index.or(other.index),
            is_speculative: self.is_speculative || other.is_speculative,
        }
    }
}

/// A node's operands have lower ids than it has.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    entries: Vec<(Node, Info, Note)>,
    ids: FxHashMap<Node, Id>,
}

impl Graph {
    pub fn add(&mut self, op: Op, args: impl IntoIterator<Item = Id>) -> Id {
        self.add_noted(Node::new(op, args), Note::default())
    }

    pub fn add_noted(&mut self, node: Node, note: Note) -> Id {
        if let Some(&id) = self.ids.get(&node) {
            self.annotate(id, note);
            return id;
        }
        let (id, info) = (Id::from(self.entries.len()), Info::of(&node, |arg| self.info(arg)));
        self.ids.insert(node.clone(), id);
        self.entries.push((node, info, note));
        id
    }

    pub fn constant(&mut self, scalar: Scalar) -> Id {
        self.add(Op::Const(scalar), [])
    }

    pub fn int(&mut self, value: i64) -> Id {
        self.constant(Scalar::Int(value))
    }

    pub fn apply(&mut self, primitive: Primitive, args: impl IntoIterator<Item = Id>) -> Id {
        self.add(Op::strict(primitive), args)
    }

    /// Int arithmetic that the compiler itself needs for indices and extents, written without the
    /// constant terms that no person would write.
    pub fn index_arithmetic(&mut self, primitive: Primitive, args: &[Id]) -> Id {
        if let Some(constants) = args.iter().map(|&arg| self.as_constant(arg)).collect::<Option<Vec<_>>>() {
            return self.constant(primitive.evaluate(&constants));
        }
        let known = |k: usize| self.as_int(*args.get(k)?);
        match (primitive, known(0), known(1)) {
            (Primitive::Add, Some(0), _) | (Primitive::Mul, Some(1), _) | (Primitive::Mul, _, Some(0)) => {
                args[1]
            }
            (Primitive::Add | Primitive::Sub, _, Some(0)) => args[0],
            (Primitive::Mul, _, Some(1)) | (Primitive::Mul, Some(0), _) => args[0],
            _ => self.apply(primitive, args.iter().copied()),
        }
    }

    /// Fills the gaps in a node's note.
    pub fn annotate(&mut self, id: Id, note: Note) {
        let old = &mut self.entries[usize::from(id)].2;
        *old = old.or(note);
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Forgets the nodes that were added since there were `len`.
    pub fn truncate(&mut self, len: usize) {
        self.entries.drain(len..).for_each(|(node, ..)| _ = self.ids.remove(&node));
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = Id> + use<> {
        (0..self.len()).map(Id::from)
    }

    pub fn info(&self, id: Id) -> Info {
        self.entries[usize::from(id)].1
    }

    pub fn note(&self, id: Id) -> Note {
        self.entries[usize::from(id)].2
    }

    /// The type of a node that has one value.
    pub fn ty(&self, id: Id) -> Ty {
        self.info(id).ty.value().expect("the node has one value")
    }

    pub fn mentions(&self, id: Id, level: Level) -> bool {
        self.info(id).free.contains(level)
    }

    pub fn as_constant(&self, id: Id) -> Option<Scalar> {
        if let Op::Const(scalar) = self[id].op { Some(scalar) } else { None }
    }

    pub fn as_int(&self, id: Id) -> Option<i64> {
        self.as_constant(id)?.as_int()
    }

    /// The value at the end of a chain of [`Op::Then`] and [`Op::Let`].
    pub fn chain_end(&self, mut id: Id) -> Id {
        while matches!(self[id].op, Op::Then | Op::Let) {
            id = self[id].args[1];
        }
        id
    }

    /// The values in which the paths through a tree of chains and `if`s end.
    pub fn ends(&self, id: Id) -> Vec<Id> {
        ends(id, |id| &self[id])
    }

    /// The types of a map's body, which is one value or a bundle that is written out.
    pub fn slot_types(&self, body: Id) -> Vec<Ty> {
        match self.info(body).ty {
            Type::Value(ty) => vec![ty],
            _ => self[self.chain_end(body)].args.iter().map(|&arg| self.ty(arg)).collect(),
        }
    }

    /// Splits `a[i][j]` into `a` and `[i, j]`.
    pub fn access(&self, id: Id) -> (Id, SmallVec<[Id; 4]>) {
        access(id, |id| &self[id])
    }
}

impl std::ops::Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.entries[usize::from(id)].0
    }
}

//! The IR as an egg language, and what is known of each class.

use egg::{Analysis, DidMerge, Language};

use super::range::Range;
use crate::ir::affine::Affine;
use crate::ir::{Id, Info, Node, Note, Op, Type};
use crate::runtime::{Scalar, Ty};

pub type EGraph = egg::EGraph<Node, Knowledge>;

impl Language for Node {
    type Discriminant = Op;

    fn discriminant(&self) -> Op {
        self.op
    }

    fn matches(&self, other: &Node) -> bool {
        self.op == other.op && self.args.len() == other.args.len()
    }

    fn children(&self) -> &[Id] {
        &self.args
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.args
    }
}

/// Holds for every value of the free variables, as every union does.
#[derive(Clone, Debug)]
pub struct Class {
    /// The levels that every member mentions, and the least weight of any.
    pub info: Info,
    pub constant: Option<Scalar>,
    pub range: Range,
    /// A cycle could narrow a range by one value at a time, so it may change only so often.
    narrowings: u8,
    /// For an int: its shortest sum, unless that is the class itself.
    pub affine: Option<Affine>,
    pub note: Note,
    /// For a map: its elements may be computed where they are read.
    pub is_fusible: bool,
}

#[derive(Default)]
pub struct Knowledge {
    /// The classes that have changed since this was last emptied.
    pub changed: Vec<Id>,
    /// Two classes that cannot be equal were merged, so some rule is wrong.
    pub is_contradicted: bool,
}

impl Analysis<Node> for Knowledge {
    type Data = Class;

    fn make(egraph: &mut EGraph, node: &Node, _: Id) -> Class {
        let info = Info::of(node, |arg| egraph[arg].data.info);
        let constant = if let Op::Const(scalar) = node.op { Some(scalar) } else { None };
        let affine =
            (info.ty == Type::Value(Ty::INT)).then(|| Affine::of(node, |arg| form(egraph, arg))).flatten();
        let range = Range::of(node, info.ty, |arg| egraph[arg].data.range);
        Class { info, constant, range, narrowings: 0, affine, note: Note::default(), is_fusible: false }
    }

    fn merge(&mut self, a: &mut Class, b: Class) -> DidMerge {
        let terms = |class: &Class| class.affine.as_ref().map_or(1, |form| form.terms.len());
        let known = |class: &Class| (class.info, class.constant, class.range, terms(class));
        let (before_a, before_b) = (known(a), known(&b));
        self.is_contradicted |=
            a.info.ty != b.info.ty || a.constant.zip(b.constant).is_some_and(|(a, b)| a != b);
        a.info = Info { free: a.info.free & b.info.free, weight: a.info.weight.min(b.info.weight), ..a.info };
        let range = if a.narrowings < 16 { a.range.meet(b.range) } else { a.range };
        (a.narrowings, a.range) = (a.narrowings + u8::from(range != a.range), range);
        (a.constant, a.note) = (a.constant.or(b.constant), a.note.or(b.note));
        if terms(&b) < terms(a) {
            a.affine = b.affine;
        }
        DidMerge(known(a) != before_a, known(a) != before_b)
    }

    fn modify(egraph: &mut EGraph, id: Id) {
        egraph.analysis.changed.push(id);
    }
}

/// An int class as a sum, over the classes that its atoms are in by now.
pub fn form(egraph: &EGraph, id: Id) -> Affine {
    let Some(form) = &egraph[id].data.affine else { return Affine::atom(egraph.find(id)) };
    if form.terms.iter().all(|&(atom, _)| egraph.find(atom) == atom) {
        return form.clone();
    }
    let start = Affine::constant(form.constant);
    let current = form
        .terms
        .iter()
        .try_fold(start, |sum, &(atom, factor)| sum.plus(factor, &Affine::atom(egraph.find(atom))));
    current.unwrap_or_else(|| Affine::atom(egraph.find(id)))
}

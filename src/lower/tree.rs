//! The language's values as trees, whose leaves are all that reaches the IR.
//!
//! One shape serves three stages: the leaves are types while inferring, nodes while lowering, and
//! run-time values in a session.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use itertools::Itertools;

use crate::runtime::template::{Hole, TemplateBuilder};
use crate::runtime::{Kind, Ty, Value};
use crate::syntax::ast::{Format, Function, Name};

#[derive(Clone, Debug)]
pub enum Tree<L> {
    /// A scalar, an array or a string.
    Leaf(L),
    /// `[]`, before anything has given it an element type.
    Empty,
    Tuple(Vec<Tree<L>>),
    /// In the order first written.
    Record(Vec<Name>, Vec<Tree<L>>),
    /// A function and the values that it captured.
    Function(Callable, Vec<Tree<L>>),
    /// A field of a loaded file that is no value, such as a column of text, and the error for using it.
    Unusable(Arc<str>),
}

pub type TypeTree = Tree<Ty>;
pub type Data = Tree<Value>;

#[derive(Clone, Debug)]
pub enum Callable {
    /// Whichever of the user's functions has this name at the time of the call.
    Named(Name),
    BuiltIn(Name),
    Lambda(Arc<Lambda>),
    /// A rule's `fn` variable, with the kind of its result. It captures a seed.
    Unknown(Kind),
}

#[derive(Debug)]
pub struct Lambda {
    pub function: Arc<Function>,
    pub captured: Vec<Name>,
    /// Written inside a `fast fn`.
    pub fast: bool,
}

impl PartialEq for Callable {
    fn eq(&self, other: &Callable) -> bool {
        match (self, other) {
            (Callable::Named(a), Callable::Named(b)) | (Callable::BuiltIn(a), Callable::BuiltIn(b)) => a == b,
            (Callable::Lambda(a), Callable::Lambda(b)) => {
                Arc::ptr_eq(&a.function, &b.function) && a.captured == b.captured
            }
            (Callable::Unknown(a), Callable::Unknown(b)) => a == b,
            _ => false,
        }
    }
}

impl fmt::Display for Callable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Callable::Named(name) | Callable::BuiltIn(name) => write!(f, "<function {name}>"),
            Callable::Lambda(_) | Callable::Unknown(_) => f.write_str("<lambda>"),
        }
    }
}

impl<L> Tree<L> {
    pub const UNIT: Tree<L> = Tree::Tuple(Vec::new());

    pub fn is_unit(&self) -> bool {
        matches!(self, Tree::Tuple(parts) if parts.is_empty())
    }

    pub fn parts(&self) -> &[Tree<L>] {
        match self {
            Tree::Leaf(_) | Tree::Empty | Tree::Unusable(_) => &[],
            Tree::Tuple(parts) | Tree::Record(_, parts) | Tree::Function(_, parts) => parts,
        }
    }

    /// The same kind of tree around other parts.
    pub fn with_parts<M>(&self, parts: Vec<Tree<M>>) -> Tree<M> {
        match self {
            Tree::Leaf(_) | Tree::Empty => Tree::Empty,
            Tree::Unusable(why) => Tree::Unusable(why.clone()),
            Tree::Tuple(_) => Tree::Tuple(parts),
            Tree::Record(names, _) => Tree::Record(names.clone(), parts),
            Tree::Function(callable, _) => Tree::Function(callable.clone(), parts),
        }
    }

    /// The parts of `other` in the order of this tree's, if the two have one structure at the top.
    pub fn align<'a, M>(&self, other: &'a Tree<M>) -> Option<Vec<&'a Tree<M>>> {
        match (self, other) {
            _ if self.parts().len() != other.parts().len() => None,
            (Tree::Record(names, _), Tree::Record(..)) => {
                names.iter().map(|&name| Some(&other.parts()[other.position(name)?])).collect()
            }
            (Tree::Function(a, _), Tree::Function(b, parts)) if a == b => Some(parts.iter().collect()),
            (Tree::Unusable(_), Tree::Unusable(_)) => Some(vec![]),
            (Tree::Tuple(_), Tree::Tuple(_)) | (Tree::Empty, Tree::Empty) => {
                Some(other.parts().iter().collect())
            }
            _ => None,
        }
    }

    /// Where a field is among the parts. A tuple's fields are named by number.
    pub fn position(&self, field: Name) -> Option<usize> {
        match self {
            Tree::Record(names, _) => names.iter().position(|&name| name == field),
            Tree::Tuple(parts) => field.as_str().parse().ok().filter(|&position| position < parts.len()),
            _ => None,
        }
    }

    pub fn try_map<M, E>(&self, f: &mut impl FnMut(&L) -> Result<M, E>) -> Result<Tree<M>, E> {
        match self {
            Tree::Leaf(leaf) => f(leaf).map(Tree::Leaf),
            _ => Ok(self.with_parts(self.parts().iter().map(|part| part.try_map(f)).try_collect()?)),
        }
    }

    pub fn map<M>(&self, mut f: impl FnMut(&L) -> M) -> Tree<M> {
        let Ok(tree) = self.try_map(&mut |leaf| Ok::<M, Infallible>(f(leaf)));
        tree
    }

    /// This tree and all inside it, parents first.
    pub fn subtrees(&self) -> impl Iterator<Item = &Tree<L>> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|tree| pending.extend(tree.parts().iter().rev())))
    }

    pub fn leaves(&self) -> impl Iterator<Item = &L> {
        self.subtrees().filter_map(|tree| if let Tree::Leaf(leaf) = tree { Some(leaf) } else { None })
    }

    /// How each leaf is reached from a variable that holds the tree: `p.w`, `t.0`.
    pub fn paths(&self, root: &str) -> Vec<String> {
        let below = |(position, part): (usize, &Tree<L>)| match self {
            Tree::Record(names, _) => part.paths(&format!("{root}.{}", names[position])),
            Tree::Function(Callable::Lambda(lambda), _) => part.paths(lambda.captured[position].as_str()),
            _ => part.paths(&format!("{root}.{position}")),
        };
        if let Tree::Leaf(_) = self {
            vec![root.into()]
        } else {
            self.parts().iter().enumerate().flat_map(below).collect()
        }
    }

    /// Writes the tree the way it is typed, with a hole for each leaf.
    pub fn spell(&self, text: &mut TemplateBuilder, hole: Hole) {
        match self {
            Tree::Leaf(_) => return text.hole(hole),
            Tree::Empty => return text.literal("[]"),
            Tree::Unusable(_) => return text.literal("<not numbers>"),
            Tree::Function(callable, _) => return text.literal(&callable.to_string()),
            Tree::Tuple(_) | Tree::Record(..) => text.literal("("),
        }
        for (position, part) in self.parts().iter().enumerate() {
            text.literal(if position > 0 { ", " } else { "" });
            if let Tree::Record(names, _) = self {
                text.literal(&format!("{} = ", names[position]));
            }
            part.spell(text, Hole { quoted: true, ..hole });
        }
        text.literal(if matches!(self, Tree::Tuple(parts) if parts.len() == 1) { ",)" } else { ")" });
    }

    /// The leaves for which [`spell`](Tree::spell) leaves holes: all but what functions captured.
    pub fn shown_leaves(&self) -> Vec<&L> {
        match self {
            Tree::Leaf(leaf) => vec![leaf],
            Tree::Function(..) => vec![],
            _ => self.parts().iter().flat_map(Tree::shown_leaves).collect(),
        }
    }

    /// The tree the way it is typed, with any text for a leaf.
    pub fn render(&self, hole: Hole, mut leaf: impl FnMut(&L, Hole) -> String) -> String {
        let (mut text, mut leaves) = (TemplateBuilder::default(), self.shown_leaves().into_iter());
        self.spell(&mut text, hole);
        text.finish().render(str::to_string, |hole| leaf(leaves.next().expect("a leaf for each hole"), hole))
    }
}

impl TypeTree {
    /// The type that values of either type take where paths meet.
    pub fn join(&self, other: &TypeTree) -> Option<TypeTree> {
        match (self, other) {
            (Tree::Leaf(a), Tree::Leaf(b)) if a == b => Some(self.clone()),
            (Tree::Leaf(a), Tree::Leaf(b)) => (a.rank == b.rank && a.kind.is_number() && b.kind.is_number())
                .then(|| Tree::Leaf(Ty::FLOAT.with_rank(a.rank()))),
            (Tree::Empty, Tree::Leaf(ty)) | (Tree::Leaf(ty), Tree::Empty) => {
                (ty.is_array() && ty.kind != Kind::Byte).then_some(Tree::Leaf(*ty))
            }
            _ => {
                let parts = self.parts().iter().zip(self.align(other)?).map(|(a, b)| a.join(b));
                Some(self.with_parts(parts.collect::<Option<_>>()?))
            }
        }
    }
}

/// The order of a record's fields counts, since it is the order of the leaves.
impl PartialEq for TypeTree {
    fn eq(&self, other: &TypeTree) -> bool {
        match (self, other) {
            (Tree::Leaf(a), Tree::Leaf(b)) => a == b,
            (Tree::Record(a, _), Tree::Record(b, _)) if a != b => false,
            _ => self.align(other).is_some() && self.parts() == other.parts(),
        }
    }
}

impl fmt::Display for TypeTree {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = self.render(Hole::default(), |ty, _| ty.to_string());
        match text.char_indices().nth(200) {
            Some((cut, _)) => write!(f, "{}..", &text[..cut]),
            None => f.write_str(&text),
        }
    }
}

/// The way `print` writes it.
impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = TemplateBuilder::default();
        self.spell(&mut text, Hole { format: Format::default(), quoted: false });
        let values: Vec<Value> = self.shown_leaves().into_iter().cloned().collect();
        write!(f, "{}", text.finish().filled(&values))
    }
}

//! The types that a function is compiled for.

use std::fmt;

use itertools::Itertools;

use super::misuse;
use crate::diagnostic::Result;
use crate::lower::{Data, Tree, TypeTree};
use crate::runtime::{Kind, MAX_RANK, Ty};
use crate::session::queries::example;
use crate::syntax::ast::Name;

/// The type of a [`Value`](super::Value). An array's rank is part of it, and its extents are not.
///
/// ```
/// use whisk::Type;
///
/// let layer = Type::record([("w", Type::floats(2)), ("b", Type::FLOAT)]);
/// assert_eq!(layer.to_string(), "(w = float[,], b = float)");
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Type(pub(super) TypeTree);

impl Type {
    pub const BOOL: Type = Type(Tree::Leaf(Ty::BOOL));
    pub const INT: Type = Type(Tree::Leaf(Ty::INT));
    pub const FLOAT: Type = Type(Tree::Leaf(Ty::FLOAT));
    pub const STRING: Type = Type(Tree::Leaf(Ty::TEXT));

    /// An array with this many axes: `floats(1)` is `float[]`.
    pub const fn floats(rank: u8) -> Type {
        Type(Tree::Leaf(Ty { kind: Kind::Float, rank }))
    }

    pub const fn ints(rank: u8) -> Type {
        Type(Tree::Leaf(Ty { kind: Kind::Int, rank }))
    }

    pub const fn bools(rank: u8) -> Type {
        Type(Tree::Leaf(Ty { kind: Kind::Bool, rank }))
    }

    pub fn tuple(parts: impl IntoIterator<Item = Type>) -> Type {
        Type(Tree::Tuple(parts.into_iter().map(|part| part.0).collect()))
    }

    pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Type)>) -> Type {
        let (names, parts) = fields.into_iter().map(|(name, part)| (Name::from(name), part.0)).unzip();
        Type(Tree::Record(names, parts))
    }

    /// Refuses what the constructors can say and the language cannot.
    pub(super) fn validate(&self) -> Result<()> {
        self.0.subtrees().try_for_each(|part| match part {
            Tree::Leaf(ty) if ty.rank() > MAX_RANK => {
                Err(misuse(format!("an array has at most {MAX_RANK} axes, and {ty} has {}", ty.rank)))
            }
            Tree::Record(names, _) if !names.iter().all_unique() => {
                Err(misuse(format!("{part} has two fields of one name")))
            }
            _ => Ok(()),
        })
    }

    /// Some value of this type, which is all that lowering needs.
    pub(super) fn example(&self) -> Result<Data> {
        self.validate()?;
        self.0.try_map(&mut |&ty| example(ty))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

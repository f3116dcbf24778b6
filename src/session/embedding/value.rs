//! The language's values in Rust, and their way to and from the leaves that compiled code handles.

use std::borrow::Cow;
use std::fmt;

use super::{Type, misuse};
use crate::diagnostic::{Error, Result};
use crate::lower::{Data, Tree, TypeTree};
use crate::runtime::{self, Kind, Loan, Number, Scalar, View};

pub(super) type Loans<'a> = smallvec::SmallVec<[Loan<'a>; 8]>;

/// An argument or a result. One that is made from a slice borrows it; a result is `Value<'static>`.
///
/// ```
/// use whisk::Value;
///
/// let weights = vec![0.5, 2.0];
/// let layer = Value::Record(vec![("w", (&weights).into()), ("b", 1.0.into())]);
/// assert_eq!(layer.to_string(), "(w = [0.5, 2.0], b = 1.0)");
/// assert_eq!(layer.field("w")?.floats()?, weights);
/// assert!(layer.field("b")?.int().is_err());
/// # Ok::<(), whisk::Error>(())
/// ```
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Cow<'a, str>),
    Array(View<'a>),
    Tuple(Vec<Value<'a>>),
    Record(Vec<(&'a str, Value<'a>)>),
}

/// Each accessor fails if the value has another type.
impl<'a> Value<'a> {
    pub fn bool(&self) -> Result<bool> {
        if let Value::Bool(b) = self { Ok(*b) } else { Err(self.is_not("a bool")) }
    }

    pub fn int(&self) -> Result<i64> {
        if let Value::Int(i) = self { Ok(*i) } else { Err(self.is_not("an int")) }
    }

    pub fn float(&self) -> Result<f64> {
        if let Value::Float(x) = self { Ok(*x) } else { Err(self.is_not("a float")) }
    }

    pub fn string(&self) -> Result<&str> {
        if let Value::String(text) = self { Ok(text) } else { Err(self.is_not("a string")) }
    }

    pub fn array(&self) -> Result<&View<'a>> {
        if let Value::Array(view) = self { Ok(view) } else { Err(self.is_not("an array")) }
    }

    /// An array's elements, in row-major order.
    pub fn floats(&self) -> Result<&[f64]> {
        self.array()?.elements().ok_or_else(|| self.is_not("an array of floats"))
    }

    pub fn ints(&self) -> Result<&[i64]> {
        self.array()?.elements().ok_or_else(|| self.is_not("an array of ints"))
    }

    pub fn bools(&self) -> Result<&[bool]> {
        self.array()?.elements().ok_or_else(|| self.is_not("an array of bools"))
    }

    /// The parts of a tuple of `N`.
    pub fn tuple<const N: usize>(&self) -> Result<&[Value<'a>; N]> {
        let parts = if let Value::Tuple(parts) = self { parts.as_array() } else { None };
        parts.ok_or_else(|| self.is_not(&format!("a tuple of {N}")))
    }

    pub fn field(&self, name: &str) -> Result<&Value<'a>> {
        self.find(name).ok_or_else(|| misuse(format!("{} has no field `{name}`", self.ty())))
    }

    pub fn ty(&self) -> Type {
        match self {
            Value::Bool(_) => Type::BOOL,
            Value::Int(_) => Type::INT,
            Value::Float(_) => Type::FLOAT,
            Value::String(_) => Type::STRING,
            Value::Array(view) => Type(Tree::Leaf(view.ty())),
            Value::Tuple(parts) => Type::tuple(parts.iter().map(Value::ty)),
            Value::Record(fields) => Type::record(fields.iter().map(|(name, value)| (*name, value.ty()))),
        }
    }

    fn find(&self, wanted: &str) -> Option<&Value<'a>> {
        let Value::Record(fields) = self else { return None };
        fields.iter().find_map(|(name, value)| (*name == wanted).then_some(value))
    }

    fn is_not(&self, wanted: &str) -> Error {
        misuse(format!("the value is {}, not {wanted}", self.ty()))
    }
}

impl Value<'_> {
    /// Adds the leaves in the order of `ty`'s, and tells whether the value has that type.
    pub(super) fn lend<'a>(&'a self, ty: &TypeTree, leaves: &mut Loans<'a>) -> bool {
        let leaf = match (self, ty) {
            (Value::Bool(b), _) => Loan::Scalar(Scalar::Bool(*b)),
            (Value::Int(i), _) => Loan::Scalar(Scalar::Int(*i)),
            (Value::Float(x), _) => Loan::Scalar(Scalar::Float(*x)),
            (Value::String(text), _) => Loan::Text(text),
            (Value::Array(view), _) => view.lend(),
            (Value::Tuple(parts), Tree::Tuple(types)) if parts.len() == types.len() => {
                return parts.iter().zip(types).all(|(part, ty)| part.lend(ty, leaves));
            }
            (Value::Record(fields), Tree::Record(names, types)) if fields.len() == types.len() => {
                let mut wanted = names.iter().map(|name| self.find(name.as_str())).zip(types);
                return wanted.all(|(field, ty)| field.is_some_and(|field| field.lend(ty, leaves)));
            }
            _ => return false,
        };
        leaves.push(leaf);
        matches!(ty, Tree::Leaf(ty) if *ty == leaf.ty())
    }

    /// A value of type `ty` from its leaves, which borrows nothing even if they do.
    pub(super) fn from_leaves(
        ty: &TypeTree,
        leaves: &mut impl Iterator<Item = runtime::Value>,
    ) -> Result<Value<'static>> {
        let parts = |leaves: &mut _| -> Result<Vec<_>> {
            ty.parts().iter().map(|part| Value::from_leaves(part, leaves)).collect()
        };
        Ok(match ty {
            Tree::Leaf(_) => Value::from_leaf(leaves.next().expect("a value for each leaf"))?,
            Tree::Empty => View::vector::<f64>(&[]).into(),
            Tree::Tuple(_) => Value::Tuple(parts(leaves)?),
            Tree::Record(names, _) => {
                Value::Record(names.iter().map(|name| name.as_str()).zip(parts(leaves)?).collect())
            }
            Tree::Function(..) => return Err(misuse(format!("{ty} has no value in Rust"))),
            Tree::Unusable(why) => return Err(Error::new(&**why)),
        })
    }

    fn from_leaf(leaf: runtime::Value) -> Result<Value<'static>> {
        Ok(match leaf {
            runtime::Value::Scalar(Scalar::Bool(b)) => b.into(),
            runtime::Value::Scalar(Scalar::Int(i)) => i.into(),
            runtime::Value::Scalar(Scalar::Float(x)) => x.into(),
            runtime::Value::Array(text) if text.kind() == Kind::Byte => text.as_text().into_owned().into(),
            runtime::Value::Array(array) => View::owning(array)?.into(),
        })
    }

    pub(super) fn from_data(data: &Data) -> Result<Value<'static>> {
        Value::from_leaves(&data.map(runtime::Value::ty), &mut data.leaves().cloned())
    }

    /// The value as a session keeps it, which borrows nothing.
    pub(super) fn to_data(&self) -> Result<Data> {
        let (ty, mut leaves) = (self.ty(), Loans::new());
        ty.validate()?;
        self.lend(&ty.0, &mut leaves);
        let mut leaves = leaves.into_iter();
        ty.0.try_map(&mut |_| match leaves.next().expect("a value has its own type").to_value() {
            runtime::Value::Array(array) => Ok(array.into_owned()?.into()),
            scalar => Ok(scalar),
        })
    }
}

/// The way `print` writes it.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.to_data() {
            Ok(data) => data.fmt(f),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),*) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Value<'a> {
                Value::$variant(value.into())
            }
        }
    )*};
}

conversions!(bool => Bool, i64 => Int, f64 => Float, &'a str => String, String => String, View<'a> => Array);

impl<'a, T: Number> From<&'a [T]> for Value<'a> {
    fn from(elements: &'a [T]) -> Value<'a> {
        View::vector(elements).into()
    }
}

impl<'a, T: Number, const N: usize> From<&'a [T; N]> for Value<'a> {
    fn from(elements: &'a [T; N]) -> Value<'a> {
        View::vector(elements).into()
    }
}

impl<'a, T: Number> From<&'a Vec<T>> for Value<'a> {
    fn from(elements: &'a Vec<T>) -> Value<'a> {
        View::vector(elements).into()
    }
}

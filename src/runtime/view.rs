//! Arrays as Rust programs see them: row-major, and perhaps lying in a slice of the caller's.

use std::marker::PhantomData;

use super::{Array, Kind, MAX_ELEMENTS, MAX_RANK, Scalar, Ty, Value};
use crate::diagnostic::{Cause, Error, Result};

/// A Rust type that an array can hold: `f64`, `i64` or `bool`.
pub trait Number: Copy + Sync + sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        /// The kind whose elements have this type's layout.
        const KIND: super::Kind;
    }
}

macro_rules! numbers {
    ($($number:ty => $kind:ident),*) => {$(
        impl Number for $number {}
        impl sealed::Sealed for $number {
            const KIND: Kind = Kind::$kind;
        }
    )*};
}

numbers!(f64 => Float, i64 => Int, bool => Bool);

/// An array in row-major order, which borrows a slice or shares the memory of a result.
/// Cloning it copies no element.
///
/// ```
/// let matrix = whisk::View::new(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3])?;
/// assert_eq!(matrix.shape(), [2, 3]);
/// assert_eq!(matrix.elements::<f64>().map(|elements| elements[3]), Some(4.0));
/// assert_eq!(matrix.elements::<i64>(), None);
/// # Ok::<(), whisk::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct View<'a>(Array, PhantomData<&'a [u8]>);

impl<'a> View<'a> {
    /// Fails unless the shape has from 1 to 8 axes and as many elements as the slice.
    pub fn new<T: Number>(elements: &'a [T], shape: &[usize]) -> Result<View<'a>> {
        let bound = shape.iter().try_fold(1, |size: usize, &extent| size.checked_mul(extent.max(1)));
        let is_possible = (1..=MAX_RANK).contains(&shape.len()) && bound.is_some_and(|n| n <= MAX_ELEMENTS);
        if !is_possible || shape.iter().product::<usize>() != elements.len() {
            let (count, shape) = (elements.len(), Array::shape_text(shape));
            return Err(Error::of(Cause::Usage, format!("{count} elements cannot take the shape {shape}")));
        }
        // SAFETY: the slice has these elements, and the view cannot outlive it.
        Ok(View(unsafe { Array::borrowed(T::KIND, shape, elements.as_ptr().cast()) }, PhantomData))
    }

    pub fn vector<T: Number>(elements: &'a [T]) -> View<'a> {
        // SAFETY: as in `new`.
        View(unsafe { Array::borrowed(T::KIND, &[elements.len()], elements.as_ptr().cast()) }, PhantomData)
    }

    pub fn shape(&self) -> &[usize] {
        self.0.extents()
    }

    /// The elements, or `None` if they are of another type.
    pub fn elements<T: Number>(&self) -> Option<&[T]> {
        let elements = || match self.0.size() {
            0 => &[][..],
            // SAFETY: the array is row-major and of `T`'s kind, and a stored bool is 0 or 1.
            size => unsafe { std::slice::from_raw_parts(self.0.first_byte().cast(), size) },
        };
        (self.0.kind() == T::KIND).then(elements)
    }

    /// Copies the elements if they are borrowed or scattered.
    pub(crate) fn owning(array: Array) -> Result<View<'static>> {
        let array = array.into_owned()?;
        let array = if array.is_row_major() { array } else { array.row_major()?.into_owned() };
        Ok(View(array, PhantomData))
    }

    pub(crate) fn ty(&self) -> Ty {
        self.0.ty()
    }

    pub(crate) fn lend(&self) -> Loan<'_> {
        Loan::Array(&self.0)
    }
}

/// An argument, for the length of a call. Any array that outlives that goes through [`Array::into_owned`].
#[derive(Clone, Copy)]
pub(crate) enum Loan<'a> {
    Scalar(Scalar),
    Array(&'a Array),
    Text(&'a str),
}

impl<'a> Loan<'a> {
    pub fn of(value: &'a Value) -> Loan<'a> {
        match value {
            Value::Scalar(scalar) => Loan::Scalar(*scalar),
            Value::Array(array) => Loan::Array(array),
        }
    }

    pub fn ty(self) -> Ty {
        match self {
            Loan::Scalar(scalar) => Ty::scalar(scalar.kind()),
            Loan::Array(array) => array.ty(),
            Loan::Text(_) => Ty::TEXT,
        }
    }

    /// A value that may still borrow.
    pub fn to_value(self) -> Value {
        match self {
            Loan::Scalar(scalar) => scalar.into(),
            Loan::Array(array) => array.clone().into(),
            // SAFETY: the string has these bytes, and outlives the call.
            Loan::Text(text) => unsafe { Array::borrowed(Kind::Byte, &[text.len()], text.as_ptr()) }.into(),
        }
    }

    /// Writes the words that compiled code takes.
    pub fn write(self, words: &mut [u64]) {
        match self {
            Loan::Scalar(scalar) => words[0] = scalar.to_bits(),
            Loan::Array(array) => array.share_words(words),
            Loan::Text(_) => self.to_value().array().share_words(words),
        }
    }
}

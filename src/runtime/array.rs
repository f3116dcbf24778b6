//! Arrays: strided views of a shared buffer, copied when one that is shared is written.

mod patch;

use std::borrow::Cow;

use itertools::Itertools;
use smallvec::SmallVec;

use super::threads::in_parts;
use super::{Buffer, Kind, Scalar, Ty};
use crate::diagnostic::{Error, Result};

pub const MAX_RANK: usize = 8;

/// No extent and no product of extents exceeds this, so index arithmetic cannot overflow.
pub const MAX_ELEMENTS: usize = 1 << 56;

pub type Extents = SmallVec<[usize; 4]>;
type Strides = SmallVec<[isize; 4]>;

/// A Rust type that has the layout of some [`Kind`], with every bit pattern valid.
/// Bools are stored as the bytes 0 and 1.
pub trait Element: Copy + Send + Sync + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for u8 {}
    impl Sealed for i64 {}
    impl Sealed for f64 {}
}

impl Element for u8 {}
impl Element for i64 {}
impl Element for f64 {}

/// Every index within the extents addresses an element inside the buffer.
#[derive(Clone, Debug)]
pub struct Array {
    /// `None` if there is no element, or if they are [borrowed](Array::borrowed).
    buffer: Option<Buffer>,
    data: *mut u8,
    kind: Kind,
    extents: Extents,
    /// In elements.
    strides: Strides,
}

// SAFETY: `data` points into `buffer`, and is written only while that is not shared.
unsafe impl Send for Array {}
// SAFETY: as above.
unsafe impl Sync for Array {}

impl Array {
    pub fn zeros(kind: Kind, extents: &[usize]) -> Result<Array> {
        let value = Scalar::zero(if kind == Kind::Byte { Kind::Bool } else { kind });
        Ok(Array { kind, ..Array::filled(value, extents)? })
    }

    pub fn filled(value: Scalar, extents: &[usize]) -> Result<Array> {
        let array = Array::unfilled(value.kind(), extents, 1)?;
        // SAFETY: the buffer is new, and has room for the elements.
        unsafe { fill(array.data, array.size(), value) };
        Ok(array)
    }

    /// The first two words of a new row-major array, for compiled code, which knows the others.
    #[inline]
    pub(crate) fn storage(kind: Kind, extents: &[usize], value: Option<Scalar>) -> Result<[u64; 2]> {
        let buffer = Array::buffer_for(kind, extents, 1)?;
        let data = buffer.data();
        // SAFETY: the buffer is new and has room for the elements, and it is one pointer.
        unsafe {
            value.into_iter().for_each(|value| fill(data, extents.iter().product(), value));
            Ok([std::mem::transmute::<Buffer, *mut u8>(buffer) as u64, data as u64])
        }
    }

    pub fn from_slice<T: Element>(kind: Kind, extents: &[usize], elements: &[T]) -> Result<Array> {
        let mut array = Array::unfilled(kind, extents, 1)?;
        array.elements_mut()?.copy_from_slice(elements);
        Ok(array)
    }

    /// A row-major array on memory that is not its own. Having no buffer, it is copied before a write.
    ///
    /// # Safety
    /// `data` holds these elements for as long as the array, or any clone or view of it, is in use.
    pub(super) unsafe fn borrowed(kind: Kind, extents: &[usize], data: *const u8) -> Array {
        let (extents, strides) = (extents.into(), row_major(extents));
        Array { buffer: None, data: data.cast_mut(), kind, extents, strides }
    }

    /// This array, or a copy if its elements are borrowed.
    pub(crate) fn into_owned(self) -> Result<Array> {
        if self.buffer.is_none() { self.copy() } else { Ok(self) }
    }

    pub(super) fn first_byte(&self) -> *const u8 {
        self.data
    }

    pub fn text(text: &str) -> Result<Array> {
        Array::from_slice(Kind::Byte, &[text.len()], text.as_bytes())
    }

    /// A row-major array that the caller fills before anyone reads it, with room for `growth`
    /// times its size.
    pub(crate) fn unfilled(kind: Kind, extents: &[usize], growth: usize) -> Result<Array> {
        let buffer = Array::buffer_for(kind, extents, growth)?;
        let (data, strides) = (buffer.data(), row_major(extents));
        Ok(Array { buffer: Some(buffer), data, kind, extents: extents.into(), strides })
    }

    /// `shape(a)`, as it prints.
    pub fn shape_text(extents: &[impl std::fmt::Display]) -> String {
        format!("({}{})", extents.iter().join(", "), if extents.len() == 1 { "," } else { "" })
    }

    /// Storage for `growth` times these extents.
    fn buffer_for(kind: Kind, extents: &[usize], growth: usize) -> Result<Buffer> {
        let bound = extents.iter().try_fold(1, |size: usize, &extent| size.checked_mul(extent.max(1)));
        let bytes = || extents.iter().product::<usize>() * kind.size() * growth;
        bound.filter(|&bound| bound <= MAX_ELEMENTS).and_then(|_| Buffer::new(bytes())).ok_or_else(|| {
            Error::new(format!("an array of {} elements is too large for memory", extents.iter().join(" × ")))
        })
    }

    pub fn ty(&self) -> Ty {
        Ty::scalar(self.kind).with_rank(self.extents.len())
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn extents(&self) -> &[usize] {
        &self.extents
    }

    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    pub fn size(&self) -> usize {
        self.extents.iter().product()
    }

    /// The address of the first element.
    pub(super) fn data<T: Element>(&self) -> *const T {
        assert_eq!(size_of::<T>(), self.kind.size());
        self.data.cast()
    }

    pub fn is_row_major(&self) -> bool {
        let follows = |size: isize, (&extent, &stride): (&usize, &isize)| {
            (stride == size).then(|| size * extent as isize)
        };
        self.extents.iter().zip(&self.strides).rev().try_fold(1, follows).is_some() || self.size() == 0
    }

    fn is_writable(&self) -> bool {
        self.buffer.as_ref().is_some_and(Buffer::is_unique) && self.size() > 0 && self.is_row_major()
    }

    /// This array, or a copy if that is needed to have its elements side by side in row-major order.
    pub fn row_major(&self) -> Result<Cow<'_, Array>> {
        Ok(if self.is_row_major() { Cow::Borrowed(self) } else { Cow::Owned(self.copy()?) })
    }

    /// The elements, if they lie side by side in row-major order.
    pub fn elements<T: Element>(&self) -> Option<&[T]> {
        match self.size() {
            0 => Some(&[]),
            // SAFETY: a row-major array's elements are exactly these.
            size => self.is_row_major().then(|| unsafe { std::slice::from_raw_parts(self.data(), size) }),
        }
    }

    /// The elements in row-major order, after copying them if they are shared or scattered.
    pub fn elements_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        self.make_writable()?;
        // SAFETY: the array is row-major, and holds the only reference to its buffer.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.data::<T>().cast_mut(), self.size()) })
    }

    /// The memory of a row-major array.
    pub(crate) fn bytes(&self) -> &[u8] {
        assert!(self.is_row_major());
        match self.size() {
            0 => &[],
            // SAFETY: a row-major array's elements are exactly these.
            size => unsafe { std::slice::from_raw_parts(self.data, size * self.kind.size()) },
        }
    }

    /// The memory of a row-major array, as elements of any type, whoever else refers to it.
    ///
    /// # Safety
    /// The caller may write the array, and nothing else reads it meanwhile.
    pub(crate) unsafe fn in_place<T: Element>(&mut self) -> &mut [T] {
        match self.bytes().len() / size_of::<T>() {
            0 => &mut [],
            // SAFETY: by the contract.
            length => unsafe { std::slice::from_raw_parts_mut(self.data.cast(), length) },
        }
    }

    pub fn make_writable(&mut self) -> Result<()> {
        if !self.is_writable() {
            *self = self.copy()?;
        }
        Ok(())
    }

    pub fn as_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.elements().expect("strings are never strided"))
    }

    fn address(&self, index: &[i64]) -> Option<*mut u8> {
        let mut offset = 0;
        for ((&i, &extent), &stride) in index.iter().zip(&self.extents).zip(&self.strides) {
            offset += (usize::try_from(i).ok().filter(|&i| i < extent)? as isize) * stride;
        }
        Some(self.data.wrapping_offset(offset * self.kind.size() as isize))
    }

    /// The element at a full index, or `None` if that is out of bounds.
    pub fn get(&self, index: &[i64]) -> Option<Scalar> {
        assert_eq!(index.len(), self.extents.len());
        let address = self.address(index)?;
        // SAFETY: the index is within the extents.
        let bits = unsafe {
            if self.kind.size() == 1 { address.read().into() } else { address.cast::<u64>().read() }
        };
        Some(Scalar::from_bits(self.kind, bits))
    }

    /// Replaces the element at a full index; does nothing if that is out of bounds.
    pub fn set(&mut self, index: &[i64], value: Scalar) -> Result<()> {
        assert_eq!((index.len(), value.kind()), (self.extents.len(), self.kind));
        self.make_writable()?;
        // SAFETY: the index is within the extents, and the buffer is not shared.
        match self.address(index) {
            Some(address) if self.kind.size() == 1 => unsafe { address.write(value.to_bits() as u8) },
            Some(address) => unsafe { address.cast::<u64>().write(value.to_bits()) },
            None => {}
        }
        Ok(())
    }

    /// Replaces a row; does nothing if there is no such row of this shape.
    pub fn set_row(&mut self, position: usize, row: &Array) -> Result<()> {
        if position < self.extents[0] && self.kind == row.kind && self.extents[1..] == row.extents[..] {
            self.make_writable()?;
            // SAFETY: the row lies within this array, whose buffer `row` does not share.
            unsafe { row.copy_to(self.data.add(position * row.size() * self.kind.size())) };
        }
        Ok(())
    }

    /// A view of the sub-array at a partial index, or `None` if that is out of bounds.
    pub fn row(&self, index: &[i64]) -> Option<Array> {
        assert!(index.len() < self.extents.len());
        let (extents, strides) = (self.extents[index.len()..].into(), self.strides[index.len()..].into());
        Some(Array {
            buffer: self.buffer.clone(),
            data: self.address(index)?,
            kind: self.kind,
            extents,
            strides,
        })
    }

    /// A view with the axes in reverse order.
    pub fn transposed(mut self) -> Array {
        self.extents.reverse();
        self.strides.reverse();
        self
    }

    /// The same elements under other extents, or `None` if their number differs.
    pub fn reshaped(self, extents: &[usize]) -> Result<Option<Array>> {
        if extents.contains(&0) {
            return Ok(Some(Array::zeros(self.kind, extents)?).filter(|_| self.size() == 0));
        }
        if extents.iter().try_fold(1, |size: usize, &extent| size.checked_mul(extent)) != Some(self.size()) {
            return Ok(None);
        }
        let array = if self.is_row_major() { self } else { self.copy()? };
        Ok(Some(Array { extents: extents.into(), strides: row_major(extents), ..array }))
    }

    /// Adds the rows of `tail`, in place if there is room; `None` if the rows differ in shape.
    /// An array whose extents are all 0, such as `[]`, has no shape of rows yet.
    pub fn appended(self, tail: &Array) -> Result<Option<Array>> {
        let is_blank = |array: &Array| array.extents.iter().all(|&extent| extent == 0);
        if is_blank(tail) || is_blank(&self) {
            return Ok(Some(if is_blank(tail) { self } else { tail.copy()? }));
        }
        if self.kind != tail.kind || self.extents[1..] != tail.extents[1..] {
            return Ok(None);
        }
        let mut extents = self.extents.clone();
        extents[0] += tail.extents[0];
        // Spare room is worth having only for an array that may go on growing by this much.
        let growth = if tail.size() < self.size() / 2 { 2 } else { 1 };
        self.extended(tail, extents, growth).map(Some)
    }

    /// A vector with the elements of `tail` added. If it has to grow, it makes room for `rounds` such tails.
    pub fn taped(self, tail: &Array, rounds: usize) -> Result<Array> {
        /// The tails to come may be smaller, so no more elements than this are reserved on a guess.
        const MOST_RESERVED: usize = 1 << 27;
        assert_eq!((self.kind, self.extents.len()), (tail.kind, 1));
        let length = self.size() + tail.size();
        let wanted = self.size() + tail.size().saturating_mul(rounds).min(MOST_RESERVED);
        self.extended(tail, smallvec::smallvec![length], wanted.div_ceil(length.max(1)).max(2))
    }

    /// The array with these extents that has the elements of this one and then those of `tail`.
    fn extended(mut self, tail: &Array, extents: Extents, growth: usize) -> Result<Array> {
        let used = self.size() * self.kind.size();
        let room = self
            .buffer
            .as_ref()
            .map_or(0, |b| (b.data().addr() + b.capacity()).saturating_sub(self.data.addr()));
        if !self.is_writable() || room < used + tail.size() * self.kind.size() {
            let grown = Array::unfilled(self.kind, &extents, growth)?;
            // SAFETY: the new buffer has room for both parts.
            unsafe { self.copy_to(grown.data) };
            self = grown;
        }
        // SAFETY: there is room after the `used` bytes, in a buffer that `tail` does not share.
        unsafe { tail.copy_to(self.data.add(used)) };
        Ok(Array { strides: row_major(&extents), extents, ..self })
    }

    pub(crate) fn copy(&self) -> Result<Array> {
        let copy = Array::unfilled(self.kind, &self.extents, 1)?;
        // SAFETY: the new buffer has room for every element.
        unsafe { self.copy_to(copy.data) };
        Ok(copy)
    }

    /// # Safety
    /// `target` has room for every element, and lies outside this array's buffer.
    unsafe fn copy_to(&self, target: *mut u8) {
        // SAFETY: the extents and strides are this array's own.
        match (self.size(), self.kind.size()) {
            (0, _) => {}
            (size, width) if self.is_row_major() => {
                let (source, target) =
                    (self.bytes(), unsafe { std::slice::from_raw_parts_mut(target, size * width) });
                in_parts(target, |start, part| part.copy_from_slice(&source[start..][..part.len()]));
            }
            (_, 1) => _ = unsafe { gather::<u8>(self.data(), &self.extents, &self.strides, target) },
            _ => _ = unsafe { gather::<i64>(self.data(), &self.extents, &self.strides, target.cast()) },
        }
    }

    /// How many words stand for an array in compiled code: buffer, data, extents, strides.
    pub(crate) fn word_count(rank: usize) -> usize {
        2 + 2 * rank
    }

    /// Hands this reference over to compiled code.
    pub(crate) fn into_words(mut self, words: &mut [u64]) {
        let buffer = self.buffer.take();
        self.write_words(buffer, words);
    }

    /// Hands a new reference over to compiled code.
    pub(super) fn share_words(&self, words: &mut [u64]) {
        self.write_words(self.buffer.clone(), words);
    }

    /// Shows this array to compiled code that will not release it.
    pub(crate) fn lend_words(&self, words: &mut [u64]) {
        self.write_words(None, words);
    }

    #[inline]
    fn write_words(&self, buffer: Option<Buffer>, words: &mut [u64]) {
        // SAFETY: `Option<Buffer>` is a pointer that may be null.
        words[0] = unsafe { std::mem::transmute::<Option<Buffer>, *mut u8>(buffer) } as u64;
        words[1] = self.data as u64;
        let axes = self.extents.iter().map(|&e| e as u64).chain(self.strides.iter().map(|&s| s as u64));
        words[2..].iter_mut().zip(axes).for_each(|(word, value)| *word = value);
    }

    /// Takes a reference over from compiled code.
    ///
    /// # Safety
    /// The words describe a live array of this type, whose counted reference the caller gives up.
    pub(crate) unsafe fn from_words(ty: Ty, words: &[u64]) -> Array {
        let (extents, strides) = words[2..Array::word_count(ty.rank())].split_at(ty.rank());
        Array {
            // SAFETY: by the contract, this is null or a counted reference.
            buffer: unsafe { std::mem::transmute::<*mut u8, Option<Buffer>>(words[0] as *mut u8) },
            data: words[1] as *mut u8,
            kind: ty.kind,
            extents: extents.iter().map(|&e| e as usize).collect(),
            strides: strides.iter().map(|&s| s as isize).collect(),
        }
    }
}

/// # Safety
/// `data` has room for `count` such values, and nothing else refers to it.
unsafe fn fill(data: *mut u8, count: usize, value: Scalar) {
    // SAFETY: by the contract.
    match value {
        Scalar::Bool(b) => unsafe { data.write_bytes(b.into(), count) },
        _ => in_parts(unsafe { std::slice::from_raw_parts_mut(data.cast(), count) }, |_, part| {
            part.fill(value.to_bits())
        }),
    }
}

#[inline]
fn row_major(extents: &[usize]) -> Strides {
    let mut strides = [1; MAX_RANK];
    for axis in (1..extents.len()).rev() {
        strides[axis - 1] = strides[axis] * extents[axis] as isize;
    }
    Strides::from_slice(&strides[..extents.len()])
}

/// Copies a strided array to `target` in row-major order, and returns the end of what it wrote.
///
/// # Safety
/// `source`, `extents` and `strides` describe an array, and `target` has room for it.
unsafe fn gather<T: Copy>(
    source: *const T,
    extents: &[usize],
    strides: &[isize],
    mut target: *mut T,
) -> *mut T {
    for i in 0..extents[0] as isize {
        // SAFETY: `i` is within the first extent, and `target` advances once for each element.
        unsafe {
            let source = source.offset(i * strides[0]);
            if extents.len() > 1 {
                target = gather(source, &extents[1..], &strides[1..], target);
            } else {
                target.write(source.read());
                target = target.add(1);
            }
        }
    }
    target
}

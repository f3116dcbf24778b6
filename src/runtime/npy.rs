//! NumPy's `.npy` format.

use std::fs::File;
use std::io::{self, BufReader, Error, Read, Seek, Write};

use npyz::{AutoSerialize, DType, Endianness, NpyHeader, Order, TypeChar, TypeStr, WriterBuilder};

use super::{Array, Element, Kind, MAX_RANK, Value};

pub fn read(file: File) -> io::Result<Value> {
    let length = file.metadata()?.len();
    let mut reader = BufReader::new(file);
    let header = NpyHeader::from_reader(&mut reader).map_err(|why| {
        Error::other(format!("its header is damaged, or it is no `.npy` file ({:.200})", why.to_string()))
    })?;
    let (dtype, kind) = element_type(&header)?;
    let mut extents: Vec<usize> = header.shape().iter().map(|&extent| extent as usize).collect();
    if extents.len() > MAX_RANK {
        return Err(Error::other(format!(
            "it has {} axes, and an array has at most {MAX_RANK}",
            extents.len()
        )));
    }
    let held = length.saturating_sub(reader.stream_position()?);
    let claimed =
        header.shape().iter().fold(dtype.size_field(), |bytes, &extent| bytes.saturating_mul(extent));
    if claimed > held {
        let shape = Array::shape_text(&extents);
        return Err(Error::other(format!(
            "it is cut short: the shape {shape} needs {claimed} bytes, and it holds {held}"
        )));
    }
    if extents.is_empty() {
        return Ok(read_elements(reader, &dtype, kind, &[1])?.get(&[0]).expect("one element").into());
    }
    if header.order() == Order::C {
        return Ok(read_elements(reader, &dtype, kind, &extents)?.into());
    }
    extents.reverse();
    let transposed = read_elements(reader, &dtype, kind, &extents)?.transposed();
    Ok(transposed.row_major().map_err(Error::other)?.into_owned().into())
}

fn element_type(header: &NpyHeader) -> io::Result<(TypeStr, Kind)> {
    let refusal = || {
        Error::other(format!(
            "its dtype {:.60} is no bool, int or float of up to 64 bits",
            header.dtype().descr()
        ))
    };
    let DType::Plain(dtype) = header.dtype() else { return Err(refusal()) };
    match (dtype.type_char(), dtype.size_field()) {
        (TypeChar::Bool, 1) => Ok((dtype, Kind::Bool)),
        (TypeChar::Int | TypeChar::Uint, 1 | 2 | 4 | 8) => Ok((dtype, Kind::Int)),
        (TypeChar::Float, 2 | 4 | 8) => Ok((dtype, Kind::Float)),
        _ => Err(refusal()),
    }
}

fn read_elements(reader: impl Read, dtype: &TypeStr, kind: Kind, extents: &[usize]) -> io::Result<Array> {
    let mut array = Array::unfilled(kind, extents, 1).map_err(Error::other)?;
    let source = Source { reader, swapped: dtype.endianness() == Endianness::Big, array: &mut array };
    match (dtype.type_char(), dtype.size_field()) {
        (TypeChar::Bool, _) => source.convert(|[byte]| u8::from(byte != 0)),
        (TypeChar::Float, 2) => source.convert(|bytes| half::f16::from_le_bytes(bytes).to_f64()),
        (TypeChar::Float, 4) => source.convert(|bytes| f64::from(f32::from_le_bytes(bytes))),
        (TypeChar::Float, _) => source.convert(f64::from_le_bytes),
        (TypeChar::Int, 1) => source.convert(|bytes| i64::from(i8::from_le_bytes(bytes))),
        (TypeChar::Int, 2) => source.convert(|bytes| i64::from(i16::from_le_bytes(bytes))),
        (TypeChar::Int, 4) => source.convert(|bytes| i64::from(i32::from_le_bytes(bytes))),
        (_, 1) => source.convert(|[byte]| i64::from(byte)),
        (_, 2) => source.convert(|bytes| i64::from(u16::from_le_bytes(bytes))),
        (_, 4) => source.convert(|bytes| i64::from(u32::from_le_bytes(bytes))),
        _ => source.convert(i64::from_le_bytes),
    }?;
    if dtype.type_char() == TypeChar::Uint
        && let Some(&wrapped) = array.elements::<i64>().and_then(|elements| elements.iter().find(|&&i| i < 0))
    {
        return Err(Error::other(format!("it holds {}, which is too large for an int", wrapped as u64)));
    }
    Ok(array)
}

struct Source<'a, R> {
    reader: R,
    swapped: bool,
    array: &'a mut Array,
}

impl<R: Read> Source<'_, R> {
    /// Fills the array in pieces that stay in the cache, from elements of `N` little-endian bytes.
    fn convert<const N: usize, T: Element>(mut self, element: impl Fn([u8; N]) -> T) -> io::Result<()> {
        let mut piece = vec![[0; N]; self.array.size().clamp(1, 1 << 15)];
        for elements in self.array.elements_mut::<T>().map_err(Error::other)?.chunks_mut(piece.len()) {
            let piece = &mut piece[..elements.len()];
            self.reader.read_exact(piece.as_flattened_mut())?;
            if self.swapped {
                piece.iter_mut().for_each(|bytes| bytes.reverse());
            }
            elements.iter_mut().zip(piece).for_each(|(slot, bytes)| *slot = element(*bytes));
        }
        Ok(())
    }
}

pub fn write(out: impl Write, value: &Value) -> io::Result<()> {
    let (array, shape) = match value {
        Value::Array(array) => (array.clone(), array.extents().iter().map(|&extent| extent as u64).collect()),
        Value::Scalar(scalar) => {
            let mut array = Array::zeros(scalar.kind(), &[1]).map_err(Error::other)?;
            array.set(&[0], *scalar).map_err(Error::other)?;
            (array, vec![])
        }
    };
    let array = array.row_major().map_err(Error::other)?;
    match array.kind() {
        Kind::Bool => write_elements(out, &shape, &array, |byte: u8| byte != 0),
        Kind::Int => write_elements(out, &shape, &array, |i: i64| i),
        Kind::Float => write_elements(out, &shape, &array, |x: f64| x),
        Kind::Byte => Err(Error::other("a `.npy` file holds numbers, not a string")),
    }
}

fn write_elements<T: Element, U: AutoSerialize>(
    out: impl Write,
    shape: &[u64],
    array: &Array,
    convert: impl Fn(T) -> U,
) -> io::Result<()> {
    let mut writer = npyz::WriteOptions::new().default_dtype().shape(shape).writer(out).begin_nd()?;
    writer.extend(array.elements::<T>().expect("row-major").iter().map(|&element| convert(element)))?;
    writer.finish()
}

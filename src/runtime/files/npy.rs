//! NumPy's `.npy` format. npyz handles the header; the elements move in bulk.

use std::io::{self, Error, Read, Write};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr, WriterBuilder};

use super::{Contents, refuse};
use crate::runtime::{Array, Element, Kind, MAX_RANK, Value};

/// NumPy refuses a longer one too.
const LONGEST_HEADER: usize = 10_000;

/// Reads a file of `length` bytes.
pub fn read(reader: impl Read, length: u64) -> io::Result<Contents> {
    match read_member(reader, length)? {
        Contents::Unusable(why) => refuse(why),
        contents => Ok(contents),
    }
}

/// As [`read`], but an array of another dtype is only unusable.
pub fn read_member(reader: impl Read, length: u64) -> io::Result<Contents> {
    let mut reader = reader.take(length);
    let Some(header) = read_header(&mut reader)? else { return Ok(unusable("of records")) };
    let Some((dtype, kind)) = element_type(&header) else { return Ok(unusable(&header.dtype().descr())) };
    let mut extents = checked_extents(&header, reader.limit())?;
    let value = if kind == Kind::Byte {
        read_text(reader, &dtype)?.into()
    } else if extents.is_empty() {
        read_elements(reader, &dtype, kind, &[1])?.get(&[0]).expect("one element").into()
    } else if header.order() == Order::C {
        read_elements(reader, &dtype, kind, &extents)?.into()
    } else {
        extents.reverse();
        read_elements(reader, &dtype, kind, &extents)?.transposed().into()
    };
    Ok(Contents::Value(value))
}

/// `None` if the dtype is structured. The parser takes the header's length on trust, is slow on nested
/// brackets, and lets the product of the extents overflow, so each is tested first.
fn read_header(reader: &mut impl Read) -> io::Result<Option<NpyHeader>> {
    let damaged =
        |why: &str| Error::other(format!("its header is damaged, or it is no `.npy` file ({why:.200})"));
    let mut bytes = vec![];
    reader.take(12).read_to_end(&mut bytes)?;
    let length = match bytes[..] {
        [0x93, b'N', b'U', b'M', b'P', b'Y', 1, _, a, b, _, _] => {
            10 + usize::from(u16::from_le_bytes([a, b]))
        }
        [0x93, b'N', b'U', b'M', b'P', b'Y', _, _, a, b, c, d] => {
            12 + u32::from_le_bytes([a, b, c, d]) as usize
        }
        _ => return Err(damaged("it does not start as one")),
    };
    if !(bytes.len()..=LONGEST_HEADER).contains(&length) {
        return Err(damaged(&format!("it claims to be {length} bytes long")));
    }
    reader.take((length - bytes.len()) as u64).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(bytes.get(12..).unwrap_or_default());
    if text.matches(['(', '[', '{']).count() > 2 {
        return Ok(None);
    }
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    if numbers.try_fold(1, |product: u64, number: u64| product.checked_mul(number.max(1))).is_none() {
        return Err(damaged("no file could hold its shape"));
    }
    NpyHeader::from_reader(&bytes[..]).map(Some).map_err(|why| damaged(&why.to_string()))
}

fn unusable(dtype: &str) -> Contents {
    Contents::Unusable(format!("its dtype {dtype:.60} is no bool, int or float of up to 64 bits"))
}

fn element_type(header: &NpyHeader) -> Option<(TypeStr, Kind)> {
    let DType::Plain(dtype) = header.dtype() else { return None };
    let kind = match (dtype.type_char(), dtype.size_field()) {
        (TypeChar::Bool, 1) => Kind::Bool,
        (TypeChar::Int | TypeChar::Uint, 1 | 2 | 4 | 8) => Kind::Int,
        (TypeChar::Float, 2 | 4 | 8) => Kind::Float,
        (TypeChar::UnicodeStr, _) if header.shape().is_empty() => Kind::Byte,
        _ => return None,
    };
    Some((dtype, kind))
}

/// The shape, if it accounts for exactly the bytes that are `held` after the header.
fn checked_extents(header: &NpyHeader, held: u64) -> io::Result<Vec<usize>> {
    let (extents, shape) = (header.shape(), Array::shape_text(header.shape()));
    if extents.len() > MAX_RANK {
        return refuse(format!("it has {} axes, and an array has at most {MAX_RANK}", extents.len()));
    }
    let each = header.dtype().num_bytes().map_or(u64::MAX, |bytes| bytes as u64);
    let claimed = extents.iter().fold(each, |bytes, &extent| bytes.saturating_mul(extent));
    if claimed != held {
        let fault = if claimed > held { "it is cut short" } else { "something follows the array" };
        return refuse(format!("{fault}: the shape {shape} needs {claimed} bytes, and it holds {held}"));
    }
    Ok(extents.iter().map(|&extent| extent as usize).collect())
}

fn is_swapped(dtype: &TypeStr) -> bool {
    ![Endianness::of_machine(), Endianness::Irrelevant].contains(&dtype.endianness())
}

fn read_text(reader: impl Read, dtype: &TypeStr) -> io::Result<Array> {
    let mut codes = vec![0; dtype.size_field() as usize];
    Source { reader, is_swapped: is_swapped(dtype) }.convert(&mut codes, u32::from_ne_bytes)?;
    let text: Option<String> = codes.into_iter().map(char::from_u32).collect();
    let text = text.ok_or_else(|| Error::other("its string is no Unicode"))?;
    Array::text(text.trim_end_matches('\0')).map_err(Error::other)
}

fn read_elements(reader: impl Read, dtype: &TypeStr, kind: Kind, extents: &[usize]) -> io::Result<Array> {
    let mut array = Array::unfilled(kind, extents, 1).map_err(Error::other)?;
    let source = Source { reader, is_swapped: is_swapped(dtype) };
    match (dtype.type_char(), dtype.size_field()) {
        (TypeChar::Bool, _) => source.fill(&mut array, |[byte]| u8::from(byte != 0)),
        (_, 8) => source.copy(array.elements_mut().map_err(Error::other)?),
        (TypeChar::Float, 2) => source.fill(&mut array, |bytes| half::f16::from_ne_bytes(bytes).to_f64()),
        (TypeChar::Float, _) => source.fill(&mut array, |bytes| f64::from(f32::from_ne_bytes(bytes))),
        (TypeChar::Int, 1) => source.fill(&mut array, |bytes| i64::from(i8::from_ne_bytes(bytes))),
        (TypeChar::Int, 2) => source.fill(&mut array, |bytes| i64::from(i16::from_ne_bytes(bytes))),
        (TypeChar::Int, _) => source.fill(&mut array, |bytes| i64::from(i32::from_ne_bytes(bytes))),
        (_, 1) => source.fill(&mut array, |[byte]| i64::from(byte)),
        (_, 2) => source.fill(&mut array, |bytes| i64::from(u16::from_ne_bytes(bytes))),
        _ => source.fill(&mut array, |bytes| i64::from(u32::from_ne_bytes(bytes))),
    }?;
    if dtype.type_char() == TypeChar::Uint
        && dtype.size_field() == 8
        && let Some(&wrapped) = array.elements::<i64>().and_then(|elements| elements.iter().find(|&&i| i < 0))
    {
        return refuse(format!("it holds {}, which is too large for an int", wrapped as u64));
    }
    Ok(array)
}

struct Source<R> {
    reader: R,
    is_swapped: bool,
}

impl<R: Read> Source<R> {
    /// Reads ints or floats that are as wide as ours straight into place.
    fn copy(mut self, words: &mut [i64]) -> io::Result<()> {
        self.reader.read_exact(bytemuck::cast_slice_mut(words))?;
        if self.is_swapped {
            words.iter_mut().for_each(|word| *word = word.swap_bytes());
        }
        Ok(())
    }

    fn fill<const N: usize, T: Element>(
        self,
        array: &mut Array,
        element: impl Fn([u8; N]) -> T,
    ) -> io::Result<()> {
        self.convert(array.elements_mut().map_err(Error::other)?, element)
    }

    /// Converts elements of `N` bytes, in pieces that stay in the cache.
    fn convert<const N: usize, T>(mut self, all: &mut [T], element: impl Fn([u8; N]) -> T) -> io::Result<()> {
        let mut piece = vec![[0; N]; all.len().clamp(1, 1 << 15)];
        for elements in all.chunks_mut(piece.len()) {
            let piece = &mut piece[..elements.len()];
            self.reader.read_exact(piece.as_flattened_mut())?;
            if self.is_swapped {
                piece.iter_mut().for_each(|bytes| bytes.reverse());
            }
            elements.iter_mut().zip(piece).for_each(|(slot, bytes)| *slot = element(*bytes));
        }
        Ok(())
    }
}

pub fn write(out: impl Write, contents: &Contents) -> io::Result<()> {
    match contents {
        Contents::Value(Value::Scalar(scalar)) => {
            write_array(out, &Array::filled(*scalar, &[1]).map_err(Error::other)?, &[])
        }
        Contents::Value(Value::Array(text)) if text.kind() == Kind::Byte => write_text(out, &text.as_text()),
        Contents::Value(Value::Array(array)) => write_array(out, array, array.extents()),
        _ => refuse("a `.npy` file holds one array or scalar; a record goes in a `.npz` file"),
    }
}

fn write_text(out: impl Write, text: &str) -> io::Result<()> {
    let dtype = format!("<U{}", text.chars().count().max(1)).parse().map_err(Error::other)?;
    let options = npyz::WriteOptions::<str>::new().dtype(DType::Plain(dtype));
    let mut writer = options.shape(&[]).writer(out).begin_nd()?;
    writer.push(text)?;
    writer.finish()
}

fn write_array(mut out: impl Write, array: &Array, extents: &[usize]) -> io::Result<()> {
    let shape: Vec<u64> = extents.iter().map(|&extent| extent as u64).collect();
    let array = array.row_major().map_err(Error::other)?;
    match array.kind() {
        Kind::Float => write_header::<f64>(&mut out, &shape),
        Kind::Int => write_header::<i64>(&mut out, &shape),
        Kind::Bool | Kind::Byte => write_header::<bool>(&mut out, &shape),
    }?;
    out.write_all(match array.kind().size() {
        1 => array.elements::<u8>().expect("row-major"),
        _ => bytemuck::cast_slice(array.elements::<i64>().expect("row-major")),
    })
}

/// Writes the header for elements in the machine's byte order.
fn write_header<T: npyz::AutoSerialize>(out: impl Write, shape: &[u64]) -> io::Result<()> {
    npyz::WriteOptions::<T>::new().default_dtype().shape(shape).writer(out).begin_nd().map(drop)
}

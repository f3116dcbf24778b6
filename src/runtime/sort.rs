//! Stable ascending order, with `nan` last.

use rayon::slice::ParallelSliceMut;

use super::{Array, Element, Kind};
use crate::diagnostic::Result;

pub fn sorted(vector: &Array) -> Result<Array> {
    let mut result = vector.clone();
    match vector.kind() {
        Kind::Float => sort_floats(result.elements_mut()?),
        Kind::Int => result.elements_mut::<i64>()?.par_sort_unstable(),
        Kind::Bool | Kind::Byte => result.elements_mut::<u8>()?.sort_unstable(),
    }
    Ok(result)
}

/// The positions of the elements, in sorted order.
pub fn order(vector: &Array) -> Result<Array> {
    match vector.kind() {
        Kind::Float => order_by(vector, float_key),
        Kind::Int => order_by(vector, |i: i64| i),
        Kind::Bool | Kind::Byte => order_by(vector, |b: u8| b.into()),
    }
}

/// Stability can show only among zeros of two signs, so the faster sort serves without `-0.0`.
fn sort_floats(elements: &mut [f64]) {
    if elements.iter().any(|x| x.to_bits() == (-0.0f64).to_bits()) {
        elements.par_sort_by_key(|&x| float_key(x));
    } else {
        elements.par_sort_unstable_by_key(|&x| float_key(x));
    }
}

fn order_by<T: Element>(vector: &Array, key: impl Fn(T) -> i64) -> Result<Array> {
    let vector = vector.row_major()?;
    let mut scratch = Array::unfilled(Kind::Int, &[vector.size(), 2], 1)?;
    let (pairs, _) = scratch.elements_mut::<i64>()?.as_chunks_mut::<2>();
    for (position, (pair, &element)) in
        pairs.iter_mut().zip(vector.elements().expect("row-major")).enumerate()
    {
        *pair = [key(element), position as i64];
    }
    pairs.par_sort_unstable_by_key(|&[key, position]| i128::from(key) << 64 | i128::from(position));
    let mut order = Array::unfilled(Kind::Int, vector.extents(), 1)?;
    order.elements_mut::<i64>()?.iter_mut().zip(pairs).for_each(|(slot, pair)| *slot = pair[1]);
    Ok(order)
}

/// An int that orders as `x` does, with both zeros equal.
fn float_key(x: f64) -> i64 {
    let magnitude = x.abs().to_bits() as i64;
    match x {
        _ if x.is_nan() => i64::MAX,
        _ if x < 0.0 => -magnitude,
        _ => magnitude,
    }
}

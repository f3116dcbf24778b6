//! Matrix products and factorizations, on faer.
//!
//! faer always runs on one thread here. A large product is cut into tiles by its size alone, so its
//! bits do not depend on the number of threads.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::lu::partial_pivoting as lu;
use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use smallvec::SmallVec;

use super::{Array, Extents, Interrupter, Kind, threads};
use crate::diagnostic::{Error, Result};

/// The product of two or more arrays, in the order that takes the fewest multiplications.
pub fn chain(arrays: &[&Array], scale: f64, interrupter: &Interrupter) -> Result<Array> {
    if let [a, b] = arrays {
        return product(a, b, scale, interrupter);
    }
    let (left, right) = arrays.split_at(cheapest_cut(arrays));
    let part = |part: &[&Array]| {
        if let [only] = part { Ok(Array::clone(only)) } else { chain(part, 1.0, interrupter) }
    };
    product(&part(left)?, &part(right)?, scale, interrupter)
}

/// How many arrays stand to the left of the last product.
fn cheapest_cut(arrays: &[&Array]) -> usize {
    let rows = if let [rows, _] = *arrays[0].extents() { rows } else { 1 };
    let sides = [rows, arrays[1].extents()[0]]
        .into_iter()
        .chain(arrays[1..].iter().map(|array| matrix(array).ncols()));
    let (sides, count): (Vec<f64>, usize) = (sides.map(|side| side as f64).collect(), arrays.len());
    // The multiplications and the cut for `arrays[from..to]`. Of equal cuts the last is the written one.
    let mut best = vec![vec![(0.0, 0); count + 1]; count];
    for (from, to) in
        (2..=count).flat_map(|length| (0..=count - length).map(move |from| (from, from + length)))
    {
        let work =
            |cut: usize| (best[from][cut].0 + best[cut][to].0 + sides[from] * sides[cut] * sides[to], cut);
        best[from][to] =
            (from + 1..to).rev().map(work).min_by(|a, b| f64::total_cmp(&a.0, &b.0)).expect("there is a cut");
    }
    best[0][count].1
}

fn product(a: &Array, b: &Array, scale: f64, interrupter: &Interrupter) -> Result<Array> {
    let left = if a.extents().len() == 1 { matrix(a).transpose() } else { matrix(a) };
    let right = matrix(b);
    if left.ncols() != right.nrows() {
        return Err(mismatch("`@` needs equal inner extents", a, b));
    }
    let extents: Extents = a.extents().iter().rev().skip(1).chain(&b.extents()[1..]).copied().collect();
    let mut result = Array::unfilled(Kind::Float, &extents, 1)?;
    let target = MatMut::from_row_major_slice_mut(result.elements_mut()?, left.nrows(), right.ncols());
    let scale = if left.ncols() == 0 { 1.0 } else { scale };
    let parts = slabs(left, right);
    if parts == 1 {
        let mut tiles = SmallVec::new();
        cut((target, left, right), 0, &mut tiles);
        multiply(tiles, scale, interrupter);
    } else {
        add_slabs((target, left, right), parts, scale, interrupter)?;
    }
    interrupter.poll()?;
    Ok(result)
}

/// A part of the result, and the two parts whose product it is.
type Tile<'a> = (MatMut<'a, f64>, MatRef<'a, f64>, MatRef<'a, f64>);

/// Multiply-adds: below this a second thread gains nothing.
const WORTH_SHARING: usize = 1 << 18;

/// Reading an element that is used only once takes about as long as this many multiply-adds.
const READ: usize = 8;

fn multiply<'a>(tiles: impl IntoIterator<Item = Tile<'a>>, scale: f64, interrupter: &Interrupter) {
    threads::for_each(tiles, |(target, left, right)| {
        if interrupter.poll().is_ok() {
            matmul(target, Accum::Replace, left, right, scale, Par::Seq);
        }
    });
}

/// Into how many parts to cut the sums themselves. That is done for a vector that is a sum of whole rows of
/// a matrix, so that each thread reads rows of its own.
fn slabs(left: MatRef<f64>, right: MatRef<f64>) -> usize {
    const FEWEST_ROWS: usize = 64;
    let adds_rows =
        (left.nrows() == 1 && right.col_stride() == 1) || (right.ncols() == 1 && left.row_stride() == 1);
    let work = (left.nrows() * right.ncols()).saturating_mul(left.ncols()).saturating_mul(READ);
    if adds_rows {
        1 << (2 * (work / WORTH_SHARING)).min(left.ncols() / FEWEST_ROWS).clamp(1, 8).ilog2()
    } else {
        1
    }
}

fn add_slabs(
    (mut target, left, right): Tile,
    parts: usize,
    scale: f64,
    interrupter: &Interrupter,
) -> Result<()> {
    let ((rows, columns), length) = (target.shape(), left.ncols());
    let mut partial = Array::unfilled(Kind::Float, &[parts, rows * columns], 1)?;
    let partial = partial.elements_mut::<f64>()?;
    let tiles = partial.chunks_mut(rows * columns).enumerate().map(|(part, sums)| {
        let (start, count) = (length * part / parts, length * (part + 1) / parts - length * part / parts);
        (
            MatMut::from_row_major_slice_mut(sums, rows, columns),
            left.subcols(start, count),
            right.subrows(start, count),
        )
    });
    multiply(tiles, scale, interrupter);
    let mut sums =
        partial.chunks(rows * columns).map(|sums| MatRef::from_row_major_slice(sums, rows, columns));
    target.copy_from(sums.next().expect("there are several"));
    sums.for_each(|sums| target += sums);
    Ok(())
}

fn cut<'a>((target, left, right): Tile<'a>, cuts: u32, tiles: &mut SmallVec<[Tile<'a>; 8]>) {
    /// In multiply-adds.
    const LARGEST_TILE: usize = 1 << 28;
    const SMALLEST_SIDE: usize = 32;

    let (rows, columns) = target.shape();
    let work = (rows.max(columns) * rows.min(columns).max(READ)).saturating_mul(left.ncols());
    let worth_cutting = work > LARGEST_TILE || (work > WORTH_SHARING << cuts && cuts < 3);
    if !worth_cutting || rows.max(columns) < 2 * SMALLEST_SIDE {
        return tiles.push((target, left, right));
    }
    let half = (rows.max(columns) / 2).next_multiple_of(8);
    let ((first, second), lefts, rights) = match rows >= columns {
        true => (target.split_at_row_mut(half), left.split_at_row(half), (right, right)),
        false => (target.split_at_col_mut(half), (left, left), right.split_at_col(half)),
    };
    cut((first, lefts.0, rights.0), cuts + 1, tiles);
    cut((second, lefts.1, rights.1), cuts + 1, tiles);
}

pub fn solve(a: &Array, b: &Array) -> Result<Array> {
    let (n, columns) = (side("solve", a)?, matrix(b).ncols());
    if b.extents()[0] != n {
        return Err(mismatch("`solve` needs one row of `b` for each row of `a`", a, b));
    }
    let (mut storage, mut solution) = (a.clone().transposed(), b.clone());
    let mut factors = MatMut::from_column_major_slice_mut(storage.elements_mut::<f64>()?, n, n);
    let needed = lu::factor::lu_in_place_scratch::<usize, f64>(n, n, Par::Seq, Default::default());
    let mut scratch =
        scratch(needed.or(lu::solve::solve_in_place_scratch::<usize, f64>(n, columns, Par::Seq)))?;
    let stack = MemStack::new(&mut scratch);
    let (mut forward, mut backward) = (vec![0usize; n], vec![0; n]);
    let (_, order) = lu::factor::lu_in_place(
        factors.as_mut(),
        &mut forward,
        &mut backward,
        Par::Seq,
        stack,
        Default::default(),
    );
    if let Some(column) = (0..n).find(|&k| factors[(k, k)] == 0.0) {
        return Err(Error::new(format!(
            "the matrix is singular: column {column} depends on the ones before it"
        )));
    }
    let unknowns = MatMut::from_row_major_slice_mut(solution.elements_mut()?, n, columns);
    lu::solve::solve_in_place(factors.as_ref(), factors.as_ref(), order, unknowns, Par::Seq, stack);
    Ok(solution)
}

pub fn cholesky(a: &Array) -> Result<Array> {
    let n = side("cholesky", a)?;
    let mut storage = Array::zeros(Kind::Float, &[n, n])?;
    let mut factor = MatMut::from_column_major_slice_mut(storage.elements_mut()?, n, n);
    factor.copy_from_triangular_lower(matrix(a));
    let mut scratch =
        scratch(llt::factor::cholesky_in_place_scratch::<f64>(n, Par::Seq, Default::default()))?;
    let stack = MemStack::new(&mut scratch);
    llt::factor::cholesky_in_place(factor.as_mut(), Default::default(), Par::Seq, stack, Default::default())
        .map_err(|llt::factor::LltError::NonPositivePivot { index }| {
            Error::new(format!("the matrix is not positive definite: pivot {index} is not positive"))
        })?;
    // faer may use the other triangle as scratch space.
    (1..n).for_each(|column| factor.as_mut().col_mut(column).subrows_mut(0, column).fill(0.0));
    Ok(storage.transposed().row_major()?.into_owned())
}

/// A vector is one column.
fn matrix(array: &Array) -> MatRef<'_, f64> {
    let (rows, columns, row_stride, column_stride) = match (array.extents(), array.strides()) {
        (&[rows], &[stride]) => (rows, 1, stride, rows as isize),
        (&[rows, columns], &[row_stride, column_stride]) => (rows, columns, row_stride, column_stride),
        _ => panic!("linear algebra takes ranks 1 and 2"),
    };
    if array.size() == 0 {
        return MatRef::from_row_major_slice(&[], rows, columns);
    }
    // SAFETY: every index within an array's extents addresses one of its elements.
    unsafe { MatRef::from_raw_parts(array.data(), rows, columns, row_stride, column_stride) }
}

fn side(name: &str, a: &Array) -> Result<usize> {
    match *a.extents() {
        [rows, columns] if rows == columns => Ok(rows),
        _ => Err(Error::new(format!(
            "`{name}` needs a square matrix, but the shape is {}",
            Array::shape_text(a.extents())
        ))),
    }
}

fn scratch(needed: faer::dyn_stack::StackReq) -> Result<MemBuffer> {
    MemBuffer::try_new(needed).map_err(|_| Error::new("this matrix is too large for memory"))
}

fn mismatch(need: &str, a: &Array, b: &Array) -> Error {
    Error::new(format!(
        "{need}, but the shapes are {} and {}",
        Array::shape_text(a.extents()),
        Array::shape_text(b.extents())
    ))
}

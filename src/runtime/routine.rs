//! Operations on whole values that are written once, in Rust, for the interpreter and compiled code.

use std::path::Path;

use super::{Array, Extents, Host, Scalar, Template, Ty, Value, files, guest, linalg, sort, sparsity};
use crate::diagnostic::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Routine {
    /// `(a, b)`: the rows of `a`, then those of `b`.
    Append,
    /// `(vector, a, rounds)`: the elements of both. If the vector has to grow, it makes room for `rounds` such arrays.
    Tape,
    /// `(a, patch, starts..)`: `a` with the box at these positions replaced. Only the schedule makes it.
    Overwrite,
    /// `(a, extents..)`
    Reshape,
    /// `(a, b, ..[, scale])`: the product of float matrices. The first or the last may be a vector.
    Product,
    /// `(a, b)`
    Solve,
    Cholesky,
    Sort,
    ArgSort,
    /// `(sets, links)`: see [`sparsity::entries`].
    Entries,
    /// `(entries, shape)`: see [`sparsity::colours`].
    Colours,
    ///  `(values..)`: a string.
    Format(Template),
    /// `(a, b)`: whether two strings are equal.
    SameText,
    /// `(values..)`: writes a line.
    Print(Template),
    /// `(values..)`: fails with this message.
    Fail(Template),
    Clock,
    /// `(path, leaves..)`: saves the value that is typed this way.
    Save(Template),
    /// `([x,] y[, path])`
    Plot,
}

impl Routine {
    pub fn name(self) -> &'static str {
        match self {
            Routine::Append => "concat",
            Routine::Tape => "tape",
            Routine::Entries => "tape_entries",
            Routine::Colours => "tape_colours",
            Routine::Overwrite => "store",
            Routine::Reshape => "reshape",
            Routine::Product => "matmul",
            Routine::Solve => "solve",
            Routine::Cholesky => "cholesky",
            Routine::Sort => "sort",
            Routine::ArgSort => "argsort",
            Routine::Format(_) => "format",
            Routine::SameText => "same_text",
            Routine::Print(_) => "print",
            Routine::Fail(_) => "fail",
            Routine::Clock => "clock",
            Routine::Save(_) => "save",
            Routine::Plot => "plot",
        }
    }

    /// The type of the result, if there is one.
    pub fn result(self, operands: &[Ty]) -> Option<Ty> {
        match self {
            Routine::Entries => Some(Ty::INT.with_rank(2)),
            Routine::Append | Routine::Overwrite | Routine::Tape | Routine::Cholesky | Routine::Sort => {
                Some(operands[0])
            }
            Routine::Reshape => Some(operands[0].with_rank(operands.len() - 1)),
            Routine::Product => {
                let last = operands.iter().rfind(|ty| ty.is_array())?;
                Some(Ty::FLOAT.with_rank(operands[0].rank() + last.rank() - 2))
            }
            Routine::Solve => Some(operands[1]),
            Routine::ArgSort | Routine::Colours => Some(Ty::INT.with_rank(1)),
            Routine::Format(_) => Some(Ty::TEXT),
            Routine::SameText => Some(Ty::BOOL),
            Routine::Clock => Some(Ty::FLOAT),
            Routine::Print(_) | Routine::Fail(_) | Routine::Save(_) | Routine::Plot => None,
        }
    }

    /// Whether the result may live in the buffer of the operand at this position.
    pub fn reuses(self, position: usize) -> bool {
        match self {
            Routine::Append | Routine::Tape | Routine::Reshape => position == 0,
            _ => self == Routine::Overwrite && position < 2,
        }
    }

    /// Whether it can fail, running out of memory aside.
    pub fn may_fail(self) -> bool {
        use Routine::*;
        !matches!(
            self,
            Overwrite | Tape | Entries | Colours | Reshape | Product | Sort | ArgSort | Format(_) | SameText
        )
    }

    pub fn run(self, host: &Host, mut operands: Vec<Value>) -> Result<Option<Value>> {
        let array = |k: usize| operands[k].array();
        let result = match self {
            Routine::Append => append(operands.remove(0).into_array(), operands[0].array())?.into(),
            Routine::Tape => {
                let rounds = (operands[2].scalar().to_bits() as i64).max(1) as usize;
                operands.remove(0).into_array().taped(operands[0].array(), rounds)?.into()
            }
            Routine::Entries => sparsity::entries(array(0), array(1), &host.interrupter)?.into(),
            Routine::Colours => sparsity::colours(array(0), array(1), &host.interrupter)?.into(),
            Routine::Overwrite => {
                let (array, patch) = (operands.remove(0).into_array(), operands.remove(0).into_array());
                let starts: Extents =
                    operands.iter().map(|start| start.scalar().to_bits() as usize).collect();
                array.overwritten(patch, &starts)?.into()
            }
            Routine::Reshape => reshape(operands.remove(0).into_array(), &operands)?.into(),
            Routine::Product => {
                let (arrays, scale) = match &operands[..] {
                    [arrays @ .., Value::Scalar(scale)] => (arrays, f64::from_bits(scale.to_bits())),
                    arrays => (arrays, 1.0),
                };
                let arrays: Vec<&Array> = arrays.iter().map(Value::array).collect();
                linalg::chain(&arrays, scale, &host.interrupter)?.into()
            }
            Routine::Solve => linalg::solve(array(0), array(1))?.into(),
            Routine::Cholesky => linalg::cholesky(array(0))?.into(),
            Routine::Sort => guest::sort(array(0).size(), || sort::sorted(array(0)))?.into(),
            Routine::ArgSort => guest::sort(array(0).size(), || sort::order(array(0)))?.into(),
            Routine::Format(template) => Array::text(&template.filled(&operands).to_string())?.into(),
            Routine::SameText => Scalar::Bool(array(0).as_text() == array(1).as_text()).into(),
            Routine::Clock => Scalar::Float(host.seconds()).into(),
            Routine::Print(line) => {
                return host.write(|out| writeln!(out, "{}", line.filled(&operands))).map(|()| None);
            }
            Routine::Fail(message) => return Err(Error::new(message.filled(&operands).to_string())),
            Routine::Plot => return super::plot::plot(host, &operands).map(|()| None),
            Routine::Save(form) => {
                let contents = files::Contents::assemble(form, &operands[1..]);
                return files::save(Path::new(&*array(0).as_text()), &contents).map(|()| None);
            }
        };
        Ok(Some(result))
    }
}

fn append(head: Array, tail: &Array) -> Result<Array> {
    let row = Extents::from(&head.extents()[1..]);
    head.appended(tail)?.ok_or_else(|| {
        let (row, other) = (Array::shape_text(&row), Array::shape_text(&tail.extents()[1..]));
        Error::new(format!("the rows of an array must have one shape, but these have {row} and {other}"))
    })
}

fn reshape(array: Array, extents: &[Value]) -> Result<Array> {
    let extents: Extents =
        extents.iter().map(|extent| (extent.scalar().to_bits() as i64).max(0) as usize).collect();
    let size = array.size();
    let mismatch =
        || Error::new(format!("{size} elements cannot take the shape {}", Array::shape_text(&extents)));
    array.reshaped(&extents)?.ok_or_else(mismatch)
}

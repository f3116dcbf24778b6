//! Sums of multiples of unknowns, the normal form of index arithmetic.

use smallvec::SmallVec;

use super::{Id, Node, Op, Primitive};
use crate::runtime::Scalar;

/// `constant + Σ factor · atom`, over true integers. The term that it was read from has that value
/// modulo 2⁶⁴.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Affine {
    pub constant: i128,
    /// Sorted by atom, without zero factors.
    pub terms: SmallVec<[(Id, i128); 3]>,
}

impl Affine {
    /// Longer sums stay opaque, which keeps every use of this form linear in the program's size.
    const MOST_TERMS: usize = 8;
    const LARGEST: u128 = 1 << 64;

    pub fn constant(constant: i128) -> Affine {
        Affine { constant, terms: SmallVec::new() }
    }

    pub fn atom(atom: Id) -> Affine {
        Affine { constant: 0, terms: smallvec::smallvec![(atom, 1)] }
    }

    /// The form of an int node, from those of its operands; `None` if it is an atom.
    pub fn of(node: &Node, mut form: impl FnMut(Id) -> Affine) -> Option<Affine> {
        if let Op::Const(Scalar::Int(value)) = node.op {
            return Some(Affine::constant(value.into()));
        }
        match node.applies()? {
            (Primitive::Add, &[a, b]) => form(a).plus(1, &form(b)),
            (Primitive::Sub, &[a, b]) => form(a).plus(-1, &form(b)),
            (Primitive::Neg, &[a]) => form(a).times(-1),
            (Primitive::Shl, &[a, b]) => form(a).times(1 << (form(b).as_constant()? & 63)),
            (Primitive::Mul, &[a, b]) => {
                let (a, b) = (form(a), form(b));
                a.as_constant().map_or_else(|| a.times(b.as_constant()?), |factor| b.times(factor))
            }
            _ => None,
        }
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn factor(&self, atom: Id) -> i128 {
        self.terms.iter().find(|term| term.0 == atom).map_or(0, |term| term.1)
    }

    pub fn offset(mut self, constant: i128) -> Affine {
        self.constant += constant;
        self
    }

    pub fn times(&self, factor: i128) -> Option<Affine> {
        Affine::default().plus(factor, self)
    }

    /// `self + factor · other`, unless that is too long or too large.
    pub fn plus(&self, factor: i128, other: &Affine) -> Option<Affine> {
        let add = |a: i128, b: i128| {
            a.checked_add(b.checked_mul(factor)?).filter(|sum| sum.unsigned_abs() <= Affine::LARGEST)
        };
        let mut sum = Affine { constant: add(self.constant, other.constant)?, terms: self.terms.clone() };
        for &(atom, multiple) in &other.terms {
            match sum.terms.binary_search_by_key(&atom, |term| term.0) {
                Ok(found) => sum.terms[found].1 = add(sum.terms[found].1, multiple)?,
                Err(gap) => sum.terms.insert(gap, (atom, add(0, multiple)?)),
            }
        }
        sum.terms.retain(|term| term.1 != 0);
        (sum.terms.len() <= Affine::MOST_TERMS).then_some(sum)
    }
}

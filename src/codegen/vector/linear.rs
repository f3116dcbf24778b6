//! Scalar ints as sums of multiples, so that an address falls into what is fixed ahead of a loop, an index
//! and an offset. All arithmetic wraps, so any order gives the same value.

use smallvec::{SmallVec, smallvec};

use super::builder::Builder;
use super::kernel::{Address, Op, Value};

#[derive(Clone, Debug, Default)]
pub struct Linear {
    pub constant: i64,
    terms: SmallVec<[(Value, i64); 3]>,
}

impl From<i64> for Linear {
    fn from(constant: i64) -> Linear {
        Linear { constant, terms: smallvec![] }
    }
}

impl From<Value> for Linear {
    fn from(value: Value) -> Linear {
        Linear { constant: 0, terms: smallvec![(value, 1)] }
    }
}

impl Linear {
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn without_constant(&self) -> Linear {
        Linear { constant: 0, ..self.clone() }
    }

    /// `self + factor * other`
    pub fn plus(mut self, factor: i64, other: impl Into<Linear>) -> Linear {
        let other = other.into();
        self.constant = self.constant.wrapping_add(factor.wrapping_mul(other.constant));
        for (value, multiple) in other.terms {
            let multiple = multiple.wrapping_mul(factor);
            match self.terms.iter_mut().find(|(own, _)| *own == value) {
                Some((_, own)) => *own = own.wrapping_add(multiple),
                None => self.terms.push((value, multiple)),
            }
        }
        self.terms.retain(|&mut (_, multiple)| multiple != 0);
        self
    }

    pub fn times(self, factor: i64) -> Linear {
        Linear::default().plus(factor, self)
    }
}

impl Builder {
    /// Adds the terms from the outermost inward, so that partial sums leave loops.
    pub fn scalar(&mut self, form: impl Into<Linear>) -> Value {
        let Linear { constant, mut terms } = form.into();
        terms.sort_by_key(|&(value, _)| (self.depth(value), value));
        let mut sum = None;
        for (value, multiple) in terms {
            sum = Some(match (sum, multiple) {
                (None, 1) => value,
                (Some(sum), -1) => self.pure(Op::Difference, &[sum, value]),
                _ => {
                    let factor = self.int(multiple);
                    let term = if multiple == 1 { value } else { self.pure(Op::Product, &[value, factor]) };
                    sum.map_or(term, |sum| self.pure(Op::Sum, &[sum, term]))
                }
            });
        }
        let last = self.int(constant);
        sum.map_or(last, |sum| if constant == 0 { sum } else { self.pure(Op::Sum, &[sum, last]) })
    }

    /// Multiplies out the first factor, since its terms may change in different loops.
    pub fn product(&mut self, a: &Linear, b: &Linear) -> Linear {
        if let Some(factor) = b.as_constant() {
            return a.clone().times(factor);
        }
        let factor = self.scalar(b.clone());
        a.terms.iter().fold(b.clone().times(a.constant), |sum, &(value, multiple)| {
            sum.plus(multiple, self.pure(Op::Product, &[value, factor]))
        })
    }

    pub fn address(&mut self, mut form: Linear) -> Address {
        let offset = i32::try_from(form.constant).unwrap_or(0);
        form.constant -= i64::from(offset);
        form.terms.sort_by_key(|&(value, _)| (self.depth(value), value));
        let has_base = form.terms.len() > 1;
        let index = form.terms.last().copied().filter(|&(_, multiple)| has_base && matches!(multiple, 1 | 8));
        form.terms.truncate(form.terms.len() - usize::from(index.is_some()));
        Address { base: self.scalar(form), index: index.map(|(value, scale)| (value, scale as u8)), offset }
    }
}

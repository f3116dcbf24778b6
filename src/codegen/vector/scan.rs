//! A recurrence of ints on vectors, such as `row[j + 1] = min(c[j], row[j] + 1)`.
//!
//! A round takes the last one's value `x` to `min(limit, x + shift)`. With `s` the running sum of the
//! shifts, each lane's value is `s + min(x, the running minimum of limit - s)`, and likewise for `max`. That
//! holds only while nothing wraps, so large ints are left to scalar code.

use rustc_hash::FxHashMap;

use super::group::{Group, Lanes, MOST_VECTORS, Vectors};
use super::kernel::{Op, Sign};
use crate::ir::Primitive;
use crate::runtime::Kind;
use crate::schedule::{Scan, Var};

/// The bound on the terms, and the value that stands for infinity: sums of the one stay far from the other,
/// and sums of that do not wrap.
const SMALL: i64 = 1 << 44;
const HUGE: i64 = 1 << 58;

/// `min(limit, x + shift)`
#[derive(Clone, Copy)]
struct Step {
    limit: Option<Vectors>,
    shift: Vectors,
}

impl Group<'_> {
    /// The values that the group stores.
    pub fn scanned(&mut self, scan: &Scan) -> Vectors {
        let mut last = self.first_element(scan.recurrence.load);
        let mut terms = vec![last];
        let Step { limit, shift } = self.step_of(scan, &mut terms);
        let sums = self.running(Primitive::Add, shift);
        let limits = limit.map(|limit| {
            self.require_small(&terms);
            let relative = self.op(Op::IntSub, [limit, sums]);
            self.running(scan.extreme, relative)
        });
        // Only these few steps wait for the vector before.
        let (vectors, mut values) = (std::mem::replace(&mut self.vectors, 1), sums);
        for k in 0..vectors {
            let own = |all: Vectors| [all[k]; MOST_VECTORS];
            let start =
                limits.map_or(last, |limits| self.on_vectors(scan.extreme, Kind::Int, &[last, own(limits)]));
            let (value, end) = (self.op(Op::IntAdd, [start, own(sums)]), self.width.lanes() - 1);
            (values[k], last) = (value[0], self.permuted(value, |_| end));
        }
        self.vectors = vectors;
        self.each(|_, k| values[k])
    }

    /// `terms` gets each value that goes into the step.
    fn step_of(&mut self, scan: &Scan, terms: &mut Vec<Vectors>) -> Step {
        let (zero, infinity) =
            (self.ints(0), self.ints(if scan.extreme == Primitive::Min { HUGE } else { -HUGE }));
        let mut steps: FxHashMap<Var, Step> =
            FxHashMap::from_iter([(scan.recurrence.loaded, Step { limit: None, shift: zero })]);
        for &(var, primitive, ref operands) in &scan.links {
            let pair = [operands[operands.len() - 2], operands[operands.len() - 1]];
            let [mut a, mut b] = pair.map(|operand| {
                steps.get(&operand).copied().unwrap_or_else(|| Step {
                    limit: Some(*terms.push_mut(self.vectors_of(operand))),
                    shift: infinity,
                })
            });
            if primitive != Primitive::Select && !steps.contains_key(&pair[0]) {
                std::mem::swap(&mut a, &mut b);
            }
            let test = (primitive == Primitive::Select).then(|| self.vectors_of(operands[0]));
            let mut join = |a, b| self.on_vectors(primitive, Kind::Int, &[test.as_slice(), &[a, b]].concat());
            let step = match (primitive, b.limit) {
                (Primitive::Add | Primitive::Sub, Some(term)) => {
                    Step { limit: a.limit.map(|limit| join(limit, term)), shift: join(a.shift, term) }
                }
                (Primitive::Select, _) => Step {
                    limit: Some(join(a.limit.unwrap_or(infinity), b.limit.unwrap_or(infinity))),
                    shift: join(a.shift, b.shift),
                },
                _ => Step {
                    limit: a.limit.into_iter().chain(b.limit).reduce(&mut join),
                    shift: if b.shift == infinity { a.shift } else { join(a.shift, b.shift) },
                },
            };
            steps.insert(var, step);
        }
        steps[&scan.recurrence.stored]
    }

    fn require_small(&mut self, terms: &[Vectors]) {
        let (small, mut bits) = (self.ints(SMALL), self.ints(0));
        for (position, &term) in terms.iter().enumerate() {
            let raised = self.op(Op::IntAdd, [term, small]);
            bits = if position == 0 { raised } else { self.op(Op::Or, [bits, raised]) };
        }
        let limit = self.ints(2 * SMALL);
        let is_small = self.is_below(bits, limit);
        self.require(is_small);
    }

    /// Within each vector, every lane combined with those before it.
    fn running(&mut self, primitive: Primitive, mut values: Vectors) -> Vectors {
        let positions = self.op(Op::Ramp { first: 1, step: 1 }, []);
        for distance in (0..self.width.lanes().ilog2()).map(|power| 1 << power) {
            // Taking the first lane again changes no minimum, but would change a sum.
            let mut earlier = self.permuted(values, |lane| lane.saturating_sub(distance));
            if primitive == Primitive::Add {
                let [distance, zero] = [distance as i64, 0].map(|value| self.spread(&Lanes::uniform(value)));
                let has_earlier = self.op(Op::IntLess(Sign::Signed), [distance, positions]);
                earlier = self.op(Op::Select, [has_earlier, earlier, zero]);
            }
            values = self.on_vectors(primitive, Kind::Int, &[values, earlier]);
        }
        values
    }
}

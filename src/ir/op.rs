//! The operations, with their operands in parentheses.

use super::{Level, Primitive};
use crate::runtime::{Kind, Routine, Scalar, SiteId, Template, Ty};
use crate::syntax::ast::Name;

/// A position in a bundle.
pub type Slot = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FunctionId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Type {
    Value(Ty),
    /// Several results, which [`Op::Out`] picks from.
    Bundle,
    /// No result.
    Unit,
}

impl Type {
    pub fn value(self) -> Option<Ty> {
        if let Type::Value(ty) = self { Some(ty) } else { None }
    }

    pub fn is_array(self) -> bool {
        self.value().is_some_and(Ty::is_array)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Op {
    Const(Scalar),
    /// An array whose extents are all 0.
    Blank(Ty),
    /// Nothing; also fills a slot that nobody reads.
    Unit,
    Param(u32, Ty),
    /// The round of the enclosing binder of this level, counted from 0.
    Index(Level),
    /// What a slot of the enclosing loop of this level holds at the start of the round: its phi.
    Carried(Level, Slot, Ty),

    /// `(scalars..)`
    Apply(Primitive, Math),
    /// `(array)`
    Extent(u8),
    /// `(array, index)`: an element or a row. Out of bounds, all its elements are zero.
    Get,
    /// `(array, indices.., scalar)`. Out of bounds, the array stays as it is.
    Set,
    /// `(elements..)`: an array of at least one scalar, or of rows of one shape.
    Pack,

    /// `(count, body, bundle of row extents)`: rounds in no particular order, whose values go to
    /// sinks. With several sinks the body and the result are bundles.
    Map(Level, Sinks),
    /// `(count, bundle of starts, body)`: the body gives the next value of each slot and then whether
    /// to go on. The result is the bundle of last values.
    Loop(Level, Order),
    /// `(test, then, otherwise)`: only one arm is evaluated.
    If,
    /// `(values..)`
    Bundle,
    /// `(bundle)`
    Out(Slot, Ty),

    /// `(test, values..)`: fails with this message unless the test holds.
    Check(Template, SiteId),
    /// `(step, value)`: evaluates the step first, for its effects and errors.
    Then,
    /// `(step, value)`: evaluates the step first, if anything needs it. This records that the source
    /// computed it here, which no later use under a condition could show.
    Let,
    /// `(indices of all enclosing loops..)`: the first operand of an effect, which makes it unlike any
    /// other and ties it to its round.
    Moment(u32),

    /// `([moment,] arguments..)`: a bundle.
    Call(FunctionId),
    /// `([moment,] operands..)`
    Routine(Routine),

    /// `(value, arguments..)`: the value, which is this result of an inlined call. It lets rules about the
    /// function match.
    Named(Name, Slot, Math),
    /// `(seed, arguments..)`: a rule's `fn` variable. Interpreted, it is some function that the seed picks.
    Unknown(Kind),

    /// `(value[, shadow])`: the value, with a derivative of its own. None outlasts lowering.
    Mark(Mark),
    /// `(a, b)`: `a * b`, but 0 wherever `a` is. It is differentiated as a product, and does not outlast lowering.
    Scale,
}

/// What a derivative makes of a value. A depth names the one derivative that is meant, of those that are open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Mark {
    /// An argument to differentiate in, with a number that makes it unlike any other.
    Input(u32),
    /// It has no derivative at any depth.
    Constant,
    /// An argument as a `deriv` sees it, which has no derivative.
    Held(u8),
    /// A tangent that a `deriv` takes: zeros, with the derivative of the argument, which is the shadow.
    Direction(u8),
    /// The result of a function that has a `deriv`, with the derivative of that, which is the shadow.
    Declared(u8),
}

impl Mark {
    pub fn depth(self) -> Option<u8> {
        match self {
            Mark::Held(depth) | Mark::Direction(depth) | Mark::Declared(depth) => Some(depth),
            Mark::Input(_) | Mark::Constant => None,
        }
    }
}

impl Op {
    pub fn strict(primitive: Primitive) -> Op {
        Op::Apply(primitive, Math::Strict)
    }

    /// The level that this binds, and the position of the one operand in which it is bound.
    pub fn binder(self) -> Option<(Level, usize)> {
        match self {
            Op::Map(level, _) => Some((level, 1)),
            Op::Loop(level, _) => Some((level, 2)),
            _ => None,
        }
    }

    /// The level that a binder binds or a variable refers to.
    pub fn level(self) -> Option<Level> {
        match self {
            Op::Index(level) | Op::Carried(level, ..) | Op::Map(level, _) | Op::Loop(level, _) => Some(level),
            _ => None,
        }
    }

    pub fn with_level(self, level: Level) -> Op {
        match self {
            Op::Index(_) => Op::Index(level),
            Op::Carried(_, slot, ty) => Op::Carried(level, slot, ty),
            Op::Map(_, sinks) => Op::Map(level, sinks),
            Op::Loop(_, order) => Op::Loop(level, order),
            _ => self,
        }
    }

    /// Whether it takes a few instructions and cannot fail, so that it may run where it is not needed.
    pub fn is_light(self) -> bool {
        use Op::*;
        matches!(
            self,
            Const(_)
                | Blank(_)
                | Unit
                | Param(..)
                | Index(_)
                | Carried(..)
                | Apply(..)
                | Extent(_)
                | Get
                | Bundle
                | Out(..)
                | Named(..)
                | Mark(_)
                | Scale
        )
    }

    /// Whether it changes its first operand, an array, and does so in place if nothing else needs that.
    pub fn writes_first(self) -> bool {
        matches!(self, Op::Set | Op::Routine(Routine::Append | Routine::Tape))
    }
}

/// Whether floats may be treated as real numbers. Operations on ints and bools are always strict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Math {
    Strict,
    /// An addition or product that differentiation has made. It may be regrouped with its like, and the sign of
    /// a zero does not matter.
    Derived,
    Fast,
}

impl Math {
    /// Whether a rewrite of an operation under this math may take in an operand under that one.
    pub fn covers(self, operand: Math) -> bool {
        self == operand || (self, operand) == (Math::Derived, Math::Strict)
    }
}

/// How far the rounds of a loop depend on each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Order {
    /// The body has effects, so not even an error may move out of its round.
    Effects,
    Sequential,
    /// The loop always runs to its count and carries only arrays, in which no round touches an
    /// element that another writes.
    Independent,
}

/// Where a map sends the values of its rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    /// They become the rows of an array.
    Collect,
    /// They are combined by a primitive that has an [identity](Primitive::identity), in any order.
    Fold(Primitive),
}

impl Sink {
    const ALL: [Sink; 7] = {
        use Primitive::*;
        [
            Sink::Collect,
            Sink::Fold(Add),
            Sink::Fold(Mul),
            Sink::Fold(Min),
            Sink::Fold(Max),
            Sink::Fold(And),
            Sink::Fold(Or),
        ]
    };

    pub fn result(self, round: Ty) -> Ty {
        round.with_rank(round.rank() + usize::from(self == Sink::Collect))
    }

    /// The value of a fold over no rounds.
    pub fn identity(self, kind: Kind) -> Option<Scalar> {
        if let Sink::Fold(primitive) = self { primitive.identity(kind) } else { None }
    }
}

/// A short list of sinks, packed so that operations stay `Copy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Sinks(u64);

impl Sinks {
    pub const MOST: usize = 16;
    pub const COLLECT: Sinks = Sinks(1);

    pub fn new(sinks: &[Sink]) -> Sinks {
        assert!(sinks.len() <= Sinks::MOST);
        let code = |sink| {
            Sink::ALL.iter().position(|known| known == sink).expect("a fold has an identity") as u64 + 1
        };
        Sinks(sinks.iter().rev().fold(0, |packed, sink| packed << 4 | code(sink)))
    }

    pub fn fold(primitive: Primitive) -> Sinks {
        Sinks::new(&[Sink::Fold(primitive)])
    }

    pub fn iter(self) -> impl Iterator<Item = Sink> {
        (0..Sinks::MOST)
            .map_while(move |k| Some(Sink::ALL[(self.0 >> (4 * k) & 15).checked_sub(1)? as usize]))
    }

    pub fn single(self) -> Option<Sink> {
        self.iter().next().filter(|_| self.0 < 16)
    }
}

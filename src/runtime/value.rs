//! The values that compiled code handles. Tuples, records and closures have dissolved into these.

use std::fmt;

use super::Array;

/// What an array holds, or what a scalar is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Bool,
    Int,
    Float,
    /// A string is a vector of these.
    Byte,
}

impl Kind {
    pub fn size(self) -> usize {
        match self {
            Kind::Bool | Kind::Byte => 1,
            Kind::Int | Kind::Float => 8,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Kind::Int | Kind::Float)
    }
}

/// The type of a [`Value`]. A scalar has rank 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ty {
    pub kind: Kind,
    pub rank: u8,
}

impl Ty {
    pub const BOOL: Ty = Ty::scalar(Kind::Bool);
    pub const INT: Ty = Ty::scalar(Kind::Int);
    pub const FLOAT: Ty = Ty::scalar(Kind::Float);
    pub const TEXT: Ty = Ty { kind: Kind::Byte, rank: 1 };

    pub const fn scalar(kind: Kind) -> Ty {
        Ty { kind, rank: 0 }
    }

    pub fn with_rank(self, rank: usize) -> Ty {
        Ty { rank: rank as u8, ..self }
    }

    pub fn rank(self) -> usize {
        self.rank.into()
    }

    pub fn is_array(self) -> bool {
        self.rank > 0
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = match self.kind {
            Kind::Bool => "bool",
            Kind::Int => "int",
            Kind::Float => "float",
            Kind::Byte => return f.write_str("string"),
        };
        match self.rank() {
            0 => f.write_str(name),
            rank => write!(f, "{name}[{}]", ",".repeat(rank - 1)),
        }
    }
}

/// A bool, int or float. Equality is by bits, so `0.0` and `-0.0` differ and a `nan` equals itself.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    Float(f64),
}

impl Scalar {
    pub fn kind(self) -> Kind {
        match self {
            Scalar::Bool(_) => Kind::Bool,
            Scalar::Int(_) => Kind::Int,
            Scalar::Float(_) => Kind::Float,
        }
    }

    pub fn zero(kind: Kind) -> Scalar {
        Scalar::from_bits(kind, 0)
    }

    /// The values at which identities tend to fail, the plainest first.
    pub fn edges(kind: Kind) -> Vec<Scalar> {
        const INTS: [i64; 13] = [0, 1, -1, 2, i64::MAX, i64::MIN, -2, 3, 8, 63, 64, 1 << 32, (1 << 53) + 1];
        const FLOATS: [f64; 16] = {
            let (infinity, largest) = (f64::INFINITY, f64::MAX);
            [
                0.0,
                1.0,
                infinity,
                -0.0,
                -1.0,
                f64::NAN,
                -infinity,
                2.0,
                0.5,
                0.1,
                3.0,
                5e-324,
                -5e-324,
                1e16,
                largest,
                -largest,
            ]
        };
        match kind {
            Kind::Bool => vec![Scalar::Bool(false), Scalar::Bool(true)],
            Kind::Int | Kind::Byte => INTS.map(Scalar::Int).into(),
            Kind::Float => FLOATS.map(Scalar::Float).into(),
        }
    }

    pub fn to_bits(self) -> u64 {
        match self {
            Scalar::Bool(b) => b.into(),
            Scalar::Int(i) => i as u64,
            Scalar::Float(x) => x.to_bits(),
        }
    }

    pub fn from_bits(kind: Kind, bits: u64) -> Scalar {
        match kind {
            Kind::Bool => Scalar::Bool(bits as u8 != 0),
            Kind::Int | Kind::Byte => Scalar::Int(bits as i64),
            Kind::Float => Scalar::Float(f64::from_bits(bits)),
        }
    }

    pub fn as_int(self) -> Option<i64> {
        if let Scalar::Int(i) = self { Some(i) } else { None }
    }

    fn key(self) -> (Kind, u64) {
        (self.kind(), self.to_bits())
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Scalar) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Scalar {}

impl PartialOrd for Scalar {
    fn partial_cmp(&self, other: &Scalar) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Scalar {
    fn cmp(&self, other: &Scalar) -> std::cmp::Ordering {
        self.key().cmp(&other.key())
    }
}

impl std::hash::Hash for Scalar {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

/// The way the value is typed; a float gets the fewest digits that read back exactly.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Scalar::Bool(b) => write!(f, "{b}"),
            Scalar::Int(i) => write!(f, "{i}"),
            Scalar::Float(x) if x.is_nan() => f.write_str("nan"),
            Scalar::Float(x) => write!(f, "{x:?}"),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Value {
    Scalar(Scalar),
    Array(Array),
}

impl Value {
    pub fn ty(&self) -> Ty {
        match self {
            Value::Scalar(scalar) => Ty::scalar(scalar.kind()),
            Value::Array(array) => array.ty(),
        }
    }
}

/// For operands whose types the IR has verified.
impl Value {
    pub(crate) fn scalar(&self) -> Scalar {
        let Value::Scalar(scalar) = self else { panic!("an array stands where a scalar is needed") };
        *scalar
    }

    pub(crate) fn array(&self) -> &Array {
        let Value::Array(array) = self else { panic!("a scalar stands where an array is needed") };
        array
    }

    pub(crate) fn into_array(self) -> Array {
        let Value::Array(array) = self else { panic!("a scalar stands where an array is needed") };
        array
    }
}

impl From<Scalar> for Value {
    fn from(scalar: Scalar) -> Value {
        Value::Scalar(scalar)
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Value {
        Value::Array(array)
    }
}

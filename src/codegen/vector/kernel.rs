//! A vector loop as a small function in SSA form, between the plan and the two emitters.
//!
//! It takes the address of a row of words, calls nothing and returns nothing. Lanes have 64 bits and no
//! type. The operations that are marked with a width are made only for that width.

use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub usize);

pub const MOST_LANES: usize = 8;

pub type BlockId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// One int.
    Scalar,
    Vector,
    /// One bool for each lane.
    Mask,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The address of the row of words.
    Row,
    Int(i64),
    Sum,
    Difference,
    Product,
    /// The scalar's bits that are set in this.
    Bits(i32),
    /// The same of a number of bytes, once that is turned into words.
    Words(i32),
    /// `(a, b, x, y)`: `x` if `a < b`, and otherwise `y`.
    IfLess(Sign),
    FirstLane,

    /// Lane `k` holds `first + k * step`.
    Ramp {
        first: i64,
        step: i64,
    },
    /// The mask of all lanes, or of none.
    Truth(bool),
    Splat,
    /// Each lane gets the one that is listed in its place.
    Permute([u8; MOST_LANES]),
    /// `(mask, then, otherwise)`
    Select,

    // On two vectors or on two masks.
    And,
    Or,
    Xor,
    /// `!a & b`
    AndNot,

    Add,
    Sub,
    Mul,
    Div,
    /// `a * b + c`, rounded once.
    MulAdd,
    Sqrt,
    Round(Rounding),
    /// `if a < b { a } else { b }`
    Lesser,
    /// 512: `(a, b, mask)`: the one that comes first, or last, with `-0.0` below `0.0`; outside the mask, `nan`.
    Least,
    Greatest,
    Compare(Comparison),

    IntAdd,
    IntSub,
    /// 128 and 512.
    IntMul,
    /// 256: the product of the low halves, unsigned.
    HalfMul,
    /// By a count below 64.
    ShiftLeft,
    ShiftRight,
    IntEqual,
    /// Unsigned: 512.
    IntLess(Sign),
    // 512.
    SignedShiftRight,
    IntMin,
    IntMax,
    ToFloat,
    ToInt,

    // These have an address.
    Fetch,
    FetchSplat,
    /// `(scalar)`
    Put,
    /// `([mask])`: the other lanes are zero. A mask needs 256 or 512, and bytes need 512.
    Load(Size),
    /// `(vector, [mask])`, likewise.
    Store(Size),
    /// `(vector)`: an aligned store that need not pass through the caches.
    Stream,
    /// 256 and 512: a hint, which accesses nothing.
    Prefetch,

    /// `(addresses)`
    Gather(Size),
    /// `(addresses, vector)`
    Scatter(Size),
    /// `(addresses, vector)`: adds each lane to its element, one after another.
    Accumulate {
        is_float: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sign {
    Signed,
    Unsigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    Nearest,
    Down,
    Up,
    TowardZero,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    /// Neither is `nan`.
    Ordered,
}

/// Of an element in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Byte,
    Word,
}

/// `base + index * scale + offset`, where the scale is 1 or 8.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub base: Value,
    pub index: Option<(Value, u8)>,
    pub offset: i32,
}

impl Address {
    pub fn at(base: Value, offset: usize) -> Address {
        Address { base, index: None, offset: offset as i32 }
    }

    pub fn values(self) -> impl Iterator<Item = Value> {
        self.index.map(|(index, _)| index).into_iter().chain([self.base])
    }
}

pub type Operands = SmallVec<[Value; 4]>;

#[derive(Debug)]
pub struct Instruction {
    pub op: Op,
    pub operands: Operands,
    pub address: Option<Address>,
    pub result: Option<Value>,
}

impl Instruction {
    fn reads(&self) -> impl Iterator<Item = Value> {
        self.operands.iter().copied().chain(self.address.into_iter().flat_map(Address::values))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Test {
    Less(Value, Value),
    Any(Value),
    All(Value),
    /// The byte at this address, which another thread may write, is zero.
    IsClear(Value),
}

#[derive(Debug, Default)]
pub enum Exit {
    Jump(BlockId, Vec<Value>),
    /// To the first block if the test holds. Neither has parameters or another way in.
    Branch(Test, [BlockId; 2]),
    #[default]
    Return,
}

impl Exit {
    fn reads(&self) -> Operands {
        match *self {
            Exit::Jump(_, ref values) => values[..].into(),
            Exit::Branch(Test::Less(a, b), _) => [a, b][..].into(),
            Exit::Branch(Test::Any(value) | Test::All(value) | Test::IsClear(value), _) => [value][..].into(),
            Exit::Return => Operands::new(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Block {
    pub parameters: Vec<Value>,
    pub instructions: Vec<Instruction>,
    pub exit: Exit,
    pub is_cold: bool,
}

#[derive(Debug, Default)]
pub struct Kernel {
    pub blocks: Vec<Block>,
    /// The entry is first, and each definition comes before its uses.
    pub layout: Vec<BlockId>,
    pub classes: Vec<Class>,
}

impl Kernel {
    /// Drops the instructions whose results are not needed, and tells how often each value is read.
    pub fn sweep(&mut self) -> Vec<u32> {
        let mut reads = vec![0; self.classes.len()];
        for &id in self.layout.iter().rev() {
            let block = &mut self.blocks[id];
            block.exit.reads().into_iter().for_each(|value| reads[value.0] += 1);
            block.instructions.reverse();
            block.instructions.retain(|instruction| {
                let is_needed = instruction.result.is_none_or(|result| reads[result.0] > 0);
                instruction.reads().for_each(|value| reads[value.0] += u32::from(is_needed));
                is_needed
            });
            block.instructions.reverse();
        }
        reads
    }
}

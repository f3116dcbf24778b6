//! What running programs need: arrays, threads, linear algebra and files.

mod array;
mod buffer;
mod value;

pub use array::{Array, Element, Extents, MAX_ELEMENTS, MAX_RANK};
pub use buffer::Buffer;
pub use value::{Kind, Scalar, Ty, Value};

//! What running programs need: arrays, threads, linear algebra and files.

mod array;
mod buffer;
pub mod files;
pub(crate) mod guest;
mod host;
mod linalg;
mod plot;
mod routine;
mod sort;
mod spares;
mod sparsity;
mod team;
pub mod template;
pub mod threads;
mod value;
mod view;
mod width;

pub use array::{Array, Element, Extents, MAX_ELEMENTS, MAX_RANK};
pub use buffer::Buffer;
pub use host::{Failure, Host, Interrupter, SiteId};
pub use routine::Routine;
pub use spares::release_spares;
pub use template::Template;
pub use value::{Kind, Scalar, Ty, Value};
pub(crate) use view::Loan;
pub use view::{Number, View};
pub use width::Width;

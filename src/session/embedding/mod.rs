//! The calls that take and return Rust values.

mod function;
mod types;
mod value;

use super::{Mode, Session};
use crate::diagnostic::{Cause, Error, Result};
use crate::syntax::is_name;

pub use function::Function;
pub use types::Type;
pub use value::Value;

impl Session {
    /// The value of an expression, which may use the session's variables and functions.
    ///
    /// ```
    /// # let mut session = whisk::Session::new(Default::default(), std::io::sink())?;
    /// session.set("x", &[3.0, 4.0])?;
    /// assert_eq!(session.get("norm(x)")?.float()?, 5.0);
    /// # Ok::<(), whisk::Error>(())
    /// ```
    pub fn get(&mut self, expression: &str) -> Result<Value<'static>> {
        self.enter(|session| {
            let expression = session.parse_expression("<expression>", expression)?;
            Value::from_data(&session.evaluate(&expression, Mode::Interactive, &[])?)
        })
    }

    /// Assigns a top-level variable. Borrowed elements are copied, since the session keeps them.
    pub fn set<'a>(&mut self, name: &str, value: impl Into<Value<'a>>) -> Result<()> {
        if !is_name(name) {
            return Err(misuse(format!("`{name:.60}` cannot name a variable")));
        }
        self.globals.variables.insert(name.into(), Ok(value.into().to_data()?));
        Ok(())
    }
}

fn misuse(message: String) -> Error {
    Error::of(Cause::Usage, message)
}

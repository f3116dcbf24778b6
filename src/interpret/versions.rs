//! Persistent arrays, which give the interpreter cheap writes without knowing what is read later.
//!
//! A write changes the elements in place and logs the old one. Only if an older version is read after
//! all is it rebuilt, as a copy with the log undone.

use std::cell::RefCell;
use std::rc::Rc;

use smallvec::SmallVec;

use crate::diagnostic::Result;
use crate::runtime::{Array, Extents, Scalar};

/// A history, and how many of its writes this version has seen.
#[derive(Clone)]
pub struct Version(Rc<RefCell<(Rc<RefCell<History>>, usize)>>);

struct History {
    latest: Array,
    overwritten: Vec<(SmallVec<[i64; 2]>, Scalar)>,
}

impl From<Array> for Version {
    fn from(array: Array) -> Version {
        Version(Rc::new(RefCell::new((History::starting_at(array), 0))))
    }
}

impl History {
    fn starting_at(latest: Array) -> Rc<RefCell<History>> {
        Rc::new(RefCell::new(History { latest, overwritten: vec![] }))
    }
}

impl Version {
    pub fn extents(&self) -> Extents {
        self.0.borrow().0.borrow().latest.extents().into()
    }

    pub fn read<T>(&self, read: impl FnOnce(&Array) -> T) -> Result<T> {
        Ok(read(&self.history()?.borrow().latest))
    }

    /// The version in which one element is replaced.
    pub fn with(&self, index: &[i64], element: Scalar) -> Result<Version> {
        let shared = self.history()?;
        let mut history = shared.borrow_mut();
        let Some(old) = history.latest.get(index) else { return Ok(self.clone()) };
        // Starting afresh now and then keeps the log smaller than the array, at a constant cost a write.
        if history.overwritten.len() > history.latest.size() / 8 + 8 {
            return Version::from(history.latest.clone()).with(index, element);
        }
        history.latest.set(index, element)?;
        history.overwritten.push((index.into(), old));
        Ok(Version(Rc::new(RefCell::new((shared.clone(), history.overwritten.len())))))
    }

    /// A history in which this version is the latest.
    fn history(&self) -> Result<Rc<RefCell<History>>> {
        let (shared, seen) = self.0.borrow().clone();
        let history = shared.borrow();
        if seen == history.overwritten.len() {
            return Ok(shared.clone());
        }
        let mut array = history.latest.clone();
        history.overwritten[seen..].iter().rev().try_for_each(|(index, old)| array.set(index, *old))?;
        let own = History::starting_at(array);
        *self.0.borrow_mut() = (own.clone(), 0);
        Ok(own)
    }
}

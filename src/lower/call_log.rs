//! The latest call of each of the user's functions, so that a name can stand for it.

use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::TypeTree;
use crate::diagnostic::Span;
use crate::syntax::ast::{Function, Name};

#[derive(Debug, Default)]
pub struct CallLog(Mutex<FxHashMap<Callee, LoggedCall>>);

#[derive(Clone, Debug)]
pub struct LoggedCall {
    pub arguments: Vec<TypeTree>,
    pub span: Span,
}

/// A named function stays the same when it is defined again.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Callee {
    Named(Name),
    Lambda(Span),
}

impl Callee {
    fn of(function: &Function) -> Callee {
        function.name.map_or(Callee::Lambda(function.span), |ident| Callee::Named(ident.name))
    }
}

impl CallLog {
    pub(super) fn note(&self, function: &Function, call: LoggedCall) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(Callee::of(function), call);
    }

    pub fn latest(&self, function: &Function) -> Option<LoggedCall> {
        let calls = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        calls
            .get(&Callee::of(function))
            .filter(|call| call.arguments.len() == function.parameters.len())
            .cloned()
    }
}

//! Expressions as Whisk text, with only the parentheses that they need.

use std::fmt;

use itertools::Itertools;

use crate::ir::Primitive;
use crate::runtime::Scalar;

/// How tightly a term holds together, from the loosest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Branch,
    Or,
    And,
    Not,
    Comparison,
    Range,
    BitOr,
    BitAnd,
    Shift,
    Sum,
    Product,
    Negation,
    Power,
    Atom,
}

#[derive(Clone, Debug)]
pub struct Term {
    text: String,
    binding: Binding,
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Term {
    pub fn atom(text: impl Into<String>) -> Term {
        Term { text: text.into(), binding: Binding::Atom }
    }

    /// An `if`, which needs parentheses as an operand.
    pub fn loose(text: String) -> Term {
        Term { text, binding: Binding::Branch }
    }

    pub fn call<T: fmt::Display>(name: &str, arguments: impl IntoIterator<Item = T>) -> Term {
        Term::atom(format!("{name}({})", arguments.into_iter().join(", ")))
    }

    pub fn constant(scalar: Scalar) -> Term {
        match (scalar, scalar.to_string()) {
            (Scalar::Int(i64::MIN), _) => Term::atom(format!("(-{} - 1)", i64::MAX)),
            (_, text) => {
                Term { binding: if text.starts_with('-') { Binding::Negation } else { Binding::Atom }, text }
            }
        }
    }

    pub fn is_whole_number(&self) -> bool {
        self.text.parse::<u64>().is_ok()
    }

    pub fn width(&self) -> usize {
        self.text.len()
    }

    /// The text for a place that needs at least this binding.
    pub fn at(&self, needed: Binding) -> String {
        if self.binding >= needed { self.text.clone() } else { format!("({})", self.text) }
    }

    pub fn infix(left: &Term, operator: &str, right: &Term, binding: Binding) -> Term {
        let tighter =
            |term: &Term| if term.binding > binding { term.text.clone() } else { format!("({term})") };
        let left = if matches!(binding, Binding::Comparison | Binding::Range | Binding::Power) {
            tighter(left)
        } else {
            left.at(binding)
        };
        Term { text: format!("{left}{operator}{}", tighter(right)), binding }
    }

    pub fn apply(primitive: Primitive, operands: &[Term]) -> Term {
        let (first, last) = (&operands[0], &operands[operands.len() - 1]);
        let (operator, binding) = match primitive {
            Primitive::Add => (" + ", Binding::Sum),
            Primitive::Sub => (" - ", Binding::Sum),
            Primitive::Mul => (" * ", Binding::Product),
            Primitive::Div => (" / ", Binding::Product),
            Primitive::FloorDiv => (" // ", Binding::Product),
            Primitive::Mod => (" % ", Binding::Product),
            Primitive::Eq => (" == ", Binding::Comparison),
            Primitive::Ne => (" != ", Binding::Comparison),
            Primitive::Lt => (" < ", Binding::Comparison),
            Primitive::Le => (" <= ", Binding::Comparison),
            Primitive::And => (" & ", Binding::BitAnd),
            Primitive::Or => (" | ", Binding::BitOr),
            Primitive::Shl => (" << ", Binding::Shift),
            Primitive::Shr => (" >> ", Binding::Shift),
            Primitive::Pow => (" ^ ", Binding::Power),
            Primitive::Neg => {
                return Term { text: format!("-{}", first.at(Binding::Power)), binding: Binding::Negation };
            }
            Primitive::Not => {
                return Term { text: format!("not {}", first.at(Binding::Range)), binding: Binding::Not };
            }
            Primitive::InBounds if first.is_whole_number() => (" < ", Binding::Comparison),
            Primitive::InBounds => {
                let (above, below) = (
                    Term::apply(Primitive::Le, &[Term::atom("0"), first.clone()]),
                    Term::apply(Primitive::Lt, operands),
                );
                return Term::infix(&above, " and ", &below, Binding::And);
            }
            Primitive::PowFits => {
                return Term::apply(
                    Primitive::Ne,
                    &[Term::call("unchecked", [Term::apply(Primitive::Pow, operands)]), Term::atom("0")],
                )
                .or_zero(first);
            }
            Primitive::Steps | Primitive::StepsThrough => {
                let range = Term::infix(
                    first,
                    if primitive == Primitive::Steps { ".." } else { "..=" },
                    &operands[1],
                    Binding::Range,
                );
                return Term::call(
                    "len",
                    [if last.text == "1" {
                        range.text
                    } else {
                        format!("{range} by {}", last.at(Binding::BitOr))
                    }],
                );
            }
            _ => return Term::call(primitive.name(), operands),
        };
        Term::infix(first, operator, last, binding)
    }

    /// `self`, or that `other` is 0. Unchecked, a power that does not fit is 0, as otherwise only one of 0 is.
    fn or_zero(self, other: &Term) -> Term {
        Term::apply(Primitive::Or, &[self, Term::apply(Primitive::Eq, &[other.clone(), Term::atom("0")])])
    }
}

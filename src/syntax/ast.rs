//! The syntax tree.

use std::fmt;
use std::sync::Arc;

use crate::diagnostic::Span;

/// An interned identifier.
pub type Name = egg::Symbol;

#[derive(Clone, Copy, Debug)]
pub struct Ident {
    pub name: Name,
    pub span: Span,
}

/// One top-level statement.
#[derive(Debug)]
pub enum Item {
    Function(Arc<Function>),
    Rule(Arc<Rule>),
    /// `deriv f(x)(dx) = body`: the function's parameters are the arguments, then their tangents.
    Deriv(Arc<Function>),
    Import {
        path: String,
        span: Span,
    },
    Param {
        name: Ident,
        value: Expr,
    },
    Statement(Expr),
}

impl Item {
    pub fn span(&self) -> Span {
        match self {
            Item::Function(function) | Item::Deriv(function) => function.span,
            Item::Rule(rule) => rule.span,
            Item::Import { span, .. } => *span,
            Item::Param { name, value } => name.span.to(value.span),
            Item::Statement(statement) => statement.span,
        }
    }
}

/// A named function or a lambda.
#[derive(Debug)]
pub struct Function {
    /// `None` for a lambda.
    pub name: Option<Ident>,
    pub fast: bool,
    pub parameters: Vec<Parameter>,
    pub body: Expr,
    /// The comment lines directly above, without their `# `.
    pub description: String,
    pub span: Span,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: Ident,
    pub annotation: Option<Annotation>,
}

/// `float[,]` has the name `float` and rank 2. Rules also write `const int`, a bare `const` (the
/// name `any`) and `fn` or `fn int` (their own names). Whoever uses an annotation checks its name.
#[derive(Clone, Copy, Debug)]
pub struct Annotation {
    pub constant: bool,
    pub name: Name,
    pub rank: u8,
    pub span: Span,
}

impl fmt::Display for Annotation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.constant { "const " } else { "" }, self.name)?;
        self.rank.checked_sub(1).map_or(Ok(()), |commas| write!(f, "[{}]", ",".repeat(commas.into())))
    }
}

#[derive(Debug)]
pub struct Rule {
    pub name: Ident,
    pub fast: bool,
    /// `None` for a bare `rule name`, which declares a built-in rule that is matched in Rust.
    pub equation: Option<Equation>,
    /// The comment lines directly above, without their `# `.
    pub description: String,
    pub span: Span,
}

#[derive(Debug)]
pub struct Equation {
    pub variables: Vec<Parameter>,
    pub left: Expr,
    pub right: Expr,
    pub both_ways: bool,
    pub condition: Option<Expr>,
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum ExprKind {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Vec<TextPart>),
    /// `_` is a name here, which can be assigned and never read.
    Name(Name),
    End,
    Unary(UnaryOp, Box<Expr>),
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    Range(Box<Range>),
    Tuple(Vec<Expr>),
    /// In the order written; no field stands twice.
    Record(Vec<(Ident, Expr)>),
    Array(Vec<Expr>),
    Comprehension(Box<Comprehension>),
    /// Only as the sole argument of a call.
    Generator(Box<Comprehension>),
    Call(Box<Call>),
    Index(Box<Expr>, Vec<Expr>),
    /// The name of a tuple's field is its position in digits.
    Field(Box<Expr>, Ident),
    Lambda(Arc<Function>),
    Block(Vec<Expr>),
    /// The arms are blocks, except that `else if` has an `If` there.
    If(Box<Expr>, Box<Expr>, Option<Box<Expr>>),
    While(Box<Expr>, Box<Expr>),
    For(Vec<Clause>, Box<Expr>),
    Break,
    Continue,
    Return(Option<Box<Expr>>),
    /// Only as a statement. The target is a name under any fields and indices or, without an
    /// operator, a tuple of targets.
    Assign(Box<Expr>, Option<BinaryOp>, Box<Expr>),
}

#[derive(Debug)]
pub enum TextPart {
    Literal(String),
    Value(Expr, Format),
}

/// `{x:10.3e}` has width 10 and 3 decimals, and is scientific.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Format {
    pub width: u16,
    pub decimals: Option<u16>,
    pub scientific: bool,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.width > 0 {
            write!(f, "{}", self.width)?;
        }
        if let Some(decimals) = self.decimals {
            write!(f, ".{decimals}")?;
        }
        f.write_str(if self.scientific { "e" } else { "" })
    }
}

/// An end may be missing only where the range is directly an index.
#[derive(Debug)]
pub struct Range {
    pub start: Option<Expr>,
    pub stop: Option<Expr>,
    pub inclusive: bool,
    pub step: Option<Expr>,
}

#[derive(Debug)]
pub struct Comprehension {
    pub element: Expr,
    pub clauses: Vec<Clause>,
    pub filter: Option<Expr>,
}

/// `pattern in source`, where the pattern is a name or a tuple of patterns.
#[derive(Debug)]
pub struct Clause {
    pub pattern: Expr,
    pub source: Expr,
}

#[derive(Debug)]
pub struct Call {
    pub callee: Expr,
    pub arguments: Vec<Expr>,
    /// Such as `axis = 0`; no name stands twice.
    pub named: Vec<(Ident, Expr)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Neg,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Or,
    And,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    BitOr,
    BitAnd,
    Shl,
    Shr,
    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    Mod,
    MatMul,
    Pow,
}

//! Operators and scalar built-ins, applied element by element and field by field.

use super::emit::{Operand, Shape, Val};
use super::flow::Flow;
use super::{Lowerer, Tree};
use crate::diagnostic::Error;
use crate::ir::{Id, Math, Op, Primitive};
use crate::runtime::{Kind, Routine, Scalar, Template, Ty};
use crate::syntax::ast::{BinaryOp, Expr, ExprKind, UnaryOp};

/// Up to this literal exponent, a power is a chain of multiplications.
const LARGEST_UNROLLED_POWER: i64 = 16;

/// What is done to each element, and how messages call it.
#[derive(Clone, Copy)]
pub struct Operation {
    pub name: &'static str,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub enum Action {
    Apply(Primitive),
    /// With the operands exchanged, as `>` is `<`.
    Swapped(Primitive),
    /// Of the first operand; the second is the literal.
    Power(u32),
    IsNan,
    IsInf,
}

impl Action {
    pub fn arity(self) -> usize {
        match self {
            Action::Apply(primitive) | Action::Swapped(primitive) => primitive.arity(),
            Action::Power(_) => 2,
            Action::IsNan | Action::IsInf => 1,
        }
    }
}

impl Operation {
    pub const fn new(name: &'static str, primitive: Primitive) -> Operation {
        Operation { name, action: Action::Apply(primitive) }
    }

    /// For the operators that apply element by element.
    pub fn of(op: BinaryOp) -> Operation {
        use Primitive::*;
        let swapped = |name, primitive| Operation { name, action: Action::Swapped(primitive) };
        match op {
            BinaryOp::Eq => Operation::new("==", Eq),
            BinaryOp::Ne => Operation::new("!=", Ne),
            BinaryOp::Lt => Operation::new("<", Lt),
            BinaryOp::Le => Operation::new("<=", Le),
            BinaryOp::Gt => swapped(">", Lt),
            BinaryOp::Ge => swapped(">=", Le),
            BinaryOp::BitOr | BinaryOp::Or => Operation::new("|", Or),
            BinaryOp::BitAnd | BinaryOp::And => Operation::new("&", And),
            BinaryOp::Shl => Operation::new("<<", Shl),
            BinaryOp::Shr => Operation::new(">>", Shr),
            BinaryOp::Add => Operation::new("+", Add),
            BinaryOp::Sub => Operation::new("-", Sub),
            BinaryOp::Mul | BinaryOp::MatMul => Operation::new("*", Mul),
            BinaryOp::Div => Operation::new("/", Div),
            BinaryOp::FloorDiv => Operation::new("//", FloorDiv),
            BinaryOp::Mod => Operation::new("%", Mod),
            BinaryOp::Pow => Operation::new("^", Pow),
        }
    }
}

impl Lowerer<'_> {
    pub(super) fn unary(&mut self, op: UnaryOp, operand: &Expr) -> Flow<Val> {
        let operation = match (op, &operand.kind) {
            (UnaryOp::Neg, ExprKind::Int(i)) => return Ok(self.int(-i).into()),
            (UnaryOp::Neg, ExprKind::Float(x)) => return Ok(self.graph().constant(Scalar::Float(-x)).into()),
            (UnaryOp::Neg, _) => Operation::new("-", Primitive::Neg),
            (UnaryOp::Not, _) => Operation::new("not", Primitive::Not),
        };
        let operand = self.expr(operand)?;
        self.elementwise(operation, &[operand])
    }

    pub(super) fn binary(&mut self, op: BinaryOp, left: &Expr, right: &Expr) -> Flow<Val> {
        if let BinaryOp::And | BinaryOp::Or = op {
            return self.short_circuit(op == BinaryOp::And, left, right);
        }
        let operands = self.exprs([left, right])?;
        match (op, &right.kind) {
            (BinaryOp::MatMul, _) => self.call_prelude("_matmul".into(), operands),
            (BinaryOp::Eq | BinaryOp::Ne, _)
                if operands.iter().any(|value| self.operand(value).is_none()) =>
            {
                let same = self.same(&operands[0], &operands[1])?;
                Ok(if op == BinaryOp::Eq { same } else { self.derive(Primitive::Not, &[same]) }.into())
            }
            (BinaryOp::Lt | BinaryOp::Le | BinaryOp::Gt | BinaryOp::Ge, _)
                if operands.iter().any(|value| !value.parts().is_empty()) =>
            {
                self.refuse("tuples and records have no order; compare their fields")
            }
            (BinaryOp::Pow, &ExprKind::Int(exponent @ 0..=LARGEST_UNROLLED_POWER)) => {
                self.elementwise(Operation { name: "^", action: Action::Power(exponent as u32) }, &operands)
            }
            _ => self.elementwise(Operation::of(op), &operands),
        }
    }

    fn short_circuit(&mut self, is_and: bool, left: &Expr, right: &Expr) -> Flow<Val> {
        let side = |this: &mut Self, side: &Expr| {
            let help = "on arrays and ints write `&` and `|`";
            let value = this.expr(side)?;
            let test =
                this.at(side.span, |this| this.expect(&value, Ty::BOOL, "each side of `and` and `or`"));
            test.map_err(|stop| stop.map_error(|error| error.with_help(help)))
        };
        let left = side(self, left)?;
        let mut open = |this: &mut Self| side(this, right).map(Val::from);
        let mut decided = |this: &mut Self| Ok(this.boolean(!is_and).into());
        if is_and {
            self.choose(left, &mut open, &mut decided)
        } else {
            self.choose(left, &mut decided, &mut open)
        }
    }

    /// Whether two strings, or two tuples or records of scalars, are equal.
    fn same(&mut self, a: &Val, b: &Val) -> Flow<Id> {
        match (a, b, a.align(b)) {
            (Tree::Leaf(x), Tree::Leaf(y), _) if [x, y].iter().all(|text| self.ty(text.id) == Ty::TEXT) => {
                Ok(self.routine(Routine::SameText, [x.id, y.id]))
            }
            (Tree::Leaf(x), Tree::Leaf(y), _) if !self.ty(x.id).is_array() && !self.ty(y.id).is_array() => {
                self.scalar_operation(Operation::of(BinaryOp::Eq), &[x.id, y.id])
            }
            (Tree::Tuple(parts) | Tree::Record(_, parts), _, Some(others)) => {
                let fields: Vec<Id> =
                    parts.iter().zip(others).map(|(a, b)| self.same(a, b)).collect::<Flow<_>>()?;
                let all = fields.into_iter().reduce(|all, field| self.derive(Primitive::And, &[all, field]));
                Ok(all.unwrap_or_else(|| self.boolean(true)))
            }
            _ => {
                let error =
                    Error::new(format!("cannot compare {} with {}", self.type_of(a), self.type_of(b)));
                Err(error
                    .with_help("tuples and records compare if they have one structure and hold no arrays")
                    .into())
            }
        }
    }

    pub(super) fn elementwise(&mut self, operation: Operation, values: &[Val]) -> Flow<Val> {
        let Some(model) = values.iter().find(|value| matches!(value, Tree::Tuple(_) | Tree::Record(..)))
        else {
            let operands: Option<Vec<Operand>> = values.iter().map(|value| self.operand(value)).collect();
            return match operands {
                Some(operands) => Ok(self.over_elements(operation, &operands)?.into()),
                None => self.misapplied(operation, values),
            };
        };
        let mut columns = vec![];
        for value in values {
            let is_scalar = matches!(value, Tree::Leaf(operand) if !self.ty(operand.id).is_array());
            let parts = if is_scalar { Some(vec![value; model.parts().len()]) } else { model.align(value) };
            columns.push(parts.map_or_else(|| self.misapplied(operation, values), Ok)?);
        }
        let field = |k: usize| {
            self.elementwise(operation, &columns.iter().map(|parts| parts[k].clone()).collect::<Vec<_>>())
        };
        Ok(model.with_parts((0..model.parts().len()).map(field).collect::<Flow<_>>()?))
    }

    fn misapplied<T>(&self, operation: Operation, values: &[Val]) -> Flow<T> {
        let types: Vec<String> = values.iter().map(|value| self.type_of(value).to_string()).collect();
        let error = Error::new(format!("`{}` does not apply to {}", operation.name, types.join(" and ")));
        let has_bool = types.iter().any(|ty| ty.starts_with("bool"));
        Err(if has_bool {
            error.with_help("a bool becomes a number with `int(b)` or `float(b)`")
        } else {
            error
        }
        .into())
    }

    pub(super) fn over_elements(&mut self, operation: Operation, operands: &[Operand]) -> Flow<Operand> {
        let complaint = format!(
            "the operands of `{}` must end in the same extents, but their shapes are",
            operation.name
        );
        let shape = operands
            .iter()
            .fold(Shape::new(), |shape, operand| self.same_shape(&complaint, &shape, &operand.shape));
        self.tabulate(&shape, &mut |this, indices| {
            let scalars: Vec<Id> = operands.iter().map(|operand| this.repeated(operand, indices)).collect();
            this.scalar_operation(operation, &scalars)
        })
    }

    /// The element of an operand that is repeated along any leading axes that it lacks.
    pub(super) fn repeated(&mut self, operand: &Operand, indices: &[Id]) -> Id {
        self.element(operand, &indices[indices.len() - operand.rank()..]).id
    }

    pub(super) fn scalar_operation(&mut self, operation: Operation, given: &[Id]) -> Flow<Id> {
        let primitive = match operation.action {
            Action::Apply(primitive) | Action::Swapped(primitive) => primitive,
            Action::Power(_) => Primitive::Mul,
            Action::IsNan | Action::IsInf => Primitive::Sqrt,
        };
        let kind = self.ty(given[0]).kind;
        if matches!((primitive, kind), (Primitive::ToFloat, Kind::Float) | (Primitive::ToInt, Kind::Int)) {
            return Ok(given[0]);
        }
        let Some(args) = self.promote(primitive, given) else {
            return self.misapplied(operation, &given.iter().map(|&id| id.into()).collect::<Vec<_>>());
        };
        Ok(match operation.action {
            Action::Apply(primitive) => {
                self.check_domain(primitive, &args);
                self.apply(primitive, &args)
            }
            Action::Swapped(primitive) => self.apply(primitive, &[args[1], args[0]]),
            Action::Power(exponent) => self.power(args[0], exponent),
            Action::IsNan => self.graph().apply(Primitive::Ne, [args[0], args[0]]),
            Action::IsInf => {
                let (size, infinity) = (self.graph().apply(Primitive::Abs, args), self.float(f64::INFINITY));
                self.graph().apply(Primitive::Eq, [size, infinity])
            }
        })
    }

    /// The operands in one kind that the primitive takes: an int converts where a float is needed.
    fn promote(&mut self, primitive: Primitive, given: &[Id]) -> Option<Vec<Id>> {
        let (tests, values) = given.split_at(usize::from(primitive == Primitive::Select));
        let kinds: Vec<Kind> = values.iter().map(|&id| self.ty(id).kind).collect();
        let takes = |kind| primitive.result(kind).is_some();
        if tests.iter().any(|&test| self.ty(test) != Ty::BOOL) {
            return None;
        }
        if kinds.iter().all(|&kind| kind == kinds[0]) && takes(kinds[0]) {
            return Some(given.to_vec());
        }
        let converts = kinds.iter().all(|kind| kind.is_number()) && takes(Kind::Float);
        let convert =
            |(&id, kind)| if kind == Kind::Int { self.derive(Primitive::ToFloat, &[id]) } else { id };
        converts.then(|| {
            tests.iter().copied().chain(values.iter().zip(kinds.iter().copied()).map(convert)).collect()
        })
    }

    pub(super) fn float(&mut self, x: f64) -> Id {
        self.graph().constant(Scalar::Float(x))
    }

    pub(super) fn math(&mut self) -> Math {
        if self.settings.fast_math || self.frame().fast { Math::Fast } else { Math::Strict }
    }

    /// An operation that the user wrote, which is fast if it is on floats in fast code.
    pub(super) fn apply(&mut self, primitive: Primitive, args: &[Id]) -> Id {
        let on_floats = self.ty(args[args.len() - 1]) == Ty::FLOAT;
        let math = if on_floats { self.math() } else { Math::Strict };
        self.graph().add(Op::Apply(primitive, math), args.iter().copied())
    }

    /// Checks the operands for which the language has an error.
    fn check_domain(&mut self, primitive: Primitive, args: &[Id]) {
        let zero = self.int(0);
        match (primitive, self.ty(args[0]).kind) {
            (Primitive::FloorDiv | Primitive::Mod, Kind::Int) => {
                let test = self.derive(Primitive::Ne, &[args[1], zero]);
                self.check(test, Template::new("cannot divide the int {} by zero"), &args[..1]);
            }
            (Primitive::Pow, Kind::Int) => {
                let test = self.derive(Primitive::Le, &[zero, args[1]]);
                self.check(
                    test,
                    Template::new("{} ^ {} is no int: for a negative exponent, make either a float"),
                    args,
                );
                let test = self.derive(Primitive::PowFits, args);
                self.check(test, Template::new("{} ^ {} is too large for an int"), args);
            }
            (Primitive::ToInt, Kind::Float) => {
                let limit = -(i64::MIN as f64);
                let (least, beyond) = (self.float(-limit), self.float(limit));
                let tests = [
                    self.derive(Primitive::Le, &[least, args[0]]),
                    self.derive(Primitive::Lt, &[args[0], beyond]),
                ];
                let test = self.derive(Primitive::And, &tests);
                self.check(test, Template::new("{} cannot be converted to an int"), args);
            }
            _ => {}
        }
    }

    /// Left-to-right square-and-multiply.
    fn power(&mut self, base: Id, exponent: u32) -> Id {
        let kind = self.ty(base).kind;
        let Some(top_bit) = exponent.checked_ilog2() else {
            return self.graph().constant(Primitive::Mul.identity(kind).expect("a number"));
        };
        if kind == Kind::Int && exponent > 1 {
            let bounds = [-1, 1].map(|sign| self.int(largest_base(sign, exponent)));
            let tests = [
                self.derive(Primitive::Le, &[bounds[0], base]),
                self.derive(Primitive::Le, &[base, bounds[1]]),
            ];
            let test = self.derive(Primitive::And, &tests);
            self.check(test, Template::new(&format!("{{}} ^ {exponent} is too large for an int")), &[base]);
        }
        (0..top_bit).rev().fold(base, |so_far, bit| {
            let square = self.apply(Primitive::Mul, &[so_far, so_far]);
            if exponent >> bit & 1 == 1 { self.apply(Primitive::Mul, &[square, base]) } else { square }
        })
    }
}

/// The int of this sign, farthest from zero, whose power is an int too.
fn largest_base(sign: i64, exponent: u32) -> i64 {
    let estimate = (i64::MAX as f64).powf(1.0 / f64::from(exponent)) as i64;
    (0..=estimate + 1)
        .rev()
        .map(|size| sign * size)
        .find(|base| base.checked_pow(exponent).is_some())
        .unwrap_or(0)
}

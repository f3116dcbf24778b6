//! Dispatch over the kinds of expression, and those that merely build a value.

use super::emit::{Operand, Shape, Val};
use super::flow::{Flow, Usage, Way};
use super::{Lowerer, Tree};
use crate::diagnostic::{Error, Span};
use crate::ir::{Id, Op, Primitive};
use crate::runtime::template::{Hole, TemplateBuilder};
use crate::runtime::{Kind, MAX_RANK, Routine, Scalar, Template, Ty};
use crate::stack::deeper;
use crate::syntax::ast::{Expr, ExprKind, Ident, Range, TextPart};

/// Bounds a type that doubles at each step of a recursion.
const MOST_PARTS: usize = 4096;

/// The ints `start`, `start + step` and so on.
#[derive(Clone, Copy)]
pub struct Progression {
    pub start: Id,
    pub step: Id,
    pub count: Id,
}

impl Lowerer<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Flow<Val> {
        self.expr_for(expr, Usage::Needed)
    }

    pub(super) fn expr_for(&mut self, expr: &Expr, usage: Usage) -> Flow<Val> {
        self.inlining.steps += 1;
        self.at(expr.span, |this| {
            let value = deeper(|| this.dispatch_expr(expr, usage))?;
            match usage {
                Usage::Statement if !value.is_unit() => {
                    let error = Error::new(format!("this value of type {} is thrown away", this.type_of(&value)));
                    Err(error.with_help("no function changes its argument, so assign the result; or write `_ =` to drop it").into())
                }
                Usage::Dropped => Ok(Tree::UNIT),
                _ => Ok(value),
            }
        })
    }

    /// Lowers something whose checks and errors point at `span`.
    pub(super) fn at<T>(&mut self, span: Span, lower: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        let outer = std::mem::replace(&mut self.span, span);
        let result = lower(self);
        self.span = outer;
        result.map_err(|stop| stop.map_error(|error| error.or_at(span)))
    }

    fn dispatch_expr(&mut self, expr: &Expr, usage: Usage) -> Flow<Val> {
        match &expr.kind {
            ExprKind::Bool(b) => Ok(self.boolean(*b).into()),
            ExprKind::Int(i) => Ok(self.int(*i).into()),
            ExprKind::Float(x) => Ok(self.graph().constant(Scalar::Float(*x)).into()),
            ExprKind::Text(parts) => self.text(parts),
            ExprKind::Name(name) => self.read_name(*name),
            ExprKind::End => self.end(),
            ExprKind::Unary(op, operand) => self.unary(*op, operand),
            ExprKind::Binary(op, left, right) => self.binary(*op, left, right),
            ExprKind::Range(range) => self.range(range),
            ExprKind::Tuple(parts) => self.exprs(parts).and_then(|parts| self.bounded(Tree::Tuple(parts))),
            ExprKind::Record(fields) => self.record(fields),
            ExprKind::Array(elements) => self.array(elements),
            ExprKind::Comprehension(comprehension) => self.comprehension(comprehension),
            ExprKind::Generator(_) => {
                self.refuse("only a reduction takes a generator; put it in `[ ]` to make an array")
            }
            ExprKind::Call(call) => self.call(call),
            ExprKind::Index(array, indices) => self.index(array, indices),
            ExprKind::Field(value, field) => self.field(value, *field),
            ExprKind::Lambda(function) => self.lambda(function),
            ExprKind::Block(statements) => self.block(statements, usage),
            ExprKind::If(test, then, otherwise) => self.conditional(test, then, otherwise.as_deref(), usage),
            ExprKind::While(test, body) => self.while_loop(expr, test, body),
            ExprKind::For(clauses, body) => self.for_loop(expr, clauses, body),
            ExprKind::Break => self.leave_loop(Way::Break),
            ExprKind::Continue => self.leave_loop(Way::Continue),
            ExprKind::Return(value) => self.leave_function(value.as_deref()),
            ExprKind::Assign(target, op, value) => self.assign(target, *op, value).map(|()| Tree::UNIT),
        }
    }

    pub(super) fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Flow<Vec<Val>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn block(&mut self, statements: &[Expr], usage: Usage) -> Flow<Val> {
        let Some((last, others)) = statements.split_last() else { return Ok(Tree::UNIT) };
        others.iter().try_for_each(|statement| self.expr_for(statement, Usage::Statement).map(drop))?;
        self.expr_for(last, usage)
    }

    /// A scalar or array, where `[]` is one of floats.
    pub(super) fn operand(&mut self, value: &Val) -> Option<Operand> {
        match value {
            Tree::Leaf(operand) if self.ty(operand.id).kind != Kind::Byte => Some(operand.clone()),
            Tree::Empty => Some(self.blank(Ty::FLOAT.with_rank(1))),
            _ => None,
        }
    }

    pub(super) fn expect_array(&mut self, value: &Val, role: &str) -> Flow<Operand> {
        let array = self.operand(value).filter(|operand| operand.rank() > 0);
        array.map_or_else(
            || self.refuse(format!("{role} must be an array, but it is {}", self.type_of(value))),
            Ok,
        )
    }

    pub(super) fn expect(&mut self, value: &Val, ty: Ty, role: &str) -> Flow<Id> {
        let found = self.type_of(value);
        let error = Error::new(format!("{role} must be {ty}, but it is {found}"));
        Err(match (value, found) {
            (Tree::Leaf(operand), Tree::Leaf(found)) if found == ty => return Ok(operand.id),
            (_, Tree::Leaf(Ty::FLOAT)) if ty == Ty::INT => {
                error.with_help("convert it with `int(x)`, or divide with `//`")
            }
            (_, Tree::Leaf(found)) if ty == Ty::BOOL && found.kind == Kind::Bool => {
                error.with_help("reduce it with `any` or `all`")
            }
            _ => error,
        }
        .into())
    }

    pub(super) fn expr_of(&mut self, expr: &Expr, ty: Ty, role: &str) -> Flow<Id> {
        let value = self.expr(expr)?;
        self.at(expr.span, |this| this.expect(&value, ty, role))
    }

    pub(super) fn condition(&mut self, test: &Expr) -> Flow<Id> {
        self.expr_of(test, Ty::BOOL, "a condition")
    }

    pub(super) fn bounded(&mut self, value: Val) -> Flow<Val> {
        if value.subtrees().count() > MOST_PARTS {
            return self
                .refuse(format!("a tuple, record or closure may have at most {MOST_PARTS} parts in all"));
        }
        Ok(value)
    }

    fn record(&mut self, fields: &[(Ident, Expr)]) -> Flow<Val> {
        let values = self.exprs(fields.iter().map(|(_, value)| value))?;
        self.bounded(Tree::Record(fields.iter().map(|(field, _)| field.name).collect(), values))
    }

    fn field(&mut self, value: &Expr, field: Ident) -> Flow<Val> {
        let value = self.expr(value)?;
        match &value.parts()[self.field_position(&value, field)?] {
            Tree::Unusable(why) => self.refuse(&**why),
            part => Ok(part.clone()),
        }
    }

    pub(super) fn field_position(&self, value: &Val, field: Ident) -> Flow<usize> {
        value.position(field.name).ok_or_else(|| {
            let error =
                Error::at(field.span, format!("{} has no field `{}`", self.type_of(value), field.name));
            let Tree::Record(names, _) = value else { return error.into() };
            error.with_suggestion(field.name.as_str(), names.iter().map(|name| name.as_str())).into()
        })
    }

    fn text(&mut self, parts: &[TextPart]) -> Flow<Val> {
        let (template, values) = self.interpolate(parts)?;
        let holds_array = values.iter().any(|&value| self.ty(value).is_array());
        // Without a place in the chain, the message of an `assert` is made only if it fails.
        let format = Routine::Format(template);
        Ok(if holds_array {
            self.routine(format, values)
        } else {
            self.graph().add(Op::Routine(format), values)
        }
        .into())
    }

    pub(super) fn interpolate(&mut self, parts: &[TextPart]) -> Flow<(Template, Vec<Id>)> {
        let (mut template, mut values) = (TemplateBuilder::default(), vec![]);
        for part in parts {
            match part {
                TextPart::Literal(text) => template.literal(text),
                TextPart::Value(value, format) => {
                    let value = self.expr(value)?;
                    value.spell(&mut template, Hole { format: *format, quoted: false });
                    values.extend(value.shown_leaves().iter().map(|operand| operand.id));
                }
            }
        }
        Ok((template.finish(), values))
    }

    fn array(&mut self, elements: &[Expr]) -> Flow<Val> {
        let values = self.exprs(elements)?;
        let Some(first) = values.first() else { return Ok(Tree::Empty) };
        let mut ty = self.type_of(first);
        for (value, element) in values.iter().zip(elements) {
            let other = self.type_of(value);
            let clash =
                || Error::at(element.span, format!("this element is {other}, but those before it are {ty}"));
            ty = ty.join(&other).ok_or_else(clash)?;
        }
        let mut rows = vec![];
        for value in &values {
            let converted = self.convert(value, &ty)?;
            let refusal = || Error::new(format!("an array holds bools, ints or floats, not {ty}"));
            rows.push(self.operand(&converted).ok_or_else(refusal)?);
        }
        Ok(self.pack(&rows)?.into())
    }

    /// The array of some rows of one type.
    pub(super) fn pack(&mut self, rows: &[Operand]) -> Flow<Operand> {
        if rows[0].rank() == MAX_RANK {
            return self.refuse(format!("an array has at most {MAX_RANK} axes"));
        }
        let mut shape: Shape = rows[0].shape.clone();
        for row in &rows[1..] {
            shape = self.same_shape(
                "the rows of an array must have one shape, but these have",
                &shape,
                &row.shape,
            );
        }
        shape.insert(0, self.int(rows.len() as i64));
        let id = self.work(self.mark(), Op::Pack, rows.iter().map(|row| row.id));
        Ok(Operand::new(id, &shape))
    }

    /// Checks that the last extents of `long` are those of `short`, and returns the longer shape.
    /// Of two extents that are found equal it keeps the older node, so that later checks often see one.
    pub(super) fn same_shape(&mut self, complaint: &str, a: &[Id], b: &[Id]) -> Shape {
        let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut shape = Shape::from(long);
        for (extent, &other) in shape.iter_mut().rev().zip(short.iter().rev()).filter(|(a, b)| a != b) {
            let message = Template::new(&format!("{complaint} {} and {}", shape_holes(a), shape_holes(b)));
            let test = self.derive(Primitive::Eq, &[*extent, other]);
            self.check(test, message, &[a, b].concat());
            *extent = other.min(*extent);
        }
        shape
    }

    fn range(&mut self, range: &Range) -> Flow<Val> {
        let (Some(start), Some(stop)) = (&range.start, &range.stop) else {
            return self.refuse("a range needs both its ends, except in index brackets");
        };
        let (start, stop) = (
            self.expr_of(start, Ty::INT, "the start of a range")?,
            self.expr_of(stop, Ty::INT, "the end of a range")?,
        );
        let Progression { start, step, count } = self.progression(start, stop, range)?;
        let array =
            self.tabulate(&[count], &mut |this, indices| Ok(this.stepped(start, step, indices[0])))?;
        Ok(Operand { range: Some((start, step)), ..array }.into())
    }

    /// Lowers the step of a range whose ends are given.
    pub(super) fn progression(&mut self, start: Id, stop: Id, range: &Range) -> Flow<Progression> {
        let (zero, one) = (self.int(0), self.int(1));
        let step =
            range.step.as_ref().map_or(Ok(one), |step| self.expr_of(step, Ty::INT, "the step of a range"))?;
        let moves = self.derive(Primitive::Ne, &[step, zero]);
        self.check(moves, Template::new("the step of a range must not be 0"), &[]);
        let count = match (start == zero && step == one, range.inclusive) {
            (true, false) => self.at_least_zero(stop),
            (_, false) => self.derive(Primitive::Steps, &[start, stop, step]),
            (_, true) => self.derive(Primitive::StepsThrough, &[start, stop, step]),
        };
        Ok(Progression { start, step, count })
    }

    fn at_least_zero(&mut self, count: Id) -> Id {
        let (zero, node) = (self.int(0), &self.body.graph[count]);
        let is_length = match node.applies() {
            Some((Primitive::Max, args)) => args[1] == zero,
            Some((primitive, _)) => matches!(primitive, Primitive::Steps | Primitive::StepsThrough),
            None => matches!(node.op, Op::Extent(_)),
        };
        if is_length || self.is_pattern { count } else { self.derive(Primitive::Max, &[count, zero]) }
    }
}

/// A shape in a message, with a hole for each extent.
pub(super) fn shape_holes(shape: &[Id]) -> String {
    crate::runtime::Array::shape_text(&vec!["{}"; shape.len()])
}

//! The grammar of expressions and statements. No two alternatives share a prefix longer than two
//! tokens, so parsing takes linear time.

use std::sync::Arc;

use chumsky::input::{Emitter, MappedInput};
use chumsky::pratt::{infix, left, postfix, prefix, right};
use chumsky::prelude::*;

use super::ast::*;
use super::token::Token;
use crate::diagnostic::Span;
use crate::runtime::MAX_RANK;

pub type Tokens<'a> = MappedInput<'a, Token, Span, &'a [(Token, Span)]>;
pub type Fault<'a> = Rich<'a, Token, Span>;
pub type Grammar<'a, T> = Boxed<'a, 'a, Tokens<'a>, T, extra::Err<Fault<'a>>>;

/// The label of every token that may follow a finished expression.
pub const CONTINUATION: &str = "an operator";

pub trait Syntax<'a, T>: Parser<'a, Tokens<'a>, T, extra::Err<Fault<'a>>> + Clone + 'a {}
impl<'a, T, P: Parser<'a, Tokens<'a>, T, extra::Err<Fault<'a>>> + Clone + 'a> Syntax<'a, T> for P {}

pub fn mark<'a>(text: &'static str) -> impl Syntax<'a, ()> {
    just(Token::Mark(text)).ignored()
}

pub fn word<'a>(text: &'static str) -> impl Syntax<'a, ()> {
    just(Token::Word(text)).ignored()
}

pub fn ident<'a>() -> impl Syntax<'a, Ident> {
    select! { Token::Name(name) = e => Ident { name, span: e.span() } }.labelled("a name")
}

pub fn list<'a, T: 'a>(item: impl Syntax<'a, T>) -> impl Syntax<'a, Vec<T>> {
    item.separated_by(mark(",")).allow_trailing().collect()
}

/// Items that are separated by newlines or semicolons.
pub fn lines<'a, T: 'a>(item: impl Syntax<'a, T>) -> impl Syntax<'a, Vec<T>> {
    let separator = mark(";").or(just(Token::Newline).ignored()).labelled("the end of the statement");
    item.separated_by(separator.repeated().at_least(1)).allow_leading().allow_trailing().collect()
}

pub fn parameters<'a>() -> Grammar<'a, Vec<Parameter>> {
    let parameter = ident().then(mark(":").ignore_then(annotation()).or_not());
    list(parameter.map(|(name, annotation)| Parameter { name, annotation }))
        .validate(|parameters, _, emitter| {
            refuse_repeats(
                parameters.iter().map(|p| p.name).filter(|name| name.name.as_str() != "_"),
                emitter,
            );
            parameters
        })
        .boxed()
}

fn annotation<'a>() -> impl Syntax<'a, Annotation> {
    let constant = just(Token::Name("const".into()));
    let result =
        ident().or_not().map(|result| result.map_or("fn".into(), |ty| format!("fn {}", ty.name).into()));
    let name = ident().map(|ident| ident.name).or(word("fn").ignore_then(result)).labelled("a type");
    let rank = mark(",").repeated().at_most(MAX_RANK - 1).count().delimited_by(mark("["), mark("]"));
    let typed = name.then(rank.or_not()).map(|(name, commas)| (name, commas.map_or(0, |n| n as u8 + 1)));
    let constant =
        constant.ignore_then(typed.clone().or_not()).map(|typed| (true, typed.unwrap_or(("any".into(), 0))));
    let either = constant.or(typed.map(|typed| (false, typed))).labelled("a type");
    either.map_with(|(constant, (name, rank)), e| Annotation { constant, name, rank, span: e.span() })
}

pub fn expression<'a>() -> Grammar<'a, Expr> {
    recursive(|expr| {
        let expr = expr.boxed();
        let arithmetic = arithmetic(atom(&expr), &expr);
        logic(comparison(range(arithmetic))).labelled("an expression")
    })
    .boxed()
}

pub fn statement<'a>(expr: &Grammar<'a, Expr>) -> Grammar<'a, Expr> {
    use BinaryOp::*;
    let compound = one_of_operators(&[
        ("+=", Add),
        ("-=", Sub),
        ("*=", Mul),
        ("/=", Div),
        ("//=", FloorDiv),
        ("%=", Mod),
    ]);
    let assignment = mark("=").to(None).or(compound.map(Some)).labelled(CONTINUATION).then(expr.clone());
    let statement = expr.clone().then(assignment.or_not()).validate(|(target, assignment), e, emitter| {
        let Some((op, value)) = assignment else { return target };
        check_target(&target, op.is_none(), emitter);
        Expr { kind: ExprKind::Assign(Box::new(target), op, Box::new(value)), span: e.span() }
    });
    statement.boxed()
}

pub fn block<'a>(expr: &Grammar<'a, Expr>) -> Grammar<'a, Expr> {
    spanned(lines(statement(expr)).delimited_by(mark("{"), mark("}")).map(ExprKind::Block))
}

fn spanned<'a>(kind: impl Syntax<'a, ExprKind>) -> Grammar<'a, Expr> {
    kind.map_with(|kind, e| Expr { kind, span: e.span() }).boxed()
}

fn one_of_operators<'a>(table: &'static [(&'static str, BinaryOp)]) -> impl Syntax<'a, BinaryOp> {
    let lookup = move |text| table.iter().find(|(spelling, _)| *spelling == text).map(|(_, op)| *op);
    select! { Token::Mark(text) | Token::Word(text) if lookup(text).is_some() => lookup(text).expect("just found") }
        .labelled(CONTINUATION)
}

fn binary(left: Expr, op: BinaryOp, right: Expr) -> Expr {
    Expr { span: left.span.to(right.span), kind: ExprKind::Binary(op, Box::new(left), Box::new(right)) }
}

fn unary(op: UnaryOp, operand: Expr, span: Span) -> Expr {
    Expr { kind: ExprKind::Unary(op, Box::new(operand)), span }
}

fn logic<'a>(operand: Grammar<'a, Expr>) -> Grammar<'a, Expr> {
    let level = |power, table| infix(left(power), one_of_operators(table), |l, op, r, _| binary(l, op, r));
    let not = prefix(3, word("not").labelled("an expression"), |_, operand, e| {
        unary(UnaryOp::Not, operand, e.span())
    });
    operand.pratt((level(1, &[("or", BinaryOp::Or)]), level(2, &[("and", BinaryOp::And)]), not)).boxed()
}

fn comparison<'a>(operand: Grammar<'a, Expr>) -> Grammar<'a, Expr> {
    use BinaryOp::*;
    let operator = one_of_operators(&[("==", Eq), ("!=", Ne), ("<", Lt), ("<=", Le), (">", Gt), (">=", Ge)]);
    let tail = operator.then(operand.clone()).repeated().collect::<Vec<_>>();
    let chain = operand.then(tail).validate(|(first, tail), e, emitter| {
        if tail.len() > 1 {
            emitter.emit(Rich::custom(e.span(), "comparisons do not chain; write `a < b and b < c`"));
        }
        tail.into_iter().fold(first, |left, (op, right)| binary(left, op, right))
    });
    chain.boxed()
}

fn range<'a>(operand: Grammar<'a, Expr>) -> Grammar<'a, Expr> {
    let dots = mark("..").to(false).or(mark("..=").to(true));
    let step = word("by").labelled(CONTINUATION).ignore_then(operand.clone());
    let tail = group((dots.labelled(CONTINUATION), operand.clone().or_not(), step.or_not())).boxed();
    let build = |start, (inclusive, stop, step), span| Expr {
        kind: ExprKind::Range(Box::new(Range { start, stop, inclusive, step })),
        span,
    };
    let closed = operand.then(tail.clone().or_not()).map_with(move |(start, tail), e| match tail {
        Some(tail) => build(Some(start), tail, e.span()),
        None => start,
    });
    closed.or(tail.map_with(move |tail, e| build(None, tail, e.span()))).labelled("an expression").boxed()
}

enum Suffix {
    Call(Vec<Expr>, Vec<(Ident, Expr)>),
    Index(Vec<Expr>),
    Field(Ident),
}

fn arithmetic<'a>(atom: Grammar<'a, Expr>, expr: &Grammar<'a, Expr>) -> Grammar<'a, Expr> {
    use BinaryOp::*;
    let level =
        |associativity, table| infix(associativity, one_of_operators(table), |l, op, r, _| binary(l, op, r));
    let suffixed = postfix(8, suffix(expr), |operand, suffix, e| {
        let kind = match suffix {
            Suffix::Call(arguments, named) => {
                ExprKind::Call(Box::new(Call { callee: operand, arguments, named }))
            }
            Suffix::Index(indices) => ExprKind::Index(Box::new(operand), indices),
            Suffix::Field(field) => ExprKind::Field(Box::new(operand), field),
        };
        Expr { kind, span: e.span() }
    });
    atom.pratt((
        suffixed,
        level(right(7), &[("^", Pow)]),
        prefix(6, mark("-").labelled("an expression"), |_, operand, e| {
            unary(UnaryOp::Neg, operand, e.span())
        }),
        level(left(5), &[("*", Mul), ("/", Div), ("//", FloorDiv), ("%", Mod), ("@", MatMul)]),
        level(left(4), &[("+", Add), ("-", Sub)]),
        level(left(3), &[("<<", Shl), (">>", Shr)]),
        level(left(2), &[("&", BitAnd)]),
        level(left(1), &[("|", BitOr)]),
    ))
    .boxed()
}

fn suffix<'a>(expr: &Grammar<'a, Expr>) -> Grammar<'a, Suffix> {
    let opening = |text| mark(text).labelled(CONTINUATION);
    let position = select! { Token::Int(k) = e => Ident { name: k.to_string().into(), span: e.span() } };
    let indices = expr.clone().separated_by(mark(",")).allow_trailing().at_least(1).collect();
    let call =
        list(named(generator_or(expr))).validate(|arguments, _, emitter| call_suffix(arguments, emitter));
    choice((
        call.delimited_by(opening("("), mark(")")),
        indices.delimited_by(opening("["), mark("]")).map(Suffix::Index),
        opening(".").ignore_then(ident().or(position).labelled("a field")).map(Suffix::Field),
    ))
    .boxed()
}

fn named<'a>(value: Grammar<'a, Expr>) -> impl Syntax<'a, (Option<Ident>, Expr)> {
    ident().then_ignore(mark("=").labelled(CONTINUATION)).labelled("an expression").or_not().then(value)
}

fn call_suffix(given: Vec<(Option<Ident>, Expr)>, emitter: &mut Emitter<Fault>) -> Suffix {
    let (mut arguments, mut named, count) = (vec![], vec![], given.len());
    for (name, value) in given {
        if matches!(value.kind, ExprKind::Generator(_)) && (count > 1 || name.is_some()) {
            emitter.emit(Rich::custom(value.span, "a generator must be the only argument"));
        }
        match name {
            Some(name) => named.push((name, value)),
            None if named.is_empty() => arguments.push(value),
            None => emitter.emit(Rich::custom(value.span, "this argument must come before the named ones")),
        }
    }
    refuse_repeats(named.iter().map(|(name, _)| *name), emitter);
    Suffix::Call(arguments, named)
}

fn clauses<'a>(expr: &Grammar<'a, Expr>) -> Grammar<'a, Vec<Clause>> {
    let pattern = recursive(|pattern| {
        let name = spanned(ident().map(|ident| ExprKind::Name(ident.name)));
        name.or(parenthesized(pattern.map(|pattern| (None, pattern))))
    });
    let clause = pattern
        .then_ignore(word("in"))
        .then(expr.clone())
        .map(|(pattern, source)| Clause { pattern, source });
    clause.separated_by(mark(",")).at_least(1).collect().boxed()
}

/// An expression, or a generator that has it as the element.
fn generator_or<'a>(expr: &Grammar<'a, Expr>) -> Grammar<'a, Expr> {
    let filter = word("if").labelled(CONTINUATION).ignore_then(expr.clone());
    let tail = word("for").labelled(CONTINUATION).ignore_then(clauses(expr)).then(filter.or_not());
    let either = expr.clone().then(tail.or_not()).map_with(|(element, tail), e| match tail {
        Some((clauses, filter)) => Expr {
            kind: ExprKind::Generator(Box::new(Comprehension { element, clauses, filter })),
            span: e.span(),
        },
        None => element,
    });
    either.boxed()
}

fn atom<'a>(expr: &Grammar<'a, Expr>) -> Grammar<'a, Expr> {
    let simple = select! {
        Token::Name(name) => ExprKind::Name(name),
        Token::Int(i) => ExprKind::Int(i),
        Token::Float(x) => ExprKind::Float(x),
        Token::Word("true") => ExprKind::Bool(true),
        Token::Word("false") => ExprKind::Bool(false),
        Token::Word("end") => ExprKind::End,
        Token::Word("break") => ExprKind::Break,
        Token::Word("continue") => ExprKind::Continue,
    };
    let block = block(expr);
    let (test, body) = (expr.clone().map(Box::new), block.clone().map(Box::new));
    let compound = choice((
        text(expr),
        array(expr),
        lambda(expr),
        word("while")
            .ignore_then(test.clone())
            .then(body.clone())
            .map(|(test, body)| ExprKind::While(test, body)),
        word("for").ignore_then(clauses(expr)).then(body).map(|(clauses, body)| ExprKind::For(clauses, body)),
        word("return").ignore_then(test.or_not()).map(ExprKind::Return),
    ));
    let atom = choice((
        spanned(simple),
        parenthesized(named(expr.clone())),
        conditional(expr, &block),
        block,
        spanned(compound),
    ));
    atom.labelled("an expression").boxed()
}

/// `(x)`, a tuple or a record.
fn parenthesized<'a>(item: impl Syntax<'a, (Option<Ident>, Expr)>) -> Grammar<'a, Expr> {
    let items = item.separated_by(mark(",")).collect::<Vec<_>>().then(mark(",").or_not());
    let group = items.delimited_by(mark("("), mark(")")).validate(|(mut items, comma), e, emitter| {
        let span = e.span();
        if let ([(None, _)], None) = (items.as_slice(), comma) {
            return Expr { span, ..items.remove(0).1 };
        }
        let (names, values): (Vec<Option<Ident>>, Vec<Expr>) = items.into_iter().unzip();
        let names: Vec<Ident> = names.into_iter().flatten().collect();
        if names.is_empty() {
            return Expr { kind: ExprKind::Tuple(values), span };
        }
        if names.len() < values.len() {
            emitter.emit(Rich::custom(span, "name every field, for a record, or none, for a tuple"));
        }
        refuse_repeats(names.iter().copied(), emitter);
        Expr { kind: ExprKind::Record(names.into_iter().zip(values).collect()), span }
    });
    group.boxed()
}

fn array<'a>(expr: &Grammar<'a, Expr>) -> Grammar<'a, ExprKind> {
    let elements = list(generator_or(expr)).delimited_by(mark("["), mark("]"));
    let array = elements.validate(|mut elements, e, emitter| {
        let Some(position) = elements.iter().position(|e| matches!(e.kind, ExprKind::Generator(_))) else {
            return ExprKind::Array(elements);
        };
        if elements.len() > 1 {
            emitter.emit(Rich::custom(e.span(), "a comprehension must be alone in its brackets"));
        }
        let ExprKind::Generator(comprehension) = elements.swap_remove(position).kind else { unreachable!() };
        ExprKind::Comprehension(comprehension)
    });
    array.boxed()
}

pub fn text<'a>(expr: &Grammar<'a, Expr>) -> Grammar<'a, ExprKind> {
    let literal = select! { Token::Characters(text) => TextPart::Literal(text) };
    let format = select! { Token::HoleEnd(format) => format }.labelled("`}`");
    let hole = just(Token::HoleStart).ignore_then(expr.clone()).then(format);
    let parts = literal.or(hole.map(|(value, format)| TextPart::Value(value, format))).repeated().collect();
    parts.delimited_by(just(Token::Quote), just(Token::Quote)).map(ExprKind::Text).boxed()
}

fn lambda<'a>(expr: &Grammar<'a, Expr>) -> Grammar<'a, ExprKind> {
    let lambda = parameters().delimited_by(mark("|"), mark("|")).then(expr.clone()).map_with(
        |(parameters, body), e| {
            let description = String::new();
            ExprKind::Lambda(Arc::new(Function {
                name: None,
                fast: false,
                parameters,
                body,
                description,
                span: e.span(),
            }))
        },
    );
    lambda.boxed()
}

/// Reads a chain of `else if` as a list, so that its length is no depth of recursion.
fn conditional<'a>(expr: &Grammar<'a, Expr>, block: &Grammar<'a, Expr>) -> Grammar<'a, Expr> {
    let otherwise = word("else").labelled(CONTINUATION);
    let arm = word("if").map_with(|_, e| e.span()).then(expr.clone()).then(block.clone());
    let arms = arm.separated_by(otherwise.clone()).at_least(1).collect::<Vec<_>>();
    let chain = arms.then(otherwise.ignore_then(block.clone()).or_not()).map(|(arms, last)| {
        let nest = |rest: Option<Expr>, ((start, test), then): ((Span, Expr), Expr)| {
            let span = start.to(rest.as_ref().unwrap_or(&then).span);
            Some(Expr { kind: ExprKind::If(Box::new(test), Box::new(then), rest.map(Box::new)), span })
        };
        arms.into_iter().rev().fold(last, nest).expect("there is an arm")
    });
    chain.boxed()
}

fn check_target(target: &Expr, may_be_tuple: bool, emitter: &mut Emitter<Fault>) {
    let mut root = target;
    while let ExprKind::Index(base, _) | ExprKind::Field(base, _) = &root.kind {
        root = base;
    }
    match (&target.kind, &root.kind) {
        (ExprKind::Tuple(parts), _) if may_be_tuple => {
            parts.iter().for_each(|part| check_target(part, true, emitter))
        }
        (_, ExprKind::Name(_)) => {}
        (_, ExprKind::End) => {
            emitter.emit(Rich::custom(root.span, "`end` is a reserved word and cannot name a variable"))
        }
        _ => emitter.emit(Rich::custom(
            target.span,
            "only a variable, or a field or element of one, can be assigned",
        )),
    }
}

fn refuse_repeats(names: impl Iterator<Item = Ident>, emitter: &mut Emitter<Fault>) {
    let mut seen = rustc_hash::FxHashSet::default();
    if let Some(ident) = names.into_iter().find(|ident| !seen.insert(ident.name)) {
        emitter.emit(Rich::custom(ident.span, format!("`{}` stands twice in this list", ident.name)));
    }
}

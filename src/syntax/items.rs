//! The grammar of top-level statements: functions, rules, imports and parameters.

use std::sync::Arc;

use chumsky::prelude::*;

use super::ast::*;
use super::expressions::{
    Grammar, Syntax, block, expression, ident, lines, mark, parameters, statement, word,
};
use super::token::Token;
use crate::diagnostic::Span;

pub fn items<'a>(text: &'a str) -> impl Syntax<'a, Vec<Item>> {
    let expr = expression();
    let param = word("param").ignore_then(ident()).then_ignore(mark("=")).then(expr.clone());
    let item = choice((
        function(text, &expr),
        rule(text, &expr),
        deriv(&expr),
        import(),
        param.map(|(name, value)| Item::Param { name, value }),
        statement(&expr).map(Item::Statement),
    ));
    lines(item.labelled("a statement"))
}

fn parameter_list<'a>() -> Grammar<'a, Vec<Parameter>> {
    parameters().delimited_by(mark("("), mark(")")).boxed()
}

fn fast<'a>() -> impl Syntax<'a, bool> {
    word("fast").or_not().map(|word| word.is_some())
}

fn function<'a>(text: &'a str, expr: &Grammar<'a, Expr>) -> Grammar<'a, Item> {
    let body = mark("=").ignore_then(expr.clone()).or(block(expr));
    let function = group((fast(), word("fn"), ident(), parameter_list(), body));
    let item = function.map_with(move |(fast, _, name, parameters, body), e| {
        let (span, name) = (e.span(), Some(name));
        Item::Function(Arc::new(Function {
            name,
            fast,
            parameters,
            body,
            description: description(text, span),
            span,
        }))
    });
    item.boxed()
}

fn deriv<'a>(expr: &Grammar<'a, Expr>) -> Grammar<'a, Item> {
    let deriv = group((word("deriv"), ident(), parameter_list(), parameter_list(), mark("="), expr.clone()));
    let item = deriv.validate(|(_, name, mut parameters, tangents, _, body), e, errors| {
        if parameters.len() != tangents.len() {
            errors.emit(Rich::custom(e.span(), "a `deriv` has one tangent for each parameter"));
        }
        parameters.extend(tangents);
        let (span, description) = (e.span(), String::new());
        Item::Deriv(Arc::new(Function { name: Some(name), fast: false, parameters, body, description, span }))
    });
    item.boxed()
}

fn rule<'a>(text: &'a str, expr: &Grammar<'a, Expr>) -> Grammar<'a, Item> {
    let arrow = mark("=>").to(false).or(mark("<=>").to(true));
    let condition = word("if").ignore_then(expr.clone()).or_not();
    let equation = group((parameter_list(), mark(":"), expr.clone(), arrow, expr.clone(), condition)).map(
        |(variables, _, left, both_ways, right, condition)| Equation {
            variables,
            left,
            right,
            both_ways,
            condition,
        },
    );
    let item = group((fast(), word("rule"), ident(), equation.or_not())).map_with(
        move |(fast, _, name, equation), e| {
            Item::Rule(Arc::new(Rule {
                name,
                fast,
                equation,
                description: description(text, e.span()),
                span: e.span(),
            }))
        },
    );
    item.boxed()
}

fn import<'a>() -> Grammar<'a, Item> {
    let path = select! { Token::Characters(path) => path }.labelled("a path");
    let import = word("import").ignore_then(path.delimited_by(just(Token::Quote), just(Token::Quote)));
    import.map_with(|path, e| Item::Import { path, span: e.span() }).boxed()
}

/// The comment lines directly above an item that starts its line.
fn description(text: &str, item: Span) -> String {
    let Some(above) = text[..item.start as usize].trim_end_matches([' ', '\t']).strip_suffix('\n') else {
        return String::new();
    };
    let comments =
        above.rsplit('\n').map_while(|line| line.trim().trim_start_matches('\u{feff}').strip_prefix('#'));
    let mut lines: Vec<&str> = comments.map(|line| line.strip_prefix(' ').unwrap_or(line)).collect();
    lines.reverse();
    lines.join("\n")
}

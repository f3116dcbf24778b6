//! Which names a piece of syntax reads and assigns.

use rustc_hash::FxHashSet;

use super::ast::*;
use crate::stack::deeper;

/// The names that code does not bind itself, each once and in the order written.
#[derive(Debug, Default)]
pub struct Names {
    pub read: Vec<Ident>,
    /// Without those that are local to a lambda or to the element of a comprehension.
    pub assigned: Vec<Ident>,
    /// Those that are assigned only for the time of a lambda or an element.
    temporary: Vec<Name>,
}

impl Names {
    pub fn of(expr: &Expr) -> Names {
        let mut walk = Walk::default();
        walk.expr(expr);
        walk.names
    }

    /// The reads are what a function takes from outside. A lambda may read a captured name that it also assigns.
    pub fn of_function(function: &Function) -> Names {
        let mut walk =
            Walk { bound: function.parameters.iter().map(|p| p.name.name).collect(), ..Walk::default() };
        walk.expr(&function.body);
        let Walk { mut names, assigned, .. } = walk;
        names.read.retain(|ident| function.name.is_none() || !assigned.contains(&ident.name));
        names
    }

    /// Whether `name` is assigned anywhere, even if only for the time of a lambda or an element.
    pub fn assigns(&self, name: Name) -> bool {
        self.assigned.iter().any(|ident| ident.name == name) || self.temporary.contains(&name)
    }
}

/// The variables of a loop's pattern.
pub fn pattern_names(pattern: &Expr) -> Vec<Ident> {
    match &pattern.kind {
        ExprKind::Name(name) => vec![Ident { name: *name, span: pattern.span }],
        ExprKind::Tuple(parts) => parts.iter().flat_map(pattern_names).collect(),
        _ => vec![],
    }
}

#[derive(Default)]
struct Walk {
    names: Names,
    read: FxHashSet<Name>,
    assigned: FxHashSet<Name>,
    bound: Vec<Name>,
    /// Inside a lambda or an element: the names assigned there so far.
    local: Option<Vec<Name>>,
}

impl Walk {
    fn expr(&mut self, expr: &Expr) {
        use ExprKind::*;
        deeper(|| match &expr.kind {
            Bool(_) | Int(_) | Float(_) | End | Break | Continue | Return(None) => {}
            Name(name) => self.read(Ident { name: *name, span: expr.span }),
            Text(parts) => self
                .all(parts.iter().filter_map(|p| if let TextPart::Value(e, _) = p { Some(e) } else { None })),
            Unary(_, operand) | Field(operand, _) | Return(Some(operand)) => self.expr(operand),
            Binary(_, a, b) | While(a, b) => self.all([&**a, b]),
            Range(range) => self.all([&range.start, &range.stop, &range.step].into_iter().flatten()),
            Tuple(parts) | Array(parts) | Block(parts) => self.all(parts),
            Record(fields) => self.all(fields.iter().map(|(_, value)| value)),
            Comprehension(c) | Generator(c) => self.looping(&c.clauses, |walk| {
                walk.locally(|walk| walk.all(c.filter.iter().chain([&c.element])))
            }),
            Call(call) => self.all(
                [&call.callee].into_iter().chain(&call.arguments).chain(call.named.iter().map(|n| &n.1)),
            ),
            Index(base, indices) => self.all([&**base].into_iter().chain(indices)),
            Lambda(lambda) => self.binding(lambda.parameters.iter().map(|p| p.name), |walk| {
                walk.locally(|walk| walk.expr(&lambda.body));
            }),
            If(test, then, otherwise) => self.all([&**test, then].into_iter().chain(otherwise.as_deref())),
            For(clauses, body) => self.looping(clauses, |walk| walk.expr(body)),
            Assign(target, op, value) => {
                self.expr(value);
                self.target(target, op.is_some());
            }
        })
    }

    fn all<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) {
        exprs.into_iter().for_each(|expr| self.expr(expr));
    }

    fn read(&mut self, ident: Ident) {
        if !self.bound.contains(&ident.name) && self.read.insert(ident.name) {
            self.names.read.push(ident);
        }
    }

    fn target(&mut self, target: &Expr, is_read: bool) {
        deeper(|| match &target.kind {
            ExprKind::Tuple(parts) => parts.iter().for_each(|part| self.target(part, is_read)),
            ExprKind::Field(base, _) => self.target(base, true),
            ExprKind::Index(base, indices) => {
                self.target(base, true);
                self.all(indices);
            }
            ExprKind::Name(name) => {
                if is_read {
                    self.expr(target);
                }
                self.assign(Ident { name: *name, span: target.span });
            }
            _ => {}
        })
    }

    fn assign(&mut self, ident: Ident) {
        if let Some(local) = &mut self.local {
            local.push(ident.name);
        } else if ident.name.as_str() != "_"
            && !self.bound.contains(&ident.name)
            && self.assigned.insert(ident.name)
        {
            self.names.assigned.push(ident);
        }
    }

    fn looping(&mut self, clauses: &[Clause], body: impl FnOnce(&mut Walk)) {
        let outer = self.bound.len();
        for clause in clauses {
            self.expr(&clause.source);
            self.bound.extend(pattern_names(&clause.pattern).iter().map(|ident| ident.name));
        }
        body(self);
        self.bound.truncate(outer);
    }

    fn binding(&mut self, names: impl Iterator<Item = Ident>, body: impl FnOnce(&mut Walk)) {
        let outer = self.bound.len();
        self.bound.extend(names.map(|ident| ident.name));
        body(self);
        self.bound.truncate(outer);
    }

    fn locally(&mut self, body: impl FnOnce(&mut Walk)) {
        let outer = self.local.replace(vec![]);
        body(self);
        let assigned = std::mem::replace(&mut self.local, outer).unwrap_or_default();
        self.names.temporary.extend(assigned);
    }
}

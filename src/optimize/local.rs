//! The rules that are matched in Rust and need only a node and its operands' classes.

use rustc_hash::FxHashSet;

use super::Rewriter;
use super::rules::Native;
use super::terms::Terms;
use super::trace::Trail;
use crate::interpret::Interpreter;
use crate::ir::{Id, Math, Node, Op, Primitive, Type, Weight};
use crate::runtime::{Scalar, Ty, Value};

/// A call that takes more steps is left to run time.
const FOLDING_FUEL: u64 = 10_000;

/// A class may be large, and each member is looked at whenever it changes.
const MOST_MEMBERS: usize = 32;

impl Rewriter<'_> {
    pub(super) fn apply_local_rules(&mut self, class: Id, shrinks: bool, tried_calls: &mut FxHashSet<Id>) {
        let members = &self.terms.egraph[class];
        if members.data.constant.is_some()
            && !members.nodes.iter().take(MOST_MEMBERS).any(|node| matches!(node.op, Op::Named(..)))
        {
            return;
        }
        if !shrinks {
            return self.try_rule(Native::CollectTerms, class, None, |terms| collect_terms(terms, class));
        }
        let members: smallvec::SmallVec<[Node; 2]> =
            members.nodes.iter().take(MOST_MEMBERS).cloned().collect();
        for node in &members {
            match node.op {
                Op::Apply(..) => {
                    self.try_rule(Native::FoldConstants, class, Some(node), |terms| {
                        terms.folded(node).map(|scalar| terms.constant(scalar))
                    });
                    self.commute(class, node);
                    if node.op == Op::Apply(Primitive::Add, Math::Derived) {
                        self.try_rule(Native::ZeroThenIncrement, class, Some(node), |terms| {
                            beside_zero(terms, node)
                        });
                    }
                }
                Op::If => self.try_rule(Native::CommonOperation, class, Some(node), |terms| {
                    common_operation(terms, node)
                }),
                Op::Get => {
                    self.try_rule(Native::ReadLiteral, class, Some(node), |terms| read_literal(terms, node))
                }
                Op::Then => self.try_rule(Native::ProvenCheck, class, Some(node), |terms| {
                    without_passing_check(terms, node)
                }),
                Op::Call(_) => self.fold_call(class, node, tried_calls),
                // These two only say what their operations mean.
                Op::Out(slot, _) => {
                    let picked = member(&self.terms, node.args[0], Op::Bundle)
                        .map(|bundle| bundle.args[usize::from(slot)]);
                    picked.into_iter().for_each(|picked| {
                        _ = self.merge(None, [self.side(class, Some(node)), self.side(picked, None)])
                    });
                }
                Op::Named(..) => {
                    _ = self.merge(None, [self.side(node.args[0], None), self.side(class, Some(node))])
                }
                _ => {}
            }
        }
        self.try_rule(Native::DecidedByRange, class, None, |terms| decided_by_range(terms, class));
    }

    /// `member` is the node of the class that the rule is about, unless it is about all of them.
    fn try_rule(
        &mut self,
        native: Native,
        class: Id,
        member: Option<&Node>,
        rule: impl FnOnce(&mut Terms) -> Option<Id>,
    ) {
        let start = self.observer.now();
        if let Some(other) = self.has(native).then(|| rule(&mut self.terms)).flatten() {
            self.equate(native, [self.side(class, member), self.side(other, None)]);
        }
        self.observer.charge(native.name(), start);
    }

    /// Only looks the other order up, since adding it would double the graph for nothing.
    fn commute(&mut self, class: Id, node: &Node) {
        if node.applies().is_some_and(|(primitive, _)| primitive.commutes()) && self.has(Native::Commute) {
            let swapped = Node::new(node.op, node.args.iter().rev().copied());
            if let Some(other) = self.terms.egraph.lookup(swapped.clone()) {
                self.equate(
                    Native::Commute,
                    [self.side(class, Some(node)), self.side(other, Some(&swapped))],
                );
            }
        }
    }

    fn side(&self, class: Id, member: Option<&Node>) -> (Id, Trail) {
        (
            class,
            member.filter(|_| self.journal.is_some()).map(|node| (class, node.clone())).into_iter().collect(),
        )
    }

    fn equate(&mut self, native: Native, sides: [(Id, Trail); 2]) {
        let rule = native.name().into();
        if self.merge(Some(rule), sides) {
            self.report.count(rule);
        }
    }

    fn fold_call(&mut self, class: Id, call: &Node, tried: &mut FxHashSet<Id>) {
        let (Op::Call(callee), optimizer) = (call.op, self.optimizer) else { return };
        self.try_rule(Native::FoldCall, class, Some(call), |terms| {
            let arguments = call
                .args
                .iter()
                .map(|&arg| terms.constant_of(arg).map(Value::from))
                .collect::<Option<_>>()?;
            tried.insert(terms.egraph.find(class)).then_some(())?;
            let results = Interpreter::new(optimizer.functions, optimizer.host)
                .with_fuel(FOLDING_FUEL)
                .call(callee, arguments)
                .ok()?;
            let scalar =
                |result| if let Value::Scalar(scalar) = result { Some(terms.constant(scalar)) } else { None };
            let results: Vec<Id> = results.into_iter().map(scalar).collect::<Option<_>>()?;
            Some(terms.add(Op::Bundle, results))
        });
    }
}

fn member(terms: &Terms, class: Id, op: Op) -> Option<&Node> {
    terms.egraph[class].nodes.iter().take(MOST_MEMBERS).find(|node| node.op == op)
}

/// A chain or a branch that holds an effect is more than its value.
fn decided_by_range(terms: &mut Terms, class: Id) -> Option<Id> {
    let egg::EClass { data, nodes, .. } = &terms.egraph[class];
    let holds_effect = || data.info.weight == Weight::Effect && nodes.iter().any(|node| !node.op.is_light());
    let scalar =
        data.range.only(data.info.ty.value()?.kind).filter(|_| data.constant.is_none() && !holds_effect())?;
    Some(terms.constant(scalar))
}

/// Adds the normal form only where it has fewer or other operands than a member already has.
fn collect_terms(terms: &mut Terms, class: Id) -> Option<Id> {
    terms.egraph[class].data.affine.as_ref().filter(|_| terms.info(class).ty == Type::Value(Ty::INT))?;
    let form = terms.form(class);
    let is_plain = |&arg: &Id| terms.constant_of(arg).is_some() || form.factor(terms.egraph.find(arg)) != 0;
    let is_normal = |node: &Node| {
        node.args.iter().all(is_plain)
            && node.args.first() != node.args.get(1)
            && form.terms.len() + usize::from(form.constant != 0) + 1 >= node.args.len()
    };
    let is_trivial =
        form.terms.is_empty() || (form.constant == 0 && form.terms.len() == 1 && form.terms[0].1 == 1);
    (is_trivial || !terms.egraph[class].nodes.iter().take(MOST_MEMBERS).any(is_normal))
        .then(|| terms.sum(&form))
}

/// `if c { f(a, x) } else { f(b, x) }` is `f(if c { a } else { b }, x)`.
fn common_operation(terms: &mut Terms, branch: &Node) -> Option<Id> {
    let [test, then, otherwise] = branch.args[..] else { return None };
    let operations =
        |arm: Id| terms.egraph[arm].nodes.iter().take(MOST_MEMBERS).filter(|node| node.applies().is_some());
    let mut pairs = operations(then)
        .flat_map(|a| operations(otherwise).filter(move |b| a.op == b.op).map(move |b| (a, b)));
    let (mut shared, position, other) = pairs.find_map(|(a, b)| {
        let swapped = Node::new(b.op, b.args.iter().rev().copied());
        let orders = [Some(b), b.applies().filter(|(primitive, _)| primitive.commutes()).map(|_| &swapped)];
        orders.into_iter().flatten().find_map(|b| {
            let mut differing =
                (0..a.args.len()).filter(|&k| terms.egraph.find(a.args[k]) != terms.egraph.find(b.args[k]));
            let position = differing.next().filter(|&k| {
                differing.next().is_none() && terms.info(a.args[k]).ty == terms.info(b.args[k]).ty
            })?;
            // A constant divisor or exponent is worth more than the operation that is saved.
            let is_special = position > 0
                && terms.constant_of(a.args[position]).is_some()
                && a.applies()?.0.cost() > Primitive::Mul.cost();
            (!is_special).then(|| (a.clone(), position, b.args[position]))
        })
    })?;
    shared.args[position] = terms.add(Op::If, [test, shared.args[position], other]);
    Some(terms.egraph.add(shared))
}

fn beside_zero(terms: &Terms, sum: &Node) -> Option<Id> {
    let zero = sum.args.iter().position(|&term| terms.constant_of(term) == Some(Scalar::Float(0.0)))?;
    Some(sum.args[1 - zero])
}

fn read_literal(terms: &Terms, get: &Node) -> Option<Id> {
    let position = usize::try_from(terms.as_int(get.args[1])?).ok()?;
    member(terms, get.args[0], Op::Pack)?
        .args
        .get(position)
        .copied()
        .filter(|&element| !terms.ty(element).is_array())
}

fn without_passing_check(terms: &Terms, then: &Node) -> Option<Id> {
    let step = terms.node(then.args[0]);
    (matches!(step.op, Op::Check(..)) && terms.constant_of(step.args[0]) == Some(Scalar::Bool(true)))
        .then_some(then.args[1])
}

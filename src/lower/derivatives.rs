//! `grad` and its kin: lowers a call as a region of the graph, and replaces that by its derivative.

use rustc_hash::FxHashMap;

use super::calls::wrong_count;
use super::emit::{Operand, Val};
use super::flow::Flow;
use super::{Callable, Lowerer, Tree};
use crate::autodiff::{Callees, Derivative, Mode, Region, differentiate};
use crate::diagnostic::Error;
use crate::ir::{Id, Mark, Op};
use crate::runtime::{Kind, SiteId, Ty};

/// Each order can multiply the size of the code, so this is reached only by a recursion that never ends.
const DEEPEST: u8 = 24;

/// How the code being lowered will be used. A function that is really called has a copy for each.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Context {
    /// How many derivatives it is inside.
    pub depth: u8,
    /// It has run once already, so its effects are left out.
    pub is_quiet: bool,
}

/// A function, the argument to differentiate in, and the further arguments.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// The built-in that asks, for messages.
    pub form: &'a str,
    pub function: &'a Val,
    pub point: &'a Val,
    pub rest: &'a [Val],
    /// In forward mode, how many rows each seed has, if it has one for each of many directions.
    pub directions: Option<Id>,
}

/// Gives the seeds, once the function's value is known.
type Seeds<'a, L> = &'a mut dyn FnMut(&mut L, &Val) -> Flow<Vec<Id>>;

impl Lowerer<'_> {
    pub(super) fn in_context<T>(&mut self, context: Context, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.context, context);
        let result = work(self);
        self.context = outer;
        result
    }

    pub(super) fn quietly<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.in_context(Context { is_quiet: true, ..self.context }, work)
    }

    /// `grad(f)` is the built-in with `f` as what it has captured.
    pub(super) fn transformed(&mut self, form: &str, function: &Val) -> Flow<Val> {
        self.expect_function(form, function)?;
        self.bounded(Tree::Function(Callable::BuiltIn(form.into()), vec![function.clone()]))
    }

    fn expect_function(&self, form: &str, function: &Val) -> Flow<()> {
        if matches!(function, Tree::Function(..)) {
            return Ok(());
        }
        let error = Error::new(format!("`{form}` takes a function, not {}", self.type_of(function)));
        let example = if matches!(form, "jvp" | "vjp") { "(f, x, v)" } else { "(f)(x)" };
        Err(error.with_help(format!("write `{form}{example}`")).into())
    }

    /// Calls what [`Lowerer::transformed`] has made.
    pub(super) fn call_transformed(
        &mut self,
        form: &str,
        captured: &[Val],
        arguments: Vec<Val>,
    ) -> Flow<Val> {
        let function = &captured[0];
        match form {
            "checkpoint" => return self.checkpoint(function, arguments),
            "_quietly" => {
                return self.quietly(|this| this.call_value(function, [&arguments, &captured[1..]].concat()));
            }
            _ => {}
        }
        let Some((point, rest)) = arguments.split_first() else {
            return Err(wrong_count(&format!("`{form}(f)`"), "1 or more", 0).into());
        };
        let subject = Subject {
            form,
            function,
            point: &self.floats(point, form, "what it differentiates in")?,
            directions: None,
            rest,
        };
        match form {
            "grad" => Ok(self.value_and_gradient(subject)?.1),
            "value_and_grad" => self.value_and_gradient(subject).map(pair),
            "jacobian" => self.jacobian(subject),
            "hessian" => self.hessian(subject),
            _ => self.sparse_jacobian(subject),
        }
    }

    /// `jvp(f, x, v)` or `vjp(f, x, w)`.
    pub(super) fn jacobian_product(&mut self, mode: Mode, arguments: &[Val]) -> Flow<Val> {
        let form = if mode == Mode::Forward { "jvp" } else { "vjp" };
        self.expect_function(form, &arguments[0])?;
        let point = self.floats(&arguments[1], form, "what it differentiates in")?;
        let seed = self.floats(&arguments[2], form, "its seed")?;
        let subject = Subject { form, function: &arguments[0], point: &point, rest: &[], directions: None };
        if mode == Mode::Reverse {
            return self
                .reverse(subject, &mut |this, value| this.seeds_like(value, &seed, "result"))
                .map(pair);
        }
        let seeds = self.seeds_like(&point, &seed, "argument")?;
        self.forward(subject, &seeds).map(pair)
    }

    fn value_and_gradient(&mut self, subject: Subject) -> Flow<(Val, Val)> {
        self.reverse(subject, &mut |this, value| match this.type_of(value) {
            Tree::Leaf(Ty::FLOAT) => Ok(vec![this.float(1.0)]),
            other => {
                let error = Error::new(format!(
                    "`{}` needs a function that gives one float, but this gives {other}",
                    subject.form
                ));
                Err(error.with_help("reduce the result, as by `sum`, or use `jacobian` or `vjp`").into())
            }
        })
    }

    /// The function's value and its tangent.
    fn forward(&mut self, subject: Subject, seeds: &[Id]) -> Flow<(Val, Val)> {
        let (value, tangents) = self.derivative(Mode::Forward, subject, &mut |_, _| Ok(seeds.to_vec()))?;
        Ok((value.clone(), shaped_like(&value, tangents)))
    }

    /// The function's value and its argument's adjoint.
    pub(super) fn reverse(&mut self, subject: Subject, seeds: Seeds<Self>) -> Flow<(Val, Val)> {
        let (value, adjoints) = self.derivative(Mode::Reverse, subject, seeds)?;
        Ok((value, shaped_like(subject.point, adjoints)))
    }

    pub(super) fn derivative(
        &mut self,
        mode: Mode,
        subject: Subject,
        seeds: Seeds<Self>,
    ) -> Flow<(Val, Vec<Id>)> {
        if self.context.depth == DEEPEST {
            let error = Error::new(format!("derivatives nest at most {DEEPEST} deep"));
            return Err(error
                .with_help(
                    "a function cannot take its own derivative, since the order is fixed at compile time",
                )
                .into());
        }
        let (first_node, level, shapes) = (self.graph().len(), self.body.level, self.shapes_around(subject));
        let mut serials = first_node as u32..;
        let point = subject
            .point
            .map(|operand| self.marked(Mark::Input(serials.next().expect("unbounded")), operand, None));
        let (before, inside) =
            (std::mem::take(&mut self.body.chain), Context { depth: self.context.depth + 1, ..self.context });
        let lowered = self.in_context(inside, |this| {
            let value =
                this.call_value(subject.function, [std::slice::from_ref(&point), subject.rest].concat())?;
            let seeds = seeds(this, &value)?;
            this.expect_floats(&value, subject.form).map(|()| (value, seeds))
        });
        let chain = std::mem::replace(&mut self.body.chain, before);
        let (value, seeds) = lowered?;
        let extents = value.leaves().flat_map(|operand| operand.shape.iter().copied());
        let bundle = self.graph().add(Op::Bundle, value.leaves().map(|operand| operand.id).chain(extents));
        let (root, results) = (self.graph().seal(&chain, bundle, false), value.leaves().count());
        let region = Region {
            root,
            results,
            inputs: point.leaves().map(|operand| operand.id).collect(),
            directions: subject.directions,
            first_node,
            level,
            shapes: &shapes,
        };
        let Derivative { steps, values, derivatives } = self.transform(mode, &region, &seeds)?;
        self.body.chain.extend(steps);
        let (mut ids, mut extents) = (values.iter().copied(), values[results..].iter().copied());
        let rebuilt = |old: &Operand| {
            Operand::new(
                ids.next().expect("one each"),
                &extents.by_ref().take(old.rank()).collect::<Vec<_>>(),
            )
        };
        Ok((value.map(rebuilt), derivatives))
    }

    fn transform(&mut self, mode: Mode, region: &Region, seeds: &[Id]) -> Flow<Derivative> {
        let written = self.specializations.iter().map(|known| (known.function.as_ref(), known.rerun));
        let sites = |site: SiteId| self.sites[site.0 as usize].span;
        let mut callees = Callees::new(
            mode,
            self.context.depth + 1,
            [(None, None)].into_iter().chain(written).collect(),
            &sites,
        );
        let derivative =
            differentiate(&mut self.body.graph, region, seeds, &mut callees, &mut self.body.effects)?;
        callees.into_derived().into_iter().for_each(|function| self.add_derived(function));
        Ok(derivative)
    }

    /// The extents of the arrays that the function can reach.
    fn shapes_around(&self, subject: Subject) -> FxHashMap<Id, Vec<Id>> {
        let globals = self.body.frames[0].env.values().filter_map(|binding| binding.value.as_ref().ok());
        let values = [subject.function, subject.point].into_iter().chain(subject.rest).chain(globals);
        values.flat_map(Tree::leaves).map(|operand| (operand.id, operand.shape.to_vec())).collect()
    }

    pub(super) fn marked(&mut self, mark: Mark, operand: &Operand, shadow: Option<Id>) -> Operand {
        Operand::new(self.graph().add(Op::Mark(mark), [operand.id].into_iter().chain(shadow)), &operand.shape)
    }

    pub(super) fn stop_grad(&mut self, value: &Val) -> Val {
        let is_open = self.context.depth > 0;
        value.map(|operand| {
            if is_open && self.ty(operand.id).kind == Kind::Float {
                self.marked(Mark::Constant, operand, None)
            } else {
                operand.clone()
            }
        })
    }

    /// Numbers, and tuples and records of them, as floats.
    fn floats(&mut self, value: &Val, form: &str, role: &str) -> Flow<Val> {
        match (value, self.operand(value)) {
            (_, Some(operand)) if self.ty(operand.id).kind.is_number() => {
                Ok(self.convert_operand(&operand, Kind::Float)?.into())
            }
            (Tree::Tuple(parts) | Tree::Record(_, parts), _) => Ok(value
                .with_parts(parts.iter().map(|part| self.floats(part, form, role)).collect::<Flow<_>>()?)),
            _ => self.refuse(format!(
                "`{form}` needs numbers for {role}, but {} has no derivative",
                self.type_of(value)
            )),
        }
    }

    pub(super) fn expect_floats(&self, value: &Val, form: &str) -> Flow<()> {
        let is_float = |tree: &Val| match tree {
            Tree::Leaf(operand) => self.ty(operand.id).kind == Kind::Float,
            tree => !matches!(tree, Tree::Function(..)),
        };
        if value.subtrees().all(is_float) && !value.is_unit() {
            return Ok(());
        }
        self.refuse(format!(
            "`{form}` needs a function that gives floats, but this gives {}",
            self.type_of(value)
        ))
    }

    /// The leaves of a seed in the order of those of `model`, whose structure and shapes it must have.
    fn seeds_like(&mut self, model: &Val, seed: &Val, role: &str) -> Flow<Vec<Id>> {
        let Some(pairs) = leaf_pairs(model, seed) else {
            return self.refuse(format!(
                "the seed must be shaped like the {role}, {}, but it is {}",
                self.type_of(model),
                self.type_of(seed)
            ));
        };
        let complaint = format!("the seed must be shaped like the {role}, but their shapes are");
        pairs.iter().for_each(|(model, seed)| _ = self.same_shape(&complaint, &seed.shape, &model.shape));
        Ok(pairs.into_iter().map(|(_, seed)| seed.id).collect())
    }
}

/// The leaves of two values that have one structure and the same ranks, in the order of the first.
pub fn leaf_pairs<'a>(a: &'a Val, b: &'a Val) -> Option<Vec<(&'a Operand, &'a Operand)>> {
    if let (Tree::Leaf(a), Tree::Leaf(b)) = (a, b) {
        return (a.rank() == b.rank()).then(|| vec![(a, b)]);
    }
    let parts = a.parts().iter().zip(a.align(b)?).map(|(a, b)| leaf_pairs(a, b));
    Some(parts.collect::<Option<Vec<_>>>()?.concat())
}

fn shaped_like(model: &Val, ids: Vec<Id>) -> Val {
    let mut ids = ids.into_iter();
    model.map(|operand| Operand::new(ids.next().expect("one for each leaf"), &operand.shape))
}

fn pair((value, derivative): (Val, Val)) -> Val {
    Tree::Tuple(vec![value, derivative])
}

//! The table of built-ins. Those that the prelude cannot say are lowered in Rust: they take any number
//! of arguments or axes, or are operations of the IR.

use super::calls::wrong_count;
use super::emit::{Operand, Val};
use super::flow::Flow;
use super::operators::{Action, Operation};
use super::prelude::PRELUDE;
use super::reductions::{Finish, Reduction};
use super::{Callable, Lowerer, Tree};
use crate::autodiff::Mode;
use crate::diagnostic::Error;
use crate::ir::{Op, Primitive};
use crate::runtime::Routine;
use crate::syntax::ast::{Call, ExprKind, Name};

/// The named arguments of a call.
#[derive(Default)]
pub struct Named {
    axis: Option<i64>,
    pub seed: Option<Val>,
}

#[derive(Clone, Copy)]
enum BuiltIn {
    Constant(f64),
    Elementwise(Action),
    Reduce(Primitive, Finish),
    /// Takes from the first to the second number of arguments.
    Special(usize, usize, fn(&mut Lowerer, &[Val], Named) -> Flow<Val>),
    /// Needs its arguments as they are written.
    Form(fn(&mut Lowerer, &Call) -> Flow<Val>),
    /// Makes a function of a function.
    Transform,
    /// A routine on arrays, which the prelude has checked.
    Library(Routine),
}

const MANY: usize = usize::MAX;

/// Each with its description. The primitives on floats are built in under their own names as well.
#[rustfmt::skip]
const TABLE: &[(&str, BuiltIn, &str)] = {
    use {BuiltIn::*, Finish::*, Primitive::*};
    &[
        ("pi", Constant(std::f64::consts::PI), "`pi` is 3.141592653589793."),
        ("inf", Constant(f64::INFINITY), "`inf` is the float above all others."),
        ("nan", Constant(f64::NAN), "`nan` is the float that is not a number, and equals nothing."),
        ("isnan", Elementwise(Action::IsNan), "`isnan(x)` tells, element by element, whether `x` is `nan`."),
        ("isinf", Elementwise(Action::IsInf), "`isinf(x)` tells, element by element, whether `x` is `inf` or `-inf`."),
        ("where", Elementwise(Action::Apply(Select)), "`where(c, a, b)` is `a` where `c` holds and `b` elsewhere. Both are computed."),
        ("int", Elementwise(Action::Apply(ToInt)), "`int(x)` truncates a float, or takes a bool to 0 or 1. Out of range it is an error."),
        ("sum", Reduce(Add, Plain), "`sum(a)`, `sum(a, axis = k)` and `sum(e for x in xs)` add, in an order that the compiler chooses."),
        ("prod", Reduce(Mul, Plain), "`prod(a)` multiplies. It takes an axis or a generator, as `sum` does."),
        ("mean", Reduce(Add, Mean), "`mean(a)` is the average, as a float. It takes an axis or a generator, as `sum` does."),
        ("min", Reduce(Min, NeedsElement), "`min(a, b)` is the lesser, element by element. `min(a)` reduces, as `sum` does. `nan` wins."),
        ("max", Reduce(Max, NeedsElement), "`max(a, b)` is the greater, element by element. `max(a)` reduces, as `sum` does. `nan` wins."),
        ("any", Reduce(Or, Plain), "`any(a)` tells whether some element is true. It takes an axis or a generator, as `sum` does."),
        ("all", Reduce(And, Plain), "`all(a)` tells whether every element is true. It takes an axis or a generator, as `sum` does."),
        ("count", Reduce(Add, Count), "`count(a)` is how many elements are true. It takes an axis or a generator, as `sum` does."),
        ("argmin", Special(1, 1, |l, a, n| l.first_best("argmin", &a[0], n)), "`argmin(a)` is the first position of the least element, in row-major order or along `axis = k`."),
        ("argmax", Special(1, 1, |l, a, n| l.first_best("argmax", &a[0], n)), "`argmax(a)` is the first position of the greatest element, in row-major order or along `axis = k`."),
        ("zeros", Special(1, MANY, |l, a, _| l.fill_float(0.0, a)), "`zeros(n, ..)` is an array of 0.0 with these extents, or with those of a shape."),
        ("ones", Special(1, MANY, |l, a, _| l.fill_float(1.0, a)), "`ones(n, ..)` is an array of 1.0 with these extents, or with those of a shape."),
        ("fill", Special(2, MANY, |l, a, _| l.filled(&a[0], &a[1..])), "`fill(v, n, ..)` is an array of `v` with these extents, or with those of a shape."),
        ("rand", Special(0, MANY, |l, a, n| l.random("_uniform", 1, a, n)), "`rand(n, .., seed = s)` is uniform in [0, 1). Element k depends only on the seed and k."),
        ("randn", Special(0, MANY, |l, a, n| l.random("_normal", 2, a, n)), "`randn(n, .., seed = s)` is standard normal. Element k depends only on the seed and k."),
        ("len", Special(1, 1, |l, a, _| Ok(l.array_argument(&a[0])?.shape[0].into())), "`len(a)` is the extent of the first axis."),
        ("shape", Special(1, 1, |l, a, _| l.shape(&a[0])), "`shape(a)` is the tuple of extents."),
        ("size", Special(1, 1, |l, a, _| l.size(&a[0])), "`size(a)` is the number of elements."),
        ("reshape", Special(2, MANY, |l, a, _| l.reshape(&a[0], &a[1..])), "`reshape(a, n, ..)` has the same elements, in row-major order, under other extents."),
        ("transpose", Special(1, 1, |l, a, _| l.transpose(&a[0])), "`transpose(a)` reverses the axes."),
        ("concat", Special(1, MANY, |l, a, _| l.concat(a)), "`concat(a, b, ..)` joins arrays along the first axis."),
        ("print", Special(0, MANY, |l, a, _| Ok(l.print(a))), "`print(x, ..)` writes its arguments on one line, separated by spaces."),
        ("assert", Special(1, 2, |l, a, _| l.assert(a)), "`assert(c)` and `assert(c, \"message\")` fail unless `c` holds."),
        ("clock", Special(0, 0, |l, _, _| Ok(l.effect(Op::Routine(Routine::Clock), []).into())), "`clock()` is the seconds since some fixed time."),
        ("load", Special(1, 1, |l, a, _| l.load(&a[0])), "`load(path)` reads a `.npy`, `.npz`, `.csv`, `.tsv` or `.json` file. It stands at top level, outside loops and branches."),
        ("save", Special(2, 2, |l, a, _| l.save(&a[0], &a[1])), "`save(path, x)` replaces a `.npy`, `.npz`, `.csv`, `.tsv` or `.json` file atomically."),
        ("plot", Form(|l, call| l.plot(call)), "`plot(y)` and `plot(x, y)` draw a line, or one for each row of a matrix. `plot(y, file = \"name.svg\")` writes a file."),
        ("zip", Form(|l, _| l.refuse("`zip` stands only after `in`")), "`for (x, y) in zip(xs, ys)` walks arrays of equal length together."),
        ("enumerate", Form(|l, _| l.refuse("`enumerate` stands only after `in`")), "`for (i, x) in enumerate(xs)` counts the rounds from 0."),
        ("require", Form(|l, call| l.require(call)), "`require(c, \"message\")` is an `assert` that is no effect, and so may be moved or proved."),
        ("unchecked", Form(|l, call| l.unchecked(call)), "`unchecked(e)` is `e` without its checks: a read out of bounds gives 0."),
        ("grad", Transform, "`grad(f)(x, ..)` is the gradient of a float-valued `f` in its first argument, shaped like that."),
        ("value_and_grad", Transform, "`value_and_grad(f)(x, ..)` is `(f(x, ..), gradient)`, from one run of `f`."),
        ("jacobian", Transform, "`jacobian(f)(x, ..)` has the derivative of each element of the result in each of `x`: the result's axes, then those of `x`."),
        ("hessian", Transform, "`hessian(f)(x, ..)` has the second derivatives: the result's axes, then those of `x` twice."),
        ("sparse_jacobian", Transform, "`sparse_jacobian(f)(x, ..)` is `(rows, cols, values)` for the entries at which the result was computed from `x`."),
        ("checkpoint", Transform, "`checkpoint(f)` is `f`, but a reverse pass keeps only its arguments and runs it again, without its effects."),
        ("jvp", Special(3, 3, |l, a, _| l.jacobian_product(Mode::Forward, a)), "`jvp(f, x, v)` is `f(x)` and its derivative in the direction `v`, by forward mode."),
        ("vjp", Special(3, 3, |l, a, _| l.jacobian_product(Mode::Reverse, a)), "`vjp(f, x, w)` is `f(x)` and the gradient of its product with `w`, by reverse mode."),
        ("stop_grad", Special(1, 1, |l, a, _| Ok(l.stop_grad(&a[0]))), "`stop_grad(x)` is `x`, which every derivative treats as a constant."),
        ("tape", Special(3, 3, |l, a, _| l.intrinsic(Routine::Tape, a)), "`tape(t, a, rounds)` is the vector `t` and then the elements of `a`. If it has to grow, it makes room for `rounds` such arrays."),
        ("tape_entries", Special(2, 2, |l, a, _| l.intrinsic(Routine::Entries, a)), "`tape_entries(sets, links)` is the rows and the columns of the entries that `sparse_jacobian` has traced."),
        ("tape_colours", Special(2, 2, |l, a, _| l.intrinsic(Routine::Colours, a)), "`tape_colours(entries, [rows, cols])` is the pass that `sparse_jacobian` takes for each row and then each column, or -1."),
        ("_jvps", Special(3, 3, |l, a, _| l.many_jvps(a)), ""),
        ("_spread_call", Special(2, 2, |l, a, _| l.call_value(&a[0], a[1].parts().to_vec())), ""),
        ("_product", Library(Routine::Product), ""),
        ("_solve", Library(Routine::Solve), ""),
        ("_cholesky", Library(Routine::Cholesky), ""),
        ("_sort", Library(Routine::Sort), ""),
        ("_argsort", Library(Routine::ArgSort), ""),
    ]
};

/// The primitives that are called by name rather than by an operator.
fn named_primitives() -> impl Iterator<Item = Primitive> {
    use Primitive::*;
    Primitive::ALL
        .iter()
        .copied()
        .filter(|p| matches!(p, Abs | Sign | Xor | ToFloat) || (Sqrt..=Lgamma).contains(p))
}

fn lookup(name: &str) -> Option<(&'static str, BuiltIn)> {
    let listed = TABLE.iter().find(|entry| entry.0 == name).map(|entry| (entry.0, entry.1));
    listed.or_else(|| {
        named_primitives()
            .find(|p| p.name() == name)
            .map(|p| (p.name(), BuiltIn::Elementwise(Action::Apply(p))))
    })
}

/// Every name that users have without defining it.
pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    let all = TABLE.iter().map(|entry| entry.0).chain(named_primitives().map(Primitive::name));
    all.chain(PRELUDE.keys().map(|name| name.as_str())).filter(|name| !name.starts_with('_'))
}

pub fn describe_built_in(name: &str) -> Option<String> {
    built_in_names().find(|known| *known == name)?;
    let listed = TABLE.iter().find(|entry| entry.0 == name).map(|entry| entry.2.to_string());
    let primitive = named_primitives().find(|p| p.name() == name).map(|primitive| {
        format!(
            "`{name}({})` applies to each element of an array, and each field of a tuple or record.",
            ["x", "y"][..primitive.arity()].join(", ")
        )
    });
    listed.or(primitive).or_else(|| Some(PRELUDE.get(&Name::from(name))?[0].description.clone()))
}

pub fn unknown_name<'a>(name: Name, known: impl Iterator<Item = &'a str>) -> Error {
    let mut candidates: Vec<&str> = built_in_names().collect();
    candidates.extend(known);
    Error::new(format!("`{:.80}` is not defined", name.as_str())).with_suggestion(name.as_str(), candidates)
}

impl Lowerer<'_> {
    pub(super) fn built_in(&mut self, name: Name, in_prelude: bool) -> Option<Val> {
        match lookup(name.as_str()) {
            _ if name.as_str().starts_with('_') && !in_prelude => None,
            Some((_, BuiltIn::Constant(x))) => Some(self.float(x).into()),
            found => (found.is_some() || PRELUDE.contains_key(&name))
                .then(|| Tree::Function(Callable::BuiltIn(name), vec![])),
        }
    }

    pub(super) fn call_built_in_as_written(&mut self, name: Name, call: &Call) -> Flow<Val> {
        let found = lookup(name.as_str());
        match (found, call.arguments.first().map(|argument| &argument.kind)) {
            (Some((_, BuiltIn::Form(lower))), _) => return lower(self, call),
            (Some((name, BuiltIn::Reduce(primitive, finish))), Some(ExprKind::Generator(generator))) => {
                return self.reduce_generator(Reduction { name, primitive, finish }, generator);
            }
            _ => {}
        }
        let (arguments, mut named) = (self.exprs(&call.arguments)?, Named::default());
        let reduces = matches!(found, Some((_, BuiltIn::Reduce(..)) | ("argmin" | "argmax", _)))
            && arguments.len() == 1;
        for (label, value) in &call.named {
            match (label.name.as_str(), &value.kind) {
                ("axis", ExprKind::Int(axis)) if reduces => named.axis = Some(*axis),
                ("axis", _) if reduces => {
                    return Err(Error::at(value.span, "an axis is an int literal, counted from 0").into());
                }
                ("seed", _) if matches!(name.as_str(), "rand" | "randn") => {
                    named.seed = Some(self.expr(value)?)
                }
                (other, _) => {
                    return Err(Error::at(
                        label.span,
                        format!("`{name}` takes no argument named `{other}` here"),
                    )
                    .into());
                }
            }
        }
        self.call_built_in(name, arguments, named)
    }

    pub(super) fn call_built_in(&mut self, name: Name, arguments: Vec<Val>, named: Named) -> Flow<Val> {
        let Some((name, built_in)) = lookup(name.as_str()) else { return self.call_prelude(name, arguments) };
        let (least, most) = match built_in {
            BuiltIn::Elementwise(action) => (action.arity(), action.arity()),
            BuiltIn::Reduce(Primitive::Min | Primitive::Max, _) => (1, 2),
            BuiltIn::Reduce(..) | BuiltIn::Transform => (1, 1),
            BuiltIn::Special(least, most, _) => (least, most),
            _ => (0, MANY),
        };
        if !(least..=most).contains(&arguments.len()) {
            let wanted = match most {
                MANY => format!("{least} or more"),
                _ if most == least => least.to_string(),
                _ => format!("{least} or {most}"),
            };
            return Err(wrong_count(&format!("`{name}`"), &wanted, arguments.len()).into());
        }
        match (built_in, arguments.as_slice()) {
            (BuiltIn::Elementwise(action), _) => self.elementwise(Operation { name, action }, &arguments),
            (BuiltIn::Reduce(primitive, finish), [array]) => {
                let array = self.array_argument(array)?;
                let axis = self.axis_of(&array, &named)?;
                self.reduce_array(Reduction { name, primitive, finish }, &array, axis)
            }
            (BuiltIn::Reduce(primitive, _), _) => {
                self.elementwise(Operation::new(name, primitive), &arguments)
            }
            (BuiltIn::Special(_, _, lower), _) => lower(self, &arguments, named),
            (BuiltIn::Transform, [function]) => self.transformed(name, function),
            (BuiltIn::Library(routine), _) => self.library(routine, &arguments),
            _ => self.refuse(format!("`{name}` must be called by name")),
        }
    }

    pub(super) fn array_argument(&mut self, value: &Val) -> Flow<Operand> {
        self.expect_array(value, "the argument")
    }

    pub(super) fn axis_of(&self, array: &Operand, named: &Named) -> Flow<Option<usize>> {
        match named.axis {
            Some(axis) if axis >= array.rank() as i64 => {
                self.refuse(format!("{} has no axis {axis}", self.ty(array.id)))
            }
            axis => Ok(axis.map(|axis| axis as usize)),
        }
    }
}

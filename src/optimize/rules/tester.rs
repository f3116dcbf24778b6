//! Runs both sides of a rule on edge values and seeded random ones, looking for a counterexample.

use fastrand::Rng;
use itertools::Itertools;

use super::pattern::Typing;
use crate::diagnostic::{Error, Result};
use crate::interpret::Interpreter;
use crate::ir::{Op, Primitive, Program, Sink};
use crate::lower::{Globals, Purpose, Tree, Variable, lower_side};
use crate::runtime::{Array, Host, Kind, Routine, Scalar, Ty, Value};
use crate::syntax::ast::{Equation, Expr, Rule};

const FEWEST_TELLING: usize = 20;
const FUEL_PER_SIDE: u64 = 20_000;

/// Every combination of edge values is tried up to this many, and then random ones.
const MOST_EDGE_TRIALS: usize = 5000;
const RANDOM_TRIALS: usize = 600;

/// Each half of the trials ends early once it has taken this many steps.
const FUEL_PER_HALF: u64 = 2_000_000;

const LARGEST_REAL: f64 = 8.0;
const TOLERANCE: f64 = 1e-7;

/// The values that the variables take, and how results are compared.
#[derive(Clone, Copy, PartialEq)]
enum Domain {
    /// Every value, and the same bits.
    Exact,
    /// Floats are small whole numbers, whose sums and products do not depend on their order.
    Whole,
    /// Floats are small, and finite results agree within a tolerance.
    Real,
}

pub fn test(
    rule: &Rule,
    equation: &Equation,
    typings: &[Typing],
    functions: &Globals,
    host: &Host,
) -> Result<()> {
    let name = rule.name.name;
    for typing in typings {
        let lower = |side| Ok::<_, Error>(lower_side(functions, typing, side, Purpose::Test)?.program);
        let (sides, condition) = (
            [lower(&equation.left)?, lower(&equation.right)?],
            equation.condition.as_ref().map(lower).transpose()?,
        );
        let bench = Bench { typing, sides, condition, both_ways: equation.both_ways, host };
        match bench.search(bench.domain(rule.fast))? {
            Ok(telling) if telling >= FEWEST_TELLING => {}
            Ok(telling) => {
                let error = Error::at(
                    rule.span,
                    format!(
                        "rule `{name}` is untested: only {telling} trials could be compared, and {FEWEST_TELLING} are needed"
                    ),
                );
                return Err(error.with_help(
                    "in the others the condition was false, or the left side failed or took too long",
                ));
            }
            Err(counterexample) => {
                let error = Error::at(rule.span, format!("rule `{name}` is unsound: {counterexample}"));
                let holds_for_reals = !rule.fast
                    && bench.has_floats()
                    && bench.search(Domain::Real)?.is_ok_and(|telling| telling >= FEWEST_TELLING);
                return Err(if holds_for_reals {
                    error.with_help("it holds for real numbers; write `fast rule` to use it under fast math")
                } else {
                    error
                });
            }
        }
    }
    Ok(())
}

/// Values at which two expressions of one type differ, or at which only one of them fails.
pub fn counterexample(
    [left, right]: [&Expr; 2],
    typing: &Typing,
    is_fast: bool,
    functions: &Globals,
    host: &Host,
) -> Result<Option<String>> {
    let lower = |side| Ok::<_, Error>(lower_side(functions, typing, side, Purpose::Test)?.program);
    let bench =
        Bench { typing, sides: [lower(left)?, lower(right)?], condition: None, both_ways: true, host };
    Ok(bench.search(bench.domain(is_fast))?.err())
}

/// Whether the compiler may choose the order of some of a side's arithmetic on floats.
fn reduces(side: &Program) -> bool {
    side.functions.iter().any(|function| {
        function.graph.ids().any(|id| match function.graph[id].op {
            Op::Map(_, sinks) => {
                matches!(sinks.single(), Some(Sink::Fold(Primitive::Add | Primitive::Mul)))
                    && function.graph.ty(id) == Ty::FLOAT
            }
            Op::Routine(routine) => matches!(routine, Routine::Product | Routine::Solve | Routine::Cholesky),
            _ => false,
        })
    })
}

struct Bench<'a> {
    typing: &'a Typing,
    sides: [Program; 2],
    condition: Option<Program>,
    both_ways: bool,
    host: &'a Host,
}

enum Outcome {
    Value(Value),
    Failure(String),
    OutOfFuel,
}

impl Bench<'_> {
    fn domain(&self, is_fast: bool) -> Domain {
        match (is_fast, self.sides.iter().any(reduces)) {
            (true, _) => Domain::Real,
            (false, true) => Domain::Whole,
            (false, false) => Domain::Exact,
        }
    }

    fn has_floats(&self) -> bool {
        self.typing.iter().any(|(_, ty)| {
            matches!(ty, Variable::Value(Ty { kind: Kind::Float, .. }) | Variable::Function(Kind::Float))
        })
    }

    /// The number of telling trials, or a counterexample.
    fn search(&self, domain: Domain) -> Result<Result<usize, String>> {
        let (sampler, mut random) = (Sampler { domain, constants: self.constants() }, Rng::with_seed(1));
        let edges: Vec<Vec<Value>> = self.typing.iter().map(|&(_, ty)| sampler.edges(ty)).try_collect()?;
        let combinations = edges.iter().map(Vec::len).fold(1, usize::saturating_mul);
        let mut in_order = edges.iter().multi_cartesian_product().cycle();
        let mut telling = 0;
        for (is_random, trials) in [(false, combinations.min(MOST_EDGE_TRIALS)), (true, RANDOM_TRIALS)] {
            let mut spent = 0;
            for _ in 0..trials {
                let arguments = match is_random {
                    true => sampler.arguments(self.typing, &mut random)?,
                    false if combinations > MOST_EDGE_TRIALS => {
                        edges.iter().map(|values| values[random.usize(..values.len())].clone()).collect()
                    }
                    false => in_order.next().unwrap_or_default().into_iter().cloned().collect(),
                };
                match self.trial(&arguments, domain, &mut spent)? {
                    Ok(is_telling) => telling += usize::from(is_telling),
                    Err(difference) => return Ok(Err(self.place(&arguments) + &difference)),
                }
                if spent > FUEL_PER_HALF {
                    break;
                }
            }
        }
        Ok(Ok(telling))
    }

    fn constants(&self) -> Vec<Scalar> {
        let graphs = self
            .sides
            .iter()
            .chain(&self.condition)
            .flat_map(|side| &side.functions)
            .map(|function| &function.graph);
        graphs
            .flat_map(|graph| graph.ids().filter_map(|id| graph.as_constant(id)))
            .unique()
            .take(32)
            .collect()
    }

    /// Whether a trial is telling, or how the sides differ in it.
    fn trial(&self, arguments: &[Value], domain: Domain, spent: &mut u64) -> Result<Result<bool, String>> {
        let mut run = |program: &Program| self.run(program, arguments, spent);
        if let Some(condition) = &self.condition
            && !matches!(run(condition)?, Outcome::Value(Value::Scalar(Scalar::Bool(true))))
        {
            return Ok(Ok(false));
        }
        let left = run(&self.sides[0])?;
        if matches!(left, Outcome::OutOfFuel) || (matches!(left, Outcome::Failure(_)) && !self.both_ways) {
            return Ok(Ok(false));
        }
        let shown = |value: &Value| format!("{:.200}", Tree::Leaf(value.clone()).to_string());
        Ok(match (left, run(&self.sides[1])?) {
            (Outcome::Value(left), Outcome::Value(right)) => match compare(&left, &right, domain) {
                Some(false) => {
                    Err(format!("the left side is {} and the right side is {}", shown(&left), shown(&right)))
                }
                agree => Ok(agree.is_some()),
            },
            (Outcome::Value(left), Outcome::Failure(why)) => {
                Err(format!("the left side is {} and the right side fails ({why})", shown(&left)))
            }
            (Outcome::Failure(why), Outcome::Value(right)) => {
                Err(format!("the left side fails ({why}) and the right side is {}", shown(&right)))
            }
            _ => Ok(false),
        })
    }

    fn run(&self, program: &Program, arguments: &[Value], spent: &mut u64) -> Result<Outcome> {
        let mut interpreter = Interpreter::new(&program.functions, self.host).with_fuel(FUEL_PER_SIDE);
        let results = interpreter.call(Program::ENTRY, arguments.to_vec());
        *spent += FUEL_PER_SIDE - interpreter.fuel();
        self.host.interrupter.poll()?;
        Ok(match results {
            Ok(mut results) => Outcome::Value(results.remove(0)),
            Err(_) if interpreter.fuel() == 0 => Outcome::OutOfFuel,
            Err(failure) => Outcome::Failure(failure.error.to_string()),
        })
    }

    fn place(&self, arguments: &[Value]) -> String {
        let binding = |((name, ty), value): (&(_, Variable), &Value)| match ty {
            Variable::Value(_) => format!("{name} = {}", Tree::Leaf(value.clone())),
            Variable::Function(kind) => format!("{name} = some function to {}", Ty::scalar(*kind)),
        };
        if arguments.is_empty() {
            String::new()
        } else {
            format!("at {} ", self.typing.iter().zip(arguments).map(binding).join(", "))
        }
    }
}

/// Whether two results agree; `None` if they say nothing.
fn compare(left: &Value, right: &Value, domain: Domain) -> Option<bool> {
    let ((shape, left), (other_shape, right)) = (elements(left), elements(right));
    let agree = |(left, right): (Scalar, Scalar)| match (left, right, domain) {
        (Scalar::Float(x), Scalar::Float(y), Domain::Real) if !x.is_finite() || !y.is_finite() => None,
        (Scalar::Float(x), Scalar::Float(y), Domain::Real) => {
            Some((x - y).abs() <= TOLERANCE * x.abs().max(y.abs()).max(1.0))
        }
        // The order of a sum decides the sign of a zero.
        (Scalar::Float(x), Scalar::Float(y), Domain::Whole) if x == y => Some(true),
        (Scalar::Float(x), Scalar::Float(y), _) if x.is_nan() => Some(y.is_nan()),
        _ => Some(left == right),
    };
    left.into_iter().zip(right).map(agree).try_fold(shape == other_shape, |all, one| Some(all & one?))
}

fn elements(value: &Value) -> (Vec<usize>, Vec<Scalar>) {
    let Value::Array(array) = value else { return (vec![], vec![value.scalar()]) };
    let indices = array.extents().iter().map(|&extent| 0..extent as i64).multi_cartesian_product();
    (array.extents().to_vec(), indices.filter_map(|index| array.get(&index)).collect())
}

struct Sampler {
    domain: Domain,
    constants: Vec<Scalar>,
}

impl Sampler {
    /// The usual edges, and the rule's own constants with their neighbours.
    fn scalar_edges(&self, kind: Kind) -> Vec<Scalar> {
        let near = |&constant: &Scalar| match (constant, kind) {
            (Scalar::Int(i), Kind::Int) => [-1, 0, 1].map(|by| Scalar::Int(i.wrapping_add(by))).to_vec(),
            (Scalar::Float(x), Kind::Float) => [x - 1.0, x, x + 1.0].map(Scalar::Float).to_vec(),
            _ => vec![],
        };
        let admits = |scalar: &Scalar| match (*scalar, self.domain) {
            (Scalar::Float(x), Domain::Whole) => x.abs() <= LARGEST_REAL && x.fract() == 0.0,
            (Scalar::Float(x), Domain::Real) => x.abs() <= LARGEST_REAL && !x.is_subnormal(),
            (Scalar::Int(i), Domain::Real) => i.unsigned_abs() <= LARGEST_REAL as u64,
            _ => true,
        };
        Scalar::edges(kind)
            .into_iter()
            .chain(self.constants.iter().flat_map(near))
            .filter(admits)
            .unique()
            .collect()
    }

    /// For an array: none, and each edge alone.
    fn edges(&self, variable: Variable) -> Result<Vec<Value>> {
        let Variable::Value(ty) = variable else { return Ok([0, 1].map(|k| self.seed(k)).into()) };
        let scalars = self.scalar_edges(ty.kind);
        if !ty.is_array() {
            return Ok(scalars.into_iter().map(Value::from).collect());
        }
        let singles = scalars.into_iter().map(|scalar| Array::filled(scalar, &vec![1; ty.rank()]));
        [Array::zeros(ty.kind, &vec![0; ty.rank()])]
            .into_iter()
            .chain(singles.filter(|_| ty != Ty::TEXT))
            .map_ok(Value::from)
            .collect()
    }

    /// Picks an unknown function. The even ones give only small whole numbers.
    fn seed(&self, number: i64) -> Value {
        Scalar::Int(if self.domain == Domain::Exact { number } else { 2 * number }).into()
    }

    /// Most trials give all axes one extent, and some repeat a value, so that conditions on equal ones hold.
    fn arguments(&self, typing: &Typing, random: &mut Rng) -> Result<Vec<Value>> {
        let (shared, mut arguments) = ((random.u8(..3) > 0).then(|| random.usize(..6)), Vec::<Value>::new());
        for &(_, variable) in typing {
            let earlier = arguments
                .iter()
                .find(|value| Variable::Value(value.ty()) == variable)
                .filter(|_| random.u8(..8) == 0);
            arguments.push(match (variable, earlier) {
                (Variable::Function(_), _) => self.seed(random.i64(0..1000)),
                (_, Some(earlier)) => earlier.clone(),
                (Variable::Value(Ty::TEXT), _) => Array::text(&random.u8(..3).to_string())?.into(),
                (Variable::Value(ty), _) if ty.is_array() => self.array(ty, shared, random)?.into(),
                (Variable::Value(ty), _) => self.scalar(ty.kind, random).into(),
            });
        }
        Ok(arguments)
    }

    fn array(&self, ty: Ty, shared: Option<usize>, random: &mut Rng) -> Result<Array> {
        let extents: Vec<usize> =
            (0..ty.rank).map(|_| shared.unwrap_or_else(|| random.usize(..4)).min(12 / ty.rank())).collect();
        let mut array = Array::zeros(ty.kind, &extents)?;
        for index in extents.iter().map(|&extent| 0..extent as i64).multi_cartesian_product() {
            array.set(&index, self.scalar(ty.kind, random))?;
        }
        Ok(array)
    }

    fn scalar(&self, kind: Kind, random: &mut Rng) -> Scalar {
        match (kind, self.domain, random.u8(..8)) {
            (Kind::Bool, ..) => Scalar::Bool(random.bool()),
            (_, _, 0) => random.choice(self.scalar_edges(kind)).expect("there are edges"),
            (Kind::Float, Domain::Whole, _) => Scalar::Float(random.i8(-4..=4).into()),
            (Kind::Float, Domain::Real, _) | (Kind::Float, _, 1..4) => {
                Scalar::Float((2.0 * random.f64() - 1.0) * LARGEST_REAL)
            }
            (Kind::Float, _, 4) => Scalar::Float(2f64.powi(random.i32(-40..40))),
            (Kind::Float, ..) => Scalar::Float(f64::from_bits(random.u64(..))),
            (_, Domain::Real, _) => Scalar::Int(random.i64(-8..=8)),
            (_, _, 1..5) => Scalar::Int(random.i64(-9..=20)),
            (_, _, 5) => Scalar::Int(1 << random.u32(..63)),
            _ => Scalar::Int(random.i64(..) >> random.u32(..48)),
        }
    }
}

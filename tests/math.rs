//! The accuracy of the formulas, and their side of the contract with a machine.

use std::f64::consts::{E, FRAC_PI_2, PI};

use whisk::math::Formula::{self, Cos, Erf, Exp, Log, Pow, Sin, Tanh};
use whisk::math::{Machine, Step};

const UNARY: [Formula; 6] = [Exp, Log, Sin, Cos, Tanh, Erf];
const INF: f64 = f64::INFINITY;

/// The error allowed against the true value, in ulp.
fn bound(formula: Formula) -> f64 {
    match formula {
        Exp | Log | Pow => 1.0,
        Erf => 1.3,
        Sin | Cos => 1.5,
        Tanh => 1.7,
    }
}

fn from_libm(formula: Formula, arguments: &[f64]) -> f64 {
    let x = arguments[0];
    match formula {
        Exp => libm::exp(x),
        Log => libm::log(x),
        Sin => libm::sin(x),
        Cos => libm::cos(x),
        Tanh => libm::tanh(x),
        Erf => libm::erf(x),
        Pow => libm::pow(x, arguments[1]),
    }
}

fn ulp(x: f64) -> f64 {
    x.abs().next_up() - x.abs()
}

#[track_caller]
fn assert_exact(formula: Formula, arguments: &[f64], expected: f64) {
    let actual = formula.evaluate(arguments);
    let same = actual.to_bits() == expected.to_bits() || (actual.is_nan() && expected.is_nan());
    assert!(same, "{formula:?}{arguments:?} is {actual:?}, not {expected:?}");
}

#[track_caller]
fn assert_near_libm(formula: Formula, arguments: &[f64]) {
    let expected = from_libm(formula, arguments);
    if expected == 0.0 || !expected.is_finite() {
        return assert_exact(formula, arguments, expected);
    }
    let libm_bound = if formula == Tanh { 2.0 } else { 1.0 };
    let actual = formula.evaluate(arguments);
    let is_near = (actual - expected).abs() / ulp(expected) <= bound(formula) + libm_bound;
    assert!(is_near, "{formula:?}{arguments:?} is {actual:?}, far from {expected:?}");
}

/// A xorshift generator.
struct Random(u64);

impl Random {
    fn new() -> Self {
        Self(0x9e37_79b9_7f4a_7c15)
    }

    fn bits(&mut self) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0
    }

    fn any(&mut self) -> f64 {
        f64::from_bits(self.bits())
    }

    fn within(&mut self, limit: f64) -> f64 {
        self.bits().cast_signed() as f64 / i64::MAX as f64 * limit
    }
}

/// Special values and the limits of the fast paths, with their neighbours, in both signs.
fn edges() -> Vec<f64> {
    let special = [0.0, f64::MIN_POSITIVE, f64::MAX, INF, f64::NAN, f64::from_bits(u64::MAX)];
    let ordinary = [1e-310, 1e-200, 0.5, 1.0, 2.0, 3.0, 6.0, 20.0, 1e11, 9007199254740992.0, 1e300];
    let exponents = [708.0, 709.782712893384, 720.0, 745.13, 745.14, 1023.0, 1074.0];
    let all = [&special[..], &ordinary, &exponents].concat();
    all.into_iter().flat_map(|x| [x.next_down(), x, x.next_up()]).flat_map(|x| [x, -x]).collect()
}

#[test]
fn familiar_values_are_exact() {
    for zero in [0.0, -0.0] {
        for odd in [Sin, Tanh, Erf] {
            assert_exact(odd, &[zero], zero);
        }
        assert_exact(Exp, &[zero], 1.0);
        assert_exact(Cos, &[zero], 1.0);
    }
    for sign in [1.0, -1.0] {
        assert_exact(Sin, &[sign * FRAC_PI_2], sign);
        for large in [20.0, 800.0, INF] {
            assert_exact(Tanh, &[sign * large], sign);
            assert_exact(Erf, &[sign * large], sign);
        }
    }
    assert_exact(Exp, &[1.0], E);
    assert_exact(Log, &[1.0], 0.0);
    assert_exact(Log, &[E], 1.0);
    assert_exact(Cos, &[PI], -1.0);
    assert_exact(Sin, &[PI], 1.2246467991473532e-16);
}

#[test]
fn representable_powers_are_exact() {
    for base in 2..2000_u64 {
        let powers = (0..).map(|n| (n, u128::from(base).pow(n)));
        for (n, power) in powers.take_while(|&(_, power)| power < 1 << 53) {
            assert_exact(Pow, &[base as f64, n.into()], power as f64);
            assert_exact(Pow, &[(base * base) as f64, f64::from(n) / 2.0], power as f64);
        }
    }
    for n in -1074..1024 {
        assert_exact(Pow, &[2.0, n.into()], libm::scalbn(1.0, n));
    }
    let mut random = Random::new();
    for _ in 0..50_000 {
        for x in [random.any(), random.within(4.0).abs()] {
            assert_exact(Pow, &[x, 1.0], x);
        }
    }
}

#[test]
fn edges_agree_with_libm() {
    let edges = edges();
    for &x in &edges {
        UNARY.iter().for_each(|&formula| assert_near_libm(formula, &[x]));
        edges.iter().for_each(|&y| assert_near_libm(Pow, &[x, y]));
    }
}

#[test]
fn sweeps_agree_with_libm() {
    let mut random = Random::new();
    for _ in 0..10_000 {
        for formula in UNARY {
            assert_near_libm(formula, &[random.any()]);
            for limit in [0.01, 1.0, 7.0, 25.0, 750.0, 1e11] {
                assert_near_libm(formula, &[random.within(limit)]);
            }
        }
        assert_near_libm(Pow, &[random.any(), random.within(2.0)]);
        assert_near_libm(Pow, &[random.within(10.0), random.within(50.0).round()]);
        for spread in [1e-9, 0.5] {
            let x = 1.0 + random.within(spread);
            assert_near_libm(Pow, &[x, random.within(750.0) / libm::log(x)]);
        }
    }
}

#[test]
fn errors_against_true_values_are_bounded() {
    for line in include_str!("math/reference.txt").lines().filter(|line| !line.starts_with('#')) {
        let (name, numbers) = line.split_once(' ').unwrap();
        let is_named = |formula: &Formula| format!("{formula:?}").eq_ignore_ascii_case(name);
        let formula = UNARY.into_iter().chain([Pow]).find(is_named).unwrap();
        let numbers: Vec<f64> = numbers.split(' ').map(|number| number.parse().unwrap()).collect();
        let (arguments, &[nearest, offset]) = numbers.split_last_chunk().unwrap();
        let error = (formula.evaluate(arguments) - nearest) / ulp(nearest) - offset;
        assert!(error.abs() <= bound(formula), "{line}: off by {error} ulp");
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Type {
    Float,
    Int,
    Mask,
}

/// A machine that checks types, and counts the steps that cost an instruction.
#[derive(Default)]
struct Checker {
    steps: usize,
    lookups: usize,
}

impl Machine for Checker {
    type Word = Type;

    fn float(&mut self, _: f64) -> Type {
        Type::Float
    }

    fn int(&mut self, _: i64) -> Type {
        Type::Int
    }

    fn step(&mut self, step: Step, operands: &[Type]) -> Type {
        use Type::{Float, Int, Mask};
        let (expected, result): (&[Type], Type) = match step {
            Step::Add | Step::Sub | Step::Mul | Step::Div => (&[Float; 2], Float),
            Step::MulAdd => (&[Float; 3], Float),
            Step::Neg | Step::Abs => (&[Float], Float),
            Step::Less | Step::Equal => (&[Float; 2], Mask),
            Step::Select => (&[Mask, Float, Float], Float),
            Step::Bits => (&[Float], Int),
            Step::FromBits => (&[Int], Float),
            Step::IntAdd | Step::And | Step::Or | Step::Xor => (&[Int; 2], Int),
            Step::ShiftLeft(_) | Step::ShiftRight(_) => (&[Int], Int),
        };
        assert_eq!(operands, expected, "{step:?}");
        self.steps += usize::from(!matches!(step, Step::Bits | Step::FromBits));
        result
    }

    fn lookup(&mut self, _: &'static [f64], index: Type) -> Type {
        assert_eq!(index, Type::Int);
        self.lookups += 1;
        Type::Float
    }

    fn unless_rare(
        &mut self,
        is_usual: Type,
        usual: Type,
        _: extern "C" fn(f64, f64) -> f64,
        x: Type,
        y: Type,
    ) -> Type {
        assert_eq!([is_usual, usual, x, y], [Type::Mask, Type::Float, Type::Float, Type::Float]);
        Type::Float
    }
}

#[test]
fn expansions_are_well_typed_and_short() {
    let cost = |formula: Formula| {
        let mut checker = Checker::default();
        assert_eq!(formula.expand(&mut checker, &[Type::Float; 2]), Type::Float);
        (checker.steps, checker.lookups)
    };
    assert_eq!(UNARY.map(cost), [(23, 0), (23, 0), (27, 0), (27, 0), (28, 0), (22, 2)]);
    assert_eq!(cost(Pow), (78, 0));
}

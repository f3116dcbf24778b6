//! Kernels, their inputs, and the compiler's stages as separate steps.

use std::io;
use std::sync::Arc;

use criterion::Criterion;
use whisk::codegen::Executable;
use whisk::diagnostic::SourceId;
use whisk::ir::Program;
use whisk::lower::{Globals, Lowered, Settings, Tree, lower_statement};
use whisk::optimize::{Limits, RuleSet, Setup, optimize};
use whisk::runtime::threads::STACK_BYTES;
use whisk::runtime::{Array, Host, Kind};
use whisk::schedule::Plan;
use whisk::syntax::ast::Item;
use whisk::syntax::parse;

/// Each script defines functions and ends in one call, on the vectors `x` and `y` or the matrix `a`.
pub const KERNELS: &[(&str, &str)] = &[
    ("polynomial", "fn f(x, y) = ((3.0 * x + 2.0) * x - y) * x + 0.5 * y\nf(x, y)"),
    ("variance", "fn f(x) = mean((x - mean(x)) ^ 2)\nf(x)"),
    ("softmax", "fn f(x) {\ne = exp(x - max(x))\ne / sum(e)\n}\nf(x)"),
    ("stencil", "fn f(u) = [u[i - 1] - 2.0 * u[i] + u[i + 1] for i in 1..len(u) - 1]\nf(x)"),
    ("recurrence", "fn f(x) {\nfor i in 1..len(x) { x[i] = 0.9 * x[i - 1] + 0.1 * x[i] }\nx\n}\nf(x)"),
    ("matrix_product", "fn f(a) = a @ a\nf(a)"),
];

const VECTOR_LENGTH: usize = 1_000_000;
const MATRIX_SIDE: usize = 256;

/// Runs benchmarks inside a pool with deep stacks, as a session runs its work.
pub fn measure(benchmarks: impl FnOnce(&mut Criterion, &mut Compiler) + Send) {
    let pool = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build().unwrap();
    pool.install(|| {
        let mut criterion = Criterion::default().configure_from_args();
        benchmarks(&mut criterion, &mut Compiler::with_inputs());
        criterion.final_summary();
    });
}

pub struct Compiler {
    pub globals: Globals,
    rules: RuleSet,
    host: Arc<Host>,
}

impl Compiler {
    fn with_inputs() -> Compiler {
        let (mut globals, mut random) = (Globals::default(), fastrand::Rng::with_seed(1));
        let (vector, matrix) = (&[VECTOR_LENGTH][..], &[MATRIX_SIDE; 2][..]);
        for (name, extents) in [("x", vector), ("y", vector), ("a", matrix)] {
            let elements: Vec<f64> = (0..extents.iter().product()).map(|_: usize| random.f64()).collect();
            let array = Array::from_slice(Kind::Float, extents, &elements).unwrap();
            globals.variables.insert(name.into(), Ok(Tree::Leaf(array.into())));
        }
        Compiler { globals, rules: RuleSet::default(), host: Arc::new(Host::new(Box::new(io::sink()))) }
    }

    pub fn parse(&self, script: &str) -> Vec<Item> {
        parse(SourceId::default(), script).unwrap()
    }

    /// Defines a script's functions, and lowers its last statement.
    pub fn lower(&mut self, items: &[Item]) -> Lowered {
        for item in items {
            if let Item::Function(function) = item {
                self.globals.functions.insert(function.name.unwrap().name, function.clone());
            }
        }
        let Some(Item::Statement(call)) = items.last() else { panic!("the script must end in a call") };
        lower_statement(&self.globals, Settings::default(), call).unwrap()
    }

    pub fn optimize(&self, program: Program) -> Program {
        optimize(
            program,
            Setup { rules: &self.rules, limits: Limits::default(), host: &self.host },
            &mut Default::default(),
        )
        .unwrap()
        .0
    }

    pub fn generate(&self, plan: &Plan) -> Executable {
        Executable::new(plan, &self.host, None).unwrap()
    }
}

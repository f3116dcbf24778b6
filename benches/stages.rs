//! How long each stage of the compiler takes, and how optimization scales with a program's size.

mod support;

use std::fmt::Write;
use std::hint::black_box;

use criterion::{BatchSize, BenchmarkId, Criterion, SamplingMode, Throughput};
use support::{Compiler, KERNELS};
use whisk::ir::{Program, verify};
use whisk::schedule::schedule;

fn main() {
    support::measure(|criterion, compiler| {
        KERNELS.iter().for_each(|(name, script)| stages(criterion, compiler, name, script));
        scaling(criterion, compiler);
    });
}

fn stages(criterion: &mut Criterion, compiler: &mut Compiler, name: &str, script: &str) {
    let items = compiler.parse(script);
    let lowered = compiler.lower(&items).program;
    let optimized = compiler.optimize(lowered.clone());
    let plan = schedule(&optimized);

    let mut group = criterion.benchmark_group(name);
    group.bench_function("parse", |bencher| bencher.iter(|| compiler.parse(black_box(script))));
    group.bench_function("lower", |bencher| bencher.iter(|| compiler.lower(black_box(&items))));
    group.bench_function("verify", |bencher| bencher.iter(|| verify(black_box(&lowered))));
    group.bench_function("optimize", |bencher| {
        bencher.iter_batched(|| lowered.clone(), |program| compiler.optimize(program), BatchSize::SmallInput);
    });
    group.bench_function("schedule", |bencher| bencher.iter(|| schedule(black_box(&optimized))));
    group.bench_function("codegen", |bencher| bencher.iter(|| compiler.generate(black_box(&plan))));
}

/// The throughput is in nodes of the lowered program, so it stays level if the time is linear.
fn scaling(criterion: &mut Criterion, compiler: &mut Compiler) {
    let mut group = criterion.benchmark_group("saturate_and_extract");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for (flavour, keyword) in [("exact", "fn"), ("fast", "fast fn")] {
        for nodes in [1_000, 10_000] {
            let lowered = program_of_about(nodes, keyword, compiler);
            group.throughput(Throughput::Elements(size(&lowered) as u64));
            group.bench_function(BenchmarkId::new(flavour, nodes), |bencher| {
                let optimize = |program| compiler.optimize(program);
                bencher.iter_batched(|| lowered.clone(), optimize, BatchSize::LargeInput);
            });
        }
    }
}

fn program_of_about(nodes: usize, keyword: &str, compiler: &mut Compiler) -> Program {
    const TRIAL_STEPS: usize = 200;
    let mut lowered = |steps| compiler.lower(&compiler.parse(&generated(keyword, steps))).program;
    let steps = nodes * TRIAL_STEPS / size(&lowered(TRIAL_STEPS));
    let program = lowered(steps);
    assert!(size(&program).abs_diff(nodes) < nodes / 5, "{} nodes, not about {nodes}", size(&program));
    program
}

fn size(program: &Program) -> usize {
    program.functions.iter().map(|function| function.graph.len()).sum()
}

/// Int and float arithmetic with some waste for rules to find. Each step reads the one before, so that
/// nothing is dead, and an earlier one, so that work is shared.
fn generated(keyword: &str, steps: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let mut script = format!("{keyword} f(x0, k0) {{\n");
    for last in 0..steps {
        let (next, other) = (last + 1, random.usize(last.saturating_sub(20)..=last));
        let int = match random.u8(..4) {
            0 => format!("k{last} * 8 + k{other}"),
            1 => format!("(k{last} + 3) * k{other} - k{other}"),
            2 => format!("max(k{last}, k{other}) + 1"),
            _ => format!("xor(k{last} * 1, k{other} + 5)"),
        };
        let float = match random.u8(..4) {
            0 => format!("x{last} * x{other} + x{last} * 0.5"),
            1 => format!("x{last} / 4.0 - -x{other}"),
            2 => format!("sqrt(abs(-x{last})) * x{other}"),
            _ => format!("x{last} * 1.0 + float(k{other})"),
        };
        writeln!(script, "k{next} = {int}\nx{next} = {float}").unwrap();
    }
    script + &format!("(x{steps}, k{steps})\n}}\nf(x[0], len(x))")
}

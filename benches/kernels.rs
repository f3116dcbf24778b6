//! How long compiled kernels take to run, with the allocation of their results.

mod support;

use criterion::Criterion;
use support::{Compiler, KERNELS};
use whisk::lower::Lowered;
use whisk::runtime::Value;
use whisk::schedule::schedule;

fn main() {
    support::measure(kernels);
}

fn kernels(criterion: &mut Criterion, compiler: &mut Compiler) {
    let mut group = criterion.benchmark_group("run");
    for &(name, script) in KERNELS {
        let Lowered { program, inputs, .. } = compiler.lower(&compiler.parse(script));
        let code = compiler.generate(&schedule(&compiler.optimize(program)));
        let arguments: Vec<Value> =
            inputs.iter().flat_map(|input| input.values(&compiler.globals)).cloned().collect();
        group.bench_function(name, |bencher| bencher.iter(|| code.call(arguments.clone()).unwrap()));
    }
}

//! What a call from Rust adds to the work of the compiled code, which here is next to none.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use whisk::{Session, Type, Value, View};

fn calls(criterion: &mut Criterion) {
    let mut session = Session::new(Default::default(), std::io::sink()).unwrap();
    let mut group = criterion.benchmark_group("call");
    let (short, long) = (vec![1.0; 4], vec![1.0; 10_000_000]);
    let mut measure = |name: &str, function: &str, arguments: &[Value]| {
        let types: Vec<Type> = arguments.iter().map(Value::ty).collect();
        let function = session.function(function, &types).unwrap();
        group.bench_function(name, |bencher| bencher.iter(|| function.call(black_box(arguments)).unwrap()));
    };
    measure("scalars", "|x, y| x * y", &[2.0.into(), 3.0.into()]);
    measure("short_slices", "dot", &[(&short).into(), (&short).into()]);
    measure("four_slices", "|a, b, c, d| a[0] + b[1] + c[2] + d[3]", &vec![Value::from(&short); 4]);
    measure("long_slice", "|x| x[end - 1]", &[(&long).into()]);
    measure("array_result", "|x| 2.0 * x", &[(&short).into()]);
    let layer = vec![("w", View::new(&short, &[2, 2]).unwrap().into()), ("b", 1.0.into())];
    measure("record", "|p| p.w[1, 1] + p.b", &[Value::Record(layer)]);
}

criterion_group!(benches, calls);
criterion_main!(benches);

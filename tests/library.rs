//! Compiling functions and calling them from Rust.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use whisk::{Cause, Engine, Function, Mode, Options, Session, Type, Value, View};

const VECTOR: Type = Type::floats(1);

fn session_with(engine: Engine, script: &str) -> Session {
    let mut session = Session::new(Options { engine, ..Options::default() }, io::sink()).unwrap();
    session.run_text("test.wk", script, Mode::Keep).unwrap();
    session
}

/// The script's `f` in each engine. Their sessions are gone.
fn compiled(script: &str, types: &[Type]) -> [Function; 3] {
    [Engine::Optimized, Engine::Unoptimized, Engine::Interpreter]
        .map(|engine| session_with(engine, script).function("f", types).unwrap())
}

#[track_caller]
fn assert_gives(script: &str, arguments: &[Value], wanted: &str) {
    let types: Vec<Type> = arguments.iter().map(Value::ty).collect();
    for function in compiled(script, &types) {
        let result = function.call(arguments).unwrap();
        assert_eq!((result.to_string().as_str(), result.ty()), (wanted, function.result_type()));
    }
}

#[test]
fn every_type_goes_in_and_comes_back() {
    let matrix = View::new(&[1, 2, 3, 4, 5, 6], &[2, 3]).unwrap();
    let record = Value::Record(vec![("on", (&[true, false]).into()), ("name", "é".into())]);
    assert_gives(
        "fn f(a, b, c, m, r, t) = (t, r, transpose(m), not a, b + 1, c / 2)",
        &[true.into(), 1.into(), 1.0.into(), matrix.into(), record, Value::Tuple(vec![2.5.into()])],
        r#"((2.5,), (on = [true, false], name = "é"), [[1, 4], [2, 5], [3, 6]], false, 2, 0.5)"#,
    );
}

#[test]
fn one_function_serves_every_length_and_alignment() {
    let x: Vec<f64> = (0..400_000).map(f64::from).collect();
    let [function, ..] = compiled("fn f(x) = sum(2.0 * x)", &[VECTOR]);
    for part in [&x[..0], &x[1..2], &x[3..70], &x[5..]] {
        let total = function.call(&[part.into()]).unwrap().float().unwrap();
        assert_eq!(total, 2.0 * part.iter().sum::<f64>());
    }
}

#[test]
fn a_write_leaves_the_slice_alone() {
    let x = vec![1.0, 2.0, 3.0];
    assert_gives("fn f(x) { x[0] = 9.0; x }", &[(&x).into()], "[9.0, 2.0, 3.0]");
    assert_gives("fn f(x) = concat(x[..2], [7.0])", &[(&x).into()], "[1.0, 2.0, 7.0]");
    assert_gives("fn f(x) = sort(-x) + sort(x)", &[(&x).into()], "[-2.0, 0.0, 2.0]");
    assert_eq!(x, [1.0, 2.0, 3.0]);
}

#[test]
fn a_result_does_not_point_into_the_slice() {
    for function in compiled("fn f(x) = (x, x[1..], reverse(x), reshape(x, 1, 3))", &[VECTOR]) {
        let mut x = vec![1.0, 2.0, 3.0];
        let result = function.call(&[(&x).into()]).unwrap();
        x.fill(0.0);
        assert_eq!(result.to_string(), "([1.0, 2.0, 3.0], [2.0, 3.0], [3.0, 2.0, 1.0], [[1.0, 2.0, 3.0]])");
    }
}

#[test]
fn nothing_is_copied_on_the_way_in() {
    let x = [1.0, 2.0];
    assert_eq!(Value::from(&x).floats().unwrap().as_ptr(), x.as_ptr());
    let [identity, ..] = compiled("fn f(x) = x", &[VECTOR]);
    let first = identity.call(&[(&x).into()]).unwrap();
    let second = identity.call(std::slice::from_ref(&first)).unwrap();
    assert_eq!(first.floats().unwrap().as_ptr(), second.floats().unwrap().as_ptr());
}

#[test]
fn fields_go_by_name() {
    let ty = Type::record([("a", Type::INT), ("b", Type::INT)]);
    let [function, ..] = compiled("fn f(p) = p.a - p.b", &[ty]);
    let record = |first| Value::Record(vec![(first, 1.into()), ("a", 5.into())]);
    assert_eq!(function.call(&[record("b")]).unwrap().int().unwrap(), 4);
    assert_eq!(function.call(&[record("c")]).unwrap_err().cause, Cause::Usage);
}

#[test]
fn a_function_keeps_the_variables_that_it_was_compiled_with() {
    let mut session = session_with(Engine::Optimized, "k = 2.0\nfn f(x) = k * x + offsets[1]");
    session.set("offsets", &vec![0.0, 0.5]).unwrap();
    let [named, lambda] = ["f", "|x| f(x) + k"].map(|f| session.function(f, &[Type::FLOAT]).unwrap());
    session.run_text("later.wk", "k = 0.0\noffsets[1] = 0.0\nfn f(x) = x", Mode::Keep).unwrap();
    assert_eq!(named.call(&[3.0.into()]).unwrap().float().unwrap(), 6.5);
    assert_eq!(lambda.call(&[3.0.into()]).unwrap().float().unwrap(), 8.5);
    assert_eq!(session.get("(f(3), offsets)").unwrap().to_string(), "(3, [0.0, 0.0])");
}

#[test]
fn rules_shape_the_extracted_program() {
    let script =
        "fn mix(x) = xor(x, x << 32)\nrule twice(x: int): mix(mix(x)) => x\nfn f(n) = mix(mix(n)) + 1";
    let [function, ..] = compiled(script, &[Type::INT]);
    assert_eq!(function.program().trim(), "fn f(n: int) {\n    n + 1\n}");
    assert_eq!(function.report()["rules"]["twice"], 1);
}

#[test]
fn a_gradient_is_a_function_too() {
    let mut session = session_with(Engine::Optimized, "fn loss(p, x) = sum((p.w * x + p.b) ^ 2)");
    let p = Value::Record(vec![("w", (&[1.0, 2.0]).into()), ("b", 1.0.into())]);
    let function = session.function("value_and_grad(loss)", &[p.ty(), VECTOR]).unwrap();
    let result = function.call(&[p, (&[3.0, 1.0]).into()]).unwrap();
    let [loss, gradient] = result.tuple().unwrap();
    assert_eq!(loss.float().unwrap(), 25.0);
    assert_eq!(gradient.to_string(), "(w = [24.0, 6.0], b = 14.0)");
}

#[test]
fn misuse_is_an_error() {
    let mut session = session_with(Engine::Optimized, "fn f(x) = x\nn = 1");
    let function = session.function("f", &[VECTOR]).unwrap();
    let twins = Value::Record(vec![("a", 1.into()), ("a", 2.into())]);
    let errors = [
        (function.call(&[]).err(), "`f` was compiled for (x: float[]), but it is given ()"),
        (function.call(&[(&[1, 2]).into()]).err(), "but it is given (int[])"),
        (function.call(&[(&[1.0]).into()]).unwrap().ints().err(), "float[], not an array of ints"),
        (session.function("f", &[Type::floats(9)]).err(), "at most 8 axes"),
        (session.function("f", &[]).err(), "`f` takes 1 argument, not 0"),
        (session.function("n", &[]).err(), "only a function can be called"),
        (session.function("g", &[]).err(), "`g` is not defined"),
        (session.get("f").err(), "has no value in Rust"),
        (session.set("no name", 1).err(), "cannot name a variable"),
        (session.set("p", twins).err(), "two fields of one name"),
        (View::new(&[1.0; 5], &[2, 3]).err(), "5 elements cannot take the shape (2, 3)"),
        (View::new::<f64>(&[], &[0, usize::MAX, 2]).err(), "cannot take the shape"),
    ];
    for (error, phrase) in errors {
        let message = error.expect(phrase).to_string();
        assert!(message.contains(phrase), "no `{phrase}` in `{message}`");
    }
}

#[test]
fn threads_share_a_function_and_keep_their_own_errors() {
    let [function, ..] = &compiled("fn f(x, i) = sum(x) + x[i]", &[VECTOR, Type::INT]);
    std::thread::scope(|scope| {
        for length in [1, 10, 1000, 300_000] {
            scope.spawn(move || {
                let x = vec![1.0; length];
                for _ in 0..50 {
                    let error = function.call(&[(&x).into(), (-1).into()]).unwrap_err();
                    assert!(error.message.ends_with(&format!("extent {length}")), "{error}");
                    let total = function.call(&[(&x).into(), 0.into()]).unwrap();
                    assert_eq!(total.float().unwrap(), length as f64 + 1.0);
                }
            });
        }
    });
}

/// A writer that shows only what was flushed.
#[derive(Clone, Default)]
struct Flushed(Vec<u8>, Arc<Mutex<Vec<u8>>>);

impl Write for Flushed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.lock().unwrap().append(&mut self.0);
        Ok(())
    }
}

#[test]
fn deep_recursion_needs_no_deep_stack_of_the_caller_and_prints_once() {
    let output = Flushed::default();
    let mut session = Session::new(Options::default(), output.clone()).unwrap();
    let script = "fn depth(n) = if n == 0 { 0 } else { 1 + depth(n - 1) }\nfn loud(n) { print(n); depth(n) }";
    session.run_text("test.wk", script, Mode::Keep).unwrap();
    let functions = ["depth", "loud"].map(|name| session.function(name, &[Type::INT]).unwrap());
    let calls = move || functions.map(|function| function.call(&[100_000.into()]).unwrap().int().unwrap());
    let depths = std::thread::Builder::new().stack_size(128 << 10).spawn(calls).unwrap().join().unwrap();
    assert_eq!(depths, [100_000; 2]);
    assert_eq!(*output.1.lock().unwrap(), b"100000\n");
}

#[test]
fn another_thread_can_stop_a_call() {
    let script = "fn f(n) { s = 0; for i in 0..n { s = (3 * s + i) % 1001 }; s }";
    let mut session = session_with(Engine::Optimized, script);
    let (function, interrupter) = (session.function("f", &[Type::INT]).unwrap(), session.interrupter());
    std::thread::scope(|scope| {
        scope.spawn(|| interrupter.interrupt());
        assert_eq!(function.call(&[i64::MAX.into()]).unwrap_err().cause, Cause::Interrupted);
    });
    interrupter.clear();
    assert_eq!(function.call(&[3.into()]).unwrap().int().unwrap(), 5);
}

#[test]
fn an_override_is_needed_by_one_script_only() {
    let mut session = session_with(Engine::Optimized, "");
    session.override_param("n", "5");
    session.run_text("first.wk", "param n = 1", Mode::Keep).unwrap();
    session.run_text("second.wk", "m = 2 * n", Mode::Keep).unwrap();
    assert_eq!(session.get("m").unwrap().int().unwrap(), 10);
}

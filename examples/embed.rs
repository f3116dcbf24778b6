//! Whisk inside a Rust program. The user gives a formula in `x`; the program compiles it once, and its
//! own threads call it on slices of their own data to integrate it from 0 to 1.
//!
//! ```text
//! cargo run --example embed
//! cargo run --example embed -- 'sqrt(1 - x ^ 2)'
//! ```

use std::process::ExitCode;
use std::{env, io, thread};

use whisk::{Function, Mode, Options, Result, Session, Type};

/// Its integral is π.
const FORMULA: &str = "4 / (1 + x ^ 2)";
const POINTS: usize = 1_000_000;
const THREADS: usize = 4;

fn main() -> Result<ExitCode> {
    let formula = env::args().nth(1).unwrap_or(FORMULA.into());
    let mut session = Session::new(Options::default(), io::stdout())?;
    let outcome = compile(&mut session, &formula).and_then(|total| Ok((integrate(&total)?, total)));
    match outcome {
        Ok((integral, total)) => {
            println!("{}\nthe integral is {integral:.10}", total.program());
            Ok(ExitCode::SUCCESS)
        }
        Err(error) => {
            let place = error.span.map(|span| format!("{}: ", session.sources().place(span)));
            eprintln!("{}{error}", place.unwrap_or_default());
            Ok(ExitCode::FAILURE)
        }
    }
}

fn compile(session: &mut Session, formula: &str) -> Result<Function> {
    session.run_text("formula", &format!("fn f(x) = {formula}"), Mode::Keep)?;
    session.function("|points| sum(float(f(x)) for x in points)", &[Type::floats(1)])
}

/// By the midpoint rule. No thread's share of the points is copied.
fn integrate(total: &Function) -> Result<f64> {
    let points: Vec<f64> = (0..POINTS).map(|k| (k as f64 + 0.5) / POINTS as f64).collect();
    thread::scope(|scope| {
        let shares = points.chunks(POINTS / THREADS);
        let threads: Vec<_> =
            shares.map(|share| scope.spawn(|| total.call(&[share.into()])?.float())).collect();
        let sum: Result<f64> = threads.into_iter().map(|thread| thread.join().expect("no panic")).sum();
        Ok(sum? / POINTS as f64)
    })
}

#[test]
fn the_integral_is_pi() -> Result<()> {
    let total = compile(&mut Session::new(Options::default(), io::sink())?, FORMULA)?;
    assert!((integrate(&total)? - std::f64::consts::PI).abs() < 1e-10);
    Ok(())
}

//! Compares every way of running a program on generated ones.
//!
//! `WHISK_PROGRAMS` says how many, and `WHISK_SEED` where to start.

mod derivatives;
mod general;
mod generator;
#[path = "../support/mod.rs"]
mod support;

use generator::Program;
use support::Captured;
use whisk::diagnostic::Cause;
use whisk::runtime::Width;
use whisk::session::{Engine, Options, Stage};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn every_engine_agrees_with_the_interpreter() {
    let (first, count) = (setting("WHISK_SEED", 0), setting("WHISK_PROGRAMS", 150));
    let at_width = |width| Captured::with(Options { width: Some(width), ..Options::default() });
    let mut engines = Engines {
        all: [Engine::Interpreter, Engine::Unoptimized, Engine::Optimized].map(Captured::new),
        narrower: Width::available().filter(|&width| width < Width::widest()).map(at_width).collect(),
        successes: 0,
    };
    for seed in first..first + count {
        let (mut program, arguments) = (Program::new(&general::GRAMMAR, seed), general::arguments(seed));
        if engines.disagreement(&program.to_string(), &arguments).is_some() {
            program.shrink(|smaller| engines.disagreement(&smaller.to_string(), &arguments).is_some());
            panic!(
                "seed {seed}: {}\n{program}\nprint(f({arguments}))",
                engines.disagreement(&program.to_string(), &arguments).unwrap()
            );
        }
    }
    assert!(engines.successes >= count / 3, "only {} programs ran to their end", engines.successes);
}

struct Engines {
    all: [Captured; 3],
    narrower: Vec<Captured>,
    successes: u64,
}

impl Engines {
    fn disagreement(&mut self, function: &str, arguments: &str) -> Option<String> {
        let script = format!(
            "{function}\nargs = ({arguments})\n(a, b, m, x, n, k) = args\nprint(f(a, b, m, x, n, k))"
        );
        let [reference, unoptimized, optimized] = self.all.each_mut().map(|engine| engine.run(&script));
        if let Some(error) = [&reference, &unoptimized, &optimized]
            .iter()
            .find_map(|run| run.1.as_ref().err().filter(|e| e.cause == Cause::Internal))
        {
            return Some(error.to_string());
        }
        if (&unoptimized.0, unoptimized.1.is_ok()) != (&reference.0, reference.1.is_ok()) {
            return Some(format!("the interpreter gives {reference:?}, but -O0 gives {unoptimized:?}"));
        }
        // Optimization may drop an error with a value that is not needed, and so get further.
        let agrees = if reference.1.is_ok() {
            optimized.1.is_ok() && optimized.0 == reference.0
        } else {
            optimized.0.starts_with(&reference.0)
        };
        if !agrees {
            return Some(format!(
                "the interpreter gives {reference:?}, but optimization gives {optimized:?}"
            ));
        }
        let differs =
            |run: &(String, _)| run.0 != optimized.0 || Result::is_ok(&run.1) != optimized.1.is_ok();
        if let Some(narrow) = self.narrower.iter_mut().map(|engine| engine.run(&script)).find(differs) {
            return Some(format!("the widest vectors give {optimized:?}, but narrower ones give {narrow:?}"));
        }
        reference.1.ok()?;
        self.successes += 1;
        let shown = self.all[2].session.show("f(a, b, m, x, n, k)", Stage::Opt).unwrap();
        let pasted = self.all[0].run(&format!("{shown}\nprint(f(a, b, m, x, n, k))"));
        (pasted.0 != reference.0)
            .then(|| format!("the interpreter gives {:?}, but {pasted:?} for\n{shown}", reference.0))
    }
}

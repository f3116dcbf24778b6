//! An analysis of one's own, written against the library: it outlines the loops that a call compiles
//! to, before and after optimization, and finds the deepest nest.
//!
//! ```text
//! cargo run --example loop_depth
//! cargo run --example loop_depth -- examples/nbody.wk 'energy(start)'
//! ```

use std::{env, io};

use whisk::schedule::{Loop, Visitor, walk_loop};
use whisk::{Engine, Error, Mode, Options, Result, Session};

const SCRIPT: &str = "fn distances(points, centre) = [sqrt(sum((p - centre) ^ 2)) for p in points]";
const CALL: &str = "distances(rand(100, 3, seed = 1), zeros(3))";

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    for engine in [Engine::Unoptimized, Engine::Optimized] {
        let mut session = Session::new(Options { engine, ..Options::default() }, io::sink())?;
        let call = match arguments.as_slice() {
            [] => session.run_text("example", SCRIPT, Mode::Keep).map(|()| CALL)?,
            [file, call] => session.run_file(file.as_ref(), Mode::Keep).map(|()| call.as_str())?,
            _ => return Err(Error::new("give a script and a call, or nothing")),
        };
        let function = session.inspect(call)?;
        let mut outline = Outline::default();
        function.compiled().plan.procedures.iter().for_each(|procedure| outline.block(&procedure.body));
        println!("{engine:?}: {} loops, nested {} deep", outline.lines.len(), outline.deepest);
        outline.lines.iter().for_each(|line| println!("{line}"));
    }
    Ok(())
}

#[derive(Default)]
struct Outline {
    depth: usize,
    deepest: usize,
    lines: Vec<String>,
}

/// Only loops matter here. The trait's defaults walk through everything else.
impl Visitor for Outline {
    fn any_loop(&mut self, repeat: &Loop) {
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        let vectors = if repeat.on_vectors { ", on vectors" } else { "" };
        let threads = if repeat.on_threads { ", on threads" } else { "" };
        self.lines.push(format!("{}loop{vectors}{threads}", "  ".repeat(self.depth)));
        walk_loop(self, repeat);
        self.depth -= 1;
    }
}

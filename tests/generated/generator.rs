//! Writes well-typed programs from the templates of a grammar, and shrinks them.

use std::fmt;

use fastrand::Rng;

/// In a template a capital letter stands for a term of its kind, `J` for an index below `n`, `R` for a range of
/// those, and `#` for a new loop variable. There must be a kind `B`, of bools.
pub struct Grammar {
    pub helpers: &'static str,
    pub parameters: &'static str,
    pub prologue: &'static str,
    /// The variables that a program may return, and those that it always does.
    pub results: (Choices, &'static str),
    pub statements: Choices,
    /// Letters that stand for one variable throughout a template.
    pub targets: &'static [(char, Choices)],
    pub words: &'static [(char, Choices)],
    pub terms: &'static [(char, Terms)],
}

type Choices = &'static [&'static str];

/// How many of the templates, which come first, nest nothing.
pub type Terms = (usize, Choices);

const RANGES: &[&str] = &[
    "0..n",
    "0..n",
    "0..n",
    "1..n",
    "0..n - 1",
    "0..J",
    "J..n",
    "n - 1..=0 by -1",
    "0..n by 2",
    "0..min(k, n)",
    "0..min(3, n)",
];

#[derive(Clone)]
enum Statement {
    Simple(String),
    /// Its header, its blocks, and what ends each.
    Compound(String, Vec<Vec<Statement>>, String),
}

#[derive(Clone)]
pub struct Program {
    grammar: &'static Grammar,
    statements: Vec<Statement>,
    results: Vec<&'static str>,
}

impl Program {
    pub fn new(grammar: &'static Grammar, seed: u64) -> Program {
        let mut writer =
            Writer { grammar, random: Rng::with_seed(seed), indices: vec![], names: 0, in_loop: false };
        let results = grammar.results.0.iter().copied().filter(|_| writer.random.u8(..3) > 0).collect();
        Program { grammar, statements: writer.block(3, 5), results }
    }

    pub fn results(&self) -> &[&'static str] {
        &self.results
    }

    /// Removes each statement without which the program still `fails`.
    pub fn shrink(&mut self, mut fails: impl FnMut(&Program) -> bool) {
        let mut position = 0;
        loop {
            let mut smaller = self.clone();
            if !remove(&mut smaller.statements, &mut position.clone()) {
                return;
            }
            if fails(&smaller) { *self = smaller } else { position += 1 }
        }
    }
}

/// Removes the statement that comes after `skipped` others, at any depth, and tells whether there is one.
fn remove(block: &mut Vec<Statement>, skipped: &mut usize) -> bool {
    for position in 0..block.len() {
        if *skipped == 0 {
            block.remove(position);
            return true;
        }
        *skipped -= 1;
        if let Statement::Compound(_, blocks, _) = &mut block[position]
            && blocks.iter_mut().any(|block| remove(block, skipped))
        {
            return true;
        }
    }
    false
}

struct Writer {
    grammar: &'static Grammar,
    random: Rng,
    /// The loop variables in scope, each of which is within `0..n`.
    indices: Vec<String>,
    names: u32,
    in_loop: bool,
}

impl Writer {
    fn block(&mut self, depth: u32, most: usize) -> Vec<Statement> {
        (0..self.random.usize(1..=most)).map(|_| self.statement(depth)).collect()
    }

    fn statement(&mut self, depth: u32) -> Statement {
        match self.random.u8(..if depth > 0 { 12 } else { 6 }) {
            0 if self.in_loop => {
                let leave = self.pick(&["if B { break }", "if B { continue }", "if B { return @ }"]);
                Statement::Simple(self.expand(leave, 1))
            }
            0..6 => {
                let (template, depth) = (self.pick(self.grammar.statements), self.random.u32(1..4));
                Statement::Simple(self.expand(template, depth))
            }
            6 | 7 => Statement::Compound(
                self.expand("if B", 2),
                (0..self.random.u8(1..3)).map(|_| self.block(depth - 1, 2)).collect(),
                String::new(),
            ),
            kind => self.repetition(kind == 8, depth),
        }
    }

    fn repetition(&mut self, is_while: bool, depth: u32) -> Statement {
        let (range, index) = (self.expand("R", 0), self.fresh());
        self.indices.push(index.clone());
        // A `continue` would skip the counter's step.
        let was_in_loop = std::mem::replace(&mut self.in_loop, !is_while);
        let body = vec![self.block(depth - 1, 3)];
        self.in_loop = was_in_loop;
        self.indices.pop();
        match is_while {
            true => {
                Statement::Compound(format!("{index} = 0; while {index} < n"), body, format!("{index} += 1"))
            }
            false => Statement::Compound(format!("for {index} in {range}"), body, String::new()),
        }
    }

    fn fresh(&mut self) -> String {
        self.names += 1;
        format!("i{}", self.names)
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    /// Every `#` of a sum stands for one index.
    fn expand(&mut self, template: &str, depth: u32) -> String {
        let outer = self.indices.len();
        let range = self.pick(RANGES).replace('J', &self.term('J', 0));
        let ranges = template.replace('R', &range);
        let mut text = self
            .grammar
            .targets
            .iter()
            .fold(ranges, |text, &(letter, names)| text.replace(letter, self.pick(names)));
        while let Some(position) = text.find("# in") {
            let index = self.fresh();
            text = text[..=position].replace('#', &index) + &text[position + 1..];
            self.indices.push(index);
        }
        let expanded = text.chars().map(|letter| self.term(letter, depth)).collect();
        self.indices.truncate(outer);
        expanded
    }

    /// Inner loops' indices are the likelier.
    fn index(&mut self) -> String {
        match self.indices.len() {
            0 => self.pick(&["0", "(n - 1)", "(n // 2)"]).into(),
            open => self.indices[self.random.usize(..open).max(self.random.usize(..open))].clone(),
        }
    }

    fn term(&mut self, letter: char, depth: u32) -> String {
        if letter == 'J' {
            return self.index();
        }
        if let Some(&(_, words)) = self.grammar.words.iter().find(|kind| kind.0 == letter) {
            return self.pick(words).into();
        }
        let Some(&(_, (plain, templates))) = self.grammar.terms.iter().find(|kind| kind.0 == letter) else {
            return letter.into();
        };
        let is_plain = depth == 0 || self.indices.len() >= 3 || self.random.u8(..5) == 0;
        let template = self.pick(if is_plain { &templates[..plain] } else { templates });
        self.expand(template, depth.saturating_sub(1))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Grammar { helpers, parameters, prologue, results: (_, always), .. } = self.grammar;
        let results =
            format!("({}{always})", self.results.iter().map(|name| format!("{name}, ")).collect::<String>());
        write!(
            f,
            "{helpers}\nfn f({parameters}) {{\n{prologue}\n{}{results}\n}}",
            lines(&self.statements).replace("return @", &format!("return {results}"))
        )
    }
}

fn lines(block: &[Statement]) -> String {
    let line = |statement: &Statement| match statement {
        Statement::Simple(text) => format!("{text}\n"),
        Statement::Compound(header, blocks, end) => {
            format!(
                "{header} {}\n",
                blocks
                    .iter()
                    .map(|block| format!("{{\n{}{end}}}", lines(block)))
                    .collect::<Vec<_>>()
                    .join(" else ")
            )
        }
    };
    block.iter().map(line).collect()
}

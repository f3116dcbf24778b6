//! Rules: the built-in ones in `rules/`, and those that users define.

mod build;
mod matcher;
mod native;
mod pattern;
mod tester;

use std::sync::{Arc, LazyLock, OnceLock};

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::diagnostic::{Error, Result, SourceId, Sources, Span};
use crate::lower::Globals;
use crate::runtime::Host;
use crate::syntax::ast::{self, Item, Name};
use crate::syntax::names::Names;

pub use build::Builder;
pub use matcher::{Match, Objection, matches, near_matches, objections};
pub use native::Native;
pub use pattern::{Head, Rewrite, claim_typings};
pub use tester::counterexample;

macro_rules! topics {
    ($($topic:literal),*) => { &[$(($topic, include_str!(concat!("../../../rules/", $topic, ".rules")))),*] };
}

/// The stem and text of each built-in file.
const TOPICS: &[(&str, &str)] = topics!(
    "constants",
    "arithmetic",
    "strength",
    "bits",
    "compare",
    "ranges",
    "floats",
    "fast",
    "phi",
    "fusion",
    "loops",
    "linalg",
    "adjoint"
);

static BUILT_IN: LazyLock<Vec<Arc<Rule>>> = LazyLock::new(|| {
    let in_file = |&(topic, text): &(&'static str, &'static str)| {
        let items = crate::syntax::parse(SourceId::BUILT_IN, text)
            .unwrap_or_else(|error| panic!("{topic}.rules: {error}"));
        items.into_iter().map(move |item| {
            let Item::Rule(syntax) = item else { panic!("{topic}.rules holds only rules") };
            Arc::new(Rule { syntax, topic: Some(topic), rewrites: OnceLock::new() })
        })
    };
    TOPICS.iter().flat_map(in_file).collect()
});

pub struct Rule {
    syntax: Arc<ast::Rule>,
    /// The stem of its file, if it is built in.
    pub topic: Option<&'static str>,
    /// A built-in rule is compiled when a program first has something that it could match.
    rewrites: OnceLock<Vec<Rewrite>>,
}

impl Rule {
    /// Checks and tests a user's rule.
    fn new(syntax: &Arc<ast::Rule>, functions: &Globals, host: &Host) -> Result<Rule> {
        let Some(equation) = &syntax.equation else {
            return Err(Error::at(syntax.span, "a rule needs its variables and sides")
                .with_help("write `rule name(x): left => right`"));
        };
        let (rewrites, typings) = pattern::compile(equation, functions)?;
        tester::test(syntax, equation, &typings, functions, host)?;
        Ok(Rule { syntax: syntax.clone(), topic: None, rewrites: rewrites.into() })
    }

    pub fn name(&self) -> Name {
        self.syntax.name.name
    }

    pub fn is_fast(&self) -> bool {
        self.syntax.fast
    }

    /// The name of the variable at a position.
    pub fn variable(&self, position: usize) -> Name {
        self.syntax.equation.as_ref().expect("it has variables").variables[position].name.name
    }

    /// Where it is written, which says nothing if it is built in.
    pub fn span(&self) -> Span {
        self.syntax.span
    }

    /// The Rust that matches it, if no pattern can.
    pub fn native(&self) -> Option<Native> {
        self.syntax
            .equation
            .is_none()
            .then(|| Native::named(self.name().as_str()).expect("a bare rule is matched in Rust"))
    }

    /// One for each direction and each list of types that its variables can have.
    pub fn rewrites(&self) -> &[Rewrite] {
        self.rewrites.get_or_init(|| {
            let compile = |equation| {
                pattern::compile(equation, &Globals::default())
                    .unwrap_or_else(|error| panic!("{}: {error}", self.name()))
                    .0
            };
            self.syntax.equation.as_ref().map_or(vec![], compile)
        })
    }

    /// What its left sides can have at the top, found without compiling it if that can be done.
    pub fn heads(&self) -> Vec<Head> {
        let sides = |equation: &ast::Equation| {
            [Head::of_syntax(&equation.left)]
                .into_iter()
                .chain(equation.both_ways.then(|| Head::of_syntax(&equation.right)))
                .collect()
        };
        let written: Option<Vec<Head>> =
            self.syntax.equation.as_ref().filter(|_| self.topic.is_some()).and_then(sides);
        let mut heads =
            written.unwrap_or_else(|| self.rewrites().iter().map(|rewrite| rewrite.head).collect());
        let mut seen = FxHashSet::default();
        heads.retain(|&head| seen.insert(head));
        heads
    }

    /// Puts it through the tester that users' rules must pass.
    pub fn test(&self) -> Result<()> {
        let host = Host::new(Box::new(std::io::sink()));
        self.syntax
            .equation
            .as_ref()
            .map_or(Ok(()), |_| Rule::new(&self.syntax, &Globals::default(), &host).map(drop))
    }

    /// The rule as it is written.
    pub fn text<'a>(&self, sources: &'a Sources) -> &'a str {
        let built_in = TOPICS.iter().find(|(topic, _)| Some(*topic) == self.topic).map(|(_, text)| *text);
        &built_in.unwrap_or_else(|| &sources.get(self.syntax.span.source).text)[self.syntax.span.range()]
    }

    pub fn documentation(&self, sources: &Sources) -> String {
        self.syntax
            .description
            .lines()
            .map(|line| format!("# {line}\n"))
            .chain([self.text(sources).into()])
            .collect()
    }

    /// Whether it mentions a function, directly or through others.
    fn reaches(&self, function: Name, globals: &Globals) -> bool {
        let sides =
            self.syntax.equation.iter().flat_map(|equation| {
                [&equation.left, &equation.right].into_iter().chain(&equation.condition)
            });
        let (mut pending, mut seen): (Vec<_>, _) =
            (sides.flat_map(|side| Names::of(side).read).collect(), FxHashSet::default());
        while let Some(ident) = pending.pop() {
            if let Some(called) = globals.functions.get(&ident.name).filter(|_| seen.insert(ident.name)) {
                pending.extend(Names::of_function(called).read);
            }
        }
        seen.contains(&function)
    }
}

/// The rules of a session. A user's rule replaces a built-in one of its name.
#[derive(Clone, Default)]
pub struct RuleSet {
    own: IndexMap<Name, Arc<Rule>, FxBuildHasher>,
    /// For a rule or a topic, whether it is on, in the order in which that was said.
    switches: IndexMap<Name, bool, FxBuildHasher>,
    watched: Vec<Name>,
    active: OnceLock<Active>,
}

/// The rules that are on, arranged for searching.
#[derive(Clone, Default)]
pub struct Active {
    by_head: FxHashMap<Head, Vec<Arc<Rule>>>,
    natives: Vec<Native>,
    pub own: Vec<Arc<Rule>>,
}

impl Active {
    pub fn has(&self, native: Native) -> bool {
        self.natives.contains(&native)
    }

    /// Leaves the fast rules uncompiled for a program that they could not match.
    pub fn with_head(&self, head: Head, may_be_fast: bool) -> impl Iterator<Item = (&Rule, &Rewrite)> {
        let rules =
            self.by_head.get(&head).into_iter().flatten().filter(move |rule| may_be_fast || !rule.is_fast());
        rules.flat_map(move |rule| {
            rule.rewrites()
                .iter()
                .filter(move |rewrite| rewrite.head == head)
                .map(move |rewrite| (&**rule, rewrite))
        })
    }
}

impl RuleSet {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.own.values().chain(BUILT_IN.iter().filter(|rule| !self.own.contains_key(&rule.name())))
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Rule>> {
        self.iter().find(|rule| rule.name().as_str() == name)
    }

    /// Whether the user has defined the rule of this name.
    pub fn is_own(&self, name: Name) -> bool {
        self.own.contains_key(&name)
    }

    pub fn is_on(&self, rule: &Rule) -> bool {
        let concerns = |name: Name| name == rule.name() || Some(name.as_str()) == rule.topic;
        self.switches.iter().rev().find(|(name, _)| concerns(**name)).is_none_or(|(_, &on)| on)
    }

    /// The names that would switch off just what is off: a file's if all its rules are, and else theirs.
    pub fn switched_off(&self) -> impl Iterator<Item = &'static str> {
        let is_all_off =
            |topic: &&str| self.iter().all(|rule| rule.topic != Some(topic) || !self.is_on(rule));
        let off = self.iter().filter(|rule| !self.is_on(rule));
        off.map(move |rule| rule.topic.filter(is_all_off).unwrap_or(rule.name().as_str())).unique()
    }

    pub fn switch(&mut self, name: &str, on: bool) {
        self.switches.shift_remove(&Name::from(name));
        self.switches.insert(name.into(), on);
        self.refresh();
    }

    /// Adds all of these rules, or none if one is refused.
    pub fn define(&mut self, rules: &[Arc<ast::Rule>], globals: &Globals, host: &Host) -> Result<()> {
        let functions = without_variables(globals);
        let rules: Vec<Rule> =
            rules.iter().map(|syntax| Rule::new(syntax, &functions, host)).collect::<Result<_>>()?;
        self.own.extend(rules.into_iter().map(|rule| (rule.name(), Arc::new(rule))));
        self.refresh();
        Ok(())
    }

    /// Checks the rules about a function again, now that it has changed. Returns a warning for each that
    /// is dropped.
    pub fn recheck(&mut self, function: Name, globals: &Globals, host: &Host) -> Vec<Error> {
        let mut warnings = vec![];
        self.own.retain(|name, rule| {
            let renewed = rule
                .reaches(function, globals)
                .then(|| Rule::new(&rule.syntax, &without_variables(globals), host));
            let Some(renewed) = renewed else { return true };
            let dropped = |why| {
                Error::at(
                    rule.syntax.name.span,
                    format!("rule `{name}` is dropped, now that `{function}` has changed: {why}"),
                )
            };
            renewed
                .map_err(dropped)
                .map(|renewed| *rule = Arc::new(renewed))
                .map_err(|warning| warnings.push(warning))
                .is_ok()
        });
        self.refresh();
        warnings
    }

    /// The functions whose calls some rule matches.
    pub fn watched(&self) -> &[Name] {
        &self.watched
    }

    fn refresh(&mut self) {
        let on = self.own.values().filter(|rule| self.is_on(rule));
        self.watched = on.flat_map(|rule| rule.rewrites()).flat_map(Rewrite::functions).collect();
        self.active = OnceLock::new();
    }

    pub fn active(&self) -> &Active {
        self.active.get_or_init(|| {
            let mut active = Active::default();
            for rule in self.iter().filter(|rule| self.is_on(rule)) {
                active.natives.extend(rule.native());
                active.own.extend(rule.topic.is_none().then(|| rule.clone()));
                rule.heads()
                    .into_iter()
                    .for_each(|head| active.by_head.entry(head).or_default().push(rule.clone()));
            }
            active
        })
    }
}

/// A rule must hold whatever the top-level variables become, so it may not read them.
fn without_variables(globals: &Globals) -> Globals {
    let refusal = |name: Name| {
        Error::new(format!("a rule cannot depend on the top-level variable `{name}`, which may change"))
    };
    Globals {
        variables: globals.variables.keys().map(|&name| (name, Err(refusal(name)))).collect(),
        ..globals.clone()
    }
}

use crate::{diagnostic::*, ir::Program, lower::Globals, runtime::Host, syntax::ast::{self, Name}};
#[derive(Default)] pub struct Report { pub fired: indexmap::IndexMap<Name, usize>, pub cost_before: f64, pub cost_after: f64, pub enodes: usize, pub iterations: usize, pub stop: u8 }
impl Report { pub fn unoptimized(p: Program) -> (Program, Report) { (p, Report::default()) } }
pub fn optimize(p: Program, _: &RuleSet, _: &Host) -> Result<(Program, Report)> { Ok(Report::unoptimized(p)) }
pub struct Rule { pub topic: Option<&'static str> }
impl Rule { pub fn name(&self) -> Name { "".into() } pub fn text(&self, _: &Sources) -> String { "".into() } pub fn documentation(&self, _: &Sources) -> String { "".into() } }
#[derive(Default)] pub struct RuleSet;
impl RuleSet { pub fn switch(&mut self, _: &str, _: bool) {} pub fn watched(&self) -> &[Name] { &[] } pub fn get(&self, _: &str) -> Option<&Rule> { None } pub fn is_on(&self, _: &Rule) -> bool { true } pub fn iter(&self) -> impl Iterator<Item=&Rule> { [].iter() }
pub fn define(&mut self, _: &[std::sync::Arc<ast::Rule>], _: &Globals, _: &Host) -> Result<()> { Ok(()) } pub fn recheck(&mut self, _: Name, _: &Globals, _: &Host) -> Vec<Error> { vec![] } }

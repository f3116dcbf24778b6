//! Deciding whether two expressions are equal, with the rules that the optimizer has.
//!
//! First both go into one e-graph, which gives the shortest chain if local rules are enough. Failing that,
//! each is optimized on its own, with the rules about loops and branches, and the results meet in the same way.

use egg::Language;

use super::context::Phase;
use super::trace::{History, Link, Observer, Outcome, Round};
use super::{Optimizer, Report, Rewriter, RuleSet, Setup, Stop, add_callees};
use crate::diagnostic::Result;
use crate::ir::{Cycles, Function, Graph, Id, Op, Program, prune};

/// The links of one round, in the terms of that round.
pub struct Leg {
    pub round: Round,
    pub links: Vec<Link>,
}

/// A chain from the first result of a program to the second, or why the search for one ended.
pub fn prove(mut program: Program, setup: Setup) -> Result<Result<Vec<Leg>, Stop>> {
    let first_callees = add_callees(&mut program, setup.rules.active());
    let optimizer = Optimizer::new(setup, &first_callees, &program.functions);
    let [left, right] = [0, 1].map(|slot| only_result(program.function(Program::ENTRY), slot));
    let direct_stop = match optimizer.meet([&left, &right], setup.rules)? {
        Ok(leg) => return Ok(Ok(vec![leg])),
        Err(stop) => stop,
    };
    let mut report = Report::default();
    let (left, mut legs) = optimizer.simplified(&left, &mut report, setup.rules)?;
    let (right, way_back) = optimizer.simplified(&right, &mut report, setup.rules)?;
    Ok(match optimizer.meet([&left, &right], setup.rules)? {
        Ok(middle) => {
            legs.push(middle);
            legs.extend(way_back.into_iter().rev().map(Leg::reversed));
            Ok(legs)
        }
        Err(stop) => Err(stop.max(direct_stop).max(report.stop)),
    })
}

impl Leg {
    fn reversed(mut self) -> Leg {
        self.links.reverse();
        for link in &mut self.links {
            link.sides.reverse();
            link.is_reversed ^= true;
        }
        self
    }
}

impl Optimizer<'_> {
    fn simplified(
        &self,
        side: &Function,
        report: &mut Report,
        rules: &RuleSet,
    ) -> Result<(Function, Vec<Leg>)> {
        let mut observer = Observer { history: Some(History::default()), profile: None };
        let best = self.function(side, report, &mut observer)?;
        let rounds = observer.history.into_iter().flat_map(|history| history.rounds);
        Ok((best, rounds.map(|mut round| Leg { links: round.links(rules), round }).collect()))
    }

    fn meet(&self, sides: [&Function; 2], rules: &RuleSet) -> Result<Result<Leg, Stop>> {
        let mut graph = Graph::default();
        let values = sides.map(|side| value_without_checks(side, &mut graph));
        let root = graph.add(Op::Bundle, values);
        let both =
            Function { graph, root, parameters: sides[0].parameters.clone(), results: vec![], ..*sides[0] };
        let (mut report, mut observer) =
            (Report::default(), Observer { history: Some(History::default()), profile: None });
        let mut rewriter = Rewriter::new(self, &both, &mut report, &mut observer);
        let stop = rewriter.saturate()?;
        rewriter.file(&both, Phase::AsWritten, stop, Outcome::default(), Default::default());
        let mut round = observer.history.and_then(|mut history| history.rounds.pop()).expect("just filed");
        let ends = [0, 1].map(|side| round.terms()[round.source()].args[side]);
        let links = round.links_between(ends, rules).filter(|_| stop != Stop::Contradiction);
        Ok(links.map(|links| Leg { round, links }).ok_or(stop))
    }
}

/// The function with one of its results, and what that needs.
fn only_result(function: &Function, slot: usize) -> Function {
    let (mut graph, mut steps, mut end) = (function.graph.clone(), vec![], function.root);
    while matches!(graph[end].op, Op::Then | Op::Let) {
        steps.push((graph[end].op, graph[end].args[0]));
        end = graph[end].args[1];
    }
    let bundle = graph.add(Op::Bundle, [graph[end].args[slot]]);
    let root = steps.into_iter().rfold(bundle, |rest, (op, step)| graph.add(op, [step, rest]));
    let (graph, root) = prune(&graph, root, 1, Cycles::Keep);
    let (parameters, results) = (function.parameters.clone(), vec![function.results[slot]]);
    Function { graph, root, parameters, results, ..*function }
}

/// Copies a function's one result. Sides are compared where neither fails, and no two checks are alike.
fn value_without_checks(function: &Function, into: &mut Graph) -> Id {
    let (graph, mut copies) = (&function.graph, Vec::<Id>::new());
    for id in graph.ids() {
        let node = graph[id].clone().map_children(|arg| copies[usize::from(arg)]);
        let is_step = matches!(node.op, Op::Then | Op::Let);
        copies.push(if is_step { node.args[1] } else { into.add_noted(node, graph.note(id)) });
    }
    let results = copies[usize::from(function.root)];
    match into[results].op {
        Op::Bundle => into[results].args[0],
        _ => into.add(Op::Out(0, function.results[0]), [results]),
    }
}

//! The statements of a group. Branches and inner loops run under masks, so each lane keeps its own order.

use itertools::izip;

use super::Input;
use super::group::{Active, Group, Lanes, Vectors};
use super::kernel::{Class, Op, Test, Value};
use super::linear::Linear;
use crate::ir::Primitive;
use crate::runtime::{Kind, Scalar};
use crate::schedule::*;
use crate::stack::deeper;

/// An arm with more work is jumped over when no lane takes it.
const CHEAP_ARM: f64 = 24.0;

/// What a block hands on, with `None` for a value that nothing reads. The end of an inner loop's round adds
/// the mask of the lanes that go on.
type Outcome = Vec<Option<Vectors>>;

impl<'a> Group<'a> {
    pub fn statements(&mut self, statements: &'a [Statement]) {
        for statement in statements {
            match statement {
                Statement::Assign(var, _) if self.lanewise.is_part_of_accumulation(*var) => {}
                Statement::Assign(var, expression) => {
                    let lanes = self.expression(*var, expression);
                    self.values.insert(*var, lanes);
                }
                Statement::Store(access, value) if self.lanewise.waits(access) => {
                    self.waiting_stores.push((access, *value, self.active))
                }
                Statement::Store(access, value) => self.commit(access, *value),
                Statement::Check(check) => self.check(check),
                Statement::If(branch) => {
                    for (&result, vectors) in branch.results.iter().zip(self.branch(branch, &[])) {
                        self.values.insert(result, Lanes::Each(vectors.expect("an arm yields it")));
                    }
                }
                Statement::Loop(repeat) => deeper(|| self.inner_loop(repeat)),
                Statement::Release(_) | Statement::Call(_) => {
                    unreachable!("the schedule keeps these off vectors")
                }
            }
        }
    }

    pub fn commit(&mut self, access: &Access, value: Var) {
        if let Some(accumulation) = self.lanewise.accumulations.iter().find(|one| one.sum == value) {
            return self.accumulate(access, accumulation.term);
        }
        let vectors = match &self.lanewise.scan {
            Some(scan) => self.scanned(scan),
            None => self.vectors_of(value),
        };
        self.store(access, vectors);
    }

    fn expression(&mut self, var: Var, expression: &Expression) -> Lanes {
        match expression {
            Expression::Apply(primitive, operands) => {
                let lanes: Vec<Lanes> = operands.iter().map(|&operand| self.lanes(operand)).collect();
                self.apply(*primitive, self.kind(operands[operands.len() - 1]), &lanes)
            }
            // The scan takes the place of all that is computed from this.
            Expression::Load(_)
                if self.lanewise.scan.as_ref().is_some_and(|scan| scan.recurrence.loaded == var) =>
            {
                Lanes::uniform(0)
            }
            Expression::Load(access) => {
                match self.lanewise.packed.iter().position(|packed| packed.var == var) {
                    Some(position) => self.unpack(position),
                    None => self.load(access),
                }
            }
            _ => unreachable!("the schedule keeps these off vectors"),
        }
    }

    fn check(&mut self, check: &Check) {
        let index = self.lanewise.tested_index(check);
        if !check.safety.is_some_and(|safety| self.is_covered(index, safety)) {
            let holds = self.vectors_of(check.test);
            self.require(holds);
        }
    }

    /// `is_read` tells, for the loop whose round the block may end, which results are needed.
    fn block(&mut self, block: &'a Block, is_read: &[bool]) -> Outcome {
        if let (Exit::InArms, [statements @ .., Statement::If(branch)]) = (block.exit, &block.statements[..])
        {
            self.statements(statements);
            return self.branch(branch, is_read);
        }
        self.statements(&block.statements);
        let value = |(slot, &var): (usize, &Var)| {
            (block.exit != Exit::Break || is_read[slot]).then(|| self.vectors_of(var))
        };
        let mut outcome: Outcome = block.values.iter().enumerate().map(value).collect();
        if block.exit != Exit::Yield {
            outcome.push(Some(self.op(Op::Truth(block.exit == Exit::Continue), [])));
        }
        outcome
    }

    fn branch(&mut self, branch: &'a If, is_read: &[bool]) -> Outcome {
        let test = self.vectors_of(branch.test);
        let [then, otherwise] = [(0, test), (1, self.not(test))]
            .map(|(arm, is_taken)| deeper(|| self.arm(&branch.arms[arm], is_taken, is_read)));
        let merge = |pair| match pair {
            (Some(then), Some(otherwise)) => Some(self.op(Op::Select, [test, then, otherwise])),
            (then, otherwise) => Option::or(then, otherwise),
        };
        then.into_iter().zip(otherwise).map(merge).collect()
    }

    fn arm(&mut self, arm: &'a Block, is_taken: Vectors, is_read: &[bool]) -> Outcome {
        let (outer, mask, work) = (self.active, self.both(self.active.mask, is_taken), block_work(arm));
        let has_waiting_store = |statement: &Statement| matches!(statement, Statement::Store(access, _) if self.lanewise.waits(access));
        let is_needed_later = self.lanewise.scan.is_some() || arm.nested().any(has_waiting_store);
        let is_costly = work.fixed > CHEAP_ARM || !work.loops.is_empty();
        let outcome = if is_costly && !is_needed_later {
            let is_run = self.any(mask);
            let mask = if self.is_uniform(is_taken) { outer.mask } else { Some(mask) };
            self.active = Active { mask, may_be_empty: false };
            self.only_if(is_run, |group| group.block(arm, is_read))
        } else {
            self.active = Active { mask: Some(mask), may_be_empty: true };
            self.block(arm, is_read)
        };
        self.active = outer;
        outcome
    }

    /// Where the test fails, the values are zero.
    fn only_if(&mut self, test: Test, run: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        let [taken, skipped] = self.builder.branch(test);
        self.builder.open_arm(taken);
        let mut outcome = run(self);
        let values = self.flattened(&Vec::from_iter(outcome.iter().flatten().copied()));
        let after = self.builder.block_like(&values);
        self.builder.close(after, &values);
        self.builder.open_arm(skipped);
        let zero = |&value| match self.builder.class(value) {
            Class::Mask => self.op(Op::Truth(false), [])[0],
            _ => self.ints(0)[0],
        };
        let zeros: Vec<_> = values.iter().map(zero).collect();
        self.builder.close(after, &zeros);
        let merged = self.builder.enter(after);
        outcome.iter_mut().flatten().zip(self.regrouped(&merged)).for_each(|(value, merged)| *value = merged);
        outcome
    }

    pub fn identities(&mut self, repeat: &Loop) -> Vec<Vectors> {
        let identity = |&(primitive, result): &(Primitive, Var)| {
            self.constant(primitive.identity(self.kind(result)).expect("a fold has one"))
        };
        repeat.folds.iter().map(identity).collect()
    }

    /// All lanes are in the same round. Where they stop at different ones, a mask of those that still run
    /// is carried too.
    fn inner_loop(&mut self, repeat: &'a Loop) {
        let (outer, count, zero) = (self.active, self.lanes(repeat.count), self.builder.int(0));
        let shared_count =
            self.even(&count).filter(|&(_, step)| step == 0 && repeat.body.exit == Exit::Continue);
        let shared_count = shared_count.map(|(count, _)| self.builder.scalar(count));
        let mut starts: Vec<Vectors> =
            repeat.carried.iter().map(|carried| self.vectors_of(carried.start)).collect();
        starts.extend(self.identities(repeat));
        let running = self.has_round(repeat, 0.into(), outer.mask);
        let (results, test) = (self.flattened(&starts), self.goes_on(zero, shared_count, running));
        let after = self.builder.block_like(&results);
        let [entered, skipped] = self.builder.branch(test);
        self.builder.open_arm(skipped);
        self.builder.close(after, &results);
        self.builder.open_arm(entered);
        if shared_count.is_none() {
            self.active = Active { mask: Some(running), may_be_empty: false };
            starts.push(running);
        }
        self.test_guards(repeat, count);

        let (head, state) = self.builder.open_loop(&[vec![zero], self.flattened(&starts)].concat());
        let (round, mut phis) = (state[0], self.regrouped(&state[1..]));
        let running = if shared_count.is_none() { phis.pop() } else { None };
        self.values.insert(repeat.index, Lanes::uniform(round));
        self.active.mask = running.or(outer.mask);
        let (mut nexts, stays) = self.inner_round(repeat, &phis, running);
        let (results, round) = (self.flattened(&nexts), self.builder.scalar(Linear::from(round).plus(1, 1)));
        let stays = self.both(running, stays);
        let running = self.has_round(repeat, round.into(), Some(stays));
        nexts.extend(shared_count.is_none().then_some(running));
        let (flag, test) =
            (self.input(Input::Interruption, Op::Fetch), self.goes_on(round, shared_count, running));
        self.builder.unless(Test::IsClear(flag), self.way_out.0, &self.way_out.1);
        self.builder.repeat_if(test, head, &[vec![round], self.flattened(&nexts)].concat());
        self.builder.close(after, &results);
        self.builder.forget();

        let results = self.builder.enter(after);
        for (result, vectors) in repeat.results().zip(self.regrouped(&results)) {
            self.values.insert(result, Lanes::Each(vectors));
        }
        self.active = outer;
        self.guarded.clear();
    }

    /// Those of the lanes whose count is above `round`.
    fn has_round(&mut self, repeat: &Loop, round: Linear, lanes: Option<Vectors>) -> Vectors {
        let operands = [Lanes::uniform(round), self.lanes(repeat.count)];
        let has_round = match repeat.is_endless {
            true => Lanes::Each(self.constant(Scalar::Bool(true))),
            false => self.apply(Primitive::Lt, Kind::Int, &operands),
        };
        let has_round = self.spread(&has_round);
        self.both(lanes, has_round)
    }

    fn goes_on(&mut self, round: Value, count: Option<Value>, running: Vectors) -> Test {
        count.map_or_else(|| self.any(running), |count| Test::Less(round, count))
    }

    /// The next results so far, which a lane that has stopped keeps, and the lanes that did not break.
    fn inner_round(
        &mut self,
        repeat: &'a Loop,
        phis: &[Vectors],
        running: Option<Vectors>,
    ) -> (Vec<Vectors>, Vectors) {
        for (carried, &phi) in repeat.carried.iter().zip(phis) {
            self.values.insert(carried.phi, Lanes::Each(phi));
        }
        let is_read: Vec<bool> = repeat.results().map(|result| self.lanewise.is_read(result)).collect();
        let mut outcome = self.block(&repeat.body, &is_read);
        let stays = outcome.pop().flatten().expect("a round ends with it");
        let folds = repeat.carried.iter().map(|_| None).chain(repeat.folds.iter().map(Some));
        let next =
            |(value, &phi, fold, is_read): (Option<Vectors>, &Vectors, Option<&(Primitive, Var)>, bool)| {
                let value = value.unwrap_or(phi);
                let next = fold.map_or(value, |&(primitive, result)| {
                    self.folded(primitive, self.kind(result), phi, value)
                });
                running.filter(|_| is_read).map_or(next, |running| self.op(Op::Select, [running, next, phi]))
            };
        (izip!(outcome, phis, folds, is_read).map(next).collect(), stays)
    }

    /// Tests an inner loop's guards at its two ends, if a failure would be an error rather than a border.
    fn test_guards(&mut self, repeat: &Loop, count: Lanes) {
        let may_stray = |statement: &Statement| {
            matches!(statement, Statement::If(_))
                || statement.access().is_some_and(|access| access.is_speculative)
        };
        if repeat.guards.is_empty() || repeat.body.nested().any(may_stray) {
            return;
        }
        let (motions, last) = (
            Motions::of(repeat, self.variables),
            self.apply(Primitive::Sub, Kind::Int, &[count, Lanes::uniform(1)]),
        );
        let mut hold = self.op(Op::Truth(true), []);
        // A larger step could wrap past the ends.
        for &(index, bound) in
            repeat.guards.iter().filter(|guard| matches!(motions.get(guard.0), Motion::Step(-1..=1)))
        {
            for round in [Lanes::uniform(0), last.clone()] {
                let ends = [self.in_round(index, repeat, &motions, round), self.bound(bound)];
                let [end, bound] = ends.map(|lanes| self.spread(&lanes));
                let is_inside = self.is_below(end, bound);
                hold = self.op(Op::And, [hold, is_inside]);
            }
            self.guarded.insert(index);
        }
        self.require(hold);
    }

    /// A regular variable's value in one round of a loop that has not been entered.
    pub fn in_round(&mut self, var: Var, repeat: &Loop, motions: &Motions, round: Lanes) -> Lanes {
        self.values.insert(repeat.index, round);
        for (step, primitive, operands) in motions.steps_to(var) {
            let operands: Vec<Lanes> = operands.iter().map(|&operand| self.lanes(operand)).collect();
            let lanes = self.apply(primitive, Kind::Int, &operands);
            self.values.insert(step, lanes);
        }
        self.lanes(var)
    }
}

//! Whether a loop's rounds can run side by side in the lanes of vectors, and whether that pays.
//!
//! A lane that fails a check or meets a rare argument leaves its whole group of rounds to scalar code. So
//! until a group is past the last such point, it must do nothing that could not be done twice.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::accumulation::{Accumulation, accumulations};
use super::motion::{Motion, Motions};
use super::neighbours::{Neighbours, Scan};
use super::plan::*;
use super::strategy::block_work;
use crate::ir::{Evaluation, Order, Primitive};
use crate::runtime::Kind;

/// Taking elements one by one costs about as much as this many operations on vectors save.
const GATHER: u32 = 2;

const SHORT_ROUND: f64 = 28.0;
const MOST_PACKED: usize = 8;

pub struct Lanewise<'a> {
    repeat: &'a Loop,
    variables: &'a Variables,
    pub is_innermost: bool,
    /// A round has several operations for each element that it walks over.
    pub mostly_computes: bool,
    /// From each lane to the next.
    pub motions: Motions<'a>,
    pub packed: Vec<Packed<'a>>,
    pub accumulations: Vec<Accumulation>,
    pub scan: Option<Scan<'a>>,
    /// The arrays whose stores wait for the end of the group.
    waiting: FxHashSet<Var>,
    read: FxHashSet<Var>,
    /// The index of each test of bounds.
    tests: FxHashMap<Var, Var>,
}

/// A scattered load in an inner loop that runs again and again over the same elements, as `points[i, k]`
/// does for each center that point `i` is compared with. Its vectors are gathered once.
pub struct Packed<'a> {
    pub var: Var,
    pub access: &'a Access,
    /// Of that inner loop.
    pub index: Var,
    pub count: Var,
}

impl<'a> Lanewise<'a> {
    pub fn of(repeat: &'a Loop, variables: &'a Variables) -> Option<Lanewise<'a>> {
        let is_whole = repeat.carried.is_empty() && repeat.body.exit == Exit::Continue;
        (is_whole && repeat.body.nested().all(|statement| has_vector_form(statement, variables)))
            .then_some(())?;
        let test = |statement: &Statement| match statement {
            Statement::Assign(test, Expression::Apply(Primitive::InBounds, operands)) => {
                Some((*test, operands[0]))
            }
            _ => None,
        };
        let mut this = Lanewise {
            repeat,
            variables,
            is_innermost: repeat.is_innermost(),
            motions: Motions::across_lanes(repeat, variables),
            mostly_computes: false,
            packed: vec![],
            accumulations: vec![],
            scan: None,
            waiting: FxHashSet::default(),
            read: repeat.body.reads().collect(),
            tests: repeat.body.nested().filter_map(test).collect(),
        };
        if repeat.order != Order::Independent {
            this.untangle()?;
        }
        this.waiting = this.stores_that_must_wait()?;
        this.packed = this.loads_to_pack();
        let walked = repeat
            .body
            .nested()
            .filter_map(Statement::access)
            .filter(|access| !this.is_scattered(access))
            .count();
        this.mostly_computes = this.is_innermost && block_work(&repeat.body).fixed >= 4.0 * walked as f64;
        Some(this)
    }

    /// Finds a way to run the rounds of a sequential loop side by side.
    fn untangle(&mut self) -> Option<()> {
        if let Some(neighbours) =
            Neighbours::of(self.repeat, self.variables).filter(|found| !found.has_others)
        {
            self.scan = neighbours.scan(self.repeat, self.variables);
            return (self.scan.is_some() || neighbours.recurrences.is_empty()).then_some(());
        }
        self.accumulations = accumulations(self.repeat)?;
        self.keeps_order_of_sums().then_some(())
    }

    pub fn is_short(&self) -> bool {
        self.is_innermost && block_work(&self.repeat.body).fixed <= SHORT_ROUND
    }

    pub fn is_read(&self, var: Var) -> bool {
        self.read.contains(&var)
    }

    pub fn waits(&self, store: &Access) -> bool {
        self.waiting.contains(&store.array)
    }

    pub fn is_part_of_accumulation(&self, var: Var) -> bool {
        self.accumulations.iter().any(|one| var == one.old || var == one.sum)
    }

    /// The index that a check of bounds is about, or else its test.
    pub fn tested_index(&self, check: &Check) -> Var {
        self.tests.get(&check.test).copied().unwrap_or(check.test)
    }

    /// Lanes add in turn, which is the written order if a round adds to each array of floats once.
    fn keeps_order_of_sums(&self) -> bool {
        let floats = self.accumulations.iter().filter(|one| self.variables[one.term].ty.kind == Kind::Float);
        self.accumulations.is_empty() || (self.is_innermost && floats.map(|one| one.array).all_unique())
    }

    fn may_give_up(&self, statement: &Statement) -> bool {
        match statement {
            Statement::Assign(_, Expression::Apply(primitive, operands)) => {
                let kind = self.variables[operands[0]].ty.kind;
                primitive.is_partial(kind) || matches!(primitive.on_floats(), Evaluation::Formula(_))
            }
            Statement::Check(check) => {
                !self.is_innermost || check.safety.is_none_or(|safety| safety == Safety::Tested)
            }
            _ => matches!(statement, Statement::Loop(_)),
        }
    }

    /// Only a store to an array that is also read cannot be done twice. `None` if one can be neither done in
    /// its place nor put off.
    fn stores_that_must_wait(&self) -> Option<FxHashSet<Var>> {
        let body = &self.repeat.body;
        let loaded: FxHashSet<Var> =
            body.nested().filter_map(Statement::load).map(|(_, access)| access.array).collect();
        let updates =
            |statement: &Statement| statement.store().is_some_and(|access| loaded.contains(&access.array));
        let holds_loop = |statement: &&Statement| statement.nested().any(|inner| inner.as_loop().is_some());
        if body.statements.iter().filter(holds_loop).flat_map(Statement::nested).any(updates) {
            return None;
        }
        let mut stored = FxHashSet::default();
        if !body
            .nested()
            .skip_while(|statement| !updates(statement))
            .any(|statement| self.may_give_up(statement))
        {
            return Some(stored);
        }
        for statement in body.nested() {
            stored.extend(statement.store().filter(|_| updates(statement)).map(|access| access.array));
            if statement
                .load()
                .is_some_and(|(var, load)| stored.contains(&load.array) && !self.is_part_of_accumulation(var))
            {
                return None;
            }
        }
        Some(stored)
    }

    fn inner_loops(&self) -> impl Iterator<Item = &'a Loop> + use<'a> {
        self.repeat.body.nested().filter_map(Statement::as_loop)
    }

    fn loads_to_pack(&self) -> Vec<Packed<'a>> {
        let stored: FxHashSet<Var> =
            self.repeat.body.nested().filter_map(Statement::store).map(|access| access.array).collect();
        let repeated =
            self.inner_loops().flat_map(|middle| middle.body.nested().filter_map(Statement::as_loop));
        let mut packed = vec![];
        for inner in repeated
            .filter(|inner| !inner.is_endless && self.motions.is_outside(inner.count))
            .unique_by(|inner| inner.index)
        {
            for (var, access) in inner.body.statements.iter().filter_map(Statement::load) {
                let is_known = |index| {
                    index == inner.index || index == self.repeat.index || self.motions.is_outside(index)
                };
                let is_word = self.variables[var].ty.kind.size() == 8;
                if is_word
                    && self.is_scattered(access)
                    && access.indices().all(is_known)
                    && !stored.contains(&access.array)
                {
                    packed.push(Packed { var, access, index: inner.index, count: inner.count });
                }
            }
        }
        packed.truncate(MOST_PACKED);
        packed
    }

    fn is_scattered(&self, access: &Access) -> bool {
        let is_apart = self.variables[access.array].spacing == Spacing::Apart;
        let motions: Vec<Motion> = access.indices().map(|index| self.motions.get(index)).collect();
        let (last, rows) = motions.split_last().expect("an array has an axis");
        let is_walked = matches!(last, Motion::Step(1 | -1)) && !is_apart;
        rows.iter().any(|&row| row != Motion::Step(0)) || !(is_walked || *last == Motion::Step(0))
    }

    /// The cost of the operations that vectors speed up in a block, and how many accesses they do not.
    fn tally(&self, block: &Block) -> (u32, u32) {
        let (mut wide, mut scattered) = (0, 0);
        for statement in block.nested() {
            let is_free =
                |var: Var| self.is_part_of_accumulation(var) || self.motions.get(var) != Motion::Irregular;
            match (statement, statement.access()) {
                (Statement::Assign(var, _), _) if is_free(*var) => {}
                (Statement::Assign(var, _), _) if self.packed.iter().any(|packed| packed.var == *var) => {
                    wide += 1
                }
                (Statement::Assign(_, Expression::Apply(primitive, _)), _) => wide += primitive.cost(),
                (_, Some(access)) if self.is_scattered(access) => scattered += 1,
                (_, Some(_)) => wide += 1,
                _ => {}
            }
        }
        (wide, scattered)
    }

    /// A loop with loops inside competes with their own vector versions, which gather nothing.
    pub fn pays(&self) -> bool {
        let is_gain = |each: &Loop| {
            let (wide, scattered) = self.tally(&each.body);
            let is_rival = each.on_vectors && each.index != self.repeat.index;
            wide + each.folds.len() as u32 > GATHER * scattered && !(is_rival && scattered > 0)
        };
        // Filling a row counts as part of the round that it is in.
        let is_fill =
            |each: &Loop| each.is_copy && each.body.nested().all(|statement| statement.load().is_none());
        let is_leaf =
            |each: &&Loop| !is_fill(each) && each.body.nested().filter_map(Statement::as_loop).all(is_fill);
        let is_long = self.variables.as_int(self.repeat.count).is_none_or(|count| count >= 8);
        let is_taken = self.inner_loops().any(|inner| inner.on_vectors && !inner.is_innermost());
        is_long && !is_taken && self.inner_loops().chain([self.repeat]).filter(is_leaf).all(is_gain)
    }
}

fn has_vector_form(statement: &Statement, variables: &Variables) -> bool {
    use Primitive::*;
    let has_scalars = statement.results().iter().all(|&var| !variables[var].ty.is_array());
    match statement {
        Statement::Assign(_, Expression::Apply(primitive, operands)) => {
            match variables[operands[0]].ty.kind {
                Kind::Float => !matches!(primitive.on_floats(), Evaluation::Library(_)),
                _ => !matches!(primitive, Pow | PowFits | Steps | StepsThrough),
            }
        }
        Statement::Assign(_, Expression::Load(_)) | Statement::Store(..) | Statement::Check(_) => true,
        Statement::If(_) | Statement::Loop(_) => has_scalars,
        Statement::Assign(..) | Statement::Release(_) | Statement::Call(_) => false,
    }
}

//! The form in which code is differentiated: blocks of statements, over variables that have one meaning.
//!
//! In the graph, sibling loops share their nodes and a node has no place. A reverse pass needs both a
//! place and an identity for each value, so the code is [imported](import) into this form, and the
//! result is [exported](export) again. A variable may be defined again in a block that repeats its own.

mod build;
pub mod export;
pub mod import;
mod restate;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::ir::{Id, Note, Op, Order, Sink};
use crate::runtime::{Kind, Scalar, Ty};
use crate::stack::deeper;
use crate::syntax::ast::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var(u32);

pub type Vars = Vec<Var>;
pub type VarSet = FxHashSet<Var>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// As in the graph, but bundles are spread out, a `Get` takes all its indices, and levels are unused.
    /// A map's operands are its count and the extents of its rows; a loop's, its count and its starts.
    Op(Op),
    /// `(array, indices.., term)`: adds to an element, or subtracts from it, by this operation.
    Increment(Op),
    Copy,
    /// `(value)`, with no derivative.
    Hold,
    /// `(value, shadow)`: the value, with the derivative of the shadow.
    Graft,
    /// `(a, b)`: the union of two sets of columns, which is recorded on the [heaps](super::heaps).
    Link,
    /// `(value)`: adds a scalar, or the elements of an array, to its [heap](super::heaps), and gives the position.
    Put,
    /// A call that also takes and returns the [heaps](super::heaps).
    Recording(crate::ir::FunctionId),
    /// Evaluates a node from outside.
    Outside(Id),
}

/// Why a statement keeps its place in the order of evaluation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Anchor {
    None,
    /// It is costly, or reads an array that is written later.
    IfNeeded,
    /// It may fail.
    Always,
    Effect,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub action: Action,
    pub operands: Vars,
    pub results: Vars,
    /// The two arms of a branch, or the round of a map or loop.
    pub blocks: Vec<Block>,
    pub anchor: Anchor,
    pub note: Note,
}

/// A round takes its index and then its phis. That of a loop yields, last, whether to go on.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub parameters: Vars,
    pub statements: Vec<Statement>,
    pub yields: Vars,
}

/// What a variable that no statement defines stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Leaf {
    Op(Op),
    Outside(Id),
}

struct Variable {
    ty: Ty,
    /// An array's extents, which are defined by the time that it is used.
    shape: Vars,
    leaf: Option<Leaf>,
    /// How many blocks were open when it was made.
    depth: usize,
    name: Option<Name>,
}

/// The variables of one function, and the blocks that are being written.
#[derive(Default)]
pub struct Code {
    variables: Vec<Variable>,
    leaves: FxHashMap<Leaf, Var>,
    open: Vec<Vec<Statement>>,
    /// For the statements that are made from now on.
    note: Note,
}

impl Code {
    pub fn ty(&self, var: Var) -> Ty {
        self.variable(var).ty
    }

    pub fn is_float(&self, var: Var) -> bool {
        self.ty(var).kind == Kind::Float
    }

    pub fn is_array(&self, var: Var) -> bool {
        self.ty(var).is_array()
    }

    /// How many blocks were around an imported variable.
    pub fn depth(&self, var: Var) -> usize {
        self.variable(var).depth
    }

    pub fn floats(&self, vars: &[Var]) -> Vars {
        vars.iter().copied().filter(|&var| self.is_float(var)).collect()
    }

    pub fn share_shape(&mut self, var: Var, model: Var) {
        self.variable_mut(var).shape = self.shape(model);
    }

    /// Names a variable after the value that it belongs to, unless it has a name or is no statement's.
    pub fn name_after(&mut self, var: Var, prefix: &str, model: Var) {
        if let (Variable { name: None, leaf: None, .. }, Some(name)) =
            (self.variable(var), self.variable(model).name)
        {
            self.variable_mut(var).name = Some(format!("{prefix}{name}").into());
        }
    }

    /// Makes new statements point to where this one does, and unchecked if it is.
    pub fn note_like(&mut self, statement: &Statement) {
        self.note = Note { name: None, index: None, ..statement.note };
    }

    /// Sets whether new accesses may lie out of bounds, and returns what that was.
    pub fn speculate(&mut self, is_speculative: bool) -> bool {
        std::mem::replace(&mut self.note.is_speculative, is_speculative)
    }

    pub fn shape(&self, var: Var) -> Vars {
        self.variable(var).shape.clone()
    }

    pub fn as_constant(&self, var: Var) -> Option<Scalar> {
        if let Some(Leaf::Op(Op::Const(scalar))) = self.variable(var).leaf { Some(scalar) } else { None }
    }

    /// Whether a loop always runs to its count.
    pub fn runs_whole(&self, repeat: &Statement) -> bool {
        repeat.blocks[0].yields.last().and_then(|&goes_on| self.as_constant(goes_on))
            == Some(Scalar::Bool(true))
    }

    /// A variable that has no shape yet.
    pub fn fresh(&mut self, ty: Ty) -> Var {
        self.variables.push(Variable { ty, shape: vec![], leaf: None, depth: self.open.len(), name: None });
        Var(self.variables.len() as u32 - 1)
    }

    pub fn open(&mut self) {
        self.open.push(vec![]);
    }

    pub fn close(&mut self, parameters: Vars, yields: Vars) -> Block {
        Block { parameters, statements: self.take(), yields }
    }

    /// Closes the innermost block, for its statements alone.
    pub fn take(&mut self) -> Vec<Statement> {
        self.open.pop().expect("a block is open")
    }

    pub fn extend(&mut self, statements: impl IntoIterator<Item = Statement>) {
        self.open.last_mut().expect("a block is open").extend(statements);
    }

    /// Adds statements to the end of a block that is already closed.
    pub fn append_to<T>(&mut self, statements: &mut Vec<Statement>, write: impl FnOnce(&mut Code) -> T) -> T {
        self.open.push(std::mem::take(statements));
        let result = write(self);
        *statements = self.take();
        result
    }

    /// Adds statements to a closed block, right after the definition of one of its variables. An array that is
    /// copied there need not outlive a later write to the one that it is a view of.
    pub fn insert_after<T>(&mut self, block: &mut Block, var: Var, write: impl FnOnce(&mut Code) -> T) -> T {
        let position = block.statements.iter().position(|statement| statement.results.contains(&var));
        let rest = block.statements.split_off(position.map_or(0, |position| position + 1));
        let result = self.append_to(&mut block.statements, write);
        block.statements.extend(rest);
        result
    }

    fn variable(&self, var: Var) -> &Variable {
        &self.variables[var.0 as usize]
    }

    fn variable_mut(&mut self, var: Var) -> &mut Variable {
        &mut self.variables[var.0 as usize]
    }

    fn leaf(&mut self, leaf: Leaf, ty: Ty) -> Var {
        self.leaves.get(&leaf).copied().unwrap_or_else(|| {
            let var = self.fresh(ty);
            (self.variable_mut(var).leaf, self.variable_mut(var).depth) = (Some(leaf), 0);
            self.leaves.insert(leaf, var);
            var
        })
    }
}

impl Statement {
    pub fn new(action: Action, operands: Vars, results: Vars) -> Statement {
        let is_light = match action {
            Action::Op(op) => op.is_light() && op != Op::Get,
            Action::Copy | Action::Hold | Action::Graft => true,
            _ => false,
        };
        let anchor = if is_light { Anchor::None } else { Anchor::IfNeeded };
        Statement { action, operands, results, blocks: vec![], anchor, note: Note::default() }
    }

    pub fn op(&self) -> Option<Op> {
        if let Action::Op(op) = self.action { Some(op) } else { None }
    }

    /// That of a map.
    pub fn sink(&self) -> Option<Sink> {
        if let Op::Map(_, sinks) = self.op()? { sinks.single() } else { None }
    }

    /// The element of a map, if reading it from the result is cheaper than computing it again.
    pub fn costly_element(&self) -> Option<Var> {
        const COSTLY: u32 = 8;
        let round = self.blocks.first().filter(|_| self.sink() == Some(Sink::Collect))?;
        let is_costly =
            match round.statements.iter().find(|statement| statement.results == round.yields)?.op()? {
                Op::Apply(primitive, _) => primitive.cost() >= COSTLY,
                op => matches!(op, Op::Map(..)),
            };
        is_costly.then_some(round.yields[0])
    }

    /// This statement and all inside it, in order.
    pub fn nested(&self) -> impl Iterator<Item = &Statement> {
        nested(std::slice::from_ref(self))
    }

    pub fn has_effects(&self) -> bool {
        let is_effect = |statement: &Statement| {
            statement.anchor == Anchor::Effect || matches!(statement.op(), Some(Op::Loop(_, Order::Effects)))
        };
        self.nested().any(is_effect)
    }

    /// The variables from outside that it uses.
    pub fn inputs(&self) -> Vars {
        self.operands.iter().copied().chain(self.blocks.iter().flat_map(Block::inputs)).collect()
    }
}

impl Block {
    /// The variables from outside that it uses, each once.
    pub fn inputs(&self) -> Vars {
        let mut used: IndexSet<Var, FxBuildHasher> = IndexSet::default();
        let mut defined: VarSet = self.parameters.iter().copied().collect();
        for statement in nested(&self.statements) {
            used.extend(
                statement.operands.iter().chain(statement.blocks.iter().flat_map(|block| &block.yields)),
            );
            defined.extend(
                statement.results.iter().chain(statement.blocks.iter().flat_map(|block| &block.parameters)),
            );
        }
        used.extend(&self.yields);
        used.into_iter().filter(|var| !defined.contains(var)).collect()
    }
}

/// Some statements and all inside them, in order.
pub fn nested(statements: &[Statement]) -> impl Iterator<Item = &Statement> {
    let mut pending: Vec<&Statement> = statements.iter().rev().collect();
    std::iter::from_fn(move || {
        let statement = pending.pop()?;
        pending.extend(statement.blocks.iter().rev().flat_map(|block| block.statements.iter().rev()));
        Some(statement)
    })
}

/// Drops the statements that nothing needs, given the variables that are `live` after them.
pub fn remove_dead(statements: &mut Vec<Statement>, live: &mut VarSet) {
    for mut statement in std::mem::take(statements).into_iter().rev() {
        if statement.results.iter().any(|result| live.contains(result)) {
            for block in &mut statement.blocks {
                let mut inside: VarSet = block.yields.iter().copied().collect();
                deeper(|| remove_dead(&mut block.statements, &mut inside));
            }
            live.extend(statement.inputs());
            statements.push(statement);
        }
    }
    statements.reverse();
}

/// Prepares statements to be run a second time, when they are known not to fail.
pub fn remove_checks(statements: &mut Vec<Statement>) {
    statements
        .retain(|statement| !matches!(statement.action, Action::Op(Op::Check(..)) | Action::Outside(_)));
    for statement in statements {
        statement.anchor = statement.anchor.min(Anchor::IfNeeded);
        statement.blocks.iter_mut().for_each(|block| deeper(|| remove_checks(&mut block.statements)));
    }
}

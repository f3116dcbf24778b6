//! The structured program that is handed to code generation.
//!
//! Each variable is assigned once, but an array's elements may be stored to in place. A variable
//! that holds an array owns one counted reference to its buffer, unless it is a view.

use smallvec::SmallVec;

use crate::ir::{FunctionId, Order, Primitive};
use crate::runtime::{Routine, Scalar, SiteId, Template, Ty};
use crate::stack::deeper;
use crate::syntax::ast::Name;

/// One procedure for each function of the program, the entry first.
#[derive(Clone, Debug)]
pub struct Plan {
    pub procedures: Vec<Procedure>,
}

#[derive(Clone, Debug)]
pub struct Procedure {
    pub name: Name,
    pub parameters: Vec<Var>,
    pub results: Vec<Ty>,
    pub variables: Variables,
    pub body: Block,
    /// Calls that it makes to itself are shared if these parameters are equal.
    pub remembered_by: Option<Vec<Var>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var(u32);

impl Var {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub type Vars = SmallVec<[Var; 4]>;

#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub ty: Ty,
    pub name: Option<Name>,
    /// A constant has no statement that assigns it.
    pub constant: Option<Scalar>,
    /// It is computed where the source might not have, perhaps ahead of its checks.
    pub speculated: bool,
    /// It is this other int plus a constant.
    pub shifted: Option<(Var, i64)>,
    pub spacing: Spacing,
    /// It is a new array that stores will fill, and that is not read until then.
    pub may_bypass_cache: bool,
}

/// How the elements along an array's last axis lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spacing {
    Adjacent,
    Unknown,
    /// Probably not adjacent.
    Apart,
}

#[derive(Clone, Debug, Default)]
pub struct Variables(Vec<Variable>);

impl Variables {
    pub fn add(&mut self, ty: Ty, name: Option<Name>) -> Var {
        self.0.push(Variable {
            ty,
            name,
            constant: None,
            speculated: false,
            shifted: None,
            spacing: Spacing::Unknown,
            may_bypass_cache: false,
        });
        Var(self.0.len() as u32 - 1)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn as_int(&self, var: Var) -> Option<i64> {
        self[var].constant?.as_int()
    }
}

impl std::ops::Index<Var> for Variables {
    type Output = Variable;

    fn index(&self, var: Var) -> &Variable {
        &self.0[var.index()]
    }
}

impl std::ops::IndexMut<Var> for Variables {
    fn index_mut(&mut self, var: Var) -> &mut Variable {
        &mut self.0[var.index()]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub statements: Vec<Statement>,
    pub exit: Exit,
    /// What the exit hands on, with the references that they own.
    pub values: Vec<Var>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Exit {
    /// The values are the results of the `if` or the procedure.
    Yield,
    /// The values are those carried into the next round, then one for each fold.
    Continue,
    /// The values are the loop's results.
    Break,
    /// The last statement is an `if` whose arms exit.
    #[default]
    InArms,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Assign(Var, Expression),
    Store(Access, Var),
    Check(Check),
    /// Gives up a reference.
    Release(Var),
    If(Box<If>),
    Loop(Box<Loop>),
    Call(Call),
}

#[derive(Clone, Debug)]
pub enum Expression {
    Apply(Primitive, Vars),
    /// Needs no reference to the array.
    Extent(Var, u8),
    Load(Access),
    /// An array without elements.
    Blank,
    /// An array with these extents, which stores will fill unless a value is given.
    Allocate {
        extents: Vars,
        value: Option<Var>,
        /// The array, and the constant positions in it, that it will go on to overwrite.
        within: Option<(Var, Vars)>,
        site: Option<SiteId>,
    },
    /// Borrows the buffer of its base.
    View(View),
    /// Another reference to the array.
    Share(Var),
    /// The array, with the reference that `owner` had: the array itself, or the one that it views.
    Move {
        array: Var,
        owner: Var,
    },
    /// Consumes the array, and gives it or a copy that is row-major and not shared.
    Writable(Var, Option<SiteId>),
    /// Consumes a vector, and gives it with one more element.
    Push {
        array: Var,
        element: Var,
        site: Option<SiteId>,
    },
}

/// One element of an array.
#[derive(Clone, Debug)]
pub struct Access {
    pub array: Var,
    pub subscripts: SmallVec<[(Var, Safety); 2]>,
    /// A rule has put it where the source might not have made it, so it may be out of bounds.
    pub is_speculative: bool,
}

impl Access {
    pub fn new(array: Var, indices: impl IntoIterator<Item = Var>) -> Access {
        Access {
            array,
            subscripts: indices.into_iter().map(|index| (index, Safety::Tested)).collect(),
            is_speculative: false,
        }
    }

    pub fn indices(&self) -> impl Iterator<Item = Var> {
        self.subscripts.iter().map(|&(index, _)| index)
    }
}

/// Why an index is within its bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safety {
    /// It is the loop's own, or a check has passed.
    Proven,
    /// One of the innermost loop's [guards](Loop::guards) covers it.
    Guarded,
    /// It is compared each time.
    Tested,
}

/// Out of bounds, a view has no elements.
#[derive(Clone, Debug)]
pub struct View {
    pub base: Var,
    pub extents: Vars,
    /// One for each axis of the base: where it starts and, unless it is fixed, which axis of the view
    /// moves along it, by what step.
    pub subscripts: Vec<(Var, Option<(usize, Var)>)>,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub test: Var,
    pub message: Template,
    pub shown: Vars,
    pub site: SiteId,
    /// For a test of bounds.
    pub safety: Option<Safety>,
}

#[derive(Clone, Debug)]
pub struct If {
    pub test: Var,
    pub arms: [Block; 2],
    pub results: Vec<Var>,
    /// It only keeps work that was hoisted out of a loop from running when the loop does not.
    pub is_entry_test: bool,
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub index: Var,
    pub count: Var,
    pub order: Order,
    pub carried: Vec<Carried>,
    /// Each combines one value from every round into a result.
    pub folds: Vec<(Primitive, Var)>,
    pub body: Block,
    pub site: Option<SiteId>,
    /// Only its body ends it.
    pub is_endless: bool,
    /// It only copies an array.
    pub is_copy: bool,
    /// The rounds in which each of these indices is within its bound run without those tests.
    pub guards: Vec<(Var, Bound)>,
    pub on_vectors: bool,
    pub on_threads: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Carried {
    pub start: Var,
    pub phi: Var,
    pub result: Var,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bound {
    Extent(Var, u8),
    Value(Var),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub callee: Callee,
    pub arguments: Vec<Var>,
    pub results: Vec<Var>,
    pub site: Option<SiteId>,
    pub is_effect: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Callee {
    Procedure(FunctionId),
    Routine(Routine),
}

impl Callee {
    /// Whether the callee takes over the reference of the argument at this position.
    pub fn consumes(self, position: usize) -> bool {
        match self {
            Callee::Procedure(_) => true,
            Callee::Routine(routine) => routine.reuses(position),
        }
    }
}

/// How a statement uses a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Read,
    /// Only its extents.
    Measure,
    /// It takes over the reference.
    Consume,
}

/// Lists a statement's own operands once, for shared and for mutable references.
macro_rules! operands {
    ($statement:expr, $each:ident, $iter:ident, $($reference:tt)+) => {{
        match $statement {
            Statement::Assign(_, Expression::Apply(_, vars)) => vars.$iter().for_each(|var| $each(var, Use::Read)),
            Statement::Assign(_, Expression::Extent(array, _)) => $each(array, Use::Measure),
            Statement::Assign(_, Expression::Blank) => {}
            Statement::Assign(_, Expression::Allocate { extents, value, within, .. }) => {
                extents.$iter().chain(value).for_each(|var| $each(var, Use::Read));
                within.$iter().for_each(|(array, _)| $each(array, Use::Measure));
            }
            Statement::Assign(_, Expression::View(View { base, extents, subscripts })) => {
                extents.$iter().chain([base]).for_each(|var| $each(var, Use::Read));
                for (start, motion) in subscripts {
                    motion.$iter().map(|(_, step)| step).chain([start]).for_each(|var| $each(var, Use::Read));
                }
            }
            Statement::Assign(_, Expression::Share(array)) => $each(array, Use::Read),
            Statement::Assign(_, Expression::Move { array, owner }) => {
                $each(array, Use::Measure);
                $each(owner, Use::Consume);
            }
            Statement::Assign(_, Expression::Writable(array, _)) | Statement::Release(array) => $each(array, Use::Consume),
            Statement::Assign(_, Expression::Push { array, element, .. }) => {
                $each(array, Use::Consume);
                $each(element, Use::Read);
            }
            Statement::Assign(_, Expression::Load(Access { array, subscripts, .. })) => {
                subscripts.$iter().map(|(index, _)| index).chain([array]).for_each(|var| $each(var, Use::Read));
            }
            Statement::Store(Access { array, subscripts, .. }, value) => {
                subscripts.$iter().map(|(index, _)| index).chain([array, value]).for_each(|var| $each(var, Use::Read));
            }
            Statement::Check(Check { test, shown, .. }) => shown.$iter().chain([test]).for_each(|var| $each(var, Use::Read)),
            Statement::If(branch) => $each($($reference)+ branch.test, Use::Read),
            Statement::Loop(repeat) => {
                $each($($reference)+ repeat.count, Use::Read);
                repeat.carried.$iter().for_each(|carried| $each($($reference)+ carried.start, Use::Consume));
            }
            Statement::Call(Call { callee, arguments, .. }) => {
                for (position, var) in arguments.$iter().enumerate() {
                    $each(var, if callee.consumes(position) { Use::Consume } else { Use::Read });
                }
            }
        }
    }};
}

impl Statement {
    /// Its own operands, without those of the blocks inside it.
    pub fn operands(&self, mut each: impl FnMut(Var, Use)) {
        let mut each = |var: &Var, how| each(*var, how);
        operands!(self, each, iter, &)
    }

    pub fn operands_mut(&mut self, mut each: impl FnMut(&mut Var, Use)) {
        operands!(self, each, iter_mut, &mut)
    }

    pub fn results(&self) -> Vars {
        match self {
            Statement::Assign(var, _) => smallvec::smallvec![*var],
            Statement::If(branch) => branch.results.as_slice().into(),
            Statement::Loop(repeat) => repeat.results().collect(),
            Statement::Call(call) => call.results.as_slice().into(),
            Statement::Store(..) | Statement::Check(_) | Statement::Release(_) => Vars::new(),
        }
    }

    /// The element that it loads or stores.
    pub fn access(&self) -> Option<&Access> {
        if let Statement::Assign(_, Expression::Load(access)) | Statement::Store(access, _) = self {
            Some(access)
        } else {
            None
        }
    }

    pub fn load(&self) -> Option<(Var, &Access)> {
        if let Statement::Assign(var, Expression::Load(access)) = self { Some((*var, access)) } else { None }
    }

    pub fn store(&self) -> Option<&Access> {
        if let Statement::Store(access, _) = self { Some(access) } else { None }
    }

    pub fn as_loop(&self) -> Option<&Loop> {
        if let Statement::Loop(repeat) = self { Some(repeat) } else { None }
    }

    pub fn blocks(&self) -> &[Block] {
        match self {
            Statement::If(branch) => &branch.arms,
            Statement::Loop(repeat) => std::slice::from_ref(&repeat.body),
            _ => &[],
        }
    }

    pub fn blocks_mut(&mut self) -> &mut [Block] {
        match self {
            Statement::If(branch) => &mut branch.arms,
            Statement::Loop(repeat) => std::slice::from_mut(&mut repeat.body),
            _ => &mut [],
        }
    }

    /// This statement and all inside it, in program order.
    pub fn nested(&self) -> impl Iterator<Item = &Statement> {
        nested(std::slice::from_ref(self))
    }

    /// Every use in this statement and the blocks inside it.
    pub fn uses(&self, mut each: impl FnMut(Var, Use)) {
        for statement in self.nested() {
            statement.operands(&mut each);
            statement
                .blocks()
                .iter()
                .flat_map(|block| &block.values)
                .for_each(|&var| each(var, Use::Consume));
        }
    }

    /// Every variable that this statement and the blocks inside it define.
    pub fn definitions(&self) -> impl Iterator<Item = Var> {
        self.nested().flat_map(|statement| {
            let mut defined = statement.results();
            if let Statement::Loop(repeat) = statement {
                defined.extend(repeat.variables());
            }
            defined
        })
    }
}

fn nested(statements: &[Statement]) -> impl Iterator<Item = &Statement> {
    let mut pending = vec![statements.iter()];
    std::iter::from_fn(move || {
        loop {
            let Some(statement) = pending.last_mut()?.next() else {
                pending.pop();
                continue;
            };
            pending.extend(statement.blocks().iter().rev().map(|block| block.statements.iter()));
            return Some(statement);
        }
    })
}

impl Block {
    /// Every statement, at any depth, in program order.
    pub fn nested(&self) -> impl Iterator<Item = &Statement> {
        nested(&self.statements)
    }

    /// Each use of a variable's value, at any depth. Releasing a reference is none.
    pub fn reads(&self) -> impl Iterator<Item = Var> {
        let mut reads = self.values.clone();
        for statement in self.nested().filter(|statement| !matches!(statement, Statement::Release(_))) {
            statement.operands(|var, _| reads.push(var));
            reads.extend(statement.blocks().iter().flat_map(|block| &block.values));
        }
        reads.into_iter()
    }

    /// Applies `change` to the blocks inside this one, and then to this one.
    pub fn rewrite(&mut self, change: &mut impl FnMut(&mut Block)) {
        self.statements
            .iter_mut()
            .flat_map(Statement::blocks_mut)
            .for_each(|block| deeper(|| block.rewrite(change)));
        change(self);
    }

    /// The blocks at whose end a round of a loop with this body ends.
    pub fn round_ends(&self) -> Vec<&Block> {
        let (mut pending, mut ends) = (vec![self], vec![]);
        while let Some(block) = pending.pop() {
            match block.statements.last().filter(|_| block.exit == Exit::InArms) {
                Some(branch) => pending.extend(branch.blocks()),
                None => ends.push(block),
            }
        }
        ends
    }
}

impl Loop {
    pub fn results(&self) -> impl Iterator<Item = Var> {
        self.carried.iter().map(|carried| carried.result).chain(self.folds.iter().map(|&(_, result)| result))
    }

    /// The index and the phis.
    pub fn variables(&self) -> impl Iterator<Item = Var> {
        self.carried.iter().map(|carried| carried.phi).chain([self.index])
    }

    pub fn is_innermost(&self) -> bool {
        !self.body.nested().any(|statement| matches!(statement, Statement::Loop(_)))
    }
}

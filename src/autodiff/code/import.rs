//! From the graph to statements, in the order in which the graph would be evaluated.
//!
//! Calls that are not recursive are inlined, and arithmetic on indices moves to the outermost block that
//! can hold it, so that equal extents are one variable.

use rustc_hash::FxHashMap;

use super::{Action, Anchor, Block, Code, Leaf, Statement, Var, VarSet, Vars};
use crate::autodiff::callees::Callees;
use crate::autodiff::linearity::Declared;
use crate::autodiff::{Mode, Region};
use crate::diagnostic::{Error, Result};
use crate::ir::{Function, FunctionId, Graph, Id, Level, Mark, Node, Op, Primitive, Type};
use crate::runtime::{Scalar, Ty};
use crate::stack::deeper;

/// Calls stop being inlined once the code has this many variables.
const LARGEST_INLINED: usize = 50_000;

/// A node's value, or one for each slot of a bundle; `None` where there is none.
type Slots = Vec<Option<Var>>;

/// Code to be differentiated. The block's parameters are what may be differentiated in.
pub struct Imported {
    pub code: Code,
    pub block: Block,
}

/// A region's inputs are defined by statements of their own, which copy them from outside.
pub fn region(graph: &Graph, region: &Region, callees: &Callees) -> Result<Imported> {
    let mut shared = Shared::new(callees);
    let mut importer = Importer { region: Some(region), ..Importer::new(&mut shared, graph, vec![]) };
    let mut inputs = vec![];
    for &marker in &region.inputs {
        let value = importer.value(graph[marker].args[0])?;
        let input = importer.code().act(Action::Hold, &[value]);
        importer.code().variable_mut(input).name =
            graph.note(graph[marker].args[0]).name.or(Some("x".into()));
        inputs.push(input);
        importer.remember(marker, &[Some(input)], 1);
    }
    let yields = importer.slots(region.root)?.into_iter().flatten().collect();
    shared.finish(inputs, yields)
}

pub fn function(function: &Function, callees: &Callees) -> Result<Imported> {
    let mut shared = Shared::new(callees);
    let parameters: Vars = function.parameters.iter().map(|&(_, ty)| shared.code.measured(ty)).collect();
    parameters
        .iter()
        .zip(&function.parameters)
        .for_each(|(&var, &(name, _))| shared.code.variable_mut(var).name = Some(name));
    let yields = Importer::new(&mut shared, &function.graph, parameters.clone()).slots(function.root)?;
    shared.finish(parameters, yields.into_iter().flatten().collect())
}

impl Code {
    /// A node from outside the region, with no shape.
    pub fn outside(&mut self, graph: &Graph, id: Id) -> Var {
        self.leaf(
            graph.as_constant(id).map_or(Leaf::Outside(id), |scalar| Leaf::Op(Op::Const(scalar))),
            graph.ty(id),
        )
    }
}

/// What a function has in common with those that are inlined into it.
struct Shared<'a> {
    code: Code,
    callees: &'a Callees<'a>,
    /// The serial number of each open block, and whether it is an arm.
    scopes: Vec<(u32, bool)>,
    serials: u32,
    declared: Declared,
}

impl<'a> Shared<'a> {
    fn new(callees: &'a Callees<'a>) -> Shared<'a> {
        let mut shared = Shared {
            code: Code::default(),
            callees,
            scopes: vec![],
            serials: 0,
            declared: Declared::default(),
        };
        shared.open(false);
        shared
    }

    fn open(&mut self, is_arm: bool) -> u32 {
        self.code.open();
        self.serials += 1;
        self.scopes.push((self.serials, is_arm));
        self.serials
    }

    fn close(&mut self, parameters: Vars, yields: Slots) -> Block {
        self.scopes.pop();
        self.code.close(parameters, yields.into_iter().flatten().collect())
    }

    fn finish(mut self, parameters: Vars, yields: Vars) -> Result<Imported> {
        let mut block = self.code.close(parameters, yields);
        remove_unread_maps(&mut block);
        // Tracing restates products as sums, and the passes that follow it check the real thing.
        if self.callees.mode != Mode::Trace {
            self.declared.check(&self.code, &block, self.callees.sites)?;
        }
        Ok(Imported { code: self.code, block })
    }
}

/// The value of a little arithmetic on constant ints.
fn constant_index(graph: &Graph, id: Id, depth: u32) -> Option<i64> {
    let Some((primitive, args)) = graph[id].applies().filter(|_| depth > 0) else { return graph.as_int(id) };
    let operands: Option<Vec<Scalar>> =
        args.iter().map(|&arg| constant_index(graph, arg, depth - 1).map(Scalar::Int)).collect();
    primitive.evaluate(&operands?).as_int()
}

/// Such as the ranges that loops walk.
fn remove_unread_maps(block: &mut Block) {
    let read: VarSet =
        block.statements.iter().flat_map(Statement::inputs).chain(block.yields.iter().copied()).collect();
    block.statements.retain(|map| {
        map.sink().is_none() || map.anchor > Anchor::IfNeeded || read.contains(&map.results[0])
    });
    block
        .statements
        .iter_mut()
        .flat_map(|statement| &mut statement.blocks)
        .for_each(|inner| deeper(|| remove_unread_maps(inner)));
}

struct Round {
    level: Level,
    serial: u32,
    index: Var,
    phis: Slots,
}

struct Importer<'s, 'a> {
    shared: &'s mut Shared<'a>,
    graph: &'s Graph,
    region: Option<&'s Region<'s>>,
    parameters: Vars,
    rounds: Vec<Round>,
    /// By node and the round that it belongs to: its values, and the depth and serial number of their block.
    known: FxHashMap<(Id, u32), (Slots, usize, u32)>,
}

impl<'s, 'a> Importer<'s, 'a> {
    fn new(shared: &'s mut Shared<'a>, graph: &'s Graph, parameters: Vars) -> Importer<'s, 'a> {
        Importer { shared, graph, region: None, parameters, rounds: vec![], known: FxHashMap::default() }
    }

    fn code(&mut self) -> &mut Code {
        &mut self.shared.code
    }

    fn value(&mut self, id: Id) -> Result<Var> {
        Ok(self.slots(id)?[0].expect("the node has a value"))
    }

    /// Those of the nodes that have one, which leaves out a moment.
    fn values(&mut self, ids: &[Id]) -> Result<Vars> {
        let graph = self.graph;
        ids.iter().filter(|&&id| graph.info(id).ty != Type::Unit).map(|&id| self.value(id)).collect()
    }

    fn slots(&mut self, mut id: Id) -> Result<Slots> {
        while let Node { op: op @ (Op::Then | Op::Let), args } = &self.graph[id] {
            self.anchored(args[0], if *op == Op::Then { Anchor::Always } else { Anchor::IfNeeded })?;
            id = args[1];
        }
        self.anchored(id, Anchor::None)
    }

    fn anchored(&mut self, id: Id, anchor: Anchor) -> Result<Slots> {
        if let Some(slots) = self.recall(id) {
            return Ok(slots);
        }
        let slots = deeper(|| self.node(id, anchor))?;
        let depths = slots.iter().flatten().map(|&var| self.shared.code.depth(var));
        let is_placeless = self.graph[id].op.is_light() && self.graph.info(id).ty.value().is_some();
        let depth =
            depths.max().filter(|_| is_placeless).map_or(self.shared.scopes.len(), |depth| depth.max(1));
        self.remember(id, &slots, depth);
        if let [Some(var)] = slots[..] {
            let (name, variable) = (self.graph.note(id).name, self.shared.code.variable_mut(var));
            variable.name = variable.name.or(name).filter(|_| variable.leaf.is_none());
        }
        Ok(slots)
    }

    fn round(&self, level: Level) -> Option<&Round> {
        self.rounds.iter().rev().find(|round| round.level == level)
    }

    fn key(&self, id: Id) -> (Id, u32) {
        (id, self.round(self.graph.info(id).free.highest()).map_or(0, |round| round.serial))
    }

    fn recall(&self, id: Id) -> Option<Slots> {
        let (slots, depth, serial) = self.known.get(&self.key(id))?;
        (self.shared.scopes.get(depth - 1)?.0 == *serial).then(|| slots.clone())
    }

    fn remember(&mut self, id: Id, slots: &[Option<Var>], depth: usize) {
        self.known.insert(self.key(id), (slots.to_vec(), depth, self.shared.scopes[depth - 1].0));
    }

    fn is_outside(&self, id: Id) -> bool {
        let bundle = if let Op::Out(..) = self.graph[id].op { self.graph[id].args[0] } else { id };
        self.graph[bundle].op != Op::Bundle
            && self.region.is_some_and(|region| {
                usize::from(bundle) < region.first_node && self.graph.info(id).free.highest() <= region.level
            })
    }

    fn node(&mut self, id: Id, anchor: Anchor) -> Result<Slots> {
        let Node { op, args } = &self.graph[id];
        let value = match *op {
            Op::Then | Op::Let => return self.slots(id),
            Op::Unit | Op::Moment(_) => return Ok(vec![None]),
            Op::Const(scalar) => self.code().constant(scalar),
            Op::Apply(..) if let Some(index) = constant_index(self.graph, id, 4) => self.code().int(index),
            Op::Blank(ty) => self.code().blank(ty),
            Op::If if self.graph.info(id).ty == Type::Bundle => return self.branch(id, anchor),
            _ if self.is_outside(id) => return self.outside(id, anchor),
            Op::Param(position, _) => self.parameters[position as usize],
            Op::Index(level) => self.round(level).expect("in scope").index,
            Op::Carried(level, slot, _) => {
                return Ok(vec![self.round(level).expect("in scope").phis[usize::from(slot)]]);
            }
            Op::Out(slot, _) => return Ok(vec![self.slots(args[0])?[usize::from(slot)]]),
            Op::Bundle => return args.iter().map(|&arg| Ok(self.slots(arg)?[0])).collect(),
            Op::Named(..) => self.value(args[0])?,
            Op::Extent(axis) => {
                let array = self.value(args[0])?;
                self.code().shape(array)[usize::from(axis)]
            }

            Op::Get => self.get(id, anchor)?,
            Op::Mark(mark) => self.mark(id, mark)?,
            Op::If => return self.branch(id, anchor),
            Op::Map(level, _) => self.map(id, level, anchor)?,
            Op::Loop(level, _) => return self.repeat(id, level, anchor),
            Op::Call(callee) => return self.call(id, callee, anchor),
            _ => return self.plain(id, anchor),
        };
        Ok(vec![Some(value)])
    }

    fn outside(&mut self, id: Id, anchor: Anchor) -> Result<Slots> {
        if anchor != Anchor::None {
            self.code().extend([Statement { anchor, ..Statement::new(Action::Outside(id), vec![], vec![]) }]);
        }
        let Some(ty) = self.graph.info(id).ty.value() else { return Ok(vec![None]) };
        let var = self.shared.code.outside(self.graph, id);
        if self.code().shape(var).len() < ty.rank() {
            let shape = self.region.and_then(|region| region.shapes.get(&id)).map_or(&[][..], |shape| shape);
            let shape =
                shape.iter().map(|&extent| Some(self.shared.code.outside(self.graph, extent))).collect();
            self.at_depth(1, |code| code.measure(var, shape));
        }
        Ok(vec![Some(var)])
    }

    fn at_depth<T>(&mut self, depth: usize, write: impl FnOnce(&mut Code) -> T) -> T {
        let inner = self.code().open.split_off(depth);
        let result = write(self.code());
        self.code().open.extend(inner);
        result
    }

    /// The outermost block in which some variables are all defined.
    fn floor(&self, vars: &[Var]) -> usize {
        vars.iter().map(|&var| self.shared.code.depth(var)).fold(1, usize::max)
    }

    fn statement(&self, id: Id, action: Action, operands: Vars, anchor: Anchor) -> Statement {
        let Node { op, args } = &self.graph[id];
        let is_effect = args.first().is_some_and(|&first| matches!(self.graph[first].op, Op::Moment(_)));
        let least = if op.is_light() { Anchor::None } else { Anchor::IfNeeded };
        let anchor = if is_effect { Anchor::Effect } else { anchor.max(least) };
        Statement { anchor, note: self.graph.note(id), ..Statement::new(action, operands, vec![]) }
    }

    fn write(&mut self, statement: Statement) -> Vars {
        let types = self.shared.code.result_types(&statement);
        self.code().write(statement, &types)
    }

    fn plain(&mut self, id: Id, anchor: Anchor) -> Result<Slots> {
        let Node { op, args } = &self.graph[id];
        let (action, operands) = match self.as_increment(id) {
            Some((addition, term)) => {
                (Action::Increment(addition), [&args[..args.len() - 1], &[term]].concat())
            }
            None => (Action::Op(*op), args.to_vec()),
        };
        let operands = self.values(&operands)?;
        let statement = self.statement(id, action, operands, anchor);
        let is_indexing = matches!(op, Op::Apply(..)) && self.graph.ty(id) != Ty::FLOAT;
        let depth = if is_indexing { self.floor(&statement.operands) } else { self.shared.scopes.len() };
        let (types, mode) = (self.shared.code.result_types(&statement), self.shared.callees.mode);
        let result = self.at_depth(depth, |code| {
            let operands = statement.operands.clone();
            let result = *code.write(statement, &types).first()?;
            Some(if let Op::Routine(routine) = op {
                code.restate_routine(*routine, &operands, result, mode)
            } else {
                result
            })
        });
        Ok(vec![result])
    }

    /// The operation and the term of `a[i] += term` or `a[i] -= term`.
    fn as_increment(&self, set: Id) -> Option<(Op, Id)> {
        let Node { op: Op::Set, args } = &self.graph[set] else { return None };
        let (&element, place) = args.split_last()?;
        let is_old = |id: Id| {
            let (array, indices) = self.graph.access(id);
            array == place[0] && indices[..] == place[1..]
        };
        match self.graph[element].applies()? {
            (Primitive::Add | Primitive::Sub, &[old, term]) | (Primitive::Add, &[term, old])
                if is_old(old) =>
            {
                Some((self.graph[element].op, term))
            }
            _ => None,
        }
    }

    /// An element is read from the whole array, so that its adjoint is one increment there. One that is
    /// the same in every round is read once, ahead of the loop, and one at constant indices ahead of branches too.
    fn get(&mut self, id: Id, anchor: Anchor) -> Result<Var> {
        let (mut array, mut indices) = (id, vec![]);
        while let Node { op: Op::Get, args } = &self.graph[array]
            && (array == id || (self.recall(array).is_none() && !self.is_outside(array)))
        {
            indices.insert(0, args[1]);
            array = args[0];
        }
        let operands = self.values(&[vec![array], indices].concat())?;
        let mut statement = self.statement(id, Action::Op(Op::Get), operands, anchor);
        let scopes = &self.shared.scopes;
        let is_fixed = anchor == Anchor::None
            && !self.graph.ty(id).is_array()
            && statement.operands[1..].iter().all(|&index| self.shared.code.as_constant(index).is_some());
        let arm =
            scopes.iter().rposition(|&(_, is_arm)| is_arm && !is_fixed).map_or(1, |position| position + 1);
        let depth = self.floor(&statement.operands).max(arm);
        if depth < scopes.len() {
            (statement.anchor, statement.note.is_speculative) = (Anchor::None, true);
        }
        let ty = self.graph.ty(id);
        Ok(self.at_depth(depth, |code| code.write(statement, &[ty])[0]))
    }

    fn mark(&mut self, id: Id, mark: Mark) -> Result<Var> {
        let (own, args) = (self.shared.callees.depth, &self.graph[id].args);
        if mark.depth().is_some_and(|depth| depth > own) {
            return self.value(args[0]);
        }
        let action = match mark {
            Mark::Held(depth) if depth == own => Action::Hold,
            Mark::Direction(depth) | Mark::Declared(depth) if depth == own => Action::Graft,
            _ => Action::Op(Op::Mark(mark)),
        };
        let operands = self.values(args)?;
        // Inside a loop that only reads it, an array would get a whole adjoint in each round.
        let (statement, ty) = (self.statement(id, action, operands, Anchor::None), self.graph.ty(id));
        let depth = if ty.is_array() { self.floor(&statement.operands) } else { self.shared.scopes.len() };
        let result = self.at_depth(depth, |code| code.write(statement, &[ty])[0]);
        self.shared.declared.note(mark, own, result);
        Ok(result)
    }

    fn branch(&mut self, id: Id, anchor: Anchor) -> Result<Slots> {
        let args = &self.graph[id].args;
        let (test, mut arms, mut ends) = (self.value(args[0])?, vec![], vec![]);
        for &arm in &args[1..] {
            self.shared.open(true);
            ends.push(self.slots(arm)?);
            arms.push(self.shared.close(vec![], vec![]));
        }
        let differing = || ends[0].iter().zip(&ends[1]).filter(|(then, otherwise)| then != otherwise);
        (arms[0].yields, arms[1].yields) =
            differing().filter_map(|(&then, &otherwise)| then.zip(otherwise)).unzip();
        let statement =
            Statement { blocks: arms, ..self.statement(id, Action::Op(Op::If), vec![test], anchor) };
        let mut results = self.write(statement).into_iter();
        Ok(ends[0]
            .iter()
            .zip(&ends[1])
            .map(|(then, otherwise)| if then == otherwise { *then } else { results.next() })
            .collect())
    }

    /// Imports the body of a binder whose phis have these starts.
    fn body(&mut self, body: Id, level: Level, starts: &Slots) -> Result<Block> {
        let (serial, code) = (self.shared.open(false), self.code());
        let index = code.fresh(Ty::INT);
        let phis: Slots = starts.iter().map(|&start| Some(code.measured(code.ty(start?)))).collect();
        let parameters = [index].into_iter().chain(phis.iter().flatten().copied()).collect();
        self.rounds.push(Round { level, serial, index, phis });
        let yields = self.slots(body)?;
        self.rounds.pop();
        Ok(self.shared.close(parameters, yields))
    }

    fn map(&mut self, id: Id, level: Level, anchor: Anchor) -> Result<Var> {
        let Node { op, args } = &self.graph[id];
        let operands = self.values(&[&args[..1], &self.graph[args[2]].args].concat())?;
        let blocks = vec![self.body(args[1], level, &vec![])?];
        let map = Statement { blocks, ..self.statement(id, Action::Op(*op), operands, anchor) };
        Ok(self.shared.code.restate_map(map, self.shared.callees.mode))
    }

    fn repeat(&mut self, id: Id, level: Level, anchor: Anchor) -> Result<Slots> {
        let Node { op, args } = &self.graph[id];
        let (count, starts) = (self.value(args[0])?, self.slots(args[1])?);
        let mut round = self.body(args[2], level, &starts)?;
        let operands: Vars = [count].into_iter().chain(starts.iter().flatten().copied()).collect();
        self.code().settle_extents(&operands[1..], &mut round);
        let statement =
            Statement { blocks: vec![round], ..self.statement(id, Action::Op(*op), operands, anchor) };
        let mut results = self.write(statement).into_iter();
        Ok(starts.iter().map(|start| start.and_then(|_| results.next())).collect())
    }

    fn call(&mut self, id: Id, callee: FunctionId, anchor: Anchor) -> Result<Slots> {
        let (arguments, callees) = (self.values(&self.graph[id].args)?, self.shared.callees);
        let function =
            callees.written(callee).ok_or_else(|| Error::new("a function cannot take its own derivative"))?;
        let stays = callees.is_recursive(callee)
            || (callees.mode == Mode::Reverse && callees.rerun(callee).is_some());
        if !stays && self.shared.code.variables.len() < LARGEST_INLINED {
            return Importer::new(self.shared, &function.graph, arguments).slots(function.root);
        }
        let statement = self.statement(id, Action::Op(Op::Call(callee)), arguments, anchor);
        Ok(self.code().write(statement, &function.results).into_iter().map(Some).collect())
    }
}

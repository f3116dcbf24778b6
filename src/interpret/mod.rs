//! The reference semantics: evaluates the IR directly, with no schedule and no generated code.

mod versions;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::diagnostic::{Cause, Error};
use crate::ir::{Function, FunctionId, Graph, Id, Level, Node, Op, Sink, Sinks};
use crate::runtime::{Array, Extents, Failure, Host, Kind, Routine, Scalar, Value};
use crate::stack::deeper;
use versions::Version;

/// Twice what the language promises.
const DEEPEST_RECURSION: usize = 200_000;

type Outcome<T> = Result<T, Failure>;

pub struct Interpreter<'a> {
    functions: &'a [Function],
    host: &'a Host,
    /// How many more nodes may be evaluated and elements allocated.
    fuel: u64,
    depth: usize,
}

impl<'a> Interpreter<'a> {
    pub fn new(functions: &'a [Function], host: &'a Host) -> Interpreter<'a> {
        Interpreter { functions, host, fuel: u64::MAX, depth: 0 }
    }

    /// Makes evaluation fail after this many steps and allocated elements.
    pub fn with_fuel(self, fuel: u64) -> Interpreter<'a> {
        Interpreter { fuel, ..self }
    }

    pub fn fuel(&self) -> u64 {
        self.fuel
    }

    pub fn call(&mut self, function: FunctionId, arguments: Vec<Value>) -> Outcome<Vec<Value>> {
        let function = &self.functions[function.0 as usize];
        self.evaluate(&function.graph, function.root, arguments)
    }

    /// The values of a bundle that lies outside every loop.
    pub fn evaluate(&mut self, graph: &Graph, root: Id, arguments: Vec<Value>) -> Outcome<Vec<Value>> {
        let results = self.activate(graph, root, arguments.into_iter().map(Item::from).collect())?;
        results.slots().iter().map(Item::value).collect()
    }

    fn activate(&mut self, graph: &Graph, root: Id, arguments: Vec<Item>) -> Outcome<Item> {
        let function = Scope { carried: arguments, ..Scope::default() };
        Activation { interpreter: self, graph, scopes: vec![function] }.evaluate(root)
    }

    fn spend(&mut self, amount: u64) -> Outcome<()> {
        self.fuel = self.fuel.saturating_sub(amount);
        if self.fuel == 0 {
            return Err(Error::of(Cause::Interrupted, "the budget of steps is used up").into());
        }
        Ok(self.host.interrupter.poll()?)
    }
}

#[derive(Clone)]
enum Item {
    Unit,
    Scalar(Scalar),
    Array(Version),
    Bundle(Rc<[Item]>),
}

impl From<Value> for Item {
    fn from(value: Value) -> Item {
        match value {
            Value::Scalar(scalar) => Item::Scalar(scalar),
            Value::Array(array) => Item::Array(array.into()),
        }
    }
}

impl Item {
    fn value(&self) -> Outcome<Value> {
        Ok(if let Item::Array(version) = self {
            version.read(Array::clone)?.into()
        } else {
            self.scalar().into()
        })
    }

    fn scalar(&self) -> Scalar {
        if let Item::Scalar(scalar) = self { *scalar } else { unreachable!("verified to be a scalar") }
    }

    fn array(&self) -> &Version {
        if let Item::Array(version) = self { version } else { unreachable!("verified to be an array") }
    }

    fn slots(&self) -> &[Item] {
        if let Item::Bundle(slots) = self { slots } else { std::slice::from_ref(self) }
    }
}

/// One round of a binder, or the function, whose `carried` are its arguments.
#[derive(Default)]
struct Scope {
    index: i64,
    carried: Vec<Item>,
    /// The nodes whose highest free level is this one.
    known: FxHashMap<Id, Item>,
}

struct Activation<'a, 'b> {
    interpreter: &'a mut Interpreter<'b>,
    graph: &'a Graph,
    /// By level.
    scopes: Vec<Scope>,
}

impl Activation<'_, '_> {
    fn evaluate(&mut self, mut id: Id) -> Outcome<Item> {
        while let Node { op: Op::Then | Op::Let, args } = &self.graph[id] {
            self.evaluate(args[0])?;
            id = args[1];
        }
        match self.graph[id].op {
            Op::Const(scalar) => return Ok(Item::Scalar(scalar)),
            Op::Param(position, _) => return Ok(self.scopes[0].carried[position as usize].clone()),
            Op::Index(level) => return Ok(Item::Scalar(Scalar::Int(self.scopes[usize::from(level)].index))),
            Op::Carried(level, slot, _) => {
                return Ok(self.scopes[usize::from(level)].carried[usize::from(slot)].clone());
            }
            _ => {}
        }
        let level = usize::from(self.graph.info(id).free.highest());
        if let Some(item) = self.scopes[level].known.get(&id) {
            return Ok(item.clone());
        }
        let item = deeper(|| self.compute(id))?;
        self.scopes[level].known.insert(id, item.clone());
        Ok(item)
    }

    fn compute(&mut self, id: Id) -> Outcome<Item> {
        self.interpreter.spend(1)?;
        let Node { op, args } = &self.graph[id];
        match *op {
            Op::Blank(ty) => Ok(Item::Array(Array::zeros(ty.kind, &vec![0; ty.rank()])?.into())),
            Op::Apply(primitive, _) => Ok(Item::Scalar(primitive.evaluate(&self.scalars(args)?))),
            Op::Extent(axis) => Ok(Item::Scalar(Scalar::Int(
                self.evaluate(args[0])?.array().extents()[usize::from(axis)] as i64,
            ))),
            Op::Get => self.get(id),
            Op::Set => self.set(id),
            Op::Pack => self.pack(id),
            Op::Map(level, sinks) => self.map(id, level, sinks),
            Op::Loop(level, _) => self.repeat(level, args),
            Op::If => self.test(args[0]).and_then(|test| self.evaluate(args[if test { 1 } else { 2 }])),
            Op::Bundle => Ok(Item::Bundle(self.items(args)?.into())),
            Op::Out(slot, _) => Ok(self.evaluate(args[0])?.slots()[usize::from(slot)].clone()),
            Op::Check(..) if self.test(args[0])? => Ok(Item::Unit),
            Op::Check(message, site) => {
                self.routine(id, Routine::Fail(message), &args[1..]).map_err(|failure| failure.at(site))
            }
            Op::Call(callee) => self.call(id, callee),
            Op::Routine(routine) => self.routine(id, routine, args),
            Op::Named(..) => self.evaluate(args[0]),
            Op::Unknown(kind) => Ok(Item::Scalar(arbitrary(kind, &self.scalars(args)?))),
            _ => Ok(Item::Unit),
        }
    }

    fn items(&mut self, ids: &[Id]) -> Outcome<Vec<Item>> {
        ids.iter().map(|&id| self.evaluate(id)).collect()
    }

    fn scalars(&mut self, ids: &[Id]) -> Outcome<SmallVec<[Scalar; 4]>> {
        ids.iter().map(|&id| Ok(self.evaluate(id)?.scalar())).collect()
    }

    fn ints(&mut self, ids: &[Id]) -> Outcome<SmallVec<[i64; 4]>> {
        Ok(self.scalars(ids)?.iter().map(|scalar| scalar.to_bits() as i64).collect())
    }

    fn test(&mut self, id: Id) -> Outcome<bool> {
        Ok(self.evaluate(id)?.scalar() == Scalar::Bool(true))
    }

    /// Points a failure of the node itself, and not of an operand, at its site.
    fn located<T>(&self, id: Id, outcome: Result<T, impl Into<Failure>>) -> Outcome<T> {
        outcome.map_err(|failure| self.graph.note(id).site.into_iter().fold(failure.into(), Failure::at))
    }

    fn allocate(&mut self, id: Id, kind: Kind, extents: &[usize]) -> Outcome<Array> {
        let size = extents.iter().fold(1u64, |size, &extent| size.saturating_mul(extent as u64));
        self.interpreter.spend(size.min(u64::MAX >> 8))?;
        self.located(id, Array::zeros(kind, extents))
    }

    fn get(&mut self, id: Id) -> Outcome<Item> {
        let (array, indices) = self.graph.access(id);
        let (array, indices, ty) = (self.evaluate(array)?, self.ints(&indices)?, self.graph.ty(id));
        if !ty.is_array() {
            return Ok(Item::Scalar(
                array.array().read(|array| array.get(&indices))?.unwrap_or(Scalar::zero(ty.kind)),
            ));
        }
        // A view would share the buffer, and so make every later write copy all of it.
        let mut row = match array.array().read(|array| array.row(&indices))? {
            Some(row) => row,
            None => self.allocate(id, ty.kind, &array.array().extents()[indices.len()..])?,
        };
        row.make_writable()?;
        Ok(Item::Array(row.into()))
    }

    fn set(&mut self, id: Id) -> Outcome<Item> {
        let [array, ref indices @ .., element] = self.graph[id].args[..] else { unreachable!("verified") };
        let (array, indices, element) = (self.evaluate(array)?, self.ints(indices)?, self.evaluate(element)?);
        self.located(id, array.array().with(&indices, element.scalar())).map(Item::Array)
    }

    fn pack(&mut self, id: Id) -> Outcome<Item> {
        let rows = self.items(&self.graph[id].args)?;
        let mut extents: Extents = smallvec::smallvec![rows.len()];
        if let Item::Array(first) = &rows[0] {
            extents.extend(first.extents());
        }
        let mut array = self.allocate(id, self.graph.ty(id).kind, &extents)?;
        rows.iter().zip(0..).try_for_each(|(row, position)| store(&mut array, position, row))?;
        Ok(Item::Array(array.into()))
    }

    fn map(&mut self, id: Id, level: Level, sinks: Sinks) -> Outcome<Item> {
        let [count, body, rows] = self.graph[id].args[..] else { unreachable!("verified") };
        let count = self.ints(&[count])?[0];
        let mut extents = self.ints(&self.graph[rows].args)?.into_iter();
        let mut results = vec![];
        for (sink, round) in sinks.iter().zip(self.graph.slot_types(body)) {
            let shape: Extents = [count]
                .into_iter()
                .chain(extents.by_ref().take(round.rank()))
                .map(|e| e.max(0) as usize)
                .collect();
            results.push(match sink.identity(round.kind) {
                Some(identity) => Value::from(identity),
                None => self.allocate(id, round.kind, &shape)?.into(),
            });
        }
        self.rounds(level, count, vec![], |this, index| {
            for ((sink, result), round) in sinks.iter().zip(&mut results).zip(this.evaluate(body)?.slots()) {
                match (sink, result) {
                    (Sink::Fold(primitive), Value::Scalar(total)) => {
                        *total = primitive.evaluate(&[*total, round.scalar()])
                    }
                    (_, Value::Array(array)) => store(array, index, round)?,
                    _ => unreachable!("a fold has a scalar result"),
                }
            }
            Ok(true)
        })?;
        let mut results = results.into_iter().map(Item::from);
        Ok(if sinks.single().is_some() {
            results.next().expect("one sink")
        } else {
            Item::Bundle(results.collect())
        })
    }

    fn repeat(&mut self, level: Level, args: &[Id]) -> Outcome<Item> {
        let (count, starts) = (self.ints(&args[..1])?[0], self.items(&self.graph[args[1]].args)?);
        let last = self.rounds(level, count, starts, |this, _| {
            let round = this.evaluate(args[2])?;
            let (goes_on, nexts) = round.slots().split_last().expect("verified");
            this.scopes[usize::from(level)].carried = nexts.to_vec();
            Ok(goes_on.scalar() == Scalar::Bool(true))
        })?;
        Ok(Item::Bundle(last.into()))
    }

    /// Runs rounds in a scope at `level`, which hides any open scopes at that level or deeper.
    fn rounds(
        &mut self,
        level: Level,
        count: i64,
        carried: Vec<Item>,
        mut round: impl FnMut(&mut Self, i64) -> Outcome<bool>,
    ) -> Outcome<Vec<Item>> {
        let (level, open) = (usize::from(level), self.scopes.len());
        let hidden = self.scopes.split_off(level.min(open));
        self.scopes.resize_with(level, Scope::default);
        self.scopes.push(Scope { carried, ..Scope::default() });
        for index in 0..count {
            self.interpreter.spend(1)?;
            self.scopes[level].index = index;
            self.scopes[level].known.clear();
            if !round(self, index)? {
                break;
            }
        }
        let last = self.scopes.pop().expect("just pushed").carried;
        self.scopes.truncate(open);
        self.scopes.extend(hidden);
        Ok(last)
    }

    /// The operands of a call or routine, without its moment.
    fn operands(&mut self, args: &[Id]) -> Outcome<Vec<Item>> {
        Ok(self.items(args)?.into_iter().filter(|item| !matches!(item, Item::Unit)).collect())
    }

    fn call(&mut self, id: Id, callee: FunctionId) -> Outcome<Item> {
        let arguments = self.operands(&self.graph[id].args)?;
        let callee = &self.interpreter.functions[callee.0 as usize];
        self.interpreter.depth += 1;
        let results = match self.interpreter.depth > DEEPEST_RECURSION {
            true => Err(Failure::too_deep()),
            false => self.interpreter.activate(&callee.graph, callee.root, arguments),
        };
        self.interpreter.depth -= 1;
        self.located(id, results)
    }

    fn routine(&mut self, id: Id, routine: Routine, args: &[Id]) -> Outcome<Item> {
        let operands: Vec<Value> = self.operands(args)?.iter().map(Item::value).collect::<Outcome<_>>()?;
        let sizes = operands
            .iter()
            .map(|value| if let Value::Array(array) = value { array.size() as u64 } else { 0 });
        self.interpreter.spend(sizes.sum())?;
        let result = routine.run(self.interpreter.host, operands);
        let result =
            if matches!(self.graph[id].op, Op::Check(..)) { result? } else { self.located(id, result)? };
        Ok(result.map_or(Item::Unit, Item::from))
    }
}

fn store(array: &mut Array, position: i64, row: &Item) -> Outcome<()> {
    let Item::Array(row) = row else { return Ok(array.set(&[position], row.scalar())?) };
    Ok(row.read(|row| array.set_row(position as usize, row))??)
}

/// The value of an unknown function, whose first operand picks which it is. The even ones give only small
/// whole numbers.
fn arbitrary(kind: Kind, operands: &[Scalar]) -> Scalar {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(operands) >> 8;
    let edges = Scalar::edges(kind);
    match (kind, (hash % 9) as i64 - 4) {
        _ if kind == Kind::Bool || (operands[0].to_bits() % 2 == 1 && hash & 1 << 40 == 0) => {
            edges[hash as usize % edges.len()]
        }
        (Kind::Float, small) => Scalar::Float(small as f64),
        (_, small) => Scalar::Int(small),
    }
}

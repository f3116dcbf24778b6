//! Writing statements into the innermost open block, with the types and shapes of their results.

use super::{Action, Block, Code, Leaf, Statement, Var, Vars};
use crate::ir::{Math, Op, Order, Primitive, Sink, Sinks};
use crate::runtime::{Kind, Routine, Scalar, Ty};

/// Gives the element at some indices.
pub type Element<'a> = &'a mut dyn FnMut(&mut Code, &[Var]) -> Var;

/// The addition of two contributions to a derivative.
const ACCUMULATE: Op = Op::Apply(Primitive::Add, Math::Derived);

impl Code {
    pub fn constant(&mut self, scalar: Scalar) -> Var {
        self.leaf(Leaf::Op(Op::Const(scalar)), Ty::scalar(scalar.kind()))
    }

    pub fn int(&mut self, value: i64) -> Var {
        self.constant(Scalar::Int(value))
    }

    pub fn float(&mut self, value: f64) -> Var {
        self.constant(Scalar::Float(value))
    }

    /// 0, `false`, or an array whose extents are all 0.
    pub fn blank(&mut self, ty: Ty) -> Var {
        if !ty.is_array() {
            return self.constant(Scalar::zero(ty.kind));
        }
        let var = self.leaf(Leaf::Op(Op::Blank(ty)), ty);
        self.variable_mut(var).shape = vec![self.int(0); ty.rank()];
        var
    }

    /// A variable that something other than a plain statement defines here: a phi, or a further result.
    pub fn measured(&mut self, ty: Ty) -> Var {
        let var = self.fresh(ty);
        self.measure(var, vec![]);
        var
    }

    /// Gives an array its shape, of which the extents that are not `known` are read from the array.
    pub fn measure(&mut self, array: Var, known: Vec<Option<Var>>) {
        let rank = self.ty(array).rank;
        let extent = |axis: u8| {
            let known = known.get(usize::from(axis)).copied().flatten();
            known.unwrap_or_else(|| self.op(Op::Extent(axis), &[array]))
        };
        let shape = (0..rank).map(extent).collect();
        self.variable_mut(array).shape = shape;
    }

    /// Completes a statement with results of these types, and writes it.
    pub fn write(&mut self, mut statement: Statement, types: &[Ty]) -> Vars {
        let results: Vars = types.iter().map(|&ty| self.fresh(ty)).collect();
        statement.results = results.clone();
        let shapes: Vec<_> = (0..types.len()).map(|slot| self.known_shape(&statement, slot)).collect();
        self.extend([statement]);
        results.iter().zip(shapes).for_each(|(&result, shape)| self.measure(result, shape));
        results
    }

    /// The types of the results of any statement but a call.
    pub fn result_types(&self, Statement { action, operands, blocks, .. }: &Statement) -> Vec<Ty> {
        let types = |vars: &[Var]| vars.iter().map(|&var| self.ty(var)).collect::<Vec<_>>();
        let first = || self.ty(operands[0]);
        vec![match *action {
            Action::Op(Op::Apply(primitive, _)) => {
                let kind = self.ty(operands[operands.len() - 1]).kind;
                Ty::scalar(primitive.result(kind).unwrap_or(kind))
            }
            Action::Op(Op::Extent(_)) | Action::Put => Ty::INT,
            Action::Op(Op::Get) => first().with_rank(first().rank() + 1 - operands.len()),
            Action::Op(Op::Pack) => first().with_rank(first().rank() + 1),
            Action::Op(Op::Unknown(kind)) => Ty::scalar(kind),
            Action::Op(Op::Map(_, sinks)) => {
                sinks.single().expect("one sink").result(self.ty(blocks[0].yields[0]))
            }
            Action::Op(Op::Loop(..)) => return types(&operands[1..]),
            Action::Op(Op::If) => return types(&blocks[0].yields),
            Action::Op(Op::Routine(routine)) => {
                return routine.result(&types(operands)).into_iter().collect();
            }
            Action::Op(Op::Check(..)) | Action::Outside(_) => return vec![],
            _ => first(),
        }]
    }

    fn known_shape(&mut self, statement: &Statement, slot: usize) -> Vec<Option<Var>> {
        let Statement { action, operands, blocks, results, .. } = statement;
        if !self.is_array(results[slot]) {
            return vec![];
        }
        let shape = |k: usize| self.shape(operands[k]);
        let known = match *action {
            Action::Op(Op::Get) => shape(0)[operands.len() - 1..].to_vec(),
            Action::Op(Op::Pack) => [vec![self.int(operands.len() as i64)], self.shape(operands[0])].concat(),
            Action::Op(Op::Map(..)) => operands.clone(),
            Action::Op(Op::If) => return self.common_shape(blocks[0].yields[slot], blocks[1].yields[slot]),
            Action::Op(Op::Loop(..)) => {
                return self.common_shape(operands[1 + slot], blocks[0].parameters[1 + slot]);
            }
            Action::Op(Op::Routine(Routine::Reshape)) => operands[1..].to_vec(),
            Action::Op(Op::Routine(Routine::Product)) => {
                [&shape(0)[..shape(0).len() - 1], &shape(1)[1..]].concat()
            }
            Action::Op(Op::Routine(Routine::Solve)) => shape(1),
            Action::Op(Op::Routine(Routine::Cholesky | Routine::Sort | Routine::ArgSort)) => shape(0),
            Action::Op(Op::Routine(Routine::Append)) => {
                let (mut joined, lengths) =
                    (self.common_shape(operands[0], operands[1]), [shape(0)[0], shape(1)[0]]);
                joined[0] = Some(self.apply(Primitive::Add, &lengths));
                return joined;
            }
            Action::Op(Op::Routine(_) | Op::Call(_)) | Action::Recording(_) => vec![],
            _ => shape(0),
        };
        known.into_iter().map(Some).collect()
    }

    fn common_shape(&self, a: Var, b: Var) -> Vec<Option<Var>> {
        self.shape(a).into_iter().zip(self.shape(b)).map(|(a, b)| (a == b).then_some(a)).collect()
    }

    pub fn act(&mut self, action: Action, operands: &[Var]) -> Var {
        self.with_blocks(action, operands.to_vec(), vec![])[0]
    }

    pub fn op(&mut self, op: Op, operands: &[Var]) -> Var {
        self.act(Action::Op(op), operands)
    }

    fn with_blocks(&mut self, action: Action, operands: Vars, blocks: Vec<Block>) -> Vars {
        let statement = Statement { blocks, note: self.note, ..Statement::new(action, operands, vec![]) };
        let types = self.result_types(&statement);
        self.write(statement, &types)
    }

    /// Defines a variable again, or for the first time, as another.
    pub fn define(&mut self, var: Var, value: Var) {
        self.extend([Statement::new(Action::Copy, vec![value], vec![var])]);
    }

    pub fn apply(&mut self, primitive: Primitive, operands: &[Var]) -> Var {
        self.op(Op::strict(primitive), operands)
    }

    pub fn routine(&mut self, routine: Routine, operands: &[Var]) -> Var {
        self.op(Op::Routine(routine), operands)
    }

    pub fn get(&mut self, array: Var, indices: &[Var]) -> Var {
        if indices.is_empty() { array } else { self.op(Op::Get, &[&[array], indices].concat()) }
    }

    pub fn set(&mut self, array: Var, indices: &[Var], element: Var) -> Var {
        self.op(Op::Set, &[&[array], indices, &[element]].concat())
    }

    /// A vector with one more element.
    pub fn push(&mut self, vector: Var, element: Var) -> Var {
        let tail = self.op(Op::Pack, &[element]);
        self.routine(Routine::Append, &[vector, tail])
    }

    /// The sum of two contributions to a derivative, element by element.
    pub fn sum(&mut self, shape: &[Var], a: Var, b: Var) -> Var {
        self.combine(ACCUMULATE, shape, [a, b])
    }

    pub fn combine(&mut self, op: Op, shape: &[Var], operands: [Var; 2]) -> Var {
        self.tabulate(shape, &mut |code, at| {
            let elements = operands.map(|operand| code.get(operand, at));
            code.op(op, &elements)
        })
    }

    /// Adds contributions of some shape to the element, or the row, of `array` at `indices`.
    pub fn increment(&mut self, array: Var, indices: &[Var], shape: &[Var], term: Element) -> Var {
        self.update(array, shape, Order::Independent, &mut vec![], &mut |code, array, at| {
            let term = term(code, at);
            code.act(Action::Increment(ACCUMULATE), &[&[array], indices, at, &[term]].concat())
        })
    }

    /// Replaces the element, or the row, of `array` at `index`.
    pub fn store(&mut self, array: Var, index: Var, row: Var) -> Var {
        self.update(
            array,
            &self.shape(array)[1..],
            Order::Independent,
            &mut vec![],
            &mut |code, array, at| {
                let element = code.get(row, at);
                code.set(array, &[&[index], at].concat(), element)
            },
        )
    }

    /// A nest of loops that carry an array, which `change` changes at each index of `shape`.
    pub fn update(
        &mut self,
        array: Var,
        shape: &[Var],
        order: Order,
        at: &mut Vars,
        change: &mut dyn FnMut(&mut Code, Var, &[Var]) -> Var,
    ) -> Var {
        let Some(&count) = shape.get(at.len()) else { return change(self, array, at) };
        self.open();
        let (index, phi) = (self.fresh(Ty::INT), self.like(array));
        at.push(index);
        let next = self.update(phi, shape, order, at, change);
        let goes_on = self.constant(Scalar::Bool(true));
        let round = self.close(vec![index, phi], vec![next, goes_on]);
        self.repeat(order, count, vec![array], round)[0]
    }

    /// A variable of the same type and shape.
    pub fn like(&mut self, model: Var) -> Var {
        let var = self.fresh(self.ty(model));
        self.share_shape(var, model);
        var
    }

    pub fn repeat(&mut self, order: Order, count: Var, starts: Vars, round: Block) -> Vars {
        self.with_blocks(Action::Op(Op::Loop(0, order)), [vec![count], starts].concat(), vec![round])
    }

    pub fn branch(&mut self, test: Var, arms: [Block; 2]) -> Vars {
        self.with_blocks(Action::Op(Op::If), vec![test], arms.into())
    }

    /// A map whose operands are its count and the extents of its rows.
    pub fn map(&mut self, sink: Sink, operands: &[Var], round: Block) -> Var {
        self.with_blocks(Action::Op(Op::Map(0, Sinks::new(&[sink]))), operands.to_vec(), vec![round])[0]
    }

    pub fn tabulate(&mut self, shape: &[Var], element: Element) -> Var {
        self.nest(shape, &mut vec![], element)
    }

    fn nest(&mut self, shape: &[Var], at: &mut Vars, element: Element) -> Var {
        let extents = &shape[at.len()..];
        if extents.is_empty() {
            return element(self, at);
        }
        self.open();
        let index = self.fresh(Ty::INT);
        at.push(index);
        let value = self.nest(shape, at, element);
        let round = self.close(vec![index], vec![value]);
        self.map(Sink::Collect, extents, round)
    }

    pub fn zeros(&mut self, kind: Kind, shape: &[Var]) -> Var {
        self.tabulate(shape, &mut |code, _| code.constant(Scalar::zero(kind)))
    }

    pub fn transpose(&mut self, matrix: Var) -> Var {
        let shape = self.shape(matrix);
        self.tabulate(&[shape[1], shape[0]], &mut |code, at| code.get(matrix, &[at[1], at[0]]))
    }

    /// The rows of `array` from `start` on, as many as make this shape.
    pub fn slice(&mut self, array: Var, start: Var, shape: &[Var]) -> Var {
        self.tabulate(shape, &mut |code, at| {
            let row = code.apply(Primitive::Add, &[start, at[0]]);
            code.get(array, &[&[row], &at[1..]].concat())
        })
    }

    pub fn product(&mut self, factors: &[Var]) -> Var {
        factors[1..]
            .iter()
            .fold(factors[0], |product, &factor| self.apply(Primitive::Mul, &[product, factor]))
    }

    /// The elements of a vector from `start` on, as an array of this shape.
    pub fn unflatten(&mut self, vector: Var, start: Var, shape: &[Var]) -> Var {
        self.tabulate(shape, &mut |code, at| {
            let offset = at[1..].iter().zip(&shape[1..]).fold(at[0], |row, (&index, &extent)| {
                let first = code.apply(Primitive::Mul, &[row, extent]);
                code.apply(Primitive::Add, &[first, index])
            });
            let position = code.apply(Primitive::Add, &[start, offset]);
            code.get(vector, &[position])
        })
    }

    /// Gives a loop one more slot, and returns its result, which is still to be measured.
    pub fn add_slot(&mut self, repeat: &mut Statement, start: Var, phi: Var, next: Var) -> Var {
        let (round, result) = (&mut repeat.blocks[0], self.fresh(self.ty(start)));
        round.parameters.push(phi);
        round.yields.insert(round.yields.len() - 1, next);
        repeat.operands.push(start);
        repeat.results.push(result);
        result
    }

    /// Gives a branch one more result, which is still to be measured.
    pub fn add_result(&mut self, branch: &mut Statement, yields: [Var; 2]) -> Var {
        let result = self.fresh(self.ty(yields[0]));
        branch.blocks.iter_mut().zip(yields).for_each(|(arm, value)| arm.yields.push(value));
        branch.results.push(result);
        result
    }

    /// A statement, and then those that measure the results that were added to it.
    pub fn measuring(&mut self, statement: Statement, added: &[Var]) -> Vec<Statement> {
        let mut statements = vec![statement];
        self.append_to(&mut statements, |code| {
            added
                .iter()
                .for_each(|&result| code.measure(result, code.shape(result).into_iter().map(Some).collect()))
        });
        statements
    }

    /// The loop that does the work of a map, round by round. What it starts from is written here.
    pub fn as_loop(&mut self, mut map: Statement) -> Statement {
        let Some(Op::Map(_, sinks)) = map.op() else { return map };
        let (result, round) = (map.results[0], &mut map.blocks[0]);
        let (kind, phi, index, value) =
            (self.ty(result).kind, self.like(result), round.parameters[0], round.yields[0]);
        let (start, next) = match sinks.single() {
            Some(Sink::Fold(primitive)) => {
                let math = if kind == Kind::Float { Math::Derived } else { Math::Strict };
                let start = self.constant(primitive.identity(kind).expect("a fold has an identity"));
                (
                    start,
                    self.append_to(&mut round.statements, |code| {
                        code.op(Op::Apply(primitive, math), &[phi, value])
                    }),
                )
            }
            _ => (
                self.zeros(kind, &map.operands),
                self.append_to(&mut round.statements, |code| code.store(phi, index, value)),
            ),
        };
        round.parameters.push(phi);
        round.yields = vec![next, self.constant(Scalar::Bool(true))];
        Statement {
            action: Action::Op(Op::Loop(0, Order::Sequential)),
            operands: vec![map.operands[0], start],
            ..map
        }
    }
}

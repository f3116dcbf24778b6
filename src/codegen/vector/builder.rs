//! Writing a kernel. Each pure operation is made once, and outside every loop that it does not depend on.

use rustc_hash::FxHashMap;

use super::kernel::*;

pub struct Builder {
    kernel: Kernel,
    facts: Vec<Facts>,
    scopes: Vec<Scope>,
    known: FxHashMap<(Op, Operands), Value>,
}

struct Facts {
    /// Of the scope that defines it.
    depth: usize,
    /// All its lanes are equal.
    is_uniform: bool,
    definition: Option<(Op, Operands)>,
}

/// A loop or an arm. What it defines is forgotten when it closes.
#[derive(Default)]
struct Scope {
    /// The block being written, or the one from which the next scope was entered.
    block: BlockId,
    is_loop: bool,
    defined: Vec<Value>,
}

impl Builder {
    pub fn new() -> Builder {
        let kernel = Kernel { blocks: vec![Block::default()], layout: vec![0], classes: vec![] };
        Builder { kernel, facts: vec![], scopes: vec![Scope::default()], known: FxHashMap::default() }
    }

    pub fn finish(mut self) -> Kernel {
        self.kernel.layout.sort_by_key(|&id| self.kernel.blocks[id].is_cold);
        self.kernel
    }

    pub fn class(&self, value: Value) -> Class {
        self.kernel.classes[value.0]
    }

    pub fn depth(&self, value: Value) -> usize {
        self.facts[value.0].depth
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        self.facts[value.0].is_uniform
    }

    /// The pure operation that made a value.
    pub fn definition(&self, value: Value) -> Option<(Op, &[Value])> {
        self.facts[value.0].definition.as_ref().map(|(op, operands)| (*op, &operands[..]))
    }

    fn value(&mut self, class: Class, facts: Facts) -> Value {
        self.kernel.classes.push(class);
        self.facts.push(facts);
        Value(self.facts.len() - 1)
    }

    fn append(&mut self, depth: usize, instruction: Instruction) {
        self.kernel.blocks[self.scopes[depth].block].instructions.push(instruction);
    }

    pub fn int(&mut self, value: i64) -> Value {
        self.pure(Op::Int(value), &[])
    }

    pub fn pure(&mut self, op: Op, operands: &[Value]) -> Value {
        let key = (op, Operands::from(operands));
        if let Some(value) = self.known.get(&key).copied().or_else(|| self.simplified(op, operands)) {
            return value;
        }
        let floor = operands.iter().map(|&operand| self.depth(operand)).max();
        let outermost_loop = |floor| (floor + 1..self.scopes.len()).find(|&depth| self.scopes[depth].is_loop);
        let depth = floor.map_or(0, |floor| outermost_loop(floor).unwrap_or(self.scopes.len()) - 1);
        let is_uniform = match op {
            Op::Ramp { step, .. } => step == 0,
            _ => op == Op::Splat || operands.iter().all(|&operand| self.is_uniform(operand)),
        };
        let facts = Facts { depth, is_uniform, definition: Some(key.clone()) };
        let value = self.value(self.class_of(op, operands), facts);
        self.append(depth, Instruction { op, operands: operands.into(), address: None, result: Some(value) });
        self.scopes[depth].defined.push(value);
        self.known.insert(key, value);
        value
    }

    fn class_of(&self, op: Op, operands: &[Value]) -> Class {
        use Op::*;
        match op {
            Row | Int(_) | Sum | Difference | Product | Bits(_) | Words(_) | IfLess(_) | FirstLane
            | Fetch => Class::Scalar,
            Truth(_) | Compare(_) | IntEqual | IntLess(_) => Class::Mask,
            And | Or | Xor | AndNot => self.class(operands[0]),
            _ => Class::Vector,
        }
    }

    /// Tidies what turning branches into masks leaves behind.
    fn simplified(&mut self, op: Op, operands: &[Value]) -> Option<Value> {
        let truth = |value: Value| match self.definition(value) {
            Some((Op::Truth(holds), _)) => Some(holds),
            _ => None,
        };
        match (op, operands) {
            (Op::And | Op::Or, &[a, b]) if a == b => Some(a),
            (Op::And | Op::Or, &[a, b]) => {
                let decides = op == Op::Or;
                let choose =
                    |(own, other)| truth(own).map(|holds| if holds == decides { own } else { other });
                [(a, b), (b, a)].into_iter().find_map(choose)
            }
            (Op::AndNot, &[_, b]) if truth(b) == Some(false) => Some(b),
            (Op::Select, &[test, then, _]) if truth(test) == Some(true) => Some(then),
            (Op::Select, &[_, then, otherwise]) if then == otherwise => Some(then),
            (Op::Select, &[test, then, otherwise]) if self.class(then) == Class::Mask => {
                let halves = [self.pure(Op::And, &[test, then]), self.pure(Op::AndNot, &[test, otherwise])];
                Some(self.pure(Op::Or, &halves))
            }
            (Op::Select, &[test, then, otherwise]) => match self.definition(then)? {
                (Op::Select, &[inner, then, other]) if other == otherwise => {
                    let both = self.pure(Op::And, &[test, inner]);
                    Some(self.pure(Op::Select, &[both, then, otherwise]))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// Reads memory at this point.
    pub fn read(&mut self, op: Op, address: Option<Address>, operands: &[Value]) -> Value {
        self.read_in(self.scopes.len() - 1, op, address, operands)
    }

    /// Reads a word of the row, which does not change, on entry.
    pub fn input(&mut self, op: Op, position: usize) -> Value {
        let row = self.pure(Op::Row, &[]);
        self.read_in(0, op, Some(Address::at(row, 8 * position)), &[])
    }

    fn read_in(&mut self, depth: usize, op: Op, address: Option<Address>, operands: &[Value]) -> Value {
        let facts = Facts { depth, is_uniform: op == Op::FetchSplat, definition: None };
        let value = self.value(self.class_of(op, operands), facts);
        self.append(depth, Instruction { op, operands: operands.into(), address, result: Some(value) });
        value
    }

    pub fn write(&mut self, op: Op, address: Option<Address>, operands: &[Value]) {
        self.append(
            self.scopes.len() - 1,
            Instruction { op, operands: operands.into(), address, result: None },
        );
    }

    /// A block whose parameters are like these values.
    pub fn block_like(&mut self, models: &[Value]) -> BlockId {
        let parameter = |&model: &Value| {
            self.value(self.class(model), Facts { depth: 0, is_uniform: false, definition: None })
        };
        let parameters = models.iter().map(parameter).collect();
        self.kernel.blocks.push(Block { parameters, ..Block::default() });
        self.kernel.blocks.len() - 1
    }

    /// Goes on in a block, and returns its parameters.
    pub fn enter(&mut self, block: BlockId) -> Vec<Value> {
        let (depth, parameters) = (self.scopes.len() - 1, self.kernel.blocks[block].parameters.clone());
        parameters.iter().for_each(|parameter| self.facts[parameter.0].depth = depth);
        self.scopes[depth].block = block;
        self.kernel.layout.push(block);
        parameters
    }

    fn end(&mut self, exit: Exit) {
        self.kernel.blocks[self.scopes[self.scopes.len() - 1].block].exit = exit;
    }

    pub fn jump(&mut self, block: BlockId, values: &[Value]) {
        self.end(Exit::Jump(block, values.into()));
    }

    /// Ends the block, and returns the two that follow it.
    pub fn branch(&mut self, test: Test) -> [BlockId; 2] {
        let arms = [(); 2].map(|()| self.block_like(&[]));
        self.end(Exit::Branch(test, arms));
        arms
    }

    /// It goes to the end, so no other block may use what it defines.
    fn mark_cold(&mut self, block: BlockId) {
        self.kernel.blocks[block].is_cold = true;
    }

    /// Goes on here if the test holds, and otherwise in `other`.
    pub fn unless(&mut self, test: Test, other: BlockId, values: &[Value]) {
        let [stays, leaves] = self.branch(test);
        self.enter(leaves);
        self.mark_cold(leaves);
        self.jump(other, values);
        self.enter(stays);
    }

    /// Jumps to the head of a new loop, and returns that block and its parameters.
    pub fn open_loop(&mut self, starts: &[Value]) -> (BlockId, Vec<Value>) {
        let head = self.block_like(starts);
        self.jump(head, starts);
        self.scopes.push(Scope { is_loop: true, ..Scope::default() });
        (head, self.enter(head))
    }

    /// Repeats the loop if the test holds, and otherwise goes on behind it, still in its scope.
    pub fn repeat_if(&mut self, test: Test, head: BlockId, nexts: &[Value]) {
        let [again, done] = self.branch(test);
        self.enter(again);
        self.jump(head, nexts);
        self.enter(done);
    }

    pub fn open_arm(&mut self, block: BlockId) {
        self.scopes.push(Scope::default());
        self.enter(block);
    }

    /// Opens an arm at a block, and returns its parameters, unless nothing jumps there.
    pub fn open_if_reached(&mut self, block: BlockId) -> Option<Vec<Value>> {
        let leads_there = |other: &Block| matches!(other.exit, Exit::Jump(target, _) if target == block);
        self.kernel.blocks.iter().any(leads_there).then(|| {
            self.mark_cold(block);
            self.scopes.push(Scope::default());
            self.enter(block)
        })
    }

    /// Ends the innermost loop or arm with a jump.
    pub fn close(&mut self, target: BlockId, values: &[Value]) {
        self.jump(target, values);
        self.forget();
    }

    /// Closes a scope whose last block has been ended.
    pub fn forget(&mut self) {
        for value in self.scopes.pop().expect("a scope is open").defined {
            self.known.remove(self.facts[value.0].definition.as_ref().expect("it is pure"));
        }
    }
}

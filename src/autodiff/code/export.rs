//! From statements back to the graph, with chains that keep their order.

use super::{Action, Anchor, Block, Code, Leaf, Statement, Var};
use crate::diagnostic::{Error, Result};
use crate::ir::{Cycles, Function, Graph, Id, Level, Levels, Node, Note, Op, Primitive, Slot, Step, prune};
use crate::runtime::Ty;
use crate::stack::deeper;
use crate::syntax::ast::Name;

/// The steps of a block that stands inside `level` binders, and its values. `effects` numbers the moments.
pub fn region(
    code: &Code,
    block: &Block,
    graph: &mut Graph,
    level: Level,
    effects: &mut u32,
) -> Result<(Vec<Step>, Vec<Id>)> {
    Exporter { code, graph, ids: vec![None; code.variables.len()], level, effects }.block(block, &[])
}

pub fn function(code: &Code, block: &Block, name: Name) -> Result<Function> {
    let mut graph = Graph::default();
    let parameter = |&var: &Var| (code.variable(var).name.unwrap_or_else(|| "kept".into()), code.ty(var));
    let parameters: Vec<(Name, Ty)> = block.parameters.iter().map(parameter).collect();
    let ids: Vec<Id> = parameters
        .iter()
        .zip(0..)
        .map(|(&(_, ty), position)| graph.add(Op::Param(position, ty), []))
        .collect();
    let mut exporter = Exporter {
        code,
        graph: &mut graph,
        ids: vec![None; code.variables.len()],
        level: 0,
        effects: &mut 0,
    };
    let root = exporter.bundled(block, &ids)?;
    let (graph, root) = prune(&graph, root, block.yields.len(), Cycles::Drop);
    Ok(Function {
        name,
        parameters,
        results: block.yields.iter().map(|&var| code.ty(var)).collect(),
        graph,
        root,
    })
}

struct Exporter<'a> {
    code: &'a Code,
    graph: &'a mut Graph,
    /// The innermost definition of each variable.
    ids: Vec<Option<Id>>,
    level: Level,
    effects: &'a mut u32,
}

impl Exporter<'_> {
    fn id(&mut self, var: Var) -> Id {
        match self.code.variable(var).leaf {
            Some(Leaf::Op(op)) => self.graph.add(op, []),
            Some(Leaf::Outside(id)) => id,
            None => self.ids[var.0 as usize].expect("a variable is defined before it is used"),
        }
    }

    fn block(&mut self, block: &Block, parameters: &[Id]) -> Result<(Vec<Step>, Vec<Id>)> {
        block.parameters.iter().zip(parameters).for_each(|(var, &id)| self.ids[var.0 as usize] = Some(id));
        let results = block.statements.iter().flat_map(|statement| &statement.results);
        let (mut steps, hidden): (_, Vec<_>) =
            (vec![], results.map(|var| (var.0 as usize, self.ids[var.0 as usize])).collect());
        for statement in &block.statements {
            let id = deeper(|| self.node(statement))?;
            self.define(statement, id);
            steps.extend(match statement.anchor {
                Anchor::None => None,
                Anchor::IfNeeded if self.graph[id].op.is_light() => Some(Step::Read(id)),
                Anchor::IfNeeded if !statement.has_effects() => Some(Step::Work(id)),
                _ => Some(Step::Required(id)),
            });
        }
        let values = block.yields.iter().map(|&var| self.id(var)).collect();
        hidden.into_iter().for_each(|(var, id)| self.ids[var] = id);
        Ok((steps, values))
    }

    fn bundled(&mut self, block: &Block, parameters: &[Id]) -> Result<Id> {
        let (steps, values) = self.block(block, parameters)?;
        let bundle = self.graph.add(Op::Bundle, values);
        Ok(self.graph.seal(&steps, bundle, false))
    }

    fn define(&mut self, statement: &Statement, id: Id) {
        for (var, slot) in statement.results.iter().zip(0..) {
            let is_whole = self.graph.info(id).ty.value().is_some();
            let value = if is_whole { id } else { self.graph.add(Op::Out(slot, self.code.ty(*var)), [id]) };
            self.graph.annotate(value, Note { name: self.code.variable(*var).name, ..Note::default() });
            self.ids[var.0 as usize] = Some(value);
        }
    }

    fn node(&mut self, statement: &Statement) -> Result<Id> {
        let (mut args, note): (Vec<Id>, _) =
            (statement.operands.iter().map(|&var| self.id(var)).collect(), statement.note);
        if statement.anchor == Anchor::Effect {
            args.insert(0, self.moment());
        }
        let node = match statement.action {
            Action::Outside(id) => return Ok(id),
            Action::Copy | Action::Hold | Action::Graft => return Ok(args[0]),
            Action::Op(Op::Apply(primitive @ (Primitive::Add | Primitive::Sub | Primitive::Mul), _))
                if self.graph.ty(args[0]) == Ty::INT =>
            {
                return Ok(self.graph.index_arithmetic(primitive, &args));
            }
            Action::Op(Op::Get) => return Ok(self.element(&args, note)),
            Action::Increment(addition) => {
                let term = args.pop().expect("a term");
                let old = self.element(&args, Note { name: None, ..note });
                args.push(self.graph.add(addition, [old, term]));
                Node::new(Op::Set, args)
            }
            Action::Op(Op::If) => Node::new(
                Op::If,
                [args[0], self.bundled(&statement.blocks[0], &[])?, self.bundled(&statement.blocks[1], &[])?],
            ),
            Action::Op(op @ (Op::Map(..) | Op::Loop(..))) => self.binder(op, &args, &statement.blocks[0])?,
            Action::Op(op) => Node::new(op, args),
            Action::Link | Action::Put | Action::Recording(_) => unreachable!("the heaps have been threaded"),
        };
        Ok(self.graph.add_noted(node, note))
    }

    fn element(&mut self, place: &[Id], note: Note) -> Id {
        let element = place[1..].iter().fold(place[0], |row, &index| self.graph.add(Op::Get, [row, index]));
        self.graph.annotate(element, note);
        element
    }

    fn moment(&mut self) -> Id {
        let indices: Vec<Id> = (1..=self.level).map(|level| self.graph.add(Op::Index(level), [])).collect();
        *self.effects += 1;
        self.graph.add(Op::Moment(*self.effects - 1), indices)
    }

    fn binder(&mut self, op: Op, args: &[Id], round: &Block) -> Result<Node> {
        if self.level == Levels::DEEPEST {
            return Err(Error::new(format!(
                "this derivative would nest loops more than {} deep",
                Levels::DEEPEST
            )));
        }
        self.level += 1;
        let (level, rest) = (self.level, self.graph.add(Op::Bundle, args[1..].iter().copied()));
        let phis = round.parameters[1..]
            .iter()
            .zip(0 as Slot..)
            .map(|(&phi, slot)| Op::Carried(level, slot, self.code.ty(phi)));
        let variables: Vec<Id> =
            [Op::Index(level)].into_iter().chain(phis).map(|op| self.graph.add(op, [])).collect();
        let args = if let Op::Loop(..) = op {
            [args[0], rest, self.bundled(round, &variables)?]
        } else {
            let (steps, values) = self.block(round, &variables)?;
            [args[0], self.graph.seal(&steps, values[0], false), rest]
        };
        self.level -= 1;
        Ok(Node::new(op.with_level(level), args))
    }
}

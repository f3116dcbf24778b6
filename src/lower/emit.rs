//! Building nodes in source order: checks, effects, and the maps that array operations consist of.

use smallvec::SmallVec;

use super::flow::{Flow, Fork};
use super::scope::Frame;
use super::{Lowerer, Tree, TypeTree};
use crate::ir::{Graph, Id, Level, Levels, Node, Note, Op, Order, Primitive, Sinks, Slot, Step, Weight};
use crate::runtime::{Kind, MAX_RANK, Routine, Scalar, Template, Ty};
use crate::syntax::ast::Name;

pub type Val = Tree<Operand>;
pub type Shape = SmallVec<[Id; 2]>;

/// A node, and what lowering knows about it.
#[derive(Clone, Debug)]
pub struct Operand {
    pub id: Id,
    /// An array's extents, as nodes that need not depend on its contents. Empty for a string.
    pub shape: Shape,
    /// The start and step of a range, which can then be read without being stored.
    pub range: Option<(Id, Id)>,
}

impl Operand {
    pub fn new(id: Id, shape: &[Id]) -> Operand {
        Operand { id, shape: shape.into(), range: None }
    }

    pub fn scalar(id: Id) -> Operand {
        Operand::new(id, &[])
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }
}

impl From<Id> for Val {
    fn from(id: Id) -> Val {
        Tree::Leaf(Operand::scalar(id))
    }
}

impl From<Operand> for Val {
    fn from(operand: Operand) -> Val {
        Tree::Leaf(operand)
    }
}

pub type Chain = Vec<Step>;

/// A function under construction.
pub struct Body {
    pub graph: Graph,
    pub parameters: Vec<(Name, Ty)>,
    /// The steps so far of the innermost open region.
    pub chain: Chain,
    /// The branches that this region has passed, whose other arm left it.
    pub forks: Vec<Fork>,
    pub frames: Vec<Frame>,
    /// How many binders are open.
    pub level: Level,
    /// How many branches are open.
    pub branches: usize,
    pub effects: u32,
    pub failures: u32,
    /// Until lowering has taken this many steps, a recursive call is inlined.
    pub unrolls_until: u64,
}

impl Body {
    pub fn new(top: Frame) -> Body {
        let (graph, frames) = (Graph::default(), vec![top]);
        Body {
            graph,
            parameters: vec![],
            chain: vec![],
            forks: vec![],
            frames,
            level: 0,
            branches: 0,
            effects: 0,
            failures: 0,
            unrolls_until: 0,
        }
    }
}

/// The state of a body before some construct, to tell what that construct added.
#[derive(Clone, Copy)]
pub struct Mark {
    pub nodes: usize,
    pub level: Level,
    effects: u32,
    failures: u32,
}

/// The body of a binder.
pub struct Round<T> {
    pub mark: Mark,
    pub level: Level,
    pub chain: Chain,
    pub value: T,
}

impl Lowerer<'_> {
    pub(super) fn mark(&self) -> Mark {
        let Body { ref graph, level, effects, failures, .. } = self.body;
        Mark { nodes: graph.len(), level, effects, failures }
    }

    pub(super) fn has_effects_since(&self, mark: Mark) -> bool {
        self.body.effects != mark.effects
    }

    pub(super) fn ty(&self, id: Id) -> Ty {
        self.body.graph.ty(id)
    }

    pub(super) fn type_of(&self, value: &Val) -> TypeTree {
        value.map(|operand| self.ty(operand.id))
    }

    pub(super) fn int(&mut self, value: i64) -> Id {
        self.graph().int(value)
    }

    pub(super) fn boolean(&mut self, value: bool) -> Id {
        self.graph().constant(Scalar::Bool(value))
    }

    /// An operation that the compiler needs, rather than one that the user wrote.
    pub(super) fn derive(&mut self, primitive: Primitive, args: &[Id]) -> Id {
        self.graph().index_arithmetic(primitive, args)
    }

    /// An operand whose extents are known only from the node itself.
    pub(super) fn opaque(&mut self, id: Id) -> Operand {
        let ty = self.ty(id);
        let axes = if ty.kind == Kind::Byte { 0 } else { ty.rank };
        Operand {
            id,
            shape: (0..axes).map(|axis| self.graph().add(Op::Extent(axis), [id])).collect(),
            range: None,
        }
    }

    /// A stand-in where there is no value: 0, `false` or `[]`.
    pub(super) fn blank(&mut self, ty: Ty) -> Operand {
        let id = self
            .graph()
            .add(if ty.is_array() { Op::Blank(ty) } else { Op::Const(Scalar::zero(ty.kind)) }, []);
        let axes = if ty.kind == Kind::Byte { 0 } else { ty.rank() };
        Operand::new(id, &vec![self.int(0); axes])
    }

    pub(super) fn parameters(&mut self, name: &str, types: &TypeTree) -> Val {
        let mut paths = types.paths(name).into_iter();
        types.map(|&ty| {
            let position = self.body.parameters.len() as u32;
            self.body.parameters.push((paths.next().expect("a path for each leaf").into(), ty));
            let id = self.graph().add(Op::Param(position, ty), []);
            self.opaque(id)
        })
    }

    pub(super) fn out(&mut self, bundle: Id, slot: usize, ty: Ty) -> Id {
        match &self.body.graph[bundle] {
            Node { op: Op::Bundle, args } => args[slot],
            _ => self.graph().add(Op::Out(slot as Slot, ty), [bundle]),
        }
    }

    /// Fails with `message`, whose holes take `shown`, unless the test holds.
    pub(super) fn check(&mut self, test: Id, message: Template, shown: &[Id]) {
        if !self.unchecked && self.body.graph.as_constant(test) != Some(Scalar::Bool(true)) {
            let site = self.site();
            let check = self.graph().add(Op::Check(message, site), [test].iter().chain(shown).copied());
            self.body.failures += 1;
            self.body.chain.push(Step::Required(check));
        }
    }

    /// Adds a costly node at this point of the region. Its parts were lowered since `mark`.
    pub(super) fn work(&mut self, mark: Mark, op: Op, args: impl IntoIterator<Item = Id>) -> Id {
        let note = Note { site: Some(self.site()), ..Note::default() };
        let id = self.graph().add_noted(Node::new(op, args), note);
        self.anchor(mark, id);
        id
    }

    pub(super) fn anchor(&mut self, mark: Mark, id: Id) {
        let required = self.has_effects_since(mark)
            || (self.settings.keep_errors && self.body.failures != mark.failures);
        self.body.chain.push(if required { Step::Required(id) } else { Step::Work(id) });
    }

    pub(super) fn routine(&mut self, routine: Routine, args: impl IntoIterator<Item = Id>) -> Id {
        let mark = self.mark();
        self.body.failures += u32::from(routine.may_fail());
        self.work(mark, Op::Routine(routine), args)
    }

    pub(super) fn effect(&mut self, op: Op, args: impl IntoIterator<Item = Id>) -> Id {
        if self.context.is_quiet && matches!(op, Op::Routine(_)) {
            // Only `clock` has a value, and whatever depends on that must not pass for right.
            return self.float(f64::NAN);
        }
        let mark = self.mark();
        self.body.effects += 1;
        let indices: Vec<Id> = (1..=mark.level).map(|level| self.graph().add(Op::Index(level), [])).collect();
        let moment = self.graph().add(Op::Moment(mark.effects), indices);
        self.work(mark, op, [moment].into_iter().chain(args))
    }

    /// Whether a node from inside the construct at `mark` can be evaluated outside it as well.
    pub(super) fn is_portable(&self, id: Id, mark: Mark) -> bool {
        fn is_cheap(graph: &Graph, id: Id, mark: Mark, depth: u32) -> bool {
            usize::from(id) < mark.nodes
                || graph.info(id).weight <= Weight::Heavy && !matches!(graph[id].op, Op::Extent(_))
                || depth > 0
                    && graph[id].op.is_light()
                    && graph[id].args.iter().all(|&arg| is_cheap(graph, arg, mark, depth - 1))
        }
        self.body.graph.info(id).free.highest() <= mark.level && is_cheap(&self.body.graph, id, mark, 6)
    }

    /// Lowers the body of a binder, given its index.
    pub(super) fn round<T>(&mut self, body: impl FnOnce(&mut Self, Id) -> Flow<T>) -> Flow<Round<T>> {
        let mark = self.mark();
        if mark.level == Levels::DEEPEST {
            return self.refuse(format!(
                "loops, with the axes of array operations, nest at most {} deep",
                Levels::DEEPEST
            ));
        }
        let (outer, level) = (std::mem::take(&mut self.body.chain), mark.level + 1);
        self.body.level = level;
        let index = self.graph().add(Op::Index(level), []);
        let value = body(self, index);
        self.body.level = mark.level;
        let chain = std::mem::replace(&mut self.body.chain, outer);
        Ok(Round { mark, level, chain, value: value? })
    }

    /// A map of one output of a round that has no effects.
    pub(super) fn map<T>(&mut self, count: Id, round: &Round<T>, sinks: Sinks, output: &Operand) -> Operand {
        let body = self.graph().seal(&round.chain, output.id, false);
        let rows = self.graph().add(Op::Bundle, output.shape.iter().copied());
        let id = self.work(round.mark, Op::Map(round.level, sinks), [count, body, rows]);
        let rows = (sinks == Sinks::COLLECT).then_some(count).into_iter();
        Operand { id, shape: rows.chain(output.shape.iter().copied()).collect(), range: None }
    }

    /// A slot of the innermost open binder.
    pub(super) fn phi(&mut self, slot: usize, ty: Ty) -> Id {
        let op = Op::Carried(self.body.level, slot as Slot, ty);
        self.graph().add(op, [])
    }

    /// The results of a loop that runs to its count.
    pub(super) fn carry<T>(
        &mut self,
        count: Id,
        round: &Round<T>,
        order: Order,
        starts: &[Id],
        nexts: &[Id],
    ) -> Vec<Id> {
        let goes_on = self.boolean(true);
        let nexts = self.graph().add(Op::Bundle, nexts.iter().copied().chain([goes_on]));
        let (body, bundle) = (
            self.graph().seal(&round.chain, nexts, false),
            self.graph().add(Op::Bundle, starts.iter().copied()),
        );
        let order = if self.has_effects_since(round.mark) { Order::Effects } else { order };
        let node = self.work(round.mark, Op::Loop(round.level, order), [count, bundle, body]);
        starts.iter().enumerate().map(|(slot, &start)| self.out(node, slot, self.ty(start))).collect()
    }

    /// The array whose scalar at each index `element` gives.
    pub(super) fn tabulate(
        &mut self,
        shape: &[Id],
        element: &mut dyn FnMut(&mut Self, &[Id]) -> Flow<Id>,
    ) -> Flow<Operand> {
        if shape.len() > MAX_RANK {
            return self.refuse(format!(
                "an array has at most {MAX_RANK} axes, and this one would have {}",
                shape.len()
            ));
        }
        self.nest(Sinks::COLLECT, shape, &mut vec![], element)
    }

    /// The scalars that `element` gives over all indices, combined by `primitive`.
    pub(super) fn fold(
        &mut self,
        primitive: Primitive,
        shape: &[Id],
        element: &mut dyn FnMut(&mut Self, &[Id]) -> Flow<Id>,
    ) -> Flow<Id> {
        Ok(self.nest(Sinks::fold(primitive), shape, &mut vec![], element)?.id)
    }

    fn nest(
        &mut self,
        sinks: Sinks,
        shape: &[Id],
        indices: &mut Vec<Id>,
        element: &mut dyn FnMut(&mut Self, &[Id]) -> Flow<Id>,
    ) -> Flow<Operand> {
        let Some(&count) = shape.get(indices.len()) else {
            return element(self, indices).map(Operand::scalar);
        };
        let round = self.round(|this, index| {
            indices.push(index);
            this.nest(sinks, shape, indices, element)
        })?;
        Ok(self.map(count, &round, sinks, &round.value))
    }

    /// `array[indices]`, without checks.
    pub(super) fn element(&mut self, array: &Operand, indices: &[Id]) -> Operand {
        if let (Some((start, step)), &[index]) = (array.range, indices) {
            return Operand::scalar(self.stepped(start, step, index));
        }
        let id = indices.iter().fold(array.id, |id, &index| self.graph().add(Op::Get, [id, index]));
        Operand::new(id, &array.shape[indices.len()..])
    }

    /// `start + step * index`
    pub(super) fn stepped(&mut self, start: Id, step: Id, index: Id) -> Id {
        if self.body.graph.as_int(step) == Some(-1) {
            return self.derive(Primitive::Sub, &[start, index]);
        }
        let offset = self.derive(Primitive::Mul, &[step, index]);
        self.derive(Primitive::Add, &[start, offset])
    }

    /// A value in a type that is its own joined with another.
    pub(super) fn convert(&mut self, value: &Val, to: &TypeTree) -> Flow<Val> {
        match (value, to) {
            (Tree::Leaf(operand), Tree::Leaf(ty)) => Ok(self.convert_operand(operand, ty.kind)?.into()),
            (Tree::Empty, Tree::Leaf(ty)) => Ok(self.blank(*ty).into()),
            _ => {
                let parts = to.align(value).expect("the types were joined").into_iter().zip(to.parts());
                Ok(to.with_parts(parts.map(|(part, ty)| self.convert(part, ty)).collect::<Flow<_>>()?))
            }
        }
    }

    /// An operand of `kind`, from one that has it or is an int where it is float.
    pub(super) fn convert_operand(&mut self, operand: &Operand, kind: Kind) -> Flow<Operand> {
        if self.ty(operand.id).kind == kind {
            return Ok(operand.clone());
        }
        self.tabulate(&operand.shape, &mut |this, indices| {
            let element = this.element(operand, indices).id;
            Ok(this.derive(Primitive::ToFloat, &[element]))
        })
    }
}

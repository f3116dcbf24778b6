//! Whole programs: the functions that were not inlined, and the places that errors point to.

use super::{FunctionId, Graph, Id, Node, Note, Op};
use crate::diagnostic::{Caller, Error, Span};
use crate::runtime::{Failure, SiteId, Ty};
use crate::syntax::ast::Name;

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The entry comes first, and nothing calls it.
    pub functions: Vec<Function>,
    pub sites: Vec<Site>,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: Name,
    pub parameters: Vec<(Name, Ty)>,
    pub results: Vec<Ty>,
    pub graph: Graph,
    /// The bundle of results.
    pub root: Id,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub span: Span,
    /// The function that the span lies in.
    pub function: Option<Name>,
    /// The call at which that function was inlined.
    pub inlined_at: Option<SiteId>,
}

impl Program {
    pub const ENTRY: FunctionId = FunctionId(0);

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.0 as usize]
    }

    pub fn drop_uncalled(&mut self) {
        let mut reached = indexmap::IndexSet::<_, rustc_hash::FxBuildHasher>::from_iter([Program::ENTRY]);
        for position in 0.. {
            let Some(&id) = reached.get_index(position) else { break };
            reached.extend(self.function(id).callees());
        }
        reached.sort();
        self.retain(&Vec::from_iter(reached));
    }

    /// Keeps these functions, in this order, which must be all that they call.
    pub fn retain(&mut self, kept: &[FunctionId]) {
        if kept.iter().map(|id| id.0 as usize).eq(0..self.functions.len()) {
            return;
        }
        let renumber =
            |old| FunctionId(kept.iter().position(|&id| id == old).expect("a callee is kept") as u32);
        self.functions = kept.iter().map(|&id| self.function(id).relinked(renumber, |note| note)).collect();
    }
}

impl Function {
    pub fn callees(&self) -> impl Iterator<Item = FunctionId> {
        self.graph
            .ids()
            .filter_map(|id| if let Op::Call(callee) = self.graph[id].op { Some(callee) } else { None })
    }

    /// The function as part of another program.
    pub fn relinked(
        &self,
        renumber: impl Fn(FunctionId) -> FunctionId,
        note: impl Fn(Note) -> Note,
    ) -> Function {
        let mut graph = Graph::default();
        for id in self.graph.ids() {
            let op = if let Op::Call(callee) = self.graph[id].op {
                Op::Call(renumber(callee))
            } else {
                self.graph[id].op
            };
            graph.add_noted(Node { op, ..self.graph[id].clone() }, note(self.graph.note(id)));
        }
        Function { graph, parameters: self.parameters.clone(), results: self.results.clone(), ..*self }
    }
}

impl Site {
    /// Points a failure at the user's source, with the calls that led there.
    pub fn locate(sites: &[Site], Failure { mut error, trace }: Failure) -> Error {
        let site = |id: SiteId| sites[id.0 as usize];
        let frames = trace
            .into_iter()
            .flat_map(|id| std::iter::successors(Some(site(id)), |s| s.inlined_at.map(site)));
        let frames: Vec<Site> = frames.filter(|frame| !frame.span.is_built_in()).collect();
        for pair in frames.windows(2) {
            let function = pair[0].function.map_or("a lambda".into(), |name| format!("`{name}`"));
            error.callers.push(Caller { function, span: pair[1].span });
        }
        error.callers.dedup();
        error.span = error.span.or(frames.first().map(|frame| frame.span));
        error
    }
}

//! Telling apart the uses of one node in different loops.
//!
//! Sibling loops share a level, and so share the nodes that mention it. A node together with its
//! [`Instance`] stands for one place in the program.

use rustc_hash::FxHashMap;

use super::{Graph, Id, Level};

/// A binder, within the instance of the innermost binder that it depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instance(u32);

impl Instance {
    /// Outside every binder.
    pub const FUNCTION: Instance = Instance(0);
}

#[derive(Default)]
pub struct Instances {
    /// The binder, its level and its parent, for each instance but the first.
    entries: Vec<(Id, Level, Instance)>,
    known: FxHashMap<(Id, Instance), Instance>,
}

impl Instances {
    /// The instance for the body of `binder`, which is used in `outer`.
    pub fn enter(&mut self, graph: &Graph, binder: Id, outer: Instance) -> Instance {
        let parent = self.home(graph, binder, outer);
        *self.known.entry((binder, parent)).or_insert_with(|| {
            self.entries.push((binder, graph[binder].op.level().expect("a binder has a level"), parent));
            Instance(self.entries.len() as u32)
        })
    }

    /// Where a node that is used in `instance` is computed: in the innermost binder that it depends on.
    pub fn home(&self, graph: &Graph, node: Id, instance: Instance) -> Instance {
        self.at_level(graph.info(node).free.highest(), instance)
    }

    /// The innermost instance around `instance`, itself included, that is no deeper than `level`.
    pub fn at_level(&self, level: Level, instance: Instance) -> Instance {
        self.outward(instance).find(|&around| self.entry(around).1 <= level).unwrap_or(Instance::FUNCTION)
    }

    /// `instance` and its parents, up to but without the function.
    pub fn outward(&self, instance: Instance) -> impl Iterator<Item = Instance> {
        let inner = |instance: Instance| (instance != Instance::FUNCTION).then_some(instance);
        std::iter::successors(inner(instance), move |&instance| inner(self.parent(instance)))
    }

    pub fn binder(&self, instance: Instance) -> Id {
        self.entry(instance).0
    }

    pub fn parent(&self, instance: Instance) -> Instance {
        self.entry(instance).2
    }

    fn entry(&self, instance: Instance) -> (Id, Level, Instance) {
        self.entries[instance.0 as usize - 1]
    }
}

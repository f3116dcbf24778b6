//! Building the chains of [`Op::Then`] and [`Op::Let`] that keep the source's order.

use super::{Graph, Id, Op};

/// Something that the source does at this point of a region.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// A check or an effect.
    Required(Id),
    /// Costly work, which may be dropped but not done under other conditions.
    Work(Id),
    /// A read of an array. It needs its place only ahead of a write, which could otherwise not be in place.
    Read(Id),
}

impl Graph {
    /// Puts a region's steps in front of its value.
    pub fn seal(&mut self, chain: &[Step], value: Id, mut writes: bool) -> Id {
        chain.iter().rev().fold(value, |rest, &step| {
            let (op, id) = match step {
                Step::Read(_) if !writes => return rest,
                Step::Read(id) | Step::Work(id) => (Op::Let, id),
                Step::Required(id) => (Op::Then, id),
            };
            writes |= self.may_write(id);
            if id == rest { rest } else { self.add(op, [id, rest]) }
        })
    }

    fn may_write(&self, id: Id) -> bool {
        let has_array = |bundle: Id| self[bundle].args.iter().any(|&arg| self.info(arg).ty.is_array());
        match self[id].op {
            Op::Call(_) => has_array(id),
            Op::Loop(..) => has_array(self[id].args[1]),
            Op::If => self[id].args[1..]
                .iter()
                .map(|&arm| self.chain_end(arm))
                .any(|end| self[end].op == Op::If || has_array(end)),
            op => op.writes_first(),
        }
    }
}

//! Frames: what one call of a recursive function, or one round of a loop around such calls, keeps on the
//! [heaps](crate::autodiff::heaps). Its arrays come first, then its floats, and last its ints, which say where
//! the rest are.

use super::residuals::Residuals;
use crate::autodiff::code::{Action, Block, Code, Var, Vars};
use crate::autodiff::heaps::Heaps;
use crate::ir::Primitive;
use crate::runtime::Kind;

pub struct Frame<'a> {
    pub code: &'a mut Code,
    /// The forward code.
    pub block: &'a mut Block,
    pub residuals: &'a mut Residuals,
    /// As the forward pass leaves them.
    pub heaps: Heaps,
}

impl Frame<'_> {
    /// Returns the frame's position, which the reverse code has in `position`.
    pub fn write(mut self, kept: Vars, position: Var) -> Var {
        let (arrays, scalars): (Vars, Vars) = kept.into_iter().partition(|&var| self.code.is_array(var));
        let (floats, mut ints): (Vars, Vars) = scalars.into_iter().partition(|&var| self.code.is_float(var));
        ints.extend(arrays.into_iter().map(|array| self.array(array)));
        ints.extend(self.scalars(&floats, None));
        self.scalars(&ints, Some(position)).unwrap_or_else(|| self.code.int(0))
    }

    /// Returns where the array starts.
    fn array(&mut self, var: Var) -> Var {
        let start = self.put(var);
        self.restore(var, |code, heap| code.unflatten(heap, start, &code.shape(var)));
        start
    }

    /// Returns where the first one is, which the reverse code calls the same unless it has a `position`.
    fn scalars(&mut self, vars: &[Var], position: Option<Var>) -> Option<Var> {
        let first = *vars.iter().map(|&var| self.put(var)).collect::<Vars>().first()?;
        for (&var, offset) in vars.iter().zip(0..) {
            self.restore(var, |code, heap| {
                let offset = code.int(offset);
                let index = code.apply(Primitive::Add, &[position.unwrap_or(first), offset]);
                code.get(heap, &[index])
            });
        }
        Some(first)
    }

    /// Bools are kept as ints.
    fn put(&mut self, var: Var) -> Var {
        let put = |code: &mut Code| {
            let to_int = |code: &mut Code, element| code.apply(Primitive::ToInt, &[element]);
            let stored = if code.ty(var).kind == Kind::Bool { each(code, var, var, to_int) } else { var };
            code.act(Action::Put, &[stored])
        };
        match self.code.is_array(var) && self.code.ty(var).kind != Kind::Bool {
            true => self.code.insert_after(self.block, var, put),
            false => self.code.append_to(&mut self.block.statements, put),
        }
    }

    fn restore(&mut self, var: Var, read: impl FnOnce(&mut Code, Var) -> Var) {
        let (kind, zero) = (self.code.ty(var).kind, self.code.int(0));
        let heap = if kind == Kind::Float { self.heaps.floats } else { self.heaps.ints };
        self.residuals.restore(self.code, var, |code| {
            let stored = read(code, heap);
            if kind == Kind::Bool {
                each(code, var, stored, |code, element| code.apply(Primitive::Ne, &[element, zero]))
            } else {
                stored
            }
        });
    }
}

/// A function of each element of `array`, which is shaped like `model`.
fn each(code: &mut Code, model: Var, array: Var, convert: impl Fn(&mut Code, Var) -> Var) -> Var {
    code.tabulate(&code.shape(model), &mut |code, at| {
        let element = code.get(array, at);
        convert(code, element)
    })
}

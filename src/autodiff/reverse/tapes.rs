//! Tapes: the arrays in which a loop keeps, round by round, what its reverse reads.

use super::Sweep;
use super::frames::Frame;
use super::residuals::Residuals;
use crate::autodiff::code::{Code, Statement, Var, Vars};
use crate::autodiff::heaps::{self, Heaps};
use crate::diagnostic::{Error, Result};
use crate::ir::{Op, Primitive};
use crate::runtime::{Routine, Ty};

/// A loop or map that keeps what its reverse reads.
pub struct Recording {
    pub statements: Vec<Statement>,
    pub rounds: Var,
    /// If the rounds keep frames: the start, the phi and the next value of a slot
    /// by which the reverse loop goes from each to the one before.
    pub frames: Option<[Var; 3]>,
}

/// A loop around recursive calls keeps frames as they do, since tapes would only be copied to the heaps.
pub fn record(sweep: &mut Sweep, binder: Statement, residuals: &mut Residuals) -> Result<Recording> {
    let (kept, code) = (keepable(sweep.code, residuals)?, &mut *sweep.code);
    if kept.is_empty() && (binder.sink().is_some() || code.runs_whole(&binder)) {
        return Ok(Recording { rounds: binder.operands[0], statements: vec![binder], frames: None });
    }
    code.open();
    let repeat = code.as_loop(binder);
    let mut recorder =
        Recorder { is_whole: code.runs_whole(&repeat), code, repeat, residuals, tapes: vec![] };
    let frames = heaps::records(&recorder.repeat).then(|| recorder.frames(kept.clone(), sweep.heaps));
    for var in kept.into_iter().filter(|_| frames.is_none()) {
        if recorder.code.is_array(var) { recorder.array(var) } else { recorder.scalar(var) }
    }
    let rounds = recorder.rounds();
    let Recorder { code, repeat, tapes, .. } = recorder;
    let statements = [code.take(), code.measuring(repeat, &tapes)].concat();
    sweep.tapes.extend(tapes);
    Ok(Recording { statements, rounds, frames })
}

/// The variables to keep in memory, which holds no strings.
pub fn keepable(code: &Code, residuals: &Residuals) -> Result<Vars> {
    let kept = residuals.kept();
    if kept.iter().any(|&var| code.ty(var) == Ty::TEXT) {
        return Err(Error::new(
            "a derivative cannot keep a string that changes from one round or call to the next",
        ));
    }
    Ok(kept)
}

struct Recorder<'a> {
    code: &'a mut Code,
    repeat: Statement,
    is_whole: bool,
    residuals: &'a mut Residuals,
    tapes: Vars,
}

impl Recorder<'_> {
    fn index(&self) -> Var {
        self.repeat.blocks[0].parameters[0]
    }

    /// Gives the loop a slot whose next value is written once `var` is there. Returns its result.
    fn carry(&mut self, start: Var, var: Var, next: impl FnOnce(&mut Code, Var) -> Var) -> Var {
        let phi = self.code.like(start);
        let next = self.code.insert_after(&mut self.repeat.blocks[0], var, |code| next(code, phi));
        self.code.add_slot(&mut self.repeat, start, phi, next)
    }

    fn rounds(&mut self) -> Var {
        let (zero, one, index) = (self.code.int(0), self.code.int(1), self.index());
        if self.is_whole {
            self.repeat.operands[0]
        } else {
            self.carry(zero, index, |code, _| code.apply(Primitive::Add, &[index, one]))
        }
    }

    /// Each frame also has the position of the one before.
    fn frames(&mut self, mut kept: Vars, heaps: Heaps) -> [Var; 3] {
        let (none, [before, position]) = (self.code.int(0), [(); 2].map(|()| self.code.fresh(Ty::INT)));
        kept.push(before);
        let frame =
            Frame { code: self.code, block: &mut self.repeat.blocks[0], residuals: self.residuals, heaps }
                .write(kept, position);
        [self.code.add_slot(&mut self.repeat, none, before, frame), position, before]
    }

    fn scalar(&mut self, var: Var) {
        let (ty, index, count) = (self.code.ty(var), self.index(), self.repeat.operands[0]);
        let tape = if self.is_whole {
            let start = self.code.zeros(ty.kind, &[count]);
            let tape = self.carry(start, var, |code, tape| code.set(tape, &[index], var));
            self.code.share_shape(tape, start);
            tape
        } else {
            let start = self.code.blank(ty.with_rank(1));
            self.carry(start, var, |code, tape| code.push(tape, var))
        };
        self.tapes.push(tape);
        self.residuals.restore(self.code, var, |code| code.get(tape, &[index]));
    }

    /// The arrays of all rounds lie end to end. Where each starts is kept too, unless they have one shape.
    fn array(&mut self, var: Var) {
        let (shape, index, count) = (self.code.shape(var), self.index(), self.repeat.operands[0]);
        let (start, is_whole) = (self.code.blank(self.code.ty(var).with_rank(1)), self.is_whole);
        let mut offset = start;
        let tape = self.carry(start, var, |code, tape| {
            offset = code.op(Op::Extent(0), &[tape]);
            let rounds_left =
                if is_whole { code.apply(Primitive::Sub, &[count, index]) } else { code.int(1) };
            code.routine(Routine::Tape, &[tape, var, rounds_left])
        });
        self.tapes.push(tape);
        if shape.iter().any(|&extent| self.residuals.is_local(extent)) {
            self.scalar(offset);
        } else {
            self.residuals.restore(self.code, offset, |code| code.product(&[&[index], &shape[..]].concat()));
        }
        self.residuals.restore(self.code, var, |code| code.unflatten(tape, offset, &shape));
    }
}

//! Tapes: the arrays in which a loop keeps, round by round, what its reverse reads.

use super::Sweep;
use super::frames::Frame;
use super::residuals::Residuals;
use crate::autodiff::code::{Code, Statement, Var, Vars};
use crate::autodiff::heaps::{self, Heaps};
use crate::diagnostic::{Error, Result};
use crate::ir::{Op, Primitive};
use crate::runtime::{Kind, Routine, Ty};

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
    if frames.is_none() {
        recorder.tapes(kept);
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

    /// Gives the loop a slot whose next value is written right `after` a variable, or else last. Returns its result.
    fn carry(&mut self, start: Var, after: Option<Var>, next: impl FnOnce(&mut Code, Var) -> Var) -> Var {
        let phi = self.code.like(start);
        let round = &mut self.repeat.blocks[0];
        let next = match after {
            Some(var) => self.code.insert_after(round, var, |code| next(code, phi)),
            None => self.code.append_to(&mut round.statements, |code| next(code, phi)),
        };
        self.code.add_slot(&mut self.repeat, start, phi, next)
    }

    fn rounds(&mut self) -> Var {
        let (zero, one, index) = (self.code.int(0), self.code.int(1), self.index());
        if self.is_whole {
            self.repeat.operands[0]
        } else {
            self.carry(zero, None, |code, _| code.apply(Primitive::Add, &[index, one]))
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

    fn tapes(&mut self, kept: Vars) {
        let (arrays, mut scalars): (Vars, Vars) = kept.into_iter().partition(|&var| self.code.is_array(var));
        scalars.extend(arrays.into_iter().filter_map(|array| self.array(array)));
        for kind in [Kind::Float, Kind::Int, Kind::Bool] {
            let alike: Vars = scalars.iter().copied().filter(|&var| self.code.ty(var).kind == kind).collect();
            match (&alike[..], self.is_whole) {
                ([], _) => {}
                (_, true) => self.counted(kind, &alike),
                (_, false) => self.growing(kind, &alike),
            }
        }
    }

    /// A row for each scalar, with an element for each round.
    fn counted(&mut self, kind: Kind, scalars: &[Var]) {
        let (index, rows) = (self.index(), self.code.int(scalars.len() as i64));
        let shape = [rows, self.repeat.operands[0]];
        let place = |code: &mut Code, row| [code.int(row), index][usize::from(scalars.len() == 1)..].to_vec();
        let start = self.code.zeros(kind, &shape[usize::from(scalars.len() == 1)..]);
        let tape = self.carry(start, None, |code, tape| {
            scalars.iter().zip(0..).fold(tape, |tape, (&var, row)| {
                let place = place(code, row);
                code.set(tape, &place, var)
            })
        });
        self.code.share_shape(tape, start);
        self.tapes.push(tape);
        for (&var, row) in scalars.iter().zip(0..) {
            self.residuals.restore(self.code, var, |code| {
                let place = place(code, row);
                code.get(tape, &place)
            });
        }
    }

    /// The scalars of each round, one round after another.
    fn growing(&mut self, kind: Kind, scalars: &[Var]) {
        let (index, width) = (self.index(), self.code.int(scalars.len() as i64));
        let start = self.code.blank(Ty { kind, rank: 1 });
        let tape = self
            .carry(start, None, |code, tape| scalars.iter().fold(tape, |tape, &var| code.push(tape, var)));
        self.tapes.push(tape);
        for (&var, offset) in scalars.iter().zip(0..) {
            self.residuals.restore(self.code, var, |code| {
                let place = [code.product(&[index, width]), code.int(offset)];
                let position = code.apply(Primitive::Add, &place);
                code.get(tape, &[position])
            });
        }
    }

    /// The arrays of all rounds lie end to end. Returns where each starts, unless that need not be kept.
    fn array(&mut self, var: Var) -> Option<Var> {
        let (shape, index, count) = (self.code.shape(var), self.index(), self.repeat.operands[0]);
        let (start, is_whole) = (self.code.blank(self.code.ty(var).with_rank(1)), self.is_whole);
        let mut offset = start;
        let tape = self.carry(start, Some(var), |code, tape| {
            offset = code.op(Op::Extent(0), &[tape]);
            let rounds_left =
                if is_whole { code.apply(Primitive::Sub, &[count, index]) } else { code.int(1) };
            code.routine(Routine::Tape, &[tape, var, rounds_left])
        });
        self.tapes.push(tape);
        self.residuals.restore(self.code, var, |code| code.unflatten(tape, offset, &shape));
        if shape.iter().any(|&extent| self.residuals.is_local(extent)) {
            return Some(offset);
        }
        self.residuals.restore(self.code, offset, |code| code.product(&[&[index], &shape[..]].concat()));
        None
    }
}

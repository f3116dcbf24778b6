//! What loops walk, and comprehensions.
//!
//! A comprehension is a map for each array that it makes. With effects, a filter, or rows whose shape
//! is not known ahead, it is instead a loop that appends.

use super::emit::{Operand, Round, Val};
use super::flow::{Flow, value_span};
use super::scope::{Frame, FrameKind};
use super::{Lowerer, Tree};
use crate::diagnostic::Error;
use crate::ir::{Id, Note, Op, Order, Sinks, Step};
use crate::runtime::{MAX_RANK, Routine};
use crate::syntax::ast::{Clause, Comprehension, Expr, ExprKind, Name};
use crate::syntax::names::{Names, pattern_names};

/// What stands after `in`.
pub struct Source {
    pub count: Id,
    walk: Walk,
}

enum Walk {
    Rows(Operand),
    Positions,
    Together(Vec<Walk>),
}

impl Source {
    /// The variable of `pattern` that counts the rounds from 0, if one does.
    pub fn index_name(&self, pattern: &Expr) -> Option<Name> {
        let counts = match &self.walk {
            Walk::Rows(array) => array.range.is_some(),
            Walk::Together(walks) => matches!(walks[0], Walk::Positions),
            Walk::Positions => true,
        };
        pattern_names(pattern).first().map(|ident| ident.name).filter(|name| counts && name.as_str() != "_")
    }
}

impl Lowerer<'_> {
    pub(super) fn source(&mut self, source: &Expr) -> Flow<Source> {
        self.at(source.span, |this| {
            if let ExprKind::Call(call) = &source.kind
                && let ExprKind::Name(name) = call.callee.kind
                && matches!(name.as_str(), "zip" | "enumerate")
                && this.is_built_in(name)
            {
                let sources: Vec<Source> =
                    call.arguments.iter().map(|source| this.source(source)).collect::<Flow<_>>()?;
                return this.together(name.as_str() == "zip", sources, call.named.is_empty());
            }
            let value = this.expr(source)?;
            let array = this.expect_array(&value, "what a loop walks")?;
            Ok(Source { count: array.shape[0], walk: Walk::Rows(array) })
        })
    }

    fn together(&mut self, zips: bool, sources: Vec<Source>, is_plain: bool) -> Flow<Source> {
        if !is_plain || (zips && sources.len() < 2) || (!zips && sources.len() != 1) {
            return self.refuse(if zips {
                "`zip` takes two or more arrays"
            } else {
                "`enumerate` takes one array"
            });
        }
        let complaint = "`zip` needs equal lengths, but these are";
        let count = sources
            .iter()
            .fold(sources[0].count, |count, other| self.same_shape(complaint, &[count], &[other.count])[0]);
        let walks = (!zips)
            .then_some(Walk::Positions)
            .into_iter()
            .chain(sources.into_iter().map(|source| source.walk));
        Ok(Source { count, walk: Walk::Together(walks.collect()) })
    }

    pub(super) fn item(&mut self, source: &Source, index: Id) -> Val {
        self.walk_to(&source.walk, index)
    }

    fn walk_to(&mut self, walk: &Walk, index: Id) -> Val {
        match walk {
            Walk::Rows(array) => self.element(array, &[index]).into(),
            Walk::Positions => index.into(),
            Walk::Together(walks) => {
                Tree::Tuple(walks.iter().map(|walk| self.walk_to(walk, index)).collect())
            }
        }
    }

    /// Lowers one round of a generator, in a frame that keeps what it assigns to itself.
    pub(super) fn generated(
        &mut self,
        whole: &Comprehension,
        clause: &Clause,
        source: &Source,
        index: Id,
        code: impl FnOnce(&mut Self) -> Flow<Val>,
    ) -> Flow<Val> {
        let outer = self.frame();
        let mut frame = Frame::new(FrameKind::Element, outer.function, outer.inlined_at, outer.fast);
        for ident in whole.filter.iter().chain([&whole.element]).flat_map(|expr| Names::of(expr).assigned) {
            frame.env.extend(self.variable(ident.name).map(|binding| (ident.name, binding)));
        }
        self.in_frame(frame, |this| {
            this.with_loop_variables(&clause.pattern, source, index, |this| {
                this.returning(value_span(&whole.element), code)
            })
        })
    }

    pub(super) fn comprehension(&mut self, whole: &Comprehension) -> Flow<Val> {
        if whole.filter.is_some() && whole.clauses.len() > 1 {
            return self.refuse(
                "a comprehension with `if` has only one generator, since its rows would differ in length",
            );
        }
        refuse_triangle(&whole.clauses)?;
        let sources: Vec<Source> =
            whole.clauses.iter().map(|clause| self.source(&clause.source)).collect::<Flow<_>>()?;
        match &whole.filter {
            Some(filter) => self.filtered(whole, &sources[0], filter),
            None => self.axis(whole, &sources, 0),
        }
    }

    fn axis(&mut self, whole: &Comprehension, sources: &[Source], axis: usize) -> Flow<Val> {
        let Some(source) = sources.get(axis) else { return self.row(&whole.element) };
        let clause = &whole.clauses[axis];
        let round = self.round(|this, index| {
            this.generated(whole, clause, source, index, |this| this.axis(whole, sources, axis + 1))
        })?;
        if self.has_effects_since(round.mark)
            || !round.value.leaves().all(|row| self.has_fixed_shape(row, &round))
        {
            return self.appending(source.count, round, None);
        }
        self.refuse_too_many_axes(&round.value)?;
        Ok(round.value.map(|row| {
            let array = self.map(source.count, &round, Sinks::COLLECT, row);
            self.graph()
                .annotate(array.id, Note { index: source.index_name(&clause.pattern), ..Note::default() });
            array
        }))
    }

    /// The element of a comprehension: a scalar or array, or tuples and records of those.
    fn row(&mut self, element: &Expr) -> Flow<Val> {
        let value = self.expr(element)?;
        self.at(element.span, |this| this.rows_of(&value))
    }

    fn rows_of(&mut self, value: &Val) -> Flow<Val> {
        match (value, self.operand(value)) {
            (_, Some(operand)) => Ok(operand.into()),
            (Tree::Tuple(parts) | Tree::Record(_, parts), _) => {
                Ok(value.with_parts(parts.iter().map(|part| self.rows_of(part)).collect::<Flow<_>>()?))
            }
            _ => self.refuse(format!("an array holds bools, ints or floats, not {}", self.type_of(value))),
        }
    }

    fn refuse_too_many_axes(&self, rows: &Val) -> Flow<()> {
        match rows.leaves().any(|row| row.rank() == MAX_RANK) {
            true => self.refuse(format!("an array has at most {MAX_RANK} axes")),
            false => Ok(()),
        }
    }

    fn has_fixed_shape<T>(&self, row: &Operand, round: &Round<T>) -> bool {
        row.shape.iter().all(|&extent| self.is_portable(extent, round.mark))
    }

    /// The element is lowered as a region of its own, since it is computed only where the filter holds.
    fn filtered(&mut self, whole: &Comprehension, source: &Source, filter: &Expr) -> Flow<Val> {
        let mut kept = None;
        let round = self.round(|this, index| {
            this.generated(whole, &whole.clauses[0], source, index, |this| {
                let test = this.condition(filter)?;
                let before = std::mem::take(&mut this.body.chain);
                let row = this.returning(value_span(&whole.element), |this| this.row(&whole.element));
                kept = Some((test, std::mem::replace(&mut this.body.chain, before)));
                row
            })
        })?;
        self.appending(source.count, round, kept)
    }

    /// A loop that appends each round's rows, or only those for which a test holds, after more steps.
    fn appending(&mut self, count: Id, round: Round<Val>, kept: Option<(Id, Vec<Step>)>) -> Flow<Val> {
        self.refuse_too_many_axes(&round.value)?;
        let (zero, rows) = (self.int(0), round.value.leaves().cloned().collect::<Vec<_>>());
        let mut starts = vec![];
        for row in &rows {
            let ty = self.ty(row.id).with_rank(row.rank() + 1);
            let blank = self.blank(ty.with_rank(0)).id;
            starts.push(match row.rank() > 0 && self.has_fixed_shape(row, &round) {
                true => self.tabulate(&[&[zero], &row.shape[..]].concat(), &mut |_, _| Ok(blank))?.id,
                false => self.blank(ty).id,
            });
        }
        let mut appended = self.round(|this, _| {
            let phis: Vec<Id> =
                starts.iter().enumerate().map(|(slot, &start)| this.phi(slot, this.ty(start))).collect();
            let Some((test, steps)) = kept else { return this.append_rows(&phis, &rows) };
            this.body.chain = steps;
            let longer = this.append_rows(&phis, &rows)?;
            let (longer, chain) =
                (this.graph().add(Op::Bundle, longer), std::mem::take(&mut this.body.chain));
            let arms = [
                this.graph().seal(&chain, longer, false),
                this.graph().add(Op::Bundle, phis.iter().copied()),
            ];
            let either = this.work(round.mark, Op::If, [test, arms[0], arms[1]]);
            Ok(phis.iter().enumerate().map(|(slot, &phi)| this.out(either, slot, this.ty(phi))).collect())
        })?;
        (appended.mark, appended.chain) = (round.mark, [round.chain, appended.chain].concat());
        let mut arrays =
            self.carry(count, &appended, Order::Sequential, &starts, &appended.value).into_iter();
        Ok(round.value.map(|row| {
            let mut array = self.opaque(arrays.next().expect("one for each row"));
            if self.has_fixed_shape(row, &appended) {
                array.shape[1..].copy_from_slice(&row.shape);
            }
            array
        }))
    }

    fn append_rows(&mut self, arrays: &[Id], rows: &[Operand]) -> Flow<Vec<Id>> {
        let append = |(&array, row): (&Id, &Operand)| {
            let tail = self.pack(std::slice::from_ref(row))?.id;
            Ok(self.routine(Routine::Append, [array, tail]))
        };
        arrays.iter().zip(rows).map(append).collect()
    }
}

fn refuse_triangle(clauses: &[Clause]) -> Flow<()> {
    let mut bound: Vec<Name> = vec![];
    for Clause { pattern, source } in clauses {
        if let Some(used) = Names::of(source).read.iter().find(|ident| bound.contains(&ident.name)) {
            let message =
                format!("a comprehension is rectangular, so this generator may not use `{}`", used.name);
            return Err(Error::at(used.span, message)
                .with_help("a reduction such as `sum(..)`, or a `for` loop, may")
                .into());
        }
        bound.extend(pattern_names(pattern).iter().map(|ident| ident.name));
    }
    Ok(())
}

//! A plan as Whisk that can be pasted back.
//!
//! A value that is used once, with nothing written in between, is printed where it is used. A loop
//! whose round is then a single expression becomes a comprehension or a reduction.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::terms::{Binding, Term};
use crate::ir::Primitive;
use crate::lower::{Tree, TypeTree, built_in_names};
use crate::runtime::template::{Hole, escaped};
use crate::runtime::{Routine, Scalar, Template, Ty};
use crate::schedule::*;
use crate::syntax::ast::Name;
use crate::syntax::is_name;

/// A longer expression gets a variable of its own.
const WIDEST_TERM: usize = 90;

/// How the entry is written in the language, before its tuples and records dissolved.
pub struct Signature {
    pub parameters: Vec<(Name, TypeTree)>,
    pub result: TypeTree,
}

pub fn as_whisk(plan: &Plan, signature: &Signature) -> String {
    let name = |(position, procedure): (usize, &Procedure)| {
        format!("{}{}", procedure.name, if position > 0 { format!("_{position}") } else { "".into() })
    };
    let procedures: Vec<String> = plan.procedures.iter().enumerate().map(name).collect();
    let print = |(position, procedure): (usize, &Procedure)| {
        Printer::new(procedure, &procedures).procedure(procedure, position, signature)
    };
    plan.procedures.iter().enumerate().map(print).join("\n")
}

struct Printer<'a> {
    variables: &'a Variables,
    procedures: &'a [String],
    uses: FxHashMap<Var, usize>,
    names: FxHashMap<Var, String>,
    taken: FxHashSet<String>,
    /// Values of the current block that are not printed yet, with remarks for the line that they end up on.
    pending: Vec<(Var, Term, Vec<String>)>,
    remarks: Vec<String>,
    lines: Vec<String>,
    /// What the end of an arm assigns, and what the end of a round does.
    arm_results: Vec<Var>,
    round: Vec<(Var, Option<Primitive>)>,
    depth: usize,
}

impl<'a> Printer<'a> {
    fn new(procedure: &'a Procedure, procedures: &'a [String]) -> Printer<'a> {
        let (uses, taken) = (
            procedure.body.reads().counts().into_iter().collect(),
            built_in_names().map(String::from).chain(procedures.to_vec()).collect(),
        );
        let (names, variables) = (FxHashMap::default(), &procedure.variables);
        Printer {
            variables,
            procedures,
            uses,
            names,
            taken,
            pending: vec![],
            remarks: vec![],
            lines: vec![],
            arm_results: vec![],
            round: vec![],
            depth: 0,
        }
    }

    fn procedure(mut self, procedure: &Procedure, position: usize, signature: &Signature) -> String {
        let typed = |name: &str, ty: &TypeTree| {
            if let Tree::Leaf(ty) = ty { format!("{name}: {ty}") } else { name.into() }
        };
        let parameters: Vec<String> = if position == 0 {
            // The entry's parameters are named by how they are read: `p.w`, or a top-level variable.
            self.names.extend(
                procedure
                    .parameters
                    .iter()
                    .filter_map(|&var| Some((var, self.variables[var].name?.to_string()))),
            );
            self.taken
                .extend(self.names.values().filter_map(|path| Some(path.split('.').next()?.to_string())));
            signature.parameters.iter().map(|(name, ty)| typed(name.as_str(), ty)).collect()
        } else {
            procedure
                .parameters
                .iter()
                .map(|&var| typed(&self.name(var), &Tree::Leaf(self.variables[var].ty)))
                .collect()
        };
        self.sequence(&procedure.body.statements);
        let mut results = self.terms(&procedure.body.values).into_iter();
        let result = match position {
            0 => signature
                .result
                .render(Hole::default(), |_, _| results.next().expect("a result for each leaf").to_string()),
            _ => tuple(&results.collect_vec()),
        };
        if result != "()" {
            self.line(result);
        }
        format!(
            "fn {}({}) {{\n{}}}\n",
            self.procedures[position],
            parameters.join(", "),
            indented(&self.lines).map(|line| line + "\n").join("")
        )
    }

    fn name(&mut self, var: Var) -> String {
        if let Some(name) = self.names.get(&var) {
            return name.clone();
        }
        let given = self.variables[var]
            .name
            .map(|name| name.as_str().replace('.', "_"))
            .filter(|name| is_name(name) && name != "_");
        let stem = given.clone().unwrap_or("t".into());
        let numbered = (1 + usize::from(given.is_some())..).map(|number| format!("{stem}{number}"));
        let name =
            given.into_iter().chain(numbered).find(|name| !self.taken.contains(name)).expect("unbounded");
        self.taken.insert(name.clone());
        self.names.insert(var, name.clone());
        name
    }

    fn term(&mut self, var: Var) -> Term {
        if let Some(position) = self.pending.iter().rposition(|(pending, ..)| *pending == var) {
            let (_, term, remarks) = self.pending.remove(position);
            self.remarks.extend(remarks);
            return term;
        }
        self.variables[var].constant.map_or_else(|| Term::atom(self.name(var)), Term::constant)
    }

    fn terms(&mut self, vars: &[Var]) -> Vec<Term> {
        vars.iter().map(|&var| self.term(var)).collect()
    }

    /// Writes a line, after the values that are still pending, since it might change what they read.
    fn line(&mut self, text: String) {
        let remarks = std::mem::take(&mut self.remarks);
        for (var, term, remarks) in std::mem::take(&mut self.pending) {
            let assignment = format!("{} = {term}", self.name(var));
            self.lines.push(remarked(assignment, &remarks));
        }
        self.lines.push(remarked(text, &remarks));
    }

    fn define(&mut self, var: Var, term: Term) {
        let Variable { name, ty, .. } = self.variables[var];
        let is_worth_naming = name.is_some() && (ty.is_array() || term.width() > 24) && self.depth == 0;
        if self.uses.get(&var) == Some(&1) && term.width() <= WIDEST_TERM && !is_worth_naming {
            return self.pending.push((var, term, std::mem::take(&mut self.remarks)));
        }
        let assignment = format!("{} = {term}", self.name(var));
        self.lines.push(remarked(assignment, &std::mem::take(&mut self.remarks)));
    }

    /// Prints into a block of its own, and returns its lines.
    fn nested<T>(&mut self, print: impl FnOnce(&mut Self) -> T) -> (Vec<String>, T) {
        let outer = (std::mem::take(&mut self.lines), std::mem::take(&mut self.remarks));
        let value = print(self);
        let lines = std::mem::replace(&mut self.lines, outer.0);
        self.remarks.splice(0..0, outer.1);
        (lines, value)
    }

    fn flush(&mut self) {
        let remarks = std::mem::take(&mut self.remarks);
        self.line(String::new());
        self.lines.pop();
        self.remarks = remarks;
    }

    fn assign_all(&mut self, targets: &[Var], values: &[Term]) {
        let pairs = targets
            .iter()
            .map(|&var| self.name(var))
            .zip(values)
            .filter(|(name, value)| *name != value.to_string());
        let (names, values): (Vec<String>, Vec<&Term>) = pairs.unzip();
        if !names.is_empty() {
            self.line(format!("{} = {}", tuple(&names), tuple(&values)));
        }
    }

    fn element(&mut self, access: &Access) -> Term {
        let indices = self.terms(&access.indices().collect_vec());
        Term::atom(format!("{}[{}]", self.term(access.array).at(Binding::Atom), indices.iter().join(", ")))
    }

    fn expression(&mut self, var: Var, expression: &Expression) -> Term {
        let ty = self.variables[var].ty;
        match expression {
            Expression::Apply(primitive, operands) => Term::apply(*primitive, &self.terms(operands)),
            Expression::Extent(array, 0) => Term::call("len", [self.term(*array)]),
            Expression::Extent(array, axis) => Term::atom(format!("shape({}).{axis}", self.term(*array))),
            Expression::Load(access) => self.element(access),
            Expression::Blank if ty == Ty::TEXT => Term::atom("\"\""),
            Expression::Blank => {
                filled(Term::constant(Scalar::zero(ty.kind)), vec![Term::atom("0"); ty.rank()])
            }
            Expression::Allocate { extents, value, .. } => filled(
                value.map_or(Term::constant(Scalar::zero(ty.kind)), |value| self.term(value)),
                self.terms(extents),
            ),
            Expression::View(view) => self.view(view),
            Expression::Share(array) | Expression::Move { array, .. } | Expression::Writable(array, _) => {
                self.term(*array)
            }
            Expression::Push { array, element, .. } => {
                Term::call("concat", [self.term(*array), Term::atom(format!("[{}]", self.term(*element)))])
            }
        }
    }

    fn view(&mut self, View { base, extents, subscripts }: &View) -> Term {
        let indices: Vec<String> = extents.iter().map(|_| self.index_name(None)).collect();
        let subscript = |&(start, motion): &(Var, Option<(usize, Var)>)| {
            let Some((axis, step)) = motion else { return self.term(start) };
            let mut moved = Term::atom(indices[axis].clone());
            if self.variables.as_int(step) != Some(1) {
                moved = Term::apply(Primitive::Mul, &[self.term(step), moved]);
            }
            if self.variables.as_int(start) == Some(0) {
                moved
            } else {
                Term::apply(Primitive::Add, &[self.term(start), moved])
            }
        };
        let subscripts = subscripts.iter().map(subscript).join(", ");
        let generators = indices
            .iter()
            .zip(extents)
            .map(|(index, &extent)| format!("{index} in {}", self.range(extent)))
            .join(", ");
        indices.iter().for_each(|index| _ = self.taken.remove(index));
        self.remarks.push("a view".into());
        Term::atom(format!("[{}[{subscripts}] for {generators}]", self.term(*base).at(Binding::Atom)))
    }

    fn range(&mut self, count: Var) -> Term {
        Term::infix(&Term::atom("0"), "..", &self.term(count), Binding::Range)
    }

    /// A name for a loop variable, which its loop gives back.
    fn index_name(&mut self, given: Option<Name>) -> String {
        let usual =
            given.map(|name| name.to_string()).into_iter().chain(["i", "j", "k", "l"].map(String::from));
        let name = usual
            .chain((1..).map(|number| format!("i{number}")))
            .find(|name| !self.taken.contains(name))
            .expect("unbounded");
        self.taken.insert(name.clone());
        name
    }

    fn text(&mut self, template: Template, values: &[Var]) -> Term {
        // A string is one line, so a longer term needs a name.
        if self.pending.iter().any(|(var, term, _)| values.contains(var) && term.to_string().contains('\n')) {
            self.flush();
        }
        let mut values = self.terms(values).into_iter();
        let hole = |Hole { format, .. }| {
            let value = values.next().expect("a value for each hole");
            match format == Default::default() {
                true if value.is_whole_number() => value.to_string(),
                true => format!("{{{value}}}"),
                false => format!("{{{value}:{format}}}"),
            }
        };
        Term::atom(format!("\"{}\"", template.render(escaped, hole)))
    }

    fn routine(&mut self, routine: Routine, arguments: &[Var]) -> Term {
        match routine {
            Routine::Format(template) => self.text(template, arguments),
            Routine::Print(line) => Term::call("print", [self.text(line, arguments)]),
            Routine::Fail(_) => {
                Term::call("assert", [Term::atom("false")].into_iter().chain(self.terms(arguments)))
            }
            Routine::Save(form) => {
                let mut terms = self.terms(arguments).into_iter();
                let mut next = || terms.next().expect("a path, and a leaf for each hole");
                Term::call("save", [next(), Term::atom(form.render(str::to_string, |_| next().to_string()))])
            }
            Routine::Plot => {
                let labels = arguments
                    .iter()
                    .map(|&var| if self.variables[var].ty == Ty::TEXT { "file = " } else { "" })
                    .collect_vec();
                Term::call(
                    "plot",
                    labels
                        .into_iter()
                        .zip(self.terms(arguments))
                        .map(|(label, term)| format!("{label}{term}")),
                )
            }
            Routine::SameText => Term::apply(Primitive::Eq, &self.terms(arguments)),
            Routine::Product => {
                let ranks: Vec<u8> = arguments.iter().map(|&var| self.variables[var].ty.rank).collect();
                self.remarks.push(if ranks.contains(&1) { "library: gemv" } else { "library: gemm" }.into());
                let operands = self.terms(arguments);
                let (arrays, scale) = operands.split_at(ranks.partition_point(|&rank| rank > 0));
                let product = arrays[1..].iter().fold(arrays[0].clone(), |left, right| {
                    Term::infix(&left, " @ ", right, Binding::Product)
                });
                scale
                    .iter()
                    .fold(product, |product, scale| Term::apply(Primitive::Mul, &[scale.clone(), product]))
            }
            _ => {
                self.remarks.extend(
                    matches!(routine, Routine::Solve | Routine::Cholesky)
                        .then(|| format!("library: {}", routine.name())),
                );
                Term::call(routine.name(), self.terms(arguments))
            }
        }
    }

    fn results(&mut self, call: &Call, term: Term) {
        match call.results[..] {
            [] => self.line(term.to_string()),
            [result] if !call.is_effect => self.define(result, term),
            _ => {
                let names = call.results.iter().map(|&var| self.name(var)).collect_vec();
                self.line(format!("{} = {term}", tuple(&names)));
            }
        }
    }

    fn overwrite(&mut self, arguments: &[Var], result: Var) {
        self.flush();
        let [array, patch, starts @ ..] = &self.terms(arguments)[..] else { unreachable!("it has them") };
        let range = |(axis, start)| format!("{start}..{start} + shape({patch}).{axis}");
        let ranges = starts.iter().enumerate().map(range).join(", ");
        self.assign_all(&[result], std::slice::from_ref(array));
        let assignment = format!("{}[{ranges}] = {patch}", self.name(result));
        self.line(assignment);
    }

    /// Opens a loop: names its index and notes how it runs. Returns `i in 0..n`.
    fn generator(&mut self, repeat: &Loop) -> String {
        let range = self.range(repeat.count);
        self.flush();
        let index = self.index_name(self.variables[repeat.index].name);
        self.names.insert(repeat.index, index.clone());
        let how = [(repeat.on_threads, "parallel"), (repeat.on_vectors, "vector")]
            .into_iter()
            .filter_map(|(is, word)| is.then_some(word))
            .join(", ");
        self.remarks.extend((!how.is_empty()).then(|| format!("{index}: {how}")));
        format!("{index} in {range}")
    }

    /// A loop as an expression, from its generator and how to print the value of a round.
    fn generated(&mut self, repeat: &Loop, round: impl FnOnce(&mut Self) -> Term) -> String {
        let generator = self.generator(repeat);
        self.depth += 1;
        let (lines, value) = self.nested(|this| (round(this), this.flush()).0);
        self.depth -= 1;
        self.taken.remove(&self.names[&repeat.index]);
        match lines.is_empty() {
            true => format!("{value} for {generator}"),
            false => format!(
                "{{\n{}\n}} for {generator}",
                indented(&[lines, vec![value.to_string()]].concat()).join("\n")
            ),
        }
    }

    /// A nest for which [`fills`] holds.
    fn comprehension(&mut self, repeat: &Loop) -> Term {
        let (last, others) = without_releases(&repeat.body.statements).split_last().expect("it stores");
        let generated = self.generated(repeat, |this| {
            this.sequence(others);
            match last {
                Statement::Loop(inner) => this.comprehension(inner),
                Statement::Store(_, value) => this.term(*value),
                _ => unreachable!("the nest ends in a store"),
            }
        });
        Term::atom(format!("[{generated}]"))
    }
}

impl Visitor for Printer<'_> {
    fn sequence(&mut self, mut statements: &[Statement]) {
        while let Some(statement) = statements.split_off_first() {
            if let (
                Statement::Assign(array, Expression::Allocate { extents, value: None, .. }),
                Some(Statement::Loop(repeat)),
            ) = (statement, statements.first())
                && fills(repeat, *array, extents, &mut vec![])
            {
                extents.iter().for_each(|extent| _ = self.uses.entry(*extent).and_modify(|uses| *uses -= 1));
                self.uses.entry(*array).and_modify(|uses| *uses -= 1);
                let term = self.comprehension(repeat);
                self.define(*array, term);
                statements = &statements[1..];
            } else {
                walk_statement(self, statement);
            }
        }
    }

    fn assignment(&mut self, var: Var, expression: &Expression) {
        let may_fail = match expression {
            Expression::Apply(primitive, operands) => {
                let last = self.variables[operands[operands.len() - 1]];
                let divides_by_constant =
                    *primitive != Primitive::Pow && last.constant.is_some_and(|by| by.to_bits() != 0);
                primitive.is_partial(last.ty.kind) && !divides_by_constant
            }
            _ => matches!(expression, Expression::Load(_) | Expression::View(_)),
        };
        let term = self.expression(var, expression);
        self.define(
            var,
            if (may_fail && self.variables[var].speculated)
                || matches!(expression, Expression::Load(access) if access.is_speculative)
            {
                Term::call("unchecked", [term])
            } else {
                term
            },
        );
    }

    fn store(&mut self, access: &Access, value: Var) {
        let value = self.term(value);
        let indices = self.terms(&access.indices().collect_vec());
        let array = self.name(access.array);
        let store = format!("{array}[{}] = {value}", indices.iter().join(", "));
        self.line(if access.is_speculative { format!("unchecked({{ {store} }})") } else { store });
    }

    fn check(&mut self, check: &Check) {
        let arguments = [self.term(check.test), self.text(check.message, &check.shown)];
        self.line(Term::call("require", arguments).to_string());
    }

    fn branch(&mut self, branch: &If) {
        let test = self.term(branch.test);
        self.line(format!("if {test} {{"));
        let outer = std::mem::replace(&mut self.arm_results, branch.results.clone());
        let [then, otherwise] = branch.arms.each_ref().map(|arm| self.nested(|this| this.block(arm)).0);
        self.arm_results = outer;
        self.lines.extend(
            indented(&then)
                .chain((!otherwise.is_empty()).then(|| "} else {".into()))
                .chain(indented(&otherwise)),
        );
        self.lines.push("}".into());
    }

    fn any_loop(&mut self, repeat: &Loop) {
        if let [(primitive @ (Primitive::Add | Primitive::Mul), total)] = repeat.folds[..]
            && !repeat.body.nested().any(|s| matches!(s, Statement::Store(access, _) if !repeat.body.nested().any(|d| d.results().contains(&access.array))))
        {
            let generated = self.generated(repeat, |this| (this.sequence(&repeat.body.statements), this.term(repeat.body.values[0])).1);
            return self.define(total, Term::call(if primitive == Primitive::Add { "sum" } else { "prod" }, [generated]));
        }
        let identities = repeat.folds.iter().map(|&(primitive, total)| {
            Term::constant(primitive.identity(self.variables[total].ty.kind).expect("a fold"))
        });
        let identities = identities.collect_vec();
        let starts =
            [self.terms(&repeat.carried.iter().map(|carried| carried.start).collect_vec()), identities]
                .concat();
        self.assign_all(&repeat.results().collect_vec(), &starts);
        repeat
            .carried
            .iter()
            .for_each(|carried| _ = self.names.insert(carried.phi, self.names[&carried.result].clone()));
        let generator = self.generator(repeat);
        let counts = !repeat.is_endless || self.uses.contains_key(&repeat.index);
        self.line(if counts { format!("for {generator} {{") } else { "while true {".into() });
        let round = repeat
            .carried
            .iter()
            .map(|carried| (carried.result, None))
            .chain(repeat.folds.iter().map(|&(primitive, total)| (total, Some(primitive))));
        let outer = std::mem::replace(&mut self.round, round.collect());
        self.depth += 1;
        let (lines, ()) = self.nested(|this| this.block(&repeat.body));
        (self.round, self.depth) = (outer, self.depth - 1);
        self.taken.remove(&self.names[&repeat.index]);
        self.lines.extend(indented(&lines).chain(["}".into()]));
    }

    fn continue_with(&mut self, nexts: &[Var]) {
        let round = self.round.clone();
        let next = |(&(target, fold), &value): (&(Var, Option<Primitive>), &Var)| {
            let value = self.term(value);
            (
                target,
                fold.map_or(value.clone(), |primitive| {
                    Term::apply(primitive, &[Term::atom(self.name(target)), value])
                }),
            )
        };
        let (targets, values): (Vec<Var>, Vec<Term>) = round.iter().zip(nexts).map(next).unzip();
        self.assign_all(&targets, &values);
        self.flush();
    }

    fn break_with(&mut self, results: &[Var]) {
        self.continue_with(results);
        self.line("break".into());
    }

    fn return_with(&mut self, results: &[Var]) {
        let values = self.terms(results);
        self.assign_all(&self.arm_results.clone(), &values);
        self.flush();
    }

    fn call(&mut self, call: &Call) {
        let Callee::Procedure(callee) = call.callee else { return };
        let term = Term::call(&self.procedures[callee.0 as usize], self.terms(&call.arguments));
        self.results(call, term);
    }

    fn library_call(&mut self, call: &Call) {
        let Callee::Routine(routine) = call.callee else { return };
        if routine == Routine::Overwrite {
            return self.overwrite(&call.arguments, call.results[0]);
        }
        let term = self.routine(routine, &call.arguments);
        self.results(call, term);
    }
}

/// Whether a nest does nothing but store each element of a new array, last in its round.
fn fills(repeat: &Loop, array: Var, extents: &[Var], indices: &mut Vec<Var>) -> bool {
    let Some((last, others)) = without_releases(&repeat.body.statements).split_last() else { return false };
    let made: FxHashSet<Var> = others.iter().flat_map(Statement::definitions).collect();
    let stores_elsewhere = others
        .iter()
        .flat_map(Statement::nested)
        .any(|s| matches!(s, Statement::Store(access, _) if !made.contains(&access.array)));
    let is_plain = extents.get(indices.len()) == Some(&repeat.count)
        && repeat.results().next().is_none()
        && !stores_elsewhere;
    indices.push(repeat.index);
    match last {
        Statement::Store(access, _) => {
            is_plain && access.array == array && access.indices().eq(indices.iter().copied())
        }
        Statement::Loop(inner) => is_plain && fills(inner, array, extents, indices),
        _ => false,
    }
}

fn without_releases(statements: &[Statement]) -> &[Statement] {
    &statements[..statements
        .iter()
        .rposition(|statement| !matches!(statement, Statement::Release(_)))
        .map_or(0, |last| last + 1)]
}

fn filled(value: Term, extents: Vec<Term>) -> Term {
    if value.to_string() == "0.0" {
        Term::call("zeros", extents)
    } else {
        Term::call("fill", [value].into_iter().chain(extents))
    }
}

/// One value stands for itself.
fn tuple(parts: &[impl std::fmt::Display]) -> String {
    if let [only] = parts { only.to_string() } else { format!("({})", parts.iter().join(", ")) }
}

/// The remarks go on the first line of the text.
fn remarked(text: String, remarks: &[String]) -> String {
    let (first, rest) = text.split_at(text.find('\n').unwrap_or(text.len()));
    if remarks.is_empty() { text } else { format!("{first}  # {}{rest}", remarks.join("; ")) }
}

fn indented(lines: &[String]) -> impl Iterator<Item = String> {
    lines.iter().flat_map(|line| line.lines()).map(|line| format!("    {line}"))
}

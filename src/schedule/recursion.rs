//! Finds the recursions that meet the same arguments again and again, as `f(n - 1) + f(n - 2)` does.
//!
//! A pure procedure is one if it calls itself more than once, and each argument is the parameter in its
//! place, moved by sums and differences. Steps in any order then lead to the same call.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::plan::*;
use crate::ir::{FunctionId, Primitive};
use crate::runtime::Ty;

/// The changing parameters and the results of one call share a cache line with one more word.
const MOST_WORDS: usize = 7;

/// The parameters that change from call to call, if results are worth remembering by them.
pub fn remembered_by(procedure: &Procedure, id: FunctionId) -> Option<Vec<Var>> {
    let Procedure { parameters, results, variables, body, .. } = procedure;
    (most_calls(body, id) > 1 && !results.iter().any(|ty| ty.is_array())).then_some(())?;
    // For each variable, the parameter that it comes from, and whether it has moved.
    let mut origins: FxHashMap<Var, (Var, bool)> =
        parameters.iter().map(|&var| (var, (var, false))).collect();
    let mut changing = vec![];
    for statement in body.nested() {
        match statement {
            Statement::Assign(var, expression) => {
                let origin = origin(expression, &origins)
                    .filter(|&(_, has_moved)| !has_moved || variables[*var].ty == Ty::INT);
                origins.extend(origin.map(|origin| (*var, origin)));
            }
            Statement::Call(call) if call.is_effect => return None,
            Statement::Call(call) if calls(call, id) => {
                for (argument, &parameter) in call.arguments.iter().zip(parameters) {
                    let &(_, has_moved) =
                        origins.get(argument).filter(|&&(origin, _)| origin == parameter)?;
                    changing.extend(has_moved.then_some(parameter));
                }
            }
            _ => {}
        }
    }
    let changing: Vec<Var> = changing.into_iter().unique().collect();
    (!changing.is_empty() && changing.len() + results.len() <= MOST_WORDS).then_some(changing)
}

fn origin(expression: &Expression, origins: &FxHashMap<Var, (Var, bool)>) -> Option<(Var, bool)> {
    let moved = |operands: &[Var]| {
        operands.iter().find_map(|operand| origins.get(operand)).map(|&(origin, _)| (origin, true))
    };
    match expression {
        Expression::Share(array) | Expression::Move { array, .. } => origins.get(array).copied(),
        Expression::Apply(Primitive::Add, operands) => moved(operands),
        Expression::Apply(Primitive::Sub, operands) => moved(&operands[..1]),
        _ => None,
    }
}

fn calls(call: &Call, id: FunctionId) -> bool {
    matches!(call.callee, Callee::Procedure(callee) if callee == id)
}

/// On any one path. A loop counts twice.
fn most_calls(block: &Block, id: FunctionId) -> usize {
    let count = |statement: &Statement| {
        let inside =
            statement.blocks().iter().map(|block| crate::stack::deeper(|| most_calls(block, id))).max();
        match statement {
            Statement::Call(call) => usize::from(calls(call, id)),
            Statement::Loop(_) => 2 * inside.unwrap_or(0),
            _ => inside.unwrap_or(0),
        }
    };
    block.statements.iter().map(count).sum::<usize>().min(2)
}

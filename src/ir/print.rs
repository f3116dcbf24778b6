//! The text form of the IR, one node a line, for `whisk show --stage ir`.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::{Function, Math, Op, Order, Program, Sink, Type};
use crate::runtime::Routine;

impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let numbered =
            self.functions.iter().enumerate().map(|(k, function)| format!("function {k}: {function}"));
        write!(f, "{}", numbered.format("\n"))
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let parameters = self.parameters.iter().map(|(name, ty)| format!("{name}: {ty}"));
        writeln!(f, "{}({}) -> ({})", self.name, parameters.format(", "), self.results.iter().format(", "))?;
        for id in self.graph.ids() {
            let node = &self.graph[id];
            let line =
                format!("%{id} = {}{}", node.op, node.args.iter().map(|arg| format!(" %{arg}")).format(""));
            let name = self.graph.note(id).name.map_or(String::new(), |name| format!("  # {name}"));
            writeln!(f, "    {line:<48} : {}{name}", self.graph.info(id).ty)?;
        }
        writeln!(f, "    return %{}", self.root)
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Type::Value(ty) => write!(f, "{ty}"),
            Type::Bundle => f.write_str("bundle"),
            Type::Unit => f.write_str("()"),
        }
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Op::Const(scalar) => write!(f, "{scalar}"),
            Op::Blank(_) => f.write_str("blank"),
            Op::Unit => f.write_str("unit"),
            Op::Param(position, _) => write!(f, "param.{position}"),
            Op::Index(level) => write!(f, "index@{level}"),
            Op::Carried(level, slot, _) => write!(f, "phi@{level}.{slot}"),
            Op::Apply(primitive, Math::Strict) => f.write_str(primitive.name()),
            Op::Apply(primitive, Math::Fast) => write!(f, "fast.{}", primitive.name()),
            Op::Apply(primitive, Math::Derived) => write!(f, "derived.{}", primitive.name()),
            Op::Mark(mark) => write!(f, "mark.{mark:?}"),
            Op::Scale => f.write_str("scale"),
            Op::Extent(axis) => write!(f, "extent.{axis}"),
            Op::Get => f.write_str("get"),
            Op::Set => f.write_str("set"),
            Op::Pack => f.write_str("pack"),
            Op::Map(level, sinks) => write!(f, "map@{level}[{}]", sinks.iter().format(", ")),
            Op::Loop(level, Order::Effects) => write!(f, "loop@{level}[effects]"),
            Op::Loop(level, Order::Sequential) => write!(f, "loop@{level}"),
            Op::Loop(level, Order::Independent) => write!(f, "loop@{level}[independent]"),
            Op::If => f.write_str("if"),
            Op::Bundle => f.write_str("bundle"),
            Op::Out(slot, _) => write!(f, "out.{slot}"),
            Op::Check(message, _) => write!(f, "check {message}"),
            Op::Then => f.write_str("then"),
            Op::Let => f.write_str("let"),
            Op::Moment(serial) => write!(f, "moment.{serial}"),
            Op::Call(function) => write!(f, "call.{}", function.0),
            Op::Routine(routine @ (Routine::Format(text) | Routine::Print(text) | Routine::Fail(text))) => {
                write!(f, "{} {text}", routine.name())
            }
            Op::Routine(routine) => f.write_str(routine.name()),
            Op::Named(function, slot, _) => write!(f, "named.{function}.{slot}"),
            Op::Unknown(_) => f.write_str("unknown"),
        }
    }
}

impl Display for Sink {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(if let Sink::Fold(primitive) = self { primitive.name() } else { "collect" })
    }
}

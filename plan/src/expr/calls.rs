//! Compiles calls: of plain functions, of those that need not all their arguments, and of aggregates.

use culvert_crds::TimeFormat;
use sqlparser::ast::{
    self, DuplicateTreatment, Expr as Sql, FunctionArg, FunctionArgExpr, FunctionArguments,
};

use super::compile::{Scope, TimeAccess, gives, word};
use super::eval::{Call, Coordinate, Failure, Node};
use super::functions::{Function, Gives};
use super::{Aggregation, AggregationKind, Value, conform, patterns};
use crate::problem::nearest;

const COMPARISONS: [&str; 12] =
    ["=", "<>", "<", "<=", ">", ">=", "IN", "BETWEEN", "IS NOT DISTINCT FROM", "nullif", "greatest", "least"];
/// Starts the names of the functions that only compiled SQL calls.
const FOR_SQL: &str = "sql_";
const OTHER_NAMES: [&str; 11] = [
    "coalesce",
    "ifnull",
    "if",
    "now",
    "event_time",
    "current_watermark",
    "count",
    "sum",
    "avg",
    "min",
    "max",
];

pub(super) fn not(negated: bool, node: Node) -> Result<Node, String> {
    if negated { call("NOT", vec![node]) } else { Ok(node) }
}

pub(super) fn call(name: &str, arguments: Vec<Node>) -> Result<Node, String> {
    let function = Function::named(name).ok_or_else(|| unknown(name))?;
    if !function.arguments.contains(&arguments.len()) {
        return Err(format!("`{name}` cannot take {} arguments", arguments.len()));
    }
    if matches!(name, "+" | "-" | "*" | "/" | "%") && arguments.iter().any(|node| gives(node) == Gives::Time)
    {
        return Err(format!(
            "a time cannot take `{name}` but with an INTERVAL; see `timestampdiff` and `unix_millis`"
        ));
    }
    let regex = match arguments.get(1).filter(|_| patterns::takes_a_regex(function)) {
        Some(Node::Literal(Value::Text(pattern))) => {
            Some(culvert_masking::regex(pattern).map_err(|error| format!("the regex of `{name}`: {error}"))?)
        }
        Some(_) => return Err(format!("the regex of `{name}` must be a string in single quotes")),
        None => None,
    };
    let conversion =
        name.starts_with(conform::NAME).then(|| conform::Conversion::of(&arguments)).transpose()?;
    let call = Call { function, arguments, regex, conversion };
    try_literals(name, &call).map(|()| Node::Call(call.into()))
}

/// Finds a literal that no record could mend, such as a misspelt time zone. A 1 stands in for the
/// other arguments, as it can be read as a number, a string or a time.
fn try_literals(name: &str, call: &Call) -> Result<(), String> {
    let literal = |node: &Node| if let Node::Literal(value) = node { Some(value.clone()) } else { None };
    let values: Vec<_> = call.arguments.iter().map(|node| literal(node).unwrap_or(1.into())).collect();
    // What these accept depends on the other side, and TRY_CAST is there to meet bad values.
    let is_exempt = COMPARISONS.contains(&name) || name.starts_with("AS ") && name != "AS DATE";
    match call.run(&values, TimeFormat::UnixMillis) {
        Err(Failure(Some(at), flaw)) if !is_exempt && literal(&call.arguments[at]).is_some() => {
            Err(format!("`{}` {flaw}", values[at].text().unwrap_or_default()))
        }
        _ => Ok(()),
    }
}

fn unknown(name: &str) -> String {
    let names = Function::all().flat_map(|function| function.names).chain(&OTHER_NAMES).copied();
    let names = names.filter(|name| !name.starts_with(FOR_SQL));
    let hint = nearest(name, names).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
    format!("there is no function `{name}`{hint}")
}

/// A call's arguments, where `None` is `*`, and whether it says `DISTINCT`.
pub(crate) fn arguments(function: &ast::Function) -> Option<(Vec<Option<&Sql>>, bool)> {
    let plain = function.parameters == FunctionArguments::None
        && function.within_group.is_empty()
        && function.null_treatment.is_none()
        && function.over.is_none();
    let list = match &function.args {
        FunctionArguments::None if plain => return Some((Vec::new(), false)),
        FunctionArguments::List(list) if plain && list.clauses.is_empty() => list,
        _ => return None,
    };
    let arguments = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(sql)) => Some(Some(sql)),
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => Some(None),
        _ => None,
    });
    Some((arguments.collect::<Option<_>>()?, list.duplicate_treatment == Some(DuplicateTreatment::Distinct)))
}

impl Scope<'_> {
    pub(super) fn function(&mut self, function: &ast::Function) -> Result<Node, String> {
        use AggregationKind::*;
        let unsupported = || format!("`{function}` is not supported");
        let name = function.name.to_string().to_lowercase();
        let (arguments, distinct) = arguments(function).ok_or_else(unsupported)?;
        let kind = match (name.as_str(), distinct, &arguments[..]) {
            ("count", false, [_]) => Count,
            ("count", true, [Some(_)]) => CountDistinct,
            ("sum", false, [Some(_)]) => Sum,
            ("avg", false, [Some(_)]) => Avg,
            ("min", _, [Some(_)]) => Min,
            ("max", _, [Some(_)]) => Max,
            ("count" | "sum" | "avg" | "min" | "max", ..) | (_, true, _) => return Err(unsupported()),
            _ => {
                let arguments = arguments.into_iter().collect::<Option<Vec<_>>>();
                return self.scalar(
                    &name,
                    &arguments.filter(|_| function.filter.is_none()).ok_or_else(unsupported)?,
                );
            }
        };
        let mut all = self.aggregations.take().ok_or_else(|| {
            format!(
                "`{function}` can stand only in an aggregate's `compute`, and not inside another aggregate"
            )
        })?;
        let aggregation = self.aggregation(&name, kind, arguments[0], function.filter.as_deref())?;
        let index = all.iter().position(|known| known.text == aggregation.text).unwrap_or(all.len());
        all.extend((index == all.len()).then_some(aggregation));
        self.aggregations = Some(all);
        Ok(Node::Field(index, None))
    }

    fn aggregation(
        &mut self,
        name: &str,
        kind: AggregationKind,
        argument: Option<&Sql>,
        filter: Option<&Sql>,
    ) -> Result<Aggregation, String> {
        let node = argument.map_or(Ok(Node::Literal(Value::Bool(true))), |sql| self.node(sql))?;
        let mut argument = self.finish(node, argument.map_or("*".to_owned(), Sql::to_string));
        let distinct = if kind == AggregationKind::CountDistinct { "DISTINCT " } else { "" };
        let mut text = format!("{name}({distinct}{})", argument.text);
        if let Some(filter) = filter {
            argument.node = only_if(self.truth(filter)?, argument.node, Node::Literal(Value::Null));
            text += &format!(" FILTER (WHERE {filter})");
        }
        Ok(Aggregation { kind, argument, text })
    }

    fn scalar(&mut self, name: &str, arguments: &[&Sql]) -> Result<Node, String> {
        if name.starts_with(FOR_SQL) && self.in_sql.is_none() {
            return Err(unknown(name));
        }
        let mut nodes =
            |arguments: &[&Sql]| arguments.iter().map(|sql| self.node(sql)).collect::<Result<Vec<_>, _>>();
        match (name, arguments) {
            ("coalesce", [_, ..]) | ("ifnull", [_, _]) => nodes(arguments).map(Node::Coalesce),
            ("if", [when, then, otherwise]) => {
                Ok(only_if(self.truth(when)?, self.node(then)?, self.node(otherwise)?))
            }
            ("now" | "current_timestamp", []) => Ok(Node::Now),
            ("sql_try", [inner]) => Ok(match self.node(inner)? {
                Node::Call(call) => Node::Try(call),
                other => other,
            }),
            ("sql_topic", []) => Ok(Node::Coordinate(Coordinate::Topic)),
            ("sql_partition", []) => Ok(Node::Coordinate(Coordinate::Partition)),
            ("sql_offset", []) => Ok(Node::Coordinate(Coordinate::Offset)),
            ("sql_timestamp", []) => Ok(Node::Coordinate(Coordinate::Timestamp)),
            ("sql_is_deleted", []) => Ok(Node::Coordinate(Coordinate::IsDeleted)),
            ("event_time", []) => self.timed(name, TimeAccess::TimeOnly, Node::EventTime),
            // Flink names the time field here. A job has only one.
            ("current_watermark", [] | [Sql::Identifier(_) | Sql::CompoundIdentifier(_)]) => {
                self.timed(name, TimeAccess::WithWatermark, Node::Watermark)
            }
            ("timestampadd" | "timestampdiff", [Sql::Identifier(unit), rest @ ..]) => {
                call(name, [vec![word(unit)], nodes(rest)?].concat())
            }
            _ if OTHER_NAMES.contains(&name) => Err(format!("`{name}` cannot take these arguments")),
            _ => call(name, nodes(arguments)?),
        }
    }

    fn timed(&mut self, name: &str, needs: TimeAccess, node: Node) -> Result<Node, String> {
        self.uses_time = true;
        match self.time {
            has if has >= needs && self.aggregations.is_none() => Ok(node),
            TimeAccess::Nothing => {
                Err(format!("`{name}` needs source.eventTime, and cannot follow running totals"))
            }
            _ => Err(format!("`{name}` has no meaning for an aggregate's results")),
        }
    }
}

fn only_if(when: Node, then: Node, otherwise: Node) -> Node {
    Node::Case { operand: None, branches: vec![[when, then]], otherwise: otherwise.into() }
}

//! From a syntax tree to an expression. Whatever has no meaning here is refused, never skipped.

use std::collections::BTreeSet;

use culvert_crds::TimeFormat;
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, CeilFloorKind, InTarget, Subscript, UnaryOperator,
};
use sqlparser::ast::{Expr as Sql, TrimWhereField};

use super::calls::{call, not};
use super::eval::Node;
use super::functions::Gives;
use super::{Aggregation, Column, Decimal, Expr, Value, cast, parse, patterns};
use crate::Problem;

const DEEPEST: usize = 100;

/// The fields that records have at some step.
#[derive(Clone)]
pub(crate) enum Fields {
    Any,
    /// If `flat`, none of them has fields of its own.
    Only {
        names: BTreeSet<String>,
        flat: bool,
    },
}

/// What the records at some step know of their time.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum TimeAccess {
    Nothing,
    TimeOnly,
    WithWatermark,
}

/// Compiles the expressions of one step.
pub(crate) struct Scope<'a> {
    fields: &'a Fields,
    pub(super) time: TimeAccess,
    unit: TimeFormat,
    /// The fields that they read.
    pub columns: Vec<Column>,
    pub uses_time: bool,
    /// `Some` while a `compute` is read, outside the arguments of its aggregates.
    pub aggregations: Option<Vec<Aggregation>>,
    /// The line and column of a step that SQL has been compiled to. Only such a step may call the `sql_` functions.
    pub in_sql: Option<String>,
    pub(super) place: String,
    depth: usize,
}

impl Fields {
    pub fn check(&self, column: &Column) -> Result<(), String> {
        match self {
            Fields::Only { names, flat } if !names.contains(&column.0[0]) || *flat && column.0.len() > 1 => {
                let list = names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
                Err(format!("there is no field `{column}`; records here have {list}"))
            }
            _ => Ok(()),
        }
    }
}

impl<'a> Scope<'a> {
    pub fn new(fields: &'a Fields, time: TimeAccess, unit: TimeFormat) -> Scope<'a> {
        let (columns, place) = (Vec::new(), String::new());
        Scope {
            fields,
            time,
            unit,
            columns,
            uses_time: false,
            aggregations: None,
            in_sql: None,
            place,
            depth: 0,
        }
    }

    /// `place` is the field of the manifest that holds `text`.
    pub fn value(&mut self, place: &str, text: &str) -> Result<Expr, Problem> {
        self.place = place.to_owned();
        parse::parse(text, self.longest())
            .and_then(|sql| self.expr(&sql))
            .map_err(|error| Problem::new(place, error))
    }

    /// SQL has limits of its own.
    fn longest(&self) -> usize {
        if self.in_sql.is_some() { usize::MAX } else { parse::LONGEST_EXPRESSION }
    }

    pub fn condition(&mut self, place: &str, text: &str) -> Result<Expr, Problem> {
        self.giving(Gives::Truth, "true or false", place, text)
    }

    pub fn array(&mut self, place: &str, text: &str) -> Result<Expr, Problem> {
        self.giving(Gives::Array, "an array", place, text)
    }

    fn giving(&mut self, wanted: Gives, what: &str, place: &str, text: &str) -> Result<Expr, Problem> {
        let expr = self.value(place, text)?;
        let fits = [wanted, Gives::Anything].contains(&gives(&expr.node));
        fits.then_some(expr).ok_or_else(|| Problem::new(place, format!("`{text}` is not {what}")))
    }

    /// A field, or an expression with `AS` and a name.
    pub fn named(&mut self, place: &str, text: &str) -> Result<(String, Expr), Problem> {
        self.place = place.to_owned();
        let named = parse::parse_with_alias(text, self.longest()).and_then(|sql| {
            let expr = self.expr(&sql.expr)?;
            match (sql.alias, &expr.node) {
                (Some(alias), _) => Ok((alias.value, expr)),
                (None, Node::Field(_, Some(column))) => Ok((column.name().to_owned(), expr)),
                _ => Err(format!("`{text}` needs a name; add `AS name`")),
            }
        });
        named.map_err(|error| Problem::new(place, error))
    }

    fn expr(&mut self, sql: &Sql) -> Result<Expr, String> {
        let node = self.node(sql)?;
        Ok(self.finish(node, sql.to_string()))
    }

    pub(super) fn finish(&self, node: Node, text: String) -> Expr {
        let text = if let Node::Field(_, Some(column)) = &node { column.to_string() } else { text };
        let place = self
            .in_sql
            .as_ref()
            .map_or(self.place.clone(), |place| format!("sql, {}", crate::sql::place_of(place, &self.place)));
        Expr { node, place: place.into(), unit: self.unit, text }
    }

    pub(super) fn node(&mut self, sql: &Sql) -> Result<Node, String> {
        if self.depth == DEEPEST {
            return Err(format!("an expression may be at most {DEEPEST} operators deep"));
        }
        self.depth += 1;
        let node = match (parse::column(sql), sql) {
            (Some(column), _) => self.field(column?),
            (_, Sql::Nested(inner)) => self.node(inner),
            (_, Sql::BinaryOp { left, op, right }) => self.binary(left, op, right),
            (_, Sql::Function(function)) => self.function(function),
            _ => self.special(sql),
        };
        self.depth -= 1;
        node
    }

    fn field(&mut self, column: Column) -> Result<Node, String> {
        if self.aggregations.is_some() {
            return Err(format!("`{column}` must stand inside an aggregate, as in `max({column})`"));
        }
        self.fields.check(&column)?;
        let index = self.columns.iter().position(|known| *known == column).unwrap_or(self.columns.len());
        self.columns.extend((index == self.columns.len()).then(|| column.clone()));
        Ok(Node::Field(index, Some(column.into())))
    }

    fn apply<'s>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = &'s Box<Sql>>,
    ) -> Result<Node, String> {
        call(name, arguments.into_iter().map(|sql| self.node(sql)).collect::<Result<_, _>>()?)
    }

    fn binary(&mut self, left: &Sql, op: &BinaryOperator, right: &Sql) -> Result<Node, String> {
        use BinaryOperator::*;
        match (left, op, right) {
            (time, Plus | Minus, Sql::Interval(interval)) | (Sql::Interval(interval), Plus, time) => {
                let ast::Interval { value, leading_field: Some(unit), last_field: None, .. } = interval
                else {
                    return Err(format!("`{interval}` is not supported; write `INTERVAL '5' MINUTE`"));
                };
                let sign = if *op == Minus { -1 } else { 1 };
                let count = match self.node(value)? {
                    Node::Literal(count) => {
                        let whole = count.number().ok().and_then(|count| count.as_whole()?.checked_mul(sign));
                        Node::Literal(
                            whole.ok_or_else(|| format!("`{interval}` needs a whole number"))?.into(),
                        )
                    }
                    count => call("*", vec![count, Node::Literal(sign.into())])?,
                };
                call("timestampadd", vec![word(unit), count, self.node(time)?])
            }
            (_, And | Or, _) => {
                let operands = Box::new([self.truth(left)?, self.truth(right)?]);
                Ok(Node::Logic { decided_by: *op == Or, operands })
            }
            (
                _,
                Plus | Minus | Multiply | Divide | Modulo | StringConcat | Eq | NotEq | Lt | LtEq | Gt | GtEq,
                _,
            ) => call(&op.to_string(), vec![self.node(left)?, self.node(right)?]),
            _ => Err(format!("the operator `{op}` is not supported")),
        }
    }

    pub(super) fn truth(&mut self, sql: &Sql) -> Result<Node, String> {
        let node = self.node(sql)?;
        let fits = matches!(gives(&node), Gives::Truth | Gives::Anything);
        fits.then_some(node).ok_or_else(|| format!("`{sql}` is not true or false"))
    }

    /// What SQL spells with keywords.
    fn special(&mut self, sql: &Sql) -> Result<Node, String> {
        match sql {
            Sql::Value(value) => literal(&value.value),
            Sql::TypedString(typed) => cast_of(literal(&typed.value.value)?, &typed.data_type),
            Sql::UnaryOp { op: UnaryOperator::Not, expr } => not(true, self.truth(expr)?),
            Sql::UnaryOp { op: op @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
                call(&op.to_string(), vec![Node::Literal(0.into()), self.node(expr)?])
            }
            Sql::IsNull(expr) => self.apply("IS NULL", [expr]),
            Sql::IsNotNull(expr) => not(true, self.apply("IS NULL", [expr])?),
            Sql::IsTrue(expr) => self.apply("IS TRUE", [expr]),
            Sql::IsNotTrue(expr) => not(true, self.apply("IS TRUE", [expr])?),
            Sql::IsFalse(expr) => self.apply("IS FALSE", [expr]),
            Sql::IsNotFalse(expr) => not(true, self.apply("IS FALSE", [expr])?),
            Sql::IsNotDistinctFrom(first, second) => self.apply("IS NOT DISTINCT FROM", [first, second]),
            Sql::IsDistinctFrom(first, second) => {
                not(true, self.apply("IS NOT DISTINCT FROM", [first, second])?)
            }
            Sql::Between { expr, negated, low, high } => {
                not(*negated, self.apply("BETWEEN", [expr, low, high])?)
            }
            Sql::In { expr, target: InTarget::List(list), negated, global: false } => {
                let nodes = [&**expr].into_iter().chain(list).map(|sql| self.node(sql));
                not(*negated, call("IN", nodes.collect::<Result<_, _>>()?)?)
            }
            Sql::Like { negated, any: false, expr, pattern, escape_char }
            | Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
                let escape = escape_char.as_deref().map(string).transpose()?;
                let regex = patterns::of_like(string(pattern)?, escape, matches!(sql, Sql::ILike { .. }))?;
                not(*negated, call("regexp", vec![self.node(expr)?, Node::Literal(regex.into())])?)
            }
            Sql::RLike { negated, expr, pattern, .. } => {
                not(*negated, self.apply("regexp", [expr, pattern])?)
            }
            Sql::Cast { kind, expr, data_type, format: None } => {
                match (kind, cast_of(self.node(expr)?, data_type)?) {
                    (CastKind::TryCast | CastKind::SafeCast, Node::Call(call)) => Ok(Node::Try(call)),
                    (_, node) => Ok(node),
                }
            }
            Sql::Case { operand, conditions, else_result, .. } => self.case(operand, conditions, else_result),
            Sql::CompoundFieldAccess { root, access_chain } if access_chain.len() < DEEPEST => {
                access_chain.iter().try_fold(self.node(root)?, |outer, access| self.access(outer, access))
            }
            _ => self.keyword_function(sql),
        }
    }

    fn keyword_function(&mut self, sql: &Sql) -> Result<Node, String> {
        use CeilFloorKind::DateTimeField as To;
        use ast::DateTimeField::{Epoch, NoDateTime};
        match sql {
            Sql::Floor { expr, field: To(NoDateTime) } => self.apply("floor", [expr]),
            Sql::Ceil { expr, field: To(NoDateTime) } => self.apply("ceil", [expr]),
            Sql::Floor { expr, field: To(unit) } => call("date_trunc", vec![word(unit), self.node(expr)?]),
            Sql::Extract { field: Epoch, expr, .. } => self.apply("unix_timestamp", [expr]),
            Sql::Extract { field, expr, .. } => self.apply(&field.to_string().to_lowercase(), [expr]),
            Sql::Position { expr, r#in } => self.apply("position", [expr, r#in]),
            Sql::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.apply("substring", [expr, from].into_iter().chain(substring_for))
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters: None } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                self.apply(name, [expr].into_iter().chain(trim_what))
            }
            Sql::Interval(_) => {
                Err("an INTERVAL can only be added to a time; see `timestampdiff`".to_owned())
            }
            _ => Err(format!("`{sql}` is not supported")),
        }
    }

    fn case(
        &mut self,
        operand: &Option<Box<Sql>>,
        conditions: &[ast::CaseWhen],
        otherwise: &Option<Box<Sql>>,
    ) -> Result<Node, String> {
        let mut branches = Vec::new();
        for ast::CaseWhen { condition, result } in conditions {
            let when = if operand.is_some() { self.node(condition)? } else { self.truth(condition)? };
            branches.push([when, self.node(result)?]);
        }
        let mut boxed =
            |sql: &Option<Box<Sql>>| sql.as_ref().map(|sql| self.node(sql).map(Box::new)).transpose();
        let (operand, otherwise) = (boxed(operand)?, boxed(otherwise)?);
        Ok(Node::Case {
            operand,
            branches,
            otherwise: otherwise.unwrap_or(Node::Literal(Value::Null).into()),
        })
    }

    fn access(&mut self, outer: Node, access: &AccessExpr) -> Result<Node, String> {
        match access {
            AccessExpr::Dot(Sql::Identifier(name)) => call("[]", vec![outer, word(&name.value)]),
            AccessExpr::Subscript(Subscript::Index { index }) => match self.node(index)? {
                Node::Literal(Value::Number(index)) if index.sign() < 1 => {
                    Err("arrays count from 1".to_owned())
                }
                index => call("[]", vec![outer, index]),
            },
            _ => Err(format!("`{access}` is not supported")),
        }
    }
}

pub(super) fn word(text: impl ToString) -> Node {
    Node::Literal(text.to_string().into())
}

fn string(sql: &Sql) -> Result<&str, String> {
    match sql {
        Sql::Value(ast::ValueWithSpan { value: ast::Value::SingleQuotedString(text), .. }) => Ok(text),
        _ => Err("a pattern must be a string in single quotes".to_owned()),
    }
}

fn literal(value: &ast::Value) -> Result<Node, String> {
    Ok(Node::Literal(match value {
        ast::Value::Null => Value::Null,
        ast::Value::Boolean(truth) => Value::Bool(*truth),
        ast::Value::SingleQuotedString(text) => text.clone().into(),
        ast::Value::Number(digits, false) => {
            Value::Number(Decimal::parse(digits).map_err(|flaw| format!("{digits} {flaw}"))?)
        }
        _ => return Err(format!("`{value}` is not supported")),
    }))
}

fn cast_of(node: Node, target: &ast::DataType) -> Result<Node, String> {
    let (name, sizes) = cast::to(target)?;
    call(name, [node].into_iter().chain(sizes.into_iter().map(|size| Node::Literal(size.into()))).collect())
}

pub(super) fn gives(node: &Node) -> Gives {
    match node {
        Node::Literal(Value::Bool(_)) | Node::Logic { .. } => Gives::Truth,
        Node::Literal(Value::Null)
        | Node::Field(..)
        | Node::Coordinate(_)
        | Node::Case { .. }
        | Node::Coalesce(_) => Gives::Anything,
        Node::Literal(_) => Gives::Scalar,
        Node::EventTime | Node::Watermark | Node::Now => Gives::Time,
        Node::Call(call) | Node::Try(call) => call.function.gives,
    }
}

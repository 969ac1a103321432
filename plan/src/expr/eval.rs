//! Works an expression out for one record, with SQL's three-valued logic.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use culvert_crds::TimeFormat;
use culvert_masking::{MAX_RECORD_BYTES, Pattern};
use smallvec::SmallVec;

use super::conform::Conversion;
use super::functions::Function;
use super::{Column, Decimal, Expr, ExprError, Flaw, Value};
use crate::time;

/// All that an expression can see.
#[derive(Clone, Copy, Default)]
pub struct Row<'a> {
    pub values: &'a [Value<'a>],
    pub time: Option<i64>,
    /// Of the record's source partition, as it stood before the record.
    pub watermark: Option<i64>,
    pub now: i64,
    /// Only for a job in SQL.
    pub coordinates: Option<&'a Coordinates<'a>>,
}

/// Of the record that a row comes from.
pub struct Coordinates<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub is_deleted: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Coordinate {
    Topic,
    Partition,
    Offset,
    Timestamp,
    IsDeleted,
}

impl<'a> Coordinates<'a> {
    fn value(&self, which: Coordinate) -> Value<'a> {
        match which {
            Coordinate::Topic => Value::Text(self.topic.into()),
            Coordinate::Partition => i64::from(self.partition).into(),
            Coordinate::Offset => self.offset.into(),
            Coordinate::Timestamp => {
                self.timestamp.and_then(|it| time::bounded(it).ok()).map_or(Value::Null, Value::Time)
            }
            Coordinate::IsDeleted => Value::Bool(self.is_deleted),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Node {
    Literal(Value<'static>),
    /// An index into [`Row::values`]. Without a column, it is an aggregate's total.
    Field(usize, Option<Arc<Column>>),
    EventTime,
    Watermark,
    Now,
    Coordinate(Coordinate),
    /// `AND` is decided by a false, and `OR` by a true.
    Logic {
        decided_by: bool,
        operands: Box<[Node; 2]>,
    },
    Case {
        operand: Option<Box<Node>>,
        branches: Vec<[Node; 2]>,
        otherwise: Box<Node>,
    },
    Coalesce(Vec<Node>),
    /// Null in place of an error of that call's own.
    Try(Box<Call>),
    Call(Box<Call>),
}

#[derive(Clone, Debug)]
pub(super) struct Call {
    pub function: &'static Function,
    pub arguments: Vec<Node>,
    /// Its pattern, if it takes one.
    pub regex: Option<Pattern>,
    pub conversion: Option<Conversion>,
}

/// A flaw, and the index of the argument that has it.
pub(super) struct Failure(pub Option<usize>, pub Flaw);

impl From<Flaw> for Failure {
    fn from(flaw: Flaw) -> Failure {
        Failure(None, flaw)
    }
}

/// A call's arguments, each read as the kind that the function needs.
pub(super) struct Args<'a, 'b> {
    pub values: &'b [Value<'a>],
    pub call: &'b Call,
    pub unit: TimeFormat,
}

impl<'a> Args<'a, '_> {
    pub fn read<'s, T>(
        &'s self,
        at: usize,
        read: impl FnOnce(&'s Value<'a>) -> Result<T, Flaw>,
    ) -> Result<T, Failure> {
        read(&self.values[at]).map_err(|flaw| Failure(Some(at), flaw))
    }

    pub fn text(&self, at: usize) -> Result<Cow<'_, str>, Failure> {
        self.read(at, Value::text)
    }

    pub fn number(&self, at: usize) -> Result<Decimal, Failure> {
        self.read(at, Value::number)
    }

    pub fn whole(&self, at: usize) -> Result<i64, Failure> {
        self.read(at, |value| value.number()?.as_whole().ok_or(Flaw::IsNot("a whole number")))
    }

    pub fn time(&self, at: usize) -> Result<i64, Failure> {
        self.read(at, |value| value.time(self.unit))
    }

    pub fn optional<'s, T>(
        &'s self,
        at: usize,
        read: impl FnOnce(&'s Self, usize) -> Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        (at < self.values.len()).then(|| read(self, at)).transpose()
    }

    /// `None` if either is null.
    pub fn order(&self, first: usize, second: usize) -> Result<Option<Ordering>, Failure> {
        let as_text = [first, second].iter().any(|at| matches!(self.call.arguments[*at], Node::Literal(_)));
        self.pair([first, second], |a, b| a.order(b, self.unit, as_text))
    }

    pub fn equal(&self, first: usize, second: usize) -> Result<Option<bool>, Failure> {
        self.pair([first, second], |a, b| a.equals(b, self.unit))
    }

    fn pair<T>(
        &self,
        at: [usize; 2],
        compare: impl FnOnce(&Value, &Value) -> Result<T, (usize, Flaw)>,
    ) -> Result<Option<T>, Failure> {
        let [first, second] = at.map(|at| &self.values[at]);
        let compared = (!first.is_null() && !second.is_null()).then(|| compare(first, second));
        compared.transpose().map_err(|(side, flaw)| Failure(Some(at[side]), flaw))
    }
}

impl Call {
    pub(super) fn run<'a>(&self, values: &[Value<'a>], unit: TimeFormat) -> Result<Value<'a>, Failure> {
        if !self.function.sees_nulls && values.iter().any(Value::is_null) {
            return Ok(Value::Null);
        }
        match (self.function.run)(&Args { values, call: self, unit })? {
            Value::Number(number) => Ok(Value::Number(number.bounded()?)),
            Value::Text(text) if text.len() > MAX_RECORD_BYTES => Err(Flaw::TooLong.into()),
            value => Ok(value),
        }
    }
}

impl Expr {
    pub fn value<'a>(&'a self, row: &Row<'a>) -> Result<Value<'a>, ExprError> {
        self.value_of(&self.node, row)
    }

    /// Lends its value to `read`. Most are a literal, a field or a small total, which then need no copy.
    #[inline(always)]
    pub fn with_value<T>(
        &self,
        row: &Row,
        read: impl FnOnce(&Value) -> Result<T, Flaw>,
    ) -> Result<T, ExprError> {
        let worked_out;
        let value = match &self.node {
            Node::Literal(value) => value,
            Node::Field(index, _) if !matches!(&row.values[*index], Value::Number(total) if !total.is_small()) => {
                &row.values[*index]
            }
            node => {
                worked_out = self.value_of(node, row)?;
                &worked_out
            }
        };
        read(value).map_err(|flaw| self.error(flaw))
    }

    /// As `WHERE` has it: null is not true.
    pub fn holds(&self, row: &Row) -> Result<bool, ExprError> {
        Ok(self.truth_of(&self.node, row)? == Some(true))
    }

    /// For a flaw that the caller has found in this expression's value.
    pub fn error(&self, flaw: Flaw) -> ExprError {
        self.error_in(Some(&self.node), flaw)
    }

    fn error_in(&self, node: Option<&Node>, flaw: Flaw) -> ExprError {
        let field = if let Some(Node::Field(_, column)) = node { column.clone() } else { None };
        ExprError { place: self.place.clone(), field, flaw }
    }

    fn truth_of(&self, node: &Node, row: &Row) -> Result<Option<bool>, ExprError> {
        self.value_of(node, row)?.truth().map_err(|flaw| self.error_in(Some(node), flaw))
    }

    fn value_of<'a>(&'a self, node: &'a Node, row: &Row<'a>) -> Result<Value<'a>, ExprError> {
        Ok(match node {
            Node::Literal(value) => value.borrowed(),
            Node::Field(index, None) => match &row.values[*index] {
                Value::Number(total) => {
                    Value::Number(total.clone().bounded().map_err(|flaw| self.error_in(None, flaw))?)
                }
                total => total.borrowed(),
            },
            Node::Field(index, Some(_)) => row.values[*index].borrowed(),
            Node::EventTime => row.time.map_or(Value::Null, Value::Time),
            Node::Watermark => row.watermark.map_or(Value::Null, Value::Time),
            Node::Now => Value::Time(row.now),
            Node::Coordinate(which) => row.coordinates.map_or(Value::Null, |it| it.value(*which)),
            Node::Logic { decided_by, operands } => match self.truth_of(&operands[0], row)? {
                Some(first) if first == *decided_by => Value::Bool(first),
                first => {
                    self.truth_of(&operands[1], row)?.filter(|it| it == decided_by || first.is_some()).into()
                }
            },
            Node::Case { operand, branches, otherwise } => {
                let chosen = self.branch(operand.as_deref(), branches, row)?;
                self.value_of(chosen.unwrap_or(otherwise), row)?
            }
            Node::Coalesce(nodes) => {
                let mut values = nodes.iter().map(|node| self.value_of(node, row));
                values.find(|value| !matches!(value, Ok(Value::Null))).transpose()?.unwrap_or(Value::Null)
            }
            Node::Try(call) => self.call(call, row)?.unwrap_or(Value::Null),
            Node::Call(call) => self
                .call(call, row)?
                .map_err(|Failure(at, flaw)| self.error_in(at.map(|at| &call.arguments[at]), flaw))?,
        })
    }

    fn call<'a>(&'a self, call: &'a Call, row: &Row<'a>) -> Result<Result<Value<'a>, Failure>, ExprError> {
        let (mut values, mut made) = (SmallVec::<[_; 3]>::new(), 0);
        for argument in &call.arguments {
            let value = self.value_of(argument, row)?;
            if let Value::Text(Cow::Owned(text)) | Value::Nested(Cow::Owned(text)) = &value {
                made += text.len();
            }
            if made > 2 * MAX_RECORD_BYTES {
                return Err(self.error_in(None, Flaw::TooLong));
            }
            values.push(value);
        }
        Ok(call.run(&values, self.unit))
    }

    fn branch<'a>(
        &self,
        operand: Option<&Node>,
        branches: &'a [[Node; 2]],
        row: &Row,
    ) -> Result<Option<&'a Node>, ExprError> {
        let compared = operand.map(|node| self.value_of(node, row)).transpose()?;
        for [when, then] in branches {
            let taken = match &compared {
                None => self.truth_of(when, row)? == Some(true),
                Some(compared) => match self.value_of(when, row)? {
                    value if value.is_null() || compared.is_null() => false,
                    value => compared
                        .equals(&value, self.unit)
                        .map_err(|(side, flaw)| self.error_in([operand, Some(when)][side], flaw))?,
                },
            };
            if taken {
                return Ok(Some(then));
            }
        }
        Ok(None)
    }
}

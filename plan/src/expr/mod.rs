//! SQL expressions over a record's fields.

mod calls;
mod cast;
mod compile;
mod conform;
mod decimal;
mod eval;
mod functions;
mod parse;
mod patterns;
mod read;
mod value;

use std::fmt;
use std::sync::Arc;

use culvert_crds::TimeFormat;

pub(crate) use calls::arguments;
pub(crate) use compile::{Fields, Scope, TimeAccess};
pub(crate) use conform::Form;
pub use decimal::Decimal;
pub use eval::{Coordinates, Row};
pub(crate) use parse::parse_column;
pub use read::{Columns, Values};
pub use value::{Flaw, Value};

/// A field, such as `card.number`. Names match exactly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column(Vec<String>);

impl Column {
    pub(crate) fn named(name: &str) -> Column {
        Column(vec![name.to_owned()])
    }

    /// Never empty.
    pub fn path(&self) -> &[String] {
        &self.0
    }

    /// What it is called in a result: the last name of its path.
    pub fn name(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let quoted = |name: &String| match name.contains(['.', '`']) {
            true => format!("`{}`", name.replace('`', "``")),
            false => name.clone(),
        };
        f.write_str(&self.0.iter().map(quoted).collect::<Vec<_>>().join("."))
    }
}

/// It reads the values of its step's columns by their index.
#[derive(Clone, Debug)]
pub struct Expr {
    node: eval::Node,
    /// Its field in the manifest, which errors name in place of its text.
    place: Arc<str>,
    /// How a number is read where a time is needed.
    unit: TimeFormat,
    /// In one spelling, whatever the manifest's spacing.
    pub text: String,
}

/// Why an expression has no value for a record. It has no field that could hold content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExprError {
    place: Arc<str>,
    field: Option<Arc<Column>>,
    pub flaw: Flaw,
}

impl fmt::Display for ExprError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "{}: `{field}` {}", self.place, self.flaw),
            None => write!(f, "{}: a value {}", self.place, self.flaw),
        }
    }
}

impl std::error::Error for ExprError {}

/// An aggregate function. As in SQL, it skips the records for which its argument is null.
#[derive(Clone, Debug)]
pub struct Aggregation {
    pub kind: AggregationKind,
    pub argument: Expr,
    /// Tells it from the others, also in stored state.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AggregationKind {
    Count,
    CountDistinct,
    Sum,
    Avg,
    Min,
    Max,
}

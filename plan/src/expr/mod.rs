//! SQL expressions over a record's fields.

mod decimal;
mod parse;
mod value;

use std::fmt;

pub use decimal::Decimal;
pub(crate) use parse::{parse_array, parse_column, parse_function};
pub use value::{Value, Values, read_columns};

/// A field, such as `card.number`. Names match exactly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column(Vec<String>);

impl Column {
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ArrayExpr {
    Column(Column),
    Split { text: Column, separator: String },
}

impl ArrayExpr {
    pub fn column(&self) -> &Column {
        match self {
            ArrayExpr::Column(column) | ArrayExpr::Split { text: column, .. } => column,
        }
    }
}

/// An aggregate function. As in SQL, those with an argument skip nulls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Function {
    CountRows,
    Count(Column),
    Sum(Column),
}

impl Function {
    pub fn argument(&self) -> Option<&Column> {
        match self {
            Function::CountRows => None,
            Function::Count(column) | Function::Sum(column) => Some(column),
        }
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Function::CountRows => f.write_str("count(*)"),
            Function::Count(column) => write!(f, "count({column})"),
            Function::Sum(column) => write!(f, "sum({column})"),
        }
    }
}

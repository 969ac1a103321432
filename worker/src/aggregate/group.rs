//! Groups and their totals, in the form that the shuffle log and state store them.

use std::fmt::Write;

use culvert_masking::json::{is_number, quote};
use culvert_plan::Aggregate;
use culvert_plan::expr::{Column, Decimal, Function, Value};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::invalid::{Invalid, MAX_GROUP_BYTES};

/// Ends each value in [`Group::values`]. JSON text never holds it.
const END_OF_VALUE: char = '\0';

/// Groups sort by window first, which is the order in which they fire.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Group {
    /// Zero for running totals.
    pub window_start: i64,
    /// The `groupBy` values, each as JSON in its one canonical spelling.
    pub values: String,
}

impl Group {
    /// Sorts before every group of that window.
    pub fn first_of(window_start: i64) -> Group {
        Group { window_start, values: String::new() }
    }

    pub fn each_value(&self) -> impl Iterator<Item = &str> {
        self.values.split_terminator(END_OF_VALUE)
    }

    /// State is stored by shard, so this must never change.
    pub fn shard(&self, shards: usize) -> usize {
        (xxhash_rust::xxh3::xxh3_64(self.values.as_bytes()) % shards as u64) as usize
    }
}

/// One total for each of the step's functions. `None` is SQL's null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals(pub SmallVec<[Option<Decimal>; 2]>);

impl Totals {
    pub fn add(&mut self, other: &Totals) {
        for (total, part) in self.0.iter_mut().zip(&other.0) {
            if let Some(part) = part {
                total.get_or_insert_default().add(part);
            }
        }
    }
}

/// What one record adds to its group.
#[derive(Default)]
pub struct Contribution {
    pub group: Group,
    pub totals: Totals,
}

impl Contribution {
    /// Refills this from the `values` of [`Aggregate::columns`].
    pub fn read(&mut self, step: &Aggregate, values: &[Value]) -> Result<(), Invalid> {
        let mut values = values.iter();
        self.group.values.clear();
        for (column, value) in step.group_by.iter().zip(&mut values) {
            write_canonical(column, value, &mut self.group.values)?;
            self.group.values.push(END_OF_VALUE);
        }
        if self.group.values.len() > MAX_GROUP_BYTES {
            return Err(Invalid::GroupTooLarge);
        }
        self.totals.0.clear();
        for function in &step.functions {
            let argument = function.argument().and_then(|_| values.next());
            self.totals.0.push(match (function, argument) {
                (Function::Count(_), Some(Value::Null)) => Some(Decimal::whole(0)),
                (Function::CountRows | Function::Count(_), _) => Some(Decimal::whole(1)),
                (Function::Sum(_), Some(Value::Null)) => None,
                (Function::Sum(field), Some(Value::Number(number))) => Some(decimal(field, number)?),
                // CSV has only text, and JSON often quotes amounts to keep them exact.
                (Function::Sum(field), Some(Value::Text(text))) if is_number(text.trim()) => {
                    Some(decimal(field, text.trim())?)
                }
                (Function::Sum(field), _) => {
                    return Err(Invalid::WrongType { field: field.clone(), expected: "a number" });
                }
            });
        }
        Ok(())
    }
}

fn decimal(field: &Column, number: &str) -> Result<Decimal, Invalid> {
    Decimal::parse(number).ok_or_else(|| Invalid::NumberOutOfRange { field: field.clone() })
}

fn write_canonical(field: &Column, value: &Value, out: &mut String) -> Result<(), Invalid> {
    match value {
        Value::Null => out.push_str("null"),
        Value::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
        Value::Text(text) => quote(text, out),
        Value::Number(digits) if !digits.contains(['.', 'e', 'E']) && *digits != "-0" => out.push_str(digits),
        Value::Number(number) => drop(write!(out, "{}", decimal(field, number)?.shortest())),
        Value::Nested(_) => {
            return Err(Invalid::WrongType {
                field: field.clone(),
                expected: "a string, number, Boolean or null",
            });
        }
    }
    Ok(())
}

//! Avro's types. A union's value stands in the JSON form by itself, so that paths pass through it.
//!
//! Where a union has several branches beside null, the number of the one taken, plus one, is written as so many spaces:
//! before a single value, or after the opening of a record.

mod decode;
mod encode;
mod parse;

use super::scalar::{Clock, write_whole};
use super::{DECLARED, SAMPLE_BYTES, SAMPLE_DEPTH, close};
use crate::json::quote;

/// They name each other by index.
pub struct Types {
    all: Vec<Type>,
    pub(super) root: usize,
}

enum Type {
    Null,
    Boolean,
    /// With whether it is a long.
    Whole(bool, Option<Clock>),
    Float,
    Double,
    String,
    Uuid,
    /// With its size, if that is fixed.
    Bytes(Option<usize>, Option<Decimal>),
    /// With the index of its default.
    Enum(Vec<String>, usize),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<Field>),
}

#[derive(Clone, Copy)]
struct Decimal {
    precision: usize,
    scale: i64,
}

struct Field {
    name: String,
    label: String,
    of: usize,
    /// In its JSON form.
    default: Option<String>,
}

impl Type {
    fn name(&self) -> &'static str {
        match self {
            Type::Null => "null",
            Type::Boolean => "boolean",
            Type::Whole(_, Some(_)) => "a date or time",
            Type::Whole(true, None) => "long",
            Type::Whole(false, None) => "int",
            Type::Float => "float",
            Type::Double => "double",
            Type::String => "string",
            Type::Uuid => "uuid",
            Type::Bytes(_, Some(_)) => "decimal",
            Type::Bytes(Some(_), None) => "fixed",
            Type::Bytes(None, None) => "bytes",
            Type::Enum(..) => "enum",
            Type::Array(_) => "array",
            Type::Map(_) => "map",
            Type::Union(_) => "union",
            Type::Record(_) => "a record with other fields",
        }
    }
}

impl Types {
    fn is_null(&self, of: usize) -> bool {
        matches!(self.all[of], Type::Null)
    }

    fn is_nullable(&self, of: usize) -> bool {
        matches!(&self.all[of], Type::Union(branches) if branches.iter().any(|it| self.is_null(*it)))
            || self.is_null(of)
    }

    pub(super) fn fields(&self) -> Vec<(&str, bool)> {
        let Type::Record(fields) = &self.all[self.root] else { return Vec::new() };
        fields.iter().map(|it| (it.name.as_str(), it.default.is_none() && !self.is_nullable(it.of))).collect()
    }

    pub(super) fn sample(&self, of: usize, depth: usize, out: &mut String) {
        let goes_on = depth < SAMPLE_DEPTH && out.len() < SAMPLE_BYTES;
        match &self.all[of] {
            Type::Null => out.push_str("null"),
            Type::Boolean => out.push_str("true"),
            Type::Whole(_, Some(clock)) => _ = clock.write(0, out),
            Type::Whole(..) | Type::Float | Type::Double | Type::Bytes(_, Some(_)) => write_whole(0, out),
            Type::String | Type::Bytes(None, None) => quote("x", out),
            Type::Uuid => quote(encode::NIL_UUID, out),
            Type::Bytes(Some(size), None) => quote(&"x".repeat(*size), out),
            Type::Enum(symbols, _) => quote(&symbols[0], out),
            Type::Union(branches) => self.sample(
                *branches.iter().find(|it| !self.is_null(**it)).unwrap_or(&branches[0]),
                depth,
                out,
            ),
            container @ (Type::Array(item) | Type::Map(item)) => {
                let [open, key, close] =
                    if let Type::Map(_) = container { ["{", "\"x\":", "}"] } else { ["[", "", "]"] };
                out.push_str(open);
                if goes_on {
                    out.push_str(key);
                    self.sample(*item, depth + 1, out);
                }
                out.push_str(close);
            }
            Type::Record(fields) => {
                out.push_str(DECLARED);
                for field in fields.iter().filter(|_| goes_on) {
                    out.push_str(&field.label);
                    self.sample(field.of, depth + 1, out);
                    out.push(',');
                }
                close(out, '}');
            }
        }
    }
}

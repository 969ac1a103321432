//! Reads an Avro schema. As the specification asks, a logical type that is unknown or invalid counts as its plain one.

use std::collections::HashMap;

use serde_json::Value;

use super::{Decimal, Field, Type, Types};
use crate::MAX_RECORD_BYTES;
use crate::schema::scalar::{Clock, MOST_DIGITS, Moment};
use crate::schema::{DEBEZIUM_DECIMAL, Texts, label};

#[derive(Default)]
struct Parser {
    all: Vec<Type>,
    named: HashMap<String, usize>,
}

impl Types {
    /// Each reference comes after those that it needs.
    pub(in crate::schema) fn parse(Texts { own, references }: Texts) -> Result<Types, String> {
        let (mut parser, mut root) = (Parser::default(), 0);
        for text in references.iter().map(|(_, text)| text.as_str()).chain([own]) {
            root = parser
                .add(&serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?, "")?;
        }
        Ok(Types { all: parser.all, root })
    }
}

impl Parser {
    fn add(&mut self, schema: &Value, space: &str) -> Result<usize, String> {
        let (kind, logical) =
            (schema.get("type").unwrap_or(schema), schema["logicalType"].as_str().unwrap_or_default());
        let made = match kind {
            Value::Object(_) => return self.add(kind, space),
            Value::Array(branches) if !branches.is_empty() => {
                let branches =
                    branches.iter().map(|it| self.add(it, space)).collect::<Result<Vec<_>, _>>()?;
                if branches.iter().any(|it| matches!(self.all[*it], Type::Union(_))) {
                    return Err("a union holds a union".to_owned());
                }
                Type::Union(branches)
            }
            _ => match kind.as_str().ok_or("a type is missing")? {
                "null" => Type::Null,
                "boolean" => Type::Boolean,
                name @ ("int" | "long") => Type::Whole(name == "long", clock(name, logical)),
                "float" => Type::Float,
                "double" => Type::Double,
                "string" if logical == "uuid" => Type::Uuid,
                "string" => Type::String,
                "bytes" => Type::Bytes(None, decimal(schema)),
                "array" => Type::Array(self.add(&schema["items"], space)?),
                "map" => Type::Map(self.add(&schema["values"], space)?),
                kind @ ("record" | "error" | "enum" | "fixed") if schema.is_object() => {
                    return self.define(kind, schema, space);
                }
                name => {
                    let found = self.named.get(&full_name(name, space)).or(self.named.get(name));
                    return found.copied().ok_or_else(|| format!("the type `{name}` is not defined"));
                }
            },
        };
        self.all.push(made);
        Ok(self.all.len() - 1)
    }

    fn define(&mut self, kind: &str, schema: &Value, space: &str) -> Result<usize, String> {
        let name = full_name(
            schema["name"].as_str().ok_or("a type has no name")?,
            schema["namespace"].as_str().unwrap_or(space),
        );
        let (index, lacks) = (self.all.len(), |what| format!("`{name}` has no valid `{what}`"));
        // A record can hold itself.
        self.all.push(Type::Record(Vec::new()));
        self.named.insert(name.clone(), index);
        self.all[index] = match kind {
            "fixed" => {
                let size = schema["size"]
                    .as_u64()
                    .filter(|size| *size <= MAX_RECORD_BYTES as u64)
                    .ok_or_else(|| lacks("size"))?;
                Type::Bytes(Some(size as usize), decimal(schema))
            }
            "enum" => {
                let symbols = serde_json::from_value::<Vec<String>>(schema["symbols"].clone()).ok();
                let symbols = symbols.filter(|it| !it.is_empty()).ok_or_else(|| lacks("symbols"))?;
                let default = symbols.iter().position(|it| schema["default"] == *it).unwrap_or(0);
                Type::Enum(symbols, default)
            }
            _ => {
                let space = name.rsplit_once('.').map_or("", |(space, _)| space);
                let fields = schema["fields"].as_array().ok_or_else(|| lacks("fields"))?;
                let mut fields =
                    fields.iter().map(|field| self.field(field, space)).collect::<Result<Vec<_>, _>>()?;
                let digits =
                    fields.iter_mut().find(|it| it.name == "value" && name.ends_with(DEBEZIUM_DECIMAL));
                if let Some(field) = digits.filter(|it| matches!(self.all[it.of], Type::Bytes(None, None))) {
                    field.of = self.all.len();
                    self.all.push(Type::Bytes(None, Some(Decimal { precision: MOST_DIGITS, scale: 0 })));
                }
                Type::Record(fields)
            }
        };
        Ok(index)
    }

    fn field(&mut self, field: &Value, space: &str) -> Result<Field, String> {
        let (name, of) =
            (field["name"].as_str().ok_or("a field has no name")?, self.add(&field["type"], space)?);
        // Avro spells a default of bytes in another way than the JSON form does.
        let is_bytes = |of: &usize| matches!(self.all[*of], Type::Bytes(..));
        let has_bytes =
            is_bytes(&of) || matches!(&self.all[of], Type::Union(branches) if branches.iter().any(is_bytes));
        let default = field.get("default").filter(|it| !has_bytes || !it.is_string()).map(Value::to_string);
        Ok(Field { name: name.to_owned(), label: label(name), of, default })
    }
}

fn full_name(name: &str, space: &str) -> String {
    if name.contains('.') || space.is_empty() { name.to_owned() } else { format!("{space}.{name}") }
}

fn clock(plain: &str, logical: &str) -> Option<Clock> {
    let (moment, unit) = logical.rsplit_once('-').unwrap_or((logical, ""));
    let nanos =
        [("millis", 1_000_000), ("micros", 1000), ("nanos", 1)].into_iter().find(|(name, _)| *name == unit);
    let moment = match (plain, moment, unit) {
        ("int", "date", "") => return Some(Clock::DAYS),
        ("int", "time", "millis") | ("long", "time", "micros") => Moment::TimeOfDay,
        ("long", "timestamp", _) => Moment::Instant,
        ("long", "local-timestamp", _) => Moment::Local,
        _ => return None,
    };
    Some(Clock(moment, nanos?.1))
}

fn decimal(schema: &Value) -> Option<Decimal> {
    let (precision, scale) = (schema["precision"].as_i64()?, schema["scale"].as_i64().unwrap_or(0));
    let is_valid = schema["logicalType"] == "decimal"
        && (1..=MOST_DIGITS as i64).contains(&precision)
        && (0..=precision).contains(&scale);
    is_valid.then_some(Decimal { precision: precision as usize, scale })
}

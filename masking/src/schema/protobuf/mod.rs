//! Protobuf's messages. In the JSON form, fields have the names that the schema gives them, and the
//! well-known types stand as in Protobuf's own JSON mapping.

mod built_in;
mod compile;
mod decode;
mod encode;
mod files;
mod indexes;

use std::collections::HashMap;

use super::scalar::{Clock, Moment, NANOS_IN_A_SECOND};
use super::{DECLARED, SAMPLE_BYTES, SAMPLE_DEPTH, close};
use crate::json::quote;

const VARINT: u8 = 0;
const EIGHT_BYTES: u8 = 1;
const SIZED: u8 = 2;
const FOUR_BYTES: u8 = 5;
const NANOS: Clock = Clock(Moment::Instant, 1);
const TYPE_LABEL: &str = "\"@type\":";

/// They name each other by index.
pub struct Messages {
    all: Vec<Message>,
    by_name: HashMap<String, usize>,
    /// The outermost messages of each file. The schema's own is the last.
    files: Vec<Vec<usize>>,
    /// The schema spells out the entries of its maps as messages, so every client counts them.
    entries_are_written: bool,
}

struct Message {
    /// By number.
    fields: Vec<Field>,
    shape: Shape,
    file: usize,
    nested: Vec<usize>,
    /// Of a map.
    is_entry: bool,
    has_required: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Plain,
    /// It stands as its one field.
    Wrapper,
    /// It stands as the one that is set.
    Value,
    Timestamp,
    Any,
}

struct Field {
    name: String,
    label: String,
    number: u32,
    of: Type,
    count: Count,
    oneof: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Count {
    /// Where it is absent, it has its type's default.
    Implicit,
    Optional,
    Required,
    List {
        is_packed: bool,
    },
    /// Its type is that of an entry.
    Map,
}

enum Type {
    Bool,
    /// With its wire type.
    Whole {
        wire: u8,
        is_long: bool,
        sign: Sign,
    },
    Float,
    Double,
    String,
    Bytes,
    /// Bytes that hold the digits of a decimal. They stand as a number, so that detectors can read them.
    Digits,
    Enum(Vec<(i32, String)>),
    Null,
    Message(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    None,
    Complement,
    Zigzag,
}

impl Type {
    fn wire(&self) -> u8 {
        match self {
            Type::Whole { wire, .. } => *wire,
            Type::Bool | Type::Enum(_) | Type::Null => VARINT,
            Type::Float => FOUR_BYTES,
            Type::Double => EIGHT_BYTES,
            Type::String | Type::Bytes | Type::Digits | Type::Message(_) => SIZED,
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Type::Bool => "bool",
            Type::Whole { is_long: true, .. } => "an integer of 64 bits",
            Type::Whole { .. } => "an integer of 32 bits",
            Type::Float => "float",
            Type::Double => "double",
            Type::String => "string",
            Type::Bytes => "bytes",
            Type::Digits => "decimal",
            Type::Enum(_) | Type::Null => "enum",
            Type::Message(_) => "a message with other fields",
        }
    }
}

impl Messages {
    pub(super) fn own_file(&self) -> usize {
        self.files.len() - 1
    }

    pub(super) fn file_of(&self, message: usize) -> usize {
        self.all[message].file
    }

    pub(super) fn named(&self, name: &str) -> Option<usize> {
        self.by_name.get(name.trim_start_matches('.')).copied()
    }

    /// The message that an `Any` holds.
    fn of_url(&self, url: &str) -> Option<usize> {
        self.by_name.get(url.rsplit('/').next()?).copied()
    }

    pub(super) fn fields(&self, message: usize) -> Vec<(&str, bool)> {
        self.all[message].fields.iter().map(|it| (it.name.as_str(), it.count == Count::Required)).collect()
    }

    pub(super) fn sample(&self, message: usize, depth: usize, out: &mut String) {
        let Message { fields, shape, .. } = &self.all[message];
        match shape {
            Shape::Wrapper => return self.sample_field(&fields[0], depth, out),
            Shape::Value => return quote("x", out),
            Shape::Timestamp => return quote("1970-01-01T00:00:00Z", out),
            Shape::Plain | Shape::Any => out.push_str(DECLARED),
        }
        let goes_on = *shape == Shape::Plain && depth < SAMPLE_DEPTH && out.len() < SAMPLE_BYTES;
        for field in fields.iter().filter(|_| goes_on) {
            out.push_str(&field.label);
            self.sample_field(field, depth + 1, out);
            out.push(',');
        }
        close(out, '}');
    }

    fn sample_field(&self, field: &Field, depth: usize, out: &mut String) {
        let (open, of, close) = match (field.count, &field.of) {
            (Count::Map, Type::Message(entry)) => {
                let [key, value] = [0, 1].map(|it| &self.all[*entry].fields[it].of);
                (
                    if let Type::Bool = key {
                        "{\"true\":"
                    } else if let Type::String = key {
                        "{\"x\":"
                    } else {
                        "{\"0\":"
                    },
                    value,
                    "}",
                )
            }
            (Count::List { .. }, of) => ("[", of, "]"),
            (_, of) => ("", of, ""),
        };
        out.push_str(open);
        match of {
            Type::Message(message) => self.sample(*message, depth, out),
            Type::Bool => out.push_str("true"),
            Type::String | Type::Bytes => quote("x", out),
            Type::Enum(values) => quote(&values[0].1, out),
            Type::Null => out.push_str("null"),
            Type::Whole { .. } | Type::Float | Type::Double | Type::Digits => out.push('0'),
        }
        out.push_str(close);
    }
}

//! Avro and Protobuf. A record is decoded to its *JSON form*, which rules and expressions read as they read any
//! JSON, and is encoded from that again. So no byte gets through that the schema does not describe.
//!
//! What JSON cannot say travels as white space, which rules copy and never read: see [`DECLARED`], and the
//! branches of unions in [`avro`].

mod avro;
mod protobuf;
mod scalar;
mod wire;

use std::borrow::Cow;
use std::sync::Arc;

pub use protobuf::Messages;
pub use wire::{Frame, SchemaId};

use crate::json::{Cursor, Malformed};
use crate::{Format, MAX_DEPTH, MAX_RECORD_BYTES, Rejection};

/// Opens an object whose names are the schema's own, unlike those of a map.
pub(crate) const DECLARED: &str = "{\t";
/// Debezium's record or message for a decimal, whose `value` is the digits in two's complement.
const DEBEZIUM_DECIMAL: &str = "VariableScaleDecimal";
/// Past these, a sample leaves fields out. A schema can be recursive.
const SAMPLE_DEPTH: usize = 8;
const SAMPLE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Avro,
    Protobuf,
    /// JSON Schema. A record is its own JSON form, and is not checked against its schema.
    Json,
}

/// A schema's text, and those that it refers to, by the names that it uses for them.
pub struct Texts<'a> {
    pub own: &'a str,
    pub references: &'a [(String, String)],
}

/// For Protobuf, that is a file with all its messages.
#[derive(Clone)]
pub enum Schema {
    Avro(Arc<avro::Types>),
    Protobuf(Arc<Messages>),
    Json,
}

impl Schema {
    pub fn parse(kind: Kind, texts: Texts) -> Result<Schema, String> {
        Ok(match kind {
            Kind::Avro => Schema::Avro(avro::Types::parse(texts)?.into()),
            Kind::Protobuf => Schema::Protobuf(Messages::compile(texts)?.into()),
            Kind::Json => Schema::Json,
        })
    }

    /// `indexes` are those of a [`Frame`].
    pub fn codec(&self, indexes: &[usize]) -> Result<Codec, Rejection> {
        let roots = match self {
            Schema::Avro(types) => vec![types.root],
            Schema::Protobuf(messages) => messages.at(messages.own_file(), indexes),
            Schema::Json => vec![0],
        };
        let (root, rivals) = roots.split_first().ok_or(Rejection::WrongMessage)?;
        Ok(Codec { schema: self.clone(), root: *root, rivals: rivals.to_vec() })
    }
}

/// Reads and writes records of one type.
#[derive(Clone)]
pub struct Codec {
    schema: Schema,
    root: usize,
    /// The other messages that a record's frame can name. See [`Codec::for_record`].
    rivals: Vec<usize>,
}

impl std::fmt::Debug for Codec {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Codec")
    }
}

impl Codec {
    /// A message of a descriptor set.
    pub fn of_message(messages: &Arc<Messages>, name: &str) -> Result<Codec, String> {
        let root =
            messages.named(name).ok_or_else(|| format!("has no message `{name}`; give its full name"))?;
        Ok(Codec { schema: Schema::Protobuf(messages.clone()), root, rivals: Vec::new() })
    }

    /// For its message's records that have a [`Frame`] with these `indexes`.
    pub fn framed(&self, indexes: &[usize]) -> Result<Codec, Rejection> {
        let Schema::Protobuf(messages) = &self.schema else { return Ok(self.clone()) };
        let (own, rivals): (Vec<_>, _) =
            messages.at(messages.file_of(self.root), indexes).into_iter().partition(|it| *it == self.root);
        if own.is_empty() { Err(Rejection::WrongMessage) } else { Ok(Codec { rivals, ..self.clone() }) }
    }

    /// The codec to decode `bytes` with. Of the messages that their frame can name, that is the one which they
    /// fit. If they fit several it is the likeliest, unless `mask` would treat them differently as another.
    #[inline]
    pub fn for_record(
        &self,
        bytes: &[u8],
        mask: impl FnMut(&str) -> Option<String>,
    ) -> Result<Cow<'_, Codec>, Rejection> {
        if self.rivals.is_empty() {
            Ok(Cow::Borrowed(self))
        } else {
            self.choose(bytes, mask).map(Cow::Owned)
        }
    }

    fn choose(&self, bytes: &[u8], mut mask: impl FnMut(&str) -> Option<String>) -> Result<Codec, Rejection> {
        let read = |root: &usize| {
            let (codec, mut json) =
                (Codec { schema: self.schema.clone(), root: *root, rivals: Vec::new() }, String::new());
            codec.read(bytes, true, &mut json).ok().map(|has_unknown| (has_unknown, codec, json))
        };
        let mut fitting = Vec::from_iter([&self.root].into_iter().chain(&self.rivals).filter_map(read));
        if fitting.iter().any(|(has_unknown, ..)| !has_unknown) {
            fitting.retain(|(has_unknown, ..)| !has_unknown);
        }
        let Some(((_, likeliest, json), others)) = fitting.split_first() else { return Ok(self.clone()) };
        let written = |codec: &Codec, json: &str| {
            let mut bytes = Vec::new();
            codec.encode(json, &mut bytes).ok().map(|()| bytes)
        };
        let own = if others.is_empty() { None } else { mask(json).and_then(|it| written(likeliest, &it)) };
        let agrees = |(_, codec, json): &(bool, Codec, String)| {
            mask(json)
                .is_some_and(|masked| masked == *json || own.is_some() && written(codec, &masked) == own)
        };
        if others.iter().all(agrees) { Ok(likeliest.clone()) } else { Err(Rejection::AmbiguousMessage) }
    }

    /// Appends the JSON form. Only if it `is_to_return` to this schema does it get the white space for that.
    pub fn decode(&self, bytes: &[u8], is_to_return: bool, out: &mut String) -> Result<(), Rejection> {
        self.read(bytes, is_to_return, out).map(drop)
    }

    /// Returns whether it has left out a field that the schema lacks.
    fn read(&self, bytes: &[u8], has_marks: bool, out: &mut String) -> Result<bool, Rejection> {
        let mut json = Json { limit: out.len() + MAX_RECORD_BYTES, text: out, has_marks, has_unknown: false };
        let (kind, outcome) = match &self.schema {
            Schema::Avro(types) => (Kind::Avro, types.decode(bytes, &mut json)),
            Schema::Protobuf(messages) => (Kind::Protobuf, messages.decode(self.root, bytes, 0, &mut json)),
            Schema::Json => {
                return Format::Json.decode(bytes).map(|text| json.text.push_str(&text)).map(|()| false);
            }
        };
        outcome.and_then(|()| json.check(0)).map(|()| json.has_unknown).map_err(|flaw| match flaw {
            Unreadable::At(address) => Rejection::NotOfSchema {
                kind,
                at: address.saturating_sub(bytes.as_ptr().addr()).min(bytes.len()),
            },
            Unreadable::TooDeep => Rejection::TooDeep,
            Unreadable::TooLarge => Rejection::TooLarge,
        })
    }

    /// For JSON that is not from this schema, and whose white space therefore means nothing.
    pub fn encode_plain(&self, json: &str, out: &mut Vec<u8>) -> Result<(), Rejection> {
        let mut plain = String::with_capacity(json.len());
        crate::json::compact(json, &mut plain);
        self.encode(&plain, out)
    }

    /// After an error, `out` holds a part of the record.
    pub fn encode(&self, json: &str, out: &mut Vec<u8>) -> Result<(), Rejection> {
        let start = out.len();
        let outcome = self.write(self.root, json, out);
        // The record has been read as a rival, whose names it has.
        let mut fits = |rival: &usize| {
            out.truncate(start);
            self.write(*rival, json, out).is_ok()
        };
        outcome.or_else(|misfit| if self.rivals.iter().any(&mut fits) { Ok(()) } else { Err(misfit) })
    }

    fn write(&self, root: usize, json: &str, out: &mut Vec<u8>) -> Result<(), Rejection> {
        let mut cursor = Cursor::new(json);
        let outcome = match &self.schema {
            Schema::Avro(types) => types.encode(root, &mut cursor, 0, out),
            Schema::Protobuf(messages) => messages.encode(root, &mut cursor, 0, out),
            Schema::Json => {
                out.extend_from_slice(json.as_bytes());
                return Ok(());
            }
        };
        outcome.and_then(|()| Ok(cursor.finish()?)).map_err(|misfit| match *misfit.0 {
            Rejection::CannotHold { path, type_name } => {
                Rejection::CannotHold { path: format!("${path}"), type_name }
            }
            other => other,
        })
    }

    /// Names a field that cannot hold what `mask` makes of any record. It tries a made-up one with all fields.
    pub fn refusal(&self, mask: impl FnOnce(&str) -> Option<String>) -> Option<Rejection> {
        let mut sample = String::new();
        match &self.schema {
            Schema::Avro(types) => types.sample(self.root, 0, &mut sample),
            Schema::Protobuf(messages) => messages.sample(self.root, 0, &mut sample),
            Schema::Json => return None,
        }
        self.encode(&sample, &mut Vec::new()).ok()?;
        self.encode(&mask(&sample)?, &mut Vec::new()).err()
    }

    /// The names of a record's own fields, each with whether it must be given.
    pub fn fields(&self) -> Vec<(&str, bool)> {
        match &self.schema {
            Schema::Avro(types) => types.fields(),
            Schema::Protobuf(messages) => messages.fields(self.root),
            Schema::Json => Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Unreadable {
    /// The address of the byte.
    At(usize),
    TooDeep,
    TooLarge,
}

/// The JSON form, while it is written.
struct Json<'a> {
    text: &'a mut String,
    has_marks: bool,
    has_unknown: bool,
    limit: usize,
}

impl Json<'_> {
    /// A few bytes can stand for any number of nulls or defaults.
    #[inline]
    fn check(&self, depth: usize) -> Result<(), Unreadable> {
        match depth < MAX_DEPTH {
            true if self.text.len() <= self.limit => Ok(()),
            true => Err(Unreadable::TooLarge),
            false => Err(Unreadable::TooDeep),
        }
    }

    #[inline]
    fn open_declared(&mut self) {
        self.text.push_str(if self.has_marks { DECLARED } else { "{" });
    }
}

/// Each item is written with a comma after it.
#[inline]
fn close(text: &mut String, bracket: char) {
    if text.ends_with(',') {
        text.pop();
    }
    text.push(bracket);
}

/// A name as JSON, with its colon.
fn label(name: &str) -> String {
    let mut label = String::new();
    crate::json::quote(name, &mut label);
    label + ":"
}

/// Why a value cannot be encoded.
struct Misfit(Box<Rejection>);

impl Misfit {
    fn of(type_name: &'static str) -> Misfit {
        Misfit(Rejection::CannotHold { path: String::new(), type_name }.into())
    }

    /// `step` is a field's name, or `*`.
    fn under(mut self, step: &str) -> Misfit {
        if let Rejection::CannotHold { path, .. } = &mut *self.0 {
            *path = format!(".{step}{path}");
        }
        self
    }
}

impl From<Malformed> for Misfit {
    fn from(malformed: Malformed) -> Misfit {
        Misfit(Box::new(malformed.into()))
    }
}

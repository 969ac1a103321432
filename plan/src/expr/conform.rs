//! Gives a value a SQL type: when it is read, cast or written. What a `ROW` does not declare is left out.

use bigdecimal::RoundingMode;
use culvert_masking::MAX_RECORD_BYTES;
use culvert_masking::json::{self, quote};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::eval::{Args, Node};
use super::functions::Outcome;
use super::{Decimal, Flaw, Value};
use crate::sql::Type;
use crate::time;

/// It takes a value, its type, the form that it has and the form that it is to get.
pub(super) const NAME: &str = "sql_conform";
const DAY: i64 = 86_400_000;

/// How times and rows are spelt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// As expressions pass them on. A row is an array.
    Own,
    /// The two values of `json.timestamp-format.standard`.
    Sql,
    Iso,
    /// The JSON form of Avro and Protobuf.
    Schema,
}

#[derive(Clone, Debug)]
pub(super) struct Conversion {
    of: Type,
    from: Form,
    to: Form,
}

pub(super) fn run<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let conversion = args.call.conversion.as_ref().expect("it is compiled with the call");
    args.read(0, |value| conversion.apply(value, &conversion.of))
}

impl Conversion {
    pub fn of(arguments: &[Node]) -> Result<Conversion, String> {
        let word = |at: usize| {
            if let Node::Literal(Value::Text(text)) = &arguments[at] { text.as_ref() } else { "" }
        };
        let form = |at| {
            let named = [Form::Own, Form::Sql, Form::Iso, Form::Schema]
                .into_iter()
                .find(|it| format!("{it:?}") == word(at));
            named.ok_or("there is no such form")
        };
        Ok(Conversion { of: word(1).parse()?, from: form(2)?, to: form(3)? })
    }

    fn apply<'a>(&self, value: &Value<'a>, of: &Type) -> Result<Value<'a>, Flaw> {
        Ok(match (of, value) {
            (_, Value::Null) | (Type::Null, _) => Value::Null,
            (Type::String, Value::Text(text)) => Value::Text(text.clone()),
            (Type::String, Value::Nested(nested)) => {
                let mut text = String::new();
                json::compact(nested, &mut text);
                text.into()
            }
            (Type::String, _) => value.text()?.into_owned().into(),
            (Type::Boolean, _) if self.from == Form::Own => Value::Bool(truth(value)?),
            (Type::Boolean, _) => value.truth()?.into(),
            (Type::Int(bits), _) => {
                let whole = value.number()?.rounded(0, RoundingMode::Down).as_whole();
                whole.filter(|it| matches!(it >> (bits - 1), 0 | -1)).ok_or(Flaw::TooLargeForType)?.into()
            }
            (Type::Decimal(precision, scale), _) => {
                let rounded = value.number()?.rounded(*scale, RoundingMode::HalfUp);
                let fits = rounded.big().digits() as i64 <= *precision;
                Value::Number(fits.then_some(rounded).ok_or(Flaw::TooLargeForType)?)
            }
            (Type::Float, _) => Value::Number(Decimal::of_binary(value.number()?.binary::<f32>()?)?),
            (Type::Double, _) => Value::Number(Decimal::of_binary(value.number()?.binary::<f64>()?)?),
            (Type::Date | Type::Timestamp(_) | Type::Instant(_), _) => {
                self.write_time(self.read_time(value, of)?, of)
            }
            (Type::Array(_) | Type::Map(_) | Type::Row(_), _) => {
                Value::Nested(self.nested(value, of)?.into())
            }
        })
    }

    fn read_time(&self, value: &Value, of: &Type) -> Result<i64, Flaw> {
        let text = match value {
            Value::Time(millis) => return Ok(*millis),
            Value::Text(text) => text.trim(),
            Value::Numeral(_) | Value::Number(_) if self.from == Form::Schema && *of != Type::Date => {
                return time::from_number(&value.number()?, culvert_crds::TimeFormat::UnixMillis);
            }
            _ => "",
        };
        let (separator, has_offset, like) = match (self.from, of) {
            (Form::Own, _) | (Form::Schema, Type::Date) => return time::from_text(text),
            (_, Type::Date) => (None, false, "a date such as 2026-01-31"),
            (Form::Sql, Type::Instant(_)) => {
                (Some(b' '), true, "a time such as 2026-01-31 23:59:00Z; see json.timestamp-format.standard")
            }
            (Form::Sql, _) => {
                (Some(b' '), false, "a time such as 2026-01-31 23:59:00; see json.timestamp-format.standard")
            }
            (Form::Iso, Type::Instant(_)) => {
                (Some(b'T'), true, "a time such as 2026-01-31T23:59:00Z; see json.timestamp-format.standard")
            }
            (Form::Iso, _) => (
                Some(b'T'),
                false,
                "a time such as 2026-01-31T23:59:00; one with an offset is a TIMESTAMP_LTZ",
            ),
            (Form::Schema, _) => (Some(b'T'), text.ends_with('Z'), "a time"),
        };
        let fits = |it: &Pieces| {
            text.as_bytes().get(10) == separator.as_ref() && it.offset().is_some() == has_offset
        };
        let pieces = Pieces::parse(text).ok().filter(fits).ok_or(Flaw::IsNot(like))?;
        let is_finer = pieces.time().is_some_and(|it| it.subsec_nanosecond() % 1_000_000 != 0);
        if is_finer && matches!(of, Type::Timestamp(4..) | Type::Instant(4..)) {
            return Err(Flaw::IsNot(
                "a whole millisecond; declare a precision of 3 to cut it, or STRING to keep it",
            ));
        }
        time::from_text(text)
    }

    fn write_time(&self, millis: i64, of: &Type) -> Value<'static> {
        let unit = match of {
            Type::Timestamp(digits @ 0..3) | Type::Instant(digits @ 0..3) if self.from == Form::Own => {
                10_i64.pow(3 - digits)
            }
            Type::Date => DAY,
            _ => 1,
        };
        let millis = millis - millis.rem_euclid(unit);
        let civil = || Offset::UTC.to_datetime(time::timestamp(millis));
        let zone = if matches!(of, Type::Instant(_)) || self.to == Form::Schema { "Z" } else { "" };
        match (self.to, of) {
            (Form::Own, _) => Value::Time(millis),
            (_, Type::Date) => civil().date().to_string().into(),
            (Form::Sql, _) => format!("{} {}{zone}", civil().date(), civil().time()).into(),
            _ => format!("{}{zone}", civil()).into(),
        }
    }

    fn nested(&self, value: &Value, of: &Type) -> Result<String, Flaw> {
        let is_object = |form| matches!(of, Type::Map(_)) || matches!(of, Type::Row(_)) && form != Form::Own;
        let (mut items, misfit) =
            (Vec::new(), Flaw::IsNot(if is_object(self.from) { "an object" } else { "an array" }));
        let Value::Nested(text) = value else { return Err(misfit) };
        let is_read = match is_object(self.from) {
            true => json::members(text, |name, json| items.push((name.decode(), json))),
            false => json::elements(text, |json| items.push(("".into(), json))),
        };
        is_read.ok().filter(|it| *it).ok_or(misfit)?;

        let [open, close] = if is_object(self.to) { ['{', '}'] } else { ['[', ']'] };
        let mut out = String::from(open);
        let mut write = |name: &str, json: &str, of: &Type| {
            out.extend((out.len() > 1).then_some(','));
            if is_object(self.to) {
                quote(name, &mut out);
                out.push(':');
            }
            self.apply(&Value::of_json(json), of)?.write_json(&mut out);
            if out.len() > MAX_RECORD_BYTES { Err(Flaw::TooLong) } else { Ok(()) }
        };
        match of {
            Type::Array(item) | Type::Map(item) => {
                items.iter().try_for_each(|(name, json)| write(name, json, item))?
            }
            Type::Row(fields) => fields.iter().enumerate().try_for_each(|(index, (name, of))| {
                let found = if is_object(self.from) {
                    items.iter().rfind(|it| it.0 == *name)
                } else {
                    items.get(index)
                };
                write(name, found.map_or("", |it| it.1), of)
            })?,
            _ => return Err(misfit),
        }
        out.push(close);
        Ok(out)
    }
}

/// As a cast reads it.
fn truth(value: &Value) -> Result<bool, Flaw> {
    match value.text().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "0" => Ok(false),
        _ => Err(Flaw::IsNot("true or false")),
    }
}

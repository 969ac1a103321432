//! Values, and how one kind is read as another. Records have no schema, so that is decided late.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::Write;

use culvert_crds::TimeFormat;
use culvert_masking::MAX_RECORD_BYTES;
use culvert_masking::json::{RawStr, quote};

use super::Decimal;
use crate::time;

/// A missing field is `Null`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// As a record writes it.
    Numeral(&'a str),
    Number(Decimal),
    Text(Cow<'a, str>),
    /// Milliseconds since 1970.
    Time(i64),
    /// An object or array, as JSON.
    Nested(Cow<'a, str>),
}

/// What is wrong with a value, without the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("is not {0}")]
    IsNot(&'static str),
    #[error(
        "overflows: it has more than {} digits before its point or {} after",
        Decimal::MOST_DIGITS,
        Decimal::MOST_DECIMALS
    )]
    OutOfRange,
    #[error("overflows the type that it is cast to")]
    TooLargeForType,
    #[error("is zero, and is divided by")]
    ZeroDivisor,
    #[error("is longer than {} MiB", MAX_RECORD_BYTES >> 20)]
    TooLong,
    #[error("would be read too many times by the regex; bound its `*` and `+`")]
    TooCostly,
    #[error("looks like {0} since 1970, and not like {1}")]
    OtherUnit(&'static str, &'static str),
}

const SCALAR: Flaw = Flaw::IsNot("a string, number, Boolean or null");

impl From<i64> for Value<'_> {
    fn from(whole: i64) -> Self {
        Value::Number(whole.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Value::Text(text.into())
    }
}

impl From<Option<bool>> for Value<'_> {
    fn from(truth: Option<bool>) -> Self {
        truth.map_or(Value::Null, Value::Bool)
    }
}

impl<'a> Value<'a> {
    /// `json` has been validated.
    #[inline(always)]
    pub fn of_json(json: &'a str) -> Value<'a> {
        match json.as_bytes().first() {
            None | Some(b'n') => Value::Null,
            Some(b't') => Value::Bool(true),
            Some(b'f') => Value::Bool(false),
            Some(b'{' | b'[') => Value::Nested(json.into()),
            Some(_) => RawStr::of(json).map_or(Value::Numeral(json), |string| Value::Text(string.decode())),
        }
    }

    #[inline]
    pub(super) fn borrowed(&self) -> Value<'_> {
        match self {
            Value::Text(text) => Value::Text(Cow::Borrowed(text)),
            Value::Nested(json) => Value::Nested(Cow::Borrowed(json)),
            other => other.clone(),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    /// CSV has only text, and JSON often quotes amounts to keep them exact.
    #[inline(always)]
    pub fn number(&self) -> Result<Decimal, Flaw> {
        match self {
            Value::Number(number) => Ok(number.clone()),
            Value::Numeral(text) => Decimal::parse(text),
            Value::Text(text) => Decimal::parse(text.trim()),
            _ => Err(Flaw::IsNot("a number")),
        }
    }

    pub fn text(&self) -> Result<Cow<'_, str>, Flaw> {
        Ok(match self {
            Value::Text(text) => Cow::Borrowed(text),
            Value::Numeral(text) => Cow::Borrowed(text),
            Value::Bool(truth) => truth.to_string().into(),
            Value::Number(number) => number.to_string().into(),
            Value::Time(millis) => time::timestamp(*millis).to_string().into(),
            Value::Null | Value::Nested(_) => return Err(Flaw::IsNot("a string")),
        })
    }

    pub(super) fn truth(&self) -> Result<Option<bool>, Flaw> {
        match self {
            Value::Null => Ok(None),
            Value::Bool(truth) => Ok(Some(*truth)),
            Value::Text(text) if text.eq_ignore_ascii_case("true") => Ok(Some(true)),
            Value::Text(text) if text.eq_ignore_ascii_case("false") => Ok(Some(false)),
            _ => Err(Flaw::IsNot("true or false")),
        }
    }

    /// A number counts `unit`s since 1970.
    pub(super) fn time(&self, unit: TimeFormat) -> Result<i64, Flaw> {
        match self {
            Value::Time(millis) => Ok(*millis),
            Value::Text(text) if self.number().is_err() => time::from_text(text),
            // Dates without dashes, which as numbers would lie in 1970 or far ahead.
            Value::Text(text)
                if matches!(text.len(), 8 | 12 | 14) && text.bytes().all(|byte| byte.is_ascii_digit()) =>
            {
                Err(Flaw::IsNot("a time, unless `to_timestamp` is given its pattern"))
            }
            _ => time::from_number(&self.number().map_err(|_| Flaw::IsNot("a time"))?, unit),
        }
    }

    /// Neither is null. An error says which of the two, 0 or 1, cannot be read as the other's kind.
    /// Two strings that both spell numbers are ordered as numbers, unless `as_text`, and likewise
    /// two RFC 3339 times.
    pub(super) fn order(
        &self,
        other: &Value,
        unit: TimeFormat,
        as_text: bool,
    ) -> Result<Ordering, (usize, Flaw)> {
        fn both<T: Ord>(
            pair: [&Value; 2],
            read: impl Fn(&Value) -> Result<T, Flaw>,
        ) -> Result<Ordering, (usize, Flaw)> {
            let first = read(pair[0]).map_err(|flaw| (0, flaw))?;
            Ok(first.cmp(&read(pair[1]).map_err(|flaw| (1, flaw))?))
        }
        let pair = [self, other];
        match pair {
            [Value::Nested(_), _] => Err((0, SCALAR)),
            [_, Value::Nested(_)] => Err((1, SCALAR)),
            [Value::Text(first), Value::Text(second)] => {
                let by_value = if as_text { None } else { both(pair, |it| it.number()).ok() };
                let by_time = || Some(time::nanos(first)?.cmp(&time::nanos(second)?));
                Ok(by_value.or_else(by_time).unwrap_or_else(|| first.cmp(second)))
            }
            [Value::Time(_), _] | [_, Value::Time(_)] => both(pair, |it| it.time(unit)),
            [Value::Bool(_), _] | [_, Value::Bool(_)] => both(pair, |it| it.truth()),
            _ => both(pair, |it| it.number()),
        }
    }

    /// As [`Value::order`], but two strings must be spelt alike, and a word is simply not equal to a
    /// number or a Boolean.
    pub(super) fn equals(&self, other: &Value, unit: TimeFormat) -> Result<bool, (usize, Flaw)> {
        if let [Value::Text(first), Value::Text(second)] = [self, other] {
            return Ok(first == second);
        }
        match self.order(other, unit, true) {
            Err((side, Flaw::IsNot("a number" | "true or false") | Flaw::OutOfRange))
                if matches!([self, other][side], Value::Text(_)) =>
            {
                Ok(false)
            }
            order => order.map(Ordering::is_eq),
        }
    }

    pub fn write_json(&self, out: &mut String) {
        match self {
            Value::Null => out.push_str("null"),
            Value::Bool(truth) => out.push_str(if *truth { "true" } else { "false" }),
            Value::Numeral(json) => out.push_str(json),
            Value::Number(number) => number.write(out),
            Value::Text(text) => quote(text, out),
            Value::Time(millis) => drop(write!(out, "\"{}\"", time::timestamp(*millis))),
            Value::Nested(json) => out.push_str(json),
        }
    }

    /// JSON in the one spelling that all equal values have. State is stored under it.
    pub fn write_canonical(&self, out: &mut String) -> Result<(), Flaw> {
        match self {
            Value::Numeral(digits) if !digits.contains(['.', 'e', 'E']) && *digits != "-0" => {
                out.push_str(digits)
            }
            Value::Numeral(_) | Value::Number(_) => Value::Number(self.number()?.shortest()).write_json(out),
            Value::Nested(_) => return Err(SCALAR),
            _ => self.write_json(out),
        }
        Ok(())
    }
}

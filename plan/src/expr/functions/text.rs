//! Functions of strings and arrays. Positions count characters, from 1.

use std::borrow::Cow;

use culvert_masking::MAX_RECORD_BYTES;
use culvert_masking::json::{self, quote};

use super::{Args, Failure, Function, Gives, MANY, Outcome, Value, scalar};
use crate::expr::Flaw;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(&["lower"], 1..=1, |args| Ok(args.text(0)?.to_lowercase().into())),
    scalar(&["upper"], 1..=1, |args| Ok(args.text(0)?.to_uppercase().into())),
    scalar(&["char_length", "character_length", "length"], 1..=1, |args| Ok(length(&args.text(0)?).into())),
    scalar(&["||", "concat"], 1..=MANY, |args| join(args, 0, "")),
    scalar(&["concat_ws"], 2..=MANY, |args| {
        if args.values[0].is_null() { Ok(Value::Null) } else { join(args, 1, &args.text(0)?) }
    })
    .seeing_nulls(),
    scalar(&["trim", "btrim"], 1..=2, |args| trim(args, true, true)),
    scalar(&["ltrim"], 1..=2, |args| trim(args, true, false)),
    scalar(&["rtrim"], 1..=2, |args| trim(args, false, true)),
    scalar(&["substring", "substr"], 2..=3, substring),
    scalar(&["left"], 2..=2, |args| Ok(between(&args.text(0)?, 0, args.whole(1)?))),
    scalar(&["right"], 2..=2, |args| {
        let text = args.text(0)?;
        Ok(between(&text, length(&text).saturating_sub(args.whole(1)?), i64::MAX))
    }),
    scalar(&["lpad"], 2..=3, |args| pad(args).map(|(text, padding)| (padding + &text).into())),
    scalar(&["rpad"], 2..=3, |args| pad(args).map(|(text, padding)| (text + &padding).into())),
    scalar(&["reverse"], 1..=1, |args| Ok(args.text(0)?.chars().rev().collect::<String>().into())),
    scalar(&["replace"], 3..=3, replace),
    scalar(&["position", "locate"], 2..=2, |args| position(&args.text(1)?, &args.text(0)?)),
    scalar(&["instr"], 2..=2, |args| position(&args.text(0)?, &args.text(1)?)),
    scalar(&["starts_with", "startswith"], 2..=2, |args| {
        Ok(Value::Bool(args.text(0)?.starts_with(&*args.text(1)?)))
    })
    .giving(Gives::Truth),
    scalar(&["ends_with", "endswith"], 2..=2, |args| {
        Ok(Value::Bool(args.text(0)?.ends_with(&*args.text(1)?)))
    })
    .giving(Gives::Truth),
    scalar(&["split"], 2..=2, split).giving(Gives::Array),
    scalar(&["split_index"], 3..=3, |args| {
        let (text, separator, index) = (args.text(0)?, separator(args)?, args.whole(2)?);
        let piece = usize::try_from(index).ok().and_then(|index| text.split(&*separator).nth(index));
        Ok(piece.map_or(Value::Null, |piece| piece.to_owned().into()))
    }),
    scalar(&["cardinality"], 1..=1, |args| {
        let mut count = 0;
        args.read(0, |array| array.each_element(|_| count += 1))?;
        Ok(Value::from(count))
    }),
    scalar(&["[]", "sql_at"], 2..=2, element).giving(Gives::Anything),
];

impl Value<'_> {
    /// Visits the JSON of each element of an array.
    pub fn each_element<'a>(&'a self, visit: impl FnMut(&'a str)) -> Result<(), Flaw> {
        match self {
            Value::Nested(array) if json::elements(array, visit) == Ok(true) => Ok(()),
            _ => Err(Flaw::IsNot("an array")),
        }
    }
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

fn fitting(bytes: usize) -> Result<(), Failure> {
    if bytes > MAX_RECORD_BYTES { Err(Flaw::TooLong.into()) } else { Ok(()) }
}

fn join<'a>(args: &Args<'a, '_>, first: usize, separator: &str) -> Outcome<'a> {
    let mut joined = String::new();
    for (count, at) in (first..args.values.len()).filter(|at| !args.values[*at].is_null()).enumerate() {
        joined.extend([if count > 0 { separator } else { "" }, &args.text(at)?]);
        fitting(joined.len())?;
    }
    Ok(joined.into())
}

fn trim<'a>(args: &Args<'a, '_>, start: bool, end: bool) -> Outcome<'a> {
    let (text, cut) = (args.text(0)?, args.optional(1, Args::text)?.unwrap_or(" ".into()));
    let mut cut: Vec<_> = cut.chars().collect();
    cut.sort_unstable();
    let is_cut = |character| cut.binary_search(&character).is_ok();
    let text = if start { text.trim_start_matches(is_cut) } else { &text };
    Ok(if end { text.trim_end_matches(is_cut) } else { text }.to_owned().into())
}

/// `from` and `to` count from 0, and may lie outside the text.
fn between(text: &str, from: i64, to: i64) -> Value<'static> {
    text.chars().take(to.max(0) as usize).skip(from.max(0) as usize).collect::<String>().into()
}

/// A negative position counts from the end.
fn substring<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let (text, position) = (args.text(0)?, args.whole(1)?);
    let from = if position < 0 { length(&text) + position } else { position.max(1) - 1 };
    Ok(between(
        &text,
        from,
        args.optional(2, Args::whole)?.map_or(i64::MAX, |count| from.saturating_add(count)),
    ))
}

/// The text, cut to the length that is asked for, and the padding that fills that length.
fn pad(args: &Args) -> Result<(String, String), Failure> {
    let (wanted, filler) =
        (args.whole(1)?.max(0) as usize, args.optional(2, Args::text)?.unwrap_or(" ".into()));
    fitting(wanted)?;
    let text: String = args.text(0)?.chars().take(wanted).collect();
    let padding = filler.chars().cycle().take(wanted - length(&text) as usize).collect();
    Ok((text, padding))
}

fn replace<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let (text, old, new) = (args.text(0)?, args.text(1)?, args.text(2)?);
    if old.is_empty() {
        return Ok(text.into_owned().into());
    }
    fitting(text.matches(&*old).count() * new.len())?;
    Ok(text.replace(&*old, &new).into())
}

fn position(text: &str, wanted: &str) -> Outcome<'static> {
    Ok(text.find(wanted).map_or(0, |at| length(&text[..at]) + 1).into())
}

fn separator<'a>(args: &'a Args) -> Result<Cow<'a, str>, Failure> {
    args.read(1, |value| Some(value.text()?).filter(|it| !it.is_empty()).ok_or(Flaw::IsNot("a separator")))
}

fn split<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let (text, separator, mut array) = (args.text(0)?, separator(args)?, String::from("["));
    for piece in text.split(&*separator).filter(|_| !text.is_empty()) {
        if array.len() > 1 {
            array.push(',');
        }
        quote(piece, &mut array);
    }
    Ok(Value::Nested((array + "]").into()))
}

/// `array[1]` or `object['name']`. What is not there is null, as a missing field is.
fn element<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let Value::Nested(json) = &args.values[0] else { return Ok(Value::Null) };
    let mut found = "";
    if json.starts_with('{') {
        found = crate::expr::read::member(json, &args.text(1)?).unwrap_or_default();
    } else if let Ok(mut left) = args.whole(1) {
        args.read(0, |array| {
            array.each_element(|element| {
                left = left.saturating_sub(1);
                if left == 0 {
                    found = element;
                }
            })
        })?;
    }
    Ok(match Value::of_json(found) {
        Value::Text(text) => text.into_owned().into(),
        Value::Nested(json) => Value::Nested(json.into_owned().into()),
        Value::Bool(truth) => Value::Bool(truth),
        Value::Null => Value::Null,
        numeral => Value::Number(numeral.number()?),
    })
}

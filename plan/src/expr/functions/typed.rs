//! What compiled SQL needs to get Flink's results from values that have no type.
//!
//! These names are part of the stored shape of a SQL job's state.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bigdecimal::RoundingMode;
use culvert_masking::json;
use jiff::tz::Offset;
use sha2::Digest;

use super::{Args, Failure, Function, Gives, MANY, Outcome, Value, scalar};
use crate::expr::{Decimal, Flaw, conform};
use crate::time;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(&[conform::NAME], 4..=4, conform::run).giving(Gives::Anything),
    scalar(&["sql_conform_or_null"], 4..=4, |args| conform::run(args).or(Ok(Value::Null)))
        .giving(Gives::Anything),
    scalar(&["sql_required"], 1..=1, |args| match &args.values[0] {
        Value::Null => Err(Failure(Some(0), Flaw::IsNot("there, although its column is NOT NULL"))),
        value => Ok(value.clone()),
    })
    .giving(Gives::Anything)
    .seeing_nulls(),
    scalar(&["sql_array"], 1..=MANY, |args| Ok(array(args.values))).giving(Gives::Anything).seeing_nulls(),
    scalar(&["sql_entries"], 1..=1, entries).giving(Gives::Array),
    scalar(&["sql_json"], 1..=1, |args| {
        let text = args.text(0)?;
        let is_json = json::elements(&text, |_| {}).is_ok();
        Ok(if is_json { Value::Nested(text.trim().to_owned().into()) } else { Value::Null })
    })
    .giving(Gives::Anything),
    scalar(&["sql_scalar"], 1..=1, |args| Ok(args.text(0).map_or(Value::Null, |it| it.into_owned().into()))),
    scalar(&["sql_compare"], 2..=2, |args| Ok((args.text(0)?.cmp(&args.text(1)?) as i64).into())),
    scalar(&["sql_md5"], 1..=1, hash::<md5::Md5>),
    scalar(&["sql_sha1"], 1..=1, hash::<sha1::Sha1>),
    scalar(&["sql_sha256"], 1..=1, hash::<sha2::Sha256>),
    scalar(&["sql_sha512"], 1..=1, hash::<sha2::Sha512>),
    scalar(&["sql_to_base64"], 1..=1, |args| Ok(BASE64_STANDARD.encode(args.text(0)?.as_bytes()).into())),
    scalar(&["sql_initcap"], 1..=1, |args| {
        let mut text = args.text(0)?.to_ascii_lowercase();
        let mut in_word = false;
        text = text
            .chars()
            .map(|it| {
                if std::mem::replace(&mut in_word, it.is_ascii_alphanumeric()) {
                    it
                } else {
                    it.to_ascii_uppercase()
                }
            })
            .collect();
        Ok(text.into())
    }),
    scalar(&["sql_contains"], 2..=2, contains).giving(Gives::Truth).seeing_nulls(),
    scalar(&["sql_div"], 2..=2, |args| quotient(args, 0, RoundingMode::Down)),
    scalar(&["sql_quotient"], 3..=3, |args| quotient(args, args.whole(2)?, RoundingMode::HalfUp)),
    scalar(&["sql_double"], 2..=3, double),
    scalar(&["sql_widen"], 1..=1, |args| {
        Ok(Value::Number(Decimal::of_binary(f64::from(args.number(0)?.binary::<f32>()?))?))
    }),
    scalar(&["sql_double_text"], 1..=1, |args| Ok(as_java_writes(args.number(0)?.binary::<f64>()?).into())),
    // What the clocks of a zone read, as if that were UTC, and the reverse.
    scalar(&["sql_local"], 2..=2, |args| {
        let (millis, zone) = (args.time(0)?, args.read(1, |name| time::zone(&name.text()?))?);
        Ok(Value::Time(time::bounded(
            millis + 1000 * i64::from(zone.to_offset(time::timestamp(millis)).seconds()),
        )?))
    }),
    scalar(&["sql_instant"], 2..=2, |args| {
        let zone = args.read(1, |name| time::zone(&name.text()?))?;
        let instant = zone.to_timestamp(Offset::UTC.to_datetime(time::timestamp(args.time(0)?)));
        Ok(Value::Time(time::of(instant.map_err(|_| Flaw::IsNot("a time"))?)?))
    }),
];

fn hash<'a, D: Digest>(args: &Args<'a, '_>) -> Outcome<'a> {
    Ok(hex::encode(D::digest(args.text(0)?.as_bytes())).into())
}

/// Null is found too.
fn contains<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let (wanted, mut is_found) = (&args.values[1], false);
    if args.values[0].is_null() {
        return Ok(Value::Null);
    }
    let is_equal = |it: Value| {
        if it.is_null() || wanted.is_null() {
            it == *wanted
        } else {
            it.equals(wanted, args.unit) == Ok(true)
        }
    };
    args.read(0, |array| array.each_element(|element| is_found |= is_equal(Value::of_json(element))))?;
    Ok(Value::Bool(is_found))
}

fn array(values: &[Value]) -> Value<'static> {
    let mut text = String::new();
    for value in values {
        text.push(if text.is_empty() { '[' } else { ',' });
        value.write_json(&mut text);
    }
    Value::Nested((text + "]").into())
}

/// Of a map, each as an array of its key and its value.
fn entries<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let mut pairs = Vec::new();
    match &args.values[0] {
        Value::Nested(map)
            if json::members(map, |key, value| pairs.push(format!("[\"{}\",{value}]", key.raw)))
                == Ok(true) =>
        {
            Ok(Value::Nested(format!("[{}]", pairs.join(",")).into()))
        }
        _ => Err(Failure(Some(0), Flaw::IsNot("an object"))),
    }
}

fn quotient<'a>(args: &Args<'a, '_>, scale: i64, mode: RoundingMode) -> Outcome<'a> {
    let dividend = args.number(0)?;
    args.read(1, |divisor| dividend.quotient(&divisor.number()?, scale, mode)).map(Value::Number)
}

/// An operator or function of IEEE 754, by its name.
fn double<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let operand = |args: &Args, at| args.read(at, |value| value.number()?.binary::<f64>());
    let (first, second) = (operand(args, 1)?, args.optional(2, operand)?.unwrap_or_default());
    let result = match &*args.text(0)? {
        "/" | "%" if second == 0.0 => return Err(Failure(Some(2), Flaw::ZeroDivisor)),
        "+" => first + second,
        "-" => first - second,
        "*" => first * second,
        "/" => first / second,
        "%" => first % second,
        "power" => first.powf(second),
        "sqrt" => first.sqrt(),
        "exp" => first.exp(),
        "ln" => first.ln(),
        "log10" => first.log10(),
        _ => return Err(Failure(Some(0), Flaw::IsNot("an operator"))),
    };
    Ok(Value::Number(Decimal::of_binary(result)?))
}

fn as_java_writes(number: f64) -> String {
    let size = number.abs();
    if size == 0.0 || (1e-3..1e7).contains(&size) {
        return format!("{number:?}");
    }
    let text = format!("{number:e}");
    text.replace('e', if text.contains('.') { "E" } else { ".0E" })
}

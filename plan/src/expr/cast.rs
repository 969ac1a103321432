//! `CAST` and `TRY_CAST`.

use bigdecimal::RoundingMode;
use sqlparser::ast::{DataType, ExactNumberInfo};

use super::eval::{Args, Failure};
use super::functions::{Function, Gives, Outcome, scalar};
use super::{Decimal, Flaw, Value};
use crate::time;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(&["AS STRING"], 1..=1, |args| match &args.values[0] {
        Value::Nested(json) => Ok(Value::Text(json.clone())),
        _ => Ok(args.text(0)?.into_owned().into()),
    }),
    scalar(&["AS BOOLEAN"], 1..=1, |args| {
        let is_not_zero = args.number(0).map(|number| Some(number.sign() != 0));
        Ok(is_not_zero.or_else(|_| args.read(0, Value::truth))?.into())
    })
    .giving(Gives::Truth),
    scalar(&["AS INTEGER"], 2..=2, |args| {
        let (whole, largest) = (number(args)?.rounded(0, RoundingMode::Down).as_whole(), args.whole(1)?);
        let whole = whole.filter(|whole| (-largest - 1..=largest).contains(whole));
        Ok(whole.ok_or(Failure(Some(0), Flaw::TooLargeForType))?.into())
    }),
    scalar(&["AS NUMBER"], 1..=1, |args| number(args).map(Value::Number)),
    scalar(&["AS DECIMAL"], 3..=3, decimal),
    scalar(&["AS DATE"], 1..=1, |args| Ok(time::timestamp(args.time(0)?).strftime("%F").to_string().into())),
];

fn number(args: &Args) -> Result<Decimal, Failure> {
    if let Value::Bool(truth) = args.values[0] { Ok(i64::from(truth).into()) } else { args.number(0) }
}

fn decimal<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let rounded = number(args)?.rounded(args.whole(2)?, RoundingMode::HalfUp);
    match rounded.big().digits() as i64 <= args.whole(1)? {
        true => Ok(Value::Number(rounded)),
        false => Err(Failure(Some(0), Flaw::TooLargeForType)),
    }
}

/// The function that casts to a type, and the arguments that follow the value.
pub(super) fn to(target: &DataType) -> Result<(&'static str, Vec<i64>), String> {
    if let DataType::Decimal(size) | DataType::Numeric(size) | DataType::Dec(size) = target {
        let (precision, scale) = match *size {
            ExactNumberInfo::None => return Ok(("AS NUMBER", Vec::new())),
            ExactNumberInfo::Precision(precision) => (precision as i64, 0),
            ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision as i64, scale),
        };
        let valid = (1..=Decimal::MOST_DIGITS).contains(&precision) && (0..=precision).contains(&scale);
        let refusal = || format!("`{target}` needs a precision from 1 to 38, and a scale that is no larger");
        return valid.then(|| ("AS DECIMAL", vec![precision, scale])).ok_or_else(refusal);
    }
    Ok(match target.to_string().to_uppercase().as_str() {
        "STRING" | "VARCHAR" | "TEXT" => ("AS STRING", Vec::new()),
        "BOOLEAN" | "BOOL" => ("AS BOOLEAN", Vec::new()),
        "TINYINT" => ("AS INTEGER", vec![i8::MAX.into()]),
        "SMALLINT" => ("AS INTEGER", vec![i16::MAX.into()]),
        "INT" | "INTEGER" => ("AS INTEGER", vec![i32::MAX.into()]),
        "BIGINT" => ("AS INTEGER", vec![i64::MAX]),
        "DOUBLE" | "DOUBLE PRECISION" | "FLOAT" | "REAL" => ("AS NUMBER", Vec::new()),
        "TIMESTAMP" | "TIMESTAMP(3)" | "TIMESTAMP_LTZ" | "TIMESTAMP_LTZ(3)" => ("to_timestamp", Vec::new()),
        "DATE" => ("AS DATE", Vec::new()),
        _ => {
            let types = "STRING, BOOLEAN, INT, BIGINT, DECIMAL(p, s), DOUBLE, TIMESTAMP and DATE";
            return Err(format!("there is no cast to `{target}`; the types are {types}"));
        }
    })
}

//! Arithmetic, which is exact except where a quotient or a root never ends.

use bigdecimal::RoundingMode;

use super::{Args, Failure, Function, Outcome, Value, scalar};
use crate::expr::{Decimal, Flaw};

const LARGEST_EXPONENT: i64 = 128;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(&["+"], 2..=2, |args| Ok(Value::Number(args.number(0)?.plus(&args.number(1)?)))),
    scalar(&["-"], 2..=2, |args| Ok(Value::Number(args.number(0)?.plus(&args.number(1)?.negated())))),
    scalar(&["*"], 2..=2, |args| Ok(Value::Number(args.number(0)?.times(&args.number(1)?)))),
    scalar(&["/"], 2..=2, |args| divide(args, Decimal::divided_by)),
    scalar(&["%", "mod"], 2..=2, |args| divide(args, Decimal::remainder)),
    scalar(&["abs"], 1..=1, |args| args.number(0).map(|it| Value::Number(it.times(&it.sign().into())))),
    scalar(&["sign"], 1..=1, |args| Ok(args.number(0)?.sign().into())),
    scalar(&["round"], 1..=2, |args| round(args, RoundingMode::HalfUp)),
    scalar(&["truncate", "trunc"], 1..=2, |args| round(args, RoundingMode::Down)),
    scalar(&["floor"], 1..=1, |args| round(args, RoundingMode::Floor)),
    scalar(&["ceil", "ceiling"], 1..=1, |args| round(args, RoundingMode::Ceiling)),
    scalar(&["sqrt"], 1..=1, |args| args.read(0, |value| value.number()?.root()).map(Value::Number)),
    scalar(&["power", "pow"], 2..=2, power),
];

fn divide<'a>(args: &Args<'a, '_>, by: fn(&Decimal, &Decimal) -> Result<Decimal, Flaw>) -> Outcome<'a> {
    let dividend = args.number(0)?;
    args.read(1, |divisor| by(&dividend, &divisor.number()?)).map(Value::Number)
}

fn round<'a>(args: &Args<'a, '_>, mode: RoundingMode) -> Outcome<'a> {
    let (number, scale) = (args.number(0)?, args.optional(1, Args::whole)?.unwrap_or(0));
    Ok(Value::Number(number.rounded(scale.clamp(-Decimal::MOST_DIGITS - 1, number.scale()), mode)))
}

fn power<'a>(args: &Args<'a, '_>) -> Outcome<'a> {
    let (base, exponent) = (args.number(0)?, args.whole(1)?);
    if !(-LARGEST_EXPONENT..=LARGEST_EXPONENT).contains(&exponent) {
        return Err(Failure(Some(1), Flaw::IsNot("a whole number from -128 to 128")));
    }
    let one = Decimal::from(1);
    let product = (0..exponent.abs()).try_fold(one.clone(), |product, _| product.times(&base).bounded())?;
    Ok(Value::Number(if exponent < 0 { one.divided_by(&product)? } else { product }))
}

//! Exact decimal numbers. Those that fit 64 bits need no allocation.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use serde::{Deserialize, Serialize};

use super::Flaw;

const LONGEST_TEXT: usize = 400;
/// The fewest decimals that a quotient or a root is rounded to.
const QUOTIENT_DECIMALS: i64 = 18;

/// It keeps the decimals that it was written with, and is compared by value.
///
/// Sums have no bound, so that a total does not depend on the order of its parts. What is read or
/// written must pass [`Decimal::bounded`].
///
/// This is part of the stored formats of the shuffle log and of state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decimal(Form);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Form {
    Small { units: i64, scale: u8 },
    Big(#[serde(with = "as_text")] Box<BigDecimal>),
}

impl From<i64> for Decimal {
    fn from(units: i64) -> Decimal {
        Decimal(Form::Small { units, scale: 0 })
    }
}

impl From<BigDecimal> for Decimal {
    fn from(big: BigDecimal) -> Decimal {
        let big = if big.fractional_digit_count() < 0 { big.with_scale(0) } else { big };
        let (units, scale) = big.as_bigint_and_scale();
        Decimal(match units.to_i64().filter(|_| scale <= 18) {
            Some(units) => Form::Small { units, scale: scale as u8 },
            None => Form::Big(big.into()),
        })
    }
}

impl Decimal {
    pub const MOST_DIGITS: i64 = 38;
    pub const MOST_DECIMALS: i64 = 100;

    /// Reads a number as JSON or SQL writes it. It is never rounded.
    #[inline(always)]
    pub fn parse(text: &str) -> Result<Decimal, Flaw> {
        text.parse::<i64>().map_or_else(|_| Decimal::parse_any(text), |units| Ok(units.into()))
    }

    fn parse_any(text: &str) -> Result<Decimal, Flaw> {
        if !text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E')) {
            return Err(Flaw::IsNot("a number"));
        }
        let (mantissa, exponent) = text.split_once(['e', 'E']).map_or((text, None), |(m, e)| (m, Some(e)));
        let unsigned = |text| str::strip_prefix(text, ['-', '+']).unwrap_or(text);
        let (before, after) = unsigned(mantissa).split_once('.').unwrap_or((unsigned(mantissa), ""));
        let digits = || before.bytes().chain(after.bytes());
        let is_whole = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let count = before.len() + after.len();
        if count == 0
            || !digits().all(|it| it.is_ascii_digit())
            || !exponent.map(unsigned).is_none_or(is_whole)
        {
            return Err(Flaw::IsNot("a number"));
        } else if count <= 18 && exponent.is_none() {
            let units = digits().fold(0, |units, digit| units * 10 + i64::from(digit - b'0'));
            let units = if text.starts_with('-') { -units } else { units };
            return Ok(Decimal(Form::Small { units, scale: after.len() as u8 }));
        }
        let modest = |exponent: &str| exponent.parse::<i16>().is_ok_and(|it| (-999..=999).contains(&it));
        let big =
            (text.len() <= LONGEST_TEXT && exponent.is_none_or(modest)).then(|| text.parse::<BigDecimal>());
        let exact = Decimal::from(big.and_then(Result::ok).ok_or(Flaw::OutOfRange)?);
        exact.clone().bounded().and_then(|kept| if kept == exact { Ok(kept) } else { Err(Flaw::OutOfRange) })
    }

    /// Refuses too many digits before the point, and rounds away too many after it.
    pub fn bounded(self) -> Result<Decimal, Flaw> {
        let Form::Big(big) = &self.0 else { return Ok(self) };
        if big.digits() as i64 - self.scale() > Self::MOST_DIGITS {
            return Err(Flaw::OutOfRange);
        }
        Ok(match self.scale() > Self::MOST_DECIMALS {
            true => self.rounded(Self::MOST_DECIMALS, RoundingMode::HalfUp),
            false => self,
        })
    }

    pub(super) fn big(&self) -> Cow<'_, BigDecimal> {
        match &self.0 {
            Form::Small { units, scale } => Cow::Owned(BigDecimal::new((*units).into(), (*scale).into())),
            Form::Big(big) => Cow::Borrowed(big),
        }
    }

    pub fn is_small(&self) -> bool {
        matches!(self.0, Form::Small { .. })
    }

    /// How many decimals it is written with.
    pub fn scale(&self) -> i64 {
        match &self.0 {
            Form::Small { scale, .. } => (*scale).into(),
            Form::Big(big) => big.fractional_digit_count(),
        }
    }

    /// Both in units of the finer one, and its scale, if they fit.
    fn aligned(&self, other: &Decimal) -> Option<(i64, i64, u8)> {
        let (&Form::Small { units: a, scale: first }, &Form::Small { units: b, scale: second }) =
            (&self.0, &other.0)
        else {
            return None;
        };
        let widen = |units: i64, by: u8| units.checked_mul(10_i64.pow(by.into()));
        let scale = first.max(second);
        Some((widen(a, scale - first)?, widen(b, scale - second)?, scale))
    }

    pub fn plus(&self, other: &Decimal) -> Decimal {
        let small = self
            .aligned(other)
            .and_then(|(a, b, scale)| Some(Form::Small { units: a.checked_add(b)?, scale }));
        let scale = || self.scale().max(other.scale());
        small.map_or_else(|| (&*self.big() + &*other.big()).with_scale(scale()).into(), Decimal)
    }

    pub(super) fn times(&self, other: &Decimal) -> Decimal {
        if let (&Form::Small { units: a, scale: first }, &Form::Small { units: b, scale: second }) =
            (&self.0, &other.0)
            && let Some(units) = a.checked_mul(b).filter(|_| first + second <= 18)
        {
            return Decimal(Form::Small { units, scale: first + second });
        }
        (&*self.big() * &*other.big()).with_scale(self.scale() + other.scale()).into()
    }

    pub(super) fn negated(&self) -> Decimal {
        self.times(&Decimal::from(-1))
    }

    pub fn divided_by(&self, other: &Decimal) -> Result<Decimal, Flaw> {
        let quotient = &*self.big() / &*other.divisor()?;
        Ok(Decimal::from(quotient).inexact(self.scale().max(other.scale())))
    }

    pub(super) fn quotient(&self, other: &Decimal, scale: i64, mode: RoundingMode) -> Result<Decimal, Flaw> {
        Ok((&*self.big() / &*other.divisor()?).with_scale_round(scale, mode).into())
    }

    /// The nearest binary number.
    pub(super) fn binary<T: std::str::FromStr>(&self) -> Result<T, Flaw> {
        self.to_string().parse().map_err(|_| Flaw::OutOfRange)
    }

    /// With the fewest digits that stand for that binary number.
    pub(super) fn of_binary(binary: impl fmt::Debug) -> Result<Decimal, Flaw> {
        Decimal::parse(&format!("{binary:?}")).map_err(|_| Flaw::OutOfRange)
    }

    /// It has the sign of `self`, as in SQL.
    pub(super) fn remainder(&self, other: &Decimal) -> Result<Decimal, Flaw> {
        let small = self
            .aligned(other)
            .and_then(|(a, b, scale)| Some(Form::Small { units: a.checked_rem(b)?, scale }));
        small.map_or_else(|| Ok((&*self.big() % &*other.divisor()?).into()), |form| Ok(Decimal(form)))
    }

    pub(super) fn root(&self) -> Result<Decimal, Flaw> {
        let root = self.big().sqrt().ok_or(Flaw::IsNot("zero or more"))?;
        Ok(Decimal::from(root).inexact(self.scale()))
    }

    fn divisor(&self) -> Result<Cow<'_, BigDecimal>, Flaw> {
        Some(self.big()).filter(|big| !big.is_zero()).ok_or(Flaw::ZeroDivisor)
    }

    fn inexact(&self, scale: i64) -> Decimal {
        self.rounded(scale.max(QUOTIENT_DECIMALS), RoundingMode::HalfUp).shortest()
    }

    pub(super) fn rounded(&self, scale: i64, mode: RoundingMode) -> Decimal {
        if scale == self.scale() { self.clone() } else { self.big().with_scale_round(scale, mode).into() }
    }

    pub(super) fn sign(&self) -> i64 {
        match &self.0 {
            Form::Small { units, .. } => i64::signum(*units),
            Form::Big(big) => i64::from(big.is_positive()) - i64::from(big.is_negative()),
        }
    }

    /// The same number without trailing zeros, so that equal numbers are written alike.
    pub fn shortest(&self) -> Decimal {
        let Form::Small { mut units, mut scale } = self.0 else { return self.big().normalized().into() };
        while scale > 0 && units % 10 == 0 {
            (units, scale) = (units / 10, scale - 1);
        }
        Decimal(Form::Small { units, scale })
    }

    pub(super) fn write(&self, out: &mut String) {
        match self.0 {
            Form::Small { units, scale: 0 } => out.push_str(itoa::Buffer::new().format(units)),
            _ => _ = fmt::Write::write_fmt(out, format_args!("{self}")),
        }
    }

    pub fn as_whole(&self) -> Option<i64> {
        if let Form::Small { units, scale: 0 } = self.shortest().0 { Some(units) } else { None }
    }

    /// `self * factor`, rounded down.
    pub(crate) fn floor_of_times(&self, factor: i64) -> Option<i64> {
        match self.0 {
            Form::Small { units, scale: 0 } => units.checked_mul(factor),
            _ => self.times(&factor.into()).rounded(0, RoundingMode::Floor).as_whole(),
        }
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Decimal) -> Ordering {
        self.aligned(other).map_or_else(|| self.big().cmp(&other.big()), |(a, b, _)| a.cmp(&b))
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Decimal) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Decimal) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Form::Small { units, scale: 0 } => write!(f, "{units}"),
            Form::Small { units, scale } => {
                let (sign, units) = (if units < 0 { "-" } else { "" }, units.unsigned_abs());
                let (one, width) = (10_u64.pow(scale.into()), usize::from(scale));
                write!(f, "{sign}{}.{:0width$}", units / one, units % one)
            }
            Form::Big(ref big) => big.write_plain_string(f),
        }
    }
}

mod as_text {
    use super::BigDecimal;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(big: &BigDecimal, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&big.to_plain_string())
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Box<BigDecimal>, D::Error> {
        String::deserialize(from)?.parse().map(Box::new).map_err(|_| D::Error::custom("a malformed number"))
    }
}

#[cfg(test)]
mod tests {
    use super::{Decimal, Flaw};

    fn sum(numbers: &[&str]) -> Result<String, Flaw> {
        let add = |total: Decimal, number: &&str| total.plus(&Decimal::parse(number).unwrap());
        Ok(numbers.iter().fold(0.into(), add).bounded()?.to_string())
    }

    #[test]
    fn sums_are_exact_where_floats_and_64_bit_integers_are_not() {
        let sum = |numbers: &[&str]| sum(numbers).unwrap();
        assert_eq!(sum(&["0.1", "0.2"]), "0.3");
        assert_eq!(sum(&["10.50", "0.5"]), "11.00");
        assert_eq!(sum(&["-0.25", "-1", "0.2"]), "-1.05");
        assert_eq!(sum(&["-0.5", "0.5"]), "0.0");
        assert_eq!(sum(&["1E2", "25e-1", "-0"]), "102.5");
        assert_eq!(sum(&["9223372036854775807", "1", "0.5"]), "9223372036854775808.5");
        assert_eq!(sum(&["99999999999999999999", "1e-36"]), format!("99999999999999999999.{:036}", 1));
        assert_eq!(sum(&["1e-30", "-1e-30", "2"]), format!("2.{:030}", 0));
    }

    #[test]
    fn only_the_whole_sum_can_overflow() {
        assert_eq!(sum(&["9e37", "9e37"]), Err(Flaw::OutOfRange));
        assert_eq!(sum(&["9e37", "9e37", "-9e37"]), sum(&["9e37"]));
    }

    #[test]
    fn a_number_out_of_bounds_is_refused_and_never_rounded() {
        for number in ["1e38", &"1".repeat(39), "1e-101", "1e99999999999", "-1.5e400", &"1".repeat(1 << 20)] {
            assert_eq!(Decimal::parse(number), Err(Flaw::OutOfRange), "{number}");
        }
        for text in ["", ".", "-", "1e", "1_000", "1,5", "0x10", "NaN", "1.2.3", "--1", "١"] {
            assert_eq!(Decimal::parse(text), Err(Flaw::IsNot("a number")), "{text}");
        }
    }

    #[test]
    fn equal_numbers_have_one_shortest_form() {
        let shortest = |number| Decimal::parse(number).unwrap().shortest().to_string();
        let spellings = ["1.0", "1", "10e-1", "-1.50", "-0.0", "1e20", "1.000000000000000000000"];
        assert_eq!(spellings.map(shortest), ["1", "1", "1", "-1.5", "0", "100000000000000000000", "1"]);
    }
}

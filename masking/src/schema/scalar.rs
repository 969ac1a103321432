//! The JSON form of single values, in both directions.

use std::borrow::Cow;
use std::fmt::{Debug, Write};
use std::str::FromStr;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use jiff::civil::{DateTime, Time};
use jiff::{SignedDuration, Timestamp};

use crate::json::{Cursor, Malformed, escape_into, quote};

/// A byte that is no part of UTF-8 text stands as this private character plus its value.
const STRAY_BYTES: u32 = 0xF700;
/// Of a decimal. Its conversions take quadratic time.
pub(super) const MOST_DIGITS: usize = 1000;
pub(super) const NANOS_IN_A_SECOND: i128 = 1_000_000_000;
const NANOS_IN_A_DAY: i128 = 86_400 * NANOS_IN_A_SECOND;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// A string, number or Boolean. Masking turns the last two into strings, so each type reads the text of any.
pub(super) struct Scalar<'a> {
    pub text: Cow<'a, str>,
    pub is_string: bool,
}

impl<'a> Scalar<'a> {
    /// `None` is null, or a container, which it does not step over.
    #[inline]
    pub fn read(cursor: &mut Cursor<'a>) -> Result<Option<Scalar<'a>>, Malformed> {
        Ok(match cursor.peek()? {
            b'"' => Some(Scalar { text: cursor.string()?.as_raw(cursor.text).decode(), is_string: true }),
            b'n' | b'{' | b'[' => None,
            _ => Some(Scalar { text: cursor.take_value(0)?.into(), is_string: false }),
        })
    }

    /// Also one such as `12.0` or `1e3`.
    #[inline]
    pub fn whole<T: TryFrom<i128>>(&self) -> Option<T> {
        let plain = self.text.parse::<i64>().ok().map(i128::from);
        plain.or_else(|| self.unscaled(0)?.try_into().ok())?.try_into().ok()
    }

    /// A number that is too large for the type does not become infinite.
    pub fn float<T: FromStr + Into<f64> + Copy>(&self) -> Option<T> {
        let fits =
            |value: &T| (*value).into().is_finite() || !self.text.contains(|it: char| it.is_ascii_digit());
        self.text.parse().ok().filter(fits)
    }

    /// Rounding would change the value, so it must have no more decimals than `scale`.
    pub fn unscaled(&self, scale: i64) -> Option<BigInt> {
        let number: BigDecimal = Some(&self.text).filter(|it| it.len() <= 2 * MOST_DIGITS)?.parse().ok()?;
        let scaled = (number.fractional_digit_count().unsigned_abs() <= MOST_DIGITS as u64)
            .then(|| number.with_scale(scale))?;
        (scaled == number).then(|| scaled.into_bigint_and_scale().0)
    }

    pub fn bytes(&self) -> Cow<'_, [u8]> {
        if self.text.is_ascii() {
            return self.text.as_bytes().into();
        }
        let mut bytes = Vec::new();
        for character in self.text.chars() {
            match stray_byte(character) {
                Some(byte) => bytes.push(byte),
                None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
        bytes.into()
    }
}

fn stray_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(STRAY_BYTES)?).ok().filter(|byte| !byte.is_ascii())
}

/// As text, and not as base64, so that rules find what is in them.
pub(super) fn write_bytes(bytes: &[u8], out: &mut String) {
    let strays = |bytes: &[u8], out: &mut String| {
        out.extend(bytes.iter().flat_map(|byte| char::from_u32(STRAY_BYTES + u32::from(*byte))))
    };
    out.push('"');
    for chunk in bytes.utf8_chunks() {
        let mut rest = chunk.valid();
        while let Some((at, private)) = rest.char_indices().find(|(_, it)| stray_byte(*it).is_some()) {
            escape_into(&rest[..at], out);
            strays(&rest.as_bytes()[at..at + private.len_utf8()], out);
            rest = &rest[at + private.len_utf8()..];
        }
        escape_into(rest, out);
        strays(chunk.invalid(), out);
    }
    out.push('"');
}

/// From two's complement. `None` if it has too many digits.
pub(super) fn write_decimal(bytes: &[u8], scale: i64, out: &mut String) -> Option<()> {
    let text = || BigDecimal::new(BigInt::from_signed_bytes_be(bytes), scale).to_plain_string();
    (bytes.len() <= MOST_DIGITS / 2).then(|| out.push_str(&text()))
}

#[inline]
pub(super) fn write_whole(value: impl itoa::Integer, out: &mut String) {
    out.push_str(itoa::Buffer::new().format(value));
}

pub(super) fn write_float(value: impl Into<f64> + Debug + Copy, out: &mut String) {
    match value.into() {
        f64::INFINITY => quote("Infinity", out),
        f64::NEG_INFINITY => quote("-Infinity", out),
        other if other.is_nan() => quote("NaN", out),
        _ => drop(write!(out, "{value:?}")),
    }
}

/// What a count since 1970, or since midnight, stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Moment {
    Date,
    TimeOfDay,
    Instant,
    Local,
}

/// A moment, with the nanoseconds in its unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Clock(pub Moment, pub i128);

impl Clock {
    pub const DAYS: Clock = Clock(Moment::Date, NANOS_IN_A_DAY);

    /// Returns false, having written nothing, for a count that no calendar has.
    pub fn write(self, count: i128, out: &mut String) -> bool {
        let nanos = count * self.1;
        let since = i64::try_from(nanos.div_euclid(NANOS_IN_A_SECOND)).ok();
        let since =
            since.map(|seconds| SignedDuration::new(seconds, nanos.rem_euclid(NANOS_IN_A_SECOND) as i32));
        // As a civil time, since a `Timestamp` ends before 9999-12-31, which stands for "no end" in many tables.
        let Some(time) = since.and_then(|since| EPOCH.checked_add(since).ok()) else { return false };
        match self.0 {
            Moment::Date => write!(out, "\"{}\"", time.date()).is_ok(),
            Moment::TimeOfDay => {
                (0..NANOS_IN_A_DAY).contains(&nanos) && write!(out, "\"{}\"", time.time()).is_ok()
            }
            Moment::Instant => write!(out, "\"{time}Z\"").is_ok(),
            Moment::Local => write!(out, "\"{time}\"").is_ok(),
        }
    }

    /// A year or a month, as `generalize` leaves it, stands for its start.
    pub fn read(self, text: &str) -> Option<i128> {
        let local = || match (self.0, text.len()) {
            (Moment::TimeOfDay, _) => Some(EPOCH.date().to_datetime(text.parse::<Time>().ok()?)),
            (_, 4) => format!("{text}-01-01").parse().ok(),
            (_, 7) => format!("{text}-01").parse().ok(),
            _ => text.trim_end_matches('Z').parse::<DateTime>().ok(),
        };
        let exact =
            text.parse::<Timestamp>().ok().filter(|_| self.0 == Moment::Instant || text.ends_with('Z'));
        let nanos =
            exact.map(Timestamp::as_nanosecond).or_else(|| Some(local()?.duration_since(EPOCH).as_nanos()));
        Some(nanos?.div_euclid(self.1))
    }
}

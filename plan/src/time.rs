//! Reads times, as milliseconds since 1970.

use std::ops::Range;

use culvert_crds::TimeFormat;
use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use crate::expr::{Decimal, Flaw, Value};

/// From the year 100 to the year 9900, so that both ends of any window can be written as RFC 3339.
const WRITABLE: Range<i64> = -59_011_459_200_000..250_246_627_200_000;
/// In each unit, the times from 2001 to 2286 have this many digits.
const UNITS: [(u32, &str); 4] =
    [(10, "seconds"), (13, "milliseconds"), (16, "microseconds"), (19, "nanoseconds")];

pub fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).expect("times and durations are bounded")
}

pub fn bounded(millis: i64) -> Result<i64, Flaw> {
    if WRITABLE.contains(&millis) {
        Ok(millis)
    } else {
        Err(Flaw::IsNot("a time between the years 100 and 9900"))
    }
}

pub(crate) fn of(time: Timestamp) -> Result<i64, Flaw> {
    bounded(time.as_nanosecond().div_euclid(1_000_000) as i64)
}

pub(crate) fn zone(name: &str) -> Result<TimeZone, Flaw> {
    let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
    zone.ok_or(Flaw::IsNot("a time zone such as Europe/Berlin"))
}

/// A record's event time, which has to be in the job's `format`.
pub fn read(value: &Value, format: TimeFormat) -> Result<i64, Flaw> {
    match (format, value) {
        (TimeFormat::Rfc3339, _) => {
            let time = if let Value::Text(text) = value { text.trim().parse().ok() } else { None };
            of(time.ok_or(Flaw::IsNot("an RFC 3339 time with an offset, such as 2026-01-31T23:59:00Z"))?)
        }
        (TimeFormat::Sql, Value::Text(text)) if text.contains(':') => from_text(text),
        (TimeFormat::Sql, _) => Err(Flaw::IsNot("a time such as 2026-01-31 23:59:00")),
        _ => from_number(&value.number()?, format),
    }
}

/// Nanoseconds since 1970, if `text` is an RFC 3339 time. Such texts do not sort as their times do.
pub fn nanos(text: &str) -> Option<i128> {
    let may_be = matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, _, _, _, b':', ..]);
    may_be.then(|| text.parse::<Timestamp>().ok()).flatten().map(Timestamp::as_nanosecond)
}

/// A date, perhaps with a time of day. Without an offset it is in UTC.
pub(crate) fn from_text(text: &str) -> Result<i64, Flaw> {
    let read = || {
        let pieces = Pieces::parse(text.trim()).ok()?;
        let offset =
            pieces.to_numeric_offset().or(pieces.time_zone_annotation().is_none().then_some(Offset::UTC))?;
        offset.to_timestamp(pieces.date().to_datetime(pieces.time().unwrap_or_default())).ok()
    };
    of(read().ok_or(Flaw::IsNot("a time such as 2026-01-31 23:59:00"))?)
}

/// A time of our days in another unit is refused: it would lie in January 1970, or far ahead.
pub(crate) fn from_number(number: &Decimal, unit: TimeFormat) -> Result<i64, Flaw> {
    let (own, millis) = match unit {
        TimeFormat::UnixSeconds => (0, number.floor_of_times(1000)),
        TimeFormat::UnixMicros => (2, number.floor_of_times(1).map(|micros| micros.div_euclid(1000))),
        _ => (1, number.floor_of_times(1)),
    };
    let digits = number.floor_of_times(1).and_then(i64::checked_ilog10).map(|log| log + 1);
    match UNITS.iter().position(|(count, _)| Some(*count) == digits) {
        Some(other) if other != own => Err(Flaw::OtherUnit(UNITS[other].1, UNITS[own].1)),
        _ => bounded(millis.unwrap_or(i64::MAX)),
    }
}

//! Reads a record's event time.

use std::ops::Range;

use culvert_crds::TimeFormat;
use culvert_plan::Window;
use culvert_plan::expr::{Decimal, Value};
use jiff::Timestamp;

use crate::invalid::Invalid;

/// From the year 100 to the year 9900, so that both ends of any window can be written as RFC 3339.
const WRITABLE_MILLIS: Range<i64> = -59_011_459_200_000..250_246_627_200_000;

/// Milliseconds since 1970.
pub fn event_time(window: &Window, value: &Value) -> Result<i64, Invalid> {
    let (millis, expected) = match window.time_format {
        TimeFormat::UnixMillis => (unix_millis(value), "a whole number of milliseconds since 1970"),
        TimeFormat::Rfc3339 => (rfc3339(value), "an RFC 3339 time with an offset"),
    };
    let millis = millis.filter(|millis| WRITABLE_MILLIS.contains(millis));
    millis.ok_or_else(|| Invalid::NoTime { field: window.time_field.clone(), expected })
}

fn unix_millis(value: &Value) -> Option<i64> {
    match value {
        Value::Number(number) => Decimal::parse(number)?.as_whole(),
        // Protobuf's JSON form, among others, quotes 64-bit integers.
        Value::Text(text) => text.parse().ok(),
        _ => None,
    }
}

fn rfc3339(value: &Value) -> Option<i64> {
    let Value::Text(text) = value else { return None };
    let nanos = text.parse::<Timestamp>().ok()?.as_nanosecond();
    nanos.div_euclid(1_000_000).try_into().ok()
}

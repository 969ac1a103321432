//! Checks `spec.source.eventTime`.

use culvert_crds::{self as crds, Clock};

use crate::duration::{self, LONGEST};
use crate::expr::{Fields, parse_column};
use crate::problem::{Problem, ensure};
use crate::{EventTime, Stateful, TimeSource};

pub(super) fn check(
    time: &crds::EventTime,
    fields: &Fields,
    stateful: &[Stateful],
) -> Result<EventTime, Problem> {
    let source = match (&time.field, time.format, time.clock) {
        (Some(field), Some(format), None) => {
            let column = parse_column(field).and_then(|column| fields.check(&column).map(|()| column));
            TimeSource::Field {
                column: column.map_err(|error| Problem::new("field", error))?,
                format,
                max_future_millis: duration::length(
                    "maxFuture",
                    time.max_future.as_deref().unwrap_or("1m"),
                    "0s",
                )?,
            }
        }
        (None, None, Some(Clock::KafkaTimestamp)) => TimeSource::KafkaTimestamp,
        (None, None, Some(Clock::Processing)) => TimeSource::Processing,
        _ => return Err(Problem::new("", "set `field` and `format`, or else `clock`")),
    };
    let (is_processing, close_when_idle) =
        (matches!(source, TimeSource::Processing), time.close_when_idle == Some(true));
    let ends_state = stateful.iter().any(|step| step.reach_millis().is_some());
    for (field, has_no_use, why) in [
        ("maxFuture", time.max_future.is_some() && time.clock.is_some(), "with `clock`"),
        ("outOfOrder", time.out_of_order.is_some() && is_processing, "in processing time"),
        ("idleAfter", time.idle_after.is_some() && is_processing, "in processing time"),
        ("closeWhenIdle", close_when_idle && is_processing, "in processing time"),
        ("idleAfter", time.idle_after.is_some() && !ends_state, "without a window or `deduplicate`"),
        (
            "closeWhenIdle",
            close_when_idle && stateful.iter().all(|it| it.window().is_none()),
            "without a window",
        ),
    ] {
        ensure(!has_no_use, field, format!("has no use {why}"))?;
    }
    let out_of_order = time.out_of_order.as_deref().unwrap_or(if is_processing { "0s" } else { "5s" });
    Ok(EventTime {
        source,
        out_of_order_millis: duration::length("outOfOrder", out_of_order, "0s")?,
        idle_after: duration::setting(
            "idleAfter",
            time.idle_after.as_deref().unwrap_or("1m"),
            ["1s", LONGEST],
        )?,
        close_when_idle,
    })
}

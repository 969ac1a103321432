//! A source record's event time.

use culvert_plan::expr::{Column, Row, Value};
use culvert_plan::{EventTime, TimeSource, time};

use super::passage::Item;
use crate::invalid::Invalid;

/// `row` has the values of [`EventTime::columns`].
pub(super) fn read(settings: &EventTime, row: &Row, item: &Item) -> Result<i64, Invalid> {
    let unless_ahead = |time: i64, most: i64, field: &Column, setting| match time - most <= written_at(item) {
        true => Ok(time),
        false => Err(Invalid::TimeInFuture { field: field.clone(), setting }),
    };
    match &settings.source {
        TimeSource::Field { column, .. } if row.values[0].is_null() => {
            Err(Invalid::NoTime { field: column.clone() })
        }
        TimeSource::Field { column, format, max_future_millis } => {
            let time = time::read(&row.values[0], *format)
                .map_err(|flaw| Invalid::UnreadableTime { field: column.clone(), flaw })?;
            unless_ahead(time, *max_future_millis, column, "source.eventTime.maxFuture")
        }
        TimeSource::Computed(it) => match it.expr.value(row)? {
            Value::Time(time) => {
                let setting = "culvert.max-future (a TIMESTAMP in local time needs table.local-time-zone)";
                unless_ahead(time, it.max_future_millis + it.ahead_millis, &it.name, setting)
            }
            _ => Err(Invalid::NoTime { field: it.name.clone() }),
        },
        TimeSource::KafkaTimestamp => {
            item.timestamp.and_then(|stamp| time::bounded(stamp).ok()).ok_or(Invalid::NoTimestamp)
        }
        // The clock may have been set back, or another worker's may have been ahead.
        TimeSource::Processing => Ok(item.watermark.map_or(item.now, |watermark| watermark.max(item.now))),
    }
}

pub(super) fn written_at(item: &Item) -> i64 {
    item.timestamp.filter(|stamp| *stamp >= 0).unwrap_or(item.now)
}

//! A source record's event time, and what it does to its partition's watermark.

use culvert_plan::expr::Value;
use culvert_plan::{EventTime, TimeSource, time};

use super::passage::Item;
use crate::invalid::Invalid;

/// `field` is the value of [`EventTime::column`].
pub(super) fn read(settings: &EventTime, field: &Value, item: &Item) -> Result<i64, Invalid> {
    match &settings.source {
        TimeSource::Field { column, .. } if field.is_null() => Err(Invalid::NoTime { field: column.clone() }),
        TimeSource::Field { column, format, max_future_millis } => {
            let time = time::read(field, *format)
                .map_err(|flaw| Invalid::UnreadableTime { field: column.clone(), flaw })?;
            match time - max_future_millis <= written_at(item.timestamp, item.now) {
                true => Ok(time),
                false => Err(Invalid::TimeInFuture { field: column.clone() }),
            }
        }
        TimeSource::KafkaTimestamp => {
            item.timestamp.and_then(|stamp| time::bounded(stamp).ok()).ok_or(Invalid::NoTimestamp)
        }
        // The clock may have been set back, or another worker's may have been ahead.
        TimeSource::Processing => Ok(item.watermark.map_or(item.now, |watermark| watermark.max(item.now))),
    }
}

/// The two caps keep one record from a fast clock from making all the others late. Its Kafka
/// timestamp may come from that same clock, hence our own.
pub(super) fn watermark(settings: &EventTime, time: i64, item: &Item) -> i64 {
    (time.min(item.now) - settings.out_of_order_millis).min(written_at(item.timestamp, item.now))
}

fn written_at(timestamp: Option<i64>, now: i64) -> i64 {
    timestamp.filter(|stamp| *stamp >= 0).unwrap_or(now)
}

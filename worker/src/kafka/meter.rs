//! Measures where a stage's time goes, and how many records pass it.

use std::time::{Duration, Instant};

use culvert_plan::details::Load;

use crate::metrics::StageMetrics;
use crate::stage::Tally;

const LOAD_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Meter {
    pub metrics: StageMetrics,
    pub load: Load,
    /// When the load was last worked out. The next four count from then.
    since: Instant,
    /// For records.
    pub waited: Duration,
    committing: Duration,
    throttled: Duration,
    records: [u64; 2],
    ticked: Instant,
    /// The lowest Kafka timestamp that a batch has started with, since the last commit.
    oldest: Option<i64>,
}

impl Meter {
    pub fn new(metrics: StageMetrics, now: Instant) -> Meter {
        let (load, waited, committing, throttled, records) = Default::default();
        Meter { metrics, load, since: now, waited, committing, throttled, records, ticked: now, oldest: None }
    }

    pub fn read(&mut self, timestamp: Option<i64>) {
        self.oldest = self.oldest.into_iter().chain(timestamp).min();
    }

    pub fn committed(&mut self, took: Duration, now_millis: i64) {
        self.committing += took;
        self.metrics.commits.observe(took.as_secs_f64());
        if let Some(oldest) = self.oldest.take() {
            self.metrics.latency.observe(now_millis.saturating_sub(oldest).max(0) as f64 / 1000.0);
        }
    }

    pub fn count(&mut self, Tally { counts, received, relayed, .. }: &Tally) {
        let (read, written) = (counts.read + received, counts.written + relayed);
        self.records = [self.records[0] + read, self.records[1] + written];
        let StageMetrics { records_in, records_out, invalid, late, partly_late, .. } = &self.metrics;
        for (counter, count) in [
            (records_in, read),
            (records_out, written),
            (invalid, counts.invalid),
            (late, counts.late),
            (partly_late, counts.partly_late),
        ] {
            counter.inc_by(count as f64);
        }
    }

    pub fn tick(&mut self, is_throttled: bool, now: Instant) {
        self.throttled += (now - std::mem::replace(&mut self.ticked, now)) * is_throttled.into();
        let elapsed = now - self.since;
        if elapsed < LOAD_INTERVAL {
            return;
        }
        let available = elapsed.saturating_sub(std::mem::take(&mut self.committing));
        let working = available.saturating_sub(std::mem::take(&mut self.waited));
        let throttled = std::mem::take(&mut self.throttled);
        let [in_per_second, out_per_second] =
            std::mem::take(&mut self.records).map(|it| it as f64 / elapsed.as_secs_f64());
        self.metrics.busy.inc_by(working.as_secs_f64());
        self.metrics.backpressure.inc_by(throttled.as_secs_f64());
        self.since = now;
        self.load = Load {
            in_per_second,
            out_per_second,
            busy_percent: (100.0 * working.div_duration_f64(available)) as u32,
            commit_percent: (100.0 * (elapsed - available).div_duration_f64(elapsed)) as u32,
            backpressure_percent: (100.0 * throttled.div_duration_f64(elapsed)) as u32,
        };
        tracing::debug!(percent = self.load.busy_percent, "busy");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::WorkerMetrics;

    #[test]
    fn commits_are_not_busy_time_and_a_pause_is_backpressure() {
        let (start, seconds) = (Instant::now(), Duration::from_secs);
        let mut meter = Meter::new(WorkerMetrics::default().stage("0-source"), start);
        meter.count(&Tally { received: 100, relayed: 30, ..Tally::default() });
        [Some(9000), None, Some(7000)].into_iter().for_each(|timestamp| meter.read(timestamp));
        meter.committed(seconds(2), 10_000);
        meter.waited = seconds(6);
        meter.tick(true, start + seconds(4));
        meter.tick(false, start + seconds(10));
        let load = Load {
            in_per_second: 10.0,
            out_per_second: 3.0,
            busy_percent: 25,
            commit_percent: 20,
            backpressure_percent: 40,
        };
        assert_eq!((meter.load, meter.metrics.latency.get_sample_sum()), (load, 3.0));
    }
}

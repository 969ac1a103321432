//! How soon a masking job commits its first record, and then each record of a steady load.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use culvert_e2e::Sender;
use rdkafka::Message;

use crate::engine::Job;
use crate::figures::{Measure, Sample};
use crate::kafka::Run;
use crate::process::PATIENCE;
use crate::sink::Sink;
use crate::workload::{Digest, Workload};

/// The load lasts a second for each so many events of the workload.
const EVENTS_FOR_A_SECOND: f64 = 150_000.0;

fn millis() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

/// The load that follows the first half.
pub enum Pace {
    /// Of the most records a second that the engine has done with its best settings.
    Half(f64),
    /// So many a second, none of which it has seen before.
    Fixed(f64),
}

pub fn latency(job: Job, workload: &Workload, pace: Pace) -> Result<Sample> {
    let (mut run, payments) = (Run::start(job, workload)?, &workload.payments);
    let (sink, mut found) = (Sink::new(&run.sink)?, Digest::default());
    let mut read = || {
        let message = sink.next(PATIENCE)?.context("records are missing")?;
        found.add(message.payload().unwrap_or_default());
        anyhow::Ok(millis() - message.timestamp().to_millis().unwrap_or_default())
    };
    read()?;
    let start = run.started.elapsed().as_secs_f64();
    let backlog_seconds = (run.finish_half(0)? - run.started).as_secs_f64() - start;
    let (rate, skipped, most) = match pace {
        // With its usual settings a peer may do fewer.
        Pace::Half(tuned) => {
            (tuned.min(workload.half(0).len() as f64 / backlog_seconds) / 2.0, 0, usize::MAX)
        }
        Pace::Fixed(rate) => (rate, workload.half(1).start, workload.half(1).len()),
    };
    workload.half(0).skip(1).try_for_each(|_| read().map(drop))?;

    let count = most.min((rate * payments.events.len() as f64 / EVENTS_FOR_A_SECOND) as usize).max(1);
    let load = || (0..payments.events.len()).cycle().skip(skipped).take(count);
    let sender = Sender::new(&[]);
    let (began, first, source) = (Instant::now(), millis(), &run.source);
    // A record's timestamp is when it was due, so a producer that is held up hides no delay.
    let burst = (rate as usize / 1000).clamp(1, 64);
    let paced = load().enumerate().map(|(index, at)| {
        let due = Duration::from_secs_f64(index as f64 / rate);
        if let Some(early) = index.is_multiple_of(burst).then(|| due.checked_sub(began.elapsed())).flatten() {
            std::thread::sleep(early.max(Duration::from_millis(1)));
        }
        workload.record(source, at).timestamp(first + due.as_millis() as i64)
    });
    let mut delays = std::thread::scope(|threads| {
        threads.spawn(|| sender.send(paced));
        (0..count).map(|_| read()).collect::<Result<Vec<_>>>()
    })?;
    let expected = Digest::of(workload.half(0).chain(load()).map(|at| workload.result(at)));
    ensure!(found == expected && sink.next(Duration::from_millis(200))?.is_none(), "the output is wrong");
    run.end();
    // The first quarter settles the engine into the load.
    let settled = &mut delays[count / 4..];
    let percentile = *settled.select_nth_unstable(settled.len() * 99 / 100).1;
    Ok(vec![(Measure::Start, start), (Measure::Load, rate), (Measure::Latency, percentile as f64)])
}

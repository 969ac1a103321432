//! Shares a large file out among threads, for a job whose records do not depend on one another.
//! Results, dead letters and errors come in the order that one thread would give them.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};

use culvert_plan::Plan;

use super::outputs::Outputs;
use super::{Records, line_record, start_source};
use crate::clock::Now;
use crate::fault::Fault;
use crate::invalid::Invalid;
use crate::shuffle::Frame;
use crate::stage::{Blueprint, Origin, Outgoing, Output, Route, Sink, SourceStage, Stage, Tally};

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_FOR_EACH_THREAD: usize = 2;

/// Without `select` and `explode`, no chunk grows much. Event time would tie a record to those before it.
pub fn can_share(plan: &Plan) -> bool {
    plan.stateful.is_empty()
        && plan.time.is_none()
        && plan.stateless.iter().flatten().all(|step| step.keeps_format())
}

/// Records back to back, each with what is known of it and its end.
struct Packed<T> {
    bytes: Vec<u8>,
    records: Vec<(T, usize)>,
}

impl<T> Packed<T> {
    fn new() -> Packed<T> {
        Packed { bytes: Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 4), records: Vec::new() }
    }

    fn push(&mut self, about: T, record: &[u8]) {
        self.bytes.extend_from_slice(record);
        self.records.push((about, self.bytes.len()));
    }

    fn iter(&self) -> impl Iterator<Item = (&T, &[u8])> {
        self.records
            .iter()
            .scan(0, |start, (about, end)| Some((about, &self.bytes[std::mem::replace(start, *end)..*end])))
    }
}

/// Each with its line.
type Chunk = Packed<i64>;
/// A result, or the dead letter that stands in its place.
type Made = Packed<Option<Box<(Origin, Invalid)>>>;

impl Sink for Made {
    fn send(&mut self, record: Outgoing) -> Result<(), Fault> {
        self.push(None, record.value.unwrap_or_default());
        Ok(())
    }
}

impl Output for Made {
    fn shuffle(&mut self, _: usize, _: usize, _: Frame) -> Result<(), Fault> {
        unreachable!("a job with state is not shared")
    }

    fn dead_letter(&mut self, origin: Origin, why: &Invalid) -> Result<bool, Fault> {
        self.push(Some((origin, why.clone()).into()), &[]);
        Ok(true)
    }
}

type Job = (Chunk, Sender<Result<(Made, Tally), Fault>>);

fn work(mut source: SourceStage, jobs: Receiver<Job>) {
    for (chunk, done) in jobs {
        let (mut made, now) = (Made::new(), Now::read());
        let accepted = chunk
            .iter()
            .try_for_each(|(line, record)| source.accept(&line_record(*line, record, now), &mut made));
        let flushed = accepted.and_then(|()| source.flush(now, &mut made));
        done.send(flushed.map(|()| (made, std::mem::take(&mut source.outbox().tally)))).ok();
    }
}

pub(super) fn feed(
    records: &mut Records,
    blueprint: Blueprint,
    threads: usize,
    outputs: &mut Outputs,
) -> Result<Tally, Fault> {
    std::thread::scope(|scope| {
        let start = |_| {
            let (source, (sender, jobs)) = (start_source(blueprint, None), channel());
            scope.spawn(|| work(source, jobs));
            sender
        };
        let (workers, mut waiting, mut tally) =
            (Vec::from_iter((0..threads).map(start)), VecDeque::new(), Tally::default());
        let mut more = Ok(true);
        for worker in workers.iter().cycle() {
            let mut chunk = Chunk::new();
            while chunk.bytes.len() + size_of_val(&chunk.records[..]) < CHUNK_BYTES
                && matches!(more, Ok(true))
            {
                more = records
                    .advance()
                    .inspect(|more| more.then(|| chunk.push(records.line, records.record())).unwrap_or(()));
            }
            // Huge records go one by one, and to one thread, which keeps the memory that they took.
            let (goes_on, is_huge) = (matches!(more, Ok(true)), chunk.bytes.len() > 2 * CHUNK_BYTES);
            // What came before an unreadable part of the file is still written.
            let kept = if goes_on && !is_huge { threads * CHUNKS_FOR_EACH_THREAD } else { 0 };
            let (worker, (done, result)) = (if is_huge { &workers[0] } else { worker }, channel());
            worker.send((chunk, done)).expect("a thread works until it is dropped");
            waiting.push_back(result);
            for result in waiting.drain(..waiting.len().saturating_sub(kept)) {
                let (made, counted) = result.recv().expect("a thread answers each chunk")?;
                made.iter().try_for_each(|(letter, record)| match letter.as_deref() {
                    None => outputs.send(Outgoing::new(Route::Sink, record, Origin::default())),
                    Some((origin, why)) => outputs.dead_letter(*origin, why).map(drop),
                })?;
                tally.add(counted);
            }
            if !goes_on {
                break;
            }
        }
        more.map(|_| tally)
    })
}

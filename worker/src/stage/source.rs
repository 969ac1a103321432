//! The first stage: it reads the source, runs the stateless steps, and writes to the sink or,
//! before an aggregate, to the shuffle log.

use std::collections::BTreeMap;
use std::time::Instant;

use culvert_masking::Format;
use culvert_plan::Plan;
use culvert_plan::protocol::{Counts, Trouble};
use tokio::sync::watch;

use super::{Bookmark, Fold, Input, Outbox, Outgoing, Output, Record, Request, Route, Stage};
use crate::fault::Fault;
use crate::invalid::Invalid;
use crate::steps::Steps;

struct Partition {
    bookmark: Bookmark,
    /// Why it waits at the record at its bookmark.
    blocked: Option<Invalid>,
}

pub struct SourceStage {
    topics: Vec<String>,
    format: Format,
    steps: Steps,
    newest_steps: watch::Receiver<Steps>,
    fold: Option<Fold>,
    partitions: BTreeMap<Input, Partition>,
    outbox: Outbox,
}

impl SourceStage {
    pub fn new(plan: &Plan, newest_steps: watch::Receiver<Steps>, fold: Option<Fold>) -> SourceStage {
        let steps = newest_steps.borrow().clone();
        SourceStage {
            topics: plan.topics.clone(),
            format: plan.format,
            steps,
            newest_steps,
            fold,
            partitions: BTreeMap::new(),
            outbox: Outbox::default(),
        }
    }
}

/// One record's way through the stage.
struct Passage<'a> {
    format: Format,
    steps: &'a mut Steps,
    fold: Option<&'a mut Fold>,
    counts: &'a mut Counts,
}

impl Passage<'_> {
    /// Nothing is sent or counted for a record that is invalid.
    fn carry(
        mut self,
        record: &Record,
        watermark: &mut Option<i64>,
        out: &mut impl Output,
    ) -> Result<Result<(), Invalid>, Fault> {
        let (text, route) = match self.route(record, watermark) {
            Ok(Some(routed)) => routed,
            other => return Ok(other.map(drop)),
        };
        let outgoing = |value| Outgoing {
            route,
            key: record.key.filter(|_| self.steps.keeps_key),
            value,
            timestamp: record.timestamp,
            origin: record.input.partition,
            rules_header: self.steps.rules_header.as_deref(),
        };
        // A tombstone has nothing to mask.
        let values = || {
            text.into_iter()
                .flat_map(|text| self.steps.results(text))
                .map(|it| Some(it.as_bytes()))
                .chain(text.is_none().then_some(None))
        };
        if !values().all(|value| out.fits(&outgoing(value))) {
            return Ok(Err(Invalid::TooLargeForTopic));
        }
        for value in values() {
            out.send(outgoing(value))?;
            self.counts.written += u64::from(route == Route::Sink);
        }
        self.counts.late += u64::from(route == Route::Late);
        Ok(Ok(()))
    }

    /// Runs the steps, and says where their results go, unless an aggregate has taken them.
    fn route<'r>(
        &mut self,
        record: &Record<'r>,
        watermark: &mut Option<i64>,
    ) -> Result<Option<(Option<&'r str>, Route)>, Invalid> {
        let text = record.value.map(|value| self.format.decode(value)).transpose()?;
        text.map(|text| self.steps.run(text)).transpose()?;
        Ok(match (&mut self.fold, text) {
            (None, _) => Some((text, Route::Sink)),
            (Some(_), None) => None,
            (Some(fold), Some(text)) => {
                let time = fold.read(self.steps, text)?;
                (!fold.count(time, record.timestamp, watermark)).then_some((Some(text), Route::Late))
            }
        })
    }
}

impl Stage for SourceStage {
    fn assign(&mut self, input: Input, bookmark: Bookmark) {
        self.partitions.insert(input, Partition { bookmark, blocked: None });
        self.outbox.requests.push((input, Request::ReadFrom(bookmark.offset)));
        if let Some(fold) = &mut self.fold {
            fold.assign(input);
        }
    }

    fn release(&mut self, input: Input) {
        self.partitions.remove(&input);
        if let Some(fold) = &mut self.fold {
            fold.reset();
        }
    }

    fn accept(&mut self, record: &Record, out: &mut impl Output) -> Result<(), Fault> {
        let partition = self.partitions.get_mut(&record.input);
        let Some(partition) =
            partition.filter(|it| it.blocked.is_none() && it.bookmark.offset <= record.offset)
        else {
            return Ok(());
        };
        let (counts, watermark) = (&mut self.outbox.counts, &mut partition.bookmark.watermark);
        let passage =
            Passage { format: self.format, steps: &mut self.steps, fold: self.fold.as_mut(), counts };
        if let Err(why) = passage.carry(record, watermark, out)? {
            if !out.dead_letter(record.input, record.offset, &why)? {
                partition.bookmark.offset = record.offset;
                partition.blocked = Some(why);
                self.outbox.requests.push((record.input, Request::Pause));
                return Ok(());
            }
            self.outbox.counts.invalid += 1;
        }
        self.outbox.counts.read += 1;
        partition.bookmark.offset = record.offset + 1;
        Ok(())
    }

    fn nothing_before(&mut self, input: Input, offset: i64) {
        if let Some(partition) = self.partitions.get_mut(&input).filter(|it| it.blocked.is_none()) {
            partition.bookmark.offset = partition.bookmark.offset.max(offset);
        }
    }

    fn is_full(&self) -> bool {
        self.fold.as_ref().is_some_and(Fold::is_full)
    }

    fn flush(&mut self, now: Instant, out: &mut impl Output) -> Result<(), Fault> {
        // With no input it has no offset to send, and so could not be fenced.
        let Some(fold) = self.fold.as_mut().filter(|_| !self.partitions.is_empty()) else {
            return Ok(());
        };
        let watermarks =
            self.partitions.iter().filter_map(|(input, it)| Some((*input, it.bookmark.watermark?)));
        fold.flush(watermarks.collect(), now, out)
    }

    fn bookmarks(&self) -> Vec<(Input, Bookmark)> {
        self.partitions.iter().map(|(input, partition)| (*input, partition.bookmark)).collect()
    }

    /// Rules change only here, so that one transaction has one set of them.
    fn committed(&mut self, _now: Instant) -> Result<(), Fault> {
        let newest = self.newest_steps.borrow();
        if newest.rules_generation > self.steps.rules_generation {
            self.steps = newest.clone();
            for (input, partition) in &mut self.partitions {
                if partition.blocked.take().is_some() {
                    self.outbox.requests.push((*input, Request::ReadFrom(partition.bookmark.offset)));
                }
            }
        }
        Ok(())
    }

    fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    fn troubles(&self) -> Vec<Trouble> {
        let blocked = self.partitions.iter().filter_map(|(input, partition)| {
            let message = format!(
                "{} partition {} waits at offset {}: {}; set sink.deadLetterTopic, or change the rules",
                self.topics[input.topic],
                input.partition,
                partition.bookmark.offset,
                partition.blocked.as_ref()?
            );
            Some(Trouble::new("InvalidRecord", message))
        });
        blocked.collect()
    }

    fn rules_generation(&self) -> Option<i64> {
        Some(self.steps.rules_generation)
    }
}

//! The first stage: it reads the source, runs the stateless steps, and writes to the sink or,
//! before an aggregate, to the shuffle log.

use std::collections::BTreeMap;
use std::time::Instant;

use culvert_masking::Format;
use culvert_plan::Plan;
use culvert_plan::protocol::Trouble;
use tokio::sync::watch;

use super::passage::{Passage, Stopped};
use super::{Bookmark, Fold, Input, Outbox, Output, Record, Request, Stage};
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
            format: plan.format.clone(),
            steps,
            newest_steps,
            fold,
            partitions: BTreeMap::new(),
            outbox: Outbox::default(),
        }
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
        self.steps.take_counts().for_each(drop);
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
        let passage = Passage {
            format: &self.format,
            steps: &mut self.steps,
            fold: self.fold.as_mut(),
            watermark,
            counts,
        };
        match passage.carry(record, out) {
            Ok(()) => {}
            Err(Stopped::Fault(fault)) => return Err(fault),
            Err(Stopped::Invalid(why)) if out.dead_letter(record.input, record.offset, &why)? => {
                self.outbox.counts.invalid += 1
            }
            Err(Stopped::Invalid(why)) => {
                partition.bookmark.offset = record.offset;
                partition.blocked = Some(why);
                self.outbox.requests.push((record.input, Request::Pause));
                return Ok(());
            }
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
        self.steps.take_counts().for_each(|counts| counts.add_to(&mut self.outbox.rules));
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

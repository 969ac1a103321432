//! The first stage: it reads the source, gives each record its time, and runs the first steps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use culvert_crds::{SourcePartition, WatermarkStatus};
use culvert_masking::{Format, Rejection};
use culvert_plan::details::Wait;
use culvert_plan::protocol::Trouble;
use culvert_plan::{EventTime, Part, time};

use super::pace::{Lane, Pace};
use super::partition_clock::Reading;
use super::passage::{Item, Passage};
use super::queue::Queue;
use super::rows::KeyReader;
use super::{
    Blueprint, Bookmark, Input, Origin, Outbox, Output, PartitionClock, Record, Request, SURVEY_INTERVAL,
    Stage, Start, Survey,
};
use crate::clock::Now;
use crate::fault::Fault;
use crate::invalid::{Block, Stopped};
use crate::services::Asker;

/// How long a stage stands still for answers. After that, the partitions that need them are paused.
const PATIENCE: Duration = Duration::from_secs(1);
/// How often a paused one is tried again, where no answer has come.
const RETRY_EVERY: Duration = Duration::from_secs(1);

pub struct SourceStage {
    topics: Vec<String>,
    time: Option<EventTime>,
    format: Format,
    key_reader: Option<KeyReader>,
    keeps_keys: bool,
    /// See [`culvert_plan::Plan::masks_source_records`].
    masks_source_records: bool,
    /// Otherwise a [`PartitionClock`] judges them.
    trusts_timestamps: bool,
    dead_letter_setting: &'static str,
    passage: Passage,
    pace: Option<Pace>,
    lanes: BTreeMap<Input, Lane>,
    /// Why a partition waits at the record at its bookmark.
    blocked: BTreeMap<Input, Block>,
    /// Those that are being tried again, each with its offset. They stay reported until they move.
    retried: BTreeMap<Input, (i64, Block)>,
    /// The last record of each that had to wait, and when it was first read. The answers that it has had stay good for it.
    waited: BTreeMap<Input, (i64, Instant)>,
    /// The count of the news then, and when to try again without any.
    last_retry: (u64, Option<Instant>),
    queue: Queue,
    /// The JSON form of the record in hand, and whether it gets the marks of its schema.
    decoded: (String, bool),
    /// A partition has been paused since the last commit. Other workers may be waiting for it in turn.
    has_paused: bool,
    outbox: Outbox,
}

impl SourceStage {
    pub fn new(blueprint: Blueprint) -> SourceStage {
        SourceStage {
            topics: blueprint.plan.topics.clone(),
            time: blueprint.plan.time.clone(),
            format: blueprint.plan.format.clone(),
            key_reader: blueprint.plan.key_columns().map(KeyReader::new),
            keeps_keys: blueprint.plan.tables.as_ref().is_none_or(|tables| tables.keeps_keys),
            masks_source_records: blueprint.plan.masks_source_records(),
            trusts_timestamps: blueprint.plan.time.as_ref().is_some_and(EventTime::is_processing),
            dead_letter_setting: if blueprint.plan.tables.is_some() {
                "culvert.dead-letter-topic"
            } else {
                "sink.deadLetterTopic"
            },
            passage: Passage::new(blueprint, 0),
            pace: Pace::new(blueprint.plan, blueprint.limits.lead),
            lanes: BTreeMap::new(),
            blocked: BTreeMap::new(),
            retried: BTreeMap::new(),
            waited: BTreeMap::new(),
            last_retry: (0, None),
            queue: Queue::default(),
            decoded: (String::new(), blueprint.plan.marks_records()),
            has_paused: false,
            outbox: Outbox::default(),
        }
    }

    fn first_read(&self, record: &Record) -> Instant {
        let earlier = self.waited.get(&record.input).filter(|(offset, _)| *offset == record.offset);
        earlier.map_or(record.read_at.instant, |(_, since)| *since)
    }

    /// Returns what the record's time tells its partition, if it has one.
    fn carry(
        &mut self,
        record: &Record,
        (watermark, clock): (Option<i64>, &PartitionClock),
        is_early: bool,
        out: &mut dyn Output,
    ) -> Result<Option<Reading>, Stopped> {
        if record.is_too_large {
            return Err(Rejection::TooLargeForMemory.into());
        }
        let since = self.first_read(record);
        self.passage.packing.codecs.turn_to(record.input.topic, record.headers);
        let (mut text, frame) = match (record.value, &self.format) {
            (Some(value), Format::Typed(kind)) => {
                let ((codec, frame), (json, is_to_return)) =
                    (self.passage.packing.codecs.of(Part::Value, *kind, value)?, &mut self.decoded);
                json.clear();
                let (steps, format) = (&mut self.passage.steps, &self.format);
                let mask = |json: &str| {
                    steps
                        .try_masks(Part::Value, format, json.to_owned())
                        .filter(|_| self.masks_source_records)
                };
                codec.for_record(&value[frame..], mask)?.decode(&value[frame..], *is_to_return, json)?;
                (Some(json.as_str().into()), &value[..frame])
            }
            (value, format) => (value.map(|value| format.decode(value)).transpose()?, &[][..]),
        };
        if let Some(reader) = self.key_reader.as_mut().filter(|it| text.is_some() || it.planned.has_deletes) {
            let value = text.as_deref().map(|text| (&self.format, text));
            text = Some(reader.merge(record.key, value, &mut self.passage.packing.codecs)?.into());
        }
        let mut item = Item {
            text: text.as_deref(),
            is_deleted: record.value.is_none(),
            frame,
            asker: Some(Asker { since, is_early }),
            key: record.key.filter(|_| self.keeps_keys),
            headers: record.headers,
            timestamp: record.timestamp,
            origin: Origin { step: None, input: record.input, offset: record.offset },
            watermark,
            now: record.read_at.millis,
            ..Item::default()
        };
        let timing = self.time.as_ref().map(|settings| (settings, clock));
        self.passage.carry(&mut item, timing, &mut self.outbox.tally.counts, out)?;
        Ok(self.time.as_ref().zip(item.time).map(|(settings, time)| Reading::of(settings, time, &item)))
    }

    /// For input whose timestamps are the worker's own clock, and so cannot be wrong.
    pub fn trust_timestamps(&mut self) {
        self.trusts_timestamps = true;
    }

    /// Returns false, if it `is_patient`, for a record whose answer is on its way.
    #[inline]
    fn take(&mut self, record: &Record, is_patient: bool, out: &mut dyn Output) -> Result<bool, Fault> {
        let Record { input, offset, .. } = *record;
        let Some(Bookmark { watermark, clock, .. }) =
            self.reads(input).map(|lane| lane.bookmark).filter(|it| it.offset <= offset)
        else {
            return Ok(true);
        };
        let mut is_invalid = false;
        let (next, reading) = match self.carry(record, (watermark, &clock), false, out) {
            Ok(reading) => (offset + 1, reading),
            Err(Stopped::Waits(None)) if is_patient => return Ok(false),
            Err(Stopped::Waits(Some(why))) if !out.can_wait() => {
                return Err(Fault::lasting("RunFailed", why.message));
            }
            Err(Stopped::Invalid(why)) if out.dead_letter(Origin { step: None, input, offset }, &why)? => {
                self.outbox.tally.counts.invalid += 1;
                is_invalid = true;
                (offset + 1, None)
            }
            Err(stopped) => {
                self.waited.insert(input, (offset, self.first_read(record)));
                self.blocked.insert(input, stopped.block()?);
                self.pause_or_read(input);
                (offset, None)
            }
        };
        self.outbox.tally.counts.read += u64::from(next > offset);
        if let Some(lane) = self.lanes.get_mut(&input) {
            lane.move_to(next);
            lane.carried =
                [lane.carried[0] + u64::from(next > offset), lane.carried[1] + u64::from(is_invalid)];
            if let Some((settings, reading)) = self.time.as_ref().zip(reading) {
                let reached = match self.trusts_timestamps {
                    true => Some(reading.watermark),
                    false => lane.bookmark.clock.observe(settings, reading, record.read_at.millis),
                };
                lane.had_record(reached, record.read_at.instant);
            }
        }
        Ok(true)
    }

    fn block(&self, input: &Input) -> Option<&Block> {
        let earlier = self.retried.get(input).map(|(_, block)| block);
        self.blocked
            .get(input)
            .filter(|it| !matches!(it, Block::Waits(None)) || earlier.is_none())
            .or(earlier)
    }

    fn reads(&self, input: Input) -> Option<&Lane> {
        self.lanes.get(&input).filter(|lane| !lane.is_ahead && !self.blocked.contains_key(&input))
    }

    fn pause_or_read(&mut self, input: Input) {
        let request =
            self.reads(input).map_or(Request::Pause, |lane| Request::ReadFrom(lane.bookmark.offset));
        self.outbox.requests.push((input, request));
    }
}

impl Stage for SourceStage {
    fn assign(&mut self, input: Input, start: Start) {
        self.lanes.insert(input, Lane::new(start.bookmark));
        self.pace.iter_mut().for_each(Pace::distrust);
        self.pause_or_read(input);
    }

    fn release(&mut self, input: Input) {
        self.lanes.remove(&input);
        self.blocked.remove(&input);
        self.retried.remove(&input);
        self.pace.iter_mut().for_each(Pace::distrust);
        self.passage.reset();
    }

    fn forget(&mut self) {
        (self.lanes, self.blocked, self.retried, self.queue) = Default::default();
        self.passage.reset();
    }

    fn accept(&mut self, record: &Record, out: &mut dyn Output) -> Result<(), Fault> {
        if self.queue.records.is_empty() {
            if self.take(record, true, out)? {
                return Ok(());
            }
        } else if let Some(&Lane { bookmark, .. }) = self.reads(record.input) {
            self.carry(record, (bookmark.watermark, &bookmark.clock), true, out).ok();
        }
        if self.queue.push(record) { self.settle(out) } else { Ok(()) }
    }

    fn settle(&mut self, out: &mut dyn Output) -> Result<(), Fault> {
        if self.queue.records.is_empty() {
            return Ok(());
        }
        let (news, deadline, mut is_patient) =
            (self.passage.services.news.clone(), Instant::now() + PATIENCE, true);
        for queued in std::mem::take(&mut self.queue).records {
            loop {
                let seen = news.count();
                if queued.with_record(|record| self.take(record, is_patient || !out.can_wait(), out))? {
                    break;
                }
                is_patient =
                    news.wait_past(seen, if out.can_wait() { deadline } else { Instant::now() + PATIENCE });
            }
        }
        Ok(())
    }

    fn nothing_before(&mut self, input: Input, offset: i64) {
        if self.reads(input).is_some() {
            self.lanes.entry(input).and_modify(|lane| lane.move_to(offset));
        }
    }

    fn restore(&mut self, _: Now) -> Result<usize, Fault> {
        Ok(self.lanes.len())
    }

    fn survey_interval(&self) -> Option<Duration> {
        let waits = self.lanes.values().any(|lane| lane.is_ahead);
        self.passage.feeds().then_some(if waits { SURVEY_INTERVAL / 5 } else { SURVEY_INTERVAL })
    }

    fn surveyed(&mut self, survey: &Survey, now: Now) {
        let Some(pace) = &mut self.pace else { return };
        let before = Vec::from_iter(self.lanes.iter().map(|(input, lane)| (*input, lane.is_ahead)));
        pace.observe(survey, &mut self.lanes, now);
        for (input, was_ahead) in before {
            if self.lanes[&input].is_ahead != was_ahead {
                tracing::debug!(
                    topic = self.topics[input.topic],
                    input.partition,
                    paused = !was_ahead,
                    "aligning a partition"
                );
                self.pause_or_read(input);
                self.has_paused |= !was_ahead;
            }
        }
    }

    fn wants_commit(&self) -> bool {
        self.has_paused
    }

    fn flush(&mut self, now: Now, out: &mut dyn Output) -> Result<(), Fault> {
        let progress = self.pace.as_mut().map(|pace| pace.progress(&mut self.lanes, now)).unwrap_or_default();
        let carried = self.lanes.iter_mut().map(|(input, lane)| (*input, std::mem::take(&mut lane.carried)));
        self.outbox.carried = carried.filter(|(_, [records, _])| *records > 0).collect();
        self.passage.flush(progress, now.instant, &mut self.outbox.tally, out)
    }

    fn bookmarks(&self) -> Vec<(Input, Bookmark)> {
        self.lanes.iter().map(|(input, lane)| (*input, lane.bookmark)).collect()
    }

    fn committed(&mut self, now: Now) -> Result<(), Fault> {
        self.has_paused = false;
        self.retried.retain(|input, (offset, _)| self.lanes[input].bookmark.offset == *offset);
        let (has_new_rules, news) = (self.passage.take_new_rules(), self.passage.services.news.count());
        let is_due = Some(now.instant) >= self.last_retry.1;
        let has_news = std::mem::replace(&mut self.last_retry.0, news) != news;
        let may_pass = |_: &Input, block: &mut Block| {
            has_new_rules || matches!(block, Block::Waits(why) if is_due || has_news && why.is_none())
        };
        for (input, block) in Vec::from_iter(self.blocked.extract_if(.., may_pass)) {
            if !matches!(block, Block::Waits(None)) {
                self.retried.insert(input, (self.lanes[&input].bookmark.offset, block));
            }
            self.last_retry.1 = Some(now.instant + RETRY_EVERY);
            self.pause_or_read(input);
        }
        Ok(())
    }

    fn nudge(&mut self, out: &mut dyn Output) -> Result<(), Fault> {
        self.passage.nudge(out)
    }

    fn rules_header(&self) -> Option<Arc<str>> {
        self.passage.steps.rules_header.clone()
    }

    fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    fn troubles(&self) -> Vec<Trouble> {
        let trouble = |(input, lane): (&Input, &Lane)| {
            let (topic, partition, offset) =
                (&self.topics[input.topic], input.partition, lane.bookmark.offset);
            let way_out = &format!("set {}, or change the job or its rules", self.dead_letter_setting);
            self.block(input)?
                .trouble(format_args!("{topic} partition {partition} waits at offset {offset}"), way_out)
        };
        self.lanes.iter().filter_map(trouble).collect()
    }

    fn wait(&self, input: Input) -> Option<Wait> {
        self.block(&input).map(Block::wait).or(self.lanes.get(&input)?.is_ahead.then_some(Wait::Ahead))
    }

    fn watermark(&self) -> Option<WatermarkStatus> {
        let standing = self.pace.as_ref()?.standing?;
        Some(WatermarkStatus {
            time: standing.watermark.map(|millis| time::timestamp(millis).to_string()),
            held_by: standing.held_by.map(|Input { topic, partition }| SourcePartition {
                topic: self.topics[topic].clone(),
                partition,
            }),
            idle_partitions: standing.idle as i32,
        })
    }

    fn rules_generation(&self) -> i64 {
        self.passage.steps.rules_generation
    }
}

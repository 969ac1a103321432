//! The first stage: it reads the source, gives each record its time, and runs the first steps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use culvert_crds::{SourcePartition, WatermarkStatus};
use culvert_plan::details::Wait;
use culvert_plan::protocol::Trouble;
use culvert_plan::{EventTime, time};

use super::pace::{Lane, Pace};
use super::passage::{Item, Passage};
use super::{
    Blueprint, Bookmark, Input, Origin, Outbox, Output, Record, Request, SURVEY_INTERVAL, Stage, Start,
    Survey, event_time,
};
use crate::clock::Now;
use crate::fault::Fault;
use crate::invalid::{Invalid, Stopped};

pub struct SourceStage {
    topics: Vec<String>,
    time: Option<EventTime>,
    passage: Passage,
    pace: Option<Pace>,
    lanes: BTreeMap<Input, Lane>,
    /// Why a partition waits at the record at its bookmark.
    blocked: BTreeMap<Input, Invalid>,
    /// A partition has been paused since the last commit. Other workers may be waiting for it in turn.
    has_paused: bool,
    outbox: Outbox,
}

impl SourceStage {
    pub fn new(blueprint: Blueprint) -> SourceStage {
        SourceStage {
            topics: blueprint.plan.topics.clone(),
            time: blueprint.plan.time.clone(),
            passage: Passage::new(blueprint, 0),
            pace: Pace::new(blueprint.plan, blueprint.limits.lead),
            lanes: BTreeMap::new(),
            blocked: BTreeMap::new(),
            has_paused: false,
            outbox: Outbox::default(),
        }
    }

    /// Returns the watermark that the record gives its partition.
    fn carry(
        &mut self,
        record: &Record,
        watermark: Option<i64>,
        out: &mut dyn Output,
    ) -> Result<Option<i64>, Stopped> {
        let text = record.value.map(|value| self.passage.format.decode(value)).transpose()?;
        let mut item = Item {
            text: text.as_deref(),
            key: record.key,
            headers: record.headers,
            timestamp: record.timestamp,
            origin: Origin { step: None, input: record.input, offset: record.offset },
            watermark,
            now: record.read_at.millis,
            ..Item::default()
        };
        self.passage.carry(&mut item, self.time.as_ref(), &mut self.outbox.tally.counts, out)?;
        Ok(self
            .time
            .as_ref()
            .zip(item.time)
            .map(|(settings, time)| event_time::watermark(settings, time, &item)))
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
        self.pace.iter_mut().for_each(Pace::distrust);
        self.passage.reset();
    }

    fn forget(&mut self) {
        (self.lanes, self.blocked) = Default::default();
        self.passage.reset();
    }

    fn accept(&mut self, record: &Record, out: &mut dyn Output) -> Result<(), Fault> {
        let Record { input, offset, .. } = *record;
        let Some(Bookmark { watermark, .. }) =
            self.reads(input).map(|lane| lane.bookmark).filter(|it| it.offset <= offset)
        else {
            return Ok(());
        };
        let mut is_invalid = false;
        let (next, raised) = match self.carry(record, watermark, out) {
            Ok(raised) => (offset + 1, raised),
            Err(Stopped::Fault(fault)) => return Err(fault),
            Err(Stopped::Invalid(why)) if out.dead_letter(Origin { step: None, input, offset }, &why)? => {
                self.outbox.tally.counts.invalid += 1;
                is_invalid = true;
                (offset + 1, None)
            }
            Err(Stopped::Invalid(why)) => {
                self.blocked.insert(input, why);
                self.pause_or_read(input);
                (offset, None)
            }
        };
        self.outbox.tally.counts.read += u64::from(next > offset);
        if let Some(lane) = self.lanes.get_mut(&input) {
            lane.move_to(next);
            lane.carried =
                [lane.carried[0] + u64::from(next > offset), lane.carried[1] + u64::from(is_invalid)];
            (lane.bookmark.watermark, lane.bookmark.idle, lane.lead) =
                (watermark.max(raised), false, lane.lead + 1);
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

    fn committed(&mut self, _: Now) -> Result<(), Fault> {
        self.has_paused = false;
        if self.passage.take_new_rules() {
            std::mem::take(&mut self.blocked).into_keys().for_each(|input| self.pause_or_read(input));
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
        let trouble = |(input, why): (&Input, &Invalid)| {
            let (topic, partition, offset) =
                (&self.topics[input.topic], input.partition, self.lanes[input].bookmark.offset);
            let way_out = "set sink.deadLetterTopic, or change the job or its rules";
            Trouble::new(
                "InvalidRecord",
                format!("{topic} partition {partition} waits at offset {offset}: {why}; {way_out}"),
            )
        };
        self.blocked.iter().map(trouble).collect()
    }

    fn wait(&self, input: Input) -> Option<Wait> {
        let is_blocked = self.blocked.contains_key(&input).then_some(Wait::InvalidRecord);
        is_blocked.or(self.lanes.get(&input)?.is_ahead.then_some(Wait::Ahead))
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

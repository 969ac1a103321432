//! One record's way through a stage's stateless steps, to the sink or to the next stage. Nothing is
//! sent or counted for one that is invalid.

mod sending;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use culvert_masking::{Format, Rejection};
use culvert_plan::expr::{Columns, Coordinates, Row, Values};
use culvert_plan::memory::RecordBudget;
use culvert_plan::protocol::Counts;
use culvert_plan::{EventTime, SinkTable};
use tokio::sync::watch;

use super::feed::Feed;
use super::output::own_headers;
use super::packing::Packing;
use super::{Blueprint, Header, Origin, Output, PartitionClock, Route, Tally, event_time};
use crate::fault::Fault;
use crate::invalid::{Invalid, Stopped};
use crate::services::{Asker, Services};
use crate::shuffle::{Carried, Frame, LateRecord, Progress};
use crate::steps::{Program, Steps, read};

/// Holds [`Item::frame`] in a shuffle log. No header of Kafka's can have this name.
pub(super) const FRAME_HEADER: &str = "\0frame";

/// A record with all that travels beside it.
#[derive(Default)]
pub(super) struct Item<'a> {
    /// `None` is a tombstone.
    pub text: Option<&'a str>,
    /// What came before the record, and names its schema.
    pub frame: &'a [u8],
    pub key: Option<&'a [u8]>,
    pub headers: &'a [Header<'a>],
    /// From the masks of earlier stages.
    pub rules_header: Option<&'a str>,
    pub timestamp: Option<i64>,
    pub origin: Origin,
    pub time: Option<i64>,
    /// Of its source partition, as it stood before the record. Lateness is decided by it alone.
    pub watermark: Option<i64>,
    pub now: i64,
    /// For a lookup, which only a source record can meet.
    pub asker: Option<Asker>,
    /// In SQL: the row that it makes is to be deleted from the sink.
    pub is_deleted: bool,
}

pub(super) struct Passage {
    stage: usize,
    /// Of the records that come in.
    pub format: Format,
    pub packing: Packing,
    pub services: Services,
    pub steps: Steps,
    program: watch::Receiver<Program>,
    budget: RecordBudget,
    feed: Option<Feed>,
    /// The feed's, then the event time if the source stage has no steps: one pass reads them all.
    columns: Columns,
    /// The event time alone.
    time: Columns,
    /// Whether some aggregate lies ahead, for which a tombstone counts for nothing.
    is_aggregated: bool,
    /// Whether records that it masks return to their schema only in a later stage. One that would not fit must
    /// stop here, where a mended rule can still reach it.
    tries_schema: bool,
    /// Of a job in SQL: the source's topics, and its sink.
    sql: Option<(Arc<[String]>, SinkTable)>,
}

impl Passage {
    pub fn new(blueprint: Blueprint, stage: usize) -> Passage {
        let (plan, feed) = (blueprint.plan, Feed::new(blueprint, stage));
        let steps = blueprint.program.borrow().stages[stage].within(blueprint.limits.record);
        let time = plan.time.as_ref().filter(|_| stage == 0).map_or(&[][..], EventTime::columns);
        let mut packing = Packing::new(plan, stage, blueprint.services);
        // So that the first result does not wait for it.
        packing.prepare().ok();
        Passage {
            stage,
            format: plan.format_at(stage).clone(),
            packing,
            services: blueprint.services.clone(),
            columns: Columns::new(
                feed.iter()
                    .flat_map(|feed| &feed.step.columns)
                    .chain(time.iter().filter(|_| steps.is_empty())),
            ),
            time: Columns::new(time),
            is_aggregated: plan.stateful.iter().any(|step| step.aggregate().is_some()),
            tries_schema: plan.stateless[stage].iter().any(|step| step.mask().is_some())
                && plan.stateful.get(stage).is_some_and(|step| step.aggregate().is_none())
                && !plan.topics_with_source_schema().is_empty(),
            sql: plan.tables.as_ref().map(|tables| (plan.topics.clone().into(), tables.sink.clone())),
            program: blueprint.program.clone(),
            budget: blueprint.limits.record,
            steps,
            feed,
        }
    }

    pub fn feeds(&self) -> bool {
        self.feed.is_some()
    }

    /// With `timing`, it first gives the item its time. An item that is early only starts its lookups.
    pub fn carry(
        &mut self,
        item: &mut Item,
        timing: Option<(&EventTime, &PartitionClock)>,
        counts: &mut Counts,
        out: &mut dyn Output,
    ) -> Result<(), Stopped> {
        if self.stage > 0 {
            self.packing.codecs.turn_to(item.origin.input.topic, item.headers);
        }
        let Some(text) = item.text else {
            match self.feed {
                // In SQL it is no row.
                _ if self.sql.is_some() || item.asker.is_some_and(|asker| asker.is_early) => {}
                None => {
                    let key = self.key(item, Route::Sink)?;
                    counts.written += self.send((item, key), Route::Sink, || [None].into_iter(), out)?;
                }
                Some(_) if self.is_aggregated => {}
                Some(_) => return Err(Invalid::Tombstone.into()),
            }
            return Ok(());
        };
        if self.stage == 0 && text.len() > self.budget.text {
            return Err(Rejection::TooLargeForMemory.into());
        }
        let (mut values, is_direct) = (Values::new(), self.steps.is_empty() && self.feeds());
        if is_direct {
            read(&mut self.columns, &self.format, text, &mut values)?;
        }
        let topics = self.sql.as_ref().map(|(topics, _)| topics.clone());
        let coordinates = topics.as_ref().map(|topics| coordinates(topics, item));
        let row = Row { now: item.now, coordinates: coordinates.as_ref(), ..Row::default() };
        if let Some((timing, clock)) = timing {
            let count = timing.columns().len();
            if !is_direct && count > 0 {
                read(&mut self.time, &self.format, text, &mut values)?;
            }
            let time =
                event_time::read(timing, &Row { values: &values[values.len() - count..], ..row }, item)?;
            item.time = Some(time);
            item.watermark = item.watermark.max(clock.pending_for(timing, time, item));
        }
        let row = Row { values: &values, time: item.time, watermark: item.watermark, ..row };
        if !self.steps.is_empty() {
            self.steps.run(&self.format, text, &row, (&self.services.lookups, item.asker))?;
        }
        if item.asker.is_some_and(|asker| asker.is_early) {
            return Ok(());
        }
        if self.tries_schema {
            self.packing.encode(Route::Late(self.stage), (&mut self.steps, text), item.frame)?;
        }
        let if_late = match self.feed.as_ref().is_some_and(|feed| feed.needs_open_session(item)) {
            true => self.as_late_records(item, text, out)?,
            false => Vec::new(),
        };
        if let Some(route) = self.give_to_feed(item, text, &row, if_late, out)? {
            let sent = self.send_results(item, text, route, out)?;
            if route == Route::Sink { counts.written += sent } else { counts.late += sent.min(1) }
        }
        self.steps.count();
        Ok(())
    }

    /// Returns where the results go if the feed does not take them. Without steps, `row` has the feed's values.
    #[inline(always)]
    fn give_to_feed(
        &mut self,
        item: &Item,
        text: &str,
        row: &Row,
        if_late: Vec<LateRecord>,
        out: &mut dyn Output,
    ) -> Result<Option<Route>, Stopped> {
        let Passage {
            feed: Some(feed),
            steps,
            packing: Packing { format: made_format, codecs, .. },
            columns,
            ..
        } = self
        else {
            return Ok(Some(Route::Sink));
        };
        let key = feed.step.aggregate().is_none().then(|| steps.key(item.key, codecs)).transpose()?;
        let mut read_into = |feed: &mut Feed, result| {
            if steps.is_empty() {
                return feed.read(row);
            }
            let mut values = Values::new();
            read(columns, made_format, result, &mut values)?;
            feed.read(&Row { values: &values, ..*row })
        };
        let (only, mut if_late) = (steps.only_result(text), if_late.into_iter());
        let late = Ok(Some(Route::Late(feed.index)));
        if let Some(result) = only.filter(|_| feed.step.aggregate().is_some()) {
            read_into(feed, result)?;
            return if feed.is_late(item) {
                late
            } else {
                Ok(feed.fold(item, true, if_late.next(), out).map(|()| None)?)
            };
        }
        let mut envelope = key.map(|key| envelope(steps, item, key));
        for result in steps.results(text) {
            read_into(feed, result)?;
            if envelope.as_ref().is_some_and(|envelope| !feed.can_relay(envelope, result, out)) {
                return Err(Invalid::TooLargeForTopic.into());
            }
        }
        if feed.is_late(item) {
            return late;
        }
        // Several are read again, as there can be too many to hold.
        for (index, result) in steps.results(text).enumerate() {
            if only.is_none() {
                read_into(feed, result)?;
            }
            match if only.is_none() { envelope.clone() } else { envelope.take() } {
                Some(envelope) => feed.relay(envelope, result, out)?,
                None => feed.fold(item, index == 0, if_late.next(), out)?,
            }
        }
        Ok(None)
    }

    pub fn flush(
        &mut self,
        progress: Progress,
        now: Instant,
        tally: &mut Tally,
        out: &mut dyn Output,
    ) -> Result<(), Fault> {
        self.packing.codecs.clear();
        self.steps.take_counts().for_each(|counts| counts.add_to(&mut tally.rules));
        self.steps.take_trial_counts().for_each(|counts| tally.trial.add(&counts));
        tally.relayed += self.feed.as_mut().map_or(Ok(0), |feed| feed.flush(progress, now, out))?;
        Ok(())
    }

    pub fn nudge(&self, out: &mut dyn Output) -> Result<(), Fault> {
        self.feed.iter().try_for_each(|feed| {
            (0..feed.shards()).try_for_each(|shard| out.shuffle(feed.index, shard, Frame::default()))
        })
    }

    /// Drops whatever was not flushed.
    pub fn reset(&mut self) {
        self.steps.take_counts().for_each(drop);
        self.feed.iter_mut().for_each(Feed::reset);
    }

    /// Only after a commit, so that one transaction has one set of rules. Returns whether there were new ones.
    pub fn take_new_rules(&mut self) -> bool {
        let newest = &self.program.borrow().stages[self.stage];
        let is_new = newest.rules_generation > self.steps.rules_generation
            || (&newest.trial, &newest.rules_header) != (&self.steps.trial, &self.steps.rules_header);
        is_new.then(|| self.steps = newest.within(self.budget)).is_some()
    }
}

fn coordinates<'a>(topics: &'a [String], item: &Item) -> Coordinates<'a> {
    let Item { origin: Origin { input, offset, .. }, timestamp, is_deleted, .. } = *item;
    let topic = topics.get(input.topic).map_or("", String::as_str);
    Coordinates { topic, partition: input.partition, offset, timestamp, is_deleted }
}

fn rules_header<'a>(steps: &'a Steps, item: &Item<'a>) -> Option<Cow<'a, str>> {
    match (item.rules_header, steps.rules_header.as_deref()) {
        (Some(earlier), Some(own)) => Some(format!("{earlier},{own}").into()),
        (earlier, own) => earlier.or(own).map(Cow::from),
    }
}

/// All that travels beside the results of a record.
fn envelope(steps: &Steps, item: &Item, key: Option<Cow<[u8]>>) -> Carried {
    let frame = (!item.frame.is_empty()).then_some((FRAME_HEADER, Some(item.frame)));
    Carried {
        by: String::new(),
        text: String::new(),
        key: key.map(Cow::into_owned),
        headers: own_headers(item.headers.iter().chain(&frame)),
        rules_header: rules_header(steps, item).map(Cow::into_owned),
        timestamp: item.timestamp,
        origin: item.origin,
        time: item.time.unwrap_or_default(),
        watermark: item.watermark,
    }
}

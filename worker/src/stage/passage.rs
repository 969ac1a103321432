//! One record's way through a stage's stateless steps, to the sink or to the next stage. Nothing is
//! sent or counted for one that is invalid.

use std::borrow::Cow;
use std::time::Instant;

use culvert_masking::Format;
use culvert_plan::EventTime;
use culvert_plan::expr::{Column, Row, Value, Values, read_columns};
use culvert_plan::protocol::Counts;
use smallvec::SmallVec;
use tokio::sync::watch;

use super::feed::Feed;
use super::{Blueprint, Header, Origin, Outgoing, Output, Route, Tally, event_time};
use crate::fault::Fault;
use crate::invalid::{Invalid, Stopped};
use crate::shuffle::{Carried, Progress};
use crate::steps::{Program, Steps};

/// A record with all that travels beside it.
#[derive(Default)]
pub(super) struct Item<'a> {
    /// `None` is a tombstone.
    pub text: Option<&'a str>,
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
}

pub(super) struct Passage {
    stage: usize,
    /// Of the records that come in, and of those that the steps make.
    pub format: Format,
    made_format: Format,
    pub steps: Steps,
    program: watch::Receiver<Program>,
    feed: Option<Feed>,
    /// The feed's, then the event time if the source stage has no steps: one pass reads them all.
    columns: Vec<Column>,
    /// Whether some aggregate lies ahead, for which a tombstone counts for nothing.
    is_aggregated: bool,
}

impl Passage {
    pub fn new(blueprint: Blueprint, stage: usize) -> Passage {
        let (plan, feed) = (blueprint.plan, Feed::new(blueprint, stage));
        let steps = blueprint.program.borrow().0[stage].clone();
        let time = plan.time.as_ref().and_then(EventTime::column).filter(|_| stage == 0 && steps.is_empty());
        let format = plan.format_at(stage).clone();
        Passage {
            stage,
            made_format: if plan.stateless[stage].iter().all(|step| step.keeps_format()) {
                format.clone()
            } else {
                Format::Json
            },
            format,
            columns: feed.iter().flat_map(|feed| &feed.step.columns).chain(time).cloned().collect(),
            is_aggregated: plan.stateful.iter().any(|step| step.aggregate().is_some()),
            program: blueprint.program.clone(),
            steps,
            feed,
        }
    }

    pub fn feeds(&self) -> bool {
        self.feed.is_some()
    }

    /// With `timing`, it first gives the item its time.
    pub fn carry(
        &mut self,
        item: &mut Item,
        timing: Option<&EventTime>,
        counts: &mut Counts,
        out: &mut dyn Output,
    ) -> Result<(), Stopped> {
        let Some(text) = item.text else {
            match self.feed {
                None => counts.written += self.send(item, Route::Sink, &[None], out)?,
                Some(_) if self.is_aggregated => {}
                Some(_) => return Err(Invalid::Tombstone.into()),
            }
            return Ok(());
        };
        let mut values = self
            .steps
            .is_empty()
            .then_some(&self.columns)
            .filter(|_| self.feeds())
            .map(|it| read(&self.format, text, it))
            .transpose()?;
        if let Some(timing) = timing {
            let field = match (timing.column(), &mut values) {
                (None, _) => None,
                (Some(_), Some(values)) => values.pop(),
                (Some(column), None) => read(&self.format, text, std::slice::from_ref(column))?.pop(),
            };
            item.time = Some(event_time::read(timing, &field.unwrap_or(Value::Null), item)?);
        }
        let row = Row { values: &[], time: item.time, watermark: item.watermark, now: item.now };
        self.steps.run(&self.format, text, row)?;
        if let Some(feed) = &mut self.feed {
            feed.begin_record();
            match &values {
                Some(values) => feed.read(&Row { values, ..row })?,
                None => {
                    for result in self.steps.results(text) {
                        feed.read(&Row { values: &read(&self.made_format, result, &self.columns)?, ..row })?;
                    }
                }
            }
        }
        self.hand_on(item, text, counts, out)?;
        self.steps.count();
        Ok(())
    }

    fn hand_on(
        &mut self,
        item: &Item,
        text: &str,
        counts: &mut Counts,
        out: &mut dyn Output,
    ) -> Result<(), Stopped> {
        let route = match &mut self.feed {
            None => Route::Sink,
            Some(feed) if feed.step.aggregate().is_none() => {
                let records = self.steps.results(text).map(|result| carried(&self.steps, item, result));
                return feed.relay(records.collect(), out);
            }
            Some(feed) => match feed.fold(item.time.unwrap_or_default(), item.watermark, out)? {
                true => return Ok(()),
                false => Route::Late(feed.index),
            },
        };
        let mut values = SmallVec::<[_; 1]>::new();
        for result in self.steps.results(text) {
            values.push(Some(self.made_format.encode(result)?));
        }
        let sent = self.send(item, route, &values, out)?;
        if route == Route::Sink {
            counts.written += sent
        } else {
            counts.late += sent.min(1)
        }
        Ok(())
    }

    fn send(
        &self,
        item: &Item,
        route: Route,
        values: &[Option<Cow<[u8]>>],
        out: &mut dyn Output,
    ) -> Result<u64, Stopped> {
        let (key, rules_header) = (self.steps.key(item.key), rules_header(&self.steps, item));
        let outgoing = || {
            values.iter().map(|value| Outgoing {
                route,
                key: key.as_deref(),
                value: value.as_deref(),
                timestamp: item.timestamp,
                origin: item.origin,
                headers: item.headers,
                rules_header: rules_header.as_deref(),
            })
        };
        if !outgoing().all(|record| out.fits(&record)) {
            return Err(Invalid::TooLargeForTopic.into());
        }
        outgoing().try_for_each(|record| out.send(record))?;
        Ok(values.len() as u64)
    }

    pub fn flush(
        &mut self,
        progress: Progress,
        now: Instant,
        tally: &mut Tally,
        out: &mut dyn Output,
    ) -> Result<(), Fault> {
        self.steps.take_counts().for_each(|counts| counts.add_to(&mut tally.rules));
        self.feed.as_mut().map_or(Ok(()), |feed| feed.flush(progress, now, out))
    }

    /// Drops whatever was not flushed.
    pub fn reset(&mut self) {
        self.steps.take_counts().for_each(drop);
        self.feed.iter_mut().for_each(Feed::reset);
    }

    /// Only after a commit, so that one transaction has one set of rules. Returns whether there were new ones.
    pub fn take_new_rules(&mut self) -> bool {
        let newest = &self.program.borrow().0[self.stage];
        (newest.rules_generation > self.steps.rules_generation).then(|| self.steps = newest.clone()).is_some()
    }
}

fn read<'a>(format: &Format, record: &'a str, columns: &[Column]) -> Result<Values<'a>, Invalid> {
    read_columns(format, record, columns)?.ok_or(Invalid::NotAnObject)
}

fn rules_header<'a>(steps: &'a Steps, item: &Item<'a>) -> Option<Cow<'a, str>> {
    match (item.rules_header, steps.rules_header.as_deref()) {
        (Some(earlier), Some(own)) => Some(format!("{earlier},{own}").into()),
        (earlier, own) => earlier.or(own).map(Cow::from),
    }
}

fn carried(steps: &Steps, item: &Item, text: &str) -> Carried {
    Carried {
        by: String::new(),
        text: text.to_owned(),
        key: steps.key(item.key).map(Cow::into_owned),
        headers: item
            .headers
            .iter()
            .map(|(name, value)| ((*name).to_owned(), value.map(<[u8]>::to_vec)))
            .collect(),
        rules_header: rules_header(steps, item).map(Cow::into_owned),
        timestamp: item.timestamp,
        origin: item.origin,
        time: item.time.unwrap_or_default(),
        watermark: item.watermark,
    }
}

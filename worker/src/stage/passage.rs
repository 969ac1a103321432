//! One record's way through the source stage. Nothing is sent or counted for one that is invalid.

use std::borrow::Cow;

use culvert_masking::Format;
use culvert_plan::protocol::Counts;
use smallvec::SmallVec;

use super::{Fold, Outgoing, Output, Record, Route};
use crate::fault::Fault;
use crate::invalid::Invalid;
use crate::steps::Steps;

pub(super) enum Stopped {
    Invalid(Invalid),
    Fault(Fault),
}

impl<T: Into<Invalid>> From<T> for Stopped {
    fn from(why: T) -> Stopped {
        Stopped::Invalid(why.into())
    }
}

pub(super) struct Passage<'a> {
    pub format: &'a Format,
    pub steps: &'a mut Steps,
    pub fold: Option<&'a mut Fold>,
    /// Of the record's partition.
    pub watermark: &'a mut Option<i64>,
    pub counts: &'a mut Counts,
}

impl Passage<'_> {
    pub fn carry(mut self, record: &Record, out: &mut impl Output) -> Result<(), Stopped> {
        let Some(value) = record.value else {
            // A tombstone has nothing to mask, and nothing to add to a total.
            self.counts.written +=
                if self.fold.is_some() { 0 } else { self.send(record, Route::Sink, &[None], out)? };
            return Ok(());
        };
        let text = self.format.decode(value)?;
        self.steps.run(self.format, &text)?;
        let route = match &mut self.fold {
            None => Some(Route::Sink),
            Some(fold) => {
                let time = fold.read(self.steps, &text)?;
                (!fold.count(time, record.timestamp, self.watermark)).then_some(Route::Late)
            }
        };
        if let Some(route) = route {
            let (format, mut values) = (self.steps.format(self.format), SmallVec::<[_; 1]>::new());
            for result in self.steps.results(&text) {
                values.push(Some(format.encode(result)?));
            }
            let sent = self.send(record, route, &values, out)?;
            if route == Route::Sink { self.counts.written += sent } else { self.counts.late += 1 }
        }
        self.steps.count();
        Ok(())
    }

    fn send(
        &self,
        record: &Record,
        route: Route,
        values: &[Option<Cow<[u8]>>],
        out: &mut impl Output,
    ) -> Result<u64, Stopped> {
        let key = self.steps.key(record.key);
        let outgoing = || {
            values.iter().map(|value| Outgoing {
                route,
                key: key.as_deref(),
                value: value.as_deref(),
                timestamp: record.timestamp,
                origin: record.input.partition,
                headers: record.headers,
                rules_header: self.steps.rules_header.as_deref(),
            })
        };
        if !outgoing().all(|record| out.fits(&record)) {
            return Err(Invalid::TooLargeForTopic.into());
        }
        outgoing().try_for_each(|record| out.send(record)).map_err(Stopped::Fault)?;
        Ok(values.len() as u64)
    }
}

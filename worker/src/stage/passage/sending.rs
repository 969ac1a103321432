//! Sends what the steps have made of a record to the sink, or to a late topic.

use std::borrow::Cow;

use super::{Item, Passage, rules_header};
use crate::fault::Fault;
use crate::invalid::Stopped;
use crate::shuffle::LateRecord;
use crate::stage::output::own_headers;
use crate::stage::{Outgoing, Output, Route, Sink, rows};

impl Passage {
    /// Returns how many there were.
    #[inline(always)]
    pub(super) fn send_results(
        &mut self,
        item: &Item,
        text: &str,
        route: Route,
        out: &mut dyn Sink,
    ) -> Result<u64, Stopped> {
        if self.sql.is_some() && route == Route::Sink {
            return self.send_rows(item, text, out);
        }
        let item = (item, self.key(item, route)?);
        let is_encoded = self.packing.encode(route, (&mut self.steps, text), item.0.frame)?;
        match self.steps.only_result(text) {
            _ if is_encoded => self.send(item, route, || self.packing.encoded(), out),
            Some(result) => {
                let encoded = self.packing.format.encode(result)?;
                self.send(item, route, || [Some(&*encoded)].into_iter(), out)
            }
            // Only JSON gives several results, and it needs no encoding.
            None => self.send(item, route, || self.steps.results(text).map(|it| Some(it.as_bytes())), out),
        }
    }

    /// What the late topic would get for each result. Where that cannot be had there are none, as the record
    /// may yet join a session.
    #[cold]
    pub(super) fn as_late_records(
        &mut self,
        item: &Item,
        text: &str,
        out: &dyn Output,
    ) -> Result<Vec<LateRecord>, Stopped> {
        let mut gathered = LateRecords(Vec::new());
        if out.keeps_late(self.stage) {
            match self.send_results(item, text, Route::Late(self.stage), &mut gathered) {
                Err(Stopped::Invalid(_)) => return Ok(Vec::new()),
                outcome => outcome?,
            };
        }
        // The other half is for its group and totals.
        let fits = gathered.0.iter().all(|record| record.weight() <= out.frame_room() / 2);
        Ok(if fits { gathered.0 } else { Vec::new() })
    }

    fn send_rows(&mut self, item: &Item, text: &str, out: &mut dyn Sink) -> Result<u64, Stopped> {
        let Some((_, table)) = &self.sql else { return Ok(0) };
        self.packing.prepare()?;
        // That of an aggregate's result has columns that the query may not select.
        let key = self.steps.key(item.key.filter(|_| !self.is_aggregated), &mut self.packing.codecs)?;
        let rows =
            self.steps.results(text).map(|row| rows::encode(table, row, item.is_deleted, &self.packing));
        let (rows, rules_header) = (rows.collect::<Result<Vec<_>, _>>()?, rules_header(&self.steps, item));
        let outgoing = || {
            rows.iter().map(|row| Outgoing {
                key: if table.key.is_some() { row.key.as_deref() } else { key.as_deref() },
                value: row.value.as_deref(),
                timestamp: row.timestamp.or(item.timestamp),
                rules_header: rules_header.as_deref(),
                ..Outgoing::new(Route::Sink, &[], item.origin)
            })
        };
        send_all(outgoing, out)
    }

    #[inline(always)]
    pub(super) fn key<'a>(
        &mut self,
        item: &Item<'a>,
        route: Route,
    ) -> Result<Option<Cow<'a, [u8]>>, Stopped> {
        self.packing.prepare()?;
        if item.key.is_none() {
            return Ok(None);
        }
        let key = self.steps.key(item.key, &mut self.packing.codecs)?;
        self.packing.key(route, key)
    }

    #[inline(always)]
    pub(super) fn send<'a, I: Iterator<Item = Option<&'a [u8]>>>(
        &self,
        (item, key): (&Item, Option<Cow<[u8]>>),
        route: Route,
        values: impl Fn() -> I,
        out: &mut dyn Sink,
    ) -> Result<u64, Stopped> {
        let rules_header = rules_header(&self.steps, item);
        let headers = self.packing.headers(route, item.headers, [item.text.is_some(), key.is_some()]);
        let outgoing = || {
            values().map(|value| Outgoing {
                route,
                key: key.as_deref(),
                value,
                timestamp: item.timestamp,
                origin: item.origin,
                headers: &headers,
                rules_header: rules_header.as_deref(),
            })
        };
        send_all(outgoing, out)
    }
}

struct LateRecords(Vec<LateRecord>);

impl Sink for LateRecords {
    fn send(&mut self, record: Outgoing) -> Result<(), Fault> {
        self.0.push(LateRecord {
            key: record.key.map(<[u8]>::to_vec),
            value: record.value.unwrap_or_default().to_vec(),
            headers: own_headers(record.headers),
            rules_header: record.rules_header.map(str::to_owned),
            timestamp: record.timestamp,
            origin: record.origin,
        });
        Ok(())
    }
}

/// All or none.
#[inline(always)]
fn send_all<'a, I: Iterator<Item = Outgoing<'a>>>(
    records: impl Fn() -> I,
    out: &mut dyn Sink,
) -> Result<u64, Stopped> {
    records().try_for_each(|record| out.check(&record))?;
    Ok(records().try_fold(0, |sent, record| out.send(record).map(|()| sent + 1))?)
}

//! Sends what the steps have made of a record to the sink, or to a late topic.

use std::borrow::Cow;

use super::{Item, Passage, rules_header};
use crate::invalid::{Invalid, Stopped};
use crate::stage::{Outgoing, Output, Route, rows};

impl Passage {
    /// Returns how many there were.
    #[inline(always)]
    pub(super) fn send_results(
        &mut self,
        item: &Item,
        text: &str,
        route: Route,
        out: &mut dyn Output,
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

    fn send_rows(&mut self, item: &Item, text: &str, out: &mut dyn Output) -> Result<u64, Stopped> {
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

    #[inline]
    pub(super) fn key<'a>(
        &mut self,
        item: &Item<'a>,
        route: Route,
    ) -> Result<Option<Cow<'a, [u8]>>, Stopped> {
        self.packing.prepare()?;
        let key = self.steps.key(item.key, &mut self.packing.codecs)?;
        self.packing.key(route, key)
    }

    pub(super) fn send<'a, I: Iterator<Item = Option<&'a [u8]>>>(
        &self,
        (item, key): (&Item, Option<Cow<[u8]>>),
        route: Route,
        values: impl Fn() -> I,
        out: &mut dyn Output,
    ) -> Result<u64, Stopped> {
        let rules_header = rules_header(&self.steps, item);
        let outgoing = || {
            values().map(|value| Outgoing {
                route,
                key: key.as_deref(),
                value,
                timestamp: item.timestamp,
                origin: item.origin,
                headers: item.headers,
                rules_header: rules_header.as_deref(),
            })
        };
        send_all(outgoing, out)
    }
}

/// All or none.
#[inline(always)]
fn send_all<'a, I: Iterator<Item = Outgoing<'a>>>(
    records: impl Fn() -> I,
    out: &mut dyn Output,
) -> Result<u64, Stopped> {
    if !records().all(|record| out.fits(&record)) {
        return Err(Invalid::TooLargeForTopic.into());
    }
    Ok(records().try_fold(0, |sent, record| out.send(record).map(|()| sent + 1))?)
}

//! Source records that wait, in order, behind one whose schema or row is on its way.

use std::collections::VecDeque;

use super::output::{borrow_headers, own_headers};
use super::{Input, OwnedHeaders, Record};
use crate::clock::Now;

/// So many are looked at ahead, so that their queries run together.
const MOST_RECORDS: usize = 1000;
const MOST_BYTES: usize = 4 << 20;

pub(super) struct Queued {
    input: Input,
    offset: i64,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    timestamp: Option<i64>,
    headers: OwnedHeaders,
    is_too_large: bool,
    read_at: Now,
}

impl Queued {
    pub fn with_record<T>(&self, work: impl FnOnce(&Record) -> T) -> T {
        let Queued { input, offset, timestamp, is_too_large, read_at, .. } = *self;
        let headers = &borrow_headers(&self.headers);
        work(&Record {
            input,
            offset,
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            timestamp,
            headers,
            is_too_large,
            read_at,
        })
    }
}

#[derive(Default)]
pub(super) struct Queue {
    pub records: VecDeque<Queued>,
    bytes: usize,
}

impl Queue {
    /// Returns whether it is full.
    pub fn push(&mut self, record: &Record) -> bool {
        let Record { input, offset, timestamp, is_too_large, read_at, .. } = *record;
        let (key, value) = (record.key.map(<[u8]>::to_vec), record.value.map(<[u8]>::to_vec));
        let headers = own_headers(record.headers);
        self.bytes += [&key, &value]
            .into_iter()
            .chain(headers.iter().map(|(_, value)| value))
            .flatten()
            .map(Vec::len)
            .sum::<usize>();
        self.records.push_back(Queued {
            input,
            offset,
            key,
            value,
            timestamp,
            headers,
            is_too_large,
            read_at,
        });
        self.records.len() >= MOST_RECORDS || self.bytes >= MOST_BYTES
    }
}

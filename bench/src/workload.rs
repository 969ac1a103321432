//! The events of a run, and what it must make of them.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;
use culvert_e2e::{Manifest, Payments};
use rdkafka::producer::BaseRecord;
use tempfile::TempDir;

use crate::engine::Example;

/// Tells one multiset of records from another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    pub count: usize,
    sum: u128,
}

impl Digest {
    pub fn of(records: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Digest {
        let mut digest = Digest::default();
        records.into_iter().for_each(|record| digest.add(record.as_ref()));
        digest
    }

    pub fn add(&mut self, record: &[u8]) {
        self.count += 1;
        self.sum = self.sum.wrapping_add(xxhash_rust::xxh3::xxh3_128(record));
    }
}

/// On Kafka, the first half warms an engine up and the second is measured. A file holds the first.
pub struct Workload {
    pub payments: Payments,
    pub recast: Option<Recast>,
    /// Of the first half, and of both.
    masked: [Digest; 2],
    closed: [Digest; 2],
    all_windows: Digest,
    folder: TempDir,
}

/// What a run on Kafka has in place of the events and their masked form, and the job for it.
pub struct Recast {
    pub events: Vec<Vec<u8>>,
    pub results: Vec<Vec<u8>>,
    pub edit: Box<dyn Fn(&mut Manifest) + Sync>,
}

impl Workload {
    pub fn new(payments: Payments) -> Result<Workload> {
        let (half, folder) = (payments.events.len() / 2, TempDir::new()?);
        fs::write(folder.path().join("events"), payments.events[..half].join("\n") + "\n")?;
        Ok(Workload {
            masked: [half, 2 * half].map(|count| Digest::of(&payments.masked[..count])),
            closed: [half, 2 * half].map(|count| Digest::of(payments.windows_closed_by(count))),
            all_windows: Digest::of(payments.windows_of(half, i64::MAX)),
            payments,
            recast: None,
            folder,
        })
    }

    pub fn record<'a>(&'a self, topic: &'a str, at: usize) -> BaseRecord<'a, str, [u8]> {
        let BaseRecord { key, payload, .. } = self.payments.record(topic, at);
        BaseRecord {
            key,
            payload: self.recast.as_ref().map(|it| &it.events[at][..]).or(payload.map(str::as_bytes)),
            ..BaseRecord::to(topic)
        }
    }

    /// Of masking.
    pub fn result(&self, at: usize) -> &[u8] {
        self.recast.as_ref().map_or(self.payments.masked[at].as_bytes(), |it| &it.results[at])
    }

    pub fn half(&self, index: usize) -> Range<usize> {
        let half = self.payments.events.len() / 2;
        index * half..(index + 1) * half
    }

    pub fn bytes_for_each(&self) -> f64 {
        let all = 0..self.payments.events.len();
        all.clone().flat_map(|at| self.record("", at).payload).map(<[u8]>::len).sum::<usize>() as f64
            / all.len() as f64
    }

    pub fn file(&self) -> PathBuf {
        self.folder.path().join("events")
    }

    pub fn of_file(&self, example: Example) -> Digest {
        if example == Example::Masking { self.masked[0] } else { self.all_windows }
    }

    pub fn after_half(&self, index: usize, example: Example) -> Digest {
        match (&self.recast, example) {
            (Some(recast), _) => Digest::of(&recast.results[..self.half(index).end]),
            (None, Example::Masking) => self.masked[index],
            (None, Example::Windows) => self.closed[index],
        }
    }
}

#[test]
fn a_digest_notices_a_changed_or_repeated_record_but_not_the_order() {
    assert_eq!(Digest::of(["a", "b", "c"]), Digest::of(["c", "a", "b"]));
    assert_ne!(Digest::of(["a", "b", "c"]), Digest::of(["a", "b", "d"]));
    assert_ne!(Digest::of(["a", "a", "c"]), Digest::of(["b", "b", "c"]));
}

//! Kafka's logs and transactions.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use crate::stage::{Bookmark, Input};

pub const TRANSACTION_TIMEOUT: i64 = 10_000;

/// A partition of the topics that a stage reads.
pub type Place = (usize, Input);
/// Shared with the disks, which check themselves against it.
pub type Offsets = Arc<Mutex<BTreeMap<Place, Bookmark>>>;

#[derive(Clone)]
pub struct Entry {
    /// `None` is a tombstone, or else a transaction's marker.
    pub value: Option<Rc<[u8]>>,
    pub is_marker: bool,
    pub timestamp: i64,
    pub transaction: Option<usize>,
}

#[derive(Default)]
pub struct Log {
    pub entries: Vec<Entry>,
    pub first: i64,
}

/// What readers of the job's output see.
#[derive(Default)]
pub struct Written {
    pub sink: Vec<String>,
    pub late: Vec<String>,
    /// A source record's partition and offset, or nothing for a result.
    pub dead: Vec<Option<(Input, i64)>>,
}

#[derive(Default)]
pub struct Transaction {
    pub outcome: Option<bool>,
    began: i64,
    pub written: Written,
    pub offsets: Vec<(Place, Bookmark)>,
    touched: Vec<Place>,
}

#[derive(Default)]
pub struct Broker {
    pub now: i64,
    pub logs: BTreeMap<Place, Log>,
    pub transactions: Vec<Transaction>,
    open: Vec<usize>,
    /// For each transactional id: its epoch, and its last transaction.
    pub producers: BTreeMap<(usize, usize), (u64, Option<usize>)>,
    pub offsets: Offsets,
    pub written: Written,
    /// A partition that cannot be read or looked at, and until when.
    pub offline: Option<(Place, i64)>,
}

impl Broker {
    pub fn has_leader(&self, place: Place) -> bool {
        self.offline.is_none_or(|(offline, until)| offline != place || until <= self.now)
    }

    /// Sends a committed record of a shuffle log to it again, if the one at `offset` is one.
    pub fn repeat(&mut self, place: Place, offset: i64) -> bool {
        let record = self.read(place, offset).filter(|(_, is_record)| *is_record);
        record.map(|(entry, _)| self.append(place, entry.value.as_deref(), None)).is_some()
    }

    pub fn inputs(&self, stage: usize) -> Vec<Input> {
        self.logs.keys().filter(|place| place.0 == stage).map(|place| place.1).collect()
    }

    /// Empty ones, in place of any that there are.
    pub fn new_shuffle_logs(&mut self, steps: usize, shards: u32) {
        Vec::from_iter(self.producers.keys().copied()).into_iter().for_each(|id| _ = self.start_producer(id));
        self.logs.retain(|place, _| place.0 == 0);
        self.offsets.lock().unwrap().clear();
        for (stage, partition) in
            (1..=steps).flat_map(|stage| (0..shards as i32).map(move |shard| (stage, shard)))
        {
            self.logs.insert((stage, Input { topic: 0, partition }), Log::default());
        }
    }

    pub fn end(&self, place: Place) -> i64 {
        self.logs[&place].entries.len() as i64
    }

    pub fn committed(&self, place: Place) -> Option<Bookmark> {
        self.offsets.lock().unwrap().get(&place).copied()
    }

    pub fn lag(&self, place: Place) -> i64 {
        self.end(place) - self.committed(place).unwrap_or_default().offset
    }

    pub fn has_pending_offset(&self, place: Place) -> bool {
        self.open
            .iter()
            .any(|open| self.transactions[*open].offsets.iter().any(|(pending, _)| *pending == place))
    }

    /// Fences the id's earlier producers, and returns the new one's epoch.
    pub fn start_producer(&mut self, id: (usize, usize)) -> u64 {
        let (epoch, last) = self.producers.get(&id).copied().unwrap_or_default();
        last.inspect(|transaction| self.finish(*transaction, false));
        self.producers.insert(id, (epoch + 1, None));
        epoch + 1
    }

    pub fn begin(&mut self) -> usize {
        self.open.push(self.transactions.len());
        self.transactions.push(Transaction { began: self.now, ..Transaction::default() });
        self.transactions.len() - 1
    }

    pub fn append(&mut self, place: Place, value: Option<&[u8]>, transaction: Option<usize>) -> i64 {
        if let Some(transaction) = transaction.filter(|it| !self.transactions[*it].touched.contains(&place)) {
            self.transactions[transaction].touched.push(place);
        }
        self.logs.get_mut(&place).unwrap().entries.push(Entry {
            value: value.map(Rc::from),
            is_marker: false,
            timestamp: self.now,
            transaction,
        });
        self.end(place) - 1
    }

    /// Does nothing to one that has ended.
    pub fn finish(&mut self, index: usize, commits: bool) {
        let transaction = &mut self.transactions[index];
        if transaction.outcome.is_some() {
            return;
        }
        transaction.outcome = Some(commits);
        self.open.retain(|open| *open != index);
        for place in &transaction.touched {
            self.logs.get_mut(place).unwrap().entries.push(Entry {
                value: None,
                is_marker: true,
                timestamp: self.now,
                transaction: None,
            });
        }
        if commits {
            self.offsets.lock().unwrap().extend(transaction.offsets.drain(..));
            self.written.sink.append(&mut transaction.written.sink);
            self.written.late.append(&mut transaction.written.late);
            self.written.dead.append(&mut transaction.written.dead);
        }
    }

    pub fn pass_time(&mut self, millis: i64) {
        self.now += millis;
        for open in self.open.clone() {
            if self.now > self.transactions[open].began + TRANSACTION_TIMEOUT {
                self.finish(open, false);
            }
        }
    }

    /// The next entry that a `read_committed` consumer gets past, and whether it is a record.
    pub fn read(&self, place: Place, offset: i64) -> Option<(Entry, bool)> {
        let entry = self.logs[&place].entries.get(offset as usize).filter(|_| self.has_leader(place))?;
        let is_committed =
            entry.transaction.map_or(Some(true), |transaction| self.transactions[transaction].outcome)?;
        Some((entry.clone(), is_committed && !entry.is_marker))
    }
}

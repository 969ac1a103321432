//! A transactional log in memory, and a stage that reads from it.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::fault::Fault;
use crate::invalid::Invalid;
use crate::stage::{Bookmark, Input, Outgoing, Output, Record, Request, Route, Stage};

pub type Log = Vec<Vec<Vec<u8>>>;

/// What one transaction holds, or all that has been committed.
#[derive(Default)]
pub struct Written {
    pub sink: Vec<String>,
    pub late: Vec<String>,
    pub shuffle: Log,
}

impl Output for Written {
    fn send(&mut self, record: Outgoing) -> Result<(), Fault> {
        let value = record.value.unwrap().to_vec();
        match record.route {
            Route::Sink => self.sink.push(String::from_utf8(value).unwrap()),
            Route::Late => self.late.push(String::from_utf8(value).unwrap()),
            Route::Shuffle { shard } => {
                self.shuffle.resize(self.shuffle.len().max(shard + 1), Vec::new());
                self.shuffle[shard].push(value);
            }
        }
        Ok(())
    }

    fn dead_letter(&mut self, _: Input, _: i64, _: &Invalid) -> Result<bool, Fault> {
        Ok(false)
    }
}

pub struct Driver<S> {
    pub stage: S,
    bookmarks: BTreeMap<Input, Bookmark>,
    reading: BTreeMap<Input, i64>,
    trimmed: BTreeMap<Input, i64>,
    open: Written,
}

pub fn input(partition: usize) -> Input {
    Input { topic: 0, partition: partition as i32 }
}

impl<S: Stage> Driver<S> {
    pub fn new(stage: S, partitions: usize) -> Driver<S> {
        let bookmarks = (0..partitions).map(|partition| (input(partition), Bookmark::default())).collect();
        let (reading, trimmed, open) = Default::default();
        let mut driver = Driver { stage, bookmarks, reading, trimmed, open };
        driver.crash(|_| {});
        driver
    }

    /// Loses all that is not committed, and starts again from the bookmarks.
    pub fn crash(&mut self, meanwhile: impl FnOnce(&mut S)) {
        self.bookmarks.keys().for_each(|input| self.stage.release(*input));
        (*self.stage.outbox(), self.reading, self.open) = Default::default();
        meanwhile(&mut self.stage);
        self.bookmarks.iter().for_each(|(input, bookmark)| self.stage.assign(*input, *bookmark));
    }

    /// Feeds the stage one record of that partition. Returns whether it is at its end.
    pub fn step(&mut self, log: &Log, partition: usize) -> bool {
        self.stage.work(&mut self.open).unwrap();
        self.follow_requests();
        let input = input(partition);
        let Some(next) = self.reading.get_mut(&input) else { return false };
        let Some(value) = log.get(partition).and_then(|records| records.get(*next as usize)) else {
            return true;
        };
        assert!(Some(&*next) >= self.trimmed.get(&input), "a record that is needed has been trimmed");
        let record = Record { input, offset: *next, value: Some(value), ..Record::default() };
        *next += 1;
        self.stage.accept(&record, &mut self.open).unwrap();
        false
    }

    fn follow_requests(&mut self) {
        for (input, request) in std::mem::take(&mut self.stage.outbox().requests) {
            match request {
                Request::Pause => self.reading.remove(&input),
                Request::ReadFrom(offset) => self.reading.insert(input, offset),
                Request::TrimBefore(offset) => self.trimmed.insert(input, offset),
            };
        }
    }

    /// The commit takes effect, but the stage does not hear of it.
    pub fn commit_unheard(&mut self, now: Instant, all: &mut Written) {
        self.stage.flush(now, &mut self.open).unwrap();
        self.bookmarks.extend(self.stage.bookmarks());
        let Written { sink, late, shuffle } = std::mem::take(&mut self.open);
        all.sink.extend(sink);
        all.late.extend(late);
        all.shuffle.resize(all.shuffle.len().max(shuffle.len()), Vec::new());
        all.shuffle.iter_mut().zip(shuffle).for_each(|(log, frames)| log.extend(frames));
    }

    pub fn commit(&mut self, now: Instant, all: &mut Written) {
        self.commit_unheard(now, all);
        self.stage.committed(now).unwrap();
    }

    pub fn drain(&mut self, log: &Log) {
        for partition in 0..self.bookmarks.len() {
            while !self.step(log, partition) {}
        }
    }
}

//! Where a stage writes.

use serde::{Deserialize, Serialize};

use super::Input;
use crate::fault::Fault;
use crate::invalid::Invalid;
use crate::shuffle::Frame;

pub type Header<'a> = (&'a str, Option<&'a [u8]>);
pub type OwnedHeaders = Vec<(String, Option<Vec<u8>>)>;

pub(super) fn own_headers<'a>(headers: impl IntoIterator<Item = &'a Header<'a>>) -> OwnedHeaders {
    headers.into_iter().map(|(name, value)| ((*name).to_owned(), value.map(<[u8]>::to_vec))).collect()
}

pub(super) fn borrow_headers(headers: &OwnedHeaders) -> Vec<Header<'_>> {
    headers.iter().map(|(name, value)| (name.as_str(), value.as_deref())).collect()
}

/// The record that something was made from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// For an aggregate's result, that step's index. The rest then points into its shuffle log.
    pub step: Option<usize>,
    pub input: Input,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Sink,
    /// With the index of the stateful step.
    Late(usize),
}

pub struct Outgoing<'a> {
    pub route: Route,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub timestamp: Option<i64>,
    /// A record without a key keeps the order of its origin's partition.
    pub origin: Origin,
    pub headers: &'a [Header<'a>],
    pub rules_header: Option<&'a str>,
}

impl<'a> Outgoing<'a> {
    pub fn new(route: Route, value: &'a [u8], origin: Origin) -> Outgoing<'a> {
        Outgoing {
            route,
            key: None,
            value: Some(value),
            timestamp: None,
            origin,
            headers: &[],
            rules_header: None,
        }
    }
}

/// Takes the records that leave a job.
pub trait Sink {
    /// Says why the record's destination would refuse it.
    fn check(&self, _record: &Outgoing) -> Result<(), Invalid> {
        Ok(())
    }

    fn send(&mut self, record: Outgoing) -> Result<(), Fault>;
}

pub trait Output: Sink {
    /// Whether a step's late records go anywhere.
    fn keeps_late(&self, _step: usize) -> bool {
        true
    }

    /// The most bytes that the next stage's log takes in one record.
    fn frame_room(&self) -> usize {
        usize::MAX
    }

    /// Whether news of watermarks alone may wait for a later commit.
    fn spaces_out_progress(&self) -> bool {
        true
    }

    /// Whether a record that waits for a service can be read again later.
    fn can_wait(&self) -> bool {
        true
    }

    fn shuffle(&mut self, step: usize, shard: usize, frame: Frame) -> Result<(), Fault>;

    /// Reports an invalid record by its coordinates. Returns false if there is nowhere to.
    fn dead_letter(&mut self, origin: Origin, why: &Invalid) -> Result<bool, Fault>;
}

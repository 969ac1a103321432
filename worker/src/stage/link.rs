//! What a stage's driver needs of Kafka. The simulation gives it too.

use std::sync::Arc;

use super::{Bookmark, Input, Output, Overview, Record, Start, Survey, Throughput};
use crate::clock::Now;
use crate::fault::Fault;

pub enum Rebalance {
    Assigned(Vec<Input>),
    Revoked(Vec<Input>),
    /// Others may have them already, so nothing can be committed for them.
    Lost(Vec<Input>),
}

/// A place in a consumer group.
pub trait Link {
    /// A transactional producer.
    type Out: Output;

    fn now(&self) -> Now;

    /// Hands records to `take` until none is waiting or it returns false. It still gets the rest of a batch.
    fn poll(
        &mut self,
        may_wait: bool,
        take: &mut dyn FnMut(&Record) -> Result<bool, Fault>,
    ) -> Result<(), Fault>;

    /// What the group waits on. It stays until it is answered.
    fn rebalance(&self) -> Option<Rebalance>;

    /// New inputs start paused.
    fn answer_rebalance(&mut self) -> Result<(), Fault>;

    /// Waits until no open transaction can change the answer. An input that is new to the job is
    /// recorded in `out`, to be committed with its bookmark. Without `out`, it only looks.
    /// An input without a leader is left out.
    fn starts(&mut self, inputs: &[Input], out: Option<&mut Self::Out>)
    -> Result<Vec<(Input, Start)>, Fault>;

    fn pause(&mut self, input: Input) -> Result<(), Fault>;

    /// Returns false if it has to be asked again.
    fn read_from(&mut self, input: Input, offset: i64) -> Result<bool, Fault>;

    fn trim(&mut self, input: Input, before: i64);

    /// For inputs that are being read: the offset after all that was polled, transaction markers included.
    fn consumed(&self) -> Result<Vec<(Input, i64)>, Fault>;

    fn survey(&mut self) -> Result<Survey, Fault>;

    /// Each stage is looked at after those before it.
    fn overview(&mut self) -> Result<Overview, Fault>;

    /// Comes before each commit of a stage that masks. See [`super::Outbox::carried`].
    fn note_masked(&mut self, _rules: Arc<str>, _carried: Throughput) {}

    fn has_output(&self, out: &Self::Out) -> bool;

    /// The broker refuses if this member is stale. An error leaves open whether it took effect.
    fn commit(&mut self, bookmarks: &[(Input, Bookmark)], out: &mut Self::Out) -> Result<(), Fault>;
}

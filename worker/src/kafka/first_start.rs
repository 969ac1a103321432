//! `source.startFrom`. It is turned into offsets once, for all partitions, so that workers agree
//! and a partition that is added later is read whole.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use culvert_plan::StartFrom;
use rdkafka::Offset;
use rdkafka::consumer::Consumer;

use super::client::{TIMEOUT, offsets_at};
use super::positions::{self, Offsets, Recorded};
use super::start::Starter;
use super::transactions::Transactions;
use super::{Job, StageSetup, topics};
use crate::fault::Fault;
use crate::stage::Input;

impl Starter<'_> {
    /// What is recorded, once that includes the first start if the job needs one.
    pub fn recorded(&self, transactions: Option<&mut Transactions>) -> Result<Recorded, Fault> {
        let read = || positions::recorded(&self.job.connection, &self.job.destinations.positions);
        let (recorded, own_prefix) = (read()?, format!("{}/", self.setup.group));
        let has_started =
            recorded.first_start.is_some() || recorded.started.keys().any(|key| key.starts_with(&own_prefix));
        let start_from = self.job.worker.plan.start_from.as_ref().filter(|it| **it != StartFrom::Earliest);
        let is_open = !has_started && self.setup.shards.is_none() && self.setup.restored.is_none();
        let Some((start_from, transactions)) = start_from.zip(transactions).filter(|_| is_open) else {
            return Ok(recorded);
        };
        let mut offsets = Offsets::new();
        for (input, offset) in self.job.first_offsets(start_from, |_| true)? {
            offsets
                .entry(self.membership.topic(input).to_owned())
                .or_default()
                .insert(input.partition, offset);
        }
        let (key, value) = positions::proposal(offsets);
        transactions.record_position(&key, &value).and_then(|()| transactions.commit(None))?;
        // An open transaction before ours hides it, and may be the proposal that wins.
        let until = Instant::now() + 3 * TIMEOUT;
        while Instant::now() < until {
            match read()? {
                recorded if recorded.first_start.is_some() => return Ok(recorded),
                _ => std::thread::sleep(Duration::from_millis(100)),
            }
        }
        Err(Fault::passing("KafkaFailed", "Kafka: the job's first start has not been committed yet"))
    }
}

impl Job<'_> {
    pub(super) fn source_offsets(
        &self,
        inputs: impl IntoIterator<Item = Input>,
        at: Offset,
    ) -> Result<BTreeMap<Input, i64>, Fault> {
        let StageSetup { group, topics: all, .. } = &self.setups[0];
        let partitions = topics::list(all, inputs);
        if partitions.count() == 0 {
            return Ok(BTreeMap::new());
        }
        let consumer = self.connection.visitor(group, &[])?;
        let found = offsets_at(&consumer, partitions, at, TIMEOUT);
        let found =
            found.map_err(|error| consumer.context().fault("find where partitions start and end", &error))?;
        Ok(topics::offsets(all, &found))
    }

    /// Of the source topics whose index is `wanted`.
    pub(super) fn first_offsets(
        &self,
        start_from: &StartFrom,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<BTreeMap<Input, i64>, Fault> {
        let counts =
            self.setups[0].topics.iter().map(|topic| Ok(self.admin.require(&topic.name)?.partitions));
        let mut inputs = topics::inputs(counts.collect::<Result<Vec<_>, Fault>>()?);
        inputs.retain(|input| wanted(input.topic));
        let at = |at| self.source_offsets(inputs.iter().copied(), at);
        // First, so that a partition with no record from the time on skips none that come meanwhile.
        let mut offsets = at(Offset::End)?;
        match start_from {
            StartFrom::Latest => {}
            StartFrom::Earliest => offsets = at(Offset::Beginning)?,
            StartFrom::Time(millis) => offsets.extend(at(Offset::Offset(*millis))?),
            StartFrom::Group(group) => offsets = self.of_group(group, &at(Offset::Beginning)?, &offsets)?,
        }
        Ok(offsets)
    }

    fn of_group(
        &self,
        group: &str,
        firsts: &BTreeMap<Input, i64>,
        ends: &BTreeMap<Input, i64>,
    ) -> Result<BTreeMap<Input, i64>, Fault> {
        let all = &self.setups[0].topics;
        let stored = self.connection.offsets_of(group, topics::list(all, firsts.keys().copied()))?;
        let stored = topics::offsets(all, &stored);
        let start = |(&input, &first): (&Input, &i64)| {
            let problem = match stored.get(&input) {
                Some(offset) if *offset >= first => return Ok((input, *offset)),
                // A group need not commit for a partition that has nothing.
                None if !stored.is_empty() && ends.get(&input) == Some(&first) => return Ok((input, first)),
                Some(_) => "an offset whose records have been deleted",
                None => "no offset",
            };
            let (topic, partition) = (&all[input.topic].name, input.partition);
            let way_out = "set it with kafka-consumer-groups, or change source.startFrom";
            Err(Fault::lasting(
                "PositionLost",
                format!("the group `{group}` has {problem} in {topic} partition {partition}; {way_out}"),
            ))
        };
        firsts.iter().map(start).collect()
    }
}

//! `source.startFrom`. It is turned into offsets once, for all partitions, so that workers agree
//! and a partition that is added later is read whole.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use culvert_plan::StartFrom;
use rdkafka::Offset;
use rdkafka::consumer::Consumer;

use super::client::TIMEOUT;
use super::positions::{self, Offsets, Recorded};
use super::start::Starter;
use super::topics;
use super::transactions::Transactions;
use crate::fault::Fault;
use crate::stage::Input;

impl Starter<'_> {
    /// What is recorded, once that includes the first start if the job needs one.
    pub fn recorded(&self, transactions: &mut Transactions) -> Result<Recorded, Fault> {
        let read = || positions::recorded(&self.job.connection, &self.job.destinations.positions);
        let (recorded, own_prefix) = (read()?, format!("{}/", self.setup.group));
        let has_started =
            recorded.first_start.is_some() || recorded.started.iter().any(|key| key.starts_with(&own_prefix));
        if has_started
            || self.setup.shards.is_some()
            || self.job.worker.plan.start_from == StartFrom::Earliest
        {
            return Ok(recorded);
        }
        let mut offsets = Offsets::new();
        for (input, offset) in self.first_offsets()? {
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

    fn first_offsets(&self) -> Result<BTreeMap<Input, i64>, Fault> {
        let counts =
            self.setup.topics.iter().map(|topic| Ok(self.job.admin.require(&topic.name)?.partitions));
        let inputs = topics::inputs(counts.collect::<Result<Vec<_>, Fault>>()?);
        // First, so that a partition with no record from the time on skips none that come meanwhile.
        let mut offsets = self.offsets_at(&inputs, Offset::End)?;
        match &self.job.worker.plan.start_from {
            StartFrom::Earliest | StartFrom::Latest => {}
            StartFrom::Time(millis) => offsets.extend(self.offsets_at(&inputs, Offset::Offset(*millis))?),
            StartFrom::Group(group) => offsets = self.of_group(group, &inputs, &offsets)?,
        }
        Ok(offsets)
    }

    fn of_group(
        &self,
        group: &str,
        inputs: &[Input],
        ends: &BTreeMap<Input, i64>,
    ) -> Result<BTreeMap<Input, i64>, Fault> {
        let consumer = self.job.connection.visitor(group, &[])?;
        let stored = consumer.committed_offsets(self.membership.list(inputs.iter().copied()), TIMEOUT);
        let stored = stored.and_then(|list| {
            list.elements().iter().try_for_each(|entry| entry.error()).map(|()| list.clone())
        });
        let stored = stored.map_err(|error| {
            consumer.context().fault(&format!("fetch the offsets of the group `{group}`"), &error)
        })?;
        let stored = topics::offsets(&self.setup.topics, &stored);
        let start = |(input, first): (Input, i64)| {
            let problem = match stored.get(&input) {
                Some(offset) if *offset >= first => return Ok((input, *offset)),
                // A group need not commit for a partition that has nothing.
                None if !stored.is_empty() && ends.get(&input) == Some(&first) => return Ok((input, first)),
                Some(_) => "an offset whose records have been deleted",
                None => "no offset",
            };
            let (topic, partition) = (self.membership.topic(input), input.partition);
            let way_out = "set it with kafka-consumer-groups, or change source.startFrom";
            Err(Fault::lasting(
                "PositionLost",
                format!("the group `{group}` has {problem} in {topic} partition {partition}; {way_out}"),
            ))
        };
        self.offsets_at(inputs, Offset::Beginning)?.into_iter().map(start).collect()
    }
}

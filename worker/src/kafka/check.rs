//! Proves a revision while the one before it runs. It joins no group and commits nothing.

use culvert_state::Store;

use super::native::Right;
use super::opening::Found;
use super::transactions::{Destinations, Transactions};
use super::{Job, Worker, group_name, positions, topics};
use crate::fault::Fault;

impl Worker<'_> {
    pub fn check(&self) -> Result<(), Fault> {
        let (job, plan) = (Job::connect(self)?, self.plan);
        let sources = &job.setups[0].topics;
        let Destinations { sink, late, dead_letter, .. } = &job.destinations;
        sources.iter().try_for_each(|topic| job.admin.require_right(topic, Right::Read))?;
        let outputs = late.iter().chain([dead_letter]).flatten().chain([sink]);
        outputs.into_iter().try_for_each(|topic| job.admin.require_right(topic, Right::Write))?;
        let partitions = topics::list(sources, topics::inputs(sources.iter().map(|topic| topic.partitions)));
        for group in plan.stateful.iter().map(|step| group_name(plan, &step.name)).chain([plan.id.clone()]) {
            job.connection.offsets_of(&group, partitions.clone(), false)?;
        }
        // No stage's id ends in a word, so this fences nobody.
        Transactions::start(&job, 0, &format!("{}.check", plan.id))?;
        let Some(state) = &plan.state else { return Ok(()) };
        let store = Store::open(&state.storage, self.secrets, &plan.id)?;
        self.runtime.block_on(store.try_out())?;
        match job.find_lineage(state, &store)? {
            Found::ToOpen(draft) => job.origin(&draft, state).map(drop),
            Found::Epoch(_)
                if positions::recorded(&job.connection, &job.destinations.positions)?.started.is_empty() =>
            {
                let message = "this Kafka cluster has none of the job's offsets; to move to another, restore a Savepoint with source.startFrom";
                Err(Fault::lasting("PositionLost", message))
            }
            Found::Epoch(_) | Found::Nothing => Ok(()),
        }
    }
}

//! What worker 0 does for the whole job, beside its stages.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use culvert_plan::State;
use culvert_plan::protocol::SourceReport;
use culvert_state::{History, Lineage, Store};

use super::Job;
use super::scout::Scout;
use crate::audit::Event;
use crate::fault::Fault;

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// A stage has a backlog if it has not yet read all that was there so long ago.
const BACKLOG: Duration = Duration::from_secs(5);
const TIDY_EVERY: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// Sums over one stage's partitions.
struct Reading {
    partitions: u32,
    committed: i64,
    lag: i64,
}

impl Reading {
    fn of(scout: &Scout) -> Result<Reading, Fault> {
        let (partitions, inputs) = scout.look()?;
        let known = inputs.values().filter_map(|seen| Some((seen.bookmark?.offset, seen.end)));
        let (committed, lag) =
            known.fold((0, 0), |(sum, lag), (offset, end)| (sum + offset, lag + (end - offset).max(0)));
        Ok(Reading { partitions: partitions.iter().sum(), committed, lag })
    }
}

impl Job<'_> {
    pub(super) fn source_report(&self) -> SourceReport {
        let count = |stage: usize| {
            self.setups.get(stage).map_or(0, |it| it.topics.iter().map(|topic| topic.partitions).sum())
        };
        SourceReport { partitions: count(0), shards: count(1), ..SourceReport::default() }
    }

    /// The operator never connects to Kafka, so it learns of partitions and lag from here.
    pub(super) fn watch_source(&self) {
        let (mut scouts, mut login) = (Vec::new(), None);
        // Offsets move only at commits.
        let span = BACKLOG + 2 * self.worker.plan.commit_interval;
        let (mut report, mut earlier) = (self.source_report(), VecDeque::<(Instant, Vec<Reading>)>::new());
        while !self.is_stopping() {
            self.worker.board.note(|notes| notes.source = Some(report));
            self.ended.sleep(LOOK_EVERY);
            if login != Some(self.connection.login().1) {
                login = Some(self.connection.login().1);
                scouts = self.setups.iter().flat_map(|setup| Scout::new(&self.connection, setup)).collect();
            }
            if scouts.len() < self.setups.len() {
                continue;
            }
            let Ok(stages) = scouts.iter().map(Reading::of).collect::<Result<Vec<_>, _>>() else { continue };
            (report.partitions, report.lag) = (stages[0].partitions, stages[0].lag.unsigned_abs());
            if let Some((_, then)) =
                std::iter::from_fn(|| earlier.pop_front_if(|(at, _)| at.elapsed() >= span)).last()
            {
                report.has_backlog =
                    stages.iter().zip(then).any(|(now, then)| now.committed < then.committed + then.lag);
            }
            earlier.push_back((Instant::now(), stages));
        }
    }

    pub(super) fn tidy_storage(&self, state: &State, store: &Store, lineage: &Lineage) {
        let (mut has_retired, mut deleted) = (false, Vec::new());
        while !self.is_stopping() {
            let orders = self.worker.orders.borrow().clone();
            let mut tidy = || {
                deleted.retain(|folder| orders.delete.contains(folder));
                for folder in &orders.delete {
                    if !deleted.contains(folder) {
                        self.worker.runtime.block_on(store.delete_savepoint(folder))?;
                        tracing::info!(folder, "deleted a savepoint");
                        self.record(&Event::SavepointDeleted {
                            url: state.storage.savepoints_url(&self.worker.plan.id) + folder,
                        });
                        deleted.push(folder.clone());
                    }
                }
                self.worker.board.note(|notes| notes.deleted.clone_from(&deleted));
                if !has_retired && *self.is_active() {
                    self.retire_epochs(store, lineage)?;
                    has_retired = true;
                }
                Ok::<_, Fault>(())
            };
            let outcome = tidy()
                .inspect_err(|fault| tracing::warn!("could not delete what is no longer needed: {fault}"));
            self.ended.sleep(if outcome.is_ok() { TIDY_EVERY } else { RETRY_AFTER });
        }
    }

    /// Their shuffle topics have no retention, so nothing else would ever delete them.
    fn retire_epochs(&self, store: &Store, Lineage { epoch, keys }: &Lineage) -> Result<(), Fault> {
        let runtime = self.worker.runtime;
        for number in
            runtime.block_on(History::read(store))?.recorded.into_iter().filter(|it| *it < epoch.number)
        {
            let lineage = runtime.block_on(Lineage::load(store, number, keys))?;
            for step in culvert_plan::step_names(&lineage.epoch.shape) {
                self.admin.delete(&super::log_name(self.worker.plan, step, number))?;
            }
            runtime.block_on(lineage.delete(store))?;
            tracing::info!(epoch = lineage.epoch.name, "deleted an earlier epoch");
        }
        Ok(())
    }
}

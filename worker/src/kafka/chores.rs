//! What worker 0 does for the whole job, beside its stages.

use std::time::{Duration, Instant};

use culvert_plan::State;
use culvert_plan::details::Progress;
use culvert_plan::protocol::SourceReport;
use culvert_state::{History, Lineage, Store};

use super::Job;
use super::client::KAFKA_FAILED;
use super::lag::LagWatch;
use super::scout::Scout;
use crate::audit::Event;
use crate::fault::Fault;
use crate::stage::{Input, Surveyed};

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// One slow answer leaves the last figures standing.
const STALE_AFTER: Duration = Duration::from_secs(15);
const TIDY_EVERY: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(30);

impl Job<'_> {
    pub(super) fn source_report(&self) -> SourceReport {
        let count = |stage: usize| {
            self.setups.get(stage).map_or(0, |it| it.topics.iter().map(|topic| topic.partitions).sum())
        };
        SourceReport { partitions: count(0), shards: count(1), ..SourceReport::default() }
    }

    /// The operator never connects to Kafka, so it learns of partitions and lag from here.
    pub(super) fn watch_source(&self) {
        let (mut scouts, mut login, mut seen) = (Vec::new(), None, Instant::now());
        let (mut report, mut lag) = (self.source_report(), LagWatch::new(self.worker.plan.commit_interval));
        self.worker.board.note(|notes| notes.source = Some(report));
        loop {
            self.ended.sleep(LOOK_EVERY);
            if self.is_stopping() {
                return self.worker.board.note(|notes| notes.partitions.clear());
            } else if login != Some(self.connection.login().1) {
                login = Some(self.connection.login().1);
                scouts = self.setups.iter().flat_map(|setup| Scout::new(&self.connection, setup)).collect();
            }
            match self.progress(&scouts) {
                Ok(mut partitions) => {
                    seen = Instant::now();
                    lag.observe(&mut partitions, seen);
                    let sources = || partitions.iter().filter(|it| it.stage == 0);
                    (report.partitions, report.lag) =
                        (sources().count() as u32, sources().flat_map(|it| it.lag).sum());
                    report.has_backlog = lag.has_backlog;
                    let offline = partitions.iter().find(|it| it.offset.is_some() && it.lag.is_none());
                    let unknown =
                        offline.map(|it| format!("`{}` partition {} has no leader", it.topic, it.partition));
                    self.worker.board.note(|it| {
                        (it.source, it.partitions, it.lag_unknown) = (Some(report), partitions, unknown)
                    });
                }
                Err(fault) if seen.elapsed() > STALE_AFTER => {
                    self.worker
                        .board
                        .note(|it| (it.partitions, it.lag_unknown) = (Vec::new(), Some(fault.to_string())));
                }
                Err(_) => {}
            }
        }
    }

    pub(super) fn watch_replication(&self) {
        let logs = self.destinations.logs.iter().map(|log| log.topic.name.clone());
        let names = Vec::from_iter(logs.chain([self.destinations.positions.name.clone()]));
        while !self.is_stopping() {
            // A failure to look shows elsewhere.
            let is_safe = self.report_replication(&names).unwrap_or(false);
            self.ended.sleep(if is_safe { 10 * RETRY_AFTER } else { RETRY_AFTER });
        }
    }

    /// Warns of those of the job's own topics that are less safe than its source or sink. Returns whether none is.
    pub(super) fn report_replication(&self, names: &[String]) -> Result<bool, Fault> {
        let mut shortfalls = Vec::new();
        for name in names {
            let actual = self.admin.find(name)?.map(|topic| self.admin.replication(&topic)).transpose()?;
            shortfalls
                .extend(actual.and_then(|actual| self.destinations.replication.shortfall(name, actual)));
        }
        let way_out = "so one lost disk could stop the job; raise them with kafka-reassign-partitions and kafka-configs";
        let warning = (!shortfalls.is_empty()).then(|| format!("{}, {way_out}", shortfalls.join("; ")));
        self.worker.board.warn("replication", warning.map(|it| Fault::passing("UnderReplicated", it)));
        Ok(shortfalls.is_empty())
    }

    fn progress(&self, scouts: &[Scout]) -> Result<Vec<Progress>, Fault> {
        let mut all = Vec::new();
        for (stage, setup) in self.setups.iter().enumerate() {
            let progress = |(input, Surveyed { bookmark, end }): (Input, _)| Progress {
                stage,
                topic: setup.topics[input.topic].name.clone(),
                partition: input.partition,
                offset: bookmark.map(|it| it.offset),
                lag: bookmark.zip(end).map(|(it, end)| (end - it.offset).max(0).unsigned_abs()),
                watermark: bookmark.and_then(|it| it.watermark),
                idle: bookmark.is_some_and(|it| it.idle && end.is_some()),
                stalled_seconds: None,
            };
            let scout =
                scouts.get(stage).ok_or(Fault::passing(KAFKA_FAILED, "Kafka: could not make a consumer"))?;
            all.extend(scout.look()?.1.into_iter().map(progress));
        }
        Ok(all)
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

//! Runs a job against Kafka: one thread, one consumer group and one transactional producer for
//! each stage.

mod client;
mod membership;
mod native;
mod offsets;
mod positions;
mod session;
mod start;
mod topics;
mod transactions;

use std::ffi::CString;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use culvert_keys::WrappedKey;
use culvert_plan::{Aggregate, Plan, SecretValues};
use culvert_state::Shards;
use tokio::runtime::Handle;
use tokio::sync::watch;

use client::Connection;
use session::{Session, StageSetup};
use topics::{Admin, Internal, Topic};
use transactions::Destinations;

use crate::fault::Fault;
use crate::lineage::{FirstStart, open_lineage, open_store};
use crate::shuffle::Shuffle;
use crate::stage::{Fold, ShardStage, SourceStage, Stage};
use crate::status::{Board, Report};
use crate::steps::Steps;

/// Asks threads to finish.
#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Sleeps for `time`, or until a stop is requested.
    pub fn sleep(&self, time: Duration) {
        let until = Instant::now() + time;
        while !self.is_requested() && Instant::now() < until {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// One worker of a job.
pub struct Worker<'a> {
    pub plan: &'a Plan,
    pub secrets: &'a SecretValues,
    pub steps: watch::Receiver<Steps>,
    /// Unique among the job's workers, and the same after a restart.
    pub ordinal: u32,
    pub offered_key: Option<WrappedKey>,
    pub state_dir: &'a Path,
    pub board: &'a Board,
    pub stop: &'a Stop,
    pub runtime: &'a Handle,
}

/// What the stages of one run share.
struct Job<'a> {
    worker: &'a Worker<'a>,
    connection: Connection,
    admin: Admin,
    destinations: Destinations,
    /// A stage has ended, so the others should too.
    ended: Stop,
}

/// The part of the board that speaks for the worker as a whole.
pub const WORKER_PART: &str = "worker";
/// A fault stays reported until the next try has run for this long, so that status does not flicker.
const PROBATION: Duration = Duration::from_secs(8);

impl Worker<'_> {
    /// Runs until asked to stop. It returns a fault that keeps it from starting or that lasts,
    /// and rides out the rest.
    pub fn run(&self) -> Result<(), Fault> {
        let plan = self.plan;
        let connection = Connection::new(&plan.kafka, self.secrets, &plan.id)?;
        let admin = Admin::connect(&connection, self.runtime)?;
        let sources = plan.topics.iter().map(|name| admin.require(name)).collect::<Result<Vec<_>, _>>()?;
        let optional = |name: Option<&str>| name.map(|name| admin.require(name)).transpose();
        let mut destinations = Destinations {
            sink: admin.require(&plan.sink_topic)?,
            late: optional(plan.late_topic())?,
            dead_letter: optional(plan.dead_letter_topic.as_deref())?,
            positions: admin.ensure(&format!("{}.positions", plan.id), Internal::Positions)?,
            shuffle: None,
        };
        let mut stateful = None;
        if let Some(step) = &plan.aggregate {
            let shards = self.open_shards(step, &connection, &destinations.positions, &sources)?;
            let epoch = &shards.lineage().epoch;
            let name = format!("{}.{}.{}.shuffle", plan.id, step.name, epoch.number);
            let log = admin.ensure(&name, Internal::Shuffle { shards: epoch.shards })?;
            destinations.shuffle = Some(log.clone());
            stateful = Some((step, Shuffle::new(plan, shards.lineage()), Arc::new(shards), log));
        }

        let job = Job { worker: self, connection, admin, destinations, ended: Stop::default() };
        let epoch = stateful.as_ref().map(|(_, _, shards, _)| shards.lineage().epoch.name.clone());
        let partitions = sources.iter().map(|topic| topic.partitions).collect();
        let fold = stateful
            .as_ref()
            .map(|(step, shuffle, ..)| Fold::new(step, plan.format.clone(), shuffle.clone(), partitions));
        let source = SourceStage::new(plan, self.steps.clone(), fold);
        let kept_headers =
            plan.kept_headers().into_iter().filter_map(|name| CString::new(name.as_str()).ok()).collect();
        let source_setup = StageSetup {
            group: plan.id.clone(),
            topics: sources,
            epoch: epoch.clone(),
            kept_headers,
            shards: None,
        };
        let shard_stage = stateful.map(|(step, shuffle, shards, log)| {
            let group = format!("{}.{}", plan.id, step.name);
            let stage = ShardStage::new(step, shuffle, shards.clone(), self.runtime.clone());
            (
                stage,
                StageSetup {
                    group,
                    topics: vec![log],
                    epoch,
                    kept_headers: Vec::new(),
                    shards: Some(shards),
                },
            )
        });
        for setup in shard_stage.iter().map(|(_, setup)| setup).chain([&source_setup]) {
            self.board.report(&setup.group, Report::default());
        }
        std::thread::scope(|threads| {
            threads.spawn(|| {
                job.ended.sleep(PROBATION);
                if !job.is_stopping() {
                    self.board.withdraw(WORKER_PART);
                }
            });
            let second = shard_stage.map(|(stage, setup)| threads.spawn(|| job.run_stage(stage, setup)));
            let first = job.run_stage(source, source_setup);
            first.and(second.and_then(|thread| thread.join().ok()).unwrap_or(Ok(())))
        })
    }

    fn open_shards(
        &self,
        step: &Aggregate,
        connection: &Connection,
        positions: &Topic,
        sources: &[Topic],
    ) -> Result<Shards, Fault> {
        let store = open_store(self.plan, &step.state, self.secrets)?;
        // Read before storage is: a worker records positions only after it has stored the epoch.
        let first_start = positions::recorded(connection, positions)?.is_empty().then(|| FirstStart {
            shards: sources.iter().map(|topic| topic.partitions).max().unwrap_or(1),
            key: self.offered_key.clone(),
        });
        let lineage = self.runtime.block_on(open_lineage(
            self.plan,
            &step.state,
            self.secrets,
            &store,
            first_start,
            false,
        ))?;
        Ok(Shards::new(store, lineage, self.state_dir)?)
    }
}

impl Job<'_> {
    fn is_stopping(&self) -> bool {
        self.worker.stop.is_requested() || self.ended.is_requested()
    }

    fn run_stage(&self, mut stage: impl Stage, setup: StageSetup) -> Result<(), Fault> {
        let mut result = Ok(());
        while result.is_ok() && !self.is_stopping() {
            result = Session::run(self, &setup, &mut stage);
        }
        self.ended.request();
        self.worker.board.withdraw(&setup.group);
        result
    }
}

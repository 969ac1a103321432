//! Runs a job against Kafka: one thread, one consumer group and one transactional producer for
//! each stage.

mod admission;
mod auditor;
mod batches;
mod check;
mod chores;
mod client;
mod credentials;
mod decompress;
mod destinations;
mod first_start;
mod lag;
mod link;
mod membership;
mod meter;
mod native;
mod offsets;
mod opening;
mod packed;
mod positions;
mod replication;
mod rotation;
mod scout;
mod session;
mod start;
mod topics;
mod transactions;
mod writer;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use culvert_crds::Opening;
use culvert_plan::details::StageDetails;
use culvert_plan::memory::Budget;
use culvert_plan::protocol::Orders;
use culvert_plan::{Plan, State, Window};
use culvert_state::{Lineage, Rocks, Shards, Store};
use tokio::runtime::Handle;
use tokio::sync::watch;

use client::Connection;
use destinations::{Destinations, ShuffleLog};
use opening::Origin;
use session::Session;
use topics::{Admin, Internal, Topic};

use crate::access::Access;
use crate::audit::Event;
use crate::fault::Fault;
use crate::lineage::Fit;
use crate::savepoint::{About, Describe, Place};
use crate::services::Services;
use crate::shuffle::Shuffle;
use crate::stage::{Blueprint, Driver, Input, Keeping, Limits, Spawn};
use crate::status::{Board, Report};
use crate::steps::Program;
use crate::{local_dir, memory};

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
    pub access: watch::Receiver<Access>,
    /// The spec, for the audit log.
    pub applied: watch::Receiver<serde_json::Value>,
    pub program: watch::Receiver<Program>,
    pub orders: watch::Receiver<Orders>,
    pub opening: Option<&'a Opening>,
    /// In place of the container's.
    pub memory_limit: Option<usize>,
    /// Unique among the job's workers, and the same after a restart.
    pub ordinal: u32,
    pub state_dir: &'a Path,
    pub board: &'a Board,
    pub stop: &'a Stop,
    pub runtime: &'a Handle,
}

/// What one stage reads.
struct StageSetup {
    group: String,
    topics: Vec<Topic>,
    epoch: Option<String>,
    /// The request that opened the epoch. With one, the sources take over the offsets of the epoch before.
    cause: Option<String>,
    /// Where they start in place of that.
    restored: Option<BTreeMap<Input, Place>>,
    /// `None` is all.
    kept_headers: Option<BTreeSet<String>>,
    /// For a stage that reads a shuffle log.
    shards: Option<Arc<Shards>>,
}

/// What the stages of one run share.
struct Job<'a> {
    worker: &'a Worker<'a>,
    fit: Fit<'a>,
    budget: Budget,
    connection: Connection,
    admin: Admin,
    destinations: Destinations,
    setups: Vec<StageSetup>,
    stored: Option<(Store, Lineage)>,
    audit_store: Option<Store>,
    is_active: Mutex<bool>,
    /// A stage has ended, so the others should too.
    ended: Stop,
}

/// The part of the board that speaks for the worker as a whole.
pub const WORKER_PART: &str = "worker";
/// A fault stays reported until the next try has run for this long, so that status does not flicker.
const PROBATION: Duration = Duration::from_secs(8);
const TWIN_ANSWERS_WITHIN: Duration = Duration::from_secs(30);

fn group_name(plan: &Plan, step: &str) -> String {
    format!("{}.{step}", plan.id)
}

fn log_name(plan: &Plan, step: &str, epoch: u32) -> String {
    format!("{}.{epoch}.shuffle", group_name(plan, step))
}

impl Worker<'_> {
    fn access(&self) -> Access {
        self.access.borrow().clone()
    }

    /// Runs until asked to stop. It returns a fault that keeps it from starting or that lasts,
    /// and rides out the rest.
    pub fn run(&self) -> Result<(), Fault> {
        let (access, mut keeping, mut opened) = (self.access(), Vec::new(), None);
        self.board.note(|notes| notes.running = Some((self.plan.clone(), self.program.clone())));
        let mut job = Job::connect(self)?;
        self.board.warn("keys of records", job.destinations.check_keys(self.plan).err());
        if let Some(state) = &self.plan.state {
            let store = Store::open(&state.storage, &access.secrets, &self.plan.id)?;
            self.runtime.block_on(store.prove_conditional_writes())?;
            let keys = &opened
                .insert(self.runtime.block_on(access.state_keys(&store, &state.master_key, true))?)
                .ring;
            let active = self.orders.borrow().keys.active;
            keys.activate(active);
            if active > 0 && keys.active().0 != active {
                return Err(Fault::lasting(
                    "KeyUnavailable",
                    format!("`keys/{active}.json` is gone from the job's storage; put it back"),
                ));
            }
            let Some(lineage) = job.lineage(state, &store, keys)? else { return Ok(()) };
            keeping = job.add_stateful_stages(state, store, lineage)?;
        }
        let topic_ids = job.setups[0].topics.iter().map(|topic| topic.id.clone());
        let (at_start, program) =
            (About::new(self.plan, job.fit.shape.clone(), topic_ids), self.program.clone());
        let about: Describe = Arc::new(move || {
            let mut about = at_start.clone();
            about.shape["masking"] = program.borrow().masking.clone();
            about
        });
        let (shards, limits) = (
            job.destinations.logs.first().map_or(0, |log| log.topic.partitions as usize),
            Limits::of(&job.budget),
        );
        let services = &Services::new(self.plan, &self.access, self.runtime);
        let stages =
            Blueprint { plan: self.plan, program: &self.program, shards, limits, services }.stages(keeping);
        for (stage, setup) in job.setups.iter().enumerate() {
            let stage = Some(StageDetails { stage, ..StageDetails::default() });
            self.board.report(&setup.group, Report { stage, ..Report::default() });
        }
        let (job, done) = (&job, &Stop::default());
        std::thread::scope(|threads| {
            threads.spawn(|| {
                job.ended.sleep(PROBATION);
                if !job.is_stopping() {
                    self.board.withdraw(WORKER_PART);
                }
            });
            threads.spawn(|| job.keep_credentials(access.secrets));
            if let Some(((store, lineage), opened)) = job.stored.as_ref().zip(opened.as_ref()) {
                threads.spawn(move || job.keep_state_keys(store, lineage, opened));
            }
            if let Some(store) = &job.audit_store {
                threads.spawn(move || job.keep_audit_log(store, done));
            }
            if self.ordinal == 0 {
                threads.spawn(|| job.watch_source());
                threads.spawn(|| job.watch_replication());
                if let Some((state, (store, lineage))) = self.plan.state.as_ref().zip(job.stored.as_ref()) {
                    threads.spawn(move || job.tidy_storage(state, store, lineage));
                }
            }
            let running = Vec::from_iter(stages.into_iter().enumerate().map(|(index, stage)| {
                let driver =
                    Driver::new((index, stage), about.clone(), self.plan.commit_interval, limits.backlog);
                threads.spawn(move || job.run_stage(index, driver))
            }));
            let outcome =
                running.into_iter().filter_map(|thread| thread.join().ok()).fold(Ok(()), Result::and);
            done.request();
            outcome
        })
    }
}

impl<'a> Job<'a> {
    fn connect(worker: &'a Worker<'a>) -> Result<Job<'a>, Fault> {
        let plan = worker.plan;
        let (budget, (connection, admin)) = (memory::budget(plan, worker.memory_limit)?, worker.connect()?);
        let topics = plan.topics.iter().map(|name| admin.require(name)).collect::<Result<Vec<_>, _>>()?;
        let destinations = Destinations::find(plan, &admin, &topics)?;
        let source = StageSetup {
            group: plan.id.clone(),
            topics,
            epoch: None,
            cause: worker.opening.map(|opening| opening.request.clone()),
            restored: None,
            kept_headers: plan.kept_headers(),
            shards: None,
        };
        let audit_store =
            plan.audit.as_ref().map(|audit| Store::open(&audit.storage, &worker.access().secrets, &plan.id));
        Ok(Job {
            worker,
            fit: Fit::new(plan, &worker.program.borrow(), false),
            budget,
            connection,
            admin,
            destinations,
            setups: vec![source],
            stored: None,
            audit_store: audit_store.transpose()?,
            is_active: Mutex::default(),
            ended: Stop::default(),
        })
    }

    fn add_stateful_stages(
        &mut self,
        state: &State,
        store: Store,
        lineage: Lineage,
    ) -> Result<Vec<Keeping>, Fault> {
        let Worker { plan, state_dir, runtime, .. } = *self.worker;
        let (epoch, rocks, runtime) =
            (&lineage.epoch, Rocks::new(&lineage.keys, &state.rocksdb, &self.budget), runtime.clone());
        let (spawn, mut keeping): (Spawn, _) = (Arc::new(move |work| drop(runtime.spawn(work))), Vec::new());
        let source = &mut self.setups[0];
        (source.epoch, source.restored) = (Some(epoch.name.clone()), Origin::starts(epoch, &plan.topics));
        source.cause = Some(epoch.cause.clone()).filter(|_| !epoch.is_first_start());
        for (index, step) in plan.stateful.iter().enumerate() {
            // A session's stragglers bring theirs along, for the late topic.
            let has_whole_records =
                step.aggregate().is_none() || matches!(step.window(), Some(Window::Session { .. }));
            let (name, kind) = (
                log_name(plan, &step.name, epoch.number),
                Internal::Shuffle { shards: epoch.shards, has_whole_records },
            );
            let log = self.admin.ensure(&name, kind, self.destinations.replication)?;
            let disk = rocks.disk(&state_dir.join(&epoch.name).join(&step.name))?;
            let shards = Arc::new(Shards::new(
                store.clone(),
                lineage.clone(),
                &step.name,
                disk,
                state.checkpoints.retain,
            ));
            let shuffle = Shuffle::new(plan, &lineage, index);
            let batch_bytes = self.admin.limits(&log)?.batch_bytes;
            self.destinations.logs.push(ShuffleLog {
                topic: log.clone(),
                shuffle: shuffle.clone(),
                batch_bytes,
            });
            let (epoch, kept_headers) = (Some(epoch.name.clone()), Some(BTreeSet::new()));
            self.setups.push(StageSetup {
                group: group_name(plan, &step.name),
                topics: vec![log],
                epoch,
                cause: None,
                restored: None,
                kept_headers,
                shards: Some(shards.clone()),
            });
            keeping.push(Keeping { shards, shuffle, spawn: spawn.clone() });
        }
        self.stored = Some((store, lineage));
        Ok(keeping)
    }

    fn is_active(&self) -> MutexGuard<'_, bool> {
        self.is_active.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Past the point of no return, and before the first commit.
    fn activate(&self) -> Result<(), Fault> {
        let mut is_active = self.is_active();
        if let Some((store, lineage)) =
            self.stored.as_ref().filter(|(_, it)| !*is_active && !it.epoch.is_first_start())
        {
            self.worker.runtime.block_on(lineage.activate(store))?;
            // At each start, as a crash may have lost the event.
            if let Some(opening) =
                self.worker.opening.filter(|it| self.worker.ordinal == 0 && it.request == lineage.epoch.cause)
            {
                self.record(&Event::Epoch {
                    name: lineage.epoch.name.clone(),
                    cause: opening.cause,
                    savepoint: opening.savepoint.clone(),
                });
            }
            local_dir::remove_epochs_before(self.worker.state_dir, lineage.epoch.number);
        }
        if !std::mem::replace(&mut *is_active, true) {
            self.worker.board.note(|notes| notes.is_released = true);
        }
        Ok(())
    }

    fn is_stopping(&self) -> bool {
        self.worker.stop.is_requested() || self.ended.is_requested()
    }

    fn run_stage(&self, stage: usize, mut driver: Driver) -> Result<(), Fault> {
        let group = &self.setups[stage].group;
        let (_span, mut result) = (tracing::error_span!("stage", group).entered(), Ok(()));
        let mut was_fenced = false;
        while result.is_ok() && !self.is_stopping() {
            let joined = Instant::now();
            result = Session::run(self, stage, &mut driver);
            // The library can also have itself fenced, when its session has timed out in an outage:
            // it goes on sending heartbeats without its member id. A real twin does it again at once.
            let is_first = !was_fenced || joined.elapsed() > TWIN_ANSWERS_WITHIN;
            was_fenced = result.as_ref().is_err_and(Fault::is_replacement);
            if was_fenced && is_first {
                tracing::info!("fenced by the group, so joining again");
                result = Ok(());
            }
        }
        self.ended.request();
        self.worker.board.withdraw(group);
        result
    }
}

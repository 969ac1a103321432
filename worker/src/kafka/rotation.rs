//! Follows the operator through a rotation of the data key, and wraps all keys again under a new master
//! key. Nothing here can stop the job: what fails is reported, and tried again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use culvert_keys::{DataKey, KeyRing};
use culvert_plan::protocol::KeyReport;
use culvert_plan::{MasterKey, digest};
use culvert_state::{KeyFolder, Lineage, Store, Unwrapped};

use super::Job;
use crate::access::{Access, Opened};
use crate::audit::{Event, KeyAction};
use crate::clock::Now;
use crate::fault::Fault;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// The same name can come to mean another master key, as when an alias is moved.
const CHECK_EVERY: Duration = Duration::from_mins(10);

/// The keys of the state, or those of the audit log.
pub(super) struct Keeper<'a> {
    job: &'a Job<'a>,
    of: &'static str,
    folder: KeyFolder,
    pub ring: KeyRing,
    /// When each was made, in seconds since 1970.
    created: BTreeMap<u32, i64>,
    /// What all were last found to open with, and when.
    checked: Option<(Access, Instant)>,
}

impl<'a> Keeper<'a> {
    pub fn new(job: &'a Job<'a>, of: &'static str, folder: KeyFolder, opened: &Opened) -> Keeper<'a> {
        let mut keeper =
            Keeper { job, of, folder, ring: opened.ring.clone(), created: BTreeMap::new(), checked: None };
        if let Some(first) = opened.unwrapped.first().filter(|_| opened.was_created) {
            keeper.record(first.version, KeyAction::Created, Some(first.master.clone()));
        }
        opened.unwrapped.iter().for_each(|key| keeper.take(key));
        keeper
    }

    fn record(&self, version: u32, action: KeyAction, master_key: Option<String>) {
        tracing::info!(of = self.of, version, ?action, "a data key");
        self.job.record(&Event::Key { of: self.of, version, action, master_key });
    }

    fn take(&mut self, Unwrapped { version, created, master, key }: &Unwrapped) {
        self.ring.add(*version, key.clone());
        self.created.insert(*version, *created);
        self.record(*version, KeyAction::Unwrapped, Some(master.clone()));
    }

    /// Unwraps the versions up to `wanted`, as far as they exist. With `makes`, it sees to that.
    pub async fn reach(
        &mut self,
        wanted: u32,
        makes: bool,
        access: &Access,
        master_key: &MasterKey,
    ) -> Result<(), Fault> {
        if wanted <= self.ring.newest() {
            return Ok(());
        }
        // Before that, an upgrade can be rolled back to workers that lack this master key.
        if makes && *self.job.is_active() {
            let service = access.service(master_key).await?;
            if self.folder.create(wanted, &DataKey::generate(), Now::read().millis / 1000, &service).await? {
                self.record(wanted, KeyAction::Created, Some(service.identity.clone()));
            }
        }
        let keys = self.folder.unwrap(self.ring.newest(), &access.services(master_key).await?).await?;
        keys.iter().for_each(|key| self.take(key));
        Ok(())
    }

    pub fn activate(&self, version: u32) {
        if self.ring.activate(version) {
            self.record(version, KeyAction::Activated, None);
        }
    }

    /// In worker 0, past the point of no return.
    pub async fn rewrap(&mut self, access: &Access, master_key: &MasterKey) -> Result<(), Fault> {
        let worker = self.job.worker;
        let is_checked =
            self.checked.as_ref().is_some_and(|(with, at)| with == access && at.elapsed() < CHECK_EVERY);
        if worker.ordinal == 0 && *self.job.is_active() && !is_checked {
            // Those that other workers have made too.
            self.reach(u32::MAX, false, access, master_key).await?;
            for version in self.folder.rewrap(&self.ring, &access.service(master_key).await?).await? {
                self.record(version, KeyAction::Rewrapped, Some(master_key.identity()));
            }
            worker.board.note(|notes| drop(notes.wrapped_by.insert(self.of, digest(master_key))));
            self.checked = Some((access.clone(), Instant::now()));
        }
        Ok(())
    }

    pub fn report(&self) -> KeyReport {
        let active = self.ring.active().0;
        KeyReport {
            newest: self.ring.newest(),
            active,
            created: self.created.get(&active).copied().unwrap_or(0),
        }
    }

    /// Shows how a round has gone, and says how long to wait for the next.
    pub fn show(&self, outcome: Result<(), Fault>) -> Duration {
        let wait = if outcome.is_ok() { LOOK_EVERY } else { RETRY_AFTER };
        let why =
            |fault: Fault| Fault::passing("RotationFailed", format!("the keys in use are kept: {fault}"));
        self.job.worker.board.warn(self.of, outcome.err().map(why));
        wait
    }
}

impl Job<'_> {
    pub(super) fn keep_state_keys(&self, store: &Store, lineage: &Lineage, opened: &Opened) {
        let (worker, mut keeper, mut left) =
            (self.worker, Keeper::new(self, "state", KeyFolder::of(store), opened), 1);
        while !self.is_stopping() {
            let (access, orders) = (worker.access(), worker.orders.borrow().keys);
            let Some(master_key) = &access.state_key else { return };
            let outcome = worker.runtime.block_on(async {
                let makes = worker.ordinal == 0 && orders.newest > orders.active;
                let reached = keeper.reach(orders.newest, makes, &access, master_key).await;
                keeper.activate(orders.active);
                worker.board.note(|notes| notes.keys = Some(keeper.report()));
                reached.and(keeper.rewrap(&access, master_key).await)?;
                if worker.ordinal == 0 && orders.oldest > left && *self.is_active() {
                    lineage.leave_keys_before(store, orders.oldest).await?;
                    left = orders.oldest;
                }
                Ok(())
            });
            self.ended.sleep(keeper.show(outcome));
        }
    }
}

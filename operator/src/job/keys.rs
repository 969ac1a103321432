//! When a job's data key rotates, which keys it still needs, and the state of its audit log. The
//! operator only counts versions: workers make, wrap and store the keys.

use std::collections::BTreeSet;

use culvert_crds::{Encryption, KeysStatus, StreamJobSpec};
use culvert_plan::protocol::{ALL_INVALID, KeyOrders, Trouble};
use culvert_plan::{MasterKey, digest, master_key};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;

use super::decide::Pass;
use crate::conditions::{self, PROTECTED};

/// Each new value rotates the data key.
pub const ROTATE_ANNOTATION: &str = "culvert.dev/rotate-key";
/// A job chooses its workers' image, so their answers are bounded.
const MOST_VERSIONS: u32 = 10_000;
const MOST_MASTER_KEYS: usize = 8;

fn named_by(spec: &StreamJobSpec) -> Vec<Encryption> {
    let all = spec
        .state
        .iter()
        .map(|state| &state.encryption)
        .chain(spec.audit.iter().flat_map(|audit| &audit.encryption));
    all.map(|encryption| Encryption { rotate_every: None, ..encryption.clone() }).collect()
}

impl Pass<'_> {
    pub(super) fn follow_keys(&mut self) {
        self.follow_master_keys();
        let reports = Vec::from_iter(
            self.reports().filter_map(|worker| worker.keys.clone()).filter(|it| it.newest <= MOST_VERSIONS),
        );
        let Some(plan) = self.running().map(|running| &running.plan) else { return };
        let first = || {
            reports
                .first()
                .map(|_| KeysStatus { request: self.job.rotation.clone(), ..KeysStatus::default() })
        };
        let Some((mut keys, rotate_every)) = self.status.keys.take().or_else(first).zip(plan.rotate_every())
        else {
            return;
        };
        let is_calm =
            self.is_steady() && self.status.upgrade.is_none() && reports.len() == self.seen.pods.len();
        if let Some(next) =
            keys.next.take_if(|next| is_calm && reports.iter().all(|worker| worker.newest >= *next))
        {
            (keys.active, keys.created) = (next, None);
        }
        // A worker that starts without orders takes the newest, and so does the audit log of a job without state.
        if let Some(worker) =
            reports.iter().filter(|worker| worker.active >= keys.active).max_by_key(|worker| worker.active)
        {
            (keys.active, keys.created) =
                (worker.active, Timestamp::from_second(worker.created).ok().map(Time));
        }
        let is_asked = self.job.rotation.is_some() && self.job.rotation != keys.request;
        if keys.next.is_none()
            && is_calm
            && (is_asked || keys.created.as_ref().is_some_and(|created| self.age(created) >= rotate_every))
        {
            (keys.next, keys.request) = (Some(keys.active + 1), self.job.rotation.clone().or(keys.request));
        }
        let needs = Vec::from_iter(self.reports().flat_map(|worker| worker.oldest_keys.clone()));
        let is_known = needs.len() == self.status.scaling.shards as usize * plan.stateful.len();
        let oldest =
            needs.into_iter().min().filter(|_| is_known).max(keys.state.first().copied()).unwrap_or(1);
        keys.state =
            (oldest.clamp(1, keys.active.max(1))..=keys.active).filter(|_| plan.state.is_some()).collect();
        let own = self
            .seen
            .savepoints
            .iter()
            .filter(|it| it.spec.job == self.job.owner.job.name)
            .flat_map(|it| &it.status);
        keys.savepoints =
            Vec::from_iter(BTreeSet::from_iter(own.flat_map(|status| status.key_versions.clone())));
        self.status.keys = Some(keys);
    }

    /// Each that workers were given stays listed until all data keys are wrapped under those of the running spec.
    fn follow_master_keys(&mut self) {
        let Some(running) = self.running() else { return };
        let (current, wanted) =
            (named_by(&running.config.spec), Vec::from_iter(running.plan.master_keys().map(digest)));
        if self.reports().any(|worker| worker.wrapped_by == wanted) {
            self.status.master_keys.clear();
        }
        // A key that stays but no longer serves both state and audit log is an earlier one too.
        let known = &mut self.status.master_keys;
        if !known.ends_with(&current) {
            known.extend(current);
        }
        // The first two are those that all keys are sure to be under.
        while known.len() > MOST_MASTER_KEYS {
            known.remove(2);
        }
    }

    pub(super) fn earlier_keys(&self, spec: &StreamJobSpec) -> Vec<Encryption> {
        let (current, known) = (named_by(spec), &self.status.master_keys);
        if current.is_empty() { current } else { known.strip_suffix(&current[..]).unwrap_or(known).to_vec() }
    }

    pub(super) fn earlier_master_keys(&self, spec: &StreamJobSpec) -> Vec<MasterKey> {
        self.earlier_keys(spec).iter().flat_map(master_key).collect()
    }

    pub(super) fn key_orders(&self) -> KeyOrders {
        let orders = |keys: &KeysStatus| KeyOrders {
            newest: keys.next.unwrap_or(keys.active),
            active: keys.active,
            oldest: keys.state.first().copied().unwrap_or(keys.active),
        };
        self.status.keys.as_ref().map(orders).unwrap_or_default()
    }

    pub(super) fn warning(&self) -> Option<Trouble> {
        self.reports().flat_map(|worker| &worker.warnings).find(|it| it.reason != ALL_INVALID).cloned()
    }

    pub(super) fn judge_protection(&mut self) {
        if self.reports().next().is_some() {
            let fine = Trouble::new(
                "Current",
                "no change of credentials, keys or lists has failed, and no event waits for the audit log",
            );
            let (holds, why) = self.warning().map_or((true, fine), |warning| (false, warning));
            conditions::set(
                &mut self.status.conditions,
                PROTECTED,
                Some(holds),
                &why,
                self.job.generation,
                self.now,
            );
        }
    }
}

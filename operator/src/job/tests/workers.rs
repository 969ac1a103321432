//! The StatefulSet controller, the kubelet and the workers. It panics if output could be repeated or lost.

use std::collections::{BTreeMap, BTreeSet};

use culvert_crds::{OpeningCause, StreamJobStatus};
use culvert_plan::protocol::{
    KeyReport, RuleCounts, Saved, SourceReport, TrialCounts, Trouble, WorkerConfig, WorkerStatus,
};
use culvert_plan::{check_job, digest};

use crate::job::observe::{Observed, SeenPod};

/// Images that fail, in a check pod too or only in a worker.
pub const ABSENT: &str = "absent";
pub const CRASHES: &str = "crashes";

#[derive(Default)]
pub struct Workers {
    /// A mounted file changes only when its pod starts or is touched.
    pub touched: BTreeSet<String>,
    mounted: BTreeMap<String, WorkerConfig>,
    pods_made: usize,
    /// The hold that is committed with the offsets.
    paused_by: i64,
    missed: i64,
    /// Each revision that has written output, in turn, and how often that was done.
    pub writers: Vec<String>,
    pub commits: usize,
    /// With the commits that each includes.
    pub folders: BTreeMap<String, usize>,
    pub cannot_pause: bool,
    /// So many pauses get nowhere, and are given up.
    pub stalls: usize,
    pub cannot_save: bool,
    pub busy_percent: u32,
    pub lag: u64,
    /// This pod cannot reach the key service.
    pub without_keys: Option<&'static str>,
    newest_key: u32,
    pub has_rewritten: bool,
    pub trial: TrialCounts,
    pub rules: Vec<RuleCounts>,
    pub troubles: Vec<Trouble>,
    pub warnings: Vec<Trouble>,
}

impl Workers {
    pub fn tick(&mut self, seen: &mut Observed, status: &StreamJobStatus) {
        seen.pods.retain(|pod| !pod.terminating || pod.status.is_some());
        seen.check_pod.take_if(|pod| pod.terminating);
        let set = seen.stateful_set.clone();
        let names = Vec::from_iter(
            (0..set.as_ref().and_then(|set| set.replicas).unwrap_or(0)).map(|it| format!("pod-{it}")),
        );
        let mut pods = std::mem::take(&mut seen.pods);
        for pod in pods
            .iter_mut()
            .chain(&mut seen.check_pod.clone())
            .filter(|pod| pod.status.is_none() || self.touched.contains(&pod.name))
            .collect::<Vec<_>>()
        {
            let stored = pod.revision.as_ref().and_then(|revision| seen.revisions.get(revision));
            self.mounted.extend(stored.map(|stored| (pod.uid.clone(), stored.config.clone())));
        }
        self.touched.clear();
        for pod in &mut pods {
            // One that is told to stop commits once more.
            self.run(pod, status);
            pod.status.take_if(|_| pod.terminating);
            pod.terminating |= !names.contains(&pod.name);
        }
        seen.check_pod.iter_mut().for_each(|pod| self.run(pod, status));
        for name in
            names.into_iter().filter(|name| pods.iter().all(|pod| pod.name != *name)).collect::<Vec<_>>()
        {
            self.pods_made += 1;
            let revision = set.as_ref().and_then(|set| set.revision.clone());
            pods.push(SeenPod { name, uid: self.pods_made.to_string(), revision, ..SeenPod::default() });
        }
        seen.pods = pods;
    }

    fn run(&mut self, pod: &mut SeenPod, job: &StreamJobStatus) {
        let Some(config) = self.mounted.get(&pod.uid).cloned() else { return };
        let (image, is_check) = (config.spec.image.as_deref(), pod.name.ends_with("check"));
        if image == Some(ABSENT) || image == Some(CRASHES) && !is_check {
            pod.stuck = Some(Trouble::new("BackOff", "it does not start"));
            return;
        }
        let shards = config.spec.state.as_ref().map_or(0, |state| state.shards.unwrap_or(6) as u32);
        let is_first = pod.name == "pod-0";
        let mut status = WorkerStatus {
            config: digest(&config),
            rules_generation: config.rules_generation,
            ready: true,
            is_released: !is_check && !config.orders.waits,
            on_trial: config.trial.as_ref().map(|trial| trial.id.clone()),
            restored: if is_first && config.orders.waits { 6 + shards } else { 0 },
            source: is_first.then_some(SourceReport {
                partitions: 6,
                shards,
                lag: self.lag,
                has_backlog: self.lag > 0,
            }),
            busy_percent: self.busy_percent,
            rules: self.rules.clone(),
            troubles: self.troubles.clone(),
            warnings: self.warnings.clone(),
            trial: TrialCounts {
                id: config.trial.as_ref().map(|it| it.id.clone()).unwrap_or_default(),
                ..self.trial.clone()
            },
            ..WorkerStatus::default()
        };
        if config.spec.state.is_some() {
            self.keep_keys(pod, &config, &mut status);
        }
        if !is_check && !config.orders.waits {
            self.obey(pod, &config, &mut status, job);
        }
        pod.status = Some(status);
    }

    fn keep_keys(&mut self, pod: &SeenPod, config: &WorkerConfig, status: &mut WorkerStatus) {
        let (orders, before) = (config.orders.keys, pod.status.clone().unwrap_or_default());
        let mut keys =
            before.keys.unwrap_or(KeyReport { newest: self.newest_key.max(1), ..KeyReport::default() });
        status.wrapped_by = before.wrapped_by;
        if self.without_keys != Some(&pod.name) {
            if pod.name == "pod-0" {
                self.newest_key = self.newest_key.max(orders.newest);
                status.wrapped_by =
                    check_job(&config.job, &config.spec).unwrap().master_keys().map(digest).collect();
            }
            keys.newest = self.newest_key.max(1);
        }
        assert!(orders.active <= keys.newest, "a key was used before it had reached every worker");
        keys.active = orders.active.max(1);
        // Each is made a hundred days after the one before.
        keys.created = 1_800_000_000 + i64::from(keys.active - 1) * 8_640_000;
        status.oldest_keys = vec![if self.has_rewritten { keys.active } else { 1 }; 3];
        status.keys = Some(keys);
    }

    fn obey(
        &mut self,
        pod: &SeenPod,
        config: &WorkerConfig,
        status: &mut WorkerStatus,
        job: &StreamJobStatus,
    ) {
        let (orders, revision) = (&config.orders, pod.revision.clone().unwrap());
        self.folders.retain(|folder, _| !orders.delete.contains(folder));
        status.deleted.clone_from(&orders.delete);
        if let Some(hold) = &orders.hold {
            if hold.id > self.paused_by && self.stalls > 0 {
                (self.stalls, self.missed) = (self.stalls - 1, hold.id);
            }
            (self.paused_by, status.holding.missed) = (self.paused_by.max(hold.id), self.missed);
            status.holding.at_rest = if self.cannot_pause { 0 } else { hold.id };
            match hold.savepoint.clone().filter(|_| !self.cannot_pause && self.missed != hold.id) {
                Some(_) if self.cannot_save => {
                    status.holding.failed = Some((hold.id, "storage is away".into()))
                }
                Some(folder) => {
                    self.folders.entry(folder).or_insert(self.commits);
                    status.holding.saved =
                        Some(Saved { hold: hold.id, bytes: 1, key_versions: vec![orders.keys.active] });
                }
                None => {}
            }
        }
        if self.paused_by > orders.released {
            status.holding.paused_by = self.paused_by;
            return;
        }
        if self.writers.last() != Some(&revision) {
            assert!(!self.writers.contains(&revision), "a revision wrote after the one that replaced it");
            assert_eq!(
                job.revision.as_ref().map(|it| &it.name),
                Some(&revision),
                "it wrote before the point of no return"
            );
            if let Some(opening) = config
                .opening
                .as_ref()
                .filter(|it| it.cause == OpeningCause::Upgrade && it.request == revision)
            {
                let folder = opening.savepoint.as_ref().unwrap().rsplit('/').next().unwrap();
                assert_eq!(
                    self.folders.get(folder),
                    Some(&self.commits),
                    "output was written after the savepoint"
                );
            }
            self.writers.push(revision);
        }
        self.commits += 1;
    }
}

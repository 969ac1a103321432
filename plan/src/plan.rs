//! A job that has passed every offline check.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use culvert_crds::{Kafka, Mask, RecordKey, SecretRef, TimeFormat, UpgradeMode};
use culvert_masking::Format;
use serde::{Deserialize, Serialize};

use crate::expr::{Column, Expr};
use crate::problem::{Problem, ensure};
use crate::state::access_key;
use crate::{Compute, ComputeKind, Lookup, MasterKey, State, Stateful, Step, Storage};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobName {
    pub namespace: String,
    pub name: String,
}

impl JobName {
    /// `given` is `spec.id`.
    pub fn id(&self, given: Option<&str>) -> String {
        given.map_or_else(|| format!("culvert.{}.{}", self.namespace, self.name), str::to_owned)
    }
}

/// A job is cut into stages before each stateful step. Stage 0 reads the source, and stage `n + 1`
/// runs `stateful[n]`. Each then runs its `stateless` steps, and feeds the next stage or the sink.
#[derive(Clone, Debug)]
pub struct Plan {
    pub job: JobName,
    pub id: String,
    pub kafka: Kafka,
    /// Settings for librdkafka, over the worker's own.
    pub kafka_properties: BTreeMap<String, String>,
    /// Sorted, so that a topic's index does not depend on how the manifest lists them.
    pub topics: Vec<String>,
    pub format: Format,
    pub schemas: crate::Schemas,
    /// Of a job in SQL.
    pub tables: Option<crate::Tables>,
    /// Left open, it is `Earliest`.
    pub start_from: Option<StartFrom>,
    pub time: Option<EventTime>,
    /// One list for each stage.
    pub stateless: Vec<Vec<Step>>,
    pub stateful: Vec<Stateful>,
    pub state: Option<State>,
    pub audit: Option<crate::Audit>,
    pub sink_topic: String,
    pub dead_letter_topic: Option<String>,
    pub commit_interval: Duration,
    pub workers: Workers,
    pub upgrade_mode: UpgradeMode,
    /// For each phase.
    pub upgrade_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workers {
    Fixed(u32),
    ByLoad { min: u32, max: u32, up_after: Duration, down_after: Duration },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StartFrom {
    Earliest,
    Latest,
    Group(String),
    /// Milliseconds since 1970.
    Time(i64),
}

#[derive(Clone, Debug)]
pub struct EventTime {
    pub source: TimeSource,
    pub out_of_order_millis: i64,
    pub idle_after: Duration,
    pub close_when_idle: bool,
}

#[derive(Clone, Debug)]
pub enum TimeSource {
    Field { column: Column, format: TimeFormat, max_future_millis: i64 },
    Computed(Box<ComputedTime>),
    KafkaTimestamp,
    Processing,
}

/// The column of a SQL table that has its watermark.
#[derive(Clone, Debug)]
pub struct ComputedTime {
    pub name: Column,
    pub expr: Expr,
    /// The fields that it reads.
    pub columns: Vec<Column>,
    pub max_future_millis: i64,
    /// A time without a zone is taken as UTC, so it can be this far ahead of the real one.
    pub ahead_millis: i64,
}

impl EventTime {
    /// The fields that it is read from.
    pub fn columns(&self) -> &[Column] {
        match &self.source {
            TimeSource::Field { column, .. } => std::slice::from_ref(column),
            TimeSource::Computed(time) => &time.columns,
            TimeSource::KafkaTimestamp | TimeSource::Processing => &[],
        }
    }

    pub fn is_processing(&self) -> bool {
        matches!(self.source, TimeSource::Processing)
    }
}

impl Plan {
    pub fn has_window(&self) -> bool {
        self.stateful.iter().any(|step| step.window().is_some())
    }

    pub fn restore(&self) -> Option<&crate::Restore> {
        self.state.as_ref()?.restore.as_ref()
    }

    /// Whether some state waits for the watermarks of all source partitions.
    pub fn follows_partitions(&self) -> bool {
        self.stateful.iter().any(|step| step.reach_millis().is_some())
    }

    /// The format of the records that a stage's stateless steps get. One past the last stage is the sink.
    pub fn format_at(&self, stage: usize) -> &Format {
        let kept = self.key_columns().is_none()
            && self.stateless.iter().take(stage).flatten().all(Step::keeps_format)
            && self.stateful.iter().take(stage).all(|step| step.aggregate().is_none());
        if kept { &self.format } else { &Format::Json }
    }

    pub fn masks(&self) -> impl Iterator<Item = &Mask> {
        self.stateless.iter().flatten().filter_map(Step::mask)
    }

    pub fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.stateless[0].iter().filter_map(|step| {
            if let Step::Compute(Compute { kind: ComputeKind::Lookup(it), .. }) = step {
                Some(&**it)
            } else {
                None
            }
        })
    }

    /// The MaskingRules that the job names.
    pub fn rule_names(&self) -> BTreeSet<&str> {
        self.masks().flat_map(|mask| &mask.rules).map(String::as_str).collect()
    }

    /// The headers that every mask lets pass, and those with schema ids. Without a mask, that is all of them, or in SQL none.
    pub fn kept_headers(&self) -> Option<BTreeSet<String>> {
        let lists =
            self.masks().map(|mask| mask.keep_headers.iter().flatten().cloned().collect::<BTreeSet<_>>());
        let kept =
            lists.reduce(|all, next| &all & &next).or(self.tables.as_ref().map(|_| BTreeSet::new()))?;
        Some(kept.into_iter().chain(self.id_headers().map(str::to_owned)).collect())
    }

    /// Whether no record has a key after a stage's stateless steps, whatever the source's have.
    pub fn drops_keys_by(&self, stage: usize) -> bool {
        let last_aggregate = self.stateful.iter().take(stage).rposition(|step| step.aggregate().is_some());
        let mut masks = self.stateless[last_aggregate.map_or(0, |step| step + 1)..=stage].iter().flatten();
        masks.any(|step| matches!(step, Step::Mask(mask) if mask.record_key == RecordKey::Drop))
            || last_aggregate.is_none() && self.tables.as_ref().is_some_and(|tables| !tables.keeps_keys)
    }

    pub fn sink_has_no_keys(&self) -> bool {
        let is_aggregated = self.stateful.iter().any(|step| step.aggregate().is_some());
        match &self.tables {
            Some(tables) if tables.sink.key.is_some() => false,
            Some(_) if is_aggregated => true,
            _ => self.drops_keys_by(self.stateful.len()),
        }
    }

    /// The fields of source records that steps other than masks read.
    pub fn source_fields(&self) -> BTreeSet<&str> {
        let time = self.time.iter().flat_map(EventTime::columns);
        let (mut read, mut made) = (BTreeSet::from_iter(time.map(first_name)), BTreeSet::new());
        for (stage, steps) in self.stateless.iter().enumerate() {
            for step in steps {
                let Step::Compute(Compute { columns, kind }) = step else { continue };
                read.extend(columns.iter().map(first_name).filter(|name| !made.contains(name)));
                match kind {
                    ComputeKind::Filter(_) => {}
                    ComputeKind::Explode(explode) => drop(made.insert(explode.alias.as_str())),
                    ComputeKind::Lookup(lookup) => drop(made.insert(lookup.alias.as_str())),
                    ComputeKind::Select(_) => return read,
                }
            }
            let Some(step) = self.stateful.get(stage) else { break };
            read.extend(step.columns.iter().map(first_name).filter(|name| !made.contains(name)));
            if step.aggregate().is_some() {
                break;
            }
        }
        read
    }

    /// What a run on Kafka needs beyond a run on a file.
    pub fn check_for_kafka(&self) -> Result<(), Problem> {
        let unnamed = matches!(&self.format, Format::Csv(csv) if csv.columns.is_empty());
        ensure(!unnamed, "spec.source.csv.columns", "a topic has no header, so name its columns here")
    }

    /// That of the state, then that of the audit log.
    pub fn master_keys(&self) -> impl Iterator<Item = &MasterKey> + Clone {
        self.state.iter().map(|it| &it.master_key).chain(self.audit.iter().map(|it| &it.master_key))
    }

    /// Of the data keys of its state, or else of its audit log.
    pub fn rotate_every(&self) -> Option<Duration> {
        self.state.as_ref().map(|it| it.rotate_every).or(self.audit.as_ref().map(|it| it.rotate_every))
    }

    pub fn audit_place(&self) -> Option<String> {
        self.audit.as_ref().map(|audit| audit.storage.identity())
    }

    pub fn storages(&self) -> impl Iterator<Item = &Storage> {
        self.state.iter().map(|it| &it.storage).chain(self.audit.iter().map(|it| &it.storage))
    }

    pub(crate) fn all_master_keys(&self) -> impl Iterator<Item = &MasterKey> {
        self.master_keys().chain(self.restore().and_then(|restore| restore.master_key.as_ref()))
    }

    /// Whether it logs in to Vault as its pod.
    pub fn needs_pod_token(&self) -> bool {
        let login = self.kafka.sasl.as_ref().and_then(|sasl| sasl.vault.as_ref());
        login.is_some_and(|vault| vault.kubernetes.is_some())
            || self.all_master_keys().any(MasterKey::needs_pod_token)
    }

    /// Every Secret value that a worker reads.
    pub fn secrets(&self) -> BTreeSet<&SecretRef> {
        let mut secrets = BTreeSet::new();
        if let Some(tls) = &self.kafka.tls {
            let passwords = [&tls.trust_store_password, &tls.key_store_password, &tls.key_password];
            let files = [&tls.ca, &tls.trust_store, &tls.certificate, &tls.private_key, &tls.key_store];
            secrets.extend(files.into_iter().chain(passwords).flatten());
        }
        if let Some(sasl) = &self.kafka.sasl {
            secrets.extend(sasl.password.iter().chain(&sasl.jaas_config));
            secrets.extend(sasl.vault.iter().flat_map(|vault| vault.server().secrets()));
            secrets.extend(sasl.aws_secrets_manager.iter().flat_map(|aws| access_key(&aws.credentials)));
            secrets.extend(sasl.oauth.iter().flat_map(|oauth| oauth.ca.iter().chain([&oauth.client_secret])));
        }
        secrets
            .extend(self.schemas.registry.iter().flat_map(|it| [&it.ca, &it.password, &it.token]).flatten());
        secrets.extend(self.lookups().flat_map(|lookup| lookup.query.database.secrets()));
        secrets.extend(self.all_master_keys().flat_map(MasterKey::secrets));
        secrets.extend(self.storages().flat_map(Storage::secrets));
        secrets
    }
}

pub(crate) fn first_name(column: &Column) -> &str {
    &column.path()[0]
}

//! A job that has passed every offline check.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use culvert_crds::{AwsCredentials, AwsKms, Kafka, Mask, SecretRef, TimeFormat};
use culvert_masking::Format;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::expr::{ArrayExpr, Column, Function};
use crate::problem::{Problem, ensure};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobName {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub job: JobName,
    pub id: String,
    pub kafka: Kafka,
    /// Sorted, so that a topic's index does not depend on how the manifest lists them.
    pub topics: Vec<String>,
    pub format: Format,
    /// The steps that keep no state. They make up the first stage.
    pub steps: Vec<Step>,
    /// The stateful step, which makes up a second stage behind the shuffle topic.
    pub aggregate: Option<Aggregate>,
    pub sink_topic: String,
    pub dead_letter_topic: Option<String>,
    pub workers: i32,
}

#[derive(Clone, Debug)]
pub enum Step {
    Mask(Mask),
    Explode(Explode),
}

#[derive(Clone, Debug)]
pub struct Explode {
    pub values: ArrayExpr,
    pub alias: String,
    /// The fields that later steps read, where that is not all of them. Copying only those keeps
    /// the cost of a long line linear in its words.
    pub needed: Option<BTreeSet<String>>,
}

#[derive(Clone, Debug)]
pub struct Aggregate {
    pub name: String,
    pub group_by: Vec<Column>,
    /// In the order of the stored totals. The API server sorts a mapping's keys, so that order
    /// must not depend on the manifest's.
    pub functions: Vec<Function>,
    /// Each result's name, and its function's index.
    pub results: Vec<(String, usize)>,
    pub window: Option<Window>,
    pub state: State,
}

impl Aggregate {
    /// Every field that the step reads: the group's first, then each aggregate's argument.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        let arguments = self.functions.iter().filter_map(Function::argument);
        self.group_by.iter().chain(arguments)
    }
}

#[derive(Clone, Debug)]
pub struct Window {
    pub size_millis: i64,
    pub time_field: Column,
    pub time_format: TimeFormat,
    pub out_of_order_millis: i64,
    /// Without one, late records are dropped.
    pub late_topic: Option<String>,
}

#[derive(Clone, Debug)]
pub struct State {
    pub storage: Storage,
    pub master_key: MasterKey,
    pub checkpoint_interval: Duration,
}

#[derive(Clone, Debug)]
pub enum Storage {
    S3 {
        bucket: String,
        prefix: String,
        endpoint: Option<String>,
        region: Option<String>,
        credentials: Option<AwsCredentials>,
    },
    Folder {
        path: PathBuf,
        claim_name: Option<String>,
    },
}

#[derive(Clone, Debug)]
pub enum MasterKey {
    AwsKms(AwsKms),
    Secret(SecretRef),
}

impl MasterKey {
    /// Which key it is, apart from how it is reached.
    pub fn identity(&self) -> String {
        match self {
            MasterKey::AwsKms(kms) => format!("awsKms {}", kms.key_id),
            MasterKey::Secret(secret) => format!("secret {}/{}", secret.name, secret.key),
        }
    }

    pub fn secrets(&self) -> Vec<&SecretRef> {
        match self {
            MasterKey::AwsKms(kms) => access_key(&kms.credentials).collect(),
            MasterKey::Secret(secret) => vec![secret],
        }
    }
}

fn access_key(credentials: &Option<AwsCredentials>) -> impl Iterator<Item = &SecretRef> {
    credentials.iter().flat_map(|pair| [&pair.access_key_id, &pair.secret_access_key])
}

impl Plan {
    pub fn state(&self) -> Option<&State> {
        self.aggregate.as_ref().map(|aggregate| &aggregate.state)
    }

    pub fn window(&self) -> Option<&Window> {
        self.aggregate.as_ref()?.window.as_ref()
    }

    pub fn late_topic(&self) -> Option<&str> {
        self.window()?.late_topic.as_deref()
    }

    pub fn masks(&self) -> impl Iterator<Item = &Mask> {
        self.steps.iter().filter_map(|step| match step {
            Step::Mask(mask) => Some(mask),
            Step::Explode(_) => None,
        })
    }

    /// The MaskingRules that the job names.
    pub fn rule_names(&self) -> BTreeSet<&str> {
        self.masks().flat_map(|mask| &mask.rules).map(String::as_str).collect()
    }

    /// The headers that every mask lets pass.
    pub fn kept_headers(&self) -> BTreeSet<&String> {
        let lists = self.masks().map(|mask| mask.keep_headers.iter().flatten().collect::<BTreeSet<_>>());
        lists.reduce(|all, next| &all & &next).unwrap_or_default()
    }

    /// The fields that steps other than masks read.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        let exploded = self.steps.iter().filter_map(|step| match step {
            Step::Explode(explode) => Some(explode.values.column()),
            Step::Mask(_) => None,
        });
        let aggregated =
            self.aggregate.iter().flat_map(Aggregate::columns).chain(self.window().map(|it| &it.time_field));
        exploded.chain(aggregated).map(|column| column.path()[0].as_str())
    }

    /// What a run on Kafka needs beyond a run on a file.
    pub fn check_for_kafka(&self) -> Result<(), Problem> {
        let unnamed = matches!(&self.format, Format::Csv(csv) if csv.columns.is_empty());
        ensure(!unnamed, "spec.source.csv.columns", "a topic has no header, so name its columns here")
    }

    /// Every Secret value that a worker reads.
    pub fn secrets(&self) -> BTreeSet<&SecretRef> {
        let mut secrets = BTreeSet::new();
        secrets.extend(self.kafka.tls.iter().flat_map(|tls| &tls.ca));
        secrets.extend(self.kafka.sasl.iter().map(|sasl| &sasl.password));
        if let Some(state) = self.state() {
            secrets.extend(state.master_key.secrets());
            if let Storage::S3 { credentials, .. } = &state.storage {
                secrets.extend(access_key(credentials));
            }
        }
        secrets
    }

    /// What gives stored state its meaning. State is used only by a plan with an equal shape.
    /// It is stored in the epoch record, so its form must not change.
    pub fn state_shape(&self) -> serde_json::Value {
        let Some(aggregate) = &self.aggregate else {
            return serde_json::Value::Null;
        };
        json!({
            "step": aggregate.name,
            "topics": self.topics,
            "groupBy": aggregate.group_by.iter().map(Column::to_string).collect::<Vec<_>>(),
            "compute": aggregate.functions.iter().map(Function::to_string).collect::<Vec<_>>(),
            "windowMillis": aggregate.window.as_ref().map(|window| window.size_millis),
        })
    }

    /// Names the first thing that keeps this plan from carrying on with the state of `running`.
    pub fn state_conflict(&self, running: &Plan) -> Option<String> {
        let place = |state: &State| match &state.storage {
            Storage::S3 { bucket, prefix, .. } => format!("s3://{bucket}/{prefix}"),
            Storage::Folder { claim_name, .. } => format!("claim {claim_name:?}"),
        };
        let key = |state: &State| state.master_key.identity();
        if let Some(change) = self.shape_change(&running.state_shape()) {
            Some(change)
        } else if self.state().map(place) != running.state().map(place) {
            Some("state.storage names another place".to_owned())
        } else if self.state().map(key) != running.state().map(key) {
            Some("state.encryption names another key".to_owned())
        } else {
            None
        }
    }

    /// Names the first difference from a stored [`Plan::state_shape`].
    pub fn shape_change(&self, stored: &serde_json::Value) -> Option<String> {
        let shape = self.state_shape();
        match (shape.as_object(), stored.is_null()) {
            (None, true) => None,
            (None, false) => Some("the aggregate step was removed".to_owned()),
            (Some(_), true) => Some("an aggregate step was added".to_owned()),
            (Some(shape), false) => {
                let (name, now) = shape.iter().find(|(name, now)| stored[name] != **now)?;
                Some(format!("the aggregate's {name} changed from {} to {now}", stored[name]))
            }
        }
    }
}

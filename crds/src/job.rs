//! StreamJob: where records come from, what happens to them and where they go.

use k8s_openapi::api::core::v1::ResourceRequirements;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Audit, DescriptorSet, Kafka, PodSettings, SchemaRegistry, State, Step, StreamJobStatus};

/// Masks and aggregates Kafka topics, exactly once.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "culvert.dev",
    version = "v1alpha1",
    kind = "StreamJob",
    namespaced,
    status = "StreamJobStatus",
    category = "culvert",
    doc = "Masks and aggregates Kafka topics, exactly once.",
    scale(
        spec_replicas_path = ".spec.parallelism.workers",
        status_replicas_path = ".status.workers",
        label_selector_path = ".status.selector"
    ),
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Ready","type":"integer","jsonPath":".status.readyWorkers"}"#,
    printcolumn = r#"{"name":"Workers","type":"integer","jsonPath":".status.workers"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Savepoint","type":"date","jsonPath":".status.lastSavepoint.time"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Image","type":"string","priority":1,"jsonPath":".status.revision.image"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct StreamJobSpec {
    /// Prefix of the job's consumer groups, transactional ids, internal topics and storage paths.
    /// The default is `culvert.<namespace>.<name>`. Immutable.
    #[schemars(length(max = 160))]
    pub id: Option<String>,
    pub kafka: Kafka,
    pub source: Option<Source>,
    /// What happens to each record, in order.
    #[schemars(length(min = 1, max = 1000))]
    pub steps: Option<Vec<Step>>,
    pub sink: Option<Sink>,
    /// Flink SQL with one `INSERT INTO`, in place of `source`, `steps` and `sink`.
    #[schemars(length(min = 1, max = 131_072))]
    pub sql: Option<String>,
    pub parallelism: Option<Parallelism>,
    pub state: Option<State>,
    pub audit: Option<Audit>,
    pub upgrade: Option<Upgrade>,
    /// Stops the workers, and keeps the job's place for as long as it takes.
    pub suspend: Option<bool>,
    /// The workers' image. The chart sets the default.
    pub image: Option<String>,
    pub resources: Option<ResourceRequirements>,
    pub service_account_name: Option<String>,
    pub pod: Option<PodSettings>,
}

/// The topics to read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    #[schemars(length(min = 1))]
    pub topics: Vec<String>,
    /// The default is `Json`. A `Text` record has one field, `line`.
    pub format: Option<Format>,
    pub csv: Option<Csv>,
    /// For `recordKey: Mask`. The default is `format`, or `Text` beside `Csv`.
    pub key_format: Option<Format>,
    pub schema_registry: Option<SchemaRegistry>,
    pub descriptor_set: Option<DescriptorSet>,
    /// Where the first start reads from: `Earliest` (the default), `Latest`, `group:<id>` or an
    /// RFC 3339 time. A partition that is added later is read from its beginning.
    pub start_from: Option<String>,
    pub event_time: Option<EventTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Format {
    Json,
    Text,
    Csv,
    Avro,
    Protobuf,
}

/// For the format `Csv`, in which a record is one row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Csv {
    /// The columns' names, in order. Only a file with a header can do without them.
    pub columns: Option<Vec<String>>,
    /// One character. The default is a comma or, in a file, what its header has in place of commas.
    pub delimiter: Option<String>,
    /// Such as `GB18030` or `windows-1252`. The default is `UTF-8`. Masked rows are written in it too.
    pub encoding: Option<String>,
}

/// When each record happened: `field` and `format`, or `clock`. Required by a window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EventTime {
    /// The field of the source record that holds the time, such as `ts` or `meta.time`.
    pub field: Option<String>,
    pub format: Option<TimeFormat>,
    pub clock: Option<Clock>,
    /// How far a record may lag behind the newest of its partition. The default is `5s`.
    pub out_of_order: Option<String>,
    /// A partition that has been empty for this long no longer holds windows open. The default is `1m`.
    pub idle_after: Option<String>,
    /// A time further ahead of the record's Kafka timestamp is invalid. The default is `1m`.
    pub max_future: Option<String>,
    /// Lets the clock close windows while every partition is idle.
    pub close_when_idle: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TimeFormat {
    Rfc3339,
    Sql,
    UnixSeconds,
    UnixMillis,
    UnixMicros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Clock {
    KafkaTimestamp,
    Processing,
}

/// Where results go. The topics must exist, on the same cluster as the source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sink {
    pub topic: String,
    /// The default is the source's, or `Json` for records that steps have made.
    pub format: Option<Format>,
    /// The Avro schema or `.proto` text to write records under, in place of their own. Of several messages, the first counts.
    pub schema: Option<String>,
    /// The same for the keys of an aggregate's results, which are JSON otherwise.
    pub key_schema: Option<String>,
    /// Where those are registered, if the source has no registry.
    pub schema_registry: Option<SchemaRegistry>,
    /// Gets the topic, partition, offset and reason of each invalid record, never its content.
    /// Without it, the partition waits at that record and the job reports it.
    pub dead_letter_topic: Option<String>,
    /// How often results are committed, and so become visible. The default is `100ms`.
    pub commit_interval: Option<String>,
}

/// How many workers share the job: `workers`, or `min` and `max`. The default is one. There are
/// never more than can get a partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Parallelism {
    #[schemars(range(min = 1, max = 1000))]
    pub workers: Option<i32>,
    /// The default is 1.
    #[schemars(range(min = 1, max = 1000))]
    pub min: Option<i32>,
    /// With it, the count follows the load.
    #[schemars(range(min = 1, max = 1000))]
    pub max: Option<i32>,
    /// How long the workers must be overloaded before there are more. The default is `1m`.
    pub scale_up_after: Option<String>,
    /// How long fewer must have been enough before there are fewer. The default is `10m`.
    pub scale_down_after: Option<String>,
}

/// How a changed spec replaces the one that runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Upgrade {
    /// The default is `Savepoint`.
    pub mode: Option<UpgradeMode>,
    /// How long each phase may take. The default is `10m`.
    pub timeout: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpgradeMode {
    #[default]
    Savepoint,
    LastState,
    DiscardState,
}

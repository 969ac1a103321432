//! What the chart tells the operator.

use culvert_crds::PodSettings;
use culvert_plan::{Problem, read_strictly};
use k8s_openapi::api::core::v1::ResourceRequirements;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub workers: WorkerDefaults,
    /// The only one to look at. Without it, all are.
    pub watch_namespace: Option<String>,
    /// Whether more than a forwarded port reaches the web page.
    #[serde(default)]
    pub exposes_page: bool,
}

/// What a job gets where its spec is silent. A job that runs gets a change at its next upgrade.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerDefaults {
    /// Empty is the operator's own, so that whatever replaces that image replaces this one too.
    #[serde(default)]
    pub image: String,
    pub resources: Option<ResourceRequirements>,
    pub service_account_name: Option<String>,
    #[serde(default)]
    pub pod: PodSettings,
}

impl Settings {
    pub fn parse(json: &str) -> Result<Settings, Problem> {
        read_strictly("values", &serde_json::from_str(json).map_err(|error| Problem::new("values", error))?)
    }
}

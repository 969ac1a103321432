//! The resources that users apply. Doc comments on these types become the CRDs' descriptions.
//!
//! These types give shape only. `culvert-plan` decides whether a value makes sense.

mod database;
mod editor;
mod formats;
mod job;
mod kafka;
mod lifecycle;
mod pod;
mod rule;
mod savepoint;
mod schema;
mod state;
mod status;
mod steps;
mod validations;
mod vault;

pub use database::*;
pub use editor::editor_schema;
pub use formats::*;
pub use job::*;
pub use kafka::*;
pub use lifecycle::*;
pub use pod::*;
pub use rule::*;
pub use savepoint::*;
pub use schema::{Spec, definitions};
pub use state::*;
pub use status::*;
pub use steps::*;
pub use vault::*;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const GROUP: &str = "culvert.dev";
pub const API_VERSION: &str = "culvert.dev/v1alpha1";

/// One value of a Secret in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    pub name: String,
    pub key: String,
}

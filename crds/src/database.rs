//! MySQL and PostgreSQL.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SecretRef;

/// Its sessions are read-only.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Database {
    /// `postgresql://host:port/name` or `mysql://host:port/name`.
    pub url: String,
    pub username: String,
    pub password: SecretRef,
    pub tls: Option<DatabaseTls>,
}

/// TLS is on by default, and the host name is verified.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DatabaseTls {
    /// PEM certificates to trust beside the system's.
    pub ca: Option<SecretRef>,
    /// Connects in plain text.
    pub disabled: Option<bool>,
}

impl Database {
    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.tls.iter().flat_map(|tls| &tls.ca).chain([&self.password])
    }
}

/// Adds to each record the one row that a query finds for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lookup {
    pub database: Database,
    /// One `SELECT`, with `$1` and so on for PostgreSQL, or `?` for MySQL.
    pub query: String,
    /// SQL expressions over the record, whose values are bound to those.
    pub arguments: Option<Vec<String>>,
    /// The field that gets the row as an object, or null if there is none.
    #[serde(rename = "as")]
    pub alias: String,
    /// A query that takes longer is tried again. The default is `5s`.
    pub timeout: Option<String>,
    /// How long an answer is used. The default is `1m`.
    pub cache_for: Option<String>,
    /// How many queries each worker runs at once. The default is 8.
    #[schemars(range(min = 1, max = 100))]
    pub connections: Option<i32>,
}

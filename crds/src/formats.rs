//! Where the schemas of Avro and Protobuf come from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SecretRef;

/// A registry with Confluent's API. Its login is `username` with `password`, or `token`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SchemaRegistry {
    pub url: String,
    /// PEM certificates to trust in place of the system's.
    pub ca: Option<SecretRef>,
    pub username: Option<String>,
    pub password: Option<SecretRef>,
    /// A bearer token.
    pub token: Option<SecretRef>,
}

/// The output of `protoc --include_imports --descriptor_set_out`, in exactly one of `secret` and `configMap`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DescriptorSet {
    pub secret: Option<SecretRef>,
    /// One value of a ConfigMap in the same namespace.
    pub config_map: Option<SecretRef>,
    /// The full name of the records' message, such as `shop.Order`.
    pub message: String,
    /// That of their keys, for `recordKey: Mask`.
    pub key_message: Option<String>,
}

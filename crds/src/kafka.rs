//! How a job reaches and logs in to Kafka.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AwsCredentials, SecretRef, VaultSecret};

/// The one cluster that the job reads and writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kafka {
    /// Brokers, each as `host:port`.
    pub bootstrap_servers: Vec<String>,
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
    /// Further librdkafka settings. Those that would break a guarantee or hold a secret are refused.
    pub properties: Option<BTreeMap<String, IntOrString>>,
}

/// TLS is on by default, and host names are verified.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// PEM certificates to trust in place of the system's.
    pub ca: Option<SecretRef>,
    /// In place of `ca`: JKS or PKCS#12.
    pub trust_store: Option<SecretRef>,
    pub trust_store_password: Option<SecretRef>,
    /// For mutual TLS: the client's PEM certificate, with its chain.
    pub certificate: Option<SecretRef>,
    pub private_key: Option<SecretRef>,
    /// In place of those two: JKS or PKCS#12.
    pub key_store: Option<SecretRef>,
    pub key_store_password: Option<SecretRef>,
    /// Of an encrypted `privateKey`, or of the key in a JKS store if it has its own.
    pub key_password: Option<SecretRef>,
    /// Connects in plain text.
    pub disabled: Option<bool>,
}

/// Exactly one of `password`, `jaasConfig`, `vault`, `awsSecretsManager` and `oauth`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sasl {
    pub mechanism: SaslMechanism,
    /// With `password`.
    pub username: Option<String>,
    pub password: Option<SecretRef>,
    /// A `sasl.jaas.config` value, or a JAAS file with a `KafkaClient` section.
    pub jaas_config: Option<SecretRef>,
    pub vault: Option<VaultSecret>,
    pub aws_secrets_manager: Option<AwsSecret>,
    /// For `OAUTHBEARER`.
    pub oauth: Option<OAuth>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SaslMechanism {
    #[serde(rename = "PLAIN")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512")]
    ScramSha512,
    #[serde(rename = "OAUTHBEARER")]
    OAuthBearer,
}

/// A secret whose value is JSON, with `username` and `password`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AwsSecret {
    /// Its name or ARN.
    pub secret_id: String,
    /// The default is the region in an ARN, and else comes from `AWS_REGION`.
    pub region: Option<String>,
    pub endpoint: Option<String>,
    pub credentials: Option<AwsCredentials>,
}

/// The client credentials grant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OAuth {
    pub token_endpoint: String,
    pub client_id: String,
    pub client_secret: SecretRef,
    pub scope: Option<String>,
    /// PEM certificates to trust at the endpoint, in place of the system's.
    pub ca: Option<SecretRef>,
}

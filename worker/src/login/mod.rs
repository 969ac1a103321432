//! Turns `kafka.tls` and `kafka.sasl` into what librdkafka takes. Nothing of it touches the disk.

mod diagnose;
mod jaas;
mod stores;

use std::collections::BTreeMap;
use std::time::Duration;

use culvert_crds::{Kafka, Sasl, SaslMechanism};
use culvert_keys::logins;
use culvert_plan::SecretValues;

pub use diagnose::{diagnose, refusal};

use crate::clock::Now;
use crate::fault::Fault;

const CA: &str = "ssl.ca.pem";
const CERTIFICATE: &str = "ssl.certificate.pem";
const KEY: &str = "ssl.key.pem";
/// How often Vault and Secrets Manager are asked whether a login has changed.
const ASK_AGAIN: Duration = Duration::from_secs(15);

/// It holds passwords, so it has no `Debug`.
#[derive(Clone, Default, PartialEq)]
pub struct Login {
    pub settings: BTreeMap<&'static str, String>,
    /// With when it expires, in milliseconds since 1970.
    pub token: Option<(String, i64)>,
    /// How long it holds while no Secret changes.
    pub good_for: Option<Duration>,
    has_tls: bool,
}

impl Login {
    pub async fn resolve(kafka: &Kafka, secrets: &SecretValues) -> Result<Login, Fault> {
        let tls = kafka.tls.clone().unwrap_or_default();
        let mut login = Login { has_tls: tls.disabled != Some(true), ..Login::default() };
        let protocol = match (kafka.sasl.is_some(), login.has_tls) {
            (true, true) => "SASL_SSL",
            (false, true) => "SSL",
            (true, false) => "SASL_PLAINTEXT",
            (false, false) => "PLAINTEXT",
        };
        login.settings.insert("security.protocol", protocol.to_owned());
        login.settings.extend(stores::authorities(&tls, secrets)?.map(|pem| (CA, pem)));
        login.settings.extend(
            stores::identity(&tls, secrets)?
                .into_iter()
                .flat_map(|(chain, key)| [(CERTIFICATE, chain), (KEY, key)]),
        );
        if let Some(sasl) = &kafka.sasl {
            login.add_sasl(sasl, secrets).await?;
        }
        Ok(login)
    }

    async fn add_sasl(&mut self, sasl: &Sasl, secrets: &SecretValues) -> Result<(), Fault> {
        let unavailable = |error: culvert_keys::KeyError| Fault::lasting("CredentialsUnavailable", error);
        let mechanism = serde_json::json!(sasl.mechanism).as_str().unwrap_or_default().to_owned();
        self.settings.insert("sasl.mechanism", mechanism);
        let (user, password) = match sasl {
            Sasl { oauth: Some(oauth), .. } => {
                let (token, lifetime) = logins::token(oauth, secrets).await.map_err(unavailable)?;
                (self.token, self.good_for) =
                    (Some((token, Now::read().millis + lifetime.as_millis() as i64)), Some(lifetime * 2 / 3));
                return Ok(());
            }
            Sasl { vault: Some(vault), .. } => {
                logins::from_vault(vault, secrets).await.map_err(unavailable)?
            }
            Sasl { aws_secrets_manager: Some(aws), .. } => {
                logins::from_aws(aws, secrets).await.map_err(unavailable)?
            }
            Sasl { jaas_config: Some(secret), .. } => {
                jaas::login(secrets.text(secret)?, sasl.mechanism == SaslMechanism::Plain)
                    .map_err(|problem| culvert_plan::SecretError::new(secret, problem))?
            }
            Sasl { username, password, .. } => {
                let password = password.as_ref().map(|secret| secrets.text(secret)).transpose()?;
                (username.clone().unwrap_or_default(), password.unwrap_or_default().to_owned())
            }
        };
        if [&user, &password].iter().any(|text| text.is_empty() || text.contains('\0')) {
            return Err(Fault::lasting(
                "CredentialsUnavailable",
                "the user's name or password is empty, or is not text",
            ));
        }
        self.good_for = (sasl.vault.is_some() || sasl.aws_secrets_manager.is_some()).then_some(ASK_AGAIN);
        self.settings.extend([("sasl.username", user), ("sasl.password", password)]);
        Ok(())
    }
}

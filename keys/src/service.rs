//! Makes and unwraps data keys under a job's master key.

use std::collections::BTreeMap;

use culvert_plan::{JobName, MasterKey, SecretError, SecretValues};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::aws_kms::AwsKms;
use crate::data_key::derive;
use crate::{DataKey, OpenError, Purpose};

const WRAPPED_VERSION: u32 = 1;

/// Ties a wrapped key to one job.
pub(crate) type Context = BTreeMap<String, String>;

/// The only form in which a data key is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WrappedKey {
    version: u32,
    service: String,
    context: Context,
    #[serde(with = "hex")]
    ciphertext: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error("AWS KMS has no region; set state.encryption.awsKms.region")]
    NoRegion,
    #[error("AWS KMS could not {action} under `{key_id}`: {cause}")]
    Kms { action: &'static str, key_id: String, cause: String },
    #[error("the master key is not the one that this state was made with; put that key back")]
    WrongMasterKey,
    #[error("the state's key was wrapped by `{0}`; put that back in state.encryption")]
    AnotherService(String),
    #[error("the state's key belongs to another job, {0}; use that job's name and namespace, or another id")]
    AnotherJob(String),
    #[error("the wrapped key has format version {0}, which needs a newer release")]
    UnknownVersion(u32),
    #[error("the wrapped key is damaged")]
    Damaged,
}

enum Backend {
    Secret(DataKey),
    AwsKms(AwsKms),
}

pub struct KeyService {
    backend: Backend,
    context: Context,
}

impl KeyService {
    pub async fn new(
        job: &JobName,
        master_key: &MasterKey,
        secrets: &SecretValues,
    ) -> Result<KeyService, KeyError> {
        let backend = match master_key {
            MasterKey::Secret(secret) => {
                Backend::Secret(DataKey::new(derive(secrets.master_key(secret)?, &[], "master key")))
            }
            MasterKey::AwsKms(kms) => Backend::AwsKms(AwsKms::new(kms, secrets).await?),
        };
        let context = [("culvert.dev/namespace", &job.namespace), ("culvert.dev/job", &job.name)];
        let context = context.map(|(name, value)| (name.to_owned(), value.clone())).into();
        Ok(KeyService { backend, context })
    }

    /// For the key of another job, whose master key the user has named.
    pub fn as_owner_of(self, wrapped: &WrappedKey) -> KeyService {
        KeyService { context: wrapped.context.clone(), ..self }
    }

    fn name(&self) -> &'static str {
        match self.backend {
            Backend::Secret(_) => "secret",
            Backend::AwsKms(_) => "awsKms",
        }
    }

    /// Makes a data key. With KMS, the caller never sees it in the clear.
    pub async fn generate(&self) -> Result<WrappedKey, KeyError> {
        let ciphertext = match &self.backend {
            Backend::Secret(master) => {
                master.seal(Purpose::Wrapping, &owner(&self.context), DataKey::generate().material())
            }
            Backend::AwsKms(kms) => kms.generate(&self.context).await?,
        };
        Ok(WrappedKey {
            version: WRAPPED_VERSION,
            service: self.name().to_owned(),
            context: self.context.clone(),
            ciphertext,
        })
    }

    pub async fn unwrap(&self, wrapped: &WrappedKey) -> Result<DataKey, KeyError> {
        if wrapped.version != WRAPPED_VERSION {
            return Err(KeyError::UnknownVersion(wrapped.version));
        } else if wrapped.service != self.name() {
            return Err(KeyError::AnotherService(wrapped.service.clone()));
        } else if wrapped.context != self.context {
            return Err(KeyError::AnotherJob(owner(&wrapped.context)));
        }
        let plain = Zeroizing::new(match &self.backend {
            Backend::Secret(master) => {
                match master.open(Purpose::Wrapping, &owner(&self.context), &wrapped.ciphertext) {
                    Err(OpenError::AnotherKey) => return Err(KeyError::WrongMasterKey),
                    other => other.map_err(|_| KeyError::Damaged)?,
                }
            }
            Backend::AwsKms(kms) => kms.decrypt(&wrapped.ciphertext, &self.context).await?,
        });
        let material = plain.as_slice().try_into().map_err(|_| KeyError::Damaged)?;
        Ok(DataKey::new(Zeroizing::new(material)))
    }
}

/// `namespace/name`
fn owner(context: &Context) -> String {
    context.values().rev().cloned().collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use culvert_crds::SecretRef;

    use super::*;

    async fn service(job: &str, master: &str) -> Result<KeyService, KeyError> {
        let secret = SecretRef { name: "master".into(), key: "key".into() };
        let mut secrets = SecretValues::default();
        secrets.insert(&secret, master.into());
        let job = JobName { namespace: "bank".into(), name: job.into() };
        KeyService::new(&job, &MasterKey::Secret(secret), &secrets).await
    }

    #[tokio::test]
    async fn a_key_unwraps_only_for_its_job_and_master_key() {
        let master = "a".repeat(32);
        let own = service("spend", &master).await.unwrap();
        let mut wrapped = own.generate().await.unwrap();
        let sealed = own.unwrap(&wrapped).await.unwrap().seal(Purpose::Storage, "", b"x");
        assert_eq!(own.unwrap(&wrapped).await.unwrap().open(Purpose::Storage, "", &sealed).unwrap(), b"x");

        let other_master = service("spend", &"b".repeat(32)).await.unwrap();
        assert!(matches!(other_master.unwrap(&wrapped).await, Err(KeyError::WrongMasterKey)));
        let other_job = service("other", &master).await.unwrap();
        assert!(
            matches!(other_job.unwrap(&wrapped).await, Err(KeyError::AnotherJob(job)) if job == "bank/spend")
        );
        wrapped.context.clone_from(&other_job.context);
        assert!(matches!(other_job.unwrap(&wrapped).await, Err(KeyError::Damaged)));
    }

    #[tokio::test]
    async fn a_short_master_key_is_refused() {
        assert!(matches!(service("spend", &"a".repeat(31)).await, Err(KeyError::Secret(_))));
    }
}

//! Wraps and unwraps data keys under a job's master key.

use std::collections::BTreeMap;

use culvert_plan::{JobName, MasterKey, SecretError, SecretValues};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::aws::AwsKms;
use crate::data_key::derive;
use crate::scrub::Guard;
use crate::vault::Transit;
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
    #[error("{service} could not {action}: {cause}")]
    Service { service: &'static str, action: String, cause: String },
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

pub(crate) type Reply<'a> = BoxFuture<'a, Result<Vec<u8>, KeyError>>;

/// All that is needed of a key service. What it has wrapped must unwrap only with the same context.
pub(crate) trait Wrapper: Send + Sync {
    fn name(&self) -> &'static str;

    fn wrap<'a>(&'a self, plain: &'a [u8], context: &'a Context) -> Reply<'a>;

    fn unwrap<'a>(&'a self, wrapped: &'a [u8], context: &'a Context) -> Reply<'a>;
}

/// The master key of a Secret.
impl Wrapper for DataKey {
    fn name(&self) -> &'static str {
        "secret"
    }

    fn wrap<'a>(&'a self, plain: &'a [u8], context: &'a Context) -> Reply<'a> {
        async move { Ok(self.seal(Purpose::Wrapping, &owner(context), plain)) }.boxed()
    }

    fn unwrap<'a>(&'a self, wrapped: &'a [u8], context: &'a Context) -> Reply<'a> {
        let why =
            |error| if error == OpenError::AnotherKey { KeyError::WrongMasterKey } else { KeyError::Damaged };
        async move { self.open(Purpose::Wrapping, &owner(context), wrapped).map_err(why) }.boxed()
    }
}

/// Keep one only for as long as it is used: the buffers of its connections are zeroed when it goes.
pub struct KeyService {
    wrapper: Box<dyn Wrapper>,
    /// See [`MasterKey::identity`].
    pub identity: String,
    context: Context,
    opens_any_job: bool,
    // Last, so that it outlives the rest.
    _scrubbing: Guard,
}

impl KeyService {
    pub async fn new(
        job: &JobName,
        master_key: &MasterKey,
        secrets: &SecretValues,
    ) -> Result<KeyService, KeyError> {
        let guard = Guard::new();
        let wrapper: Box<dyn Wrapper> = match master_key {
            MasterKey::Secret(secret) => {
                Box::new(DataKey::new(&derive(secrets.master_key(secret)?, &[], "master key")))
            }
            MasterKey::AwsKms(kms) => Box::new(AwsKms::new(kms, secrets).await?),
            MasterKey::Vault(key) => Box::new(Transit::new(key, secrets).await?),
        };
        let context = [("culvert.dev/namespace", &job.namespace), ("culvert.dev/job", &job.name)];
        let context = context.map(|(name, value)| (name.to_owned(), value.clone())).into();
        Ok(KeyService {
            wrapper,
            identity: master_key.identity(),
            context,
            opens_any_job: false,
            _scrubbing: guard,
        })
    }

    /// For a master key that a person has named in order to read another job's files.
    pub fn for_any_job(self) -> KeyService {
        KeyService { opens_any_job: true, ..self }
    }

    pub async fn wrap(&self, key: &DataKey) -> Result<WrappedKey, KeyError> {
        let (service, context) = (self.wrapper.name().to_owned(), self.context.clone());
        let ciphertext = self.wrapper.wrap(key.material(), &context).await?;
        let wrapped = WrappedKey { version: WRAPPED_VERSION, service, context, ciphertext };
        // A principal that may only encrypt would otherwise lose all that is written under the key.
        self.unwrap(&wrapped).await?.is_same(key).then_some(wrapped).ok_or(KeyError::Damaged)
    }

    pub async fn unwrap(&self, wrapped: &WrappedKey) -> Result<DataKey, KeyError> {
        if wrapped.version != WRAPPED_VERSION {
            return Err(KeyError::UnknownVersion(wrapped.version));
        } else if wrapped.service != self.wrapper.name() {
            return Err(KeyError::AnotherService(wrapped.service.clone()));
        } else if wrapped.context != self.context && !self.opens_any_job {
            return Err(KeyError::AnotherJob(owner(&wrapped.context)));
        }
        let plain = Zeroizing::new(self.wrapper.unwrap(&wrapped.ciphertext, &wrapped.context).await?);
        Ok(DataKey::new(plain.as_slice().try_into().map_err(|_| KeyError::Damaged)?))
    }
}

/// `namespace/name`
pub(crate) fn owner(context: &Context) -> String {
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
        let mut wrapped = own.wrap(&DataKey::generate()).await.unwrap();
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

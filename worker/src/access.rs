//! What a job is reached and opened with. It can change while the job runs.

use std::sync::Arc;
use std::time::Duration;

use culvert_keys::{DataKey, KeyRing, KeyService};
use culvert_plan::{JobName, MasterKey, Plan, SecretValues};
use culvert_state::{KeyFolder, Lineage, Store, Unwrapped, ring_of};

use crate::clock::Now;
use crate::fault::Fault;

#[derive(Clone, PartialEq)]
pub struct Access {
    pub job: JobName,
    pub secrets: SecretValues,
    pub descriptor_set: Option<Arc<[u8]>>,
    pub state_key: Option<MasterKey>,
    /// With how old its data key may get.
    pub audit_key: Option<(MasterKey, Duration)>,
    pub earlier_keys: Vec<MasterKey>,
}

/// A ring, and how it came about.
pub struct Opened {
    pub ring: KeyRing,
    pub unwrapped: Vec<Unwrapped>,
    pub was_created: bool,
}

impl Access {
    pub fn new(plan: &Plan, secrets: SecretValues) -> Access {
        let (state_key, audit) =
            (plan.state.as_ref().map(|state| state.master_key.clone()), plan.audit.as_ref());
        let audit_key = audit.map(|audit| (audit.master_key.clone(), audit.rotate_every));
        Access {
            job: plan.job.clone(),
            secrets,
            descriptor_set: None,
            state_key,
            audit_key,
            earlier_keys: Vec::new(),
        }
    }

    pub async fn service(&self, master_key: &MasterKey) -> Result<KeyService, Fault> {
        Ok(KeyService::new(&self.job, master_key, &self.secrets).await?)
    }

    /// Those of `master_key` and of the earlier ones, as far as they can be had.
    pub async fn services(&self, master_key: &MasterKey) -> Result<Vec<KeyService>, Fault> {
        let (own, mut earlier) = (self.service(master_key).await, Vec::new());
        for key in &self.earlier_keys {
            earlier.extend(self.service(key).await);
        }
        match own {
            Err(fault) if earlier.is_empty() => Err(fault),
            own => Ok(own.into_iter().chain(earlier).collect()),
        }
    }

    /// The keys of the state in `store`. Where there are none yet, the first is made, and stored if `may_write`.
    pub async fn state_keys(
        &self,
        store: &Store,
        master_key: &MasterKey,
        may_write: bool,
    ) -> Result<Opened, Fault> {
        let first = async |services: &[KeyService]| Ok(Lineage::first_key(store, services).await?);
        self.open(&KeyFolder::of(store), master_key, may_write, first).await
    }

    pub async fn open(
        &self,
        folder: &KeyFolder,
        master_key: &MasterKey,
        may_write: bool,
        first: impl AsyncFn(&[KeyService]) -> Result<DataKey, Fault>,
    ) -> Result<Opened, Fault> {
        let (services, mut was_created) = (self.services(master_key).await?, false);
        loop {
            let unwrapped = folder.unwrap(0, &services).await?;
            if let Some(ring) = ring_of(&unwrapped) {
                return Ok(Opened { ring, unwrapped, was_created });
            }
            let key = match first(&services).await {
                // Another worker has started the job meanwhile.
                Err(_) if !folder.unwrap(0, &services).await?.is_empty() => continue,
                key => key?,
            };
            if !may_write {
                return Ok(Opened { ring: KeyRing::new(1, key), unwrapped, was_created });
            }
            was_created = folder.create(1, &key, Now::read().millis / 1000, &services[0]).await?;
        }
    }
}

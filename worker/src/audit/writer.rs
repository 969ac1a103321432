//! An audit log with its keys.

use culvert_crds::AuditHead;
use culvert_keys::{DataKey, KeyService};
use culvert_plan::MasterKey;
use culvert_state::{AuditLog, StateError};
use serde_json::Value;

use crate::access::{Access, Opened};
use crate::fault::Fault;

pub struct Writer {
    pub log: AuditLog,
    pub keys: Opened,
    pub head: AuditHead,
}

impl Writer {
    /// With `may_start`, a log that is not there yet gets its first key.
    pub async fn open(
        log: AuditLog,
        access: &Access,
        master_key: &MasterKey,
        may_start: bool,
    ) -> Result<Writer, Fault> {
        let first = async |_: &[KeyService]| match (log.is_empty().await?, may_start) {
            (true, true) => Ok(DataKey::generate()),
            (true, false) => Err(Fault::lasting(
                "AuditFailed",
                "there is no audit log under this id; check --namespace and --id",
            )),
            (false, _) => {
                Err(StateError::damaged("the audit log", "its folder `keys` is gone; put that back").into())
            }
        };
        let keys = access.open(&log.keys(), master_key, true, first).await?;
        Ok(Writer { log, keys, head: AuditHead::default() })
    }

    pub async fn append(&mut self, events: &[Value]) -> Result<(), Fault> {
        self.head = self.log.append(self.head.clone(), events, &self.keys.ring).await?;
        Ok(())
    }
}

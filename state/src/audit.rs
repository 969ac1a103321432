//! The audit log: one chain of sealed entries, each with the hash of the file before it.
//!
//! An entry's file is named by its number and is made only once, so any number of writers agree on
//! one order without knowing of each other.

use culvert_crds::AuditHead;
use culvert_keys::KeyRing;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::store::Envelope;
use crate::{KeyFolder, StateError, Store};

const LOG: &str = "audit/log";

#[derive(Serialize, Deserialize)]
struct Entry {
    previous: String,
    events: Vec<Value>,
}

pub struct AuditLog {
    store: Store,
    job_id: String,
}

fn path(sequence: u64) -> String {
    format!("{LOG}/{sequence:012}.json")
}

fn head(sequence: u64, file: &[u8]) -> AuditHead {
    AuditHead { sequence, hash: hex::encode(Sha256::digest(file)) }
}

impl AuditLog {
    pub fn new(store: Store, job_id: &str) -> AuditLog {
        AuditLog { store, job_id: job_id.to_owned() }
    }

    /// It has keys of its own, so that whoever may read it need not be able to read state.
    pub fn keys(&self) -> KeyFolder {
        KeyFolder { store: self.store.clone(), folder: "audit/keys".to_owned() }
    }

    fn place(&self, sequence: u64) -> String {
        format!("{}/{}", self.job_id, path(sequence))
    }

    pub async fn is_empty(&self) -> Result<bool, StateError> {
        Ok(self.store.files.list(LOG).await?.is_empty())
    }

    /// It never writes at or before `known`, so entries that were cut off the end leave a gap.
    pub async fn append(
        &self,
        mut known: AuditHead,
        events: &[Value],
        keys: &KeyRing,
    ) -> Result<AuditHead, StateError> {
        loop {
            // In strides that double and then halve, as a log can be too long to list each time.
            let (mut stride, mut grows) = (1, true);
            while stride > 0 {
                let file = self.store.files.get(&path(known.sequence + stride)).await?;
                grows &= file.is_some();
                known = file.map_or(known.clone(), |file| head(known.sequence + stride, &file));
                stride = if grows { stride * 2 } else { stride / 2 };
            }
            let (sequence, entry) =
                (known.sequence + 1, Entry { previous: known.hash.clone(), events: events.to_vec() });
            let file = Envelope::seal(&keys.active().1, &self.place(sequence), &entry).to_bytes();
            let written = head(sequence, &file);
            if self.store.files.put(&path(sequence), file, true).await? {
                return Ok(written);
            }
        }
    }

    /// Hands over each entry once it is verified, and stops at the first that is not. `anchor` is a head
    /// from elsewhere, which the log must have.
    pub async fn verify<E: From<StateError>>(
        &self,
        keys: &KeyRing,
        anchor: Option<&AuditHead>,
        mut take: impl FnMut(u64, Vec<Value>) -> Result<(), E>,
    ) -> Result<AuditHead, E> {
        let names = self.store.files.list(LOG).await?;
        let numbers = names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok());
        let (mut last, end) =
            (AuditHead::default(), numbers.chain(anchor.map(|it| it.sequence)).max().unwrap_or(0));
        for sequence in 1..=end {
            let (path, file) = (path(sequence), self.store.require(&path(sequence)).await?);
            let Entry { previous, events } =
                Envelope::parse(&path, &file)?.open(keys, &self.place(sequence))?;
            let this = head(sequence, &file);
            if previous != last.hash {
                return Err(StateError::damaged(&path, "it does not follow the entry before it").into());
            } else if anchor.is_some_and(|anchor| anchor.sequence == sequence && *anchor != this) {
                return Err(StateError::damaged(&path, "it is not the entry that the head names").into());
            }
            take(sequence, events)?;
            last = this;
        }
        Ok(last)
    }
}

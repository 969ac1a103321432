//! What can go wrong with state. No variant holds a key or a value from it.

use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("storage: {0}")]
    Storage(String),
    #[error(
        "storage: it has overwritten a file that it was to write only if new, so workers would overwrite each other's keys; \
         use a store, and a proxy if any, that honours conditional writes (If-None-Match)"
    )]
    NoConditionalWrites,
    #[error("{}: {cause}", path.display())]
    Disk { path: PathBuf, cause: std::io::Error },
    /// RocksDB's messages can quote keys, so only their kind is kept.
    #[error("local state: RocksDB failed with {0}")]
    RocksDb(String),
    #[error("{what} cannot be read: {cause}")]
    Damaged { what: String, cause: String },
    #[error(
        "shard {shard} of the step `{step}` has no checkpoint that can be read, and its log has been trimmed; \
         put its files in storage back, or start over with state.restoreFrom or a new id"
    )]
    Lost { step: String, shard: u32 },
    #[error(
        "shard {shard} of the step `{step}` has newer checkpoints than its offset, so another worker may have it"
    )]
    Overtaken { step: String, shard: u32 },
    #[error(transparent)]
    Key(#[from] culvert_keys::KeyError),
    #[error(transparent)]
    Secret(#[from] culvert_plan::SecretError),
}

impl StateError {
    pub fn damaged(what: impl ToString, cause: impl ToString) -> StateError {
        StateError::Damaged { what: what.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn disk(path: &Path) -> impl Fn(std::io::Error) -> StateError {
        move |cause| StateError::Disk { path: path.to_owned(), cause }
    }
}

impl From<rocksdb::Error> for StateError {
    fn from(error: rocksdb::Error) -> StateError {
        StateError::RocksDb(match error.kind() {
            // These name a file and the system's error, such as a full disk.
            rocksdb::ErrorKind::IOError => error.into_string(),
            kind => format!("{kind:?}"),
        })
    }
}

/// S3's replies can quote the request with its credentials, so only their code is kept. The time
/// that the request took goes too, as it would make each repeat of one error look new.
impl From<object_store::Error> for StateError {
    fn from(error: object_store::Error) -> StateError {
        let text = error.to_string();
        let before_reply = text.split(['<', '{', '\n']).next().unwrap_or_default();
        let timed = before_reply
            .split_once(" - ")
            .and_then(|(request, cause)| Some((request.rsplit_once(" in ")?.0, cause)));
        let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next()).unwrap_or_default();
        StateError::Storage(match timed {
            Some((request, cause)) => format!("{request}: {cause}{code}"),
            None => format!("{before_reply}{code}"),
        })
    }
}

#[test]
fn a_storage_error_keeps_its_code_but_not_the_reply() {
    let reply =
        "<Error><Code>SignatureDoesNotMatch</Code><CanonicalRequest>token:hunter2</CanonicalRequest></Error>";
    let source =
        format!("Error performing GET https://s3.example/b in 3.2ms - 403 Forbidden: {reply}").into();
    assert_eq!(
        StateError::from(object_store::Error::Generic { store: "S3", source }).to_string(),
        "storage: Generic S3 error: Error performing GET https://s3.example/b: 403 Forbidden: SignatureDoesNotMatch"
    );
}

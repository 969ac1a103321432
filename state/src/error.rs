//! What can go wrong with state. No variant holds a key or a value from it.

use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("storage: {0}")]
    Storage(#[from] object_store::Error),
    #[error("{}: {cause}", path.display())]
    Disk { path: PathBuf, cause: std::io::Error },
    /// RocksDB's messages can quote keys, so only their kind is kept.
    #[error("local state: RocksDB failed with {0}")]
    RocksDb(String),
    #[error("{what} cannot be read: {cause}")]
    Damaged { what: String, cause: String },
    #[error(transparent)]
    Key(#[from] culvert_keys::KeyError),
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

//! Folders for local state.

use std::fs::{self, File, TryLockError};
use std::path::Path;

use tempfile::TempDir;

use crate::fault::Fault;

pub fn temporary() -> Result<TempDir, Fault> {
    TempDir::with_prefix("culvert-")
        .map_err(|error| Fault::lasting("LocalStateFailed", format!("no temporary folder: {error}")))
}

/// Makes `folder` if need be, and keeps other processes out of it until the result is dropped.
pub fn lock(folder: &Path) -> Result<File, Fault> {
    let failed = |cause: &dyn std::fmt::Display| {
        Fault::lasting("LocalStateFailed", format!("{}: {cause}", folder.display()))
    };
    let file =
        fs::create_dir_all(folder).and_then(|()| File::open(folder)).map_err(|error| failed(&error))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(failed(&"another culvert process is using it")),
        Err(TryLockError::Error(error)) => Err(failed(&error)),
    }
}

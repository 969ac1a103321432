//! Folders for local state.

use std::fs::{self, File, TryLockError};
use std::path::Path;

use culvert_state::Epoch;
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

/// Frees the disk of state that no worker will use again.
pub fn remove_epochs_before(folder: &Path, current: u32) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_str().and_then(Epoch::number_of).is_some_and(|number| number < current)
            && let Err(error) = fs::remove_dir_all(entry.path())
        {
            tracing::warn!(%error, "could not delete the local state of an earlier epoch");
        }
    }
}

//! Work off the polling thread.

use std::sync::Arc;

use culvert_state::StateError;
use futures::FutureExt;
use futures::future::{BoxFuture, RemoteHandle};

use crate::fault::Fault;

/// Has some executor run a future.
pub type Spawn = Arc<dyn Fn(BoxFuture<'static, ()>) + Send + Sync>;

/// It is cancelled when dropped.
pub(super) struct Task<T>(RemoteHandle<Result<T, StateError>>);

impl<T: Send + 'static> Task<T> {
    pub fn start(
        spawn: &Spawn,
        work: impl Future<Output = Result<T, StateError>> + Send + 'static,
    ) -> Task<T> {
        let (work, handle) = work.remote_handle();
        spawn(work.boxed());
        Task(handle)
    }

    /// It must be dropped once it has given its result.
    pub fn finished(&mut self) -> Option<Result<T, Fault>> {
        (&mut self.0).now_or_never().map(|result| Ok(result?))
    }
}

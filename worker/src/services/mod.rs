//! What records need from outside their stage: schemas, and rows of databases. A stage asks, is told
//! to wait, and asks again, so that no call holds its thread up.

mod answers;
mod codecs;
mod lookups;
mod registry;
mod schemas;

use std::sync::Arc;

use culvert_plan::Plan;
use tokio::runtime::Handle;
use tokio::sync::watch;

pub use answers::{Asker, News};
pub use codecs::Codecs;
pub use lookups::Lookups;
pub use schemas::Schemas;

use crate::access::Access;

/// The default serves a job that needs none.
#[derive(Clone, Default)]
pub struct Services {
    pub news: Arc<News>,
    pub schemas: Option<Arc<Schemas>>,
    /// By their number.
    pub lookups: Vec<Arc<Lookups>>,
}

impl Services {
    pub fn new(plan: &Plan, access: &watch::Receiver<Access>, runtime: &Handle) -> Services {
        let news = Arc::<News>::default();
        Services {
            schemas: Some(Schemas::new(plan, access.clone(), (news.clone(), runtime.clone())).into()),
            lookups: plan
                .lookups()
                .map(|it| Lookups::new(it, access.clone(), (news.clone(), runtime.clone())).into())
                .collect(),
            news,
        }
    }
}

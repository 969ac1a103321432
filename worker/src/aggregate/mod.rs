//! `aggregate`, in two halves. The source stage folds records into partial totals for each group,
//! and the shard that owns a group adds those up and emits the results.

mod clock;
mod event_time;
mod group;
mod partials;
mod results;
mod shard;
mod table;

pub use event_time::event_time;
pub use group::{Contribution, Group, Totals};
pub use partials::Partials;
pub use shard::Shard;

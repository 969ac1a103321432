//! The web page, its JSON API, and what all metrics have in common. The operator serves them for
//! its jobs, and `culvert run` for its own.

mod findings;
mod http;
mod metrics;
mod page;
mod stages;
mod summary;
mod view;

pub use http::{everywhere, loopback_only, probe, serve};
pub use metrics::{Metrics, Scrape};
pub use page::{Jobs, Unavailable, page};
pub use summary::{Health, JobSummary};
pub use view::{JobView, Seen, SeenWorker};

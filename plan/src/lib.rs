//! Turns manifests into a checked [`Plan`], and defines what the operator and workers exchange.
//!
//! The command line, the operator and the workers all check a job through this crate.

pub mod acls;
mod check;
mod database;
pub mod details;
mod digest;
pub mod duration;
pub mod expr;
mod formats;
pub mod manifest;
pub mod memory;
mod outline;
mod plan;
mod problem;
pub mod protocol;
pub mod rules;
mod secrets;
mod shape;
mod sql;
mod state;
mod steps;
pub mod sums;
mod tables;
pub mod time;
pub mod upgrade;
mod window;

pub use check::{check_job, format, master_key, names_rule};
pub use database::{Engine, Query};
pub use digest::{digest, digest_of_bytes, drop_nulls};
pub use formats::*;
pub use outline::StageOutline;
pub use plan::*;
pub use problem::{Problem, read_spec, read_strictly};
pub use secrets::{SecretError, SecretValues};
pub use shape::step_names;
pub use state::*;
pub use steps::*;
pub use tables::*;
pub use window::*;

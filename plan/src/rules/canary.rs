//! What an edit of a MaskingRule has to show on live records.

use std::time::Duration;

use culvert_crds::Canary;
use serde::Serialize;

use crate::duration;
use crate::problem::{Problem, count};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct CanaryLimits {
    pub percent: u32,
    pub duration: Duration,
    pub min_records: u32,
    pub max_exposed: u32,
    pub max_rejected: u32,
    pub max_time_percent: u32,
}

impl CanaryLimits {
    pub fn of(canary: &Canary) -> Result<CanaryLimits, Problem> {
        let limits = || {
            Ok(CanaryLimits {
                percent: count("percent", canary.percent.unwrap_or(10), 1..=100)?,
                duration: duration::setting(
                    "duration",
                    canary.duration.as_deref().unwrap_or("1m"),
                    ["1s", "7d"],
                )?,
                min_records: count("minRecords", canary.min_records.unwrap_or(100), 0..=i32::MAX)?,
                max_exposed: count("maxExposed", canary.max_exposed.unwrap_or(0), 0..=i32::MAX)?,
                max_rejected: count("maxRejected", canary.max_rejected.unwrap_or(0), 0..=i32::MAX)?,
                max_time_percent: count(
                    "maxTimePercent",
                    canary.max_time_percent.unwrap_or(500),
                    100..=i32::MAX,
                )?,
            })
        };
        limits().map_err(|problem: Problem| problem.under("spec.canary"))
    }

    /// For edits that are tried together.
    pub fn strictest(self, other: CanaryLimits) -> CanaryLimits {
        CanaryLimits {
            percent: self.percent.max(other.percent),
            duration: self.duration.max(other.duration),
            min_records: self.min_records.max(other.min_records),
            max_exposed: self.max_exposed.min(other.max_exposed),
            max_rejected: self.max_rejected.min(other.max_rejected),
            max_time_percent: self.max_time_percent.min(other.max_time_percent),
        }
    }
}

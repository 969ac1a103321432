//! What an edit of a MaskingRule has to show on live records.

use std::time::Duration;

use culvert_crds::{Canary, CanaryPhase};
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

impl Default for CanaryLimits {
    fn default() -> CanaryLimits {
        CanaryLimits::of(&Canary::default()).expect("the defaults are within their ranges")
    }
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

    /// The figures are as in a canary's status.
    pub fn verdict(
        self,
        [records, exposed, rejected, time_percent]: [i64; 4],
        is_over: bool,
    ) -> (CanaryPhase, String) {
        let held_back = |finding: String, limit: &str| {
            (
                CanaryPhase::HeldBack,
                format!("{finding}; mend the rule or, if that is meant, raise canary.{limit}"),
            )
        };
        if exposed > self.max_exposed.into() {
            held_back(
                format!("in {exposed} of {records} records it showed a value that the rules in use hide"),
                "maxExposed",
            )
        } else if rejected > self.max_rejected.into() {
            held_back(
                format!("it rejected {rejected} of {records} records that the rules in use accept"),
                "maxRejected",
            )
        } else if !is_over {
            (CanaryPhase::Running, "it is being tried on live records".to_owned())
        } else if records < self.min_records.into() {
            let needed = self.min_records;
            (
                CanaryPhase::Running,
                format!(
                    "it waits until it has been tried on {needed} records; to go on without, lower canary.minRecords"
                ),
            )
        } else if time_percent > self.max_time_percent.into() {
            held_back(format!("it took {time_percent}% of the time of the rules in use"), "maxTimePercent")
        } else {
            (CanaryPhase::Promoted, format!("it kept to its limits on {records} records"))
        }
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

//! What a worker says about itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use culvert_crds::{AuditHead, WatermarkStatus};
use culvert_plan::Plan;
use culvert_plan::details::{Progress, StageDetails, WorkerDetails};
use culvert_plan::protocol::{ALL_INVALID, Counts, Holding, KeyReport, SourceReport, Trouble, WorkerStatus};
use culvert_plan::rules::Rules;
use tokio::sync::watch;

use crate::audit::Journal;
use crate::fault::Fault;
use crate::metrics::WorkerMetrics;
use crate::stage::Tally;
use crate::steps::Program;

/// A watermark that has stood still for this long is worth a line in the log.
const STANDSTILL: Duration = Duration::from_secs(10);

/// Every wait of a stage has a far shorter limit, so one that is silent for this long hangs.
const SILENCE: Duration = Duration::from_secs(300);

/// So many invalid records in a row are no accident.
const JUDGED_RECORDS: u64 = 10;

/// The news from one part of the worker, such as a stage.
#[derive(Default)]
pub struct Report {
    pub ready: bool,
    pub troubles: Vec<Trouble>,
    pub rules_generation: Option<i64>,
    pub watermark: Option<WatermarkStatus>,
    /// Only a stage has one.
    pub holding: Option<Holding>,
    pub restored: u32,
    pub stage: Option<StageDetails>,
    pub oldest_keys: Vec<u32>,
}

/// The news of the worker as a whole.
#[derive(Default)]
pub struct Notes {
    pub config: String,
    pub is_released: bool,
    pub on_trial: Option<String>,
    pub held_back: Vec<String>,
    pub running: Option<(Plan, watch::Receiver<Program>)>,
    pub source: Option<SourceReport>,
    pub partitions: Vec<Progress>,
    pub lag_unknown: Option<String>,
    pub deleted: Vec<String>,
    pub keys: Option<KeyReport>,
    /// By what the keys are of.
    pub wrapped_by: BTreeMap<&'static str, String>,
    pub audit: Option<AuditHead>,
}

impl Report {
    pub fn stopped_by(trouble: Trouble) -> Report {
        Report { troubles: vec![trouble], ..Report::default() }
    }
}

#[derive(Default)]
struct Parts {
    reports: BTreeMap<String, Report>,
    /// When each stage last reported.
    heard: BTreeMap<String, Instant>,
    tally: Tally,
    /// The counts when their share of invalid records was last looked at.
    judged: Counts,
    notes: Notes,
    warnings: BTreeMap<&'static str, Trouble>,
    /// When the watermark last changed, unless its standstill has been logged.
    moved: Option<Instant>,
}

#[derive(Clone, Default)]
pub struct Board {
    parts: Arc<Mutex<Parts>>,
    /// It is here so that it outlasts a failed run.
    pub journal: Journal,
    pub metrics: Arc<WorkerMetrics>,
}

impl Board {
    fn parts(&self) -> MutexGuard<'_, Parts> {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Replaces the last report of `part`, and logs the troubles that are new in it.
    pub fn report(&self, part: &str, report: Report) {
        let mut parts = self.parts();
        parts.heard.extend(report.stage.as_ref().map(|_| (part.to_owned(), Instant::now())));
        let before = parts.reports.entry(part.to_owned()).or_default();
        for trouble in report.troubles.iter().filter(|trouble| !before.troubles.contains(trouble)) {
            tracing::warn!(part, reason = trouble.reason, "{}", trouble.message);
        }
        let (watermark, earlier) = (report.watermark.clone(), std::mem::replace(before, report).watermark);
        if watermark != earlier {
            parts.moved = Some(Instant::now());
        } else if let Some(WatermarkStatus { held_by: Some(source), time, .. }) = watermark
            && parts.moved.take_if(|moved| moved.elapsed() > STANDSTILL).is_some()
        {
            tracing::info!(
                watermark = time,
                "{} partition {} holds the watermark back",
                source.topic,
                source.partition
            );
        }
    }

    pub fn withdraw(&self, part: &str) {
        let mut parts = self.parts();
        parts.reports.remove(part);
        parts.heard.remove(part);
    }

    pub fn count(&self, committed: Tally) {
        let mut parts = self.parts();
        parts.tally.add(committed);
        let (now, then) = (parts.tally.counts, parts.judged);
        if now.read - then.read >= JUDGED_RECORDS {
            parts.judged = now;
            drop(parts);
            let message = "every recent record was set aside as invalid; the dead letters say why";
            let has_none_left = now.invalid - then.invalid >= now.read - then.read;
            self.warn("records", has_none_left.then(|| Fault::passing(ALL_INVALID, message)));
        }
    }

    /// Replaces or ends the warning of `part`, and logs one that is new.
    pub fn warn(&self, part: &'static str, fault: Option<Fault>) {
        let Some(warning) = fault.map(|fault| fault.trouble()) else {
            return drop(self.parts().warnings.remove(part));
        };
        if self.parts().warnings.insert(part, warning.clone()).as_ref() != Some(&warning) {
            tracing::warn!(part, reason = warning.reason, "{}", warning.message);
        }
    }

    pub fn note(&self, write: impl FnOnce(&mut Notes)) {
        write(&mut self.parts().notes);
    }

    pub fn status(&self) -> WorkerStatus {
        let parts = self.parts();
        let reports = || parts.reports.values();
        let holdings = || reports().filter_map(|report| report.holding.as_ref());
        WorkerStatus {
            config: parts.notes.config.clone(),
            is_released: parts.notes.is_released,
            on_trial: parts.notes.on_trial.clone(),
            held_back: parts.notes.held_back.clone(),
            warnings: parts.warnings.values().cloned().collect(),
            keys: parts.notes.keys.clone(),
            oldest_keys: reports().flat_map(|report| report.oldest_keys.clone()).collect(),
            wrapped_by: parts.notes.wrapped_by.values().rev().cloned().collect(),
            audit: parts.notes.audit.clone(),
            source: parts.notes.source,
            deleted: parts.notes.deleted.clone(),
            restored: reports().map(|report| report.restored).sum(),
            busy_percent: reports()
                .flat_map(|it| &it.stage)
                .map(|it| it.load.busy_percent)
                .max()
                .unwrap_or(0),
            trial: parts.tally.trial.clone(),
            holding: Holding {
                paused_by: holdings().map(|it| it.paused_by).max().unwrap_or(0),
                at_rest: holdings().map(|it| it.at_rest).min().unwrap_or(0),
                is_checkpointing: holdings().any(|it| it.is_checkpointing),
                missed: holdings().map(|it| it.missed).max().unwrap_or(0),
                saved: holdings().filter_map(|it| it.saved.clone()).max(),
                failed: holdings().filter_map(|it| it.failed.clone()).max(),
            },
            rules_generation: reports().filter_map(|report| report.rules_generation).min().unwrap_or(0),
            ready: !parts.reports.is_empty() && reports().all(|report| report.ready),
            troubles: reports().flat_map(|report| report.troubles.clone()).collect(),
            counts: parts.tally.counts,
            rules: parts.tally.rules.clone(),
            watermark: reports().find_map(|report| report.watermark.clone()),
        }
    }

    pub fn details(&self) -> WorkerDetails {
        let parts = self.parts();
        WorkerDetails {
            stages: parts.reports.values().filter_map(|report| report.stage.clone()).collect(),
            partitions: parts.notes.partitions.clone(),
            lag_unknown: parts.notes.lag_unknown.clone(),
        }
    }

    pub fn running(&self) -> Option<(Plan, Arc<Rules>)> {
        self.parts()
            .notes
            .running
            .as_ref()
            .map(|(plan, program)| (plan.clone(), program.borrow().rules.clone()))
    }

    /// Trouble is no reason to be restarted, as that would not mend it. Only a stage that hangs is.
    pub fn is_live(&self, now: Instant) -> bool {
        self.parts().heard.values().all(|heard| now - *heard < SILENCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_warns_for_as_long_as_all_its_records_are_invalid() {
        let board = Board::default();
        let warns_after = |(read, invalid)| {
            board.count(Tally { counts: Counts { read, invalid, ..Counts::default() }, ..Tally::default() });
            board.status().warnings.iter().any(|it| it.reason == ALL_INVALID)
        };
        let commits = [(1000, 0), (9, 9), (1, 1), (0, 0), (50, 49)];
        assert_eq!(commits.map(warns_after), [false, false, true, true, false]);
    }

    #[test]
    fn a_worker_in_trouble_is_live_until_a_stage_falls_silent() {
        let (board, later) = (Board::default(), Instant::now() + 2 * SILENCE);
        board.report("worker", Report::stopped_by(Trouble::new("KafkaFailed", "away")));
        assert!(board.is_live(later) && !board.status().ready);
        board.report("stage", Report { stage: Some(StageDetails::default()), ..Report::default() });
        assert!(board.is_live(Instant::now()) && !board.is_live(later));
        board.withdraw("stage");
        assert!(board.is_live(later));
    }
}

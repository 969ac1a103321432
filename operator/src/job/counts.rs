//! The figures in a job's status: its records, its watermark, and each rule's matches. Pure.

use std::time::Duration;

use culvert_crds::{AuditHead, RecordCounts, RuleStatus, StreamJobStatus};
use culvert_plan::protocol::Trouble;
use culvert_plan::sums;

use super::decide::Pass;
use crate::conditions::{self, RULES_MATCH};

/// Counts that keep rising would have status written for ever. So the pause between two writes grows
/// with the time that the job's condition has stood, from the first of these to the second.
const PAUSES: [Duration; 2] = [Duration::from_secs(9), Duration::from_secs(600)];

impl Pass<'_> {
    pub(super) fn count(&mut self) {
        if let Some(fresh) = self.fresh_counts() {
            let settled_for = conditions::ready(&self.status.conditions)
                .map_or(Duration::ZERO, |it| self.age(&it.last_transition_time));
            let pause = if gist(&fresh) == gist(&self.status) {
                (settled_for / 4).clamp(PAUSES[0], PAUSES[1])
            } else {
                PAUSES[0]
            };
            let revisions = |status: &StreamJobStatus| {
                Vec::from_iter(status.rules.iter().map(|it| (it.masking_rule.clone(), it.revision.clone())))
            };
            let is_due = self.status.counted_at.as_ref().is_none_or(|then| self.age(then) >= pause)
                && self.seen.pods.iter().all(|pod| pod.status.is_some())
                && self.status.suspension.is_none();
            if fresh != self.status && (is_due || revisions(&fresh) != revisions(&self.status)) {
                self.status = StreamJobStatus { counted_at: Some(self.time()), ..fresh };
            }
        }
        let status = &mut self.status;
        if status.rules.is_empty() {
            return status.conditions.retain(|condition| condition.type_ != RULES_MATCH);
        }
        let (holds, why) = verdict(&status.rules);
        conditions::set(&mut status.conditions, RULES_MATCH, holds, &why, self.job.generation, self.now);
    }

    fn fresh_counts(&self) -> Option<StreamJobStatus> {
        let (Pass { job, seen, .. }, running) = (self, &self.running()?.config.rules.specs);
        let workers = Vec::from_iter(seen.pods.iter().flat_map(|pod| &pod.status));
        Some(StreamJobStatus {
            rules: sums::rules(running, &workers, &job.status.rules),
            records: Some(sums::records(&workers)).filter(|counts| *counts != RecordCounts::default()),
            audit: self
                .reports()
                .filter_map(|worker| worker.audit.clone())
                .chain(self.status.audit.clone())
                .filter(is_plausible)
                .max(),
            watermark: seen.pods.iter().find_map(|pod| pod.status.as_ref()?.watermark.clone()),
            ..self.status.clone()
        })
    }
}

/// A job chooses its workers' image, so their answers are bounded.
fn is_plausible(head: &AuditHead) -> bool {
    head.sequence < 1 << 40 && head.hash.len() == 64
}

/// What is worth a write, however long the job has been settled.
fn gist(status: &StreamJobStatus) -> impl PartialEq + use<> {
    let rules = Vec::from_iter(
        status
            .rules
            .iter()
            .map(|rule| (rule.records > 0, rule.never_matched, rule.unmatched_paths().count())),
    );
    (
        rules,
        status
            .records
            .as_ref()
            .map(|it| [it.read, it.written, it.invalid, it.late, it.partly_late].map(|count| count > 0)),
    )
}

fn verdict(rules: &[RuleStatus]) -> (Option<bool>, Trouble) {
    let unmatched = || rules.iter().filter(|rule| rule.never_matched);
    let name = |rule: &RuleStatus| {
        let (own, paths) =
            (format!("{}/{}", rule.masking_rule, rule.name), Vec::from_iter(rule.unmatched_paths()));
        match (rule.never_matched, paths.is_empty()) {
            (true, _) => Some(own),
            (false, false) => Some(format!("{own} at {}", paths.join(" and "))),
            (false, true) => None,
        }
    };
    let tried = Vec::from_iter(rules.iter().filter(|rule| rule.records > 0).filter_map(name));
    if !tried.is_empty() {
        let message =
            format!("these rules have never matched, so they may protect nothing: {}", tried.join(", "));
        (Some(false), Trouble::new("NeverMatched", message))
    } else if unmatched().next().is_some() {
        (None, Trouble::new("NoRecords", "some rules have not seen a record yet"))
    } else {
        (Some(true), Trouble::new("AllMatched", "every rule has matched"))
    }
}

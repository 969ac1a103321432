//! The figures in a job's status: its records, its watermark, and each rule's matches. Pure.

use culvert_crds::{RecordCounts, RuleStatus, StreamJobStatus};
use culvert_plan::protocol::{Counts, RuleCounts, Trouble};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;

use super::Job;
use super::observe::Observed;
use crate::conditions::{self, RULES_MATCH};

/// Each write of status brings the job round again, so counts that keep rising need a pause.
const SECONDS_BETWEEN_COUNTS: i64 = 9;

pub fn update(status: &mut StreamJobStatus, job: &Job, seen: &Observed, now: Timestamp) {
    let running = seen.config.iter().flat_map(|config| &config.rules);
    let rules: Vec<_> =
        running.flat_map(|(name, spec)| spec.rules.iter().map(|rule| RuleCounts::of(name, rule))).collect();
    let earlier = |rule: &RuleCounts| {
        job.status
            .rules
            .iter()
            .find(|it| (&it.masking_rule, &it.revision) == (&rule.masking_rule, &rule.revision))
    };
    let edited = rules.len() != job.status.rules.len() || rules.iter().any(|rule| earlier(rule).is_none());
    let due = status
        .counted_at
        .as_ref()
        .is_none_or(|then| now.as_second() >= then.0.as_second() + SECONDS_BETWEEN_COUNTS);
    if seen.config.is_some() && (edited || due && seen.pods.iter().all(|pod| pod.status.is_some())) {
        let sum = |rule: RuleCounts| {
            let reported = seen
                .pods
                .iter()
                .flat_map(|pod| &pod.status)
                .flat_map(|it| &it.rules)
                .filter(|it| it.is_same_rule(&rule));
            let add = |(records, matches): (i64, i64), it: &RuleCounts| {
                (records.saturating_add_unsigned(it.records), matches.saturating_add_unsigned(it.matches))
            };
            let (records, matches) = reported.fold((0, 0), add);
            let never_matched = matches == 0 && earlier(&rule).is_none_or(|it| it.never_matched);
            let RuleCounts { masking_rule, name, revision, .. } = rule;
            RuleStatus { masking_rule, name, revision, records, matches, never_matched }
        };
        status.rules = rules.into_iter().map(sum).collect();
        status.records = records(seen);
        status.watermark = seen.pods.iter().find_map(|pod| pod.status.as_ref()?.watermark.clone());
    }
    if (&status.rules, &status.records, &status.watermark)
        != (&job.status.rules, &job.status.records, &job.status.watermark)
    {
        status.counted_at = Some(Time(now));
    }
    if status.rules.is_empty() {
        return status.conditions.retain(|condition| condition.type_ != RULES_MATCH);
    }
    let (holds, why) = verdict(&status.rules);
    conditions::set(&mut status.conditions, RULES_MATCH, holds, &why, job.generation, now);
}

fn records(seen: &Observed) -> Option<RecordCounts> {
    let sum = |of: fn(&Counts) -> u64| {
        seen.pods
            .iter()
            .flat_map(|pod| &pod.status)
            .fold(0, |sum: i64, it| sum.saturating_add_unsigned(of(&it.counts)))
    };
    let counts = RecordCounts {
        read: sum(|it| it.read),
        written: sum(|it| it.written),
        invalid: sum(|it| it.invalid),
        late: sum(|it| it.late),
    };
    Some(counts).filter(|counts| *counts != RecordCounts::default())
}

fn verdict(rules: &[RuleStatus]) -> (Option<bool>, Trouble) {
    let unmatched = || rules.iter().filter(|rule| rule.never_matched);
    let tried: Vec<_> = unmatched()
        .filter(|rule| rule.records > 0)
        .map(|rule| format!("{}/{}", rule.masking_rule, rule.name))
        .collect();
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

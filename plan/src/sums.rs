//! Adds up what a job's workers have counted. A job chooses their image, so no sum may overflow.

use culvert_crds::{PathStatus, RecordCounts, RuleStatus};

use crate::protocol::{Counts, RuleCounts, WorkerStatus};
use crate::rules::RuleSpecs;

/// One for each rule of `running`. `earlier` says which have matched before a restart.
pub fn rules(running: &RuleSpecs, workers: &[&WorkerStatus], earlier: &[RuleStatus]) -> Vec<RuleStatus> {
    let sum = |rule: RuleCounts| {
        let reported = || workers.iter().flat_map(|it| &it.rules).filter(|it| it.is_same_rule(&rule));
        let (records, matches) =
            (total(reported().map(|it| it.records)), total(reported().map(|it| it.matches)));
        let before = earlier
            .iter()
            .find(|it| (&it.masking_rule, &it.revision) == (&rule.masking_rule, &rule.revision));
        let never_matched = matches == 0 && before.is_none_or(|it| it.never_matched);
        let path = |(index, (path, _)): (usize, &(String, u64))| {
            let matches = total(reported().filter_map(|it| it.paths.get(index)).map(|(_, count)| *count));
            let before = before.and_then(|it| it.paths.get(index));
            PathStatus {
                path: path.clone(),
                matches,
                never_matched: matches == 0 && before.is_none_or(|it| it.never_matched),
            }
        };
        let paths = rule.paths.iter().enumerate().map(path).collect();
        let RuleCounts { masking_rule, name, revision, .. } = rule;
        RuleStatus { masking_rule, name, revision, records, matches, never_matched, paths }
    };
    running
        .iter()
        .flat_map(|(name, spec)| spec.rules.iter().map(|rule| sum(RuleCounts::of(name, rule))))
        .collect()
}

pub fn records(workers: &[&WorkerStatus]) -> RecordCounts {
    let sum = |of: fn(&Counts) -> u64| total(workers.iter().map(|it| of(&it.counts)));
    RecordCounts {
        read: sum(|it| it.read),
        written: sum(|it| it.written),
        invalid: sum(|it| it.invalid),
        late: sum(|it| it.late),
        partly_late: sum(|it| it.partly_late),
    }
}

pub fn total(counts: impl IntoIterator<Item = u64>) -> i64 {
    counts.into_iter().fold(0, i64::saturating_add_unsigned)
}

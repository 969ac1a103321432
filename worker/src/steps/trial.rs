//! Rules on trial: they run beside those in use on a share of the records, and their output is discarded.

use std::time::{Duration, Instant};

use culvert_masking::{Format, Masker};
use culvert_plan::expr::{Column, Columns, Values};
use culvert_plan::protocol::TrialCounts;

/// These are all tried, so that a trial on a quiet topic does not take ten times as long.
const FIRST_RECORDS: u64 = 1000;

#[derive(Clone)]
pub(super) struct Trial {
    pub masker: Masker,
    percent: u64,
    /// The records so far. They are picked by its hash, so that no rhythm in the data can dodge them.
    seen: u64,
    counts: TrialCounts,
    /// The fields of the masked record that stateful steps read.
    of_state: Option<Columns>,
    /// What the rules in use and those on trial make of a record.
    outputs: [String; 2],
}

impl Trial {
    pub fn new(id: &str, percent: u32, masker: Masker, of_state: &[Column]) -> Trial {
        let counts = TrialCounts { id: id.to_owned(), ..TrialCounts::default() };
        let of_state = (!of_state.is_empty()).then(|| Columns::new(of_state));
        Trial { masker, percent: percent.into(), seen: 0, counts, of_state, outputs: Default::default() }
    }

    pub fn run(&mut self, in_use: &mut Masker, format: &Format, record: &str) {
        self.seen += 1;
        if self.seen > FIRST_RECORDS
            && xxhash_rust::xxh3::xxh3_64(&self.seen.to_le_bytes()) % 100 >= self.percent
        {
            return;
        }
        let (own, own_time) = timed(in_use, format, record, &mut self.outputs[0]);
        let (tried, tried_time) = timed(&mut self.masker, format, record, &mut self.outputs[1]);
        let counts = &mut self.counts;
        counts.records += u64::from(own || tried);
        counts.rejected += u64::from(own && !tried);
        if !own && tried {
            // A `required` rule has kept it back. To let it through, an edit has to hide something more in it.
            self.outputs[0].clear();
            let is_masked = in_use.mask_sample(format, record, &mut self.outputs[0]).is_ok();
            let is_shown = || self.outputs[0] == self.outputs[1] || self.masker.exposes(in_use, record);
            counts.exposed += u64::from(is_masked && is_shown());
        } else if own && tried {
            counts.exposed += u64::from(self.masker.exposes(in_use, record));
            if let Some(columns) = &mut self.of_state {
                let [before, after] = self.outputs.each_ref().map(|output| {
                    let mut values = Values::new();
                    columns.read(format, output, &mut values).map(|_| values)
                });
                counts.altered += u64::from(before != after);
            }
            counts.nanos[0] += own_time.as_nanos() as u64;
            counts.nanos[1] += tried_time.as_nanos() as u64;
        }
    }

    pub fn take_counts(&mut self) -> TrialCounts {
        let empty = TrialCounts { id: self.counts.id.clone(), ..TrialCounts::default() };
        std::mem::replace(&mut self.counts, empty)
    }
}

/// Whether it accepts the record, and the shorter of two runs: one can meet a cold cache, or lose the processor.
fn timed(masker: &mut Masker, format: &Format, record: &str, out: &mut String) -> (bool, Duration) {
    let mut run = || {
        let started = Instant::now();
        out.clear();
        (masker.mask(format, record, out).is_ok(), started.elapsed())
    };
    run().min(run())
}

#[test]
fn an_edit_that_lets_a_record_past_a_required_rule_must_hide_more_of_it() {
    let masker = |path: &str, required| {
        let (name, fields, find) = ("card".into(), vec![path.into()], culvert_masking::Find::WholeValue);
        let action = culvert_masking::Action::Remove;
        let spec = culvert_masking::RuleSpec { name, fields, except: Vec::new(), find, action, required };
        Masker::new(vec![culvert_masking::Rule::compile(spec).unwrap()], &[])
    };
    let outcome = |(path, required)| {
        let mut trial = Trial::new("", 10, masker(path, required), &[]);
        trial.run(&mut masker("$.card", true), &Format::Json, r#"{"pan":1}"#);
        (trial.counts.records, trial.counts.exposed)
    };
    assert_eq!([("$.pan", true), ("$.pna", false), ("$.pna", true)].map(outcome), [(1, 0), (1, 1), (0, 0)]);
}

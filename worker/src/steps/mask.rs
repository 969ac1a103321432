//! `mask`: rules for a record's value, a fate for its key, and a count of what each rule finds.

use std::borrow::Cow;

use culvert_crds::RecordKey;
use culvert_masking::{Format, Masker, Tokenizer};
use culvert_plan::Problem;
use culvert_plan::protocol::RuleCounts;
use culvert_plan::rules::{Materials, RuleSpecs, compile_mask};

use super::Batch;
use super::trial::Trial;
use crate::invalid::Invalid;

#[derive(Clone)]
pub(super) struct Mask {
    pub masker: Masker,
    pub trial: Option<Trial>,
    keeps_key: bool,
    key_tokenizer: Option<Tokenizer>,
    /// For each rule: its counts, and the number of the last source record that it matched in.
    rules: Vec<(RuleCounts, u64)>,
    /// The rules of the matches in the source record in hand.
    hits: Vec<usize>,
    /// Its rules' paths that it has a value at. See [`Masker::paths_reached`].
    paths: Vec<(usize, usize)>,
    /// Since the counts were taken.
    records: u64,
}

impl Mask {
    pub fn compile(
        step: &culvert_crds::Mask,
        specs: &RuleSpecs,
        materials: &Materials,
    ) -> Result<Mask, Problem> {
        let (masker, key_tokenizer) = compile_mask(step, specs, materials)?;
        let rules = step
            .rules
            .iter()
            .flat_map(|name| specs[name].rules.iter().map(|rule| (RuleCounts::of(name, rule), 0)));
        Ok(Mask {
            masker,
            trial: None,
            keeps_key: matches!(step.record_key, RecordKey::Keep | RecordKey::Mask),
            key_tokenizer,
            rules: rules.collect(),
            hits: Vec::new(),
            paths: Vec::new(),
            records: 0,
        })
    }

    pub fn limit_memory(&mut self, bytes: usize) {
        self.masker.limit_memory(bytes);
        self.trial.iter_mut().for_each(|trial| trial.masker.limit_memory(bytes));
    }

    /// Masks all that has come of one source record.
    pub fn run<'a>(
        &mut self,
        format: &Format,
        records: impl Iterator<Item = &'a str>,
        out: &mut Batch,
    ) -> Result<(), Invalid> {
        self.hits.clear();
        self.paths.clear();
        for record in records {
            if let Some(trial) = &mut self.trial {
                trial.run(&mut self.masker, format, record);
            }
            self.masker.mask(format, record, &mut out.text)?;
            out.end_record();
            out.check_size()?;
            self.hits.extend(self.masker.hits());
            for path in self.masker.paths_reached() {
                if !self.paths.contains(&path) {
                    self.paths.push(path);
                }
            }
        }
        Ok(())
    }

    /// It counts for nothing.
    pub fn try_on(&mut self, format: &Format, sample: &str) -> Option<String> {
        let mut masked = String::new();
        self.masker.mask_sample(format, sample, &mut masked).ok().map(|()| masked)
    }

    pub fn key<'a>(&self, key: Cow<'a, [u8]>) -> Option<Cow<'a, [u8]>> {
        let Some(tokenizer) = &self.key_tokenizer else { return self.keeps_key.then_some(key) };
        let mut token = String::new();
        tokenizer.write(&key, &mut token);
        Some(token.into_bytes().into())
    }

    pub fn count(&mut self) {
        self.records += 1;
        for &rule in &self.hits {
            let (counts, last) = &mut self.rules[rule];
            counts.matches += u64::from(std::mem::replace(last, self.records) != self.records);
        }
        self.paths.iter().for_each(|&(rule, path)| self.rules[rule].0.paths[path].1 += 1);
    }

    pub fn take_counts(&mut self) -> impl Iterator<Item = RuleCounts> {
        let records = std::mem::take(&mut self.records);
        self.rules.iter_mut().filter(move |_| records > 0).map(move |(counts, last)| {
            *last = 0;
            let taken = RuleCounts { records, ..counts.clone() };
            counts.matches = 0;
            counts.paths.iter_mut().for_each(|(_, matches)| *matches = 0);
            taken
        })
    }
}

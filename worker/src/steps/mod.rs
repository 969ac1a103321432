//! The steps that keep no state. Each turns records into records.

mod explode;
mod mask;

use std::borrow::Cow;
use std::sync::Arc;

use culvert_masking::Format;
use culvert_plan::protocol::RuleCounts;
use culvert_plan::rules::{Materials, RuleSpecs, revision};
use culvert_plan::{Explode, Plan, Problem, Step};

use mask::Mask;

use crate::invalid::Invalid;

/// Records that lie back to back in one buffer.
#[derive(Clone, Default)]
struct Batch {
    text: String,
    ends: Vec<usize>,
}

impl Batch {
    fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }

    fn end_record(&mut self) {
        self.ends.push(self.text.len());
    }

    fn records(&self) -> impl Iterator<Item = &str> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.text[start..end])
    }
}

#[derive(Clone)]
enum Compiled {
    Mask(Box<Mask>),
    Explode(Explode),
}

/// A plan's stateless steps, with one generation of its rules.
#[derive(Clone)]
pub struct Steps {
    pub rules_generation: i64,
    /// The value of the `culvert.rules` header, if anything is masked.
    pub rules_header: Option<Arc<str>>,
    steps: Vec<Compiled>,
    output: Batch,
    input: Batch,
}

impl Steps {
    pub fn compile(
        plan: &Plan,
        rules: &RuleSpecs,
        materials: &Materials,
        rules_generation: i64,
    ) -> Result<Steps, Problem> {
        let compile = |step: &Step| match step {
            Step::Mask(step) => Mask::compile(step, rules, materials).map(|mask| Compiled::Mask(mask.into())),
            Step::Explode(step) => Ok(Compiled::Explode(step.clone())),
        };
        let revisions: Vec<_> =
            rules.iter().map(|(name, spec)| format!("{name}@{}", revision(spec, materials))).collect();
        Ok(Steps {
            rules_generation,
            rules_header: (!revisions.is_empty()).then(|| revisions.join(",").into()),
            steps: plan.steps.iter().map(compile).collect::<Result<_, _>>()?,
            output: Batch::default(),
            input: Batch::default(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    fn masks(&self) -> impl Iterator<Item = &Mask> {
        self.steps
            .iter()
            .filter_map(|step| if let Compiled::Mask(mask) = step { Some(&**mask) } else { None })
    }

    fn masks_mut(&mut self) -> impl Iterator<Item = &mut Mask> {
        self.steps
            .iter_mut()
            .filter_map(|step| if let Compiled::Mask(mask) = step { Some(&mut **mask) } else { None })
    }

    /// The format of the records that come out.
    pub fn format<'a>(&self, source: &'a Format) -> &'a Format {
        if self.masks().count() == self.steps.len() { source } else { &Format::Json }
    }

    /// Runs every step on `record`. Only after all have succeeded does [`Steps::results`] hold.
    pub fn run(&mut self, mut format: &Format, record: &str) -> Result<(), Invalid> {
        for (index, step) in self.steps.iter_mut().enumerate() {
            std::mem::swap(&mut self.input, &mut self.output);
            self.output.clear();
            let mut records =
                (index == 0).then_some(record).into_iter().chain(self.input.records().filter(|_| index > 0));
            match step {
                Compiled::Mask(mask) => mask.run(format, records, &mut self.output)?,
                Compiled::Explode(step) => {
                    records
                        .try_for_each(|record| explode::explode(step, format, record, &mut self.output))?;
                    format = &Format::Json;
                }
            }
        }
        Ok(())
    }

    /// What the last run made of `record`.
    pub fn results<'a>(&'a self, record: &'a str) -> impl Iterator<Item = &'a str> {
        self.is_empty().then_some(record).into_iter().chain(self.output.records())
    }

    /// What becomes of a record's Kafka key.
    pub fn key<'a>(&self, key: Option<&'a [u8]>) -> Option<Cow<'a, [u8]>> {
        self.masks().try_fold(key?.into(), |key, mask| mask.key(key))
    }

    /// Counts the last run's matches.
    pub fn count(&mut self) {
        self.masks_mut().for_each(Mask::count);
    }

    /// What each rule has done since the last call.
    pub fn take_counts(&mut self) -> impl Iterator<Item = RuleCounts> {
        self.masks_mut().flat_map(Mask::take_counts)
    }

    /// The names that the masks' paths start with.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.masks().flat_map(|mask| mask.masker.field_names())
    }

    /// The header of the CSV that comes out, if that is CSV.
    pub fn mask_header(&mut self, source: &Format, header: &[u8]) -> Result<Option<Vec<u8>>, Invalid> {
        let Format::Csv(csv) = self.format(source) else { return Ok(None) };
        let mut header = source.decode(header)?.into_owned();
        for mask in self.masks_mut() {
            mask.masker.mask_header(csv, &std::mem::take(&mut header), &mut header)?;
        }
        Ok(Some(source.encode(&header)?.into_owned()))
    }
}

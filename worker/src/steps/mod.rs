//! The steps that keep no state. Each turns records into records.

mod explode;

use std::sync::Arc;

use culvert_crds::RecordKey;
use culvert_masking::{Format, Masker};
use culvert_plan::{Explode, Plan, Problem, RuleSpecs, Step, compile_masker, digest};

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
    Mask(Box<Masker>),
    Explode(Explode),
}

/// A plan's stateless steps, with one generation of its rules.
#[derive(Clone)]
pub struct Steps {
    pub rules_generation: i64,
    /// The value of the `culvert.rules` header, if anything is masked.
    pub rules_header: Option<Arc<str>>,
    pub keeps_key: bool,
    /// The format of the records that come out.
    pub format: Format,
    /// Each step, with the format that it reads.
    steps: Vec<(Compiled, Format)>,
    output: Batch,
    input: Batch,
}

impl Steps {
    pub fn compile(plan: &Plan, rules: &RuleSpecs, rules_generation: i64) -> Result<Steps, Problem> {
        let (mut steps, mut format, mut keeps_key) = (Vec::new(), plan.format, true);
        for step in &plan.steps {
            match step {
                Step::Mask { rules: names, record_key } => {
                    keeps_key &= *record_key == RecordKey::Keep;
                    steps.push((Compiled::Mask(Box::new(compile_masker(names, rules)?)), format));
                }
                Step::Explode(explode) => {
                    steps.push((Compiled::Explode(explode.clone()), format));
                    format = Format::Json;
                }
            }
        }
        let revisions: Vec<_> = rules.iter().map(|(name, spec)| format!("{name}@{}", digest(spec))).collect();
        Ok(Steps {
            rules_generation,
            rules_header: (!revisions.is_empty()).then(|| revisions.join(",").into()),
            keeps_key,
            format,
            steps,
            output: Batch::default(),
            input: Batch::default(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Runs every step on `record`. Only after all have succeeded does [`Steps::results`] hold.
    pub fn run(&mut self, record: &str) -> Result<(), Invalid> {
        for (index, (step, format)) in self.steps.iter_mut().enumerate() {
            std::mem::swap(&mut self.input, &mut self.output);
            self.output.clear();
            let mut apply = |record| match step {
                Compiled::Mask(masker) => {
                    masker.mask(*format, record, &mut self.output.text)?;
                    self.output.end_record();
                    Ok(())
                }
                Compiled::Explode(step) => explode::explode(step, *format, record, &mut self.output),
            };
            match index {
                0 => apply(record)?,
                _ => self.input.records().try_for_each(apply)?,
            }
        }
        Ok(())
    }

    /// What the last run made of `record`.
    pub fn results<'a>(&'a self, record: &'a str) -> impl Iterator<Item = &'a str> {
        self.is_empty().then_some(record).into_iter().chain(self.output.records())
    }
}

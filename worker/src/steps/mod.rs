//! The steps that keep no state. Each turns records into records.

mod compute;
mod key;
mod lookup;
mod mask;
mod trial;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use culvert_masking::csv::Csv;
use culvert_masking::schema::{Codec, Kind};
use culvert_masking::{Format, Rejection};
use culvert_plan::expr::{Columns, Row};
use culvert_plan::memory::RecordBudget;
use culvert_plan::protocol::{self, RuleCounts, TrialCounts};
use culvert_plan::rules::{Materials, RuleSpecs, Rules, compile_mask};
use culvert_plan::upgrade::{Version, masking, read_by_state};
use culvert_plan::{Compute, ComputeKind, Lookup, Part, Plan, Problem, Step};

pub use compute::{open_object, read};
pub use key::misfit;
use mask::Mask;
use trial::Trial;

use crate::fault::Fault;
use crate::invalid::{Invalid, MAX_EXPANSION_BYTES, Stopped};
use crate::services::{Asker, Codecs, Lookups};

pub const UNFIT: &str = "ActionUnfit";

/// Past this, the room that one large record took is given back.
const KEPT_BYTES: usize = 4 << 20;

/// Records that lie back to back in one buffer.
#[derive(Clone)]
struct Batch {
    text: String,
    ends: Vec<usize>,
    /// What the worker's memory allows.
    most_bytes: usize,
}

impl Default for Batch {
    fn default() -> Batch {
        Batch { text: String::new(), ends: Vec::new(), most_bytes: usize::MAX }
    }
}

impl Batch {
    fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.text.shrink_to(KEPT_BYTES);
        self.ends.shrink_to(KEPT_BYTES / size_of::<usize>());
    }

    fn end_record(&mut self) {
        self.ends.push(self.text.len());
    }

    fn check_size(&self) -> Result<(), Invalid> {
        match self.text.len() + size_of_val(self.ends.as_slice()) {
            bytes if bytes > MAX_EXPANSION_BYTES => Err(Invalid::ExpandsTooMuch),
            bytes if bytes > self.most_bytes => Err(Rejection::TooLargeForMemory.into()),
            _ => Ok(()),
        }
    }

    fn records(&self) -> impl Iterator<Item = &str> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.text[start..end])
    }
}

#[derive(Clone)]
enum Compiled {
    Mask(Box<Mask>),
    MaskKey(Box<Mask>, Format),
    Lookup(Box<(Lookup, Columns)>),
    /// And whether it keeps the format.
    Compute(Box<(Compute, Columns)>, bool),
}

/// The stateless steps of each stage, with one generation of the job's rules.
#[derive(Clone)]
pub struct Program {
    pub stages: Vec<Steps>,
    /// See [`masking`].
    pub masking: serde_json::Value,
    pub rules: Arc<Rules>,
    pub materials: Arc<Materials>,
}

pub fn unfit(refusal: &Rejection) -> String {
    format!(
        "a rule's action does not suit the schema: {refusal}; use `remove` or `generalize` there, or exempt the field"
    )
}

impl Program {
    pub fn compile(
        plan: &Plan,
        rules: &RuleSpecs,
        materials: &Materials,
        rules_generation: i64,
    ) -> Result<Program, Problem> {
        let rules = &Rules::of(rules, materials);
        let stages =
            plan.stateless.iter().map(|steps| Steps::compile(steps, rules, materials, rules_generation));
        let stages = stages.collect::<Result<_, _>>()?;
        Ok(Program {
            stages,
            masking: masking(Version { plan, rules }),
            rules: rules.clone().into(),
            materials: materials.clone().into(),
        })
    }

    /// As [`Program::compile`], with the tests that only a worker can run.
    pub fn accept(
        plan: &Plan,
        rules: &Rules,
        materials: &Materials,
        rules_generation: i64,
    ) -> Result<Program, Fault> {
        crate::tables::pass_tests(&rules.specs, materials)?;
        let mut program = Program::compile(plan, &rules.specs, materials, rules_generation)
            .map_err(|it| Fault::lasting("InvalidConfiguration", it))?;
        let own = Arc::make_mut(&mut program.rules);
        (own.generations, own.keeps_state) =
            (rules.generations.clone(), own.keeps_state.max(rules.keeps_state));
        Ok(program)
    }

    /// Whether the source's schema can hold what the rules make of its records, where it has to.
    pub fn check_fit(&mut self, plan: &Plan, (part, kind): (Part, Kind), codec: &Codec) -> Result<(), Fault> {
        let mask = |sample: &str| {
            self.stages
                .iter_mut()
                .try_fold(sample.to_owned(), |it, steps| steps.try_masks(part, &Format::Typed(kind), it))
        };
        let has_to = part == Part::Key || !plan.topics_with_source_schema().is_empty();
        has_to
            .then(|| codec.refusal(mask))
            .flatten()
            .map_or(Ok(()), |refusal| Err(Fault::lasting(UNFIT, unfit(&refusal))))
    }

    /// Puts rules on trial, in the masks that they would change. `None` ends a trial.
    pub fn try_out(
        &mut self,
        plan: &Plan,
        trial: Option<(&protocol::Trial, &Materials)>,
        in_use: &Rules,
    ) -> Result<(), Problem> {
        for (stage, (steps, planned)) in self.stages.iter_mut().zip(&plan.stateless).enumerate() {
            steps.trial = trial.map(|(trial, _)| trial.id.clone());
            let masks = planned.iter().enumerate().filter_map(|(index, step)| Some((index, step.mask()?)));
            for (mask, (index, planned)) in steps.masks_mut().zip(masks) {
                let differs = |rules: &Rules| {
                    planned.rules.iter().any(|name| rules.revision(name) != in_use.revision(name))
                };
                let start = |(trial, materials): (&protocol::Trial, _)| {
                    compile_mask(planned, &trial.rules.specs, materials).map(|(masker, _)| {
                        Trial::new(&trial.id, trial.percent, masker, &read_by_state(plan, stage, index))
                    })
                };
                mask.trial = trial.filter(|(trial, _)| differs(&trial.rules)).map(start).transpose()?;
            }
        }
        Ok(())
    }
}

/// One stage's stateless steps.
#[derive(Clone)]
pub struct Steps {
    pub rules_generation: i64,
    /// Its id.
    pub trial: Option<String>,
    /// The value of the `culvert.rules` header, if anything is masked.
    pub rules_header: Option<Arc<str>>,
    steps: Vec<Compiled>,
    output: Batch,
    input: Batch,
}

impl Steps {
    fn compile(
        steps: &[Step],
        rules: &Rules,
        materials: &Materials,
        rules_generation: i64,
    ) -> Result<Steps, Problem> {
        let mut names = BTreeSet::new();
        let compile = |step: &Step| match step {
            Step::Mask(mask) => {
                names.extend(mask.rules.clone());
                Mask::compile(mask, &rules.specs, materials).map(|mask| Compiled::Mask(mask.into()))
            }
            Step::MaskKey(mask, format) => {
                names.extend(mask.rules.clone());
                Mask::compile(mask, &rules.specs, materials)
                    .map(|mask| Compiled::MaskKey(mask.into(), format.clone()))
            }
            Step::Compute(Compute { columns, kind: ComputeKind::Lookup(lookup) }) => {
                Ok(Compiled::Lookup(((**lookup).clone(), Columns::new(columns)).into()))
            }
            Step::Compute(compute) => Ok(Compiled::Compute(
                (compute.clone(), Columns::new(&compute.columns)).into(),
                step.keeps_format(),
            )),
        };
        let steps = steps.iter().map(compile).collect::<Result<_, _>>()?;
        let revisions =
            Vec::from_iter(names.iter().filter_map(|name| Some(format!("{name}@{}", rules.revision(name)?))));
        Ok(Steps {
            rules_generation,
            trial: None,
            rules_header: (!revisions.is_empty()).then(|| revisions.join(",").into()),
            steps,
            output: Batch::default(),
            input: Batch::default(),
        })
    }

    /// A copy that sets aside any record which would take more than `budget`.
    pub fn within(&self, budget: RecordBudget) -> Steps {
        let mut steps = self.clone();
        (steps.input.most_bytes, steps.output.most_bytes) = (budget.text, budget.text);
        steps.masks_mut().for_each(|mask| mask.limit_memory(budget.matches));
        steps
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Those of keys too.
    fn masks_mut(&mut self) -> impl Iterator<Item = &mut Mask> {
        self.steps.iter_mut().filter_map(|step| {
            if let Compiled::Mask(mask) | Compiled::MaskKey(mask, _) = step {
                Some(&mut **mask)
            } else {
                None
            }
        })
    }

    fn masks_of(&mut self, part: Part) -> impl Iterator<Item = &mut Mask> {
        self.steps.iter_mut().filter_map(move |step| match (step, part) {
            (Compiled::Mask(mask), Part::Value) | (Compiled::MaskKey(mask, _), Part::Key) => {
                Some(&mut **mask)
            }
            _ => None,
        })
    }

    pub fn try_masks(&mut self, part: Part, format: &Format, sample: String) -> Option<String> {
        self.masks_of(part).try_fold(sample, |sample, mask| mask.try_on(format, &sample))
    }

    /// Runs every step on `record`. Only after all have succeeded does [`Steps::results`] hold.
    pub fn run(
        &mut self,
        mut format: &Format,
        record: &str,
        row: &Row,
        (lookups, asker): (&[Arc<Lookups>], Option<Asker>),
    ) -> Result<(), Stopped> {
        for (index, step) in
            self.steps.iter_mut().filter(|step| !matches!(step, Compiled::MaskKey(..))).enumerate()
        {
            std::mem::swap(&mut self.input, &mut self.output);
            self.output.clear();
            let mut records =
                (index == 0).then_some(record).into_iter().chain(self.input.records().filter(|_| index > 0));
            match step {
                Compiled::Mask(mask) | Compiled::MaskKey(mask, _) => {
                    mask.run(format, records, &mut self.output)?
                }
                Compiled::Lookup(step) => {
                    let (step, columns) = &mut **step;
                    let asker = asker.expect("the plan has lookups only in the first stage");
                    lookup::lookup(
                        (step, columns),
                        (format, records),
                        row,
                        (&lookups[step.number], asker),
                        &mut self.output,
                    )?;
                    format = &Format::Json;
                }
                Compiled::Compute(step, keeps_format) => {
                    records.try_for_each(|record| {
                        compute::compute(&step.0, &mut step.1, format, record, row, &mut self.output)
                    })?;
                    format = if *keeps_format { format } else { &Format::Json };
                }
            }
        }
        Ok(())
    }

    /// What the last run made of `record`.
    pub fn results<'a>(&'a self, record: &'a str) -> impl Iterator<Item = &'a str> {
        self.is_empty().then_some(record).into_iter().chain(self.output.records())
    }

    /// The same, if there is exactly one.
    #[inline]
    pub fn only_result<'a>(&'a self, record: &'a str) -> Option<&'a str> {
        if self.is_empty() {
            Some(record)
        } else {
            (self.output.ends.len() == 1).then_some(&self.output.text)
        }
    }

    /// What becomes of a record's Kafka key.
    #[inline]
    pub fn key<'a>(
        &mut self,
        key: Option<&'a [u8]>,
        codecs: &mut Codecs,
    ) -> Result<Option<Cow<'a, [u8]>>, Stopped> {
        let mut key = key.map(Cow::from);
        for step in &mut self.steps {
            key = match (step, key) {
                (Compiled::Mask(mask), Some(key)) => mask.key(key),
                (Compiled::MaskKey(mask, format), Some(key)) => {
                    Some(key::mask_key(mask, format, &key, codecs).inspect(|_| mask.count())?.into())
                }
                (_, key) => key,
            };
        }
        Ok(key)
    }

    /// Counts the last run's matches.
    pub fn count(&mut self) {
        self.masks_of(Part::Value).for_each(Mask::count);
    }

    /// What each rule has done since the last call.
    pub fn take_counts(&mut self) -> impl Iterator<Item = RuleCounts> {
        self.masks_mut().flat_map(Mask::take_counts)
    }

    pub fn take_trial_counts(&mut self) -> impl Iterator<Item = TrialCounts> {
        self.masks_mut().filter_map(|mask| mask.trial.as_mut().map(Trial::take_counts))
    }

    /// The names that the masks' paths start with.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.steps
            .iter()
            .filter_map(|step| if let Compiled::Mask(mask) = step { Some(mask) } else { None })
            .flat_map(|mask| mask.masker.field_names())
    }

    pub fn hides_any_column(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Compiled::Mask(mask) if mask.masker.hides_any_column()))
    }

    /// Masks the header of a CSV file as its rows will be.
    pub fn mask_header(&mut self, csv: &Csv, header: &mut String) -> Result<(), Invalid> {
        self.masks_of(Part::Value)
            .try_for_each(|mask| Ok(mask.masker.mask_header(csv, &std::mem::take(header), header)?))
    }
}

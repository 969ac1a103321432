//! Checks MaskingRules, compiles them and runs their tests.

mod action;
mod compile;
mod materials;
mod testing;

use std::collections::BTreeMap;

use culvert_crds::{Mask, MaskingRuleSpec, RecordKey};
use culvert_masking::{Masker, Tokenizer};

pub use action::DEFAULT_DOMAIN;
pub use compile::{MOST_RULES, RuleSet};
pub use materials::{Materials, Source, sources};
pub use testing::{Outcome, TestResult};

use crate::{Plan, Problem, digest};

/// Names the revision of each MaskingRule that a record went through.
pub const RULES_HEADER: &str = "culvert.rules";
const RECORD_KEY_DOMAIN: &str = "record-key";

/// MaskingRules by name.
pub type RuleSpecs = BTreeMap<String, MaskingRuleSpec>;

/// What can be checked without the dictionaries and the key.
pub fn check_rules(spec: &MaskingRuleSpec) -> Result<(), Problem> {
    RuleSet::compile(spec, &Materials::default().or_stand_ins(spec))?;
    testing::check(spec)
}

/// Whether a job's MaskingRules have what its steps need of them.
pub fn check_masks(plan: &Plan, specs: &RuleSpecs) -> Result<(), Problem> {
    let first_rules =
        plan.masks().filter(|mask| mask.record_key == RecordKey::Token).map(|mask| &mask.rules[0]);
    first_rules.filter(|name| specs.get(*name).is_none_or(|spec| spec.token_key.is_none())).try_for_each(
        |name| {
            Err(Problem::new(
                "spec.steps",
                format!("`recordKey: Token` needs a tokenKey in the MaskingRule `{name}`"),
            ))
        },
    )
}

/// All that decides what a MaskingRule does, which its tests do not.
pub fn revision(spec: &MaskingRuleSpec, materials: &Materials) -> String {
    digest(&(MaskingRuleSpec { tests: None, ..spec.clone() }, materials.digests(spec)))
}

/// One masker for all the rules of a step, and what makes tokens of its record keys, if it has to.
pub fn compile_mask(
    mask: &Mask,
    specs: &RuleSpecs,
    materials: &Materials,
) -> Result<(Masker, Option<Tokenizer>), Problem> {
    let compile = |name: &String| {
        let resource = format!("MaskingRule {name}");
        let spec = specs.get(name).ok_or_else(|| Problem::new(&resource, "not found"))?;
        RuleSet::compile(spec, materials).map_err(|problem| Problem::new(resource, problem))
    };
    let sets = mask.rules.iter().map(compile).collect::<Result<Vec<_>, _>>()?;
    let key = (mask.record_key == RecordKey::Token)
        .then(|| sets[0].token_key.as_ref().ok_or(Problem::new("tokenKey", "is missing")));
    Ok((RuleSet::masker(&sets), key.transpose()?.map(|key| key.tokenizer(RECORD_KEY_DOMAIN))))
}

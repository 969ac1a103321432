//! Checks MaskingRules, compiles them and runs their tests.

mod action;
mod canary;
mod compile;
mod edit;
mod materials;
mod table;
mod testing;

use std::collections::BTreeMap;

use culvert_crds::{Mask, MaskingRuleSpec, RecordKey};
use culvert_masking::{Masker, Tokenizer, takes_only_ascii_words};
use serde::{Deserialize, Serialize};

pub use action::DEFAULT_DOMAIN;
pub use canary::CanaryLimits;
pub use compile::{MOST_RULES, RuleSet};
pub use edit::{Edit, Entries};
pub use materials::{Materials, Source, sources};
pub use table::{Table, tables};
pub use testing::{Outcome, TestResult, pass_tests_without_all};

use crate::upgrade::fed_by_database;
use crate::{Plan, Problem, digest};

/// Names the revision of each MaskingRule that a record went through.
pub const RULES_HEADER: &str = "culvert.rules";
const RECORD_KEY_DOMAIN: &str = "record-key";

/// MaskingRules by name.
pub type RuleSpecs = BTreeMap<String, MaskingRuleSpec>;

/// A job's accepted MaskingRules.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    /// Each is [`MaskingRuleSpec::bare`].
    pub specs: RuleSpecs,
    /// The digest of each dictionary and key, by its path. The rules passed their tests with these.
    pub materials: BTreeMap<String, String>,
    /// The `metadata.generation` of each.
    pub generations: BTreeMap<String, i64>,
    #[serde(default, skip_serializing_if = "KeptState::is_none")]
    pub keeps_state: KeptState,
}

/// Which state that was made with other rules these may go on with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum KeptState {
    #[default]
    None,
    /// The job's own, which the operator has let follow each edit.
    Own,
    /// That of a savepoint too, as a MaskingRule confirms.
    Any,
}

impl KeptState {
    fn is_none(&self) -> bool {
        *self == KeptState::None
    }
}

impl Rules {
    pub fn of(specs: &RuleSpecs, materials: &Materials) -> Rules {
        let mut rules = Rules {
            specs: specs.iter().map(|(name, spec)| (name.clone(), spec.bare())).collect(),
            materials: specs.values().flat_map(|spec| materials.digests(spec)).collect(),
            ..Rules::default()
        };
        let mut confirmed =
            specs.iter().filter_map(|(name, spec)| Some((name, spec.confirm.clone()?.keep_state?)));
        if confirmed.any(|(name, revision)| rules.revision(name) == Some(revision)) {
            rules.keeps_state = KeptState::Any;
        }
        rules
    }

    /// Adds one MaskingRule of `other`, if that has it.
    pub fn adopt(&mut self, name: &str, other: &Rules) {
        let Some(spec) = other.specs.get(name) else { return };
        self.materials.extend(other.materials_of(spec).map(|(path, digest)| (path.clone(), digest.clone())));
        self.generations.extend(other.generations.get(name).map(|generation| (name.to_owned(), *generation)));
        self.specs.insert(name.to_owned(), spec.clone());
    }

    /// Only these, each from the first of `candidates` that has it.
    pub fn pick<'a>(
        names: impl IntoIterator<Item = &'a str>,
        candidates: impl Fn(&str) -> [&'a Rules; 2],
    ) -> Rules {
        let mut picked = Rules::default();
        for name in names {
            candidates(name)
                .into_iter()
                .find(|it| it.specs.contains_key(name))
                .inspect(|it| picked.adopt(name, it));
        }
        picked
    }

    /// Of all that decides what one of them does.
    pub fn revision(&self, name: &str) -> Option<String> {
        self.specs.get(name).map(|spec| digest(&(spec, BTreeMap::from_iter(self.materials_of(spec)))))
    }

    /// As `confirm` takes them, each with the name of its MaskingRule.
    pub fn revisions(&self) -> Vec<String> {
        self.specs.keys().filter_map(|name| Some(format!("{:?} in `{name}`", self.revision(name)?))).collect()
    }

    fn materials_of(&self, spec: &MaskingRuleSpec) -> impl Iterator<Item = (&String, &String)> {
        let paths =
            sources(spec).into_iter().map(|source| source.path()).chain(tables(spec).map(|table| table.path));
        Vec::from_iter(paths.filter_map(|path| self.materials.get_key_value(&path))).into_iter()
    }
}

/// What can be checked without the dictionaries and the key.
pub fn check_rules(spec: &MaskingRuleSpec) -> Result<(), Problem> {
    RuleSet::compile(spec, &Materials::default().or_stand_ins(spec))?;
    spec.canary.iter().try_for_each(|canary| CanaryLimits::of(canary).map(drop))?;
    testing::check(spec)
}

/// What is allowed, but may not do what was meant.
pub fn remarks(spec: &MaskingRuleSpec) -> impl Iterator<Item = Problem> {
    let message = r"`\w` takes only ASCII, so it passes over `王芳` and stops inside `José`; write `[\p{L}\p{N}_]` for any script, or `[A-Za-z0-9_]` if ASCII is meant";
    let rules = spec
        .rules
        .iter()
        .enumerate()
        .filter(|(_, it)| it.regex.as_deref().is_some_and(takes_only_ascii_words));
    rules.map(move |(index, _)| Problem::new(format!("spec.rules[{index}].regex"), message))
}

/// Whether a job's MaskingRules have what its steps need of them.
pub fn check_masks(plan: &Plan, specs: &RuleSpecs) -> Result<(), Problem> {
    let field = if plan.tables.is_some() { "spec.sql" } else { "spec.steps" };
    fed_by_database(plan, specs).map_or(Ok(()), |message| Err(Problem::new(field, message)))?;
    if let Some(tables) = &plan.tables {
        let mut rules = specs.values().flat_map(|spec| &spec.rules);
        rules.try_for_each(|rule| tables.check_rule(rule)).map_err(|message| Problem::new(field, message))?;
    }
    let first_rules =
        plan.masks().filter(|mask| mask.record_key == RecordKey::Token).map(|mask| &mask.rules[0]);
    first_rules.filter(|name| specs.get(*name).is_none_or(|spec| spec.token_key.is_none())).try_for_each(
        |name| {
            Err(Problem::new(
                field,
                format!("`recordKey: Token` needs a tokenKey in the MaskingRule `{name}`"),
            ))
        },
    )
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

//! Which rules may change the fields that a job's state is kept by.

use std::collections::BTreeSet;

use culvert_crds::{MaskingRuleSpec, Rule};
use culvert_masking::{Spelling, covers_field, may_reach_field};
use serde_json::{Value, json};

use super::Version;
use crate::expr::Column;
use crate::rules::{RuleSpecs, Rules, Source};
use crate::{Compute, ComputeKind, Plan, Stateful, Step, digest};

/// For each stateful step, a digest of how its fields are masked. It is stored with epochs and
/// savepoints, so it must stay the same for a job that has not changed.
pub fn masking(version: Version) -> Value {
    let of_step = |(index, step): (usize, &Stateful)| {
        let effects = BTreeSet::from_iter(
            feeding(version, index, Spelling::Written).into_iter().map(|(_, effect)| digest(&effect)),
        );
        (step.name.clone(), digest(&effects))
    };
    version.plan.stateful.iter().enumerate().map(of_step).collect()
}

/// As [`masking_change`], between two results of [`masking`].
pub fn stored_masking_change(stored: &Value, own: &Value) -> Option<String> {
    let (step, _) =
        stored.as_object()?.iter().find(|(step, digest)| own.get(step).is_some_and(|own| own != *digest))?;
    Some(format!(
        "the fields that the step `{step}` reads were masked with other rules, dictionaries or keys"
    ))
}

/// Names a stateful step whose fields `next` would mask otherwise. Its state would then have one
/// value under two spellings, or values that are no longer masked on their way out.
pub fn masking_change(running: Version, next: Version) -> Option<String> {
    running.plan.stateful.iter().enumerate().find_map(|(before, step)| {
        let now = next.plan.stateful.iter().position(|other| other.name == step.name)?;
        let (old, new) = (feeding(running, before, Spelling::Any), feeding(next, now, Spelling::Any));
        let (rule, _) = [(&new, &old), (&old, &new)].into_iter().find_map(|(these, those)| {
            these.iter().find(|(_, it)| those.iter().all(|(_, other)| other != it))
        })?;
        Some(format!("the change to {rule} alters a field that the step `{}` keeps state by", step.name))
    })
}

/// Names a stateful step whose fields depend on a list from a database. Any change of that list would be one of state.
pub(crate) fn fed_by_database(plan: &Plan, specs: &RuleSpecs) -> Option<String> {
    let mut rules = Rules { specs: specs.clone(), ..Rules::default() };
    for spec in rules.specs.values_mut() {
        spec.keep_only = None;
        spec.rules.retain(Rule::reads_database);
    }
    plan.stateful.iter().enumerate().find_map(|(index, step)| {
        let (rule, _) = feeding(Version { plan, rules: &rules }, index, Spelling::Any).into_iter().next()?;
        Some(format!("{rule} follows a database, and may alter a field that the step `{}` keeps state by; give it `fields` or `except`", step.name))
    })
}

/// The rules that may change a field which a stateful step reads, each by name and by what it does.
fn feeding(Version { plan, rules }: Version, index: usize, spelling: Spelling) -> Vec<(String, Value)> {
    let mut found = Vec::new();
    for FeedingMask { stage, step, columns } in feeding_masks(plan, index) {
        let fields = Vec::from_iter(columns.iter().map(|it| it.path().to_vec()));
        let names = plan.stateless[stage][step].mask().into_iter().flat_map(|mask| &mask.rules);
        let specs = names.filter_map(|name| rules.specs.get_key_value(name));
        found.extend(specs.flat_map(|(name, spec)| touching(name, spec, rules, (&fields, spelling))));
    }
    found
}

/// The fields that go from what a step of a stage makes into some state.
pub fn read_by_state(plan: &Plan, stage: usize, step: usize) -> Vec<Column> {
    let masks = (0..plan.stateful.len()).flat_map(|index| feeding_masks(plan, index));
    masks.filter(|it| (it.stage, it.step) == (stage, step)).flat_map(|it| it.columns).collect()
}

/// A mask before a stateful step, and the fields of its result that the step depends on.
struct FeedingMask {
    stage: usize,
    step: usize,
    columns: Vec<Column>,
}

fn feeding_masks(plan: &Plan, index: usize) -> Vec<FeedingMask> {
    let paths = <[Column]>::to_vec;
    let (mut fields, mut found) = (paths(&plan.stateful[index].columns), Vec::new());
    for stage in (0..=index).rev() {
        for (step, planned) in plan.stateless[stage].iter().enumerate().rev() {
            match planned {
                Step::Mask(_) => found.push(FeedingMask { stage, step, columns: fields.clone() }),
                Step::Compute(Compute { columns, kind: ComputeKind::Select(_) }) => fields = paths(columns),
                Step::Compute(Compute {
                    columns,
                    kind: ComputeKind::Explode(_) | ComputeKind::Lookup(_),
                }) => fields.extend(paths(columns)),
                Step::Compute(_) | Step::MaskKey(..) => {}
            }
        }
        if let Some(step) =
            stage.checked_sub(1).map(|it| &plan.stateful[it]).filter(|it| it.aggregate().is_some())
        {
            fields = paths(&step.columns);
        }
    }
    found
}

fn touching(
    name: &str,
    spec: &MaskingRuleSpec,
    rules: &Rules,
    (fields, spelling): (&[Vec<String>], Spelling),
) -> Vec<(String, Value)> {
    let covers = |paths: &[String], field: &[String]| paths.iter().any(|path| covers_field(path, field));
    let content = |source: Option<Source>| rules.materials.get(&source?.path());
    let effect = |rule: &Rule| {
        let reaches = |field: &&Vec<String>| {
            rule.fields
                .as_ref()
                .is_none_or(|paths| paths.iter().any(|path| may_reach_field(path, field, spelling)))
                && !covers(rule.except.as_deref().unwrap_or_default(), field)
        };
        let reached = Some(BTreeSet::from_iter(fields.iter().filter(reaches))).filter(|it| !it.is_empty())?;
        let is_keyed = rule.action.as_ref().is_some_and(|it| it.token.is_some() || it.encrypt.is_some());
        let key = content(spec.token_key.clone().filter(|_| is_keyed).map(Source::Secret));
        let words = content(rule.list().and_then(Source::of));
        let label =
            format!("the rule {name}/{}{}", rule.name, if is_keyed { " or its tokenKey" } else { "" });
        Some((label, json!([reached, rule.detect, rule.regex, words, rule.action, key])))
    };
    let dropped =
        fields.iter().filter(|field| spec.keep_only.as_ref().is_some_and(|paths| !covers(paths, field)));
    let dropped = dropped.map(|field| (format!("the keepOnly of {name}"), json!(field)));
    spec.rules.iter().filter_map(effect).chain(dropped).collect()
}

//! Which changes of a running job its state can follow, and how.

use std::collections::BTreeSet;

use culvert_crds::{MaskingRuleSpec, OpeningCause, Rule, UpgradeMode};
use culvert_masking::{covers_field, may_reach_field};
use serde_json::{Value, json};

use crate::rules::{RuleSpecs, Rules, Source};
use crate::{Compute, ComputeKind, Plan, Stateful, Step, digest};

const DISCARD: &str = "undo it, or set upgrade.mode to DiscardState to go on with empty state";

/// A job with its rules.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub plan: &'a Plan,
    pub rules: &'a Rules,
}

/// How `next` takes over from `running`: in a new epoch, or in the same one. An error names what
/// state cannot follow, and the way out.
pub fn succession(
    running: Version,
    next: Version,
    mode: UpgradeMode,
    restores: bool,
) -> Result<Option<OpeningCause>, String> {
    let (before, plan) = (running.plan, next.plan);
    let Some(old) = &before.state else {
        let cause = if restores { OpeningCause::Restore } else { OpeningCause::Discard };
        return Ok(plan.state.as_ref().map(|_| cause));
    };
    if plan.state.as_ref().is_some_and(|new| new.storage.identity() != old.storage.identity()) {
        return Err(
            "state.storage names another place; undo it, or restore a Savepoint into a new StreamJob"
                .to_owned(),
        );
    } else if restores {
        return Ok(Some(OpeningCause::Restore));
    } else if mode == UpgradeMode::DiscardState {
        return Ok(Some(OpeningCause::Discard));
    }
    let shape = before.state_shape();
    if let Some(conflict) = plan.shape_conflict(&shape).or_else(|| masking_change(running, next)) {
        return Err(format!("{conflict}; {DISCARD}"));
    }
    let shards = plan.state.as_ref().and_then(|state| state.shards);
    let resharded = (shards.is_some() && shards != old.shards).then(|| "state.shards has changed".to_owned());
    let reshaped = plan.shape_change(&shape).or(resharded);
    if mode == UpgradeMode::Savepoint {
        return Ok(reshaped.map(|_| OpeningCause::Upgrade));
    }
    match reshaped.or_else(|| change_in_flight(before, plan)) {
        Some(change) => {
            Err(format!("{change}, which takes a savepoint; undo it, or set upgrade.mode to Savepoint"))
        }
        None => Ok(None),
    }
}

/// Without a savepoint, a shuffle log still has records that the old steps before it made, for the
/// new steps after it to finish. A step that has moved from the one side to the other would miss them.
fn change_in_flight(before: &Plan, plan: &Plan) -> Option<String> {
    let effect = |step: &Step| match step {
        Step::Mask(mask) | Step::MaskKey(mask, _) => json!(mask),
        Step::Compute(Compute { kind: ComputeKind::Lookup(it), .. }) => {
            json!([it.query.text(|number| it.arguments[number].text.clone()), it.alias])
        }
        Step::Compute(Compute { kind: ComputeKind::Filter(condition), .. }) => json!(condition.text),
        Step::Compute(Compute { kind: ComputeKind::Explode(explode), .. }) => {
            json!([explode.values.text, explode.alias])
        }
        Step::Compute(Compute { kind: ComputeKind::Select(fields), .. }) => {
            fields.iter().map(|(name, expr)| (name, expr.text.as_str())).collect()
        }
    };
    let differ = |[old, new]: [&[Vec<Step>]; 2]| {
        !old.iter().flatten().map(effect).eq(new.iter().flatten().map(effect))
    };
    plan.stateful.iter().enumerate().find_map(|(index, step)| {
        let (old, new) = (before.stateless.split_at(index + 1), plan.stateless.split_at(index + 1));
        if differ([old.0, new.0]) && differ([old.1, new.1]) {
            Some(format!("steps have changed both before and after the step `{}`", step.name))
        } else {
            (before.format_at(index + 1) != plan.format_at(index + 1))
                .then(|| format!("the step `{}` gets another format", step.name))
        }
    })
}

/// For each stateful step, a digest of how its fields are masked. It is stored with epochs and
/// savepoints, so it must stay the same for a job that has not changed.
pub fn masking(version: Version) -> Value {
    let of_step = |(index, step): (usize, &Stateful)| {
        let effects =
            BTreeSet::from_iter(feeding(version, index).into_iter().map(|(_, effect)| digest(&effect)));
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
        let (old, new) = (feeding(running, before), feeding(next, now));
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
        let (rule, _) = feeding(Version { plan, rules: &rules }, index).into_iter().next()?;
        Some(format!("{rule} follows a database, and may alter a field that the step `{}` keeps state by; give it `fields` or `except`", step.name))
    })
}

/// The rules that may change a field which a stateful step reads, each by name and by what it does.
fn feeding(Version { plan, rules }: Version, index: usize) -> Vec<(String, Value)> {
    let paths = |columns: &[crate::expr::Column]| Vec::from_iter(columns.iter().map(|it| it.path().to_vec()));
    let (mut fields, mut found) = (paths(&plan.stateful[index].columns), Vec::new());
    for stage in (0..=index).rev() {
        for step in plan.stateless[stage].iter().rev() {
            match step {
                Step::Mask(mask) => {
                    let specs = mask.rules.iter().filter_map(|name| rules.specs.get_key_value(name));
                    found.extend(specs.flat_map(|(name, spec)| touching(name, spec, rules, &fields)));
                }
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
    fields: &[Vec<String>],
) -> Vec<(String, Value)> {
    let covers = |paths: &[String], field: &[String]| paths.iter().any(|path| covers_field(path, field));
    let content = |source: Option<Source>| rules.materials.get(&source?.path());
    let effect = |rule: &Rule| {
        let reaches = |field: &&Vec<String>| {
            rule.fields.as_ref().is_none_or(|paths| paths.iter().any(|path| may_reach_field(path, field)))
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

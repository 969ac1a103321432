//! Checks MaskingRules and compiles them.

use std::collections::{BTreeMap, BTreeSet};

use culvert_crds::{self as crds, MaskingRuleSpec};
use culvert_masking::{Action, DEFAULT_REPLACEMENT, Detector, Find, Masker, Rule, RuleSpec};

use crate::problem::{Problem, ensure};

/// MaskingRules by name.
pub type RuleSpecs = BTreeMap<String, MaskingRuleSpec>;

pub fn compile_rules(spec: &MaskingRuleSpec) -> Result<Vec<Rule>, Problem> {
    ensure(!spec.rules.is_empty(), "spec.rules", "there is no rule, so nothing would be masked")?;
    let mut names = BTreeSet::new();
    let compile = |(index, rule): (usize, &crds::Rule)| {
        ensure(names.insert(rule.name.clone()), "name", format!("another rule is named `{}`", rule.name))
            .and_then(|()| compile_rule(rule))
            .map_err(|problem| problem.under(format!("spec.rules[{index}]")))
    };
    spec.rules.iter().enumerate().map(compile).collect()
}

/// One masker for all the rules of the MaskingRules called `names`.
pub fn compile_masker(names: &[String], specs: &RuleSpecs) -> Result<Masker, Problem> {
    let mut rules = Vec::new();
    for name in names {
        let resource = format!("MaskingRule {name}");
        let spec = specs.get(name).ok_or_else(|| Problem::new(&resource, "not found"))?;
        rules.extend(compile_rules(spec).map_err(|problem| Problem::new(resource, problem))?);
    }
    Ok(Masker::new(rules))
}

fn compile_rule(rule: &crds::Rule) -> Result<Rule, Problem> {
    ensure(!rule.name.is_empty(), "name", "must not be empty")?;
    let no_fields = rule.fields.as_ref().is_some_and(Vec::is_empty);
    ensure(!no_fields, "fields", "is empty; leave it out to cover the whole record")?;
    let find = match (&rule.detect, &rule.regex) {
        (Some(_), Some(_)) => return Err(Problem::new("", "set only one of `detect` and `regex`")),
        (Some(detectors), None) => {
            ensure(!detectors.is_empty(), "detect", "is empty, so nothing would be found")?;
            Find::Detect(detectors.iter().map(|kind| detector(*kind)).collect())
        }
        (None, Some(regex)) => {
            ensure(!regex.is_empty(), "regex", "is empty, so nothing would be found")?;
            Find::Regex(regex.clone())
        }
        (None, None) => Find::WholeValue,
    };
    let spec = RuleSpec {
        name: rule.name.clone(),
        fields: rule.fields.clone().unwrap_or_default(),
        find,
        action: action(rule.action.as_ref())?,
        required: rule.required.unwrap_or(false),
    };
    Rule::compile(spec).map_err(|error| Problem::new(error.field, error.problem))
}

fn action(action: Option<&crds::Action>) -> Result<Action, Problem> {
    let count = |count: Option<i32>| {
        usize::try_from(count.unwrap_or(0))
            .map_err(|_| Problem::new("action.partial", "counts must not be negative"))
    };
    match action.map(|action| (&action.replace, &action.partial)) {
        None => Ok(Action::Replace(DEFAULT_REPLACEMENT.to_owned())),
        Some((Some(text), None)) => Ok(Action::Replace(text.clone())),
        Some((None, Some(partial))) => Ok(Action::Partial {
            keep_first: count(partial.keep_first)?,
            keep_last: count(partial.keep_last)?,
        }),
        Some(_) => Err(Problem::new("action", "set exactly one of `replace` and `partial`")),
    }
}

fn detector(kind: crds::Detector) -> Detector {
    match kind {
        crds::Detector::ChinaResidentId => Detector::ChinaResidentId,
        crds::Detector::ChinaMobile => Detector::ChinaMobile,
        crds::Detector::PaymentCard => Detector::PaymentCard,
        crds::Detector::Email => Detector::Email,
    }
}

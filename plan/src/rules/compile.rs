//! Compiles one MaskingRule.

use std::collections::BTreeSet;

use culvert_crds::{self as crds, MaskingRuleSpec};
use culvert_masking::{AllowList, Detector, Dictionary, Find, Masker, Rule, RuleError, RuleSpec, TokenKey};

use super::action::action;
use super::{Materials, Source};
use crate::check::names;
use crate::problem::{Problem, ensure};

pub const MOST_RULES: usize = 500;

pub struct RuleSet {
    rules: Vec<Rule>,
    allow_list: Option<AllowList>,
    pub token_key: Option<TokenKey>,
}

impl From<RuleError> for Problem {
    fn from(error: RuleError) -> Problem {
        Problem::new(error.field, error.problem)
    }
}

impl RuleSet {
    pub fn compile(spec: &MaskingRuleSpec, materials: &Materials) -> Result<RuleSet, Problem> {
        RuleSet::compile_spec(spec, materials).map_err(|problem| problem.under("spec"))
    }

    fn compile_spec(spec: &MaskingRuleSpec, materials: &Materials) -> Result<RuleSet, Problem> {
        ensure(
            !spec.rules.is_empty() || spec.keep_only.is_some(),
            "rules",
            "there is no rule, so nothing would be masked",
        )?;
        ensure(spec.rules.len() <= MOST_RULES, "rules", format!("there may be at most {MOST_RULES}"))?;
        let keeps_all = spec.keep_only.iter().flatten().any(|path| path == "$");
        ensure(!keeps_all, "keepOnly", "`$` keeps the whole record, so nothing would be removed")?;
        let too_short = format!("is shorter than {} bytes", TokenKey::FEWEST_BYTES);
        let read_key =
            |key| read("tokenKey", Source::Secret(key), materials, |key| TokenKey::new(key).ok_or(too_short));
        let token_key = spec.token_key.clone().map(read_key).transpose()?;
        let mut names = BTreeSet::new();
        let compile = |(index, rule): (usize, &crds::Rule)| {
            ensure(names.insert(rule.name.clone()), "name", format!("another rule is named `{}`", rule.name))
                .and_then(|()| compile_rule(rule, token_key.as_ref(), materials))
                .map_err(|problem| problem.under(format!("rules[{index}]")))
        };
        Ok(RuleSet {
            rules: spec.rules.iter().enumerate().map(compile).collect::<Result<_, _>>()?,
            allow_list: spec.keep_only.as_deref().map(AllowList::compile).transpose()?,
            token_key,
        })
    }

    pub fn masker(sets: &[RuleSet]) -> Masker {
        let lists: Vec<_> = sets.iter().filter_map(|set| set.allow_list.clone()).collect();
        Masker::new(sets.iter().flat_map(|set| set.rules.clone()).collect(), &lists)
    }
}

fn read<T>(
    field: &str,
    source: Source,
    materials: &Materials,
    parse: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T, Problem> {
    names::object(field, &source.reference().name).and(names::object(field, &source.reference().key))?;
    let parsed = materials.get(&source).ok_or("is missing".to_owned()).and_then(parse);
    parsed.map_err(|problem| Problem::new(field, format!("{source} {problem}")))
}

fn compile_rule(rule: &crds::Rule, key: Option<&TokenKey>, materials: &Materials) -> Result<Rule, Problem> {
    ensure(!rule.name.is_empty(), "name", "must not be empty")?;
    let no_fields = rule.fields.as_ref().is_some_and(Vec::is_empty);
    ensure(!no_fields, "fields", "is empty; leave it out to cover the whole record")?;
    let find = match (&rule.detect, &rule.regex, &rule.dictionary) {
        (None, None, None) => Find::WholeValue,
        (Some(detectors), None, None) => {
            ensure(!detectors.is_empty(), "detect", "is empty, so nothing would be found")?;
            Find::Detect(detectors.iter().map(|kind| detector(*kind)).collect())
        }
        (None, Some(regex), None) => {
            ensure(!regex.is_empty(), "regex", "is empty, so nothing would be found")?;
            Find::Regex(regex.clone())
        }
        (None, None, Some(dictionary)) => {
            let source = Source::of(dictionary)
                .ok_or(Problem::new("dictionary", "set exactly one of `secret` and `configMap`"))?;
            Find::Dictionary(read("dictionary", source, materials, Dictionary::parse)?)
        }
        _ => return Err(Problem::new("", "set only one of `detect`, `regex` and `dictionary`")),
    };
    Ok(Rule::compile(RuleSpec {
        name: rule.name.clone(),
        fields: rule.fields.clone().unwrap_or_default(),
        except: rule.except.clone().unwrap_or_default(),
        find,
        action: action(rule.action.as_ref(), key).map_err(|problem| problem.under("action"))?,
        required: rule.required.unwrap_or(false),
    })?)
}

fn detector(kind: crds::Detector) -> Detector {
    match kind {
        crds::Detector::ChinaResidentId => Detector::ChinaResidentId,
        crds::Detector::ChinaMobile => Detector::ChinaMobile,
        crds::Detector::PaymentCard => Detector::PaymentCard,
        crds::Detector::Iban => Detector::Iban,
        crds::Detector::Email => Detector::Email,
        crds::Detector::Phone => Detector::Phone,
        crds::Detector::UsSsn => Detector::UsSsn,
        crds::Detector::IpAddress => Detector::IpAddress,
    }
}

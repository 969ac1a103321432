//! Compiles one MaskingRule.

use std::collections::BTreeSet;

use culvert_crds::{self as crds, MaskingRuleSpec};
use culvert_masking::{AllowList, Detector, Dictionary, Find, Masker, Rule, RuleError, RuleSpec, TokenKey};

use super::action::action;
use super::{Materials, Source, Table};
use crate::check::names;
use crate::problem::{Problem, ensure};

pub const MOST_RULES: usize = 500;
const MOST_PATTERNS: usize = 500;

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
            rules: spec.rules.iter().enumerate().map(compile).collect::<Result<Vec<_>, _>>()?.concat(),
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

fn read_list<T>(
    field: &str,
    list: &crds::Dictionary,
    materials: &Materials,
    parse: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T, Problem> {
    match (Table::of(list).map_err(|problem| problem.under(field))?, Source::of(list)) {
        (None, Some(source)) => read(field, source, materials, parse),
        (table, _) => {
            let parsed = table
                .and_then(|table| materials.table(&table))
                .ok_or("is missing".to_owned())
                .and_then(|rows| parse(rows));
            parsed.map_err(|problem| Problem::new(field, format!("the query's result {problem}")))
        }
    }
}

/// A list of patterns gives one for each, so that their matches can overlap as those of rules do.
fn compile_rule(
    rule: &crds::Rule,
    key: Option<&TokenKey>,
    materials: &Materials,
) -> Result<Vec<Rule>, Problem> {
    ensure(!rule.name.is_empty(), "name", "must not be empty")?;
    let no_fields = rule.fields.as_ref().is_some_and(Vec::is_empty);
    ensure(!no_fields, "fields", "is empty; leave it out to cover the whole record")?;
    let compile = |find| {
        Ok::<_, Problem>(Rule::compile(RuleSpec {
            name: rule.name.clone(),
            fields: rule.fields.clone().unwrap_or_default(),
            except: rule.except.clone().unwrap_or_default(),
            find,
            action: action(rule.action.as_ref(), key).map_err(|problem| problem.under("action"))?,
            required: rule.required.unwrap_or(false),
        })?)
    };
    let find = match (&rule.detect, &rule.regex, &rule.regex_from, &rule.dictionary) {
        (None, None, None, None) => Find::WholeValue,
        (Some(detectors), None, None, None) => {
            ensure(!detectors.is_empty(), "detect", "is empty, so nothing would be found")?;
            Find::Detect(detectors.iter().map(|kind| detector(*kind)).collect())
        }
        (None, Some(regex), None, None) => {
            ensure(!regex.is_empty(), "regex", "is empty, so nothing would be found")?;
            Find::Regex(regex.clone())
        }
        (None, None, Some(list), None) => {
            let all_else = compile(Find::WholeValue)?;
            return read_list("regexFrom", list, materials, |file| {
                match Materials::is_stand_in(file) && !file.is_empty() {
                    // It has none of the groups that a replacement may insert.
                    true => Ok(vec![
                        compile(Find::Regex(String::from_utf8_lossy(file).into())).unwrap_or(all_else),
                    ]),
                    false => patterns(file, compile),
                }
            });
        }
        (None, None, None, Some(list)) => {
            Find::Dictionary(read_list("dictionary", list, materials, Dictionary::parse)?)
        }
        _ => return Err(Problem::new("", "set only one of `detect`, `regex`, `regexFrom` and `dictionary`")),
    };
    Ok(vec![compile(find)?])
}

/// An error quotes none of them, as a pattern can spell out what it hides.
fn patterns(file: &[u8], compile: impl Fn(Find) -> Result<Rule, Problem>) -> Result<Vec<Rule>, String> {
    let (text, mut rules) = (str::from_utf8(file).map_err(|_| "is not UTF-8 text")?, Vec::new());
    for (number, line) in
        (1..).zip(text.trim_start_matches('\u{feff}').lines()).filter(|(_, line)| !line.trim().is_empty())
    {
        if rules.len() == MOST_PATTERNS {
            return Err(format!("has more than {MOST_PATTERNS} patterns"));
        }
        let mut rule = compile(Find::Regex(line.to_owned())).map_err(|problem| {
            let flaw = if problem.field == "regex" {
                "is not valid"
            } else {
                "lacks a group that the action inserts"
            };
            format!("has a pattern on line {number} that {flaw}; try it as a `regex` with `culvert validate`")
        })?;
        rule.continues = !rules.is_empty();
        rules.push(rule);
    }
    if rules.is_empty() { Err("has no patterns, so nothing would be masked".to_owned()) } else { Ok(rules) }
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

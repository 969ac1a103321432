//! `culvert test` and `culvert reveal`, and the rules that the other commands need.

use std::path::PathBuf;

use clap::Args;
use culvert_masking::{Cipher, Format};
use culvert_plan::Plan;
use culvert_plan::manifest::{Job, Manifests, RuleResource, specs};
use culvert_plan::rules::{DEFAULT_DOMAIN, Materials, RuleSet, Source, remarks, tables};

use super::deployed::Deployed;
use super::{Failure, audit, diff, manifests, process};
use crate::audit::Event;
use crate::fault::Fault;
use crate::file::{LineFile, Records};
use crate::steps::Program;
use crate::tables::load;

pub(super) fn absent(rule: &RuleResource, source: &Source) -> Failure {
    let (kind, name) = (source.kind(), &source.reference().name);
    rule.error(format!("none of the files has the {kind} `{name}`; name its file too")).into()
}

/// With what their databases have.
fn materials(manifests: &Manifests, rules: &[&RuleResource]) -> Result<Materials, Failure> {
    let mut materials = manifests.materials(rules)?;
    rules.iter().try_for_each(|rule| {
        materials.first_missing(&rule.content).map_or(Ok(()), |source| Err(absent(rule, &source)))
    })?;
    if rules.iter().any(|rule| tables(&rule.content).next().is_some()) {
        process::runtime()?.block_on(load(
            &specs(rules),
            &mut materials,
            &Default::default(),
            &Default::default(),
        ))?;
    }
    Ok(materials)
}

fn compile(rule: &RuleResource, materials: &Materials) -> Result<RuleSet, Failure> {
    Ok(RuleSet::compile(&rule.content, materials).map_err(|problem| rule.problem(problem))?)
}

pub(super) fn remark(rule: &RuleResource) {
    remarks(&rule.content).for_each(|remark| eprintln!("warning: {}", rule.problem(remark)));
}

/// As the operator does, before any record meets the rule.
pub(super) fn accept(rule: &RuleResource, materials: &Materials) -> Result<(), Failure> {
    let passed = compile(rule, materials)?.pass_tests(&rule.content);
    Ok(passed.map_err(|problem| Fault::lasting("TestFailed", rule.problem(problem)))?)
}

pub(super) fn program(manifests: &Manifests, job: &Job, plan: &Plan) -> Result<Program, Failure> {
    let used = manifests.rules_of(job, plan)?;
    let materials = materials(manifests, &used)?;
    used.iter().copied().for_each(remark);
    used.iter().try_for_each(|rule| accept(rule, &materials))?;
    Ok(Program::compile(plan, &specs(&used), &materials, 1).map_err(|it| job.error(it))?)
}

pub(super) fn test(files: &[PathBuf]) -> Result<(), Failure> {
    let manifests = manifests::load(files)?;
    if manifests.rules.is_empty() {
        return Err(Failure::wrong("the files have no MaskingRule"));
    }
    let (mut report, mut passed, mut failed) = (LineFile::create(None)?, 0, 0);
    for rule in &manifests.rules {
        remark(rule);
        if rule.content.tests.as_ref().is_none_or(Vec::is_empty) {
            eprintln!("warning: {} has no tests", rule.place(""));
            continue;
        }
        for result in compile(rule, &materials(&manifests, &[rule])?)?.run_tests(&rule.content) {
            let (place, name) = (rule.place(&result.field), diff::printable(&result.test.name));
            let (count, text) = match result.passed() {
                true => (&mut passed, format!("ok      {}: {name}", rule.name)),
                false => (
                    &mut failed,
                    format!(
                        "FAILED  {place}: {name}\n{}",
                        diff::explain(result.test.output.as_deref(), &result.actual)
                    ),
                ),
            };
            *count += 1;
            report.write(text.as_bytes())?;
        }
    }
    report.write(format!("{passed} passed, {failed} failed").as_bytes())?;
    report.finish(false)?;
    if failed == 0 { Ok(()) } else { Err(Fault::lasting("TestFailed", "not all tests pass").into()) }
}

#[derive(Args)]
pub(super) struct Reveal {
    /// Manifests: the MaskingRule that encrypted the values, and the Secret with its tokenKey
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Reads a value from each line of this file
    #[arg(long, value_name = "PATH", default_value = "-")]
    input: PathBuf,
    /// Also tries this domain, for values of a rule that has since been changed
    #[arg(long)]
    domain: Option<String>,
    /// The use is recorded in the audit log of each job in the files that runs one of the rules
    #[command(flatten)]
    deployed: Deployed,
}

impl Reveal {
    pub fn run(&self) -> Result<(), Failure> {
        let (mut manifests, mut ciphers, mut names) = (manifests::load(&self.files)?, Vec::new(), Vec::new());
        for rule in &manifests.rules {
            let keyed = rule.content.rules.iter().filter_map(|rule| rule.action.as_ref()?.encrypt.as_ref());
            let domains: Vec<_> = keyed
                .map(|it| it.domain.as_deref().unwrap_or(DEFAULT_DOMAIN))
                .chain(self.domain.as_deref())
                .collect();
            if let Some(source) =
                rule.content.token_key.clone().map(Source::Secret).filter(|_| !domains.is_empty())
            {
                names.push(rule.name.clone());
                // Its dictionaries are not needed for this.
                manifests.value(rule, &source)?.ok_or_else(|| absent(rule, &source))?;
                let materials = manifests.materials(&[rule])?.or_stand_ins(&rule.content);
                let key = RuleSet::compile(&rule.content, &materials)
                    .map_err(|problem| rule.problem(problem))?
                    .token_key;
                ciphers.extend(key.iter().flat_map(|key| domains.iter().map(|domain| key.cipher(domain))));
            }
        }
        if ciphers.is_empty() {
            return Err(Failure::wrong("no MaskingRule in the files has the action `encrypt`"));
        }
        let (runtime, mut logs, mut count) = (process::runtime()?, Vec::new(), 0);
        for mut job in std::mem::take(&mut manifests.jobs) {
            let plan = self.deployed.plan(&mut job)?;
            let is_meant = self.deployed.job.as_ref().is_none_or(|name| *name == job.name);
            if is_meant
                && plan.audit.is_some()
                && plan.rule_names().iter().any(|used| names.iter().any(|name| name == used))
            {
                logs.push(audit::open(&manifests, &job, &plan, &runtime)?);
            }
        }
        if let Some(name) = self.deployed.job.as_ref().filter(|_| logs.is_empty()) {
            return Err(Failure::wrong(format!(
                "the files have no StreamJob `{name}` that runs these rules and keeps an audit log"
            )));
        } else if logs.is_empty() {
            eprintln!(
                "this is not recorded: no StreamJob in the files runs these rules and keeps an audit log"
            );
        }
        let mut record = |values| {
            let event = Event::Reveal {
                user: std::env::var("USER").unwrap_or_default(),
                masking_rules: names.clone(),
                values,
            };
            logs.iter_mut()
                .try_for_each(|log| runtime.block_on(log.append(&[event.stamped("reveal".into())])))
        };
        record(None)?;
        let outcome = self.decrypt(&ciphers, &mut count);
        outcome.and(record(Some(count)).map_err(Failure::from))
    }

    fn decrypt(&self, ciphers: &[Cipher], count: &mut u64) -> Result<(), Failure> {
        let mut values = Records::open(manifests::input(&self.input, false)?, Format::Json)?;
        let mut output = LineFile::create(None)?;
        while values.advance()? {
            let value = str::from_utf8(values.record()).unwrap_or_default().trim().trim_matches('"');
            // Masking leaves a null as it is.
            let null = (value == "null").then(|| value.to_owned());
            let Some(plain) = null.or_else(|| ciphers.iter().find_map(|cipher| cipher.reveal(value))) else {
                return Err(values
                    .invalid(match value.get(..5) {
                        Some("enc1(") => "the value was changed, or is of another tokenKey or domain",
                        Some("tok1_") => "a token cannot be reversed",
                        _ => "the line is not one value of the form enc1(...)",
                    })
                    .into());
            };
            *count += 1;
            output.write(plain.as_bytes())?;
            output.flush()?;
        }
        Ok(())
    }
}

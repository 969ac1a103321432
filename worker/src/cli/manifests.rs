//! Loads manifest files, and `culvert validate`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use culvert_crds::SecretRef;
use culvert_masking::schema::Kind;
use culvert_plan::manifest::{Job, MAX_FILE_BYTES, ManifestError, Manifests, RuleResource, specs};
use culvert_plan::rules::{RuleSet, Source, pass_tests_without_all, tables};
use culvert_plan::{Part, Plan, SecretValues};

use super::{Failure, rules};
use crate::access::Access;
use crate::fault::Fault;
use crate::file::InputFile;
use crate::steps::Program;

impl From<ManifestError> for Failure {
    fn from(error: ManifestError) -> Failure {
        Failure::wrong(error)
    }
}

/// `-` is standard input.
fn open(path: &Path) -> io::Result<File> {
    use std::os::fd::AsFd;
    match path == Path::new("-") {
        true => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        false => File::open(path),
    }
}

pub(super) fn input(path: &Path, shows_progress: bool) -> Result<InputFile, Failure> {
    let name = if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() };
    let file = open(path).map_err(|error| Failure::wrong(format!("{name}: {error}")))?;
    if file.metadata().is_ok_and(|metadata| metadata.is_dir()) {
        return Err(Failure::wrong(format!("{name} is a folder; name a file")));
    }
    Ok(InputFile { file, name, shows_progress })
}

pub(super) fn load(files: &[PathBuf]) -> Result<Manifests, Failure> {
    let (mut manifests, mut errors) = (Manifests::default(), Vec::new());
    for path in files {
        let (name, mut yaml) = (path.display().to_string(), Vec::new());
        match open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut yaml)) {
            Err(error) => errors.push(format!("{name}: {error}")),
            Ok(size) if size as u64 > MAX_FILE_BYTES => {
                errors.push(format!("{name}: a manifest file may have at most {} MiB", MAX_FILE_BYTES >> 20));
            }
            Ok(_) => errors.extend(manifests.add(&name, &yaml).iter().map(ToString::to_string)),
        }
    }
    if errors.is_empty() { Ok(manifests) } else { Err(Failure::Wrong(errors)) }
}

/// The `wanted` values that the files have, each checked, and the names of the Secrets they lack.
pub(super) fn secrets<'a>(
    manifests: &Manifests,
    job: &Job,
    plan: &Plan,
    wanted: impl IntoIterator<Item = &'a SecretRef>,
) -> Result<(SecretValues, BTreeSet<&'a str>), ManifestError> {
    let (mut values, mut absent) = (SecretValues::default(), BTreeSet::new());
    for secret in wanted {
        if let Some(value) = manifests.value(job, &Source::Secret(secret.clone()))? {
            values.insert(secret, value.to_vec());
            values.check(plan, secret).map_err(|error| job.error(error))?;
        } else {
            absent.insert(secret.name.as_str());
        }
    }
    Ok((values, absent))
}

pub(super) fn validate(files: &[PathBuf]) -> Result<(), Failure> {
    let manifests = load(files)?;
    if manifests.jobs.is_empty() && manifests.rules.is_empty() {
        return Err(Failure::wrong("the files have no StreamJob and no MaskingRule"));
    }
    for rule in &manifests.rules {
        rules::remark(rule);
        let materials = manifests.materials(&[rule])?;
        let absent =
            materials.first_missing(&rule.content).map(|source| format!("these files lack {source}"));
        let Some(why) = absent
            .or(tables(&rule.content).next().map(|_| "it reads a database; `culvert test` does".to_owned()))
        else {
            rules::accept(rule, &materials)?;
            eprintln!("{}: valid", rule.place(""));
            continue;
        };
        RuleSet::compile(&rule.content, &materials.clone().or_stand_ins(&rule.content))
            .map_err(|it| rule.problem(it))?;
        let unjudged = pass_tests_without_all(&rule.content, &materials)
            .map_err(|problem| Fault::lasting("TestFailed", rule.problem(problem)))?;
        let tests = rule.content.tests.as_ref().map_or(0, Vec::len);
        eprintln!(
            "{}: valid ({} of {tests} tests were run, as far as they can be: {why})",
            rule.place(""),
            tests - unjudged
        );
    }
    let check = |job: &Job| {
        let plan = job.plan()?;
        check_descriptors(&manifests, job, &plan, &manifests.rules_of(job, &plan)?)?;
        let absent = Vec::from_iter(secrets(&manifests, job, &plan, plan.secrets())?.1).join(", ");
        let unchecked =
            (!absent.is_empty()).then(|| format!(" (Secrets not in these files, so not checked: {absent})"));
        let files_only = plan.check_for_kafka().err().map(|problem| format!(" (on files only: {problem})"));
        eprintln!("{}: valid{}", job.place(""), files_only.into_iter().chain(unchecked).collect::<String>());
        plan.tables
            .iter()
            .flat_map(|it| &it.remarks)
            .for_each(|remark| eprintln!("warning: spec.sql: {remark}"));
        Ok::<(), ManifestError>(())
    };
    let errors: Vec<_> =
        manifests.jobs.iter().filter_map(|job| Some(check(job).err()?.to_string())).collect();
    if errors.is_empty() { Ok(()) } else { Err(Failure::Wrong(errors)) }
}

/// If the files have the job's descriptor set.
fn check_descriptors(
    manifests: &Manifests,
    job: &Job,
    plan: &Plan,
    rules: &[&RuleResource],
) -> Result<(), ManifestError> {
    let Some(descriptors) = &plan.schemas.descriptors else { return Ok(()) };
    let Some(content) = manifests.value(job, &descriptors.source)? else { return Ok(()) };
    let materials =
        rules.iter().fold(manifests.materials(rules)?, |all, rule| all.or_stand_ins(&rule.content));
    let mut program = Program::compile(plan, &specs(rules), &materials, 1).map_err(|it| job.error(it))?;
    let described =
        [Part::Value, Part::Key].into_iter().zip(descriptors.read(content).map_err(|it| job.error(it))?);
    described.filter_map(|(part, it)| Some((part, it?))).try_for_each(|(part, codec)| {
        program.check_fit(plan, (part, Kind::Protobuf), &codec).map_err(|it| job.error(it))
    })
}

/// All that a run on Kafka reads.
pub(super) fn access(manifests: &Manifests, job: &Job, plan: &Plan) -> Result<Access, Failure> {
    let mut access = Access::new(plan, all_secrets(manifests, job, plan, plan.secrets())?);
    if let Some(source) = plan.schemas.descriptors.as_ref().map(|it| &it.source) {
        let absent = || job.error(format!("none of the files has {source}; name its file too"));
        access.descriptor_set = Some(manifests.value(job, source)?.ok_or_else(absent)?.into());
    }
    Ok(access)
}

pub(super) fn all_secrets<'a>(
    manifests: &Manifests,
    job: &Job,
    plan: &Plan,
    needed: impl IntoIterator<Item = &'a SecretRef>,
) -> Result<SecretValues, Failure> {
    let (values, absent) = secrets(manifests, job, plan, needed)?;
    match absent.first() {
        None => Ok(values),
        Some(name) => {
            Err(job.error(format!("none of the files has the Secret `{name}`; name its file too")).into())
        }
    }
}

/// `name` is needed only where the files have several.
pub(super) fn take_job(manifests: &mut Manifests, name: Option<&str>) -> Result<Job, Failure> {
    let jobs = &mut manifests.jobs;
    let named = |index: &usize| name.is_none_or(|name| name == jobs[*index].name);
    let names = jobs.iter().map(|job| job.name.as_str()).collect::<Vec<_>>().join(", ");
    match (0..jobs.len()).filter(named).collect::<Vec<_>>()[..] {
        [only] => Ok(jobs.swap_remove(only)),
        _ if jobs.is_empty() => Err(Failure::wrong("the files have no StreamJob")),
        _ => Err(Failure::wrong(format!(
            "pass --job with the name of exactly one of these StreamJobs: {names}"
        ))),
    }
}

//! Reads the files that go to `kubectl`.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use culvert_crds::{API_VERSION, GROUP, MaskingRuleSpec, SecretRef, StreamJobSpec};
use serde_json::Value;
use zeroize::Zeroizing;

use crate::problem::{Problem, ensure, read_strictly};
use crate::{JobName, Plan, RuleSpecs, check_job, compile_rules};

pub const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub struct ManifestError {
    /// The file, and the resource in it where that is known.
    pub place: String,
    pub message: String,
}

pub struct Resource<T> {
    pub place: String,
    pub name: String,
    /// `kubectl` fills in a missing namespace, so a missing one here matches any.
    namespace: Option<String>,
    pub content: T,
}

impl<T> Resource<T> {
    pub fn error(&self, message: impl ToString) -> ManifestError {
        ManifestError { place: self.place.clone(), message: message.to_string() }
    }

    fn is(&self, name: &str, namespace: &Option<String>) -> bool {
        self.name == name && (self.namespace.is_none() || namespace.is_none() || self.namespace == *namespace)
    }
}

pub type Job = Resource<StreamJobSpec>;

impl Job {
    pub fn plan(&self) -> Result<Plan, ManifestError> {
        let name = JobName {
            namespace: self.namespace.clone().unwrap_or_else(|| "default".to_owned()),
            name: self.name.clone(),
        };
        check_job(&name, &self.content).map_err(|problem| self.error(problem))
    }
}

type SecretData = BTreeMap<String, Zeroizing<Vec<u8>>>;

/// Resources that are each valid alone.
#[derive(Default)]
pub struct Manifests {
    pub jobs: Vec<Job>,
    pub rules: Vec<Resource<MaskingRuleSpec>>,
    secrets: Vec<Resource<SecretData>>,
}

impl Manifests {
    /// Adds the documents of one file, and returns what is wrong with any of them.
    pub fn add(&mut self, file: &str, yaml: &[u8]) -> Vec<ManifestError> {
        // A snippet could show a Secret's value.
        let options = serde_saphyr::options! { with_snippet: false };
        match serde_saphyr::from_bytes_multiple_with_options::<Value, Vec<_>>(yaml, options) {
            Ok(documents) => {
                let objects = documents.iter().flat_map(|document| match document["items"].as_array() {
                    Some(items) => items.as_slice(),
                    None => std::slice::from_ref(document),
                });
                objects.filter_map(|object| self.add_object(file, object).err()).collect()
            }
            Err(error) => {
                vec![ManifestError { place: file.to_owned(), message: format!("not valid YAML: {error}") }]
            }
        }
    }

    fn add_object(&mut self, file: &str, object: &Value) -> Result<(), ManifestError> {
        let (Some(api_version), Some(kind)) = (object["apiVersion"].as_str(), object["kind"].as_str()) else {
            let message = "a document has no `apiVersion` or no `kind`, so it is not a manifest".to_owned();
            return Err(ManifestError { place: file.to_owned(), message });
        };
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let header = Resource {
            place: format!("{file}: {kind} {name}").trim_end().to_owned(),
            name: name.to_owned(),
            namespace: object["metadata"]["namespace"].as_str().map(str::to_owned),
            content: (),
        };
        match (api_version, kind) {
            ("v1", "Secret") => insert(&mut self.secrets, header, secret_data(object)),
            (API_VERSION, "MaskingRule") => {
                let spec = spec_of(object).and_then(|spec| compile_rules(&spec).map(|_| spec));
                insert(&mut self.rules, header, spec)
            }
            (API_VERSION, "StreamJob") => {
                insert(&mut self.jobs, header, spec_of(object))?;
                let checked = self.jobs.last().map_or(Ok(()), |job| job.plan().map(drop));
                checked.inspect_err(|_| drop(self.jobs.pop()))
            }
            (_, "StreamJob" | "MaskingRule") => {
                Err(header.error(format!("apiVersion: must be {API_VERSION}")))
            }
            _ if api_version.starts_with(GROUP) => {
                Err(header.error("kind: must be StreamJob or MaskingRule"))
            }
            _ => Ok(()),
        }
    }

    pub fn rules_of(&self, job: &Job, plan: &Plan) -> Result<RuleSpecs, ManifestError> {
        let find = |name: &str| match self.rules.iter().find(|rule| rule.is(name, &job.namespace)) {
            Some(rule) => Ok((name.to_owned(), rule.content.clone())),
            None => {
                Err(job.error(format!("none of the files has the MaskingRule `{name}`; name its file too")))
            }
        };
        plan.rule_names().into_iter().map(find).collect()
    }

    /// The value, or `None` if the Secret is in none of the files.
    pub fn secret(&self, job: &Job, wanted: &SecretRef) -> Result<Option<&[u8]>, ManifestError> {
        let Some(secret) = self.secrets.iter().find(|secret| secret.is(&wanted.name, &job.namespace)) else {
            return Ok(None);
        };
        let missing =
            || secret.error(format!("has no key `{}`, which the job {} reads", wanted.key, job.name));
        secret.content.get(&wanted.key).map(|value| Some(value.as_slice())).ok_or_else(missing)
    }
}

fn insert<T>(
    list: &mut Vec<Resource<T>>,
    header: Resource<()>,
    content: Result<T, Problem>,
) -> Result<(), ManifestError> {
    let content = ensure(!header.name.is_empty(), "metadata.name", "is missing").and(content);
    let content = content.map_err(|problem| header.error(problem))?;
    if let Some(twin) = list.iter().find(|other| other.is(&header.name, &header.namespace)) {
        return Err(header.error(format!("is defined twice; the other is {}", twin.place)));
    }
    let Resource { place, name, namespace, .. } = header;
    list.push(Resource { place, name, namespace, content });
    Ok(())
}

fn spec_of<T: serde::de::DeserializeOwned>(object: &Value) -> Result<T, Problem> {
    for field in object.as_object().into_iter().flat_map(|map| map.keys()) {
        let known = ["apiVersion", "kind", "metadata", "spec", "status"].contains(&field.as_str());
        ensure(known, field, "unknown field")?;
    }
    read_strictly::<k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta>(
        "metadata",
        &object["metadata"],
    )?;
    read_strictly("spec", &object["spec"])
}

fn secret_data(object: &Value) -> Result<SecretData, Problem> {
    let mut data = SecretData::new();
    for section in ["data", "stringData"] {
        for (key, value) in object[section].as_object().into_iter().flatten() {
            let wrong = |message| Problem::new(format!("{section}.{key}"), message);
            let text = value.as_str().ok_or(wrong("must be a string; put it in quotes"))?;
            let bytes = match section {
                // The API server skips line breaks too, which `base64` puts in long values.
                "data" => BASE64_STANDARD
                    .decode(text.replace(['\r', '\n'], ""))
                    .map_err(|_| wrong("is not base64"))?,
                _ => text.as_bytes().to_vec(),
            };
            data.insert(key.clone(), Zeroizing::new(bytes));
        }
    }
    Ok(data)
}

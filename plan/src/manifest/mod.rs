//! Reads the files that go to `kubectl`.

mod keys;
mod lines;
mod resource;

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use culvert_crds::{API_VERSION, GROUP, MaskingRuleSpec, SavepointSpec, Spec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::Value;
use zeroize::Zeroizing;

use lines::Lines;
pub use resource::{Job, ManifestError, Resource};

use crate::Plan;
use crate::problem::{Problem, ensure, read_spec, read_strictly, unknown_field};
use crate::rules::{Materials, RuleSpecs, Source, check_masks, check_rules, sources};

pub const MAX_FILE_BYTES: u64 = 16 << 20;
const TOP_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

pub type RuleResource = Resource<MaskingRuleSpec>;
type Data = BTreeMap<String, Zeroizing<Vec<u8>>>;

/// Resources that are each valid alone.
#[derive(Default)]
pub struct Manifests {
    pub jobs: Vec<Job>,
    pub rules: Vec<RuleResource>,
    secrets: Vec<Resource<Data>>,
    config_maps: Vec<Resource<Data>>,
}

fn documents<T: DeserializeOwned>(yaml: &[u8]) -> Result<Vec<T>, serde_saphyr::Error> {
    // A snippet could show a Secret's value.
    serde_saphyr::from_bytes_multiple_with_options(yaml, serde_saphyr::options! { with_snippet: false })
}

impl Manifests {
    /// Adds the documents of one file, and returns what is wrong with any of them.
    pub fn add(&mut self, file: &str, yaml: &[u8]) -> Vec<ManifestError> {
        let values = match documents::<Value>(yaml) {
            Ok(values) => values,
            Err(error) => {
                return vec![ManifestError {
                    place: file.to_owned(),
                    message: format!("not valid YAML: {error}"),
                }];
            }
        };
        let (mut all_lines, mut errors) =
            (documents::<Lines>(yaml).unwrap_or_default().into_iter(), Vec::new());
        for document in &values {
            let lines = all_lines.next().unwrap_or_default();
            let objects = match document["items"].as_array() {
                Some(items) => {
                    items.iter().enumerate().map(|(index, item)| (item, lines.item(index))).collect()
                }
                None => vec![(document, lines)],
            };
            errors.extend(
                objects.into_iter().filter_map(|(object, lines)| self.add_object(file, object, lines).err()),
            );
        }
        errors
    }

    fn add_object(&mut self, file: &str, object: &Value, lines: Lines) -> Result<(), ManifestError> {
        let (Some(api_version), Some(kind)) = (object["apiVersion"].as_str(), object["kind"].as_str()) else {
            let place = lines.line_of("").map_or(file.to_owned(), |line| format!("{file}:{line}"));
            let message = "a document has no `apiVersion` or no `kind`, so it is not a manifest".to_owned();
            return Err(ManifestError { place, message });
        };
        let header = Resource {
            file: file.to_owned(),
            lines,
            kind: kind.to_owned(),
            name: object["metadata"]["name"].as_str().unwrap_or_default().to_owned(),
            namespace: object["metadata"]["namespace"].as_str().map(str::to_owned),
            content: (),
        };
        if api_version.starts_with(GROUP) || matches!(kind, "Secret" | "ConfigMap") {
            header.lines.check_keys("").map_err(|problem| header.problem(problem))?;
        }
        match (api_version, kind) {
            ("v1", "Secret") => insert(&mut self.secrets, header, data(object, "data", "stringData")),
            ("v1", "ConfigMap") => insert(&mut self.config_maps, header, data(object, "binaryData", "data")),
            (API_VERSION, "MaskingRule") => insert(
                &mut self.rules,
                header,
                spec_of(object).and_then(|spec| check_rules(&spec).map(|()| spec)),
            ),
            (API_VERSION, "StreamJob") => {
                insert(&mut self.jobs, header, spec_of(object))?;
                let checked = self.jobs.last().map_or(Ok(()), |job| job.plan().map(drop));
                checked.inspect_err(|_| drop(self.jobs.pop()))
            }
            (API_VERSION, "Savepoint") => {
                spec_of::<SavepointSpec>(object).map(drop).map_err(|it| header.problem(it))
            }
            (_, "StreamJob" | "MaskingRule") => {
                Err(header.problem(Problem::new("apiVersion", format!("must be {API_VERSION}"))))
            }
            _ if api_version.starts_with(GROUP) => {
                Err(header.problem(Problem::new("kind", "must be StreamJob, MaskingRule or Savepoint")))
            }
            _ => Ok(()),
        }
    }

    pub fn rules_of(&self, job: &Job, plan: &Plan) -> Result<Vec<&RuleResource>, ManifestError> {
        let find = |name: &str| {
            let missing =
                || job.error(format!("none of the files has the MaskingRule `{name}`; name its file too"));
            self.rules.iter().find(|rule| rule.is(name, &job.namespace)).ok_or_else(missing)
        };
        let rules = plan.rule_names().into_iter().map(find).collect::<Result<Vec<_>, _>>()?;
        check_masks(plan, &specs(&rules)).map_err(|problem| job.problem(problem))?;
        Ok(rules)
    }

    /// The value that `reader` names, or `None` if its Secret or ConfigMap is in none of the files.
    pub fn value<T>(&self, reader: &Resource<T>, source: &Source) -> Result<Option<&[u8]>, ManifestError> {
        let (objects, wanted) = match source {
            Source::Secret(wanted) => (&self.secrets, wanted),
            Source::ConfigMap(wanted) => (&self.config_maps, wanted),
        };
        let Some(object) = objects.iter().find(|object| object.is(&wanted.name, &reader.namespace)) else {
            return Ok(None);
        };
        let missing = || {
            object.error(format!(
                "has no key `{}`, which the {} {} reads",
                wanted.key, reader.kind, reader.name
            ))
        };
        object.content.get(&wanted.key).map(|value| Some(value.as_slice())).ok_or_else(missing)
    }

    /// The dictionaries and keys of these rules, as far as the files have them.
    pub fn materials(&self, rules: &[&RuleResource]) -> Result<Materials, ManifestError> {
        let mut materials = Materials::default();
        for rule in rules {
            for source in sources(&rule.content) {
                if let Some(content) = self.value(rule, &source)? {
                    materials.insert(source, content.to_vec());
                }
            }
        }
        Ok(materials)
    }
}

pub fn specs(rules: &[&RuleResource]) -> RuleSpecs {
    rules.iter().map(|rule| (rule.name.clone(), rule.content.clone())).collect()
}

fn insert<T>(
    list: &mut Vec<Resource<T>>,
    header: Resource<()>,
    content: Result<T, Problem>,
) -> Result<(), ManifestError> {
    let content = ensure(!header.name.is_empty(), "metadata.name", "is missing").and(content);
    let content = content.map_err(|problem| header.problem(problem))?;
    if let Some(twin) = list.iter().find(|other| other.is(&header.name, &header.namespace)) {
        return Err(header.error(format!("is defined twice; the other is {}", twin.place(""))));
    }
    list.push(header.with(content));
    Ok(())
}

fn spec_of<T: Spec>(object: &Value) -> Result<T, Problem> {
    let mut fields = object.as_object().into_iter().flat_map(|map| map.keys());
    if let Some(field) = fields.find(|field| !TOP_FIELDS.contains(&field.as_str())) {
        return Err(unknown_field(field, field, &TOP_FIELDS));
    }
    read_strictly::<ObjectMeta>("metadata", &object["metadata"])?;
    read_spec(&object["spec"])
}

/// Of a Secret or ConfigMap, which each have one section in base64 and one of text.
fn data(object: &Value, encoded: &str, plain: &str) -> Result<Data, Problem> {
    let mut data = Data::new();
    for section in [encoded, plain] {
        for (key, value) in object[section].as_object().into_iter().flatten() {
            let wrong = |message| Problem::new(format!("{section}.{key}"), message);
            let text = value.as_str().ok_or(wrong("must be a string; put it in quotes"))?;
            let bytes = match section == encoded {
                // The API server skips line breaks too, which `base64` puts in long values.
                true => BASE64_STANDARD
                    .decode(text.replace(['\r', '\n'], ""))
                    .map_err(|_| wrong("is not base64"))?,
                false => text.as_bytes().to_vec(),
            };
            data.insert(key.clone(), Zeroizing::new(bytes));
        }
    }
    Ok(data)
}

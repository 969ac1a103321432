//! Whether a MaskingRule may reach workers: it must compile, and pass its tests, with its real
//! dictionaries and key.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, PoisonError};

use culvert_crds::{Confirm, MaskingRuleSpec, Rule};
use culvert_plan::protocol::Trouble;
use culvert_plan::rules::{CanaryLimits, Materials, RuleSet, Rules, Source, check_rules, sources, tables};
use culvert_plan::{digest, read_spec};
use kube::ResourceExt;
use kube::api::DynamicObject;
use tokio::task::block_in_place;

use crate::cluster::Cluster;

const MOST_VERDICTS: usize = 4096;

#[derive(Clone)]
pub struct Accepted {
    /// Just this one.
    pub rules: Rules,
    pub canary: Option<CanaryLimits>,
    pub confirm: Confirm,
    /// See [`culvert_plan::rules::Edit::outgrown`].
    pub outgrown: BTreeSet<String>,
}

impl Accepted {
    pub fn new(
        name: &str,
        generation: i64,
        spec: &MaskingRuleSpec,
        materials: BTreeMap<String, String>,
    ) -> Accepted {
        let (specs, generations) =
            ([(name.to_owned(), spec.bare())].into(), [(name.to_owned(), generation)].into());
        let canary = spec.canary.as_ref().and_then(|canary| CanaryLimits::of(canary).ok());
        let rules = Rules { specs, materials, generations, ..Rules::default() };
        Accepted {
            rules,
            canary,
            confirm: spec.confirm.clone().unwrap_or_default(),
            outgrown: BTreeSet::new(),
        }
    }
}

/// Rules are looked at every few seconds, and a large dictionary is slow to compile.
#[derive(Default)]
pub struct Verdicts(Mutex<HashMap<String, Result<(), Trouble>>>);

impl Verdicts {
    fn get(&self, subject: String, reach: impl FnOnce() -> Result<(), Trouble>) -> Result<(), Trouble> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = known().get(&subject).cloned();
        let verdict = earlier.unwrap_or_else(|| block_in_place(reach));
        let mut known = known();
        if known.len() >= MOST_VERDICTS {
            known.clear();
        }
        known.insert(subject, verdict.clone());
        verdict
    }
}

fn invalid(problem: culvert_plan::Problem) -> Trouble {
    Trouble::new("InvalidRule", problem)
}

pub fn read(spec: &serde_json::Value) -> Result<MaskingRuleSpec, Trouble> {
    read_spec(spec).and_then(|spec| check_rules(&spec).map(|()| spec)).map_err(invalid)
}

pub async fn judge(cluster: &Cluster, rule: &DynamicObject) -> kube::Result<Result<Accepted, Trouble>> {
    let (namespace, json) = (&rule.namespace().unwrap_or_default(), &rule.data["spec"]);
    let valid = cluster.verdicts.get(digest(&json.to_string()), || read(json).map(drop));
    let spec: MaskingRuleSpec = match valid.and_then(|()| read_spec(json).map_err(invalid)) {
        Ok(spec) => spec,
        Err(trouble) => return Ok(Err(trouble)),
    };
    let (mut materials, mut outgrown) = (Materials::default(), BTreeSet::new());
    for source in sources(&spec) {
        let values = cluster.values(namespace, &source).await?;
        let Some(content) = values.and_then(|(mut values, _)| values.remove(&source.reference().key)) else {
            let message = format!("{source} does not exist in this namespace; create it");
            return Ok(Err(Trouble::new(&format!("{}Missing", source.kind()), message)));
        };
        if spec.rules.iter().filter_map(Rule::list).any(|list| Source::of(list).as_ref() == Some(&source)) {
            outgrown.extend(cluster.lists.outgrown_by(format!("{namespace}/{}", source.path()), &content));
        }
        materials.insert(source, content);
    }
    let digests = materials.digests(&spec);
    let passed = cluster.verdicts.get(digest(&(&spec, &digests)), || {
        let rules = RuleSet::compile(&spec, &materials.or_stand_ins(&spec)).map_err(invalid)?;
        // The operator connects to no database, so workers run those tests.
        if tables(&spec).next().is_some() {
            return Ok(());
        }
        rules.pass_tests(&spec).map_err(|problem| Trouble::new("TestFailed", problem))
    });
    let generation = rule.metadata.generation.unwrap_or_default();
    Ok(passed.map(|()| Accepted { outgrown, ..Accepted::new(&rule.name_any(), generation, &spec, digests) }))
}

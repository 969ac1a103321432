//! `culvert audit`, and the entries that commands add to the log.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use culvert_crds::AuditHead;
use culvert_plan::Plan;
use culvert_plan::manifest::{Job, Manifests};
use culvert_state::{AuditLog, Store};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::deployed::Deployed;
use super::{Failure, manifests, process};
use crate::access::Access;
use crate::audit::{Masked, Writer};
use crate::fault::Fault;
use crate::file::LineFile;

#[derive(Args)]
pub(super) struct Audit {
    /// Manifests: the job, and the Secrets of its audit log's storage and master key
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    deployed: Deployed,
    /// Fails unless the log has this entry, from the job's status.audit or an earlier run
    #[arg(long, value_name = "SEQUENCE:HASH", value_parser = head)]
    head: Option<AuditHead>,
    /// Prints only which rules masked this record
    #[arg(long, value_name = "TOPIC:PARTITION:OFFSET", value_parser = coordinates)]
    offset: Option<(String, i32, i64)>,
}

fn head(text: &str) -> Result<AuditHead, &'static str> {
    let parsed = text.split_once(':').and_then(|(sequence, hash)| {
        Some(AuditHead { sequence: sequence.parse().ok()?, hash: hash.to_owned() })
    });
    parsed.filter(|head| head.sequence > 0).ok_or("write an entry's number, a colon and its hash")
}

fn coordinates(text: &str) -> Result<(String, i32, i64), &'static str> {
    let read = |[topic, partition, offset]: [&str; 3]| {
        Some((topic.to_owned(), partition.parse().ok()?, offset.parse().ok()?))
    };
    Vec::from_iter(text.split(':')).try_into().ok().and_then(read).ok_or("write it as in `payments:3:1200`")
}

pub(super) fn open(
    manifests: &Manifests,
    job: &Job,
    plan: &Plan,
    runtime: &Runtime,
) -> Result<Writer, Failure> {
    let audit = plan
        .audit
        .as_ref()
        .ok_or_else(|| job.error("has no audit log; a job without state needs spec.audit"))?;
    let needed = audit.master_key.secrets().into_iter().chain(audit.storage.secrets());
    let access = Access::new(plan, manifests::all_secrets(manifests, job, plan, needed)?);
    let store = Store::open(&audit.storage, &access.secrets, &plan.id).map_err(Fault::from)?;
    Ok(runtime.block_on(Writer::open(AuditLog::new(store, &plan.id), &access, &audit.master_key, false))?)
}

impl Audit {
    pub fn run(&self) -> Result<(), Failure> {
        let (mut manifests, runtime) = (manifests::load(&self.files)?, process::runtime()?);
        let (job, plan) = self.deployed.take(&mut manifests)?;
        let (writer, mut output, mut answer) =
            (open(&manifests, &job, &plan, &runtime)?, LineFile::create(None)?, Answer::default());
        let take = |sequence, events: Vec<Value>| {
            events.into_iter().try_for_each(|mut event| match &self.offset {
                Some(place) => {
                    answer.hear(sequence, &event, place);
                    Ok(())
                }
                None => {
                    event["entry"] = json!(sequence);
                    output.write(event.to_string().as_bytes())
                }
            })
        };
        let verified =
            runtime.block_on(writer.log.verify::<Fault>(&writer.keys.ring, self.head.as_ref(), take));
        // What was printed has been verified, and an answer needs all of the log.
        output.flush()?;
        let AuditHead { sequence, hash } = verified?;
        answer.lines().try_for_each(|line| output.write(line.to_string().as_bytes()))?;
        output.finish(false)?;
        eprintln!("{sequence} entries are whole; the head is {sequence}:{hash}");
        match self.offset.is_some() && answer.spans.is_empty() {
            true => Err(Fault::lasting(
                "AuditFailed",
                "the log has no masking of that offset; it can be one audit.interval behind",
            )
            .into()),
            false => Ok(()),
        }
    }
}

#[derive(Default)]
struct Answer {
    /// A span can be written again after a crash, perhaps grown. Its start tells it from a second masking.
    spans: BTreeMap<(i64, i64), (u64, Masked)>,
    /// The event of each `name@revision`.
    rules: BTreeMap<String, Value>,
}

impl Answer {
    fn hear(&mut self, sequence: u64, event: &Value, (topic, partition, offset): &(String, i32, i64)) {
        if let (Some(name), Some(revision)) = (event["maskingRule"].as_str(), event["revision"].as_str()) {
            let known = self.rules.entry(format!("{name}@{revision}")).or_default();
            *known = if known["spec"].is_null() { event.clone() } else { known.take() };
        }
        for masked in event["spans"].as_array().into_iter().flatten().flat_map(Masked::deserialize) {
            if (&masked.topic, &masked.partition) == (topic, partition)
                && (masked.span.from..masked.span.to).contains(offset)
            {
                self.spans.insert((masked.span.since, masked.span.from), (sequence, masked));
            }
        }
    }

    fn lines(&self) -> impl Iterator<Item = Value> {
        self.spans.values().map(|(sequence, masked)| {
            let rule = |label: &str| {
                let (event, (name, revision)) = (self.rules.get(label).unwrap_or(&Value::Null), label.split_once('@').unwrap_or((label, "")));
                json!({"maskingRule": name, "revision": revision, "generation": event["generation"], "spec": event["spec"]})
            };
            let (mut line, time) = (json!(masked), |millis| json!(culvert_plan::time::timestamp(millis).to_string()));
            (line["since"], line["until"], line["entry"]) = (time(masked.span.since), time(masked.span.until), json!(sequence));
            line["rules"] = masked.span.rules.split(',').map(rule).collect();
            line
        })
    }
}

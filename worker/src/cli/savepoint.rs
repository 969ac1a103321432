//! `culvert savepoint inspect`.

use std::io::Write;
use std::path::PathBuf;

use clap::Subcommand;
use culvert_plan::time::timestamp;
use culvert_state::{Index, Savepoint, StateError};
use serde_json::{Value, json};

use super::{Failure, manifests, process};
use crate::access::Access;
use crate::fault::Fault;
use crate::savepoint::{self, About, Source};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Describes a savepoint as JSON, without any of its keys or totals
    Inspect {
        /// From the Savepoint's status
        url: String,
        /// Manifests: a job that can reach the savepoint, and the Secrets of its storage and master key
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The StreamJob to use, if the files have several
        #[arg(long, value_name = "NAME")]
        job: Option<String>,
        /// Also reads and authenticates all of its state
        #[arg(long)]
        verify: bool,
    },
}

impl Command {
    pub fn run(&self) -> Result<(), Failure> {
        let Command::Inspect { url, files, job, verify } = self;
        let mut manifests = manifests::load(files)?;
        let job = manifests::take_job(&mut manifests, job.as_deref())?;
        let plan = job.plan()?;
        let state = plan
            .state
            .as_ref()
            .ok_or_else(|| job.error("keeps no state, so it names no storage and no key"))?;
        state.storage.at(url).map_err(Failure::wrong)?;
        let other_key = plan.restore().and_then(|restore| restore.master_key.as_ref());
        let keys = Vec::from_iter([&state.master_key].into_iter().chain(other_key));
        let needed = keys.iter().flat_map(|key| key.secrets()).chain(state.storage.secrets());
        let access = Access::new(&plan, manifests::all_secrets(&manifests, &job, &plan, needed)?);
        let description = process::runtime()?.block_on(async {
            let open = |key| savepoint::open(url, state, Some(key), &access, None);
            let savepoint = match (open(&state.master_key).await, other_key) {
                (Err(_), Some(key)) => open(key).await,
                (opened, _) => opened,
            }?;
            for index in savepoint.manifest.steps.values().flatten().filter(|_| *verify) {
                savepoint.read(index, async |_| Ok::<_, StateError>(())).await?;
            }
            describe(&savepoint, *verify)
        })?;
        Ok(writeln!(std::io::stdout(), "{description:#}")
            .map_err(|error| Fault::lasting("OutputFailed", error))?)
    }
}

fn describe(savepoint: &Savepoint, verified: bool) -> Result<Value, Fault> {
    let About { job, id, time, mut shape, sources } = About::of(savepoint)?;
    let text = |millis| timestamp(millis).to_string();
    for step in shape["steps"].as_array_mut().into_iter().flatten() {
        let shards = step["name"]
            .as_str()
            .and_then(|name| savepoint.manifest.steps.get(name))
            .map_or(&[][..], Vec::as_slice);
        let sum = |of: fn(&Index) -> u64| json!(shards.iter().map(of).sum::<u64>());
        (step["shards"], step["entries"], step["bytes"]) =
            (json!(shards.len()), sum(|it| it.entries), sum(|it| it.bytes));
    }
    let partitions = sources.iter().flat_map(|Source { topic, partitions, .. }| {
        partitions.iter().map(move |(partition, place)| {
            json!({"topic": topic, "partition": partition, "offset": place.offset, "watermark": place.watermark.map(text)})
        })
    });
    let sources = Value::from_iter(partitions);
    Ok(
        json!({"job": job, "id": id, "time": text(time), "verified": verified, "steps": shape["steps"], "sources": sources}),
    )
}

//! On the cluster: how long output stands still in an upgrade, and what many jobs cost the operator.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use culvert_e2e::{Broker, Load, Manifest, Namespace, Operator, holds, on_node, open_job, wait_for};
use rdkafka::Message;
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

use crate::process::PATIENCE;
use crate::sink::Sink;
use crate::state::note;

const JOB: &str = "streamjob/spend";
const GAP_AIM_SECONDS: f64 = 10.0;
const MEMORY_AIM_MIB: f64 = 100.0;

fn send(broker: &Broker, topic: &str, keys: Range<usize>) {
    let events = Vec::from_iter(keys.map(|key| format!(r#"{{"note":"{}","key":{key}}}"#, note(key))));
    broker.send(events.iter().map(|event| BaseRecord::to(topic).payload(event.as_str())));
}

/// Checks that each key comes once, until there are `total`, and tells of the time before each record that was waited for.
fn watch(topic: &str, total: &AtomicUsize, gaps: Sender<Duration>) -> Result<()> {
    let (sink, mut seen, mut last) = (Sink::new(topic)?, std::collections::HashSet::new(), Instant::now());
    while seen.len() < total.load(Ordering::Relaxed) {
        ensure!(last.elapsed() < PATIENCE, "records are missing");
        let Some(record) = sink.next(Duration::from_millis(100))? else { continue };
        let key = serde_json::from_slice::<Value>(record.payload().unwrap_or_default())?["key"].as_u64();
        ensure!(seen.insert(key), "the key {key:?} came twice");
        let gap = std::mem::replace(&mut last, Instant::now()).elapsed();
        if gap > Duration::from_millis(20) {
            gaps.send(gap).ok();
        }
    }
    Ok(())
}

/// `deduplicate` passes each new record on at once, so any gap in its output is the upgrade's.
pub fn upgrades(keys: usize) -> Result<()> {
    eprintln!("Filling a job on the cluster with {keys} keys");
    let (cluster, (mut manifest, broker, topics)) =
        (Namespace::create("upgrades"), open_job("spend", "upgrades"));
    let spec = manifest.spec_mut();
    spec["steps"] = json!([{"deduplicate": {"name": "once", "by": ["note"], "within": "1d"}}]);
    spec["source"]["eventTime"].take();
    (0..keys).step_by(100_000).for_each(|first| send(&broker, &topics[0], first..keys.min(first + 100_000)));
    cluster.apply(&manifest);
    let (total, (tell, gaps), source) = (AtomicUsize::new(usize::MAX), mpsc::channel(), topics[0].clone());
    let load = Load::start(keys, 50, move |broker, keys| send(broker, &source, keys));
    println!("\nUpgrades of two workers under load. Every record was checked.\n");
    println!(
        "| Change | Savepoint | Output gap | To the aim of {GAP_AIM_SECONDS} s |\n| --- | --: | --: | --: |"
    );
    std::thread::scope(|threads| {
        let watcher = threads.spawn(|| watch(&topics[1], &total, tell));
        let (id, settled) = (cluster.id("spend"), || {
            cluster.wait_for_reason(JOB, "Running");
            std::thread::sleep(Duration::from_secs(3));
        });
        settled();
        wait_for("the state to fill", || {
            let lags = [
                broker.lag(&id, &topics[0]),
                broker.lag(&format!("{id}.once"), &format!("{id}.once.1.shuffle")),
            ];
            holds(lags[0] < 1000 && lags[1] < 100, lags)
        });
        let annotations =
            |round: i32| ("A new revision", "/pod", json!({"annotations": {"round": round.to_string()}}));
        let changes = (1..=3).map(annotations).chain([("From 6 shards to 4", "/state/shards", json!(4))]);
        for (name, field, value) in changes {
            settled();
            gaps.try_iter().for_each(drop);
            let (parent, field) = field.rsplit_once('/').context("a pointer")?;
            manifest.spec_mut().pointer_mut(parent).context("its parent")?[field] = value;
            cluster.apply(&manifest);
            settled();
            let gap = gaps
                .recv_timeout(PATIENCE)
                .into_iter()
                .chain(gaps.try_iter())
                .max()
                .context("no output")?
                .as_secs_f64();
            let megabytes =
                cluster.get(JOB)["status"]["lastSavepoint"]["sizeBytes"].as_f64().context("no savepoint")?
                    / 1e6;
            println!("| {name} | {megabytes:.0} MB | {gap:.1} s | {:.2} |", gap / GAP_AIM_SECONDS);
        }
        total.store(load.stop(), Ordering::Relaxed);
        watcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The jobs are there before the operator is, as after a restore of a cluster.
pub fn many_jobs(count: usize) -> Result<()> {
    eprintln!("Applying {count} suspended jobs");
    let (cluster, mut example) = (Namespace::create("many"), Manifest::example("payments"));
    Operator::install(&["operator.replicas=0"]);
    wait_for("the operator to go", || holds(Operator::pods().is_empty(), "it is still there"));
    example.spec_mut()["suspend"] = json!(true);
    let job = example.only("StreamJob").0.remove(0);
    example.0.retain(|object| *object != job);
    example.0.extend((0..count).map(|number| {
        let mut job = job.clone();
        job["metadata"]["name"] = json!(format!("job-{number}"));
        job
    }));
    cluster.apply(&example);
    let started = Instant::now();
    Operator::kubectl(&["scale", "deployment/culvert-operator", "--replicas=1"])
        .map_err(anyhow::Error::msg)?;
    wait_for("all jobs to settle", || {
        std::thread::sleep(Duration::from_millis(500));
        let table = cluster.kubectl(&["get", "streamjobs"])?;
        let settled = table.lines().filter(|row| row.matches("Suspended").count() == 2).count();
        holds(settled == count, settled)
    });
    let settling = started.elapsed().as_secs_f64();
    let script = "grep -h VmHWM $(grep -lx culvert-operato /proc/[0-9]*/comm | sed s/comm$/status/)";
    let peak = String::from_utf8(on_node(&["sh", "-c", script]))?;
    let peak = peak.split_whitespace().nth(1).context("no operator runs")?.parse::<f64>()? / 1024.0;
    println!(
        "\n| Suspended jobs | Settling | Operator's peak memory | To the aim of {MEMORY_AIM_MIB} MiB |\n| --: | --: | --: | --: |"
    );
    println!("| {count} | {settling:.0} s | {peak:.0} MiB | {:.2} |", peak / MEMORY_AIM_MIB);
    Ok(())
}

//! One window with many keys, whose state is far larger than the worker's memory.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use culvert_e2e::{Broker, Manifest, PARTITIONS, culvert};
use rdkafka::Message;
use rdkafka::producer::BaseRecord;
use serde_json::json;
use tempfile::TempDir;

use crate::figures::{Measure, Sample};
use crate::process::{PATIENCE, Running};
use crate::profile::Profile;
use crate::sink::Sink;

const LIMIT_MIB: u64 = 128;
/// With so many keys, the state has to be ten times the limit.
const FULL_SIZE: usize = 10_000_000;
const NOTE_BYTES: usize = 128;
const WINDOW_START: i64 = 1_767_225_600_000;

fn scrambled(number: usize) -> u64 {
    let mixed = (number as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

/// Every tenth key comes again after all the others, when it has long left the cache.
fn events_of(key: usize) -> usize {
    1 + usize::from(key.is_multiple_of(10))
}

/// It does not compress.
pub fn note(key: usize) -> String {
    let word = |part| scrambled(key * 16 + part).to_le_bytes().map(|byte| char::from(b'#' + byte % 57));
    String::from_iter((0..NOTE_BYTES / 8).flat_map(word))
}

/// Keys come in no order.
fn event(key: usize, time: i64) -> String {
    let note = note(key);
    format!(r#"{{"ts":{time},"account":"{:08x}-{key}","note":"{note}"}}"#, scrambled(key) >> 32)
}

fn bytes_in(folder: &Path) -> u64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        // A checkpoint on its way has second names for the same files.
        Ok(found) if found.is_dir() && entry.file_name() != "scratch" => bytes_in(&entry.path()),
        found => found.map_or(0, |found| found.len()),
    };
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}

/// In between, the worker is killed and its disk is lost.
pub fn fill_and_close(keys: usize) -> Result<Sample> {
    let (broker, folder, id) = (Broker::connect(), TempDir::new()?, crate::kafka::new_id());
    let mut manifest = Manifest::example("spend").with_topic_prefix(&id).as_administrator();
    let (topics, spec, disk) = (manifest.topics(), manifest.spec_mut(), folder.path().join("state"));
    spec["steps"][0]["aggregate"]["compute"] =
        json!({"events": "count(*)", "length": "char_length(max(note))"});
    broker.create_topics(&topics);
    let send = |events: Vec<String>| {
        let record = |(index, event)| BaseRecord::to(&topics[0]).partition(index % PARTITIONS).payload(event);
        broker.send((0..).zip(events.iter().map(String::as_str)).map(record));
    };
    let order = Vec::from_iter((0..keys).chain((0..keys).filter(|key| events_of(*key) > 1)));
    order.chunks(500_000).for_each(|keys| send(keys.iter().map(|key| event(*key, WINDOW_START)).collect()));

    let mut worker = Command::new(culvert());
    worker.arg("run").arg(manifest.write(folder.path())).arg("--state-dir").arg(&disk);
    worker.args(["--id", &id, "--memory", &format!("{LIMIT_MIB}Mi")]);
    let (mut run, started) = (Running::start(&mut worker)?, Instant::now());
    let (profile, stage) = (Profile::start(run.pid())?, format!("{id}.per-minute"));
    for (group, topic) in [(&id, &topics[0]), (&stage, &format!("{stage}.1.shuffle"))] {
        run.wait("filling", || {
            std::thread::sleep(Duration::from_millis(500));
            broker.lag(group, topic)
        })?;
    }
    let (filling, state_mib, first_peak) = (started.elapsed(), bytes_in(&disk) >> 20, run.peak_mib()?);
    let encryption = profile.cost_of_encryption()?;
    drop(run);
    std::fs::remove_dir_all(&disk)?;

    send(vec![event(0, WINDOW_START + 600_000); PARTITIONS as usize]);
    let (run, restarted) = (Running::start(&mut worker)?, Instant::now());
    let recovered = check_results(&topics[1], keys)?;
    let (closing, peak) = (recovered.elapsed(), run.peak_mib()?.max(first_peak));
    drop(run);
    broker.internal_topics(&id).iter().chain(&topics).for_each(|topic| broker.delete_topic(topic));
    ensure!(keys < FULL_SIZE || state_mib >= 10 * LIMIT_MIB, "the state is too small to show anything");
    ensure!(keys < FULL_SIZE || peak <= LIMIT_MIB as f64, "the worker took {peak:.0} MiB, past its limit");
    Ok(vec![
        (Measure::Disk, state_mib as f64),
        (Measure::Memory, peak),
        (Measure::Filling, filling.as_secs_f64()),
        (Measure::Encryption, encryption),
        (Measure::Recovery, (recovered - restarted).as_secs_f64()),
        (Measure::Closing, closing.as_secs_f64()),
    ])
}

/// Returns when the first came.
fn check_results(topic: &str, keys: usize) -> Result<Instant> {
    let (sink, mut seen, mut first) = (Sink::new(topic)?, vec![false; keys], None);
    for _ in 0..keys {
        let Some(message) = sink.next(PATIENCE)? else { bail!("results are missing") };
        first.get_or_insert_with(Instant::now);
        let row = str::from_utf8(message.payload().unwrap_or_default())?;
        let (key, totals) =
            row.rsplit_once('-').and_then(|(_, rest)| rest.split_once('"')).unwrap_or_default();
        let key: usize = key.parse()?;
        ensure!(totals == format!(r#","events":{},"length":{NOTE_BYTES}}}"#, events_of(key)), "wrong: {row}");
        ensure!(!std::mem::replace(&mut seen[key], true), "twice: {row}");
    }
    ensure!(sink.next(Duration::from_secs(1))?.is_none(), "there are too many results");
    first.context("there are no results")
}

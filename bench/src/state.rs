//! One window with many keys, whose state is far larger than the worker's memory.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use culvert_e2e::{Broker, Manifest, PARTITIONS, culvert};
use rdkafka::Message;
use rdkafka::producer::BaseRecord;
use serde_json::json;
use tempfile::TempDir;

use crate::measure::Measured;
use crate::sink::Sink;

const ID: &str = "bench-state";
const LIMIT_MIB: u64 = 128;
/// With so many keys, the state has to be ten times the limit.
const FULL_SIZE: usize = 10_000_000;
const NOTE_BYTES: usize = 128;
const WINDOW_START: i64 = 1_767_225_600_000;
/// A run that makes no progress for this long has failed.
pub const PATIENCE: Duration = Duration::from_secs(180);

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

pub fn report(keys: usize) -> Result<()> {
    eprintln!("Filling a window with {keys} keys");
    let (broker, folder) = (Broker::connect(), TempDir::new()?);
    let mut manifest = Manifest::example("spend").with_topic_prefix(ID).as_administrator();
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

    let (path, limit, started) = (manifest.write(folder.path()), format!("{LIMIT_MIB}Mi"), Instant::now());
    let run = Measured::start(
        culvert(),
        &[&"run", &path, &"--id", &ID, &"--memory", &limit, &"--state-dir", &disk],
    )?;
    wait_until_read(&broker, ID, &topics[0])?;
    wait_until_read(&broker, &format!("{ID}.per-minute"), &format!("{ID}.per-minute.1.shuffle"))?;
    let (filling, state_mib, closed) = (started.elapsed(), bytes_in(&disk) >> 20, Instant::now());
    send(vec![event(0, WINDOW_START + 600_000); PARTITIONS as usize]);
    check_results(&topics[1], keys)?;
    let (closing, usage) = (closed.elapsed(), run.stop()?);

    println!("\nOne window, under a memory limit of {LIMIT_MIB} MiB. Every result was checked.\n");
    println!("| Keys | State on disk | To limit | Peak memory | To limit | Filling | Closing |");
    println!("| --: | --: | --: | --: | --: | --: | --: |");
    let (state_ratio, peak_ratio) = (state_mib as f64 / LIMIT_MIB as f64, usage.peak_mib / LIMIT_MIB as f64);
    let (peak, filling, closing) = (usage.peak_mib, filling.as_secs(), closing.as_secs());
    println!(
        "| {keys} | {state_mib} MiB | {state_ratio:.1} | {peak:.0} MiB | {peak_ratio:.2} | {filling} s | {closing} s |"
    );
    ensure!(keys < FULL_SIZE || state_ratio >= 10.0, "the state is too small to show anything");
    ensure!(keys < FULL_SIZE || peak_ratio <= 1.0, "the worker went past its memory limit");
    Ok(())
}

fn wait_until_read(broker: &Broker, group: &str, topic: &str) -> Result<()> {
    let mut last = (i64::MAX, Instant::now());
    while last.0 > 0 {
        ensure!(last.1.elapsed() < PATIENCE, "`{group}` is stuck {} offsets behind", last.0);
        std::thread::sleep(Duration::from_secs(1));
        let lag = broker.lag(group, topic);
        last = if lag == last.0 { last } else { (lag, Instant::now()) };
    }
    Ok(())
}

fn check_results(topic: &str, keys: usize) -> Result<()> {
    let sink = Sink::new(topic)?;
    let mut seen = vec![false; keys];
    for _ in 0..keys {
        let Some(message) = sink.next(PATIENCE)? else { bail!("results are missing") };
        let row = str::from_utf8(message.payload().unwrap_or_default())?;
        let (key, totals) =
            row.rsplit_once('-').and_then(|(_, rest)| rest.split_once('"')).unwrap_or_default();
        let key: usize = key.parse()?;
        ensure!(totals == format!(r#","events":{},"length":{NOTE_BYTES}}}"#, events_of(key)), "wrong: {row}");
        ensure!(!std::mem::replace(&mut seen[key], true), "twice: {row}");
    }
    ensure!(sink.next(Duration::from_secs(1))?.is_none(), "there are too many results");
    Ok(())
}

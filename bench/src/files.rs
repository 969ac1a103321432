//! A run on a file.

use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::engine::{Engine, Job};
use crate::figures::{Measure, Sample};
use crate::process;
use crate::workload::{Digest, Workload};

pub fn throughput(job: Job, workload: &Workload) -> Result<Sample> {
    let folder = TempDir::new()?;
    let (mut command, started) = (job.on_file(&workload.file(), folder.path())?, Instant::now());
    let ((whole, printed), elapsed) = (process::run(&mut command)?, started.elapsed());
    // Flink's start and warm-up are left out. Culvert's are not.
    let seconds = if job.engine == Engine::Flink { printed.trim().parse()? } else { whole };
    let mut found = Digest::default();
    for entry in fs::read_dir(folder.path().join("output"))? {
        fs::read_to_string(entry?.path())?.lines().for_each(|line| found.add(line.as_bytes()));
    }
    ensure!(found == workload.of_file(job.example), "the output is wrong");
    let events = workload.half(0).len() as f64;
    let speed = (job.engine == Engine::Culvert).then(|| (Measure::FullLoad, events / elapsed.as_secs_f64()));
    Ok([(Measure::Rate, events / seconds)].into_iter().chain(speed).collect())
}

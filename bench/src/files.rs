//! A run on a file.

use std::fs;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::engine::{Engine, Job};
use crate::figures::{Measure, Sample};
use crate::process;
use crate::workload::{Digest, Workload};

pub fn throughput(job: Job, workload: &Workload) -> Result<Sample> {
    let folder = TempDir::new()?;
    let (whole, printed) = process::run(&mut job.on_file(&workload.file(), folder.path())?)?;
    // Flink's start and warm-up are left out. Culvert's are not.
    let seconds = if job.engine == Engine::Flink { printed.trim().parse()? } else { whole };
    let mut found = Digest::default();
    for entry in fs::read_dir(folder.path().join("output"))? {
        fs::read_to_string(entry?.path())?.lines().for_each(|line| found.add(line.as_bytes()));
    }
    ensure!(found == workload.of_file(job.example), "the output is wrong");
    Ok(vec![(Measure::Rate, workload.half(0).len() as f64 / seconds)])
}

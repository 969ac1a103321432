//! Which runs each part of the benchmark has. They take turns, so that a slow spell of the machine
//! falls on all alike.

use anyhow::{Context, Result};
use culvert_e2e::{Database, Payments, Registry};

use crate::engine::Engine::{Copy, Culvert, Flink, Streams};
use crate::engine::Example::{Masking, Windows};
use crate::engine::Job;
use crate::figures::{Figures, Measure, Sample};
use crate::latency::Pace;
use crate::workload::Workload;
use crate::{files, formats, kafka, latency, state};

pub const KAFKA_MASKING: &str = "Masking, Kafka to Kafka";
pub const KAFKA_WINDOWS: &str = "Windows, Kafka to Kafka";
pub const FILE_MASKING: &str = "Masking from a file";
pub const FILE_WINDOWS: &str = "Windows from a file";
pub const LATENCY: &str = "Masking at half load";
pub const RULES: &str = "Masking a file, by rules and threads";
pub const SHAPES: [&str; 2] = ["Masking, by input", "Windows, by input"];
pub const FORMATS: &str = "Masking, Kafka to Kafka, by format";
pub const LOOKUPS: &str = "Masking with a lookup, nine in ten cached";
pub const DATABASES: [&str; 2] = ["MariaDB", "PostgreSQL"];
pub const PROFILE: &str = "Profiled";
pub const STATE: &str = "One window in 128 MiB";

/// Each row of [`SHAPES`] that has ten times something, with the row that it has ten times of.
pub const TENFOLD: [(&str, &str); 4] = [
    (USUAL, "A tenth of the records"),
    ("Ten times the record size", USUAL),
    ("Ten times the keys", USUAL),
    ("Ten times the partitions", USUAL),
];
const USUAL: &str = "As above";

pub struct Report {
    pub figures: Figures,
    rounds: usize,
    workload: Workload,
}

impl Report {
    pub fn new(events: usize, rounds: usize) -> Result<Report> {
        eprintln!("Making {} events", 2 * events);
        kafka::allow_all();
        Ok(Report {
            figures: Figures::default(),
            rounds,
            workload: Workload::new(Payments::generate(2 * events))?,
        })
    }

    pub fn peers(&mut self) -> Result<()> {
        let Report { figures, workload, .. } = self;
        for _ in 0..self.rounds {
            for (table, example, engines) in [
                (KAFKA_MASKING, Masking, &[Culvert, Copy, Flink, Streams][..]),
                (KAFKA_WINDOWS, Windows, &[Culvert, Flink, Streams]),
            ] {
                for &engine in engines {
                    add(
                        figures,
                        table,
                        engine.name(),
                        kafka::throughput(Job::new(engine, example), workload, false),
                    )?;
                }
            }
            for (table, example) in [(FILE_MASKING, Masking), (FILE_WINDOWS, Windows)] {
                for engine in [Culvert, Flink] {
                    add(
                        figures,
                        table,
                        engine.name(),
                        files::throughput(Job::new(engine, example), workload),
                    )?;
                }
            }
        }
        for engine in [Culvert, Flink, Streams].repeat(self.rounds) {
            let full =
                figures.median(KAFKA_MASKING, engine.name(), Measure::FullLoad).context("no full load")?;
            let job = Job { is_tuned: false, ..Job::new(engine, Masking) };
            add(figures, LATENCY, engine.name(), latency::latency(job, workload, Pace::Half(full)))?;
        }
        Ok(())
    }

    /// Culvert alone, on other inputs and settings.
    pub fn shapes(&mut self) -> Result<()> {
        let Report { figures, workload, .. } = self;
        let (all, size) = (workload.payments.events.len(), workload.bytes_for_each() as usize);
        let variant = |count, padding, account: fn(usize, usize) -> usize| {
            Workload::new(workload.payments.variant(count, padding, account))
        };
        let fewer = variant(all / 10, 0, |_, account| account)?;
        let larger = variant(all / 10, 9 * size, |_, account| account)?;
        let more_keys = variant(all, 0, |index, account| account * 10 + index % 10)?;
        let skewed = variant(all, 0, |index, account| account * (index % 2))?;
        for _ in 0..self.rounds {
            for (table, job) in SHAPES.into_iter().zip([Masking, Windows].map(|it| Job::new(Culvert, it))) {
                for (row, job, workload) in [
                    (USUAL, job, &*workload),
                    (TENFOLD[0].1, job, &fewer),
                    (TENFOLD[1].0, job, &larger),
                    (TENFOLD[2].0, job, &more_keys),
                    (TENFOLD[3].0, Job { partitions: 10 * job.partitions, ..job }, workload),
                    ("Half of the records on one key", job, &skewed),
                    ("Without TLS", Job { has_tls: false, ..job }, workload),
                ] {
                    add(figures, table, row, kafka::throughput(job, workload, false))?;
                }
            }
            let job = Job::new(Culvert, Masking);
            for (row, job) in [
                ("4 rules", job),
                ("50 rules", Job { has_fifty_rules: true, ..job }),
                ("4 rules, 2 threads", Job { threads: 2, ..job }),
            ] {
                add(figures, RULES, row, files::throughput(job, workload))?;
            }
        }
        Ok(())
    }

    pub fn formats(&mut self) -> Result<()> {
        let (Report { figures, workload, rounds }, job, registry) =
            (self, Job::new(Culvert, Masking), Registry::start());
        let mut all = ["JSON", "Protobuf", "Avro"]
            .map(|name| (name, formats::in_format(name, &workload.payments, &registry)));
        for _ in 0..*rounds {
            for (name, recast) in &mut all {
                workload.recast = recast.take();
                add(figures, FORMATS, name, kafka::throughput(job, workload, false))?;
                *recast = workload.recast.take();
            }
        }
        drop(registry);
        for name in DATABASES {
            let database = Database::start(name == "PostgreSQL");
            workload.recast = Some(formats::with_lookup(&workload.payments, &database));
            (0..*rounds).try_for_each(|_| {
                add(figures, LOOKUPS, name, latency::latency(job, workload, Pace::Fixed(5000.0)))
            })?;
        }
        workload.recast = None;
        Ok(())
    }

    pub fn state(&mut self) -> Result<()> {
        let Report { figures, workload, .. } = self;
        let keys = 10 * workload.half(0).len();
        for _ in 0..self.rounds {
            add(
                figures,
                PROFILE,
                KAFKA_WINDOWS,
                kafka::throughput(Job::new(Culvert, Windows), workload, true),
            )?;
        }
        // Once, as it takes minutes.
        add(figures, STATE, &format!("{keys} keys"), state::fill_and_close(keys))
    }
}

fn add(figures: &mut Figures, table: &'static str, row: &str, sample: Result<Sample>) -> Result<()> {
    let sample = sample.with_context(|| format!("{table}: {row}"))?;
    eprintln!("{table}: {row}: {sample:.1?}");
    figures.add(table, row, sample);
    Ok(())
}

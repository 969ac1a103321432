//! The contestants, and how each is started.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use culvert_e2e::{Manifest, culvert, env};
use serde_json::{Value, json};

use crate::workload::Recast;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Culvert,
    Flink,
    Streams,
    Copy,
}

impl Engine {
    pub fn name(self) -> &'static str {
        match self {
            Engine::Culvert => "Culvert",
            Engine::Flink => "Flink",
            Engine::Streams => "Kafka Streams",
            Engine::Copy => "Bare copy",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Example {
    Masking,
    Windows,
}

impl Example {
    fn file(self) -> &'static str {
        if self == Example::Masking { "payments" } else { "spend" }
    }
}

#[derive(Clone, Copy)]
pub struct Job {
    pub engine: Engine,
    pub example: Example,
    /// Whether a peer trades latency for throughput. Culvert never does.
    pub is_tuned: bool,
    /// The rest is for Culvert alone.
    pub partitions: i32,
    pub has_tls: bool,
    pub has_fifty_rules: bool,
    /// On a file. Flink has one.
    pub threads: u8,
}

impl Job {
    pub fn new(engine: Engine, example: Example) -> Job {
        let partitions = culvert_e2e::PARTITIONS;
        Job { engine, example, is_tuned: true, partitions, has_tls: true, has_fifty_rules: false, threads: 1 }
    }

    /// From the topic `<id>-in` to `<id>-out`.
    pub fn on_kafka(&self, id: &str, folder: &Path, recast: Option<&Recast>) -> Result<Command> {
        let (source, sink) = (format!("{id}-in"), format!("{id}-out"));
        match self.engine {
            Engine::Culvert => {
                let mut manifest = self.manifest();
                recast.inspect(|it| (it.edit)(&mut manifest));
                for (topic, suffix) in [
                    ("/sink/deadLetterTopic", "aside"),
                    ("/steps/0/aggregate/late/topic", "aside"),
                    ("/source/topics/0", "in"),
                    ("/sink/topic", "out"),
                ] {
                    manifest
                        .spec_mut()
                        .pointer_mut(topic)
                        .into_iter()
                        .for_each(|it| *it = json!(format!("{id}-{suffix}")));
                }
                let mut command = Command::new(culvert());
                command.arg("run").arg(manifest.write(folder)).args(["--id", id]).env("TMPDIR", folder);
                Ok(command)
            }
            Engine::Copy => {
                let mut command = Command::new(std::env::current_exe()?);
                // Culvert sets its allocator so.
                command.args(["copy", id, &source, &sink]).env("GLIBC_TUNABLES", "glibc.malloc.mxfast=0");
                Ok(command)
            }
            Engine::Flink | Engine::Streams => {
                let login = r#"ScramLoginModule required username="payments" password="payments-password";"#;
                let settings = [
                    format!("id={id}\nsource={source}\nsink={sink}"),
                    format!(
                        "kafka.bootstrap.servers={}\nkafka.security.protocol=SASL_SSL",
                        env("CULVERT_E2E_KAFKA")
                    ),
                    format!(
                        "kafka.ssl.truststore.type=PEM\nkafka.ssl.truststore.location={}",
                        env("CULVERT_E2E_CA")
                    ),
                    format!(
                        "kafka.sasl.mechanism=SCRAM-SHA-512\nkafka.sasl.jaas.config=org.apache.kafka.common.security.scram.{login}"
                    ),
                ];
                self.peer(&settings.join("\n"), folder)
            }
        }
    }

    /// Its output is the files in `folder/output`.
    pub fn on_file(&self, input: &Path, folder: &Path) -> Result<Command> {
        if self.engine == Engine::Flink {
            return self.peer(&format!("input={}", input.display()), folder);
        }
        fs::create_dir(folder.join("output"))?;
        let mut command = Command::new(culvert());
        command.arg("run").arg(self.manifest().write(folder)).arg("--input").arg(input);
        command.arg("--output").arg(folder.join("output/all")).args(["--threads", &self.threads.to_string()]);
        Ok(command)
    }

    fn manifest(&self) -> Manifest {
        let mut manifest = Manifest::example(self.example.file());
        if self.has_fifty_rules
            && let Value::Array(rules) = &mut manifest.spec_of("MaskingRule")["rules"]
        {
            rules.extend((rules.len()..50).map(idle_rule));
        }
        if self.example == Example::Windows {
            // The default of 30 s would leave the measured half without a checkpoint.
            manifest.spec_mut()["state"]["checkpoint"] = json!({"interval": "2s"});
        }
        if self.has_tls { manifest } else { manifest.as_administrator() }
    }

    fn peer(&self, settings: &str, folder: &Path) -> Result<Command> {
        let (path, example) = (folder.join("job.properties"), self.example.file());
        fs::write(
            &path,
            format!("{settings}\nexample={example}\ntuned={}\nfolder={}", self.is_tuned, folder.display()),
        )?;
        let libraries = if self.engine == Engine::Flink { "flink" } else { "streams" };
        // Masking is no faster with a larger heap, which would only count against its memory.
        let heap = if self.example == Example::Masking { "-Xmx256m" } else { "-Xmx2g" };
        let mut command = Command::new("java");
        command.args([heap, "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]);
        command.arg(format!("-Djava.io.tmpdir={}", folder.display())).arg("-cp");
        command
            .arg(format!("{0}/{libraries}-jobs:{0}/{libraries}/*", env("CULVERT_PEERS")))
            .arg("peers.Main")
            .arg(path);
        Ok(command)
    }
}

/// It matches nothing in the events, though most have to search every note to know.
fn idle_rule(number: usize) -> Value {
    let name = format!("idle-{number}");
    let in_note = |regex: String| json!({"name": name, "fields": ["$.note"], "regex": regex});
    match number % 8 {
        0 => json!({"name": name, "fields": [format!("$.customer.field{number}")]}),
        1 => json!({"name": name, "fields": [format!("$.shipping{number}[*].street")]}),
        2 => json!({"name": name, "fields": [format!("$..secret{number}")]}),
        3 => {
            json!({"name": name, "fields": ["$.note"], "detect": [(["Iban", "UsSsn", "IpAddress"][number % 3])]})
        }
        4 => in_note(format!(r"(?i)ticket{number}[ :=]+\w{{8,}}")),
        5 => in_note(format!(r"\b[A-Z]{{2}}\d{{6}}-{number}\b")),
        6 => in_note(format!(r"key{number}_[0-9a-f]{{16,64}}")),
        _ => in_note(format!(r"\d{{3}}/\d{{4}}/{number}")),
    }
}

//! The examples, pointed at the test services.

use std::path::{Path, PathBuf};
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::{Broker, checkout, culvert, env};

const TOPICS: [&str; 4] =
    ["/source/topics/0", "/sink/topic", "/sink/deadLetterTopic", "/steps/0/aggregate/late/topic"];

#[derive(Clone)]
pub struct Manifest(pub Vec<Value>);

impl Manifest {
    /// From a file of the checkout.
    pub fn read(path: &str) -> Manifest {
        Manifest::parse(&std::fs::read(checkout().join(path)).unwrap())
    }

    pub fn parse(yaml: &[u8]) -> Manifest {
        Manifest(serde_saphyr::from_multiple(str::from_utf8(yaml).unwrap()).unwrap())
    }

    /// Only addresses and credentials differ from the file in `examples/`.
    pub fn example(name: &str) -> Manifest {
        let mut manifest = Manifest::read(&format!("examples/{name}.yaml"));
        let user = manifest.spec()["kafka"]["sasl"]["username"].as_str().map(str::to_owned);
        let broker = env(if user.is_some() { "CULVERT_E2E_KAFKA" } else { "CULVERT_E2E_KAFKA_PLAIN" });
        manifest.spec_mut()["kafka"]["bootstrapServers"] = json!(Vec::from_iter(broker.split(',')));
        if let Some(user) = user {
            let ca = std::fs::read_to_string(env("CULVERT_E2E_CA")).unwrap();
            manifest.set_secret("kafka-ca", json!({"ca.crt": ca}));
            manifest.set_secret(&format!("{user}-kafka"), json!({"password": format!("{user}-password")}));
        }
        if manifest.spec()["state"]["encryption"]["awsKms"].is_object() {
            manifest.set_secret(
                "aws",
                json!({"id": env("AWS_ACCESS_KEY_ID"), "secret": env("AWS_SECRET_ACCESS_KEY")}),
            );
            for (service, endpoint) in
                [("/storage", "CULVERT_E2E_S3"), ("/encryption/awsKms", "CULVERT_E2E_KMS")]
            {
                let service = manifest.spec_mut()["state"].pointer_mut(service).unwrap();
                service["endpoint"] = json!(env(endpoint));
                service["region"] = json!(env("AWS_REGION"));
                service["credentials"] = json!({
                    "accessKeyId": {"name": "aws", "key": "id"},
                    "secretAccessKey": {"name": "aws", "key": "secret"},
                });
            }
        }
        manifest
    }

    /// Uses the listener that needs no login and no ACLs.
    pub fn as_administrator(mut self) -> Manifest {
        self.spec_mut()["kafka"] =
            json!({"bootstrapServers": Broker::addresses(), "tls": {"disabled": true}});
        self
    }

    /// Gives the job topics of its own, so that tests can share a broker.
    pub fn with_topic_prefix(mut self, prefix: &str) -> Manifest {
        for pointer in TOPICS {
            if let Some(Value::String(topic)) = self.spec_mut().pointer_mut(pointer) {
                *topic = format!("{prefix}-{topic}");
            }
        }
        self
    }

    /// The source, the sink, then the dead-letter or late topic.
    pub fn topics(&self) -> Vec<String> {
        TOPICS.iter().filter_map(|pointer| Some(self.spec().pointer(pointer)?.as_str()?.to_owned())).collect()
    }

    pub fn spec(&self) -> &Value {
        &self.0.iter().find(|object| object["kind"] == "StreamJob").unwrap()["spec"]
    }

    pub fn spec_mut(&mut self) -> &mut Value {
        self.spec_of("StreamJob")
    }

    pub fn spec_of(&mut self, kind: &str) -> &mut Value {
        &mut self.0.iter_mut().find(|object| object["kind"] == kind).unwrap()["spec"]
    }

    pub fn only(&self, kind: &str) -> Manifest {
        Manifest(self.0.iter().filter(|object| object["kind"] == kind).cloned().collect())
    }

    pub fn set_secret(&mut self, name: &str, data: Value) {
        self.0.retain(|object| object["kind"] != "Secret" || object["metadata"]["name"] != name);
        self.0.insert(
            0,
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}),
        );
    }

    /// For values that need not be text.
    pub fn set_secret_files(&mut self, name: &str, files: &[(&str, &[u8])]) {
        self.set_secret(name, json!({}));
        self.0[0]["data"] = files.iter().map(|(key, bytes)| (*key, BASE64_STANDARD.encode(bytes))).collect();
    }

    /// Runs the command on it. Gives what it has printed or, if it failed, that and its errors.
    pub fn culvert(&self, arguments: &[&str]) -> Result<String, String> {
        let folder = tempfile::tempdir().unwrap();
        let ended = Command::new(culvert())
            .args(arguments)
            .arg(self.write(folder.path()))
            .env("CULVERT_LOG", "trace")
            .output()
            .unwrap();
        let [printed, errors] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!errors.contains("panicked"), "{errors}");
        if ended.status.success() { Ok(printed) } else { Err(printed + &errors) }
    }

    pub fn write(&self, folder: &Path) -> PathBuf {
        let path = folder.join("manifest.yaml");
        std::fs::write(&path, self.0.iter().map(|object| format!("---\n{object}\n")).collect::<String>())
            .unwrap();
        path
    }
}

pub fn savepoint(name: &str, policy: &str) -> Manifest {
    let spec = json!({"job": "spend", "deletionPolicy": policy});
    Manifest(vec![
        json!({"apiVersion": "culvert.dev/v1alpha1", "kind": "Savepoint", "metadata": {"name": name}, "spec": spec}),
    ])
}

/// An example on new topics, which start with `name`. That is also the id to run it under.
pub fn job(example: &str, name: &str) -> (Manifest, Broker, Vec<String>) {
    let (manifest, broker) = (Manifest::example(example).with_topic_prefix(name), Broker::connect());
    let topics = manifest.topics();
    broker.create_topics(&topics);
    (manifest, broker, topics)
}

/// As [`job`], with no login.
pub fn open_job(example: &str, name: &str) -> (Manifest, Broker, Vec<String>) {
    let (manifest, broker, topics) = job(example, name);
    (manifest.as_administrator(), broker, topics)
}

//! Apicurio Registry, through its Confluent API, and the formats' own libraries.

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::{Value, json};

use crate::http::request;
use crate::{Server, checkout, env, get, host, output, wait_for};

pub struct Registry {
    pub url: String,
    _server: Server,
}

/// See `e2e/formats.py`.
pub fn library(request: Value) -> Vec<Value> {
    ask("e2e/formats.py", request)
}

/// See `e2e/serializers.py`.
pub fn serializers(request: Value) -> Vec<Value> {
    ask("e2e/serializers.py", request)
}

fn ask(script: &str, request: Value) -> Vec<Value> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(request.to_string().as_bytes()).and_then(|()| file.rewind()).unwrap();
    serde_json::from_slice(&output(
        Command::new(env("CULVERT_FORMATS_PYTHON")).arg("-B").arg(checkout().join(script)).stdin(file),
    ))
    .unwrap()
}

impl Registry {
    pub fn start() -> Registry {
        let server = Server::start(|port, folder| {
            let mut command = Command::new("java");
            command.args([
                "-Xmx256m",
                // It fails on the cgroups that the local cluster gives its tests.
                "-XX:-UseContainerSupport",
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "-Dquarkus.http.host=127.0.0.1",
            ]);
            command
                .arg(format!("-Dquarkus.http.port={port}"))
                .args(["-jar", &env("CULVERT_REGISTRY_JAR")])
                .current_dir(folder);
            command
        });
        let url = format!("{}/apis/ccompat/v6", server.url);
        wait_for("the registry", || get(&format!("{url}/subjects"), &[]));
        Registry { url, _server: server }
    }

    /// With TLS, for those who send this `Authorization`. Stopping it is an outage.
    pub fn front(&self, authorization: &str) -> Server {
        Server::start_on(host(), |port, _| {
            let mut command = Command::new("python3");
            command.arg(checkout().join("e2e/login_proxy.py")).args([host().to_string(), port.to_string()]);
            command.args([&format!("{}/broker.pem", env("CULVERT_E2E_PKI")), &self.url, authorization]);
            command
        })
    }

    /// See `e2e/contexts_proxy.py`.
    pub fn with_other_context(&self, other: &Registry) -> Server {
        Server::start(|port, _| {
            let mut command = Command::new("python3");
            command.arg(checkout().join("e2e/contexts_proxy.py")).args([
                &port.to_string(),
                &self.url,
                &other.url,
            ]);
            command
        })
    }

    pub fn get(&self, path: &str) -> Result<Value, String> {
        get(&format!("{}/{path}", self.url), &[]).map(|body| serde_json::from_str(&body).unwrap())
    }

    /// Gives the frame of its records. Each reference is a name, and a subject whose first version is meant.
    pub fn register(&self, subject: &str, schema: &str, references: &[(&str, &str)]) -> Vec<u8> {
        let is_protobuf = schema.starts_with("syntax");
        let references = Vec::from_iter(
            references.iter().map(|(name, subject)| json!({"name": name, "subject": subject, "version": 1})),
        );
        let body = json!({"schema": schema, "schemaType": if is_protobuf { "PROTOBUF" } else { "AVRO" }, "references": references});
        let reply =
            request(|client| client.post(format!("{}/subjects/{subject}/versions", self.url)).json(&body))
                .unwrap();
        let id = serde_json::from_str::<Value>(&reply).unwrap()["id"].as_u64().unwrap() as u32;
        [0].into_iter().chain(id.to_be_bytes()).chain(is_protobuf.then_some(0)).collect()
    }

    /// As any reader would fetch it, with the length of its frame.
    fn schema_of(&self, record: &[u8]) -> (Value, usize) {
        assert_eq!(record[0], 0);
        let mut schema = self
            .get(&format!("schemas/ids/{}", u32::from_be_bytes(record[1..5].try_into().unwrap())))
            .unwrap();
        let text = |it: &Value| {
            let path = format!("subjects/{}/versions/{}", it["subject"].as_str().unwrap(), it["version"]);
            (it["name"].as_str().unwrap().to_owned(), self.get(&path).unwrap()["schema"].take())
        };
        schema["texts"] = Value::Object(schema["references"].as_array().unwrap().iter().map(text).collect());
        let length = if schema["schemaType"] == "PROTOBUF" { 6 } else { 5 };
        (schema, length)
    }

    pub fn write(&self, frame: &[u8], records: &[Value]) -> Vec<Vec<u8>> {
        let (mut request, _) = self.schema_of(frame);
        request["write"] = json!(records);
        library(request)
            .iter()
            .map(|it| [frame, &hex::decode(it.as_str().unwrap()).unwrap()].concat())
            .collect()
    }

    pub fn read<'a>(&self, records: impl IntoIterator<Item = &'a [u8]>) -> Vec<Value> {
        let read = |alike: &[&[u8]]| {
            let (mut request, length) = self.schema_of(alike[0]);
            request["read"] = alike.iter().map(|it| hex::encode(&it[length..])).collect();
            library(request)
        };
        Vec::from_iter(records).chunk_by(|a, b| a[..5] == b[..5]).flat_map(read).collect()
    }
}

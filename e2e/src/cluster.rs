//! The cluster, through `kubectl` and `helm` as a user has them.

use std::process::Command;
use std::sync::Once;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Manifest, Operator, checkout, env, holds, output, savepoint, try_output, wait_for};

pub(crate) const OPERATOR_NAMESPACE: &str = "culvert-system";

pub fn kubectl(arguments: &[&str]) -> Result<String, String> {
    try_output(Command::new("kubectl").args(arguments)).map(|bytes| String::from_utf8(bytes).unwrap())
}

/// Runs a command on the cluster's one node.
#[track_caller]
pub fn on_node(arguments: &[&str]) -> Vec<u8> {
    let prefix = env("CULVERT_E2E_ON_NODE");
    let mut words = prefix.split(' ');
    output(Command::new(words.next().unwrap()).args(words).args(arguments))
}

/// Creates it under the `restricted` Pod Security level, so that only such pods are admitted.
fn create_namespace(name: &str) {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
    apply(name, &Manifest(vec![namespace]), &[]).unwrap();
}

fn apply(namespace: &str, manifest: &Manifest, flags: &[&str]) -> Result<String, String> {
    let folder = TempDir::new().unwrap();
    let path = manifest.write(folder.path());
    kubectl(&[&["apply", "-n", namespace, "-f", path.to_str().unwrap()], flags].concat())
}

pub(crate) fn signal(namespace: &str, pod: &str, name: &str) {
    let id = kubectl(&[
        "-n",
        namespace,
        "get",
        "pod",
        pod,
        "-o=jsonpath={.status.containerStatuses[0].containerID}",
    ])
    .unwrap();
    on_node(&["ctr", "-n", "k8s.io", "task", "kill", "-s", name, id.trim_start_matches("containerd://")]);
}

fn lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(items) => format!("{{{}}}", String::from_iter(items.iter().map(|item| lua(item) + ","))),
        Value::Object(map) => format!(
            "{{{}}}",
            String::from_iter(map.iter().map(|(key, it)| format!("[{key:?}]={},", lua(it))))
        ),
        other => other.to_string(),
    }
}

/// One test's namespace, on a cluster that has the chart.
pub struct Namespace(&'static str);

impl Namespace {
    pub fn create(name: &'static str) -> Namespace {
        static INSTALLED: Once = Once::new();
        INSTALLED.call_once(|| {
            create_namespace(OPERATOR_NAMESPACE);
            Operator::install(&[]);
        });
        create_namespace(name);
        Namespace(name)
    }

    /// The id that a job of this name has by default.
    pub fn id(&self, job: &str) -> String {
        format!("culvert.{}.{job}", self.0)
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Result<String, String> {
        kubectl(&[&["-n", self.0], arguments].concat())
    }

    #[track_caller]
    pub fn apply(&self, manifest: &Manifest) {
        self.try_apply(manifest, &[]).unwrap();
    }

    pub fn try_apply(&self, manifest: &Manifest, flags: &[&str]) -> Result<String, String> {
        apply(self.0, manifest, flags)
    }

    /// `Null` if there is no such object.
    pub fn get(&self, what: &str) -> Value {
        let json = self.kubectl(&["get", what, "-o", "json", "--ignore-not-found"]).unwrap();
        serde_json::from_str(&json).unwrap_or_default()
    }

    /// Waits until the `Ready` condition has this reason for the current spec, and gives its message.
    #[track_caller]
    pub fn wait_for_reason(&self, what: &str, reason: &str) -> String {
        wait_for(&format!("{what} to be {reason}"), || {
            let object = self.get(what);
            let (status, ready) = (&object["status"], &object["status"]["conditions"][0]);
            let current = status["observedGeneration"] == object["metadata"]["generation"];
            holds(current && ready["type"] == "Ready" && ready["reason"] == reason, status.to_string())?;
            Ok(ready["message"].as_str().unwrap().to_owned())
        })
    }

    /// Of the job `spend`. Gives its URL.
    #[track_caller]
    pub fn take_savepoint(&self, name: &str, policy: &str) -> String {
        let resource = format!("savepoint/{name}");
        self.apply(&savepoint(name, policy));
        self.wait_for_reason(&resource, "Completed");
        self.get(&resource)["status"]["url"].as_str().unwrap().to_owned()
    }

    /// Of every pod here and of the operator, with their containers' last lives.
    pub fn logs(&self) -> String {
        let mut logs = String::new();
        for namespace in [self.0, OPERATOR_NAMESPACE] {
            for pod in kubectl(&["-n", namespace, "get", "pods", "-o", "name"]).unwrap().lines() {
                for life in ["--previous=true", "--previous=false"] {
                    logs += &kubectl(&["-n", namespace, "logs", "--prefix", life, pod]).unwrap_or_default();
                }
            }
        }
        logs
    }

    /// Kills a pod's process, with no chance to commit or clean up.
    pub fn kill(&self, pod: &str) {
        signal(self.0, pod, "KILL");
    }

    pub fn frozen(&self, pod: &str, meanwhile: impl FnOnce()) {
        signal(self.0, pod, "STOP");
        meanwhile();
        signal(self.0, pod, "CONT");
    }

    /// The id of each worker's container. It changes when a pod is replaced or its process restarts.
    pub fn containers(&self) -> String {
        let ids = "-o=jsonpath={.items[*].status.containerStatuses[0].containerID}";
        self.kubectl(&["get", "pods", "-l", "app.kubernetes.io/component=worker", ids]).unwrap()
    }

    /// Waits until a field of an object's status has this value.
    #[track_caller]
    pub fn wait_for_status(&self, what: &str, pointer: &str, value: impl Into<Value>) {
        let value = value.into();
        wait_for(&format!("{pointer} of {what} to be {value}"), || {
            let status = self.get(what)["status"].take();
            holds(status.pointer(pointer).unwrap_or(&Value::Null) == &value, status.to_string())
        });
    }

    /// What `kubectl diff` finds, if anything.
    pub fn diff(&self, manifest: &Manifest) -> Result<String, String> {
        let folder = TempDir::new().unwrap();
        self.kubectl(&["diff", "-f", manifest.write(folder.path()).to_str().unwrap()])
    }

    /// What the Argo CD health check makes of an object.
    pub fn argo_health(&self, what: &str) -> String {
        let script = checkout().join("deploy/argocd-health.lua");
        let program = format!("obj = {} io.write(dofile({script:?}).status)", lua(&self.get(what)));
        String::from_utf8(output(Command::new("lua5.1").args(["-e", &program]))).unwrap()
    }

    /// All of a pod's volumes, as a tar archive. Its root file system is read-only.
    pub fn disk(&self, pod: &str) -> Vec<u8> {
        let uid = self.get(&format!("pod/{pod}"))["metadata"]["uid"].take();
        let volumes = format!("/var/lib/kubelet/pods/{}/volumes", uid.as_str().unwrap());
        // Status 1 says that a file changed while it was read.
        on_node(&["sh", "-c", r#"tar -C "$0" -c . || [ $? = 1 ]"#, &volumes])
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let objects = self.kubectl(&["get", "culvert,statefulsets,pods,events"]);
            println!("{}\n{}", objects.unwrap_or_else(|failure| failure), self.logs());
        }
        kubectl(&["delete", "namespace", self.0, "--wait=false"]).ok();
    }
}

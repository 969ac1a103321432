//! The cluster, through `kubectl` and `helm` as a user has them.

use std::process::Command;
use std::sync::Once;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Manifest, checkout, env, holds, output, try_output, wait_for};

const OPERATOR_NAMESPACE: &str = "culvert-system";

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

fn install_chart() {
    create_namespace(OPERATOR_NAMESPACE);
    let image = env("CULVERT_E2E_IMAGE");
    let (repository, tag) = image.rsplit_once(':').unwrap();
    let variables = json!([
        {"name": "AWS_EC2_METADATA_DISABLED", "value": "true"},
        {"name": "CULVERT_LOG", "value": "debug"},
    ]);
    let values = json!({
        "image": {"repository": repository, "tag": tag},
        "operator": {"env": variables},
        "workers": {"pod": {"env": variables}},
    });
    let mut helm = Command::new("helm");
    helm.args(["upgrade", "--install", "--wait", "-n", OPERATOR_NAMESPACE, "culvert"]);
    output(helm.arg(checkout().join("charts/culvert")).args(["--set-json", &values.to_string()]));
}

/// One test's namespace, on a cluster that has the chart.
pub struct Namespace(&'static str);

impl Namespace {
    pub fn create(name: &'static str) -> Namespace {
        static INSTALLED: Once = Once::new();
        INSTALLED.call_once(install_chart);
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
        let status = &self.get(&format!("pod/{pod}"))["status"];
        let container = status["containerStatuses"][0]["containerID"].as_str().unwrap();
        on_node(&[
            "ctr",
            "-n",
            "k8s.io",
            "task",
            "kill",
            "-s",
            "KILL",
            container.trim_start_matches("containerd://"),
        ]);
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

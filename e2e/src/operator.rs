//! The operator, as the chart installs it.

use std::process::Command;

use serde_json::json;

use crate::cluster::{OPERATOR_NAMESPACE, signal};
use crate::{Manifest, Server, checkout, env, holds, kubectl, output, try_output, wait_for};

pub struct Operator;

impl Operator {
    /// Installs or upgrades it, with these `--set` values.
    pub fn install(settings: &[&str]) {
        let image = env("CULVERT_E2E_IMAGE");
        let (repository, tag) = image.rsplit_once(':').unwrap();
        let variables = json!([
            {"name": "AWS_EC2_METADATA_DISABLED", "value": "true"},
            {"name": "CULVERT_LOG", "value": "trace"},
        ]);
        // The node has two cores, and many jobs at once.
        let workers = json!({"pod": {"env": variables}, "resources": {"requests": {"cpu": "10m"}}});
        let values = json!({"image": {"repository": repository, "tag": tag}, "operator": {"env": variables}, "workers": workers});
        let mut helm = Command::new("helm");
        helm.args(["upgrade", "--install", "--wait", "-n", OPERATOR_NAMESPACE, "culvert"]);
        helm.arg(checkout().join("charts/culvert")).args(["--set-json", &values.to_string()]);
        output(helm.args(settings.iter().map(|setting| format!("--set={setting}"))));
    }

    /// What a chart renders, with these `--set` values.
    pub fn template(settings: &[&str]) -> Result<Manifest, String> {
        let mut helm = Command::new("helm");
        helm.args(["template", "-n", OPERATOR_NAMESPACE, "culvert"]).arg(checkout().join("charts/culvert"));
        try_output(helm.args(settings.iter().map(|setting| format!("--set={setting}"))))
            .map(|yaml| Manifest::parse(&yaml))
    }

    /// `kubectl port-forward` to the web page.
    pub fn forward(target: &str) -> Server {
        Server::start(|port, _| {
            let mut command = Command::new("kubectl");
            command.args([
                "-n",
                OPERATOR_NAMESPACE,
                "port-forward",
                "--address=127.0.0.1",
                target,
                &format!("{port}:8081"),
            ]);
            command
        })
    }

    pub fn kubectl(arguments: &[&str]) -> Result<String, String> {
        kubectl(&[&["-n", OPERATOR_NAMESPACE], arguments].concat())
    }

    pub fn pods() -> Vec<String> {
        let names = Operator::kubectl(&["get", "pods", "-o=jsonpath={.items[*].metadata.name}"]).unwrap();
        names.split_whitespace().map(str::to_owned).collect()
    }

    /// The pod that leads, once one does.
    pub fn leader() -> String {
        wait_for("a leader", || {
            let holder =
                Operator::kubectl(&["get", "lease/culvert-operator", "-o=jsonpath={.spec.holderIdentity}"])?;
            let log = Operator::kubectl(&["logs", &format!("pod/{holder}")])?;
            holds(log.contains("leading"), log).map(|()| holder)
        })
    }

    /// With no chance to give up the lead.
    pub fn kill(pod: &str) {
        signal(OPERATOR_NAMESPACE, pod, "KILL");
    }
}

//! A Prometheus that scrapes what the chart's PodMonitors select.

use std::process::Command;

use serde_json::{Value, json};

use crate::http::request;
use crate::{Manifest, Server, kubectl};

pub struct Prometheus(Server);

/// What the Prometheus operator would make of a PodMonitor, for the pods that there are now. Each is
/// reached through the API server's proxy, as the tests can be outside the cluster.
fn scrape_config(monitor: &Value, namespace: &str, proxy: &Server) -> Value {
    let (spec, endpoint) = (&monitor["spec"], &monitor["spec"]["podMetricsEndpoints"][0]);
    let labels = spec["selector"]["matchLabels"].as_object().unwrap().iter();
    let selector =
        Vec::from_iter(labels.map(|(name, value)| format!("{name}={}", value.as_str().unwrap()))).join(",");
    let namespace = if spec["namespaceSelector"]["any"] == true {
        namespace
    } else {
        monitor["metadata"]["namespace"].as_str().unwrap()
    };
    let pods: Value =
        serde_json::from_str(&kubectl(&["get", "pods", "-n", namespace, "-l", &selector, "-ojson"]).unwrap())
            .unwrap();
    let target = |pod: &Value| {
        let (name, ports) = (
            pod["metadata"]["name"].as_str().unwrap(),
            pod["spec"]["containers"][0]["ports"].as_array().unwrap(),
        );
        let port = &ports.iter().find(|port| port["name"] == endpoint["port"]).unwrap()["containerPort"];
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}:{port}/proxy/metrics");
        let mut labels =
            json!({"namespace": namespace, "pod": name, "instance": name, "__metrics_path__": path});
        for (name, value) in pod["metadata"]["labels"].as_object().unwrap() {
            labels[format!("__meta_kubernetes_pod_label_{}", name.replace(['.', '/', '-'], "_"))] =
                value.clone();
        }
        json!({"targets": [proxy.url.trim_start_matches("http://")], "labels": labels})
    };
    let relabel =
        |it: &Value| json!({"source_labels": it["sourceLabels"], "target_label": it["targetLabel"]});
    json!({
        "job_name": monitor["metadata"]["name"],
        "honor_labels": endpoint["honorLabels"] == true,
        "sample_limit": spec["sampleLimit"].as_u64().unwrap_or(0),
        "static_configs": Vec::from_iter(pods["items"].as_array().unwrap().iter().map(target)),
        "relabel_configs": Vec::from_iter(endpoint["relabelings"].as_array().into_iter().flatten().map(relabel)),
    })
}

impl Prometheus {
    /// It looks for workers in `namespace` only.
    pub fn start(chart: &Manifest, namespace: &str, proxy: &Server) -> Prometheus {
        Prometheus(Server::start(|port, folder| {
            let scrapes = Vec::from_iter(
                chart.only("PodMonitor").0.iter().map(|it| scrape_config(it, namespace, proxy)),
            );
            let global = json!({"scrape_interval": "2s", "evaluation_interval": "2s"});
            std::fs::write(folder.join("rules.yaml"), chart.only("PrometheusRule").0[0]["spec"].to_string())
                .unwrap();
            let config = json!({"global": global, "scrape_configs": scrapes, "rule_files": ["rules.yaml"]});
            std::fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
            let mut command = Command::new("prometheus");
            command.current_dir(folder).args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
            command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
            command
        }))
    }

    /// The value of each series.
    pub fn query(&self, query: &str) -> Result<Vec<f64>, String> {
        let reply =
            request(|client| client.post(format!("{}/api/v1/query", self.0.url)).form(&[("query", query)]))?;
        let series = serde_json::from_str::<Value>(&reply).unwrap()["data"]["result"].take();
        Ok(series
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["value"][1].as_str().unwrap().parse().unwrap())
            .collect())
    }
}

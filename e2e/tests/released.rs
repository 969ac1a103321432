//! Jobs that the release 0.1.0 has stopped go on, on that broker's data, and give what the release gave.
//! `worker/tests/stored/README.md` says what the archive holds.

use std::collections::BTreeMap;
use std::path::Path;

use culvert_e2e::*;
use rdkafka::producer::BaseRecord;
use serde_json::json;

/// Of running totals, the last for each key, as the others depend on the batches.
fn rows(job: &str) -> Vec<String> {
    let mut rows = BTreeMap::new();
    for topic in [job.to_owned(), format!("{job}.aside"), format!("{job}.dead")] {
        for (index, record) in Reader::new(&topic).catch_up().records.iter().enumerate() {
            let key = record.key.clone().unwrap_or_default();
            let index = if job.ends_with("running") || job == "sql-distinct" { 0 } else { index };
            rows.insert((topic.clone(), key.clone(), index), format!("{topic}\t{key}\t{}", record.text()));
        }
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort();
    rows
}

#[test]
fn every_kind_of_state_goes_on_with_exact_results() {
    let (work, broker) = (env("CULVERT_E2E_WORK"), Broker::connect());
    let read = |name: &str| std::fs::read_to_string(Path::new(&work).join(name)).unwrap();
    let input = read("input.txt");
    broker.send(input.lines().map(|line| line.split_once('\t').unwrap()).map(|(partition, event)| {
        BaseRecord::to("events").partition(partition.parse().unwrap()).payload(event)
    }));
    let all = Manifest::read("worker/tests/stored/kinds.yaml");
    let start = |job: &serde_json::Value| {
        let name = job["metadata"]["name"].as_str().unwrap().to_owned();
        let mut manifest = Manifest(vec![all.0[0].clone(), job.clone()]).as_administrator();
        manifest.spec_mut()["state"]["storage"] = json!({"url": format!("file://{work}/storage")});
        (Process::start(&manifest, &name, 0), name)
    };
    for jobs in all.only("StreamJob").0.chunks(8) {
        for (worker, name) in Vec::from_iter(jobs.iter().map(start)) {
            let expected = Vec::from_iter(read(&format!("expected/{name}.txt")).lines().map(str::to_owned));
            wait_for(&name, || {
                let found = rows(&name);
                let missing = expected.iter().find(|row| !found.contains(row));
                holds(missing.is_none(), missing)
            });
            worker.stop();
            assert_same(&rows(&name), &expected);
        }
    }
}

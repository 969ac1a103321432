//! What someone on call sees: the page in a browser, and the metrics in Prometheus.

use std::io::{Seek, Write};
use std::process::Command;

use culvert_e2e::*;
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

const CARD: &str = "5555555555554444";
const MARKUP: &str = "<img src=x onerror=alert(1)><b>bold</b>";
const PARTITION_ROWS: &str = "[aria-label='Source partitions'] tr";

/// The example `spend` behind a mask. Its partition 5 gets no records.
fn spend(name: &str) -> (Manifest, Broker, String, Load) {
    let (mut manifest, broker, topics) = open_job("spend", name);
    let spec = manifest.spec_mut();
    spec["steps"][0]["aggregate"]["window"]["tumbling"]["size"] = json!("2s");
    spec["steps"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"mask": {"rules": ["payments-pii"], "recordKey": "Keep"}}));
    (spec["source"]["eventTime"]["idleAfter"], spec["source"]["eventTime"]["outOfOrder"]) =
        (json!("5s"), json!("1s"));
    (spec["state"]["checkpoint"], spec["state"]["shards"]) = (json!({"interval": "2s"}), json!(3));
    manifest.0.extend(Manifest::read("examples/payments.yaml").only("MaskingRule").0);
    manifest.spec_of("MaskingRule")["rules"] = json!([
        {"name": "card", "fields": ["$.card.number"]},
        {"name": "free-text", "fields": ["$.note"], "detect": ["Email", "PaymentCard"]},
        {"name": "phone", "fields": ["$.customer.phnoe"]},
    ]);
    let source = topics[0].clone();
    let load = Load::start(0, 40, move |broker, range| {
        let now = jiff::Timestamp::now().as_millisecond();
        let event = |id: usize| {
            let note = if id.is_multiple_of(7) { "to li@example.com" } else { "lunch" };
            json!({"ts": now, "account": format!("acct-{}", id % 50), "amountCents": id, "card": {"number": CARD}, "note": note})
        };
        let events = Vec::from_iter(range.map(|id| (id as i32 % 5, event(id).to_string())));
        broker.send(
            events.iter().map(|(partition, event)| {
                BaseRecord::to(&source).partition(*partition).payload(event.as_str())
            }),
        );
    });
    (manifest, broker, topics[0].clone(), load)
}

fn stall(broker: &Broker, topic: &str) {
    broker.send([BaseRecord::to(topic).partition(2).payload(format!("{{\"card\":{CARD}").as_str())]);
}

fn assert_no_content(text: &str) {
    assert!([CARD, "acct-", "li@example", "lunch"].iter().all(|it| !text.contains(it)), "{text}");
}

#[test]
fn the_page_says_why_a_job_lags_and_which_rule_does_nothing() {
    let (cluster, (mut manifest, broker, source, load)) = (Namespace::create("bank"), spend("bank"));
    cluster.apply(&manifest);
    cluster.apply(&Manifest::example("payments").only("StreamJob"));
    cluster.wait_for_reason("streamjob/spend", "Running");
    cluster.take_savepoint("before-migration", "Retain");
    // A forwarded port can lead to either replica.
    let leader = Operator::leader();
    let standby = Operator::pods().into_iter().find(|pod| *pod != leader).unwrap();
    let (page, browser) = (Operator::forward(&standby), Browser::start());
    browser.emulate("light", 1240);
    browser.open(&page.url);
    browser.wait_for("tr", &["payments", "bank", "Pending", "Secret missing"]);
    browser.wait_for("tr", &["spend", "bank", "Running", "2 of 2", "Never matched"]);
    browser.screenshot("jobs");

    browser.tab_to("Filter by name");
    browser.press("bank/sp");
    assert_eq!(browser.evaluate("document.querySelectorAll('tbody tr').length"), 1);
    browser.tab_to("spend");
    browser.press(&Browser::ENTER.to_string());
    browser.wait_for(".stage", &["0-source", "mask with payments-pii", "Backpressure"]);
    browser.wait_for(".findings li", &["Never matched", "phone", "$.customer.phnoe"]);
    browser.wait_for("[aria-label=Rules] tr", &["free-text", "Email, PaymentCard", "14."]);
    browser.wait_for(PARTITION_ROWS, &["5\t0\t0", "idle"]);
    browser.wait_for("[aria-label=Checkpoints] tr", &["1-per-minute", "s ago", "3 of 3", "KiB"]);
    browser.wait_for("[aria-label=Savepoints] tr", &["before-migration", "Completed"]);
    browser.wait_for("[aria-label='Data keys']", &["Active version\n1"]);
    wait_for("a rate at each arrow", || {
        let rates = browser.evaluate(
            "[...document.querySelectorAll('.arrow')].filter(it => parseFloat(it.innerText) > 0).length",
        );
        holds(rates == 3, rates)
    });

    browser.tab_to("Source partitions");
    stall(&broker, &source);
    browser.wait_for(PARTITION_ROWS, &["stalled for", "at an invalid record", "holds time back"]);
    browser.wait_for(".findings li", &["Partition stalled", "partition 2", "sink.deadLetterTopic"]);
    browser.wait_for(".findings li", &["Watermark held", "partition 2, which has stalled"]);
    assert_eq!(
        browser.evaluate("document.querySelectorAll('td .badge.error').length - 1"),
        2,
        "that partition and its worker"
    );
    assert_eq!(
        browser.evaluate("document.activeElement.ariaLabel"),
        "Source partitions",
        "updates keep the focus"
    );
    browser.evaluate("document.activeElement.blur()");
    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.screenshot("job-light");
    browser.emulate("dark", 1240);
    assert_ne!(background(), light);
    browser.screenshot("job-dark");
    browser.emulate("dark", 420);
    browser.tab_to("Light or dark");
    browser.press(&Browser::ENTER.to_string());
    assert_eq!(
        (background(), browser.evaluate("document.documentElement.scrollWidth <= innerWidth")),
        (light, json!(true))
    );
    browser.screenshot("job-narrow");
    browser.emulate("light", 1240);
    assert_no_content(&get(&format!("{}/api/v1/jobs/bank/spend", page.url), &[]).unwrap());

    manifest.spec_of("MaskingRule")["rules"][2]["name"] = json!(MARKUP);
    cluster.apply(&manifest);
    browser.wait_for("[aria-label=Rules] tr", &[MARKUP, "never matched"]);
    browser.wait_for(".findings li", &[MARKUP]);
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, main b').length"), 0);
    manifest.spec_of("MaskingRule")["rules"][2]["fields"] = json!(["$.customer.phone"]);
    manifest.spec_of("MaskingRule")["canary"] = json!({"duration": "10m", "minRecords": 5000});
    manifest.spec_mut()["sink"]["deadLetterTopic"] = json!("no-such-topic");
    cluster.apply(&manifest);
    browser.wait_for("[aria-label=Canary]", &["Running", "of 10m", "of 5,000"]);
    browser.wait_for("[aria-label=Upgrade]", &["Checking for"]);
    browser.wait_for(".findings li", &["Check failed", "no-such-topic"]);
    browser.screenshot("job-changing");
    assert_eq!(browser.complaints(), json!([]));

    assert!(get(&page.url, &[("Host", "rebound.example.com")]).unwrap_err().starts_with("403"));
    assert!(get(&format!("{}/api/v1/jobs/bank/..%2Fsecrets", page.url), &[]).unwrap_err().starts_with("404"));
    let from_the_cluster = |port| {
        kubectl(&["get", "--raw", &format!("/api/v1/namespaces/culvert-system/pods/{standby}:{port}")])
    };
    assert!(from_the_cluster("8080/proxy/readyz").is_ok() && from_the_cluster("8081/proxy/").is_err());
    drop(page);
    browser.wait_for("#connection", &["Not live"]);
    load.stop();
}

#[test]
fn a_run_on_the_command_line_serves_the_same_page() {
    let (manifest, broker, source, load) = spend("laptop");
    let run = Server::start(|port, folder| {
        let mut command = Command::new(culvert());
        command
            .arg("run")
            .arg(manifest.write(folder))
            .args(["--id", "laptop", "--web", &port.to_string()])
            .env("TMPDIR", folder);
        command
    });
    let browser = Browser::start();
    browser.open(&format!("{}/#/default/spend", run.url));
    browser.wait_for(".findings li", &["Never matched", "phone"]);
    let open = Sender::in_transaction("laptop-left-open");
    open.send([BaseRecord::<str, _>::to(&source).partition(1).payload("{}")]);
    stall(&broker, &source);
    browser.wait_for(".findings li", &["partition 1 for", "transaction open"]);
    browser.wait_for(".findings li", &["partition 2 for", "is invalid"]);
    assert_eq!(browser.complaints(), json!([]));
    assert_no_content(&get(&format!("{}/metrics", run.url), &[]).unwrap());
    assert!(get(&format!("{}/status", run.url), &[("Host", "rebound.example.com")]).is_err());
    load.stop();
}

fn strings<'a>(value: &'a Value, field: &str) -> Vec<&'a str> {
    match value {
        Value::Array(items) => items.iter().flat_map(|it| strings(it, field)).collect(),
        Value::Object(fields) => {
            fields.values().flat_map(|it| strings(it, field)).chain(value[field].as_str()).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn prometheus_finds_every_metric_that_the_dashboard_and_the_alerts_name() {
    let (cluster, (manifest, broker, source, load)) = (Namespace::create("scraped"), spend("scraped"));
    cluster.apply(&manifest);
    cluster.wait_for_reason("streamjob/spend", "Running");
    cluster.take_savepoint("one", "Retain");
    let proxy = Server::start(|port, _| {
        let mut command = Command::new("kubectl");
        command.args(["proxy", "--port", &port.to_string()]);
        command
    });
    let chart = Operator::template(&["monitoring.enabled=true"]).unwrap();
    let prometheus = Prometheus::start(&chart, "scraped", &proxy);
    let gives = |query: &str, wanted: &[f64]| {
        wait_for(query, || prometheus.query(query).and_then(|it| holds(it == wanted, it)))
    };
    gives("up", &[1.0; 4]);
    gives("sum(culvert_operator_leader)", &[1.0]);

    let dashboard =
        serde_json::from_str(chart.only("ConfigMap").0[0]["data"]["culvert.json"].as_str().unwrap()).unwrap();
    let (rules, panels) = (chart.only("PrometheusRule").0.remove(0), strings(&dashboard, "expr"));
    assert!(panels.len() > 20 && strings(&rules, "expr").len() > 10);
    for panel in &panels {
        let query = panel
            .replace("$namespace", "scraped")
            .replace("$streamjob", "spend")
            .replace("$__rate_interval", "1m");
        wait_for(&query, || {
            prometheus.query(&query).and_then(|it| holds(it.iter().any(|it| it.is_finite()), it))
        });
    }
    let words = [strings(&rules, "expr"), strings(&dashboard, "query")].concat().join(" ");
    for metric in
        words.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| it.starts_with("culvert_"))
    {
        assert!(!prometheus.query(metric).unwrap().is_empty(), "{metric}");
    }
    let manual = std::fs::read_to_string(checkout().join("docs/monitoring.md")).unwrap();
    for pod in
        ["scraped/pods/culvert-spend-0".to_owned(), format!("culvert-system/pods/{}", Operator::leader())]
    {
        let text = get(&format!("{}/api/v1/namespaces/{pod}:8080/proxy/metrics", proxy.url), &[]).unwrap();
        assert_no_content(&text);
        for metric in text.lines().filter_map(|line| line.strip_prefix("# TYPE culvert_")?.split(' ').next())
        {
            assert!(manual.contains(&format!("`{metric}`")), "{metric} is not in the manual");
        }
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).and_then(|()| file.rewind()).unwrap();
        output(Command::new("promtool").args(["check", "metrics"]).stdin(file));
    }

    let sent = load.stop() as f64;
    gives(r#"sum(culvert_records_in_total{stage="0-source"})"#, &[sent]);
    gives(r#"sum(culvert_rule_matches_total{rule="card"})"#, &[sent]);
    gives(
        r#"sum(culvert_records_out_total{stage="0-source"}) - sum(culvert_records_in_total{stage="1-per-minute"})"#,
        &[0.0],
    );
    stall(&broker, &source);
    gives(r#"sum(culvert_lag_offsets{stage="0-source"})"#, &[1.0]);
    for alert in ["CulvertJobStalled", "CulvertPartitionStalled", "CulvertRuleNeverMatches"] {
        gives(&format!(r#"ALERTS{{alertname="{alert}",namespace="scraped",streamjob="spend"}}"#), &[1.0]);
    }
    let logs = cluster.kubectl(&["logs", "culvert-spend-0"]).unwrap()
        + &Operator::kubectl(&["logs", &Operator::leader()]).unwrap();
    assert!(
        logs.lines().all(|line| serde_json::from_str::<Value>(line).is_ok_and(|it| it["level"].is_string())),
        "{logs}"
    );
}

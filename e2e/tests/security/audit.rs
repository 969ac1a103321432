use rdkafka::producer::BaseRecord;

use super::*;

#[test]
fn the_log_says_which_rules_masked_each_offset_though_a_worker_died_before_it_could_write_that() {
    let _turn = beside_others();
    let (mut manifest, broker, topics) = open_job("payments", "trail");
    add_audit_log(&mut manifest);
    let (payments, mut sink) = (Payments::generate(300), Reader::new(&topics[1]));
    let send = |range: std::ops::Range<usize>| {
        broker.send(
            payments.events[range]
                .iter()
                .map(|it| BaseRecord::to(&topics[0]).partition(2).payload(it.as_str())),
        )
    };
    let mut slow = manifest.clone();
    slow.spec_mut()["audit"]["interval"] = json!("1h");
    let worker = Process::start(&slow, "trail", 0);
    send(0..100);
    sink.wait_for(100);
    wait_for("the rules in the log", || {
        manifest.culvert(&["audit", "--id", "trail"]).and_then(|log| holds(log.contains("keepFirst"), log))
    });
    drop(worker);
    manifest.spec_of("MaskingRule")["rules"][0]["action"]["partial"]["keepFirst"] = json!(0);
    let _worker = Process::start(&manifest, "trail", 0);
    send(100..300);
    sink.wait_for(300);

    let ask =
        |offset| manifest.culvert(&["audit", "--id", "trail", &format!("--offset={}:2:{offset}", topics[0])]);
    wait_for("the last offset in the log", || ask(299));
    for (offset, keep_first) in [(0, 6), (99, 6), (100, 0), (299, 0)] {
        let [answer] = &json_lines(&ask(offset).unwrap())[..] else { panic!("{offset} has several answers") };
        let (rule, record) = (&answer["rules"][0], &sink.records[offset]);
        assert_eq!(rule["spec"]["rules"][0]["action"]["partial"]["keepFirst"], keep_first);
        assert_eq!(record.headers[0].1, format!("payments-pii@{}", rule["revision"].as_str().unwrap()));
        assert_eq!(
            answer["records"].as_i64().unwrap(),
            answer["to"].as_i64().unwrap() - answer["from"].as_i64().unwrap()
        );
    }
    assert!(ask(300).unwrap_err().contains("no masking of that offset"));
}

#[test]
fn a_reveal_is_recorded_or_does_not_happen() {
    let _turn = beside_others();
    let (mut manifest, broker, topics) = open_job("payments", "reveal");
    add_audit_log(&mut manifest);
    manifest.set_secret("token", json!({"key": "k".repeat(32)}));
    *manifest.spec_of("MaskingRule") = json!({"tokenKey": {"name": "token", "key": "key"}, "rules": [{"name": "iban", "fields": ["$.iban"], "action": {"encrypt": {}}}]});
    let worker = Process::start(&manifest, "reveal", 0);
    broker.send([BaseRecord::to(&topics[0]).payload(r#"{"iban":"hidden-value"}"#)]);
    let masked = json_lines(Reader::new(&topics[1]).wait_for(1).texts()[0]).remove(0);
    worker.stop();
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, masked["iban"].as_str().unwrap()).unwrap();
    let reveal = |id| manifest.culvert(&["reveal", "--id", id, "--input", input.path().to_str().unwrap()]);
    assert_eq!(reveal("reveal").unwrap(), "hidden-value\n");
    let log = manifest.culvert(&["audit", "--id", "reveal"]).unwrap();
    let last = json_lines(&log).pop().unwrap();
    assert_eq!(
        json!([last["event"], last["maskingRules"], last["values"]]),
        json!(["Reveal", ["payments-pii"], 1])
    );
    assert!(!log.contains("hidden-value") && !reveal("another").unwrap_err().contains("hidden-value"));
}

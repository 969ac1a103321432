use rdkafka::producer::BaseRecord;

use super::*;

#[test]
fn a_sql_job_keeps_its_open_windows_through_an_edit_of_its_where_clause() {
    const JOB: &str = "streamjob/card-spend";
    let _turn = beside_others();
    let (cluster, broker) = (Namespace::create("sql"), Broker::connect());
    broker.create_sized(&["sql-payments", "sql-card-spend", "sql-card-spend.late"], 1, &[]);
    let edited = |edits: &[(&str, &str)]| {
        let mut manifest = Manifest::example("sql").as_administrator();
        let sql = manifest.spec()["sql"].as_str().unwrap().replace("topic' = '", "topic' = 'sql-");
        manifest.spec_mut()["sql"] = json!(edits.iter().fold(sql, |sql, (old, new)| sql.replace(old, new)));
        manifest
    };
    let pay = |second: i64, amounts: &[i64]| {
        let payment = |cents| json!({"ts": 1_767_225_600_000 + 1000 * second, "amountCents": cents, "card": {"number": "5555555555554444"}});
        let payments = Vec::from_iter(amounts.iter().map(|cents| payment(cents).to_string()));
        broker.send(payments.iter().map(|it| BaseRecord::to("sql-payments").payload(it.as_str())));
        wait_for("them to be read", || {
            holds(broker.lag(&cluster.id("card-spend"), "sql-payments") == 0, "lag")
        });
    };
    cluster.apply(&edited(&[]));
    cluster.wait_for_reason(JOB, "Running");
    pay(1, &[5, 200, -1]);

    let before = cluster.containers();
    cluster.apply(&edited(&[("amountCents > 0", "amountCents > 100")]));
    cluster.wait_for_reason(JOB, "Running");
    assert_ne!(cluster.containers(), before);
    pay(2, &[7, 1000]);

    cluster.apply(&edited(&[("'1' MINUTE", "'2' MINUTE")]));
    assert!(cluster.wait_for_reason(JOB, "IncompatibleChange").contains("`window`, window changed"));
    cluster.apply(&edited(&[("WHERE", "LIMIT")]));
    assert!(
        cluster.wait_for_reason(JOB, "InvalidSpec").contains("line 22, column 1: `LIMIT` is not supported")
    );
    pay(70, &[1]);
    assert_eq!(
        Reader::new("sql-card-spend").wait_for(1).texts(),
        [r#"{"minute":"2026-01-01 00:00:00","card":"555555******4444","payments":3,"total":12.05}"#]
    );
}

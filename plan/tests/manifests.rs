//! What is accepted as a manifest, and what is said about the rest.

use culvert_crds::OpeningCause;
use culvert_plan::Plan;
use culvert_plan::manifest::Manifests;
use culvert_plan::read_spec;
use culvert_plan::rules::Rules;
use culvert_plan::upgrade::{Version, succession};
use serde_json::json;

const PAYMENTS: &str = include_str!("../../examples/payments.yaml");
const SPEND: &str = include_str!("../../examples/spend.yaml");
const WORDS: &str = include_str!("../../examples/word-count.yaml");

fn load(yaml: &str) -> Result<Plan, String> {
    let mut manifests = Manifests::default();
    if let Some(error) = manifests.add("job.yaml", yaml.as_bytes()).first() {
        return Err(error.to_string());
    }
    let plan = manifests.jobs[0].plan().unwrap();
    manifests.rules_of(&manifests.jobs[0], &plan).map(|_| plan).map_err(|error| error.to_string())
}

fn edited(yaml: &str, old: &str, new: &str) -> Result<Plan, String> {
    assert!(yaml.contains(old), "{old}");
    load(&yaml.replacen(old, new, 1))
}

#[test]
fn the_examples_are_valid_however_an_editor_saved_them() {
    for yaml in [PAYMENTS, SPEND, WORDS] {
        let clean = format!("{:?}", load(yaml).unwrap());
        for saved in
            [format!("\u{feff}{yaml}"), yaml.replace('\n', "\r\n"), format!("---\n\n---\n{yaml}\n---\n")]
        {
            assert_eq!(format!("{:?}", load(&saved).unwrap()), clean);
        }
    }
}

#[test]
fn a_mistake_is_named_by_its_field() {
    let mistakes = [
        (
            PAYMENTS,
            "required: true",
            "requierd: true",
            "job.yaml:10: MaskingRule payments-pii: spec.rules[0].requierd: unknown field; did you mean `required`?",
        ),
        (
            PAYMENTS,
            "keepLast: 4}",
            "keep_last: 4}",
            "job.yaml:12: MaskingRule payments-pii: spec.rules[0].action.partial.keep_last: unknown field; did you mean `keepLast`?",
        ),
        (
            PAYMENTS,
            "  sink:",
            "  output: 1\n  sink:",
            "job.yaml:46: StreamJob payments: spec.output: unknown field; the fields here are",
        ),
        (
            PAYMENTS,
            "replace: '$1****$2'",
            "token: {}",
            "job.yaml:18: MaskingRule payments-pii: spec.rules[1].action.token: needs spec.tokenKey",
        ),
        (PAYMENTS, "replace: '$1****$2'", "remove:", "set exactly one of"),
        (PAYMENTS, "replace: '$1****$2'", "generalize: {bucket: 0}", "generalize.bucket: must be above zero"),
        (
            PAYMENTS,
            "recordKey: Keep",
            "recordKey: Token",
            "needs a tokenKey in the MaskingRule `payments-pii`",
        ),
        (PAYMENTS, r"\d{10}", r"(\pL{999}){999}", "too large to compile"),
        (
            PAYMENTS,
            "SCRAM-SHA-512\n      username: payments\n      password: {name: payments-kafka, key: password}",
            "OAUTHBEARER\n      oauth: {tokenEndpoint: 'http://127.0.0.1', clientId: a, clientSecret: {name: a, key: b}, ca: {name: a, key: c}}",
            "oauth.ca: has no use with http://",
        ),
        (PAYMENTS, "[payments]", "[payments]\n    csv: {}", "has no use without `format: Csv`"),
        (PAYMENTS, "$.card.number", "card.number", "spec.rules[0].fields"),
        (PAYMENTS, "$1****$2", "$1****$3", "no group 3"),
        (PAYMENTS, r"\d{10}", r"(?=\d)", "look-around"),
        (PAYMENTS, "name: phone", "name: card", "another rule is named `card`"),
        (
            PAYMENTS,
            "rules: [payments-pii]",
            "rules: [other]",
            "none of the files has the MaskingRule `other`",
        ),
        (PAYMENTS, "        recordKey: Keep\n", "", "missing field `recordKey`"),
        (PAYMENTS, "topic: payments.masked", "topic: payments", "names the topic `payments` twice"),
        (PAYMENTS, "kafka-bootstrap:9093", "'SSL://kafka:9093'", "spec.kafka.bootstrapServers[0]"),
        (PAYMENTS, "workers: 2", "workers: 0", "spec.parallelism.workers"),
        (PAYMENTS, "v1alpha1", "v1", "apiVersion: must be culvert.dev/v1alpha1"),
        (PAYMENTS, "  sink:", "  sink: {topic: x}\n  sink:", "not valid YAML"),
        (SPEND, "size: 1m", "size: 1 minute", "window.tumbling.size"),
        (SPEND, "        late:\n          topic: spend.late\n", "", "a window needs exactly one of"),
        (SPEND, "cents: sum", "account: sum", "two fields named `account`"),
        (SPEND, "groupBy: [account]", "groupBy: [$.account]", "is a JSONPath"),
        (
            SPEND,
            "    encryption:\n      awsKms: {keyId: alias/stream-state}\n",
            "",
            "missing field `encryption`",
        ),
        (WORDS, "groupBy: [word]", "groupBy: [wrod]", "there is no field `wrod`"),
        (WORDS, "format: Text", "format: Text\n    eventTime: {field: t, format: Rfc3339}", "has no use"),
        (SPEND, "size: 1m}", "size: 1m, timeZone: Europe/Berlin}", "must be whole hours or days"),
        (SPEND, "size: 1m}", "size: 1d, timeZone: Berlin}", "`Berlin` is not a time zone"),
        (SPEND, "tumbling: {size: 1m}", "hopping: {size: 1m, slide: 2m}", "would fall between windows"),
        (SPEND, "tumbling: {size: 1m}", "hopping: {size: 1d, slide: 1s}", "at most 2000 times"),
        (SPEND, "[account]", "[lower(account)]", "needs a name"),
        (SPEND, "sum(amountCents)", "sum(DISTINCT amountCents)", "is not supported"),
        (SPEND, "sum(amountCents)", "sum(max(amountCents))", "not inside another aggregate"),
        (SPEND, "sum(amountCents)", "amountCents", "must stand inside an aggregate"),
        (
            SPEND,
            "  sink:",
            "    - mask: {rules: [r], recordKey: Drop}\n  sink:",
            "a late topic before a `mask`",
        ),
        (
            SPEND,
            "  sink:",
            "    - filter: {where: amountCents > 0}\n  sink:",
            "there is no field `amountCents`",
        ),
        (SPEND, "  sink:", "    - filter: {where: cents + 1}\n  sink:", "is not true or false"),
        (
            SPEND,
            "  sink:",
            "    - deduplicate: {name: per-minute, by: [cents], within: 1m}\n  sink:",
            "another step is named",
        ),
        (
            WORDS,
            "  sink:",
            "    - deduplicate: {name: d, by: [word], within: 1m}\n  sink:",
            "can follow running totals",
        ),
        (SPEND, "outOfOrder: 5s", "clock: Processing", "or else `clock`"),
        (SPEND, "field: ts, format: UnixMillis", "clock: Processing", "outOfOrder: has no use"),
        (SPEND, "  source:", "  source:\n    startFrom: yesterday", "source.startFrom: `yesterday` is not"),
        (SPEND, "  sink:", "  sink:\n    commitInterval: 0s", "must be at least 10ms"),
        (
            SPEND,
            "  kafka:",
            "  kafka:\n    properties: {isolation.level: read_uncommitted}",
            "exactly-once delivery",
        ),
        (SPEND, "  kafka:", "  kafka:\n    properties: {lingr.ms: 5}", "did you mean `linger.ms`?"),
        (
            SPEND,
            "  kafka:",
            "  kafka:\n    properties: {transaction.timeout.ms: 1000}",
            "2s more than sink.commitInterval",
        ),
        (SPEND, "  state:", "  resources: {limits: {memory: 64Mi}}\n  state:", "needs at least 128Mi"),
        (
            SPEND,
            "  state:",
            "  resources: {limits: {memory: 1Gi}}\n  state:\n    rocksdb: {blockCacheSize: 0.5Gi}",
            "more than half",
        ),
        (SPEND, "  state:", "  state:\n    rocksdb: {blockCacheSize: 64MB}", "is not a size"),
        (SPEND, "  state:", "  state:\n    volume: {spec: {}}", "a claim needs a size"),
        (SPEND, "url: s3:", "url: az:", "needs the name of the storage account"),
        (SPEND, "url: s3:", "region: eu\n      url: gs:", "region: has no use with gs://"),
    ];
    for (yaml, old, new, expected) in mistakes {
        let error = edited(yaml, old, new).unwrap_err();
        assert!(error.starts_with("job.yaml:") && error.contains(expected), "{new}: {error}");
    }
}

#[test]
fn a_password_in_the_wrong_place_is_not_repeated() {
    for error in [
        edited(PAYMENTS, "{name: payments-kafka, key: password}", "hunter2"),
        edited(PAYMENTS, "kafka-bootstrap:9093", "'user:hunter2@kafka:9093'"),
        edited(SPEND, "s3://stream-state", "s3://user:hunter2@stream-state"),
        edited(SPEND, "  kafka:", "  kafka:\n    properties: {sasl.password: hunter2}"),
        edited(WORDS, "key: example-only", "key: 'hunter2"),
    ] {
        assert!(!error.as_ref().unwrap_err().contains("hunter2"), "{error:?}");
    }
}

/// How `next` would take over, with one MaskingRule before and after.
fn takeover(
    running: &Plan,
    next: &Plan,
    rules: [serde_json::Value; 2],
) -> Result<Option<OpeningCause>, String> {
    let [old, new] = rules.map(|spec| Rules {
        specs: [("pii".to_owned(), read_spec(&spec).unwrap())].into(),
        ..Rules::default()
    });
    succession(
        Version { plan: running, rules: &old },
        Version { plan: next, rules: &new },
        next.upgrade_mode,
        false,
    )
}

#[test]
fn state_follows_a_change_only_if_its_totals_keep_their_meaning() {
    let running = load(SPEND).unwrap();
    let outcomes = |old, new| {
        ["Savepoint", "LastState", "DiscardState"].map(|mode| {
            let next = edited(&format!("{SPEND}  upgrade: {{mode: {mode}}}\n"), old, new).unwrap();
            takeover(&running, &next, [json!({}), json!({})]).ok()
        })
    };
    let (count, sum) = ("payments: count(*)", "cents: sum(amountCents)");
    let (both, swapped) = (format!("{count}\n          {sum}"), format!("{sum}\n          {count}"));
    let (kept, discarded) = (Some(None), Some(Some(OpeningCause::Discard)));
    for (old, new) in [
        (&*both, &*swapped),
        ("cents:", "total:"),
        ("sum(amountCents)", "SUM( amountCents ) / 100"),
        ("5s", "9s"),
        ("alias/stream-state", "alias/other"),
        ("workers: 2", "workers: 3"),
        ("  steps:", "  steps:\n    - filter: {where: amountCents > 0}"),
    ] {
        assert_eq!(outcomes(old, new), [kept, kept, discarded], "{new}");
    }
    for (old, new) in [
        ("  state:", "  state:\n    shards: 2"),
        ("[payments.masked]", "[payments.masked, refunds]"),
        ("  steps:", "  steps:\n    - deduplicate: {name: once, by: [id], within: 1h}"),
    ] {
        assert_eq!(outcomes(old, new), [Some(Some(OpeningCause::Upgrade)), None, discarded], "{new}");
    }
    for (old, new) in [
        ("size: 1m", "size: 2m"),
        ("[account]", "[merchant]"),
        ("name: per-minute", "name: other"),
        ("tumbling: {size: 1m}", "hopping: {size: 1m, slide: 30s}"),
        ("sum(amountCents)", "sum(fee)"),
    ] {
        assert_eq!(outcomes(old, new), [None, None, discarded], "{new}");
    }
    assert_eq!(outcomes("/culvert", "/elsewhere"), [None; 3]);
}

#[test]
fn a_rule_is_part_of_state_only_where_it_may_reach_what_a_stateful_step_reads() {
    let mask = "    - mask: {rules: [pii], recordKey: Keep}\n";
    let job = format!(
        "{}---\n{}",
        SPEND.replace("[account]", "[owner.id]"),
        PAYMENTS.split("---").next().unwrap().replace("payments-pii", "pii")
    );
    let plan = |steps: &str| edited(&job, "  steps:\n", &format!("  steps:\n{steps}")).unwrap();
    let (masking, rules) = (
        plan(mask),
        |rule: serde_json::Value| json!({"rules": [{"name": "card", "fields": ["$.card"]}, rule]}),
    );
    let before = rules(json!({"name": "note", "fields": ["$.note"]}));
    for (rule, feeds) in [
        (json!({"name": "x", "fields": ["$.owner.phone"]}), false),
        (json!({"name": "x", "detect": ["Email"], "except": ["$.owner", "$.amountCents"]}), false),
        (json!({"name": "x", "fields": ["$.OWNER"]}), true),
        (json!({"name": "x", "fields": ["$..id"]}), true),
        (json!({"name": "x", "fields": ["$.*.id"]}), true),
        (json!({"name": "x", "detect": ["Email"]}), true),
    ] {
        let after = rules(rule);
        for pair in [[before.clone(), after.clone()], [after.clone(), before.clone()]] {
            assert_eq!(takeover(&masking, &masking, pair).is_err(), feeds, "{after}");
        }
        assert_eq!(takeover(&plan(""), &masking, [json!({}), after]).is_err(), feeds, "a new mask");
    }
    let renamed = plan(&format!("{mask}    - select: {{fields: {{owner: card, amountCents: cents}}}}\n"));
    assert!(takeover(&renamed, &renamed, [before, json!({"keepOnly": ["$.card", "$.cents"]})]).is_err());
}

#[test]
fn only_a_savepoint_lets_a_step_move_past_a_stateful_one() {
    let (once, narrow) = (
        "    - deduplicate: {name: once, by: [id], within: 1h}\n",
        "    - filter: {where: amountCents > 0}\n",
    );
    let plan = |mode: &str, steps: [&str; 2]| {
        edited(
            &format!("{SPEND}  upgrade: {{mode: {mode}}}\n"),
            "  steps:\n",
            &format!("  steps:\n{}", steps.concat()),
        )
        .unwrap()
    };
    let outcome =
        |mode| takeover(&plan(mode, [once, narrow]), &plan(mode, [narrow, once]), [json!({}), json!({})]);
    assert_eq!(outcome("Savepoint"), Ok(None));
    assert!(outcome("LastState").unwrap_err().contains("before and after the step `once`"));
}

#[test]
fn a_mistake_with_a_schema_or_a_database_is_named() {
    let (cdc, lookup) =
        (include_str!("../../examples/debezium.yaml"), include_str!("../../examples/lookup.yaml"));
    let avro_sink = |fields: &str| {
        format!(
            r#"    topic: spend
    format: Avro
    schemaRegistry: {{url: "http://r"}}
    schema: '{{"type":"record","name":"R","fields":[{}]}}'
"#,
            Vec::from_iter(fields.split(' ').map(|name| json!({"name": name, "type": "string"}).to_string()))
                .join(",")
        )
    };
    let (rule, _) = lookup.split_once("---").unwrap();
    let masked_totals = format!(
        "{rule}---\n{}",
        SPEND.replace("  steps:\n", "  steps:\n    - mask: {rules: [watched-names], recordKey: Drop}\n")
    );
    load(&masked_totals).unwrap();
    for (yaml, old, new, message) in [
        (
            cdc,
            "    schemaRegistry: {url: \"http://localhost:8081\"}\n",
            "",
            "source.schemaRegistry: is needed",
        ),
        (cdc, "8081\"}", "8081\", token: {name: a, key: b}}", "must be https://"),
        (cdc, "        keyRules: [customer-rows]\n", "", "keyRules: goes together"),
        (cdc, "customers.masked", "customers.masked\n    format: Protobuf", "sink.schema: is needed"),
        (
            cdc,
            "format: Avro\n      input",
            "format: Avro\n      schema: '\"long\"'\n      input",
            "input: does not fit the schema",
        ),
        (PAYMENTS, "topics: [payments]", "topics: [payments]\n    keyFormat: Json", "keyFormat: has no use"),
        (
            SPEND,
            "    topic: spend\n",
            &avro_sink("windowStart windowEnd account cents"),
            "has no field `payments`",
        ),
        (
            SPEND,
            "    topic: spend\n",
            &avro_sink("windowStart windowEnd account cents payments x"),
            "needs the field `x`",
        ),
        (lookup, "id = $1", "id = ? AND name <> '$1'", "one placeholder for each"),
        (lookup, "id = $1", "id = $1; DROP TABLE merchants", "must be one SELECT"),
        (lookup, "postgresql://db", "postgresql://me:hunter2@db", "must hold no user, password"),
        (&masked_totals, "$.note", "$.account", "follows a database"),
    ] {
        let error = edited(yaml, old, new).unwrap_err();
        assert!(error.contains(message) && !error.contains("hunter2"), "{error}");
    }
}

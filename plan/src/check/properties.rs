//! Checks `spec.kafka.properties`. Only settings that are known to be safe are let through.

use std::collections::BTreeMap;
use std::time::Duration;

use culvert_crds::Kafka;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::problem::{Problem, ensure, nearest};

enum Takes {
    Number(u64, u64),
    OneOf(&'static [&'static str]),
    Text,
}

use Takes::{Number, OneOf, Text};

const ALLOWED: &[(&str, Takes)] = &[
    ("batch.num.messages", Number(1, 1_000_000)),
    ("batch.size", Number(1, 16 << 20)),
    ("broker.address.family", OneOf(&["any", "v4", "v6"])),
    ("client.dns.lookup", OneOf(&["use_all_dns_ips", "resolve_canonical_bootstrap_servers_only"])),
    ("client.id", Text),
    ("client.rack", Text),
    ("compression.level", Number(0, 12)),
    ("compression.type", OneOf(&["none", "gzip", "snappy", "lz4", "zstd"])),
    ("connections.max.idle.ms", Number(0, 86_400_000)),
    ("fetch.min.bytes", Number(1, 1 << 20)),
    ("fetch.wait.max.ms", Number(0, 5_000)),
    ("heartbeat.interval.ms", Number(100, 60_000)),
    ("linger.ms", Number(0, 1_000)),
    ("max.partition.fetch.bytes", Number(1, 64 << 20)),
    ("max.poll.interval.ms", Number(60_000, 86_400_000)),
    ("metadata.max.age.ms", Number(1_000, 86_400_000)),
    ("reconnect.backoff.max.ms", Number(100, 3_600_000)),
    ("reconnect.backoff.ms", Number(0, 10_000)),
    ("request.timeout.ms", Number(1_000, 900_000)),
    ("retry.backoff.ms", Number(1, 1_000)),
    ("session.timeout.ms", Number(1_000, 300_000)),
    ("socket.connection.setup.timeout.ms", Number(1_000, 300_000)),
    ("socket.receive.buffer.bytes", Number(0, 100_000_000)),
    ("socket.send.buffer.bytes", Number(0, 100_000_000)),
    ("ssl.cipher.suites", Text),
    ("ssl.curves.list", Text),
    ("ssl.sigalgs.list", Text),
    // New partitions are found by it, and must be within 30 seconds.
    ("topic.metadata.refresh.interval.ms", Number(1_000, 20_000)),
    ("transaction.timeout.ms", Number(1_000, 900_000)),
];

/// Each reason, with how the names that it applies to start.
const REFUSED: &[(&str, &[&str])] = &[
    (
        "exactly-once delivery or the order of records depends on it",
        &[
            "acks",
            "allow.auto.",
            "auto.",
            "check.crcs",
            "delivery.",
            "enable.auto.",
            "enable.idempotence",
            "group.",
            "isolation.level",
            "max.in.flight",
            "message.timeout",
            "partition",
            "request.required.acks",
            "retries",
            "transactional.id",
        ],
    ),
    (
        "connections and secrets are set by kafka.bootstrapServers, kafka.tls and kafka.sasl",
        &["bootstrap.", "enable.ssl.", "metadata.broker.", "sasl.", "security.", "ssl."],
    ),
    ("it follows from the memory limit", &["fetch.max.bytes", "queue.buffering.max.k", "queued."]),
    ("records of up to 16 MiB pass without it", &["max.request.size", "message.max.bytes"]),
];

/// How long a commit may take, past its interval, before the broker gives its transaction up. It must
/// outlast a failover, and a dead worker's partitions wait about as long for its session to end anyway.
const COMMIT_MARGIN: Duration = Duration::from_secs(20);

pub(super) fn check(kafka: &Kafka, commit_interval: Duration) -> Result<BTreeMap<String, String>, Problem> {
    let field = |name: &str| format!("kafka.properties.{name}");
    let defaults = [
        // A dead worker's open transaction holds readers up for this long.
        ("transaction.timeout.ms", (commit_interval + COMMIT_MARGIN).as_millis()),
        // A worker that is back within this time keeps its partitions.
        ("session.timeout.ms", 20_000),
        ("heartbeat.interval.ms", 1_000),
        ("max.poll.interval.ms", 300_000),
    ];
    let mut properties = BTreeMap::from(defaults.map(|(name, millis)| (name.to_owned(), millis.to_string())));
    for (name, value) in kafka.properties.iter().flatten() {
        let value = match value {
            IntOrString::Int(number) => number.to_string(),
            IntOrString::String(text) => text.clone(),
        };
        let has_no_use =
            name.starts_with("ssl.") && kafka.tls.as_ref().is_some_and(|tls| tls.disabled == Some(true));
        let value = checked(name, value).map_err(|refusal| Problem::new(field(name), refusal))?;
        ensure(!has_no_use, &field(name), "has no use while TLS is disabled")?;
        properties.insert(name.clone(), value);
    }
    let millis = |name: &str| properties[name].parse::<u128>().unwrap_or_default();
    for (name, least, why) in [
        ("transaction.timeout.ms", commit_interval.as_millis() + 2_000, "2s more than sink.commitInterval"),
        ("session.timeout.ms", 3 * millis("heartbeat.interval.ms"), "three times heartbeat.interval.ms"),
        ("max.poll.interval.ms", millis("session.timeout.ms"), "session.timeout.ms"),
    ] {
        ensure(millis(name) >= least, &field(name), format!("must be at least {why}"))?;
    }
    Ok(properties)
}

/// The value is never quoted back, as it may be a password.
fn checked(name: &str, value: String) -> Result<String, String> {
    match ALLOWED.iter().find(|(allowed, _)| *allowed == name).map(|(_, takes)| takes) {
        Some(Number(least, most)) => {
            let number = value.parse::<u64>().ok().filter(|number| (least..=most).contains(&number));
            number
                .map(|number| number.to_string())
                .ok_or(format!("must be a whole number from {least} to {most}"))
        }
        Some(OneOf(words)) if !words.contains(&value.as_str()) => {
            Err(format!("must be one of {}", words.join(", ")))
        }
        Some(Text) if value.is_empty() || value.contains(char::is_control) => {
            Err("must be one line of text".to_owned())
        }
        Some(_) => Ok(value),
        None => {
            Err(match REFUSED.iter().find(|(_, starts)| starts.iter().any(|start| name.starts_with(start))) {
                Some((reason, _)) => format!("cannot be set: {reason}"),
                None => match nearest(name, ALLOWED.iter().map(|(name, _)| *name)) {
                    Some(near) => format!("cannot be set; did you mean `{near}`?"),
                    None => "cannot be set; docs/streamjob.md lists what can".to_owned(),
                },
            })
        }
    }
}

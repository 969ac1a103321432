//! Checks `spec.kafka`.

use culvert_crds::Kafka;

use crate::problem::{Problem, ensure};

pub(super) fn check(kafka: &Kafka) -> Result<(), Problem> {
    ensure(!kafka.bootstrap_servers.is_empty(), "bootstrapServers", "name at least one broker")?;
    for (index, server) in kafka.bootstrap_servers.iter().enumerate() {
        // The address is not quoted back, as a pasted URL may hold a password.
        let field = format!("bootstrapServers[{index}]");
        ensure(is_host_and_port(server), &field, "write one broker as `host:port`, with no scheme")?;
    }
    if let Some(tls) = &kafka.tls {
        ensure(tls.disabled != Some(true) || tls.ca.is_none(), "tls.ca", "has no use while TLS is disabled")?;
    }
    if let Some(sasl) = &kafka.sasl {
        ensure(!sasl.username.is_empty(), "sasl.username", "must not be empty")?;
    }
    Ok(())
}

fn is_host_and_port(server: &str) -> bool {
    server.rsplit_once(':').is_some_and(|(host, port)| {
        !host.contains(',')
            && url::Host::parse(host).is_ok()
            && port.parse::<u16>().is_ok_and(|port| port > 0)
    })
}

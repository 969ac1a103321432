//! Checks `spec.kafka`.

use culvert_crds::{Kafka, Sasl, SaslMechanism, Tls};

use super::services;
use crate::problem::{Problem, ensure};

pub(super) fn check(kafka: &Kafka) -> Result<(), Problem> {
    ensure(!kafka.bootstrap_servers.is_empty(), "bootstrapServers", "name at least one broker")?;
    for (index, server) in kafka.bootstrap_servers.iter().enumerate() {
        // The address is not quoted back, as a pasted URL may hold a password.
        let field = format!("bootstrapServers[{index}]");
        ensure(is_host_and_port(server), &field, "write one broker as `host:port`, with no scheme")?;
    }
    kafka.tls.iter().try_for_each(|it| tls(it).map_err(|problem| problem.under("tls")))?;
    kafka.sasl.iter().try_for_each(|it| sasl(it).map_err(|problem| problem.under("sasl")))
}

fn tls(tls: &Tls) -> Result<(), Problem> {
    let Tls {
        ca,
        trust_store,
        trust_store_password,
        certificate,
        private_key,
        key_store,
        key_store_password,
        key_password,
        disabled,
    } = tls;
    let files =
        [("ca", ca), ("trustStore", trust_store), ("certificate", certificate), ("keyStore", key_store)];
    for (field, file) in files {
        ensure(*disabled != Some(true) || file.is_none(), field, "has no use while TLS is disabled")?;
    }
    ensure(ca.is_none() || trust_store.is_none(), "trustStore", "has no use beside `ca`")?;
    ensure(certificate.is_none() || key_store.is_none(), "keyStore", "has no use beside `certificate`")?;
    ensure(
        certificate.is_some() == private_key.is_some(),
        "privateKey",
        "`certificate` and `privateKey` go together",
    )?;
    ensure(
        key_store.is_some() == key_store_password.is_some(),
        "keyStorePassword",
        "`keyStore` and `keyStorePassword` go together",
    )?;
    ensure(
        trust_store.is_some() == trust_store_password.is_some(),
        "trustStorePassword",
        "`trustStore` and `trustStorePassword` go together",
    )?;
    ensure(
        key_password.is_none() || private_key.is_some() || key_store.is_some(),
        "keyPassword",
        "has no use without a key",
    )
}

fn sasl(sasl: &Sasl) -> Result<(), Problem> {
    let Sasl { mechanism, username, password, jaas_config, vault, aws_secrets_manager, oauth } = sasl;
    let sources = [
        password.is_some(),
        jaas_config.is_some(),
        vault.is_some(),
        aws_secrets_manager.is_some(),
        oauth.is_some(),
    ];
    let one = "set exactly one of `password`, `jaasConfig`, `vault`, `awsSecretsManager` and `oauth`";
    ensure(sources.into_iter().filter(|is_set| *is_set).count() == 1, "", one)?;
    ensure(username.is_some() == password.is_some(), "username", "`username` and `password` go together")?;
    ensure(
        username.as_ref().is_none_or(|name| !name.is_empty() && !name.contains('\0')),
        "username",
        "must not be empty",
    )?;
    ensure(
        (*mechanism == SaslMechanism::OAuthBearer) == oauth.is_some(),
        "oauth",
        "`oauth` and the mechanism OAUTHBEARER go together",
    )?;
    if let Some(vault) = vault {
        services::vault(vault.server())
            .and(services::vault_path("path", &vault.path))
            .map_err(|it| it.under("vault"))?;
    }
    if let Some(aws) = aws_secrets_manager {
        ensure(!aws.secret_id.is_empty(), "awsSecretsManager.secretId", "must not be empty")?;
        services::endpoint("awsSecretsManager.endpoint", aws.endpoint.as_deref())?;
    }
    let ignores_ca =
        oauth.as_ref().is_some_and(|it| it.ca.is_some() && it.token_endpoint.starts_with("http://"));
    ensure(!ignores_ca, "oauth.ca", "has no use with http://")?;
    services::endpoint("oauth.tokenEndpoint", oauth.as_ref().map(|oauth| oauth.token_endpoint.as_str()))
}

fn is_host_and_port(server: &str) -> bool {
    server.rsplit_once(':').is_some_and(|(host, port)| {
        !host.contains(',')
            && url::Host::parse(host).is_ok()
            && port.parse::<u16>().is_ok_and(|port| port > 0)
    })
}

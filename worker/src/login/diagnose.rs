//! Why a broker cannot be reached. librdkafka says the same of all certificates that it refuses, so
//! this takes the first steps of a connection itself.

use std::io::ErrorKind;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{HandshakeError, SslConnector, SslMethod};
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;

use super::{CA, CERTIFICATE, KEY, Login};
use crate::fault::Fault;

const PATIENCE: Duration = Duration::from_secs(4);
/// OpenSSL's `X509_V_ERR_` codes.
const NOT_YET_VALID: i32 = 9;
const EXPIRED: i32 = 10;
const OTHER_HOST: i32 = 62;
const OTHER_ADDRESS: i32 = 64;

fn connector(login: &Login) -> Result<SslConnector, ErrorStack> {
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    if let Some(pem) = login.settings.get(CA) {
        let mut store = X509StoreBuilder::new()?;
        X509::stack_from_pem(pem.as_bytes())?.into_iter().try_for_each(|it| store.add_cert(it))?;
        builder.set_cert_store(store.build());
    }
    if let Some((chain, key)) = login.settings.get(CERTIFICATE).zip(login.settings.get(KEY)) {
        let mut chain = X509::stack_from_pem(chain.as_bytes())?.into_iter();
        chain.next().into_iter().try_for_each(|own| builder.set_certificate(&own))?;
        chain.try_for_each(|issuer| builder.add_extra_chain_cert(issuer))?;
        builder.set_private_key(&*PKey::private_key_from_pem(key.as_bytes())?)?;
    }
    Ok(builder.build())
}

/// `server` is `host:port`.
pub fn diagnose(server: &str, login: &Login) -> Result<(), Fault> {
    let fault = |reason, finding: &str| Fault::passing(reason, format!("Kafka: {server} {finding}"));
    let timed_out =
        || fault("ConnectionTimedOut", "does not answer; check the firewalls and NetworkPolicies on the way");
    let unknown =
        |_| fault("UnknownHost", "has a host name that is not known here; check its spelling and the DNS");
    let (mut last, addresses) = (ErrorKind::TimedOut, server.to_socket_addrs().map_err(unknown)?);
    let mut streams = addresses.filter_map(|address| {
        TcpStream::connect_timeout(&address, PATIENCE).map_err(|error| last = error.kind()).ok()
    });
    let stream = streams.next().ok_or_else(|| match last {
        ErrorKind::ConnectionRefused => {
            fault("ConnectionRefused", "refused the connection; check the port, and that the broker runs")
        }
        _ => timed_out(),
    })?;
    if !login.has_tls {
        return Ok(());
    }
    let host = server.rsplit_once(':').map_or(server, |(host, _)| host).trim_matches(['[', ']']);
    stream.set_read_timeout(Some(PATIENCE)).map_err(|_| timed_out())?;
    let failed = |cause: &dyn std::fmt::Display| {
        let finding = format!("did not complete a TLS handshake ({cause})");
        let (reason, remedy) =
            refusal(&finding).unwrap_or(("TlsFailed", "if that port is plain text, set kafka.tls.disabled"));
        fault(reason, &format!("{finding}; {remedy}"))
    };
    let handshake = match connector(login).map_err(|error| failed(&error))?.connect(host, stream) {
        Ok(_) => return Ok(()),
        Err(HandshakeError::WouldBlock(_)) => return Err(timed_out()),
        Err(HandshakeError::SetupFailure(error)) => return Err(failed(&error)),
        Err(HandshakeError::Failure(handshake)) => handshake,
    };
    let verdict = handshake.ssl().verify_result();
    Err(match verdict.as_raw() {
        0 => failed(handshake.error()),
        EXPIRED | NOT_YET_VALID => fault(
            "CertificateExpired",
            &format!(
                "has a certificate that is out of date ({verdict}); renew it, or check this machine's clock"
            ),
        ),
        OTHER_HOST | OTHER_ADDRESS => fault(
            "WrongHostName",
            "has a certificate for another host name; use a name that it lists, or have it reissued",
        ),
        _ => fault(
            "CertificateUntrusted",
            &format!(
                "has a certificate that is not trusted ({verdict}); name its authority in kafka.tls.ca or trustStore"
            ),
        ),
    })
}

/// The reason and the remedy, if the words of librdkafka or OpenSSL say that a login was refused.
pub fn refusal(cause: &str) -> Option<(&'static str, &'static str)> {
    let says = |words: &[&str]| words.iter().any(|word| cause.contains(word));
    if says(&["Unsupported SASL mechanism", "not valid given the current SASL state"]) {
        Some(("WrongMechanism", "set kafka.sasl.mechanism to one that this listener has"))
    } else if says(&["SASL authentication error"]) {
        Some((
            "WrongPassword",
            "check the user, its password or token, and that it has one for this mechanism",
        ))
    } else if says(&["alert certificate", "alert bad certificate", "alert unknown ca"]) {
        Some(("ClientCertificateRefused", "give the job a certificate that the broker trusts, in kafka.tls"))
    } else {
        None
    }
}

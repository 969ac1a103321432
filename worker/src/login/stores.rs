//! Certificates and keys as PEM, from PEM, JKS or PKCS#12.

use culvert_crds::{SecretRef, Tls};
use culvert_plan::{SecretError, SecretValues};
use openssl::asn1::Asn1Time;
use openssl::pkey::PKey;
use openssl::x509::X509;
use p12_keystore::{KeyStoreEntry, Pkcs12ImportPolicy};

use crate::fault::Fault;

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];

/// All in DER.
#[derive(Default)]
struct Contents {
    trusted: Vec<Vec<u8>>,
    /// Each with its chain.
    keys: Vec<(Vec<u8>, Vec<Vec<u8>>)>,
}

fn read_jks(
    bytes: &[u8],
    password: &str,
    key_password: Option<&str>,
) -> Result<Contents, jks::KeyStoreError> {
    let (mut store, mut contents) = (jks::KeyStore::new(), Contents::default());
    store.load(bytes, password.as_bytes())?;
    let mut aliases = store.aliases();
    aliases.sort();
    for alias in aliases {
        if store.is_trusted_certificate_entry(&alias) {
            contents.trusted.push(store.get_trusted_certificate_entry(&alias)?.certificate.content);
        } else if let Some(key_password) = key_password {
            let entry = store.get_private_key_entry(&alias, key_password.as_bytes())?;
            contents.keys.push((
                entry.private_key,
                entry.certificate_chain.into_iter().map(|it| it.content).collect(),
            ));
        }
    }
    Ok(contents)
}

fn read_pkcs12(bytes: &[u8], password: &str) -> Result<Contents, p12_keystore::error::Error> {
    let mut contents = Contents::default();
    for (_, entry) in
        p12_keystore::KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Relaxed)?.entries()
    {
        match entry {
            KeyStoreEntry::Certificate(certificate) => contents.trusted.push(certificate.as_der().to_vec()),
            KeyStoreEntry::PrivateKeyChain(it) => {
                contents.keys.push((
                    it.key().as_der().to_vec(),
                    it.certs().iter().map(|it| it.as_der().to_vec()).collect(),
                ));
            }
            KeyStoreEntry::Secret(_) => {}
        }
    }
    Ok(contents)
}

/// Keys are read only with a `key_password`.
fn read(
    secret: &SecretRef,
    password: &str,
    key_password: Option<&str>,
    secrets: &SecretValues,
) -> Result<Contents, SecretError> {
    let bytes = secrets.bytes(secret)?;
    let contents = if bytes.starts_with(&JKS_MAGIC) {
        read_jks(bytes, password, key_password).ok()
    } else {
        read_pkcs12(bytes, password).ok()
    };
    contents
        .ok_or_else(|| SecretError::new(secret, "is not a JKS or PKCS#12 store, or its password is another"))
}

fn certificates(
    secret: &SecretRef,
    all: Result<Vec<X509>, openssl::error::ErrorStack>,
) -> Result<Vec<X509>, SecretError> {
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| SecretError::new(secret, "has no certificate, or a broken one"))
}

fn from_der(all: &[Vec<u8>]) -> Result<Vec<X509>, openssl::error::ErrorStack> {
    all.iter().map(|der| X509::from_der(der)).collect()
}

fn pem(certificates: &[X509]) -> String {
    String::from_utf8_lossy(&Vec::from_iter(certificates.iter().flat_map(|it| it.to_pem()).flatten()))
        .into_owned()
}

pub(super) fn authorities(tls: &Tls, secrets: &SecretValues) -> Result<Option<String>, SecretError> {
    let all = match (&tls.ca, &tls.trust_store, &tls.trust_store_password) {
        (Some(ca), ..) => certificates(ca, X509::stack_from_pem(secrets.certificates(ca)?.as_bytes()))?,
        (_, Some(store), Some(password)) => {
            certificates(store, from_der(&read(store, secrets.text(password)?, None, secrets)?.trusted))?
        }
        _ => return Ok(None),
    };
    Ok(Some(pem(&all)))
}

/// The client's chain, and its key.
pub(super) fn identity(tls: &Tls, secrets: &SecretValues) -> Result<Option<(String, String)>, Fault> {
    let key_password = tls.key_password.as_ref().map(|secret| secrets.text(secret)).transpose()?;
    let (secret, chain, key) = match tls {
        Tls { certificate: Some(chain), private_key: Some(key), .. } => {
            // With no password at all, OpenSSL would ask the terminal for one.
            let parsed = PKey::private_key_from_pem_passphrase(
                secrets.text(key)?.as_bytes(),
                key_password.unwrap_or_default().as_bytes(),
            );
            (key, certificates(chain, X509::stack_from_pem(secrets.certificates(chain)?.as_bytes()))?, parsed)
        }
        Tls { key_store: Some(store), key_store_password: Some(password), .. } => {
            let password = secrets.text(password)?;
            let [(key, chain)] = &read(store, password, key_password.or(Some(password)), secrets)?.keys[..]
            else {
                return Err(SecretError::new(store, "must have exactly one private key").into());
            };
            (store, certificates(store, from_der(chain))?, PKey::private_key_from_der(key))
        }
        _ => return Ok(None),
    };
    let unfit = |problem| Fault::from(SecretError::new(secret, problem));
    let key = key.map_err(|_| {
        unfit("has no private key that can be read; an encrypted one needs kafka.tls.keyPassword")
    })?;
    if !chain[0].public_key().is_ok_and(|public| public.public_eq(&key)) {
        return Err(unfit("has a private key that does not belong to the certificate"));
    } else if Asn1Time::days_from_now(0).is_ok_and(|now| chain[0].not_after() < now) {
        return Err(Fault::lasting(
            "CertificateExpired",
            format!("the job's own certificate expired on {}; renew it", chain[0].not_after()),
        ));
    }
    let key = key.private_key_to_pem_pkcs8().map_err(|_| unfit("has a private key of an unknown kind"))?;
    Ok(Some((pem(&chain), String::from_utf8_lossy(&key).into_owned())))
}

//! Logins, rotation, tampering, the audit log and leaks, on the real broker, Vault, moto and cluster.

mod audit;
mod checks;
mod leaks;
mod logins;
mod rotation;
mod tampering;
mod tenants;

use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use culvert_e2e::*;
use serde_json::{Value, json};

const JOB: &str = "streamjob/spend";

/// One test takes it alone, as it stops the broker and Vault.
static SERVICES: RwLock<()> = RwLock::new(());

fn beside_others() -> RwLockReadGuard<'static, ()> {
    SERVICES.read().unwrap_or_else(PoisonError::into_inner)
}

/// A value of the Secret `login`.
fn secret(key: &str) -> Value {
    json!({"name": "login", "key": key})
}

/// As cert-manager names them.
fn mutual_tls() -> Value {
    json!({"ca": secret("ca.crt"), "certificate": secret("tls.crt"), "privateKey": secret("tls.key")})
}

fn scram(bits: u32, user: &str) -> Value {
    json!({"mechanism": format!("SCRAM-SHA-{bits}"), "username": user, "password": secret("password")})
}

/// `listener` ends the name of the variable that has its address.
fn kafka(listener: &str, tls: Value, sasl: Value) -> Value {
    json!({"bootstrapServers": [env(&format!("CULVERT_E2E_{listener}"))], "tls": tls, "sasl": sasl})
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Gives a job without state an audit log, where `spend` has its state.
fn add_audit_log(manifest: &mut Manifest) {
    let spend = Manifest::example("spend");
    manifest.0.extend(spend.0.iter().filter(|object| object["metadata"]["name"] == "aws").cloned());
    manifest.spec_mut()["audit"] = spend.spec()["state"].clone();
    manifest.spec_mut()["audit"]["interval"] = json!("1s");
}

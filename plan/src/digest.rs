//! Short names for content.

use serde_json::Value;
use sha2::{Digest, Sha256};

/// Fields that are not set do not count, so a release that adds a field changes no digest.
pub fn digest(value: &impl serde::Serialize) -> String {
    let mut value = serde_json::json!(value);
    drop_nulls(&mut value);
    digest_of_bytes(value.to_string().as_bytes())
}

pub fn digest_of_bytes(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}

pub fn drop_nulls(value: &mut Value) {
    if let Some(map) = value.as_object_mut() {
        map.retain(|_, inner| !inner.is_null());
        map.values_mut().for_each(drop_nulls);
    }
    value.as_array_mut().into_iter().flatten().for_each(drop_nulls);
}

//! Names that become Kafka topics, Kubernetes objects or file paths.

use culvert_crds::SecretRef;

use crate::problem::{Problem, ensure};

/// With `culvert-` before it, it fits the 52 characters that a StatefulSet's name may have.
const LONGEST_JOB_NAME: usize = 44;
/// With a step's name and a suffix after it, an id fits in a topic's name.
const LONGEST_ID: usize = 160;
const LONGEST_STEP_NAME: usize = 63;
const LONGEST_TOPIC: usize = 249;
const LONGEST_OBJECT_NAME: usize = 253;

pub(super) fn job(name: &str) -> Result<(), Problem> {
    label("metadata.name", name, LONGEST_JOB_NAME)
}

pub(super) fn step(name: &str) -> Result<(), Problem> {
    word("name", name, LONGEST_STEP_NAME)
}

pub(super) fn id(id: &str) -> Result<(), Problem> {
    word("id", id, LONGEST_ID)
}

pub(crate) fn topic(field: &str, topic: &str) -> Result<(), Problem> {
    word(field, topic, LONGEST_TOPIC)
}

pub(crate) fn object(field: &str, name: &str) -> Result<(), Problem> {
    word(field, name, LONGEST_OBJECT_NAME)
}

pub(crate) fn secret(secret: &SecretRef) -> Result<(), Problem> {
    object("(a Secret's name)", &secret.name)?;
    object("(a Secret's key)", &secret.key)
}

fn label(field: &str, name: &str, longest: usize) -> Result<(), Problem> {
    let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let valid = plain && (1..=longest).contains(&name.len()) && name.trim_matches('-') == name;
    ensure(valid, field, format!("`{name}` must be 1 to {longest} small letters, digits and inner dashes"))
}

fn word(field: &str, name: &str, longest: usize) -> Result<(), Problem> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-'));
    let valid = plain && (1..=longest).contains(&name.len()) && name != "." && !name.starts_with("..");
    ensure(
        valid,
        field,
        format!("`{name}` must be 1 to {longest} letters, digits, dots, dashes and underscores"),
    )
}

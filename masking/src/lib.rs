//! Finds and masks sensitive values in a record: bytes in, bytes out.
//!
//! A record is validated and searched in one pass that builds no tree. The pass yields a list of
//! edits, and every byte outside them is copied as it came.

mod action;
mod detect;
mod edits;
pub mod json;
mod masker;
mod matches;
mod path;
mod pattern;
mod record;
mod rule;
mod scope;
mod walk;

pub use detect::Detector;
pub use masker::Masker;
pub use record::{Format, MAX_DEPTH, MAX_RECORD_BYTES, Rejection, TEXT_FIELD};
pub use rule::{Action, DEFAULT_REPLACEMENT, Find, Rule, RuleError, RuleSpec};

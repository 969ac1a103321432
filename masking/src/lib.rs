//! Finds and masks sensitive values in a record: bytes in, bytes out.
//!
//! A record is validated and searched in one pass that builds no tree. The pass yields a list of
//! edits, and every byte outside them is copied as it came.

mod action;
pub mod csv;
mod detect;
mod dictionary;
mod edits;
mod exposure;
mod filter;
mod generalize;
pub mod json;
mod keyed;
mod labelled;
mod masker;
mod matches;
mod names;
mod path;
mod pattern;
mod record;
mod rule;
pub mod schema;
mod scope;
mod sieve;
mod stencil;
pub mod survey;
mod vector;
mod view;
mod walk;

pub use detect::Detector;
pub use dictionary::Dictionary;
pub use generalize::Generalization;
pub use keyed::{Cipher, TokenKey, Tokenizer, without_keyed};
pub use masker::Masker;
pub use path::{Spelling, covers_field, may_reach_field, names_field};
pub use pattern::{Effort, Pattern, regex, takes_only_ascii_words};
pub use record::{Format, MAX_DEPTH, MAX_RECORD_BYTES, Rejection, TEXT_FIELD};
pub use rule::{Action, AllowList, DEFAULT_REPLACEMENT, Find, Rule, RuleError, RuleSpec};
pub use vector::use_vectors;

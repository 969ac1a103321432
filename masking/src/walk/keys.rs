//! Object keys, which can be values too.

use std::collections::{HashMap, HashSet};

use super::Walk;
use crate::detect::Names;
use crate::json::Token;
use crate::scope::ScopeId;

/// An object key that a rule searched.
#[derive(Clone)]
pub(super) struct SearchedKey {
    token: Token,
    /// What it became, and the empty edit at its end that can take a suffix.
    masked: Option<(String, usize)>,
}

impl Walk {
    pub(super) fn key(&mut self, document: &str, token: Token, name: &str, scope: ScopeId) {
        let first = self.edits.len();
        let active = &self.scopes[scope].for_keys;
        self.matcher.mask(&self.rules, active, name, Names::default(), &mut self.edits, &mut self.hits);
        let masked = (self.edits.len() > first).then(|| {
            let mut masked = String::new();
            self.edits.apply(first, name, &mut masked);
            self.edits.move_out_of_string(first, token.as_raw(document), token.start);
            self.edits.push(token.end..token.end, |_| {});
            (masked, self.edits.len() - 1)
        });
        self.keys.push(SearchedKey { token, masked });
    }

    /// Ends an object. Masked keys that equal another are numbered, or readers would keep only one
    /// of their values.
    pub(super) fn keep_keys_apart(&mut self, document: &str, first_key: usize) {
        let keys = &self.keys[first_key..];
        if keys.iter().any(|key| key.masked.is_some()) {
            let untouched = keys.iter().filter(|key| key.masked.is_none());
            let mut taken: HashSet<_> =
                untouched.map(|key| key.token.as_raw(document).decode().into_owned()).collect();
            let mut last_number = HashMap::new();
            for (name, edit) in keys.iter().filter_map(|key| key.masked.as_ref()) {
                let mut suffix = String::new();
                while !taken.insert(format!("{name}{suffix}")) {
                    let number = last_number.entry(name).or_insert(1_usize);
                    *number += 1;
                    suffix = format!("_{number}");
                }
                self.edits.set_text(*edit, &suffix);
            }
        }
        self.keys.truncate(first_key);
    }
}

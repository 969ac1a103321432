//! What rules read from outside their spec: dictionaries and token keys.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use culvert_crds::{Dictionary, MaskingRuleSpec, SecretRef};
use culvert_masking::TokenKey;
use zeroize::Zeroizing;

use crate::digest::digest_of_bytes;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Secret(SecretRef),
    ConfigMap(SecretRef),
}

impl Source {
    /// `None` unless it names exactly one.
    pub(crate) fn of(dictionary: &Dictionary) -> Option<Source> {
        dictionary
            .secret
            .clone()
            .map(Source::Secret)
            .xor(dictionary.config_map.clone().map(Source::ConfigMap))
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Source::Secret(_) => "Secret",
            Source::ConfigMap(_) => "ConfigMap",
        }
    }

    pub fn reference(&self) -> &SecretRef {
        let (Source::Secret(reference) | Source::ConfigMap(reference)) = self;
        reference
    }

    /// Where a worker finds it.
    pub fn path(&self) -> String {
        format!("{}/{}/{}", self.kind(), self.reference().name, self.reference().key)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the key `{}` of the {} `{}`", self.reference().key, self.kind(), self.reference().name)
    }
}

pub fn sources(spec: &MaskingRuleSpec) -> BTreeSet<Source> {
    let dictionaries = spec.rules.iter().filter_map(|rule| Source::of(rule.dictionary.as_ref()?));
    dictionaries.chain(spec.token_key.clone().map(Source::Secret)).collect()
}

/// It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Default)]
pub struct Materials(BTreeMap<Source, Zeroizing<Vec<u8>>>);

impl Materials {
    pub fn insert(&mut self, source: Source, content: Vec<u8>) {
        self.0.insert(source, Zeroizing::new(content));
    }

    pub(super) fn get(&self, source: &Source) -> Option<&[u8]> {
        self.0.get(source).map(|content| content.as_slice())
    }

    pub fn first_missing(&self, spec: &MaskingRuleSpec) -> Option<Source> {
        sources(spec).into_iter().find(|source| !self.0.contains_key(source))
    }

    /// Of those that `spec` reads, by their paths.
    pub fn digests(&self, spec: &MaskingRuleSpec) -> BTreeMap<String, String> {
        sources(spec)
            .iter()
            .filter_map(|source| Some((source.path(), digest_of_bytes(self.get(source)?))))
            .collect()
    }

    /// Fills the gaps with what is both a valid key and a valid dictionary, so that the rest can be checked.
    pub fn or_stand_ins(mut self, spec: &MaskingRuleSpec) -> Materials {
        for source in sources(spec) {
            self.0.entry(source).or_insert_with(|| vec![b'x'; TokenKey::FEWEST_BYTES].into());
        }
        self
    }
}

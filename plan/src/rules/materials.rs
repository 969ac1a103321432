//! What rules read from outside their spec: lists, token keys, and the credentials of databases.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use culvert_crds::{Dictionary, MaskingRuleSpec, SecretRef};
use culvert_masking::TokenKey;
use zeroize::Zeroizing;

use super::{Table, tables};
use crate::{SecretValues, digest_of_bytes};

/// Both a word and a pattern.
const STAND_IN_ROW: &[u8] = b"x";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Secret(SecretRef),
    ConfigMap(SecretRef),
}

impl Source {
    pub fn of(list: &Dictionary) -> Option<Source> {
        Source::one_of(&list.secret, &list.config_map)
    }

    /// `None` unless there is exactly one.
    pub(crate) fn one_of(secret: &Option<SecretRef>, config_map: &Option<SecretRef>) -> Option<Source> {
        secret.clone().map(Source::Secret).xor(config_map.clone().map(Source::ConfigMap))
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

/// Those whose content decides what the rules do.
fn contents(spec: &MaskingRuleSpec) -> impl Iterator<Item = Source> {
    spec.rules
        .iter()
        .filter_map(|rule| Source::of(rule.list()?))
        .chain(spec.token_key.clone().map(Source::Secret))
}

pub fn sources(spec: &MaskingRuleSpec) -> BTreeSet<Source> {
    let databases = spec.rules.iter().filter_map(|rule| rule.list()?.database.as_ref());
    contents(spec).chain(databases.flat_map(|it| it.secrets().cloned().map(Source::Secret))).collect()
}

/// It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Default)]
pub struct Materials {
    mounted: BTreeMap<Source, Zeroizing<Vec<u8>>>,
    /// By [`Table::path`].
    tables: BTreeMap<String, Arc<[u8]>>,
}

impl Materials {
    pub fn set_table(&mut self, table: &Table, content: Arc<[u8]>) {
        self.tables.insert(table.path.clone(), content);
    }

    pub fn table(&self, table: &Table) -> Option<&Arc<[u8]>> {
        self.tables.get(&table.path)
    }

    pub fn credentials(&self, table: &Table) -> SecretValues {
        let mut values = SecretValues::default();
        for secret in table.query.database.secrets() {
            self.get(&Source::Secret(secret.clone())).inspect(|it| values.insert(secret, it.to_vec()));
        }
        values
    }

    pub fn insert(&mut self, source: Source, content: Vec<u8>) {
        self.mounted.insert(source, Zeroizing::new(content));
    }

    pub(super) fn get(&self, source: &Source) -> Option<&[u8]> {
        self.mounted.get(source).map(|content| content.as_slice())
    }

    pub fn first_missing(&self, spec: &MaskingRuleSpec) -> Option<Source> {
        sources(spec).into_iter().find(|source| !self.mounted.contains_key(source))
    }

    /// Of those that `spec` reads, by their paths. Credentials have an empty one: they can change at any
    /// time, and a digest would let a password be guessed.
    pub fn digests(&self, spec: &MaskingRuleSpec) -> BTreeMap<String, String> {
        let credentials = sources(spec)
            .into_iter()
            .filter(|it| self.get(it).is_some())
            .map(|it| (it.path(), String::new()));
        let mounted =
            contents(spec).filter_map(|source| Some((source.path(), digest_of_bytes(self.get(&source)?))));
        let loaded = tables(spec).filter_map(|table| {
            Some((digest_of_bytes(self.table(&table)?), table.path)).map(|(it, path)| (path, it))
        });
        credentials.chain(mounted).chain(loaded).collect()
    }

    pub fn is_stand_in(content: &[u8]) -> bool {
        content.iter().all(|byte| *byte == b'x')
    }

    /// Fills the gaps with what is both a valid key and a valid dictionary, so that the rest can be checked.
    pub fn or_stand_ins(mut self, spec: &MaskingRuleSpec) -> Materials {
        for source in sources(spec) {
            self.mounted.entry(source).or_insert_with(|| vec![b'x'; TokenKey::FEWEST_BYTES].into());
        }
        for table in tables(spec) {
            self.tables.entry(table.path).or_insert_with(|| STAND_IN_ROW.into());
        }
        self
    }
}

//! How the rows of a SQL job lie in Kafka's records.

use culvert_crds::Rule;
use culvert_masking::{Format, names_field};

use crate::Plan;
use crate::expr::Column;

#[derive(Clone, Debug)]
pub struct Tables {
    pub key_columns: Option<KeyColumns>,
    /// Whether source records keep their keys, or tokens of them.
    pub keeps_keys: bool,
    /// Names that a rule's author may take a field to have, each with the one that rules see it under.
    pub other_names: Vec<[String; 2]>,
    pub sink: SinkTable,
    /// What the SQL says that has no effect where it stands, in Flink either.
    pub remarks: Vec<String>,
}

/// The columns of the source that are read from the key. They are put into the record before any rule sees it.
#[derive(Clone, Debug)]
pub struct KeyColumns {
    pub format: Format,
    /// Each column's name, and its field in the key.
    pub fields: Vec<(String, Column)>,
    /// Whether a tombstone is a row that has only these columns, and is to be deleted.
    pub has_deletes: bool,
}

/// The last step makes a JSON object of all its columns, which they are counted in.
#[derive(Clone, Debug)]
pub struct SinkTable {
    pub key: Option<Layout>,
    pub value: Layout,
    /// The column that gives the Kafka timestamp, in milliseconds.
    pub timestamp: Option<usize>,
}

/// Of a key or a value.
#[derive(Clone, Debug)]
pub struct Layout {
    pub format: Format,
    /// Each field's name, and its column.
    pub fields: Vec<(String, usize)>,
}

impl Tables {
    /// Names a rule that would leave the source's tombstones invalid, or a column unmasked that it seems to mask.
    pub(crate) fn check_rule(&self, rule: &Rule) -> Result<(), String> {
        if rule.required == Some(true) && self.key_columns.as_ref().is_some_and(|it| it.has_deletes) {
            return Err(format!(
                "the rule `{}` is `required`, which would make the tombstones of an upsert-kafka table invalid",
                rule.name
            ));
        }
        let named = |name: &String| rule.fields.iter().flatten().any(|path| names_field(path, name));
        match self.other_names.iter().find(|[other, own]| named(other) && !named(own)) {
            Some([other, own]) => Err(format!(
                "the rule `{}` names `{other}`, which rules see as `{own}`; add `$.{own}` to its fields",
                rule.name
            )),
            None => Ok(()),
        }
    }
}

impl Plan {
    pub fn key_columns(&self) -> Option<&KeyColumns> {
        self.tables.as_ref()?.key_columns.as_ref()
    }
}

//! The options that say where a table lies in Kafka, whether it is read or written.

use std::collections::BTreeSet;

use culvert_crds::{self as crds, Format, Kafka};

use super::options::{Given, Options};
use super::syntax::{ColumnKind, Table};
use super::{Outcome, Type, ensure, refuse};
use crate::expr::Form;

const FORMATS: [(&str, Format); 5] = [
    ("json", Format::Json),
    ("csv", Format::Csv),
    ("raw", Format::Text),
    ("avro-confluent", Format::Avro),
    ("protobuf", Format::Protobuf),
];

pub(super) struct Connector {
    pub topic: Given,
    pub is_upsert: bool,
    pub key: Option<Encoding>,
    pub value: Encoding,
    /// What is left.
    pub options: Options,
}

/// Of a key or a value.
#[derive(Clone)]
pub(super) struct Encoding {
    pub given: Given,
    pub format: Format,
    pub csv: Option<crds::Csv>,
    pub form: Form,
    pub fields: Vec<Field>,
}

#[derive(Clone)]
pub(super) struct Field {
    /// In the record.
    pub name: String,
    /// Its index among the table's.
    pub column: usize,
    pub of: Type,
}

impl Connector {
    pub fn of(table: &Table, kafka: &Kafka) -> Outcome<Connector> {
        let (mut options, at) = (table.options.clone(), table.name.span.start);
        let is_upsert = options.need("connector", at)?.one_of(&[("kafka", false), ("upsert-kafka", true)])?;
        options.take("topic-pattern").iter().try_for_each(|it| {
            it.refuse("is not supported; list the topics in 'topic', with `;` between them")
        })?;
        let topic = options.need("topic", at)?;
        if let Some(servers) = options.take("properties.bootstrap.servers") {
            let own = BTreeSet::from_iter(kafka.bootstrap_servers.iter().map(|it| it.to_lowercase()));
            let is_same = own == servers.list().map(str::to_lowercase).collect();
            servers.ensure(
                is_same,
                "must name the same brokers as spec.kafka.bootstrapServers, or be left out",
            )?;
        }
        match (is_upsert, table.primary_key.first()) {
            (true, None) => {
                return refuse(at, "an upsert-kafka table needs a PRIMARY KEY (...) NOT ENFORCED");
            }
            (false, Some(key)) => {
                return refuse(key.span.start, "a PRIMARY KEY needs 'connector' = 'upsert-kafka'");
            }
            _ => {}
        }
        let physical = table.columns.iter().enumerate().filter_map(|(column, it)| {
            let ColumnKind::Physical(of) = &it.kind else { return None };
            Some(Field { name: it.name.value.clone(), column, of: of.clone() })
        });
        let mut fields = Vec::from_iter(physical);
        let key_format =
            if is_upsert { Some(options.need("key.format", at)?) } else { options.take("key.format") };
        let key = key_format.map(|given| key(table, given, &mut fields, &mut options)).transpose()?;
        ensure(!fields.is_empty(), at, "the table has no column that lies in a record's value")?;
        let given = options.take("value.format").map_or_else(|| options.need("format", at), Ok)?;
        options.take("format").iter().try_for_each(|it| it.refuse("has no use beside 'value.format'"))?;
        Ok(Connector { topic, is_upsert, key, value: Encoding::of(given, fields, &mut options)?, options })
    }
}

/// Takes those out of `fields` that the value does not have.
fn key(table: &Table, given: Given, fields: &mut Vec<Field>, options: &mut Options) -> Outcome<Encoding> {
    let names = match table.primary_key.is_empty() {
        true => {
            let list = options.need("key.fields", given.at)?;
            list.list().map(|name| (list.at, name.to_owned())).collect()
        }
        false => Vec::from_iter(table.primary_key.iter().map(|name| (name.span.start, name.value.clone()))),
    };
    let prefix = options.take("key.fields-prefix");
    let include =
        options.take("value.fields-include").map(|it| it.one_of(&[("ALL", true), ("EXCEPT_KEY", false)]));
    let is_in_value = include.transpose()?.unwrap_or(true);
    prefix
        .iter()
        .try_for_each(|it| it.ensure(!is_in_value, "needs 'value.fields-include' = 'EXCEPT_KEY'"))?;
    let mut own = Vec::<Field>::new();
    for (at, name) in names {
        let Some(field) =
            fields.iter().find(|it| it.name == name && own.iter().all(|other| other.column != it.column))
        else {
            return refuse(at, format!("the key names `{name}` twice, or that is no column of the record"));
        };
        let Some(name) = name.strip_prefix(prefix.as_ref().map_or("", |it| &it.value)) else {
            return refuse(at, format!("`{name}` does not start with 'key.fields-prefix'"));
        };
        own.push(Field { name: name.to_owned(), ..field.clone() });
    }
    given.ensure(!own.is_empty(), "needs a column in 'key.fields'")?;
    fields.retain(|field| is_in_value || own.iter().all(|it| it.column != field.column));
    given.ensure(given.one_of(&FORMATS)? != Format::Protobuf, "cannot be 'protobuf'")?;
    Encoding::of(given, own, options)
}

impl Encoding {
    fn of(given: Given, fields: Vec<Field>, options: &mut Options) -> Outcome<Encoding> {
        let mut it = Encoding { format: given.one_of(&FORMATS)?, given, csv: None, form: Form::Sql, fields };
        match it.format {
            Format::Json => {
                let standard = it.option("timestamp-format.standard", options);
                it.form = standard
                    .map_or(Ok(Form::Sql), |it| it.one_of(&[("SQL", Form::Sql), ("ISO-8601", Form::Iso)]))?;
                options.allow(&it.name_of("fail-on-missing-field"), "false");
                options.allow(&it.name_of("encode.decimal-as-plain-number"), "true");
            }
            Format::Csv => {
                let delimiter = it.option("field-delimiter", options);
                let columns = Some(it.fields.iter().map(|field| field.name.clone()).collect());
                it.csv = Some(crds::Csv {
                    columns,
                    delimiter: delimiter.as_ref().map(|it| it.value.clone()),
                    encoding: None,
                });
                delimiter.iter().try_for_each(|given| {
                    given
                        .checked(crate::format(Some(it.format), it.csv.clone().unwrap_or_default()))
                        .map(drop)
                })?;
                it.given.ensure(
                    !it.fields.iter().any(|it| it.of.is_nested()),
                    "= 'csv' cannot have an ARRAY, a MAP or a ROW",
                )?;
            }
            Format::Text => {
                it.given.ensure(
                    matches!(&it.fields[..], [Field { of: Type::String, .. }]),
                    "= 'raw' needs exactly one column, of the type STRING",
                )?;
                it.fields[0].name = culvert_masking::TEXT_FIELD.to_owned();
            }
            Format::Avro | Format::Protobuf => it.form = Form::Schema,
        }
        options.allow(&it.name_of("ignore-parse-errors"), "false");
        Ok(it)
    }

    /// Of one of its format's options.
    pub fn name_of(&self, option: &str) -> String {
        format!(
            "{}{}.{option}",
            self.given.key.trim_end_matches("format"),
            self.given.value.trim().to_lowercase()
        )
    }

    /// One of a value is taken with `value.` or without.
    pub fn option(&self, option: &str, options: &mut Options) -> Option<Given> {
        let name = self.name_of(option);
        let other = name.strip_prefix("value.").map_or(format!("value.{name}"), str::to_owned);
        options.take(&name).or_else(|| options.take(&other))
    }

    pub fn masking_format(&self) -> Outcome<culvert_masking::Format> {
        self.given.checked(crate::format(Some(self.format), self.csv.clone().unwrap_or_default()))
    }
}

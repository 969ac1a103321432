//! Where a table's Avro and Protobuf schemas come from.

use culvert_crds::{Format, SchemaRegistry, SecretRef};
use culvert_masking::schema::Kind;
use serde_json::{Value, json};
use sqlparser::tokenizer::Location;

use super::connector::{Connector, Encoding};
use super::options::{Given, Options};
use super::{Outcome, Type, ensure};
use crate::check::{formats, names};
use crate::expr::Fields;
use crate::rules::Source;
use crate::{Descriptors, SinkSchema};

/// The one that Flink gives a table's record.
const RECORD_NAME: &str = "org.apache.flink.avro.generated.record";

fn reference(given: &Given, text: &str) -> Outcome<SecretRef> {
    let parts =
        text.split_once('/').map(|(name, key)| SecretRef { name: name.to_owned(), key: key.to_owned() });
    // The value is not quoted, as it may be the password itself.
    parts
        .filter(|it| names::secret(it).is_ok())
        .map_or_else(|| given.refuse("must name an object and one of its keys, as NAME/KEY"), Ok)
}

pub(super) fn registry(
    Connector { key, value, options, .. }: &mut Connector,
) -> Outcome<Option<SchemaRegistry>> {
    let mut urls = Vec::new();
    for encoding in key.iter().chain([&*value]) {
        match encoding.format {
            Format::Avro => {
                let given = encoding
                    .option("url", options)
                    .or_else(|| encoding.option("schema-registry.url", options));
                urls.push(
                    given.map_or_else(|| options.need(&encoding.name_of("url"), encoding.given.at), Ok)?,
                );
            }
            Format::Protobuf => urls.extend(options.take("culvert.registry.url")),
            _ => {}
        }
    }
    let Some(url) = urls.first() else { return Ok(None) };
    urls.iter().try_for_each(|other| {
        other.ensure(other.value == url.value, "names a second registry, and a job has one")
    })?;
    let username = options.take("culvert.registry.username").map(|it| it.value);
    let mut secret = |name| {
        options
            .take(&format!("culvert.registry.{name}-secret"))
            .map(|it| reference(&it, &it.value))
            .transpose()
    };
    let registry = SchemaRegistry {
        url: url.value.clone(),
        username,
        ca: secret("ca")?,
        password: secret("password")?,
        token: secret("token")?,
    };
    let named = |problem: crate::Problem| crate::Problem::new("", problem);
    url.checked(formats::registry(&registry).map_err(named)).map(|()| Some(registry))
}

/// The login may stand on either table.
pub(super) fn shared(
    read: Option<SchemaRegistry>,
    written: Option<SchemaRegistry>,
    at: Location,
) -> Outcome<Option<SchemaRegistry>> {
    let (Some(first), Some(second)) = (&read, &written) else { return Ok(read.or(written)) };
    let is_bare = |it: &SchemaRegistry| [&it.ca, &it.password, &it.token].iter().all(|it| it.is_none());
    let agree = first == second || first.url == second.url && (is_bare(first) || is_bare(second));
    ensure(agree, at, "the two tables name different schema registries or logins, and a job has one")?;
    Ok(if is_bare(first) { written } else { read })
}

/// Of a source that is Protobuf, and has no registry.
pub(super) fn descriptors(value: &Encoding, options: &mut Options) -> Outcome<Descriptors> {
    let Some(set) = options.take("culvert.descriptor-set") else {
        return value.given.refuse("= 'protobuf' needs 'culvert.descriptor-set' and 'culvert.message', or 'culvert.registry.url'; Culvert loads no Java class");
    };
    let source = match set.value.split_once('/').map(|(kind, rest)| (kind.to_lowercase(), rest)) {
        Some((kind, rest)) if kind == "configmap" => Source::ConfigMap(reference(&set, rest)?),
        Some((kind, rest)) if kind == "secret" => Source::Secret(reference(&set, rest)?),
        _ => return set.refuse("must be configmap/NAME/KEY or secret/NAME/KEY"),
    };
    Ok(Descriptors { source, messages: [Some(options.need("culvert.message", set.at)?.value), None] })
}

/// `is_required` tells of each of the table's columns whether it is NOT NULL.
pub(super) fn of_sink(
    encoding: &Encoding,
    is_required: &[bool],
    options: &mut Options,
) -> Outcome<Option<SinkSchema>> {
    let (kind, given) = match encoding.format {
        Format::Avro => (Kind::Avro, encoding.option("schema", options)),
        Format::Protobuf => (Kind::Protobuf, Some(options.need("culvert.schema", encoding.given.at)?)),
        _ => return Ok(None),
    };
    let derived = || {
        record(RECORD_NAME, encoding.fields.iter().map(|it| (&it.name, &it.of, is_required[it.column])))
            .to_string()
    };
    let text = given.as_ref().map_or_else(derived, |it| it.value.clone());
    let fields =
        Fields::Only { names: encoding.fields.iter().map(|it| it.name.clone()).collect(), flat: false };
    given.as_ref().unwrap_or(&encoding.given).checked(formats::sink_schema("", kind, text, &fields)).map(Some)
}

fn record<'a>(name: &str, fields: impl Iterator<Item = (&'a String, &'a Type, bool)>) -> Value {
    let field = |(field, of, is_required): (&String, _, _)| match avro(&format!("{name}_{field}"), of) {
        schema if is_required => json!({"name": field, "type": schema}),
        schema => json!({"name": field, "type": ["null", schema], "default": null}),
    };
    json!({"type": "record", "name": name, "fields": Vec::from_iter(fields.map(field))})
}

fn avro(name: &str, of: &Type) -> Value {
    match of {
        Type::Null | Type::Boolean | Type::Float | Type::Double | Type::String => {
            json!(of.to_string().to_lowercase())
        }
        Type::Int(bits) => json!(if *bits == 64 { "long" } else { "int" }),
        Type::Decimal(precision, scale) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Timestamp(_) | Type::Instant(_) => json!({"type": "long", "logicalType": "timestamp-millis"}),
        Type::Array(item) => json!({"type": "array", "items": ["null", avro(name, item)]}),
        Type::Map(item) => json!({"type": "map", "values": ["null", avro(name, item)]}),
        Type::Row(fields) => record(name, fields.iter().map(|(name, of)| (name, of, false))),
    }
}

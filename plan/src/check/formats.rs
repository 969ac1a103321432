//! Checks formats, and where their schemas come from.

use culvert_crds::{self as crds, SchemaRegistry};
use culvert_masking::Format;
use culvert_masking::csv::Csv;
use culvert_masking::schema::{Codec, Kind, Schema, Texts};

use super::services::endpoint;
use super::{Flow, names, steps::Made};
use crate::expr::Fields;
use crate::problem::{Problem, ensure};
use crate::rules::Source;
use crate::{Descriptors, Plan, Schemas, SinkSchema};

const LONGEST_SCHEMA: usize = 64 << 10;

pub fn format(format: Option<crds::Format>, csv: crds::Csv) -> Result<Format, Problem> {
    Ok(match format {
        None | Some(crds::Format::Json) => Format::Json,
        Some(crds::Format::Text) => Format::Text,
        Some(crds::Format::Avro) => Format::Typed(Kind::Avro),
        Some(crds::Format::Protobuf) => Format::Typed(Kind::Protobuf),
        Some(crds::Format::Csv) => {
            ensure(csv.columns.as_ref().is_none_or(|it| !it.is_empty()), "columns", "must not be empty")?;
            let csv =
                Csv::new(csv.delimiter.as_deref(), csv.encoding.as_deref(), csv.columns.unwrap_or_default());
            Format::Csv(csv.map_err(|(field, problem)| Problem::new(field, problem))?.into())
        }
    })
}

/// Of its values, and of its keys.
pub(super) fn of_source(Flow { source, sql, .. }: &Flow) -> Result<[Format; 2], Problem> {
    ensure(
        source.csv.is_none() || source.format == Some(crds::Format::Csv),
        "source.csv",
        "has no use without `format: Csv`",
    )?;
    let values =
        format(source.format, source.csv.clone().unwrap_or_default()).map_err(|it| it.under("source.csv"))?;
    ensure(source.key_format != Some(crds::Format::Csv), "source.keyFormat", "cannot be `Csv`; use `Text`")?;
    let keys = format(source.key_format.or(source.format), Default::default())?;
    let is_framed = source.schema_registry.is_some() && sql.is_none();
    let formats = [values, if let Format::Csv(_) = keys { Format::Text } else { keys }];
    Ok(formats
        .map(|format| if format == Format::Json && is_framed { Format::Typed(Kind::Json) } else { format }))
}

pub(crate) fn inline_schema(field: &str, kind: Kind, text: &str) -> Result<Codec, Problem> {
    ensure(text.len() <= LONGEST_SCHEMA, field, format!("is longer than {} KiB", LONGEST_SCHEMA >> 10))?;
    let schema = Schema::parse(kind, Texts { own: text, references: &[] });
    let schema =
        schema.map_err(|problem| Problem::new(field, format!("is no {kind:?} schema: {problem}")))?;
    schema.codec(&[0]).map_err(|_| Problem::new(field, "has no message"))
}

/// `plan` has all else.
pub(super) fn schemas(flow: &Flow, plan: &Plan, made: &Made) -> Result<Schemas, Problem> {
    let (source, own) = (&flow.source, plan.format_at(plan.stateless.len()));
    let wanted = flow.sink.format.map(|it| format(Some(it), Default::default())).transpose()?;
    let is_own =
        wanted.as_ref().is_none_or(|it| it == own || matches!((it, own), (Format::Csv(_), Format::Csv(_))));
    let (writes_json, sink) = (
        wanted == Some(Format::Json) && matches!(own, Format::Typed(_)),
        sink_schemas(&flow.sink, wanted.as_ref().unwrap_or(own), made)?,
    );
    if sink[0].is_some() {
        ensure(
            matches!(own, Format::Json | Format::Typed(_)),
            "sink.schema",
            "needs records with fields; add a `select`",
        )?;
    } else if let Some(Format::Typed(_)) = wanted {
        ensure(is_own, "sink.schema", "is needed, as these records have no schema of that format")?;
    } else {
        ensure(
            is_own || writes_json,
            "sink.format",
            "the steps do not leave records in that format; a `select` makes JSON",
        )?;
    }

    let read = [if let Format::Typed(kind) = plan.format { Some(kind) } else { None }, plan.key_kind()];
    let descriptors = source.descriptor_set.as_ref().map(|set| descriptors(set, read)).transpose();
    let descriptors = descriptors.map_err(|it| it.under("source.descriptorSet"))?;
    let reads_registry = read.iter().flatten().any(|kind| *kind != Kind::Protobuf || descriptors.is_none());
    let others = "is needed to read Avro, or Protobuf without a descriptorSet";
    ensure(
        source.schema_registry.is_some() == reads_registry,
        "source.schemaRegistry",
        if reads_registry { others } else { "has no use, as nothing is read with it" },
    )?;
    match (&flow.sink.schema_registry, sink.iter().flatten().next()) {
        (Some(_), schema) => ensure(
            schema.is_some() && !reads_registry,
            "sink.schemaRegistry",
            "has no use without a schema, or beside that of the source",
        )?,
        (None, Some(schema)) => ensure(
            reads_registry || schema.kind == Kind::Protobuf,
            "sink.schemaRegistry",
            "is needed to write Avro",
        )?,
        (None, None) => {}
    }
    source
        .schema_registry
        .iter()
        .try_for_each(|it| registry(it).map_err(|it| it.under("source.schemaRegistry")))?;
    flow.sink
        .schema_registry
        .iter()
        .try_for_each(|it| registry(it).map_err(|it| it.under("sink.schemaRegistry")))?;
    Ok(Schemas {
        registry: source.schema_registry.clone().or(flow.sink.schema_registry.clone()),
        descriptors,
        writes_json,
        sink,
    })
}

fn sink_schemas(sink: &crds::Sink, format: &Format, made: &Made) -> Result<[Option<SinkSchema>; 2], Problem> {
    let read = |field, text: &Option<String>, fields: Option<&Fields>| {
        let Some(text) = text.clone() else { return Ok(None) };
        let Format::Typed(kind @ (Kind::Avro | Kind::Protobuf)) = *format else {
            return Err(Problem::new(field, "needs sink.format `Avro` or `Protobuf`"));
        };
        let fields = fields
            .ok_or(Problem::new(field, "has no use, as the keys are not those of an aggregate's results"))?;
        sink_schema(field, kind, text, fields).map(Some)
    };
    Ok([
        read("sink.schema", &sink.schema, Some(&made.fields))?,
        read("sink.keySchema", &sink.key_schema, made.key_fields.as_ref())?,
    ])
}

/// For records with these `fields`.
pub(crate) fn sink_schema(
    field: &str,
    kind: Kind,
    text: String,
    fields: &Fields,
) -> Result<SinkSchema, Problem> {
    let codec = inline_schema(field, kind, &text)?;
    if let (Fields::Only { names, .. }, declared) = (fields, codec.fields()) {
        if let Some(name) = names.iter().find(|name| declared.iter().all(|(it, _)| it != name)) {
            return Err(Problem::new(field, format!("has no field `{name}`, which the records have")));
        } else if let Some((name, _)) =
            declared.iter().find(|(name, is_needed)| *is_needed && !names.contains(*name))
        {
            return Err(Problem::new(field, format!("needs the field `{name}`, which the records lack")));
        }
    }
    Ok(SinkSchema { kind, text, codec })
}

fn descriptors(set: &crds::DescriptorSet, read: [Option<Kind>; 2]) -> Result<Descriptors, Problem> {
    let source = Source::one_of(&set.secret, &set.config_map)
        .ok_or(Problem::new("", "set exactly one of `secret` and `configMap`"))?;
    names::secret(source.reference())?;
    ensure(read[0] == Some(Kind::Protobuf), "", "has no use without `format: Protobuf`")?;
    let message = "goes together with `recordKey: Mask` on Protobuf keys";
    ensure(set.key_message.is_some() == (read[1] == Some(Kind::Protobuf)), "keyMessage", message)?;
    Ok(Descriptors { source, messages: [Some(set.message.clone()), set.key_message.clone()] })
}

pub(crate) fn registry(
    SchemaRegistry { url, ca, username, password, token }: &SchemaRegistry,
) -> Result<(), Problem> {
    endpoint("url", Some(url))?;
    ensure(username.is_some() == password.is_some(), "username", "goes together with `password`")?;
    ensure(password.is_none() || token.is_none(), "token", "has no use beside `password`")?;
    let is_safe = url.starts_with("https://") || [ca, password, token].iter().all(|it| it.is_none());
    ensure(is_safe, "url", "must be https:// for a login or a `ca`")
}

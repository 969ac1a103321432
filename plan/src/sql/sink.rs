//! The table that is written.

use std::collections::BTreeSet;

use culvert_crds::{self as crds, Kafka, SchemaRegistry};
use indexmap::IndexMap;

use super::connector::{Connector, Encoding};
use super::lower::{Role, Val};
use super::relation::{Changes, Relation};
use super::settings::Settings;
use super::syntax::{ColumnKind, Insert, Table};
use super::{Outcome, Type, columns, ensure, refuse, schemas};
use crate::{Layout, SinkSchema, SinkTable};

pub(super) struct Sink {
    pub spec: crds::Sink,
    pub table: SinkTable,
    pub registry: Option<SchemaRegistry>,
    pub schemas: [Option<SinkSchema>; 2],
    pub remarks: Vec<String>,
}

/// Adds the step that makes its columns.
pub(super) fn write(
    table: &Table,
    insert: &Insert,
    rows: &mut Relation,
    (settings, kafka): (&Settings, &Kafka),
) -> Outcome<Sink> {
    let at = insert.table.span.start;
    rows.need_first_rows().and_then(|()| rows.need_no_window())?;
    let mut connector = Connector::of(table, kafka)?;
    let registry = schemas::registry(&mut connector)?;
    let Connector { topic, is_upsert, key, value, mut options } = connector;
    let vals = assign(table, insert, rows, settings)?;
    if let Changes::Totals { keys } | Changes::Upserts { keys } = rows.changes {
        let message = "these rows replace each other, so the table needs 'connector' = 'upsert-kafka' and a PRIMARY KEY";
        ensure(is_upsert, at, message)?;
        let roles = Vec::from_iter(key.iter().flat_map(|it| &it.fields).map(|it| vals[it.column].role));
        let found = BTreeSet::from_iter(
            roles.iter().filter_map(|role| if let Role::Key(number) = role { Some(number) } else { None }),
        );
        let is_same =
            found.len() == keys && roles.iter().all(|role| matches!(role, Role::Key(_) | Role::Constant));
        ensure(
            is_same,
            at,
            "the PRIMARY KEY must get the columns of the GROUP BY, or of the PRIMARY KEY that is read, all and unchanged",
        )?;
    }

    let mut fields = IndexMap::new();
    let mut layout = |encoding: &Encoding, is_key: bool| {
        let mut layout = Layout { format: encoding.masking_format()?, fields: Vec::new() };
        for field in &encoding.fields {
            let (column, mut text) =
                (&table.columns[field.column], vals[field.column].written(encoding.form));
            if column.is_required {
                text = format!("sql_required({text})");
            }
            if !is_key && matches!(rows.changes, Changes::Upserts { .. }) {
                text = format!("if(sql_is_deleted(), NULL, {text})");
            }
            layout.fields.push((field.name.clone(), add(&mut fields, &column.name.value, text)));
        }
        Outcome::Ok(layout)
    };
    let (value_layout, key_layout) =
        (layout(&value, false)?, key.as_ref().map(|key| layout(key, true)).transpose()?);
    let mut timestamp = None;
    for (column, val) in table.columns.iter().zip(&vals) {
        if let ColumnKind::Metadata { key, is_virtual: false, .. } = &column.kind {
            let message =
                format!("the metadata '{key}' cannot be written, or not twice; declare the column VIRTUAL");
            ensure(key == "timestamp" && timestamp.is_none(), column.name.span.start, message)?;
            let instant = val
                .clone()
                .cast(&Type::Instant(3), &settings.zone)
                .map_err(|it| it.or_at(column.name.span.start))?;
            timestamp =
                Some(add(&mut fields, &column.name.value, format!("unix_millis({})", instant.read())));
        }
    }
    rows.push(at, crds::Step { select: Some(crds::Select { fields }), ..Default::default() })?;

    let is_required = Vec::from_iter(table.columns.iter().map(|it| it.is_required));
    let key_schema =
        key.as_ref().map(|key| schemas::of_sink(key, &is_required, &mut options)).transpose()?.flatten();
    let schemas = [schemas::of_sink(&value, &is_required, &mut options)?, key_schema];
    let commit_interval =
        options.take("culvert.commit-interval").map(|it| it.duration(["10ms", "5m"])).transpose()?;
    options.allow("sink.delivery-guarantee", "exactly-once");
    for (encoding, part) in
        key.iter().zip(["key"]).chain([(&value, "value")]).filter(|(it, _)| it.format == crds::Format::Avro)
    {
        options.allow(&encoding.name_of("subject"), &format!("{}-{part}", topic.value.trim()));
    }
    options.finish("on a table that is written")?;
    Ok(Sink {
        spec: crds::Sink { topic: topic.topic()?, commit_interval, ..Default::default() },
        table: SinkTable { key: key_layout, value: value_layout, timestamp },
        registry,
        schemas,
        remarks: columns::check_for_reading(table, &value, settings)?,
    })
}

/// Gives its index. A column that the key spells in another way than the value stands twice.
fn add(fields: &mut IndexMap<String, String>, name: &str, text: String) -> usize {
    match fields.get(name) {
        Some(other) if *other != text => add(fields, &format!("{name} of the key"), text),
        _ => fields.insert_full(name.to_owned(), text).0,
    }
}

/// The value of each of the table's columns, in its type.
fn assign(table: &Table, insert: &Insert, rows: &Relation, settings: &Settings) -> Outcome<Vec<Val>> {
    let at = insert.table.span.start;
    let type_of = |index: usize| match &table.columns[index].kind {
        ColumnKind::Physical(of) | ColumnKind::Metadata { of, is_virtual: false, .. } => Some(of),
        _ => None,
    };
    let mut targets = Vec::from_iter(
        (0..table.columns.len()).filter(|index| insert.columns.is_empty() && type_of(*index).is_some()),
    );
    for name in &insert.columns {
        match table
            .columns
            .iter()
            .position(|it| it.name == *name)
            .filter(|it| type_of(*it).is_some() && !targets.contains(it))
        {
            Some(index) => targets.push(index),
            None => {
                return refuse(
                    name.span.start,
                    format!("`{name}` is named twice, or is no column that can be written"),
                );
            }
        }
    }
    ensure(
        targets.len() == rows.columns.len(),
        at,
        format!("the query has {} columns, and `{}` takes {}", rows.columns.len(), table.name, targets.len()),
    )?;
    let val = |index: usize| {
        let (column, of) = (&table.columns[index], type_of(index).unwrap_or(&Type::Null));
        let Some(given) = targets.iter().position(|it| *it == index).map(|number| &rows.columns[number])
        else {
            ensure(
                !column.is_required || *of == Type::Null,
                at,
                format!("`{}` is NOT NULL, and gets no value", column.name),
            )?;
            return Ok(Val::null(of));
        };
        let message = format!(
            "`{}` is {of}, and cannot take `{}`, which is {}; add a CAST",
            column.name, given.name, given.val.of
        );
        ensure(of.takes(&given.val.of), at, message)?;
        let val = given.val.clone().cast(of, &settings.zone).and_then(|val| settings.spend(val));
        Ok(Val { role: given.val.role, ..val.map_err(|it| it.or_at(at))? })
    };
    (0..table.columns.len()).map(val).collect()
}

//! Compiles Flink SQL to a source, steps and a sink.
//!
//! Columns are not made until the last step: each is the text of an expression over the record as it
//! stands. So a view costs nothing, and the shape of state names the source's own fields. That shape is
//! stored, so the text that a query gets must not change between releases.

mod columns;
mod connector;
mod group;
mod lower;
mod options;
mod query;
mod relation;
mod schemas;
mod settings;
mod sink;
mod source;
mod syntax;
mod types;
mod window;

use culvert_crds::Kafka;
use sqlparser::tokenizer::Location;

pub(crate) use types::Type;

use crate::check::{Flow, FromSql};
use crate::{Problem, Tables};
use query::Catalog;
use settings::Settings;

#[derive(Debug)]
pub(crate) struct Refusal {
    /// Line 0 until it is known.
    at: Location,
    message: String,
}

type Outcome<T> = Result<T, Refusal>;

fn place(at: Location) -> String {
    format!("line {}, column {}", at.line, at.column)
}

fn refuse<T>(at: Location, message: impl ToString) -> Outcome<T> {
    Err(Refusal { at, message: message.to_string() })
}

fn ensure(holds: bool, at: Location, message: impl ToString) -> Outcome<()> {
    if holds { Ok(()) } else { refuse(at, message) }
}

impl Refusal {
    /// Unless it has a place already.
    fn or_at(self, at: Location) -> Refusal {
        Refusal { at: if self.at.line == 0 { at } else { self.at }, ..self }
    }
}

impl<T: Into<String>> From<T> for Refusal {
    fn from(message: T) -> Refusal {
        Refusal { at: Location::empty(), message: message.into() }
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}: {}", place(self.at), self.message)
    }
}

/// Of a `field` in the step that comes from `place`.
pub(crate) fn place_of(place: &str, field: &str) -> String {
    field
        .split_once(".select.fields.")
        .map_or(place.to_owned(), |(_, column)| format!("{place}, for `{column}`"))
}

/// A problem with the step that comes from `place`.
pub(crate) fn in_words(place: &str, Problem { field, message }: &Problem) -> Problem {
    let length = field.split_once(".window.").and_then(|(_, inner)| inner.rsplit('.').next());
    let length = length.map(|name| format!("the window's {name}: ")).unwrap_or_default();
    Problem::new("sql", format!("{}: {length}{message}", place_of(place, field)))
}

pub(crate) fn compile(text: &str, kafka: &Kafka) -> Outcome<Flow> {
    let script = syntax::read(text)?;
    let settings = Settings::of(script.settings)?;
    let mut catalog = Catalog::new(&settings, kafka);
    script.definitions.iter().try_for_each(|definition| catalog.define(definition))?;
    let insert = &script.insert;
    let mut rows = catalog.query(&insert.query)?;
    let (source, target) = (rows.source.clone(), catalog.table(&insert.table)?);
    let at = insert.table.span.start;
    ensure(target.name != source.name, at, "a job cannot write the table that it reads")?;
    catalog.refuse_others([&source.name, &target.name])?;
    let sink = sink::write(target, insert, &mut rows, (&settings, kafka))?;
    let is_read = source.topics().any(|topic| *topic == sink.spec.topic);
    ensure(!is_read, at, format!("the job names the topic `{}` twice", sink.spec.topic))?;
    settings.check_use(&rows)?;
    let (event_time, time) = source.time(&rows, &settings)?;
    let (places, steps) = rows.steps.into_iter().map(|(at, step)| (place(at), step)).unzip();
    Ok(Flow {
        source: culvert_crds::Source { event_time, ..source.spec.clone() },
        steps,
        sink: culvert_crds::Sink { dead_letter_topic: source.dead_letter_topic.clone(), ..sink.spec },
        sql: Some(FromSql {
            places,
            time,
            schemas: crate::Schemas {
                registry: schemas::shared(source.registry.clone(), sink.registry, at)?,
                descriptors: source.descriptors.clone(),
                writes_json: false,
                sink: sink.schemas,
            },
            tables: Tables {
                key_columns: source.key_columns.clone(),
                keeps_keys: source.keeps_keys,
                other_names: source.other_names.clone(),
                sink: sink.table,
                remarks: [source.remarks.clone(), sink.remarks].concat(),
            },
        }),
    })
}

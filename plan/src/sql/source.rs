//! The table that is read.

use culvert_crds::{self as crds, Format, Kafka, RecordKey, SchemaRegistry, TimeFormat};
use sqlparser::ast::Ident;

use super::columns::{Watermark, columns, key_columns, other_names, watermark};
use super::connector::Connector;
use super::options::{Given, Options};
use super::relation::{Changes, Clock, Relation};
use super::settings::Settings;
use super::syntax::Table;
use super::{Outcome, Refusal, Type, place, refuse, schemas};
use crate::expr::{self, Fields, Scope, TimeAccess};
use crate::{ComputedTime, Descriptors, KeyColumns, duration};

pub(super) struct Source {
    pub name: Ident,
    pub spec: crds::Source,
    pub registry: Option<SchemaRegistry>,
    pub descriptors: Option<Descriptors>,
    pub key_columns: Option<KeyColumns>,
    pub keeps_keys: bool,
    pub other_names: Vec<[String; 2]>,
    pub dead_letter_topic: Option<String>,
    pub late: Option<(Given, crds::Late)>,
    pub idle_timeout: Option<Given>,
    pub remarks: Vec<String>,
    watermark: Option<Watermark>,
    max_future: Option<Given>,
}

pub(super) fn read(table: &Table, settings: &Settings, kafka: &Kafka) -> Outcome<Relation> {
    let mut connector = Connector::of(table, kafka)?;
    let registry = schemas::registry(&mut connector)?;
    let Connector { topic, is_upsert, key, value, mut options } = connector;
    // Where the value has the key's columns too, Flink takes them from there.
    let key = key.filter(|key| is_upsert || value.fields.iter().all(|it| it.column != key.fields[0].column));
    let mut columns = columns(table, (key.as_ref(), &value), is_upsert, settings)?;
    let topics = topic
        .list()
        .map(|name| Given { value: name.to_owned(), ..topic.clone() }.topic())
        .collect::<Outcome<Vec<_>>>()?;
    topic.ensure(!topics.is_empty(), "is empty")?;
    let (mask, keeps_keys) = mask(&mut options)?;
    let needs_descriptors = value.format == Format::Protobuf && registry.is_none();
    let (start_from, remarks) = start(&mut options)?;
    let (dead_letters, late) = (options.take("culvert.dead-letter-topic"), late(&mut options)?);
    let source = Source {
        name: table.name.clone(),
        spec: crds::Source {
            topics,
            format: Some(value.format),
            csv: value.csv.clone(),
            start_from,
            ..Default::default()
        },
        descriptors: needs_descriptors.then(|| schemas::descriptors(&value, &mut options)).transpose()?,
        registry,
        key_columns: key.as_ref().map(|key| key_columns(table, key, is_upsert)).transpose()?,
        keeps_keys,
        other_names: other_names(table, key.as_ref(), &value),
        dead_letter_topic: dead_letters.as_ref().map(Given::topic).transpose()?,
        late,
        idle_timeout: options.take("scan.watermark.idle-timeout"),
        remarks,
        watermark: table
            .watermark
            .as_ref()
            .map(|(name, expr)| watermark(name, expr, &mut columns))
            .transpose()?,
        max_future: options.take("culvert.max-future"),
    };
    options.allow("scan.watermark.emit.strategy", "on-event");
    options.allow("properties.isolation.level", "read_committed");
    options.finish("on a table that is read")?;
    let mut named = std::collections::BTreeSet::new();
    let twice = source.topics().find(|it| !named.insert(*it));
    twice.iter().try_for_each(|name| refuse(topic.at, format!("the job names the topic `{name}` twice")))?;
    Ok(Relation {
        source: source.into(),
        steps: mask
            .into_iter()
            .map(|(given, mask)| (given.at, crds::Step { mask: Some(mask), ..Default::default() }))
            .collect(),
        columns,
        changes: key
            .filter(|_| is_upsert)
            .map_or(Changes::Appends, |key| Changes::Upserts { keys: key.fields.len() }),
        clock: None,
        window: None,
        numbered: None,
    })
}

/// Also whether records keep their keys. As in Flink, by default they do not.
fn mask(options: &mut Options) -> Outcome<(Option<(Given, crds::Mask)>, bool)> {
    let (rules, key) = (options.take("culvert.mask"), options.take("culvert.record-key"));
    let choices = [("keep", RecordKey::Keep), ("drop", RecordKey::Drop), ("token", RecordKey::Token)];
    let record_key = key.as_ref().map_or(Ok(RecordKey::Drop), |it| it.one_of(&choices))?;
    key.iter().try_for_each(|it| {
        it.ensure(
            rules.is_some() || record_key != RecordKey::Token,
            "= 'token' needs 'culvert.mask', whose first rule has the tokenKey",
        )
    })?;
    let mask = rules.map(|given| {
        let rules = given.list().map(str::to_owned).collect();
        (given, crds::Mask { rules, record_key, key_rules: None, keep_headers: None })
    });
    Ok((mask, record_key != RecordKey::Drop))
}

fn late(options: &mut Options) -> Outcome<Option<(Given, crds::Late)>> {
    Ok(match (options.take("culvert.late"), options.take("culvert.late-topic")) {
        (Some(_), Some(topic)) => return topic.refuse("has no use beside 'culvert.late'"),
        (Some(given), None) => given
            .one_of(&[("drop", ())])
            .map(|()| Some((given, crds::Late { topic: None, drop: Some(crds::Empty {}) })))?,
        (None, Some(given)) => {
            given.topic().map(|topic| Some((given, crds::Late { topic: Some(topic), drop: None })))?
        }
        (None, None) => None,
    })
}

/// As `source.startFrom`, and with a remark on a group that the mode overrules.
fn start(options: &mut Options) -> Outcome<(Option<String>, Vec<String>)> {
    let (group, mode) = (options.take("properties.group.id"), options.take("scan.startup.mode"));
    let modes = [
        ("group-offsets", "group"),
        ("earliest-offset", "Earliest"),
        ("latest-offset", "Latest"),
        ("timestamp", "time"),
    ];
    let start =
        match (mode.as_ref().map(|it| Ok::<_, Refusal>((it, it.one_of(&modes)?))).transpose()?, &group) {
            (None, None) => None,
            (None | Some((_, "group")), Some(group)) => {
                group.ensure(
                    !group.value.trim().is_empty() && !group.value.contains(char::is_control),
                    "must name a group",
                )?;
                return Ok((Some(format!("group:{}", group.value)), Vec::new()));
            }
            (Some((mode, "group")), None) => {
                return mode.refuse("= 'group-offsets' needs 'properties.group.id'");
            }
            (Some((mode, "time")), _) => {
                let given = options.need("scan.startup.timestamp-millis", mode.at)?;
                let time = given
                    .value
                    .trim()
                    .parse()
                    .ok()
                    .and_then(|millis| jiff::Timestamp::from_millisecond(millis).ok());
                Some(time.map_or_else(|| given.refuse("must be milliseconds since 1970"), Ok)?.to_string())
            }
            (Some((_, word)), _) => Some(word.to_owned()),
        };
    let remark = "'scan.startup.mode' overrules 'properties.group.id', and offsets are committed to the job's own group";
    Ok((start, group.iter().map(|it| format!("{}: {remark}", place(it.at))).collect()))
}

impl Source {
    /// All that the table names.
    pub fn topics(&self) -> impl Iterator<Item = &String> {
        self.spec
            .topics
            .iter()
            .chain(&self.dead_letter_topic)
            .chain(self.late.iter().flat_map(|(_, late)| &late.topic))
    }

    /// The time that `rows`, which are all of the query, go by.
    pub fn time(
        &self,
        rows: &Relation,
        settings: &Settings,
    ) -> Outcome<(Option<crds::EventTime>, Option<ComputedTime>)> {
        self.late
            .iter()
            .try_for_each(|(given, _)| given.ensure(rows.has_window(), "has no use without a window"))?;
        let watermark = self.watermark.as_ref().filter(|_| rows.clock == Some(Clock::Event));
        self.max_future.iter().try_for_each(|it| {
            it.ensure(watermark.is_some(), "has no use, as the query does not use the WATERMARK")
        })?;
        let Some(Watermark { name, val, delay_millis }) = watermark else {
            return Ok((
                rows.clock
                    .map(|_| crds::EventTime { clock: Some(crds::Clock::Processing), ..Default::default() }),
                None,
            ));
        };
        // As in Flink, no partition is idle unless the SQL says when.
        let idle_after = self
            .idle_timeout
            .as_ref()
            .or(settings.idle_timeout.as_ref())
            .map_or(Ok(duration::LONGEST.to_owned()), |it| it.limit("1s"))?;
        let event_time = crds::EventTime {
            clock: Some(crds::Clock::KafkaTimestamp),
            out_of_order: Some(format!("{delay_millis}ms")),
            idle_after: rows.has_timed_state().then_some(idle_after),
            ..Default::default()
        };
        let mut scope = Scope::new(&Fields::Any, TimeAccess::Nothing, TimeFormat::UnixMillis);
        scope.in_sql = Some(place(name.span.start));
        let expr =
            scope.value("", &val.read()).or_else(|problem| refuse(name.span.start, problem.message))?;
        let max_future = self
            .max_future
            .as_ref()
            .map(|it| it.duration(["0s", duration::LONGEST]).and_then(|_| it.millis()));
        let ahead = settings.zone.offsets.iter().copied().filter(|_| matches!(val.of, Type::Timestamp(_)));
        let time = ComputedTime {
            name: expr::Column::named(&name.value),
            expr,
            columns: scope.columns,
            max_future_millis: max_future.transpose()?.unwrap_or(60_000),
            ahead_millis: ahead.fold(0, i64::max),
        };
        Ok((Some(event_time), Some(time)))
    }
}

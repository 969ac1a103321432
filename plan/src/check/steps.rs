//! Checks `spec.steps`, each against what the steps before it leave.

use std::collections::BTreeSet;

use culvert_crds::{self as crds, RecordKey, TimeFormat};
use culvert_masking::{Format, TEXT_FIELD};

use super::{Flow, names, stateful, time};
use crate::expr::{Fields, Scope, TimeAccess};
use crate::plan::first_name;
use crate::problem::{Problem, count, ensure};
use crate::rules::RULES_HEADER;
use crate::{Compute, ComputeKind, EventTime, Explode, Lookup, Query, Stateful, Step, TimeSource, duration};

/// Each has two Kafka clients and a thread in every worker.
const MOST_STATEFUL: usize = 8;
const ONE_KIND: &str =
    "set exactly one of `mask`, `filter`, `select`, `explode`, `lookup`, `deduplicate` and `aggregate`";

/// See [`crate::Plan`].
pub(super) struct Checked {
    pub stateless: Vec<Vec<Step>>,
    pub stateful: Vec<Stateful>,
    pub time: Option<EventTime>,
    pub made: Made,
}

/// What reaches the sink.
pub(super) struct Made {
    pub fields: Fields,
    /// Of an aggregate's keys.
    pub key_fields: Option<Fields>,
}

/// The steps so far, and what their records are like.
struct Chain {
    stateless: Vec<Vec<Step>>,
    stateful: Vec<Stateful>,
    fields: Fields,
    time: TimeAccess,
    unit: TimeFormat,
    uses_time: bool,
    /// `None` once keys are dropped, or are tokens.
    key_format: Option<Format>,
    key_fields: Option<Fields>,
    masks_source_keys: bool,
    lookups: usize,
}

pub(super) fn check(flow: &Flow, format: &Format, key_format: Format) -> Result<Checked, Problem> {
    ensure(!flow.steps.is_empty(), "steps", "a job needs at least one step")?;
    let has_key_columns = flow.sql.as_ref().is_some_and(|sql| sql.tables.key_columns.is_some());
    let source_fields = match format {
        _ if has_key_columns => Fields::Any,
        Format::Text => Fields::Only { names: [TEXT_FIELD.to_owned()].into(), flat: true },
        Format::Csv(csv) if !csv.columns.is_empty() => {
            Fields::Only { names: csv.columns.iter().cloned().collect(), flat: true }
        }
        Format::Csv(_) | Format::Json | Format::Typed(_) => Fields::Any,
    };
    let given = flow.source.event_time.as_ref();
    let mut chain = Chain {
        stateless: vec![Vec::new()],
        stateful: Vec::new(),
        fields: source_fields.clone(),
        time: if given.is_some() { TimeAccess::WithWatermark } else { TimeAccess::Nothing },
        unit: given.and_then(|time| time.format).unwrap_or(TimeFormat::UnixMillis),
        uses_time: false,
        key_format: Some(key_format),
        key_fields: None,
        masks_source_keys: false,
        lookups: 0,
    };
    for (index, step) in flow.steps.iter().enumerate() {
        let place = flow.sql.as_ref().map(|sql| sql.places[index].as_str());
        chain.add(step, &format!("steps[{index}]"), place).map_err(|problem| match place {
            Some(place) => crate::sql::in_words(place, &problem),
            None => problem,
        })?;
    }
    let Chain { mut stateless, stateful, uses_time, fields, key_fields, masks_source_keys, .. } = chain;
    ensure(
        flow.source.key_format.is_none() || masks_source_keys,
        "source.keyFormat",
        "has no use without `recordKey: Mask`",
    )?;
    check_headers(&stateless, &stateful)?;
    stateless.iter_mut().enumerate().for_each(|(stage, steps)| narrow_explodes(steps, stateful.get(stage)));

    let needs_time = uses_time || stateful.iter().any(|step| step.reach_millis().is_some());
    let example = "a window needs it, as in `{field: ts, format: UnixMillis}`";
    ensure(
        given.is_some() || stateful.iter().all(|step| step.window().is_none()),
        "source.eventTime",
        example,
    )?;
    let users = "has no use without a window, `deduplicate`, `CURRENT_WATERMARK()` or `EVENT_TIME()`";
    ensure(needs_time || given.is_none() || flow.sql.is_some(), "source.eventTime", users)?;
    let by_default = crds::EventTime { clock: Some(crds::Clock::KafkaTimestamp), ..Default::default() };
    let time = needs_time.then(|| time::check(given.unwrap_or(&by_default), &source_fields, &stateful));
    let mut time = time.transpose().map_err(|problem| problem.under("source.eventTime"))?;
    if let Some((time, computed)) = time.as_mut().zip(flow.sql.as_ref().and_then(|sql| sql.time.clone())) {
        time.source = TimeSource::Computed(computed.into());
    }
    Ok(Checked { made: Made { fields, key_fields }, stateless, stateful, time })
}

impl Chain {
    /// A step from SQL has a `place` in it.
    fn add(&mut self, step: &crds::Step, here: &str, place: Option<&str>) -> Result<(), Problem> {
        let crds::Step { mask, filter, select, explode, lookup, deduplicate, aggregate } = step;
        let kinds = [
            mask.is_some(),
            filter.is_some(),
            select.is_some(),
            explode.is_some(),
            lookup.is_some(),
            deduplicate.is_some(),
            aggregate.is_some(),
        ];
        ensure(kinds.iter().filter(|is_set| **is_set).count() == 1, here, ONE_KIND)?;
        let fields = self.fields.clone();
        let mut scope = Scope::new(&fields, self.time, self.unit);
        scope.in_sql = place.map(str::to_owned);
        let stateless = if let Some(step) = mask {
            let message = "a late topic before a `mask` would get its records unmasked; mask first";
            ensure(self.stateful.iter().all(|earlier| earlier.late_topic().is_none()), here, message)?;
            Some(self::mask(step).map_err(|problem| problem.under(format!("{here}.mask")))?)
        } else if let Some(kind) = self.compute(step, here, &mut scope)? {
            Some(Step::Compute(Compute { columns: scope.columns.clone(), kind }))
        } else {
            self.add_stateful(step, here, &mut scope)?;
            None
        };
        self.stateless[self.stateful.len()].extend(stateless);
        self.uses_time |= scope.uses_time;
        mask.iter().try_for_each(|mask| self.add_key(mask).map_err(|it| it.under(format!("{here}.mask"))))
    }

    fn add_key(&mut self, step: &crds::Mask) -> Result<(), Problem> {
        match (step.record_key, &step.key_rules) {
            (RecordKey::Keep, None) => {}
            (RecordKey::Drop | RecordKey::Token, None) => (self.key_format, self.key_fields) = (None, None),
            (RecordKey::Mask, Some(rules)) => {
                let format = self
                    .key_format
                    .clone()
                    .ok_or(Problem::new("recordKey", "an earlier `mask` has left no key to mask"))?;
                let own = crds::Mask {
                    rules: rules.clone(),
                    record_key: RecordKey::Keep,
                    key_rules: None,
                    ..step.clone()
                };
                mask(&own).map_err(|it| Problem::new("keyRules", it.message))?;
                self.masks_source_keys |= self.key_fields.is_none();
                self.stateless[self.stateful.len()].push(Step::MaskKey(own, format));
            }
            _ => return Err(Problem::new("keyRules", "goes together with `recordKey: Mask`")),
        }
        Ok(())
    }

    fn lookup(&mut self, step: &crds::Lookup, here: &str, scope: &mut Scope) -> Result<Lookup, Problem> {
        ensure(
            self.stateful.is_empty(),
            here,
            "must come before any `aggregate` or `deduplicate`; to enrich their results, read them with a second job",
        )?;
        let arguments = step
            .arguments
            .iter()
            .flatten()
            .enumerate()
            .map(|(index, text)| scope.value(&format!("{here}.arguments[{index}]"), text));
        let (arguments, number) = (arguments.collect::<Result<Vec<_>, _>>()?, self.lookups);
        self.lookups += 1;
        self.gain(&step.alias);
        let settings = || {
            ensure(!step.alias.is_empty(), "as", "must not be empty")?;
            Ok(Lookup {
                number,
                query: Query::check(&step.database, &step.query, arguments.len())?,
                arguments,
                alias: step.alias.clone(),
                timeout: duration::setting(
                    "timeout",
                    step.timeout.as_deref().unwrap_or("5s"),
                    ["10ms", "5m"],
                )?,
                cache_for: duration::setting(
                    "cacheFor",
                    step.cache_for.as_deref().unwrap_or("1m"),
                    ["0s", "30d"],
                )?,
                connections: count("connections", step.connections.unwrap_or(8), 1..=100)?,
            })
        };
        settings().map_err(|problem: Problem| problem.under(here))
    }

    fn gain(&mut self, field: &str) {
        if let Fields::Only { names, flat } = &mut self.fields {
            (*flat, _) = (*flat && self.lookups == 0, names.insert(field.to_owned()));
        }
    }

    fn compute(
        &mut self,
        step: &crds::Step,
        here: &str,
        scope: &mut Scope,
    ) -> Result<Option<ComputeKind>, Problem> {
        Ok(Some(if let Some(filter) = &step.filter {
            ComputeKind::Filter(scope.condition(&format!("{here}.filter.where"), &filter.condition)?)
        } else if let Some(crds::Select { fields }) = &step.select {
            let here = format!("{here}.select.fields");
            ensure(!fields.is_empty(), &here, "name at least one field")?;
            self.fields = Fields::Only { names: fields.keys().cloned().collect(), flat: false };
            let field = |(name, text): (&String, &String)| {
                Ok((name.clone(), scope.value(&format!("{here}.{name}"), text)?))
            };
            ComputeKind::Select(fields.iter().map(field).collect::<Result<_, Problem>>()?)
        } else if let Some(crds::Explode { values, alias }) = &step.explode {
            ensure(!alias.is_empty(), &format!("{here}.explode.as"), "must not be empty")?;
            let values = scope.array(&format!("{here}.explode.values"), values)?;
            self.gain(alias);
            ComputeKind::Explode(Explode { values, alias: alias.clone(), needed: None })
        } else if let Some(lookup) = &step.lookup {
            ComputeKind::Lookup(self.lookup(lookup, &format!("{here}.lookup"), scope)?.into())
        } else {
            return Ok(None);
        }))
    }

    fn add_stateful(&mut self, step: &crds::Step, here: &str, scope: &mut Scope) -> Result<(), Problem> {
        let runs_on = self.stateful.last().is_some_and(|last| last.reach_millis().is_none());
        let message =
            "no stateful step can follow running totals, whose rows replace each other; give them a window";
        ensure(!runs_on, here, message)?;
        ensure(
            self.stateful.len() < MOST_STATEFUL,
            here,
            format!("a job may have at most {MOST_STATEFUL} stateful steps"),
        )?;
        let (name, kind) = match (&step.deduplicate, &step.aggregate) {
            (Some(step), _) => {
                (&step.name, stateful::deduplicate(step, &format!("{here}.deduplicate"), scope)?)
            }
            (_, Some(step)) => {
                let (kind, names) = stateful::aggregate(step, &format!("{here}.aggregate"), scope)?;
                let of_key = names.iter().filter(|name| !step.compute.contains_key(*name)).cloned().collect();
                (self.key_format, self.key_fields) =
                    (Some(Format::Json), Some(Fields::Only { names: of_key, flat: true }));
                self.fields = Fields::Only { names, flat: true };
                self.time = if step.window.is_some() { TimeAccess::TimeOnly } else { TimeAccess::Nothing };
                (&step.name, kind)
            }
            _ => return Err(Problem::new(here, ONE_KIND)),
        };
        ensure(
            self.stateful.iter().all(|other| other.name != *name),
            here,
            format!("another step is named `{name}`"),
        )?;
        self.stateful.push(Stateful { name: name.clone(), columns: scope.columns.clone(), kind });
        self.stateless.push(Vec::new());
        Ok(())
    }
}

fn mask(mask: &crds::Mask) -> Result<Step, Problem> {
    ensure(!mask.rules.is_empty(), "rules", "name at least one MaskingRule")?;
    mask.rules.iter().try_for_each(|name| names::object("rules", name))?;
    for (index, name) in mask.keep_headers.iter().flatten().enumerate() {
        let plain = !name.is_empty() && !name.contains(['*', '\0']) && name != RULES_HEADER;
        ensure(
            plain,
            &format!("keepHeaders[{index}]"),
            format!("must be a header's exact name, and not {RULES_HEADER}"),
        )?;
    }
    Ok(Step::Mask(mask.clone()))
}

/// Past an aggregate, only its late records still have headers.
fn check_headers(stateless: &[Vec<Step>], stateful: &[Stateful]) -> Result<(), Problem> {
    let keeps = stateless
        .iter()
        .flatten()
        .any(|step| matches!(step, Step::Mask(mask) if mask.keep_headers.is_some()));
    let lost = stateful.iter().find_map(Stateful::aggregate).is_some_and(|first| first.late_topic.is_none());
    ensure(!keeps || !lost, "steps", "`keepHeaders` has no use, as an aggregate's results have none")
}

/// Tells each `explode` which fields are read after it, unless whole records are.
fn narrow_explodes(steps: &mut [Step], next: Option<&Stateful>) {
    let names = |columns: &[_]| columns.iter().map(first_name).map(str::to_owned).collect::<BTreeSet<_>>();
    let folds = next.filter(|next| next.aggregate().is_some() && next.late_topic().is_none());
    let mut needed = folds.map(|next| names(&next.columns));
    for step in steps.iter_mut().rev() {
        let Step::Compute(Compute { columns, kind }) = step else {
            needed = None;
            continue;
        };
        match kind {
            ComputeKind::Filter(_) | ComputeKind::Lookup(_) => {}
            ComputeKind::Select(_) => needed = Some(BTreeSet::new()),
            ComputeKind::Explode(explode) => explode.needed = needed.clone(),
        }
        needed.iter_mut().for_each(|needed| needed.extend(names(columns)));
    }
}

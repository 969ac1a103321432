//! From a query to its steps, one clause after another.

use culvert_crds::{self as crds, Kafka};
use sqlparser::ast::{BinaryOperator, Expr, Ident, Spanned};
use sqlparser::tokenizer::Location;

use super::lower::{Lowering, Role, field_name, has_aggregate, operands};
use super::relation::{Changes, Clock, Column, Relation, rename};
use super::settings::Settings;
use super::syntax::{Definition, From, Item, Query, Select, Table, Unnest, View};
use super::{Outcome, ensure, group, refuse, source, window};

const MOST_NAMES: usize = 100;
const MOST_COLUMNS: usize = 1000;

pub(super) struct Catalog<'a> {
    settings: &'a Settings,
    kafka: &'a Kafka,
    /// The last with a name counts.
    names: Vec<(&'a Ident, Named<'a>)>,
}

enum Named<'a> {
    Table(&'a Table),
    View(Box<Relation>),
}

impl<'a> Catalog<'a> {
    pub fn new(settings: &'a Settings, kafka: &'a Kafka) -> Catalog<'a> {
        Catalog { settings, kafka, names: Vec::new() }
    }

    pub fn define(&mut self, definition: &'a Definition) -> Outcome<()> {
        let name = match definition {
            Definition::Table(table) => &table.name,
            Definition::View(view) => &view.name,
        };
        ensure(self.find(name).is_err(), name.span.start, format!("`{name}` is defined twice"))?;
        match definition {
            Definition::Table(table) => self.add(name, Named::Table(table)),
            Definition::View(view) => self.view(view),
        }
    }

    fn view(&mut self, View { name, columns, query }: &'a View) -> Outcome<()> {
        let mut rows = self.query(query)?;
        rows.rename(Some(name), columns)?;
        self.add(name, Named::View(rows.into()))
    }

    fn add(&mut self, name: &'a Ident, named: Named<'a>) -> Outcome<()> {
        self.names.push((name, named));
        ensure(
            self.names.len() <= MOST_NAMES,
            name.span.start,
            format!("there may be at most {MOST_NAMES} tables and views"),
        )
    }

    fn find(&self, name: &Ident) -> Outcome<&Named<'a>> {
        let found = self.names.iter().rfind(|(known, _)| known.value == name.value);
        found.map_or_else(
            || refuse(name.span.start, format!("no table or view `{name}` is defined before this")),
            |it| Ok(&it.1),
        )
    }

    pub fn table(&self, name: &Ident) -> Outcome<&'a Table> {
        match self.find(name)? {
            Named::Table(table) => Ok(table),
            Named::View(_) => refuse(name.span.start, format!("`{name}` is a view, which cannot be written")),
        }
    }

    /// Their options would have no effect.
    pub fn refuse_others(&self, used: [&Ident; 2]) -> Outcome<()> {
        let mut others =
            self.names.iter().filter(|(name, it)| matches!(it, Named::Table(_)) && !used.contains(name));
        others.try_for_each(|(name, _)| {
            refuse(
                name.span.start,
                format!("the INSERT neither reads nor writes the table `{name}`; remove it"),
            )
        })
    }

    pub fn query(&mut self, query: &'a Query) -> Outcome<Relation> {
        let outer = self.names.len();
        query.with.iter().try_for_each(|view| self.view(view))?;
        let rows = self.select(&query.select)?;
        self.names.truncate(outer);
        Ok(rows)
    }

    fn from(&mut self, from: &'a From) -> Outcome<Relation> {
        match from {
            From::Query(query) => self.query(query),
            From::Name(name) => match self.find(name)? {
                Named::Table(table) => source::read(table, self.settings, self.kafka),
                Named::View(rows) => {
                    let bytes = rows
                        .columns
                        .iter()
                        .map(|it| it.val.text.len() + it.val.of.size(0).unwrap_or(0))
                        .sum();
                    self.settings
                        .spend_bytes(bytes)
                        .map(|()| (**rows).clone())
                        .map_err(|it| it.or_at(name.span.start))
                }
            },
            From::Window(call) => {
                let mut rows = self.from(&call.input)?;
                window::apply(call, &mut rows, self.settings).map(|()| rows)
            }
        }
    }

    fn select(&mut self, select: &'a Select) -> Outcome<Relation> {
        let (mut rows, at) = (self.from(&select.from)?, select.at);
        if select.alias.name.is_some() {
            rows.rename(select.alias.name.as_ref(), &select.alias.columns)?;
        }
        select
            .unnests
            .iter()
            .try_for_each(|it| self.unnest(it, &mut rows).map_err(|refusal| refusal.or_at(it.at)))?;
        if let Some((at, condition)) = &select.filter {
            self.filter(condition, *at, &mut rows).map_err(|it| it.or_at(*at))?;
        }
        self.project(select, &mut rows).map_err(|it| it.or_at(at))?;
        if select.is_distinct {
            let grouping = group::by(rows.columns.iter().map(|it| it.val.clone()).collect(), &rows, at)?;
            for Column { val, .. } in &mut rows.columns {
                *val = grouping
                    .find(val)
                    .map_or_else(|| refuse(at, "DISTINCT is not supported on these columns"), Ok)?;
            }
            group::aggregate(grouping, &mut rows, at)?;
        }
        let steps = serde_json::json!(Vec::from_iter(rows.steps.iter().map(|(_, step)| step))).to_string();
        self.settings.spend_bytes(steps.len()).map_err(|it| it.or_at(at))?;
        Ok(rows)
    }

    fn unnest(&self, unnest: &Unnest, rows: &mut Relation) -> Outcome<()> {
        rows.need_appends("UNNEST", unnest.at)?;
        let mut lowering = Lowering::new(&rows.columns, self.settings);
        let (values, reads_watermark) = (lowering.value(&unnest.values)?, lowering.reads_watermark);
        let earlier = rows.steps.iter().filter(|(_, step)| step.explode.is_some()).count();
        let alias = field_name("unnest", &format!("{earlier} {}", values.text));
        let (mut array, mut columns) = values.elements(&alias)?;
        if unnest.keeps_empty {
            array = format!("if(cardinality({array}) > 0, {array}, sql_array(NULL))");
        }
        rename(&mut columns, unnest.alias.name.as_ref(), &unnest.alias.columns)?;
        for column in columns {
            rows.columns.push(Column { val: self.settings.spend(column.val)?, ..column });
        }
        watermark(reads_watermark, rows, unnest.at)?;
        rows.push(
            unnest.at,
            crds::Step { explode: Some(crds::Explode { values: array, alias }), ..Default::default() },
        )
    }

    fn filter(&self, condition: &Expr, at: Location, rows: &mut Relation) -> Outcome<()> {
        if let Changes::Upserts { .. } = rows.changes {
            rows.need_appends("WHERE", at)?;
        }
        let mut lowering = Lowering::new(&rows.columns, self.settings);
        let (first_rows, rest): (Vec<_>, Vec<_>) = operands(condition, &BinaryOperator::And)
            .into_iter()
            .partition(|it| rows.numbered.is_some() && is_first_row(it, &mut lowering));
        let rest = rest.into_iter().map(|it| lowering.condition(it)).collect::<Outcome<Vec<_>>>()?;
        watermark(lowering.reads_watermark, rows, at)?;
        if !first_rows.is_empty() {
            rows.numbered = None;
            rows.columns
                .iter_mut()
                .filter(|it| it.val.role == Role::RowNumber)
                .for_each(|it| it.val.role = Role::Constant);
        }
        if rest.is_empty() { Ok(()) } else { push_filter(rest.join(" AND "), at, rows) }
    }

    fn project(&self, select: &Select, rows: &mut Relation) -> Outcome<()> {
        let exprs = select
            .items
            .iter()
            .filter_map(|item| if let Item::One(expr, _) = item { Some(&**expr) } else { None });
        let is_grouped =
            select.group_by.is_some() || select.having.is_some() || exprs.clone().any(has_aggregate);
        let (at, keys) = select.group_by.as_ref().map_or((select.at, &[][..]), |(at, keys)| (*at, keys));
        let inputs = rows.columns.clone();
        let mut lowering = Lowering::new(&inputs, self.settings);
        if is_grouped {
            let keys = keys.iter().flat_map(|key| {
                if let Expr::Tuple(keys) = key { &keys[..] } else { std::slice::from_ref(key) }
            });
            let keys = keys.map(|key| lowering.item(key));
            lowering.grouping = Some(group::by(keys.collect::<Outcome<_>>()?, rows, at)?);
        }
        let mut columns = Vec::new();
        for item in &select.items {
            match item {
                Item::All(table) => columns.extend(lowering.all(table.as_ref())?),
                Item::One(expr, alias) => {
                    let val = match group::numbering(expr).filter(|_| !is_grouped) {
                        Some(over) => group::deduplicate(over, expr.span().start, rows, self.settings)?,
                        None => lowering.item(expr)?,
                    };
                    let name = alias.as_ref().map(|it| it.value.clone()).or(name_of(expr));
                    columns.push(Column {
                        table: None,
                        name: name.unwrap_or(format!("EXPR${}", columns.len())),
                        val,
                    });
                }
            }
            ensure(
                columns.len() <= MOST_COLUMNS,
                select.at,
                format!("a query may have at most {MOST_COLUMNS} columns"),
            )?;
        }
        let having = select
            .having
            .as_ref()
            .map(|(at, it)| Outcome::Ok((*at, lowering.condition(it).map_err(|it| it.or_at(*at))?)))
            .transpose()?;
        watermark(lowering.reads_watermark, rows, at)?;
        rows.columns = columns;
        lowering.grouping.into_iter().try_for_each(|grouping| group::aggregate(grouping, rows, at))?;
        having.into_iter().try_for_each(|(at, condition)| push_filter(condition, at, rows))
    }
}

fn watermark(is_read: bool, rows: &mut Relation, at: Location) -> Outcome<()> {
    if is_read { rows.go_by(Clock::Event, at) } else { Ok(()) }
}

fn push_filter(condition: String, at: Location, rows: &mut Relation) -> Outcome<()> {
    rows.push(at, crds::Step { filter: Some(crds::Filter { condition }), ..Default::default() })
}

fn name_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::CompoundIdentifier(names) => names.last().map(|it| it.value.clone()),
        _ => None,
    }
}

fn is_first_row(condition: &Expr, lowering: &mut Lowering) -> bool {
    use BinaryOperator::{Eq, Lt, LtEq};
    let Expr::BinaryOp { left, op, right } = condition else { return false };
    let mut is_number = |expr| lowering.item(expr).is_ok_and(|val| val.role == Role::RowNumber);
    matches!((op, right.to_string().as_str()), (Eq | LtEq, "1") | (Lt, "2")) && is_number(left)
        || *op == Eq && left.to_string() == "1" && is_number(right)
}

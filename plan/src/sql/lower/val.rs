//! A typed value, as the text of the expression that gives it, and the casts between types.

use crate::expr::Form;
use crate::sql::relation::{Clock, Column};
use crate::sql::settings::Zone;
use crate::sql::types::quoted;
use crate::sql::{Outcome, Type};

#[derive(Clone)]
pub(in crate::sql) struct Val {
    pub text: String,
    pub of: Type,
    /// While `text` gives JSON that has yet to be held to the type.
    pub form: Option<Form>,
    pub role: Role,
}

/// It is lost by any operator.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::sql) enum Role {
    Plain,
    Constant,
    /// A time attribute.
    Time(Clock),
    /// One of the columns that a window function adds, by number. It has no value before they are grouped.
    Bound(usize),
    RowNumber,
    /// A column of the key by which rows replace each other, by number.
    Key(usize),
}

/// Of a field that a step makes. The shapes of later steps have it, so it follows what the field is `made_of`, and no alias.
pub(in crate::sql) fn field_name(label: &str, made_of: &str) -> String {
    format!("{label}#{}", crate::digest_of_bytes(made_of.as_bytes()))
}

pub(super) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn conform(text: &str, of: &Type, from: Form, to: Form) -> String {
    format!("sql_conform({text}, {}, '{from:?}', '{to:?}')", literal(&of.to_string()))
}

impl Zone {
    /// What its clocks read at an instant.
    pub fn local(&self, instant: &str) -> String {
        self.name
            .as_ref()
            .map_or(instant.to_owned(), |name| format!("sql_local({instant}, {})", literal(name)))
    }

    pub(super) fn instant(&self, local: &str) -> String {
        self.name.as_ref().map_or(local.to_owned(), |name| format!("sql_instant({local}, {})", literal(name)))
    }
}

impl Val {
    pub fn new(text: String, of: Type) -> Val {
        Val { text, of, form: None, role: Role::Plain }
    }

    pub fn null(of: &Type) -> Val {
        Val::new("NULL".to_owned(), of.clone())
    }

    /// A field of the record.
    pub fn stored(name: &str, of: Type, form: Form) -> Val {
        let is_as_it_stands = form == Form::Own && matches!(of, Type::String | Type::Boolean | Type::Int(_));
        Val { form: (!is_as_it_stands).then_some(form), ..Val::new(quoted(name), of) }
    }

    /// Held to `of`: rounded, or refused if it is too large.
    pub(super) fn held(text: &str, of: Type) -> Val {
        Val::new(conform(text, &of, Form::Own, Form::Own), of)
    }

    pub(super) fn held_or_null(text: &str, of: Type) -> Val {
        Val::new(format!("sql_conform_or_null({text}, {}, 'Own', 'Own')", literal(&of.to_string())), of)
    }

    /// That of a group's key. It starts with the name of its field, if it is one, for those who read a late topic.
    pub fn key_name(&self) -> String {
        let path =
            self.text.strip_prefix('`').and_then(|it| it.split('#').next()).map(|it| it.replace('`', ""));
        field_name(path.as_deref().unwrap_or("key"), &format!("{} {}", self.read(), self.of))
    }

    /// For operators.
    pub fn read(&self) -> String {
        self.form.map_or(self.text.clone(), |form| conform(&self.text, &self.of, form, Form::Own))
    }

    /// For a sink.
    pub fn written(&self, to: Form) -> String {
        let is_as_it_stands = matches!(self.of, Type::String | Type::Boolean);
        if is_as_it_stands { self.read() } else { conform(&self.read(), &self.of, Form::Own, to) }
    }

    /// Only the part that is asked for is held to its type.
    pub(super) fn part(&self, index: &str, of: &Type) -> Val {
        Val {
            form: self.form.or(Some(Form::Own)),
            ..Val::new(format!("sql_at({}, {index})", self.text), of.clone())
        }
    }

    pub(super) fn field(&self, name: &str) -> Outcome<Val> {
        let fields = if let Type::Row(fields) = &self.of { &fields[..] } else { &[] };
        let (index, (_, of)) = fields
            .iter()
            .enumerate()
            .find(|(_, it)| it.0 == name)
            .ok_or(format!("{} has no field `{name}`", self.of))?;
        Ok(match self.form {
            None | Some(Form::Own) => self.part(&(index + 1).to_string(), of),
            // As a path, so that an upgrade can tell which rules reach it.
            Some(form) if self.text.starts_with('`') => {
                Val { form: Some(form), ..Val::new(format!("{}.{}", self.text, quoted(name)), of.clone()) }
            }
            Some(_) => self.part(&literal(name), of),
        })
    }

    /// For `UNNEST`: an array, and the columns of one of its elements when that is the field `alias`.
    pub fn elements(&self, alias: &str) -> Outcome<(String, Vec<Column>)> {
        let element =
            |of: &Type| Val { form: self.form.or(Some(Form::Own)), ..Val::new(quoted(alias), of.clone()) };
        let column = |name: &str, val| Column { table: None, name: name.to_owned(), val };
        Ok(match &self.of {
            Type::Map(item) => {
                let entry = [
                    ("KEY", element(item).part("1", &Type::String)),
                    ("VALUE", element(item).part("2", item)),
                ];
                (format!("sql_entries({})", self.text), entry.map(|(name, val)| column(name, val)).into())
            }
            Type::Array(item) => match &**item {
                Type::Row(fields) => {
                    let columns = fields.iter().map(|(name, _)| Ok(column(name, element(item).field(name)?)));
                    (self.text.clone(), columns.collect::<Outcome<_>>()?)
                }
                _ => (self.text.clone(), vec![column("EXPR$0", element(item))]),
            },
            other => return Err(format!("UNNEST needs an ARRAY or a MAP, and not {other}").into()),
        })
    }

    pub fn cast(self, to: &Type, zone: &Zone) -> Outcome<Val> {
        self.cast_or_null(to, zone, false)
    }

    /// If it `gives_null`, that takes the place of a value that does not fit.
    pub(super) fn cast_or_null(self, to: &Type, zone: &Zone, gives_null: bool) -> Outcome<Val> {
        let hold = |text: &str, of: &Type| if gives_null { Val::held_or_null } else { Val::held }(text, of.clone()).text;
        let text = self.read();
        let text = match (&self.of, to) {
            (from, _) if from == to => return Ok(Val { role: Role::Plain, ..self }),
            (Type::Null, _) => "NULL".to_owned(),
            (Type::Int(from), Type::Int(to)) if from < to => text,
            (Type::Boolean, Type::String) => format!("upper({})", hold(&text, to)),
            (Type::Float | Type::Double, Type::String) => format!("sql_double_text({text})"),
            (Type::Date, Type::String) => format!("date_format({text}, 'yyyy-MM-dd')"),
            (Type::Timestamp(digits), Type::String) => time_text(&text, *digits),
            (Type::Instant(digits), Type::String) => time_text(&zone.local(&text), *digits),
            (Type::Float, _) if to.is_number() => hold(&format!("sql_widen({text})"), to),
            (Type::Boolean, _) if to.is_number() => hold(&format!("CAST({text} AS INT)"), to),
            (Type::Int(_), Type::Boolean) => format!("({text} <> 0)"),
            (Type::String | Type::Date | Type::Timestamp(_), Type::Instant(digits)) => {
                zone.instant(&hold(&text, &Type::Timestamp(*digits)))
            }
            (Type::Instant(_), Type::Date | Type::Timestamp(_)) => hold(&zone.local(&text), to),
            (Type::String, _) if !to.is_nested() => hold(&text, to),
            (from, _)
                if from.is_number() && (to.is_number() || *to == Type::String)
                    || from.is_time() && to.is_time()
                    || to.takes(from) =>
            {
                hold(&text, to)
            }
            (from, _) => return Err(format!("there is no cast from {from} to {to}").into()),
        };
        Ok(Val::new(text, to.clone()))
    }
}

/// With as many digits of a second as its type has.
fn time_text(time: &str, digits: u32) -> String {
    let length = "yyyy-MM-dd HH:mm:ss".len() as u32 + digits + u32::from(digits > 0);
    format!("rpad(date_format({time}, 'yyyy-MM-dd HH:mm:ss.SSS'), {length}, '0')")
}

//! Gives a SQL expression its type, and the text of an expression that has Flink's result.

mod aggregates;
mod functions;
mod operators;
mod times;
mod val;

use culvert_crds::TimeFormat;
use sqlparser::ast::{self, AccessExpr, Expr, Ident, Spanned, Subscript};

pub(super) use aggregates::{Grouping, has_aggregate};
pub(super) use operators::operands;
pub(super) use times::interval_millis;
pub(super) use val::{Role, Val, field_name};

use super::relation::Column;
use super::settings::{Settings, Zone};
use super::{Outcome, Type, ensure};
use crate::expr::{Decimal, Fields, Scope, TimeAccess};
use crate::problem::nearest;
use val::literal;

const DEEPEST: usize = 48;

pub(super) struct Lowering<'a> {
    columns: &'a [Column],
    settings: &'a Settings,
    zone: &'a Zone,
    /// With one, expressions are of its groups.
    pub grouping: Option<Grouping>,
    pub reads_watermark: bool,
    /// Counts what has been met that is not the same for all rows.
    variables: usize,
    depth: usize,
}

impl<'a> Lowering<'a> {
    pub fn new(columns: &'a [Column], settings: &'a Settings) -> Lowering<'a> {
        Lowering {
            columns,
            zone: &settings.zone,
            grouping: None,
            reads_watermark: false,
            variables: 0,
            depth: 0,
            settings,
        }
    }

    /// As an operand.
    pub fn value(&mut self, expr: &Expr) -> Outcome<Val> {
        let val = self.item(expr)?;
        let message = match val.role {
            Role::Bound(_) => {
                "has a value only after GROUP BY window_start, window_end, so in SELECT or HAVING"
            }
            Role::RowNumber => "is a ROW_NUMBER(), which can only be held to `= 1` in a WHERE",
            _ => return Ok(val),
        };
        super::refuse(expr.span().start, format!("`{expr}` {message}"))
    }

    pub fn condition(&mut self, expr: &Expr) -> Outcome<String> {
        match self.value(expr)? {
            val @ Val { of: Type::Boolean | Type::Null, .. } => Ok(val.read()),
            val => super::refuse(expr.span().start, format!("`{expr}` is {}, and not true or false", val.of)),
        }
    }

    /// As a column, which may pass on one that has no value yet.
    pub fn item(&mut self, expr: &Expr) -> Outcome<Val> {
        let before = self.variables;
        self.depth += 1;
        let outcome = match self.of_group(expr) {
            _ if self.depth > DEEPEST => {
                Err(format!("an expression may be at most {DEEPEST} operators deep").into())
            }
            Some(val) => Ok(val),
            None => self.lower(expr),
        };
        self.depth -= 1;
        let val =
            outcome.and_then(|val| self.settings.spend(val)).map_err(|it| it.or_at(expr.span().start))?;
        Ok(if self.variables == before { Val { role: Role::Constant, ..val } } else { val })
    }

    /// `*`, or that of a table.
    pub fn all(&mut self, table: Option<&Ident>) -> Outcome<Vec<Column>> {
        let own = self
            .columns
            .iter()
            .filter(|it| table.is_none_or(|table| it.table.as_ref() == Some(&table.value)));
        let own = own.map(|it| {
            Ok(Column { table: None, name: it.name.clone(), val: self.settings.spend(self.of_column(it)?)? })
        });
        let own = own.collect::<Outcome<Vec<_>>>()?;
        table.iter().try_for_each(|table| {
            ensure(!own.is_empty(), table.span.start, format!("there is no table `{table}` here"))
        })?;
        Ok(own)
    }

    fn of_column(&mut self, column: &Column) -> Outcome<Val> {
        self.variables += usize::from(column.val.role != Role::Constant);
        let val = self.grouping.as_ref().map_or(Some(column.val.clone()), |it| it.find(&column.val));
        Ok(val.ok_or(format!("`{}` must be in GROUP BY, or inside an aggregate", column.name))?)
    }

    fn lower(&mut self, expr: &Expr) -> Outcome<Val> {
        match expr {
            Expr::Identifier(name) => self.path(std::slice::from_ref(name)),
            Expr::CompoundIdentifier(names) => self.path(names),
            Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Expr::Nested(inner) => self.item(inner),
            Expr::Value(value) => constant(&value.value),
            Expr::BinaryOp { left, op, right } => self.binary(expr, left, op, right),
            Expr::Function(function) => self.function(function),
            _ => self.special(expr),
        }
    }

    fn path(&mut self, names: &[Ident]) -> Outcome<Val> {
        if let Some(name) = names.iter().find(|it| it.quote_style == Some('"')) {
            return super::refuse(
                name.span.start,
                "write a string in single quotes, and a name in backticks",
            );
        }
        let is_table = names.len() > 1
            && self
                .columns
                .iter()
                .any(|it| it.table.as_ref() == Some(&names[0].value) && it.name == names[1].value);
        let (table, names) = names.split_at(usize::from(is_table));
        let (columns, name) = (self.columns, &names[0].value);
        let mut found = columns.iter().filter(|it| {
            it.name == *name && table.iter().all(|table| it.table.as_ref() == Some(&table.value))
        });
        let column = match (found.next(), found.next()) {
            (Some(column), None) => column,
            (Some(_), Some(_)) => {
                return Err(format!("there are two columns `{name}`; put its table's name before it").into());
            }
            (None, _) => {
                let hint = nearest(name, columns.iter().map(|it| it.name.as_str()))
                    .map(|it| format!("; did you mean `{it}`?"));
                return Err(format!("there is no column `{name}`{}", hint.unwrap_or_default()).into());
            }
        };
        names[1..].iter().try_fold(self.of_column(column)?, |row, name| row.field(&name.value))
    }

    fn access(&mut self, root: &Expr, chain: &[AccessExpr]) -> Outcome<Val> {
        let field = |access: &AccessExpr| {
            if let AccessExpr::Dot(Expr::Identifier(name)) = access { Some(name.clone()) } else { None }
        };
        let (mut val, chain) = match root {
            Expr::Identifier(first) => {
                let names = Vec::from_iter([first.clone()].into_iter().chain(chain.iter().map_while(field)));
                (self.path(&names)?, &chain[names.len() - 1..])
            }
            _ => (self.value(root)?, chain),
        };
        for access in chain {
            val = match (field(access), access, &val.of) {
                (Some(name), ..) => val.field(&name.value)?,
                (
                    _,
                    AccessExpr::Subscript(Subscript::Index { index }),
                    Type::Array(item) | Type::Map(item),
                ) => {
                    let (wanted, index) = (
                        if let Type::Map(_) = val.of { Type::String } else { Type::Int(64) },
                        self.value(index)?,
                    );
                    if index.text == "0" || !wanted.takes(&index.of) {
                        return Err("an ARRAY is counted from 1, and a MAP takes a STRING".into());
                    }
                    val.part(&index.read(), item)
                }
                _ => return Err(format!("`{access}` is not supported on {}", val.of).into()),
            };
        }
        Ok(val)
    }

    fn values<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Outcome<Vec<Val>> {
        exprs.into_iter().map(|expr| self.value(expr)).collect()
    }

    /// As they are read in a type that they share, and that type. A time may be written as a string.
    fn unify(&self, vals: &[Val]) -> Outcome<(Vec<String>, Type)> {
        let has_time = vals.iter().any(|val| val.of.is_time());
        let mut types = vals.iter().map(|val| &val.of).filter(|of| !has_time || **of != Type::String);
        let of = types.try_fold(Type::Null, |all, of| {
            all.common(of).ok_or(format!("{all} and {of} do not go together; add a CAST"))
        })?;
        Ok((vals.iter().map(|val| Ok(val.clone().cast(&of, self.zone)?.read())).collect::<Outcome<_>>()?, of))
    }
}

fn constant(value: &ast::Value) -> Outcome<Val> {
    let of = match value {
        ast::Value::Null => Type::Null,
        ast::Value::Boolean(_) => Type::Boolean,
        ast::Value::SingleQuotedString(text) => return Ok(Val::new(literal(text), Type::String)),
        ast::Value::Number(digits, false) => {
            let number = Decimal::parse(digits).map_err(|flaw| format!("{digits} {flaw}"))?;
            match digits.parse::<i64>() {
                Ok(whole) => Type::Int(if i32::try_from(whole).is_ok() { 32 } else { 64 }),
                Err(_) if digits.contains(['e', 'E']) => Type::Double,
                Err(_) => Type::decimal(
                    digits.bytes().take_while(u8::is_ascii_digit).count() as i64,
                    number.scale(),
                ),
            }
        }
        _ => return Err(format!("`{value}` is not supported").into()),
    };
    Ok(Val::new(value.to_string(), of))
}

/// Its literals are tried at once, so that a wrong pattern or zone is refused where it stands.
fn call(name: &str, arguments: &[String], of: Type) -> Outcome<Val> {
    if arguments.iter().any(|it| it.starts_with('\'')) {
        let literals = Vec::from_iter(
            arguments
                .iter()
                .map(|it| if it.starts_with('\'') || it.parse::<i64>().is_ok() { it } else { "x" }),
        );
        probe(&format!("{name}({})", literals.join(", ")))?;
    }
    Ok(Val::new(format!("{name}({})", arguments.join(", ")), of))
}

fn probe(text: &str) -> Outcome<()> {
    let mut scope = Scope::new(&Fields::Any, TimeAccess::Nothing, TimeFormat::UnixMillis);
    scope.in_sql = Some(String::new());
    scope.value("", text).map(drop).map_err(|problem| problem.message.into())
}

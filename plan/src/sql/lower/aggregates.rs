//! Expressions over groups.

use std::ops::ControlFlow;

use indexmap::IndexMap;
use sqlparser::ast::{Expr, visit_expressions};

use super::{Lowering, Role, Val, field_name};
use crate::expr::Form;
use crate::sql::{Outcome, Type};

pub(super) const NAMES: [&str; 5] = ["count", "sum", "avg", "min", "max"];

#[derive(Default)]
pub(in crate::sql) struct Grouping {
    /// By their names in a result.
    pub keys: IndexMap<String, Val>,
    /// The columns of the window that the rows are grouped by.
    pub bounds: [Option<Val>; 3],
    /// The text of each aggregate, by its name in a result.
    pub totals: IndexMap<String, String>,
}

pub(in crate::sql) fn has_aggregate(expr: &Expr) -> bool {
    let is_one = |it: &Expr| matches!(it, Expr::Function(call) if call.over.is_none() && NAMES.contains(&&*call.name.to_string().to_lowercase()));
    visit_expressions(expr, |it| if is_one(it) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        .is_break()
}

impl Grouping {
    /// What a value of the rows is for their group, if all its rows share it.
    pub fn find(&self, val: &Val) -> Option<Val> {
        if let Role::Bound(number) = val.role {
            return self.bounds[number].clone();
        }
        match self.keys.get_full(&val.key_name()) {
            Some((number, name, _)) => {
                Some(Val { role: Role::Key(number), ..Val::stored(name, val.of.clone(), Form::Own) })
            }
            None => (val.role == Role::Constant).then(|| val.clone()),
        }
    }
}

/// Puts a letter before a string, so that one which spells a number or a time is not ordered as that.
pub(super) fn as_word(text: &str) -> String {
    format!("concat('x', {text})")
}

impl Lowering<'_> {
    /// If the rows are grouped by `expr`.
    pub(super) fn of_group(&mut self, expr: &Expr) -> Option<Val> {
        let grouping = self.grouping.take()?;
        let (variables, val) = (self.variables, self.item(expr).ok());
        let found = val.and_then(|val| grouping.find(&val));
        self.variables = variables + usize::from(found.as_ref().is_some_and(|it| it.role != Role::Constant));
        self.grouping = Some(grouping);
        found
    }

    /// `argument` is `None` for `*`.
    pub(super) fn aggregate(
        &mut self,
        name: &str,
        (argument, is_distinct): (Option<&Expr>, bool),
        filter: Option<&Expr>,
    ) -> Outcome<Val> {
        let mut grouping = self
            .grouping
            .take()
            .ok_or(format!("{} cannot stand here, or inside another aggregate", name.to_uppercase()))?;
        let inputs = argument
            .map(|it| self.value(it))
            .transpose()
            .and_then(|val| Ok((val, filter.map(|it| self.condition(it)).transpose()?)));
        let (val, condition) = inputs?;
        // So that `COUNT(1)` has the state of `COUNT(*)`.
        let val = val.filter(|val| name != "count" || is_distinct || val.text.parse::<i64>().is_err());
        let (text, of) = val.map_or(("*".to_owned(), Type::Null), |val| (val.read(), val.of));
        let filter = condition.map(|it| format!(" FILTER (WHERE {it})")).unwrap_or_default();
        let distinct = if is_distinct && name == "count" { "DISTINCT " } else { "" };
        let mut total = |kind: &str, text: &str, of: Type| {
            let text = format!("{kind}({distinct}{text}){filter}");
            let name = field_name(kind, &text);
            grouping.totals.insert(name.clone(), text);
            Val::stored(&name, of, Form::Own)
        };
        let sum_type = if let Type::Decimal(_, scale) = of { Type::Decimal(38, scale) } else { of.clone() };
        let val = match (name, &of) {
            ("sum" | "avg", _) if is_distinct => {
                return Err(format!("{}(DISTINCT ...) is not supported", name.to_uppercase()).into());
            }
            ("count", _) if !(is_distinct && of.is_nested()) => total("count", &text, Type::Int(64)),
            ("min" | "max", Type::String) => {
                Val::new(format!("substring({}, 2)", total(name, &as_word(&text), of).read()), Type::String)
            }
            ("min" | "max", _) if !of.is_nested() => total(name, &text, of),
            ("sum", _) if of.is_number() => total("sum", &text, sum_type),
            ("avg", _) if of.is_number() => {
                let sum_type = if of.is_binary() { Type::Double } else { sum_type };
                let (sum, count) = (total("sum", &text, sum_type), total("count", &text, Type::Int(64)));
                match of {
                    Type::Decimal(_, scale) => Val::new(
                        format!("sql_quotient({}, {}, {})", sum.read(), count.read(), scale.max(6)),
                        Type::Decimal(38, scale.max(6)),
                    ),
                    _ => self.arithmetic("/", &sum, &count)?.cast(&of, self.zone)?,
                }
            }
            _ => return Err(format!("{} cannot take {of}", name.to_uppercase()).into()),
        };
        self.variables += 1;
        self.grouping = Some(grouping);
        Ok(val)
    }
}

//! Operators, and what SQL spells with keywords.

use sqlparser::ast::{self, BinaryOperator, CaseWhen, CastKind, Expr, InTarget, UnaryOperator};

use super::{Lowering, Role, Val, call, constant, probe};
use crate::sql::{Outcome, Type};

/// Of a chain such as `a AND b AND c`, in their order.
pub(in crate::sql) fn operands<'a>(expr: &'a Expr, operator: &BinaryOperator) -> Vec<&'a Expr> {
    let (mut left_to_do, mut found) = (vec![expr], Vec::new());
    while let Some(expr) = left_to_do.pop() {
        match expr {
            Expr::BinaryOp { left, op, right } if op == operator => left_to_do.extend([&**right, left]),
            Expr::Nested(inner) => left_to_do.push(inner),
            _ => found.push(expr),
        }
    }
    found
}

fn truth(text: String) -> Val {
    Val::new(format!("({text})"), Type::Boolean)
}

fn not(negated: bool) -> &'static str {
    if negated { "NOT " } else { "" }
}

impl Lowering<'_> {
    pub(super) fn binary(
        &mut self,
        whole: &Expr,
        left: &Expr,
        op: &BinaryOperator,
        right: &Expr,
    ) -> Outcome<Val> {
        use BinaryOperator::*;
        match (left, op, right) {
            (_, And | Or, _) => {
                let conditions = operands(whole, op).into_iter().map(|it| self.condition(it));
                Ok(truth(conditions.collect::<Outcome<Vec<_>>>()?.join(&format!(" {op} "))))
            }
            (_, StringConcat, _) => {
                self.values(operands(whole, op)).and_then(|vals| self.scalar("concat", &vals))
            }
            (time, Plus | Minus, Expr::Interval(interval)) | (Expr::Interval(interval), Plus, time) => {
                self.moved(time, interval, *op == Minus)
            }
            (_, Plus | Minus | Multiply | Divide | Modulo, _) => {
                let (left, right) = (self.value(left)?, self.value(right)?);
                self.arithmetic(&op.to_string(), &left, &right)
            }
            (_, Eq | NotEq | Lt | LtEq | Gt | GtEq, _) => {
                self.compare(left, &op.to_string(), right).map(truth)
            }
            _ => Err(format!("the operator `{op}` is not supported").into()),
        }
    }

    fn comparable<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Outcome<(Vec<String>, Type)> {
        let mut vals = self.values(exprs)?;
        if vals.iter().any(|val| val.of.is_number()) {
            for val in vals.iter_mut().filter(|val| val.text.starts_with('\'')) {
                let number = ast::Value::Number(val.text.trim_matches('\'').to_owned(), false);
                *val = constant(&number).unwrap_or(val.clone());
            }
        }
        match self.unify(&vals)? {
            (_, of) if of.is_nested() => Err(format!("values of {of} cannot be compared").into()),
            (_, of @ (Type::Decimal(..) | Type::Int(_))) => Ok((vals.iter().map(Val::read).collect(), of)),
            unified => Ok(unified),
        }
    }

    fn compare(&mut self, left: &Expr, operator: &str, right: &Expr) -> Outcome<String> {
        let (texts, of) = self.comparable([left, right])?;
        Ok(match (of, operator) {
            // Otherwise, those that spell numbers would be ordered as numbers.
            (Type::String, "<" | "<=" | ">" | ">=") => {
                format!("sql_compare({}) {operator} 0", texts.join(", "))
            }
            _ => texts.join(&format!(" {operator} ")),
        })
    }

    /// Whole numbers are exact, and never wrap round. Only a cast or the sink holds them to a type.
    pub(super) fn arithmetic(&self, operator: &str, left: &Val, right: &Val) -> Outcome<Val> {
        let of = left.of.common(&right.of).filter(Type::is_number);
        let of = of.ok_or(format!("`{operator}` needs numbers, and not {} and {}", left.of, right.of))?;
        let (a, b) = (left.read(), right.read());
        let (p1, s1, p2, s2) = match (&of, left.of.digits(), right.of.digits()) {
            (Type::Float | Type::Double, ..) => {
                return self.double(operator, &[left.clone(), right.clone()])?.cast(&of, self.zone);
            }
            (Type::Decimal(..), Some((p1, s1)), Some((p2, s2))) => (p1, s1, p2, s2),
            _ if operator == "/" => return Ok(Val::new(format!("sql_div({a}, {b})"), of)),
            _ => return Ok(Val::new(format!("({a} {operator} {b})"), of)),
        };
        let (whole_digits, scale) = match operator {
            "*" => (p1 - s1 + p2 - s2 + 1, s1 + s2),
            "/" => (p1 - s1 + s2, (s1 + p2 + 1).max(6)),
            "%" => ((p1 - s1).min(p2 - s2), s1.max(s2)),
            _ => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
        };
        Ok(match Type::decimal(whole_digits, scale) {
            of @ Type::Decimal(_, kept) if operator == "/" => {
                Val::new(format!("sql_quotient({a}, {b}, {kept})"), of)
            }
            of @ Type::Decimal(_, kept) if kept < scale => Val::held(&format!("{a} {operator} {b}"), of),
            of => Val::new(format!("({a} {operator} {b})"), of),
        })
    }

    pub(super) fn double(&self, operator: &str, vals: &[Val]) -> Outcome<Val> {
        let operands = vals.iter().map(|val| {
            Ok(if val.of == Type::Float {
                val.clone().cast(&Type::Double, self.zone)?.read()
            } else {
                val.read()
            })
        });
        Ok(Val::new(
            format!("sql_double('{operator}', {})", operands.collect::<Outcome<Vec<_>>>()?.join(", ")),
            Type::Double,
        ))
    }

    pub(super) fn special(&mut self, expr: &Expr) -> Outcome<Val> {
        let mut test =
            |inner: &Expr, words: &str| Ok(truth(format!("{} IS {words}", self.condition(inner)?)));
        match expr {
            Expr::IsTrue(inner) => test(inner, "TRUE"),
            Expr::IsNotTrue(inner) => test(inner, "NOT TRUE"),
            Expr::IsFalse(inner) => test(inner, "FALSE"),
            Expr::IsNotFalse(inner) => test(inner, "NOT FALSE"),
            Expr::IsNull(inner) | Expr::IsUnknown(inner) => {
                Ok(truth(format!("{} IS NULL", self.value(inner)?.read())))
            }
            Expr::IsNotNull(inner) | Expr::IsNotUnknown(inner) => {
                Ok(truth(format!("{} IS NOT NULL", self.value(inner)?.read())))
            }
            Expr::IsDistinctFrom(left, right) => self.compare(left, "IS DISTINCT FROM", right).map(truth),
            Expr::IsNotDistinctFrom(left, right) => {
                self.compare(left, "IS NOT DISTINCT FROM", right).map(truth)
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
                Ok(truth(format!("NOT {}", self.condition(expr)?)))
            }
            Expr::UnaryOp { op: op @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
                match self.value(expr)? {
                    val if val.of.is_number() => Ok(Val::new(format!("({op}{})", val.read()), val.of)),
                    val => Err(format!("`{op}` needs a number, and not {}", val.of).into()),
                }
            }
            Expr::Between { expr, negated, low, high } => Ok(truth(format!(
                "{}({} AND {})",
                not(*negated),
                self.compare(expr, ">=", low)?,
                self.compare(expr, "<=", high)?
            ))),
            Expr::In { expr, target: InTarget::List(list), negated, global: false } => {
                let (texts, _) = self.comparable([&**expr].into_iter().chain(list))?;
                Ok(truth(format!("{} {}IN ({})", texts[0], not(*negated), texts[1..].join(", "))))
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                let texts = self.strings([&**expr, pattern].into_iter().chain(escape_char.as_deref()))?;
                let rest = format!("{}LIKE {}", not(*negated), texts[1..].join(" ESCAPE "));
                probe(&format!("x {rest}")).map(|()| truth(format!("{} {rest}", texts[0])))
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Expr::Cast {
                kind: kind @ (CastKind::Cast | CastKind::TryCast),
                expr,
                data_type,
                format: None,
            } => self.cast(expr, &data_type.to_string(), *kind == CastKind::TryCast),
            Expr::Array(array) if array.named && !array.elem.is_empty() => {
                let (texts, of) = self.values(&array.elem).and_then(|vals| self.unify(&vals))?;
                Ok(Val::new(format!("sql_array({})", texts.join(", ")), Type::Array(of.into())))
            }
            Expr::Tuple(fields) => self.values(fields).and_then(|vals| self.scalar("row", &vals)),
            _ => self.keyword_function(expr),
        }
    }

    fn strings<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Outcome<Vec<String>> {
        let text = |val: &Val| {
            if Type::String.takes(&val.of) {
                Ok(val.read())
            } else {
                Err(format!("LIKE needs strings, and not {}", val.of).into())
            }
        };
        self.values(exprs)?.iter().map(text).collect()
    }

    fn case(
        &mut self,
        operand: Option<&Expr>,
        branches: &[CaseWhen],
        otherwise: Option<&Expr>,
    ) -> Outcome<Val> {
        let results = self.values(branches.iter().map(|it| &it.result).chain(otherwise))?;
        let ((results, of), mut text) = (self.unify(&results)?, "CASE".to_owned());
        for (CaseWhen { condition, .. }, result) in branches.iter().zip(&results) {
            let condition = match operand {
                Some(operand) => self.compare(operand, "=", condition)?,
                None => self.condition(condition)?,
            };
            text += &format!(" WHEN {condition} THEN {result}");
        }
        Ok(Val::new(
            format!("{text} ELSE {} END", results.get(branches.len()).map_or("NULL", String::as_str)),
            of,
        ))
    }

    fn cast(&mut self, expr: &Expr, target: &str, gives_null: bool) -> Outcome<Val> {
        let (val, of) = (self.value(expr)?, target.parse()?);
        // No two keys become one.
        let is_key = matches!(
            (val.role, &val.of, &of),
            (Role::Key(_), Type::Int(_) | Type::Date, Type::String | Type::Int(64))
        );
        let val = Val {
            role: if is_key { val.role } else { Role::Plain },
            ..val.cast_or_null(&of, self.zone, gives_null)?
        };
        match target.trim_end_matches(')').split_once('(') {
            Some(("VARCHAR", length)) => call("left", &[val.read(), length.to_owned()], val.of),
            Some(("CHAR", length)) => call("rpad", &[val.read(), length.to_owned()], val.of),
            _ => Ok(val),
        }
    }
}

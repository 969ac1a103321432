//! Calls, and the functions that have nothing to do with times.

use sqlparser::ast::{self, CeilFloorKind, DateTimeField, Expr, TrimWhereField};

use super::aggregates::{self, as_word};
use super::val::literal;
use super::{Lowering, Val, call};
use crate::expr::arguments;
use crate::problem::nearest;
use crate::sql::{Outcome, Type};

const INT: Type = Type::Int(32);
/// Those that expressions have as they are. `s` is a string and `i` a whole number. Capitals may be left out.
const PLAIN: [(&str, &str, Type); 19] = [
    ("upper", "s", Type::String),
    ("lower", "s", Type::String),
    ("char_length", "s", INT),
    ("character_length", "s", INT),
    ("btrim", "sS", Type::String),
    ("ltrim", "sS", Type::String),
    ("rtrim", "sS", Type::String),
    ("left", "si", Type::String),
    ("right", "si", Type::String),
    ("lpad", "sis", Type::String),
    ("rpad", "sis", Type::String),
    ("reverse", "s", Type::String),
    ("replace", "sss", Type::String),
    ("locate", "ss", INT),
    ("instr", "ss", INT),
    ("startswith", "ss", Type::Boolean),
    ("endswith", "ss", Type::Boolean),
    ("regexp", "ss", Type::Boolean),
    ("regexp_extract", "ssI", Type::String),
];
const OTHERS: &str = "substring substr concat concat_ws split split_index regexp_replace repeat initcap to_base64 md5 sha1 sha256 sha512 array_contains json_value cardinality row abs sign round truncate \
    floor ceil ceiling mod power sqrt exp ln log10 coalesce ifnull if nullif greatest least";

fn names() -> impl Iterator<Item = &'static str> {
    let listed = [OTHERS, super::times::NAMES].into_iter().flat_map(str::split_whitespace);
    PLAIN.iter().map(|it| it.0).chain(listed).chain(aggregates::NAMES)
}

/// See [`PLAIN`].
pub(super) fn fits(vals: &[Val], kinds: &str) -> bool {
    let takes = |(val, kind): (&Val, char)| match kind.to_ascii_lowercase() {
        's' => Type::String.takes(&val.of),
        'i' => INT.takes(&val.of),
        'n' => Type::Double.takes(&val.of),
        _ => val.of.is_time(),
    };
    (kinds.chars().filter(char::is_ascii_lowercase).count()..=kinds.len()).contains(&vals.len())
        && vals.iter().zip(kinds.chars()).all(takes)
}

impl Lowering<'_> {
    pub(super) fn function(&mut self, function: &ast::Function) -> Outcome<Val> {
        let name = function.name.to_string().to_lowercase();
        if function.over.is_some() {
            return Err(format!(
                "{} with OVER is not supported, other than ROW_NUMBER() as a column of its own",
                name.to_uppercase()
            )
            .into());
        } else if ["tumble", "hop", "session"].contains(&name.split('_').next().unwrap_or_default()) {
            let example = "FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(time), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end";
            return Err(format!(
                "the group window {} is not supported; write a table function, as in `{example}`",
                name.to_uppercase()
            )
            .into());
        }
        // Before its arguments, which an aggregate that is not known would have refused as not grouped.
        if names().all(|known| known != name) {
            let near = nearest(&name, names()).filter(|it| strsim::levenshtein(it, &name) < 3);
            let hint = near.map(|it| format!("; did you mean {}?", it.to_uppercase())).unwrap_or_default();
            return Err(format!("the function {} is not supported{hint}", name.to_uppercase()).into());
        }
        let unsupported = || format!("`{function}` is not supported");
        let (exprs, is_distinct) = arguments(function).ok_or_else(unsupported)?;
        match exprs[..] {
            [None] if name == "count" && !is_distinct => {
                self.aggregate(&name, (None, false), function.filter.as_deref())
            }
            [Some(one)] if aggregates::NAMES.contains(&&*name) => {
                self.aggregate(&name, (Some(one), is_distinct), function.filter.as_deref())
            }
            _ if is_distinct || function.filter.is_some() || exprs.contains(&None) => {
                Err(unsupported().into())
            }
            [Some(Expr::Identifier(unit)), Some(first), Some(second)]
                if name == "timestampadd" || name == "timestampdiff" =>
            {
                self.values([first, second]).and_then(|vals| self.by_unit(&name, &unit.value, &vals))
            }
            _ => self.values(exprs.into_iter().flatten()).and_then(|vals| self.scalar(&name, &vals)),
        }
    }

    pub(super) fn keyword_function(&mut self, expr: &Expr) -> Outcome<Val> {
        use CeilFloorKind::DateTimeField as To;
        let (name, exprs) = match expr {
            Expr::Floor { expr, field: To(DateTimeField::NoDateTime) } => ("floor", vec![expr]),
            Expr::Ceil { expr, field: To(DateTimeField::NoDateTime) } => ("ceil", vec![expr]),
            Expr::Floor { expr, field: To(unit) } => {
                return self.value(expr).and_then(|val| self.by_unit("floor", &unit.to_string(), &[val]));
            }
            Expr::Extract { field, expr, .. } => {
                return self.value(expr).and_then(|val| self.extract(&field.to_string(), &val));
            }
            Expr::TypedString(typed) => return super::times::constant(typed),
            Expr::Position { expr, r#in } => ("locate", vec![expr, r#in]),
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                ("substring", [expr, from].into_iter().chain(substring_for).collect())
            }
            Expr::Trim { trim_where, trim_what, expr, trim_characters: None } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "btrim",
                };
                (name, [expr].into_iter().chain(trim_what).collect())
            }
            Expr::Interval(_) => {
                return Err("an INTERVAL can only be added to a time, or taken from one".into());
            }
            Expr::Subquery(_) | Expr::Exists { .. } | Expr::In { .. } => {
                return Err("a subquery is supported only in FROM".into());
            }
            _ => return Err(format!("`{expr}` is not supported").into()),
        };
        self.values(exprs.into_iter().map(|it| &**it)).and_then(|vals| self.scalar(name, &vals))
    }

    pub(super) fn scalar(&mut self, name: &str, vals: &[Val]) -> Outcome<Val> {
        let found = match PLAIN.iter().find(|(known, kinds, _)| *known == name && fits(vals, kinds)) {
            Some((_, _, of)) => Some(call(name, &texts(vals), of.clone())),
            None => self
                .of_text(name, vals)
                .or_else(|| self.of_numbers(name, vals))
                .or_else(|| self.of_any(name, vals)),
        };
        found.or_else(|| self.of_times(name, vals)).unwrap_or_else(|| {
            let types = Vec::from_iter(vals.iter().map(|val| val.of.to_string())).join(", ");
            Err(format!("the function {} is not supported for ({types})", name.to_uppercase()).into())
        })
    }

    fn of_text(&self, name: &str, vals: &[Val]) -> Option<Outcome<Val>> {
        let mut own = texts(vals);
        Some(match name {
            "concat" | "concat_ws"
                if vals.len() > usize::from(name == "concat_ws") && fits(vals, &"s".repeat(vals.len())) =>
            {
                call(name, &own, Type::String)
            }
            "substring" | "substr" if fits(vals, "siI") => {
                call("substring", &own, Type::String).map(|val| match own[1].parse::<u64>() {
                    Ok(_) => val,
                    Err(_) => Val::new(
                        format!("if({} < -char_length({}), '', {})", own[1], own[0], val.text),
                        val.of,
                    ),
                })
            }
            "split" if fits(vals, "ss") => call(name, &own, Type::Array(Type::String.into())),
            "split_index" if fits(vals, "ssi") => {
                own[0] = format!("nullif({}, '')", own[0]);
                call(name, &own, Type::String)
            }
            "regexp_replace" if fits(vals, "sss") => {
                // To Flink, `$1` in a replacement is no group.
                own[2] = format!(r"replace(replace({}, '\', '\\'), '$', '\$')", own[2]);
                call(name, &own, Type::String)
            }
            "initcap" | "to_base64" | "md5" | "sha1" | "sha256" | "sha512" if fits(vals, "s") => {
                call(&format!("sql_{name}"), &own, Type::String)
            }
            "repeat" if fits(vals, "si") => {
                Ok(Val::new(format!("rpad('', char_length({0}) * {1}, {0})", own[0], own[1]), Type::String))
            }
            "json_value" if fits(vals, "ss") => json_value(&own[0], &own[1]),
            _ => return None,
        })
    }

    fn of_numbers(&self, name: &str, vals: &[Val]) -> Option<Outcome<Val>> {
        let (own, of) = (texts(vals), vals.first()?.of.clone());
        let to_scale = |kept: i64| match of {
            Type::Decimal(precision, scale) if kept < scale => {
                Type::Decimal((precision - scale + kept.max(0) + 1).min(38), kept.max(0))
            }
            _ => of.clone(),
        };
        Some(match name {
            "abs" if fits(vals, "n") => call(name, &own, of),
            "sign" if fits(vals, "n") => call(name, &own, of).map(|val| Val::held(&val.text, val.of)),
            "floor" | "ceil" | "ceiling" if fits(vals, "n") => {
                call(name, &own, to_scale(0)).map(|val| Val::held(&val.text, val.of))
            }
            "round" | "truncate" if fits(vals, "nI") => match own
                .get(1)
                .map_or(Ok(0), |it| it.trim_matches(['(', ')']).parse::<i32>())
            {
                Ok(kept) => call(name, &own, to_scale(kept.into())).map(|val| Val::held(&val.text, val.of)),
                Err(_) => Err(format!("{} needs its decimals as a literal", name.to_uppercase()).into()),
            },
            "mod" if fits(vals, "nn") => self.arithmetic("%", &vals[0], &vals[1]),
            "power" if fits(vals, "nn") => self.double(name, vals),
            "sqrt" | "exp" | "ln" | "log10" if fits(vals, "n") => self.double(name, vals),
            _ => return None,
        })
    }

    fn of_any(&self, name: &str, vals: &[Val]) -> Option<Outcome<Val>> {
        let plain = |name: &str, texts: &[String], of| Val::new(format!("{name}({})", texts.join(", ")), of);
        Some(match (name, vals) {
            ("coalesce", [_, ..]) | ("ifnull", [_, _]) => {
                self.unify(vals).map(|(texts, of)| plain("coalesce", &texts, of))
            }
            ("if", [when, _, _]) if Type::Boolean.takes(&when.of) => self
                .unify(&vals[1..])
                .map(|(texts, of)| plain(name, &[vec![when.read()], texts].concat(), of)),
            ("nullif" | "greatest" | "least", _) if vals.iter().any(|val| val.of.is_nested()) => return None,
            ("nullif", [first, _]) => {
                self.unify(vals).and_then(|(texts, of)| plain(name, &texts, of).cast(&first.of, self.zone))
            }
            ("greatest" | "least", [_, ..]) => self.unify(vals).map(|(texts, of)| match of {
                Type::String => {
                    let words = Vec::from_iter(texts.iter().map(|it| as_word(it)));
                    Val::new(format!("substring({name}({}), 2)", words.join(", ")), of)
                }
                _ => plain(name, &texts, of),
            }),
            ("array_contains", [Val { of: Type::Array(item), .. }, wanted])
                if !item.is_nested() && item.common(&wanted.of).as_ref() == Some(item) =>
            {
                wanted
                    .clone()
                    .cast(item, self.zone)
                    .map(|wanted| plain("sql_contains", &[vals[0].read(), wanted.read()], Type::Boolean))
            }
            ("row", [_, ..]) => {
                let fields =
                    vals.iter().enumerate().map(|(index, val)| (format!("EXPR${index}"), val.of.clone()));
                Ok(plain("sql_array", &texts(vals), Type::Row(fields.collect())))
            }
            ("cardinality", [Val { of: Type::Array(_), text, .. }]) => {
                Ok(Val::new(format!("cardinality({text})"), INT))
            }
            ("cardinality", [Val { of: Type::Map(_), text, .. }]) => {
                Ok(Val::new(format!("cardinality(sql_entries({text}))"), INT))
            }
            _ => return None,
        })
    }
}

pub(super) fn texts(vals: &[Val]) -> Vec<String> {
    vals.iter().map(Val::read).collect()
}

fn json_value(json: &str, path: &str) -> Outcome<Val> {
    let refusal = "JSON_VALUE needs a literal path of names and indexes, such as '$.items[0].name'";
    let path = path.replacen("'lax $", "'$", 1);
    let steps =
        path.strip_prefix("'$").and_then(|it| it.strip_suffix('\'')).ok_or(refusal)?.replace('[', ".[");
    let mut text = format!("sql_json({json})");
    for step in steps.strip_prefix('.').ok_or(refusal)?.split('.') {
        let index = match step.strip_prefix('[').and_then(|it| it.strip_suffix(']')?.parse::<u32>().ok()) {
            Some(index) => (u64::from(index) + 1).to_string(),
            None if !step.is_empty()
                && step.chars().all(|it| it.is_alphanumeric() || matches!(it, '_' | '-')) =>
            {
                literal(step)
            }
            None => return Err(refusal.into()),
        };
        text = format!("sql_at({text}, {index})");
    }
    Ok(Val::new(format!("sql_scalar({text})"), Type::String))
}

//! From SQL text to expressions. Whatever has no meaning here is refused, never skipped.

use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments};
use sqlparser::dialect::Dialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{ArrayExpr, Column, Function};

const LONGEST_EXPRESSION: usize = 4096;

/// Plain SQL. The ready-made dialects read common field names, such as `user`, as functions.
#[derive(Debug)]
struct Sql;

impl Dialect for Sql {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }
}

fn parse(text: &str) -> Result<Expr, String> {
    if text.len() > LONGEST_EXPRESSION {
        return Err(format!("an expression may have at most {LONGEST_EXPRESSION} bytes"));
    } else if text.starts_with('$') {
        return Err(format!("`{text}` is a JSONPath; write the field as in `card.number`"));
    }
    let whole = Parser::new(&Sql).try_with_sql(text).and_then(|mut parser| {
        let expr = parser.parse_expr()?;
        parser.expect_token(&Token::EOF).map(|_| expr)
    });
    whole.map_err(|error| format!("`{text}`: {error}"))
}

fn column(expr: &Expr) -> Option<Column> {
    match expr {
        Expr::Identifier(name) => Some(Column(vec![name.value.clone()])),
        Expr::CompoundIdentifier(names) => {
            Some(Column(names.iter().map(|name| name.value.clone()).collect()))
        }
        _ => None,
    }
}

/// A call's name in small letters and its arguments, if it has no clause such as `DISTINCT`.
fn call(expr: &Expr) -> Option<(String, Vec<&FunctionArgExpr>)> {
    let Expr::Function(function) = expr else { return None };
    let FunctionArguments::List(list) = &function.args else { return None };
    let arguments = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(argument) => Some(argument),
        _ => None,
    });
    let arguments: Vec<_> = arguments.collect::<Option<_>>()?;
    let bare = arguments.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    (expr.to_string() == format!("{}({bare})", function.name))
        .then(|| (function.name.to_string().to_lowercase(), arguments))
}

pub(crate) fn parse_column(text: &str) -> Result<Column, String> {
    column(&parse(text)?).ok_or(format!(
        "`{text}` is not a field, such as `card.number`; put a name with punctuation in backticks"
    ))
}

pub(crate) fn parse_array(text: &str) -> Result<ArrayExpr, String> {
    let expr = parse(text)?;
    let split = || {
        let (_, arguments) = call(&expr).filter(|(name, _)| name == "split")?;
        let [FunctionArgExpr::Expr(text), FunctionArgExpr::Expr(Expr::Value(separator))] = arguments[..]
        else {
            return None;
        };
        let ast::Value::SingleQuotedString(separator) = &separator.value else { return None };
        let split = ArrayExpr::Split { text: column(text)?, separator: separator.clone() };
        (!separator.is_empty()).then_some(split)
    };
    let found = column(&expr).map(ArrayExpr::Column).or_else(split);
    found.ok_or(format!("`{text}` is not supported; write a field or `split(field, 'separator')`"))
}

pub(crate) fn parse_function(text: &str) -> Result<Function, String> {
    let expr = parse(text)?;
    let found = call(&expr).and_then(|(name, arguments)| match (name.as_str(), &arguments[..]) {
        ("count", [FunctionArgExpr::Wildcard]) => Some(Function::CountRows),
        ("count", [FunctionArgExpr::Expr(argument)]) => column(argument).map(Function::Count),
        ("sum", [FunctionArgExpr::Expr(argument)]) => column(argument).map(Function::Sum),
        _ => None,
    });
    found.ok_or(format!("`{text}` is not supported; write `count(*)`, `count(field)` or `sum(field)`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyday_field_names_are_not_taken_for_keywords() {
        for name in ["user", "timestamp", "date", "value", "key", "order.id", "user.name", "金额"] {
            assert_eq!(parse_column(name).unwrap().to_string(), name);
        }
        assert_eq!(parse_column("`a.b`.`c-d`").unwrap().path(), ["a.b", "c-d"]);
    }

    #[test]
    fn a_clause_is_never_skipped() {
        assert_eq!(parse_function("SUM( a.b )").unwrap().to_string(), "sum(a.b)");
        for text in [
            "count(DISTINCT a)",
            "sum(a) OVER ()",
            "sum(a) FILTER (WHERE a > 0)",
            "sum(a) b",
            "sum(a + 1)",
            "sum(*)",
            "avg(a)",
            "count()",
            "sum(a, b)",
            "",
        ] {
            assert!(parse_function(text).is_err(), "{text}");
        }
    }
}

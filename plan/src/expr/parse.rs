//! From SQL text to its syntax tree.

use sqlparser::ast::{Expr, ExprWithAlias, Ident};
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::Column;

pub(super) const LONGEST_EXPRESSION: usize = 4096;
const MOST_BRACKETS: usize = 100;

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

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn is_reserved_for_identifier(&self, _: Keyword) -> bool {
        false
    }

    fn require_interval_qualifier(&self) -> bool {
        true
    }
}

pub(super) fn parse_with_alias(text: &str, longest: usize) -> Result<ExprWithAlias, String> {
    if text.len() > longest {
        return Err(format!("an expression may have at most {longest} bytes"));
    } else if text.starts_with('$') {
        return Err(format!("`{text}` is a JSONPath; write the field as in `card.number`"));
    }
    let whole =
        Parser::new(&Sql).with_recursion_limit(MOST_BRACKETS).try_with_sql(text).and_then(|mut parser| {
            let expr = parser.parse_expr_with_alias()?;
            parser.expect_token(&Token::EOF).map(|_| expr)
        });
    whole.map_err(|error| match error {
        ParserError::RecursionLimitExceeded => {
            format!("an expression may be at most {MOST_BRACKETS} operators deep")
        }
        error => format!("`{text}`: {error}"),
    })
}

pub(super) fn parse(text: &str, longest: usize) -> Result<Expr, String> {
    match parse_with_alias(text, longest)? {
        ExprWithAlias { expr, alias: None } => Ok(expr),
        _ => Err(format!("`{text}`: `AS` has no use here")),
    }
}

/// The field that `expr` is, if it is one.
pub(super) fn column(expr: &Expr) -> Option<Result<Column, String>> {
    // Read as a field, "US" would be null in every record, and a filter would drop them all.
    let name = |name: &Ident| match name.quote_style {
        Some('"') => Err(format!("{name}: write a string in single quotes, and a field's name in backticks")),
        _ => Ok(name.value.clone()),
    };
    let names = match expr {
        Expr::Identifier(name) => std::slice::from_ref(name),
        Expr::CompoundIdentifier(names) => names,
        _ => return None,
    };
    Some(names.iter().map(name).collect::<Result<_, _>>().map(Column))
}

pub(crate) fn parse_column(text: &str) -> Result<Column, String> {
    column(&parse(text, LONGEST_EXPRESSION)?).ok_or(format!(
        "`{text}` is not a field, such as `card.number`; put a name with punctuation in backticks"
    ))?
}

#[test]
fn everyday_field_names_are_not_taken_for_keywords() {
    let names = [
        "user",
        "timestamp",
        "date",
        "value",
        "key",
        "order.id",
        "user.name",
        "金额",
        "position",
        "interval",
    ];
    for name in names {
        assert_eq!(parse_column(name).unwrap().to_string(), name);
    }
    assert_eq!(parse_column("`a.b`.`c-d`").unwrap().path(), ["a.b", "c-d"]);
}

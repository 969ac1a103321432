//! Reads a type.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::reader::{Read, parser};
use crate::sql::types::DEEPEST_TYPE;
use crate::sql::{Outcome, Type, ensure, refuse};

impl std::str::FromStr for Type {
    type Err = String;

    fn from_str(text: &str) -> Result<Type, String> {
        let whole =
            |mut parser: Parser| if parser.word("NULL") { Ok(Type::Null) } else { read(&mut parser, 0) };
        parser(text).and_then(whole).map_err(|refusal| refusal.message)
    }
}

pub(super) fn read(parser: &mut Parser, depth: usize) -> Outcome<Type> {
    let at = parser.at();
    ensure(depth < DEEPEST_TYPE, at, format!("a type may be at most {DEEPEST_TYPE} levels deep"))?;
    let name = parser.name()?.value.to_uppercase();
    Ok(match name.as_str() {
        "STRING" => Type::String,
        // Outside a cast, Flink does not hold values to their length either.
        "VARCHAR" | "CHAR" => size(parser, 1..=i32::MAX as u32).map(|_| Type::String)?,
        "BOOLEAN" => Type::Boolean,
        "TINYINT" => Type::Int(8),
        "SMALLINT" => Type::Int(16),
        "INT" | "INTEGER" => Type::Int(32),
        "BIGINT" => Type::Int(64),
        "FLOAT" => Type::Float,
        "DOUBLE" => (parser.word("PRECISION"), Type::Double).1,
        "DECIMAL" | "DEC" | "NUMERIC" if parser.is_at(&Token::LParen) => parser.bracketed(|parser| {
            let precision = number(parser, 1..=38)?;
            let scale = if parser.consume_token(&Token::Comma) { number(parser, 0..=precision)? } else { 0 };
            Ok(Type::Decimal(precision.into(), scale.into()))
        })?,
        "DECIMAL" | "DEC" | "NUMERIC" => Type::Decimal(10, 0),
        "DATE" => Type::Date,
        "TIMESTAMP_LTZ" => Type::Instant(size(parser, 0..=9)?.unwrap_or(6)),
        "TIMESTAMP" => match size(parser, 0..=9)?.unwrap_or(6) {
            digits if parser.words("WITH LOCAL TIME ZONE") => Type::Instant(digits),
            digits => (parser.words("WITHOUT TIME ZONE"), Type::Timestamp(digits)).1,
        },
        "ARRAY" => Type::Array(angled(parser, |parser| inner(parser, depth))?.into()),
        "MAP" => angled(parser, |parser| {
            ensure(inner(parser, depth)? == Type::String, at, "the keys of a MAP must be STRING")?;
            parser.expect(&Token::Comma)?;
            Ok(Type::Map(inner(parser, depth)?.into()))
        })?,
        "ROW" if parser.is_at(&Token::LParen) => parser.bracketed(|parser| row(parser, depth))?,
        "ROW" => angled(parser, |parser| row(parser, depth))?,
        _ => {
            return refuse(at, format!("the type {name} is not supported; use STRING for its text"));
        }
    })
}

fn inner(parser: &mut Parser, depth: usize) -> Outcome<Type> {
    let of = read(parser, depth + 1)?;
    ensure(!parser.is_word(0, "NOT"), parser.at(), "NOT NULL is not supported inside a type").map(|()| of)
}

fn row(parser: &mut Parser, depth: usize) -> Outcome<Type> {
    let mut names = HashSet::new();
    let fields = parser.list(|parser| {
        let (name, of) = (parser.name()?, inner(parser, depth)?);
        ensure(
            names.insert(name.value.clone()),
            name.span.start,
            format!("the row has two fields named `{name}`"),
        )?;
        // Its description.
        parser.string().ok();
        Ok((name.value, of))
    });
    fields.map(Type::Row)
}

fn angled(parser: &mut Parser, inner: impl FnOnce(&mut Parser) -> Outcome<Type>) -> Outcome<Type> {
    parser.expect(&Token::Lt)?;
    let of = inner(parser)?;
    parser.expect(&Token::Gt).map(|()| of)
}

fn size(parser: &mut Parser, range: RangeInclusive<u32>) -> Outcome<Option<u32>> {
    parser.is_at(&Token::LParen).then(|| parser.bracketed(|parser| number(parser, range))).transpose()
}

fn number(parser: &mut Parser, range: RangeInclusive<u32>) -> Outcome<u32> {
    match parser.peek_token().to_string().parse().ok().filter(|it| range.contains(it)) {
        Some(number) => Ok((parser.advance_token(), number).1),
        None => parser.unexpected(&format!("a number from {} to {}", range.start(), range.end())),
    }
}

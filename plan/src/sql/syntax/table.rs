//! Reads `CREATE TABLE`.

use sqlparser::ast::{Expr, Ident};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::reader::Read;
use super::types;
use crate::sql::options::Options;
use crate::sql::{Outcome, Type, ensure, refuse};

const MOST_COLUMNS: usize = 1000;

pub(in crate::sql) struct Table {
    pub name: Ident,
    pub columns: Vec<Column>,
    /// Its column, and its expression.
    pub watermark: Option<(Ident, Expr)>,
    pub primary_key: Vec<Ident>,
    pub options: Options,
}

pub(in crate::sql) struct Column {
    pub name: Ident,
    pub kind: ColumnKind,
    pub is_required: bool,
}

pub(in crate::sql) enum ColumnKind {
    Physical(Type),
    Metadata { of: Type, key: String, is_virtual: bool },
    Computed(Box<Expr>),
}

pub(super) fn table(parser: &mut Parser, name: Ident) -> Outcome<Table> {
    let mut table = Table {
        name,
        columns: Vec::new(),
        watermark: None,
        primary_key: Vec::new(),
        options: Options::default(),
    };
    ensure(
        !parser.is_word(0, "WITH"),
        parser.at(),
        "a table needs its columns; LIKE and AS SELECT are not supported",
    )?;
    parser.bracketed(|parser| parser.list(|parser| element(parser, &mut table)))?;
    for column in &mut table.columns {
        column.is_required |= table.primary_key.contains(&column.name);
    }
    parser.comment()?;
    parser.expect_words("WITH")?;
    parser.bracketed(|parser| parser.list(|parser| option(parser, &mut table.options)))?;
    Ok(table)
}

pub(super) fn option(parser: &mut Parser, options: &mut Options) -> Outcome<()> {
    let (at, key) = (parser.at(), parser.string()?);
    parser.expect(&Token::Eq)?;
    let value =
        parser.string().or_else(|_| refuse(at, format!("the value of '{key}' must be in single quotes")))?;
    options.insert(at, key, value)
}

fn element(parser: &mut Parser, table: &mut Table) -> Outcome<()> {
    let at = parser.at();
    if parser.words("WATERMARK FOR") {
        let column = parser.name()?;
        parser.expect_words("AS")?;
        return ensure(
            table.watermark.replace((column, parser.expr()?)).is_none(),
            at,
            "a table has one WATERMARK",
        );
    } else if primary_key(parser, table, None)? {
        return Ok(());
    }
    let name = parser.name()?;
    ensure(
        table.columns.len() < MOST_COLUMNS,
        at,
        format!("a table may have at most {MOST_COLUMNS} columns"),
    )?;
    ensure(
        table.columns.iter().all(|it| it.name != name),
        at,
        format!("the table has two columns named `{name}`"),
    )?;
    let (kind, is_required) = if parser.word("AS") {
        (ColumnKind::Computed(parser.expr()?.into()), false)
    } else {
        typed(parser, &name)?
    };
    primary_key(parser, table, Some(&name))?;
    table.columns.push(Column { name, kind, is_required });
    parser.comment()
}

fn typed(parser: &mut Parser, name: &Ident) -> Outcome<(ColumnKind, bool)> {
    let of = types::read(parser, 0)?;
    let is_required = !parser.word("NULL") && parser.words("NOT NULL");
    if !parser.word("METADATA") {
        return Ok((ColumnKind::Physical(of), is_required));
    }
    let key = if parser.word("FROM") { parser.string()? } else { name.value.clone() };
    Ok((ColumnKind::Metadata { of, key, is_virtual: parser.word("VIRTUAL") }, is_required))
}

/// That of a `column`, or of the table. Returns whether there is one.
fn primary_key(parser: &mut Parser, table: &mut Table, column: Option<&Ident>) -> Outcome<bool> {
    let at = parser.at();
    if parser.is_word(2, "PRIMARY") && parser.word("CONSTRAINT") {
        parser.name()?;
    }
    if !parser.words("PRIMARY KEY") {
        return Ok(false);
    }
    ensure(table.primary_key.is_empty(), at, "a table has one PRIMARY KEY")?;
    table.primary_key = match column {
        Some(name) => vec![name.clone()],
        None => parser.bracketed(|parser| parser.list(Read::name))?,
    };
    parser.expect_words("NOT ENFORCED").map(|()| true)
}

//! From text to statements. sqlparser reads tokens and expressions. Statements are read here, clause by
//! clause, so that one which Culvert does not know cannot be passed over.

mod guards;
mod query;
mod reader;
mod table;
mod types;

use sqlparser::ast::Ident;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

pub(super) use query::{From, Item, Query, Select, Unnest, WindowCall, WindowKind};
pub(super) use table::{ColumnKind, Table};

use super::options::Options;
use super::{Outcome, ensure, refuse};
use reader::Read;

pub(super) struct Script {
    pub settings: Options,
    pub definitions: Vec<Definition>,
    pub insert: Insert,
}

pub(super) enum Definition {
    Table(Box<Table>),
    View(View),
}

pub(super) struct View {
    pub name: Ident,
    /// Empty if they keep the names that the query gives them.
    pub columns: Vec<Ident>,
    pub query: Query,
}

pub(super) struct Insert {
    pub table: Ident,
    /// Empty for all.
    pub columns: Vec<Ident>,
    pub query: Query,
}

pub(super) fn read(text: &str) -> Outcome<Script> {
    let mut parser = reader::parser(text)?;
    let (mut settings, mut definitions) = (Options::default(), Vec::new());
    loop {
        skip_semicolons(&mut parser);
        if parser.word("INSERT") {
            let insert = insert(&mut parser)?;
            end(&mut parser)?;
            let message = "a job ends with its one INSERT; make another StreamJob for a second";
            return ensure(parser.is_at(&Token::EOF), parser.at(), message).map(|()| Script {
                settings,
                definitions,
                insert,
            });
        } else if parser.word("SET") {
            table::option(&mut parser, &mut settings)?;
        } else if parser.word("CREATE") {
            definitions.push(definition(&mut parser)?);
        } else if parser.is_at(&Token::EOF) {
            return refuse(parser.at(), "the SQL has no INSERT INTO");
        } else {
            return parser.unexpected("CREATE TABLE, CREATE VIEW, SET or INSERT INTO");
        }
        end(&mut parser)?;
    }
}

fn skip_semicolons(parser: &mut Parser) {
    while parser.consume_token(&Token::SemiColon) {}
}

fn end(parser: &mut Parser) -> Outcome<()> {
    if !parser.is_at(&Token::EOF) {
        parser.expect(&Token::SemiColon)?;
    }
    skip_semicolons(parser);
    Ok(())
}

/// A job's names last as long as its SQL, and none is there before it. So `TEMPORARY` and `IF NOT EXISTS` always hold.
fn definition(parser: &mut Parser) -> Outcome<Definition> {
    parser.word("TEMPORARY");
    let is_table = parser.word("TABLE");
    if !is_table && !parser.word("VIEW") {
        return parser.unexpected("TABLE or VIEW");
    }
    parser.words("IF NOT EXISTS");
    let name = parser.table_name()?;
    if is_table {
        return table::table(parser, name).map(|table| Definition::Table(table.into()));
    }
    let columns = parser.optional_names()?;
    parser.comment()?;
    parser.expect_words("AS")?;
    Ok(Definition::View(View { name, columns, query: query::query(parser, 0)? }))
}

fn insert(parser: &mut Parser) -> Outcome<Insert> {
    parser.expect_words("INTO")?;
    let table = parser.table_name()?;
    let is_query = ["SELECT", "WITH"].iter().any(|word| parser.is_word(1, word));
    let columns = if is_query { Vec::new() } else { parser.optional_names()? };
    Ok(Insert { table, columns, query: query::query(parser, 0)? })
}

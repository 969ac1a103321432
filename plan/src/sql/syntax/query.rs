//! Reads a query.

use sqlparser::ast::{Expr, Ident};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token};

use super::View;
use super::reader::Read;
use crate::sql::{Outcome, ensure, refuse};

const DEEPEST: usize = 20;
const JOINS: [&str; 7] = ["JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL"];
/// With [`JOINS`], the words that are no alias.
const CLAUSES: [&str; 18] = [
    "FROM",
    "WHERE",
    "GROUP",
    "HAVING",
    "ORDER",
    "LIMIT",
    "OFFSET",
    "FETCH",
    "UNION",
    "INTERSECT",
    "EXCEPT",
    "WINDOW",
    "QUALIFY",
    "ON",
    "FOR",
    "MATCH_RECOGNIZE",
    "TABLESAMPLE",
    "WITH",
];

pub(in crate::sql) struct Query {
    pub with: Vec<View>,
    pub select: Box<Select>,
}

pub(in crate::sql) struct Select {
    pub at: Location,
    pub is_distinct: bool,
    pub items: Vec<Item>,
    pub from: From,
    pub alias: Alias,
    pub unnests: Vec<Unnest>,
    pub filter: Option<(Location, Expr)>,
    pub group_by: Option<(Location, Vec<Expr>)>,
    pub having: Option<(Location, Expr)>,
}

pub(in crate::sql) enum Item {
    /// `*`, or that of one table.
    All(Option<Ident>),
    One(Box<Expr>, Option<Ident>),
}

pub(in crate::sql) enum From {
    Name(Ident),
    Query(Query),
    Window(Box<WindowCall>),
}

#[derive(Default)]
pub(in crate::sql) struct Alias {
    pub name: Option<Ident>,
    pub columns: Vec<Ident>,
}

pub(in crate::sql) struct Unnest {
    pub at: Location,
    pub values: Expr,
    pub alias: Alias,
    /// `LEFT JOIN`.
    pub keeps_empty: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::sql) enum WindowKind {
    Tumble,
    Hop,
    Cumulate,
    Session,
}

pub(in crate::sql) struct WindowCall {
    pub at: Location,
    pub kind: WindowKind,
    pub input: From,
    pub partition_by: Vec<Ident>,
    pub time: Ident,
    /// In the order of the function's parameters.
    pub lengths: Vec<Expr>,
}

pub(super) fn query(parser: &mut Parser, depth: usize) -> Outcome<Query> {
    ensure(depth < DEEPEST, parser.at(), format!("queries may be at most {DEEPEST} levels deep"))?;
    if parser.is_at(&Token::LParen) {
        return parser.bracketed(|parser| query(parser, depth + 1));
    }
    let named = |parser: &mut Parser| {
        let (name, columns) = (parser.name()?, parser.optional_names()?);
        parser.expect_words("AS")?;
        Ok(View { name, columns, query: parser.bracketed(|parser| query(parser, depth + 1))? })
    };
    let with = if parser.word("WITH") { parser.list(named)? } else { Vec::new() };
    let select = select(parser, depth)?.into();
    let message = "QUALIFY is not supported; put ROW_NUMBER() in a subquery, and hold it to 1 in a WHERE";
    ensure(!parser.is_word(0, "QUALIFY"), parser.at(), message).map(|()| Query { with, select })
}

fn select(parser: &mut Parser, depth: usize) -> Outcome<Select> {
    let at = parser.at();
    parser.expect_words("SELECT")?;
    let (is_distinct, items) = (!parser.word("ALL") && parser.word("DISTINCT"), parser.list(item)?);
    parser.expect_words("FROM")?;
    let (from, alias, mut unnests) = (from(parser, depth)?, alias(parser)?, Vec::new());
    while parser.is_at(&Token::Comma) || JOINS.iter().any(|word| parser.is_word(0, word)) {
        unnests.push(unnest(parser)?);
    }
    Ok(Select {
        at,
        is_distinct,
        items,
        from,
        alias,
        unnests,
        filter: clause(parser, "WHERE", Read::expr)?,
        group_by: clause(parser, "GROUP BY", |parser| parser.list(group))?,
        having: clause(parser, "HAVING", Read::expr)?,
    })
}

fn clause<'a, T>(
    parser: &mut Parser<'a>,
    words: &str,
    read: impl FnOnce(&mut Parser<'a>) -> Outcome<T>,
) -> Outcome<Option<(Location, T)>> {
    let at = parser.at();
    parser.words(words).then(|| Ok((at, read(parser)?))).transpose()
}

fn group(parser: &mut Parser) -> Outcome<Expr> {
    let is_set = ["ROLLUP", "CUBE", "GROUPING"].iter().any(|word| parser.is_word(0, word));
    if is_set { parser.unexpected("a column or an expression") } else { parser.expr() }
}

fn item(parser: &mut Parser) -> Outcome<Item> {
    let table =
        (parser.peek_tokens::<3>()[1..] == [Token::Period, Token::Mul]).then(|| parser.name()).transpose()?;
    if parser.consume_token(&Token::Mul)
        || table.is_some() && parser.consume_tokens(&[Token::Period, Token::Mul])
    {
        return Ok(Item::All(table));
    }
    Ok(Item::One(parser.expr()?.into(), alias_name(parser)?))
}

fn alias_name(parser: &mut Parser) -> Outcome<Option<Ident>> {
    let is_name = matches!(parser.peek_token_ref().token, Token::Word(_))
        && !JOINS.iter().chain(&CLAUSES).any(|word| parser.is_word(0, word));
    (parser.word("AS") || is_name).then(|| parser.name()).transpose()
}

fn alias(parser: &mut Parser) -> Outcome<Alias> {
    let Some(name) = alias_name(parser)? else { return Ok(Alias::default()) };
    Ok(Alias { name: Some(name), columns: parser.optional_names()? })
}

fn from(parser: &mut Parser, depth: usize) -> Outcome<From> {
    if parser.is_at(&Token::LParen) {
        query_in_brackets(parser, depth)
    } else if parser.word("TABLE") {
        parser.bracketed(|parser| window(parser, depth))
    } else if parser.peek_nth_token_ref(1).token == Token::LParen {
        window(parser, depth)
    } else {
        parser.table_name().map(From::Name)
    }
}

fn query_in_brackets(parser: &mut Parser, depth: usize) -> Outcome<From> {
    parser.bracketed(|parser| query(parser, depth + 1)).map(From::Query)
}

fn unnest(parser: &mut Parser) -> Outcome<Unnest> {
    let at = parser.at();
    let is_cross = parser.consume_token(&Token::Comma) || parser.words("CROSS JOIN");
    let keeps_empty = !is_cross && (parser.words("LEFT JOIN") || parser.words("LEFT OUTER JOIN"));
    if !((is_cross || keeps_empty) && parser.word("UNNEST")) {
        return refuse(at, "a JOIN is not supported, other than CROSS JOIN UNNEST and LEFT JOIN UNNEST");
    }
    let (values, alias) = (parser.bracketed(Read::expr)?, alias(parser)?);
    if parser.is_word(0, "WITH") {
        return refuse(parser.at(), "WITH ORDINALITY is not supported");
    } else if keeps_empty {
        parser.expect_words("ON TRUE")?;
    }
    Ok(Unnest { at, values, alias, keeps_empty })
}

fn window(parser: &mut Parser, depth: usize) -> Outcome<From> {
    let functions = [
        ("TUMBLE", WindowKind::Tumble, &["SIZE"][..]),
        ("HOP", WindowKind::Hop, &["SLIDE", "SIZE"]),
        ("CUMULATE", WindowKind::Cumulate, &["STEP", "SIZE"]),
        ("SESSION", WindowKind::Session, &["GAP"]),
    ];
    let at = parser.at();
    let Some((_, kind, lengths)) = functions.into_iter().find(|(name, ..)| parser.word(name)) else {
        return parser.unexpected("TUMBLE, HOP, CUMULATE or SESSION");
    };
    parser.bracketed(|parser| {
        label(parser, "DATA")?;
        let input = if parser.word("TABLE") {
            From::Name(parser.table_name()?)
        } else {
            query_in_brackets(parser, depth)?
        };
        let partition_by = if kind == WindowKind::Session && parser.words("PARTITION BY") {
            partitions(parser)?
        } else {
            Vec::new()
        };
        parser.expect(&Token::Comma)?;
        label(parser, "TIMECOL")?;
        parser.expect_words("DESCRIPTOR")?;
        let time = parser.bracketed(Read::name)?;
        let length = |name: &&str| {
            parser.expect(&Token::Comma)?;
            label(parser, name).and_then(|()| parser.expr())
        };
        let lengths = lengths.iter().map(length).collect::<Outcome<_>>()?;
        let message = "a window's offset is not supported; for local days, SET 'table.local-time-zone'";
        ensure(!parser.is_at(&Token::Comma), parser.at(), message)?;
        Ok(From::Window(WindowCall { at, kind, input, partition_by, time, lengths }.into()))
    })
}

fn partitions(parser: &mut Parser) -> Outcome<Vec<Ident>> {
    if parser.is_at(&Token::LParen) { parser.optional_names() } else { Ok(vec![parser.name()?]) }
}

/// Arguments may have their names, in their order.
fn label(parser: &mut Parser, name: &str) -> Outcome<()> {
    if parser.peek_nth_token_ref(1).token == Token::RArrow {
        parser.expect_words(name)?;
        parser.advance_token();
    }
    Ok(())
}

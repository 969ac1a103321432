//! A query of a database, checked.

use culvert_crds::Database;
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use crate::check::{names, plain_url};
use crate::problem::{Problem, ensure};

const LONGEST_QUERY: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    MySql,
    Postgres,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub database: Database,
    pub engine: Engine,
    pub host: String,
    pub port: u16,
    pub name: String,
    /// The text before each placeholder, with the number of its argument, from 0.
    pieces: Vec<(String, usize)>,
    rest: String,
}

impl Query {
    pub(crate) fn check(database: &Database, text: &str, arguments: usize) -> Result<Query, Problem> {
        let url = plain_url("database.url", &database.url, &["postgresql", "postgres", "mysql"])?;
        let (host, name) = (url.host_str().unwrap_or_default(), url.path().trim_start_matches('/'));
        let is_whole =
            !host.is_empty() && !name.is_empty() && !host.contains('%') && !name.contains(['/', '%']);
        ensure(is_whole, "database.url", "must name a host and a database, as in postgresql://db:5432/shop")?;
        let tls = database.tls.clone().unwrap_or_default();
        ensure(
            tls.disabled != Some(true) || tls.ca.is_none(),
            "database.tls.ca",
            "has no use with `disabled`",
        )?;
        database.secrets().try_for_each(names::secret)?;
        let (engine, port) =
            if url.scheme() == "mysql" { (Engine::MySql, 3306) } else { (Engine::Postgres, 5432) };
        let (pieces, rest) = split(engine, text).map_err(|message| Problem::new("query", message))?;
        let numbers = std::collections::BTreeSet::from_iter(pieces.iter().map(|(_, number)| *number));
        let form = if engine == Engine::MySql { "`?`" } else { "`$1`, `$2` and so on" };
        ensure(
            numbers.into_iter().eq(0..arguments),
            "query",
            format!("must have one placeholder for each of its {arguments} arguments, written as {form}"),
        )?;
        let (host, name) = (host.trim_matches(['[', ']']).to_owned(), name.to_owned());
        Ok(Query {
            database: database.clone(),
            engine,
            host,
            port: url.port().unwrap_or(port),
            name,
            pieces,
            rest,
        })
    }

    /// With what `placeholder` gives for each argument's number.
    pub fn text(&self, placeholder: impl Fn(usize) -> String) -> String {
        String::from_iter(
            self.pieces.iter().map(|(before, number)| format!("{before}{}", placeholder(*number))),
        ) + &self.rest
    }
}

/// It becomes a subquery, so it loses its semicolon.
fn split(engine: Engine, text: &str) -> Result<(Vec<(String, usize)>, String), String> {
    if text.len() > LONGEST_QUERY {
        return Err(format!("is longer than {} KiB", LONGEST_QUERY >> 10));
    }
    let dialect: &dyn Dialect =
        if engine == Engine::MySql { &MySqlDialect {} } else { &PostgreSqlDialect {} };
    let mut tokens =
        Tokenizer::new(dialect, text).tokenize_with_location().map_err(|error| error.to_string())?;
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    let lines = Vec::from_iter([0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)));
    let offset = |Location { line, column }| {
        let start = lines[line as usize - 1];
        text[start..].char_indices().nth(column as usize - 1).map_or(text.len(), |(at, _)| start + at)
    };
    let end = tokens.pop_if(|it| it.token == Token::SemiColon).map_or(text.len(), |it| offset(it.span.start));
    let first = tokens.iter().map(|it| &it.token).find(|token| **token != Token::LParen);
    let reads =
        matches!(first, Some(Token::Word(word)) if matches!(word.keyword, Keyword::SELECT | Keyword::WITH));
    if !reads || tokens.iter().any(|it| it.token == Token::SemiColon) {
        return Err("must be one SELECT".to_owned());
    }
    let (mut pieces, mut from) = (Vec::new(), 0);
    for it in &tokens {
        let number = match (&it.token, engine) {
            (Token::Placeholder(mark), Engine::MySql) if mark == "?" => Some(pieces.len()),
            (Token::Placeholder(mark), Engine::Postgres) => {
                mark[1..].parse::<usize>().ok().map(|it| it.wrapping_sub(1))
            }
            _ => None,
        };
        if let Some(number) = number {
            pieces.push((text[from..offset(it.span.start)].to_owned(), number));
            from = offset(it.span.end);
        }
    }
    Ok((pieces, text[from..end].to_owned()))
}

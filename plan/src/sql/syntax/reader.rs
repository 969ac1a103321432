//! Flink's dialect, and the small steps that statements are read in.

use sqlparser::ast::{CastKind, DataType, Expr, Ident, ObjectName};
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::{guards, types};
use crate::sql::{Outcome, Refusal, ensure, refuse};

const LONGEST_SQL: usize = 128 << 10;

#[derive(Debug)]
struct Flink;

impl Dialect for Flink {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || matches!(character, '_' | '$')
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

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if parser.is_word(0, "MAP") && parser.peek_nth_token_ref(1).token == Token::LBracket {
            return Some(Err(ParserError::ParserError(format!("MAP[...] is not supported{}", parser.at()))));
        }
        let opens = parser.peek_nth_token_ref(1).token == Token::LParen;
        let kinds = [("CAST", CastKind::Cast), ("TRY_CAST", CastKind::TryCast)];
        let (_, kind) = kinds.into_iter().find(|(word, _)| opens && parser.word(word))?;
        Some(cast(parser, kind).map_err(|it| ParserError::ParserError(format!("{}{}", it.message, it.at))))
    }
}

/// sqlparser does not know Flink's types, so the tree has one as its text.
fn cast(parser: &mut Parser, kind: CastKind) -> Outcome<Expr> {
    parser.expect(&Token::LParen)?;
    let expr = parser.expr()?.into();
    parser.expect_words("AS")?;
    let is_sized = (parser.is_word(0, "CHAR") || parser.is_word(0, "VARCHAR"))
        && parser.peek_nth_token_ref(1).token == Token::LParen;
    let is_one_character = !is_sized && parser.is_word(0, "CHAR");
    let sized = is_sized
        .then(|| String::from_iter(parser.peek_tokens::<4>().iter().map(Token::to_string)).to_uppercase());
    let sized = sized.or(is_one_character.then(|| "CHAR(1)".to_owned()));
    let text = sized.unwrap_or(types::read(parser, 0)?.to_string());
    parser.expect(&Token::RParen)?;
    Ok(Expr::Cast {
        kind,
        expr,
        data_type: DataType::Custom(ObjectName::from(vec![Ident::new(text)]), Vec::new()),
        format: None,
    })
}

pub(super) fn parser(text: &str) -> Outcome<Parser<'static>> {
    ensure(
        text.len() <= LONGEST_SQL,
        Location::new(1, 1),
        format!("the SQL is longer than {} KiB", LONGEST_SQL >> 10),
    )?;
    let tokens = Tokenizer::new(&Flink, text.trim_start_matches('\u{feff}')).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| Refusal { at: error.location, message: error.message })?;
    guards::check(&tokens)?;
    let end = tokens
        .iter()
        .rfind(|it| !matches!(it.token, Token::Whitespace(_)))
        .map_or(Location::new(1, 1), |it| it.span.end);
    tokens.push(TokenWithSpan::at(Token::EOF, end, end));
    // It ends two types, as Flink has no such operator.
    let split = |it: TokenWithSpan| match it.token {
        Token::ShiftRight => vec![TokenWithSpan::new(Token::Gt, it.span); 2],
        _ => vec![it],
    };
    Ok(Parser::new(&Flink).with_tokens_with_locations(tokens.into_iter().flat_map(split).collect()))
}

pub(super) trait Read {
    fn at(&self) -> Location;
    fn is_at(&self, token: &Token) -> bool;
    fn is_word(&self, ahead: usize, word: &str) -> bool;
    /// Takes them all, or none.
    fn words(&mut self, words: &str) -> bool;
    fn unexpected<T>(&self, wanted: &str) -> Outcome<T>;
    fn expect(&mut self, token: &Token) -> Outcome<()>;
    fn name(&mut self) -> Outcome<Ident>;
    fn string(&mut self) -> Outcome<String>;
    fn expr(&mut self) -> Outcome<Expr>;
    /// Divided by commas.
    fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Outcome<T>) -> Outcome<Vec<T>>;

    fn word(&mut self, word: &str) -> bool {
        self.words(word)
    }

    fn expect_words(&mut self, words: &str) -> Outcome<()> {
        if self.words(words) { Ok(()) } else { self.unexpected(words) }
    }

    fn bracketed<T>(&mut self, inner: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.expect(&Token::LParen)?;
        let found = inner(self)?;
        self.expect(&Token::RParen).map(|()| found)
    }

    fn optional_names(&mut self) -> Outcome<Vec<Ident>> {
        if self.is_at(&Token::LParen) { self.bracketed(|it| it.list(Self::name)) } else { Ok(Vec::new()) }
    }

    /// Of a table or a view. There is one catalog, with one database.
    fn table_name(&mut self) -> Outcome<Ident> {
        let mut name = self.name()?;
        while self.is_at(&Token::Period) {
            let message = format!("the catalog or database `{name}` is not supported; name the table alone");
            ensure(
                ["default_catalog", "default_database"].contains(&&*name.value),
                name.span.start,
                message,
            )?;
            name = self.expect(&Token::Period).and_then(|()| self.name())?;
        }
        Ok(name)
    }

    fn comment(&mut self) -> Outcome<()> {
        if self.word("COMMENT") { self.string().map(drop) } else { Ok(()) }
    }
}

impl Read for Parser<'_> {
    fn at(&self) -> Location {
        self.peek_token_ref().span.start
    }

    fn is_at(&self, token: &Token) -> bool {
        self.peek_token_ref().token == *token
    }

    fn is_word(&self, ahead: usize, word: &str) -> bool {
        matches!(&self.peek_nth_token_ref(ahead).token, Token::Word(it) if it.quote_style.is_none() && it.value.eq_ignore_ascii_case(word))
    }

    fn words(&mut self, words: &str) -> bool {
        let are_next = words.split(' ').enumerate().all(|(ahead, word)| self.is_word(ahead, word));
        words.split(' ').filter(|_| are_next).for_each(|_| self.advance_token());
        are_next
    }

    /// A string is not quoted, as it may be a password that has lost its place.
    fn unexpected<T>(&self, wanted: &str) -> Outcome<T> {
        let found = match &self.peek_token_ref().token {
            Token::EOF => return refuse(self.at(), format!("the SQL ends where it needs {wanted}")),
            Token::Word(word) if word.quote_style == Some('"') => "a text in double quotes".to_owned(),
            Token::SingleQuotedString(_) => "a string".to_owned(),
            other => format!("`{}`", other.to_string().trim_matches('`')),
        };
        refuse(self.at(), format!("{found} is not supported here; expected {wanted}"))
    }

    fn expect(&mut self, token: &Token) -> Outcome<()> {
        if self.consume_token(token) { Ok(()) } else { self.unexpected(&format!("`{token}`")) }
    }

    fn name(&mut self) -> Outcome<Ident> {
        match self.peek_token() {
            TokenWithSpan { token: Token::Word(word), span }
                if word.quote_style != Some('"') && !word.value.is_empty() =>
            {
                self.advance_token();
                Ok(Ident::with_span(span, word.value))
            }
            _ => self.unexpected("a name, bare or in backticks"),
        }
    }

    fn string(&mut self) -> Outcome<String> {
        let Token::SingleQuotedString(text) = self.peek_token().token else {
            return self.unexpected("a string in single quotes");
        };
        self.advance_token();
        Ok(text)
    }

    fn expr(&mut self) -> Outcome<Expr> {
        let start = self.at();
        self.parse_expr().map_err(|error| {
            let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
                return Refusal {
                    at: start,
                    message: "the expression has too many brackets inside each other".to_owned(),
                };
            };
            let located = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
                let (line, column) = place.split_once(", Column: ")?;
                Some((Location::new(line.parse().ok()?, column.parse().ok()?), message))
            });
            let (at, message) = located.unwrap_or((start, &text));
            let parts = message.strip_prefix("Expected: ").and_then(|it| it.split_once(", found: "));
            let message = parts.map_or(message.to_owned(), |(wanted, found)| match found {
                "EOF" => format!("the SQL ends where it needs {wanted}"),
                _ => format!("`{found}` is not supported here; expected {wanted}"),
            });
            Refusal { at, message }
        })
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Outcome<T>) -> Outcome<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }
}

//! What is refused before anything is parsed, or quoted in an error.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};

use crate::sql::{Outcome, ensure, refuse};

/// It bounds the depth of a syntax tree, which is dropped by recursion.
const LONGEST_CHAIN: usize = 2000;
const SECRET_WORDS: [&str; 6] = ["password", "secret", "jaas", "user-info", "token", "keystore.key"];
/// By a part of the option's name. The first that fits counts.
const REPLACEMENTS: [(&str, &str); 11] = [
    ("bearer-auth", "'culvert.registry.token-secret' = 'NAME/KEY'"),
    ("registry.token", "'culvert.registry.token-secret' = 'NAME/KEY'"),
    ("confluent", "'culvert.registry.password-secret' = 'NAME/KEY'"),
    ("registry", "'culvert.registry.password-secret' = 'NAME/KEY'"),
    ("jaas", "spec.kafka.sasl.jaasConfig"),
    ("oauth", "spec.kafka.sasl.oauth.clientSecret"),
    ("truststore", "spec.kafka.tls.trustStorePassword"),
    ("keystore.password", "spec.kafka.tls.keyStorePassword"),
    ("keystore.key", "spec.kafka.tls.privateKey"),
    ("key.password", "spec.kafka.tls.keyPassword"),
    ("", "spec.kafka.sasl.password"),
];

pub(super) fn check(tokens: &[TokenWithSpan]) -> Outcome<()> {
    let is_hint = |it: &&TokenWithSpan| matches!(&it.token, Token::Whitespace(Whitespace::MultiLineComment(text)) if text.starts_with('+'));
    let words = Vec::from_iter(tokens.iter().filter(|it| !matches!(it.token, Token::Whitespace(_))));
    words.windows(3).try_for_each(password)?;
    if let Some(hint) = tokens.iter().find(is_hint) {
        return refuse(hint.span.start, "hints are not supported; put options in CREATE TABLE");
    }
    chains(&words)
}

fn password(tokens: &[&TokenWithSpan]) -> Outcome<()> {
    let (key, value) = match [0, 1, 2].map(|at| &tokens[at].token) {
        [Token::SingleQuotedString(key), Token::Eq, Token::SingleQuotedString(value)] => {
            (key, value.as_str())
        }
        // Without its quotes, it would be quoted as a syntax error. But `'token' = kind` is a condition.
        [Token::SingleQuotedString(key), Token::Eq, _] if key.contains('.') => (key, ""),
        _ => return Ok(()),
    };
    let name = key.to_lowercase();
    let is_reference = name.starts_with("culvert.") && name.ends_with("-secret");
    let has_login = value
        .split_once("://")
        .is_some_and(|(_, rest)| rest.split('/').next().is_some_and(|host| host.contains('@')));
    let is_secret =
        SECRET_WORDS.iter().any(|word| name.contains(word)) && !name.ends_with(".url") && !is_reference;
    let replacement = REPLACEMENTS.iter().find(|(part, _)| name.contains(part)).map_or("", |it| it.1);
    let message = format!(
        "'{key}' holds a credential, which SQL must not; put it in a Secret, and name that in {replacement}"
    );
    ensure(!is_secret && !has_login, tokens[0].span.start, message)
}

/// For each open bracket: the tokens of its item so far, and the most that an earlier item had.
fn chains(tokens: &[&TokenWithSpan]) -> Outcome<()> {
    let (mut outer, mut own) = (Vec::new(), [0, 0]);
    for token in tokens {
        let keyword = if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword };
        own = match (&token.token, keyword) {
            (Token::LParen | Token::LBracket, _) | (_, Keyword::CASE) => {
                outer.push(own);
                [0, 0]
            }
            (Token::RParen | Token::RBracket, _) | (_, Keyword::END) => {
                let [run, most] = outer.pop().unwrap_or([0, 0]);
                [run + 1 + own[0].max(own[1]), most]
            }
            (Token::SemiColon, _) => [0, 0],
            (Token::Comma, _) | (_, Keyword::WHEN) => [0, own[0].max(own[1])],
            _ => [own[0] + 1, own[1]],
        };
        if own[0] > LONGEST_CHAIN {
            return refuse(
                token.span.start,
                format!("an expression may have at most {LONGEST_CHAIN} words and signs in a row"),
            );
        }
    }
    Ok(())
}

//! Reads a user and password from a JAAS configuration. No error quotes any of it.

#[derive(PartialEq)]
enum Token {
    Word(String),
    Sign(char),
}

use Token::{Sign, Word};

/// As Java's `StreamTokenizer`, which Kafka reads it with.
fn tokens(text: &str) -> Result<Vec<Token>, &'static str> {
    let (mut rest, mut tokens) = (text.trim_start(), Vec::new());
    while let Some(first) = rest.chars().next() {
        rest = if rest.starts_with("//") {
            rest.split_once('\n').unwrap_or_default().1
        } else if let Some(comment) = rest.strip_prefix("/*") {
            comment.split_once("*/").unwrap_or_default().1
        } else if matches!(first, '"' | '\'') {
            let (mut word, mut characters) = (String::new(), rest[1..].chars());
            loop {
                match characters.next().ok_or("has a quote that is not closed")? {
                    '\\' => word.extend(characters.next().map(|it| {
                        [('n', '\n'), ('r', '\r'), ('t', '\t')]
                            .iter()
                            .find(|(name, _)| *name == it)
                            .map_or(it, |(_, meant)| *meant)
                    })),
                    end if end == first => break,
                    other => word.push(other),
                }
            }
            tokens.push(Word(word));
            characters.as_str()
        } else if "={};".contains(first) {
            tokens.push(Sign(first));
            &rest[1..]
        } else {
            let (word, after) = rest.split_at(
                rest.find(|c: char| c.is_whitespace() || "={};\"'".contains(c)).unwrap_or(rest.len()),
            );
            tokens.push(Word(word.to_owned()));
            after
        }
        .trim_start();
    }
    Ok(tokens)
}

pub(super) fn login(text: &str, is_plain: bool) -> Result<(String, String), &'static str> {
    let tokens = tokens(text)?;
    let section = tokens.windows(2).position(|pair| pair == [Word("KafkaClient".to_owned()), Sign('{')]);
    if section.is_none() && tokens.contains(&Sign('{')) {
        return Err("has no section `KafkaClient`");
    }
    let entry = tokens[section.map_or(0, |at| at + 2)..]
        .split(|token| *token == Sign(';'))
        .next()
        .unwrap_or_default();
    let names =
        |module: &str| entry.iter().any(|token| matches!(token, Word(word) if word.ends_with(module)));
    if !names(if is_plain { ".PlainLoginModule" } else { ".ScramLoginModule" }) {
        return Err(
            "does not name the login module of kafka.sasl.mechanism; only PlainLoginModule and ScramLoginModule are read",
        );
    }
    let option = |name: &str| {
        entry.windows(3).rev().find_map(|three| match three {
            [Word(key), Sign('='), Word(value)] if key == name => Some(value.clone()),
            _ => None,
        })
    };
    if option("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Err("asks for a delegation token, which is not supported");
    }
    option("username").zip(option("password")).ok_or("needs the options `username` and `password`")
}

#[test]
fn a_value_or_a_file_is_read_as_java_reads_it() {
    let entry = r#"org.apache.kafka.common.security.scram.ScramLoginModule required username = ann password="a\"b;\\//c";"#;
    let file = format!(
        "/* old */ Client {{ x required password=\"zk\"; }};\r\n// note\r\nKafkaClient {{\r\n  {entry}\r\n}};"
    );
    for text in [entry, &file, &format!("sasl.jaas.config={entry}")] {
        assert_eq!(login(text, false), Ok(("ann".into(), r#"a"b;\//c"#.into())));
    }
    for (text, is_plain) in [
        (entry, true),
        (&entry[..entry.len() - 2], false),
        ("Client { };", false),
        ("é = '", false),
        ("", false),
    ] {
        assert!(login(text, is_plain).is_err());
    }
}

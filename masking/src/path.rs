//! The JSONPath syntax of `fields`.

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Selector {
    Name(String),
    Index(usize),
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub selector: Selector,
    /// Written with `..`: the step may match at any depth.
    pub descendant: bool,
}

pub(crate) fn parse(path: &str) -> Result<Vec<Step>, &'static str> {
    let mut rest = path.strip_prefix('$').ok_or("a path starts with `$`, as in `$.card.number`")?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let descendant = rest.starts_with("..");
        let dotted = rest.strip_prefix("..").or(rest.strip_prefix('.'));
        let selector;
        (selector, rest) = match (dotted, dotted.unwrap_or(rest).strip_prefix('[')) {
            (_, Some(inside)) => bracketed(inside)?,
            (Some(name), None) => bare(name)?,
            (None, None) => return Err("expected `.` or `[` before the next step"),
        };
        steps.push(Step { selector, descendant });
    }
    Ok(steps)
}

fn bare(text: &str) -> Result<(Selector, &str), &'static str> {
    let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    let plain = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '$' | '@');
    match name {
        "" => Err("a name is missing after `.`"),
        "*" => Ok((Selector::Any, rest)),
        _ if name.chars().all(plain) => Ok((Selector::Name(name.to_owned()), rest)),
        _ => Err("write a name with spaces or punctuation in brackets, as in `$['card no']`"),
    }
}

fn bracketed(text: &str) -> Result<(Selector, &str), &'static str> {
    let text = text.trim_start();
    let (selector, rest) = match text.chars().next() {
        Some('*') => (Selector::Any, &text[1..]),
        Some(quote @ ('\'' | '"')) => quoted(&text[1..], quote)?,
        Some('?') => return Err("filters are not supported"),
        _ => {
            let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
            let index =
                digits.parse().map_err(|_| "brackets hold a quoted name, an index from 0 up, or `*`")?;
            (Selector::Index(index), rest)
        }
    };
    let rest = rest.trim_start().strip_prefix(']');
    let rest = rest.ok_or("expected `]`; write one path for each name or index")?;
    Ok((selector, rest))
}

fn quoted(text: &str, quote: char) -> Result<(Selector, &str), &'static str> {
    let mut escaped = false;
    for (at, character) in text.char_indices() {
        if character == quote && !escaped {
            let name = crate::json::unescape(&text[..at].replace("\\'", "'"));
            return Ok((Selector::Name(name), &text[at + 1..]));
        }
        escaped = character == '\\' && !escaped;
    }
    Err("a quote is not closed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_kind_of_step() {
        let steps = parse(r#"$.a['b\'c']..d[2].*..[*]["\u00e9"]"#).unwrap();
        let name = |name: &str| Selector::Name(name.into());
        let found: Vec<_> = steps.into_iter().map(|step| (step.selector, step.descendant)).collect();
        let expected = [
            (name("a"), false),
            (name("b'c"), false),
            (name("d"), true),
            (Selector::Index(2), false),
            (Selector::Any, false),
            (Selector::Any, true),
            (name("é"), false),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_path_that_would_silently_match_nothing_is_refused() {
        for path in [
            "a.b",
            "$a",
            "$.",
            "$...a",
            "$.a b",
            "$.a,b",
            "$.a*",
            "$[-1]",
            "$[0:2]",
            "$['a','b']",
            "$['a",
            "$[?(@.a)]",
            "$[",
        ] {
            assert!(parse(path).is_err(), "{path}");
        }
    }
}

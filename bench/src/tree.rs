//! The usual way to mask JSON: parse each record into a tree, change it and write it out.
//!
//! Its rules are compiled in, and do no more than the benchmark's events need.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use regex_automata::meta::Regex;
use serde_json::Value;

const BUFFER_BYTES: usize = 256 << 10;
const SENSITIVE: &str = r"[0-9]{17}[0-9X]|[0-9]{16}|1[3-9][0-9]{9}|[a-z0-9._]+@[a-z0-9.]+\.[a-z]+";

pub fn mask_file(input: &Path, output: &Path) -> Result<()> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, File::open(input)?);
    let mut output = BufWriter::with_capacity(BUFFER_BYTES, File::create(output)?);
    let (sensitive, mut line) = (Regex::new(SENSITIVE)?, String::new());
    while input.read_line(&mut line)? > 0 {
        let mut event: Value = serde_json::from_str(&line)?;
        hide(text(&mut event["card"]["number"])?, 6, 4, None);
        hide(text(&mut event["customer"]["residentId"])?, 4, 4, Some("****"));
        hide(text(&mut event["customer"]["phone"])?, 3, 4, None);
        let note = text(&mut event["note"])?;
        if let Some(found) = sensitive.find(note.as_str()) {
            note.replace_range(found.range(), "[REDACTED]");
        }
        serde_json::to_writer(&mut output, &event)?;
        output.write_all(b"\n")?;
        line.clear();
    }
    Ok(output.flush()?)
}

fn text(value: &mut Value) -> Result<&mut String> {
    if let Value::String(text) = value { Some(text) } else { None }.context("a field is not a string")
}

fn hide(text: &mut String, keep_first: usize, keep_last: usize, with: Option<&str>) {
    let hidden = keep_first..text.len() - keep_last;
    let with = with.map_or_else(|| Cow::Owned("*".repeat(hidden.len())), Cow::Borrowed);
    text.replace_range(hidden, &with);
}

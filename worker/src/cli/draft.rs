//! What `culvert scan` prints: a MaskingRule, with the findings as comments above it.

use std::collections::BTreeSet;

use culvert_crds::API_VERSION;
use culvert_masking::survey::Tally;
use culvert_plan::rules::MOST_RULES;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::diff::printable;

pub(super) fn report(scanned: u64, findings: &[(String, Tally)]) -> String {
    let mut lines = vec![format!("# Records scanned: {scanned}")];
    if findings.is_empty() {
        lines.push("# Nothing was found, so there is no rule to draft.".to_owned());
    } else {
        lines.extend(table(findings));
    }
    lines.push("# No detector finds names or postal addresses. Look for their fields yourself.".to_owned());
    if !findings.is_empty() {
        lines.push(format!(
            "apiVersion: {API_VERSION}\nkind: MaskingRule\nmetadata:\n  name: draft\nspec:\n  rules:"
        ));
        lines.extend(rules(findings));
    }
    lines.join("\n")
}

fn table(findings: &[(String, Tally)]) -> Vec<String> {
    let mut rows = vec![("Field".to_owned(), "Found".to_owned(), "In".to_owned())];
    for (path, Tally { values, in_values, in_keys, personal_name, .. }) in findings {
        let mut add = |found: String, count: String| rows.push((printable(path), found, count));
        in_values.iter().for_each(|(detector, count)| {
            add(format!("{detector:?}"), format!("{count} of {values} values"))
        });
        in_keys.iter().for_each(|(detector, count)| add(format!("{detector:?}"), format!("{count} keys")));
        if *personal_name {
            add("(by its name)".to_owned(), String::new());
        }
    }
    let width = rows.iter().map(|(path, ..)| path.width()).max().unwrap_or_default();
    let row = |(path, found, count): (String, String, String)| {
        format!("#   {path}{}  {found:15}  {count}", " ".repeat(width - path.width())).trim_end().to_owned()
    };
    rows.into_iter().map(row).collect()
}

/// A field that mostly holds just the value is masked whole, which also covers values that fail
/// their check. All that was found is looked for everywhere else, as a sample shows only so much.
fn rules(findings: &[(String, Tally)]) -> Vec<String> {
    let whole = findings
        .iter()
        .filter(|(path, it)| !path.ends_with(['$', '*']) && (it.personal_name || 2 * it.whole > it.values));
    let paths: Vec<_> = whole.map(|(path, _)| path).collect();
    let detectors: BTreeSet<_> =
        findings.iter().flat_map(|(_, it)| it.in_values.keys().chain(it.in_keys.keys())).collect();
    let mut lines = Vec::new();
    // A rule for each, as far as there is room, so that one that stops matching is noticed.
    for paths in paths.chunks(paths.len().div_ceil(MOST_RULES - 1).max(1)) {
        let fields: Vec<_> = paths.iter().map(|path| yaml_string(path)).collect();
        lines.push(format!(
            "    - name: {}\n      fields: [{}]",
            fields[0].replacen("$.", "", 1),
            fields.join(", ")
        ));
    }
    if !detectors.is_empty() {
        lines.push(format!("    - name: found anywhere\n      detect: {:?}", Vec::from_iter(detectors)));
    }
    lines
}

/// JSON's strings are YAML's too, but for the control characters that JSON need not escape.
fn yaml_string(text: &str) -> String {
    let escape = |it: char| if it.is_control() { format!("\\u{:04x}", it as u32) } else { it.to_string() };
    json!(text).to_string().chars().map(escape).collect()
}

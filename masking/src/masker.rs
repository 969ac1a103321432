//! Applies a set of rules to whole records.

use crate::csv::Csv;
use crate::walk::Walk;
use crate::{AllowList, Format, Rejection, Rule};

/// Compiled rules with their working memory. Each thread uses its own clone.
#[derive(Clone)]
pub struct Masker {
    walk: Walk,
    matched: Vec<bool>,
}

impl Masker {
    /// A field stays only if every one of the `lists` keeps it.
    pub fn new(rules: Vec<Rule>, lists: &[AllowList]) -> Masker {
        Masker { matched: vec![false; rules.len()], walk: Walk::new(rules, lists) }
    }

    /// Appends the masked form of `record` to `out`. A refused record appends nothing.
    pub fn mask(&mut self, format: &Format, record: &str, out: &mut String) -> Result<(), Rejection> {
        let walk = &mut self.walk;
        walk.reset();
        match format {
            Format::Json => walk.json(record)?,
            Format::Text => walk.line(record)?,
            Format::Csv(csv) => walk.row(csv, record)?,
        }
        self.matched.fill(false);
        walk.hits.iter().for_each(|&rule| self.matched[rule] = true);
        let unmatched =
            walk.rules.iter().zip(&self.matched).find(|(rule, matched)| rule.required && !**matched);
        match unmatched {
            Some((rule, _)) => Err(Rejection::RequiredRuleUnmatched { rule: rule.name.clone() }),
            None => self.finish(record, out),
        }
    }

    pub fn mask_header(&mut self, csv: &Csv, header: &str, out: &mut String) -> Result<(), Rejection> {
        self.walk.reset();
        self.walk.header(csv, header)?;
        self.finish(header, out)
    }

    fn finish(&self, record: &str, out: &mut String) -> Result<(), Rejection> {
        if let Some(rule) = self.walk.matcher.too_costly {
            return Err(Rejection::TooCostly { rule: self.walk.rules[rule].name.clone() });
        }
        self.walk.edits.apply(0, record, out);
        Ok(())
    }

    /// Whether it shows a letter or digit of `record` that `other` hides. Both have just masked it.
    pub fn exposes(&self, other: &Masker, record: &str) -> bool {
        crate::exposure::exposes(record, &other.walk.edits, &self.walk.edits)
    }

    /// For each rule, whether it masked something in the last record.
    pub fn matched(&self) -> &[bool] {
        &self.matched
    }

    /// The names that its paths start with: for CSV, the columns that it reads.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.walk.scopes.root_names()
    }
}

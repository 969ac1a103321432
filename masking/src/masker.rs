//! Applies a set of rules to whole records.

use crate::csv::Csv;
use crate::json::Layout;
use crate::walk::{Spot, Walk};
use crate::{AllowList, Format, Rejection, Rule};

/// Compiled rules with their working memory. Each thread uses its own clone.
#[derive(Clone)]
pub struct Masker {
    walk: Walk,
    layout: Layout<Spot>,
    /// For each rule, the number of the one that it is a part of.
    wholes: Vec<usize>,
    required: Vec<usize>,
}

impl Masker {
    /// A field stays only if every one of the `lists` keeps it.
    pub fn new(rules: Vec<Rule>, lists: &[AllowList]) -> Masker {
        let required =
            (0..rules.len()).filter(|&rule| rules[rule].required && !rules[rule].continues).collect();
        let wholes = rules.iter().scan(0, |count, rule| {
            *count += usize::from(!rule.continues);
            Some(*count - 1)
        });
        Masker {
            required,
            wholes: wholes.collect(),
            layout: Layout::default(),
            walk: Walk::new(rules, lists),
        }
    }

    /// Has it refuse a record whose matches would take more than about `bytes`.
    pub fn limit_memory(&mut self, bytes: usize) {
        self.walk.edits.most_bytes = bytes;
        self.walk.matcher.limit_memory(bytes / 2);
    }

    /// Appends the masked form of `record` to `out`. A refused record appends nothing.
    pub fn mask(&mut self, format: &Format, record: &str, out: &mut String) -> Result<(), Rejection> {
        let walk = &mut self.walk;
        walk.edits.shrink();
        walk.reset();
        if walk.scopes.shrink() {
            self.layout = Layout::default();
        }
        walk.knows_names = matches!(format, Format::Typed(_));
        match format {
            Format::Json | Format::Typed(_) => walk.json(&mut self.layout, record)?,
            Format::Text => walk.line(record)?,
            Format::Csv(csv) => walk.row(csv, record)?,
        }
        match self
            .required
            .iter()
            .find(|&&rule| walk.hits.iter().all(|&hit| self.wholes[hit] != self.wholes[rule]))
        {
            Some(&rule) if !walk.edits.is_incomplete => {
                Err(Rejection::RequiredRuleUnmatched { rule: walk.rules[rule].name.clone() })
            }
            _ => self.finish(record, out),
        }
    }

    /// As [`Masker::mask`], for a made-up record, in which no rule has to match.
    pub fn mask_sample(&mut self, format: &Format, sample: &str, out: &mut String) -> Result<(), Rejection> {
        let required = std::mem::take(&mut self.required);
        let outcome = self.mask(format, sample, out);
        self.required = required;
        outcome
    }

    pub fn mask_header(&mut self, csv: &Csv, header: &str, out: &mut String) -> Result<(), Rejection> {
        self.walk.reset();
        self.walk.header(csv, header)?;
        self.finish(header, out)
    }

    fn finish(&self, record: &str, out: &mut String) -> Result<(), Rejection> {
        if let Some(rule) = self.walk.matcher.too_costly {
            return Err(Rejection::TooCostly { rule: self.walk.rules[rule].name.clone() });
        } else if self.walk.edits.is_incomplete || self.walk.matcher.has_too_many {
            return Err(Rejection::TooLargeForMemory);
        }
        self.walk.edits.apply(0, record, out);
        Ok(())
    }

    /// Whether it shows a letter or digit of `record` that `other` hides. Both have just masked it.
    pub fn exposes(&self, other: &Masker, record: &str) -> bool {
        crate::exposure::exposes(record, &other.walk.edits, &self.walk.edits)
    }

    /// The index of the rule of each match in the last record.
    pub fn hits(&self) -> impl Iterator<Item = usize> {
        self.walk.hits.iter().map(|&hit| self.wholes[hit])
    }

    /// The names that its paths start with: for CSV, the columns that it reads.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.walk.scopes.root_names()
    }
}

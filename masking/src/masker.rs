//! Applies a set of rules to whole records.

use crate::csv::Csv;
use crate::json::Layout;
use crate::matches::GaveUp;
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
        self.walk.matcher.limit_memory(bytes);
    }

    /// Appends the masked form of `record` to `out`. A refused record appends nothing.
    pub fn mask(&mut self, format: &Format, record: &str, out: &mut String) -> Result<(), Rejection> {
        let walk = &mut self.walk;
        walk.edits.shrink();
        walk.reset();
        if walk.scopes.shrink() {
            self.layout = Layout::default();
        }
        walk.knows_names = format.is_binary();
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
            Some(&rule) if !walk.edits.is_incomplete && walk.matcher.gave_up.is_none() => {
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
        match self.walk.matcher.gave_up {
            Some(GaveUp::CostlyRegex { rule }) => {
                return Err(Rejection::TooCostly { rule: self.walk.rules[rule].name.clone() });
            }
            Some(GaveUp::TooManyLayers) => return Err(Rejection::TooOftenEscaped),
            Some(GaveUp::OutOfMemory) => return Err(Rejection::TooLargeForMemory),
            None if self.walk.edits.is_incomplete => return Err(Rejection::TooLargeForMemory),
            None => {}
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

    /// Each path at which the last record has a value, as the index of its rule and that in the rule's
    /// `fields`. Only rules with several paths have theirs counted.
    pub fn paths_reached(&self) -> impl Iterator<Item = (usize, usize)> {
        let paths = self.walk.scopes.counted_paths().iter().zip(&self.walk.reached);
        paths.filter(|(_, reached)| **reached).map(|((rule, field), _)| (self.wholes[*rule], *field))
    }

    /// Whether it hides a column whatever its name, and so must never take values for a header.
    pub fn hides_any_column(&self) -> bool {
        self.walk.scopes.clone().hides_any_member()
    }

    /// The names that its paths start with: for CSV, the columns that it reads.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.walk.scopes.root_names()
    }
}

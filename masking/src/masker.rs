//! Applies a set of rules to whole records.

use crate::rule::Rule;
use crate::scope::ScopeId;
use crate::walk::Walk;
use crate::{Format, Rejection};

/// Compiled rules with their working memory. Each thread uses its own clone.
#[derive(Clone)]
pub struct Masker {
    walk: Walk,
    required: Vec<usize>,
}

impl Masker {
    pub fn new(rules: Vec<Rule>) -> Masker {
        Masker {
            required: (0..rules.len()).filter(|&rule| rules[rule].required).collect(),
            walk: Walk::new(rules),
        }
    }

    /// Appends the masked form of `record` to `out`. A refused record appends nothing.
    pub fn mask(&mut self, format: Format, record: &str, out: &mut String) -> Result<(), Rejection> {
        let walk = &mut self.walk;
        walk.reset();
        match format {
            Format::Json => walk.document(record, ScopeId::JSON_ROOT, 0)?,
            Format::Text => walk.text(record, ScopeId::TEXT_ROOT, 0)?,
        }
        if let Some(&rule) = self.required.iter().find(|rule| !walk.hits.contains(rule)) {
            let rule = walk.rules[rule].name.clone();
            return Err(Rejection::RequiredRuleUnmatched { rule });
        }
        walk.edits.apply(0, record, out);
        Ok(())
    }
}

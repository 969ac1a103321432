//! A CSV row, which rules see as an object with a member for each column.

use super::{Fate, Place, Walk};
use crate::Rejection;
use crate::csv::Csv;
use crate::detect::Names;
use crate::scope::ScopeId;

impl Walk {
    /// A cell that is removed is left empty, so that the columns stay in their places.
    pub fn row(&mut self, csv: &Csv, row: &str) -> Result<(), Rejection> {
        let (cells, mut scope) = (csv.cells(row)?, ScopeId::ROOT);
        if !self.scopes[scope].filters.is_empty() {
            let siblings =
                csv.columns.iter().zip(&cells).map(|(name, cell)| (name.into(), (&*cell.value).into()));
            scope = self.scopes.tested(scope, &siblings.collect::<Vec<_>>());
        }
        for (name, cell) in csv.columns.iter().zip(cells) {
            let (place, first) = (
                Place { scope: self.scopes.member(scope, name), depth: 1, names: Names::of(name) },
                self.edits.len(),
            );
            // An empty cell is null.
            if place.scope == ScopeId::NONE || cell.value.is_empty() {
                self.reach(place.scope);
                continue;
            }
            let fate = self.text(&cell.value, place)?;
            let cuts_start = self.edits.cuts_start(first);
            let masked = match (self.edits.take_applied(first, &cell.value), fate) {
                (_, Fate::Removed) => String::new(),
                // A spreadsheet would run what the cut has brought to the front.
                (Some(masked), _) if cuts_start && masked.starts_with(['=', '+', '-', '@']) => {
                    format!("'{masked}")
                }
                (Some(masked), _) => masked,
                (None, _) => continue,
            };
            let quoted = row[cell.span.clone()].starts_with('"');
            self.edits.push(cell.span, |out| csv.write_cell(&masked, quoted, out));
        }
        Ok(())
    }

    /// Column names are searched as an object's keys are.
    pub fn header(&mut self, csv: &Csv, row: &str) -> Result<(), Rejection> {
        for cell in csv.cells(row)? {
            let (active, first) = (&self.scopes[ScopeId::ROOT].searching, self.edits.len());
            self.matcher.mask(
                &self.rules,
                active,
                &cell.value,
                Names::default(),
                &mut self.edits,
                &mut self.hits,
            );
            if let Some(masked) = self.edits.take_applied(first, &cell.value) {
                self.edits.push(cell.span, |out| csv.write_cell(&masked, false, out));
            }
        }
        Ok(())
    }
}

//! Where a file run writes.

use std::path::Path;

use culvert_plan::Plan;

use super::LineFile;
use crate::fault::Fault;
use crate::invalid::Invalid;
use crate::stage::{Input, Outgoing, Output, Route};

#[derive(Clone, Copy)]
pub struct OutputPaths<'a> {
    /// Standard output, if there is none.
    pub sink: Option<&'a Path>,
    pub late: Option<&'a Path>,
    pub dead_letter: Option<&'a Path>,
}

pub(super) struct Outputs {
    /// The input line in hand.
    pub line: i64,
    /// Stands in for the shuffle topic.
    pub frames: Vec<Vec<u8>>,
    input_name: String,
    drops_late: bool,
    sink: LineFile,
    late: Option<LineFile>,
    dead_letter: Option<LineFile>,
}

impl Outputs {
    pub fn create(plan: &Plan, input_name: &str, paths: OutputPaths) -> Result<Outputs, Fault> {
        let optional = |path: Option<&Path>| path.map(|path| LineFile::create(Some(path))).transpose();
        Ok(Outputs {
            line: 0,
            frames: Vec::new(),
            input_name: input_name.to_owned(),
            drops_late: plan.late_topic().is_none(),
            sink: LineFile::create(paths.sink)?,
            late: optional(paths.late)?,
            dead_letter: optional(paths.dead_letter)?,
        })
    }

    pub fn flush(&mut self) -> Result<(), Fault> {
        [&mut self.sink]
            .into_iter()
            .chain(&mut self.late)
            .chain(&mut self.dead_letter)
            .try_for_each(LineFile::flush)
    }

    pub fn finish(self, durably: bool) -> Result<(), Fault> {
        [self.sink]
            .into_iter()
            .chain(self.late)
            .chain(self.dead_letter)
            .try_for_each(|file| file.finish(durably))
    }

    fn stop(&self, cause: impl std::fmt::Display, option: &str) -> Fault {
        let (name, line) = (&self.input_name, self.line);
        Fault::lasting(
            "InvalidRecord",
            format!("{name}, line {line}: {cause}; pass {option} PATH to set such lines aside"),
        )
    }
}

impl Output for Outputs {
    fn send(&mut self, record: Outgoing) -> Result<(), Fault> {
        let value = record.value.unwrap_or_default();
        match (record.route, &mut self.late) {
            (Route::Sink, _) => return self.sink.write(value),
            (Route::Late, Some(late)) => return late.write(value),
            (Route::Late, None) if self.drops_late => {}
            (Route::Late, None) => {
                return Err(self.stop("the record is late, as its window has ended", "--late"));
            }
            (Route::Shuffle { .. }, _) => self.frames.push(value.to_vec()),
        }
        Ok(())
    }

    fn dead_letter(&mut self, _: Input, line: i64, why: &Invalid) -> Result<bool, Fault> {
        let Some(file) = &mut self.dead_letter else {
            return Err(self.stop(why, "--dead-letter"));
        };
        let letter = serde_json::json!({"file": self.input_name, "line": line, "reason": why.reason(), "message": why.to_string()});
        file.write(letter.to_string().as_bytes()).map(|()| true)
    }
}

//! Where a file run writes.

use std::path::Path;

use culvert_plan::Plan;
use serde_json::json;

use super::LineFile;
use crate::fault::Fault;
use crate::invalid::Invalid;
use crate::shuffle::Frame;
use crate::stage::{Origin, Outgoing, Output, Route, Sink};

#[derive(Clone, Copy)]
pub struct OutputPaths<'a> {
    /// Standard output, if there is none.
    pub sink: Option<&'a Path>,
    pub late: Option<&'a Path>,
    pub dead_letter: Option<&'a Path>,
}

pub(super) struct Outputs {
    /// Stands in for each stateful step's shuffle topic.
    pub frames: Vec<Vec<Frame>>,
    input_name: String,
    /// Each stateful step's name, and whether it drops late records.
    steps: Vec<(String, bool)>,
    sink: LineFile,
    late: Option<LineFile>,
    dead_letter: Option<LineFile>,
}

impl Outputs {
    pub fn create(plan: &Plan, input_name: &str, paths: OutputPaths) -> Result<Outputs, Fault> {
        let optional = |path: Option<&Path>| path.map(|path| LineFile::create(Some(path))).transpose();
        Ok(Outputs {
            frames: plan.stateful.iter().map(|_| Vec::new()).collect(),
            input_name: input_name.to_owned(),
            steps: plan
                .stateful
                .iter()
                .map(|step| (step.name.clone(), step.late_topic().is_none()))
                .collect(),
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

    fn stop(&self, origin: Origin, cause: impl std::fmt::Display, option: &str) -> Fault {
        let place = match origin.step {
            Some(step) => format!("a result of the step `{}`", self.steps[step].0),
            None => format!("{}, line {}", self.input_name, origin.offset),
        };
        Fault::lasting(
            "InvalidRecord",
            format!("{place}: {cause}; pass {option} PATH to set such records aside"),
        )
    }
}

impl Sink for Outputs {
    fn send(&mut self, record: Outgoing) -> Result<(), Fault> {
        let value = record.value.unwrap_or_default();
        match (record.route, &mut self.late) {
            (Route::Sink, _) => self.sink.write(value),
            (Route::Late(_), Some(late)) => late.write(value),
            (Route::Late(step), None) if self.steps[step].1 => Ok(()),
            (Route::Late(_), None) => {
                Err(self.stop(record.origin, "the record is late, as its window has ended", "--late"))
            }
        }
    }
}

impl Output for Outputs {
    fn keeps_late(&self, step: usize) -> bool {
        self.late.is_some() || !self.steps[step].1
    }

    /// Any commit may be the last.
    fn spaces_out_progress(&self) -> bool {
        false
    }

    fn can_wait(&self) -> bool {
        false
    }

    fn shuffle(&mut self, step: usize, _: usize, frame: Frame) -> Result<(), Fault> {
        self.frames[step].push(frame);
        Ok(())
    }

    fn dead_letter(&mut self, origin: Origin, why: &Invalid) -> Result<bool, Fault> {
        let Some(file) = &mut self.dead_letter else {
            return Err(self.stop(origin, why, "--dead-letter"));
        };
        let (kind, place) =
            origin.step.map_or(("line", json!(origin.offset)), |step| ("step", json!(self.steps[step].0)));
        let letter =
            json!({"file": self.input_name, kind: place, "reason": why.reason(), "message": why.to_string()});
        file.write(letter.to_string().as_bytes()).map(|()| true)
    }
}

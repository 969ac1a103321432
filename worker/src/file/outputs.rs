//! Where a file run writes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::path::Path;

use culvert_plan::Plan;

use crate::fault::Fault;
use crate::invalid::Invalid;
use crate::stage::{Input, Outgoing, Output, Route};

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct OutputPaths<'a> {
    /// Standard output, if there is none.
    pub sink: Option<&'a Path>,
    pub late: Option<&'a Path>,
    pub dead_letter: Option<&'a Path>,
}

struct LineFile {
    name: String,
    writer: BufWriter<File>,
}

impl LineFile {
    fn create(path: Option<&Path>) -> Result<LineFile, Fault> {
        let (name, file) = match path.filter(|path| *path != Path::new("-")) {
            Some(path) => (path.display().to_string(), File::create(path)),
            None => ("standard output".to_owned(), io::stdout().as_fd().try_clone_to_owned().map(File::from)),
        };
        let file = file.map_err(|error| failed(&name, &error))?;
        Ok(LineFile { name, writer: BufWriter::with_capacity(BUFFER_BYTES, file) })
    }

    fn write(&mut self, line: &[u8]) -> Result<(), Fault> {
        let written = self.writer.write_all(line).and_then(|()| self.writer.write_all(b"\n"));
        written.map_err(|error| failed(&self.name, &error))
    }
}

fn failed(name: &str, error: &io::Error) -> Fault {
    Fault::lasting("OutputFailed", format!("{name}: {error}"))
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

    fn each(&mut self, action: impl Fn(&mut BufWriter<File>) -> io::Result<()>) -> Result<(), Fault> {
        let mut files = [&mut self.sink].into_iter().chain(&mut self.late).chain(&mut self.dead_letter);
        files.try_for_each(|file| action(&mut file.writer).map_err(|error| failed(&file.name, &error)))
    }

    pub fn flush(&mut self) -> Result<(), Fault> {
        self.each(Write::flush)
    }

    pub fn sync(&mut self) -> Result<(), Fault> {
        self.each(|writer| match writer.get_ref().metadata()?.is_file() {
            true => writer.get_ref().sync_data(),
            false => Ok(()),
        })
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

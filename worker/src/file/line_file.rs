//! A file that is written line by line, and gzipped if its name says so.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::fault::Fault;

const BUFFER_BYTES: usize = 256 << 10;

enum Writer {
    Plain(BufWriter<File>),
    Gzip(BufWriter<GzEncoder<File>>),
}

pub struct LineFile {
    name: String,
    writer: Writer,
}

impl LineFile {
    /// `None` and `-` are standard output.
    pub fn create(path: Option<&Path>) -> Result<LineFile, Fault> {
        let (name, file) = match path.filter(|path| *path != Path::new("-")) {
            Some(path) => (path.display().to_string(), File::create(path)),
            None => ("standard output".to_owned(), io::stdout().as_fd().try_clone_to_owned().map(File::from)),
        };
        let file = file.map_err(|error| failed(&name, &error))?;
        let writer = match name.ends_with(".gz") {
            true => Writer::Gzip(BufWriter::with_capacity(
                BUFFER_BYTES,
                GzEncoder::new(file, Compression::fast()),
            )),
            false => Writer::Plain(BufWriter::with_capacity(BUFFER_BYTES, file)),
        };
        Ok(LineFile { name, writer })
    }

    pub fn write(&mut self, line: &[u8]) -> Result<(), Fault> {
        let written = match &mut self.writer {
            Writer::Plain(writer) => writer.write_all(line).and_then(|()| writer.write_all(b"\n")),
            Writer::Gzip(writer) => writer.write_all(line).and_then(|()| writer.write_all(b"\n")),
        };
        written.map_err(|error| failed(&self.name, &error))
    }

    /// For whoever reads along, which nobody does with gzip.
    pub fn flush(&mut self) -> Result<(), Fault> {
        let Writer::Plain(writer) = &mut self.writer else { return Ok(()) };
        writer.flush().map_err(|error| failed(&self.name, &error))
    }

    /// If `durably`, the file is on disk when this returns.
    pub fn finish(self, durably: bool) -> Result<(), Fault> {
        let file = match self.writer {
            Writer::Plain(writer) => writer.into_inner().map_err(io::Error::from),
            Writer::Gzip(writer) => writer.into_inner().map_err(io::Error::from).and_then(GzEncoder::finish),
        };
        let synced = file
            .and_then(|file| if durably && file.metadata()?.is_file() { file.sync_data() } else { Ok(()) });
        synced.map_err(|error| failed(&self.name, &error))
    }
}

fn failed(name: &str, error: &io::Error) -> Fault {
    Fault::lasting("OutputFailed", format!("{name}: {error}"))
}

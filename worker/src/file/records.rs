//! Cuts a file into records, in bounded memory: lines, or rows of CSV.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::sync::Arc;

use culvert_masking::csv::{Quoting, Wanted};
use culvert_masking::{Format, MAX_RECORD_BYTES};
use flate2::bufread::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressStyle};

use crate::fault::Fault;

const BUFFER_BYTES: usize = 256 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Enough to tell that a record is too long, whatever starts and ends it.
const LONGEST_KEPT: usize = MAX_RECORD_BYTES + 8;

pub struct InputFile {
    pub file: File,
    /// What messages and dead letters call it.
    pub name: String,
    pub shows_progress: bool,
}

/// As the first record shows them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LineEnds {
    Unknown,
    /// Or CRLF. A CR alone is then a part of its line.
    Lf,
    Cr,
}

pub struct Records {
    /// With the columns, once a header has named them.
    pub format: Format,
    pub name: String,
    /// The line that the record in hand starts on.
    pub line: i64,
    input: BufReader<Box<dyn Read>>,
    is_pipe: bool,
    lines_read: i64,
    /// The length of the record in hand if it is still in the buffer of `input`. If not, it is in `copy`.
    in_place: usize,
    copy: Vec<u8>,
    quoting: Quoting,
    line_ends: LineEnds,
    /// The last record has ended in a CR, to which an LF may belong.
    is_after_cr: bool,
    /// The record in hand is too long, and its end has not been read.
    unfinished: bool,
    /// The record in hand has not been taken yet.
    held_back: bool,
}

impl Records {
    pub fn open(
        InputFile { file, name, shows_progress }: InputFile,
        format: Format,
    ) -> Result<Records, Fault> {
        let length =
            file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
        let progress =
            if shows_progress && !file.is_terminal() { progress_bar(length) } else { ProgressBar::hidden() };
        let mut raw = BufReader::new(progress.wrap_read(file));
        let is_gzip = raw.fill_buf().map_err(|error| unreadable(&name, &error))?.starts_with(&GZIP_MAGIC);
        let input: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(raw)) } else { Box::new(raw) };
        Ok(Records {
            format,
            name,
            line: 0,
            input: BufReader::with_capacity(BUFFER_BYTES, input),
            is_pipe: length.is_none(),
            lines_read: 0,
            in_place: 0,
            copy: Vec::new(),
            quoting: Quoting::default(),
            line_ends: LineEnds::Unknown,
            is_after_cr: false,
            unfinished: false,
            held_back: false,
        })
    }

    /// Looks at the first record. For CSV, takes the columns from it, and gives it if it is a header.
    pub fn read_header(&mut self, wanted: &Wanted) -> Result<Option<Vec<u8>>, Fault> {
        self.held_back = self.advance()?;
        // Some lines of it are JSON on their own, and would pass as records that no path fits.
        let indented = matches!(self.record().trim_ascii(), b"{" | b"[")
            && matches!(self.unread(), [b' ' | b'\t', ..] | [b'\n', b' ' | b'\t', ..]);
        if self.record().starts_with(b"Obj\x01") {
            return Err(self.invalid("this is an Avro container file; give its records as lines of JSON, as `avro cat` prints them"));
        } else if indented && self.format == Format::Json {
            return Err(
                self.invalid("the JSON is spread over many lines; put each record on one, as `jq -c` does")
            );
        }
        let (Format::Csv(mut csv), true) = (self.format.clone(), self.held_back) else { return Ok(None) };
        let is_header = Arc::make_mut(&mut csv)
            .read_header(self.record(), wanted)
            .map_err(|error| self.invalid(error))?;
        (self.format, self.held_back) = (Format::Csv(csv), !is_header);
        Ok(is_header.then(|| self.record().to_vec()))
    }

    pub fn invalid(&self, cause: impl std::fmt::Display) -> Fault {
        Fault::lasting("InvalidRecord", format!("{}, line {}: {cause}", self.name, self.line))
    }

    /// Moves to the next record, if there is one. Only in text is a blank line a record.
    pub fn advance(&mut self) -> Result<bool, Fault> {
        if std::mem::take(&mut self.held_back) {
            return Ok(true);
        }
        while self.read_record().map_err(|error| unreadable(&self.name, &error))? {
            if !self.format.is_blank(self.record()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Without its line break. One that is too long is cut, but is still too long.
    #[inline(always)]
    pub fn record(&self) -> &[u8] {
        let bytes = if self.in_place > 0 { &self.input.buffer()[..self.in_place] } else { &self.copy };
        let bytes = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        // Any line can start with one, where files were joined.
        bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)
    }

    /// Whether the next record may be long in coming.
    pub fn may_wait(&self) -> bool {
        self.is_pipe && self.line_end(self.unread().trim_ascii_start()).is_none()
    }

    fn line_end(&self, bytes: &[u8]) -> Option<usize> {
        if self.line_ends == LineEnds::Lf {
            memchr::memchr(b'\n', bytes)
        } else {
            memchr::memchr2(b'\n', b'\r', bytes)
        }
    }

    fn unread(&self) -> &[u8] {
        &self.input.buffer()[self.in_place..]
    }

    fn read_record(&mut self) -> io::Result<bool> {
        self.input.consume(std::mem::take(&mut self.in_place));
        while self.unfinished {
            self.copy.clear();
            self.read_on()?;
        }
        self.copy.clear();
        (self.line, self.quoting) = (self.lines_read + 1, Quoting::default());
        if std::mem::take(&mut self.is_after_cr) {
            let is_crlf = self.input.fill_buf()?.starts_with(b"\n");
            self.input.consume(is_crlf.into());
            self.learn(if is_crlf { LineEnds::Lf } else { LineEnds::Cr });
        }
        if self.line_ends == LineEnds::Lf
            && !matches!(self.format, Format::Csv(_))
            && let Some(end) = memchr::memchr(b'\n', self.unread())
        {
            (self.in_place, self.lines_read) = (end + 1, self.line);
            return Ok(true);
        }
        self.read_on()?;
        Ok(!self.copy.is_empty())
    }

    fn read_on(&mut self) -> io::Result<()> {
        self.unfinished = true;
        while self.unfinished && self.copy.len() < LONGEST_KEPT {
            self.input.fill_buf()?;
            let buffer = self.input.buffer();
            let line_end = self.line_end(buffer);
            let piece = line_end.map_or(buffer, |at| &buffer[..=at]);
            if let Format::Csv(csv) = &self.format {
                let unmarked = piece.strip_prefix(BYTE_ORDER_MARK).filter(|_| self.copy.is_empty());
                self.quoting = csv.follow(self.quoting, unmarked.unwrap_or(piece));
            }
            let is_counted = self.line_ends != LineEnds::Lf && piece == b"\n" && self.copy.ends_with(b"\r");
            self.lines_read += i64::from(line_end.is_some() && !is_counted);
            self.copy.extend_from_slice(piece);
            self.unfinished = !piece.is_empty() && (line_end.is_none() || self.quoting == Quoting::Inside);
            let length = piece.len();
            self.input.consume(length);
        }
        match self.copy.last().filter(|_| !self.unfinished) {
            Some(b'\r') => self.is_after_cr = true,
            Some(b'\n') => self.learn(LineEnds::Lf),
            _ => {}
        }
        Ok(())
    }

    fn learn(&mut self, line_ends: LineEnds) {
        if self.line_ends == LineEnds::Unknown {
            self.line_ends = line_ends;
        }
    }
}

fn unreadable(name: &str, error: &io::Error) -> Fault {
    Fault::lasting("InputFailed", format!("{name}: {error}"))
}

/// It draws only on a terminal, and clears itself when it is dropped.
fn progress_bar(length: Option<u64>) -> ProgressBar {
    let (bar, template) = match length {
        Some(length) => {
            (ProgressBar::new(length), "{wide_bar} {percent}% of {total_bytes}, {bytes_per_sec}, {eta} left")
        }
        None => (ProgressBar::no_length(), "{bytes} read, {bytes_per_sec}"),
    };
    bar.with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
}

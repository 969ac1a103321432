//! Cuts a stream into lines, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

use culvert_masking::MAX_RECORD_BYTES;

const BUFFER_BYTES: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Enough to tell that a line is too long, whatever starts and ends it.
const LONGEST_KEPT: u64 = MAX_RECORD_BYTES as u64 + 8;

pub(super) enum Event<'a> {
    /// Without its line break. A line too long for a record is cut, but is still too long.
    Line { number: i64, bytes: &'a [u8] },
    /// The next read may have to wait.
    Drained,
}

pub(super) fn read<E>(
    input: impl Read,
    unreadable: impl Fn(io::Error) -> E,
    mut visit: impl FnMut(Event) -> Result<(), E>,
) -> Result<(), E> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
    let (mut number, mut straddling) = (0, Vec::new());
    loop {
        // The line that the buffer ended in is copied, and the rest are read in place.
        straddling.clear();
        let length =
            (&mut input).take(LONGEST_KEPT).read_until(b'\n', &mut straddling).map_err(&unreadable)?;
        if length == 0 {
            return Ok(());
        }
        number += 1;
        visit(line(number, &straddling))?;
        if length as u64 == LONGEST_KEPT && !straddling.ends_with(b"\n") {
            input.skip_until(b'\n').map_err(&unreadable)?;
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', input.buffer()) {
            number += 1;
            visit(line(number, &input.buffer()[start..end]))?;
            start = end + 1;
        }
        input.consume(start);
        visit(Event::Drained)?;
    }
}

fn line(number: i64, bytes: &[u8]) -> Event<'_> {
    let bytes = bytes.strip_suffix(b"\n").unwrap_or(bytes);
    let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
    // Any line can start with one, where files were joined.
    Event::Line { number, bytes: bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes) }
}

//! Stretches of base64 or hex that decode to text. Each is masked as a value of its own.

use std::cmp::Reverse;
use std::ops::Range;

use super::{Census, Prefer, View, base64, hex};

pub(crate) struct Blob {
    pub span: Range<usize>,
    pub text: String,
    /// `None` is hex, which is not written again.
    pub base64: Option<base64::Dialect>,
}

/// In order, and apart. Of two that overlap, the one that starts first or else is longer stays.
pub(crate) fn blobs(view: &View) -> Vec<Blob> {
    let mut blobs = Vec::new();
    if view.is_plain() {
        find(view.text, view.census, &mut |blob| blobs.push(blob));
    } else {
        view.search(Prefer::Written, |layer| {
            find(layer.text, Census::of(layer.text), &mut |mut blob| {
                let (length, span) = (blob.span.len(), layer.original(blob.span));
                let written = &view.text[span.clone()];
                match &mut blob.base64 {
                    Some(dialect) => dialect.is_in_url = written.len() > length && written.contains('%'),
                    // PostgreSQL starts hex with `\x`, which is then no escape.
                    None if written.starts_with('\\') => return,
                    None => {}
                }
                blobs.push(Blob { span, ..blob });
            });
        });
    }
    blobs.sort_by_key(|blob| (blob.span.start, Reverse(blob.span.end)));
    blobs.dedup_by(|next, kept| next.span.start < kept.span.end);
    blobs
}

fn find(text: &str, census: Census, mut found: &mut dyn FnMut(Blob)) {
    if census.may_have_blob {
        base64::find(text, &mut found);
        hex::find(text, &mut found);
    }
}

/// Whether text can have this byte. It is a first test, before that for UTF-8. A zero ends a string in C.
pub(super) fn is_of_text(byte: u8) -> bool {
    matches!(byte, 0 | b'\t' | b'\n' | b'\r' | 0x1b | b' '..=b'~' | 0x80..=0xbf | 0xc2..=0xf4)
}

/// A character that is cut off at the end is left out.
pub(super) fn text_of(mut bytes: Vec<u8>) -> Option<String> {
    if let Err(error) = str::from_utf8(&bytes) {
        bytes.truncate(Some(error.valid_up_to()).filter(|_| error.error_len().is_none())?);
    }
    String::from_utf8(bytes).ok().filter(|text| text.bytes().all(is_of_text))
}

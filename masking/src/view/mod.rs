//! A value as rules see it: as it is written, and with each layer of escapes taken off in turn.
//!
//! Detectors, dictionaries, regexes and paths all search these layers, and what they find is traced
//! back to the written text. Every layer is searched, as `%13` may be an escape or the end of `50%`
//! and the start of a number.

mod base64;
mod blobs;
mod census;
mod escapes;
mod folding;
mod hex;

use std::ops::Range;

pub(crate) use self::base64::decode as decode_base64;
pub(crate) use blobs::{Blob, blobs};
pub(crate) use census::Census;
pub(crate) use escapes::escape;
pub(crate) use folding::{
    Folded, base_letter, fold, is_accent, is_spaced_letter, is_unspaced, plain_form, variant,
};

use crate::record::{MAX_DECODED_BYTES, MAX_ESCAPE_LAYERS};

/// Why a value cannot be looked through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Opaque {
    TooManyLayers,
    TooLarge,
}

pub(crate) struct View<'a> {
    pub text: &'a str,
    /// Of `text`.
    pub census: Census,
    /// Each is made from the one before it, and the first from `text`.
    layers: Vec<Folded>,
    /// The first layer only spells characters plainly, so detectors have no need of `text`.
    has_variants: bool,
}

/// Which layer has a stretch of text, where two find something in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Prefer {
    Decoded,
    Written,
}

impl<'a> View<'a> {
    /// The layers may take `most_bytes`.
    pub fn new(text: &'a str, most_bytes: usize) -> Result<View<'a>, Opaque> {
        let mut view = View::undecoded(text);
        view.decode(most_bytes).map(|()| view)
    }

    /// It has to be decoded before it is searched. In two steps it stays in place, which is much quicker.
    #[inline(always)]
    pub fn undecoded(text: &'a str) -> View<'a> {
        View { text, census: Census::of(text), layers: Vec::new(), has_variants: false }
    }

    #[inline(always)]
    pub fn decode(&mut self, most_bytes: usize) -> Result<(), Opaque> {
        match self.census.may_have_escape() || self.census.may_have_variant() {
            true => self.add_layers(most_bytes.min(MAX_DECODED_BYTES)),
            false => Ok(()),
        }
    }

    fn add_layers(&mut self, mut room: usize) -> Result<(), Opaque> {
        if self.census.may_have_variant() {
            self.layers.extend(Folded::of_variants(self.text, &mut room)?);
            self.has_variants = !self.layers.is_empty();
        }
        if !self.census.may_have_escape() {
            return Ok(());
        }
        for _ in 0..=MAX_ESCAPE_LAYERS {
            match Folded::of_escapes(self.deepest(), &mut room)? {
                Some(layer) => self.layers.push(layer),
                None => return Ok(()),
            }
        }
        Err(Opaque::TooManyLayers)
    }

    /// Whether the text reads only as it is written.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.layers.is_empty()
    }

    /// Whether it may have base64, hex or a JSON object.
    #[inline(always)]
    pub fn may_have_inner_values(&self) -> bool {
        !self.is_plain() || self.census.may_have_object() || self.census.may_have_blob
    }

    pub fn deepest(&self) -> &str {
        self.layers.last().map_or(self.text, |layer| &layer.text)
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.text).chain(self.layers.iter().map(|layer| layer.text.as_str()))
    }

    /// Gives `find` each layer in turn.
    pub fn search(&self, prefer: Prefer, mut find: impl FnMut(&mut Layer)) {
        let (mut claims, deepest) = (Claims::default(), self.layers.len());
        let skipped = usize::from(prefer == Prefer::Decoded && self.has_variants);
        for turn in 0..=deepest - skipped {
            let layers = &self.layers[..if prefer == Prefer::Decoded { deepest - turn } else { turn }];
            let text = layers.last().map_or(self.text, |layer| &layer.text);
            claims.settle();
            find(&mut Layer { text, layers, claims: &mut claims, is_last: turn == deepest - skipped });
        }
    }
}

pub(crate) struct Layer<'a> {
    pub text: &'a str,
    layers: &'a [Folded],
    claims: &'a mut Claims,
    is_last: bool,
}

impl Layer<'_> {
    /// Where a stretch of this layer is in the written text.
    pub fn original(&self, span: Range<usize>) -> Range<usize> {
        self.layers.iter().rev().fold(span, |span, layer| layer.original(span))
    }

    /// As [`Layer::original`], unless an earlier layer has claimed a part of it.
    pub fn claim(&mut self, span: Range<usize>) -> Option<Range<usize>> {
        let span = self.original(span);
        if self.claims.overlapping(&span).next().is_some() {
            return None;
        } else if !self.is_last {
            self.claims.add(span.clone());
        }
        Some(span)
    }
}

/// The stretches of a text that have been found, for later finds to give way to.
#[derive(Default)]
pub(crate) struct Claims {
    spans: Vec<Range<usize>>,
    /// This many of them count. They are in order, and none overlaps another.
    settled: usize,
}

impl Claims {
    pub fn add(&mut self, span: Range<usize>) {
        self.spans.push(span);
    }

    pub fn settle(&mut self) {
        self.spans.sort_unstable_by_key(|span| span.start);
        self.spans.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        self.settled = self.spans.len();
    }

    pub fn overlapping(&self, span: &Range<usize>) -> impl Iterator<Item = &Range<usize>> {
        let settled = &self.spans[..self.settled];
        let first = settled.partition_point(|it| it.end <= span.start);
        settled[first..].iter().take_while(|it| it.start < span.end)
    }
}

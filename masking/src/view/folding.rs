//! Text in which some stretches are read as one plain character, or as none, and the way back from it.

use std::borrow::Cow;
use std::ops::Range;

use super::Opaque;
use super::escapes::escape;

/// How many bytes are read as something else, and as what. `None` is nothing at all.
pub(crate) type Reading = (usize, Option<char>);

/// How the first character of `text` is read, if it is another way to write a digit, letter or separator.
pub(crate) fn variant(text: &str) -> Option<Reading> {
    let character = text.chars().next()?;
    plain_form(character).map(|plain| (character.len_utf8(), plain))
}

/// `Some(None)` is a character that reads as nothing.
pub(crate) fn plain_form(character: char) -> Option<Option<char>> {
    let shifted = |from: char, to: char| char::from_u32(character as u32 - from as u32 + to as u32);
    Some(match character {
        // Full-width forms. Commas and the like are left, which spares most Chinese text a copy.
        '０'..='：' | '＠'..='Ｚ' | 'ａ'..='ｚ' | '（' | '）' | '＋' | '－'..='／' | '＝' | '＿' => {
            shifted('！', '!')
        }
        '٠'..='٩' => shifted('٠', '0'),
        '۰'..='۹' => shifted('۰', '0'),
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' | '\u{3000}' => Some(' '),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        '’' => Some('\''),
        // Invisible, and often pasted along with a number.
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}' => None,
        _ => return None,
    })
}

pub(super) const fn may_start_escape(byte: u8) -> bool {
    (byte == b'%') | (byte == b'&') | (byte == b'\\') | (byte == 0x1b)
}

pub(super) const fn may_start_variant(byte: u8) -> bool {
    (byte == 0xC2) | (byte & !2 == 0xD9) | (byte & !1 == 0xE2) | (byte == 0xEF)
}

static MAY_START_VARIANT: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < table.len() {
        table[byte] = may_start_variant(byte as u8);
        byte += 1;
    }
    table
};

/// A short text, with all its layers of escapes taken off.
pub(crate) fn fold(text: &str) -> Cow<'_, str> {
    match super::View::new(text, usize::MAX) {
        Ok(view) if !view.is_plain() => view.deepest().to_owned().into(),
        _ => text.into(),
    }
}

pub(crate) struct Folded {
    pub text: String,
    /// Where each change is in `text`, and how much shorter that is from there on. A record can have
    /// millions, and no text comes near 4 GiB.
    shortenings: Vec<(Range<u32>, u32)>,
}

impl Folded {
    pub(super) fn of_variants(text: &str, room: &mut usize) -> Result<Option<Folded>, Opaque> {
        let reading_at = |at: usize| may_start_variant(text.as_bytes()[at]).then(|| variant(&text[at..]))?;
        // Most have none, and this finds that out sooner.
        let mut starts = text.bytes().enumerate().filter(|(_, byte)| MAY_START_VARIANT[usize::from(*byte)]);
        if starts.any(|(at, _)| reading_at(at).is_some()) {
            Folded::within(text, room, reading_at)
        } else {
            Ok(None)
        }
    }

    pub(super) fn of_escapes(text: &str, room: &mut usize) -> Result<Option<Folded>, Opaque> {
        Folded::within(text, room, |at| may_start_escape(text.as_bytes()[at]).then(|| escape(text, at))?)
    }

    /// `None` if nothing is read otherwise. `reading_at` is asked about each byte that no reading has covered.
    pub fn by(text: &str, reading_at: impl Fn(usize) -> Option<Reading>) -> Option<Folded> {
        Folded::within(text, &mut { usize::MAX }, reading_at).ok()?
    }

    /// Takes what it needs from `room`.
    #[inline]
    fn within(
        text: &str,
        room: &mut usize,
        reading_at: impl Fn(usize) -> Option<Reading>,
    ) -> Result<Option<Folded>, Opaque> {
        let (mut folded, mut done) = (Folded { text: String::new(), shortenings: Vec::new() }, 0);
        let mut take = |bytes| room.checked_sub(bytes).map(|left| *room = left).ok_or(Opaque::TooLarge);
        while let Some((at, (length, plain))) = (done..text.len()).find_map(|at| Some((at, reading_at(at)?)))
        {
            if done == 0 {
                take(text.len())?;
                folded.text.reserve(text.len());
            }
            folded.text.push_str(&text[done..at]);
            let start = folded.text.len();
            folded.text.extend(plain);
            done = at + length;
            // A run of characters that read as nothing is one change.
            if folded
                .shortenings
                .pop_if(|(last, _)| plain.is_none() && last.start as usize == start)
                .is_none()
            {
                take(size_of::<(Range<u32>, u32)>())?;
            }
            folded
                .shortenings
                .push((start as u32..folded.text.len() as u32, (done - folded.text.len()) as u32));
        }
        Ok((done > 0).then(|| Folded { text: folded.text + &text[done..], ..folded }))
    }

    pub fn original(&self, span: Range<usize>) -> Range<usize> {
        let shortening = |is_before: &dyn Fn(&Range<usize>) -> bool| {
            let count = self
                .shortenings
                .partition_point(|(changed, _)| is_before(&(changed.start as usize..changed.end as usize)));
            count.checked_sub(1).map_or(0, |last| self.shortenings[last].1 as usize)
        };
        let start = span.start + shortening(&|it| it.end <= span.start);
        start..start.max(span.end + shortening(&|it| it.start < span.end))
    }
}

/// Whether its script puts no spaces between words: Thai to Myanmar, Khmer, and all from the Chinese radicals on.
pub(crate) fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..)
}

pub(crate) fn is_spaced_letter(character: char) -> bool {
    !is_unspaced(character) && character.is_alphabetic()
}

pub(crate) fn is_accent(character: char) -> bool {
    matches!(character, '\u{300}'..='\u{36f}')
}

/// A small letter without its accents. It is never longer than `letter`.
pub(crate) fn base_letter(letter: char) -> char {
    if letter.is_ascii() || is_unspaced(letter) {
        return letter.to_ascii_lowercase();
    }
    let (mut base, mut only_accents) = (None, true);
    unicode_normalization::char::decompose_canonical(letter, |part| match base {
        None => base = Some(part),
        Some(_) => only_accents &= is_accent(part),
    });
    match base.filter(|_| only_accents).unwrap_or(letter).to_lowercase().next() {
        Some('ø') => 'o',
        Some('ł') => 'l',
        Some('đ') => 'd',
        Some('ı') => 'i',
        Some('ς') => 'σ',
        Some(small) if small.len_utf8() <= letter.len_utf8() => small,
        _ => letter,
    }
}

#[test]
fn every_variant_is_noticed_by_its_first_byte() {
    for text in ('\0'..=char::MAX).map(String::from).filter(|text| variant(text).is_some()) {
        assert!(may_start_variant(text.as_bytes()[0]), "{text:?}");
    }
}

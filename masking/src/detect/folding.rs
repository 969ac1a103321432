//! The other ways to write digits, letters and separators, turned into ASCII so that each detector
//! needs to know only one.

use std::borrow::Cow;
use std::ops::Range;

/// What `character` is read as, if that is not itself. The inner `None` is nothing at all.
fn plain(character: char) -> Option<Option<char>> {
    let shifted = |from: char, to: char| Some(char::from_u32(character as u32 - from as u32 + to as u32));
    match character {
        // Full-width forms. Commas and the like are left, which spares most Chinese text a copy.
        '０'..='：' | '＠'..='Ｚ' | 'ａ'..='ｚ' | '（' | '）' | '＋' | '－' | '．' | '＿' => {
            shifted('！', '!')
        }
        '٠'..='٩' => shifted('٠', '0'),
        '۰'..='۹' => shifted('۰', '0'),
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' | '\u{3000}' => Some(Some(' ')),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some(Some('-')),
        // Invisible, and often pasted along with a number.
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}' => Some(None),
        _ => None,
    }
}

/// Whether a character that [`plain`] changes can start with this byte.
#[inline(always)]
pub(super) fn may_start_folded(byte: u8) -> bool {
    (byte == 0xC2) | (byte & !2 == 0xD9) | (byte & !1 == 0xE2) | (byte == 0xEF)
}

pub(crate) fn fold(text: &str) -> Cow<'_, str> {
    Folded::new(text).map_or(text.into(), |folded| folded.text.into())
}

pub(super) struct Folded {
    pub text: String,
    /// Where each changed character is in `text`, and how much shorter that is from there on.
    shortenings: Vec<(Range<usize>, usize)>,
}

impl Folded {
    /// `None` if there is nothing to fold.
    #[inline]
    pub fn new(text: &str) -> Option<Folded> {
        let mut suspects = text.bytes().enumerate().filter(|(_, byte)| may_start_folded(*byte));
        if suspects.all(|(at, _)| text[at..].chars().next().and_then(plain).is_none()) {
            return None;
        }
        let mut folded = Folded { text: String::with_capacity(text.len()), shortenings: Vec::new() };
        for (at, character) in text.char_indices() {
            let (start, changed) = (folded.text.len(), plain(character));
            folded.text.extend(changed.unwrap_or(Some(character)));
            if changed.is_some() {
                let end = folded.text.len();
                folded.shortenings.push((start..end, at + character.len_utf8() - end));
            }
        }
        Some(folded)
    }

    pub fn original(&self, span: Range<usize>) -> Range<usize> {
        let shortening = |is_before: &dyn Fn(&Range<usize>) -> bool| {
            let count = self.shortenings.partition_point(|(changed, _)| is_before(changed));
            count.checked_sub(1).map_or(0, |last| self.shortenings[last].1)
        };
        span.start + shortening(&|it| it.end <= span.start)..span.end + shortening(&|it| it.start < span.end)
    }
}

/// Whether it is a letter of a script that puts spaces between words.
pub(crate) fn is_spaced_letter(character: char) -> bool {
    // Thai to Myanmar, Khmer, and all from the Chinese radicals on.
    let unspaced = matches!(character, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..);
    !unspaced && character.is_alphabetic()
}

#[test]
fn every_folded_character_is_noticed_by_its_first_byte() {
    for character in ('\0'..=char::MAX).filter(|character| plain(*character).is_some()) {
        assert!(may_start_folded(character.to_string().as_bytes()[0]), "{character:?}");
    }
}

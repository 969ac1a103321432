//! The other ways to write digits, letters and separators, turned into ASCII so that each detector
//! needs to know only one.

use std::borrow::Cow;
use std::ops::Range;

/// How many bytes are read as something else, and as what. `None` is nothing at all.
pub(crate) type Reading = (usize, Option<char>);

/// How the start of `text` is read, if that is not as itself.
pub(crate) fn reading(text: &str) -> Option<Reading> {
    let character = text.chars().next()?;
    let shifted = |from: char, to: char| char::from_u32(character as u32 - from as u32 + to as u32);
    let plain = match character {
        '%' | '\\' | '\x1b' => return escape(text),
        // Full-width forms. Commas and the like are left, which spares most Chinese text a copy.
        '０'..='：' | '＠'..='Ｚ' | 'ａ'..='ｚ' | '（' | '）' | '＋' | '－' | '．' | '＿' => {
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
    };
    Some((character.len_utf8(), plain))
}

/// The escapes of URLs, loggers and terminals. Their letters and digits would stick to a value.
fn escape(text: &str) -> Option<Reading> {
    match text.as_bytes() {
        [b'%', b'0'..=b'7', ..] => {
            let byte = u8::from_str_radix(text.get(1..3)?, 16).ok()?;
            (byte.is_ascii_punctuation() || byte.is_ascii_whitespace()).then_some((3, Some(byte.into())))
        }
        [b'\\', b'n' | b'r' | b't', ..] => Some((2, Some('\n'))),
        [0x1b, b'[', rest @ ..] => {
            let length = rest.iter().take(32).position(|byte| !matches!(byte, b'0'..=b'9' | b';'))?;
            rest[length].is_ascii_alphabetic().then_some((length + 3, Some('\n')))
        }
        _ => None,
    }
}

/// Whether what [`reading`] changes can start with this byte.
#[inline(always)]
pub(super) const fn may_start_folded(byte: u8) -> bool {
    let escape = (byte == b'%') | (byte == b'\\') | (byte == 0x1b);
    escape | (byte == 0xC2) | (byte & !2 == 0xD9) | (byte & !1 == 0xE2) | (byte == 0xEF)
}

static MAY_START: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < table.len() {
        table[byte] = may_start_folded(byte as u8);
        byte += 1;
    }
    table
};

pub(crate) fn fold(text: &str) -> Cow<'_, str> {
    Folded::new(text).map_or(text.into(), |folded| folded.text.into())
}

pub(crate) struct Folded {
    pub text: String,
    /// Where each change is in `text`, and how much shorter that is from there on. A record can have
    /// millions, and no text comes near 4 GiB.
    shortenings: Vec<(Range<u32>, u32)>,
}

impl Folded {
    /// `None` if there is nothing to fold.
    pub fn new(text: &str) -> Option<Folded> {
        let reading_at =
            |at: usize| may_start_folded(text.as_bytes()[at]).then(|| reading(&text[at..])).flatten();
        // Most have nothing, and this finds that out sooner.
        let mut starts = text.bytes().enumerate().filter(|(_, byte)| MAY_START[usize::from(*byte)]);
        starts.find_map(|(at, _)| reading(&text[at..])).and_then(|_| Folded::by(text, reading_at))
    }

    /// `reading_at` is asked about each byte that no reading has covered.
    pub fn by(text: &str, reading_at: impl Fn(usize) -> Option<Reading>) -> Option<Folded> {
        let (mut folded, mut done) = (Folded { text: String::new(), shortenings: Vec::new() }, 0);
        while let Some((at, (length, plain))) = (done..text.len()).find_map(|at| Some((at, reading_at(at)?)))
        {
            folded.text.push_str(&text[done..at]);
            let start = folded.text.len();
            folded.text.extend(plain);
            done = at + length;
            folded
                .shortenings
                .push((start as u32..folded.text.len() as u32, (done - folded.text.len()) as u32));
        }
        (done > 0).then(|| Folded { text: folded.text + &text[done..], ..folded })
    }

    pub fn original(&self, span: Range<usize>) -> Range<usize> {
        let shortening = |is_before: &dyn Fn(&Range<usize>) -> bool| {
            let count = self
                .shortenings
                .partition_point(|(changed, _)| is_before(&(changed.start as usize..changed.end as usize)));
            count.checked_sub(1).map_or(0, |last| self.shortenings[last].1 as usize)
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
    for text in ('\0'..=char::MAX).map(String::from).filter(|text| reading(text).is_some()) {
        assert!(may_start_folded(text.as_bytes()[0]), "{text:?}");
    }
}

//! A short list of words that is quick to ask.

use crate::view::{base_letter, is_accent, is_unspaced};

pub(super) struct Words {
    /// With spaces between them, in small letters and without accents.
    text: &'static str,
    /// For each first byte, by its last five bits, a bit for each length. Most words are told apart by this.
    lengths: [u32; 32],
}

impl Words {
    pub const fn new(text: &'static str) -> Words {
        let (bytes, mut lengths, mut start, mut at) = (text.as_bytes(), [0; 32], 0, 0);
        while at <= bytes.len() {
            if at == bytes.len() || bytes[at] == b' ' {
                if at > start {
                    lengths[bytes[start] as usize % 32] |= 1 << ((at - start) % 32);
                }
                start = at + 1;
            }
            at += 1;
        }
        Words { text, lengths }
    }

    /// In any letter case, with or without accents.
    #[inline]
    pub fn has(&self, word: &str) -> bool {
        if word.is_ascii() { self.has_plain(word) } else { self.has_plain(&plain(word)) }
    }

    #[inline]
    fn has_plain(&self, word: &str) -> bool {
        let may_be_there = |first: &u8| self.lengths[usize::from(*first) % 32] >> (word.len() % 32) & 1 == 1;
        word.as_bytes().first().is_some_and(may_be_there)
            && self
                .text
                .as_bytes()
                .split(|byte| *byte == b' ')
                .any(|it| it.eq_ignore_ascii_case(word.as_bytes()))
    }

    /// Those in scripts without spaces, which stand last.
    pub fn unspaced(&self) -> impl Iterator<Item = &str> {
        self.text.rsplit(' ').take_while(|word| word.starts_with(is_unspaced))
    }
}

fn plain(word: &str) -> String {
    word.chars().filter(|c| !is_accent(*c) && *c != 'º').map(base_letter).collect()
}

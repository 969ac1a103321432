//! One quick look at a text, after which most need no other.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Census {
    pub digits: usize,
    /// A bit for each of the [`KINDS`] that it has.
    kinds: u8,
    /// It may have base64 or hex: it has a word that is long or mixed, or pairs in a row.
    pub may_have_blob: bool,
}

/// Each is the bytes that have one of these high halves and one of these low ones.
const KINDS: [(&[u8], &[u8]); 8] = [
    (&[4], &[0]),
    (&[7], &[0xb]),
    (&[3], &[0xa, 0xc, 0xd, 0xe]),
    (&[2], &[5, 6]),
    (&[1, 5], &[0xb, 0xc]),
    (&[0xc], &[2]),
    (&[0xd], &[9, 0xb]),
    (&[0xe], &[2, 3, 0xf]),
];
const AT_SIGN: u8 = 1;
const BRACE: u8 = 1 << 1;
const LABEL_END: u8 = 1 << 2;
const ESCAPE: u8 = 0b11 << 3;
const VARIANT: u8 = 0b111 << 5;

/// The kinds that a byte can be of by its high half, and by its low one.
static BY_HALF: [[u8; 16]; 2] = {
    let (mut tables, mut index) = ([[0; 16]; 2], 0);
    while index < 2 * KINDS.len() {
        let (kind, half) = (index / 2, index % 2);
        let mut values = if half == 0 { KINDS[kind].0 } else { KINDS[kind].1 };
        while let [value, rest @ ..] = values {
            tables[half][*value as usize] |= 1 << kind;
            values = rest;
        }
        index += 1;
    }
    tables
};

impl Census {
    #[allow(unsafe_code)]
    #[inline]
    pub fn of(text: &str) -> Census {
        #[cfg(target_arch = "x86_64")]
        if crate::vector::has_avx2() && text.len() >= 16 {
            // SAFETY: the processor has AVX2.
            return unsafe { by_blocks(text.as_bytes()) };
        }
        by_bytes(text.as_bytes())
    }

    pub fn may_have_email(self) -> bool {
        self.kinds & AT_SIGN != 0
    }

    pub fn may_have_escape(self) -> bool {
        self.kinds & ESCAPE != 0
    }

    pub fn may_have_variant(self) -> bool {
        self.kinds & VARIANT != 0
    }

    pub fn may_have_object(self) -> bool {
        self.kinds & BRACE != 0
    }

    /// Other than a command's flag.
    pub fn may_have_label(self) -> bool {
        self.kinds & LABEL_END != 0
    }
}

#[inline]
fn by_bytes(bytes: &[u8]) -> Census {
    let (digits, kinds) = bytes.iter().fold((0, 0), |(digits, kinds), byte| {
        let kind = BY_HALF[0][usize::from(byte >> 4)] & BY_HALF[1][usize::from(byte & 15)];
        (digits + usize::from(byte.is_ascii_digit()), kinds | kind)
    });
    Census { digits, kinds, may_have_blob: bytes.len() >= if digits < bytes.len() { 8 } else { 20 } }
}

/// There are at least 16 `bytes`. The last block overlaps the one before it.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,popcnt")]
#[allow(unsafe_code)]
fn by_blocks(bytes: &[u8]) -> Census {
    use std::arch::x86_64::*;
    // Each window has a bit for each byte of the last two blocks.
    let (mut census, mut windows, mut kinds) = (Census::default(), [0_u64; 3], _mm256_setzero_si256());
    // SAFETY: each table has 16 bytes, and is read at any alignment.
    let [by_high, by_low] = unsafe {
        [0, 1].map(|half| _mm256_broadcastsi128_si256(_mm_loadu_si128(BY_HALF[half].as_ptr().cast())))
    };
    for start in (0..bytes.len()).step_by(32) {
        let [low, high] = [start, start + 16].map(|at| at.min(bytes.len() - 16));
        // SAFETY: each half is read from a slice of exactly its 16 bytes, at any alignment.
        let block = unsafe {
            _mm256_loadu2_m128i(bytes[high..high + 16].as_ptr().cast(), bytes[low..low + 16].as_ptr().cast())
        };
        let (all, or) =
            (|byte: u8| _mm256_set1_epi8(byte.cast_signed()), |one, other| _mm256_or_si256(one, other));
        let equal = |kept: u8, byte: u8| _mm256_cmpeq_epi8(_mm256_and_si256(block, all(kept)), all(byte));
        let within = |first: u8, last: u8| {
            let values = _mm256_sub_epi8(block, all(first));
            _mm256_cmpeq_epi8(values, _mm256_min_epu8(values, all(last - first)))
        };
        let [high_halves, low_halves] =
            [_mm256_srli_epi16(block, 4), block].map(|it| _mm256_and_si256(it, all(15)));
        kinds = or(
            kinds,
            _mm256_and_si256(
                _mm256_shuffle_epi8(by_high, high_halves),
                _mm256_shuffle_epi8(by_low, low_halves),
            ),
        );

        let others = or(or(within(b'A', b'Z'), equal(!2, b'-')), or(equal(!0, b'+'), equal(!0, b'_')));
        let (seen_low, seen_high) = (start - low, (start + 16 - high).min(16));
        for (window, found) in windows.iter_mut().zip([within(b'0', b'9'), within(b'a', b'z'), others]) {
            let found = u64::from(_mm256_movemask_epi8(found) as u32);
            *window = *window >> 32 | ((found & 0xffff) >> seen_low | found >> 16 >> seen_high << 16) << 32;
        }
        census.digits += (windows[0] >> 32).count_ones() as usize;
        census.may_have_blob |= may_have_blob(windows);
    }
    let kinds = _mm_or_si128(_mm256_castsi256_si128(kinds), _mm256_extracti128_si256(kinds, 1));
    let kinds = _mm_cvtsi128_si64(_mm_or_si128(kinds, _mm_srli_si128(kinds, 8)));
    Census { kinds: [32, 16, 8].into_iter().fold(kinds, |kinds, half| kinds | kinds >> half) as u8, ..census }
}

/// Of the masks of base64's digits, its small letters, and its other characters.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn may_have_blob([digits, small, others]: [u64; 3]) -> bool {
    // The starts of runs of two, of six and of sixteen.
    let runs = |mask: u64| {
        let two = mask & mask >> 1;
        let four = two & two >> 2;
        let eight = four & four >> 4;
        [two, four & two >> 4, eight & eight >> 8]
    };
    let ([two, six, sixteen], [two_digits, _, sixteen_digits]) =
        (runs(digits | small | others), runs(digits));
    let pairs_in_six = six | six << 1 | six << 2 | six << 3 | six << 4;
    let mixed_pairs = (digits | !small >> 1) & !two_digits;
    // With dashes between them, pairs are a mixed word.
    let apart = two & !(two >> 1);
    let in_a_row = apart & apart >> 3;
    pairs_in_six & mixed_pairs
        | sixteen & !digits
        | sixteen_digits & sixteen_digits >> 4
        | in_a_row & in_a_row >> 6
        != 0
}

#[cfg(target_arch = "x86_64")]
#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::folding::{may_start_escape, may_start_variant};

    #[allow(unsafe_code)]
    fn of(bytes: &[u8]) -> Census {
        assert!(crate::use_vectors(true), "this test needs a processor with AVX2");
        // SAFETY: the processor has AVX2.
        unsafe { by_blocks(bytes) }
    }

    fn places() -> impl Iterator<Item = (usize, usize)> {
        (16..100).flat_map(|length| (0..length).map(move |place| (length, place)))
    }

    #[test]
    fn blocks_count_every_byte_once() {
        for ((length, place), byte) in places().flat_map(|it| (0..=u8::MAX).map(move |byte| (it, byte))) {
            let mut bytes = vec![b'7'; length];
            bytes[place] = byte;
            let [found, expected] = [of(&bytes), by_bytes(&bytes)].map(|it| (it.digits, it.kinds));
            assert_eq!(found, expected);
            let census = of(&bytes);
            assert!(
                census.may_have_escape() >= may_start_escape(byte)
                    && census.may_have_variant() == may_start_variant(byte)
            );
            assert_eq!([census.may_have_email(), census.may_have_object()], [byte == b'@', byte == b'{']);
            assert_eq!(census.may_have_label(), b":<=>".contains(&byte));
        }
    }

    #[test]
    fn what_may_be_encoded_is_noticed_wherever_it_stands() {
        let words = [
            ("aaaaaA", true),
            ("a1aaaaa", true),
            ("aaaaaaaaaaaaaaaa", true),
            ("11111111111a", true),
            ("11111111111111111111", true),
            ("61 6c:61 61 61 61", true),
            ("1111111111111111111", false),
            ("Aaaaaaaa", false),
            ("aAaaa", false),
        ];
        for ((length, place), (word, is_odd)) in places().flat_map(|it| words.map(|word| (it, word))) {
            let text = format!("{}{word}{}", " ".repeat(place), " ".repeat(length - place - 1));
            assert_eq!(of(text.as_bytes()).may_have_blob, is_odd, "{text:?}");
        }
    }
}

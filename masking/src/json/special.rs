//! Finds where a string or a number ends. Most are shorter than a call into `memchr` pays for, so
//! these test a block of bytes inline.

const ONES: u64 = u64::MAX / 255;
const HIGH_BITS: u64 = ONES << 7;

static SPECIAL: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < table.len() {
        table[byte] = matches!(byte as u8, b'"' | b'\\' | ..0x20);
        byte += 1;
    }
    table
};

fn plain_length(bytes: &[u8]) -> usize {
    bytes.iter().position(|&byte| SPECIAL[usize::from(byte)]).unwrap_or(bytes.len())
}

/// The first quote, backslash or control character at or after `at`, or else the end.
#[inline(always)]
pub(crate) fn next_special(bytes: &[u8], at: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    if crate::vector::has_avx2() && bytes.len() >= 16 {
        return x86::next_special(bytes, at);
    }
    at + plain_length(&bytes[at..])
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86 {
    use std::arch::x86_64::*;

    /// The processor has AVX2, and there are at least 16 `bytes`.
    #[inline(always)]
    pub fn next_special(bytes: &[u8], at: usize) -> usize {
        match bytes[at..].first_chunk().map(specials) {
            // SAFETY: the only caller has asked whether the processor has AVX2.
            Some(0) => unsafe { in_long_text(bytes, at + 16) },
            Some(found) => at + found.trailing_zeros() as usize,
            None => in_last_block(bytes, at),
        }
    }

    /// A bit for each byte.
    #[inline(always)]
    fn specials(block: &[u8; 16]) -> u32 {
        // SAFETY: every x86-64 processor has SSE2, and the load reads exactly `block`, at any alignment.
        unsafe {
            let bytes = _mm_loadu_si128(block.as_ptr().cast());
            let equal = |byte: u8| _mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte.cast_signed()));
            let control = _mm_cmpeq_epi8(bytes, _mm_min_epu8(bytes, _mm_set1_epi8(0x1f)));
            _mm_movemask_epi8(_mm_or_si128(control, _mm_or_si128(equal(b'"'), equal(b'\\')))) as u32
        }
    }

    /// `at` lies among the last 16.
    #[inline(always)]
    fn in_last_block(bytes: &[u8], at: usize) -> usize {
        let found = bytes.last_chunk().map_or(0, specials) | 1 << 16;
        at + (found >> (16 - (bytes.len() - at))).trailing_zeros() as usize
    }

    #[target_feature(enable = "avx2")]
    fn in_long_text(bytes: &[u8], mut at: usize) -> usize {
        while let Some(block) = bytes[at..].first_chunk::<32>() {
            // SAFETY: the load reads exactly `block`, at any alignment.
            let block = unsafe { _mm256_loadu_si256(block.as_ptr().cast()) };
            let equal = |byte: u8| _mm256_cmpeq_epi8(block, _mm256_set1_epi8(byte.cast_signed()));
            let control = _mm256_cmpeq_epi8(block, _mm256_min_epu8(block, _mm256_set1_epi8(0x1f)));
            match _mm256_movemask_epi8(_mm256_or_si256(control, _mm256_or_si256(equal(b'"'), equal(b'\\')))) {
                0 => at += 32,
                found => return at + found.trailing_zeros() as usize,
            }
        }
        match bytes[at..].first_chunk().map(specials) {
            Some(0) => in_last_block(bytes, at + 16),
            Some(found) => at + found.trailing_zeros() as usize,
            None => in_last_block(bytes, at),
        }
    }
}

/// How many ASCII digits `bytes` starts with.
#[inline(always)]
pub(crate) fn leading_digits(bytes: &[u8]) -> usize {
    let mut count = 0;
    while let Some(word) = bytes[count..].first_chunk().copied().map(u64::from_le_bytes) {
        // A digit is now below 10. A carry only spoils the bytes after the first that is not.
        let values = word ^ (ONES * u64::from(b'0'));
        match (values.wrapping_add(ONES * (0x80 - 10)) | values) & HIGH_BITS {
            0 => count += 8,
            found => return count + found.trailing_zeros() as usize / 8,
        }
    }
    count + bytes[count..].iter().take_while(|byte| byte.is_ascii_digit()).count()
}

#[test]
fn every_byte_in_every_place_is_judged_as_it_is_alone() {
    let places = [1, 15, 16, 31, 32, 47, 48, 63, 64, 90]
        .into_iter()
        .flat_map(|length| (0..length).map(move |at| (length, at)));
    for ((length, place), byte) in places.flat_map(|place| (0..=u8::MAX).map(move |byte| (place, byte))) {
        let mut bytes = vec![b'9'; length];
        bytes[place] = byte;
        let special = if matches!(byte, b'"' | b'\\' | ..0x20) { place } else { length };
        for vectors in [false, true] {
            crate::use_vectors(vectors);
            let found = [0, place, place + 1].map(|from| next_special(&bytes, from));
            assert_eq!(found, [special, special, length]);
        }
        assert_eq!(leading_digits(&bytes), if byte.is_ascii_digit() { length } else { place });
    }
}

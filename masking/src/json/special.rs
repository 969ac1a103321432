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
pub(crate) fn next_special(bytes: &[u8], mut at: usize) -> usize {
    while let Some(block) = bytes[at..].first_chunk() {
        match first_special(block) {
            16 => at += 16,
            found => return at + found,
        }
    }
    at + plain_length(&bytes[at..])
}

/// 16 if there is none.
#[inline(always)]
#[allow(unsafe_code)]
fn first_special(block: &[u8; 16]) -> usize {
    #[cfg(not(target_arch = "x86_64"))]
    return plain_length(block);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2, and the load reads exactly `block`, at any alignment.
    unsafe {
        use std::arch::x86_64::*;
        let bytes = _mm_loadu_si128(block.as_ptr().cast());
        let equal = |byte: u8| _mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte.cast_signed()));
        let control = _mm_cmpeq_epi8(bytes, _mm_min_epu8(bytes, _mm_set1_epi8(0x1f)));
        let found = _mm_movemask_epi8(_mm_or_si128(control, _mm_or_si128(equal(b'"'), equal(b'\\'))));
        (found as u16).trailing_zeros() as usize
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
    for (byte, place) in (0..=u8::MAX).flat_map(|byte| (0..31).map(move |place| (byte, place))) {
        let mut bytes = [b'9'; 31];
        bytes[place] = byte;
        assert_eq!(next_special(&bytes, 0), if matches!(byte, b'"' | b'\\' | ..0x20) { place } else { 31 });
        assert_eq!(leading_digits(&bytes), if byte.is_ascii_digit() { 31 } else { place });
    }
}

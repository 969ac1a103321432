//! One quick look at a text, after which most need no other.

use super::folding::may_start_folded;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Census {
    pub digits: usize,
    pub may_have_email: bool,
    pub may_fold: bool,
}

impl Census {
    #[allow(unsafe_code)]
    #[inline]
    pub fn of(text: &str) -> Census {
        #[cfg(target_arch = "x86_64")]
        if crate::vector::has_avx2() && text.len() >= 16 {
            // SAFETY: the processor has AVX2.
            return unsafe { by_blocks(text.as_bytes()) };
        }
        text.bytes().fold(Census::default(), |census, byte| Census {
            digits: census.digits + usize::from(byte.is_ascii_digit()),
            may_have_email: census.may_have_email | (byte == b'@'),
            may_fold: census.may_fold | may_start_folded(byte),
        })
    }
}

/// There are at least 16 `bytes`. The last block overlaps the one before it.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,popcnt")]
#[allow(unsafe_code)]
fn by_blocks(bytes: &[u8]) -> Census {
    use std::arch::x86_64::*;
    let (mut digits, mut at_signs, mut folded) = (0, 0, 0);
    for start in (0..bytes.len()).step_by(32) {
        let [low, high] = [start, start + 16].map(|at| at.min(bytes.len() - 16));
        // SAFETY: each half is read from a slice of exactly its 16 bytes, at any alignment.
        let block = unsafe {
            _mm256_loadu2_m128i(bytes[high..high + 16].as_ptr().cast(), bytes[low..low + 16].as_ptr().cast())
        };
        let all = |byte: u8| _mm256_set1_epi8(byte.cast_signed());
        let equal = |kept: u8, byte: u8| {
            _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_and_si256(block, all(kept)), all(byte)))
        };
        let values = _mm256_sub_epi8(block, all(b'0'));
        let found = _mm256_movemask_epi8(_mm256_cmpeq_epi8(values, _mm256_min_epu8(values, all(9)))) as u32;
        let unseen = |half: u32, seen: usize| (half >> seen.min(16)).count_ones() as usize;
        digits += unseen(found & 0xffff, start - low) + unseen(found >> 16, start + 16 - high);
        at_signs |= equal(!0, b'@');
        folded |= equal(!0, b'%') | equal(!0, b'&') | equal(!0, b'\\') | equal(!0, 0x1b);
        folded |= equal(!0, 0xC2) | equal(!2, 0xD9) | equal(!1, 0xE2) | equal(!0, 0xEF);
    }
    Census { digits, may_have_email: at_signs != 0, may_fold: folded != 0 }
}

#[cfg(target_arch = "x86_64")]
#[test]
#[allow(unsafe_code)]
fn blocks_count_every_byte_once() {
    assert!(crate::use_vectors(true), "this test needs a processor with AVX2");
    for (length, place) in (16..100).flat_map(|length| (0..length).map(move |place| (length, place))) {
        for byte in 0..=u8::MAX {
            let mut bytes = vec![b'7'; length];
            bytes[place] = byte;
            let digits = length - usize::from(!byte.is_ascii_digit());
            let expected = Census { digits, may_have_email: byte == b'@', may_fold: may_start_folded(byte) };
            // SAFETY: the processor has AVX2.
            assert_eq!(unsafe { by_blocks(&bytes) }, expected);
        }
    }
}

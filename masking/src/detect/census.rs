//! One quick look at a text, after which most need no other.

use super::folding::may_start_folded;

/// The compiler tests a block of this fixed size with vector instructions.
const BLOCK: usize = 32;

#[derive(Clone, Copy, Default)]
pub(super) struct Census {
    pub digits: usize,
    pub may_have_email: bool,
    pub may_fold: bool,
}

impl Census {
    pub fn of(text: &str) -> Census {
        let ((blocks, rest), mut last) = (text.as_bytes().as_chunks::<BLOCK>(), [0; BLOCK]);
        last[..rest.len()].copy_from_slice(rest);
        let mut census = Census::default();
        for block in blocks.iter().chain([&last]) {
            let count = |test: fn(u8) -> bool| block.iter().map(|&byte| u8::from(test(byte))).sum::<u8>();
            census.digits += usize::from(count(|byte| byte.is_ascii_digit()));
            census.may_have_email |= count(|byte| byte == b'@') > 0;
            census.may_fold |= count(may_start_folded) > 0;
        }
        census
    }
}

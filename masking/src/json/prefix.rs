//! Recognises a short text in a few instructions, by comparing a whole block under a mask.

#[derive(Clone, Copy, Default)]
pub(super) struct Prefix {
    words: [u64; 4],
    masks: [u64; 4],
}

impl Prefix {
    pub const BLOCK: usize = 32;

    /// Of as many `bytes` as fit a block.
    pub fn new(bytes: &[u8]) -> Prefix {
        let block = |byte: &dyn Fn(u8) -> u8| {
            words(&std::array::from_fn(|at| bytes.get(at).map_or(0, |it| byte(*it))))
        };
        Prefix { words: block(&|it| it), masks: block(&|_| u8::MAX) }
    }

    #[inline(always)]
    pub fn starts(&self, block: &[u8; Prefix::BLOCK]) -> bool {
        let found = words(block);
        (0..found.len()).fold(0, |all, at| all | (found[at] ^ self.words[at]) & self.masks[at]) == 0
    }
}

#[inline(always)]
fn words(block: &[u8; Prefix::BLOCK]) -> [u64; 4] {
    std::array::from_fn(|at| u64::from_ne_bytes(block.as_chunks().0[at]))
}

//! Whether to use vector instructions, which is decided at run time.

use std::sync::atomic::{AtomicBool, Ordering};

static AVX2: AtomicBool = AtomicBool::new(false);

/// Turns them on, if the processor has them and they are `wanted`. Results are the same either way.
/// Returns whether they are on.
pub fn use_vectors(wanted: bool) -> bool {
    let is_on = wanted
        && cfg_select! {
            target_arch = "x86_64" => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt"),
            _ => false,
        };
    AVX2.store(is_on, Ordering::Relaxed);
    is_on
}

#[inline(always)]
pub(crate) fn has_avx2() -> bool {
    AVX2.load(Ordering::Relaxed)
}

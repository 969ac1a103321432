//! A key service's reply passes through the buffers of TLS, HTTP and JSON libraries, which do not
//! zero what they free. So while such a call runs, the allocator does.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// Connections are closed by tasks of their own, a moment after their client is dropped.
const LINGER: Duration = Duration::from_secs(2);

static GUARDS: AtomicUsize = AtomicUsize::new(0);

/// For `#[global_allocator]`.
pub struct Scrubbing;

// SAFETY: every call goes to the system's allocator with its arguments unchanged, and only a block
// that its owner is giving up is written to.
unsafe impl GlobalAlloc for Scrubbing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block has `layout.size()` bytes until it is freed. `black_box` keeps the
        // compiler from dropping a write that nothing reads.
        unsafe {
            if GUARDS.load(Ordering::Relaxed) > 0 {
                block.write_bytes(0, layout.size());
                std::hint::black_box(block);
            }
            System.dealloc(block, layout);
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches that `size` is valid with this alignment, and both blocks have
        // at least the bytes that are copied.
        unsafe {
            if GUARDS.load(Ordering::Relaxed) == 0 {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

/// Freed memory is zeroed while one exists, and for a moment after.
pub(crate) struct Guard(());

impl Guard {
    pub fn new() -> Guard {
        GUARDS.fetch_add(1, Ordering::SeqCst);
        Guard(())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        std::thread::spawn(|| {
            std::thread::sleep(LINGER);
            GUARDS.fetch_sub(1, Ordering::SeqCst);
        });
    }
}

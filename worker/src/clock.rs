//! The time, which stages are told and never read for themselves.

use std::time::Instant;

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// For waiting.
    pub instant: Instant,
    /// For event time: since 1970.
    pub millis: i64,
}

impl Now {
    pub fn read() -> Now {
        Now { instant: Instant::now(), millis: jiff::Timestamp::now().as_millisecond() }
    }
}

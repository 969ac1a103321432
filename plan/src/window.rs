//! Where windows start and end. All times and lengths are in milliseconds.

use std::ops::Range;

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::time::timestamp;

#[derive(Clone, Debug)]
pub enum Window {
    Fixed(Fixed),
    Session { gap: i64 },
}

/// Tumbling, hopping or cumulating windows. Time is cut into panes, which no window's end cuts through. A
/// record is added to its pane alone, and a window's result is the sum of its panes.
#[derive(Clone, Debug)]
pub struct Fixed {
    pub size: i64,
    /// From the end of one window to that of the next.
    pub slide: i64,
    /// Windows start at a multiple of `size`, and grow up to it.
    pub is_cumulating: bool,
    /// With one, all lengths are as its clocks read.
    pub zone: Option<TimeZone>,
}

impl Fixed {
    pub fn pane_length(&self) -> i64 {
        let (mut a, mut b) = (self.size, self.slide);
        while b > 0 {
            (a, b) = (b, a % b);
        }
        a
    }

    pub fn pane(&self, time: i64) -> Range<i64> {
        let start = self.pane_on_the_clock(time);
        self.instant(start)..self.instant(start + self.pane_length())
    }

    /// The earliest window that ends after `time`, which is the first that holds it.
    pub fn first_window(&self, time: i64) -> Range<i64> {
        let Range { start, end } = self.first_window_on_the_clock(time);
        self.instant(start)..self.instant(end)
    }

    /// The end of the last window that has ended at `time`.
    pub fn last_end(&self, time: i64) -> i64 {
        self.instant(self.first_window_on_the_clock(time).end - self.slide)
    }

    fn first_window_on_the_clock(&self, time: i64) -> Range<i64> {
        let pane = self.pane_on_the_clock(time);
        if self.is_cumulating {
            return pane - pane.rem_euclid(self.size)..pane + self.slide;
        }
        let start = ((pane - self.size).div_euclid(self.slide) + 1) * self.slide;
        start..start + self.size
    }

    /// What the clocks read when the pane of `time` starts.
    fn pane_on_the_clock(&self, time: i64) -> i64 {
        let offset = self.zone.as_ref().map_or(0, |zone| zone.to_offset(timestamp(time)).seconds());
        let (length, on_the_clock) = (self.pane_length(), time + 1000 * i64::from(offset));
        let mut start = on_the_clock - on_the_clock.rem_euclid(length);
        // Clocks that were put back can read earlier than the start of the pane that they are in.
        while self.instant(start + length) <= time {
            start += length;
        }
        start
    }

    fn instant(&self, on_the_clock: i64) -> i64 {
        self.zone.as_ref().map_or(on_the_clock, |zone| first_reading(zone, on_the_clock))
    }
}

/// When the clocks in `zone` first read `on_the_clock`, or jump past it.
fn first_reading(zone: &TimeZone, on_the_clock: i64) -> i64 {
    let at = |offset: Offset| on_the_clock - 1000 * i64::from(offset.seconds());
    match zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(timestamp(on_the_clock))).offset() {
        AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => at(offset),
        AmbiguousOffset::Gap { before, after } => zone
            .following(timestamp(at(after)))
            .next()
            .map_or(at(before), |jump| jump.timestamp().as_millisecond()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;

    fn local(zone: &str, hours: i64) -> Fixed {
        Fixed {
            size: hours * HOUR,
            slide: hours * HOUR,
            is_cumulating: false,
            zone: TimeZone::get(zone).ok(),
        }
    }

    fn millis(time: &str) -> i64 {
        time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
    }

    #[test]
    fn a_local_day_follows_the_clocks() {
        for (zone, inside, start, hours) in [
            ("Europe/Berlin", "2026-03-29T21:59:59Z", "2026-03-29T00:00+01", 23),
            ("Europe/Berlin", "2026-10-25T22:59:59Z", "2026-10-25T00:00+02", 25),
            ("Asia/Kolkata", "2026-06-01T18:30:00Z", "2026-06-02T00:00+05:30", 24),
            // Midnight is skipped, and then comes twice.
            ("America/Havana", "2023-03-12T12:00:00Z", "2023-03-12T01:00-04", 23),
            ("America/Havana", "2023-11-05T05:30:00Z", "2023-11-05T00:00-04", 25),
        ] {
            let start = millis(start);
            assert_eq!(local(zone, 24).pane(millis(inside)), start..start + hours * HOUR, "{zone} {inside}");
        }
    }

    #[test]
    fn cumulating_windows_share_the_start_of_their_local_day() {
        let windows = Fixed { slide: 6 * HOUR, is_cumulating: true, ..local("Europe/Berlin", 24) };
        let (midnight, mut time) = (millis("2026-03-29T00:00+01"), millis("2026-03-29T00:00+01"));
        for hours in [5, 11, 17, 23] {
            assert_eq!(windows.last_end(time + 1), time);
            assert_eq!(windows.first_window(time), midnight..midnight + hours * HOUR);
            time = midnight + hours * HOUR;
        }
        assert_eq!(windows.first_window(time), time..time + 6 * HOUR);
    }

    #[test]
    fn local_windows_leave_no_gap_and_never_overlap() {
        // Apia skipped a day in 2011, and Lord Howe moves its clocks by half an hour.
        for zone in
            ["Pacific/Apia", "Australia/Lord_Howe", "Pacific/Chatham", "America/St_Johns", "Antarctica/Troll"]
        {
            for windows in [1, 6, 24, 168].map(|hours| local(zone, hours)) {
                let mut pane = windows.pane(millis("2010-09-01T00:00Z"));
                while pane.end < millis("2012-05-01T00:00Z") {
                    assert_eq!(windows.pane(pane.end - 1), pane, "{zone}");
                    let next = windows.pane(pane.end);
                    assert!(next.start == pane.end && next.end > next.start, "{zone} {pane:?}");
                    pane = next;
                }
            }
        }
    }
}

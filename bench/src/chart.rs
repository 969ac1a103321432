//! Draws records per CPU-second as bars, in SVG.

use std::fmt::Write;

use crate::engine::Engine::{Copy, Culvert, Flink, Streams};
use crate::figures::{Figures, Measure};
use crate::report::{FILE_MASKING, FILE_WINDOWS, KAFKA_MASKING, KAFKA_WINDOWS};

const LONGEST_BAR: f64 = 440.0;

/// `None` if the peers have not run.
pub fn chart(figures: &Figures) -> Option<String> {
    let groups = [KAFKA_MASKING, KAFKA_WINDOWS, FILE_MASKING, FILE_WINDOWS].map(|table| {
        let bar = |engine: crate::engine::Engine| {
            Some((engine, figures.median(table, engine.name(), Measure::Rate)?))
        };
        (table, Vec::from_iter([Culvert, Flink, Streams, Copy].into_iter().filter_map(bar)))
    });
    let most = groups.iter().flat_map(|(_, bars)| bars).map(|(_, rate)| *rate).reduce(f64::max)?;
    let (mut shapes, mut y) = (String::new(), 30);
    for (table, bars) in groups {
        y += 34;
        _ = writeln!(shapes, r#"<text x="16" y="{y}" font-weight="bold">{table}</text>"#);
        for (engine, rate) in bars {
            let (width, colour) =
                (LONGEST_BAR * rate / most, if engine == Culvert { "#0b6bcb" } else { "#9aa4af" });
            y += 22;
            _ = writeln!(shapes, r#"<text x="16" y="{y}">{}</text>"#, engine.name());
            _ = writeln!(
                shapes,
                r#"<rect x="130" y="{}" width="{width:.1}" height="16" fill="{colour}"/>"#,
                y - 13
            );
            _ = writeln!(shapes, r#"<text x="{:.0}" y="{y}">{:.0}k</text>"#, width + 136.0, rate / 1e3);
        }
    }
    let height = y + 20;
    Some(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{height}" font-family="sans-serif" font-size="13">
<rect width="640" height="{height}" fill="white"/>
<text x="16" y="30" font-size="16" font-weight="bold">Records per CPU-second (more is cheaper)</text>
{shapes}</svg>
"#
    ))
}

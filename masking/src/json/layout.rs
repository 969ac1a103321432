//! The records of a stream nearly always have the same members in the same order. A layout is the
//! text between their values. A record that has that text, with a valid value in each gap, is valid
//! and has those members, so none of its names need be read or looked up.

use super::prefix::Prefix;
use super::{Cursor, Malformed};

/// A record with more text around its values gets no layout.
const MOST_BYTES: usize = 16 << 10;
const MOST_TRUST: u32 = 32;
/// A layout is kept while it fits more than this many records for each that it does not.
const COST_OF_A_MISS: u32 = 2;
/// How many records pass before a layout that was given up is replaced.
const PAUSE: u32 = 256;

#[derive(Clone, Default)]
struct Literal {
    bytes: Box<[u8]>,
    start: Prefix,
}

impl Literal {
    fn new(bytes: &[u8]) -> Literal {
        Literal { bytes: bytes.into(), start: Prefix::new(bytes) }
    }

    /// Steps over it, if it stands at the cursor.
    #[inline(always)]
    fn take(&self, cursor: &mut Cursor) -> bool {
        let rest = &cursor.text.as_bytes()[cursor.at..];
        let is_there = match rest.first_chunk() {
            Some(block) if self.bytes.len() <= Prefix::BLOCK => self.start.starts(block),
            _ => rest.starts_with(&self.bytes),
        };
        if is_there {
            cursor.at += self.bytes.len();
        }
        is_there
    }
}

/// Each value has a `T`, which says what its place means.
#[derive(Clone)]
pub(crate) struct Layout<T> {
    values: Vec<(Literal, T)>,
    end: Literal,
    /// At zero there is none.
    trust: u32,
    pause: u32,
}

impl<T> Default for Layout<T> {
    fn default() -> Self {
        Layout { values: Vec::new(), end: Literal::default(), trust: 0, pause: 0 }
    }
}

impl<T> Layout<T> {
    /// Whether `text` fits. `value` validates one value and steps over it, or refuses it. What it
    /// did counts for nothing if the text does not fit.
    #[inline(always)]
    pub fn read<'a>(&mut self, text: &'a str, mut value: impl FnMut(&mut Cursor<'a>, &T) -> bool) -> bool {
        if self.trust == 0 {
            return false;
        }
        let mut cursor = Cursor::new(text);
        let fits =
            self.values.iter().all(|(before, place)| before.take(&mut cursor) && value(&mut cursor, place))
                && text.as_bytes()[cursor.at..].iter().eq(&self.end.bytes);
        self.trust =
            if fits { MOST_TRUST.min(self.trust + 1) } else { self.trust.saturating_sub(COST_OF_A_MISS) };
        fits
    }

    /// Is told of each valid text that did not fit, and takes its layout when it needs one. `member`
    /// gives the place of an object's member, or nothing if the object must be read as one value.
    pub fn learn(&mut self, text: &str, root: T, mut member: impl FnMut(&T, &str) -> Option<T>) {
        if self.trust > 0 {
            return;
        } else if self.pause > 0 {
            self.pause -= 1;
            return;
        }
        let (mut values, mut end) = (Vec::new(), 0);
        self.pause = PAUSE;
        if find_values(&mut Cursor::new(text), root, &mut member, &mut values).is_ok()
            && text.len() - values.iter().map(|(span, _)| span.len()).sum::<usize>() <= MOST_BYTES
        {
            let before = |(span, place): (Span, T)| {
                (Literal::new(&text.as_bytes()[std::mem::replace(&mut end, span.end)..span.start]), place)
            };
            self.values = values.into_iter().map(before).collect();
            (self.end, self.trust) = (Literal::new(&text.as_bytes()[end..]), 2 * COST_OF_A_MISS);
        }
    }
}

type Span = std::ops::Range<usize>;

fn find_values<T>(
    cursor: &mut Cursor,
    place: T,
    member: &mut impl FnMut(&T, &str) -> Option<T>,
    values: &mut Vec<(Span, T)>,
) -> Result<(), Malformed> {
    let (is_object, start, first) = (cursor.peek()? == b'{', cursor.at, values.len());
    let mut more = is_object && cursor.open(b'}', 0)?;
    // Each value has at least a byte before it.
    while more && values.len() <= MOST_BYTES {
        let Some(inner) = member(&place, &cursor.name()?.as_raw(cursor.text).decode()) else { break };
        find_values(cursor, inner, member, values)?;
        more = cursor.next_item(b'}')?;
    }
    if more || values.len() == first {
        values.truncate(first);
        cursor.at = start;
        cursor.skip_value(0)?;
        values.push((start..cursor.at, place));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The path and text of each value. It does not look into `whole`.
    fn read(layout: &mut Layout<String>, text: &str) -> Option<String> {
        let mut found = String::new();
        let fits = layout.read(text, |cursor, path| {
            cursor.take_value(1).map(|value| found.extend([path, "=", value, " "])).is_ok()
        });
        if !fits {
            layout
                .learn(text, "$".into(), |path, name| (path != "$.whole").then(|| format!("{path}.{name}")));
        }
        fits.then_some(found)
    }

    #[test]
    fn only_a_record_with_the_same_text_between_its_values_fits() {
        let record =
            |a: &str, b: &str| format!(r#"{{"a":{a}, "{}":{{"b":{b}}},"whole":{{"c":1}}}}"#, "n".repeat(40));
        let fits = |text: &str| {
            let mut layout = Layout::default();
            assert_eq!(read(&mut layout, &record("1", "{}")), None);
            read(&mut layout, text)
        };
        let expected = format!(r#"$.a="x" $.{}.b=[2] $.whole={{"c":1}} "#, "n".repeat(40));
        assert_eq!(fits(&record(r#""x""#, "[2]")), Some(expected));
        let same = record("1", "2");
        let others = [record("1,\"z\":1", "2"), record("01", "2"), record("", "2"), same.clone() + "}"];
        for other in others
            .into_iter()
            .chain([("a", "A"), ("n\"", "m\""), ("1}}", "1}")].map(|(a, b)| same.replace(a, b)))
        {
            assert_eq!(fits(&other), None, "{other}");
        }
    }

    #[test]
    fn a_layout_outlasts_odd_records_and_follows_a_lasting_change() {
        let mut layout = Layout::default();
        let mut fitting =
            |texts: &[&str]| texts.repeat(1000).iter().filter_map(|it| read(&mut layout, it)).count();
        assert_eq!(fitting(&[r#"{"a":1}"#, r#"{"a":2}"#, r#"{"a":3}"#, r#"{"b":1}"#]), 2999);
        assert!(fitting(&[r#"{"b":1}"#]) > 700);
    }
}

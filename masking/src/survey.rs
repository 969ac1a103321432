//! Counts what the detectors find, by field. It keeps no value, and no key that may be one.

use std::collections::BTreeMap;

use crate::detect::{self, Detectors, Names};
use crate::json::{Cursor, Malformed, looks_like_json};
use crate::view::View;
use crate::{Detector, Format, Rejection, TEXT_FIELD, path};

/// An object with more distinct keys than this is a map, whose keys are data.
const MOST_NAMES: usize = 200;
const LONGEST_NAME: usize = 64;
/// Fields past this many are counted with their parent.
const MOST_FIELDS: usize = 20_000;
/// How many layers of JSON inside strings are entered. Deeper ones are searched as text.
const MOST_LAYERS: usize = 8;
/// No detector finds these, so only a field's name can point them out.
const PERSONAL_NAMES: [&str; 22] = [
    "firstname",
    "lastname",
    "fullname",
    "surname",
    "givenname",
    "familyname",
    "username",
    "customername",
    "cardholder",
    "address",
    "street",
    "dob",
    "birthday",
    "birthdate",
    "dateofbirth",
    "passport",
    "password",
    "cvv",
    "cvc",
    "姓名",
    "地址",
    "name",
];

/// What was seen at one path.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Those that are not null or empty.
    pub values: u64,
    /// How many of them were wholly one detected value.
    pub whole: u64,
    /// In how many each detector found something.
    pub in_values: BTreeMap<Detector, u64>,
    pub in_keys: BTreeMap<Detector, u64>,
    pub personal_name: bool,
}

#[derive(Default)]
struct Field {
    tally: Tally,
    /// `None` stands for every key that may be data.
    members: BTreeMap<Option<String>, Field>,
    is_map: bool,
}

#[derive(Default)]
pub struct Survey {
    root: Field,
    fields: usize,
}

impl Survey {
    /// An invalid record counts for nothing.
    pub fn add(&mut self, format: &Format, record: &str) -> Result<(), Rejection> {
        let (root, mut visit) = (&mut self.root, Visit { fields: &mut self.fields, layers: 0 });
        match format {
            Format::Json | Format::Typed(_) => {
                crate::json::members(record, |_, _| {})?;
                visit.value(root, &mut Cursor::new(record), Names::default())?;
            }
            Format::Text if looks_like_json(record) => visit.text(root, record, Names::default()),
            Format::Text => visit.text(
                root.members.entry(Some(TEXT_FIELD.to_owned())).or_default(),
                record,
                Names::default(),
            ),
            Format::Csv(csv) => {
                for (name, cell) in csv.columns.iter().zip(csv.cells(record)?) {
                    let column = root
                        .members
                        .entry(Some(name.clone()).filter(|name| !may_be_data(name)))
                        .or_insert_with(|| Field::named(name));
                    visit.text(column, &cell.value, Names::of(name));
                }
            }
        }
        Ok(())
    }

    /// Each JSONPath at which there is something to report. Arrays add no step, as a name passes through them.
    pub fn findings(&self) -> Vec<(String, Tally)> {
        let mut found = Vec::new();
        self.root.report("$", &mut found);
        found
    }
}

impl Field {
    fn named(name: &str) -> Field {
        let last: Vec<_> = detect::words(name).take(3).map(str::to_lowercase).collect();
        let ending = |count: usize| last[..count].iter().rev().map(String::as_str).collect::<String>();
        // `name` alone may be a person's, but `host_name` is not.
        let is_personal =
            |count| (ending(count) != "name" || last.len() == 1) && PERSONAL_NAMES.contains(&&*ending(count));
        let personal_name = (1..=last.len()).any(is_personal);
        Field { tally: Tally { personal_name, ..Tally::default() }, ..Field::default() }
    }

    fn absorb(&mut self, other: Field) {
        let (own, tally) = (&mut self.tally, other.tally);
        own.values += tally.values;
        own.whole += tally.whole;
        for (sums, counts) in [(&mut own.in_values, tally.in_values), (&mut own.in_keys, tally.in_keys)] {
            counts.into_iter().for_each(|(detector, count)| *sums.entry(detector).or_default() += count);
        }
        self.is_map |= other.is_map;
        for (name, member) in other.members {
            let field = self.member(name.as_deref());
            field.absorb(member);
        }
    }

    fn member(&mut self, name: Option<&str>) -> &mut Field {
        if self.members.len() > MOST_NAMES || self.is_map && self.members.keys().any(Option::is_some) {
            self.is_map = true;
            let mut all = Field::default();
            std::mem::take(&mut self.members).into_values().for_each(|member| all.absorb(member));
            self.members.insert(None, all);
        }
        let name = name.filter(|_| !self.is_map);
        self.members.entry(name.map(str::to_owned)).or_insert_with(|| Field::named(name.unwrap_or_default()))
    }

    fn report(&self, path: &str, found: &mut Vec<(String, Tally)>) {
        let tally = &self.tally;
        if tally.personal_name || !tally.in_values.is_empty() || !tally.in_keys.is_empty() {
            found.push((path.to_owned(), tally.clone()));
        }
        for (name, member) in &self.members {
            member
                .report(&(path.to_owned() + &name.as_deref().map_or(".*".to_owned(), path::step_for)), found);
        }
    }
}

struct Visit<'a> {
    fields: &'a mut usize,
    layers: usize,
}

impl Visit<'_> {
    /// The JSON has been validated, and so has a bounded depth.
    fn value(&mut self, field: &mut Field, cursor: &mut Cursor, names: Names) -> Result<(), Malformed> {
        match cursor.peek()? {
            open @ (b'{' | b'[') => {
                let close = if open == b'{' { b'}' } else { b']' };
                let mut more = cursor.open(close, 0)?;
                while more {
                    if open == b'{' {
                        let own = cursor.name()?.as_raw(cursor.text).decode();
                        let member = self.enter(field, &own);
                        self.value(member, cursor, names.member(&own))?;
                    } else {
                        self.value(field, cursor, names)?;
                    }
                    more = cursor.next_item(close)?;
                }
            }
            b'"' => self.text(field, &cursor.string()?.as_raw(cursor.text).decode(), names),
            b'n' => cursor.skip_value(0)?,
            _ => self.text(field, cursor.take_value(0)?, names),
        }
        Ok(())
    }

    fn enter<'f>(&mut self, field: &'f mut Field, name: &str) -> &'f mut Field {
        let detected = count(&mut field.tally.in_keys, name, Names::default()).is_some();
        let name = Some(name).filter(|name| !detected && !may_be_data(name));
        if !field.is_map && !field.members.contains_key(&name.map(str::to_owned)) {
            if *self.fields >= MOST_FIELDS {
                return field;
            }
            *self.fields += 1;
        }
        field.member(name)
    }

    fn text(&mut self, field: &mut Field, text: &str, names: Names) {
        if self.layers < MOST_LAYERS && looks_like_json(text) && crate::json::members(text, |_, _| {}).is_ok()
        {
            self.layers += 1;
            self.value(field, &mut Cursor::new(text), names).ok();
            self.layers -= 1;
        } else if !text.is_empty() {
            field.tally.values += 1;
            field.tally.whole +=
                u64::from(count(&mut field.tally.in_values, text, names) == Some(text.trim().len()));
        }
    }
}

fn may_be_data(name: &str) -> bool {
    name.len() > LONGEST_NAME || name.bytes().filter(u8::is_ascii_digit).count() > 3
}

/// Counts each detector once, but not for a match inside another. Gives the longest match's length.
fn count(counts: &mut BTreeMap<Detector, u64>, text: &str, names: Names) -> Option<usize> {
    let mut spans = Vec::new();
    detect::find(Detectors::ALL, &View::new(text, usize::MAX).ok()?, names, &mut |by, span| {
        spans.push((span.start, std::cmp::Reverse(span.end), by))
    });
    spans.sort_unstable();
    let (mut reached, mut longest, mut seen) = (0, None, [false; Detector::ALL.len()]);
    for (start, std::cmp::Reverse(end), detector) in spans {
        if end > reached {
            (reached, longest) = (end, longest.max(Some(end - start)));
            *counts.entry(detector).or_default() +=
                u64::from(!std::mem::replace(&mut seen[detector as usize], true));
        }
    }
    longest
}

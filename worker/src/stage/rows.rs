//! Between Kafka's records and the rows of SQL tables, whose columns can lie in the key.

use culvert_masking::Format;
use culvert_masking::json::{self, quote};
use culvert_plan::expr::{Columns, Value, Values};
use culvert_plan::{KeyColumns, Layout, Part, SinkTable};

use super::packing::Packing;
use crate::invalid::{Invalid, Stopped};
use crate::services::Codecs;
use crate::steps::{open_object, read};

pub(super) struct KeyReader {
    pub planned: KeyColumns,
    columns: Columns,
}

impl KeyReader {
    pub fn new(planned: &KeyColumns) -> KeyReader {
        KeyReader { planned: planned.clone(), columns: Columns::new(planned.fields.iter().map(|(_, it)| it)) }
    }

    /// A JSON object with the fields of the value, and then the columns of the key.
    pub fn merge(
        &mut self,
        key: Option<&[u8]>,
        value: Option<(&Format, &str)>,
        codecs: &mut Codecs,
    ) -> Result<String, Stopped> {
        let KeyColumns { format, fields, .. } = &self.planned;
        let is_kept = |name: &str| key.is_none() || fields.iter().all(|(column, _)| column != name);
        let mut row =
            value.map_or(Ok("{".to_owned()), |(format, text)| open_object(is_kept, format, text))?;
        let (mut text, mut values) = (String::new(), Values::new());
        if let Some(key) = key {
            if let Format::Typed(kind) = format {
                let (codec, frame) = codecs.of(Part::Key, *kind, key)?;
                codec.for_record(&key[frame..], |_| None)?.decode(&key[frame..], false, &mut text)?;
            } else {
                text.push_str(&format.decode(key)?);
            }
            read(&mut self.columns, format, &text, &mut values)?;
        }
        for ((name, _), value) in fields.iter().zip(&values) {
            quote(name, &mut row);
            row.push(':');
            value.write_json(&mut row);
            row.push(',');
        }
        Ok(row.trim_end_matches(',').to_owned() + "}")
    }
}

pub(super) struct Encoded {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub timestamp: Option<i64>,
}

/// `row` is a JSON object of all the table's columns.
pub(super) fn encode(
    table: &SinkTable,
    row: &str,
    is_deleted: bool,
    packing: &Packing,
) -> Result<Encoded, Invalid> {
    let mut columns = Vec::new();
    json::members(row, |_, value| columns.push(value))?;
    let part = |layout: Option<&Layout>, part| {
        layout.map_or(Ok(None), |it| encode_part(it, &columns, (packing, part)))
    };
    Ok(Encoded {
        key: part(table.key.as_ref(), Part::Key)?,
        value: part(Some(&table.value).filter(|_| !is_deleted), Part::Value)?,
        // Kafka gives the times before 1970 other meanings.
        timestamp: table.timestamp.and_then(|column| columns[column].parse().ok()).filter(|it| *it >= 0),
    })
}

fn encode_part(
    Layout { format, fields }: &Layout,
    columns: &[&str],
    (packing, part): (&Packing, Part),
) -> Result<Option<Vec<u8>>, Invalid> {
    let mut text = String::new();
    for (index, (name, column)) in fields.iter().enumerate() {
        let plain = || Value::of_json(columns[*column]).text().ok().map(String::from);
        match format {
            Format::Text => return Ok(plain().map(String::into_bytes)),
            Format::Csv(csv) => {
                text.extend((index > 0).then_some(char::from(csv.delimiter)));
                csv.write_cell(&plain().unwrap_or_default(), false, &mut text);
            }
            Format::Json | Format::Typed(_) => {
                text.push(if index == 0 { '{' } else { ',' });
                quote(name, &mut text);
                text.extend([":", columns[*column], if index + 1 == fields.len() { "}" } else { "" }]);
            }
        }
    }
    let Some((codec, frame)) = packing.own(part) else { return Ok(Some(text.into_bytes())) };
    let mut bytes = frame.clone();
    codec.encode(&text, &mut bytes)?;
    Ok(Some(bytes))
}

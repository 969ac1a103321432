//! `lookup`.

use std::sync::Arc;

use culvert_masking::Format;
use culvert_plan::expr::{Columns, Expr, ExprError, Row, Value, Values};
use culvert_plan::{Engine, Lookup};

use super::Batch;
use super::compute::{opening, read};
use crate::invalid::{Invalid, MAX_GROUP_BYTES, MAX_ROWS_BYTES, MOST_LOOKUPS, Stopped};
use crate::services::{Asker, Lookups};

/// Of all that has come of one source record. Their queries run side by side.
pub(super) fn lookup<'a>(
    (step, columns): (&Lookup, &mut Columns),
    (format, records): (&Format, impl Iterator<Item = &'a str>),
    row: &Row,
    (lookups, asker): (&Arc<Lookups>, Asker),
    out: &mut Batch,
) -> Result<(), Stopped> {
    let (mut waiting, mut bytes) = (None, 0);
    for (count, record) in records.enumerate() {
        let mut values = Values::new();
        read(columns, format, record, &mut values)?;
        let argument = |expr| text(expr, step.query.engine, &Row { values: &values, ..*row });
        let arguments = step.arguments.iter().map(argument).collect::<Result<Vec<_>, _>>()?;
        let own_bytes = arguments.iter().flatten().map(String::len).sum::<usize>();
        if own_bytes > MAX_GROUP_BYTES {
            return Err(Invalid::GroupTooLarge.into());
        }
        match lookups.get(arguments, asker) {
            Ok(found) => {
                bytes += found.len();
                out.text.extend([&opening(&step.alias, None, format, record)?, &*found, "}"]);
                out.end_record();
                out.check_size()?;
            }
            Err(Stopped::Waits(why)) => waiting = Some(waiting.flatten().or(why)),
            Err(other) => return Err(other),
        }
        bytes += own_bytes;
        if count >= MOST_LOOKUPS || bytes > MAX_ROWS_BYTES + MAX_GROUP_BYTES {
            return Err(Invalid::TooManyRows.into());
        }
    }
    waiting.map_or(Ok(()), |why| Err(Stopped::Waits(why)))
}

/// The database reads it as the type that it is compared with.
fn text(expr: &Expr, engine: Engine, row: &Row) -> Result<Option<String>, ExprError> {
    expr.with_value(row, |value| {
        Ok(match (value, engine) {
            (Value::Null, _) => None,
            (Value::Bool(truth), Engine::MySql) => Some(u8::from(*truth).to_string()),
            (Value::Time(_), Engine::MySql) => Some(value.text()?.replace('T', " ").replace('Z', "")),
            (other, _) => Some(other.text()?.into_owned()),
        })
    })
}

//! From Avro to the JSON form.

use super::{Field, Type, Types};
use crate::json::quote;
use crate::schema::scalar::{write_bytes, write_decimal, write_float, write_whole};
use crate::schema::wire::{Reader, utf8};
use crate::schema::{Json, Unreadable, close};

impl Types {
    pub(in crate::schema) fn decode(&self, bytes: &[u8], out: &mut Json) -> Result<(), Unreadable> {
        let mut from = Reader(bytes);
        self.read(self.root, &mut from, 0, out)?;
        if from.0.is_empty() { Ok(()) } else { Err(from.flaw()) }
    }

    fn read(&self, of: usize, from: &mut Reader, depth: usize, out: &mut Json) -> Result<(), Unreadable> {
        let flaw = from.flaw();
        let index = |from: &mut Reader| usize::try_from(from.signed()?).map_err(|_| flaw);
        match &self.all[of] {
            Type::Null => out.text.push_str("null"),
            Type::Boolean => out.text.push_str(["false", "true"].get(from.fixed(1)? as usize).ok_or(flaw)?),
            Type::Whole(is_long, clock) => {
                let value =
                    Some(from.signed()?).filter(|it| *is_long || i32::try_from(*it).is_ok()).ok_or(flaw)?;
                if !clock.is_some_and(|clock| clock.write(value.into(), out.text)) {
                    write_whole(value, out.text);
                }
            }
            Type::Float => write_float(f32::from_bits(from.fixed(4)? as u32), out.text),
            Type::Double => write_float(f64::from_bits(from.fixed(8)?), out.text),
            Type::String | Type::Uuid => quote(utf8(sized(from)?)?, out.text),
            Type::Bytes(size, decimal) => {
                match (if let Some(size) = size { from.take(*size) } else { sized(from) }?, decimal) {
                    (bytes, None) => write_bytes(bytes, out.text),
                    (bytes, Some(it)) => write_decimal(bytes, it.scale, out.text).ok_or(flaw)?,
                }
            }
            Type::Enum(symbols, _) => quote(symbols.get(index(from)?).ok_or(flaw)?, out.text),
            Type::Array(item) => self.read_blocks(*item, false, from, depth, out)?,
            Type::Map(item) => self.read_blocks(*item, true, from, depth, out)?,
            Type::Record(fields) => self.read_record(fields, 0, from, depth, out)?,
            Type::Union(branches) => {
                let number = index(from)?;
                let is_plain = branches.len() <= 1 + usize::from(self.is_nullable(of));
                let (branch, spaces) = (
                    *branches.get(number).ok_or(flaw)?,
                    if is_plain || !out.has_marks { 0 } else { number + 1 },
                );
                match &self.all[branch] {
                    Type::Record(fields) => self.read_record(fields, spaces, from, depth, out)?,
                    _ => {
                        out.text.extend(std::iter::repeat_n(' ', spaces));
                        self.read(branch, from, depth, out)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn read_record(
        &self,
        fields: &[Field],
        spaces: usize,
        from: &mut Reader,
        depth: usize,
        out: &mut Json,
    ) -> Result<(), Unreadable> {
        out.check(depth)?;
        out.open_declared();
        out.text.extend(std::iter::repeat_n(' ', spaces));
        for field in fields {
            out.text.push_str(&field.label);
            self.read(field.of, from, depth + 1, out)?;
            out.text.push(',');
        }
        close(out.text, '}');
        Ok(())
    }

    fn read_blocks(
        &self,
        item: usize,
        is_map: bool,
        from: &mut Reader,
        depth: usize,
        out: &mut Json,
    ) -> Result<(), Unreadable> {
        out.text.push(if is_map { '{' } else { '[' });
        while let Some(count) = Some(from.signed()?).filter(|count| *count != 0) {
            if count < 0 {
                // The block's size, for readers that skip it.
                from.signed()?;
            }
            for _ in 0..count.unsigned_abs() {
                out.check(depth)?;
                if is_map {
                    quote(utf8(sized(from)?)?, out.text);
                    out.text.push(':');
                }
                self.read(item, from, depth + 1, out)?;
                out.text.push(',');
            }
        }
        close(out.text, if is_map { '}' } else { ']' });
        Ok(())
    }
}

fn sized<'a>(from: &mut Reader<'a>) -> Result<&'a [u8], Unreadable> {
    let length = from.signed()?;
    from.take(length)
}

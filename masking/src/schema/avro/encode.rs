//! From the JSON form to Avro.

use bigdecimal::num_bigint::Sign;
use smallvec::{SmallVec, smallvec};

use super::{Field, Type, Types};
use crate::MAX_DEPTH;
use crate::json::{Cursor, Malformed};
use crate::schema::scalar::Scalar;
use crate::schema::wire::{fill_in, write_varint, zigzag};
use crate::schema::{DECLARED, Misfit};

pub(super) const NIL_UUID: &str = "00000000-0000-0000-0000-000000000000";

/// Where the value of each of a record's fields starts, if it is there.
type Starts = SmallVec<[Option<usize>; 16]>;

impl Types {
    pub(in crate::schema) fn encode(
        &self,
        of: usize,
        json: &mut Cursor,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        let (start, first, wanted) = (json.at, json.peek()?, &self.all[of]);
        match (wanted, first) {
            (Type::Union(branches), _) => {
                return self.write_union(branches, json.at - start, json, depth, out);
            }
            (Type::Null, b'n') => json.skip_value(depth)?,
            (Type::Array(item), b'[') => self.write_items(*item, b']', json, depth, out)?,
            (Type::Map(item), b'{') => self.write_items(*item, b'}', json, depth, out)?,
            (Type::Record(fields), b'{') => {
                self.write_record(fields, json, depth, out)?.ok_or_else(|| Misfit::of(wanted.name()))?
            }
            _ => Scalar::read(json)?
                .and_then(|value| write_scalar(wanted, &value, out))
                .ok_or_else(|| Misfit::of(wanted.name()))?,
        }
        Ok(())
    }

    /// The branch that it came from is tried first. Only single values are tried twice, so the time stays linear.
    fn write_union(
        &self,
        branches: &[usize],
        mut spaces: usize,
        json: &mut Cursor,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        let (first, declared) = (json.peek()?, json.text[json.at..].strip_prefix(DECLARED));
        spaces = declared.map_or(spaces, |inside| inside.len() - inside.trim_start_matches(' ').len());
        let rank = |number: &usize| match (&self.all[branches[*number]], first) {
            (Type::Null, b'n') | (Type::Array(_), b'[') => Some(0),
            (Type::Map(_), b'{') => declared.is_none().then_some(usize::from(*number + 1 != spaces) * 2),
            (Type::Record(_), b'{') => Some(usize::from(*number + 1 != spaces)),
            (_, b'n' | b'[' | b'{') | (Type::Null | Type::Array(_) | Type::Map(_) | Type::Record(_), _) => {
                None
            }
            _ if *number + 1 == spaces => Some(0),
            (Type::String | Type::Uuid | Type::Enum(..) | Type::Bytes(_, None), _) => {
                Some(1 + usize::from(first != b'"'))
            }
            _ => Some(1 + usize::from(first == b'"')),
        };
        let mut numbers =
            SmallVec::<[usize; 4]>::from_iter((0..branches.len()).filter(|it| rank(it).is_some()));
        numbers.sort_by_key(rank);
        let (before, length, mut outcome) = (*json, out.len(), Err(Misfit::of("union")));
        for number in numbers {
            (*json, _) = (before, out.truncate(length));
            write_varint(zigzag(number as i64), out);
            outcome = match &self.all[branches[number]] {
                Type::Record(fields) => match self.write_record(fields, json, depth, out)? {
                    Some(()) => Ok(()),
                    None => continue,
                },
                _ => self.encode(branches[number], json, depth, out),
            };
            if outcome.is_ok() || matches!(first, b'[' | b'{') {
                break;
            }
        }
        outcome
    }

    fn write_items(
        &self,
        item: usize,
        close: u8,
        json: &mut Cursor,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        let (at, mut count) = (out.len(), 0);
        out.push(0);
        // Opening steps over the first item's spaces.
        let (inside, mut more) = (json.at + 1, json.open(close, depth)?);
        if more {
            json.at = inside;
        }
        while more {
            if close == b'}' {
                write_sized(json.name()?.as_raw(json.text).decode().as_bytes(), out);
            }
            self.encode(item, json, depth + 1, out).map_err(|it| it.under("*"))?;
            (count, more) = (count + 1, json.next_item(close)?);
        }
        if count > 0 {
            fill_in(at, zigzag(count), out);
            out.push(0);
        }
        Ok(())
    }

    /// `None` if the object has a member that the record has not.
    fn write_record(
        &self,
        fields: &[Field],
        json: &mut Cursor,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<Option<()>, Misfit> {
        let was_masked = json.text[json.at..].starts_with(DECLARED);
        let Some(starts) = find_fields(fields, json, depth)? else { return Ok(None) };
        for (field, start) in fields.iter().zip(starts) {
            let mut write = |text, at| self.encode(field.of, &mut Cursor { text, at }, depth + 1, out);
            let written = match (start, &field.default) {
                (Some(at), _) => write(json.text, at),
                // A default could pass for the value that was removed.
                _ if was_masked => self.write_empty(field.of, depth + 1, out),
                (_, Some(default)) => write(default, 0),
                _ => write("null", 0),
            };
            written.map_err(|it| it.under(&field.name))?;
        }
        Ok(Some(()))
    }

    /// Avro cannot leave a field out.
    fn write_empty(&self, of: usize, depth: usize, out: &mut Vec<u8>) -> Result<(), Misfit> {
        match &self.all[of] {
            _ if depth >= MAX_DEPTH => return Err(Malformed::TooDeep.into()),
            Type::Null => {}
            Type::Float => out.extend([0; 4]),
            Type::Double => out.extend([0; 8]),
            Type::Uuid => write_sized(NIL_UUID.as_bytes(), out),
            Type::Bytes(Some(size), _) => out.resize(out.len() + size, 0),
            Type::Bytes(None, Some(_)) => write_sized(&[0], out),
            Type::Enum(_, default) => write_varint(zigzag(*default as i64), out),
            Type::Record(fields) => {
                fields.iter().try_for_each(|it| self.write_empty(it.of, depth + 1, out))?
            }
            Type::Union(branches) => {
                let number = branches.iter().position(|it| self.is_null(*it)).unwrap_or(0);
                write_varint(zigzag(number as i64), out);
                self.write_empty(branches[number], depth, out)?;
            }
            Type::Boolean
            | Type::Whole(..)
            | Type::String
            | Type::Bytes(None, None)
            | Type::Array(_)
            | Type::Map(_) => out.push(0),
        }
        Ok(())
    }
}

/// Steps over the object. Its members can be in any order, but seldom are.
fn find_fields(fields: &[Field], json: &mut Cursor, depth: usize) -> Result<Option<Starts>, Malformed> {
    let (mut starts, mut next): (Starts, _) = (smallvec![None; fields.len()], 0);
    let mut more = json.open(b'}', depth)?;
    while more {
        let name = json.name()?.as_raw(json.text).decode();
        let Some(index) = (next..fields.len()).chain(0..next).find(|it| fields[*it].name == name) else {
            return Ok(None);
        };
        (starts[index], next) = (Some(json.at), index + 1);
        json.skip_value(depth + 1)?;
        more = json.next_item(b'}')?;
    }
    Ok(Some(starts))
}

fn write_sized(bytes: &[u8], out: &mut Vec<u8>) {
    write_varint(zigzag(bytes.len() as i64), out);
    out.extend_from_slice(bytes);
}

fn write_scalar(wanted: &Type, value: &Scalar, out: &mut Vec<u8>) -> Option<()> {
    match wanted {
        Type::Boolean => out.push(value.text.parse::<bool>().ok()?.into()),
        Type::Whole(is_long, clock) => {
            let whole = match clock.filter(|_| value.is_string) {
                Some(clock) => clock.read(&value.text)?.try_into().ok()?,
                None => value.whole::<i64>()?,
            };
            (*is_long || i32::try_from(whole).is_ok()).then(|| write_varint(zigzag(whole), out))?;
        }
        Type::Float => out.extend(value.float::<f32>()?.to_le_bytes()),
        Type::Double => out.extend(value.float::<f64>()?.to_le_bytes()),
        Type::String => write_sized(value.text.as_bytes(), out),
        Type::Uuid => {
            let fits = |(own, nil): (u8, u8)| if nil == b'-' { own == nil } else { own.is_ascii_hexdigit() };
            let is_uuid =
                value.text.len() == NIL_UUID.len() && value.text.bytes().zip(NIL_UUID.bytes()).all(fits);
            (is_uuid || value.text.is_empty()).then(|| write_sized(value.text.as_bytes(), out))?;
        }
        Type::Bytes(None, None) => write_sized(&value.bytes(), out),
        Type::Bytes(Some(size), None) => {
            out.extend_from_slice(&Some(value.bytes()).filter(|it| it.len() == *size)?)
        }
        Type::Bytes(size, Some(decimal)) => {
            let number = value
                .unscaled(decimal.scale)
                .filter(|it| it.magnitude().to_string().len() <= decimal.precision)?;
            let (bytes, sign) =
                (number.to_signed_bytes_be(), if number.sign() == Sign::Minus { 0xff } else { 0 });
            match size {
                Some(size) => {
                    out.extend(std::iter::repeat_n(sign, size.checked_sub(bytes.len())?).chain(bytes))
                }
                None => write_sized(&bytes, out),
            }
        }
        Type::Enum(symbols, _) => {
            write_varint(zigzag(symbols.iter().position(|it| *it == value.text)? as i64), out)
        }
        Type::Null | Type::Array(_) | Type::Map(_) | Type::Union(_) | Type::Record(_) => return None,
    }
    Some(())
}

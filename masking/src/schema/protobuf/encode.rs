//! From the JSON form to Protobuf.

use smallvec::SmallVec;

use super::{
    Count, EIGHT_BYTES, FOUR_BYTES, Field, Message, Messages, NANOS, NANOS_IN_A_SECOND, SIZED, Shape, Sign,
    TYPE_LABEL, Type, VARINT,
};
use crate::MAX_DEPTH;
use crate::json::{Cursor, Malformed};
use crate::schema::Misfit;
use crate::schema::scalar::Scalar;
use crate::schema::wire::{fill_in, write_varint, zigzag};

const OTHER_FIELDS: &str = "a message with other fields";

#[inline(always)]
fn write_tag(number: u32, wire: u8, out: &mut Vec<u8>) {
    write_varint(u64::from(number) << 3 | u64::from(wire), out);
}

#[inline(always)]
fn sized(
    number: u32,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), Misfit>,
) -> Result<(), Misfit> {
    write_tag(number, SIZED, out);
    let at = out.len();
    out.push(0);
    write(out).map(|()| fill_in(at, (out.len() - at - 1) as u64, out))
}

impl Messages {
    pub(in crate::schema) fn encode(
        &self,
        index: usize,
        json: &mut Cursor,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        let message = &self.all[index];
        match (message.shape, json.peek()?) {
            (Shape::Wrapper, _) => self.write_field(&message.fields[0], json, depth, out),
            // Null, number, string, Boolean, object and list.
            (Shape::Value, first) => {
                let kind = [&b"n"[..], b"", b"\"", b"tf", b"{", b"["]
                    .iter()
                    .position(|starts| starts.contains(&first));
                self.write_field(&message.fields[kind.unwrap_or(1)], json, depth, out)
            }
            (Shape::Any, b'{') => self.write_any(json, depth, out),
            (_, b'{') => json
                .open(b'}', depth)
                .map_err(Misfit::from)
                .and_then(|more| self.write_members(message, more, json, depth, out)),
            (Shape::Timestamp, _) => {
                let nanos = Scalar::read(json)?
                    .and_then(|it| NANOS.read(&it.text))
                    .ok_or_else(|| Misfit::of("a timestamp"))?;
                for (number, part) in
                    (1..).zip([nanos.div_euclid(NANOS_IN_A_SECOND), nanos.rem_euclid(NANOS_IN_A_SECOND)])
                {
                    if part != 0 {
                        write_tag(number, VARINT, out);
                        write_varint(part as u64, out);
                    }
                }
                Ok(())
            }
            _ => Err(Misfit::of("a message")),
        }
    }

    fn write_any(&self, json: &mut Cursor, depth: usize, out: &mut Vec<u8>) -> Result<(), Misfit> {
        let misfit = || Misfit::of("Any, which needs its `@type`");
        if !json.open(b'}', depth)? {
            return Ok(());
        }
        json.at +=
            json.text[json.at..].starts_with(TYPE_LABEL).then_some(TYPE_LABEL.len()).ok_or_else(misfit)?;
        let url = Scalar::read(json)?.ok_or_else(misfit)?;
        let (index, more) = (self.of_url(&url.text).ok_or_else(misfit)?, json.next_item(b'}')?);
        write_tag(1, SIZED, out);
        write_scalar(&Type::String, &url, out);
        sized(2, out, |out| {
            if self.all[index].shape == Shape::Plain || !more {
                return self.write_members(&self.all[index], more, json, depth, out);
            }
            json.name()?;
            self.encode(index, json, depth + 1, out)?;
            if json.next_item(b'}')? { Err(misfit()) } else { Ok(()) }
        })
    }

    #[inline(always)]
    fn write_members(
        &self,
        message: &Message,
        mut more: bool,
        json: &mut Cursor,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        let (fields, mut next, mut written) = (&message.fields, 0, SmallVec::<[u32; 8]>::new());
        while more {
            let index = match fields
                .get(next)
                .filter(|it| json.text.as_bytes()[json.at..].starts_with(it.label.as_bytes()))
            {
                Some(field) => (next, json.at += field.label.len()).0,
                None => {
                    let name = json.name()?.as_raw(json.text).decode();
                    (next..fields.len())
                        .chain(0..next)
                        .find(|it| fields[*it].name == name)
                        .ok_or_else(|| Misfit::of(OTHER_FIELDS))?
                }
            };
            let (field, length) = (&fields[index], out.len());
            self.write_field(field, json, depth, out).map_err(|it| it.under(&field.name))?;
            written.extend((message.has_required && out.len() > length).then_some(field.number));
            (next, more) = (index + 1, json.next_item(b'}')?);
        }
        if message.has_required { self.write_required(message, &written, depth, out) } else { Ok(()) }
    }

    /// A reader refuses a message that lacks one, so it gets its type's default.
    fn write_required(
        &self,
        message: &Message,
        written: &[u32],
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        for Field { number, of, .. } in
            message.fields.iter().filter(|it| it.count == Count::Required && !written.contains(&it.number))
        {
            match of {
                _ if depth >= MAX_DEPTH => return Err(Malformed::TooDeep.into()),
                Type::Message(inner) => {
                    sized(*number, out, |out| self.write_required(&self.all[*inner], &[], depth + 1, out))?
                }
                _ => {
                    write_tag(*number, of.wire(), out);
                    write_number(
                        of.wire(),
                        if let Type::Enum(values) = of { values[0].0 as u64 } else { 0 },
                        out,
                    );
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn write_field(
        &self,
        field: &Field,
        json: &mut Cursor,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        match (field.count, &field.of, json.peek()?) {
            (Count::Map, Type::Message(pair), b'{') => {
                self.write_map(field.number, &self.all[*pair].fields, json, depth + 1, out)
            }
            (Count::List { is_packed }, _, b'[') => self.write_list(field, is_packed, json, depth + 1, out),
            (Count::Map | Count::List { .. }, _, b'n') => Ok(json.skip_value(depth)?),
            (Count::Map | Count::List { .. }, ..) => Err(Misfit::of("a map or a list")),
            _ => self.write_one(field, json, depth, out),
        }
    }

    #[inline(always)]
    fn write_one(
        &self,
        Field { number, of, count, .. }: &Field,
        json: &mut Cursor,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        match (of, json.peek()?) {
            (Type::Message(inner), first) if first != b'n' || self.all[*inner].shape == Shape::Value => {
                return sized(*number, out, |out| self.encode(*inner, json, depth + 1, out));
            }
            (Type::Null, b'n') => {
                write_tag(*number, VARINT, out);
                out.push(0);
            }
            (_, b'n') => {}
            _ => {
                let before = out.len();
                write_tag(*number, of.wire(), out);
                let start = out.len();
                Scalar::read(json)?
                    .and_then(|it| write_scalar(of, &it, out))
                    .ok_or_else(|| Misfit::of(of.name()))?;
                if *count == Count::Implicit && out[start..].iter().all(|byte| *byte == 0) {
                    out.truncate(before);
                }
                return Ok(());
            }
        }
        Ok(json.skip_value(depth)?)
    }

    fn write_list(
        &self,
        field: &Field,
        is_packed: bool,
        json: &mut Cursor,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        let mut more = json.open(b']', depth)?;
        let (is_packed, misfit) = (is_packed && more, || Misfit::of(field.of.name()));
        let mut items = |out: &mut Vec<u8>| {
            while more {
                match is_packed {
                    true => Scalar::read(json)?
                        .and_then(|it| write_scalar(&field.of, &it, out))
                        .ok_or_else(misfit)?,
                    false => self.write_one(field, json, depth, out).map_err(|it| it.under("*"))?,
                }
                more = json.next_item(b']')?;
            }
            Ok(())
        };
        if is_packed { sized(field.number, out, items) } else { items(out) }
    }

    fn write_map(
        &self,
        number: u32,
        pair: &[Field],
        json: &mut Cursor,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        let mut more = json.open(b'}', depth)?;
        while more {
            sized(number, out, |out| {
                let key = Scalar { text: json.name()?.as_raw(json.text).decode(), is_string: true };
                write_tag(1, pair[0].of.wire(), out);
                write_scalar(&pair[0].of, &key, out)
                    .ok_or_else(|| Misfit::of("a map whose keys are no strings"))?;
                self.write_one(&pair[1], json, depth, out).map_err(|it| it.under("*"))
            })?;
            more = json.next_item(b'}')?;
        }
        Ok(())
    }
}

#[inline(always)]
fn write_number(wire: u8, number: u64, out: &mut Vec<u8>) {
    match wire {
        FOUR_BYTES => out.extend((number as u32).to_le_bytes()),
        EIGHT_BYTES => out.extend(number.to_le_bytes()),
        _ => write_varint(number, out),
    }
}

#[inline(always)]
fn write_scalar(of: &Type, value: &Scalar, out: &mut Vec<u8>) -> Option<()> {
    let number = match of {
        Type::String | Type::Bytes | Type::Digits => {
            let bytes = match of {
                Type::Bytes => value.bytes(),
                Type::Digits => value.unscaled(0)?.to_signed_bytes_be().into(),
                _ => value.text.as_bytes().into(),
            };
            write_varint(bytes.len() as u64, out);
            out.extend_from_slice(&bytes);
            return Some(());
        }
        Type::Bool => value.text.parse::<bool>().ok()?.into(),
        Type::Float => value.float::<f32>()?.to_bits().into(),
        Type::Double => value.float::<f64>()?.to_bits(),
        Type::Enum(values) => {
            values.iter().find(|(_, name)| *name == value.text).map(|it| it.0).or_else(|| value.whole())?
                as u64
        }
        Type::Whole { is_long: true, sign: Sign::None, .. } => value.whole()?,
        Type::Whole { sign: Sign::None, .. } => value.whole::<u32>()?.into(),
        Type::Whole { is_long, sign, .. } => {
            let signed = if *is_long { value.whole()? } else { value.whole::<i32>()?.into() };
            if *sign == Sign::Zigzag { zigzag(signed) } else { signed.cast_unsigned() }
        }
        Type::Null | Type::Message(_) => return None,
    };
    write_number(of.wire(), number, out);
    Some(())
}

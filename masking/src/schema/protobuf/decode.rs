//! From Protobuf to the JSON form. A field that the schema does not have is left out.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{
    Count, EIGHT_BYTES, FOUR_BYTES, Field, Message, Messages, NANOS, NANOS_IN_A_SECOND, SIZED, Shape, Sign,
    TYPE_LABEL, Type, VARINT,
};
use crate::json::quote;
use crate::schema::scalar::{write_bytes, write_decimal, write_float, write_whole};
use crate::schema::wire::{Reader, unzigzag, utf8};
use crate::schema::{Json, Unreadable, close};

const GROUP_START: u8 = 3;
const GROUP_END: u8 = 4;

/// One value on the wire. The default is that of every type.
#[derive(Clone, Copy, Default)]
struct Entry<'a> {
    field: u32,
    is_sized: bool,
    number: u64,
    bytes: &'a [u8],
}

type Entries<'a> = SmallVec<[Entry<'a>; 8]>;

#[inline(always)]
fn entry<'a>(wire: u8, from: &mut Reader<'a>) -> Result<Entry<'a>, Unreadable> {
    let number = match wire {
        VARINT | SIZED => from.varint()?,
        EIGHT_BYTES => from.fixed(8)?,
        FOUR_BYTES => from.fixed(4)?,
        _ => return Err(from.flaw()),
    };
    Ok(Entry {
        field: 0,
        is_sized: wire == SIZED,
        number,
        bytes: if wire == SIZED { from.take(number)? } else { &[] },
    })
}

/// Puts them in the order of the fields. Of the members of a oneof, only the last one set stays.
/// Returns whether it has left out one that the message does not have.
#[inline(always)]
fn split<'a>(
    Message { fields, .. }: &Message,
    bytes: &'a [u8],
    entries: &mut Entries<'a>,
) -> Result<bool, Unreadable> {
    let mut has_unknown = false;
    let (mut from, mut groups, mut oneofs) =
        (Reader(bytes), 0_usize, SmallVec::<[(&str, usize, usize); 2]>::new());
    while !from.0.is_empty() {
        let (flaw, tag) = (from.flaw(), from.varint()?);
        let (number, wire) = (u32::try_from(tag >> 3).ok().filter(|it| *it > 0).ok_or(flaw)?, tag as u8 & 7);
        if wire == GROUP_START || wire == GROUP_END {
            groups = groups.checked_add_signed(if wire == GROUP_START { 1 } else { -1 }).ok_or(flaw)?;
            continue;
        }
        let value = entry(wire, &mut from)?;
        let dense = Some(number as usize - 1)
            .filter(|index| fields.get(*index).is_some_and(|it| it.number == number));
        let Some(index) = dense
            .or_else(|| fields.binary_search_by_key(&number, |it| it.number).ok())
            .filter(|_| groups == 0)
        else {
            has_unknown = true;
            continue;
        };
        let field = &fields[index];
        if wire != field.of.wire() && !(wire == SIZED && matches!(field.count, Count::List { .. })) {
            return Err(flaw);
        } else if let Some(oneof) =
            field.oneof.as_deref().filter(|name| !oneofs.iter().any(|it| (it.0, it.1) == (*name, index)))
        {
            oneofs.retain(|(name, ..)| *name != oneof);
            oneofs.push((oneof, index, entries.len()));
        }
        entries.push(Entry { field: index as u32, ..value });
    }
    if !oneofs.is_empty() {
        let mut places = 0..;
        entries.retain(|it| {
            let (place, oneof) = (places.next(), fields[it.field as usize].oneof.as_deref());
            oneof.is_none()
                || oneofs.iter().any(|(name, _, since)| Some(*name) == oneof && place >= Some(*since))
        });
    }
    if !entries.is_sorted_by_key(|it| it.field) {
        entries.sort_by_key(|it| it.field);
    }
    if groups == 0 { Ok(has_unknown) } else { Err(from.flaw()) }
}

fn of_field<'a, 'b>(entries: &'b [Entry<'a>], field: u32) -> &'b [Entry<'a>] {
    &entries[entries.partition_point(|it| it.field < field)..entries.partition_point(|it| it.field <= field)]
}

fn last<'a>(entries: &[Entry<'a>], field: u32) -> Entry<'a> {
    of_field(entries, field).last().copied().unwrap_or_default()
}

impl Messages {
    pub(in crate::schema) fn decode(
        &self,
        index: usize,
        bytes: &[u8],
        depth: usize,
        out: &mut Json,
    ) -> Result<(), Unreadable> {
        let (message, mut entries) = (&self.all[index], Entries::new());
        out.check(depth)?;
        out.has_unknown |= split(message, bytes, &mut entries)?;
        match (message.shape, entries.last()) {
            (Shape::Wrapper, _) => return self.read_field(&message.fields[0], &entries, depth, out),
            (Shape::Value, Some(set)) => {
                return self.read_field(&message.fields[set.field as usize], &entries, depth, out);
            }
            (Shape::Value, None) => out.text.push_str("null"),
            (Shape::Any, _) => {
                return self.read_any(utf8(last(&entries, 0).bytes)?, last(&entries, 1).bytes, depth, out);
            }
            (Shape::Timestamp, _) if write_time(&entries, out.text) => {}
            (Shape::Plain | Shape::Timestamp, _) => {
                out.open_declared();
                self.read_members(message, &entries, depth, out)?;
            }
        }
        Ok(())
    }

    /// One of a type that the schema does not have cannot be read, so nothing of it stays.
    fn read_any(&self, url: &str, bytes: &[u8], depth: usize, out: &mut Json) -> Result<(), Unreadable> {
        let Some(index) = self.of_url(url) else {
            out.text.push_str("null");
            return Ok(());
        };
        out.open_declared();
        out.text.push_str(TYPE_LABEL);
        quote(url, out.text);
        out.text.push(',');
        if self.all[index].shape == Shape::Plain {
            let mut entries = Entries::new();
            split(&self.all[index], bytes, &mut entries)?;
            return self.read_members(&self.all[index], &entries, depth, out);
        }
        out.text.push_str("\"value\":");
        self.decode(index, bytes, depth + 1, out).map(|()| out.text.push('}'))
    }

    #[inline(always)]
    fn read_members(
        &self,
        message: &Message,
        mut entries: &[Entry],
        depth: usize,
        out: &mut Json,
    ) -> Result<(), Unreadable> {
        for (index, field) in (0..).zip(&message.fields) {
            let own;
            (own, entries) = entries.split_at(entries.iter().take_while(|it| it.field == index).count());
            if !own.is_empty() || !matches!(field.count, Count::Optional | Count::Required) {
                out.text.push_str(&field.label);
                self.read_field(field, own, depth, out)?;
                out.text.push(',');
            }
        }
        close(out.text, '}');
        Ok(())
    }

    #[inline(always)]
    fn read_field(
        &self,
        field: &Field,
        entries: &[Entry],
        depth: usize,
        out: &mut Json,
    ) -> Result<(), Unreadable> {
        match (field.count, &field.of) {
            (Count::Map, Type::Message(entry)) => self.read_map(&self.all[*entry], entries, depth + 1, out),
            (Count::List { .. }, of) => self.read_list(of, entries, depth + 1, out),
            (_, of) => self.read_one(of, entries, depth, out),
        }
    }

    /// Of a value that comes twice the last counts, and messages merge.
    #[inline(always)]
    fn read_one(&self, of: &Type, entries: &[Entry], depth: usize, out: &mut Json) -> Result<(), Unreadable> {
        let Entry { number, bytes, .. } = entries.last().copied().unwrap_or_default();
        match of {
            Type::Message(message) => {
                let merged = || Cow::from(Vec::from_iter(entries.iter().flat_map(|it| it.bytes).copied()));
                self.decode(
                    *message,
                    &if entries.len() > 1 { merged() } else { bytes.into() },
                    depth + 1,
                    out,
                )?;
            }
            Type::String => quote(utf8(bytes)?, out.text),
            Type::Bytes => write_bytes(bytes, out.text),
            Type::Digits => write_decimal(bytes, 0, out.text).ok_or(Unreadable::TooLarge)?,
            Type::Bool => out.text.push_str(if number == 0 { "false" } else { "true" }),
            Type::Float => write_float(f32::from_bits(number as u32), out.text),
            Type::Double => write_float(f64::from_bits(number), out.text),
            Type::Null => out.text.push_str("null"),
            Type::Enum(values) => match values.iter().find(|(known, _)| *known == number as i32) {
                Some((_, name)) => quote(name, out.text),
                None => write_whole(number as i32, out.text),
            },
            Type::Whole { is_long, sign, .. } => {
                match (sign, if *is_long { number } else { (number as u32).into() }) {
                    (Sign::None, number) => write_whole(number, out.text),
                    (Sign::Zigzag, number) => write_whole(unzigzag(number), out.text),
                    (Sign::Complement, number) => {
                        write_whole(if *is_long { number as i64 } else { (number as i32).into() }, out.text)
                    }
                }
            }
        }
        Ok(())
    }

    fn read_list(
        &self,
        of: &Type,
        entries: &[Entry],
        depth: usize,
        out: &mut Json,
    ) -> Result<(), Unreadable> {
        out.text.push('[');
        let mut item = |entry| {
            out.check(depth)
                .and_then(|()| self.read_one(of, &[entry], depth, out))
                .map(|()| out.text.push(','))
        };
        for value in entries {
            if !value.is_sized || of.wire() == SIZED {
                item(*value)?;
                continue;
            }
            let mut packed = Reader(value.bytes);
            while !packed.0.is_empty() {
                item(entry(of.wire(), &mut packed)?)?;
            }
        }
        close(out.text, ']');
        Ok(())
    }

    fn read_map(
        &self,
        pair: &Message,
        entries: &[Entry],
        depth: usize,
        out: &mut Json,
    ) -> Result<(), Unreadable> {
        out.text.push('{');
        for value in entries {
            let (mut both, quotes) =
                (Entries::new(), if let Type::String = pair.fields[0].of { "" } else { "\"" });
            out.check(depth).and_then(|()| split(pair, value.bytes, &mut both))?;
            out.text.push_str(quotes);
            self.read_one(&pair.fields[0].of, of_field(&both, 0), depth, out)?;
            out.text.extend([quotes, ":"]);
            self.read_one(&pair.fields[1].of, of_field(&both, 1), depth, out)?;
            out.text.push(',');
        }
        close(out.text, '}');
        Ok(())
    }
}

fn write_time(entries: &[Entry], out: &mut String) -> bool {
    let [seconds, nanos] = [0, 1].map(|field| i128::from(last(entries, field).number.cast_signed()));
    (0..NANOS_IN_A_SECOND).contains(&nanos) && NANOS.write(seconds * NANOS_IN_A_SECOND + nanos, out)
}

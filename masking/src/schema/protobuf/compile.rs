//! From `.proto` text or a descriptor set to tables that are quick to follow.

use std::collections::HashMap;

use protox::Compiler;
use protox::prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MessageDescriptor};

use super::files::{Files, compiled};
use super::{Count, EIGHT_BYTES, FOUR_BYTES, Field, Message, Messages, Shape, Sign, Type, VARINT};
use crate::schema::{DEBEZIUM_DECIMAL, Texts, label};

const OWN_FILE: &str = "(schema)";

impl Messages {
    pub(in crate::schema) fn compile(Texts { own, references }: Texts) -> Result<Messages, String> {
        let files = references.iter().cloned().chain([(OWN_FILE.to_owned(), own.to_owned())]);
        let mut compiler = Compiler::with_file_resolver(Files(files.collect()));
        compiler.open_file(OWN_FILE).map_err(|error| format!("{error:?}"))?;
        let entries_are_written = own.contains("map_entry") || compiled(own).is_some();
        Ok(Messages { entries_are_written, ..Messages::of(&compiler.descriptor_pool())? })
    }

    /// Of `protoc --include_imports --descriptor_set_out`.
    pub fn of_descriptor_set(bytes: &[u8]) -> Result<Messages, String> {
        let hint = "make it with `protoc --include_imports --descriptor_set_out`";
        Messages::of(
            &DescriptorPool::decode(bytes)
                .map_err(|error| format!("is no whole descriptor set ({error}); {hint}"))?,
        )
    }

    fn of(pool: &DescriptorPool) -> Result<Messages, String> {
        let by_name = HashMap::from_iter(
            pool.all_messages().enumerate().map(|(index, it)| (it.full_name().to_owned(), index)),
        );
        let mut all = pool.all_messages().map(|it| message(&it, &by_name)).collect::<Result<Vec<_>, _>>()?;
        let mut files = Vec::new();
        for file in pool.files() {
            let own = pool.all_messages().filter(|it| it.parent_file() == file);
            own.for_each(|it| all[by_name[it.full_name()]].file = files.len());
            // A file that only passes another on stands for that one.
            let passed_on = file.public_dependencies().next().filter(|_| file.messages().len() == 0);
            files.push(
                passed_on.as_ref().unwrap_or(&file).messages().map(|it| by_name[it.full_name()]).collect(),
            );
        }
        Ok(Messages { all, by_name, files, entries_are_written: false })
    }
}

fn message(message: &MessageDescriptor, by_name: &HashMap<String, usize>) -> Result<Message, String> {
    let mut fields = message.fields().map(|it| field(&it, by_name)).collect::<Result<Vec<_>, _>>()?;
    fields.sort_by_key(|field| field.number);
    let shape = match (message.full_name().strip_prefix("google.protobuf."), fields.len()) {
        (Some("Value"), 6) => Shape::Value,
        (Some("Timestamp"), 2) => Shape::Timestamp,
        (Some("Any"), 2) => Shape::Any,
        (Some(name), 1) if name == "Struct" || name.ends_with("Value") => Shape::Wrapper,
        _ => Shape::Plain,
    };
    let is_entry = matches!(&fields[..], [key, value] if [key.number, value.number] == [1, 2] && !matches!(key.of, Type::Message(_)));
    if message.is_map_entry() && !is_entry {
        return Err(format!("has a broken map `{}`", message.full_name()));
    }
    Ok(Message {
        has_required: fields.iter().any(|it| it.count == Count::Required),
        fields,
        shape,
        file: 0,
        nested: message.child_messages().map(|it| by_name[it.full_name()]).collect(),
        is_entry: message.is_map_entry(),
    })
}

fn field(field: &FieldDescriptor, by_name: &HashMap<String, usize>) -> Result<Field, String> {
    let whole = |wire, is_long, sign| Type::Whole { wire, is_long, sign };
    let of = match field.kind() {
        _ if field.is_group() => {
            return Err(format!("has the group `{}`, and groups are not supported", field.full_name()));
        }
        Kind::Bool => Type::Bool,
        Kind::Float => Type::Float,
        Kind::Double => Type::Double,
        Kind::String => Type::String,
        Kind::Bytes
            if field.full_name() == "confluent.type.Decimal.value"
                || field.parent_message().name() == DEBEZIUM_DECIMAL =>
        {
            Type::Digits
        }
        Kind::Bytes => Type::Bytes,
        kind @ (Kind::Int32 | Kind::Int64) => whole(VARINT, kind == Kind::Int64, Sign::Complement),
        kind @ (Kind::Uint32 | Kind::Uint64) => whole(VARINT, kind == Kind::Uint64, Sign::None),
        kind @ (Kind::Sint32 | Kind::Sint64) => whole(VARINT, kind == Kind::Sint64, Sign::Zigzag),
        Kind::Fixed32 => whole(FOUR_BYTES, false, Sign::None),
        Kind::Fixed64 => whole(EIGHT_BYTES, true, Sign::None),
        Kind::Sfixed32 => whole(FOUR_BYTES, false, Sign::Complement),
        Kind::Sfixed64 => whole(EIGHT_BYTES, true, Sign::Complement),
        Kind::Enum(it) if it.full_name() == "google.protobuf.NullValue" => Type::Null,
        Kind::Enum(it) => {
            Type::Enum(it.values().map(|value| (value.number(), value.name().to_owned())).collect())
        }
        Kind::Message(it) => Type::Message(by_name[it.full_name()]),
    };
    let count = match () {
        () if field.is_map() => Count::Map,
        () if field.is_list() => Count::List { is_packed: field.is_packed() },
        () if field.is_required() || field.parent_message().is_map_entry() => Count::Required,
        () if field.supports_presence() => Count::Optional,
        () => Count::Implicit,
    };
    let oneof = field.containing_oneof().filter(|it| it.fields().len() > 1).map(|it| it.name().to_owned());
    Ok(Field {
        name: field.name().to_owned(),
        label: label(field.name()),
        number: field.number(),
        of,
        count,
        oneof,
    })
}

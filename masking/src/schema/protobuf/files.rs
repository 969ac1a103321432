//! Reads the files of a schema as Confluent's registry does.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use protox::Error;
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::prost::Message;
use protox::prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FileDescriptorProto, UninterpretedOption,
};

use super::built_in;

/// The text of each, by its name.
pub(super) struct Files(pub HashMap<String, String>);

/// Confluent's Python and .NET serializers register a compiled file in base64, and some registries hand that back.
pub(super) fn compiled(text: &str) -> Option<FileDescriptorProto> {
    FileDescriptorProto::decode(&*BASE64_STANDARD.decode(text.trim()).ok()?).ok()
}

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        GoogleFileResolver::new().open_file(name).or_else(|error| {
            let text = self.0.get(name).cloned().or_else(|| built_in::text(name)).ok_or(error)?;
            let mut file = match compiled(&text) {
                Some(file) => FileDescriptorProto { name: Some(name.to_owned()), ..file },
                None => File::from_source(name, &text)?.into(),
            };
            drop_custom_options(&mut file);
            Ok(file.into())
        })
    }
}

/// They change nothing on the wire, and the registry does not ask that they be declared. Debezium's are not.
fn drop_custom_options(file: &mut FileDescriptorProto) {
    file.options.iter_mut().for_each(|it| keep_standard(&mut it.uninterpreted_option));
    file.service.clear();
    file.message_type.iter_mut().for_each(in_message);
    file.enum_type.iter_mut().for_each(in_enum);
}

fn in_message(message: &mut DescriptorProto) {
    message.options.iter_mut().for_each(|it| keep_standard(&mut it.uninterpreted_option));
    message
        .field
        .iter_mut()
        .flat_map(|it| &mut it.options)
        .for_each(|it| keep_standard(&mut it.uninterpreted_option));
    let oneofs = message.oneof_decl.iter_mut().flat_map(|it| &mut it.options);
    oneofs.for_each(|it| keep_standard(&mut it.uninterpreted_option));
    message.nested_type.iter_mut().for_each(in_message);
    message.enum_type.iter_mut().for_each(in_enum);
}

fn in_enum(of: &mut EnumDescriptorProto) {
    of.options.iter_mut().for_each(|it| keep_standard(&mut it.uninterpreted_option));
    of.value
        .iter_mut()
        .flat_map(|it| &mut it.options)
        .for_each(|it| keep_standard(&mut it.uninterpreted_option));
}

fn keep_standard(options: &mut Vec<UninterpretedOption>) {
    options.retain(|option| option.name.iter().all(|part| !part.is_extension));
}

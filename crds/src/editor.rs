//! One JSON Schema for all three kinds, as editors read them.

use serde_json::{Value, json};

use crate::schema::each_schema;
use crate::{API_VERSION, definitions};

/// Documents of other kinds pass, as a file often has its Secrets too.
pub fn editor_schema() -> Value {
    let of_kind = |(_, mut definition): (_, Value)| {
        let kind = definition["spec"]["names"]["kind"].take();
        let mut spec =
            definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take();
        each_schema(&mut spec, &from_kubernetes);
        let fields = json!({"apiVersion": {"const": API_VERSION}, "kind": {}, "metadata": {"type": "object"}, "spec": spec, "status": {}});
        json!({
            "if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]},
            "then": {"properties": fields, "required": ["apiVersion", "metadata", "spec"], "additionalProperties": false},
        })
    };
    json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "Culvert", "allOf": definitions().map(of_kind)})
}

/// The API server drops an unknown field, where an editor should mark it.
fn from_kubernetes(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if keywords.contains_key("properties") {
        keywords.insert("additionalProperties".to_owned(), json!(false));
    }
    if keywords.contains_key("x-kubernetes-int-or-string") {
        keywords.insert("type".to_owned(), json!(["integer", "string"]));
    } else if keywords.contains_key("nullable") {
        keywords.entry("type").and_modify(|kind| *kind = json!([kind, "null"]));
    }
    keywords.retain(|name, _| {
        !name.starts_with("x-kubernetes-") && !matches!(name.as_str(), "nullable" | "format")
    });
}

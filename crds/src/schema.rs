//! The CustomResourceDefinitions, as they are stored in this folder.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{MaskingRule, MaskingRuleSpec, Savepoint, SavepointSpec, StreamJob, StreamJobSpec, validations};

const PROPERTIES: &str = "/spec/versions/0/schema/openAPIV3Schema/properties";

/// The `spec` of one of the resources.
pub trait Spec: serde::de::DeserializeOwned {
    type Resource: CustomResourceExt;

    /// The fields that the object at a path such as `spec.rules[0]` may have.
    fn fields_at(path: &str) -> Vec<String> {
        let steps = path.split('.').map(|step| match step.split_once('[') {
            Some((name, _)) => format!("/{name}/items/properties"),
            None => format!("/{step}/properties"),
        });
        let definition = json!(Self::Resource::crd());
        let fields = definition.pointer(&(PROPERTIES.to_owned() + &steps.collect::<String>()));
        fields.and_then(Value::as_object).into_iter().flat_map(|fields| fields.keys().cloned()).collect()
    }
}

impl Spec for StreamJobSpec {
    type Resource = StreamJob;
}

impl Spec for MaskingRuleSpec {
    type Resource = MaskingRule;
}

impl Spec for SavepointSpec {
    type Resource = Savepoint;
}

/// Each definition, with the name of its file.
pub fn definitions() -> [(&'static str, Value); 3] {
    let [mut job, mut rule, mut savepoint] =
        [StreamJob::crd(), MaskingRule::crd(), Savepoint::crd()].map(|it| json!(it));
    let validators: [fn(&mut Value); 3] = [validations::job, validations::rule, validations::savepoint];
    for (definition, validate) in [&mut job, &mut rule, &mut savepoint].into_iter().zip(validators) {
        definition.pointer_mut(&format!("{PROPERTIES}/spec")).into_iter().for_each(validate);
        // Flux takes an object whose status has no older generation for ready.
        if let Some(status) = definition.pointer_mut(&format!("{PROPERTIES}/status")) {
            status["default"] = json!({"observedGeneration": -1});
        }
    }
    // The API server would prune a misspelt field, and the rule would then mask something else.
    // Kept, the field reaches the operator, which refuses the rule.
    if let Some(spec) = rule.pointer_mut(&format!("{PROPERTIES}/spec")) {
        each_schema(spec, &|schema| {
            if schema["type"] == "object" {
                schema["x-kubernetes-preserve-unknown-fields"] = json!(true);
            }
        });
    }
    // Kubernetes documents its own types, whose descriptions would be most of the file.
    for field in ["pod/properties", "resources/properties", "state/properties/volume/properties"] {
        let types = job.pointer_mut(&format!("{PROPERTIES}/spec/properties/{field}"));
        for schema in types.and_then(Value::as_object_mut).into_iter().flat_map(|map| map.values_mut()) {
            each_schema(schema, &|schema| {
                schema.as_object_mut().map(|map| map.shift_remove("description"));
            });
        }
    }
    [("streamjobs.yaml", job), ("maskingrules.yaml", rule), ("savepoints.yaml", savepoint)]
}

pub(crate) fn each_schema(schema: &mut Value, visit: &impl Fn(&mut Value)) {
    visit(schema);
    for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), inner) {
            ("items" | "additionalProperties", inner) => each_schema(inner, visit),
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(|inner| each_schema(inner, visit));
            }
            _ => {}
        }
    }
}

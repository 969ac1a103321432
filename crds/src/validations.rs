//! What the API server refuses on apply. `culvert-plan` checks all of it again, and much more.

use serde_json::{Value, json};

const DURATION: &str = "^[0-9]+(ms|s|m|h|d)$";
const STEP_KINDS: &[&str] = &["mask", "filter", "select", "explode", "lookup", "deduplicate", "aggregate"];
const KEY_SERVICES: &[&str] = &["awsKms", "vault", "secret"];

/// The schema of a `spec`. A path into it reads `steps[].aggregate.window`.
struct Schema<'a>(&'a mut Value);

impl Schema<'_> {
    fn at(&mut self, path: &str) -> &mut Value {
        let steps = path.split('.').filter(|step| !step.is_empty());
        let pointer =
            String::from_iter(steps.map(|step| format!("/properties/{}", step.replace("[]", "/items"))));
        self.0.pointer_mut(&pointer).unwrap_or_else(|| panic!("the schema has no `{path}`"))
    }

    fn rule(&mut self, path: &str, rule: &str, message: &str) {
        let rules = &mut self.at(path)["x-kubernetes-validations"];
        let earlier = rules.as_array().cloned().unwrap_or_default();
        *rules = earlier.into_iter().chain([json!({"rule": rule, "message": message})]).collect();
    }

    fn count(&mut self, path: &str, fields: &[&str], [test, words]: [&str; 2]) {
        let count =
            Vec::from_iter(fields.iter().map(|field| format!("(has(self.{field}) ? 1 : 0)"))).join(" + ");
        self.rule(path, &format!("{count} {test}"), &format!("set {words} of {}", fields.join(", ")));
    }

    fn exactly_one(&mut self, path: &str, fields: &[&str]) {
        self.count(path, fields, ["== 1", "exactly one"]);
    }

    fn durations(&mut self, path: &str, fields: &[&str]) {
        fields.iter().for_each(|field| self.at(&format!("{path}.{field}"))["pattern"] = json!(DURATION));
    }
}

pub(crate) fn job(spec: &mut Value) {
    let mut spec = Schema(spec);
    spec.rule(
        "",
        "has(self.id) == has(oldSelf.id) && (!has(self.id) || self.id == oldSelf.id)",
        "id is immutable",
    );
    spec.rule(
        "",
        "has(self.source) != has(self.sql) && has(self.steps) != has(self.sql) && has(self.sink) != has(self.sql)",
        "set source, steps and sink, or else sql",
    );
    spec.rule(
        "",
        "!has(self.steps) || has(self.state) == self.steps.exists(step, has(step.aggregate) || has(step.deduplicate))",
        "a job needs state if it has an aggregate or deduplicate step, and has no use for it otherwise",
    );
    spec.rule(
        "",
        "!has(self.source) || !has(self.steps) || has(self.source.eventTime) || !self.steps.exists(step, has(step.aggregate) && has(step.aggregate.window))",
        "a window needs source.eventTime",
    );
    spec.exactly_one("source.eventTime", &["field", "clock"]);
    spec.exactly_one("steps[]", STEP_KINDS);
    spec.rule("steps[].aggregate", "has(self.window) == has(self.late)", "window and late go together");
    spec.exactly_one("steps[].aggregate.window", &["tumbling", "hopping", "cumulating", "session"]);
    spec.exactly_one("steps[].aggregate.late", &["topic", "drop"]);
    spec.rule(
        "parallelism",
        "!has(self.workers) || !has(self.max)",
        "set workers, or min and max; a job that follows its load cannot be scaled by hand",
    );
    spec.rule(
        "parallelism",
        "has(self.max) || !(has(self.min) || has(self.scaleUpAfter) || has(self.scaleDownAfter))",
        "min, scaleUpAfter and scaleDownAfter need max",
    );
    spec.rule(
        "parallelism",
        "!has(self.min) || !has(self.max) || self.min <= self.max",
        "min must not exceed max",
    );
    spec.exactly_one("kafka.sasl", &["password", "jaasConfig", "vault", "awsSecretsManager", "oauth"]);
    spec.exactly_one("audit.encryption", KEY_SERVICES);
    spec.durations("", &["audit.interval", "audit.encryption.rotateEvery", "state.encryption.rotateEvery"]);
    spec.exactly_one("state.encryption", KEY_SERVICES);
    spec.exactly_one("state.restoreFrom", &["savepoint", "url"]);
    spec.exactly_one("state.restoreFrom.encryption", KEY_SERVICES);
    spec.durations("source.eventTime", &["outOfOrder", "idleAfter", "maxFuture"]);
    spec.durations(
        "steps[].aggregate.window",
        &[
            "tumbling.size",
            "hopping.size",
            "hopping.slide",
            "cumulating.size",
            "cumulating.step",
            "session.gap",
        ],
    );
    spec.exactly_one("source.descriptorSet", &["secret", "configMap"]);
    spec.durations("steps[].lookup", &["timeout", "cacheFor"]);
    spec.durations("parallelism", &["scaleUpAfter", "scaleDownAfter"]);
    spec.durations("state.checkpoint", &["interval", "minPause", "timeout"]);
    spec.durations("", &["steps[].deduplicate.within", "sink.commitInterval", "upgrade.timeout"]);
}

pub(crate) fn rule(spec: &mut Value) {
    let mut spec = Schema(spec);
    spec.rule(
        "",
        "has(self.keepOnly) || has(self.rules) && size(self.rules) > 0",
        "there is no rule, so nothing would be masked",
    );
    spec.count("rules[]", &["detect", "regex", "regexFrom", "dictionary"], ["<= 1", "at most one"]);
    for list in ["rules[].dictionary", "rules[].regexFrom"] {
        spec.exactly_one(list, &["secret", "configMap", "database"]);
        spec.durations(list, &["interval"]);
    }
    spec.exactly_one("rules[].action", &["replace", "partial", "token", "encrypt", "generalize", "remove"]);
    spec.durations("canary", &["duration"]);
}

pub(crate) fn savepoint(spec: &mut Value) {
    Schema(spec).rule("job", "self == oldSelf", "job is immutable");
}

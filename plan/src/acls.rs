//! The least that a job's Kafka principal must be allowed.

use crate::{Plan, StartFrom};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Topic,
    Group,
    TransactionalId,
}

/// Each implies `Describe`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Describe,
    Read,
    Write,
    Create,
    Delete,
    DescribeConfigs,
}

#[derive(Clone, Debug)]
pub struct Acl {
    pub resource: Resource,
    pub name: String,
    pub is_prefix: bool,
    pub operations: Vec<Operation>,
}

impl Acl {
    /// For `kafka-acls.sh --add`.
    pub fn arguments(&self) -> Vec<String> {
        let resource = match self.resource {
            Resource::Topic => "topic",
            Resource::Group => "group",
            Resource::TransactionalId => "transactional-id",
        };
        let pattern =
            format!("--resource-pattern-type={}", if self.is_prefix { "prefixed" } else { "literal" });
        let operations = self.operations.iter().map(|operation| format!("--operation={operation:?}"));
        [format!("--{resource}={}", self.name), pattern].into_iter().chain(operations).collect()
    }
}

pub fn acls(plan: &Plan) -> Vec<Acl> {
    use Operation::{Create, Delete, Describe, DescribeConfigs, Read, Write};
    let acl = |resource, name: &str, operations: &[Operation]| Acl {
        resource,
        name: name.to_owned(),
        is_prefix: false,
        operations: operations.to_vec(),
    };
    let own = |resource, operations: &[Operation]| Acl {
        is_prefix: true,
        ..acl(resource, &format!("{}.", plan.id), operations)
    };
    let mut outputs = vec![plan.sink_topic.as_str()];
    outputs.extend(
        plan.dead_letter_topic
            .as_deref()
            .into_iter()
            .chain(plan.stateful.iter().filter_map(|step| step.late_topic())),
    );
    outputs.dedup();
    let mut acls = Vec::from_iter(plan.topics.iter().map(|topic| acl(Resource::Topic, topic, &[Read])));
    acls.extend(outputs.into_iter().map(|topic| acl(Resource::Topic, topic, &[Write, DescribeConfigs])));
    let internal = [Create, Read, Write, DescribeConfigs, Delete];
    // Only shuffle topics are ever trimmed or deleted.
    acls.push(own(Resource::Topic, &internal[..if plan.state.is_some() { 5 } else { 4 }]));
    acls.push(acl(Resource::Group, &plan.id, &[Read]));
    acls.extend(plan.state.as_ref().map(|_| own(Resource::Group, &[Read])));
    if let Some(StartFrom::Group(group)) = &plan.start_from {
        acls.push(acl(Resource::Group, group, &[Describe]));
    }
    acls.push(own(Resource::TransactionalId, &[Write]));
    acls
}

//! Tries all that a job needs, for `culvert check` and before an upgrade. It joins no group and commits
//! nothing. It creates the job's positions topic, as only a topic that exists shows what is allowed on it.

use std::time::{Duration, Instant};

use culvert_keys::DataKey;
use culvert_plan::acls::{Acl, Operation, Resource, acls};
use culvert_plan::{MasterKey, Part, State, Storage};
use culvert_state::{AuditLog, History, Store};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{Offset, TopicPartitionList};

use super::client::{ACCESS_DENIED, Connection, Diagnosis, TIMEOUT, code};
use super::destinations::positions_name;
use super::opening::Found;
use super::topics::{Admin, Internal};
use super::{Job, Worker, group_name, log_name, positions};
use crate::fault::Fault;
use crate::login::diagnose;
use crate::services::Services;

/// What was tried, and how it went.
pub type Finding = (String, Result<(), Fault>);

impl Worker<'_> {
    pub fn check(&self) -> Vec<Finding> {
        let (plan, access, mut findings) = (self.plan, self.access(), Vec::new());
        match self.connect() {
            Err(fault) => findings.push(("the connection and login".to_owned(), Err(fault))),
            Ok((connection, admin)) => {
                findings.push(("the connection and login".to_owned(), Ok(())));
                let login = connection.login().0;
                findings.extend(
                    admin
                        .brokers
                        .iter()
                        .map(|broker| (format!("the broker {broker}"), diagnose(broker, &login))),
                );
                findings.extend(
                    acls(plan).iter().map(|acl| (place(acl), self.check_acl(acl, &connection, &admin))),
                );
            }
        }
        findings.extend(self.check_services());
        let (state, audit) = (plan.state.as_ref(), plan.audit.as_ref());
        let places = state
            .map(|it| ("state", &it.storage, &it.master_key))
            .into_iter()
            .chain(audit.map(|it| ("audit", &it.storage, &it.master_key)));
        for (of, storage, master_key) in places {
            findings.push((format!("the {of} storage"), self.check_storage(storage)));
            findings.push((format!("the {of} master key"), self.check_key(master_key)));
        }
        if findings.iter().all(|(_, outcome)| outcome.is_ok()) {
            findings.push(("the topics' settings".to_owned(), self.check_topics()));
            findings.extend(state.map(|state| ("the stored state".to_owned(), self.check_state(state))));
            let audit_keys = |audit: &culvert_plan::Audit| {
                let keys =
                    AuditLog::new(Store::open(&audit.storage, &access.secrets, &plan.id)?, &plan.id).keys();
                self.runtime.block_on(async {
                    Ok(keys.unwrap(0, &access.services(&audit.master_key).await?).await.map(drop)?)
                })
            };
            findings.extend(audit.map(|audit| ("the audit log's keys".to_owned(), audit_keys(audit))));
        }
        findings
    }

    fn check_services(&self) -> Vec<Finding> {
        let (plan, mut program) = (self.plan, self.program.borrow().clone());
        let (services, mut findings) = (Services::new(plan, &self.access, self.runtime), Vec::new());
        for (step, pool) in plan.lookups().zip(&services.lookups) {
            findings.push((
                format!("the lookup of `{}`", step.alias),
                self.runtime.block_on(pool.connect()).map(drop),
            ));
        }
        let Some(schemas) = services.schemas else { return findings };
        findings.extend(
            plan.schemas
                .registry
                .iter()
                .map(|_| ("the schema registry".to_owned(), self.runtime.block_on(schemas.reach_registry()))),
        );
        for (part, kind) in plan.typed_parts() {
            let codecs = self.runtime.block_on(schemas.expected(part, kind));
            let fit = codecs.and_then(|codecs| {
                codecs.iter().try_for_each(|codec| program.check_fit(plan, (part, kind), codec))
            });
            findings.push((
                format!("the schema of each {}", if part == Part::Key { "key" } else { "value" }),
                fit,
            ));
        }
        findings
    }

    pub(super) fn check_acl(&self, acl: &Acl, connection: &Connection, admin: &Admin) -> Result<(), Fault> {
        let place = place(acl);
        let lacking = match self.lacking(acl, connection, admin) {
            Err(fault) if fault.is(ACCESS_DENIED) => acl.operations.clone(),
            other => other?,
        };
        let names = Vec::from_iter(lacking.iter().map(|operation| format!("{operation:?}"))).join(", ");
        let remedy = Acl { operations: lacking, ..acl.clone() }.arguments().join(" ");
        if names.is_empty() {
            Ok(())
        } else {
            Err(Fault::lasting(
                ACCESS_DENIED,
                format!("the job lacks {names} on {place}; grant the ACLs {remedy}"),
            ))
        }
    }

    /// A refusal is an error where it shows that all are lacking.
    fn lacking(&self, acl: &Acl, connection: &Connection, admin: &Admin) -> Result<Vec<Operation>, Fault> {
        let (plan, mut nowhere) = (self.plan, TopicPartitionList::new());
        let among = |denied: Vec<Operation>| {
            Vec::from_iter(acl.operations.iter().copied().filter(|it| denied.contains(it)))
        };
        match acl.resource {
            Resource::Topic if acl.is_prefix => {
                let name = positions_name(plan);
                let create = || {
                    // Those that cannot be seen have findings of their own.
                    let own =
                        plan.topics.iter().chain([&plan.sink_topic]).filter_map(|it| admin.find(it).ok()?);
                    admin.create(
                        &name,
                        Internal::Positions,
                        admin.replication_like(Vec::from_iter(own).iter())?,
                    )
                };
                match admin.find(&name)?.map_or_else(create, Ok) {
                    Err(fault) if fault.is(ACCESS_DENIED) => Ok(vec![Operation::Create]),
                    topic => Ok(among(topic?.denied)),
                }
            }
            Resource::Topic => Ok(among(admin.require(&acl.name)?.denied)),
            Resource::Group => {
                let group =
                    if acl.is_prefix { group_name(plan, &plan.stateful[0].name) } else { acl.name.clone() };
                let consumer = connection.visitor(&group, &[("isolation.level", "read_uncommitted")])?;
                // The broker asks the group's ACL first, and then stores nothing for a partition that does not exist.
                nowhere.add_partition_offset(&plan.topics[0], i32::MAX, Offset::Offset(0)).ok();
                let is_refusal =
                    |error: &KafkaError| code(error) == Some(RDKafkaErrorCode::GroupAuthorizationFailed);
                let until = Instant::now() + TIMEOUT;
                // Without any right, the call only waits for the group's coordinator, and a poll gives the reason.
                while let Err(error) = consumer.committed_offsets(nowhere.clone(), TIMEOUT / 30) {
                    let polled = std::iter::from_fn(|| consumer.poll(Duration::from_millis(20)));
                    if is_refusal(&error)
                        || polled.take(10).filter_map(Result::err).any(|error| is_refusal(&error))
                    {
                        return Ok(acl.operations.clone());
                    } else if Instant::now() >= until {
                        return Err(consumer.context().fault(&format!("find the group `{group}`"), &error));
                    }
                }
                let is_refused = acl.operations == [Operation::Read]
                    && consumer.commit(&nowhere, CommitMode::Sync).is_err_and(|error| is_refusal(&error));
                Ok(if is_refused { acl.operations.clone() } else { Vec::new() })
            }
            Resource::TransactionalId => {
                // No stage's id has brackets, so this fences nobody.
                let producer = connection
                    .config(&[("transactional.id", &format!("{}(check)", acl.name))])
                    .create::<BaseProducer>();
                let started = producer.and_then(|producer| {
                    (connection.sign_in(producer.client()), producer.init_transactions(TIMEOUT)).1
                });
                started
                    .map(|()| Vec::new())
                    .map_err(|error| Diagnosis::default().fault("start transactions", &error))
            }
        }
    }

    /// Topics that are less safe than they should be are only warned of, so that they hold up no upgrade.
    fn check_topics(&self) -> Result<(), Fault> {
        let (job, plan) = (Job::connect(self)?, self.plan);
        let mut own = vec![positions_name(plan)];
        if let Some(state) = &plan.state {
            let store = Store::open(&state.storage, &self.access().secrets, &plan.id)?;
            let epoch = self.runtime.block_on(History::read(&store))?.current.unwrap_or(1);
            own.extend(plan.stateful.iter().map(|step| log_name(plan, &step.name, epoch)));
        }
        job.report_replication(&own)?;
        job.destinations.check_keys(plan)
    }

    fn check_storage(&self, storage: &Storage) -> Result<(), Fault> {
        Ok(self.runtime.block_on(Store::open(storage, &self.access().secrets, &self.plan.id)?.try_out())?)
    }

    fn check_key(&self, master_key: &MasterKey) -> Result<(), Fault> {
        self.runtime.block_on(async {
            Ok(self.access().service(master_key).await?.wrap(&DataKey::generate()).await.map(drop)?)
        })
    }

    fn check_state(&self, state: &State) -> Result<(), Fault> {
        let (job, access) = (Job::connect(self)?, self.access());
        let store = Store::open(&state.storage, &access.secrets, &self.plan.id)?;
        let keys = self.runtime.block_on(access.state_keys(&store, &state.master_key, false))?.ring;
        match job.find_lineage(state, &store, &keys)? {
            Found::ToOpen(draft) => job.origin(&draft, state, &keys).map(drop),
            Found::Epoch(_)
                if positions::recorded(&job.connection, &job.destinations.positions)?.started.is_empty() =>
            {
                let message = "this Kafka cluster has none of the job's offsets; to move to another, restore a Savepoint with source.startFrom";
                Err(Fault::lasting("PositionLost", message))
            }
            Found::Epoch(_) | Found::Nothing => Ok(()),
        }
    }
}

fn place(acl: &Acl) -> String {
    let kind = match acl.resource {
        Resource::Topic => "topic",
        Resource::Group => "group",
        Resource::TransactionalId => "transactional id",
    };
    format!("the {kind} `{}{}`", acl.name, if acl.is_prefix { "*" } else { "" })
}

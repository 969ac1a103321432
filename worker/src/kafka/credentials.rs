//! Takes up new passwords, certificates and tokens while the job runs. They are tried before they are
//! used, so a Secret that is half updated does no harm.

use std::time::{Duration, Instant};

use culvert_plan::SecretValues;
use culvert_state::Store;

use super::client::Connection;
use super::topics::Admin;
use super::{Job, Worker};
use crate::fault::Fault;
use crate::login::Login;

const PART: &str = "credentials";
const LOOK_EVERY: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(3);

impl Worker<'_> {
    pub(super) fn connect(&self) -> Result<(Connection, Admin), Fault> {
        self.connect_with(self.runtime.block_on(Login::resolve(&self.plan.kafka, &self.access().secrets))?)
    }

    fn connect_with(&self, login: Login) -> Result<(Connection, Admin), Fault> {
        let connection = Connection::new(self.plan, login);
        Admin::connect(&connection, self.runtime).map(|admin| (connection, admin))
    }
}

impl Job<'_> {
    /// `known` are no newer than those that the job has started with.
    pub(super) fn keep_credentials(&self, known: SecretValues) {
        let renewal = |login: &Login| login.good_for.map(|time| Instant::now() + time);
        let (mut for_kafka, mut for_storage, mut due) =
            (known.clone(), known, renewal(&self.connection.login().0));
        while !self.is_stopping() {
            self.ended.sleep(LOOK_EVERY);
            let secrets = self.worker.access().secrets;
            if secrets == for_kafka && due.is_none_or(|due| Instant::now() < due) {
                continue;
            }
            let (login, storage) =
                (self.renew_login(&secrets), self.renew_stores(&mut for_storage, &secrets));
            let outcome = storage.and(login).map(|login| renewal(&login));
            let keeps = |fault: &Fault| {
                fault.with(|message| {
                    format!("the credentials in use are kept, as there are no new ones that work: {message}")
                })
            };
            self.worker.board.warn(PART, outcome.as_ref().err().map(keeps));
            (for_kafka, due) = (secrets, outcome.unwrap_or(Some(Instant::now() + RETRY_AFTER)));
        }
        self.worker.board.warn(PART, None);
    }

    fn renew_login(&self, secrets: &SecretValues) -> Result<Login, Fault> {
        let login = self.worker.runtime.block_on(Login::resolve(&self.worker.plan.kafka, secrets))?;
        if login != *self.connection.login().0 {
            let (connection, admin) = self.worker.connect_with(login.clone())?;
            self.admin.switch_to(&admin);
            self.connection.switch_to(&connection);
            tracing::info!("took new Kafka credentials");
        }
        Ok(login)
    }

    fn renew_stores(&self, known: &mut SecretValues, secrets: &SecretValues) -> Result<(), Fault> {
        let Worker { plan, runtime, .. } = self.worker;
        for (storage, store) in
            plan.storages().zip(self.stored.iter().map(|(store, _)| store).chain(&self.audit_store))
        {
            if storage
                .secrets()
                .into_iter()
                .any(|secret| known.bytes(secret).ok() != secrets.bytes(secret).ok())
            {
                let renewed = Store::open(storage, secrets, &plan.id)?;
                runtime.block_on(renewed.try_out())?;
                store.switch_to(&renewed);
                tracing::info!("took new storage credentials");
            }
        }
        known.clone_from(secrets);
        Ok(())
    }
}

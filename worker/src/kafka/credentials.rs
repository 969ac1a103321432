//! Takes up new passwords, certificates and tokens while the job runs. They are tried before they are
//! used, so a Secret that is half updated does no harm.

use std::time::{Duration, Instant};

use culvert_plan::SecretValues;
use culvert_plan::acls::acls;
use culvert_state::Store;

use super::client::Connection;
use super::topics::Admin;
use super::{Job, Worker};
use crate::fault::Fault;
use crate::login::Login;
use crate::status::Board;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(3);

struct Renewal {
    part: &'static str,
    tried: SecretValues,
    due: Option<Instant>,
}

impl Renewal {
    fn new(part: &'static str, known: &SecretValues, good_for: Option<Duration>) -> Renewal {
        Renewal { part, tried: known.clone(), due: good_for.map(|time| Instant::now() + time) }
    }

    fn when_due(
        &mut self,
        secrets: &SecretValues,
        board: &Board,
        renew: impl FnOnce() -> Result<Option<Duration>, Fault>,
    ) {
        if *secrets != self.tried || self.due.is_some_and(|due| Instant::now() >= due) {
            let outcome = renew();
            let keeps =
                |message: &str| format!("the {} in use are kept, as no new ones work: {message}", self.part);
            board.warn(self.part, outcome.as_ref().err().map(|fault| fault.with(keeps)));
            *self = Renewal::new(self.part, secrets, outcome.unwrap_or(Some(RETRY_AFTER)));
        }
    }
}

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
        let mut kafka = Renewal::new("Kafka credentials", &known, self.connection.login().0.good_for);
        let (mut storage, mut in_use, board) =
            (Renewal::new("storage credentials", &known, None), known, self.worker.board);
        while !self.is_stopping() {
            self.ended.sleep(LOOK_EVERY);
            let secrets = self.worker.access().secrets;
            kafka.when_due(&secrets, board, || self.renew_login(&secrets));
            storage.when_due(&secrets, board, || self.renew_stores(&mut in_use, &secrets).map(|()| None));
        }
        [kafka, storage].iter().for_each(|renewal| board.warn(renewal.part, None));
    }

    /// Says how long the login holds.
    fn renew_login(&self, secrets: &SecretValues) -> Result<Option<Duration>, Fault> {
        let (worker, old) = (self.worker, self.connection.login().0);
        let login = worker.runtime.block_on(Login::resolve(&worker.plan.kafka, secrets))?;
        if login != *old {
            let (connection, admin) = worker.connect_with(login.clone())?;
            // It may be another principal, whose ACLs are not there yet.
            for acl in acls(worker.plan).iter().filter(|_| login.settings != old.settings) {
                let is_loss = |_: &Fault| worker.check_acl(acl, &self.connection, &self.admin).is_ok();
                worker.check_acl(acl, &connection, &admin).err().filter(is_loss).map_or(Ok(()), Err)?;
            }
            self.admin.switch_to(&admin);
            self.connection.switch_to(&connection);
            tracing::info!("took new Kafka credentials");
        }
        Ok(login.good_for)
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

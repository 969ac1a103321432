//! The pool and the cache of one `lookup` step.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use culvert_plan::Lookup;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};

use super::answers::{Answer, Answers, Asker, News};
use crate::access::Access;
use crate::database::{Failure, Session, unavailable};
use crate::fault::Fault;
use crate::invalid::{Invalid, MAX_ROWS_BYTES, Stopped};

const CACHE_BYTES: usize = 16 << 20;
/// A login takes far longer than a query, so it has a limit of its own.
const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// After a login has failed, others are not even tried for so long. That spares a database that is starting.
const RESPITE: Duration = Duration::from_millis(500);

pub type Arguments = Vec<Option<String>>;
/// A JSON object, or `null`.
type Found = Result<Arc<str>, Invalid>;

pub struct Lookups {
    step: Lookup,
    access: watch::Receiver<Access>,
    answers: Answers<Arguments, Found>,
    turns: Semaphore,
    idle: Mutex<Vec<Session>>,
    refused: Mutex<Option<(Instant, Fault)>>,
}

impl Lookups {
    pub(super) fn new(
        step: &Lookup,
        access: watch::Receiver<Access>,
        background: (Arc<News>, Handle),
    ) -> Lookups {
        let (answers, turns) =
            (Answers::new(CACHE_BYTES, background), Semaphore::new(step.connections as usize));
        Lookups {
            step: step.clone(),
            access,
            answers,
            turns,
            idle: Mutex::default(),
            refused: Mutex::default(),
        }
    }

    pub fn get(self: &Arc<Self>, arguments: Arguments, asker: Asker) -> Result<Arc<str>, Stopped> {
        let request = |arguments: Arguments| {
            let own = self.clone();
            async move {
                let value = own.find(&arguments).await?;
                let bytes = arguments
                    .iter()
                    .flatten()
                    .map(|it| 40 + it.len())
                    .chain(value.iter().map(|it| it.len()))
                    .sum();
                Ok(Answer { value, bytes, lasts: own.step.cache_for })
            }
        };
        Ok(self.answers.get(arguments, asker, request)??)
    }

    pub async fn connect(&self) -> Result<Session, Fault> {
        let (Lookup { query, timeout, .. }, secrets) = (&self.step, self.access.borrow().secrets.clone());
        let refused = || self.refused.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, fault)) = refused().clone().filter(|(when, _)| when.elapsed() < RESPITE) {
            return Err(fault);
        }
        let opened = tokio::time::timeout(CONNECT_WITHIN, Session::open(query, &secrets, *timeout)).await;
        let opened = opened.unwrap_or_else(|_| Err(unavailable(query, "it does not answer")));
        opened.inspect_err(|fault| *refused() = Some((Instant::now(), fault.clone())))
    }

    async fn find(&self, arguments: &Arguments) -> Result<Found, Fault> {
        let (_turn, idle) =
            (self.turns.acquire().await, || self.idle.lock().unwrap_or_else(PoisonError::into_inner));
        let used = idle().pop();
        // The server may have closed it meanwhile, so only the failure of a new one counts.
        if let Some(session) = used
            && let Ok(found) = self.ask(session, arguments).await
        {
            return Ok(found);
        }
        self.ask(self.connect().await?, arguments).await
    }

    /// The session goes back to the pool only if it has been read to its end.
    async fn ask(&self, mut session: Session, arguments: &Arguments) -> Result<Found, Fault> {
        let Lookup { query, timeout, alias, .. } = &self.step;
        let rows = tokio::time::timeout(*timeout, session.rows(arguments, [1, MAX_ROWS_BYTES])).await;
        let found = match rows
            .map_err(|_| unavailable(query, "the query took longer than lookup.timeout"))?
            .as_deref()
        {
            Ok([]) => Ok("null".into()),
            Ok([row]) => Ok(session
                .object(row)
                .ok_or_else(|| unavailable(query, "a row is not JSON; leave binary columns out"))?
                .into()),
            Ok(_) => return Ok(Err(Invalid::SeveralRows(alias.clone()))),
            Err(Failure::TooLarge) => return Ok(Err(Invalid::TooManyRows)),
            Err(Failure::Data(code)) => {
                Err(Invalid::RefusedArgument { alias: alias.clone(), code: code.clone() })
            }
            Err(Failure::Other(cause)) => return Err(unavailable(query, cause)),
        };
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(session);
        Ok(found)
    }
}
